//! The parts of an expression that need an operator of their own: aggregates, window functions, subqueries and
//! functions that give rows.
//!
//! Binding such a part gives a column that is not there yet. [`Binder::provide`] adds the operators for the columns
//! that a clause reads, once the plan has come as far as that clause.

use std::collections::HashSet;
use std::sync::Arc;

use brackish_error::err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, NullHandling, Result, internal_err, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::Binder;
use crate::aggregates::Call;
use crate::carry;
use crate::decorrelate::Decorrelation;
use crate::functions::sweeps::Sweep;
use crate::plans::{self, read_by};
use crate::typed::{Typed, column_named};
use crate::types::Type;

/// An expression of more parts is worked out once where it would be written twice, or nesting would double it each
/// time.
const MAX_REPEATED_PARTS: usize = 200;

#[derive(Clone, PartialEq)]
pub enum Work {
    Value(Expr),
    /// A row for each item of a list.
    Items(Expr),
    Aggregate(Call),
    /// `grouping(…)` of these keys.
    Grouping(Vec<Expr>),
    Window(Expr),
    /// `locf` or `interpolate` of a value, until the gaps are filled and it becomes a window function.
    Fill(Sweep, Expr),
    /// A subquery, as an aggregate with no keys.
    Summary(LogicalPlan),
}

#[derive(Clone)]
pub struct Deferred {
    pub names: Vec<String>,
    pub work: Work,
}

impl Binder<'_> {
    pub fn defer(&mut self, hint: &str, work: Work, kind: Type) -> Typed {
        let is_volatile = matches!(&work, Work::Value(expr) if expr.is_volatile());
        let known = self.scope().deferred.iter().find(|deferred| !is_volatile && deferred.work == work);
        let name = known.map(|deferred| deferred.names[0].clone()).unwrap_or_else(|| {
            let name = self.names.fresh(hint);
            self.scope().deferred.push(Deferred { names: vec![name.clone()], work });
            name
        });
        Typed::new(column_named(&name), kind)
    }

    /// The value as a column of this level, unless it is a constant.
    pub fn as_column(&mut self, value: Typed) -> Typed {
        match value.expr {
            Expr::Column(_) | Expr::Literal(..) | Expr::Placeholder(_) => value,
            expr => self.defer("value", Work::Value(expr), value.kind),
        }
    }

    /// The value in a form that can stand in several places.
    pub fn repeatable(&mut self, value: Typed) -> Result<Typed> {
        let mut parts = 0;
        let is_large = value.expr.exists(|_| {
            parts += 1;
            Ok(parts > MAX_REPEATED_PARTS)
        })?;
        match is_large || value.expr.is_volatile() {
            true if self.scope().has_no_plan => Err(carry(err!(
                StatementLimit,
                "a part that is used twice is past the limit of {MAX_REPEATED_PARTS} operators"
            ))),
            true => Ok(self.as_column(value)),
            false => Ok(value),
        }
    }

    /// What a piece of work reads of this level.
    pub fn inputs(&mut self, work: &Work) -> Vec<Expr> {
        match work {
            Work::Value(expr) | Work::Items(expr) | Work::Window(expr) | Work::Fill(_, expr) => vec![expr.clone()],
            Work::Aggregate(call) => call.arguments.iter().chain(&call.filter).cloned().collect(),
            Work::Grouping(_) => Vec::new(),
            Work::Summary(plan) => self.read_from_here(plan),
        }
    }

    /// The columns of this level that a subquery reads.
    pub fn read_from_here(&mut self, subquery: &LogicalPlan) -> Vec<Expr> {
        plans::outer_names(subquery)
            .iter()
            .filter(|name| self.scope().owns(name))
            .map(|name| column_named(name))
            .collect()
    }

    /// The work for the columns that the expressions read and the plan lacks.
    pub fn missing(&mut self, plan: &LogicalPlan, exprs: &[Expr]) -> Vec<Deferred> {
        let wanted: HashSet<&str> = exprs.iter().flat_map(read_by).collect();
        let is_missing = |name: &String| wanted.contains(name.as_str()) && !plans::has(plan, name);
        self.scope().deferred.iter().filter(|deferred| deferred.names.iter().any(is_missing)).cloned().collect()
    }

    pub fn provide(&mut self, mut plan: LogicalPlan, exprs: &[Expr]) -> Result<LogicalPlan> {
        let mut missing = self.missing(&plan, exprs);
        if missing.is_empty() {
            return Ok(plan);
        }
        super::query::check_joins(missing.iter().filter(|deferred| matches!(deferred.work, Work::Summary(_))).count())?;
        let mut inputs = Vec::new();
        for deferred in &mut missing {
            deferred.work = self.regrouped_work(deferred.work.clone())?;
            inputs.extend(self.inputs(&deferred.work));
        }
        // A summary reads key columns that are not the scope's own, and are there already.
        plan = self.provide(plan, &inputs)?;
        missing.retain(|deferred| !plans::has(&plan, &deferred.names[0]));

        let mut values = Vec::new();
        let mut lists = Vec::new();
        let mut windows = Vec::new();
        for Deferred { names, work } in missing {
            match work {
                Work::Value(expr) => values.push(expr.alias(&names[0])),
                Work::Items(list) => {
                    values.push(list.alias(&names[0]));
                    lists.push(Column::new_unqualified(&names[0]));
                }
                Work::Window(call) => windows.push((call, names)),
                Work::Summary(ref whole @ LogicalPlan::Aggregate(ref summary)) => {
                    plan = Decorrelation::new(&self.names, plan, whole).summary(summary)?;
                }
                Work::Fill(..) => {
                    return plan_err!(
                        "locf and interpolate go in the select list of a GROUP BY time_bucket_gapfill(…)"
                    );
                }
                Work::Summary(_) => return internal_err!("a subquery is no aggregate"),
                Work::Aggregate(_) | Work::Grouping(_) => {
                    return plan_err!(
                        "an aggregate cannot be a key of GROUP BY or stand inside another aggregate; use a subquery"
                    );
                }
            }
        }
        plan = plans::extend(with_windows(plan, windows)?, values)?;
        if lists.is_empty() { Ok(plan) } else { plans::unnest(plan, lists, NullHandling::Drop) }
    }

    /// An expression as it reads once the rows are grouped, if they are.
    pub fn regrouped(&mut self, expr: Expr) -> Result<Expr> {
        let scope = self.scope();
        let Some(keys) = &scope.keys else { return Ok(expr) };
        let regroup = |expr: Expr| match &expr {
            Expr::Literal(..) => Ok(Transformed::no(expr)),
            _ if let Some((_, column)) = keys.iter().find(|(key, _)| *key == expr) => {
                Ok(Transformed::new(column.clone(), true, TreeNodeRecursion::Jump))
            }
            Expr::Column(column) if scope.has_input(&column.name) => {
                let name = column.name.split('#').next().unwrap_or_default();
                plan_err!("the column `{name}` must be in GROUP BY or inside an aggregate, such as max or any_value")
            }
            _ => Ok(Transformed::no(expr)),
        };
        expr.transform_down(regroup).data()
    }

    fn regrouped_work(&mut self, work: Work) -> Result<Work> {
        Ok(match work {
            Work::Value(expr) => Work::Value(self.regrouped(expr)?),
            Work::Items(expr) => Work::Items(self.regrouped(expr)?),
            Work::Window(expr) => Work::Window(self.regrouped(expr)?),
            Work::Summary(plan) => Work::Summary(self.regrouped_subquery(plan)?),
            other => other,
        })
    }

    pub fn regrouped_subquery(&mut self, subquery: LogicalPlan) -> Result<LogicalPlan> {
        if self.scope().keys.is_none() {
            return Ok(subquery);
        }
        let read = self.read_from_here(&subquery);
        let renamed = read.iter().map(|column| self.regrouped(column.clone())).collect::<Result<Vec<_>>>()?;
        let rename = |expr: Expr| match &expr {
            Expr::OuterReferenceColumn(field, column)
                if let Some(index) = read.iter().position(|own| own.try_as_col() == Some(column))
                    && let Expr::Column(new) = &renamed[index] =>
            {
                Ok(Transformed::yes(Expr::OuterReferenceColumn(Arc::clone(field), new.clone())))
            }
            _ => Ok(Transformed::no(expr)),
        };
        subquery.transform_up(|plan| plan.map_expressions(|expr| expr.transform_up(rename))).data()
    }
}

/// One operator for the functions that share a partitioning and an order.
fn with_windows(mut plan: LogicalPlan, mut calls: Vec<(Expr, Vec<String>)>) -> Result<LogicalPlan> {
    let layout = |call: &Expr| match call {
        Expr::WindowFunction(call) => Some((call.params.partition_by.clone(), call.params.order_by.clone())),
        _ => None,
    };
    while let Some(first) = calls.first().map(|(call, _)| layout(call)) {
        let alike = calls.extract_if(.., |(call, _)| layout(call) == first).map(|(call, names)| call.alias(&names[0]));
        plan = plans::window(plan, alike.collect())?;
    }
    Ok(plan)
}
