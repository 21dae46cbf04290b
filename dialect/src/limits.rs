//! Makes a plan give the same rows however often, and in whatever way, it is computed.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, Sort};

/// The plan for `reader`, which runs it more than once and must see the same rows each time.
pub(crate) fn repeatable(plan: LogicalPlan, reader: &str) -> Result<LogicalPlan> {
    if plan.exists(|node| Ok(node.expressions().iter().any(Expr::is_volatile)))? {
        return plan_err!("{reader} cannot be used with random() or uuid(); call that in a query around it");
    }
    evaluate_limits(plan)
}

/// Rows that the `ORDER BY` under a limit leaves tied are ordered by their other columns.
pub fn evaluate_limits(plan: LogicalPlan) -> Result<LogicalPlan> {
    let of_node = |plan: LogicalPlan| match plan {
        LogicalPlan::Limit(_) => plan.map_children(in_total_order),
        other => Ok(Transformed::no(other)),
    };
    plan.transform_up(of_node).data()
}

fn in_total_order(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut sort = match plan {
        LogicalPlan::Projection(ref projection) if matches!(*projection.input, LogicalPlan::Sort(_)) => {
            return plan.map_children(in_total_order);
        }
        LogicalPlan::Sort(sort) => sort,
        // An order that was given further down is left as it is.
        _ if plan.exists(|below| Ok(matches!(below, LogicalPlan::Sort(_))))? => return Ok(Transformed::no(plan)),
        unsorted => Sort { expr: Vec::new(), input: Arc::new(unsorted), fetch: None },
    };
    let columns = sort.input.schema().iter().filter(|(_, field)| !field.data_type().is_nested()).map(Expr::from);
    let others: Vec<_> = columns.filter(|column| sort.expr.iter().all(|key| key.expr != *column)).collect();
    sort.expr.extend(others.into_iter().map(|column| column.sort(true, false)));
    Ok(Transformed::yes(if sort.expr.is_empty() { Arc::unwrap_or_clone(sort.input) } else { LogicalPlan::Sort(sort) }))
}
