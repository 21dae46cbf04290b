//! Functions on text and bytes.

use base64::prelude::{BASE64_STANDARD, Engine};
use brackish_schemas::sql::identifier;
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::{Operator, binary_expr};
use itertools::Itertools;

use super::overloads::{Overload, lenient, strict};
use super::{Body, call, check_growth, no_match};
use crate::typed::Typed;
use crate::types::Type;
use crate::values::Value;
use crate::values::convert::convert;
use crate::values::text::{hex, parse_hex};
use crate::values::time_text::Scanner;

/// PostgreSQL breaks base64 into lines, as MIME does.
const BASE64_LINE: usize = 76;

#[rustfmt::skip]
pub fn overloads() -> Vec<Overload> {
    vec![
        strict("length char_length character_length(text) -> int", |a| Ok(a[0].text().chars().count().into())),
        strict("length octet_length(bytea) -> int", |a| Ok(a[0].bytes().len().into())),
        strict("octet_length(text) -> int", |a| Ok(a[0].bytes().len().into())),
        strict("bit_length(text) -> int", |a| Ok((8 * a[0].bytes().len()).into())),
        strict("lower(text) -> text", |a| Ok(a[0].text().chars().map(lower).collect::<String>().into())),
        strict("upper(text) -> text", |a| Ok(a[0].text().chars().map(upper).collect::<String>().into())),
        strict("initcap(text) -> text", |a| Ok(initcap(a[0].text()).into())),
        strict("reverse(text) -> text", |a| Ok(a[0].text().chars().rev().collect::<String>().into())),
        strict("left(text, int) -> text", |a| Ok(split(a[0].text(), a[1].int(), a[1].int() < 0).0.into())),
        strict("right(text, int) -> text", |a| Ok(split(a[0].text(), a[1].int(), a[1].int() >= 0).1.into())),
        strict("substr substring(text, int, int?) -> text", |a| {
            Ok(substring(a[0].text(), a[1].int(), a.get(2).map(Value::int))?.into())
        }),
        strict("overlay(text, text, int, int?) -> text", overlay),
        strict("strpos(text, text) -> int", |a| {
            Ok(a[0].text().find(a[1].text()).map_or(0, |at| a[0].text()[..at].chars().count() + 1).into())
        }),
        strict("starts_with ^@(text, text) -> bool", |a| Ok(a[0].text().starts_with(a[1].text()).into())),
        strict("btrim trim(text, text?) -> text", |a| Ok(a[0].text().trim_matches(trimmed(a)).into())),
        strict("ltrim(text, text?) -> text", |a| Ok(a[0].text().trim_start_matches(trimmed(a)).into())),
        strict("rtrim(text, text?) -> text", |a| Ok(a[0].text().trim_end_matches(trimmed(a)).into())),
        strict("lpad(text, int, text?) -> text", |a| padding("lpad", a).map(|(text, padding)| (padding + text).into())),
        strict("rpad(text, int, text?) -> text", |a| {
            padding("rpad", a).map(|(text, padding)| format!("{text}{padding}").into())
        }),
        strict("repeat(text, int) -> text", repeat),
        strict("replace(text, text, text) -> text", replace),
        strict("translate(text, text, text) -> text", translate),
        strict("split_part(text, text, int) -> text", split_part),
        lenient("string_to_array(text, text, text?) -> text[]", split_all),
        lenient("string_to_table(text, text, text?) -> setof text", split_all),
        lenient("concat(any, any...) -> text", |a| joined("concat", a, "")),
        lenient("concat_ws(text, any, any...) -> text", |a| {
            a[0].known().map_or(Ok(Value::Null), |between| joined("concat_ws", &a[1..], between.text()))
        }),
        lenient("format(text, any...) -> text", |a| {
            a[0].known().map_or(Ok(Value::Null), |template| Ok(format(template.text(), &a[1..])?.into()))
        }),
        strict("ascii(text) -> int", |a| Ok(a[0].text().chars().next().map_or(0, u32::from).into())),
        strict("chr(int) -> text", |a| character(a[0].int())),
        strict("to_hex(int) -> text", |a| Ok(format!("{:x}", a[0].int()).into())),
        strict("quote_ident(text) -> text", |a| Ok(identifier(a[0].text()).into())),
        strict("quote_literal(any) -> text", |a| Ok(quoted(convert(a[0].clone(), &Type::Text)?.text()).into())),
        lenient("quote_nullable(any) -> text", |a| {
            Ok(convert(a[0].clone(), &Type::Text)?.known().map_or("NULL".into(), |text| quoted(text.text())).into())
        }),
        lenient("num_nulls(any, any...) -> int", |a| Ok(a.iter().filter(|value| value.is_null()).count().into())),
        lenient("num_nonnulls(any, any...) -> int", |a| Ok(a.iter().filter_map(Value::known).count().into())),
        strict("encode(bytea, text) -> text", encode),
        strict("decode(text, text) -> bytea", decode),
        strict("convert_to(text, text) -> bytea", |a| only_utf8(&a[1]).map(|()| a[0].bytes().to_vec().into())),
        strict("convert_from(bytea, text) -> text", |a| only_utf8(&a[1]).and_then(|()| as_text(a[0].bytes()))),
    ]
}

/// `||`, on texts, lists, JSON or bytes.
pub fn concatenated(left: Typed, right: Typed) -> Result<Typed> {
    let is_document = |side: &Typed| {
        let is_written =
            side.kind == Type::Unknown && side.as_text().is_some_and(|text| text.trim_start().starts_with(['{', '[']));
        side.kind.is_json() || is_written
    };
    let either = |is: fn(&Type) -> bool| is(&left.kind) || is(&right.kind);
    let is_text = |kind: &Type| matches!(kind, Type::Text | Type::Unknown);
    let are_documents = match (&left.kind, &right.kind) {
        (Type::Jsonb, Type::Unknown) | (Type::Unknown, Type::Jsonb) => true,
        _ => either(Type::is_json) && is_document(&left) && is_document(&right),
    };
    if are_documents && either(|kind| *kind == Type::Json) && either(|kind| *kind == Type::Unknown) {
        return plan_err!("|| of JSON and a literal is unclear; cast to jsonb to merge, or to text to join");
    } else if either(|kind| kind.item().is_some()) || are_documents {
        return call("||", vec![left, right]);
    }
    if either(|kind| *kind == Type::Bytes) && !either(|kind| *kind == Type::Text) {
        let body = Body::Strict(|a| Ok([a[0].bytes(), a[1].bytes()].concat().into()));
        return Ok(Typed::apply("||", vec![left.cast(&Type::Bytes)?, right.cast(&Type::Bytes)?], Type::Bytes, body));
    }
    if !either(is_text) {
        return Err(no_match("||", &[left, right]));
    }
    let texts = vec![left.cast(&Type::Text)?, right.cast(&Type::Text)?];
    Ok(match &texts[..] {
        [left, right] if !left.is_constant() || !right.is_constant() => {
            Typed::new(binary_expr(left.expr.clone(), Operator::StringConcat, right.expr.clone()), Type::Text)
        }
        _ => Typed::apply("||", texts, Type::Text, Body::Strict(|a| joined("||", a, ""))),
    })
}

/// One character for one, so `ß` stays as it is.
fn upper(letter: char) -> char {
    letter.to_uppercase().exactly_one().unwrap_or(letter)
}

fn lower(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}

fn initcap(text: &str) -> String {
    let before = [' '].into_iter().chain(text.chars());
    text.chars()
        .zip(before)
        .map(|(letter, before)| if before.is_alphanumeric() { lower(letter) } else { upper(letter) })
        .collect()
}

/// Splits so many characters from the start, or from the end.
fn split(text: &str, count: i64, from_end: bool) -> (&str, &str) {
    let mut starts = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    let count = count.unsigned_abs() as usize;
    text.split_at(if from_end { starts.nth_back(count).unwrap_or(0) } else { starts.nth(count).unwrap_or(text.len()) })
}

fn substring(text: &str, start: i64, length: Option<i64>) -> Result<&str> {
    let rest = split(text, start.max(1) - 1, false).1;
    match length {
        None => Ok(rest),
        Some(..0) => exec_err!("a substring cannot have a negative length"),
        Some(length) => Ok(split(rest, start.saturating_add(length).max(1) - start.max(1), false).0),
    }
}

fn overlay<'a>(a: &[Value]) -> Result<Value<'a>> {
    let text = a[0].text();
    let start = a[2].int();
    let length = a.get(3).map_or(a[1].text().chars().count() as i64, Value::int);
    let before = substring(text, 1, Some(start.saturating_sub(1)))?;
    Ok([before, a[1].text(), substring(text, start.saturating_add(length), None)?].concat().into())
}

fn trimmed(a: &[Value]) -> impl Fn(char) -> bool {
    |letter| searched(a.get(1).map_or(" ", Value::text)).contains(letter)
}

/// For a text that is searched for each letter of another, which can take hours.
fn searched(text: &str) -> &str {
    const LONG: usize = 1_024;
    if text.len() > LONG {
        brackish_budget::check();
    }
    text
}

/// The text cut to the length, and what it then lacks.
fn padding<'a>(function: &str, a: &'a [Value]) -> Result<(&'a str, String)> {
    let length = a[1].int().max(0);
    check_growth(function, length as usize)?;
    let text = split(a[0].text(), length, false).0;
    let filler = a.get(2).map_or(" ", Value::text);
    Ok((text, filler.chars().cycle().take(length as usize - text.chars().count()).collect()))
}

fn repeat<'a>(a: &[Value]) -> Result<Value<'a>> {
    let count = a[1].int().max(0) as usize;
    check_growth("repeat", a[0].text().len().saturating_mul(count))?;
    Ok(a[0].text().repeat(count).into())
}

fn replace<'a>(a: &[Value]) -> Result<Value<'a>> {
    let [text, old, new] = [0, 1, 2].map(|index| a[index].text());
    if old.is_empty() {
        return Ok(text.into());
    } else if new.len() > old.len() {
        check_growth("replace", text.matches(old).count() * (new.len() - old.len()))?;
    }
    Ok(text.replace(old, new).into())
}

fn translate<'a>(a: &[Value]) -> Result<Value<'a>> {
    let translated = |letter| {
        searched(a[1].text())
            .chars()
            .position(|old| old == letter)
            .map_or(Some(letter), |at| a[2].text().chars().nth(at))
    };
    Ok(a[0].text().chars().filter_map(translated).collect::<String>().into())
}

fn parts<'a>(text: &'a str, between: &'a str) -> impl Iterator<Item = &'a str> {
    text.splitn(if between.is_empty() { 1 } else { usize::MAX }, between)
}

fn split_part<'a>(a: &[Value]) -> Result<Value<'a>> {
    let parts = || parts(a[0].text(), a[1].text());
    let index = match a[2].int() {
        0 => return exec_err!("the parts of split_part count from 1, or from -1 for the last"),
        number @ 1.. => Some(number as usize - 1),
        number => parts().count().checked_sub(number.unsigned_abs() as usize),
    };
    Ok(index.and_then(|index| parts().nth(index)).unwrap_or_default().into())
}

fn split_all<'a>(a: &[Value]) -> Result<Value<'a>> {
    let null = a.get(2).and_then(Value::known).map(Value::text);
    let item = |part: &str| Value::from((Some(part) != null).then_some(part));
    check_growth("string_to_array", a[0].text().len())?;
    Ok(match (&a[0], a[0].text(), &a[1]) {
        (Value::Null, ..) => Value::Null,
        (_, "", _) => Value::List(Vec::new()),
        (_, text, Value::Null) => text.split_inclusive(|_| true).map(item).collect(),
        (_, text, between) => parts(text, between.text()).map(item).collect(),
    })
}

/// Nulls are left out.
pub fn joined<'a>(function: &str, values: &[Value], between: &str) -> Result<Value<'a>> {
    check_growth(function, between.len() * values.len())?;
    let texts = values.iter().filter_map(Value::known).map(Value::printed).collect::<Result<Vec<_>>>()?;
    Ok(texts.join(between).into())
}

fn character<'a>(code: i64) -> Result<Value<'a>> {
    let letter = u32::try_from(code).ok().filter(|code| *code > 0).and_then(char::from_u32);
    Ok(letter.ok_or_else(|| exec_datafusion_err!("{code} is not the code of a character"))?.to_string().into())
}

fn quoted(text: &str) -> String {
    format!("{}'{}'", if text.contains('\\') { "E" } else { "" }, text.replace('\\', "\\\\").replace('\'', "''"))
}

fn format(template: &str, values: &[Value]) -> Result<String> {
    let mut scanner = Scanner(template);
    let mut next = 0;
    let mut take = |position: Option<usize>| {
        next = position.unwrap_or(next + 1);
        values
            .get(next.wrapping_sub(1))
            .ok_or_else(|| exec_datafusion_err!("format has too few arguments for '{template}'"))
    };
    let position = |scanner: &mut Scanner| {
        let mut ahead = Scanner(scanner.0);
        let position = ahead.digits().parse().ok().filter(|_| ahead.eat("$"))?;
        scanner.0 = ahead.0;
        Some(position)
    };
    let mut out = scanner.take_while(|next| next != '%').to_owned();
    while scanner.eat("%") {
        if scanner.eat("%") {
            out.push('%');
        } else {
            let which = position(&mut scanner);
            let is_left = scanner.eat("-");
            let width = if scanner.eat("*") {
                take(position(&mut scanner))?.int()
            } else {
                scanner.digits().parse().unwrap_or(0)
            };
            let value = take(which)?;
            let text = match scanner.0.chars().next() {
                Some('s') => value.printed()?.into_owned(),
                Some('L') => {
                    value.known().map_or(Ok("NULL".into()), |value| value.printed().map(|text| quoted(&text)))?
                }
                Some('I') if !value.is_null() => identifier(&value.printed()?),
                Some('I') => return exec_err!("format cannot write a null as a name"),
                _ => return exec_err!("format knows only %s, %I, %L and %%; for numbers, use round or to_char"),
            };
            scanner.0 = &scanner.0[1..];
            check_growth("format", out.len().saturating_add(width.unsigned_abs() as usize))?;
            let blanks = " ".repeat((width.unsigned_abs() as usize).saturating_sub(text.chars().count()));
            out.extend(if is_left || width < 0 { [text, blanks] } else { [blanks, text] });
        }
        out.push_str(scanner.take_while(|next| next != '%'));
    }
    Ok(out)
}

fn encode<'a>(a: &[Value]) -> Result<Value<'a>> {
    match a[1].text().to_ascii_lowercase().as_str() {
        "hex" => Ok(hex(a[0].bytes()).into()),
        "base64" => {
            let lines = a[0].bytes().chunks(BASE64_LINE / 4 * 3).map(|line| {
                let text = BASE64_STANDARD.encode(line);
                if line.len() == BASE64_LINE / 4 * 3 { text + "\n" } else { text }
            });
            Ok(lines.collect::<String>().into())
        }
        other => exec_err!("the encoding '{other}' is not supported; use 'hex' or 'base64'"),
    }
}

fn decode<'a>(a: &[Value]) -> Result<Value<'a>> {
    let bytes = match a[1].text().to_ascii_lowercase().as_str() {
        "hex" => parse_hex(a[0].text()),
        "base64" => BASE64_STANDARD.decode(a[0].text().split_whitespace().collect::<String>()).ok(),
        other => return exec_err!("the encoding '{other}' is not supported; use 'hex' or 'base64'"),
    };
    Ok(bytes.ok_or_else(|| exec_datafusion_err!("the text is not in {}", a[1].text()))?.into())
}

fn only_utf8(encoding: &Value) -> Result<()> {
    match encoding.text().to_ascii_lowercase().as_str() {
        "utf8" | "utf-8" => Ok(()),
        other => exec_err!("the encoding '{other}' is not supported; use 'UTF8'"),
    }
}

fn as_text<'a>(bytes: &[u8]) -> Result<Value<'a>> {
    Ok(str::from_utf8(bytes).map_err(|error| exec_datafusion_err!("the bytes are not text: {error}"))?.into())
}

/// A negative `INT` has 32 bits.
pub fn to_hex(number: Typed) -> Result<Typed> {
    if matches!(number.kind, Type::Int | Type::WideInt) {
        let body = Body::Strict(|a| {
            Ok(i32::try_from(a[0].int()).map_or(format!("{:x}", a[0].int()), |narrow| format!("{narrow:x}")).into())
        });
        return Ok(Typed::apply("to_hex", vec![number], Type::Text, body));
    }
    call("to_hex", vec![number])
}
