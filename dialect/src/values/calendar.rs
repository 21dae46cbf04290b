//! The Gregorian calendar, on microseconds and days since 1970.

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::error::DataFusionError;

use super::interval::Interval;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// The Julian day of 1 January 1970.
pub const JULIAN_EPOCH: i64 = 2_440_588;
/// From 4713 BC, as in PostgreSQL, to well within what can be printed.
const DAYS: std::ops::Range<i64> = -JULIAN_EPOCH..90_000_000;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

pub fn out_of_range() -> DataFusionError {
    exec_datafusion_err!("the date or time is out of range")
}

pub fn checked_days(days: i64) -> Result<i64> {
    if DAYS.contains(&days) { Ok(days) } else { Err(out_of_range()) }
}

pub fn checked(micros: i64) -> Result<i64> {
    checked_days(micros.div_euclid(DAY)).map(|_| micros)
}

pub fn moment(micros: i64) -> Result<NaiveDateTime> {
    Ok(DateTime::from_timestamp_micros(micros).ok_or_else(out_of_range)?.naive_utc())
}

pub fn date(micros: i64) -> Result<NaiveDate> {
    NaiveDate::from_epoch_days(micros.div_euclid(DAY) as i32).ok_or_else(out_of_range)
}

pub fn midnight(date: NaiveDate) -> i64 {
    i64::from(date.to_epoch_days()) * DAY
}

/// Year 0 is 1 BC.
pub fn make_date(year: i64, month: i64, day: i64) -> Result<NaiveDate> {
    let made = || NaiveDate::from_ymd_opt(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?);
    made().ok_or_else(|| exec_datafusion_err!("there is no date {year:04}-{month:02}-{day:02}"))
}

/// `24:00` and a leap second count as what follows them.
pub fn make_time(hour: i64, minute: i64, micros: i64) -> Result<i64> {
    let fits = (0..=24).contains(&hour) && (0..60).contains(&minute) && (0..=MINUTE).contains(&micros);
    let time = fits.then(|| hour * HOUR + minute * MINUTE + micros).filter(|time| *time <= DAY);
    time.ok_or_else(|| exec_datafusion_err!("there is no time {hour:02}:{minute:02}:{:02}", micros / SECOND))
}

/// Months come first, and keep the day of the month where that month has it.
pub fn add(micros: i64, interval: Interval) -> Result<i64> {
    let months = Months::new(interval.months.unsigned_abs());
    let moved = match interval.months {
        0 => Some(micros),
        1.. => moment(micros)?.checked_add_months(months).map(|moved| moved.and_utc().timestamp_micros()),
        _ => moment(micros)?.checked_sub_months(months).map(|moved| moved.and_utc().timestamp_micros()),
    };
    let sum = || moved?.checked_add(i64::from(interval.days).checked_mul(DAY)?)?.checked_add(interval.micros);
    sum().ok_or_else(out_of_range)
}

/// In days and a time, with no months.
pub fn difference(later: i64, earlier: i64) -> Interval {
    Interval { months: 0, days: ((later - earlier) / DAY) as i32, micros: (later - earlier) % DAY }
}

/// In years, months and days, as a person's age is told.
pub fn age(later: i64, earlier: i64) -> Result<Interval> {
    if later < earlier {
        return age(earlier, later)?.negated();
    }
    let to = date(later)?;
    let from = date(earlier)?;
    let micros = later.rem_euclid(DAY) - earlier.rem_euclid(DAY);
    let mut days = to.day() as i32 - from.day() as i32 - i32::from(micros < 0);
    let mut months = (to.year() - from.year()) * 12 + to.month() as i32 - from.month() as i32;
    if days < 0 {
        days += i32::from(from.num_days_in_month());
        months -= 1;
    }
    Ok(Interval { months, days, micros: micros.rem_euclid(DAY) })
}
