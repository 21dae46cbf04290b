//! The values of parameters, from the text and binary formats.

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use brackish_dialect::Type as SqlType;
use brackish_error::{Context, Result, bail, ensure, err};
use brackish_schemas::UTC;
use bytes::{Buf, Bytes};
use datafusion::common::ScalarValue;

use super::types::{Base, EPOCH_DAYS, EPOCH_MICROS, Type};
use super::wire::take_value;

const MAX_DIGITS: usize = 38;

pub fn null(kind: Type) -> Result<ScalarValue> {
    let item = if kind.base == Base::Numeric { DataType::Decimal128(1, 0) } else { kind.base.arrow() };
    Ok(ScalarValue::try_from(if kind.is_array { DataType::new_list(item, true) } else { item })?)
}

pub fn parameter(value: Option<Bytes>, kind: Type, is_binary: bool) -> Result<ScalarValue> {
    let item = Type { is_array: false, ..kind };
    let items = match (value, kind.is_array, is_binary) {
        (None, ..) => return null(kind),
        (Some(value), false, true) => return binary(value, kind.base),
        (Some(value), false, false) => return text(str::from_utf8(&value)?, kind.base),
        (Some(value), true, true) => binary_items(value)?,
        (Some(value), true, false) => text_items(str::from_utf8(&value)?)?,
    };
    let items = items.into_iter().map(|value| parameter(value, item, is_binary)).collect::<Result<Vec<_>>>()?;
    let scales =
        items.iter().filter_map(|item| if let ScalarValue::Decimal128(.., scale) = item { Some(*scale) } else { None });
    let common = scales.max().map_or(null(item)?.data_type(), |scale| DataType::Decimal128(MAX_DIGITS as u8, scale));
    let items = items.iter().map(|item| item.cast_to(&common)).collect::<Result<Vec<_>, _>>()?;
    Ok(ScalarValue::List(ScalarValue::new_list_nullable(&items, &common)))
}

fn binary_items(mut value: Bytes) -> Result<Vec<Option<Bytes>>> {
    let [dimensions, _has_nulls, _item] = [value.try_get_u32()?, value.try_get_u32()?, value.try_get_u32()?];
    ensure!(dimensions <= 1, Invalid, "an array may have one dimension");
    let [count, _first] = if dimensions == 0 { [0, 0] } else { [value.try_get_u32()?, value.try_get_u32()?] };
    (0..count).map(|_| take_value(&mut value).map_err(|fault| err!(Invalid, "{}", fault.message))).collect()
}

fn text_items(text: &str) -> Result<Vec<Option<Bytes>>> {
    let inner = text.trim().strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let mut rest = inner.context("write an array as in {1,2}")?.trim().chars().peekable();
    let mut items = Vec::new();
    while rest.peek().is_some() {
        while rest.next_if(|next| next.is_whitespace()).is_some() {}
        let is_quoted = rest.next_if_eq(&'"').is_some();
        let mut item = String::new();
        loop {
            match (rest.next(), is_quoted) {
                (Some('\\'), _) => item.extend(rest.next()),
                (Some('"'), true) | (Some(',') | None, false) => break,
                (Some('{'), false) => bail!(Invalid, "an array may have one dimension"),
                (Some(next), _) => item.push(next),
                (None, true) => bail!(Invalid, "a quote is not closed"),
            }
        }
        if is_quoted {
            ensure!(
                rest.find(|next| !next.is_whitespace()).is_none_or(|next| next == ','),
                Invalid,
                "a comma is missing"
            );
        }
        let item = if is_quoted { item.as_str() } else { item.trim_end() };
        items.push((is_quoted || !item.eq_ignore_ascii_case("null")).then(|| item.to_owned().into()));
    }
    Ok(items)
}

fn binary(mut value: Bytes, base: Base) -> Result<ScalarValue> {
    let time = |micros: i64| micros.checked_add(EPOCH_MICROS).context("it is out of range").map(Some);
    let decoded = match base {
        Base::Bytea => return Ok(ScalarValue::Binary(Some(value.to_vec()))),
        Base::Text => return Ok(str::from_utf8(&value)?.into()),
        Base::Bool => (value.try_get_u8()? != 0).into(),
        Base::Int2 | Base::Int4 | Base::Int8 => value.try_get_int(value.len().clamp(2, 8))?.into(),
        Base::Float4 => value.try_get_f32()?.into(),
        Base::Float8 => value.try_get_f64()?.into(),
        Base::Date => ScalarValue::Date32(Some(value.try_get_i32()?.saturating_add(EPOCH_DAYS))),
        Base::Time => ScalarValue::Time64Microsecond(Some(value.try_get_i64()?)),
        Base::Timestamp => ScalarValue::TimestampMicrosecond(time(value.try_get_i64()?)?, None),
        Base::Timestamptz => ScalarValue::TimestampMicrosecond(time(value.try_get_i64()?)?, Some(UTC.into())),
        Base::Interval => {
            let nanos = value.try_get_i64()?.checked_mul(1_000).context("it is out of range")?;
            let days = value.try_get_i32()?;
            let months = value.try_get_i32()?;
            ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(months, days, nanos)))
        }
        Base::Numeric => {
            let [count, weight, sign, _scale] = [(); 4].map(|()| value.try_get_i16());
            let count = i32::from(count?);
            let weight = i32::from(weight?);
            let sign = match sign? {
                0 => "",
                0x4000 => "-",
                _ => bail!(Invalid, "it is not finite"),
            };
            let digits = (0..count).map(|_| Ok(format!("{:04}", value.try_get_u16()?))).collect::<Result<String>>()?;
            numeric(&format!("{sign}0{digits}e{}", 4 * (weight + 1 - count)))?
        }
    };
    ensure!(value.is_empty(), Invalid, "it is too long");
    Ok(decoded)
}

fn text(text: &str, base: Base) -> Result<ScalarValue> {
    let parsed = match base {
        Base::Text => return Ok(text.into()),
        Base::Numeric => return numeric(text.trim()),
        // The JDBC driver adds its zone.
        Base::Date => brackish_dialect::parse(text.split_whitespace().next().unwrap_or_default(), &SqlType::Date),
        _ => brackish_dialect::parse(text, &SqlType::of(&base.arrow())),
    };
    parsed.map_err(|_| err!(Invalid, "it is {text:?}"))
}

/// With as many places as it needs, so that it is not rounded to those of a column that it is compared with.
fn numeric(text: &str) -> Result<ScalarValue> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let too_long = || format!("it has more than {MAX_DIGITS} digits");
    let digits = format!("{whole}{fraction}");
    ensure!(digits.bytes().any(|byte| byte.is_ascii_digit()), Invalid, "it is {text:?}");
    let significant = digits.trim_end_matches('0');
    let mut value: i128 = if ["", "-", "+"].contains(&significant) { 0 } else { significant.parse()? };
    let zeros = (digits.len() - significant.len()) as i64;
    let scale = if value == 0 { 0 } else { fraction.len() as i64 - zeros - i64::from(exponent.parse::<i32>()?) };
    if scale < 0 {
        value = 10_i128.checked_pow(-scale as u32).and_then(|power| value.checked_mul(power)).with_context(too_long)?;
    }
    let precision = i64::from(value.unsigned_abs().checked_ilog10().unwrap_or(0) + 1).max(scale);
    ensure!(precision <= MAX_DIGITS as i64, Invalid, "{}", too_long());
    Ok(ScalarValue::Decimal128(Some(value), precision as u8, scale.max(0) as i8))
}
