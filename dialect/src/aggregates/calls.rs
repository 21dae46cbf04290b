//! Which algorithm a call of an aggregate means, for the types of its arguments.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{AggregateUDF, Expr};

use super::collect::Collect;
use super::collected;
use super::function::Algorithm;
use super::regression::Regression;
use crate::functions::{arrays, foreign, no_match};
use crate::typed::Typed;
use crate::types::{MAX_DIGITS, Type};

/// Those that the session does not have under these names.
pub const OWN_NAMES: [&str; 22] = [
    "arg_max",
    "arg_min",
    "argmax",
    "argmin",
    "count_if",
    "countif",
    "every",
    "json_agg",
    "json_object_agg",
    "jsonb_agg",
    "jsonb_object_agg",
    "max_by",
    "min_by",
    "mode",
    "percentile_disc",
    "variance",
    "quantile_disc",
    "listagg",
    "distinct_sketch",
    "percentile_sketch",
    "merge_sketches",
    "window_funnel",
];
/// A sum has this many more digits than its values.
const SUM_DIGITS: u8 = 10;
const ASCENDING: SortOptions = SortOptions { descending: false, nulls_first: false };

/// One key of an `ORDER BY`.
#[derive(Clone, PartialEq)]
pub struct OrderKey {
    pub value: Typed,
    pub options: SortOptions,
}

/// A call as it was written.
#[derive(Default)]
pub struct Written {
    pub arguments: Vec<Typed>,
    pub is_distinct: bool,
    pub filter: Option<Expr>,
    pub order: Vec<OrderKey>,
    pub is_within_group: bool,
    pub ignores_nulls: bool,
    /// The order of a subquery that the rows come from, for an aggregate that depends on one and states none.
    pub input_order: Vec<OrderKey>,
}

/// A call as DataFusion runs it.
#[derive(Clone, PartialEq)]
pub struct Call {
    pub function: Arc<AggregateUDF>,
    pub arguments: Vec<Expr>,
    pub is_distinct: bool,
    pub filter: Option<Expr>,
    pub returns: Type,
}

/// Makes the SQL function's value from the call's.
pub type Finish = Box<dyn FnOnce(Typed) -> Result<Typed>>;

impl Call {
    pub(super) fn new(function: Arc<AggregateUDF>, arguments: Vec<Typed>, returns: Type) -> Self {
        let arguments = arguments.into_iter().map(|argument| argument.expr).collect();
        Self { function, arguments, is_distinct: false, filter: None, returns }
    }

    pub(super) fn ours(name: &str, algorithm: Algorithm, arguments: Vec<Typed>, returns: Type) -> Self {
        Self::new(algorithm.named(name, &returns), arguments, returns)
    }

    pub fn count() -> Self {
        Self::new(count_udaf(), vec![Typed::integer(1)], Type::BigInt)
    }

    /// The value of the row that sorts first.
    pub fn first(value: Typed, order: &[OrderKey]) -> Self {
        Self::pick("first_value", value, order, false)
    }

    fn pick(name: &str, value: Typed, order: &[OrderKey], is_last: bool) -> Self {
        let turned = |options: SortOptions| if is_last { !options } else { options };
        let orders = order.iter().map(|key| turned(key.options)).collect();
        let returns = value.kind.clone();
        let arguments = [value].into_iter().chain(order.iter().map(|key| key.value.clone().sort_key())).collect();
        Self::ours(name, Algorithm::Pick { orders, rest: turned(ASCENDING) }, arguments, returns)
    }

    pub fn only_where(self, condition: impl IntoIterator<Item = Expr>) -> Self {
        Self { filter: conjunction(self.filter.into_iter().chain(condition)), ..self }
    }
}

pub fn is_aggregate(name: &str, session: &SessionState) -> bool {
    OWN_NAMES.contains(&name) || session.aggregate_functions().contains_key(name)
}

fn is_known(value: &Typed) -> Option<Expr> {
    Some(value.expr.clone().is_not_null())
}

pub fn plan(name: &str, mut written: Written, session: &SessionState) -> Result<(Call, Finish)> {
    let name = match name {
        "every" => "bool_and",
        "mean" => "avg",
        "variance" | "var_samp" | "var_sample" => "var",
        "covar" => "covar_samp",
        "listagg" => "string_agg",
        "quantile_cont" => "percentile_cont",
        "quantile_disc" => "percentile_disc",
        other => other,
    };
    let is_ordered_set = ["mode", "percentile_cont", "percentile_disc", "approx_percentile_cont"].contains(&name);
    match (is_ordered_set, written.is_within_group, &written.order[..]) {
        (true, true, [key]) => written.arguments.insert(0, key.value.clone()),
        (true, false, []) => {}
        (true, ..) => return plan_err!("write it as in {name}(…) WITHIN GROUP (ORDER BY one_value)"),
        (false, true, _) if name != "string_agg" => return plan_err!("`{name}` does not take WITHIN GROUP"),
        _ => {}
    }
    let takes_distinct = ["count", "sum", "avg", "min", "max", "median", "bool_and", "bool_or", "bit_and", "bit_or"];
    if written.is_distinct && !takes_distinct.contains(&name) && !name.ends_with("_agg") {
        return plan_err!("`{name}` does not take DISTINCT; apply it to a subquery with SELECT DISTINCT");
    }
    let filter = written.filter.take();
    let (call, finish) = match collecting(name, &written)? {
        Some(planned) => planned,
        None if name == "window_funnel" => super::funnel::plan(&written.arguments)?,
        None => merging(name, written, session)?,
    };
    Ok((Call { filter: conjunction(filter.into_iter().chain(call.filter)), ..call }, finish))
}

/// The aggregates that need all the values, if this is one.
fn collecting(name: &str, written: &Written) -> Result<Option<(Call, Finish)>> {
    let as_text = |value: &Typed| value.clone().beside(&Type::Text);
    let pair = |first: Typed, second: Typed| arrays::record(vec![("first".into(), first), ("second".into(), second)]);
    let fraction = |given: &Typed| match given.kind {
        Type::List(_) => given.clone().cast(&Type::Double.list()),
        _ => given.clone().cast(&Type::Double),
    };
    let mut direct = Vec::new();
    let (item, known) = match (name, &written.arguments[..]) {
        ("array_agg" | "json_agg" | "jsonb_agg", [value]) => {
            (as_text(value)?, is_known(value).filter(|_| written.ignores_nulls))
        }
        ("json_object_agg" | "jsonb_object_agg", [key, value]) => (pair(as_text(key)?, as_text(value)?)?, None),
        ("string_agg", [text, between]) => {
            (pair(text.clone().cast(&Type::Text)?, between.clone().cast(&Type::Text)?)?, is_known(text))
        }
        ("mode", [value]) => (as_text(value)?, is_known(value)),
        ("percentile_disc" | "percentile_cont", [value, given]) => {
            direct.push(fraction(given)?);
            let is_as_it_is = name == "percentile_disc" || value.kind == Type::Interval;
            (if is_as_it_is { as_text(value)? } else { number(name, value)?.cast(&Type::Double)? }, is_known(value))
        }
        ("sum" | "avg", [value])
            if written.is_distinct && matches!(value.kind, Type::Numeric | Type::Approximate | Type::Interval) =>
        {
            (
                if value.kind == Type::Interval { value.clone() } else { value.clone().cast(&Type::Numeric)? },
                is_known(value),
            )
        }
        (_, given)
            if name.ends_with("_agg")
                || name.starts_with("percentile") && name != "percentile_sketch"
                || name == "mode" =>
        {
            return Err(no_match(name, given));
        }
        _ => return Ok(None),
    };
    let by_itself = |options| vec![OrderKey { value: item.clone(), options }];
    let order = match (name.ends_with("_agg"), written.order.first()) {
        (false, first) => by_itself(first.map_or(ASCENDING, |key| key.options)),
        (true, Some(_)) => written.order.clone(),
        (true, None) if written.is_distinct => by_itself(ASCENDING),
        (true, None) => written.input_order.clone(),
    };
    let item_type = item.kind.clone();
    let directions: Vec<i64> = order.iter().map(|key| collected::direction(key.options)).collect();
    let members = [item.clone()].into_iter().chain(order.into_iter().map(|key| key.value));
    let kept = if directions.is_empty() {
        item
    } else {
        arrays::record(members.enumerate().map(|(at, value)| (at.to_string(), value)).collect())?
    };
    let returns = kept.kind.clone().list();
    let algorithm = match Collect::takes(&kept.kind.arrow()) {
        true => Algorithm::Collect { shows_order: directions.is_empty() },
        false => Algorithm::Foreign(array_agg_udaf()),
    };
    let call = Call::ours(name, algorithm, vec![kept], returns).only_where(known);
    let name = name.to_owned();
    let is_distinct = written.is_distinct;
    let finish = move |list: Typed| {
        // Where a filter leaves no row, DataFusion may give an empty list.
        let list = Typed::apply(
            "nonempty",
            vec![list.clone()],
            list.kind,
            crate::functions::Body::Strict(|a| Ok(a[0].items().first().map(|_| a[0].clone()).into())),
        );
        let list =
            if directions.is_empty() { list } else { collected::sorted(list, &item_type, directions, is_distinct)? };
        collected::finish(&name, list, direct)
    };
    Ok(Some((call, Box::new(finish))))
}

fn number(name: &str, value: &Typed) -> Result<Typed> {
    match &value.kind {
        Type::Unknown => value.clone().cast(&Type::Double),
        kind if kind.is_number() => Ok(value.clone()),
        _ => Err(no_match(name, std::slice::from_ref(value))),
    }
}

fn merging(name: &str, written: Written, session: &SessionState) -> Result<(Call, Finish)> {
    let Written { arguments, is_distinct, order, ignores_nulls, input_order, .. } = written;
    let double = |value: &Typed| number(name, value)?.cast(&Type::Double);
    let as_text = |value: &Typed| value.clone().beside(&Type::Text);
    let by = |key: &Typed| [OrderKey { value: key.clone(), options: ASCENDING }];
    let mut shown = None;
    let call = match (name, &arguments[..]) {
        ("count", []) => Call::count(),
        ("count", values) => {
            let keys =
                values.iter().map(|value| if is_distinct { value.clone().equality_key() } else { value.clone() });
            Call { is_distinct, ..Call::new(count_udaf(), keys.collect(), Type::BigInt) }
        }
        ("count_if" | "countif", [condition]) => {
            Call::count().only_where([condition.clone().cast(&Type::Boolean)?.expr])
        }
        ("regr_count", [y, x]) => Call::count().only_where(is_known(&double(y)?)).only_where(is_known(&double(x)?)),
        ("sum" | "avg", [value]) if value.kind == Type::Interval || number(name, value)?.kind.is_number() => {
            shown = (name == "sum" && value.kind == Type::Real).then_some(Type::Real);
            Call { is_distinct, ..total(name, value.clone(), is_distinct, session)? }
        }
        ("min" | "max", [value]) if value.kind.is_float() => {
            shown = Some(value.kind.clone());
            let wanted = if name == "min" { Ordering::Less } else { Ordering::Greater };
            Call::ours(name, Algorithm::Extreme(wanted), vec![double(value)?], Type::Double)
        }
        ("min" | "max", [value]) if value.kind.needs_sort_key() || value.kind == Type::Boolean => {
            Call::pick(name, value.clone(), &by(value), name == "max").only_where(is_known(value))
        }
        ("min" | "max", [value]) => Call::new(session.udaf(name)?, vec![as_text(value)?], value.kind.or_text()),
        ("first_value" | "last_value", [value]) => {
            let order = if order.is_empty() { &input_order } else { &order };
            Call::pick(name, as_text(value)?, order, name == "last_value")
                .only_where(is_known(value).filter(|_| ignores_nulls))
        }
        ("any_value", [value]) => Call::pick(name, as_text(value)?, &[], false).only_where(is_known(value)),
        ("max_by" | "arg_max" | "argmax" | "min_by" | "arg_min" | "argmin", [value, key]) => {
            Call::pick(name, as_text(value)?, &by(key), name.contains("max")).only_where(is_known(key))
        }
        ("var" | "var_pop" | "var_population" | "stddev" | "stddev_samp" | "stddev_pop", [value]) => {
            shown = (!value.kind.is_float()).then_some(Type::Approximate);
            Call::new(session.udaf(name)?, vec![double(value)?], Type::Double)
        }
        (_, [y, x]) if Regression::named(name).is_ok() => {
            Call::ours(name, Algorithm::Regression, vec![double(y)?, double(x)?], Type::Double)
        }
        ("approx_distinct", [value]) => {
            Call::ours(name, Algorithm::ApproximateDistinct, vec![value.clone().equality_key()], Type::BigInt)
        }
        ("distinct_sketch", [value]) => {
            Call::ours(name, Algorithm::DistinctSketch, vec![value.clone().equality_key()], Type::Bytes)
        }
        ("percentile_sketch", [value]) => {
            Call::ours(name, Algorithm::PercentileSketch, vec![double(value)?], Type::Bytes)
        }
        ("merge_sketches", [sketch]) if sketch.kind == Type::Bytes => {
            Call::ours(name, Algorithm::MergeSketches, vec![sketch.clone()], Type::Bytes)
        }
        ("approx_median", [value]) => {
            Call::ours(name, Algorithm::ApproximatePercentile(0.5_f64.to_bits()), vec![double(value)?], Type::Double)
        }
        // A third argument sizes DataFusion's t-digest, and means nothing to our sketch.
        ("approx_percentile_cont", [value, fraction] | [value, fraction, _]) => {
            let given = double(fraction)?;
            // A parameter has no value while a statement is only described.
            let is_open = given.is_null() || matches!(given.expr, Expr::Placeholder(_));
            let fraction = given.with_value(|fraction| Some(fraction.double())).or(is_open.then_some(0.5));
            let fraction = fraction.filter(|fraction| (0.0..=1.0).contains(fraction));
            let fraction =
                fraction.ok_or_else(|| plan_datafusion_err!("a percentile must be a constant from 0 to 1"))?;
            let fraction = if order.iter().any(|key| key.options.descending) { 1.0 - fraction } else { fraction };
            Call::ours(name, Algorithm::ApproximatePercentile(fraction.to_bits()), vec![double(value)?], Type::Double)
        }
        ("approx_percentile_cont", _) => {
            return plan_err!("`{name}` takes a number and a fraction, as in (delay, 0.95)");
        }
        ("bool_and" | "bool_or", [value]) if matches!(value.kind, Type::Boolean | Type::Unknown) => {
            Call::new(session.udaf(name)?, vec![value.clone().cast(&Type::Boolean)?], Type::Boolean)
        }
        ("bit_and" | "bit_or" | "bit_xor", [value]) if value.kind.is_integer() => {
            Call::new(session.udaf(name)?, vec![value.clone()], value.kind.clone())
        }
        ("median", [value]) => {
            let value = if matches!(value.kind, Type::Decimal(..)) { value.clone() } else { double(value)? };
            Call { is_distinct, ..Call::new(session.udaf(name)?, vec![value.clone()], value.kind) }
        }
        ("approx_percentile_cont_with_weight", _) if order.is_empty() => {
            let function = session.udaf(name)?;
            let (arguments, _) =
                foreign::coerced(function.as_ref(), arguments.iter().map(double).collect::<Result<_>>()?)?;
            Call { arguments, ..Call::new(function, Vec::new(), Type::Double) }
        }
        _ => return Err(no_match(name, &arguments)),
    };
    let finish = move |value: Typed| shown.iter().try_fold(value.canonical(), Typed::cast);
    Ok((call, Box::new(finish)))
}

/// `sum` or `avg`, which are exact for all but floats.
pub(super) fn total(name: &str, value: Typed, is_distinct: bool, session: &SessionState) -> Result<Call> {
    let is_mean = name == "avg";
    let (held, returns) = match &value.kind {
        Type::Unknown | Type::Real | Type::Double => {
            return Ok(Call::new(session.udaf(name)?, vec![value.cast(&Type::Double)?], Type::Double));
        }
        // A float adds these exactly, until there are millions of the very largest.
        Type::SmallInt | Type::Int if is_mean && !is_distinct => {
            return Ok(Call::new(session.udaf(name)?, vec![value.cast(&Type::Double)?], Type::Approximate));
        }
        Type::Interval => (Type::Interval, Type::Interval),
        kind if is_mean && (kind.is_integer() || *kind == Type::Whole) => (Type::BigInt, Type::Approximate),
        Type::SmallInt | Type::Int | Type::WideInt => (Type::BigInt, Type::BigInt),
        Type::BigInt | Type::Whole => (Type::BigInt, Type::Whole),
        Type::Decimal(..) if is_mean => (value.kind.clone(), Type::Numeric),
        Type::Decimal(precision, scale) => {
            (value.kind.clone(), Type::Decimal((precision + SUM_DIGITS).min(MAX_DIGITS), *scale))
        }
        _ => (Type::Numeric, Type::Numeric),
    };
    Ok(Call::ours(name, if is_mean { Algorithm::Mean } else { Algorithm::Sum }, vec![value.cast(&held)?], returns))
}
