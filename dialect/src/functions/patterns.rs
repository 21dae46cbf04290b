//! `LIKE`, `SIMILAR TO` and the functions on regular expressions.

use std::rc::Rc;

use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_datafusion_err};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Like;

use super::overloads::{Overload, strict};
use super::regex::{Match, Regex, literal};
use super::{call, check_growth, no_match};
use crate::typed::Typed;
use crate::types::Type;
use crate::values::Value;

#[rustfmt::skip]
pub fn overloads() -> Vec<Overload> {
    vec![
        strict("~(text, text) -> bool", |a| Ok(Regex::cached(a[1].text(), "")?.is_match(a[0].text()).into())),
        strict("~*(text, text) -> bool", |a| Ok(Regex::cached(a[1].text(), "i")?.is_match(a[0].text()).into())),
        strict("regexp_like(text, text, text?) -> bool", |a| Ok(single(a, 2)?.is_match(a[0].text()).into())),
        strict("regexp_match(text, text, text?) -> text[]", first_match),
        strict("regexp_matches(text, text, text?) -> setof text[]", all_matches),
        strict("substring(text, text) -> text", substring),
        strict("regexp_count(text, text, int?, text?) -> int", count),
        strict("regexp_substr(text, text, int?, int?, text?, int?) -> text", |a| {
            Ok(nth_group(a, 4)?.map(|group| &a[0].text()[group]).into())
        }),
        strict("regexp_extract(text, text, int?) -> text", |a| {
            let group = a.get(2).cloned().unwrap_or(Value::Int(0));
            let arguments = [a[0].clone(), a[1].clone(), 1.into(), 1.into(), "".into(), group];
            Ok(nth_group(&arguments, 4)?.map(|group| a[0].text()[group].to_owned()).into())
        }),
        strict("regexp_instr(text, text, int?, int?, int?, text?, int?) -> int", position),
        strict("regexp_replace(text, text, text, text?) -> text", |a| replace(a, 1, None, a.get(3))),
        strict("regexp_replace(text, text, text, int, int?, text?) -> text", |a| {
            replace(a, a[3].int(), a.get(4).map(Value::int), a.get(5))
        }),
        strict("regexp_split_to_array(text, text, text?) -> text[]", split),
        strict("regexp_split_to_table(text, text, text?) -> setof text", split),
        strict("like_escape(text, text) -> text", |a| Ok(with_backslashes(a[0].text(), escape(&a[1])?)?.into())),
        strict("similar_to_escape(text, text?) -> text", |a| {
            Ok(similar(a[0].text(), a.get(1).map_or(Ok(Some('\\')), escape)?)?.into())
        }),
    ]
}

/// `LIKE` or `ILIKE`.
pub fn like(text: Typed, pattern: Typed, escape: Option<Typed>, ignores_case: bool) -> Result<Expr> {
    if ![&text, &pattern].iter().all(|side| matches!(side.kind, Type::Text | Type::Unknown) || side.kind.is_json()) {
        return Err(no_match("~~", &[text, pattern]));
    }
    let pattern = call("like_escape", vec![pattern, escape.unwrap_or(Typed::text("\\"))])?;
    Ok(Expr::Like(Like::new(false, Box::new(text.cast(&Type::Text)?.expr), Box::new(pattern.expr), None, ignores_case)))
}

/// Refuses a constant pattern that could only fail once there are rows.
pub fn check_pattern(function: &str, arguments: &[Typed]) -> Result<()> {
    let is_plain = arguments.len() == 2 && function.starts_with(['~', 'r'])
        || function == "regexp_replace" && arguments.len() == 3;
    match arguments.get(1).and_then(Typed::as_text) {
        Some(pattern) if is_plain && (function.starts_with("regexp_") || function.starts_with('~')) => {
            Regex::cached(pattern, "").map(drop).map_err(|error| plan_datafusion_err!("{}", error.message()))
        }
        _ => Ok(()),
    }
}

fn escape(written: &Value) -> Result<Option<char>> {
    let mut letters = written.text().chars();
    match (letters.next(), letters.next()) {
        (escape, None) => Ok(escape),
        _ => exec_err!("an ESCAPE is one character, or empty for none"),
    }
}

fn with_backslashes(pattern: &str, escape: Option<char>) -> Result<String> {
    let mut rest = pattern.chars();
    let mut out = String::new();
    while let Some(next) = rest.next() {
        let is_escape = Some(next) == escape;
        let dangling =
            || exec_datafusion_err!("the LIKE pattern '{pattern}' ends in its escape character; write that twice");
        let letter = if is_escape { rest.next().ok_or_else(dangling)? } else { next };
        out.extend((letter == '\\' || is_escape && "%_".contains(letter)).then_some('\\').into_iter().chain([letter]));
    }
    Ok(out)
}

/// The regular expression for a pattern of `SIMILAR TO`.
fn similar(pattern: &str, escape: Option<char>) -> Result<String> {
    let mut rest = pattern.chars();
    let mut out = String::from("^(?:");
    let mut is_in_class = false;
    while let Some(next) = rest.next() {
        match next {
            _ if Some(next) == escape => match rest.next() {
                Some('"') => {
                    return exec_err!(
                        "a pattern of SIMILAR TO cannot mark a part; use substring with a regular expression"
                    );
                }
                escaped => out.extend(escaped.map(|letter| format!("\\{letter}"))),
            },
            '\\' => out.push_str(&literal(next)),
            '[' | ']' => {
                is_in_class = next == '[' || is_in_class && out.ends_with(':');
                out.push(next);
            }
            _ if is_in_class => out.push(next),
            '%' => out.push_str(".*"),
            '_' => out.push('.'),
            '(' => out.push_str("(?:"),
            '.' | '^' | '$' => out.push_str(&literal(next)),
            other => out.push(other),
        }
    }
    Ok(out + ")$")
}

/// The pattern of a function that has no use for the flag `g`.
fn single(a: &[Value], flags_at: usize) -> Result<Rc<Regex>> {
    let regex = Regex::cached(a[1].text(), a.get(flags_at).map_or("", Value::text))?;
    if regex.is_global { exec_err!("this function does not take the flag g; regexp_matches does") } else { Ok(regex) }
}

/// The byte at which the character of that number starts, if the text reaches so far.
fn start(text: &str, number: i64) -> Result<Option<usize>> {
    if number < 1 {
        return exec_err!("a position in a text counts from 1");
    }
    Ok(text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(number as usize - 1))
}

fn groups<'a>(regex: &Regex, text: &str, found: &Match) -> Value<'a> {
    (regex.groups().min(1)..=regex.groups()).map(|number| found.group(number).map(|group| &text[group])).collect()
}

fn first_match<'a>(a: &[Value]) -> Result<Value<'a>> {
    let regex = single(a, 2)?;
    let text = a[0].text();
    let found = regex.matches(text, 0).next();
    Ok(found.map(|found| groups(&regex, text, &found)).into())
}

fn all_matches<'a>(a: &[Value]) -> Result<Value<'a>> {
    let regex = Regex::cached(a[1].text(), a.get(2).map_or("", Value::text))?;
    let text = a[0].text();
    check_growth("regexp_matches", text.len() * regex.groups().max(1))?;
    let found = regex.matches(text, 0).take(if regex.is_global { usize::MAX } else { 1 });
    Ok(found.map(|found| groups(&regex, text, &found)).collect())
}

fn substring<'a>(a: &[Value]) -> Result<Value<'a>> {
    Ok(first_match(a)?.items().first().cloned().into())
}

fn count<'a>(a: &[Value]) -> Result<Value<'a>> {
    let regex = single(a, 3)?;
    let text = a[0].text();
    Ok(start(text, a.get(2).map_or(1, Value::int))?.map_or(0, |from| regex.matches(text, from).count()).into())
}

/// The arguments are the text, the pattern, where to start and which match; then the flags, and after them the group.
fn nth_group(a: &[Value], flags_at: usize) -> Result<Option<std::ops::Range<usize>>> {
    let regex = single(a, flags_at)?;
    let text = a[0].text();
    let nth = a.get(3).map_or(1, Value::int);
    let group = a.get(flags_at + 1).map_or(0, Value::int);
    if nth < 1 || group < 0 {
        return exec_err!("matches count from 1, and groups from 0 for the whole match");
    }
    let group = if regex.groups() == 0 && group == 1 { 0 } else { group as usize };
    let from = start(text, a.get(2).map_or(1, Value::int))?;
    Ok(from.and_then(|from| regex.matches(text, from).nth(nth as usize - 1)?.group(group)))
}

fn position<'a>(a: &[Value]) -> Result<Value<'a>> {
    let at =
        nth_group(a, 5)?.map(|group| if a.get(4).is_some_and(|end| end.int() == 1) { group.end } else { group.start });
    Ok(at.map_or(0, |at| a[0].text()[..at].chars().count() + 1).into())
}

/// `nth` is the one match to replace, or 0 for all.
fn replace<'a>(a: &[Value], from: i64, nth: Option<i64>, flags: Option<&Value>) -> Result<Value<'a>> {
    let regex = Regex::cached(a[1].text(), flags.map_or("", Value::text))?;
    let text = a[0].text();
    let (skipped, taken) = match nth.unwrap_or(i64::from(!regex.is_global)) {
        ..0 => return exec_err!("matches count from 1, and 0 stands for all"),
        0 => (0, usize::MAX),
        nth => (nth as usize - 1, 1),
    };
    let mut out = String::new();
    let mut done = 0;
    for found in start(text, from)?.into_iter().flat_map(|from| regex.matches(text, from)).skip(skipped).take(taken) {
        out.push_str(&text[done..found.whole().start]);
        done = found.whole().end;
        let mut template = a[2].text().chars().peekable();
        while let Some(next) = template.next() {
            match template.next_if(|after| next == '\\' && matches!(after, '1'..='9' | '&' | '\\')) {
                None | Some('\\') => out.push(next),
                Some(group) => {
                    out.push_str(&text[found.group(group.to_digit(10).unwrap_or(0) as usize).unwrap_or_default()])
                }
            }
            check_growth("regexp_replace", out.len().saturating_sub(text.len()))?;
        }
    }
    Ok((out + &text[done..]).into())
}

/// An empty match splits only between two characters that no other match parts.
fn split<'a>(a: &[Value]) -> Result<Value<'a>> {
    let regex = single(a, 2)?;
    let text = a[0].text();
    let mut parts = Vec::new();
    let mut done = 0;
    for found in regex.matches(text, 0).map(|found| found.whole()) {
        if found.start < text.len() && found.end > done {
            parts.push(&text[done..found.start]);
            done = found.end;
        }
    }
    Ok(parts.into_iter().chain([&text[done..]]).collect())
}
