//! Reading times and dates. A spelling is accepted only if it can be read in one way.

use chrono::format::{Fixed, Item, Numeric, ParseErrorKind, Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, FixedOffset, MappedLocalTime, NaiveDate, NaiveDateTime, NaiveTime, TimeZone};
use chrono_tz::Tz;

use super::number::scaled;
use super::values::Scalar;

const NOT_A_TIME: &str = "is not a time that can be read without the column's format, as in \
                          OPTIONS (format = '%d/%m/%Y %H:%M')";
/// The years 1 to 9999, which is what Delta Lake holds.
const MICROS: std::ops::Range<i64> = -62_135_596_800_000_000..253_402_300_800_000_000;
/// The days that a spreadsheet counts for 1954 to 2119.
const SPREADSHEET_DAYS: std::ops::Range<i128> = 20_000..80_000;
/// Spellings of a date that leave no doubt about the order of day and month.
const DATES: [&str; 15] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d/%B/%Y",
    "%d. %B %Y",
    "%d %B, %Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%Y-%B-%d",
    "%A, %d %B %Y",
    "%A %d %B %Y",
    "%A, %B %d, %Y",
    "%A %B %d %Y",
];
const CLOCKS: [&str; 5] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M", "%H%M%S%.f"];

/// A time as it was written: the clock's reading and, if given, its distance from UTC.
struct Written(NaiveDateTime, Option<FixedOffset>);

pub fn timestamp(value: Scalar, format: Option<&str>, zone: Tz) -> Result<i64, String> {
    let micros = match read(value, format)? {
        Written(local, Some(offset)) => {
            local.and_utc().timestamp_micros() - i64::from(offset.local_minus_utc()) * 1_000_000
        }
        Written(local, None) if zone == Tz::UTC => local.and_utc().timestamp_micros(),
        Written(local, None) => match zone.from_local_datetime(&local) {
            MappedLocalTime::Single(time) => time.timestamp_micros(),
            MappedLocalTime::Ambiguous(..) => {
                return Err(format!("is ambiguous: the clocks of {zone} showed it twice; write it with its offset"));
            }
            MappedLocalTime::None => return Err(format!("does not exist in {zone}, whose clocks skipped it")),
        },
    };
    if MICROS.contains(&micros) { Ok(micros) } else { Err("is outside the years 1 to 9999".into()) }
}

/// The JSON text that most programs write, `"YYYY-MM-DDTHH:MM:SSZ"`, with up to six decimals.
#[inline]
pub fn plain_utc(json: &[u8]) -> Option<i64> {
    let (head, tail) = json.split_first_chunk::<20>()?;
    let [b'"', _, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', _, _] = head else { return None };
    let micros = match tail {
        b"Z\"" => 0,
        [b'.', digits @ .., b'Z', b'"'] if (1..=6).contains(&digits.len()) => {
            number(digits)? * 10_u32.pow(6 - digits.len() as u32)
        }
        _ => return None,
    };
    let year = number(&head[1..5]).filter(|year| *year > 0)?;
    let date = NaiveDate::from_ymd_opt(year as i32, number(&head[6..8])?, number(&head[9..11])?)?;
    let time = date.and_hms_micro_opt(number(&head[12..14])?, number(&head[15..17])?, number(&head[18..])?, micros)?;
    Some(time.and_utc().timestamp_micros())
}

#[inline(always)]
fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + u32::from(digit - b'0')))
}

pub fn date(value: Scalar, format: Option<&str>) -> Result<i32, String> {
    let compact = (format.is_none() && value.text.len() == 8).then(|| compact_date(value.text)).flatten();
    let local = match compact {
        Some(date) => date.into(),
        None => read(value, format)?.0,
    };
    if local.time() != NaiveTime::MIN && format.is_none() {
        return Err("has a time of day, which a DATE would lose; declare TIMESTAMP".into());
    } else if !(1..=9999).contains(&local.year()) {
        return Err("is outside the years 1 to 9999".into());
    }
    Ok(local.and_utc().timestamp().div_euclid(86_400) as i32)
}

fn read(value: Scalar, format: Option<&str>) -> Result<Written, String> {
    let text = value.text;
    if let Some(format) = format {
        // JSON writers spell times in ISO 8601 whatever the files do, and that clashes with no other order.
        let iso = || if format.starts_with("%Y-%d") { None } else { iso(text) };
        let hint = if format.contains('%') { "" } else { ", which is no strftime pattern such as '%d/%m/%Y %H:%M'" };
        let refusal = || format!("does not match the format '{format}'{hint}");
        return with_format(text, format).or_else(iso).ok_or_else(refusal);
    }
    if let Some(written) = iso(text) {
        Ok(written)
    } else if let Ok((whole, _)) = scaled(text, 0) {
        unix(value, whole)
    } else if let Ok(time) = NaiveDateTime::parse_from_str(text, "%a %b %e %H:%M:%S UTC %Y") {
        Ok(Written(time, FixedOffset::east_opt(0)))
    } else {
        let (date, rest) = leading_date(text)?;
        with_clock(date, rest).ok_or_else(|| NOT_A_TIME.into())
    }
}

/// `YYYY-MM-DD` and what may follow it.
fn iso(text: &str) -> Option<Written> {
    let bytes = text.as_bytes();
    let number = |at: usize, len: usize| number(bytes.get(at..at + len)?);
    if bytes.get(4) != Some(&b'-') || bytes.get(7) != Some(&b'-') {
        return None;
    }
    let date = NaiveDate::from_ymd_opt(number(0, 4)? as i32, number(5, 2)?, number(8, 2)?)?;
    // The spelling that programs write skips the search through patterns.
    if let [b'T' | b' ', _, _, b':', _, _, b':', _, _, rest @ ..] = &bytes[10..] {
        let digits = rest.strip_prefix(b".").map_or(0, |rest| rest.iter().take_while(|b| b.is_ascii_digit()).count());
        let micros = number(20, digits.min(6)).unwrap_or(0) * 10_u32.pow(6 - digits.min(6) as u32);
        let time = NaiveTime::from_hms_micro_opt(number(11, 2)?, number(14, 2)?, number(17, 2)?, micros);
        if let (Some(time), Some(offset)) = (time, offset(&text[19 + digits + usize::from(digits > 0)..])) {
            return Some(Written(date.and_time(time), offset));
        }
    }
    with_clock(date, &text[10..])
}

fn with_clock(date: NaiveDate, rest: &str) -> Option<Written> {
    if rest.is_empty() {
        return Some(Written(date.into(), None));
    }
    let rest = rest.strip_prefix(['T', 't', ' ', ':', ','])?.trim_start();
    // ISO 8601 also allows a decimal comma, and an hour alone.
    let rest = &if rest.len() == 2 { format!("{rest}:00") } else { rest.replacen(',', ".", 1) };
    CLOCKS.iter().find_map(|clock| {
        let (time, rest) = NaiveTime::parse_and_remainder(rest, clock).ok()?;
        Some(Written(date.and_time(time), offset(rest)?))
    })
}

/// What follows the clock's reading: `None` if it is not understood, `Some(None)` if it is nothing.
fn offset(text: &str) -> Option<Option<FixedOffset>> {
    match text.trim_start() {
        "" => Some(None),
        "Z" | "z" | "UTC" | "GMT" | "+00:00" => Some(FixedOffset::east_opt(0)),
        text if text.starts_with(['+', '-']) => {
            let mut parsed = Parsed::new();
            chrono::format::parse(&mut parsed, text, StrftimeItems::new("%#z")).ok()?;
            Some(Some(parsed.to_fixed_offset().ok()?))
        }
        _ => None,
    }
}

fn leading_date(text: &str) -> Result<(NaiveDate, &str), String> {
    // The library takes `25` for the year 25, which nobody means.
    let parse =
        |pattern: &str| NaiveDate::parse_and_remainder(text, pattern).ok().filter(|(date, _)| date.year() > 999);
    if let Some(found) = DATES.iter().find_map(|pattern| parse(pattern)) {
        return Ok(found);
    } else if let Some(date) = compact_date(text).filter(|_| text[8..].starts_with('T')) {
        return Ok((date, &text[8..]));
    }
    for mark in ['/', '.', '-'] {
        let day_first = format!("%d{mark}%m{mark}%Y");
        let month_first = format!("%m{mark}%d{mark}%Y");
        match (parse(&day_first), parse(&month_first)) {
            (Some(one), Some(other)) if one.0 != other.0 => {
                let clock =
                    ["", " %H:%M", " %H:%M:%S"][if one.1.is_empty() { 0 } else { one.1.matches(':').count().min(2) }];
                return Err(format!(
                    "is ambiguous: give the column OPTIONS (format = '{day_first}{clock}') if the day comes first, \
                     or '{month_first}{clock}' if the month does"
                ));
            }
            (Some(found), _) | (_, Some(found)) => return Ok(found),
            (None, None) => {}
        }
    }
    let is_out_of_range =
        NaiveDate::parse_and_remainder(text, "%Y-%m-%d").is_err_and(|error| error.kind() == ParseErrorKind::OutOfRange);
    Err(if is_out_of_range && text.find('-') == Some(4) { "is a day that does not exist" } else { NOT_A_TIME }.into())
}

/// A leading `YYYYMMDD` in the years that data is about.
fn compact_date(text: &str) -> Option<NaiveDate> {
    let digits = text.get(..8).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_digit()))?;
    NaiveDate::parse_from_str(digits, "%Y%m%d").ok().filter(|date| (1900..2200).contains(&date.year()))
}

fn unix(value: Scalar, whole: i128) -> Result<Written, String> {
    if matches!(value.text.len(), 8 | 12 | 14) && compact_date(value.text).is_some() {
        let format = &"%Y%m%d%H%M%S"[..value.text.len() - 2];
        return Err(format!("is ambiguous: give the column OPTIONS (format = '{format}'), or '%s' for Unix seconds"));
    } else if value.quoted && SPREADSHEET_DAYS.contains(&whole) {
        return Err("looks like a spreadsheet's day number: save it as a date, or give the column \
                    OPTIONS (format = '%s') for Unix seconds"
            .into());
    }
    let to_micros = match whole.unsigned_abs() {
        ..100_000_000_000 => 6,
        100_000_000_000..100_000_000_000_000 => 3,
        100_000_000_000_000..100_000_000_000_000_000 => 0,
        _ => -3,
    };
    let micros = scaled(value.text, to_micros).ok().and_then(|(micros, _)| i64::try_from(micros).ok());
    let time = micros.and_then(DateTime::from_timestamp_micros).ok_or("is outside the years 1 to 9999")?;
    Ok(Written(time.naive_utc(), FixedOffset::east_opt(0)))
}

/// Reads the fields as Python and C mean them, where the library has a meaning of its own.
fn parse_fields(mut text: &str, format: &str) -> Option<Parsed> {
    let mut parsed = Parsed::new();
    for item in StrftimeItems::new(format) {
        text = match item {
            // `%f` is the decimals of a second. The library would read `.535` as 535 nanoseconds.
            Item::Numeric(Numeric::Nanosecond, _) => {
                let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
                parsed.set_nanosecond(scaled(&format!(".{digits}"), 9).ok()?.0 as i64).ok()?;
                rest
            }
            Item::Fixed(Fixed::TimezoneOffset | Fixed::TimezoneOffsetColon) if text.starts_with('Z') => {
                parsed.set_offset(0).ok()?;
                &text[1..]
            }
            item => chrono::format::parse_and_remainder(&mut parsed, text, std::iter::once(item)).ok()?,
        };
    }
    if parsed.year().is_none() && parsed.year_div_100().is_none() && parsed.year_mod_100() == Some(69) {
        parsed.set_year_div_100(19).ok()?;
    }
    if parsed.month().is_some() && parsed.day().is_none() && parsed.ordinal().is_none() {
        parsed.set_day(1).ok()?;
    }
    // A pattern that spells out the zone is for times in UTC, whatever the stream's own zone is.
    if parsed.offset().is_none() && ["Z", "UTC", "GMT"].iter().any(|zone| format.ends_with(zone)) {
        parsed.set_offset(0).ok()?;
    }
    text.is_empty().then_some(parsed)
}

fn with_format(text: &str, format: &str) -> Option<Written> {
    let mut parsed = parse_fields(text, format)?;
    if parsed.timestamp().is_some() {
        return Some(Written(parsed.to_naive_datetime_with_offset(0).ok()?, FixedOffset::east_opt(0)));
    }
    // `%Y` would take the `25` that a spreadsheet wrote for the year 25.
    if parsed.year().is_some_and(|year| year < 1_000 && !text.contains(&format!("{year:04}"))) {
        return None;
    }
    let time = match (parsed.hour_mod_12(), parsed.minute()) {
        (None, None) => NaiveTime::MIN,
        (Some(_), None) => parsed.set_minute(0).and_then(|()| parsed.to_naive_time()).ok()?,
        _ => parsed.to_naive_time().ok()?,
    };
    Some(Written(parsed.to_naive_date().ok()?.and_time(time), parsed.to_fixed_offset().ok()))
}
