//! Operators and functions on dates, times and intervals.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::try_binary;
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use bigdecimal::BigDecimal;
use chrono::Datelike;
use datafusion::common::{Result, ScalarValue, exec_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::ColumnarValue;

use super::arithmetic::map_column;
use super::overloads::{Overload, strict};
use super::{Body, call, no_match};
use crate::typed::Typed;
use crate::types::{Beside, Type};
use crate::values::calendar::{self, DAY, HOUR, JULIAN_EPOCH, MINUTE, SECOND, add, out_of_range};
use crate::values::interval::Interval;
use crate::values::time_text::Unit;
use crate::values::zone::Zone;
use crate::values::{Value, decimal};

/// Monday 3 January 2000, from which weeks and `time_bucket` count.
pub const A_MONDAY: i64 = 10_959 * DAY;

#[rustfmt::skip]
pub fn overloads() -> Vec<Overload> {
    vec![
        strict("+(date, int) -> date", |a| Ok(Value::Date(a[0].int().saturating_add(a[1].int())))),
        strict("+(int, date) -> date", |a| Ok(Value::Date(a[0].int().saturating_add(a[1].int())))),
        strict("-(date, int) -> date", |a| Ok(Value::Date(a[0].int().saturating_sub(a[1].int())))),
        strict("-(date, date) -> int", |a| Ok((a[0].int() - a[1].int()).into())),
        strict("+(date, interval) -> timestamp", |a| moved(&a[0], a[1].interval())),
        strict("+(interval, date) -> timestamp", |a| moved(&a[1], a[0].interval())),
        strict("-(date, interval) -> timestamp", |a| moved(&a[0], a[1].interval().negated()?)),
        strict("+(moment, interval) -> moment", |a| moved(&a[0], a[1].interval())),
        strict("+(interval, moment) -> moment", |a| moved(&a[1], a[0].interval())),
        strict("-(moment, interval) -> moment", |a| moved(&a[0], a[1].interval().negated()?)),
        strict("-(moment, moment) -> interval", |a| Ok(calendar::difference(a[0].local(), a[1].local()).into())),
        strict("+(time, interval) -> time", |a| Ok(Value::Time((a[0].int() + a[1].interval().micros).rem_euclid(DAY)))),
        strict("+(interval, time) -> time", |a| Ok(Value::Time((a[1].int() + a[0].interval().micros).rem_euclid(DAY)))),
        strict("-(time, interval) -> time", |a| Ok(Value::Time((a[0].int() - a[1].interval().micros).rem_euclid(DAY)))),
        strict("-(time, time) -> interval", |a| Ok(Interval::of_micros(a[0].int() - a[1].int()).into())),
        strict("+(interval, interval) -> interval", |a| Ok(a[0].interval().plus(a[1].interval())?.into())),
        strict("-(interval, interval) -> interval", |a| Ok(a[0].interval().plus(a[1].interval().negated()?)?.into())),
        strict("-(interval) -> interval", |a| Ok(a[0].interval().negated()?.into())),
        strict("*(interval, double) -> interval", |a| Ok(a[0].interval().times(a[1].double())?.into())),
        strict("*(double, interval) -> interval", |a| Ok(a[1].interval().times(a[0].double())?.into())),
        strict("/(interval, double) -> interval", |a| Ok(a[0].interval().divided(a[1].double())?.into())),
        strict("age(moment, moment) -> interval", |a| Ok(calendar::age(a[0].local(), a[1].local())?.into())),
        strict("justify_days(interval) -> interval", |a| Ok(a[0].interval().justify_days()?.into())),
        strict("justify_hours(interval) -> interval", |a| Ok(a[0].interval().justify_hours()?.into())),
        strict("justify_interval(interval) -> interval", |a| Ok(a[0].interval().justify()?.into())),
        strict("isfinite(moment) -> bool", |_| Ok(true.into())),
        strict("isfinite(interval) -> bool", |_| Ok(true.into())),
        strict("date_part datepart(text, moment) -> double", |a| part(a[0].text(), &a[1])),
        strict("date_part datepart(text, time) -> double", |a| part(a[0].text(), &a[1])),
        strict("date_part datepart(text, interval) -> double", |a| part(a[0].text(), &a[1])),
        strict("date_trunc datetrunc(text, moment) -> moment", |a| truncated(Unit::named(a[0].text())?, &a[1])),
        strict("date_trunc(text, timestamptz, text) -> timestamptz", truncated_in_zone),
        strict("date_trunc datetrunc(text, interval) -> interval", |a| {
            truncated_interval(Unit::named(a[0].text())?, a[1].interval())
        }),
        strict("date_bin(interval, moment, timestamptz?) -> moment", |a| binned(a, 0).map(Value::Instant)),
        strict("time_bucket(interval, date) -> date", |a| bucket(a).map(Value::Timestamp)),
        strict("time_bucket(interval, moment, moment?) -> moment", |a| bucket(a).map(Value::Timestamp)),
        strict("time_bucket(interval, timestamptz, text) -> timestamptz", bucket_in_zone),
        strict("time_bucket(int, int) -> bigint", bucket_of_integer),
        strict("date_diff datediff(text, moment, moment) -> bigint", boundaries_between),
        strict("timezone(text, timestamp) -> timestamptz", |a| {
            Ok(Value::Instant(Zone::named(a[0].text())?.instant(a[1].int())))
        }),
        strict("timezone(text, timestamptz) -> timestamp", |a| {
            Ok(Value::Timestamp(Zone::named(a[0].text())?.local(a[1].int())))
        }),
        strict("timezone(interval, timestamp) -> timestamptz", |a| Ok(Value::Instant(a[1].int() - offset(&a[0])?))),
        strict("timezone(interval, timestamptz) -> timestamp", |a| Ok(Value::Timestamp(a[1].int() + offset(&a[0])?))),
        strict("to_local_time(moment) -> timestamp", |a| Ok(Value::Timestamp(a[0].local()))),
        strict("to_timestamp(double) -> timestamptz", |a| from_unix(a[0].double())),
        strict("to_timestamp(timestamptz) -> timestamptz", |a| Ok(a[0].clone())),
        strict("to_timestamp(text) -> timestamptz", |a| Ok(a[0].clone())),
        strict("to_date(text) -> date", |a| Ok(a[0].clone())),
        strict("make_date(year: int, month: int, day: int) -> date", |a| made_date(a).map(Value::Timestamp)),
        strict("make_time(hour: int, min: int, sec: double) -> time", |a| made_time(a).map(Value::Time)),
        strict("make_timestamp(int, int, int, int, int, double) -> timestamp", |a| {
            Ok(Value::Timestamp(made_date(a)? + made_time(&a[3..])?))
        }),
        strict("make_timestamptz(int, int, int, int, int, double, text?) -> timestamptz", made_instant),
        strict(
            "make_interval(years: int?, months: int?, weeks: int?, days: int?, hours: int?, mins: int?, \
             secs: double?) -> interval",
            made_interval,
        ),
    ]
}

/// `value AT TIME ZONE zone`.
pub fn at_time_zone(value: Typed, zone: Typed) -> Result<Typed> {
    let named =
        zone.as_text().map(Zone::named).transpose().map_err(|error| plan_datafusion_err!("{}", error.message()))?;
    match (&value.kind, named) {
        (Type::Instant | Type::Date | Type::Unknown | Type::Text, Some(zone)) => {
            let kind = if zone == Zone::UTC { Type::Timestamp } else { Type::Zoned(zone.type_name(), Beside::Clock) };
            value.cast(&Type::Instant)?.cast(&kind)
        }
        _ => call("timezone", vec![zone, value]),
    }
}

/// The unit in the first argument, if it is a constant. A wrong one is refused before there are rows.
pub fn constant_unit(arguments: &[Typed]) -> Result<Option<Unit>> {
    let unit = arguments.first().and_then(Typed::as_text).map(Unit::named);
    unit.transpose().map_err(|error| plan_datafusion_err!("{}", error.message()))
}

/// `extract(unit FROM value)`, which is exact where `date_part` is a float.
pub fn extract(name: &str, value: Typed) -> Result<Typed> {
    let arguments = vec![Typed::text(name), value.by_clock()?];
    let unit = constant_unit(&arguments)?.unwrap_or(Unit::Epoch);
    let kind = match (unit, &arguments[1].kind) {
        (_, kind) if !kind.is_moment() && !matches!(kind, Type::Time | Type::Interval) => {
            return Err(no_match("extract", &arguments[1..]));
        }
        (_, Type::Date) if unit < Unit::Day => return plan_err!("a DATE has no {name}; cast it to TIMESTAMP"),
        (Unit::Epoch | Unit::Julian, Type::Date) => Type::Whole,
        (Unit::Epoch, _) => Type::Decimal(24, 6),
        (Unit::Second, _) => Type::Decimal(8, 6),
        (Unit::Millisecond, _) => Type::Decimal(8, 3),
        (Unit::Julian, _) => Type::Numeric,
        _ => Type::Whole,
    };
    Ok(Typed::apply("extract", arguments, kind, Body::Strict(|a| part(a[0].text(), &a[1]))))
}

/// Buckets of one length are most of what views group by, so they are worked out on whole columns.
pub fn date_trunc(mut arguments: Vec<Typed>) -> Result<Typed> {
    let unit = constant_unit(&arguments)?;
    match (unit.map(Unit::micros), arguments.get(1).map(|value| value.kind.clone())) {
        _ if let Some(unit) = unit.filter(|unit| *unit >= Unit::Epoch) => {
            plan_err!("'{}' is not a unit of date_trunc", unit.name())
        }
        (Some(Some(length)), Some(kind @ (Type::Instant | Type::Timestamp))) if arguments.len() == 2 => {
            arguments[0] = Typed::integer(length);
            Ok(Typed::apply("date_trunc", arguments, kind, Body::Columns(floor_column)))
        }
        _ => call("date_trunc", arguments),
    }
}

fn floor_column(a: &[ColumnarValue], kind: &Type) -> Result<ColumnarValue> {
    let ColumnarValue::Scalar(ScalarValue::Int64(Some(length))) = a[0] else {
        return exec_err!("a unit has no length");
    };
    map_column(a[1].clone(), |times| {
        let floor = |time: i64| time.wrapping_sub(time.wrapping_sub(A_MONDAY).rem_euclid(length));
        let floored = times.as_primitive::<TimestampMicrosecondType>().unary::<_, TimestampMicrosecondType>(floor);
        Ok(Arc::new(floored.with_data_type(kind.arrow())))
    })
}

/// The same for `date_bin`, as a length, the moments and an origin. `None` unless all the buckets are of one length.
pub fn even_bins(arguments: &[Typed]) -> Option<Typed> {
    let ([width, moment] | [width, moment, _]) = arguments else { return None };
    let is_plain = |given: &&Typed| matches!(given.kind, Type::Instant | Type::Timestamp);
    let width = Some(width).filter(|width| width.kind == Type::Interval)?;
    let width = width.with_value(|width| width.known().map(Value::interval)).filter(|width| width.months == 0)?;
    let length = i64::try_from(width.span()).ok().filter(|length| *length > 0)?;
    let origin = match arguments.get(2) {
        Some(origin) => Some(origin).filter(is_plain)?.with_value(|origin| origin.known().map(Value::int))?,
        None => 0,
    };
    let moment = Some(moment).filter(is_plain)?;
    let arguments = vec![Typed::integer(length), moment.clone(), Typed::integer(origin)];
    Some(Typed::apply("date_bin", arguments, moment.kind.clone(), Body::Columns(bin_column)))
}

fn bin_column(a: &[ColumnarValue], kind: &Type) -> Result<ColumnarValue> {
    let [
        ColumnarValue::Scalar(ScalarValue::Int64(Some(length))),
        times,
        ColumnarValue::Scalar(ScalarValue::Int64(Some(origin))),
    ] = a
    else {
        return exec_err!("a bucket has no length or no origin");
    };
    map_column(times.clone(), |times| {
        let start = |time: i64| calendar::checked(even_bin(*length, time, *origin)?);
        let starts =
            times.as_primitive::<TimestampMicrosecondType>().try_unary::<_, TimestampMicrosecondType, _>(start)?;
        Ok(Arc::new(starts.with_data_type(kind.arrow())))
    })
}

/// A moment plus some microseconds of elapsed time.
pub fn shifted(moment: Typed, micros: Typed) -> Typed {
    let body = Body::Columns(|a, kind| {
        let columns = ColumnarValue::values_to_arrays(a)?;
        let moments = columns[0].as_primitive::<TimestampMicrosecondType>();
        let add = |moment: i64, by: i64| Ok(calendar::checked(moment.saturating_add(by))?);
        let moved =
            try_binary::<_, _, _, TimestampMicrosecondType>(moments, columns[1].as_primitive::<Int64Type>(), add)?;
        Ok(ColumnarValue::Array(Arc::new(moved.with_data_type(kind.arrow()))))
    });
    let kind = moment.kind.clone();
    Typed::apply("shifted", vec![moment, micros], kind, body)
}

fn moved<'a>(moment: &Value, by: Interval) -> Result<Value<'a>> {
    add(moment.local(), by).map(Value::Timestamp)
}

fn offset(interval: &Value) -> Result<i64> {
    match interval.interval() {
        Interval { months: 0, days: 0, micros } => Ok(micros),
        _ => exec_err!("the offset of a time zone cannot have months or days"),
    }
}

fn from_unix<'a>(seconds: f64) -> Result<Value<'a>> {
    // PostgreSQL counts from the year 2000, which decides how a fraction is rounded.
    const MILLENNIUM: i64 = 10_957 * DAY;
    let micros = ((seconds - (MILLENNIUM / SECOND) as f64) * SECOND as f64).round_ties_even();
    if micros.is_nan() { Err(out_of_range()) } else { Ok(Value::Instant((micros as i64).saturating_add(MILLENNIUM))) }
}

fn micros_of(seconds: &Value) -> Result<i64> {
    let micros = (seconds.double() * SECOND as f64).round_ties_even();
    if micros.is_finite() { Ok(micros as i64) } else { Err(out_of_range()) }
}

fn made_date(a: &[Value]) -> Result<i64> {
    match a[0].int() {
        0 => exec_err!("there is no year 0"),
        year => calendar::make_date(year + i64::from(year < 0), a[1].int(), a[2].int()).map(calendar::midnight),
    }
}

fn made_time(a: &[Value]) -> Result<i64> {
    calendar::make_time(a[0].int(), a[1].int(), micros_of(&a[2])?)
}

fn made_instant<'a>(a: &[Value]) -> Result<Value<'a>> {
    let zone = a.get(6).map_or(Ok(Zone::UTC), |zone| Zone::named(zone.text()))?;
    Ok(Value::Instant(zone.instant(made_date(a)? + made_time(&a[3..])?)))
}

fn made_interval<'a>(a: &[Value]) -> Result<Value<'a>> {
    let [years, months, weeks, days, hours, minutes] =
        std::array::from_fn(|at| i128::from(a.get(at).map_or(0, Value::int)));
    let micros = (hours * 60 + minutes) * i128::from(MINUTE) + i128::from(a.get(6).map_or(Ok(0), micros_of)?);
    Ok(Interval::new(years * 12 + months, weeks * 7 + days, micros)?.into())
}

fn in_units<'a>(micros: i128, places: i64) -> Value<'a> {
    BigDecimal::new(micros.into(), places).into()
}

/// For a time of day, or the time in an interval.
fn part_of_time<'a>(unit: Unit, micros: i64) -> Option<Value<'a>> {
    Some(match unit {
        Unit::Microsecond => (micros % MINUTE).into(),
        Unit::Millisecond => in_units((micros % MINUTE).into(), 3),
        Unit::Second => in_units((micros % MINUTE).into(), 6),
        Unit::Minute => (micros % HOUR / MINUTE).into(),
        Unit::Hour => (micros / HOUR).into(),
        _ => return None,
    })
}

pub fn part<'a>(name: &str, value: &Value) -> Result<Value<'a>> {
    let unit = Unit::named(name)?;
    let found = match value {
        Value::Time(micros) if unit == Unit::Epoch => Some(in_units((*micros).into(), 6)),
        Value::Time(micros) => part_of_time(unit, *micros),
        Value::Interval(interval) => part_of_time(unit, interval.micros).or_else(|| part_of_interval(unit, *interval)),
        Value::Zoned(instant, _) if unit == Unit::Epoch => Some(in_units((*instant).into(), 6)),
        Value::Instant(_) if unit == Unit::Offset => Some(0.into()),
        moment => match part_of_time(unit, moment.local().rem_euclid(DAY)) {
            None => part_of_date(unit, moment.local())?,
            found => found,
        },
    };
    found.map_or_else(|| exec_err!("this value has no {name}"), Ok)
}

fn part_of_interval<'a>(unit: Unit, interval: Interval) -> Option<Value<'a>> {
    let months = i64::from(interval.months);
    Some(match unit {
        Unit::Day => interval.days.into(),
        Unit::Month => (months % 12).into(),
        Unit::Quarter => (months % 12 / 3 + 1).into(),
        // Here a year has 365.25 days, and not twelve months of 30.
        Unit::Epoch => in_units(interval.span() + i128::from(months / 12) * i128::from(5 * DAY + 6 * HOUR), 6),
        _ => (months / unit.months()?).into(),
    })
}

/// As years are told, with no year 0 and with the first century from 1 to 100.
pub fn counted_from_one(year: i32, length: i32) -> i32 {
    (year - 1).div_euclid(length) + i32::from(year > 0)
}

fn part_of_date<'a>(unit: Unit, micros: i64) -> Result<Option<Value<'a>>> {
    let date = calendar::date(micros)?;
    Ok(Some(match unit {
        Unit::Day => date.day().into(),
        Unit::Week => date.iso_week().week().into(),
        Unit::Month => date.month().into(),
        Unit::Quarter => date.quarter().into(),
        Unit::Year => counted_from_one(date.year(), 1).into(),
        Unit::Decade => date.year().div_euclid(10).into(),
        Unit::Century => counted_from_one(date.year(), 100).into(),
        Unit::Millennium => counted_from_one(date.year(), 1_000).into(),
        Unit::Epoch => in_units(micros.into(), 6),
        Unit::DayOfWeek => date.weekday().num_days_from_sunday().into(),
        Unit::IsoDayOfWeek => date.weekday().number_from_monday().into(),
        Unit::DayOfYear => date.ordinal().into(),
        Unit::IsoYear => counted_from_one(date.iso_week().year(), 1).into(),
        Unit::Julian => {
            let fraction = decimal::divide(&micros.rem_euclid(DAY).into(), &DAY.into())?;
            (fraction + BigDecimal::from(micros.div_euclid(DAY) + JULIAN_EPOCH)).into()
        }
        _ => return Ok(None),
    }))
}

/// Since the start of year 0.
fn month_number(micros: i64) -> Result<i64> {
    calendar::date(micros).map(|date| i64::from(date.year()) * 12 + i64::from(date.month0()))
}

fn month_start(number: i64) -> Result<i64> {
    calendar::make_date(number.div_euclid(12), number.rem_euclid(12) + 1, 1).map(calendar::midnight)
}

fn floor(unit: Unit, micros: i64) -> Result<i64> {
    match (unit.micros(), unit.months()) {
        (Some(length), _) => Ok(micros - (micros - A_MONDAY).rem_euclid(length)),
        (_, Some(length)) => {
            let month = month_number(micros)?;
            let first = if unit >= Unit::Century { 12 } else { 0 };
            month_start(month - (month - first).rem_euclid(length))
        }
        _ => exec_err!("'{}' is not a length of time", unit.name()),
    }
}

/// Within a day the offset is kept, so an hour that the clock repeats is a bucket of its own.
fn truncated<'a>(unit: Unit, moment: &Value) -> Result<Value<'a>> {
    let local = moment.local();
    let start = floor(unit, moment.local())?;
    Ok(match moment {
        Value::Zoned(instant, _) if unit < Unit::Day => Value::Instant(instant - (local - start)),
        Value::Zoned(_, zone) => Value::Instant(zone.instant(start)),
        _ => Value::Timestamp(start),
    })
}

fn truncated_in_zone<'a>(a: &[Value]) -> Result<Value<'a>> {
    truncated(Unit::named(a[0].text())?, &Value::Zoned(a[1].int(), Zone::named(a[2].text())?))
}

fn truncated_interval<'a>(unit: Unit, interval: Interval) -> Result<Value<'a>> {
    let Interval { months, days, micros } = interval;
    Ok(Value::Interval(match (unit.micros(), unit.months()) {
        (Some(DAY), _) => Interval { months, days, micros: 0 },
        (Some(length @ ..DAY), _) => Interval { months, days, micros: micros - micros % length },
        (_, Some(length)) => Interval { months: months - months % length as i32, days: 0, micros: 0 },
        _ => return exec_err!("an interval cannot be cut to a {}", unit.name()),
    }))
}

fn even_bin(length: i64, micros: i64, origin: i64) -> Result<i64> {
    micros.checked_sub((micros - origin).rem_euclid(length)).ok_or_else(out_of_range)
}

fn bin(width: Interval, micros: i64, origin: i64) -> Result<i64> {
    match (width, i64::try_from(width.span())) {
        (Interval { months: 0, .. }, Ok(length @ 1..)) => even_bin(length, micros, origin),
        (Interval { months: length @ 1.., days: 0, micros: 0 }, _) => {
            let months = month_number(micros)? - month_number(origin)?;
            let start = |months: i64| add(origin, Interval { months: months as i32, days: 0, micros: 0 });
            let whole = months - months.rem_euclid(length.into());
            if start(whole)? <= micros { start(whole) } else { start(whole - i64::from(length)) }
        }
        _ => exec_err!("a bucket must be longer than zero, and be either in months or in days and time"),
    }
}

/// It takes no notice of a zone.
fn binned(a: &[Value], default_origin: i64) -> Result<i64> {
    bin(a[0].interval(), a[1].int(), a.get(2).map_or(default_origin, Value::int))
}

/// On the local clock. Weeks start on Monday, and months count from January.
pub fn bucket(a: &[Value]) -> Result<i64> {
    let default_origin = if a[0].interval().months == 0 { A_MONDAY } else { A_MONDAY - 2 * DAY };
    bin(a[0].interval(), a[1].local(), a.get(2).map_or(default_origin, Value::local))
}

fn bucket_in_zone<'a>(a: &[Value]) -> Result<Value<'a>> {
    let zone = Zone::named(a[2].text())?;
    Ok(Value::Instant(zone.instant(bucket(&[a[0].clone(), Value::Zoned(a[1].int(), zone)])?)))
}

fn bucket_of_integer<'a>(a: &[Value]) -> Result<Value<'a>> {
    match a[0].int() {
        width @ 1.. => Ok(in_units(i128::from(a[1].int()) - i128::from(a[1].int().rem_euclid(width)), 0)),
        _ => exec_err!("a bucket must be wider than zero"),
    }
}

/// How many starts of the unit lie after the first moment, up to the second.
fn boundaries_between<'a>(a: &[Value]) -> Result<Value<'a>> {
    let unit = Unit::named(a[0].text())?;
    let from = floor(unit, a[1].local())?;
    let to = floor(unit, a[2].local())?;
    Ok(match unit.micros() {
        Some(length) => ((to - from) / length).into(),
        None => ((month_number(to)? - month_number(from)?) / unit.months().unwrap_or(1)).into(),
    })
}
