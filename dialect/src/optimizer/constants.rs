//! Working out constants, and no algebra beyond that.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::typed::evaluate;

/// DataFusion's functions that only stand for another expression, and cannot run themselves.
const STAND_INS: [&str; 8] = [
    "now",
    "current_date",
    "current_time",
    "arrow_cast",
    "arrow_try_cast",
    "cast_to_type",
    "try_cast_to_type",
    "coalesce",
];

#[derive(Debug)]
pub struct FoldConstants;

impl OptimizerRule for FoldConstants {
    fn name(&self) -> &str {
        "fold_constants"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if matches!(plan, LogicalPlan::TableScan(_)) {
            return Ok(Transformed::no(plan));
        }
        let inputs = plan.inputs().into_iter().cloned().collect::<Vec<_>>();
        let context = || {
            SimplifyContext::builder()
                .with_schema(Arc::new(merge_schema(&inputs.iter().collect::<Vec<_>>())))
                .with_config_options(config.options())
                .with_query_execution_start_time(config.query_execution_start_time())
                .build()
        };
        let is_condition = matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
        let names = NamePreserver::new(&plan);
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(|expr| fold(expr, is_condition, &context))?.update_data(|expr| name.restore(expr)))
        })
    }
}

fn truth(expr: &Expr) -> Option<bool> {
    if let Expr::Literal(ScalarValue::Boolean(value), _) = expr { *value } else { None }
}

fn fold(expr: Expr, is_condition: bool, context: &impl Fn() -> SimplifyContext) -> Result<Transformed<Expr>> {
    Ok(match expr {
        Expr::ScalarFunction(ScalarFunction { func, args })
            if STAND_INS.contains(&func.name()) && !crate::functions::is_ours(&func) =>
        {
            match func.simplify(args, &context())? {
                ExprSimplifyResult::Simplified(plain) => Transformed::yes(plain),
                ExprSimplifyResult::Original(args) => {
                    Transformed::no(Expr::ScalarFunction(ScalarFunction { func, args }))
                }
            }
        }
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right })
            if truth(&left).or(truth(&right)).is_some() =>
        {
            let deciding = op == Operator::Or;
            Transformed::yes(match (truth(&left), truth(&right)) {
                (Some(known), _) | (_, Some(known)) if known == deciding => lit(deciding),
                (Some(_), _) => *right,
                _ => *left,
            })
        }
        // In a projection such a cast hides a key, and stays. In a condition it would hide the column from an index.
        Expr::Cast(cast)
            if is_condition
                && matches!(*cast.expr, Expr::Column(_))
                && cast
                    .expr
                    .get_type(context().schema().as_ref())
                    .is_ok_and(|held| held == *cast.field.data_type()) =>
        {
            Transformed::yes(*cast.expr)
        }
        // One that fails is left for a row that needs it.
        _ if is_constant(&expr)?
            && let Ok(value) = evaluate(&expr) =>
        {
            Transformed::yes(lit(value))
        }
        other => Transformed::no(other),
    })
}

/// Whether it is one step from constants.
fn is_constant(expr: &Expr) -> Result<bool> {
    let is_step = match expr {
        Expr::ScalarFunction(_) => !expr.is_volatile_node(),
        Expr::BinaryExpr(_) | Expr::Not(_) | Expr::Like(_) | Expr::InList(_) | Expr::Case(_) | Expr::Cast(_) => true,
        Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_) => true,
        _ => false,
    };
    let mut has_only_constants = true;
    expr.apply_children(|child| {
        has_only_constants &= matches!(child, Expr::Literal(..));
        Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
    })?;
    Ok(is_step && has_only_constants)
}
