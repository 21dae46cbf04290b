//! Which plans cannot fail, whatever their data, so that nobody need try them.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::aggregates::Algorithm;

/// The common functions that have a value for all arguments.
const TOTAL: [&str; 17] = [
    "->",
    "->>",
    "canonical",
    "coalesce",
    "date_bin",
    "date_part",
    "date_trunc",
    "greatest",
    "identity",
    "least",
    "length",
    "lower",
    "member",
    "nonempty",
    "shifted",
    "sort_key",
    "upper",
];

/// Whether the expression has a value for every row, or for an aggregate, for every group.
pub fn is_total(expr: &Expr) -> bool {
    let may_fail = |expr: &Expr| {
        Ok(match expr {
            Expr::ScalarFunction(call) => !TOTAL.contains(&call.name()),
            Expr::BinaryExpr(binary) => binary.op.is_numerical_operators(),
            Expr::Like(like) => like.pattern.as_literal().is_none(),
            Expr::AggregateFunction(call) => Algorithm::can_fail(&call.func),
            Expr::WindowFunction(_) => true,
            _ => false,
        })
    };
    !expr.exists(may_fail).unwrap_or(true)
}

/// If in doubt, it can.
pub fn can_fail(plan: &LogicalPlan) -> bool {
    plan.exists(|node| Ok(!node.expressions().iter().all(is_total))).unwrap_or(true)
}
