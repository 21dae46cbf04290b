//! Intervals. Months, days and time are apart, and compare as if a month had 30 days and a day 24 hours.

use std::fmt;

use arrow::datatypes::IntervalMonthDayNano;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::error::DataFusionError;

use super::calendar::{DAY, SECOND};
use super::time_text::clock;
use crate::errors::division_by_zero;

const MONTH_DAYS: i64 = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

fn too_long() -> DataFusionError {
    exec_datafusion_err!("the interval is out of range: its hours may come to 292 years, so give a longer one in days")
}

impl Interval {
    pub fn of_micros(micros: i64) -> Self {
        Self { months: 0, days: 0, micros }
    }

    /// Fails if Arrow, which counts nanoseconds, cannot hold it.
    pub fn new(months: i128, days: i128, micros: i128) -> Result<Self> {
        let nanos = micros.checked_mul(1_000).and_then(|nanos| i64::try_from(nanos).ok());
        match (months.try_into(), days.try_into(), nanos) {
            (Ok(months), Ok(days), Some(nanos)) => Ok(Self { months, days, micros: nanos / 1_000 }),
            _ => Err(too_long()),
        }
    }

    pub fn parts(self) -> [i128; 3] {
        [self.months.into(), self.days.into(), self.micros.into()]
    }

    /// Its length in microseconds, by which it is compared.
    pub fn span(self) -> i128 {
        let [months, days, micros] = self.parts();
        (months * i128::from(MONTH_DAYS) + days) * i128::from(DAY) + micros
    }

    pub fn plus(self, other: Self) -> Result<Self> {
        let [months, days, micros] = std::array::from_fn(|part| self.parts()[part] + other.parts()[part]);
        Self::new(months, days, micros)
    }

    pub fn negated(self) -> Result<Self> {
        let [months, days, micros] = self.parts();
        Self::new(-months, -days, -micros)
    }

    pub fn times(self, factor: f64) -> Result<Self> {
        Self::of_fractions(self.parts().map(|part| part as f64 * factor))
    }

    pub fn divided(self, divisor: f64) -> Result<Self> {
        if divisor == 0.0 {
            return Err(division_by_zero());
        }
        Self::of_fractions(self.parts().map(|part| part as f64 / divisor))
    }

    /// A fraction of a month becomes days, and a fraction of a day becomes time.
    pub fn of_fractions([months, days, micros]: [f64; 3]) -> Result<Self> {
        if !(months + days + micros).is_finite() {
            return Err(too_long());
        }
        let to_six_places = |number: f64| (number * 1e6).round_ties_even() / 1e6;
        let day_seconds = (DAY / SECOND) as f64;
        let more_days = to_six_places(months.fract() * MONTH_DAYS as f64);
        let seconds = to_six_places((days.fract() + more_days - more_days.trunc()) * day_seconds);
        let days = days.trunc() + more_days.trunc() + (seconds / day_seconds).trunc();
        let micros = micros + seconds % day_seconds * SECOND as f64;
        Self::new(months as i128, days as i128, micros.round_ties_even() as i128)
    }

    /// With every 24 hours as a day.
    pub fn justify_hours(self) -> Result<Self> {
        let micros = i128::from(self.days) * i128::from(DAY) + i128::from(self.micros);
        Self::new(self.months.into(), micros / i128::from(DAY), micros % i128::from(DAY))
    }

    /// With every 30 days as a month.
    pub fn justify_days(self) -> Result<Self> {
        let days = i64::from(self.months) * MONTH_DAYS + i64::from(self.days);
        Self::new((days / MONTH_DAYS).into(), (days % MONTH_DAYS).into(), self.micros.into())
    }

    pub fn justify(self) -> Result<Self> {
        let days = self.span() / i128::from(DAY);
        let month = i128::from(MONTH_DAYS);
        Self::new(days / month, days % month, self.span() % i128::from(DAY))
    }
}

impl From<IntervalMonthDayNano> for Interval {
    fn from(held: IntervalMonthDayNano) -> Self {
        Self { months: held.months, days: held.days, micros: held.nanoseconds / 1_000 }
    }
}

impl From<Interval> for IntervalMonthDayNano {
    fn from(interval: Interval) -> Self {
        Self::new(interval.months, interval.days, interval.micros.saturating_mul(1_000))
    }
}

/// As in `1 year 2 mons -3 days +04:05:06`.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = Vec::new();
        let mut follows_minus = false;
        let counts = [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")];
        for (count, unit) in counts.into_iter().filter(|(count, _)| *count != 0) {
            let sign = if follows_minus && count > 0 { "+" } else { "" };
            words.push(format!("{sign}{count} {unit}{}", if count == 1 { "" } else { "s" }));
            follows_minus = count < 0;
        }
        if self.micros != 0 || words.is_empty() {
            let sign = match self.micros {
                ..0 => "-",
                _ if follows_minus => "+",
                _ => "",
            };
            words.push(format!("{sign}{}", clock(self.micros.abs())));
        }
        f.write_str(&words.join(" "))
    }
}
