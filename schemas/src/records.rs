//! Records as the log and the archive hand them out.

use std::borrow::Cow;

use arrow::array::{Array, AsArray, BinaryArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::take;

use crate::{Metadata, ORIGIN_HEADER, Offset, Partition, Place, Provenance, Time};

/// The largest record that a producer accepts.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

/// How a record's bytes are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// A JSON object.
    Json = 0,
    /// A CSV row, as a JSON object whose values are the untouched cells.
    Cells = 1,
    /// A CSV row that could not be matched with its header, as it stood in the file.
    BrokenRow = 2,
    /// Whatever the stream's `format` says, as with every record of another producer.
    Declared = 3,
    /// The start of a source's record that the log could not take whole.
    TooLarge = 4,
    /// The value of another producer's record, which a source has turned into JSON.
    Converted = 5,
    /// All that is left of an erased record: the number of its erasure, in decimal digits.
    Erased = 6,
    /// A message with several events, of which some are erased. It is a JSON array with each event's text as a string,
    /// or else the number of its erasure.
    Items = 7,
}

impl Encoding {
    const ALL: [Self; 8] = [
        Self::Json,
        Self::Cells,
        Self::BrokenRow,
        Self::Declared,
        Self::TooLarge,
        Self::Converted,
        Self::Erased,
        Self::Items,
    ];

    /// The name in the archive's `encoding` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Cells => "json-cells",
            Self::BrokenRow => "broken-row",
            Self::Declared => "declared",
            Self::TooLarge => "too-large",
            Self::Converted => "converted",
            Self::Erased => "erased",
            Self::Items => "items",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|encoding| encoding.name() == name)
    }

    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code)).copied()
    }
}

/// Bytes in a JSON record: as they are if they are UTF-8, and otherwise as `\x` and hex digits.
pub fn bytes_as_text(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| as_hex(bytes).into(), Cow::from)
}

pub fn as_hex(bytes: &[u8]) -> String {
    format!("\\x{}", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

fn size(array: &dyn Array) -> usize {
    array.to_data().get_slice_memory_size().unwrap_or_default()
}

/// The size of the rows themselves, which may be a small slice of their buffers.
pub fn bytes_in_memory(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(|column| size(column)).sum()
}

/// Every record of one partition in the range `[start, end)`, in offset order.
#[derive(Clone, Debug)]
pub struct Records {
    pub partition: Partition,
    pub start: Offset,
    pub end: Offset,
    pub offsets: Int64Array,
    /// When the log took each record, in microseconds.
    pub timestamps: Int64Array,
    pub encodings: Vec<Encoding>,
    pub values: BinaryArray,
    pub metadata: Option<Metadata>,
}

impl Records {
    /// A range of offsets that is all gap.
    pub fn empty(partition: Partition, start: Offset, end: Offset) -> Self {
        let offsets = Int64Array::new_null(0);
        let timestamps = Int64Array::new_null(0);
        let values = BinaryArray::new_null(0);
        Self { partition, start, end, offsets, timestamps, encodings: Vec::new(), values, metadata: None }
    }

    /// Records that are yet to be written, and so have no place.
    pub fn unplaced(values: BinaryArray, encodings: Vec<Encoding>, metadata: Option<Metadata>, time: Time) -> Self {
        let partition = Partition { epoch: 0, index: 0 };
        let count = values.len();
        let offsets = Int64Array::from_iter_values(0..count as i64);
        let timestamps = Int64Array::from_value(time.0, count);
        Self {
            partition,
            start: Offset(0),
            end: Offset(count as i64),
            offsets,
            timestamps,
            encodings,
            values,
            metadata,
        }
    }

    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    /// Their size in memory, near enough.
    pub fn bytes(&self) -> usize {
        size(&self.values)
            + 32 * self.len()
            + self.metadata.as_ref().map_or(0, |all| size(&all.keys) + size(&all.headers))
    }

    /// `None` for a tombstone.
    #[inline]
    pub fn value(&self, row: usize) -> Option<&[u8]> {
        self.values.is_valid(row).then(|| self.values.value(row))
    }

    pub fn key(&self, row: usize) -> Option<&[u8]> {
        self.metadata.as_ref().filter(|all| all.keys.is_valid(row)).map(|all| all.keys.value(row))
    }

    /// Each one's name and value.
    pub fn headers_of(&self, row: usize) -> impl DoubleEndedIterator<Item = (&str, Option<&[u8]>)> {
        self.metadata.iter().flat_map(move |all| all.headers_of(row..row + 1))
    }

    /// The value of a record's last header of this name.
    pub(crate) fn header(&self, row: usize, name: &str) -> Option<&[u8]> {
        self.headers_of(row).rfind(|(own, _)| *own == name)?.1
    }

    /// The value of each header of this name, in all the records.
    pub fn headers<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        let all = self.metadata.iter().flat_map(|all| all.headers_of(0..self.len()));
        all.filter_map(move |(own, value)| value.filter(|_| own == name))
    }

    pub fn place(&self, row: usize) -> Place {
        Place { partition: self.partition, offset: Offset(self.offsets.value(row)), item: 0 }
    }

    /// Where and when a record was first written: here, unless a source copied it from another topic.
    pub fn origin(&self, row: usize) -> Provenance {
        self.header(row, ORIGIN_HEADER).and_then(Provenance::parse).unwrap_or_else(|| self.own_origin(row))
    }

    pub fn own_origin(&self, row: usize) -> Provenance {
        let partition = self.partition.index;
        let offset = self.place(row).offset;
        Provenance { partition, offset, time: Time(self.timestamps.value(row)) }
    }

    /// These rows, which may repeat, with `values` in place of their own.
    pub(crate) fn pick(&self, rows: &UInt32Array, values: Option<BinaryArray>) -> Self {
        let pick = |array: &dyn Array| take(array, rows, None).expect("the rows are of these records, and bounded");
        Self {
            offsets: pick(&self.offsets).as_primitive().clone(),
            timestamps: pick(&self.timestamps).as_primitive().clone(),
            encodings: rows.values().iter().map(|row| self.encodings[*row as usize]).collect(),
            values: values.unwrap_or_else(|| pick(&self.values).as_binary().clone()),
            metadata: self.metadata.as_ref().map(|all| Metadata {
                keys: pick(&all.keys).as_binary().clone(),
                headers: pick(&all.headers).as_list().clone(),
            }),
            ..*self
        }
    }

    /// The part that lies in `[start, end)`, sharing the bytes.
    pub fn range(&self, start: Offset, end: Offset) -> Self {
        let start = start.max(self.start);
        let end = end.min(self.end);
        let first = self.offsets.values().partition_point(|offset| *offset < start.0);
        let len = self.offsets.values().partition_point(|offset| *offset < end.0).saturating_sub(first);
        Self {
            partition: self.partition,
            start,
            end,
            offsets: self.offsets.slice(first, len),
            timestamps: self.timestamps.slice(first, len),
            encodings: self.encodings[first..first + len].to_vec(),
            values: self.values.slice(first, len),
            metadata: self
                .metadata
                .as_ref()
                .map(|all| Metadata { keys: all.keys.slice(first, len), headers: all.headers.slice(first, len) }),
        }
    }
}
