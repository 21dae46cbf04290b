//! Lets `FROM s, unnest(tags) AS t (tag)` run. DataFusion plans it as a lateral join that it cannot execute.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, JoinType, NullHandling, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::{Expr, Filter, Join, LogicalPlan, Projection, lit};
use datafusion::optimizer::AnalyzerRule;

/// The right side of such a join reads one empty row. This puts the left side in that row's place.
#[derive(Debug)]
pub struct LateralUnnest;

impl AnalyzerRule for LateralUnnest {
    fn name(&self) -> &str {
        "lateral_unnest"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite = |plan: LogicalPlan| {
            let rewritten = if let LogicalPlan::Join(join) = &plan { without_join(join)? } else { None };
            Ok(rewritten.map_or(Transformed::no(plan), Transformed::yes))
        };
        plan.transform_up_with_subqueries(rewrite).data()
    }
}

fn without_join(join: &Join) -> Result<Option<LogicalPlan>> {
    let right = if let LogicalPlan::SubqueryAlias(alias) = join.right.as_ref() { &alias.input } else { &join.right };
    let condition = join.filter.clone().filter(|condition| *condition != lit(true));
    let nulls = match (join.join_type, &condition) {
        (JoinType::Inner, _) => NullHandling::Drop,
        (JoinType::Left, None) => NullHandling::PreserveAndExpandEmpty,
        _ => return Ok(None),
    };
    let (LogicalPlan::Subquery(lateral), true) = (right.as_ref(), join.on.is_empty()) else { return Ok(None) };
    let Some(plan) = graft(&lateral.subquery, join.right.schema(), &join.left, nulls)? else { return Ok(None) };
    Ok(Some(match condition {
        Some(condition) => LogicalPlan::Filter(Filter::try_new(condition, Arc::new(plan))?),
        None => plan,
    }))
}

/// A plan with the columns of `left`, and then those of `plan` under the given names.
fn graft(plan: &LogicalPlan, names: &DFSchema, left: &LogicalPlan, nulls: NullHandling) -> Result<Option<LogicalPlan>> {
    let below = |input: &LogicalPlan| graft(input, input.schema(), left, nulls);
    match plan {
        LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => Ok(Some(left.clone())),
        LogicalPlan::Unnest(unnest) => {
            let options = datafusion::common::UnnestOptions { null_handling: nulls, ..unnest.options.clone() };
            below(&unnest.input)?
                .map(|input| unnest_with_options(input, unnest.exec_columns.clone(), options))
                .transpose()
        }
        LogicalPlan::Projection(projection) => {
            let Some(input) = below(&projection.input)? else { return Ok(None) };
            let mut columns: Vec<Expr> = left.schema().iter().map(Expr::from).collect();
            for (expr, (table, field)) in projection.expr.iter().zip(names.iter()) {
                let inner = expr.clone().unalias().transform_up(|expr| match expr {
                    Expr::OuterReferenceColumn(_, column) if left.schema().has_column(&column) => {
                        Ok(Transformed::yes(Expr::Column(column)))
                    }
                    other => Ok(Transformed::no(other)),
                });
                columns.push(inner?.data.alias_qualified(table.cloned(), field.name()));
            }
            Ok(Some(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(input))?)))
        }
        _ => Ok(None),
    }
}
