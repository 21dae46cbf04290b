//! Aggregates that need all of a group's values. They are collected in a list, which a function then works on.

use datafusion::common::{Result, exec_err};
use itertools::Itertools;

use crate::functions::{Body, json, text};
use crate::typed::Typed;
use crate::types::Type;
use crate::values::Value;
use crate::values::interval::Interval;

/// How one key of [`sorted`] is ordered.
pub fn direction(options: arrow::compute::SortOptions) -> i64 {
    i64::from(options.descending) + 2 * i64::from(options.nulls_first)
}

/// From records of a value and its sort keys, to the values in their order. Ties fall to the value.
pub fn sorted(records: Typed, item: &Type, directions: Vec<i64>, is_distinct: bool) -> Result<Typed> {
    let directions = Typed::literal(directions.into_iter().collect::<Value>(), Type::Int.list())?;
    let body = Body::Strict(|a| {
        let mut keyed = Vec::new();
        for record in a[0].items() {
            let Value::Record(members) = record else { continue };
            let mut keys = Vec::new();
            for ((_, key), direction) in members[1..].iter().zip(a[1].items()) {
                let is_descending = direction.int() & 1 == 1;
                let nulls_first = direction.int() & 2 == 2;
                keys.push(u8::from(key.is_null() != nulls_first));
                keys.extend(key.key()?.into_iter().map(|byte| if is_descending { !byte } else { byte }));
            }
            keys.extend(members[0].1.key()?);
            keyed.push((keys, &members[0].1));
        }
        keyed.sort_by(|a, b| a.0.cmp(&b.0));
        if a[2].is_true() {
            keyed.dedup_by(|a, b| a.0 == b.0);
        }
        Ok(keyed.into_iter().map(|(_, value)| value.clone()).collect())
    });
    Ok(Typed::apply(
        "sorted",
        vec![records, directions, Typed::literal(is_distinct, Type::Boolean)?],
        item.clone().list(),
        body,
    ))
}

fn members<'a, 'b>(record: &'b Value<'a>) -> impl Iterator<Item = &'b Value<'a>> {
    let members = if let Value::Record(members) = record { &members[..] } else { &[] };
    members.iter().map(|(_, value)| value)
}

/// The aggregate's result from its list, and any arguments that are the same for the whole group.
pub fn finish(name: &str, list: Typed, direct: Vec<Typed>) -> Result<Typed> {
    let item = list.kind.item().cloned().unwrap_or(Type::Text);
    let per_fraction =
        if direct.iter().any(|fraction| fraction.kind.item().is_some()) { item.clone().list() } else { item.clone() };
    let json = if name.starts_with("jsonb") { Type::Jsonb } else { Type::Json };
    let (name, returns, body) = match name {
        "string_agg" => ("string_agg", Type::Text, Body::Strict(string_agg)),
        "json_agg" | "jsonb_agg" => ("json_agg", json, Body::Strict(json_agg)),
        "json_object_agg" | "jsonb_object_agg" => {
            let body = Body::Strict(|a| {
                json::object(&a[0].items().iter().flat_map(members).cloned().collect::<Vec<_>>(), " ")
            });
            ("json_object_agg", json, body)
        }
        "mode" => ("mode", item, Body::Strict(mode)),
        "percentile_disc" => ("percentile_disc", per_fraction, Body::Strict(|a| for_each_fraction(a, discrete))),
        "percentile_cont" => ("percentile_cont", per_fraction, Body::Strict(|a| for_each_fraction(a, continuous))),
        "sum" | "avg" => return total(name, list, item),
        _ => return Ok(list),
    };
    Ok(Typed::apply(name, [list].into_iter().chain(direct).collect(), returns, body))
}

/// For `DISTINCT` values of a type that has no state of its own for them.
fn total(name: &str, list: Typed, item: Type) -> Result<Typed> {
    fn sum<'a>(items: &[Value<'a>]) -> Result<Value<'a>> {
        Ok(match items.first() {
            Some(Value::Interval(_)) => {
                items.iter().try_fold(Interval::default(), |sum, item| sum.plus(item.interval()))?.into()
            }
            _ => items.iter().map(|item| item.decimal().into_owned()).sum::<bigdecimal::BigDecimal>().into(),
        })
    }
    let total = Typed::apply("sum", vec![list.clone()], item, Body::Strict(|a| sum(a[0].items())));
    match name {
        "sum" => Ok(total),
        _ => crate::functions::arithmetic::arithmetic("/", total, crate::functions::call("cardinality", vec![list])?),
    }
}

/// Each record has a text, and the separator that goes before it.
fn string_agg<'a>(a: &[Value<'a>]) -> Result<Value<'a>> {
    let parts = a[0].items().iter().filter_map(|record| members(record).collect_tuple());
    text::joined(
        "string_agg",
        &parts.flat_map(|(text, between)| [between, text]).skip(1).cloned().collect::<Vec<_>>(),
        "",
    )
}

/// PostgreSQL starts a line for each record or list.
fn json_agg<'a>(a: &[Value<'a>]) -> Result<Value<'a>> {
    let item = |(index, item): (usize, &Value)| {
        let is_nested = index > 0 && matches!(item, Value::Record(_) | Value::List(_));
        Ok(format!("{}{}", if is_nested { "\n " } else { "" }, crate::values::json::of_value(item)?))
    };
    Ok(Value::json(crate::values::json::array(a[0].items().iter().enumerate().map(item).collect::<Result<Vec<_>>>()?)))
}

/// Of those that are as frequent, the first.
fn mode<'a>(a: &[Value<'a>]) -> Result<Value<'a>> {
    let keyed = a[0].items().iter().map(|item| Ok((item.key()?, item))).collect::<Result<Vec<_>>>()?;
    let longest = keyed.chunk_by(|a, b| a.0 == b.0).rev().max_by_key(|run| run.len());
    Ok(longest.map(|run| run[0].1.clone()).into())
}

fn for_each_fraction<'a>(a: &[Value<'a>], at: fn(&[Value<'a>], f64) -> Result<Value<'a>>) -> Result<Value<'a>> {
    let one = |fraction: &Value| match fraction.double() {
        _ if fraction.is_null() || a[0].items().is_empty() => Ok(Value::Null),
        fraction @ 0.0..=1.0 => at(a[0].items(), fraction),
        other => exec_err!("a percentile must be from 0 to 1, and not {other}"),
    };
    if let Value::List(fractions) = &a[1] { fractions.iter().map(one).collect() } else { one(&a[1]) }
}

fn discrete<'a>(items: &[Value<'a>], fraction: f64) -> Result<Value<'a>> {
    Ok(items[((fraction * items.len() as f64).ceil() as usize).saturating_sub(1)].clone())
}

fn continuous<'a>(items: &[Value<'a>], fraction: f64) -> Result<Value<'a>> {
    let at = fraction * (items.len() - 1) as f64;
    Ok(match (&items[at.floor() as usize], &items[at.ceil() as usize]) {
        (only, _) if at.fract() == 0.0 => only.clone(),
        (Value::Interval(low), Value::Interval(high)) => {
            high.plus(low.negated()?)?.times(at.fract())?.plus(*low)?.into()
        }
        (low, high) => (low.double() + at.fract() * (high.double() - low.double())).into(),
    })
}
