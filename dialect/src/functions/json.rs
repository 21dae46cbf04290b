//! Reading and building JSON.

use datafusion::common::{Result, exec_err};
use itertools::Itertools;

use super::overloads::{Overload, lenient, strict};
use crate::values::Value;
use crate::values::json::{self, Node};

#[rustfmt::skip]
pub fn overloads() -> Vec<Overload> {
    vec![
        strict("->(json, text) -> same", |a| Ok(document(json::member(a[0].text(), a[1].text())))),
        strict("->(json, int) -> same", |a| Ok(document(json::element(a[0].text(), a[1].int())))),
        strict("->>(json, text) -> text", |a| text(json::member(a[0].text(), a[1].text()))),
        strict("->>(json, int) -> text", |a| text(json::element(a[0].text(), a[1].int()))),
        strict("#>(json, text[]) -> same", |a| Ok(document(at_path(&a[0], a[1].items())))),
        strict("#>>(json, text[]) -> text", |a| text(at_path(&a[0], a[1].items()))),
        strict("json_extract_path(json, text, text...) -> json", |a| Ok(document(at_path(&a[0], &a[1..])))),
        strict("jsonb_extract_path(jsonb, text, text...) -> jsonb", |a| Ok(document(at_path(&a[0], &a[1..])))),
        strict("json_extract_path_text(json, text, text...) -> text", |a| text(at_path(&a[0], &a[1..]))),
        strict("jsonb_extract_path_text(jsonb, text, text...) -> text", |a| text(at_path(&a[0], &a[1..]))),
        strict("? jsonb_exists(json, text) -> bool", |a| Ok(has_key(&a[0], &a[1]).into())),
        strict("?|(json, text[]) -> bool", |a| {
            Ok(a[1].items().iter().filter_map(Value::known).any(|key| has_key(&a[0], key)).into())
        }),
        strict("?&(json, text[]) -> bool", |a| {
            Ok(a[1].items().iter().filter_map(Value::known).all(|key| has_key(&a[0], key)).into())
        }),
        strict("@>(jsonb, jsonb) -> bool", |a| Ok(contains(a[0].text(), a[1].text(), true)?.into())),
        strict("<@(jsonb, jsonb) -> bool", |a| Ok(contains(a[1].text(), a[0].text(), true)?.into())),
        strict("json_typeof jsonb_typeof(json) -> text", |a| Ok(json::parse(a[0].text())?.name().into())),
        strict("json_array_length jsonb_array_length(json) -> int", |a| Ok(elements(&a[0])?.len().into())),
        strict("json_array_elements(json) -> setof json", |a| {
            Ok(elements(&a[0])?.into_iter().map(Some).map(document).collect())
        }),
        strict("jsonb_array_elements(jsonb) -> setof jsonb", |a| {
            Ok(elements(&a[0])?.into_iter().map(Some).map(document).collect())
        }),
        strict("json_array_elements_text(json) -> setof text", |a| {
            elements(&a[0])?.into_iter().map(json::unquoted).collect()
        }),
        strict("jsonb_array_elements_text(jsonb) -> setof text", |a| {
            elements(&a[0])?.into_iter().map(json::unquoted).collect()
        }),
        strict("json_object_keys(json) -> setof text", |a| {
            Ok(members(&a[0])?.into_iter().map(|(key, _)| key).collect())
        }),
        strict("jsonb_object_keys(jsonb) -> setof text", |a| {
            Ok(members(&a[0])?.into_iter().map(|(key, _)| key).collect())
        }),
        strict("json_each(json) -> setof json member", |a| each(&a[0], |value| Ok(document(Some(value))))),
        strict("jsonb_each(jsonb) -> setof jsonb member", |a| each(&a[0], |value| Ok(document(Some(value))))),
        strict("json_each_text(json) -> setof text member", |a| each(&a[0], json::unquoted)),
        strict("jsonb_each_text(jsonb) -> setof text member", |a| each(&a[0], json::unquoted)),
        strict("to_json array_to_json row_to_json(any) -> json", |a| Ok(Value::json(json::of_value(&a[0])?))),
        strict("to_jsonb(any) -> jsonb", |a| Ok(Value::json(json::of_value(&a[0])?))),
        lenient("json_build_array(any...) -> json", array),
        lenient("jsonb_build_array(any...) -> jsonb", array),
        lenient("json_build_object(any...) -> json", |a| object(a, "")),
        lenient("jsonb_build_object(any...) -> jsonb", |a| object(a, "")),
        strict("json_object(text[], text[]?) -> json", object_of_lists),
        strict("jsonb_object(text[], text[]?) -> jsonb", object_of_lists),
    ]
}

fn document<'a>(found: Option<&str>) -> Value<'a> {
    found.map_or(Value::Null, |found| Value::json(found.to_owned()))
}

fn text<'a>(found: Option<&str>) -> Result<Value<'a>> {
    found.map_or(Ok(Value::Null), json::unquoted)
}

fn at_path<'a>(document: &'a Value, path: &[Value]) -> Option<&'a str> {
    path.iter().try_fold(document.text().trim(), |inner, step| match inner.starts_with('[') {
        true => json::element(inner, step.known()?.text().parse().ok()?),
        false => json::member(inner, step.known()?.text()),
    })
}

/// An array has the strings among its items, and a string has itself.
fn has_key(document: &Value, key: &Value) -> bool {
    let is_key = |text: &str| matches!(json::parse(text), Ok(Node::String(string)) if string == key.text());
    match json::parse(document.text()) {
        Ok(Node::Object(members)) => members.iter().any(|(name, _)| name == key.text()),
        Ok(Node::Array(items)) => items.into_iter().any(is_key),
        _ => is_key(document.text()),
    }
}

fn contains(outer: &str, inner: &str, is_outermost: bool) -> Result<bool> {
    let any_contains = |items: &[&str], inner| {
        items.iter().map(|item| contains(item, inner, false)).process_results(|mut found| found.contains(&true))
    };
    match (json::parse(outer)?, json::parse(inner)?) {
        (Node::Object(members), Node::Object(wanted)) => {
            let has = |(key, inner): &(String, &str)| match members.iter().find(|(name, _)| name == key) {
                Some((_, value)) => contains(value, inner, false),
                None => Ok(false),
            };
            wanted.iter().map(has).process_results(|mut found| !found.contains(&false))
        }
        (Node::Array(items), Node::Array(wanted)) => {
            wanted.iter().map(|inner| any_contains(&items, inner)).process_results(|mut found| !found.contains(&false))
        }
        (Node::Object(_), _) | (_, Node::Object(_) | Node::Array(_)) => Ok(false),
        (Node::Array(items), _) => Ok(is_outermost && any_contains(&items, inner)?),
        _ => Ok(Value::json(outer).key()? == Value::json(inner).key()?),
    }
}

fn elements<'a>(document: &'a Value) -> Result<Vec<&'a str>> {
    match json::parse(document.text())? {
        Node::Array(items) => Ok(items),
        other => exec_err!("a JSON {} is not an array; test json_typeof first", other.name()),
    }
}

fn members<'a>(document: &'a Value) -> Result<Vec<(String, &'a str)>> {
    match json::parse(document.text())? {
        Node::Object(members) => Ok(members),
        other => exec_err!("a JSON {} is not an object; test json_typeof first", other.name()),
    }
}

fn each<'a>(document: &Value, read: fn(&str) -> Result<Value<'static>>) -> Result<Value<'a>> {
    let member = |(key, value): (String, &str)| {
        Ok(Value::Record(vec![("key".into(), key.into()), ("value".into(), read(value)?)]))
    };
    members(document)?.into_iter().map(member).collect()
}

pub fn array<'a>(items: &[Value]) -> Result<Value<'a>> {
    Ok(Value::json(json::array(items.iter().map(json::of_value).collect::<Result<Vec<_>>>()?)))
}

/// From keys and values in turn. `margin` goes inside the braces.
pub fn object<'a>(parts: &[Value], margin: &str) -> Result<Value<'a>> {
    let (pairs, []) = parts.as_chunks::<2>() else {
        return exec_err!("a JSON object is built from keys and values in turn, and a key has no value");
    };
    let member = |[key, value]: &[Value; 2]| {
        let key = match (key, json::of_value(key)?) {
            (Value::Null | Value::List(_) | Value::Record(_) | Value::Json(_), _) => {
                return exec_err!("the key of a JSON object cannot be null, a list or JSON");
            }
            (_, string) if string.starts_with('"') => string,
            (_, bare) => json::quoted(&bare),
        };
        Ok(format!("{key} : {}", json::of_value(value)?))
    };
    Ok(Value::json(format!("{{{margin}{}{margin}}}", pairs.iter().map(member).collect::<Result<Vec<_>>>()?.join(", "))))
}

fn object_of_lists<'a>(a: &[Value]) -> Result<Value<'a>> {
    match a.get(1).map(Value::items) {
        None => object(a[0].items(), ""),
        Some(values) if values.len() == a[0].items().len() => {
            object(&a[0].items().iter().interleave(values).cloned().collect::<Vec<_>>(), "")
        }
        Some(_) => exec_err!("the lists of keys and of values differ in length"),
    }
}
