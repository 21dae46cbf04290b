//! Bounds on what a short query can make of little input. DataFusion's memory pool counts operators, and not values.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Float64Type, Int64Type, IntervalMonthDayNanoType, TimeUnit};
use brackish_dialect::MAX_GROWTH;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

/// A constant becomes a column as long as a batch.
const MAX_CONSTANT_BYTES: usize = MAX_GROWTH / 8_192;
/// Each use of a `WITH` query is a copy of it, so a few lines can stand for billions of operators.
const MAX_NODES: usize = 20_000;

const GROWING: [&str; 10] = [
    "repeat",
    "lpad",
    "rpad",
    "replace",
    "regexp_replace",
    "array_repeat",
    "array_resize",
    "array_to_string",
    "range",
    "generate_series",
];

pub fn bound_functions(session: &mut SessionState) -> Result<()> {
    for name in GROWING {
        session.register_udf(Arc::new(ScalarUDF::new_from_impl(Bounded(session.udf(name)?))))?;
    }
    Ok(())
}

pub fn check_size(plan: &LogicalPlan) -> Result<()> {
    let mut nodes = 0;
    let count = |_: &LogicalPlan| {
        nodes += 1;
        if nodes > MAX_NODES {
            return plan_err!("with its views and WITH queries in place, it is past the limit of {MAX_NODES} steps");
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(count).map(drop)
}

/// For an optimised plan, in which constant expressions have been worked out.
pub fn check_constants(plan: &LogicalPlan) -> Result<()> {
    let is_large = |expr: &Expr| Ok(matches!(expr, Expr::Literal(value, _) if value.size() > MAX_CONSTANT_BYTES));
    let check = |node: &LogicalPlan| {
        if node.inputs().iter().all(|input| input.max_rows().is_some_and(|rows| rows <= 1)) {
            return Ok(TreeNodeRecursion::Continue);
        }
        node.apply_expressions(|expr| match expr.exists(is_large)? {
            true => plan_err!("a constant that is used for many rows is past the limit of {MAX_CONSTANT_BYTES} bytes"),
            false => Ok(TreeNodeRecursion::Continue),
        })
    };
    plan.apply_with_subqueries(check).map(drop)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded(Arc<ScalarUDF>);

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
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
        self.0.return_field_from_args(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let name = self.name();
        let measures = call.args.iter().map(|argument| measure(name, argument)).collect::<Result<Vec<_>>>()?;
        let of_row = |row: usize| {
            let at = |index: usize| measures.get(index).map(|values| values[row.min(values.len() - 1)]);
            let [first, second, third] = [0, 1, 2].map(|index| at(index).unwrap_or_default());
            let bytes = match name {
                "repeat" => first.bytes * (second.number - 1.0),
                "lpad" | "rpad" => second.number,
                "replace" => first.bytes / second.bytes.max(1.0) * (third.bytes - second.bytes),
                // Its pattern may match at every character, but a short replacement cannot do harm.
                "regexp_replace" => first.bytes * (third.bytes - 64.0),
                "array_repeat" => (first.bytes + 8.0) * second.number,
                "array_resize" => (third.bytes + 8.0) * second.number,
                "array_to_string" => first.bytes / 8.0 * (second.bytes + third.bytes - 8.0),
                _ if at(1).is_none() => 8.0 * first.number,
                _ if third.number == 0.0 && at(2).is_some() => 0.0,
                _ => 8.0 * (second.number - first.number) / at(2).map_or(1.0, |step| step.number),
            };
            bytes.max(0.0)
        };
        if (0..call.number_rows).map(of_row).sum::<f64>() > MAX_GROWTH as f64 {
            return exec_err!("`{name}` would add more than the limit of {MAX_GROWTH} bytes to a batch of rows");
        }
        self.0.invoke_with_args(call)
    }
}

#[derive(Clone, Copy, Default)]
struct Measure {
    bytes: f64,
    /// Times and intervals are in microseconds.
    number: f64,
}

/// One for each row, or one alone for a constant.
fn measure(function: &str, argument: &ColumnarValue) -> Result<Vec<Measure>> {
    const DAY: f64 = 86_400e6;
    let values = argument.to_array(match argument {
        ColumnarValue::Array(values) => values.len(),
        ColumnarValue::Scalar(_) => 1,
    })?;
    let number = |number: Option<f64>| Measure { bytes: 8.0, number: number.unwrap_or_default() };
    let sized = |bytes: usize| Measure { bytes: bytes as f64, number: 0.0 };
    Ok(match values.data_type() {
        kind if kind.is_numeric() => {
            cast(&values, &DataType::Float64)?.as_primitive::<Float64Type>().iter().map(number).collect()
        }
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => {
            let micros = cast(&cast(&values, &DataType::Timestamp(TimeUnit::Microsecond, None))?, &DataType::Int64)?;
            micros.as_primitive::<Int64Type>().iter().map(|micros| number(micros.map(|at| at as f64))).collect()
        }
        _ if let Some(intervals) = values.as_primitive_opt::<IntervalMonthDayNanoType>() => {
            let micros = intervals.iter().map(|step| {
                step.map(|step| (step.months as f64 * 30.0 + step.days as f64) * DAY + step.nanoseconds as f64 / 1e3)
            });
            micros.map(number).collect()
        }
        _ if let Some(texts) = values.as_string_opt::<i32>() => {
            texts.iter().map(|text| sized(text.map_or(0, str::len))).collect()
        }
        _ if let Some(texts) = values.as_string_view_opt() => {
            texts.iter().map(|text| sized(text.map_or(0, str::len))).collect()
        }
        // Only its length matters, which saves weighing each list.
        _ if let Some(lists) = values.as_list_opt::<i32>().filter(|_| function.starts_with("array_to")) => {
            lists.offsets().lengths().map(|items| sized(8 * items)).collect()
        }
        _ => (0..values.len())
            .map(|row| Ok(sized(ScalarValue::try_from_array(&values, row)?.compacted().size())))
            .collect::<Result<_>>()?,
    })
}
