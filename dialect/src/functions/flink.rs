//! Functions of Flink SQL that PostgreSQL has under other names.

use datafusion::common::{Result, exec_err};
use itertools::Itertools;

use super::overloads::{Overload, strict};
use super::time::part;
use super::time_format::{is_strftime, to_char};
use crate::values::calendar::{MINUTE, SECOND};

/// The runs of letters in Java's patterns, and what `strftime` has for each.
const JAVA_FIELDS: [(&str, &str); 25] = [
    ("yyyy", "%Y"),
    ("yy", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("M", "%-m"),
    ("dd", "%d"),
    ("d", "%-d"),
    ("DDD", "%j"),
    ("D", "%-j"),
    ("EEEE", "%A"),
    ("EEE", "%a"),
    ("E", "%a"),
    ("HH", "%H"),
    ("H", "%-H"),
    ("hh", "%I"),
    ("h", "%-I"),
    ("mm", "%M"),
    ("m", "%-M"),
    ("ss", "%S"),
    ("s", "%-S"),
    ("SSSSSS", "%6f"),
    ("SSS", "%3f"),
    ("a", "%p"),
    ("uuuu", "%Y"),
];

pub fn overloads() -> Vec<Overload> {
    vec![
        strict("date_format(moment, text) -> text", |a| match a[1].text() {
            pattern if is_strftime(pattern) => to_char(a),
            pattern => Ok(to_char(&[a[0].clone(), as_strftime(pattern)?.into()])?.text().to_owned().into()),
        }),
        strict("year(moment) -> bigint", |a| part("year", &a[0])),
        strict("month(moment) -> bigint", |a| part("month", &a[0])),
        strict("day dayofmonth(moment) -> bigint", |a| part("day", &a[0])),
        strict("hour(moment) -> bigint", |a| part("hour", &a[0])),
        strict("minute(moment) -> bigint", |a| part("minute", &a[0])),
        strict("second(moment) -> bigint", |a| Ok((a[0].local().rem_euclid(MINUTE) / SECOND).into())),
        strict("split_index(text, text, int) -> text", |a| {
            let index = usize::try_from(a[2].int()).ok().filter(|_| !a[0].text().is_empty());
            Ok(index.and_then(|index| a[0].text().split(a[1].text()).nth(index)).map(str::to_owned).into())
        }),
    ]
}

/// Text in single quotes stands as it is, and two of those are one.
fn as_strftime(pattern: &str) -> Result<String> {
    let mut converted = String::new();
    let mut is_quoted = false;
    let mut has_field = false;
    for (count, letter) in pattern.chars().dedup_with_count() {
        let run = letter.to_string().repeat(count);
        match JAVA_FIELDS.iter().find(|(java, _)| *java == run) {
            _ if letter == '\'' => {
                converted += &run[..count / 2];
                is_quoted ^= count % 2 == 1;
            }
            _ if is_quoted || !letter.is_ascii_alphabetic() => converted += &run.replace('%', "%%"),
            Some((_, field)) => {
                converted += field;
                has_field = true;
            }
            None => {
                return exec_err!(
                    "date_format takes Java's patterns, such as 'yyyy-MM-dd HH:mm', and has no `{run}`; for \
                     PostgreSQL's, use to_char"
                );
            }
        }
    }
    if has_field { Ok(converted) } else { exec_err!("the pattern '{pattern}' of date_format has no part of a time") }
}
