//! Records as the log and the archive hand them out.

use arrow::array::{BinaryArray, Int64Array};

use crate::{Offset, Partition, Place};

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
}

impl Encoding {
    const ALL: [Self; 3] = [Self::Json, Self::Cells, Self::BrokenRow];

    /// The name in the archive's `encoding` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Cells => "json-cells",
            Self::BrokenRow => "broken-row",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|encoding| encoding.name() == name)
    }

    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code)).copied()
    }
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
}

impl Records {
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    pub fn value_bytes(&self) -> usize {
        let ends = self.values.value_offsets();
        (ends[ends.len() - 1] - ends[0]) as usize
    }

    pub fn place(&self, row: usize) -> Place {
        Place { partition: self.partition, offset: Offset(self.offsets.value(row)) }
    }

    /// The part that lies in `[start, end)`, sharing the bytes.
    pub fn range(&self, start: Offset, end: Offset) -> Self {
        let (start, end) = (start.max(self.start), end.min(self.end));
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
        }
    }
}
