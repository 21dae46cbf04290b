//! The schema of Kafka Connect that an Avro schema was made from. Its converters keep each logical type's name in the
//! property `connect.name`, which the Avro library drops.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use crate::decode::connect::Schema;

/// The Avro library has read these texts. `references` define the types that `text` only names.
pub fn schema(text: &str, references: &[String]) -> Schema {
    let mut named = HashMap::new();
    let texts = references.iter().map(String::as_str).chain([text]);
    let all = texts.map(|text| convert(&serde_json::from_str(text).unwrap_or_default(), "", &mut named));
    all.fold(Schema::default(), |_, last| last)
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn convert(avro: &Value, namespace: &str, named: &mut HashMap<String, Schema>) -> Schema {
    let text = |key: &str| avro.get(key).and_then(Value::as_str);
    match avro {
        Value::String(name) => match named.get(&full_name(name, namespace)) {
            Some(known) => known.clone(),
            None => Schema { kind: Some(name.clone()), ..Schema::default() },
        },
        // Connect has a union only to make a value optional.
        Value::Array(branches) => branches
            .iter()
            .find(|branch| *branch != "null")
            .map_or_else(Schema::default, |branch| convert(branch, namespace, named)),
        // The datum's reader has spelled such a value already.
        _ if matches!(text("logicalType"), Some("decimal" | "date" | "timestamp-millis")) => Schema::default(),
        _ => {
            let name = text("name").map(|name| full_name(name, text("namespace").unwrap_or(namespace)));
            let inner =
                name.as_deref().map_or(namespace, |name| name.rsplit_once('.').map_or("", |(namespace, _)| namespace));
            let mut child = |avro: &Value| convert(avro, inner, named);
            let fields = avro.get("fields").and_then(Value::as_array).into_iter().flatten();
            let field =
                |field: &Value| Schema { field: field["name"].as_str().map(str::to_owned), ..child(&field["type"]) };
            let schema = Schema {
                kind: text("type").map(str::to_owned),
                name: text("connect.name").map(str::to_owned),
                fields: fields.map(field).collect(),
                items: avro.get("items").map(&mut child).map(Arc::new),
                values: avro.get("values").map(&mut child).map(Arc::new),
                ..Schema::default()
            };
            named.extend(name.map(|name| (name, schema.clone())));
            schema
        }
    }
}
