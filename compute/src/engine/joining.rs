//! A bound on what is joined into one value. Otherwise a few steps of `s || s` fill any memory.

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, exec_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use datafusion::optimizer::AnalyzerRule;

/// For one batch of rows. Each of the values that are joined gets an equal part.
const MAX_JOINED_BYTES: usize = 256 << 20;
const JOINING: [&str; 8] =
    ["concat", "concat_ws", "encode", "overlay", "make_array", "array_concat", "array_append", "array_prepend"];
const NAME: &str = "joined";

#[derive(Debug)]
pub struct BoundedJoining;

impl AnalyzerRule for BoundedJoining {
    fn name(&self) -> &str {
        "bounded_joining"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|plan| plan.map_expressions(|expr| expr.transform_up(bound))).data()
    }
}

fn bound(expr: Expr) -> Result<Transformed<Expr>> {
    let parts = match &expr {
        Expr::BinaryExpr(binary) if binary.op == Operator::StringConcat => 2,
        Expr::ScalarFunction(call) if JOINING.contains(&call.name()) => call.args.len(),
        _ => return Ok(Transformed::no(expr)),
    };
    expr.map_children(|part| {
        Ok(match &part {
            Expr::Literal(..) => Transformed::no(part),
            // A view's plan is analysed again as a part of each query.
            Expr::ScalarFunction(call) if call.name() == NAME => Transformed::no(part),
            _ => {
                let checked = Part { parts, signature: Signature::any(1, Volatility::Immutable) };
                Transformed::yes(ScalarUDF::new_from_impl(checked).call(vec![part]))
            }
        })
    })
}

/// Gives its argument back, under the same name, unless that is too large.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Part {
    parts: usize,
    signature: Signature,
}

impl ScalarUDFImpl for Part {
    fn name(&self) -> &str {
        NAME
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(arguments[0].schema_name().to_string())
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(arguments.arg_fields[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let bytes = match &call.args[0] {
            ColumnarValue::Array(values) => values.to_data().get_slice_memory_size()?,
            ColumnarValue::Scalar(value) => value.size() * call.number_rows,
        };
        if bytes * self.parts > MAX_JOINED_BYTES {
            return exec_err!("the values to join are past the limit of {MAX_JOINED_BYTES} bytes for a batch of rows");
        }
        Ok(call.args.remove(0))
    }
}
