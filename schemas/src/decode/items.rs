//! Several events in one message, as a JSON array or as JSON Lines.

use std::borrow::Cow;

use arrow::array::{BinaryBuilder, UInt32Array};
use jiter::Jiter;
use memchr::{memchr, memchr_iter, memchr2};

use super::{nested, surrogates};
use crate::erasure::Item;
use crate::{Encoding, Format, Records, Stream};

/// What a decoded value takes at most, apart from its text. A null takes it too.
const CELL_BYTES: usize = 16;
pub const MAX_ITEMS: usize = 100_000;
/// Of the events of one message, each with its cells and its copy of the key and the headers.
const MAX_BYTES: usize = 64 << 20;

/// How much memory a stream's events take, beside their text.
#[derive(Clone, Copy)]
pub struct Footprint {
    cell_bytes: usize,
    has_items: bool,
}

impl Footprint {
    pub fn of(stream: &Stream) -> Self {
        let has_items = matches!(stream.format, Format::Json | Format::AvroConfluent);
        Self { cell_bytes: CELL_BYTES * stream.columns.len().max(1), has_items }
    }

    /// For a reader that decodes under both.
    pub fn max(self, other: Self) -> Self {
        Self { cell_bytes: self.cell_bytes.max(other.cell_bytes), has_items: self.has_items || other.has_items }
    }

    /// How many records, from the row `first` on, are sure to make no more than `bytes` of events.
    pub fn fitting(self, records: &Records, first: usize, most: usize, mut bytes: usize) -> usize {
        let rows = first..records.len().min(first + most.min(bytes / self.cell_bytes));
        let starts = records.values.value_offsets();
        let text = &records.values.value_data()[starts[rows.start] as usize..starts[rows.end] as usize];
        let has_foreign =
            || records.encodings[rows.clone()].iter().any(|of| matches!(of, Encoding::Declared | Encoding::Items));
        if !self.has_items || !has_foreign() || memchr2(b'\n', b'[', text).is_none() {
            return rows.len();
        }
        let fits = |row: &usize| {
            let record = content(records.values.value(*row));
            let separator = if record.starts_with(b"[") { b',' } else { b'\n' };
            let rest = bytes.checked_sub(self.of_items(records, *row, 1 + memchr_iter(separator, record).count()));
            rest.map(|rest| bytes = rest).is_some()
        };
        rows.take_while(fits).count()
    }

    fn of_items(self, records: &Records, row: usize, items: usize) -> usize {
        let copied = if items > 1 { records.metadata.as_ref().map_or(0, |all| all.bytes_of(row)) } else { 0 };
        items * (self.cell_bytes + copied)
    }
}

/// Without a schema's id and the space around it.
fn content(record: &[u8]) -> &[u8] {
    super::without_schema_id(record).trim_ascii()
}

/// `None` if the message is no array, and has no further line after a first value.
fn split(record: &str) -> Option<Vec<&str>> {
    if record.starts_with('[') {
        return nested::items(record).ok();
    }
    let mut rest = record;
    let mut values = Vec::new();
    while !rest.is_empty() {
        let mut jiter = Jiter::new(rest.as_bytes()).with_allow_inf_nan();
        let parsed = jiter.next_skip().ok().map(|()| jiter.current_index());
        let ends_line = |end: &usize| rest[*end..].split('\n').next().is_some_and(|after| after.trim().is_empty());
        // After a first good value, a broken line takes no other with it.
        let line = || (!values.is_empty()).then(|| rest.find('\n').unwrap_or(rest.len()));
        let (value, after) = rest.split_at(parsed.filter(ends_line).or_else(line)?);
        values.push(value.trim_ascii_end());
        rest = after.trim_ascii_start();
        if values.len() > MAX_ITEMS {
            break;
        }
    }
    (values.len() > 1).then_some(values)
}

/// Records in which each event of a message has a row of its own, with that message's offset.
pub struct Items {
    pub records: Records,
    /// For each row, how many of its message come before it.
    pub numbers: Vec<i32>,
    /// The messages that are left whole, since they have no event or too many.
    pub refused: Vec<(usize, String)>,
}

/// Only the `suspects` are looked at. `None` if none of them is such a message.
pub fn expand(records: &Records, footprint: Footprint, suspects: impl Fn(usize) -> bool) -> Option<Items> {
    let message = |row: usize| {
        let record = content(records.value(row).filter(|_| records.encodings[row] == Encoding::Declared)?);
        // Most records are one object on one line, and need none of the slower looks.
        if !record.starts_with(b"[") && memchr(b'\n', record).is_none() {
            return None;
        }
        match surrogates::replace_lone(record) {
            Some(mended) => String::from_utf8(mended).ok().map(Cow::Owned),
            None => std::str::from_utf8(record).ok().map(Cow::Borrowed),
        }
    };
    let messages: Vec<_> = (0..records.len()).map(|row| suspects(row).then(|| message(row)).flatten()).collect();
    let list = |row: usize| match &messages[row] {
        Some(message) => Some(split(message)?.into_iter().map(|text| Item::Kept(text.into())).collect()),
        None => Item::list_of(records, row),
    };
    let lists: Vec<Option<Vec<Item>>> = (0..records.len()).map(list).collect();
    lists.iter().find(|list| list.is_some())?;

    let mut values = BinaryBuilder::new();
    let mut encodings = Vec::new();
    let mut rows = Vec::new();
    let mut numbers = Vec::new();
    let mut refused = Vec::new();
    for (row, list) in lists.into_iter().enumerate() {
        let cause = match list.as_ref().map(Vec::len) {
            Some(0) => Some("the record is an empty list".to_owned()),
            Some(count) if count > MAX_ITEMS || footprint.of_items(records, row, count) > MAX_BYTES => Some(format!(
                "the record has more events than the limit of {MAX_ITEMS}, or than fit in {} MiB",
                MAX_BYTES >> 20
            )),
            _ => None,
        };
        let list = list.filter(|_| cause.is_none());
        refused.extend(cause.map(|cause| (rows.len(), cause)));
        let count = list.as_ref().map_or(1, Vec::len);
        if list.is_none() {
            values.append_option(records.value(row));
            encodings.push(records.encodings[row]);
        }
        for (encoding, text) in list.into_iter().flatten().map(Item::into_record) {
            values.append_value(text.as_bytes());
            encodings.push(encoding);
        }
        rows.extend(std::iter::repeat_n(row as u32, count));
        numbers.extend(0..count as i32);
    }
    Some(Items {
        records: Records { encodings, ..records.pick(&UInt32Array::from(rows), Some(values.finish())) },
        numbers,
        refused,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_and_lines_are_split_and_one_document_is_not() {
        assert_eq!(split(r#"[{"a": [1, 2]}, 3]"#).unwrap(), [r#"{"a": [1, 2]}"#, "3"]);
        assert_eq!(split("{\"a\": 1}\r\n\r\n{\n\"a\": 2\n}").unwrap(), ["{\"a\": 1}", "{\n\"a\": 2\n}"]);
        assert_eq!(split("{}\n{\"a\": \n{}").unwrap(), ["{}", "{\"a\":", "{}"]);
        for whole in ["{\n\"a\": 1\n}", "{\n\"a\": 1,\n\"b\"", "{}{}", "[{}, {}"] {
            assert_eq!(split(whole), None, "{whole}");
        }
    }
}
