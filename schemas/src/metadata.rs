//! What a record may have besides its value: a key and headers.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayBuilder, AsArray, BinaryArray, BinaryBuilder, ListArray, ListBuilder, StringBuilder, StructBuilder,
};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use crate::{Offset, Time};

/// The header in which a Kafka source notes a record's [`Provenance`].
pub const ORIGIN_HEADER: &str = "brackish.origin";

/// The header in which it gives, as JSON, a key that its registry could read. The key itself stays, since a binary number
/// can look like such a key.
pub const KEY_HEADER: &str = "brackish.key";

/// Where a source is after the write that this record ends.
pub const CURSOR_HEADER: &str = "brackish.cursor";

/// Where and when a record was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Provenance {
    pub partition: i32,
    pub offset: Offset,
    pub time: Time,
}

impl fmt::Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.partition, self.offset, self.time.0)
    }
}

impl Provenance {
    pub(crate) fn parse(header: &[u8]) -> Option<Self> {
        let mut numbers = std::str::from_utf8(header).ok()?.split(' ').map(|number| number.parse::<i64>().ok());
        let partition = numbers.next()??.try_into().ok()?;
        Some(Self { partition, offset: Offset(numbers.next()??), time: Time(numbers.next()??) })
    }
}

/// One item of a list of headers, and its members.
pub fn header_field() -> (FieldRef, Fields) {
    let members =
        Fields::from(vec![Field::new("key", DataType::Utf8, true), Field::new("value", DataType::Binary, true)]);
    (Arc::new(Field::new("element", DataType::Struct(members.clone()), true)), members)
}

/// With a row for each record.
#[derive(Clone, Debug)]
pub struct Metadata {
    pub keys: BinaryArray,
    pub headers: ListArray,
}

impl Metadata {
    pub(crate) fn headers_of(&self, rows: Range<usize>) -> impl DoubleEndedIterator<Item = (&str, Option<&[u8]>)> {
        let pairs = self.headers.values().as_struct();
        let starts = self.headers.value_offsets();
        let names = pairs.column(0).as_string::<i32>();
        let values = pairs.column(1).as_binary::<i32>();
        let own = starts[rows.start] as usize..starts[rows.end] as usize;
        own.map(|pair| (names.value(pair), values.is_valid(pair).then(|| values.value(pair))))
    }

    /// What one record's key and headers take in memory.
    pub(crate) fn bytes_of(&self, row: usize) -> usize {
        let headers = self.headers_of(row..row + 1).map(|(name, value)| 8 + name.len() + value.map_or(0, <[u8]>::len));
        self.keys.value_length(row) as usize + headers.sum::<usize>()
    }
}

/// Takes rows in rising order. Those that it is not given have neither part, and cost nothing until the end.
pub struct MetadataBuilder {
    keys: BinaryBuilder,
    headers: ListBuilder<StructBuilder>,
    pub bytes: usize,
}

impl Default for MetadataBuilder {
    fn default() -> Self {
        let (item, fields) = header_field();
        let headers = ListBuilder::with_capacity(StructBuilder::from_fields(fields, 0), 0).with_field(item);
        Self { keys: BinaryBuilder::with_capacity(0, 0), headers, bytes: 0 }
    }
}

impl MetadataBuilder {
    #[inline]
    pub fn set_key(&mut self, row: usize, key: Option<&[u8]>) {
        if let Some(key) = key {
            self.keys.append_nulls(row - self.keys.len());
            self.keys.append_value(key);
            self.bytes += key.len();
        }
    }

    pub fn set_headers<'a>(&mut self, row: usize, headers: impl Iterator<Item = (impl AsRef<str>, Option<&'a [u8]>)>) {
        let mut headers = headers.peekable();
        if headers.peek().is_none() {
            return;
        }
        self.headers.append_nulls(row - self.headers.len());
        let pairs = self.headers.values();
        for (name, value) in headers {
            pairs.field_builder::<StringBuilder>(0).into_iter().for_each(|names| names.append_value(&name));
            pairs.field_builder::<BinaryBuilder>(1).into_iter().for_each(|values| values.append_option(value));
            pairs.append(true);
            self.bytes += name.as_ref().len() + value.map_or(0, <[u8]>::len);
        }
        self.headers.append(true);
    }

    /// `None` if no record had either part.
    pub fn finish(mut self, rows: usize) -> Option<Metadata> {
        (self.keys.len() + self.headers.len() > 0).then(|| {
            self.keys.append_nulls(rows - self.keys.len());
            self.headers.append_nulls(rows - self.headers.len());
            Metadata { keys: self.keys.finish(), headers: self.headers.finish() }
        })
    }
}
