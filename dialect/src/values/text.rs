//! Values as text, in PostgreSQL's forms.

use std::borrow::Cow;
use std::fmt::{Display, LowerExp};

use datafusion::common::Result;
use itertools::Itertools;

use super::Value;
use super::calendar::DAY;
use super::time_text::{clock, dated};

/// How many lists may be inside each other in a list's text.
const MAX_LIST_DEPTH: usize = 6;

impl Value<'_> {
    /// As PostgreSQL prints it. A null is empty.
    pub fn printed(&self) -> Result<Cow<'_, str>> {
        let timed = |micros: i64, zone| dated(micros, &format!(" {}{zone}", clock(micros.rem_euclid(DAY))));
        Ok(Cow::Owned(match self {
            Self::Null | Self::Text(_) | Self::Json(_) => return Ok(self.text().into()),
            Self::Boolean(value) => return Ok(if *value { "t" } else { "f" }.into()),
            Self::Int(number) => number.to_string(),
            Self::Decimal(number) => number.to_plain_string(),
            Self::Real(number) => float(*number, 1e6),
            Self::Double(number) => float(*number, 1e15),
            Self::Bytes(bytes) => format!("\\x{}", hex(bytes)),
            Self::Date(days) => dated(days * DAY, "")?,
            Self::Time(micros) => clock(*micros),
            Self::Timestamp(_) | Self::Zoned(..) => timed(self.local(), "")?,
            Self::Instant(micros) => timed(*micros, "+00")?,
            Self::Interval(interval) => interval.to_string(),
            Self::List(items) => format!("{{{}}}", items.iter().map(list_item).collect::<Result<Vec<_>>>()?.join(",")),
            Self::Record(fields) => {
                format!("({})", fields.iter().map(|(_, value)| member(value)).collect::<Result<Vec<_>>>()?.join(","))
            }
            Self::Other(scalar) => scalar.to_string(),
        }))
    }
}

pub fn hex(bytes: &[u8]) -> String {
    format!("{:02x}", bytes.iter().format(""))
}

pub fn parse_hex(digits: &str) -> Option<Vec<u8>> {
    let digits: Vec<u32> =
        digits.split_whitespace().flat_map(str::chars).map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
    let (pairs, rest) = digits.as_chunks::<2>();
    rest.is_empty().then(|| pairs.iter().map(|[high, low]| (high * 16 + low) as u8).collect())
}

/// The fewest digits that read back as the same number, with an exponent from `large` on.
fn float(number: impl Into<f64> + Copy + Display + LowerExp, large: f64) -> String {
    let scientific = format!("{number:e}");
    let parts = scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    match (number.into(), parts) {
        (f64::INFINITY, _) => "Infinity".into(),
        (f64::NEG_INFINITY, _) => "-Infinity".into(),
        (wide, Some((digits, exponent))) if exponent < -4 || wide.abs() >= large => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}

fn needs_quotes(text: &str, brackets: [char; 2]) -> bool {
    text.is_empty() || text.contains(|next: char| brackets.contains(&next) || ",\"\\ \t\n\r\x0b\x0c".contains(next))
}

fn list_item(item: &Value) -> Result<String> {
    Ok(match (item, item.printed()?) {
        (Value::Null, _) => "NULL".into(),
        (Value::List(_), text) => text.into(),
        (_, text) if needs_quotes(&text, ['{', '}']) || text.eq_ignore_ascii_case("null") => {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        }
        (_, text) => text.into(),
    })
}

fn member(value: &Value) -> Result<String> {
    Ok(match value.printed()? {
        text if !value.is_null() && needs_quotes(&text, ['(', ')']) => {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\"\""))
        }
        text => text.into(),
    })
}

/// Reads `{a,"b c",NULL}` as a list of texts.
pub fn parse_list(text: &str) -> Option<Value<'static>> {
    let mut rest = text.trim().chars().peekable();
    let list = list(&mut rest, MAX_LIST_DEPTH)?;
    rest.next().is_none().then_some(list)
}

type Characters<'a> = std::iter::Peekable<std::str::Chars<'a>>;

fn list(rest: &mut Characters, depth: usize) -> Option<Value<'static>> {
    let skip_spaces = |rest: &mut Characters| while rest.next_if(|next| next.is_whitespace()).is_some() {};
    rest.next_if_eq(&'{')?;
    skip_spaces(rest);
    let mut items = Vec::new();
    while rest.next_if_eq(&'}').is_none() {
        if !items.is_empty() {
            rest.next_if_eq(&',')?;
            skip_spaces(rest);
        }
        items.push(if rest.peek() == Some(&'{') { list(rest, depth.checked_sub(1)?)? } else { item(rest)? });
        skip_spaces(rest);
    }
    Some(Value::List(items))
}

fn item(rest: &mut Characters) -> Option<Value<'static>> {
    let is_quoted = rest.next_if_eq(&'"').is_some();
    let mut text = String::new();
    while let Some(next) = rest.next_if(|next| *next != '"' && (is_quoted || !"{},".contains(*next))) {
        text.push(if next == '\\' { rest.next()? } else { next });
    }
    match text.trim_end() {
        _ if is_quoted => rest.next().map(|_| text.into()),
        "" => None,
        bare => Some((!bare.eq_ignore_ascii_case("null")).then_some(bare).into()),
    }
}
