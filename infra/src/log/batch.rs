//! A run of records as one packed value, in a spool and in a row of the embedded log.
//!
//! Inside the seal: for each record its encoding's code and its length (one byte, then four, little-endian), and after
//! those all the values.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{BinaryArray, Int64Array, ListArray, StringArray, StructArray};
use arrow::buffer::OffsetBuffer;
use brackish_schemas::{Encoding, Envelopes, Offset, Partition, Records, header_field};

use crate::sealed;

const HEAD_BYTES: usize = 5;

pub fn encode<'a>(records: impl Iterator<Item = (Encoding, &'a [u8])> + Clone) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(records.clone().map(|(_, value)| HEAD_BYTES + value.len()).sum());
    for (encoding, value) in records.clone() {
        bytes.push(encoding as u8);
        bytes.extend((value.len() as u32).to_le_bytes());
    }
    records.for_each(|(_, value)| bytes.extend_from_slice(value));
    sealed::seal(&bytes)
}

pub fn decode(count: usize, packed: &[u8]) -> Result<(Vec<Encoding>, BinaryArray)> {
    let mut gathered = Gathered::new(Offset(0));
    gathered.add(count, 0, packed)?;
    let Records { encodings, values, .. } = gathered.finish(Partition { epoch: 0, index: 0 });
    Ok((encodings, values))
}

/// Gathers the rows of one partition that follow each other.
pub struct Gathered {
    start: Offset,
    timestamps: Vec<i64>,
    encodings: Vec<Encoding>,
    lengths: Vec<usize>,
    values: Vec<u8>,
    /// With their records' rows.
    cursors: Vec<(usize, Vec<u8>)>,
}

impl Gathered {
    pub fn new(start: Offset) -> Self {
        let (timestamps, encodings, lengths, values, cursors) = Default::default();
        Self { start, timestamps, encodings, lengths, values, cursors }
    }

    pub fn end(&self) -> Offset {
        Offset(self.start.0 + self.lengths.len() as i64)
    }

    pub fn size(&self) -> (usize, usize) {
        (self.lengths.len(), self.values.len())
    }

    pub fn add(&mut self, count: usize, timestamp: i64, row: &[u8]) -> Result<()> {
        let bytes = sealed::open(row)?;
        let (heads, values) = bytes.split_at_checked(count * HEAD_BYTES).context("it is too short")?;
        let mut total = 0;
        for [code, length @ ..] in heads.as_chunks::<HEAD_BYTES>().0 {
            let length = u32::from_le_bytes(*length) as usize;
            self.encodings.push(Encoding::from_code(*code).context("it has an unknown encoding")?);
            self.lengths.push(length);
            total += length;
        }
        ensure!(total == values.len(), "its lengths do not add up");
        self.values.extend_from_slice(values);
        self.timestamps.resize(self.lengths.len(), timestamp);
        Ok(())
    }

    pub fn mark_last(&mut self, cursor: Option<Vec<u8>>) {
        self.cursors.extend(self.lengths.len().checked_sub(1).zip(cursor));
    }

    fn envelopes(&self) -> Envelopes {
        let (count, (item, members), mut lengths) = (self.lengths.len(), header_field(), vec![0; self.lengths.len()]);
        self.cursors.iter().for_each(|(row, _)| lengths[*row] = 1);
        let names = Arc::new(StringArray::from(vec![super::CURSOR_HEADER; self.cursors.len()]));
        let values = Arc::new(BinaryArray::from_iter_values(self.cursors.iter().map(|(_, cursor)| cursor)));
        let (pairs, nulls) =
            (StructArray::new(members, vec![names, values], None), lengths.iter().map(|n| *n > 0).collect());
        let headers = ListArray::new(item, OffsetBuffer::from_lengths(lengths), Arc::new(pairs), Some(nulls));
        Envelopes { keys: BinaryArray::new_null(count), headers }
    }

    pub fn finish(self, partition: Partition) -> Records {
        Records {
            envelopes: (!self.cursors.is_empty()).then(|| self.envelopes()),
            partition,
            start: self.start,
            end: self.end(),
            offsets: Int64Array::from_iter_values(self.start.0..self.end().0),
            timestamps: self.timestamps.into(),
            encodings: self.encodings,
            values: BinaryArray::new(OffsetBuffer::from_lengths(self.lengths), self.values.into(), None),
        }
    }
}
