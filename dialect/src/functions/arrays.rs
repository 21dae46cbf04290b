//! Functions on lists, which PostgreSQL calls arrays, and on records.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray, StructArray, make_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::ColumnarValue;

use super::arithmetic::map_column;
use super::overloads::{Overload, lenient, strict};
use super::text::joined;
use super::{Body, check_growth};
use crate::casts::unify;
use crate::typed::Typed;
use crate::types::Type;
use crate::values::Value;

#[rustfmt::skip]
pub fn overloads() -> Vec<Overload> {
    vec![
        strict("[](T[], int) -> T", |a| Ok(a[0].items().get((a[1].int() as usize).wrapping_sub(1)).cloned().into())),
        strict("[:](T[], int, int) -> T[]", |a| Ok(slice(a[0].items(), a[1].int(), a[2].int()))),
        lenient("array_cat ||(T[], T[]) -> T[]", |a| {
            Ok(a.iter().find_map(Value::known).map(|_| Value::List([a[0].items(), a[1].items()].concat())).into())
        }),
        lenient("array_append ||(T[], T) -> T[]", |a| Ok(Value::List([a[0].items(), &a[1..]].concat()))),
        lenient("array_prepend ||(T, T[]) -> T[]", |a| Ok(Value::List([&a[..1], a[1].items()].concat()))),
        strict("@>(T[], T[]) -> bool", |a| Ok(found(&a[1], &a[0])?.into_iter().all(|is_found| is_found).into())),
        strict("<@(T[], T[]) -> bool", |a| Ok(found(&a[0], &a[1])?.into_iter().all(|is_found| is_found).into())),
        strict("&&(T[], T[]) -> bool", |a| Ok(found(&a[0], &a[1])?.contains(&true).into())),
        strict("cardinality(T[]) -> int", |a| Ok(leaves(&a[0]).len().into())),
        strict("array_length array_upper(T[], int) -> int", |a| Ok(length(a).into())),
        strict("array_lower(T[], int) -> int", |a| Ok(length(a).map(|_| 1).into())),
        strict("array_ndims(T[]) -> int", |a| Ok(Some(dimensions(&a[0]).count()).filter(|count| *count > 0).into())),
        strict("array_dims(T[]) -> text", |a| {
            Ok(dimensions(&a[0]).map(|length| format!("[1:{length}]")).reduce(|all, next| all + &next).into())
        }),
        strict("generate_subscripts(T[], int) -> setof int", |a| Ok((1..=length(a).unwrap_or(0)).collect())),
        strict("unnest(T[]) -> setof T", |a| Ok(a[0].clone())),
        lenient("array_position(T[], T, int?) -> int", |a| {
            Ok(positions(a)?.into_iter().find(|at| *at as i64 >= a.get(2).map_or(1, Value::int)).into())
        }),
        lenient("array_positions(T[], T) -> int[]", |a| {
            Ok(a[0].known().map(|_| positions(a)).transpose()?.map(Value::from_iter).into())
        }),
        lenient("array_remove(T[], T) -> T[]", |a| replaced(a, None)),
        lenient("array_replace(T[], T, T) -> T[]", |a| replaced(a, Some(&a[2]))),
        lenient("array_to_string(T[], text, text?) -> text", to_string),
        lenient("array_fill(T, int[]) -> T[]", fill),
        strict("trim_array(T[], int) -> T[]", trim),
        strict("width_bucket(T, T[]) -> int", bucket),
    ]
}

/// `ARRAY[…]`. With nothing to say what its items are, it takes its type from where it stands.
pub fn list(items: Vec<Typed>) -> Result<Typed> {
    let is_untyped = items.iter().all(|item| item.kind == Type::Unknown && item.is_null());
    let (items, kind) = unify(items, "a list")?;
    let kind = if is_untyped { Type::Unknown } else { kind };
    Ok(Typed::apply("array", items, kind.list(), Body::Lenient(|a| Ok(Value::List(a.to_vec())))))
}

pub fn record(members: Vec<(String, Typed)>) -> Result<Typed> {
    let members = members.into_iter().map(|(name, value)| Ok((name, value.beside(&Type::Text)?)));
    let members = members.collect::<Result<Vec<_>>>()?;
    if members.is_empty() {
        return plan_err!("a row needs at least one value");
    }
    let kind = Type::Record(members.iter().map(|(name, value)| (name.clone(), value.kind.clone())).collect());
    let body = Body::Columns(|a, kind| {
        let DataType::Struct(fields) = kind.arrow() else { return exec_err!("a row is no record") };
        Ok(ColumnarValue::Array(Arc::new(StructArray::try_new(fields, ColumnarValue::values_to_arrays(a)?, None)?)))
    });
    Ok(Typed::apply("row", members.into_iter().map(|(_, value)| value).collect(), kind, body))
}

/// Each member of a record, with its name. Anything else has none.
pub fn members(record: &Typed) -> Vec<(String, Typed)> {
    let Type::Record(fields) = &record.kind else { return Vec::new() };
    let body = Body::Columns(|a, _| {
        let ColumnarValue::Scalar(datafusion::common::ScalarValue::Int64(Some(index))) = a[1] else {
            return exec_err!("a member is chosen by a constant");
        };
        map_column(a[0].clone(), |records| {
            let values = records.as_struct().column(index as usize);
            let nulls = NullBuffer::union(records.nulls(), values.nulls());
            Ok(make_array(values.to_data().into_builder().nulls(nulls).build()?))
        })
    });
    let member = |(index, (name, kind)): (i64, &(String, Type))| {
        (name.clone(), Typed::apply("member", vec![record.clone(), Typed::integer(index)], kind.clone(), body))
    };
    (0..).zip(fields).map(member).collect()
}

fn slice<'a>(items: &[Value<'a>], first: i64, last: i64) -> Value<'a> {
    let range = first.max(1) as usize - 1..last.clamp(0, items.len() as i64) as usize;
    Value::List(items.get(range).unwrap_or_default().to_vec())
}

/// The items, from inside any lists that it has.
fn leaves<'a>(list: &Value<'a>) -> Vec<Value<'a>> {
    list.items()
        .iter()
        .flat_map(|item| if let Value::List(_) = item { leaves(item) } else { vec![item.clone()] })
        .collect()
}

/// Whether each item of one list is in the other. A null is in none.
fn found(wanted: &Value, among: &Value) -> Result<Vec<bool>> {
    let keys = leaves(among).iter().filter_map(Value::known).map(Value::key).collect::<Result<HashSet<_>>>()?;
    leaves(wanted).iter().map(|item| Ok(keys.contains(&item.key()?))).collect()
}

fn dimensions(list: &Value) -> impl Iterator<Item = usize> {
    let levels = std::iter::successors(Some(list), |list| list.items().first());
    levels.map(|list| list.items().len()).take_while(|length| *length > 0)
}

fn length(a: &[Value]) -> Option<usize> {
    dimensions(&a[0]).nth((a[1].int() as usize).wrapping_sub(1))
}

/// Where the second argument is in the first. Here a null equals a null.
fn positions(a: &[Value]) -> Result<Vec<usize>> {
    let wanted = a[1].key()?;
    let keys = a[0].items().iter().map(Value::key).collect::<Result<Vec<_>>>()?;
    Ok((1..).zip(keys).filter(|(_, key)| *key == wanted).map(|(at, _)| at).collect())
}

fn replaced<'a>(a: &[Value<'a>], new: Option<&Value<'a>>) -> Result<Value<'a>> {
    let positions = positions(a)?;
    check_growth("array_replace", positions.len() * new.map_or(0, Value::size))?;
    let items = (1..)
        .zip(a[0].items())
        .filter_map(|(at, item)| if positions.binary_search(&at).is_ok() { new } else { Some(item) });
    Ok(a[0].known().map(|_| Value::List(items.cloned().collect())).into())
}

fn to_string<'a>(a: &[Value<'a>]) -> Result<Value<'a>> {
    if a[0].is_null() || a[1].is_null() {
        return Ok(Value::Null);
    }
    let for_null = a.get(2).cloned().unwrap_or_default();
    check_growth("array_to_string", a[0].items().len() * for_null.size())?;
    let items: Vec<_> =
        leaves(&a[0]).into_iter().map(|item| if item.is_null() { for_null.clone() } else { item }).collect();
    joined("array_to_string", &items, a[1].text())
}

fn fill<'a>(a: &[Value<'a>]) -> Result<Value<'a>> {
    let [Value::Int(count @ 0..)] = a[1].items() else {
        return exec_err!("array_fill takes one length of zero or more, as in ARRAY[3]");
    };
    check_growth("array_fill", (*count as usize).saturating_mul(size_of::<Value>() + a[0].size()))?;
    Ok(Value::List(vec![a[0].clone(); *count as usize]))
}

fn trim<'a>(a: &[Value<'a>]) -> Result<Value<'a>> {
    let length = a[0].items().len() as i64;
    if !(0..=length).contains(&a[1].int()) {
        return exec_err!("trim_array can take 0 to {length} items from this list");
    }
    Ok(slice(a[0].items(), 1, length - a[1].int()))
}

fn bucket<'a>(a: &[Value]) -> Result<Value<'a>> {
    if a[1].items().iter().any(Value::is_null) {
        return exec_err!("the bounds of width_bucket cannot be null");
    }
    let key = a[0].key()?;
    let bounds = a[1].items().iter().map(Value::key).collect::<Result<Vec<_>>>()?;
    Ok(bounds.partition_point(|bound| *bound <= key).into())
}
