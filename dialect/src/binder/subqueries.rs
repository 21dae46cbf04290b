//! Subqueries in expressions: scalar ones, `EXISTS`, `IN`, `ANY`, `ALL` and `ARRAY`.
//!
//! One that is a whole condition of `WHERE` becomes a semi join. Any other becomes a *summary*: aggregates over the
//! subquery's rows, which give exactly one row for each outer row, and from which the expression follows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::{JoinType, Result, exec_err, plan_err};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Operator, lit};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, UnaryOperator};

use super::deferred::{Deferred, Work};
use super::scope::{Relation, from_outside};
use super::{Binder, all};
use crate::aggregates::{self, Call, OrderKey, Written};
use crate::decorrelate::Decorrelation;
use crate::functions::comparison::{comparable, compare, compare_rows};
use crate::functions::conditional::{any_of, case, cases, coalesce};
use crate::functions::{Body, arrays};
use crate::plans;
use crate::typed::{Typed, column_named};
use crate::types::Type;

/// The parts of `a AND b AND c`.
pub fn parts_of_and(mut condition: &ast::Expr) -> Vec<&ast::Expr> {
    let mut parts = Vec::new();
    loop {
        match condition {
            ast::Expr::Nested(inner) => condition = inner,
            ast::Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                parts.extend(parts_of_and(right).into_iter().rev());
                condition = left;
            }
            last => return parts.into_iter().chain([last]).rev().collect(),
        }
    }
}

impl Binder<'_> {
    pub fn conjuncts(&mut self, condition: &ast::Expr, clause: &str) -> Result<Vec<Expr>> {
        all(parts_of_and(condition).into_iter().map(|part| self.condition(part, clause)))
    }

    /// Binds a clause in which no aggregate or window function may stand.
    pub fn plain<T>(&mut self, clause: &'static str, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.scope().plain_clause.replace(clause);
        let result = work(self);
        self.scope().plain_clause = before;
        result
    }

    /// `WHERE`, or the `ON` of an inner join.
    pub fn filter(
        &mut self,
        plan: LogicalPlan,
        condition: Option<&ast::Expr>,
        clause: &'static str,
    ) -> Result<LogicalPlan> {
        let mut conditions = Vec::new();
        let mut semi_joins = Vec::new();
        self.plain(clause, |binder| {
            all(condition.into_iter().flat_map(parts_of_and).map(|part| {
                match binder.semi_join(part)? {
                    Some(semi_join) => semi_joins.push(semi_join),
                    None => conditions.push(binder.condition(part, clause)?),
                }
                Ok(())
            }))
        })?;
        let mut plan = self.keep(plan, conditions)?;
        for (subquery, kind) in semi_joins {
            let inputs = self.read_from_here(&subquery);
            let outer = self.provide(plan, &inputs)?;
            plan = Decorrelation::new(&self.names, outer, &subquery).exists(&subquery, kind)?;
        }
        Ok(plan)
    }

    /// The rows whose presence, or absence, is the whole of a condition.
    fn semi_join(&mut self, condition: &ast::Expr) -> Result<Option<(LogicalPlan, JoinType)>> {
        let kind = |negated: bool| if negated { JoinType::LeftAnti } else { JoinType::LeftSemi };
        Ok(match condition {
            ast::Expr::Exists { subquery, negated } => Some((self.rows_that_exist(subquery)?, kind(*negated))),
            ast::Expr::UnaryOp { op: UnaryOperator::Not, expr }
                if let ast::Expr::Exists { subquery, negated } = expr.as_ref() =>
            {
                Some((self.rows_that_exist(subquery)?, kind(!negated)))
            }
            ast::Expr::InSubquery { expr, subquery, negated: false } => {
                let left = self.outer_row(expr)?;
                let rows = self.query(subquery)?;
                let matches = compare_rows(Operator::Eq, left, rows.values())?;
                Some((plans::filter(rows.plan, [matches])?, JoinType::LeftSemi))
            }
            _ => None,
        })
    }

    /// A limit changes nothing about whether there is a row, unless it is 0 or skips some.
    fn rows_that_exist(&mut self, subquery: &ast::Query) -> Result<LogicalPlan> {
        Ok(match self.query(subquery)?.plan {
            LogicalPlan::Limit(limit) if limit.skip.is_none() && limit.fetch.as_deref() != Some(&lit(0_i64)) => {
                match limit.input.as_ref() {
                    LogicalPlan::Sort(sort) => LogicalPlan::clone(&sort.input),
                    unsorted => unsorted.clone(),
                }
            }
            other => other,
        })
    }

    /// The left side of `IN`, as the subquery reads it.
    fn outer_row(&mut self, written: &ast::Expr) -> Result<Vec<Typed>> {
        Ok(self.row(written)?.into_iter().map(|value| from_outside(self.as_column(value))).collect())
    }

    /// Binds an expression with a subquery once for each level, however often it is written.
    pub fn once(&mut self, written: &ast::Expr, bind: impl FnOnce(&mut Self) -> Result<Typed>) -> Result<Typed> {
        if let Some((_, known)) = self.scope().subqueries.iter().find(|(known, _)| known == written) {
            return Ok(known.clone());
        }
        let value = bind(self)?;
        self.scope().subqueries.push((written.clone(), value.clone()));
        Ok(value)
    }

    /// The columns that will have the calls' results over the rows.
    fn summarise<const N: usize>(&mut self, rows: LogicalPlan, calls: [Call; N]) -> Result<[Typed; N]> {
        let calls = calls.map(|call| (self.names.fresh(call.function.name()), call));
        let (summary, _) = self.aggregate(rows, &[], calls.to_vec())?;
        self.scope().deferred.push(Deferred {
            names: calls.iter().map(|(name, _)| name.clone()).collect(),
            work: Work::Summary(summary),
        });
        Ok(calls.map(|(name, call)| Typed::new(column_named(&name), call.returns)))
    }

    /// With this level's columns, which a subquery reads from outside, as ordinary ones again.
    fn brought_back(&mut self, expr: Expr) -> Result<Expr> {
        let scope = &*self.scope();
        plans::replace_outer(expr, &|name| scope.owns(name).then(|| column_named(name)))
    }

    pub fn exists(&mut self, subquery: &ast::Query) -> Result<Expr> {
        let rows = self.rows_that_exist(subquery)?;
        self.has_rows(rows)
    }

    fn has_rows(&mut self, rows: LogicalPlan) -> Result<Expr> {
        let [count] = self.summarise(rows, [Call::count()])?;
        Ok(count.expr.gt(lit(0_i64)))
    }

    /// The one value of a subquery, or for several columns a record.
    pub fn scalar_subquery(&mut self, subquery: &ast::Query, may_be_row: bool) -> Result<Typed> {
        let relation = self.query(subquery)?;
        let value = match &relation.columns[..] {
            [only] => only.value.clone().relabelled(only.value.kind.or_text()),
            columns if may_be_row => {
                arrays::record(columns.iter().map(|column| (column.name.clone(), column.value.clone())).collect())?
            }
            columns => {
                return plan_err!(
                    "a subquery that stands for a value must have one column, and this has {}",
                    columns.len()
                );
            }
        };
        if let Some(expr) = self.own_summary(&relation.plan, value.expr.clone())? {
            return Ok(Typed::new(expr, value.kind));
        }
        let Relation { plan, order, .. } = relation;
        if let LogicalPlan::Limit(limit) = &plan
            && limit.skip.is_none()
            && limit.fetch.as_deref() == Some(&lit(1_i64))
            && !plans::outer_names(&plan).is_empty()
        {
            let rows = if let LogicalPlan::Sort(sort) = limit.input.as_ref() { &sort.input } else { &limit.input };
            let [first] = self.summarise(LogicalPlan::clone(rows), [Call::first(value, &order)])?;
            return Ok(first);
        }
        let [first, count] = self.summarise(plan, [Call::first(value, &[]), Call::count()])?;
        let body = Body::Lenient(|a| match a[1].int() {
            2.. => exec_err!("the subquery returned more than one row; add an aggregate, or ORDER BY and LIMIT 1"),
            _ => Ok(a[0].clone()),
        });
        Ok(Typed::apply("only_row", vec![first.clone(), count], first.kind, body))
    }

    /// The value, if the subquery is an aggregate with no keys, and so a summary already.
    fn own_summary(&mut self, plan: &LogicalPlan, value: Expr) -> Result<Option<Expr>> {
        match plan {
            LogicalPlan::Projection(projection) => {
                self.own_summary(&projection.input, plans::substitute(value, &plans::meanings(projection))?)
            }
            LogicalPlan::Aggregate(Aggregate { group_expr, aggr_expr, input, .. })
                if group_expr.is_empty() && !value.is_volatile() =>
            {
                // A `WITH` query or a view may be read twice, so its columns need new names.
                let names: Vec<String> = plans::names_of(plan).map(|name| self.names.fresh(name)).collect();
                let calls =
                    aggr_expr.iter().zip(&names).map(|(call, name)| call.clone().unalias().alias(name)).collect();
                let summary = LogicalPlan::Aggregate(Aggregate::try_new(Arc::clone(input), Vec::new(), calls)?);
                let renamed: HashMap<_, _> =
                    plans::names_of(plan).map(str::to_owned).zip(names.iter().map(|name| column_named(name))).collect();
                self.scope().deferred.push(Deferred { names, work: Work::Summary(summary) });
                self.brought_back(plans::substitute(value, &renamed)?).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// `left = ANY (subquery)`, or another comparison. It is null where no row meets it and one might.
    pub fn any_row(&mut self, left: &ast::Expr, operator: Operator, subquery: &ast::Query) -> Result<Expr> {
        let left = self.outer_row(left)?;
        let rows = self.query(subquery)?;
        let comparison = compare_rows(operator, left.clone(), rows.values())?;
        let is_met = match (&left[..], &rows.columns[..]) {
            ([left], [right]) if operator != Operator::Eq => {
                self.any_extreme(left, operator, &right.value, &rows.plan)?
            }
            _ => self.has_rows(plans::filter(rows.plan.clone(), [comparison.clone()])?)?,
        };
        let is_unsure = match (&left[..], &rows.columns[..]) {
            ([left], [right]) => {
                let is_null = Typed::boolean(right.value.expr.clone().is_null());
                let nulls_first = OrderKey { value: is_null.clone(), options: SortOptions::default().desc() };
                let [has_null] = self.summarise(rows.plan, [Call::first(is_null, &[nulls_first])])?;
                let left_is_null = self.brought_back(left.expr.clone())?.is_null();
                case(left_is_null, has_null.expr.clone().is_not_null(), has_null.expr.is_true())
            }
            _ => self.has_rows(plans::filter(rows.plan, [comparison.is_null()])?)?,
        };
        Ok(cases([(is_met, lit(true)), (!is_unsure, lit(false))], None))
    }

    /// If any row meets an inequality, then the least or the greatest does.
    fn any_extreme(&mut self, left: &Typed, operator: Operator, right: &Typed, rows: &LogicalPlan) -> Result<Expr> {
        let left = Typed::new(self.brought_back(left.expr.clone())?, left.kind.clone());
        let right = right.clone().beside(&left.kind.or_text())?;
        let directions: &[bool] = match operator {
            Operator::Lt | Operator::LtEq => &[true],
            Operator::Gt | Operator::GtEq => &[false],
            _ => &[true, false],
        };
        let mut conditions = Vec::new();
        for descending in directions.iter().copied() {
            let compared = comparable(vec![right.clone(), left.clone()])?.remove(0);
            let order = OrderKey { value: compared.clone(), options: SortOptions { descending, nulls_first: false } };
            let [extreme] = self.summarise(rows.clone(), [Call::first(compared, &[order])])?;
            conditions.push(compare(operator, left.clone(), extreme)?);
        }
        Ok(any_of(conditions))
    }

    /// `ARRAY(subquery)`.
    pub fn array_of_rows(&mut self, subquery: &ast::Query) -> Result<Typed> {
        let Relation { plan, columns, order } = self.query(subquery)?;
        let [only] = &columns[..] else { return plan_err!("the subquery of ARRAY must have one column") };
        let written = Written { arguments: vec![only.value.clone()], order, ..Written::default() };
        let (call, finish) = aggregates::plan("array_agg", written, self.session)?;
        let [list] = self.summarise(plan, [call])?;
        let list = finish(list)?;
        let empty = Typed::literal(crate::values::Value::List(Vec::new()), Type::clone(&list.kind))?;
        coalesce(vec![list, empty])
    }
}
