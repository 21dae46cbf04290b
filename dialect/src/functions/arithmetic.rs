//! Operators on numbers, and the functions whose type depends on their arguments' digits.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type};
use bigdecimal::RoundingMode;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::{ColumnarValue, Expr, Operator, binary_expr, lit};
use datafusion::physical_expr_common::datum::apply;

use super::{Body, call, no_match};
use crate::typed::Typed;
use crate::types::{MAX_DIGITS, NUMERIC_PLACES, Type};
use crate::values::{Value, canonical, decimal};

pub fn map_column(column: ColumnarValue, map: impl Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<ColumnarValue> {
    Ok(match column {
        ColumnarValue::Array(values) => ColumnarValue::Array(map(&values)?),
        ColumnarValue::Scalar(value) => {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&map(&value.to_array()?)?, 0)?)
        }
    })
}

pub fn canonical_floats(column: ColumnarValue) -> Result<ColumnarValue> {
    map_column(column, |floats| {
        Ok(match floats.as_primitive_opt::<Float64Type>() {
            Some(doubles) => Arc::new(doubles.unary::<_, Float64Type>(canonical)),
            None => {
                Arc::new(floats.as_primitive::<Float32Type>().unary::<_, Float32Type>(|x| canonical(x.into()) as f32))
            }
        })
    })
}

/// What one of Arrow's kernels gave, as a value of the type. They report an overflow of the bits, and not of the
/// digits.
fn within_digits(result: ColumnarValue, kind: &Type) -> Result<ColumnarValue> {
    match kind {
        Type::Real | Type::Double => canonical_floats(result),
        Type::Decimal(precision, _) => map_column(result, |decimals| {
            let decimals = decimals.as_primitive::<Decimal128Type>();
            if *precision == MAX_DIGITS {
                let too_large = |_| exec_datafusion_err!("overflow: a result is out of range for {kind}");
                decimals.validate_decimal_precision(MAX_DIGITS).map_err(too_large)?;
            }
            Ok(Arc::new(decimals.clone().with_data_type(kind.arrow())))
        }),
        _ => Ok(result),
    }
}

fn on_columns(operator: &str) -> Body {
    Body::Columns(match operator {
        "+" => |a, kind| within_digits(apply(&a[0], &a[1], numeric::add)?, kind),
        "-" => |a, kind| within_digits(apply(&a[0], &a[1], numeric::sub)?, kind),
        "*" => |a, kind| within_digits(apply(&a[0], &a[1], numeric::mul)?, kind),
        "/" => |a, kind| within_digits(apply(&a[0], &a[1], numeric::div)?, kind),
        _ => |a, kind| within_digits(apply(&a[0], &a[1], numeric::rem)?, kind),
    })
}

fn on_decimals(operator: &str) -> Body {
    Body::Strict(match operator {
        "+" => |a| Ok((&*a[0].decimal() + &*a[1].decimal()).into()),
        "-" => |a| Ok((&*a[0].decimal() - &*a[1].decimal()).into()),
        "*" => |a| Ok((&*a[0].decimal() * &*a[1].decimal()).into()),
        "/" => |a| Ok(decimal::divide(&a[0].decimal(), &a[1].decimal())?.into()),
        _ => |a| Ok(decimal::remainder(&a[0].decimal(), &a[1].decimal())?.into()),
    })
}

/// Literals as numbers, if the other operand is one.
fn numbers(left: Typed, right: Typed) -> Result<[Typed; 2]> {
    Ok(match (left.kind.is_number(), right.kind.is_number()) {
        (true, false) => [left.clone(), right.beside(&left.kind)?],
        (false, true) => [left.beside(&right.kind)?, right],
        _ => [left, right],
    })
}

/// `+`, `-`, `*`, `/` or `%`, on any types.
pub fn arithmetic(operator: &'static str, left: Typed, right: Typed) -> Result<Typed> {
    let [left, right] = numbers(left, right)?;
    let Some(common) = left.kind.common(&right.kind).filter(Type::is_number) else {
        return call(operator, vec![left, right]);
    };
    let both_as = |kind: Type, left: Typed, right: Typed| {
        Ok(Typed::apply(operator, vec![left.cast(&kind)?, right.cast(&kind)?], kind, on_columns(operator)))
    };
    let digits = left.narrowest_type().digits().zip(right.narrowest_type().digits());
    let kind = match (operator, digits) {
        _ if common.is_float() && left.kind != right.kind => return both_as(Type::Double, left, right),
        _ if common.is_float() || common.is_integer() || common == Type::Whole && operator != "/" => {
            return both_as(common, left, right);
        }
        ("+" | "-", Some((a, b))) => Type::decimal(a.0.max(b.0) + 1, a.1.max(b.1)),
        ("*", Some((a, b))) => Type::decimal(a.0 + b.0, a.1 + b.1),
        ("%", Some((a, b))) => Type::decimal(a.0.min(b.0), a.1.max(b.1)),
        _ => Type::Numeric,
    };
    if kind == Type::Numeric || operator == "%" {
        return Ok(Typed::apply(operator, vec![left, right], kind, on_decimals(operator)));
    }
    let as_decimal = |operand: Typed| match operand.narrowest_type().digits() {
        Some((before, after)) => operand.cast(&Type::decimal(before, after)),
        None => Ok(operand),
    };
    Ok(Typed::apply(operator, vec![as_decimal(left)?, as_decimal(right)?], kind, on_columns(operator)))
}

pub fn negated(operand: Typed) -> Result<Typed> {
    let kind = operand.kind.clone();
    if !kind.is_number() {
        return call("-", vec![operand]);
    }
    let body = Body::Columns(|a, kind| {
        let negated = map_column(a[0].clone(), |numbers| Ok(numeric::neg(numbers)?))?;
        if *kind == Type::Approximate { canonical_floats(negated) } else { within_digits(negated, kind) }
    });
    Ok(Typed::apply("negative", vec![operand], kind, body))
}

/// `&`, `|`, `#`, `<<` or `>>`.
pub fn bitwise(operator: &'static str, left: Typed, right: Typed) -> Result<Typed> {
    let [left, right] = numbers(left, right)?;
    let is_whole = |kind: &Type| kind.is_integer() || *kind == Type::Whole;
    let Some(kind) = left.kind.common(&right.kind).filter(is_whole) else {
        return Err(no_match(operator, &[left, right]));
    };
    let native = match operator {
        "&" => Operator::BitwiseAnd,
        "|" => Operator::BitwiseOr,
        "#" => Operator::BitwiseXor,
        _ => return Ok(shifted(operator, left, right)),
    };
    Ok(Typed::new(binary_expr(left.cast(&kind)?.expr, native, right.cast(&kind)?.expr), kind))
}

/// The count wraps at the width of the type, as the processor has it.
fn shifted(operator: &'static str, value: Typed, count: Typed) -> Typed {
    let is_wide = matches!(value.kind, Type::BigInt | Type::Whole);
    let body = Body::Strict(match (operator, is_wide) {
        ("<<", true) => |a| Ok(a[0].int().wrapping_shl(a[1].int() as u32).into()),
        ("<<", false) => |a| Ok(narrow(a[0].int())?.wrapping_shl(a[1].int() as u32).into()),
        (_, true) => |a| Ok(a[0].int().wrapping_shr(a[1].int() as u32).into()),
        (_, false) => |a| Ok(narrow(a[0].int())?.wrapping_shr(a[1].int() as u32).into()),
    });
    let kind = value.kind.clone();
    Typed::apply(operator, vec![value, count], kind, body)
}

fn narrow(number: i64) -> Result<i32> {
    number.try_into().map_err(|_| exec_datafusion_err!("overflow: {number} is out of range for INT; cast it to BIGINT"))
}

/// `round`, `trunc`, `ceil` or `floor`. Only the first two take a count of places.
pub fn rounded(name: &str, mut arguments: Vec<Typed>) -> Result<Typed> {
    let has_places = arguments.len() == 2 && matches!(name, "round" | "trunc");
    let fits = |argument: &Typed| argument.kind.is_number() || argument.kind == Type::Unknown;
    if arguments.len() != 1 && !has_places || !arguments.iter().all(fits) {
        return Err(no_match(name, &arguments));
    }
    let number = arguments.remove(0).beside(if has_places { &Type::Numeric } else { &Type::Double })?;
    if !has_places && !number.kind.is_numeric() {
        return call(name, vec![number]);
    }
    let places = arguments.pop().map_or(Ok(Typed::integer(0)), |places| places.cast(&Type::WideInt))?;
    let kind = match (&number.kind, places.as_integer()) {
        (kind, _) if kind.is_float() => Type::Double,
        (Type::Whole, Some(..=0)) => Type::Whole,
        (kind, Some(places)) if places <= NUMERIC_PLACES.into() => {
            let before = kind.digits().map_or(MAX_DIGITS, |(before, _)| before + 1);
            Type::decimal(before, places.max(0) as u8)
        }
        _ => Type::Numeric,
    };
    let (name, body): (_, super::scalar::RowBody) = match name {
        "round" => ("round", |a| to_places(a, RoundingMode::HalfUp)),
        "trunc" => ("trunc", |a| to_places(a, RoundingMode::Down)),
        "floor" => ("floor", |a| to_places(a, RoundingMode::Floor)),
        _ => ("ceil", |a| to_places(a, RoundingMode::Ceiling)),
    };
    Ok(Typed::apply(name, vec![number, places], kind, Body::Strict(body)))
}

/// PostgreSQL cannot do this to a float. Here it is rounded as it prints.
fn to_places<'a>(a: &[Value<'a>], mode: RoundingMode) -> Result<Value<'a>> {
    Ok(match &a[0] {
        float @ (Value::Real(_) | Value::Double(_)) if !float.double().is_finite() => float.clone(),
        float @ (Value::Real(_) | Value::Double(_)) => {
            decimal::rounded(&decimal::of_shortest(float.double())?, a[1].int(), mode).into()
        }
        exact => decimal::rounded(&exact.decimal(), a[1].int(), mode).into(),
    })
}

/// `~`.
pub fn inverted(operand: Typed) -> Result<Typed> {
    if !operand.kind.is_integer() {
        return Err(no_match("~", &[operand]));
    }
    let ones: Expr = lit(ScalarValue::new_negative_one(&operand.kind.arrow())?);
    Ok(Typed::new(binary_expr(operand.expr, Operator::BitwiseXor, ones), operand.kind))
}
