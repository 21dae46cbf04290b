//! `to_char` of times and intervals, with PostgreSQL's templates or `strftime`'s.

use chrono::{DateTime, Datelike, FixedOffset, NaiveDate};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::overloads::{Overload, strict};
use super::time::counted_from_one;
use crate::values::Value;
use crate::values::calendar::{self, DAY, HOUR, JULIAN_EPOCH, MINUTE, MONTHS, SECOND, WEEKDAYS};
use crate::values::time_text::Scanner;
use crate::values::zone::Zone;

/// A longer one comes before any that it starts with.
const FIELDS: [&str; 51] = [
    "A.D.", "A.M.", "AD", "AM", "B.C.", "BC", "CC", "DAY", "DDD", "DD", "DY", "D", "FF1", "FF2", "FF3", "FF4", "FF5",
    "FF6", "FX", "HH24", "HH12", "HH", "IDDD", "ID", "IW", "IYYY", "IYY", "IY", "I", "J", "MI", "MM", "MONTH", "MON",
    "MS", "OF", "P.M.", "PM", "Q", "RM", "SSSSS", "SSSS", "SS", "TZH", "TZM", "TZ", "US", "WW", "W", "Y,YYY", "YYYY",
];
const SHORT_YEARS: [&str; 3] = ["YYY", "YY", "Y"];
pub const ROMAN_MONTHS: [&str; 12] = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];

pub fn overloads() -> Vec<Overload> {
    vec![
        strict("to_char(moment, text) -> text", to_char),
        strict("to_char date_format(interval, text) -> text", to_char),
    ]
}

/// A piece of a template.
pub enum Piece<'a> {
    /// A character as it stands, and whether it was in quotes.
    Letter(char, bool),
    Field(Field<'a>),
}

pub struct Field<'a> {
    /// In upper case.
    pub name: &'static str,
    /// Its case is that of the result.
    pub written: &'a str,
    /// `FM`: no padding.
    pub is_trimmed: bool,
    /// `TH` or `th`.
    pub ordinal: Option<&'a str>,
}

/// A `%` before a letter means `strftime`, since a template of PostgreSQL's has no use for one.
pub fn is_strftime(template: &str) -> bool {
    template.split('%').skip(1).any(|rest| {
        rest.trim_start_matches(['-', '_', '.', ':', '0', '3', '6', '9'])
            .starts_with(|next: char| next.is_ascii_alphabetic() || next == '+')
    })
}

pub fn pieces(template: &str) -> Vec<Piece<'_>> {
    let mut rest = template;
    let mut pieces = Vec::new();
    let mut is_quoted = false;
    while let Some(next) = rest.chars().next() {
        let prefix =
            ["FM", "fm", "TM", "tm"].into_iter().find_map(|prefix| rest.strip_prefix(prefix)).filter(|_| !is_quoted);
        rest = prefix.unwrap_or(rest);
        if !is_quoted && let Some(name) = field_at(rest) {
            let written;
            (written, rest) = rest.split_at(name.len());
            let ordinal = ["TH", "th"].into_iter().find(|suffix| rest.starts_with(suffix));
            rest = &rest[ordinal.map_or(0, str::len)..];
            // PostgreSQL takes this suffix, and does nothing with it.
            rest = rest.strip_prefix("SP").filter(|_| ordinal.is_none()).unwrap_or(rest);
            pieces.push(Piece::Field(Field { name, written, is_trimmed: prefix.is_some(), ordinal }));
        } else if prefix.is_none() {
            let mut letters = rest[next.len_utf8()..].chars();
            match next {
                '"' => is_quoted = !is_quoted,
                '\\' if is_quoted || letters.as_str().starts_with('"') => {
                    pieces.push(Piece::Letter(letters.next().unwrap_or(next), true))
                }
                _ => pieces.push(Piece::Letter(next, is_quoted)),
            }
            rest = letters.as_str();
        }
    }
    pieces
}

/// A field is in one case, apart from the names, which may start with a capital.
fn field_at(text: &str) -> Option<&'static str> {
    FIELDS.into_iter().chain(SHORT_YEARS).find(|name| {
        text.get(..name.len()).is_some_and(|written| {
            let is_lower = |part: &str| !part.contains(|letter: char| letter.is_ascii_uppercase());
            let is_capitalised = ["DAY", "DY", "MONTH", "MON"].contains(name) && written.get(1..).is_some_and(is_lower);
            written.eq_ignore_ascii_case(name) && (written == *name || is_lower(written) || is_capitalised)
        })
    })
}

pub fn ordinal_suffix(number: &str, written: &str) -> String {
    let suffix = match number.as_bytes() {
        [.., b'1', _] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        _ => "th",
    };
    if written == "TH" { suffix.to_ascii_uppercase() } else { suffix.into() }
}

pub fn to_char<'a>(a: &[Value]) -> Result<Value<'a>> {
    let value = &a[0];
    let template = a[1].text();
    if is_strftime(template) {
        return strftime(value, template).map(Value::from);
    }
    let parts = Parts::of(value)?;
    let mut out = String::new();
    for piece in pieces(template) {
        match piece {
            Piece::Letter(letter, _) => out.push(letter),
            Piece::Field(field) => out.push_str(&parts.write(&field)?),
        }
    }
    Ok((!template.is_empty()).then_some(out).into())
}

fn strftime(value: &Value, template: &str) -> Result<String> {
    let mut out = String::with_capacity(2 * template.len() + 8);
    let utc = |micros| DateTime::from_timestamp_micros(micros).ok_or_else(calendar::out_of_range);
    let written = match value {
        Value::Zoned(instant, zone @ Zone::Named(name)) if zone.is_listed_at(*instant) => {
            utc(*instant)?.with_timezone(name).format(template).write_to(&mut out)
        }
        Value::Zoned(instant, zone) => {
            let offset =
                FixedOffset::east_opt((zone.offset(*instant) / SECOND) as i32).ok_or_else(calendar::out_of_range)?;
            utc(*instant)?.with_timezone(&offset).format(template).write_to(&mut out)
        }
        Value::Interval(interval) => utc(interval.micros)?.time().format(template).write_to(&mut out),
        moment => utc(moment.local())?.format(template).write_to(&mut out),
    };
    written.map(|()| out).map_err(|_| exec_datafusion_err!("'{template}' is not a strftime pattern for this value"))
}

/// What a template can show. An interval has counts, and no date.
struct Parts {
    date: Option<NaiveDate>,
    year: i64,
    month: i64,
    day: i64,
    time: i64,
    is_instant: bool,
}

impl Parts {
    fn of(value: &Value) -> Result<Self> {
        if let Value::Interval(interval) = value {
            let months = i64::from(interval.months);
            let day = interval.days.into();
            let time = interval.micros;
            return Ok(Self { date: None, year: months / 12, month: months % 12, day, time, is_instant: false });
        }
        let date = calendar::date(value.local())?;
        Ok(Self {
            date: Some(date),
            year: date.year_ce().1.into(),
            month: date.month().into(),
            day: date.day().into(),
            time: value.local().rem_euclid(DAY),
            is_instant: matches!(value, Value::Instant(_)),
        })
    }

    fn date(&self, field: &Field) -> Result<NaiveDate> {
        self.date.ok_or_else(|| exec_datafusion_err!("to_char cannot write {} of an interval", field.written))
    }

    fn write(&self, field: &Field) -> Result<String> {
        if let Some((word, width)) = self.word(field)? {
            let padded = format!("{word:0$}", if field.is_trimmed { 0 } else { width });
            return Ok(match Scanner(field.written).take_while(|letter| !letter.is_ascii_lowercase()).len() {
                0 => padded.to_lowercase(),
                capitals if capitals == field.written.len() => padded.to_uppercase(),
                _ => padded,
            });
        }
        let (number, width) = self.number(field)?;
        let is_fraction = field.name.starts_with("FF") || ["MS", "US"].contains(&field.name);
        let width = match number {
            _ if is_fraction => width,
            _ if field.is_trimmed => 0,
            ..0 if field.name != "DD" => width + 1,
            _ => width,
        };
        let digits = match field.name {
            "Y,YYY" => format!("{},{:03}", number / 1_000, number % 1_000),
            _ => format!("{number:0width$}"),
        };
        Ok(field.ordinal.map_or(digits.clone(), |written| digits.clone() + &ordinal_suffix(&digits, written)))
    }

    /// With the width that it is padded to.
    fn word(&self, field: &Field) -> Result<Option<(&'static str, usize)>> {
        let is_afternoon = self.time / HOUR % 24 >= 12;
        let weekday = || self.date(field).map(|date| WEEKDAYS[date.weekday().num_days_from_sunday() as usize]);
        let month = || self.date(field).map(|date| date.month0() as usize);
        Ok(Some(match field.name {
            "AM" | "PM" => (if is_afternoon { "PM" } else { "AM" }, 0),
            "A.M." | "P.M." => (if is_afternoon { "P.M." } else { "A.M." }, 0),
            "AD" | "BC" => (if self.date(field)?.year() > 0 { "AD" } else { "BC" }, 0),
            "A.D." | "B.C." => (if self.date(field)?.year() > 0 { "A.D." } else { "B.C." }, 0),
            "MONTH" => (MONTHS[month()?], 9),
            "MON" => (&MONTHS[month()?][..3], 0),
            "RM" => (ROMAN_MONTHS[month()?], 4),
            "DAY" => (weekday()?, 9),
            "DY" => (&weekday()?[..3], 0),
            "TZ" => (if self.is_instant { "UTC" } else { "" }, 0),
            "TZH" => ("+00", 0),
            "OF" => (if field.is_trimmed { "+0" } else { "+00" }, 0),
            "FX" => ("", 0),
            _ => return Ok(None),
        }))
    }

    /// With the count of digits that it is padded to.
    fn number(&self, field: &Field) -> Result<(i64, usize)> {
        let last_digits = |year: i64| match field.name.len() {
            digits @ ..4 => (year % 10_i64.pow(digits as u32), digits),
            _ => (year, 4),
        };
        let date = || self.date(field);
        Ok(match field.name {
            "HH24" => (self.time / HOUR, 2),
            "HH" | "HH12" => (Some(self.time / HOUR % 12).filter(|hour| *hour != 0).unwrap_or(12), 2),
            "MI" => (self.time % HOUR / MINUTE, 2),
            "SS" => (self.time % MINUTE / SECOND, 2),
            "SSSS" | "SSSSS" => (self.time / SECOND, 0),
            "MS" => (self.time % SECOND / 1_000, 3),
            "US" => (self.time % SECOND, 6),
            "TZM" => (0, 2),
            "DD" => (self.day, 2),
            "MM" => (self.month, 2),
            "YYYY" | "YYY" | "YY" | "Y" | "Y,YYY" => last_digits(self.year),
            "IYYY" | "IYY" | "IY" | "I" => last_digits(counted_from_one(date()?.iso_week().year(), 1).abs().into()),
            "DDD" => (date()?.ordinal().into(), 3),
            "IDDD" => ((date()?.iso_week().week0() * 7 + date()?.weekday().number_from_monday()).into(), 3),
            "D" => (date()?.weekday().number_from_sunday().into(), 0),
            "ID" => (date()?.weekday().number_from_monday().into(), 0),
            "W" => ((date()?.day0() / 7 + 1).into(), 0),
            "WW" => ((date()?.ordinal0() / 7 + 1).into(), 2),
            "IW" => (date()?.iso_week().week().into(), 2),
            "Q" => (date()?.quarter().into(), 0),
            "CC" => (counted_from_one(date()?.year(), 100).into(), 2),
            "J" => (i64::from(date()?.to_epoch_days()) + JULIAN_EPOCH, 0),
            name if let Some(Ok(digits)) = name.strip_prefix("FF").map(str::parse::<u32>) => {
                (self.time % SECOND / 10_i64.pow(6 - digits), digits as usize)
            }
            _ => return exec_err!("to_char cannot write {}", field.written),
        })
    }
}
