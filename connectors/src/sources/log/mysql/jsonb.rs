//! A document of MySQL's `JSON` type, written as the server itself writes it, so that a copy and the log agree.

use std::io::Write;

use brackish_error::Result;
use mysql_common::binlog::jsonb::{JsonContainer, JsonDom, JsonNumber, JsonScalar};

/// The server allows a document 100 levels.
pub fn write(json: &mut Vec<u8>, document: &JsonDom) -> Result<()> {
    let separator = |index: usize| if index == 0 { "" } else { ", " };
    match document {
        JsonDom::Container(JsonContainer::Array(items)) => {
            json.push(b'[');
            for (index, item) in items.iter().enumerate() {
                json.extend(separator(index).as_bytes());
                write(json, item)?;
            }
            json.push(b']');
        }
        JsonDom::Container(JsonContainer::Object(members)) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(key, _)| key.len());
            json.push(b'{');
            for (index, (key, value)) in members.into_iter().enumerate() {
                write!(json, "{}{}: ", separator(index), serde_json::Value::from(key.as_str()))?;
                write(json, value)?;
            }
            json.push(b'}');
        }
        JsonDom::Scalar(JsonScalar::Number(JsonNumber::Decimal(decimal))) => write!(json, "{decimal}")?,
        JsonDom::Scalar(scalar) => serde_json::to_writer(json, &serde_json::Value::from(scalar.clone()))?,
    }
    Ok(())
}
