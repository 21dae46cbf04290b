//! A query's outer clauses: `WITH`, `ORDER BY`, `LIMIT` and `FETCH`.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::compute::SortOptions;
use brackish_error::err;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::functions_window::rank::rank_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, SortExpr, Window, WindowFrame, lit};
use datafusion::sql::sqlparser::ast::{self, LimitClause, SetExpr, SetOperator, SetQuantifier, visit_relations};

use super::scope::{Column, Relation, Scope};
use super::select::Clauses;
use super::{Binder, name_of, parts_of, refuse};
use crate::aggregates::OrderKey;
use crate::limits::repeatable;
use crate::typed::{Typed, column_named};
use crate::types::Type;
use crate::{carry, plans};

/// Each use of a `WITH` query or a view is a copy of it, so a few lines can stand for billions of operators.
pub const MAX_STEPS: usize = 20_000;
/// A subquery in an expression is a join too. The time to plan them grows faster than their number.
const MAX_JOINS: usize = 1_000;

pub struct Cte {
    pub name: String,
    pub relation: Relation,
}

pub fn sort_exprs(order: &[OrderKey]) -> Vec<SortExpr> {
    order
        .iter()
        .map(|key| key.value.clone().sort_key().expr.sort(!key.options.descending, key.options.nulls_first))
        .collect()
}

pub fn sort_options(options: ast::OrderByOptions) -> SortOptions {
    let descending = options.asc == Some(false);
    SortOptions { descending, nulls_first: options.nulls_first.unwrap_or(descending) }
}

/// How often a query names a table.
fn readings(query: &ast::Query, table: &str) -> usize {
    let mut count = 0;
    let _ = visit_relations(query, |read| {
        count += usize::from(parts_of(read) == [table]);
        ControlFlow::<()>::Continue(())
    });
    count
}

pub fn check_joins(joins: usize) -> Result<()> {
    if joins > MAX_JOINS {
        Err(carry(err!(StatementLimit, "it is past the limit of {MAX_JOINS} joins and subqueries")))
    } else {
        Ok(())
    }
}

fn check_size(plan: &LogicalPlan) -> Result<()> {
    let mut steps = 0;
    let mut joins = 0;
    let is_past = |step: &LogicalPlan| {
        steps += 1;
        joins += usize::from(matches!(step, LogicalPlan::Join(_)));
        Ok(steps > MAX_STEPS)
    };
    if plan.exists(is_past)? {
        return Err(carry(err!(
            StatementLimit,
            "with its views and WITH queries in place, it is past the limit of {MAX_STEPS} steps"
        )));
    }
    check_joins(joins)
}

impl Binder<'_> {
    #[recursive::recursive]
    pub fn query(&mut self, query: &ast::Query) -> Result<Relation> {
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse([
            (!locks.is_empty(), "FOR UPDATE or FOR SHARE", "nothing is written here, so leave it out"),
            (for_clause.is_some(), "FOR JSON or FOR XML", "use json_agg"),
            (settings.is_some(), "SETTINGS", "leave it out"),
            (format_clause.is_some(), "FORMAT", "choose the format in the client"),
        ])?;
        let outer_ctes = self.ctes.len();
        let bind = || {
            for cte in with.iter().flat_map(|with| &with.cte_tables) {
                let name = name_of(&cte.alias.name);
                if self.ctes[outer_ctes..].iter().any(|earlier| earlier.name == name) {
                    return plan_err!("WITH names `{name}` twice");
                }
                let mut relation = self.cte(cte, with.as_ref().is_some_and(|with| with.recursive))?;
                if readings(query, &name) > 1 + readings(&cte.query, &name) {
                    relation.plan = repeatable(relation.plan, &format!("`{name}`, which is read more than once,"))?;
                }
                self.ctes.push(Cte { name, relation });
            }
            let relation = match (body.as_ref(), order_by) {
                (SetExpr::Select(select), _) => self.select(select, order_by.as_ref())?,
                (other, None) => self.set_expr(other)?,
                (other, Some(_)) => {
                    let rows = self.set_expr(other)?;
                    self.over(rows, &Clauses { order_by: order_by.as_ref(), ..Clauses::default() })?
                }
            };
            let relation = self.limited(relation, limit_clause.as_ref(), fetch.as_ref())?;
            let relation = pipe_operators.iter().try_fold(relation, |relation, step| self.pipe(relation, step))?;
            check_size(&relation.plan).map(|()| relation)
        };
        let result = { bind }();
        self.ctes.truncate(outer_ctes);
        result
    }

    fn cte(&mut self, cte: &ast::Cte, may_recur: bool) -> Result<Relation> {
        let name = name_of(&cte.alias.name);
        if !may_recur || readings(&cte.query, &name) == 0 {
            let relation = self.query(&cte.query)?;
            return self.aliased(relation, Some(&cte.alias));
        }
        let ast::Query { with: None, order_by: None, limit_clause: None, fetch: None, body, .. } = cte.query.as_ref()
        else {
            return plan_err!("the recursive query `{name}` cannot have WITH, ORDER BY or LIMIT; put them outside it");
        };
        let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = body.as_ref() else {
            return plan_err!(
                "write the recursive query `{name}` as its first rows, then UNION or UNION ALL, then the step"
            );
        };
        let first = self.set_expr(left)?;
        let mut first = self.aliased(first, Some(&cte.alias))?;
        for column in
            first.columns.iter_mut().filter(|column| column.value.kind.is_numeric() && column.value.kind != Type::Whole)
        {
            // The steps may need more digits than the first rows have.
            column.value = column.value.clone().cast(&Type::Numeric)?;
        }
        let first = self.projected(first.plan, first.columns, Vec::new())?;
        let table_name = self.names.fresh(&name);
        let table = CteWorkTable::new(&table_name, crate::nullable(first.plan.schema()));
        let earlier = LogicalPlanBuilder::scan(
            TableReference::bare(table_name.as_str()),
            provider_as_source(Arc::new(table)),
            None,
        )?
        .build()?;
        self.ctes.push(Cte { name: name.clone(), relation: Relation::new(earlier, first.columns.clone()) });
        let step = self.set_expr(right);
        self.ctes.pop();
        let step = step?;
        if step.columns.len() != first.columns.len() {
            return plan_err!("the two parts of the recursive query `{name}` must have the same number of columns");
        }
        let cast = |((column, like), name): ((Column, &Column), &str)| {
            Ok(column.value.cast(&like.value.kind)?.expr.alias(name))
        };
        let columns = step.columns.into_iter().zip(&first.columns).zip(plans::names_of(&first.plan)).map(cast);
        let step = plans::project(step.plan, columns.collect::<Result<Vec<_>>>()?)?;
        let plan = LogicalPlanBuilder::from(first.plan).to_recursive_query(
            table_name,
            step,
            *set_quantifier != SetQuantifier::All,
        )?;
        Ok(Relation::new(plan.build()?, first.columns))
    }

    fn limited(
        &mut self,
        relation: Relation,
        limit: Option<&LimitClause>,
        fetch: Option<&ast::Fetch>,
    ) -> Result<Relation> {
        let (count, skip) = match limit {
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse([(!limit_by.is_empty(), "LIMIT … BY", "filter on row_number() OVER (PARTITION BY …)")])?;
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            None => (None, None),
        };
        let Some(ast::Fetch { with_ties, percent, quantity }) = fetch else { return self.limit(relation, count, skip) };
        refuse([
            (*percent, "FETCH … PERCENT", "filter on cume_dist() OVER (ORDER BY …)"),
            (count.is_some(), "LIMIT together with FETCH", "keep one"),
            (*with_ties && relation.order.is_empty(), "WITH TIES without ORDER BY", "say what the rows tie on"),
        ])?;
        let one = ast::Expr::value(ast::Value::Number("1".into(), false));
        let count = quantity.as_ref().unwrap_or(&one);
        if !with_ties {
            return self.limit(relation, Some(count), skip);
        }
        let kept = self.row_count(Some(count), "FETCH")?;
        let skipped = self.row_count(skip, "OFFSET")?;
        let last = kept.map_or(u64::MAX, |kept| if kept == 0 { 0 } else { kept as u64 + skipped.unwrap_or(0) as u64 });
        let name = self.names.fresh("rank");
        let mut rank = WindowFunction::new(rank_udwf(), Vec::new());
        rank.params.order_by = sort_exprs(&relation.order);
        rank.params.window_frame = WindowFrame::new(Some(true));
        let ranked =
            LogicalPlan::Window(Window::try_new(vec![Expr::from(rank).alias(&name)], Arc::new(relation.plan))?);
        self.limit(
            Relation { plan: plans::filter(ranked, [column_named(&name).lt_eq(lit(last))])?, ..relation },
            None,
            skip,
        )
    }

    pub fn limit(
        &mut self,
        relation: Relation,
        count: Option<&ast::Expr>,
        skip: Option<&ast::Expr>,
    ) -> Result<Relation> {
        let count = self.row_count(count, "LIMIT")?;
        let skip = self.row_count(skip, "OFFSET")?.unwrap_or(0);
        if count.is_none() && skip == 0 {
            return Ok(relation);
        }
        let sorted = plans::sort(relation.plan, sort_exprs(&relation.order));
        Ok(Relation { plan: LogicalPlanBuilder::from(sorted).limit(skip, count)?.build()?, ..relation })
    }

    fn row_count(&mut self, written: Option<&ast::Expr>, clause: &str) -> Result<Option<usize>> {
        let Some(written) = written else { return Ok(None) };
        let count = self.within(Scope::default(), |binder| binder.expression(written))?;
        let count = constant_integer(count, clause)?;
        count
            .map(|count| usize::try_from(count).map_err(|_| plan_datafusion_err!("{clause} cannot be negative")))
            .transpose()
    }
}

/// `None` for a null, and for a parameter that has no value yet.
pub fn constant_integer(value: Typed, what: &str) -> Result<Option<i64>> {
    let value = value.cast(&Type::BigInt)?;
    if value.expr.exists(|part| Ok(matches!(part, Expr::Placeholder(_))))? {
        return Ok(None);
    }
    let value = value.folded();
    if value.is_constant() { Ok(value.as_integer()) } else { plan_err!("{what} must be a constant whole number") }
}
