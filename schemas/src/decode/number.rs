//! Reading numbers without rounding or guessing.

use std::borrow::Cow;

use super::values::Scalar;
use crate::Notation;

pub const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];

#[inline]
pub fn integer(value: Scalar, notation: &Notation) -> Result<i64, String> {
    value.text.parse().or_else(|_| {
        // A declared separator says what a point means.
        let quoted = value.quoted && notation.thousands.is_none();
        unusual_integer(Scalar { text: &plain(value, notation)?, quoted })
    })
}

#[cold]
fn unusual_integer(value: Scalar) -> Result<i64, String> {
    let grouped = value.text.trim_start_matches('-').strip_suffix(".000");
    if value.quoted && grouped.is_some_and(|head| (1..=3).contains(&head.len()) && !head.starts_with('0')) {
        return Err("is ambiguous: the point may separate thousands; if so, give the column OPTIONS (thousands_separator = '.')".into());
    }
    match scaled(value.text, 0) {
        Err(Unreadable::Syntax) => Err(not_a_number(value.text, false)),
        Ok((_, Digits::Lost)) => Err("is not a whole number".into()),
        whole => whole.ok().and_then(|(whole, _)| whole.try_into().ok()).ok_or("is too large for BIGINT".into()),
    }
}

pub fn double(value: Scalar, notation: &Notation) -> Result<f64, String> {
    match plain(value, notation)?.parse::<f64>() {
        // Adding zero turns -0 into 0, so that the two are one group.
        Ok(number) if number.is_finite() => Ok(number + 0.0),
        Ok(_) => Err("is not a finite number".into()),
        Err(_) => Err(not_a_number(value.text, !notation.decimal_comma)),
    }
}

pub fn decimal(value: Scalar, notation: &Notation, precision: u8, scale: i8) -> Result<i128, String> {
    match scaled(&plain(value, notation)?, scale.into()) {
        Err(Unreadable::Syntax) => Err(not_a_number(value.text, !notation.decimal_comma)),
        Ok((_, Digits::Lost)) => Err(format!("has more decimal places than DECIMAL({precision},{scale}) keeps")),
        Ok((units, _)) if units.unsigned_abs() < 10_u128.pow(precision.into()) => Ok(units),
        _ => Err(format!("is too large for DECIMAL({precision},{scale})")),
    }
}

/// The number with a decimal point, and with no currency or thousands separator.
fn plain<'a>(value: Scalar<'a>, notation: &Notation) -> Result<Cow<'a, str>, String> {
    if !value.quoted || *notation == Notation::default() {
        return Ok(value.text.into());
    }
    let (sign, number) = without_currency(value.text, notation.currency.as_deref());
    let (whole, rest) =
        number.split_at(number.find(if notation.decimal_comma { ',' } else { '.' }).unwrap_or(number.len()));
    let whole = notation.thousands.map_or(Ok(whole.to_owned()), |separator| ungrouped(whole, separator))?;
    if notation.decimal_comma && whole.contains('.') {
        return Err("has a point, but the column's decimal separator is a comma".into());
    }
    let rest = if notation.decimal_comma { rest.replacen(',', ".", 1) } else { rest.to_owned() };
    Ok(format!("{sign}{whole}{rest}").into())
}

/// The sign and the digits of `-$5`, `$-5`, `-5 $`, or an accountant's `($5)`.
fn without_currency<'a>(text: &'a str, currency: Option<&str>) -> (&'static str, &'a str) {
    let bare = |text: &'a str| {
        let stripped = currency.and_then(|symbol| text.strip_prefix(symbol).or_else(|| text.strip_suffix(symbol)));
        stripped.unwrap_or(text).trim()
    };
    let negated = |text: &'a str| {
        let in_brackets = text.strip_prefix('(').and_then(|text| text.strip_suffix(')')).filter(|_| currency.is_some());
        in_brackets.or_else(|| text.strip_prefix('-'))
    };
    match negated(text).map(bare).or_else(|| negated(bare(text))) {
        Some(digits) => ("-", digits),
        None => ("", bare(text)),
    }
}

/// A separator in the wrong place is more likely a decimal one, so it is refused. In India the upper groups have two digits.
fn ungrouped(whole: &str, separator: char) -> Result<String, String> {
    let is_separator = |ch: char| match separator {
        ' ' => ch.is_whitespace(),
        '\'' => ch == '\'' || ch == '\u{2019}',
        _ => ch == separator,
    };
    let groups: Vec<&str> = whole.split(is_separator).collect();
    if let [first, middle @ .., last] = &groups[..] {
        let is_regular = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && middle.iter().all(|group| (2..=3).contains(&group.len()))
            && last.len() == 3;
        if !is_regular {
            return Err("is not a number in groups of three digits, as the column's thousands_separator says".into());
        }
    }
    Ok(groups.concat())
}

fn not_a_number(text: &str, may_have_decimal_comma: bool) -> String {
    let is_separator = |ch: char| ch == ',' || ch == '.' || ch == '\'' || ch.is_whitespace();
    let has_digit = text.contains(|ch: char| ch.is_ascii_digit());
    let is_separated = text.trim_start_matches('-').chars().all(|ch| ch.is_ascii_digit() || is_separator(ch));
    if text.starts_with(['\u{2212}', '\u{2013}']) {
        "has a typographic minus sign; replace it with `-`".into()
    } else if let Some(symbol) = text.chars().find(|symbol| has_digit && CURRENCIES.contains(symbol)) {
        format!(
            "is not a plain number: it needs the column's OPTIONS (currency = '{symbol}'), and any thousands_separator"
        )
    } else if has_digit && is_separated && may_have_decimal_comma && text.contains(',') {
        "is not a plain number: give the column OPTIONS (thousands_separator = ',') or (decimal_separator = ',')".into()
    } else if has_digit && is_separated {
        "is not a plain number: give the column a thousands_separator in its OPTIONS".into()
    } else {
        "is not a number".into()
    }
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
