//! A run of records as one packed value, in a spool and in a row of the embedded log.
//!
//! Inside it: for each record its encoding's code and its length (one byte, then four, little-endian), and after
//! those all the values. Keys, headers and tombstones are packed apart, as a list of [`Rest`] in postcard.

use arrow::array::{BinaryArray, Int64Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use brackish_error::{Context, Result, ensure};
use brackish_schemas::{Encoding, MetadataBuilder, Offset, Partition, Records};
use serde::{Deserialize, Serialize};

use crate::packed;

const HEAD_BYTES: usize = 5;

pub fn encode<'a>(records: impl Iterator<Item = (Encoding, &'a [u8])> + Clone) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(records.clone().map(|(_, value)| HEAD_BYTES + value.len()).sum());
    for (encoding, value) in records.clone() {
        bytes.push(encoding as u8);
        bytes.extend((value.len() as u32).to_le_bytes());
    }
    records.for_each(|(_, value)| bytes.extend_from_slice(value));
    packed::pack(&bytes)
}

/// What a record has besides the bytes of its value.
#[derive(Default, Serialize, Deserialize)]
struct Rest<'a> {
    is_tombstone: bool,
    #[serde(borrow)]
    key: Option<&'a [u8]>,
    headers: Vec<(&'a str, Option<&'a [u8]>)>,
}

pub fn encode_metadata(records: &Records, rows: &[usize]) -> Result<Vec<u8>> {
    let rest = |row: &usize| Rest {
        is_tombstone: records.value(*row).is_none(),
        key: records.key(*row),
        headers: records.headers_of(*row).collect(),
    };
    Ok(packed::pack(&postcard::to_stdvec(&rows.iter().map(rest).collect::<Vec<_>>())?))
}

pub fn decode(count: usize, values: &[u8], metadata: &[u8], cursor: Option<&[u8]>) -> Result<Records> {
    let mut gathered = Gathered::new(Offset(0));
    gathered.add(count, 0, values)?;
    gathered.add_metadata(count, metadata, cursor)?;
    Ok(gathered.finish(Partition { epoch: 0, index: 0 }))
}

/// Gathers the rows of one partition that follow each other.
pub struct Gathered {
    start: Offset,
    timestamps: Vec<i64>,
    encodings: Vec<Encoding>,
    lengths: Vec<usize>,
    values: Vec<u8>,
    metadata: MetadataBuilder,
    /// Their rows.
    tombstones: Vec<usize>,
}

impl Gathered {
    pub fn new(start: Offset) -> Self {
        Self {
            start,
            timestamps: Default::default(),
            encodings: Default::default(),
            lengths: Default::default(),
            values: Default::default(),
            metadata: Default::default(),
            tombstones: Default::default(),
        }
    }

    pub fn end(&self) -> Offset {
        Offset(self.start.0 + self.lengths.len() as i64)
    }

    pub fn size(&self) -> (usize, usize) {
        (self.lengths.len(), self.values.len() + self.metadata.bytes)
    }

    pub fn add(&mut self, count: usize, timestamp: i64, row: &[u8]) -> Result<()> {
        let bytes = packed::unpack(row)?;
        let (heads, values) = bytes.split_at_checked(count * HEAD_BYTES).context("it is too short")?;
        let mut total = 0;
        for [code, length @ ..] in heads.as_chunks::<HEAD_BYTES>().0 {
            let length = u32::from_le_bytes(*length) as usize;
            self.encodings.push(Encoding::from_code(*code).context("it has an unknown encoding")?);
            self.lengths.push(length);
            total += length;
        }
        ensure!(total == values.len(), Damaged, "its lengths do not add up");
        self.values.extend_from_slice(values);
        self.timestamps.resize(self.lengths.len(), timestamp);
        Ok(())
    }

    /// Of the `count` records that were added last. `packed` is empty if they have none, and `cursor` is the last one's.
    pub fn add_metadata(&mut self, count: usize, packed: &[u8], cursor: Option<&[u8]>) -> Result<()> {
        let bytes = if packed.is_empty() { None } else { Some(packed::unpack(packed)?) };
        let mut rests: Vec<Rest> = bytes.as_deref().map(postcard::from_bytes).transpose()?.unwrap_or_default();
        ensure!(bytes.is_none() || rests.len() == count, Damaged, "it has the keys of other records");
        if cursor.is_some() && count > 0 {
            let mut last = rests.pop().unwrap_or_default();
            last.headers.push((brackish_schemas::CURSOR_HEADER, cursor));
            rests.push(last);
        }
        for (row, Rest { is_tombstone, key, headers }) in (self.lengths.len() - rests.len()..).zip(rests) {
            self.metadata.set_key(row, key);
            self.metadata.set_headers(row, headers.into_iter());
            self.tombstones.extend(is_tombstone.then_some(row));
        }
        Ok(())
    }

    pub fn finish(self, partition: Partition) -> Records {
        let count = self.lengths.len();
        let end = self.end();
        let has_value = |row| self.tombstones.binary_search(&row).is_err();
        let nulls = (!self.tombstones.is_empty()).then(|| (0..count).map(has_value).collect::<NullBuffer>());
        Records {
            partition,
            start: self.start,
            end,
            offsets: Int64Array::from_iter_values(self.start.0..end.0),
            timestamps: self.timestamps.into(),
            encodings: self.encodings,
            values: BinaryArray::new(OffsetBuffer::from_lengths(self.lengths), self.values.into(), nulls),
            metadata: self.metadata.finish(count),
        }
    }
}
