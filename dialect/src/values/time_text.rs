//! Dates and times as text, and the names of their units.

use brackish_schemas::did_you_mean;
use chrono::Datelike;
use datafusion::common::{Result, exec_datafusion_err};

use super::calendar::{self, DAY, HOUR, MINUTE, MONTHS, SECOND, WEEKDAYS};
use super::zone::Zone;

/// What is left of a text that is being read.
pub struct Scanner<'a>(pub &'a str);

impl<'a> Scanner<'a> {
    /// Takes a word, in either case, if it is next.
    pub fn eat(&mut self, word: &str) -> bool {
        let is_next = self.0.get(..word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word));
        if is_next {
            self.0 = &self.0[word.len()..];
        }
        is_next
    }

    pub fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.find(|next| !is_wanted(next)).unwrap_or(self.0.len()));
        taken
    }

    pub fn skip_spaces(&mut self) {
        self.0 = self.0.trim_start();
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(|next| next.is_ascii_digit())
    }

    /// The index of a name, or of its first three letters.
    pub fn name(&mut self, names: &[&str]) -> Option<usize> {
        names.iter().position(|name| self.eat(name) || self.eat(&name[..3]))
    }
}

/// The lengths come first, from the shortest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    Epoch,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Julian,
    Offset,
}

/// In the order of [`Unit`].
const UNITS: [(Unit, &[&str]); 20] = [
    (Unit::Microsecond, &["microsecond", "microseconds", "us", "usec", "usecs"]),
    (Unit::Millisecond, &["millisecond", "milliseconds", "ms", "msec", "msecs"]),
    (Unit::Second, &["second", "seconds", "s", "sec", "secs"]),
    (Unit::Minute, &["minute", "minutes", "m", "min", "mins"]),
    (Unit::Hour, &["hour", "hours", "h", "hr", "hrs"]),
    (Unit::Day, &["day", "days", "d"]),
    (Unit::Week, &["week", "weeks", "w"]),
    (Unit::Month, &["month", "months", "mon", "mons"]),
    (Unit::Quarter, &["quarter", "quarters", "qtr"]),
    (Unit::Year, &["year", "years", "y", "yr", "yrs"]),
    (Unit::Decade, &["decade", "decades"]),
    (Unit::Century, &["century", "centuries"]),
    (Unit::Millennium, &["millennium", "millennia", "millenniums"]),
    (Unit::Epoch, &["epoch"]),
    (Unit::DayOfWeek, &["dow"]),
    (Unit::IsoDayOfWeek, &["isodow"]),
    (Unit::DayOfYear, &["doy"]),
    (Unit::IsoYear, &["isoyear"]),
    (Unit::Julian, &["julian"]),
    (Unit::Offset, &["timezone", "timezone_hour", "timezone_minute"]),
];

impl Unit {
    pub fn named(name: &str) -> Result<Self> {
        let found = UNITS.iter().find(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name)));
        found.map(|(unit, _)| *unit).ok_or_else(|| {
            exec_datafusion_err!(
                "'{name}' is not a unit of time{}",
                did_you_mean(name, UNITS.map(|(_, names)| names[0]))
            )
        })
    }

    /// The inverse of `as i64`.
    pub fn numbered(number: i64) -> Self {
        UNITS[number as usize].0
    }

    pub fn name(self) -> &'static str {
        UNITS[self as usize].1[0]
    }

    pub fn micros(self) -> Option<i64> {
        [1, 1_000, SECOND, MINUTE, HOUR, DAY, 7 * DAY].get(self as usize).copied()
    }

    pub fn months(self) -> Option<i64> {
        [1, 3, 12, 120, 1_200, 12_000].get((self as usize).checked_sub(Self::Month as usize)?).copied()
    }
}

/// As in `09:05:00.25`.
pub fn clock(micros: i64) -> String {
    let whole = format!("{:02}:{:02}:{:02}", micros / HOUR, micros / MINUTE % 60, micros / SECOND % 60);
    match micros % SECOND {
        0 => whole,
        fraction => format!("{whole}.{fraction:06}").trim_end_matches('0').to_owned(),
    }
}

/// The date, and what follows it apart from the era.
pub fn dated(micros: i64, rest: &str) -> Result<String> {
    let date = calendar::date(micros)?;
    let (is_common_era, year) = date.year_ce();
    Ok(format!("{year:04}-{:02}-{:02}{rest}{}", date.month(), date.day(), if is_common_era { "" } else { " BC" }))
}

/// What a text says of a moment.
#[derive(Default)]
pub struct Written {
    pub midnight: Option<i64>,
    pub time: Option<i64>,
    pub zone: Option<Zone>,
}

impl Written {
    pub fn parse(text: &str) -> Option<Self> {
        let mut scanner = Scanner(text.trim());
        let mut written = Self::default();
        if scanner.0.eq_ignore_ascii_case("epoch") {
            return Some(Self { midnight: Some(0), time: None, zone: Some(Zone::UTC) });
        }
        let starts_with_time = scanner.0.trim_start_matches(|next: char| next.is_ascii_digit()).starts_with(':');
        let date = if starts_with_time { None } else { Some(date(&mut scanner)?) };
        scanner.take_while(|next| next == ',' || next.is_whitespace());
        if scanner.0.strip_prefix(['T', 't']).unwrap_or(scanner.0).starts_with(|next: char| next.is_ascii_digit()) {
            scanner.eat("T");
            written.time = Some(time(&mut scanner)?);
        }
        let mut is_before_christ = false;
        for word in scanner.0.split_whitespace() {
            match word.to_ascii_lowercase().as_str() {
                half @ ("am" | "pm") => {
                    let time = written.time.filter(|time| *time < 13 * HOUR)?;
                    written.time = Some(time % (12 * HOUR) + if half == "pm" { 12 * HOUR } else { 0 });
                }
                era @ ("ad" | "bc") => is_before_christ = era == "bc",
                _ if written.zone.is_some() => return None,
                _ if word.starts_with(['+', '-']) => written.zone = Some(offset(word)?),
                _ => written.zone = Some(Zone::named(word).ok()?),
            }
        }
        if let Some([year, month, day]) = date {
            let date = calendar::make_date(if is_before_christ { 1 - year } else { year }, month, day);
            written.midnight = Some(calendar::midnight(date.ok().filter(|_| year > 0)?));
        }
        Some(written)
    }

    pub fn local(&self) -> Option<i64> {
        Some(self.midnight? + self.time.unwrap_or(0))
    }
}

/// The year, month and day. A year has at least four digits, and where it comes last the month is first, or named.
fn date(scanner: &mut Scanner) -> Option<[i64; 3]> {
    let is_separator = |next: char| "-/., ".contains(next);
    scanner.name(&WEEKDAYS);
    let mut numbers = Vec::new();
    let mut named_month = None;
    while numbers.len() + usize::from(named_month.is_some()) < 3 {
        if scanner.take_while(is_separator).contains('-') && numbers.is_empty() && named_month.is_none() {
            return None;
        }
        match scanner.digits() {
            "" if named_month.is_none() => named_month = Some(scanner.name(&MONTHS)? as i64 + 1),
            "" => return None,
            packed if packed.len() == 8 && numbers.is_empty() => {
                numbers = vec![&packed[..4], &packed[4..6], &packed[6..]]
            }
            digits => numbers.push(digits),
        }
    }
    let is_year = |digits: &str| digits.len() >= 4;
    let (year, month, day) = match (&numbers[..], named_month) {
        ([year, month, day], None) | ([month, day, year], None) if is_year(year) => (year, month.parse().ok()?, day),
        ([year, day], Some(month)) | ([day, year], Some(month)) if is_year(year) => (year, month, day),
        _ => return None,
    };
    Some([year.parse().ok()?, month, day.parse().ok()?])
}

fn time(scanner: &mut Scanner) -> Option<i64> {
    let first = scanner.digits();
    let (hour, minute, second) = match (first.len(), scanner.eat(":")) {
        (6, false) => (&first[..2], &first[2..4], Some(&first[4..])),
        (_, true) => (first, scanner.digits(), scanner.eat(":").then(|| scanner.digits())),
        _ => return None,
    };
    let mut micros = second.map_or(Some(0), |second| second.parse::<u8>().ok()).map(i64::from)? * SECOND;
    if second.is_some() && scanner.eat(".") {
        micros += (format!("0.{}0", scanner.digits()).parse::<f64>().ok()? * SECOND as f64).round_ties_even() as i64;
    }
    calendar::make_time(hour.parse().ok()?, minute.parse().ok()?, micros).ok()
}

/// `+02`, `-0330` or `+05:30`.
fn offset(text: &str) -> Option<Zone> {
    let digits = text.get(1..).filter(|digits| digits.is_ascii())?;
    let parts: Vec<&str> = match digits.len() {
        3 | 4 if !digits.contains(':') => vec![&digits[..digits.len() - 2], &digits[digits.len() - 2..]],
        _ => digits.splitn(3, ':').collect(),
    };
    let micros = parts.iter().zip([(HOUR, 16), (MINUTE, 60), (SECOND, 60)]).map(|(count, (unit, limit))| {
        count.parse::<u8>().ok().filter(|count| *count < limit).map(|count| i64::from(count) * unit)
    });
    let east = micros.sum::<Option<i64>>()?;
    Some(Zone::Fixed(if text.starts_with('-') { -east } else { east }))
}
