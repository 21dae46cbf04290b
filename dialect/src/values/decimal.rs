//! Exact numbers.

use std::str::FromStr;

use arrow::datatypes::i256;
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use datafusion::common::{Result, exec_datafusion_err};

use crate::errors::division_by_zero;
use crate::types::NUMERIC_PLACES;

/// Further from the point than any float, so that `1e999999999` is refused before it is written out.
pub const MAX_EXPONENT: i64 = 1_000;
/// A quotient has at least this many significant digits.
const QUOTIENT_DIGITS: i64 = 16;

pub fn parse(text: &str) -> Option<BigDecimal> {
    let is_plain = text.len() <= MAX_EXPONENT as usize && !text.contains('_');
    let number = is_plain.then(|| BigDecimal::from_str(text).ok())??;
    (number.fractional_digit_count().abs() <= MAX_EXPONENT).then(|| with_places(number))
}

/// With a scale of zero or more, so that it is written without an exponent.
fn with_places(number: BigDecimal) -> BigDecimal {
    if number.fractional_digit_count() < 0 { number.with_scale(0) } else { number }
}

/// Without zeros at the end of its fraction.
pub fn trimmed(number: &BigDecimal) -> BigDecimal {
    with_places(number.normalized())
}

pub fn of_i256(units: i256, places: i64) -> BigDecimal {
    BigDecimal::new(BigInt::from_signed_bytes_le(&units.to_le_bytes()), places)
}

pub fn of_numeric(units: i256) -> BigDecimal {
    trimmed(&of_i256(units, NUMERIC_PLACES.into()))
}

/// The number must fit.
pub fn to_i256(units: &BigInt) -> i256 {
    let mut bytes = [if units.is_negative() { u8::MAX } else { 0 }; 32];
    bytes.iter_mut().zip(units.to_signed_bytes_le()).for_each(|(place, byte)| *place = byte);
    i256::from_le_bytes(bytes)
}

/// The number with the fewest digits that reads as this float.
pub fn of_shortest(number: f64) -> Result<BigDecimal> {
    parse(&format!("{number:e}")).ok_or_else(|| exec_datafusion_err!("a NUMERIC cannot be {number}; keep it a DOUBLE"))
}

/// A float to as many significant digits as it is good for.
pub fn of_float(number: f64, digits: usize) -> Result<BigDecimal> {
    match parse(&format!("{number:.*e}", digits - 1)) {
        Some(exact) => Ok(trimmed(&exact)),
        None => of_shortest(number),
    }
}

/// The nearest float.
pub fn to_double(number: &BigDecimal) -> f64 {
    let (units, places) = number.as_bigint_and_scale();
    match units.to_i64() {
        // Both are exact as floats, so their quotient is rounded once.
        Some(units) if units.unsigned_abs() < 1 << 53 && (0..=22).contains(&places) => {
            units as f64 / 10_f64.powi(places as i32)
        }
        _ => format!("{units}e{}", -places).parse().unwrap_or(f64::NAN),
    }
}

pub fn rounded(number: &BigDecimal, places: i64, mode: RoundingMode) -> BigDecimal {
    with_places(number.with_scale_round(places.clamp(-MAX_EXPONENT, MAX_EXPONENT), mode))
}

/// Halves go away from zero.
pub fn round(number: &BigDecimal, places: i64) -> BigDecimal {
    rounded(number, places, RoundingMode::HalfUp)
}

/// How many of its last place the number is.
pub fn units(number: &BigDecimal, places: i64) -> BigInt {
    number.with_scale_round(places, RoundingMode::HalfUp).into_bigint_and_scale().0
}

/// How many digits it has before the point. It is less than zero for a number under 0.1.
pub fn magnitude(number: &BigDecimal) -> i64 {
    if number.is_zero() { 0 } else { number.digits() as i64 - number.fractional_digit_count() }
}

/// The quotient's units of that place, cut towards zero, with what is left over and what it is left of.
fn long_division(dividend: &BigDecimal, divisor: &BigDecimal, places: i64) -> Result<[BigInt; 3]> {
    if divisor.is_zero() {
        return Err(division_by_zero());
    }
    let common = dividend.fractional_digit_count().max(divisor.fractional_digit_count());
    let above = units(dividend, common + places);
    let below = units(divisor, common);
    Ok([&above / &below, above % &below, below])
}

/// With as many places as PostgreSQL gives it, which estimates the quotient's size in groups of four digits.
pub fn divide(dividend: &BigDecimal, divisor: &BigDecimal) -> Result<BigDecimal> {
    let leading_group = |number: &BigDecimal| {
        let group = if number.is_zero() { 0 } else { (magnitude(number) - 1).div_euclid(4) };
        (group, number.abs().with_scale_round(-4 * group, RoundingMode::Down).into_bigint_and_scale().0)
    };
    let (upper_group, upper_digits) = leading_group(dividend);
    let (lower_group, lower_digits) = leading_group(divisor);
    let group = upper_group - lower_group - i64::from(upper_digits <= lower_digits);
    let given = dividend.fractional_digit_count().max(divisor.fractional_digit_count());
    let places = (QUOTIENT_DIGITS - 4 * group).max(given).max(0);

    let [quotient, rest, below] = long_division(dividend, divisor, places)?;
    let carry = if rest.abs() * 2 >= below.abs() { rest.signum() * below.signum() } else { BigInt::zero() };
    Ok(BigDecimal::new(quotient + carry, places))
}

pub fn whole_quotient(dividend: &BigDecimal, divisor: &BigDecimal) -> Result<BigDecimal> {
    let [quotient, ..] = long_division(dividend, divisor, 0)?;
    Ok(quotient.into())
}

pub fn remainder(dividend: &BigDecimal, divisor: &BigDecimal) -> Result<BigDecimal> {
    let [_, rest, _] = long_division(dividend, divisor, 0)?;
    Ok(BigDecimal::new(rest, dividend.fractional_digit_count().max(divisor.fractional_digit_count())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotient_has_sixteen_digits_or_more() {
        let quotient = |a, b| divide(&parse(a).unwrap(), &parse(b).unwrap()).unwrap().to_plain_string();
        assert_eq!(quotient("1", "3"), "0.33333333333333333333");
        assert_eq!(quotient("-20", "3"), "-6.6666666666666667");
        assert_eq!(quotient("0.01", "30000000"), "0.0000000003333333333333333333");
    }
}
