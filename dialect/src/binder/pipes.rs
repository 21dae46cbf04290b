//! The pipe operators that DataFusion has, as in `SELECT * FROM s |> WHERE n > 0`. Each is one clause of a `SELECT`.

use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{self, GroupByExpr, PipeOperator, SelectItem, SetOperator};

use super::scope::Relation;
use super::select::Clauses;
use super::{Binder, refuse, unsupported};

impl Binder<'_> {
    pub fn pipe(&mut self, input: Relation, step: &PipeOperator) -> Result<Relation> {
        let mut combined = |input: Relation, operator, quantifier, queries: &[ast::Query]| {
            queries.iter().try_fold(input, |left, query| {
                let right = self.query(query)?;
                self.set_operation(vec![left, right], operator, quantifier)
            })
        };
        match step {
            PipeOperator::Union { set_quantifier, queries } => {
                combined(input, SetOperator::Union, *set_quantifier, queries)
            }
            PipeOperator::Intersect { set_quantifier, queries } => {
                combined(input, SetOperator::Intersect, *set_quantifier, queries)
            }
            PipeOperator::Except { set_quantifier, queries } => {
                combined(input, SetOperator::Except, *set_quantifier, queries)
            }
            PipeOperator::Where { expr } => self.over(input, &Clauses { selection: Some(expr), ..Clauses::default() }),
            PipeOperator::Select { exprs } => self.over(input, &Clauses { items: Some(exprs), ..Clauses::default() }),
            PipeOperator::Extend { exprs } => {
                let items = [&[SelectItem::Wildcard(Default::default())][..], exprs].concat();
                self.over(input, &Clauses { items: Some(&items), ..Clauses::default() })
            }
            PipeOperator::OrderBy { exprs } => {
                let order_by = ast::OrderBy { kind: ast::OrderByKind::Expressions(exprs.clone()), interpolate: None };
                self.over(input, &Clauses { order_by: Some(&order_by), ..Clauses::default() })
            }
            PipeOperator::Limit { expr, offset } => self.limit(input, Some(expr), offset.as_ref()),
            PipeOperator::As { alias } => self.aliased(
                input,
                Some(&ast::TableAlias { explicit: true, name: alias.clone(), columns: Vec::new(), at: None }),
            ),
            PipeOperator::Join(join) => self.join(input.clone(), join, &[], &input.plan),
            PipeOperator::Aggregate { full_table_exprs, group_by_expr } => {
                let all = || group_by_expr.iter().chain(full_table_exprs);
                refuse([(
                    all().any(|item| item.order_by.asc.is_some()),
                    "an order inside AGGREGATE",
                    "add |> ORDER BY",
                )])?;
                let items = all().map(|item| match item.expr.clone() {
                    ast::ExprWithAlias { expr, alias: Some(alias) } => SelectItem::ExprWithAlias { expr, alias },
                    ast::ExprWithAlias { expr, alias: None } => SelectItem::UnnamedExpr(expr),
                });
                let keys = GroupByExpr::Expressions(
                    group_by_expr.iter().map(|item| item.expr.expr.clone()).collect(),
                    Vec::new(),
                );
                self.over(
                    input,
                    &Clauses { items: Some(&items.collect::<Vec<_>>()), group_by: Some(&keys), ..Clauses::default() },
                )
            }
            _ => Err(unsupported("this pipe operator", "write it with |> SELECT")),
        }
    }
}
