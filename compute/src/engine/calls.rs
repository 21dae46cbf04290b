//! A check of the budget before each call of one of DataFusion's functions. The dialect's own check it as they go.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use brackish_dialect::{carry, check_growth};
use brackish_error::err;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, LogicalPlan, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};
use datafusion::optimizer::AnalyzerRule;

use super::declared;
use super::weight::{column_bytes, value_bytes};

/// For a batch of rows. It holds in folds too, which run under no budget.
const MAX_JOINED_BYTES: usize = 256 << 20;

pub fn check_each(session: &mut SessionState) -> Result<()> {
    let functions = session.scalar_functions().iter().filter(|(name, function)| *name == function.name());
    for function in functions.map(|(_, function)| Checked::over(function)).collect::<Vec<_>>() {
        session.register_udf(function)?;
    }
    Ok(())
}

fn bytes_of(argument: &ColumnarValue, rows: usize) -> usize {
    match argument {
        ColumnarValue::Array(values) => column_bytes(values),
        ColumnarValue::Scalar(value) => value_bytes(value) * rows,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked(Arc<ScalarUDF>);

impl Checked {
    fn over(function: &Arc<ScalarUDF>) -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(Self(Arc::clone(function))))
    }
}

impl ScalarUDFImpl for Checked {
    /// Most functions make no more than they are given, so all but the largest argument count as growth.
    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let sizes: Vec<usize> = call.args.iter().map(|argument| bytes_of(argument, call.number_rows)).collect();
        let largest = sizes.iter().copied().max().unwrap_or(0);
        let growth = declared::growth(self.name(), &call)?.max(sizes.iter().sum::<usize>() - largest);
        check_growth(self.name(), growth)?;
        brackish_budget::reserve(largest + growth);
        self.0.invoke_with_args(call)
    }

    /// Some repeat their arguments in what they stand for, which doubles a nested call at each level.
    fn simplify(&self, arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        brackish_budget::check();
        Ok(match self.0.simplify(arguments, context)? {
            ExprSimplifyResult::Simplified(Expr::ScalarFunction(call)) if call.func == self.0 => {
                ExprSimplifyResult::Simplified(Checked::over(&call.func).call(call.args))
            }
            other => other,
        })
    }

    fn with_updated_config(&self, config: &ConfigOptions) -> Option<ScalarUDF> {
        self.0.inner().with_updated_config(config).map(|updated| ScalarUDF::new_from_impl(Self(Arc::new(updated))))
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        self.0.schema_name(arguments)
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        brackish_budget::check();
        self.0.return_field_from_args(arguments)
    }

    fn short_circuits(&self) -> bool {
        self.0.short_circuits()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }
}

fn rewrite(plan: LogicalPlan, change: fn(Expr) -> Transformed<Expr>) -> Result<LogicalPlan> {
    let in_step = |step: LogicalPlan| step.map_expressions(|expr| expr.transform_up(|expr| Ok(change(expr))));
    plan.transform_up_with_subqueries(in_step).data()
}

/// DataFusion's own planner takes the functions behind `ARRAY[…]` and the like from no session.
#[derive(Debug)]
pub struct CheckPlannedCalls;

impl AnalyzerRule for CheckPlannedCalls {
    fn name(&self) -> &str {
        "check_planned_calls"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        rewrite(plan, |expr| match expr {
            Expr::ScalarFunction(ScalarFunction { func, args }) if !func.inner().is::<Checked>() => {
                Transformed::yes(Checked::over(&func).call(args))
            }
            other => Transformed::no(other),
        })
    }
}

/// `||` is the one operator that makes a value larger, so its result goes through a call.
#[derive(Debug)]
pub struct CheckJoinedText;

impl AnalyzerRule for CheckJoinedText {
    fn name(&self) -> &str {
        "check_joined_text"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        rewrite(plan, |expr| match expr {
            Expr::BinaryExpr(ref binary) if binary.op == Operator::StringConcat => {
                let joined = ScalarUDF::new_from_impl(Joined(Signature::any(1, Volatility::Immutable)));
                Transformed::yes(joined.call(vec![expr]))
            }
            // A view's plan is analysed again as a part of each query, and its call has just been made anew below.
            Expr::ScalarFunction(mut call) if call.func.inner().is::<Joined>() => Transformed::yes(call.args.remove(0)),
            other => Transformed::no(other),
        })
    }
}

/// Gives its argument back, under the same name, unless that is too large.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Joined(Signature);

impl ScalarUDFImpl for Joined {
    fn name(&self) -> &str {
        "joined"
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(arguments[0].schema_name().to_string())
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&arguments.arg_fields[0]))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let bytes = bytes_of(&call.args[0], call.number_rows);
        if bytes > MAX_JOINED_BYTES {
            return Err(carry(err!(
                DataLimit,
                "the values to join are past the limit of {MAX_JOINED_BYTES} bytes for a batch of rows"
            )));
        }
        brackish_budget::check();
        Ok(call.args.remove(0))
    }
}
