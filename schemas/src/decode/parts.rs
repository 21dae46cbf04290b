//! Columns that come from a record's key, from a header, or from its timestamp, partition or offset.

use std::borrow::Cow;

use super::values::{Raw, Reading};
use super::{Decoded, check_json, connect, fold_name, nested, quote, without_schema_id};
use crate::registered::{self, Writers};
use crate::{Column, ColumnType, Envelope, Part, Records, Stream, bytes_as_text};

const NOT_TEXT: &str = "it is not text; if it is a binary number, as Java writes, add the option format = 'big-endian'";

/// A value as JSON, which is empty if there is none.
#[derive(Clone, Default)]
struct Found {
    json: String,
    /// It was bare text, which is read as a CSV's cell is.
    is_text: bool,
}

impl Found {
    fn json(json: impl Into<String>) -> Self {
        Self { json: json.into(), is_text: false }
    }

    fn text(bytes: &[u8]) -> Self {
        Self { json: serde_json::Value::from(bytes_as_text(bytes)).to_string(), is_text: true }
    }
}

pub struct Parts<'a> {
    stream: &'a Stream,
    records: &'a Records,
    /// Empty unless a column reads them.
    keys: Vec<Result<Found, String>>,
}

impl<'a> Parts<'a> {
    pub fn new(stream: &'a Stream, records: &'a Records, writers: &Writers) -> Self {
        let mut parts = Self { stream, records, keys: Vec::new() };
        if stream.reads_keys() {
            parts.keys = (0..records.len()).map(|row| parts.key(row, writers)).collect();
        }
        parts
    }

    fn key(&self, row: usize, writers: &Writers) -> Result<Found, String> {
        let Some(key) = self.records.key(row) else { return Ok(Found::default()) };
        if self.stream.format.has_registry()
            && registered::frame(key).is_some_and(|(id, _)| id != 0)
            && let Some(json) = registered::to_json(key, self.records.place(row).offset, writers)
        {
            return self.checked(String::from_utf8_lossy(&json?).into_owned());
        }
        let key = without_schema_id(key);
        let wrapped = (self.stream.envelope == Some(Envelope::Connect)).then(|| connect::payload(key)).flatten();
        match (wrapped, std::str::from_utf8(key).map(str::trim)) {
            (Some(payload), _) => self.checked(payload?),
            (None, Ok(json)) if json.starts_with(['{', '"']) && check_json(json).is_ok() => self.checked(json.into()),
            _ => self.checked(Found::text(key).json).map(|found| Found { is_text: true, ..found }),
        }
    }

    /// Refuses a key that cannot be what the columns mean, since they would all be null, or all the same.
    fn checked(&self, json: String) -> Result<Found, String> {
        let named = || self.stream.columns.iter().filter(|column| column.part == Part::Key);
        if !json.starts_with('{') && named().nth(1).is_some() {
            return Err(format!("the key {} is one value, and several columns name fields of it", quote(&json)));
        } else if json.starts_with('{') && named().next().is_some() && named().all(|one| member(&json, one).is_none()) {
            let remedy = "name one with `path`, or take the whole key with path = '$'";
            return Err(format!("the key {} has none of the declared fields; {remedy}", quote(&json)));
        }
        Ok(Found::json(json))
    }

    /// The last header of that name. A path is first taken for a name, since many have dots in them.
    fn header<'c>(&self, row: usize, column: &'c Column) -> Option<(&[u8], &'c [crate::Step])> {
        let find = |name: &str| {
            let headers = || self.records.headers_of(row);
            let exact = headers().rfind(|(own, _)| *own == name);
            exact.or_else(|| headers().rfind(|(own, _)| fold_name(own) == fold_name(name))).map(|(_, value)| value)
        };
        let path = column.options.iter().find(|(option, _)| option == "path").filter(|_| !column.steps.is_empty());
        match path.and_then(|(_, path)| find(path)) {
            Some(value) => Some((value?, &[])),
            None => Some((find(&column.field)??, &column.steps)),
        }
    }

    fn find(&self, row: usize, column: &Column) -> Result<Found, String> {
        let of_key = || match column.is_big_endian() {
            true => self.records.key(row).map_or(Ok(Found::default()), big_endian),
            false => self.keys[row].clone(),
        };
        let found = match column.part {
            Part::Value => Found::default(),
            Part::Timestamp if column.kind == ColumnType::BigInt => {
                Found::json(self.records.origin(row).time.0.div_euclid(1_000).to_string())
            }
            Part::Timestamp => Found::json(format!("\"{}\"", self.records.origin(row).time)),
            Part::Partition => Found::json(self.records.origin(row).partition.to_string()),
            Part::Offset => Found::json(self.records.origin(row).offset.to_string()),
            Part::WholeKey => of_key()?,
            Part::Key => match of_key()? {
                key if key.json.starts_with('{') => Found::json(member(&key.json, column).unwrap_or_default()),
                key => key,
            },
            Part::Header => match self.header(row, column) {
                None => Found::default(),
                Some((value, _)) if column.is_big_endian() => big_endian(value)?,
                Some((value, [])) => Found::text(value),
                Some((value, steps)) => Found::json(nested::descend(bytes_as_text(value).trim(), steps)),
            },
        };
        let is_binary = found.is_text && (found.json.contains("\\u00") || found.json.starts_with("\"\\\\x"));
        if is_binary && matches!(column.kind, ColumnType::Int | ColumnType::BigInt) {
            return Err(NOT_TEXT.into());
        }
        Ok(found)
    }

    pub fn add_column(&self, column: &Column, decoded: &mut Decoded) {
        decoded.add_column(column, true, |refuse| {
            let find = |row| self.find(row, column).map_err(|cause| refuse(row, cause)).unwrap_or_default();
            let found: Vec<Found> = (0..self.records.len()).map(find).collect();
            let raws = found.iter().map(|found| Raw { json: &found.json, cell: found.is_text });
            Reading { column, time_zone: self.stream.time_zone }.build(&column.kind, raws, refuse)
        });
    }
}

/// `None` if the object lacks the column's field.
fn member<'j>(object: &'j str, column: &Column) -> Option<Cow<'j, str>> {
    let members = nested::members(object)?;
    let exact = members.iter().rfind(|(name, _)| *name == column.field);
    let (_, json) = exact.or_else(|| members.iter().rfind(|(name, _)| fold_name(name) == fold_name(&column.field)))?;
    Some(nested::descend(json, &column.steps))
}

fn big_endian(bytes: &[u8]) -> Result<Found, String> {
    let number = crate::decimal_text(bytes, 0).filter(|_| [1, 2, 4, 8].contains(&bytes.len()));
    number.map(Found::json).ok_or_else(|| format!("it has {} bytes, and a binary number has 1, 2, 4 or 8", bytes.len()))
}
