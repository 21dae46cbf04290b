//! An aggregate over a hopping window, in two steps: one over *panes*, which do not overlap, and one that merges each
//! window's panes. An event is then counted once, and only its pane's result is repeated.

use std::collections::HashMap;

use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::Binder;
use crate::aggregates::Call;
use crate::plans::{self, read_by, substitute};
use crate::typed::{Typed, column_named};
use crate::{is_hop, may_fail};

/// An aggregate whose expressions read the two sides of a hop's join themselves.
struct OverHop {
    hops: LogicalPlan,
    events: LogicalPlan,
    conditions: Vec<Expr>,
    keys: Vec<Typed>,
    calls: Vec<Call>,
}

fn inputs_of(call: &Call) -> impl Iterator<Item = &Expr> {
    call.arguments.iter().chain(&call.filter)
}

impl OverHop {
    /// `None` unless only filters and projections lie between the aggregate and a hop.
    fn find(input: &LogicalPlan, keys: &[Typed], calls: &[(String, Call)]) -> Result<Option<Self>> {
        let mut between = Vec::new();
        let mut below = input;
        while let LogicalPlan::Projection(_) | LogicalPlan::Filter(_) = below {
            between.push(below);
            below = below.inputs()[0];
        }
        if !is_hop(below) {
            return Ok(None);
        }
        let mut found = Self {
            hops: below.inputs()[0].clone(),
            events: below.inputs()[1].clone(),
            conditions: Vec::new(),
            keys: keys.to_vec(),
            calls: calls.iter().map(|(_, call)| call.clone()).collect(),
        };
        for operator in between {
            match operator {
                LogicalPlan::Projection(projection) => {
                    let meanings = plans::meanings(projection);
                    for expr in found.exprs() {
                        *expr = substitute(std::mem::take(expr), &meanings)?;
                    }
                }
                filter => found.conditions.extend(filter.expressions().into_iter().flat_map(split_conjunction_owned)),
            }
        }
        Ok(found.has_panes().then_some(found))
    }

    fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        let of_calls = self.calls.iter_mut().flat_map(|call| call.arguments.iter_mut().chain(&mut call.filter));
        self.keys.iter_mut().map(|key| &mut key.expr).chain(&mut self.conditions).chain(of_calls)
    }

    fn reads_window(&self, expr: &Expr) -> bool {
        read_by(expr).any(|name| plans::has(&self.hops, name))
    }

    /// Panes are computed before any condition on the window, which may be what keeps an expression from failing.
    fn has_panes(&mut self) -> bool {
        let is_guarded = self.conditions.iter().any(|condition| self.reads_window(condition))
            || self.calls.iter().any(|call| call.is_distinct && call.filter.is_some());
        !self.exprs().any(|expr| expr.is_volatile() || expr.contains_outer() || is_guarded && may_fail(expr))
            && self.keys.iter().any(|key| self.reads_window(&key.expr))
            && !self.calls.iter().flat_map(inputs_of).any(|input| self.reads_window(input))
    }

    /// What the second step needs of each event: the other keys, the pane, and the arguments of calls with `DISTINCT`.
    fn pane_keys(&self) -> Result<Vec<Typed>> {
        let (of_window, mut keys): (Vec<_>, Vec<_>) =
            self.keys.iter().cloned().partition(|key| self.reads_window(&key.expr));
        let of_window =
            of_window.iter().map(|key| &key.expr).chain(self.conditions.iter().filter(|one| self.reads_window(one)));
        let columns =
            of_window.flat_map(read_by).filter(|name| plans::has(&self.events, name)).sorted().map(column_named);
        let distinct = self.calls.iter().filter(|call| call.is_distinct).flat_map(inputs_of).cloned();
        for expr in columns.chain(distinct) {
            if keys.iter().all(|key| key.expr != expr) {
                keys.push(plans::typed(expr, &self.events)?);
            }
        }
        Ok(keys)
    }
}

impl Binder<'_> {
    /// As [`Self::aggregate`], or `None` if it cannot be done by panes.
    pub fn aggregate_by_panes(
        &self,
        input: &LogicalPlan,
        keys: &[Typed],
        calls: &[(String, Call)],
    ) -> Result<Option<(LogicalPlan, Vec<Expr>)>> {
        let Some(over) = OverHop::find(input, keys, calls)? else { return Ok(None) };
        let mut parts_of_calls = Vec::new();
        for call in &over.calls {
            let parts = match call.is_distinct {
                true => Some(Vec::new()),
                false => call.for_parts(over.events.schema(), self.session)?,
            };
            let Some(parts) = parts else { return Ok(None) };
            parts_of_calls.push(parts.into_iter().map(|part| (self.names.fresh("part"), part)).collect::<Vec<_>>());
        }
        let (of_window, of_event): (Vec<_>, Vec<_>) =
            over.conditions.iter().cloned().partition(|condition| over.reads_window(condition));
        let pane_keys = over.pane_keys()?;
        let events = plans::filter(over.events.clone(), of_event)?;
        let (panes, columns) = self.aggregate(events, &pane_keys, parts_of_calls.concat())?;

        let kept: Vec<(Expr, Expr)> = pane_keys.into_iter().map(|key| key.expr).zip(columns).collect();
        let by_name = kept.iter().filter_map(|(key, column)| Some((key.try_as_col()?.name.clone(), column.clone())));
        let by_name: HashMap<String, Expr> = by_name.collect();
        let of_pane = |expr: &Expr| match kept.iter().find(|(key, _)| key == expr) {
            Some((_, column)) => Ok(column.clone()),
            None => substitute(expr.clone(), &by_name),
        };
        let windows = plans::join(over.hops.clone(), panes, JoinType::Inner, Vec::new())?;
        let windows = plans::filter(windows, of_window.iter().map(of_pane).collect::<Result<Vec<_>>>()?)?;

        let mut merges = Vec::new();
        let mut results = Vec::new();
        for (((name, _), call), parts) in calls.iter().zip(&over.calls).zip(parts_of_calls) {
            if call.is_distinct {
                let arguments = call.arguments.iter().map(of_pane).collect::<Result<_>>()?;
                let filter = call.filter.as_ref().map(of_pane).transpose()?;
                merges.push((name.clone(), Call { arguments, filter, ..call.clone() }));
                results.push(column_named(name));
                continue;
            }
            let mut merged = Vec::new();
            for (column, part) in parts {
                let merge = part.merging(Typed::new(column_named(&column), part.returns.clone()));
                let column = self.names.fresh(name);
                merged.push(Typed::new(column_named(&column), merge.returns.clone()));
                merges.push((column, merge));
            }
            results.push(call.of_merged(merged)?.expr.alias(name));
        }
        let keys = over.keys.iter().map(|key| Ok(Typed::new(of_pane(&key.expr)?, key.kind.clone())));
        let (merged, key_columns) = self.aggregate_rows(windows, &keys.collect::<Result<Vec<_>>>()?, merges)?;
        Ok(Some((plans::project(merged, key_columns.iter().cloned().chain(results))?, key_columns)))
    }
}
