//! Records as the log and the archive hand them out.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BinaryArray, Int64Array, ListArray, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};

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
    /// Whatever the stream's `format` says, as with every record of another producer.
    Declared = 3,
    /// The start of a source's record that the log could not take whole.
    TooLarge = 4,
}

impl Encoding {
    const ALL: [Self; 5] = [Self::Json, Self::Cells, Self::BrokenRow, Self::Declared, Self::TooLarge];

    /// The name in the archive's `encoding` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Cells => "json-cells",
            Self::BrokenRow => "broken-row",
            Self::Declared => "declared",
            Self::TooLarge => "too-large",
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
    let hex = |_| format!("\\x{}", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>()).into();
    std::str::from_utf8(bytes).map_or_else(hex, Cow::from)
}

fn size(array: &dyn Array) -> usize {
    array.to_data().get_slice_memory_size().unwrap_or_default()
}

/// The size of the rows themselves, which may be a small slice of their buffers.
pub fn bytes_in_memory(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(|column| size(column)).sum()
}

/// One item of a list of headers, and its members.
pub fn header_field() -> (FieldRef, Fields) {
    let members =
        Fields::from(vec![Field::new("key", DataType::Utf8, true), Field::new("value", DataType::Binary, true)]);
    (Arc::new(Field::new("element", DataType::Struct(members.clone()), true)), members)
}

/// What a record may have besides its value. It is archived, and plays no part in decoding.
#[derive(Clone, Debug)]
pub struct Envelopes {
    pub keys: BinaryArray,
    pub headers: ListArray,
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
    pub envelopes: Option<Envelopes>,
}

impl Records {
    /// A range of offsets that is all gap.
    pub fn empty(partition: Partition, start: Offset, end: Offset) -> Self {
        let (offsets, timestamps, values) =
            (Int64Array::new_null(0), Int64Array::new_null(0), BinaryArray::new_null(0));
        Self { partition, start, end, offsets, timestamps, encodings: Vec::new(), values, envelopes: None }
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
            + self.envelopes.as_ref().map_or(0, |all| size(&all.keys) + size(&all.headers))
    }

    /// The value of each header of this name.
    pub fn headers<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        self.envelopes.iter().flat_map(move |Envelopes { headers, .. }| {
            let (pairs, ends) = (headers.values().as_struct(), headers.value_offsets());
            let (names, values) = (pairs.column(0).as_string::<i32>(), pairs.column(1).as_binary::<i32>());
            let own = ends[0] as usize..ends[ends.len() - 1] as usize;
            own.filter(move |pair| names.value(*pair) == name).map(|pair| values.value(pair))
        })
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
            envelopes: self
                .envelopes
                .as_ref()
                .map(|all| Envelopes { keys: all.keys.slice(first, len), headers: all.headers.slice(first, len) }),
        }
    }
}
