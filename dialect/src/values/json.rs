//! JSON, which is kept as text and read one level at a time.

use std::borrow::Cow;

use bigdecimal::BigDecimal;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::error::DataFusionError;
use itertools::Itertools;
use jiter::{Jiter, JiterError, Peek};

use super::calendar::DAY;
use super::time_text::{clock, dated};
use super::{Value, decimal};

/// The outermost level of a text. What lies inside is still text, as it was written.
pub enum Node<'a> {
    Null,
    Boolean(bool),
    Number(&'a str),
    String(String),
    Array(Vec<&'a str>),
    Object(Vec<(String, &'a str)>),
}

impl Node<'_> {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }
}

fn invalid(error: JiterError) -> DataFusionError {
    exec_datafusion_err!("the text is not JSON: {} at byte {}", error.error_type, error.index)
}

/// The text of the value that is next. The reader refuses one that is nested too deeply to recurse on.
fn skip<'a>(text: &'a str, reader: &mut Jiter<'a>) -> Result<&'a str, JiterError> {
    let kind = reader.peek()?;
    let start = reader.current_index();
    reader.known_skip(kind)?;
    Ok(&text[start..reader.current_index()])
}

pub fn checked(text: Cow<str>) -> Result<Cow<str>> {
    let mut reader = Jiter::new(text.as_bytes());
    reader.next_skip().and_then(|()| reader.finish()).map_err(invalid)?;
    Ok(text)
}

pub fn parse(text: &str) -> Result<Node<'_>> {
    let mut reader = Jiter::new(text.as_bytes());
    let mut read = || {
        let node = match reader.peek()? {
            Peek::Null => reader.known_null().map(|()| Node::Null)?,
            Peek::True | Peek::False => Node::Boolean(reader.next_bool()?),
            Peek::String => Node::String(reader.known_str()?.to_owned()),
            Peek::Array => {
                let mut items = Vec::new();
                let mut next = reader.known_array()?;
                while next.is_some() {
                    items.push(skip(text, &mut reader)?);
                    next = reader.array_step()?;
                }
                Node::Array(items)
            }
            Peek::Object => {
                let mut members = Vec::new();
                let mut next = reader.known_object()?.map(str::to_owned);
                while let Some(key) = next {
                    members.push((key, skip(text, &mut reader)?));
                    next = reader.next_key()?.map(str::to_owned);
                }
                Node::Object(members)
            }
            _ => Node::Number(skip(text, &mut reader)?),
        };
        reader.finish().map(|()| node)
    };
    read().map_err(invalid)
}

/// The last member of that name. Text that is no JSON object has none.
pub fn member<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut reader = Jiter::new(text.as_bytes());
    let mut found = None;
    let mut next = reader.next_object().ok()?.map(|key| key == name);
    while let Some(is_wanted) = next {
        found = Some(skip(text, &mut reader).ok()?).filter(|_| is_wanted).or(found);
        next = reader.next_key().ok()?.map(|key| key == name);
    }
    found
}

/// From zero, or from the end if the index is negative.
pub fn index(length: usize, index: i64) -> Option<usize> {
    usize::try_from(if index < 0 { length as i64 + index } else { index }).ok().filter(|index| *index < length)
}

pub fn element(text: &str, at: i64) -> Option<&str> {
    let Node::Array(items) = parse(text).ok()? else { return None };
    Some(items[index(items.len(), at)?])
}

/// What `->>` gives: a string without its quotes, and nothing for `null`.
pub fn unquoted(text: &str) -> Result<Value<'static>> {
    Ok(match text.trim() {
        "null" => Value::Null,
        string if string.starts_with('"') => Jiter::new(string.as_bytes()).next_str().map_err(invalid)?.into(),
        other => other.into(),
    })
}

pub fn number(digits: &str) -> Result<BigDecimal> {
    decimal::parse(digits).ok_or_else(|| exec_datafusion_err!("a number in JSON is out of range"))
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub fn array(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    format!("[{}]", items.into_iter().join(", "))
}

pub fn object(members: impl IntoIterator<Item = (String, impl std::fmt::Display)>) -> String {
    format!("{{{}}}", members.into_iter().map(|(key, value)| format!("{}: {value}", quoted(&key))).join(", "))
}

/// Shorter keys first, and the last value of each key alone.
pub fn in_normal_order(mut members: Vec<(String, &str)>) -> Vec<(String, &str)> {
    members.reverse();
    members.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
    members.dedup_by(|(a, _), (b, _)| a == b);
    members
}

/// As `jsonb` prints it.
pub fn normalised(text: &str) -> Result<String> {
    Ok(match parse(text)? {
        Node::Null | Node::Boolean(_) => text.trim().to_owned(),
        Node::Number(digits) => number(digits)?.to_plain_string(),
        Node::String(text) => quoted(&text),
        Node::Array(items) => array(items.into_iter().map(normalised).collect::<Result<Vec<_>>>()?),
        Node::Object(members) => {
            let members = in_normal_order(members).into_iter().map(|(key, value)| Ok((key, normalised(value)?)));
            object(members.collect::<Result<Vec<_>>>()?)
        }
    })
}

/// What `to_json` gives.
pub fn of_value(value: &Value) -> Result<String> {
    let timed = |zone| dated(value.local(), &format!("T{}{zone}", clock(value.local().rem_euclid(DAY))));
    Ok(match value {
        Value::Null => "null".into(),
        Value::Boolean(value) => value.to_string(),
        Value::Json(_) | Value::Int(_) | Value::Decimal(_) => value.printed()?.into(),
        Value::Real(_) | Value::Double(_) if value.double().is_finite() => value.printed()?.into(),
        Value::Timestamp(_) | Value::Zoned(..) => quoted(&timed("")?),
        Value::Instant(_) => quoted(&timed("+00:00")?),
        Value::List(items) => format!("[{}]", items.iter().map(of_value).collect::<Result<Vec<_>>>()?.join(",")),
        Value::Record(fields) => {
            let members = fields.iter().map(|(name, value)| Ok(format!("{}:{}", quoted(name), of_value(value)?)));
            format!("{{{}}}", members.collect::<Result<Vec<_>>>()?.join(","))
        }
        other => quoted(&other.printed()?),
    })
}
