//! Comparisons, and the keys by which values are grouped, joined and sorted.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{ColumnarValue, Expr, Operator, binary_expr};
use itertools::Itertools;

use super::Body;
use crate::casts::common_type;
use crate::typed::Typed;
use crate::types::{Beside, Type};
use crate::values::Value;
use crate::values::time_text::Written;

impl Typed {
    /// What Arrow can sort in the value's place.
    pub fn sort_key(self) -> Self {
        match self.kind.needs_sort_key() {
            true => Self::apply("sort_key", vec![self], Type::Bytes, Body::Strict(|a| Ok(a[0].key()?.into()))),
            false => self,
        }
    }

    /// What Arrow can group by in the value's place.
    pub fn equality_key(self) -> Self {
        if self.kind.needs_equality_key() { self.sort_key() } else { self }
    }
}

/// Bytes that are never null, and are equal where all the values are the same. A join on these needs no null-safe
/// equality, which DataFusion applies to all of a join's keys or to none.
pub fn identity(values: Vec<Typed>) -> Expr {
    let body = Body::Columns(|a, _| {
        let columns = ColumnarValue::values_to_arrays(a)?;
        let converter =
            RowConverter::new(columns.iter().map(|column| SortField::new(column.data_type().clone())).collect())?;
        Ok(ColumnarValue::Array(Arc::new(converter.convert_columns(&columns)?.try_into_binary()?)))
    });
    Typed::apply("identity", values, Type::Bytes, body).expr
}

/// A literal, or a text, as what it is compared with.
fn like(value: Typed, other: &Type) -> Result<Typed> {
    let has_zone = value.as_text().and_then(Written::parse).is_some_and(|written| written.zone.is_some());
    match (&value.kind, other) {
        (Type::Unknown, Type::Zoned(_, Beside::Instant)) if has_zone => value.cast(&Type::Instant),
        (Type::Unknown, Type::Zoned(..)) => value.cast(&Type::Timestamp),
        (Type::Unknown, Type::List(item)) if item.is_numeric() => value.cast(&Type::Numeric.list()),
        (Type::Unknown, _) => value.beside(&other.or_text()),
        // PostgreSQL wants a cast here, as for `doc ->> 'n' > 5`.
        (Type::Text, _) if other.is_integer() || other.is_numeric() => value.cast(&Type::Numeric),
        (Type::Text, _) if other.is_moment() => value.cast(&Type::Instant),
        (Type::Text, Type::Boolean | Type::Real | Type::Double | Type::Time | Type::Interval) => value.cast(other),
        _ => Ok(value),
    }
}

/// Brings values to one type, in which the first can be compared with each of the others.
pub fn comparable(values: Vec<Typed>) -> Result<Vec<Typed>> {
    let types = || values.iter().map(|value| &value.kind);
    let known = types().find(|kind| !matches!(kind, Type::Unknown | Type::Text)).cloned().unwrap_or(Type::Text);
    let values = values.into_iter().map(|value| like(value, &known)).collect::<Result<Vec<_>>>()?;
    let types = || values.iter().map(|value| &value.kind);
    let mismatch = || {
        let types = types().map(Type::to_string).unique().join(" with ");
        plan_datafusion_err!("No operator compares {types}; cast one to the other")
    };
    let kind = match common_type(&values, "") {
        Ok(Type::Real) if types().any(|kind| *kind != Type::Real) => Type::Double,
        Ok(Type::Other(_)) => return plan_err!("values of type {known} cannot be compared"),
        Ok(kind) => kind.or_text(),
        Err(_) if types().all(|kind| matches!(kind, Type::Time | Type::Interval)) => Type::Interval,
        Err(_) => return Err(mismatch()),
    };
    // Constants that fit a column's type leave the column as it is, which an index or a range of hours can then serve.
    if let Ok(column) = values.iter().filter(|value| !value.is_constant()).exactly_one()
        && (column.kind.is_number() && !kind.is_float() || column.kind == Type::Date)
    {
        let fitted =
            |value: &Typed| if value.is_constant() { value.exactly_as(&column.kind) } else { Some(value.clone()) };
        if let Some(fitted) = values.iter().map(fitted).collect() {
            return Ok(fitted);
        }
    }
    values.into_iter().map(|value| value.cast(&kind)).collect()
}

pub fn compare(operator: Operator, left: Typed, right: Typed) -> Result<Expr> {
    let mut keys = comparable(vec![left, right])?.into_iter().map(Typed::sort_key);
    let Some((left, right)) = keys.next_tuple() else { return plan_err!("a comparison has two sides") };
    Ok(match (operator.swap(), left.is_constant(), right.is_constant()) {
        (_, false, false) if operator == Operator::IsNotDistinctFrom => identity(vec![left]).eq(identity(vec![right])),
        (Some(swapped), true, false) => binary_expr(right.expr, swapped, left.expr),
        _ => binary_expr(left.expr, operator, right.expr),
    })
}

/// `value IN (…)`. The value is the first, and is repeated unless all others are constants.
pub fn in_list(values: Vec<Typed>) -> Result<Expr> {
    let mut keys: Vec<Expr> = comparable(values)?.into_iter().map(|value| value.sort_key().expr).collect();
    let value = keys.remove(0);
    // DataFusion runs a list's items on no rows, and takes each for a constant that gives one value, as a `CASE` can.
    if keys.len() > 1 && keys.iter().all(|key| matches!(key, Expr::Literal(..))) {
        return Ok(value.in_list(keys, false));
    }
    Ok(super::conditional::any_of(keys.into_iter().map(|key| value.clone().eq(key)).collect()))
}

/// `value = ANY (list)`, or another comparison. It is null if no item meets it and one might.
pub fn any_item(operator: Operator, value: Typed, list: Typed) -> Result<Typed> {
    let item =
        list.kind.item().cloned().ok_or_else(|| plan_datafusion_err!("ANY and ALL take a list or a subquery"))?;
    let stand_in = Typed::new(crate::typed::column_named(""), item);
    let value = comparable(vec![value, stand_in])?.remove(0);
    let list = list.cast(&value.kind.clone().list())?;
    let outcomes: &[Ordering] = match operator {
        Operator::Eq => &[Ordering::Equal],
        Operator::NotEq => &[Ordering::Less, Ordering::Greater],
        Operator::Lt => &[Ordering::Less],
        Operator::LtEq => &[Ordering::Less, Ordering::Equal],
        Operator::Gt => &[Ordering::Greater],
        _ => &[Ordering::Greater, Ordering::Equal],
    };
    let wanted = Typed::literal(outcomes.iter().map(|outcome| *outcome as i64).collect::<Value>(), Type::Int.list())?;
    let body = Body::Lenient(|a| {
        let key = a[0].key()?;
        let mut is_unsure = a[1].is_null();
        for item in a[1].items() {
            let outcome = key.cmp(&item.key()?) as i64;
            if a[0].is_null() || item.is_null() {
                is_unsure = true;
            } else if a[2].items().iter().any(|wanted| wanted.int() == outcome) {
                return Ok(true.into());
            }
        }
        Ok((!is_unsure).then_some(false).into())
    });
    Ok(Typed::apply("any", vec![value, list, wanted], Type::Boolean, body))
}

/// Compares two rows from the left, as `(a, b) < (c, d)` does.
pub fn compare_rows(operator: Operator, left: Vec<Typed>, right: Vec<Typed>) -> Result<Expr> {
    if left.len() != right.len() {
        return plan_err!("a row of {} values cannot be compared with one of {}", left.len(), right.len());
    }
    let mut pairs = left.into_iter().zip(right).rev();
    let (left, right) = pairs.next().ok_or_else(|| plan_datafusion_err!("empty rows cannot be compared"))?;
    pairs.try_fold(compare(operator, left, right)?, |rest, (left, right)| {
        let first = |operator| compare(operator, left.clone(), right.clone());
        Ok(match operator {
            Operator::Eq | Operator::IsNotDistinctFrom => first(operator)?.and(rest),
            Operator::NotEq | Operator::IsDistinctFrom => first(operator)?.or(rest),
            Operator::Lt | Operator::LtEq => super::conditional::case(first(Operator::Eq)?, rest, first(Operator::Lt)?),
            _ => super::conditional::case(first(Operator::Eq)?, rest, first(Operator::Gt)?),
        })
    })
}
