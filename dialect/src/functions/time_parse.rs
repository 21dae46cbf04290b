//! `to_date` and `to_timestamp` with a template.

use std::collections::HashMap;

use chrono::format::{Parsed, StrftimeItems};
use chrono::{Days, NaiveDate, Weekday};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::overloads::{Overload, strict};
use super::time_format::{Field, Piece, ROMAN_MONTHS, is_strftime, pieces};
use crate::values::Value;
use crate::values::calendar::{self, DAY, HOUR, JULIAN_EPOCH, MINUTE, MONTHS, SECOND, WEEKDAYS};
use crate::values::time_text::Scanner;

pub fn overloads() -> Vec<Overload> {
    vec![
        strict("to_timestamp(text, text) -> timestamptz", |a| {
            read(a).map(|(local, east)| Value::Instant(local - east))
        }),
        strict("to_date(text, text) -> date", |a| read(a).map(|(local, _)| Value::Timestamp(local))),
    ]
}

/// The clock's reading, and how far its zone is ahead of UTC.
fn read(a: &[Value]) -> Result<(i64, i64)> {
    let text = a[0].text();
    let template = a[1].text();
    let mismatch = || exec_datafusion_err!("'{text}' does not match the template '{template}'");
    if is_strftime(template) {
        return strptime(text, template).ok_or_else(mismatch);
    }
    let pieces = pieces(template);
    if let Some(Piece::Field(field)) =
        pieces.iter().find(|piece| matches!(piece, Piece::Field(field) if UNREAD.contains(&field.name)))
    {
        return exec_err!("a template cannot read {}; for a zone use TZH:TZM, and for a year YYYY", field.written);
    }
    let found = Found::scan(text, &pieces).ok_or_else(mismatch)?;
    let minutes = found.or("TZH", 0).abs() * 60 + found.or("TZM", 0);
    if minutes >= 16 * 60 {
        return Err(mismatch());
    }
    Ok((calendar::midnight(found.date()?) + found.time()?, found.or("sign", 1) * minutes * MINUTE))
}

const UNREAD: [&str; 5] = ["TZ", "OF", "CC", "Y,YYY", "FX"];

fn strptime(text: &str, template: &str) -> Option<(i64, i64)> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, StrftimeItems::new(template)).ok()?;
    let east = parsed.offset().unwrap_or(0);
    let local = match parsed.to_naive_datetime_with_offset(east) {
        Ok(moment) => moment.and_utc().timestamp_micros(),
        Err(_) if parsed.hour_mod_12().is_none() => calendar::midnight(parsed.to_naive_date().ok()?),
        Err(_) => return None,
    };
    Some((local, i64::from(east) * SECOND))
}

/// The fields that were read, each under one name for all its spellings.
#[derive(Default)]
struct Found(HashMap<&'static str, i64>);

fn is_separator(letter: char) -> bool {
    letter.is_ascii_punctuation()
}

impl Found {
    /// A text may end before its template does. White space and the kind of a separator make no difference.
    fn scan(text: &str, pieces: &[Piece]) -> Option<Self> {
        let mut found = Self::default();
        let mut scanner = Scanner(text.trim_start());
        // White space that was passed over, and that letters of the template may yet stand for.
        let mut spare = 0;
        for (index, piece) in pieces.iter().enumerate() {
            let Some(next) = scanner.0.chars().next() else { break };
            let is_before_offset = matches!(pieces.get(index + 1), Some(Piece::Field(field)) if field.name == "TZH");
            match piece {
                Piece::Letter(letter, false) if letter.is_whitespace() || is_separator(*letter) => {
                    let is_sign = is_before_offset && next == '-' && *letter != '-';
                    let fits = (next.is_whitespace() || is_separator(next)) && !is_sign;
                    scanner.0 = &scanner.0[if fits { next.len_utf8() } else { 0 }..];
                    spare -= i32::from(!fits);
                }
                Piece::Letter(..) if spare > 0 => spare -= 1,
                Piece::Letter(..) => scanner.0 = &scanner.0[next.len_utf8()..],
                Piece::Field(field) => {
                    let is_packed = match pieces.get(index + 1) {
                        Some(Piece::Field(after)) => !is_word(after.name),
                        Some(Piece::Letter(after, _)) => after.is_ascii_digit(),
                        None => false,
                    };
                    scanner.skip_spaces();
                    found.field(field, &mut scanner, is_packed && !field.is_trimmed && field.ordinal.is_none())?;
                    if field.ordinal.is_some() {
                        scanner.0 = scanner.0.get(2..).unwrap_or_default();
                    }
                    spare = scanner.take_while(char::is_whitespace).len() as i32;
                }
            }
        }
        Some(found)
    }

    /// A field that is given twice must agree with itself.
    fn set(&mut self, name: &'static str, value: i64) -> Option<()> {
        self.0.insert(name, value).is_none_or(|earlier| earlier == value).then_some(())
    }

    fn or(&self, name: &str, default: i64) -> i64 {
        self.0.get(name).copied().unwrap_or(default)
    }

    /// A number that is packed against the next one has exactly its usual digits.
    fn field(&mut self, field: &Field, scanner: &mut Scanner, is_packed: bool) -> Option<()> {
        let mut one_of = |words: &[&str]| words.iter().position(|word| scanner.eat(word)).map(|index| index as i64);
        match field.name {
            "AM" | "PM" => return self.set("PM", one_of(&["am", "pm"])?),
            "A.M." | "P.M." => return self.set("PM", one_of(&["a.m.", "p.m."])?),
            "AD" | "BC" => return self.set("BC", one_of(&["ad", "bc"])?),
            "A.D." | "B.C." => return self.set("BC", one_of(&["a.d.", "b.c."])?),
            "MONTH" => return self.set("MM", one_of(&MONTHS)? + 1),
            "MON" => return self.set("MM", one_of(&MONTHS.map(|name| &name[..3]))? + 1),
            "DAY" => return self.set("ID", (one_of(&WEEKDAYS)? + 6) % 7 + 1),
            "DY" => return self.set("ID", (one_of(&WEEKDAYS.map(|name| &name[..3]))? + 6) % 7 + 1),
            "RM" => {
                let numeral = scanner.take_while(|letter| "IVXivx".contains(letter));
                return self
                    .set("MM", ROMAN_MONTHS.iter().position(|known| known.eq_ignore_ascii_case(numeral))? as i64 + 1);
            }
            "TZH" => {
                let sign = if one_of(&["+", "-"]) == Some(1) { -1 } else { 1 };
                self.set("sign", sign)?;
            }
            _ => {}
        }
        let width = match field.name {
            "HH24" | "HH12" | "TZH" | "TZM" => 2,
            "MS" | "IDDD" => 3,
            "US" => 6,
            "ID" => 1,
            name => name.strip_prefix("FF").and_then(|digits| digits.parse().ok()).unwrap_or(name.len()),
        };
        let is_packed = is_packed && field.name != "J";
        let digits = if is_packed { Scanner(scanner.0.get(..width)?).digits() } else { Scanner(scanner.0).digits() };
        scanner.0 = &scanner.0[digits.len()..];
        let number = i64::from(digits.parse::<i32>().ok().filter(|_| !is_packed || digits.len() == width)?);
        match field.name {
            "YYYY" | "IYYY" => self.set(field.name, number),
            "YYY" | "YY" | "Y" | "IYY" | "IY" | "I" => {
                let year = if digits.len() < 4 { near_2020(number) } else { number };
                self.set(if field.name.starts_with('I') { "IYYY" } else { "YYYY" }, year)
            }
            "HH" | "HH12" => self.set("HH12", number),
            "SSSSS" => self.set("SSSS", number),
            "MS" => self
                .0
                .insert("MS", number * 10_i64.pow(3_u32.saturating_sub(digits.len() as u32)))
                .map_or(Some(()), |_| None),
            name if name == "US" || name.starts_with("FF") => {
                let micros = number * 10_i64.pow(6_u32.checked_sub(digits.len() as u32)?);
                let step = 10_i64.pow(6 - width as u32);
                self.set("US", (micros + step / 2) / step * step)
            }
            name => self.set(name, number),
        }
    }

    fn date(&self) -> Result<NaiveDate> {
        let has = |name| self.0.contains_key(name);
        let written = self.or("YYYY", self.or("IYYY", 0));
        let year = if self.or("BC", 0) == 1 && written != 0 { 1 - written } else { written };
        let days_after =
            |first: Option<NaiveDate>, days: i64| first?.checked_add_days(Days::new(days.try_into().ok()?));
        let iso_monday = |week: i64| NaiveDate::from_isoywd_opt(year as i32, week as u32, Weekday::Mon);
        let date =
            if (has("IYYY") || has("IW") || has("IDDD")) && ["YYYY", "MM", "DD", "DDD", "WW"].into_iter().any(has) {
                return exec_err!(
                    "a template cannot mix ISO weeks with months and days; use IYYY with IW, or YYYY with MM"
                );
            } else if has("J") {
                NaiveDate::from_epoch_days((self.or("J", 0) - JULIAN_EPOCH) as i32)
            } else if has("IDDD") {
                days_after(iso_monday(1), self.or("IDDD", 1) - 1)
            } else if has("IW") {
                days_after(iso_monday(1), (self.or("IW", 1) - 1) * 7 + self.or("ID", 1) - 1)
            } else if (has("DDD") || has("WW")) && !(has("MM") && has("DD")) {
                NaiveDate::from_yo_opt(year as i32, self.or("DDD", (self.or("WW", 1) - 1) * 7 + 1) as u32)
            } else {
                let day = self.or("DD", (self.or("W", 1) - 1) * 7 + 1);
                return calendar::make_date(year, self.or("MM", 1).max(1), day.max(1));
            };
        date.ok_or_else(calendar::out_of_range)
    }

    fn time(&self) -> Result<i64> {
        let seconds = self.or("SSSS", 0);
        let mut hour = self.or("HH24", self.or("HH12", seconds / 3_600));
        if self.0.contains_key("HH12") || self.0.contains_key("PM") {
            if !(1..=12).contains(&hour) {
                return exec_err!("the hour {hour} is not on the 12-hour clock; use HH24");
            }
            hour = hour % 12 + 12 * self.or("PM", 0);
        }
        let minute = self.or("MI", seconds / 60 % 60);
        let second = self.or("SS", seconds % 60);
        let fraction = self.or("MS", 0) * 1_000 + self.or("US", 0);
        let time = calendar::make_time(hour, minute, second * SECOND)?;
        if hour * HOUR >= DAY || second >= 60 || fraction > SECOND {
            Err(calendar::out_of_range())
        } else {
            Ok(time + fraction)
        }
    }
}

fn is_word(field: &str) -> bool {
    ["AM", "PM", "A.M.", "P.M.", "AD", "BC", "A.D.", "B.C.", "MONTH", "MON", "DAY", "DY", "RM", "TZH"].contains(&field)
}

/// The year with these last digits that is nearest to 2020.
fn near_2020(digits: i64) -> i64 {
    match digits {
        ..70 | 100..520 => digits + 2_000,
        70..100 => digits + 1_900,
        _ => digits + 1_000,
    }
}
