//! Reading numbers without rounding or guessing.

use std::borrow::Cow;

use super::values::Scalar;

#[inline]
pub fn integer(value: Scalar) -> Result<i64, String> {
    value.text.parse().or_else(|_| unusual_integer(value))
}

#[cold]
fn unusual_integer(value: Scalar) -> Result<i64, String> {
    let grouped = value.text.trim_start_matches('-').strip_suffix(".000");
    if value.quoted && grouped.is_some_and(|head| (1..=3).contains(&head.len()) && !head.starts_with('0')) {
        return Err("is ambiguous: the point may separate thousands; write the number without it".into());
    }
    match scaled(value.text, 0) {
        Err(Unreadable::Syntax) => Err(not_a_number(value.text, false)),
        Ok((_, Digits::Lost)) => Err("is not a whole number".into()),
        whole => whole.ok().and_then(|(whole, _)| whole.try_into().ok()).ok_or("is too large for BIGINT".into()),
    }
}

pub fn double(value: Scalar, decimal_comma: bool) -> Result<f64, String> {
    match with_point(value, decimal_comma)?.parse::<f64>() {
        // Adding zero turns -0 into 0, so that the two are one group.
        Ok(number) if number.is_finite() => Ok(number + 0.0),
        Ok(_) => Err("is not a finite number".into()),
        Err(_) => Err(not_a_number(value.text, !decimal_comma)),
    }
}

pub fn decimal(value: Scalar, decimal_comma: bool, precision: u8, scale: i8) -> Result<i128, String> {
    match scaled(&with_point(value, decimal_comma)?, scale.into()) {
        Err(Unreadable::Syntax) => Err(not_a_number(value.text, !decimal_comma)),
        Ok((_, Digits::Lost)) => Err(format!("has more decimal places than DECIMAL({precision},{scale}) keeps")),
        Ok((units, _)) if units.unsigned_abs() < 10_u128.pow(precision.into()) => Ok(units),
        _ => Err(format!("is too large for DECIMAL({precision},{scale})")),
    }
}

fn with_point(value: Scalar<'_>, decimal_comma: bool) -> Result<Cow<'_, str>, String> {
    match decimal_comma && value.quoted {
        true if value.text.contains('.') => Err("has a point, but the column's decimal separator is a comma".into()),
        true => Ok(value.text.replace(',', ".").into()),
        false => Ok(value.text.into()),
    }
}

fn not_a_number(text: &str, may_have_decimal_comma: bool) -> String {
    let is_separator = |ch: char| ch == ',' || ch == '.' || ch == '\'' || ch.is_whitespace();
    if text.starts_with(['\u{2212}', '\u{2013}']) {
        return "has a typographic minus sign; replace it with `-`".into();
    }
    let separated = text.contains(|ch: char| ch.is_ascii_digit())
        && text.trim_start_matches('-').chars().all(|ch| ch.is_ascii_digit() || is_separator(ch));
    match (separated, may_have_decimal_comma && text.contains(',')) {
        (true, true) => {
            "is not a plain number: remove any thousands separator, and for a decimal comma give the \
                         column OPTIONS (decimal_separator = ',')"
        }
        (true, false) => "is not a plain number: remove any thousands separator",
        _ => "is not a number",
    }
    .into()
}

#[derive(PartialEq)]
pub enum Digits {
    Kept,
    Lost,
}

pub enum Unreadable {
    Syntax,
    TooLarge,
}

/// The number times `10^scale`, cut towards zero, in integer arithmetic alone.
pub fn scaled(text: &str, scale: i32) -> Result<(i128, Digits), Unreadable> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let exponent: i16 = exponent.parse().map_err(|_| Unreadable::Syntax)?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = whole.bytes().chain(fraction.bytes());
    if whole.len() + fraction.len() == 0 || !digits.clone().all(|digit| digit.is_ascii_digit()) {
        return Err(Unreadable::Syntax);
    }
    let mut units: i128 = 0;
    for _ in 0..whole.len() as i32 + i32::from(exponent) + scale {
        let digit = i128::from(digits.next().map_or(0, |digit| digit - b'0'));
        units = units.checked_mul(10).and_then(|units| units.checked_add(digit)).ok_or(Unreadable::TooLarge)?;
    }
    let rest = if digits.all(|digit| digit == b'0') { Digits::Kept } else { Digits::Lost };
    Ok((if text.starts_with('-') { -units } else { units }, rest))
}
