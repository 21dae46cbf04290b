//! How Debezium spells values: by its logical types where there is a schema, and otherwise by the declared columns.

use chrono::{DateTime, NaiveDateTime};
use serde_json::Value;

use crate::decode::connect::{Schema, bytes, decimal};
use crate::decode::{Decoder, nested, quote};
use crate::{Column, ColumnType, as_hex};

/// What stands for a large value that PostgreSQL left out of an update: as text, as bytes in hex or Base64, and as numbers.
const UNAVAILABLE: [&str; 4] = [
    r#""\\x5f5f646562657a69756d5f756e617661696c61626c655f76616c7565""#,
    "\"__debezium_unavailable_value\"",
    "\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==\"",
    "95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101",
];
/// As milliseconds, numbers below this are the years 1653 to 2286, and as microseconds within four months of 1970.
const SURELY_MILLIS: u64 = 10_000_000_000_000;
/// As milliseconds, numbers from this on are past the year 9999.
const SURELY_MICROS: u64 = 253_402_300_800_000;

fn local_time(micros: Option<i64>) -> Option<NaiveDateTime> {
    Some(DateTime::from_timestamp_micros(micros?)?.naive_utc())
}

fn date(days: i64) -> Option<String> {
    Some(format!("\"{}\"", local_time(days.checked_mul(86_400_000_000))?.date()))
}

/// Debezium counts a time that has no zone as if it were in UTC.
fn timestamp(micros: Option<i64>) -> Option<String> {
    Some(format!("\"{:?}\"", local_time(micros)?))
}

/// MySQL's may be negative, or longer than a day.
fn clock(micros: Option<i64>) -> Option<String> {
    let sign = if micros? < 0 { "-" } else { "" };
    let micros = micros?.unsigned_abs();
    let seconds = micros / 1_000_000;
    let fraction = if micros % 1_000_000 == 0 { String::new() } else { format!(".{:06}", micros % 1_000_000) };
    Some(format!("\"{sign}{:02}:{:02}:{:02}{fraction}\"", seconds / 3600, seconds / 60 % 60, seconds % 60))
}

/// `{"scale": 2, "value": "BM4="}`
fn variable_decimal(json: &str) -> Option<String> {
    let members = nested::members(json)?;
    let member = |name| members.iter().find(|(key, _)| key == name).map(|(_, json)| *json);
    decimal(member("value")?, member("scale")?.parse().ok()?)
}

/// `None` if the type is none of Debezium's, and `Some(None)` if the value is not of that type.
pub fn logical(schema: &Schema, json: &str) -> Option<Option<String>> {
    let Some(name) = &schema.name else {
        let text = || Some(Value::from(as_hex(&bytes(json)?)).to_string());
        return (schema.kind.as_deref() == Some("bytes")).then(text);
    };
    let number = json.parse::<i64>().ok();
    let from_millis = number.and_then(|millis| millis.checked_mul(1_000));
    let from_nanos = number.map(|nanos| nanos.div_euclid(1_000));
    Some(match name.strip_prefix("io.debezium.")? {
        "time.Date" => number.and_then(date),
        "time.Timestamp" => timestamp(from_millis),
        "time.MicroTimestamp" => timestamp(number),
        "time.NanoTimestamp" => timestamp(from_nanos),
        "time.Time" => clock(from_millis),
        "time.MicroTime" => clock(number),
        "time.NanoTime" => clock(from_nanos),
        "data.VariableScaleDecimal" => variable_decimal(json),
        // The lowest byte comes first.
        "data.Bits" => {
            let bits = bytes(json).filter(|bits| bits.len() <= 16)?;
            Some(bits.iter().rev().fold(0_u128, |number, byte| number << 8 | u128::from(*byte)).to_string())
        }
        _ => return None,
    })
}

fn column_of<'a>(decoder: &'a Decoder, field: &str) -> Option<&'a Column> {
    let (slot, _) = decoder.names.find(field)?;
    let readers = decoder.columns.iter().zip(&decoder.slots);
    readers.filter(|(column, own)| **own == slot && column.steps.is_empty()).map(|(column, _)| column).next()
}

/// A row or a key as plain JSON.
pub fn row(decoder: &Decoder, json: &str, has_schema: bool) -> Result<String, String> {
    let Some(members) = nested::members(json).filter(|_| !has_schema) else { return Ok(json.to_owned()) };
    let member = |(field, json): (String, &str)| {
        let plain = match column_of(decoder, &field) {
            Some(column) => by_column(column, json).map_err(|cause| format!("column `{}`: {cause}", column.name))?,
            None => json.to_owned(),
        };
        Ok(format!("{}:{plain}", Value::from(field)))
    };
    Ok(format!("{{{}}}", members.into_iter().map(member).collect::<Result<Vec<_>, String>>()?.join(",")))
}

fn by_column(column: &Column, json: &str) -> Result<String, String> {
    if matches!(column.kind, ColumnType::List(_))
        && let Ok(items) = nested::items(json)
    {
        let items = items.into_iter().map(|item| by_column(column, item));
        return Ok(format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(",")));
    }
    let format = column.format.as_deref();
    let is_text = json.starts_with('"');
    let spelled = match (column.kind.leaf(), json.parse::<i64>().ok()) {
        (ColumnType::Decimal { .. } | ColumnType::Double, _) if json.starts_with('{') => variable_decimal(json),
        (ColumnType::Decimal { scale, .. }, _) if is_text && format == Some(Column::BASE64) => {
            decimal(json, (*scale).into())
        }
        (ColumnType::Decimal { .. }, _) if bytes(json).is_some() && json.trim_matches('"').parse::<f64>().is_err() => {
            return Err(format!(
                "{json} is a decimal in Base64, and the record has no schema to give its scale. If the column has the \
                 table's scale, give it OPTIONS (format = 'base64')"
            ));
        }
        (ColumnType::Date, Some(days)) if format.is_none() => date(days),
        (ColumnType::Timestamp, Some(number)) => match (format, number.unsigned_abs()) {
            (Some("milliseconds"), _) | (None, ..SURELY_MILLIS) => timestamp(number.checked_mul(1_000)),
            (Some("microseconds"), _) | (None, SURELY_MICROS..) => timestamp(Some(number)),
            (Some(_), _) => Some(json.to_owned()),
            (None, _) => {
                return Err(format!(
                    "{json} is ambiguous, since the record has no schema. Give the column OPTIONS (format = \
                     'milliseconds') if the table keeps up to 3 decimals of a second, and otherwise 'microseconds'"
                ));
            }
        },
        _ => Some(json.to_owned()),
    };
    spelled.ok_or_else(|| format!("{} is not a {} of Debezium's", quote(json), column.kind.leaf()))
}

pub fn check_is_whole(decoder: &Decoder, row: &str) -> Result<(), String> {
    let is_left_out = |json: &str| UNAVAILABLE.contains(&json.trim_matches(['[', ']']));
    let members = UNAVAILABLE
        .iter()
        .any(|spelling| row.contains(spelling))
        .then(|| nested::members(row))
        .flatten()
        .unwrap_or_default();
    match members.iter().find(|(field, json)| is_left_out(json) && decoder.names.find(field).is_some()) {
        Some((field, _)) => Err(format!(
            "the database left the large value `{field}` out of this update. Run ALTER TABLE … REPLICA IDENTITY FULL"
        )),
        None => Ok(()),
    }
}
