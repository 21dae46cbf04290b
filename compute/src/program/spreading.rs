//! Spreading the sets of `count(DISTINCT …)`, `sum(DISTINCT …)` and `avg(DISTINCT …)`, so that no group has to hold one.
//!
//! Each value of each group becomes a group of its own, and a plain call adds those up. There is one such *part* for each
//! list of arguments, and one for all other calls. Every part has a row for every group, and a join puts them together.

use std::sync::Arc;

use datafusion::common::{Column, JoinType, NullEquality, Result};
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Aggregate, Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, ident, lit};

use crate::fold::groups::call_with_set;
use crate::reading::named_as;

/// A call's number among those of its aggregate, and the call.
type Numbered<T> = (usize, T);

/// The same rows as `aggregate` has. `stage` is given each new operator, once its inputs are in place.
pub fn spread(aggregate: &Aggregate, stage: impl FnMut(LogicalPlan) -> Result<LogicalPlan>) -> Result<LogicalPlan> {
    let mut plain = Vec::new();
    let mut sets: Vec<Vec<Numbered<AggregateFunction>>> = Vec::new();
    for (number, written) in aggregate.aggr_expr.iter().enumerate() {
        let Some(call) = call_with_set(written) else {
            plain.push(written.clone().unalias().alias(result_name(number)));
            continue;
        };
        match sets.iter_mut().find(|calls| calls[0].1.params.args == call.params.args) {
            Some(calls) => calls.push((number, call)),
            None => sets.push(vec![(number, call)]),
        }
    }
    let mut parts = Parts { aggregate, stage };
    let mut whole = parts.of_set(0, &sets[0])?;
    for (part, calls) in sets.iter().enumerate().skip(1) {
        let next = parts.of_set(part, calls)?;
        whole = parts.join(whole, part, next)?;
    }
    if !plain.is_empty() {
        let next = parts.of_input(sets.len(), Vec::new(), plain)?;
        whole = parts.join(whole, sets.len(), next)?;
    }
    let columns = parts.key_names(0).chain((0..aggregate.aggr_expr.len()).map(result_name)).map(ident);
    named_as(LogicalPlanBuilder::from(whole).project(columns)?.build()?, &aggregate.schema)
}

fn result_name(call: usize) -> String {
    format!("__result_{call}")
}

fn value_name(argument: usize) -> String {
    format!("__value_{argument}")
}

struct Parts<'a, F> {
    aggregate: &'a Aggregate,
    stage: F,
}

impl<F: FnMut(LogicalPlan) -> Result<LogicalPlan>> Parts<'_, F> {
    fn key_names(&self, part: usize) -> impl Iterator<Item = String> + use<F> {
        (0..self.aggregate.group_expr.len()).map(move |key| format!("__key_{part}_{key}"))
    }

    /// Groups the aggregate's input by its keys and by some values.
    fn of_input(&mut self, part: usize, values: Vec<Expr>, calls: Vec<Expr>) -> Result<LogicalPlan> {
        let keys = self.aggregate.group_expr.iter().cloned().chain(values);
        let names = self.key_names(part).chain((0..).map(value_name));
        let keys = keys.zip(names).map(|(key, name)| key.unalias().alias(name)).collect();
        (self.stage)(LogicalPlan::Aggregate(Aggregate::try_new(Arc::clone(&self.aggregate.input), keys, calls)?))
    }

    /// The calls all have the same arguments. A value counts for one if any of its rows passes that call's filter.
    fn of_set(&mut self, part: usize, calls: &[Numbered<AggregateFunction>]) -> Result<LogicalPlan> {
        let arguments = calls[0].1.params.args.clone();
        let mut passed = Vec::new();
        let mut totals = Vec::new();
        for (number, call) in calls {
            let mut conditions: Vec<Expr> =
                (1..arguments.len()).map(|other| ident(value_name(other)).is_not_null()).collect();
            if let Some(filter) = &call.params.filter {
                let name = format!("__passed_{number}");
                passed.push(count(lit(true)).filter(Expr::clone(filter)).build()?.alias(&name));
                conditions.push(ident(name).gt(lit(0_i64)));
            }
            let mut total = call.clone();
            total.params.args = vec![ident(value_name(0))];
            total.params.distinct = false;
            total.params.filter = conjunction(conditions).map(Box::new);
            totals.push(Expr::AggregateFunction(total).alias(result_name(*number)));
        }
        let values = Arc::new(self.of_input(part, arguments, passed)?);
        let keys = self.key_names(part).map(ident).collect();
        (self.stage)(LogicalPlan::Aggregate(Aggregate::try_new(values, keys, totals)?))
    }

    fn join(&mut self, earlier: LogicalPlan, part: usize, next: LogicalPlan) -> Result<LogicalPlan> {
        let keys = |part| self.key_names(part).map(Column::from_name).collect::<Vec<_>>();
        let earlier = LogicalPlanBuilder::from(earlier);
        let joined = match keys(0) {
            none if none.is_empty() => earlier.cross_join(next),
            own => earlier.join_detailed(next, JoinType::Inner, (own, keys(part)), None, NullEquality::NullEqualsNull),
        };
        (self.stage)(joined?.build()?)
    }
}
