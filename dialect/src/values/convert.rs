//! One value into another type: what a cast does to each row, and what checks a function's result.

use bigdecimal::{BigDecimal, ToPrimitive};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::error::DataFusionError;

use super::calendar::{self, DAY};
use super::interval::Interval;
use super::text::{parse_hex, parse_list};
use super::time_text::{Unit, Written};
use super::zone::Zone;
use super::{Value, decimal, json};
use crate::types::{MAX_DIGITS, NUMERIC_PLACES, Type};

/// The significant digits that a `REAL` and a `DOUBLE` are good for.
const REAL_DIGITS: usize = 6;
const DOUBLE_DIGITS: usize = 15;
const MAX_QUOTED_CHARACTERS: usize = 60;

pub fn convert<'a>(value: Value<'a>, to: &Type) -> Result<Value<'a>> {
    Ok(match (value, to) {
        (Value::Null, _) => Value::Null,
        (Value::Text(text) | Value::Json(text), Type::Text | Type::Unknown) => Value::Text(text),
        (Value::Boolean(value), Type::Text) => value.to_string().into(),
        (value, Type::Text) => value.printed()?.into_owned().into(),
        (Value::Text(text), Type::Json | Type::Jsonb) => convert(Value::json(json::checked(text)?), to)?,
        (Value::Text(text), _) => convert(parse(&text, to).ok_or_else(|| unreadable(&text, to))?, to)?,
        (json @ Value::Json(_), Type::Json) => json,
        (Value::Json(text), Type::Jsonb) => Value::json(json::normalised(&text)?),
        (Value::Json(text), _) => match json::parse(&text)? {
            json::Node::Number(digits) if to.is_number() => convert(json::number(digits)?.into(), to)?,
            json::Node::Boolean(value) if *to == Type::Boolean => value.into(),
            node => return exec_err!("a JSON {} cannot be cast to {to}; take its text with ->> first", node.name()),
        },
        (Value::Int(number), Type::Boolean) => (number != 0).into(),
        (Value::Boolean(value), _) if to.is_number() => convert(i64::from(value).into(), to)?,
        (value, _) if to.is_number() => number(value, to)?,
        (value, Type::Date) => Value::Date(calendar::checked_days(match value {
            Value::Date(days) => days,
            moment => moment.local().div_euclid(DAY),
        })?),
        (time @ Value::Time(_), Type::Time) => time,
        (Value::Interval(interval), Type::Time) => Value::Time(interval.micros.rem_euclid(DAY)),
        (value, Type::Time) => Value::Time(value.local().rem_euclid(DAY)),
        (value, Type::Timestamp) => Value::Timestamp(calendar::checked(value.local())?),
        (Value::Zoned(micros, _) | Value::Instant(micros), Type::Instant | Type::Zoned(..)) => {
            Value::Instant(calendar::checked(micros)?)
        }
        (value, Type::Instant) => Value::Instant(calendar::checked(value.local())?),
        (value, Type::Zoned(zone, _)) => {
            Value::Instant(Zone::of_type(zone)?.instant(calendar::checked(value.local())?))
        }
        (value, Type::Interval) => Interval::default().plus(value.interval())?.into(),
        (Value::List(items), Type::List(kind)) => {
            Value::List(items.into_iter().map(|item| convert(item, kind)).collect::<Result<_>>()?)
        }
        (Value::Record(values), Type::Record(fields)) => {
            let members = values.into_iter().zip(fields);
            Value::Record(
                members.map(|((name, value), (_, kind))| Ok((name, convert(value, kind)?))).collect::<Result<_>>()?,
            )
        }
        (value, _) => value,
    })
}

fn unreadable(text: &str, to: &Type) -> DataFusionError {
    let example = match to {
        Type::Date => ", such as '2025-03-14'",
        Type::Time => ", such as '09:30'",
        Type::Interval => ", such as '1 day 2 hours'",
        Type::List(_) => ", such as '{1,2}'",
        _ if to.is_moment() => ", such as '2025-03-14 09:30' or now()",
        _ => "",
    };
    let shown: String = text.chars().take(MAX_QUOTED_CHARACTERS).collect();
    exec_datafusion_err!("'{shown}' is not a value of type {to}{example}")
}

fn parse(text: &str, to: &Type) -> Option<Value<'static>> {
    let bare = text.trim();
    Some(match to {
        Type::Boolean => {
            let word = bare.to_ascii_lowercase();
            let is_one_of = |words: [&str; 4]| word != "o" && words.iter().any(|known| known.starts_with(&word));
            match (is_one_of(["true", "yes", "on", "1"]), is_one_of(["false", "no", "off", "0"])) {
                (truth, falsity) if truth != falsity => truth.into(),
                _ => return None,
            }
        }
        _ if to.is_integer() => bare.parse::<i64>().ok()?.into(),
        _ if to.is_numeric() => decimal::parse(bare)?.into(),
        _ if to.is_float() => {
            let number = if *to == Type::Real { bare.parse::<f32>().ok()?.into() } else { bare.parse::<f64>().ok()? };
            let digits = bare.split(['e', 'E']).next()?;
            let is_lost =
                (number == 0.0 || number.is_infinite()) && digits.contains(|digit| ('1'..='9').contains(&digit));
            Value::Double(Some(number).filter(|_| !is_lost)?)
        }
        Type::Bytes => match text.strip_prefix("\\x") {
            Some(digits) => parse_hex(digits)?.into(),
            None => (!text.contains('\\')).then(|| text.as_bytes().to_vec())?.into(),
        },
        Type::Date => Value::Date(Written::parse(bare)?.midnight? / DAY),
        Type::Time => Value::Time(Written::parse(bare)?.time?),
        Type::Timestamp => Value::Timestamp(Written::parse(bare)?.local()?),
        Type::Instant | Type::Zoned(..) => {
            let written = Written::parse(bare)?;
            let local = written.local()?;
            written.zone.map_or(Value::Timestamp(local), |zone| Value::Instant(zone.instant(local)))
        }
        Type::Interval => Interval::parse(bare, Unit::Second)?.into(),
        Type::List(item) => parse_list(bare).filter(|list| {
            list.items().iter().all(|inner| inner.is_null() || matches!(inner, Value::List(_)) == item.item().is_some())
        })?,
        _ => return None,
    })
}

fn number<'a>(value: Value<'a>, to: &Type) -> Result<Value<'a>> {
    let too_large =
        || exec_datafusion_err!("overflow: {} is out of range for {to}", value.printed().unwrap_or_default());
    let exact = || -> Result<BigDecimal> {
        match &value {
            Value::Real(number) => decimal::of_float((*number).into(), REAL_DIGITS),
            Value::Double(number) => decimal::of_float(*number, DOUBLE_DIGITS),
            other => Ok(other.decimal().into_owned()),
        }
    };
    let fixed = |before: u8, places: i8| {
        let number = decimal::round(&exact()?, places.into());
        if decimal::magnitude(&number) <= before.into() { Ok(number.into()) } else { Err(too_large()) }
    };
    match to {
        Type::Double => Ok(value.double().into()),
        Type::Real => {
            let wide = value.double();
            let narrow = value.double() as f32;
            let is_lost = narrow.is_infinite() != wide.is_infinite() || (narrow == 0.0) != (wide == 0.0);
            if is_lost { Err(too_large()) } else { Ok(Value::Real(narrow)) }
        }
        Type::Approximate => Ok(exact()?.into()),
        Type::Numeric => fixed(MAX_DIGITS, NUMERIC_PLACES),
        Type::Decimal(precision, scale) => fixed(precision.saturating_sub(*scale as u8), *scale),
        _ => {
            let whole = match &value {
                Value::Int(number) => Some(*number),
                Value::Decimal(number) => decimal::units(number, 0).to_i64(),
                float => float.double().round_ties_even().to_i64(),
            };
            let fits = |whole: &i64| match to {
                Type::SmallInt => i16::try_from(*whole).is_ok(),
                Type::Int => i32::try_from(*whole).is_ok(),
                _ => true,
            };
            whole.filter(fits).map(Value::Int).ok_or_else(too_large)
        }
    }
}
