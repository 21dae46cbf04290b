//! Swaps the operations that DataFusion lets wrap around for ones that report an overflow, and refuses constants
//! that could only fail, or be ignored, once there are events.

use arrow::array::timezone::Tz;
use arrow::compute::kernels::numeric;
use arrow::datatypes::DataType;
use brackish_schemas::did_you_mean;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction, WindowFunctionDefinition};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_expr_common::datum::apply;

use crate::aggregates;

const TRUNCATION_UNITS: [&str; 10] =
    ["microsecond", "millisecond", "second", "minute", "hour", "day", "week", "month", "quarter", "year"];

/// Runs after type coercion, so both sides of an operator have one type.
#[derive(Debug)]
pub struct Exactness;

impl AnalyzerRule for Exactness {
    fn name(&self) -> &str {
        "exactness"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite = |plan: LogicalPlan| {
            let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
            plan.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(expr.transform_up(|expr| exact(expr, &schema))?.update_data(|expr| name.restore(expr)))
            })
        };
        plan.transform_up_with_subqueries(rewrite).data()
    }
}

fn exact(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let replacement =
        |function, arguments: &[Expr]| aggregates::replacement(function, &arguments.first()?.get_type(schema).ok()?);
    Ok(match expr {
        // Left alone, an unknown zone passes for UTC in some functions and fails on the first event in others.
        Expr::Cast(ref cast)
            if let DataType::Timestamp(_, Some(zone)) = cast.field.data_type()
                && zone.parse::<Tz>().is_err() =>
        {
            return plan_err!("'{zone}' is not a time zone such as 'Europe/London'");
        }
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply),
            right,
        }) if matches!((left.get_type(schema), right.get_type(schema)), (Ok(a), Ok(b)) if a == b && a.is_integer()) => {
            // A chain becomes one call. Nested calls would take the planner time cubic in its length.
            let (mut ops, mut operands) = match *left {
                Expr::ScalarFunction(ref call) if let Some(chain) = call.func.inner().downcast_ref::<Checked>() => {
                    (chain.ops.clone(), call.args.clone())
                }
                first => (Vec::new(), vec![first]),
            };
            ops.push(op);
            operands.push(*right);
            let name = format!("checked[{}]", ops.iter().map(Operator::to_string).collect::<String>());
            let checked = Checked { ops, name, signature: Signature::variadic_any(Volatility::Immutable) };
            Transformed::yes(ScalarUDF::new_from_impl(checked).call(operands))
        }
        Expr::ScalarFunction(ref call)
            if call.name() == "date_trunc"
                && let Some(unit) = call.args.first().and_then(|unit| unit.as_literal()?.try_as_str()?)
                && !TRUNCATION_UNITS.contains(&unit.to_lowercase().as_str()) =>
        {
            return plan_err!("'{unit}' is not a unit of date_trunc{}", did_you_mean(unit, TRUNCATION_UNITS));
        }
        Expr::AggregateFunction(ref call) if let Some(func) = replacement(&call.func, &call.params.args) => {
            Transformed::yes(Expr::AggregateFunction(AggregateFunction { func, params: call.params.clone() }))
        }
        Expr::WindowFunction(ref call)
            if let WindowFunctionDefinition::AggregateUDF(function) = &call.fun
                && matches!(function.name(), "sum" | "avg")
                && !call.params.distinct
                && let Some(function) = replacement(function, &call.params.args) =>
        {
            Transformed::yes(WindowFunction { fun: function.into(), params: call.params.clone() }.into())
        }
        other => Transformed::no(other),
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    /// Applied from left to right.
    ops: Vec<Operator>,
    /// Has the operators in it, since the planner tells some expressions apart by their names alone.
    name: String,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let step = |sum: ColumnarValue, (op, operand): (&Operator, &ColumnarValue)| match op {
            Operator::Plus => apply(&sum, operand, numeric::add),
            Operator::Minus => apply(&sum, operand, numeric::sub),
            _ => apply(&sum, operand, numeric::mul),
        };
        self.ops.iter().zip(&call.args[1..]).try_fold(call.args[0].clone(), step)
    }
}
