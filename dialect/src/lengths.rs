//! The constant lengths of time that windows, sessions and funnels take.

use datafusion::common::{Result, plan_datafusion_err, plan_err};

use crate::typed::Typed;
use crate::types::Type;
use crate::values::Value;
use crate::values::calendar::DAY;
use crate::values::interval::Interval;

const MAX_YEARS: i64 = 1_000;

/// It may be zero or negative. `what` names it in a message.
pub fn constant(given: Typed, what: &str) -> Result<Interval> {
    let given = given.beside(&Type::Interval)?.folded();
    let is_interval = given.kind == Type::Interval;
    let length = given.with_value(|value| value.known().map(Value::interval)).filter(|_| is_interval);
    let length =
        length.ok_or_else(|| plan_datafusion_err!("{what} must be a constant such as INTERVAL '10 seconds'"))?;
    match length.span().abs() <= i128::from(MAX_YEARS * 366 * DAY) {
        true => Ok(length),
        false => plan_err!("{what} is past the limit of {MAX_YEARS} years"),
    }
}

/// In microseconds, with 24 hours to a day.
pub fn micros(length: Interval, what: &str) -> Result<i64> {
    match length.months {
        0 => Ok(length.span() as i64),
        _ => plan_err!("{what} cannot be in months or years, whose lengths vary; write it in days"),
    }
}

/// One that must be longer than zero, in microseconds.
pub fn elapsed(given: Typed, what: &str) -> Result<i64> {
    match micros(constant(given, what)?, what)? {
        length @ 1.. => Ok(length),
        _ => plan_err!("{what} must be longer than zero"),
    }
}
