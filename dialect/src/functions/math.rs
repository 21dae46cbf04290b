//! Mathematical functions.

use bigdecimal::{BigDecimal, One, Signed, ToPrimitive, Zero};
use brackish_error::err;
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::overloads::{Overload, strict};
use crate::carry;
use crate::types::{MAX_DIGITS, NUMERIC_PLACES};
use crate::values::{Value, decimal};

/// A whole power up to this is exact. Larger ones are worked out as floats.
const MAX_EXACT_EXPONENT: u32 = 500;

/// A result that is rounded to the digits that it is good for, as when a `DOUBLE` is cast.
fn approximate<'a>(number: f64) -> Result<Value<'a>> {
    Ok(number.into())
}

#[rustfmt::skip]
pub fn overloads() -> Vec<Overload> {
    vec![
        strict("abs @(int) -> same", |a| Ok(a[0].decimal().abs().into())),
        strict("abs @(numeric) -> same", |a| Ok(a[0].decimal().abs().into())),
        strict("abs @(double) -> same", |a| Ok(a[0].double().abs().into())),
        strict("sign signum(numeric) -> whole", |a| Ok(a[0].decimal().signum().into())),
        strict("sign signum(double) -> double", |a| {
            Ok(f64::from(i8::from(a[0].double() > 0.0) - i8::from(a[0].double() < 0.0)).into())
        }),
        strict("round(double) -> double", |a| Ok(a[0].double().round_ties_even().into())),
        strict("trunc(double) -> double", |a| Ok(a[0].double().trunc().into())),
        strict("floor(double) -> double", |a| Ok(a[0].double().floor().into())),
        strict("ceil ceiling(double) -> double", |a| Ok(a[0].double().ceil().into())),
        strict("div(numeric, numeric) -> numeric", |a| {
            Ok(decimal::whole_quotient(&a[0].decimal(), &a[1].decimal())?.into())
        }),
        strict("gcd(int, int) -> same", |a| Ok(gcd(a)?.into())),
        strict("gcd(numeric, numeric) -> numeric", |a| Ok(gcd(a)?.into())),
        strict("lcm(int, int) -> bigint", lcm),
        strict("lcm(numeric, numeric) -> numeric", lcm),
        strict("factorial(int) -> numeric", |a| factorial(a[0].int())),
        strict("scale(numeric) -> int", |a| Ok(a[0].decimal().fractional_digit_count().into())),
        strict("min_scale(numeric) -> int", |a| Ok(decimal::trimmed(&a[0].decimal()).fractional_digit_count().into())),
        strict("trim_scale(numeric) -> numeric", |a| Ok(a[0].clone())),
        strict("width_bucket(double, double, double, int) -> int", bucket_of_float),
        strict("width_bucket(numeric, numeric, numeric, int) -> int", bucket_of_decimal),
        strict("pi() -> double", |_| Ok(std::f64::consts::PI.into())),
        strict("sqrt |/(double) -> double", |a| Ok(root(a[0].double())?.into())),
        strict("sqrt(numeric) -> approximate", |a| approximate(root(a[0].double())?)),
        strict("cbrt ||/(double) -> double", |a| Ok(a[0].double().cbrt().into())),
        strict("exp(double) -> double", |a| Ok(in_range(a[0].double().exp(), a)?.into())),
        strict("exp(numeric) -> approximate", |a| approximate(a[0].double().exp())),
        strict("ln(double) -> double", |a| Ok(positive(&a[0])?.ln().into())),
        strict("ln(numeric) -> approximate", |a| approximate(ln(&a[0])?)),
        strict("log log10(double) -> double", |a| Ok(positive(&a[0])?.log10().into())),
        strict("log log10(numeric) -> approximate", |a| approximate(ln(&a[0])? / std::f64::consts::LN_10)),
        strict("log(numeric, numeric) -> approximate", logarithm),
        strict("power pow ^(double, double) -> double", |a| Ok(in_range(power(a)?, a)?.into())),
        strict("power pow ^(numeric, numeric) -> numeric", exact_power),
        strict("degrees(double) -> double", |a| Ok(a[0].double().to_degrees().into())),
        strict("radians(double) -> double", |a| Ok(a[0].double().to_radians().into())),
        strict("sin(double) -> double", |a| defined(a, f64::sin)),
        strict("cos(double) -> double", |a| defined(a, f64::cos)),
        strict("tan(double) -> double", |a| defined(a, f64::tan)),
        strict("cot(double) -> double", |a| defined(a, |x| x.tan().recip())),
        strict("asin(double) -> double", |a| defined(a, f64::asin)),
        strict("acos(double) -> double", |a| defined(a, f64::acos)),
        strict("atan(double) -> double", |a| defined(a, f64::atan)),
        strict("atan2(double, double) -> double", |a| Ok(a[0].double().atan2(a[1].double()).into())),
        strict("sind(double) -> double", |a| defined(a, sine_of_degrees)),
        strict("cosd(double) -> double", |a| defined(a, |x| sine_of_degrees(x + 90.0))),
        strict("tand(double) -> double", |a| defined(a, |x| sine_of_degrees(x) / sine_of_degrees(x + 90.0))),
        strict("cotd(double) -> double", |a| defined(a, |x| sine_of_degrees(x + 90.0) / sine_of_degrees(x))),
        strict("asind(double) -> double", |a| defined(a, |x| snapped(x.asin().to_degrees(), 1.0))),
        strict("acosd(double) -> double", |a| defined(a, |x| snapped(x.acos().to_degrees(), 1.0))),
        strict("atand(double) -> double", |a| defined(a, |x| snapped(x.atan().to_degrees(), 1.0))),
        strict("atan2d(double, double) -> double", |a| {
            Ok(snapped(a[0].double().atan2(a[1].double()).to_degrees(), 1.0).into())
        }),
        strict("sinh(double) -> double", |a| defined(a, f64::sinh)),
        strict("cosh(double) -> double", |a| defined(a, f64::cosh)),
        strict("tanh(double) -> double", |a| defined(a, f64::tanh)),
        strict("asinh(double) -> double", |a| defined(a, f64::asinh)),
        strict("acosh(double) -> double", |a| defined(a, f64::acosh)),
        strict("atanh(double) -> double", |a| defined(a, f64::atanh)),
    ]
}

/// Refuses an argument for which the function has no value.
fn defined<'a>(a: &[Value], function: fn(f64) -> f64) -> Result<Value<'a>> {
    match function(a[0].double()) {
        result if result.is_nan() && !a[0].double().is_nan() => {
            exec_err!("{} is out of the function's range", a[0].printed()?)
        }
        result => Ok(result.into()),
    }
}

fn in_range(result: f64, arguments: &[Value]) -> Result<f64> {
    if result.is_infinite() && arguments.iter().all(|argument| argument.double().is_finite()) {
        return exec_err!("overflow: a result is out of range for DOUBLE");
    }
    Ok(result)
}

/// The nearest multiple of `step` if only rounding keeps the number from it, so that `sind(30)` is one half.
fn snapped(number: f64, step: f64) -> f64 {
    let nearest = (number / step).round() * step;
    if nearest != 0.0 && (number - nearest).abs() <= 4.0 * f64::EPSILON * nearest.abs() { nearest } else { number }
}

fn sine_of_degrees(degrees: f64) -> f64 {
    if degrees % 180.0 == 0.0 { 0.0 } else { snapped((degrees % 360.0).to_radians().sin(), 0.5) }
}

fn root(number: f64) -> Result<f64> {
    if number < 0.0 {
        exec_err!("cannot take the square root of the negative number {number}")
    } else {
        Ok(number.sqrt())
    }
}

fn positive(value: &Value) -> Result<f64> {
    match value.double() {
        number if number <= 0.0 => exec_err!("cannot take the logarithm of {number}, which is not above zero"),
        number => Ok(number),
    }
}

/// Near 1, the distance from 1 has digits that a float of the number itself would lose.
fn ln(value: &Value) -> Result<f64> {
    Ok(match positive(value)? {
        0.5..2.0 => decimal::to_double(&(&*value.decimal() - BigDecimal::one())).ln_1p(),
        number => number.ln(),
    })
}

fn logarithm<'a>(a: &[Value]) -> Result<Value<'a>> {
    match ln(&a[0])? {
        0.0 => Err(carry(err!(DivisionByZero, "Divide by zero error: a logarithm cannot have the base 1"))),
        base => approximate(ln(&a[1])? / base),
    }
}

fn power(a: &[Value]) -> Result<f64> {
    match (a[0].double(), a[1].double()) {
        (0.0, exponent) if exponent < 0.0 => exec_err!("zero cannot be raised to a negative power"),
        (base, exponent) if base < 0.0 && exponent.is_finite() && exponent.fract() != 0.0 => {
            exec_err!("a negative number cannot be raised to a fractional power")
        }
        (base, exponent) => Ok(base.powf(exponent)),
    }
}

fn exact_power<'a>(a: &[Value]) -> Result<Value<'a>> {
    let rough = power(a)?;
    let exponent =
        Some(a[1].decimal()).filter(|exponent| exponent.is_integer()).and_then(|exponent| exponent.abs().to_u32());
    let Some(exponent) = exponent.filter(|exponent| *exponent <= MAX_EXACT_EXPONENT && rough.is_finite()) else {
        return approximate(rough);
    };
    let (units, places) = a[0].decimal().into_owned().into_bigint_and_scale();
    let raised = BigDecimal::new(units.pow(exponent), places * i64::from(exponent));
    Ok(match a[1].decimal().is_negative() {
        true => decimal::divide(&BigDecimal::one(), &decimal::round(&raised, (2 * NUMERIC_PLACES).into()))?.into(),
        false => raised.into(),
    })
}

fn gcd(a: &[Value]) -> Result<BigDecimal> {
    let mut larger = a[0].decimal().abs();
    let mut smaller = a[1].decimal().abs();
    while !smaller.is_zero() {
        let rest = decimal::remainder(&larger, &smaller)?;
        larger = std::mem::replace(&mut smaller, rest);
    }
    Ok(larger)
}

fn lcm<'a>(a: &[Value]) -> Result<Value<'a>> {
    Ok(match gcd(a)? {
        zero if zero.is_zero() => zero.into(),
        divisor => (decimal::whole_quotient(&a[0].decimal(), &divisor)? * &*a[1].decimal()).abs().into(),
    })
}

fn factorial<'a>(number: i64) -> Result<Value<'a>> {
    if !(0..=MAX_DIGITS.into()).contains(&number) {
        return exec_err!("the factorial of {number} is out of range");
    }
    Ok((1..=number).fold(BigDecimal::one(), |product, factor| product * factor).into())
}

/// `inside` gives the index from zero, for a value between the bounds.
fn bucket<'a, T: PartialOrd>(
    [value, first, last]: [&T; 3],
    count: i64,
    inside: impl FnOnce() -> Result<i64>,
) -> Result<Value<'a>> {
    let is_rising = first < last;
    Ok(match () {
        () if count <= 0 => return exec_err!("the count of buckets must be above zero"),
        () if first == last => return exec_err!("the bounds of the buckets must differ"),
        () if if is_rising { value < first } else { value > first } => 0.into(),
        () if if is_rising { value >= last } else { value <= last } => count.saturating_add(1).into(),
        () => (inside()? + 1).min(count).into(),
    })
}

fn bucket_of_float<'a>(a: &[Value]) -> Result<Value<'a>> {
    let [value, first, last, count] = [0, 1, 2, 3].map(|index| a[index].double());
    if value.is_nan() || !first.is_finite() || !last.is_finite() {
        return exec_err!("width_bucket takes no NaN, and no infinite bound");
    }
    bucket([&value, &first, &last], a[3].int(), || Ok((count * (value - first) / (last - first)) as i64))
}

fn bucket_of_decimal<'a>(a: &[Value]) -> Result<Value<'a>> {
    let [value, first, last, count] = [0, 1, 2, 3].map(|index| a[index].decimal().into_owned());
    bucket([&value, &first, &last], a[3].int(), || {
        let index = decimal::whole_quotient(&((&value - &first) * count), &(&last - &first))?;
        index.to_i64().ok_or_else(|| exec_datafusion_err!("overflow: a bucket is out of range"))
    })
}
