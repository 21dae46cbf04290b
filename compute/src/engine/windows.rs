//! A check of the budget for each value of a window function. A whole partition's are computed in one step.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{SortOptions, filter};
use arrow::datatypes::{DataType, FieldRef};
use brackish_budget::{check, reserve};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::function::{AccumulatorArgs, ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::window_state::WindowAggState;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, LogicalPlan, PartitionEvaluator, ReversedUDWF, Signature,
    WindowFunctionDefinition, WindowUDF, WindowUDFImpl,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_plan::PhysicalExpr;

use super::weight::{value_bytes, widest};

#[derive(Debug)]
pub struct CheckWindows;

impl OptimizerRule for CheckWindows {
    fn name(&self) -> &str {
        "check_windows"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if !matches!(plan, LogicalPlan::Window(_)) {
            return Ok(Transformed::no(plan));
        }
        let names = NamePreserver::new(&plan);
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            let checked = expr.transform_up(|expr| match expr {
                Expr::WindowFunction(call) => Ok(checked(*call).update_data(Expr::from)),
                other => Ok(Transformed::no(other)),
            });
            Ok(checked?.update_data(|expr| name.restore(expr)))
        })
    }
}

fn checked(mut call: WindowFunction) -> Transformed<WindowFunction> {
    call.fun = match &call.fun {
        WindowFunctionDefinition::WindowUDF(function) if !function.inner().is::<Positional>() => {
            Positional::over(Arc::clone(function)).into()
        }
        WindowFunctionDefinition::AggregateUDF(function) if !function.inner().is::<Aggregate>() => {
            let frame = &call.params.window_frame;
            let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
            let condition = call.params.filter.take_if(|_| is_whole);
            let is_filtered = condition.is_some();
            call.params.args.extend(condition.map(|condition| *condition));
            let signature = Signature::variadic_any(function.signature().volatility);
            let function = Arc::clone(function);
            Arc::new(AggregateUDF::from(Aggregate { function, is_whole, is_filtered, signature })).into()
        }
        _ => return Transformed::no(call),
    };
    Transformed::yes(call)
}

/// A list may be a slice of its input. Copying it now lets the budget see what the results will take together.
fn own(value: ScalarValue) -> ScalarValue {
    check();
    if value.data_type().is_nested() { value.compacted() } else { value }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Aggregate {
    function: Arc<AggregateUDF>,
    /// Its frame is the partition, so one value is computed and then repeated for each row.
    is_whole: bool,
    /// Its `FILTER` has become its last argument, so that it sees how many rows those are.
    is_filtered: bool,
    signature: Signature,
}

impl Aggregate {
    fn given<'a, T>(&self, arguments: &'a [T]) -> &'a [T] {
        &arguments[..arguments.len() - usize::from(self.is_filtered)]
    }

    fn values<'a>(
        &self,
        args: AccumulatorArgs<'a>,
        make: impl FnOnce(AccumulatorArgs<'a>) -> Result<Box<dyn Accumulator>>,
    ) -> Result<Box<dyn Accumulator>> {
        let inner =
            make(AccumulatorArgs { exprs: self.given(args.exprs), expr_fields: self.given(args.expr_fields), ..args })?;
        Ok(Box::new(Values { inner, repeats: self.is_whole.then_some(0), is_filtered: self.is_filtered }))
    }
}

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.function.return_type(self.given(types))
    }

    fn return_field(&self, fields: &[FieldRef]) -> Result<FieldRef> {
        self.function.return_field(self.given(fields))
    }

    fn is_nullable(&self) -> bool {
        self.function.is_nullable()
    }

    fn default_value(&self, kind: &DataType) -> Result<ScalarValue> {
        self.function.default_value(kind)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.values(args, |args| self.function.accumulator(args))
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.values(args, |args| self.function.create_sliding_accumulator(args))
    }
}

#[derive(Debug)]
struct Values {
    inner: Box<dyn Accumulator>,
    /// For how many rows its one value will stand.
    repeats: Option<usize>,
    is_filtered: bool,
}

impl Accumulator for Values {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        if let Some(repeats) = &mut self.repeats {
            *repeats += columns.first().map_or(0, |column| column.len());
        }
        match columns.split_last().filter(|_| self.is_filtered) {
            Some((condition, columns)) => {
                let kept = columns.iter().map(|column| filter(column, condition.as_boolean()));
                self.inner.update_batch(&kept.collect::<Result<Vec<_>, _>>()?)
            }
            None => self.inner.update_batch(columns),
        }
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let value = self.inner.evaluate()?;
        let Some(repeats) = self.repeats else { return Ok(own(value)) };
        reserve(value_bytes(&value).saturating_mul(repeats));
        Ok(value)
    }

    fn supports_retract_batch(&self) -> bool {
        self.inner.supports_retract_batch()
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.inner.retract_batch(columns)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.inner.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.inner.merge_batch(states)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Positional(Arc<WindowUDF>);

impl Positional {
    fn over(function: Arc<WindowUDF>) -> Arc<WindowUDF> {
        Arc::new(WindowUDF::new_from_impl(Self(function)))
    }
}

impl WindowUDFImpl for Positional {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn expressions(&self, args: ExpressionArgs) -> Vec<Arc<dyn PhysicalExpr>> {
        self.0.expressions(args)
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.0.field(args)
    }

    fn sort_options(&self) -> Option<SortOptions> {
        self.0.sort_options()
    }

    fn reverse_expr(&self) -> ReversedUDWF {
        match self.0.reverse_expr() {
            ReversedUDWF::Reversed(function) => ReversedUDWF::Reversed(Self::over(function)),
            other => other,
        }
    }

    fn partition_evaluator(&self, args: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        let ignores_nulls = args.ignore_nulls();
        Ok(Box::new(Positions { inner: self.0.partition_evaluator_factory(args)?, ignores_nulls }))
    }
}

#[derive(Debug)]
struct Positions {
    inner: Box<dyn PartitionEvaluator>,
    ignores_nulls: bool,
}

impl PartitionEvaluator for Positions {
    fn evaluate(&mut self, columns: &[ArrayRef], range: &Range<usize>) -> Result<ScalarValue> {
        self.inner.evaluate(columns, range).map(own)
    }

    /// With `IGNORE NULLS`, any value may be repeated for each null.
    fn evaluate_all(&mut self, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let repeated = columns.first().filter(|_| self.ignores_nulls);
        reserve(repeated.map_or(0, |column| column.null_count().saturating_mul(widest(column))));
        self.inner.evaluate_all(columns, rows)
    }

    fn evaluate_all_with_rank(&self, rows: usize, ranks: &[Range<usize>]) -> Result<ArrayRef> {
        self.inner.evaluate_all_with_rank(rows, ranks)
    }

    fn memoize(&mut self, state: &mut WindowAggState) -> Result<()> {
        self.inner.memoize(state)
    }

    fn get_range(&self, row: usize, rows: usize) -> Result<Range<usize>> {
        self.inner.get_range(row, rows)
    }

    fn is_causal(&self) -> bool {
        self.inner.is_causal()
    }

    fn supports_bounded_execution(&self) -> bool {
        self.inner.supports_bounded_execution()
    }

    fn uses_window_frame(&self) -> bool {
        self.inner.uses_window_frame()
    }

    fn include_rank(&self) -> bool {
        self.inner.include_rank()
    }
}
