//! `ASOF JOIN`: for each row on the left, the nearest row on the right with its key, at or before its time.
//!
//! Both sides go into one list in the order of time, and each row on the right is carried forward to those on the left.
//! That is done for each key and **hour**, so a new row costs the rows of its hour and not all its key's history. An
//! hour starts with the row that was last before it, which the same is done for over the hours' last rows.

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::common::{JoinType, Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, SortExpr, cast, lit};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};
use itertools::Itertools;

use super::Binder;
use super::scope::{Relation, Scope};
use super::subqueries::parts_of_and;
use crate::aggregates::{Call, OrderKey};
use crate::functions::arrays;
use crate::functions::comparison::comparable;
use crate::functions::sweeps::Sweep;
use crate::limits::repeatable;
use crate::plans::{self, null_like, read_by};
use crate::typed::{Typed, column_named};
use crate::types::Type;
use crate::values::calendar::HOUR;

const USAGE: &str = "ASOF JOIN takes keys that are compared with =, and one comparison of times, as in \
                     ON o.currency = r.currency AND o.at >= r.at; put any other condition in WHERE or in a subquery";

/// Of a value on the left with one on the right.
pub struct Comparison {
    pub operator: Operator,
    pub sides: Vec<Typed>,
}

/// What one side is matched by.
struct Side {
    rows: LogicalPlan,
    /// There is at least one, so that a stage can keep the join.
    keys: Vec<Typed>,
    time: Typed,
}

impl Side {
    /// `None` if the time is not a moment.
    fn hour(&self) -> Option<Typed> {
        let number = cast(self.time.expr.clone(), DataType::Int64);
        let hour = if self.time.kind == Type::Date { number } else { number / lit(HOUR) };
        self.time.kind.is_moment().then(|| Typed::new(hour, Type::BigInt))
    }

    fn keys_and_hour(&self) -> Vec<Typed> {
        self.keys.iter().cloned().chain(self.hour()).collect()
    }

    fn matched_by(&self) -> impl Iterator<Item = &Expr> {
        self.keys.iter().chain([&self.time]).map(|value| &value.expr)
    }

    /// A null matches nothing.
    fn without_nulls(self) -> Result<Self> {
        let known: Vec<Expr> = self.matched_by().map(|value| value.clone().is_not_null()).collect();
        Ok(Self { rows: plans::filter(self.rows, known)?, ..self })
    }
}

/// Some rows of a list that is swept. All its parts have the same types.
struct Part {
    rows: LogicalPlan,
    keys: Vec<Expr>,
    order: Vec<Expr>,
    /// The record of a row on the right.
    carried: Expr,
    others: Vec<Expr>,
}

/// The rows of a list that had nothing to carry, each with what was carried to it.
struct Swept {
    rows: LogicalPlan,
    keys: Vec<Expr>,
    order: Vec<Expr>,
    found: Expr,
}

impl Binder<'_> {
    pub fn comparisons(&mut self, condition: &ast::Expr, [left, right]: [&Relation; 2]) -> Result<Vec<Comparison>> {
        let both = Scope::new([&left.columns[..], &right.columns].concat());
        let is_of = |side: &Relation, value: &Typed| {
            value.expr.any_column_refs() && read_by(&value.expr).all(|name| plans::has(&side.plan, name))
        };
        let compare = |binder: &mut Self, part: &ast::Expr| {
            let ast::Expr::BinaryOp { left: first, op, right: second } = part else { return plan_err!("{USAGE}") };
            let operator = match op {
                BinaryOperator::Eq => Operator::Eq,
                BinaryOperator::Gt => Operator::Gt,
                BinaryOperator::GtEq => Operator::GtEq,
                BinaryOperator::Lt => Operator::Lt,
                BinaryOperator::LtEq => Operator::LtEq,
                _ => return plan_err!("{USAGE}"),
            };
            match (binder.expression(first)?, binder.expression(second)?, operator.swap()) {
                (a, b, _) if is_of(left, &a) && is_of(right, &b) => Ok(Comparison { operator, sides: vec![a, b] }),
                (a, b, Some(operator)) if is_of(right, &a) && is_of(left, &b) => {
                    Ok(Comparison { operator, sides: vec![b, a] })
                }
                _ => plan_err!("{USAGE}"),
            }
        };
        self.within(Scope { plain_clause: Some("ON"), ..both }, |binder| {
            parts_of_and(condition).into_iter().map(|part| compare(binder, part)).collect()
        })
    }

    /// `first` is the first item of the joins on the left. Where it has the keys and the times, its hours stand in for
    /// theirs, or the plan of each further `ASOF JOIN` would be twice as large.
    pub fn as_of(
        &self,
        [left, right]: [&Relation; 2],
        first: &LogicalPlan,
        kind: JoinType,
        comparisons: Vec<Comparison>,
    ) -> Result<LogicalPlan> {
        if !matches!(kind, JoinType::Inner | JoinType::Left) {
            return plan_err!("an ASOF JOIN is inner or LEFT; put the side whose rows all stay on the left");
        } else if plans::outer_names(&right.plan).iter().any(|name| plans::has(&left.plan, name)) {
            return plan_err!("an ASOF JOIN cannot be LATERAL");
        }
        let (operator, [on_left, on_right]) = sides([left, right], comparisons)?;
        let on_right = on_right.without_nulls()?;
        let is_forward = matches!(operator, Operator::Gt | Operator::GtEq);
        // At one time, the rows on the right come first if they match.
        let turn_of_right = lit(matches!(operator, Operator::Gt | Operator::Lt));
        let turn_of_left = lit(matches!(operator, Operator::GtEq | Operator::LtEq));

        let values = right.values().into_iter().unique_by(|value| value.expr.clone());
        let record = arrays::record(values.map(|value| (plans::name_of(&value.expr), value)).collect())?;
        let tie = record.clone().sort_key();
        let [no_time, no_tie, no_record] = [&on_right.time, &tie, &record].map(|value| Typed::null(value.kind.clone()));
        let (no_tie, no_record) = (no_tie?.expr, no_record?.expr);
        let of_left: Vec<Expr> = plans::columns_of(&left.plan).collect();
        let no_left = of_left.iter().map(|column| null_like(column, &left.plan)).collect::<Result<Vec<_>>>()?;
        let keys = |side: &Side| side.keys_and_hour().into_iter().map(|key| key.expr).collect();

        let mut parts = vec![
            Part {
                rows: on_left.rows.clone(),
                keys: keys(&on_left),
                order: vec![on_left.time.expr.clone(), turn_of_left, no_tie.clone()],
                carried: no_record,
                others: of_left.clone(),
            },
            Part {
                rows: on_right.rows.clone(),
                keys: keys(&on_right),
                order: vec![on_right.time.expr.clone(), turn_of_right.clone(), tie.expr],
                carried: record.expr.clone(),
                others: no_left.clone(),
            },
        ];
        if on_left.hour().is_some() {
            let is_of_first = |value: &Expr| value.try_as_col().is_some_and(|column| plans::has(first, &column.name));
            let has_them = on_left.matched_by().all(|value| !value.any_column_refs() || is_of_first(value));
            let wanted = Side { rows: if has_them { first.clone() } else { on_left.rows }, ..on_left };
            let Swept { rows, keys, order, found } = self.before_each_hour(wanted, &on_right, &record, is_forward)?;
            let keys = [&keys[..], &order[..1]].concat();
            let order = vec![no_time?.expr, turn_of_right, no_tie];
            parts.push(Part { rows, keys, order, carried: found, others: no_left });
        }
        let names: Vec<&str> = plans::names_of(&left.plan).collect();
        let Swept { rows, found, .. } = self.sweep(parts, &names, is_forward)?;
        let rows = plans::filter(rows, (kind == JoinType::Inner).then(|| found.clone().is_not_null()))?;
        let of_right =
            arrays::members(&Typed::new(found, record.kind)).into_iter().map(|(name, value)| value.expr.alias(name));
        plans::project(rows, of_left.into_iter().chain(of_right))
    }

    /// For each key and hour that the left side has, the last row of the right side before that hour, if there is one.
    fn before_each_hour(&self, left: Side, right: &Side, record: &Typed, is_forward: bool) -> Result<Swept> {
        let by = |value: Typed, descending| OrderKey { value, options: SortOptions { descending, nulls_first: false } };
        let last = Call::first(record.clone(), &[by(right.time.clone(), is_forward), by(record.clone(), true)]);
        let name = self.names.fresh("last");
        let mut parts = Vec::new();
        for (side, call) in [(&left.without_nulls()?, None), (right, Some((name.clone(), last)))] {
            let is_right = call.is_some();
            let rows = repeatable(side.rows.clone(), "ASOF JOIN")?;
            let (rows, mut keys) = self.aggregate(rows, &side.keys_and_hour(), Vec::from_iter(call))?;
            let order = keys.pop().into_iter().chain([lit(is_right)]).collect();
            let carried = if is_right { column_named(&name) } else { Typed::null(record.kind.clone())?.expr };
            parts.push(Part { rows, keys, order, carried, others: Vec::new() });
        }
        let swept = self.sweep(parts, &[], is_forward)?;
        Ok(Swept { rows: plans::filter(swept.rows, [swept.found.clone().is_not_null()])?, ..swept })
    }

    /// Only the first key of the order turns round, and nulls always come first.
    fn sweep(&self, parts: Vec<Part>, others: &[&str], is_forward: bool) -> Result<Swept> {
        let fresh = |hint, count| (0..count).map(|_| self.names.fresh(hint)).collect::<Vec<_>>();
        let keys = fresh("key", parts[0].keys.len());
        let order = fresh("time", parts[0].order.len());
        let [carried, found] = ["carried", "found"].map(|hint| self.names.fresh(hint));
        let names = || keys.iter().chain(&order).chain([&carried]).map(String::as_str).chain(others.iter().copied());
        let list = parts.into_iter().map(|part| {
            let values = part.keys.into_iter().chain(part.order).chain([part.carried]).chain(part.others);
            plans::project(part.rows, values.zip(names()).map(|(value, name)| value.alias(name)))
        });
        let list = plans::union(list.collect::<Result<_>>()?)?;

        let [keys, order] = [keys, order].map(|names| names.iter().map(|name| column_named(name)).collect::<Vec<_>>());
        let sorts = order.iter().enumerate().map(|(at, key)| SortExpr::new(key.clone(), is_forward || at > 0, true));
        let call = Sweep::Carried.over(vec![column_named(&carried)], keys.clone(), sorts.collect());
        let rows = plans::filter(plans::window(list, vec![call.alias(&found)])?, [column_named(&carried).is_null()])?;
        Ok(Swept { rows, keys, order, found: column_named(&found) })
    }
}

/// The comparison of times, and both sides with their values in common types.
fn sides(relations: [&Relation; 2], comparisons: Vec<Comparison>) -> Result<(Operator, [Side; 2])> {
    let (of_keys, of_times): (Vec<_>, Vec<_>) = comparisons.into_iter().partition(|one| one.operator == Operator::Eq);
    let [Comparison { operator, sides: times }] =
        <[_; 1]>::try_from(of_times).map_err(|_| plan_datafusion_err!("{USAGE}"))?;
    let times = comparable(times)?;
    let mut keys = of_keys.into_iter().map(|one| comparable(one.sides)).collect::<Result<Vec<_>>>()?;
    if keys.is_empty() {
        keys.push(vec![Typed::boolean(lit(true)); 2]);
    }
    let side = |at: usize| Side {
        rows: relations[at].plan.clone(),
        keys: keys.iter().map(|pair| pair[at].clone().equality_key()).collect(),
        time: times[at].clone().sort_key(),
    };
    Ok((operator, [side(0), side(1)]))
}
