//! Subqueries as joins.
//!
//! A subquery that only filters by the outer row is joined on those conditions, which a fold can run against reference
//! data. Any other is worked out for the *domain*, the distinct values of the outer columns that it reads, and joined
//! back on those values. That is Neumann and Kemper's "Unnesting Arbitrary Queries".

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{JoinType, NullHandling, Result, exec_err, plan_err};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, FetchType, Limit, LogicalPlan, Operator, SkipType, SortExpr, Window, WindowFrame, lit,
};

use crate::functions::Body;
use crate::functions::comparison::identity;
use crate::functions::conditional::coalesce;
use crate::limits::repeatable;
use crate::plans::{
    self, Names, columns_of, extend, filter, join, names_of, outer_names, project, read_by, substitute,
};
use crate::typed::{Typed, column_named};
use crate::types::Type;

/// Joins subqueries to the plan of the query around them.
pub struct Decorrelation<'a> {
    names: &'a Names,
    outer: LogicalPlan,
    /// The columns of `outer` that the subquery reads.
    parameters: Vec<String>,
}

/// A subquery as `SELECT columns FROM base WHERE conditions`, in which `base` reads nothing of the outer row.
struct Flat {
    base: LogicalPlan,
    conditions: Vec<Expr>,
    columns: HashMap<String, Expr>,
}

impl<'a> Decorrelation<'a> {
    pub fn new(names: &'a Names, outer: LogicalPlan, subquery: &LogicalPlan) -> Self {
        let parameters = outer_names(subquery).into_iter().filter(|name| plans::has(&outer, name)).collect();
        Self { names, outer, parameters }
    }

    /// Keeps the outer rows for which the subquery has a row, or with `LeftAnti` those for which it has none.
    pub fn exists(self, subquery: &LogicalPlan, kind: JoinType) -> Result<LogicalPlan> {
        match self.flatten(subquery)? {
            Some(flat) => {
                let conditions = self.localised(flat.conditions)?;
                join(self.outer, flat.base, kind, conditions)
            }
            None => self.through_domain(subquery, kind, Vec::new()),
        }
    }

    /// Adds the columns of an aggregate that has no keys, and so one row for each outer row.
    pub fn summary(self, summary: &Aggregate) -> Result<LogicalPlan> {
        let whole = LogicalPlan::Aggregate(summary.clone());
        if self.parameters.is_empty() {
            return join(self.outer, whole, JoinType::Inner, Vec::new());
        } else if let Some(flat) = self.flatten(&summary.input)?
            && let Some((grouped, conditions)) = self.grouped(summary, flat)?
        {
            return with_zero_counts(join(self.outer, grouped, JoinType::Left, conditions)?, &summary.aggr_expr);
        }
        // The outer plan runs twice, and a sum of floats in it may then differ in its last bit.
        let is_found = self.names.fresh("found");
        let joined =
            self.through_domain(&extend(whole, vec![lit(true).alias(&is_found)])?, JoinType::Left, Vec::new())?;
        let check = Body::Lenient(|a| match a[0].is_true() {
            true => Ok(true.into()),
            false => exec_err!("a subquery depends on a value that differs each time it is computed; round that value"),
        });
        filter(
            joined,
            [Typed::apply("found", vec![Typed::boolean(column_named(&is_found))], Type::Boolean, check).expr],
        )
    }

    /// `JOIN LATERAL`, inner or left.
    pub fn lateral(self, subquery: &LogicalPlan, kind: JoinType, mut conditions: Vec<Expr>) -> Result<LogicalPlan> {
        let is_inner = kind == JoinType::Inner;
        if self.parameters.is_empty() {
            return join(self.outer, subquery.clone(), kind, conditions);
        } else if !is_inner && kind != JoinType::Left {
            return plan_err!("only an inner or a left join can be LATERAL");
        } else if (is_inner || conditions.iter().all(|condition| *condition == lit(true)))
            && let Some(grafted) = self.graft(subquery, is_inner)?
        {
            return filter(grafted, conditions);
        }
        let Some(Flat { base, conditions: own, mut columns }) = self.flatten(subquery)? else {
            return self.through_domain(subquery, kind, conditions);
        };
        columns.retain(|name, _| !plans::has(&base, name));
        let mut computed: Vec<Expr> =
            names_of(subquery).filter_map(|name| Some(columns.get(name)?.clone().alias(name))).collect();
        let own = self.localised(own)?;
        if is_inner {
            computed = self.localised(computed)?;
            filter(extend(join(self.outer, base, kind, own)?, computed)?, conditions)
        } else if computed.iter().any(|column| self.reads_outer(column)) {
            self.through_domain(subquery, kind, conditions)
        } else {
            conditions.extend(own);
            join(self.outer, extend(base, computed)?, kind, conditions)
        }
    }

    fn is_correlated(&self, plan: &LogicalPlan) -> bool {
        outer_names(plan).iter().any(|name| self.parameters.contains(name))
    }

    fn reads_outer(&self, expr: &Expr) -> bool {
        let mut found = Vec::new();
        plans::outer_names_in(expr, &mut found);
        found.iter().any(|name| self.parameters.contains(name))
    }

    /// With the outer row's columns as ordinary ones, of these names.
    fn renamed(&self, expr: Expr, names: &[String]) -> Result<Expr> {
        plans::replace_outer(expr, &|name| {
            Some(column_named(&names[self.parameters.iter().position(|own| own == name)?]))
        })
    }

    fn localised(&self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.renamed(expr, &self.parameters)).collect()
    }

    fn flatten(&self, plan: &LogicalPlan) -> Result<Option<Flat>> {
        Ok(match plan {
            _ if !self.is_correlated(plan) => {
                Some(Flat { base: plan.clone(), conditions: Vec::new(), columns: HashMap::new() })
            }
            LogicalPlan::Projection(projection) => {
                let Some(flat) = self.flatten(&projection.input)? else { return Ok(None) };
                let columns = plans::meanings(projection)
                    .into_iter()
                    .map(|(name, expr)| Ok((name, substitute(expr, &flat.columns)?)));
                Some(Flat { columns: columns.collect::<Result<_>>()?, ..flat })
            }
            LogicalPlan::Filter(node) => {
                let Some(mut flat) = self.flatten(&node.input)? else { return Ok(None) };
                let conditions = split_conjunction_owned(substitute(node.predicate.clone(), &flat.columns)?);
                let (correlated, own): (Vec<_>, Vec<_>) =
                    conditions.into_iter().partition(|condition| self.reads_outer(condition));
                flat.conditions.extend(correlated);
                Some(Flat { base: filter(flat.base, own)?, ..flat })
            }
            _ => None,
        })
    }

    /// The aggregate by the values that the outer row is equated with, and the conditions to join it on.
    fn grouped(&self, summary: &Aggregate, flat: Flat) -> Result<Option<(LogicalPlan, Vec<Expr>)>> {
        let is_outer = |expr: &Expr| read_by(expr).next().is_none();
        let mut keys = Vec::new();
        let mut columns = Vec::new();
        let mut conditions = Vec::new();
        for condition in flat.conditions {
            let (inner, outer) = match condition {
                _ if is_outer(&condition) => {
                    conditions.push(condition);
                    continue;
                }
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_outer(&left) => (*right, *left),
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_outer(&right) => (*left, *right),
                _ => return Ok(None),
            };
            let name = self.names.fresh("key");
            columns.push(inner.alias(&name));
            conditions.push(outer.eq(column_named(&name)));
            keys.push(column_named(&name));
        }
        for name in
            names_of(&summary.input).filter(|name| summary.aggr_expr.iter().flat_map(read_by).any(|read| read == *name))
        {
            columns.push(substitute(column_named(name), &flat.columns)?.alias(name));
        }
        if columns.iter().any(|column| self.reads_outer(column)) {
            return Ok(None);
        }
        let grouped = plans::aggregate(project(flat.base, columns)?, keys, summary.aggr_expr.clone())?;
        Ok(Some((grouped, self.localised(conditions)?)))
    }

    /// A subquery that reads no table, as a function in `FROM` does, runs on the outer rows themselves.
    fn graft(&self, plan: &LogicalPlan, is_inner: bool) -> Result<Option<LogicalPlan>> {
        let has_unnest = |plan: &LogicalPlan| plan.exists(|node| Ok(matches!(node, LogicalPlan::Unnest(_))));
        // In a left join, a row with no items has nulls in their place, and must have nulls in all that follows from
        // them.
        let keeps_nulls = |expr: &Expr| match expr.clone().unalias() {
            Expr::ScalarFunction(call) => call.name() == "member",
            other => matches!(other, Expr::Column(_)),
        };
        let input = match plan {
            LogicalPlan::EmptyRelation(empty) => return Ok(empty.produce_one_row.then(|| self.outer.clone())),
            LogicalPlan::Projection(node) if is_inner || !has_unnest(&node.input)? => &node.input,
            LogicalPlan::Projection(node) if node.expr.iter().all(keeps_nulls) => &node.input,
            LogicalPlan::Unnest(node) if is_inner => &node.input,
            LogicalPlan::Unnest(node)
                if !has_unnest(&node.input)? && node.exec_columns.len() == node.schema.fields().len() =>
            {
                &node.input
            }
            LogicalPlan::Filter(node) if is_inner => &node.input,
            _ => return Ok(None),
        };
        let Some(input) = self.graft(input, is_inner)? else { return Ok(None) };
        let nulls = if is_inner { NullHandling::Drop } else { NullHandling::PreserveAndExpandEmpty };
        Ok(Some(match plan {
            LogicalPlan::Unnest(node) => plans::unnest(input, node.exec_columns.clone(), nulls)?,
            LogicalPlan::Filter(_) => filter(input, self.localised(plan.expressions())?)?,
            _ => project(input, columns_of(&self.outer).chain(self.localised(plan.expressions())?))?,
        }))
    }

    fn through_domain(
        mut self,
        subquery: &LogicalPlan,
        kind: JoinType,
        mut conditions: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        self.outer = repeatable(self.outer, "this subquery")?;
        let names = self.fresh_names();
        let pushed = self.push(subquery, &names)?;
        conditions.push(self.same(&self.parameters, &names)?);
        join(self.outer, pushed, kind, conditions)
    }

    fn fresh_names(&self) -> Vec<String> {
        self.parameters.iter().map(|name| self.names.fresh(name)).collect()
    }

    fn same(&self, left: &[String], right: &[String]) -> Result<Expr> {
        let side = |names: &[String]| {
            let typed = |(name, parameter): (&String, &String)| {
                Ok(Typed::new(
                    column_named(name),
                    Type::of(self.outer.schema().field_with_unqualified_name(parameter)?.data_type()),
                ))
            };
            names.iter().zip(&self.parameters).map(typed).collect::<Result<_>>().map(identity)
        };
        Ok(side(left)?.eq(side(right)?))
    }

    fn domain(&self, names: &[String]) -> Result<LogicalPlan> {
        let values = self.parameters.iter().zip(names).map(|(parameter, name)| column_named(parameter).alias(name));
        plans::aggregate(
            project(origin(&self.outer, &self.parameters)?, values)?,
            names.iter().map(|name| column_named(name)).collect(),
            Vec::new(),
        )
    }

    /// The plan's rows for every value of the domain, with that value in columns of these names.
    fn push(&self, plan: &LogicalPlan, names: &[String]) -> Result<LogicalPlan> {
        let own = || names.iter().map(|name| column_named(name));
        let exprs = || plan.expressions().into_iter().map(|expr| self.renamed(expr, names)).collect::<Result<Vec<_>>>();
        match plan {
            _ if !self.is_correlated(plan) => join(self.domain(names)?, plan.clone(), JoinType::Inner, Vec::new()),
            LogicalPlan::Projection(node) => project(self.push(&node.input, names)?, exprs()?.into_iter().chain(own())),
            LogicalPlan::Filter(node) => filter(self.push(&node.input, names)?, exprs()?),
            LogicalPlan::Unnest(node) => {
                plans::unnest(self.push(&node.input, names)?, node.exec_columns.clone(), node.options.null_handling)
            }
            LogicalPlan::Sort(node) => self.push(&node.input, names),
            LogicalPlan::Limit(node) => self.push_limit(node, names),
            LogicalPlan::Aggregate(node) if node.group_expr.is_empty() => {
                let inner = self.fresh_names();
                let keys = inner.iter().map(|name| column_named(name)).collect();
                let grouped = plans::aggregate(self.push(&node.input, &inner)?, keys, node.aggr_expr.clone())?;
                let joined = join(self.domain(names)?, grouped, JoinType::Left, vec![self.same(names, &inner)?])?;
                with_zero_counts(joined, &node.aggr_expr)
            }
            LogicalPlan::Aggregate(node) => {
                let keys = node.group_expr.iter().cloned().chain(own()).collect();
                plans::aggregate(self.push(&node.input, names)?, keys, node.aggr_expr.clone())
            }
            LogicalPlan::Window(node) => {
                let partitioned = |(expr, name): (&Expr, &str)| match expr.clone().unalias() {
                    Expr::WindowFunction(mut call) => {
                        call.params.partition_by.extend(own());
                        Expr::WindowFunction(call).alias(name)
                    }
                    other => other,
                };
                let calls = node
                    .window_expr
                    .iter()
                    .zip(names_of(plan).skip(node.input.schema().fields().len()))
                    .map(partitioned);
                Window::try_new(calls.collect(), Arc::new(self.push(&node.input, names)?)).map(LogicalPlan::Window)
            }
            LogicalPlan::Union(node) => {
                let inputs =
                    node.inputs.iter().map(|input| project(self.push(input, names)?, columns_of(input).chain(own())));
                plans::union(inputs.collect::<Result<_>>()?)
            }
            LogicalPlan::Join(node) if node.join_type != JoinType::Full => {
                let mut conditions = exprs()?;
                let mut right = LogicalPlan::clone(&node.right);
                if self.is_correlated(&right) {
                    let inner = self.fresh_names();
                    right = self.push(&right, &inner)?;
                    conditions.push(self.same(names, &inner)?);
                }
                join(self.push(&node.left, names)?, right, node.join_type, conditions)
            }
            _ => plan_err!(
                "a subquery cannot use the outer row inside a FULL JOIN or WITH RECURSIVE; join it afterwards"
            ),
        }
    }

    /// Numbers the rows of each value of the domain.
    fn push_limit(&self, limit: &Limit, names: &[String]) -> Result<LogicalPlan> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) = (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return plan_err!("a LIMIT must be a constant");
        };
        let order: Vec<SortExpr> =
            if let LogicalPlan::Sort(sort) = limit.input.as_ref() { sort.expr.clone() } else { Vec::new() };
        let name = self.names.fresh("row");
        let mut numbering = WindowFunction::new(row_number_udwf(), Vec::new());
        numbering.params.partition_by = names.iter().map(|name| column_named(name)).collect();
        numbering.params.order_by = order;
        numbering.params.window_frame = WindowFrame::new(Some(true));
        let numbered =
            Window::try_new(vec![Expr::from(numbering).alias(&name)], Arc::new(self.push(&limit.input, names)?))?;
        let last = fetch.map(|fetch| column_named(&name).lt_eq(lit(skip.saturating_add(fetch) as u64)));
        filter(LogicalPlan::Window(numbered), [column_named(&name).gt(lit(skip as u64))].into_iter().chain(last))
    }
}

/// A plan that has at least the same values in the wanted columns. It lacks the subqueries that were joined before, or
/// each one would double the plan.
fn origin(plan: &LogicalPlan, wanted: &[String]) -> Result<LogicalPlan> {
    let has_all = |input: &LogicalPlan| wanted.iter().all(|name| plans::has(input, name));
    let is_summary = |plan: &LogicalPlan| matches!(plan, LogicalPlan::Aggregate(node) if node.group_expr.is_empty());
    match plan {
        LogicalPlan::Join(node)
            if has_all(&node.left)
                && (matches!(node.join_type, JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti)
                    || node.join_type == JoinType::Inner && is_summary(&node.right)) =>
        {
            origin(&node.left, wanted)
        }
        LogicalPlan::Projection(node) if wanted.iter().all(|name| node.expr.contains(&column_named(name))) => {
            origin(&node.input, wanted)
        }
        LogicalPlan::Filter(node) => {
            let input = origin(&node.input, wanted)?;
            let mut conditions = split_conjunction_owned(node.predicate.clone());
            conditions.retain(|condition| read_by(condition).all(|name| plans::has(&input, name)));
            filter(input, conditions)
        }
        _ => Ok(plan.clone()),
    }
}

/// A count over no rows is 0, where the join that found no group has left a null.
fn with_zero_counts(plan: LogicalPlan, calls: &[Expr]) -> Result<LogicalPlan> {
    let is_count = |call: &&Expr| match (*call).clone().unalias() {
        Expr::AggregateFunction(call) => ["count", "approx_distinct"].contains(&call.func.name()),
        _ => false,
    };
    let counts: Vec<String> = calls.iter().filter(is_count).map(|call| call.qualified_name().1).collect();
    let column = |name: &str| match counts.iter().any(|count| count == name) {
        true => Ok(coalesce(vec![Typed::new(column_named(name), Type::BigInt), Typed::integer(0)])?.expr.alias(name)),
        false => Ok(column_named(name)),
    };
    let columns = names_of(&plan).map(column).collect::<Result<Vec<_>>>()?;
    if counts.is_empty() { Ok(plan) } else { project(plan, columns) }
}
