//! The envelope of Kafka Connect's JSON converter: `{"schema": …, "payload": …}`.
//!
//! The schema is needed for the logical types. A decimal travels as bytes in Base64, and a date or a time as a bare number.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, SecondsFormat};
use serde::Deserialize;
use serde_json::Value;

use super::{nested, quote};

const MILLIS_IN_A_DAY: i64 = 86_400_000;

#[derive(Deserialize)]
struct Schema {
    /// Its name in the struct that has it.
    field: Option<String>,
    /// Of the logical type.
    name: Option<String>,
    #[serde(default)]
    parameters: BTreeMap<String, String>,
    #[serde(default)]
    fields: Vec<Schema>,
    items: Option<Box<Schema>>,
    values: Option<Box<Schema>>,
}

/// The payload as plain JSON. `None` if the record has no envelope, as one from a file would not.
pub fn payload(record: &[u8]) -> Option<Result<String, String>> {
    let members = nested::members(std::str::from_utf8(record).ok()?)?;
    let member = |name| members.iter().find(|(key, _)| key == name).map(|(_, json)| *json);
    let (schema, payload) = member("schema").zip(member("payload")).filter(|_| members.len() == 2)?;
    Some(match serde_json::from_str::<Option<Schema>>(schema) {
        Ok(_) if payload == "null" => Err(super::NO_VALUE.into()),
        Ok(schema) => plain(schema.as_ref(), payload),
        Err(error) => Err(format!("its `schema` is not one of Kafka Connect: {error}")),
    })
}

fn plain(schema: Option<&Schema>, json: &str) -> Result<String, String> {
    let Some(schema) = schema.filter(|_| json != "null") else { return Ok(json.to_owned()) };
    if let Some(members) = nested::members(json) {
        let member = |(key, json): (String, &str)| {
            let field = schema.fields.iter().find(|field| field.field.as_ref() == Some(&key));
            Ok(format!("{}:{}", Value::from(key), plain(field.or(schema.values.as_deref()), json)?))
        };
        return Ok(format!("{{{}}}", members.into_iter().map(member).collect::<Result<Vec<_>, String>>()?.join(",")));
    } else if let Ok(items) = nested::items(json) {
        let items = items.into_iter().map(|item| plain(schema.items.as_deref(), item));
        return Ok(format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(",")));
    }
    let kind = schema.name.as_deref().and_then(|name| name.strip_prefix("org.apache.kafka.connect.data."));
    let time = |unit: i64| DateTime::from_timestamp_millis(json.parse::<i64>().ok()?.checked_mul(unit)?);
    let spelled = match kind {
        // With `decimal.format=NUMERIC` it is a number already.
        Some("Decimal") if json.starts_with('"') => decimal(json, schema),
        Some("Date") => time(MILLIS_IN_A_DAY).map(|day| format!("\"{}\"", day.date_naive())),
        Some("Time") => time(1).map(|time| format!("\"{}\"", time.time())),
        Some("Timestamp") => time(1).map(|time| format!("\"{}\"", time.to_rfc3339_opts(SecondsFormat::Millis, true))),
        _ => Some(json.to_owned()),
    };
    spelled.ok_or_else(|| format!("{} is not a {} of Kafka Connect", quote(json), kind.unwrap_or_default()))
}

fn decimal(json: &str, schema: &Schema) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(serde_json::from_str::<String>(json).ok()?).ok()?;
    crate::decimal_text(Some(&bytes).filter(|bytes| !bytes.is_empty())?, schema.parameters.get("scale")?.parse().ok()?)
}
