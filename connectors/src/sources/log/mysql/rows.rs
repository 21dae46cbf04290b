//! The rows in the binary log, as the same JSON that a copy gives.
//!
//! The library reads single values. Its reader of whole rows works out the columns again for each row, and loses track
//! of which are unsigned after a `YEAR`.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use brackish_error::{Context, Result, bail, ensure};
use brackish_schemas::as_hex;
use chrono::{DateTime, Datelike, Timelike};
use encoding_rs::Encoding;
use mysql_common::Value;
use mysql_common::binlog::events::{OptionalMetaExtractor, OptionalMetadataField, RowsEventData, TableMapEvent};
use mysql_common::binlog::value::BinlogValue;
use mysql_common::constants::ColumnType::{self, *};
use mysql_common::io::ParseBuf;

use super::jsonb;
use crate::connections::database::mysql::write_value;
use crate::sources::log::table::{Change, Field, Row, Table};

#[derive(Clone, Copy)]
pub enum Charset {
    Utf8,
    Binary,
    Other(&'static Encoding),
}

/// By the ids of collations.
pub type Charsets = HashMap<u16, Charset>;

impl Charset {
    pub fn named(name: &str) -> Option<Self> {
        let label = match name {
            "utf8mb4" | "utf8mb3" | "utf8" | "ascii" => return Some(Self::Utf8),
            "binary" => return Some(Self::Binary),
            "utf16" | "ucs2" => "utf-16be",
            "utf16le" => "utf-16le",
            "koi8r" => "koi8-r",
            "ujis" => "euc-jp",
            "euckr" => "euc-kr",
            "cp932" => "shift_jis",
            other => other,
        };
        Encoding::for_label(label.as_bytes()).map(Self::Other)
    }

    fn to_utf8(self, bytes: Vec<u8>) -> Vec<u8> {
        match self {
            Self::Other(encoding) => encoding.decode_without_bom_handling(&bytes).0.into_owned().into_bytes(),
            Self::Binary => as_hex(&bytes).into_bytes(),
            Self::Utf8 => bytes,
        }
    }
}

/// A table's columns as they were at this point of the log.
pub struct Layout(Vec<Logged>);

struct Logged {
    field: Field,
    kind: ColumnType,
    metadata: Vec<u8>,
    is_unsigned: bool,
    charset: Charset,
    /// Of an `ENUM` or a `SET`, in UTF-8.
    labels: Vec<Vec<u8>>,
    /// From the table's description. MariaDB logs `UUID`, `INET4` and `INET6` as `BINARY`.
    native_type: String,
}

impl Layout {
    pub fn new(map: &TableMapEvent, table: &Table, charsets: &Charsets, is_mariadb: bool) -> Result<Self> {
        let extras = OptionalMetaExtractor::new(map.iter_optional_meta())?;
        let mut names = extras.iter_column_name();
        let mut signs = extras.iter_signedness();
        let mut text_charsets = extras.iter_charset();
        let mut label_charsets = extras.iter_enum_and_set_charset();
        let [mut enums, mut sets] = labels(map)?.map(Vec::into_iter);
        let known = |id: Option<std::io::Result<u16>>| {
            charsets.get(&id.context("a column has no character set")??).copied().context("a character set is unknown")
        };
        let mut columns = Vec::new();
        for index in 0..map.columns_count() as usize {
            let name = names.next().context("it was logged without binlog_row_metadata = FULL")??;
            let kind = map.get_column_type(index)?.context("a column has no type")?;
            let has_charset =
                kind.is_character_type() || kind == MYSQL_TYPE_VECTOR || (is_mariadb && kind == MYSQL_TYPE_GEOMETRY);
            let (charset, labels) = match kind {
                MYSQL_TYPE_ENUM => (known(label_charsets.next())?, enums.next()),
                MYSQL_TYPE_SET => (known(label_charsets.next())?, sets.next()),
                _ if has_charset => (known(text_charsets.next())?, None),
                MYSQL_TYPE_GEOMETRY => (Charset::Binary, None),
                _ => (Charset::Utf8, None),
            };
            columns.push(Logged {
                field: table.field(&name.name()),
                kind,
                metadata: map.get_column_metadata(index).unwrap_or_default().to_vec(),
                is_unsigned: (kind.is_numeric_type() || kind == MYSQL_TYPE_YEAR) && signs.next() == Some(true),
                charset,
                labels: labels.into_iter().flatten().map(|label| charset.to_utf8(label)).collect(),
                native_type: table.column(&name.name()).map(|column| column.native_type.clone()).unwrap_or_default(),
            });
        }
        let keys = columns.iter().filter(|column| column.field.is_key).count();
        ensure!(keys == table.key.len(), "it had another primary key");
        Ok(Self(columns))
    }

    /// An update that changes the key is a delete and an upsert.
    pub fn changes(&self, event: &RowsEventData) -> Result<Vec<Change>> {
        let before = event.columns_before_image();
        let after = event.columns_after_image();
        // One session may choose to log less than the server's setting says.
        let is_whole = before.iter().chain(&after).all(|present| present.iter().take(self.0.len()).all(|bit| *bit));
        if !is_whole || matches!(event, RowsEventData::PartialUpdateRowsEvent(_)) {
            return Ok(vec![Change::Unlogged]);
        }
        let mut rest = ParseBuf(event.rows_data());
        let mut changes = Vec::new();
        while !rest.is_empty() {
            let old = before.map(|_| self.row(&mut rest, |field| field.is_key)).transpose()?;
            let new = after.map(|_| self.row(&mut rest, |_| true)).transpose()?;
            let is_gone = |old: &Row| new.as_ref().is_none_or(|new| new.key != old.key);
            changes.extend(old.filter(is_gone).map(|old| Change::Delete(old.key)));
            changes.extend(new.map(Change::Upsert));
        }
        Ok(changes)
    }

    fn row<'a>(&'a self, rest: &mut ParseBuf<'a>, is_wanted: impl Fn(&Field) -> bool) -> Result<Row> {
        let nulls: &[u8] = rest.parse(self.0.len().div_ceil(8))?;
        let mut row = Row::with_capacity(32 * self.0.len());
        for (index, column) in self.0.iter().enumerate() {
            let is_null = nulls[index / 8] >> (index % 8) & 1 == 1;
            let value = if is_null { BinlogValue::Value(Value::NULL) } else { column.read(rest)? };
            if is_wanted(&column.field) {
                row.add(&column.field, |json| column.write(json, value))?;
            }
        }
        Ok(row)
    }
}

/// Those of each `ENUM`, and of each `SET`.
fn labels(map: &TableMapEvent) -> Result<[Vec<Vec<Vec<u8>>>; 2]> {
    let mut enums = Vec::new();
    let mut sets = Vec::new();
    for field in map.iter_optional_meta() {
        match field? {
            OptionalMetadataField::EnumStrValue(all) => {
                for one in all.iter_values() {
                    enums.push(one?.values().iter().map(|label| label.value_raw().to_vec()).collect());
                }
            }
            OptionalMetadataField::SetStrValue(all) => {
                for one in all.iter_values() {
                    sets.push(one?.values().iter().map(|label| label.value_raw().to_vec()).collect());
                }
            }
            _ => {}
        }
    }
    Ok([enums, sets])
}

impl Logged {
    fn read<'a>(&'a self, rest: &mut ParseBuf<'a>) -> Result<BinlogValue<'a>> {
        if self.kind != MYSQL_TYPE_TIME2 || !matches!(self.metadata[..], [1 | 2]) {
            return Ok(rest.parse((self.kind, &self.metadata[..], self.is_unsigned, false))?);
        }
        // The library misreads a negative time that has hundredths, so it is given the same in ten-thousandths.
        let [high, middle, low, hundredths]: [u8; 4] = rest.parse(())?;
        let is_negative = high < 0x80;
        let hundredths = i16::from(hundredths) - if is_negative && hundredths > 0 { 256 } else { 0 };
        let [first, second] = (100 * hundredths).to_be_bytes();
        let wider = [high, middle, low, first, second];
        Ok(ParseBuf(&wider).parse::<BinlogValue>((self.kind, &[4][..], false, false))?.into_owned())
    }

    fn write(&self, json: &mut Vec<u8>, value: BinlogValue) -> Result<()> {
        let value = match value {
            BinlogValue::Value(value) => value,
            BinlogValue::Jsonb(document) => return jsonb::write(json, &document.parse()?),
            BinlogValue::JsonDiff(_) => bail!("a row has a part of a document"),
        };
        let (value, kind) = match (self.kind, value) {
            // The library does not extend the sign.
            (MYSQL_TYPE_INT24, Value::Int(number)) if !self.is_unsigned => (Value::Int(number << 40 >> 40), self.kind),
            (MYSQL_TYPE_YEAR, Value::Bytes(year)) if year == b"1900" => (Value::Int(0), self.kind),
            (MYSQL_TYPE_YEAR, Value::Bytes(year)) => (Value::Int(str::from_utf8(&year)?.parse()?), self.kind),
            (MYSQL_TYPE_NEWDATE, date) => (date, MYSQL_TYPE_DATE),
            (MYSQL_TYPE_TIMESTAMP, Value::Int(seconds)) => (instant(&seconds.to_string())?, self.kind),
            (MYSQL_TYPE_TIMESTAMP2, Value::Bytes(text)) => (instant(str::from_utf8(&text)?)?, MYSQL_TYPE_TIMESTAMP),
            // 0 is the empty text, which stands for a value that was not in the list.
            (MYSQL_TYPE_ENUM, Value::Int(number)) => {
                let label = usize::try_from(number - 1).ok().and_then(|index| self.labels.get(index));
                (Value::Bytes(label.cloned().unwrap_or_default()), self.kind)
            }
            (MYSQL_TYPE_SET, Value::Bytes(bits)) => {
                let is_set = |index: &usize| bits.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1);
                let chosen: Vec<&[u8]> =
                    (0..self.labels.len()).filter(is_set).map(|index| &self.labels[index][..]).collect();
                (Value::Bytes(chosen.join(&b',')), self.kind)
            }
            (MYSQL_TYPE_STRING, Value::Bytes(bytes)) if matches!(self.charset, Charset::Binary) => {
                (Value::Bytes(self.fixed_binary(bytes)), self.kind)
            }
            (_, Value::Bytes(bytes)) => (Value::Bytes(self.charset.to_utf8(bytes)), self.kind),
            (kind, value) => (value, kind),
        };
        write_value(json, value, kind)
    }

    /// The log leaves out the zeros at its end.
    fn fixed_binary(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        bytes.resize(self.metadata.get(1).map_or(0, |length| usize::from(*length)).max(bytes.len()), 0);
        let number = bytes.iter().fold(0_u128, |number, byte| number << 8 | u128::from(*byte));
        match self.native_type.as_str() {
            "uuid" => {
                let hex = format!("{number:032x}");
                [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-").into_bytes()
            }
            "inet6" => Ipv6Addr::from_bits(number).to_string().into_bytes(),
            "inet4" => Ipv4Addr::from_bits(number as u32).to_string().into_bytes(),
            _ => as_hex(&bytes).into_bytes(),
        }
    }
}

/// Reads Unix seconds with six decimals or none. The library gives those after 2038 a sign.
fn instant(text: &str) -> Result<Value> {
    let (seconds, micros) = text.split_once('.').unwrap_or((text, "0"));
    let seconds = seconds.parse::<i64>()? as u32;
    let micros = micros.parse()?;
    if seconds == 0 && micros == 0 {
        return Ok(Value::Date(0, 0, 0, 0, 0, 0, 0));
    }
    let time = DateTime::from_timestamp(seconds.into(), 0).context("a time is out of range")?;
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as u8);
    Ok(Value::Date(time.year() as u16, month, day, hour, minute, second, micros))
}
