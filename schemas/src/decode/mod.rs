//! From records' bytes straight into Arrow columns.
//!
//! Decoding has two passes over a batch. The first finds each declared field's JSON text in each record, and reads
//! plain integers on the way. The second fills one column at a time, so its loops are tight, and a bad value needs no
//! undoing in other columns.

pub(crate) mod connect;
mod debezium;
mod fields;
mod items;
mod nested;
mod number;
mod parts;
mod protobuf;
mod stream;
mod surrogates;
mod time;
mod tombstones;
mod unmatched;
mod values;
mod words;

use std::borrow::Cow;
use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, BinaryArray};
use chrono_tz::Tz;

pub use fields::{FieldNames, fold_name};
pub use items::{Footprint, MAX_ITEMS};
pub use nested::{items, members};
pub use number::CURRENCIES;
pub use stream::{Entries, StreamDecoder};
pub use values::is_null;

use crate::{Column, ColumnType, Encoding, Envelope};
use fields::{Found, Lane, NOT_PLAIN};
use values::{Raw, Reading, Refuse, check_json};

/// The remedy for text that is not UTF-8.
pub const NAME_THE_ENCODING: &str =
    "name its encoding, such as windows-1252 or utf-16le, with --encoding, a request's charset or a table's `encoding`";

const NO_VALUE: &str = "the record has no value";
const NOT_JSON_AFTER_ID: &str = "the record has a schema's id and then no JSON; if it is Avro or Protobuf, give the stream \
                                 `format = 'avro-confluent'` or `'protobuf-confluent'`";

const NOT_CONVERTED: &str = "the source could not turn the record into JSON: its registry lacked the schema's id, or the record does not fit that schema";

/// How much of a bad value a message repeats.
const QUOTED_CHARS: usize = 80;

pub struct Decoder {
    columns: Vec<Column>,
    time_zone: Tz,
    names: FieldNames,
    /// For each column, its field's index in `names`.
    slots: Vec<usize>,
    /// One for each of `names`.
    lanes: Vec<Lane>,
    envelope: Option<Envelope>,
    /// A record with none of the fields is bad, and no row of nulls.
    needs_a_field: bool,
}

#[derive(Default)]
pub struct Decoded {
    /// One row for each record. The rows of bad records hold nothing of use.
    pub columns: Vec<ArrayRef>,
    /// The first cause found for each bad record, by row.
    pub bad: BTreeMap<usize, String>,
    /// Whether any record has each column's field.
    pub present: Vec<bool>,
    /// Whether each column has refused a value.
    pub has_refused: Vec<bool>,
}

impl Decoded {
    /// `build` tells its argument of each value that it cannot read.
    fn add_column(&mut self, column: &Column, is_present: bool, build: impl FnOnce(&mut Refuse) -> ArrayRef) {
        let mut has_refused = false;
        let mut refuse = |row: usize, cause: String| {
            has_refused = true;
            self.bad.entry(row).or_insert_with(|| format!("column `{}`: {cause}", column.name));
        };
        let array = build(&mut refuse);
        if column.required && array.null_count() > 0 {
            for row in (0..array.len()).filter(|row| array.is_null(*row)) {
                refuse(row, "a value is required, and there is none".to_owned());
            }
        }
        self.columns.push(array);
        self.present.push(is_present);
        self.has_refused.push(has_refused);
    }
}

impl Decoder {
    pub fn new(columns: &[Column], time_zone: Tz) -> Self {
        let mut names = FieldNames::default();
        let slots: Vec<usize> = columns.iter().map(|column| names.add(&column.field)).collect();
        let mut texts = 0;
        let mut integers = 0;
        let lane = |slot: usize| {
            let readers: Vec<_> = columns.iter().zip(&slots).filter(|(_, own)| **own == slot).collect();
            let largest = match readers[..] {
                [(Column { kind: ColumnType::Int, steps, .. }, _)] if steps.is_empty() => i32::MAX as u64,
                [(Column { kind: ColumnType::BigInt, steps, .. }, _)] if steps.is_empty() => i64::MAX as u64,
                _ => {
                    texts += 1;
                    return Lane::Texts(texts - 1);
                }
            };
            integers += 1;
            Lane::Integers { index: integers - 1, largest }
        };
        let lanes = (0..names.all().len()).map(lane).collect();
        Self { columns: columns.to_vec(), time_zone, names, slots, lanes, envelope: None, needs_a_field: false }
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub fn names(&self) -> &FieldNames {
        &self.names
    }

    pub fn decode(&self, values: &BinaryArray, encodings: &[Encoding]) -> Decoded {
        let mut bad = BTreeMap::new();
        let values = match self.envelope {
            Some(Envelope::Connect) => rewrite(values, |row, record| {
                let payload = connect_payload(record).filter(|_| encodings[row] != Encoding::Cells)?;
                payload.map_err(|cause| bad.insert(row, cause)).ok().map(String::into_bytes)
            }),
            Some(Envelope::Debezium) | None => Cow::Borrowed(values),
        };
        let mut decoded = self.decode_objects(&values, encodings);
        // Only bad records are searched, so the rest pay nothing for this.
        if !decoded.bad.is_empty()
            && let Cow::Owned(mended) =
                rewrite(&values, |row, record| decoded.bad.get(&row).and_then(|_| surrogates::replace_lone(record)))
        {
            decoded = self.decode_objects(&mended, encodings);
        }
        decoded.bad.extend(bad);
        decoded
    }

    fn decode_objects(&self, values: &BinaryArray, encodings: &[Encoding]) -> Decoded {
        let rows = values.len();
        let mut bad = BTreeMap::new();
        let mut finder = fields::Finder::new(&self.names, &self.lanes, rows);
        for (row, (value, encoding)) in values.iter().zip(encodings).enumerate() {
            let found = match (value, encoding) {
                (None, _) => Err(NO_VALUE.to_owned()),
                (_, Encoding::BrokenRow) => Err("the row's cells or quotes do not match its file's header".to_owned()),
                (_, Encoding::TooLarge) => Err("the record is too large for the log, which has its start".to_owned()),
                (_, Encoding::Erased | Encoding::Items) => Err("the record is erased, or a part of it is".to_owned()),
                (Some(bytes), _) => match finder.scan(row, without_schema_id(bytes)) {
                    Ok(false) if self.needs_a_field => {
                        Err(unmatched::cause(&String::from_utf8_lossy(without_schema_id(bytes)), &self.names))
                    }
                    Err(_) if matches!(bytes, [0, 0, _, _, _, first, ..] if !b"{[".contains(first)) => {
                        Err(if *encoding == Encoding::Converted { NOT_CONVERTED } else { NOT_JSON_AFTER_ID }.into())
                    }
                    found => found.map(drop),
                },
            };
            if let Err(cause) = found {
                bad.insert(row, cause);
            }
        }

        let mut decoded = Decoded { bad, ..Decoded::default() };
        for (column, slot) in self.columns.iter().zip(&self.slots) {
            let reading = Reading { column, time_zone: self.time_zone };
            match finder.found(*slot) {
                Found::Integers(plain, others) => {
                    let is_present = !others.is_empty() || plain.iter().any(|integer| *integer != NOT_PLAIN);
                    decoded.add_column(column, is_present, |refuse| reading.integers(plain, others, refuse));
                }
                Found::Texts(texts) if column.steps.is_empty() => {
                    let is_present = texts.iter().any(|text| !text.is_empty());
                    let raws = texts.iter().zip(encodings).map(|(json, of)| Raw { json, cell: *of == Encoding::Cells });
                    decoded.add_column(column, is_present, |refuse| reading.build(&column.kind, raws, refuse));
                }
                Found::Texts(texts) => {
                    let inner: Vec<_> = texts.iter().map(|text| nested::descend(text, &column.steps)).collect();
                    let is_present = inner.iter().any(|text| !text.is_empty());
                    let raws = inner.iter().map(|json| Raw { json, cell: false });
                    decoded.add_column(column, is_present, |refuse| reading.build(&column.kind, raws, refuse));
                }
            }
        }
        decoded
    }
}

/// What is inside Kafka Connect's envelope, as plain JSON. `None` if the record has none.
pub fn connect_payload(record: &[u8]) -> Option<Result<String, String>> {
    let record = without_schema_id(record);
    connect::payload(surrogates::replace_lone(record).as_deref().unwrap_or(record))
}

/// Each pick is the index of an array, and a row of it.
fn interleaved(arrays: [&ArrayRef; 2], picks: &[(usize, usize)]) -> ArrayRef {
    arrow::compute::interleave(&arrays.map(|array| &**array), picks).expect("both arrays have one type")
}

/// A schema registry's serializer of JSON puts a zero byte and the schema's id before the document.
#[inline]
fn without_schema_id(record: &[u8]) -> &[u8] {
    match record {
        [0, _, _, _, _, b'{' | b'[', ..] => &record[5..],
        _ => record,
    }
}

/// The records, with those that `change` gives new bytes for replaced.
fn rewrite(records: &BinaryArray, mut change: impl FnMut(usize, &[u8]) -> Option<Vec<u8>>) -> Cow<'_, BinaryArray> {
    let changes: Vec<_> = records.iter().enumerate().map(|(row, record)| change(row, record?)).collect();
    if changes.iter().all(Option::is_none) {
        return Cow::Borrowed(records);
    }
    Cow::Owned(changes.iter().zip(records).map(|(changed, record)| changed.as_deref().or(record)).collect())
}

/// One value, spelled like any in a record. `None` if it is bad, or stands for null.
pub fn value(text: &str, kind: ColumnType) -> Option<ArrayRef> {
    value_of(text, &Column::new("", kind))
}

/// The same with a column's options.
pub fn value_of(text: &str, column: &Column) -> Option<ArrayRef> {
    let json = serde_json::Value::from(text).to_string();
    let raws = std::iter::once(Raw { json: &json, cell: false });
    let array = Reading { column, time_zone: Tz::UTC }.build(&column.kind, raws, &mut |_, _| {});
    array.is_valid(0).then_some(array)
}

/// A time in a definition, spelled like any in a record.
pub(crate) fn time(text: &str) -> Option<crate::Time> {
    time::timestamp(values::Scalar { text, quoted: true }, None, Tz::UTC).ok().map(crate::Time)
}

/// A user's value as a message shows it: short, and with control characters escaped.
fn quote(value: &str) -> String {
    let shown: String = value.chars().take(QUOTED_CHARS).collect();
    format!("{shown:?}{}", if shown.len() < value.len() { "…" } else { "" })
}

#[cfg(test)]
mod tests;
