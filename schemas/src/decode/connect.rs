//! The envelope of Kafka Connect's JSON converter: `{"schema": …, "payload": …}`.
//!
//! The schema is needed for the logical types. A decimal travels as bytes in Base64, and a date or a time as a bare number.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, SecondsFormat};
use serde::Deserialize;
use serde_json::Value;

use super::{debezium, nested, quote};
use crate::Envelope;

const MILLIS_IN_A_DAY: i64 = 86_400_000;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Schema {
    /// Its name in the struct that has it.
    pub field: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// Of the logical type.
    pub name: Option<String>,
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
    #[serde(default)]
    pub fields: Arc<[Schema]>,
    pub items: Option<Arc<Schema>>,
    pub values: Option<Arc<Schema>>,
}

/// The texts of the schema and the payload. `None` if the record has no envelope, as one from a file would not.
pub fn split(record: &str) -> Option<(&str, &str)> {
    let members = nested::members(record)?;
    let member = |name| members.iter().find(|(key, _)| key == name).map(|(_, json)| *json);
    member("schema").zip(member("payload")).filter(|_| members.len() == 2)
}

pub fn parse_schema(schema: &str) -> Result<Option<Schema>, String> {
    serde_json::from_str(schema).map_err(|error| format!("its `schema` is not one of Kafka Connect: {error}"))
}

/// The payload as plain JSON. `None` if the record has no envelope.
pub fn payload(record: &[u8]) -> Option<Result<String, String>> {
    let (schema, payload) = split(std::str::from_utf8(record).ok()?)?;
    Some(parse_schema(schema).and_then(|schema| match payload {
        "null" => Err(super::NO_VALUE.into()),
        _ => plain(schema.as_ref(), payload, Envelope::Connect),
    }))
}

/// Debezium's own logical types are read only in its envelope. Elsewhere they stay the numbers that they are sent as.
pub fn plain(schema: Option<&Schema>, json: &str, envelope: Envelope) -> Result<String, String> {
    let Some(schema) = schema.filter(|_| json != "null") else { return Ok(json.to_owned()) };
    let name = schema.name.as_deref().unwrap_or_default();
    if envelope == Envelope::Debezium
        && let Some(spelled) = debezium::logical(schema, json)
    {
        return spelled.ok_or_else(|| format!("{} is not a value of {name}", quote(json)));
    } else if let Some(members) = nested::members(json) {
        let member = |(key, json): (String, &str)| {
            let field = schema.fields.iter().find(|field| field.field.as_ref() == Some(&key));
            Ok(format!("{}:{}", Value::from(key), plain(field.or(schema.values.as_deref()), json, envelope)?))
        };
        return Ok(format!("{{{}}}", members.into_iter().map(member).collect::<Result<Vec<_>, String>>()?.join(",")));
    } else if let Ok(items) = nested::items(json) {
        let items = items.into_iter().map(|item| plain(schema.items.as_deref(), item, envelope));
        return Ok(format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(",")));
    }
    let kind = name.strip_prefix("org.apache.kafka.connect.data.");
    let time = |unit: i64| DateTime::from_timestamp_millis(json.parse::<i64>().ok()?.checked_mul(unit)?);
    let spelled = match kind {
        // With `decimal.format=NUMERIC` it is a number already.
        Some("Decimal") if json.starts_with('"') => {
            schema.parameters.get("scale").and_then(|scale| decimal(json, scale.parse().ok()?))
        }
        Some("Date") => time(MILLIS_IN_A_DAY).map(|day| format!("\"{}\"", day.date_naive())),
        Some("Time") => time(1).map(|time| format!("\"{}\"", time.time())),
        Some("Timestamp") => time(1).map(|time| format!("\"{}\"", time.to_rfc3339_opts(SecondsFormat::Millis, true))),
        _ => Some(json.to_owned()),
    };
    spelled.ok_or_else(|| format!("{} is not a {} of Kafka Connect", quote(json), kind.unwrap_or_default()))
}

/// Of a JSON string in Base64.
pub fn bytes(json: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(serde_json::from_str::<String>(json).ok()?).ok()
}

pub fn decimal(json: &str, scale: i64) -> Option<String> {
    crate::decimal_text(&bytes(json).filter(|bytes| !bytes.is_empty())?, scale)
}
