//! Time zones.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use chrono::{Datelike, NaiveDate, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};
use datafusion::common::{Result, exec_datafusion_err};

use super::calendar::{self, DAY, HOUR, MINUTE, SECOND};

/// The time zone database lists changes of the clock up to this year, and its rules go on after it.
const LAST_LISTED_YEAR: i32 = 2099;

/// In PostgreSQL these are fixed offsets, also where a zone has the same name.
const ABBREVIATIONS: [(&str, i64); 24] = [
    ("utc", 0),
    ("gmt", 0),
    ("z", 0),
    ("wet", 0),
    ("bst", 1),
    ("cet", 1),
    ("met", 1),
    ("cest", 2),
    ("eet", 2),
    ("eest", 3),
    ("msk", 3),
    ("jst", 9),
    ("kst", 9),
    ("aest", 10),
    ("aedt", 11),
    ("edt", -4),
    ("est", -5),
    ("cdt", -5),
    ("cst", -6),
    ("mdt", -6),
    ("mst", -7),
    ("pdt", -7),
    ("pst", -8),
    ("hst", -10),
];

static BY_NAME: LazyLock<HashMap<String, Zone>> = LazyLock::new(|| {
    let named = TZ_VARIANTS.iter().map(|zone| (zone.name().to_ascii_lowercase(), Zone::Named(*zone)));
    named.chain(ABBREVIATIONS.map(|(name, hours)| (name.to_owned(), Zone::Fixed(hours * HOUR)))).collect()
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone {
    Named(Tz),
    /// How far east of Greenwich, in microseconds.
    Fixed(i64),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    pub fn named(name: &str) -> Result<Self> {
        let offset = name.trim_start_matches(|letter: char| letter.is_ascii_alphabetic());
        match BY_NAME.get(&name.to_ascii_lowercase()) {
            Some(zone) => Ok(*zone),
            None if ["+00", "+00:00"].contains(&name) => Ok(Self::UTC),
            None if offset.starts_with(['+', '-']) => Err(exec_datafusion_err!(
                "the time zone '{name}' is ambiguous, since PostgreSQL counts such offsets westward and ISO 8601 \
                 eastward; name a place such as 'Europe/Oslo', or write INTERVAL '2 hours' for two hours east"
            )),
            None => Err(exec_datafusion_err!("'{name}' is not a time zone such as 'Europe/London'")),
        }
    }

    /// As an Arrow type names it.
    pub fn type_name(self) -> Arc<str> {
        match self {
            Self::Named(zone) => zone.name().into(),
            Self::Fixed(east) => {
                let sign = if east < 0 { '-' } else { '+' };
                format!("{sign}{:02}:{:02}", east.abs() / HOUR, east.abs() % HOUR / MINUTE).into()
            }
        }
    }

    pub fn of_type(name: &str) -> Result<Self> {
        let fixed =
            || Some(Self::Fixed(i64::from(name.parse::<chrono::FixedOffset>().ok()?.local_minus_utc()) * SECOND));
        name.parse().ok().map(Self::Named).or_else(fixed).map_or_else(|| Self::named(name), Ok)
    }

    /// How far the clock is ahead of UTC at an instant.
    pub fn offset(self, instant: i64) -> i64 {
        match self {
            Self::Fixed(east) => east,
            Self::Named(zone) => {
                let moment = calendar::moment(instant).unwrap_or_default();
                let listed = moment.with_year(listed_year(moment.date())).unwrap_or(moment);
                i64::from(zone.offset_from_utc_datetime(&listed).fix().local_minus_utc()) * SECOND
            }
        }
    }

    /// Whether the time zone database has the clock right at an instant, and so its abbreviation too.
    pub fn is_listed_at(self, instant: i64) -> bool {
        let (Self::Named(zone), Ok(moment)) = (self, calendar::moment(instant)) else { return false };
        let listed = || i64::from(zone.offset_from_utc_datetime(&moment).fix().local_minus_utc()) * SECOND;
        moment.year() <= LAST_LISTED_YEAR || listed() == self.offset(instant)
    }

    pub fn local(self, instant: i64) -> i64 {
        instant + self.offset(instant)
    }

    /// A reading that comes twice means the second time, and one that is skipped is taken on the clock from before.
    pub fn instant(self, local: i64) -> i64 {
        let after = self.offset(local + DAY);
        local - if self.offset(local - after) == after { after } else { self.offset(local - DAY) }
    }
}

/// The date's year, or else a listed one with the same calendar.
fn listed_year(date: NaiveDate) -> i32 {
    let is_alike = |year: &i32| {
        date.with_year(*year)
            .is_some_and(|other| (other.weekday(), other.leap_year()) == (date.weekday(), date.leap_year()))
    };
    match date.year() {
        year @ ..=LAST_LISTED_YEAR => year,
        year => (LAST_LISTED_YEAR - 28..=LAST_LISTED_YEAR).find(is_alike).unwrap_or(year),
    }
}
