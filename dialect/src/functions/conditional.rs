//! `coalesce` and its relatives, and conditions whose first part guards the second.

use arrow::array::Array;
use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::utils::{conjunction, split_binary_owned, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Case, ColumnarValue, Expr, Operator, lit};
use itertools::Itertools;

use super::Body;
use crate::casts::unify;
use crate::typed::Typed;
use crate::values::Value;

/// The functions that people write guards for. Others fail too, as by an overflow, and guarding all would slow filters.
const FALLIBLE: [&str; 22] = [
    "/",
    "%",
    "cast",
    "chr",
    "div",
    "json_array_length",
    "jsonb_array_length",
    "ln",
    "log",
    "make_date",
    "make_time",
    "make_timestamp",
    "only_row",
    "power",
    "split_part",
    "sqrt",
    "substr",
    "timezone",
    "to_date",
    "to_number",
    "to_timestamp",
    "width_bucket",
];

pub fn may_fail(expr: &Expr) -> bool {
    let is_fallible = |expr: &Expr| Ok(matches!(expr, Expr::ScalarFunction(call) if FALLIBLE.contains(&call.name())));
    expr.exists(is_fallible).unwrap_or(true)
}

pub fn cases(branches: impl IntoIterator<Item = (Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let branches = branches.into_iter().map(|(when, then)| (Box::new(when), Box::new(then)));
    Expr::Case(Case::new(None, branches.collect(), otherwise.map(Box::new)))
}

pub fn case(when: Expr, then: Expr, otherwise: Expr) -> Expr {
    cases([(when, then)], Some(otherwise))
}

/// A condition that is true for the same rows, in which a part that may fail sees only the rows that the others leave
/// open. DataFusion would work out both sides of `b <> 0 AND a / b > 1` for every row.
pub fn guarded(condition: Expr) -> Expr {
    match &condition {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) if may_fail(&condition) => {
            let (fallible, safe): (Vec<_>, Vec<_>) = split_conjunction_owned(condition).into_iter().partition(may_fail);
            let mut parts: Vec<Expr> = conjunction(safe).into_iter().chain(fallible.into_iter().map(guarded)).collect();
            let last = parts.pop();
            cases(parts.into_iter().map(|part| (part.is_not_true(), lit(false))), last)
        }
        Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) if may_fail(&condition) => {
            let parts = split_binary_owned(condition, Operator::Or).into_iter().map(guarded);
            cases(parts.map(|part| (part, lit(true))), Some(lit(false)))
        }
        _ => condition,
    }
}

/// `AND` or `OR` as a value, where null differs from false.
pub fn connected(operator: Operator, left: Expr, right: Expr) -> Expr {
    let right = match operator {
        _ if !may_fail(&right) || may_fail(&left) || left.is_volatile() => right,
        Operator::And => cases([(left.clone().is_not_false(), right)], None),
        _ => cases([(left.clone().is_not_true(), right)], None),
    };
    datafusion::logical_expr::binary_expr(left, operator, right)
}

/// Joins many conditions in a tree that is no deeper than it must be.
pub fn any_of(conditions: Vec<Expr>) -> Expr {
    conditions.into_iter().tree_reduce(Expr::or).unwrap_or(lit(false))
}

pub fn coalesce(arguments: Vec<Typed>) -> Result<Typed> {
    let (mut arguments, kind) = unify(arguments, "coalesce")?;
    if arguments.is_empty() {
        return plan_err!("coalesce takes at least one argument");
    }
    if arguments[1..].iter().any(|argument| may_fail(&argument.expr)) && !arguments[0].expr.is_volatile() {
        let last = arguments.pop().map(|last| last.expr);
        let branches = arguments.into_iter().map(|argument| (argument.expr.clone().is_not_null(), argument.expr));
        return Ok(Typed::new(cases(branches, last), kind));
    }
    let body = Body::Columns(|a, _| {
        let mut columns = ColumnarValue::values_to_arrays(a)?;
        let first = columns.remove(0);
        let filled = columns.iter().try_fold(first, |known, next| match known.null_count() {
            0 => Ok(known),
            _ => zip(&is_not_null(&known)?, &known, next),
        });
        Ok(ColumnarValue::Array(filled?))
    });
    Ok(Typed::apply("coalesce", arguments, kind, body))
}

/// `greatest` or `least`. Nulls are passed over.
pub fn extreme(name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    fn keyed<'a, 'b>(values: &'b [Value<'a>]) -> Result<Vec<(Vec<u8>, &'b Value<'a>)>> {
        values.iter().filter_map(Value::known).map(|value| Ok((value.key()?, value))).collect()
    }
    let (arguments, kind) = unify(arguments, name)?;
    Ok(if name == "least" {
        let body = Body::Lenient(|a| {
            Ok(keyed(a)?.into_iter().min_by(|a, b| a.0.cmp(&b.0)).map(|least| least.1.clone()).into())
        });
        Typed::apply("least", arguments, kind, body)
    } else {
        let body =
            Body::Lenient(|a| Ok(keyed(a)?.into_iter().min_by(|a, b| b.0.cmp(&a.0)).map(|most| most.1.clone()).into()));
        Typed::apply("greatest", arguments, kind, body)
    })
}
