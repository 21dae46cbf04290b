//! Columns that come from a record's key, from a header, or from its timestamp, partition or offset.

use std::borrow::Cow;

use serde_json::Value;

use super::values::{Raw, Reading};
use super::{Decoded, check_json, connect, fold_name, nested, quote, without_schema_id};
use crate::registered::{self, Writers};
use crate::{Column, ColumnType, Envelope, KEY_HEADER, KeysRead, Part, Records, Stream, bytes_as_text};

const IF_A_NUMBER: &str = "a binary number, as Java writes, needs the option format = 'big-endian'";

/// A value as JSON, which is empty if there is none.
#[derive(Clone, Default)]
struct Found {
    json: String,
    form: Form,
}

/// What a value was in its record.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Form {
    #[default]
    Json,
    /// It is read as a CSV's cell is.
    Text,
    /// It is spelled in hex digits.
    Binary,
}

impl Found {
    fn json(json: impl Into<String>) -> Self {
        Self { json: json.into(), form: Form::Json }
    }

    fn text(bytes: &[u8]) -> Self {
        let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
        match std::str::from_utf8(bytes) {
            Ok(text) if !bytes.iter().any(is_binary) => Self { json: Value::from(text).to_string(), form: Form::Text },
            _ => Self { json: Value::from(crate::records::as_hex(bytes)).to_string(), form: Form::Binary },
        }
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
        if stream.keys_read() == KeysRead::All {
            parts.keys = (0..records.len()).map(|row| parts.key(row, writers)).collect();
        }
        parts
    }

    fn key(&self, row: usize, writers: &Writers) -> Result<Found, String> {
        let Some(key) = self.records.header(row, KEY_HEADER).or(self.records.key(row)) else {
            return Ok(Found::default());
        };
        if self.stream.format.has_registry()
            && registered::frame(key).is_some_and(|(id, _)| id != 0)
            && let Some(json) = registered::to_json(key, self.records.place(row).offset, writers, None)
        {
            let json = json.map_err(|cause| if key.len() == 8 { format!("{cause}; {IF_A_NUMBER}") } else { cause })?;
            return self.checked(Found::json(String::from_utf8_lossy(&json)));
        }
        let key = without_schema_id(key);
        let wrapped = (self.stream.envelope == Some(Envelope::Connect)).then(|| connect::payload(key)).flatten();
        self.checked(match (wrapped, std::str::from_utf8(key).map(str::trim)) {
            (Some(Err(cause)), _) if cause == super::NO_VALUE => return Ok(Found::default()),
            (Some(payload), _) => Found::json(payload?),
            (None, Ok(json)) if json.starts_with(['{', '"']) && check_json(json).is_ok() => Found::json(json),
            _ => Found::text(key),
        })
    }

    /// Refuses a key that cannot be what the columns mean, since they would be null, the same, or no text at all.
    fn checked(&self, key: Found) -> Result<Found, String> {
        let named = || self.stream.columns.iter().filter(|column| column.part == Part::Key && !column.is_big_endian());
        let json = &key.json;
        let is_object = key.json.starts_with('{');
        let problem = if named().next().is_none() {
            return Ok(key);
        } else if key.form == Form::Binary {
            format!(
                "is not text. Avro and Protobuf keys need a format with a registry, path = '$' gives hex digits, and {IF_A_NUMBER}"
            )
        } else if !is_object && (named().nth(1).is_some() || named().any(|column| !column.steps.is_empty())) {
            "is one value, and the columns name fields of it".to_owned()
        } else if !is_object || named().any(|column| member(json, column).is_some()) {
            return Ok(key);
        } else if connect::payload(json.as_bytes()).is_some() {
            "looks like Kafka Connect's envelope, so give the stream `envelope = 'connect'`".to_owned()
        } else {
            "has none of the declared fields; name one with `path`, or take the whole key with path = '$'".to_owned()
        };
        Err(format!("the key {} {problem}", quote(&serde_json::from_str(json).unwrap_or_else(|_| json.clone()))))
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
            Part::Timestamp if column.kind == ColumnType::Date => {
                Found::json(format!("\"{}\"", self.records.origin(row).time.utc().date_naive()))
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
        if found.form == Form::Binary && matches!(column.kind, ColumnType::Int | ColumnType::BigInt) {
            return Err(format!("it is not text; {IF_A_NUMBER}"));
        }
        Ok(found)
    }

    pub fn add_column(&self, column: &Column, decoded: &mut Decoded) {
        decoded.add_column(column, true, |refuse| {
            let find = |row| self.find(row, column).map_err(|cause| refuse(row, cause)).unwrap_or_default();
            let found: Vec<Found> = (0..self.records.len()).map(find).collect();
            let raws = found.iter().map(|found| Raw { json: &found.json, cell: found.form != Form::Json });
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
