//! Window functions that take one pass over a partition: sessions, and values that are carried or interpolated.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, UInt64Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::Result;
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Expr, PartitionEvaluator, Signature, SortExpr, Volatility, WindowFrame, WindowUDF, WindowUDFImpl,
};
use itertools::Itertools;

use crate::values::calendar;

/// Each gives the type of its first argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sweep {
    /// Of a time, which orders the rows, with the gap in microseconds.
    SessionStart(i64),
    SessionEnd(i64),
    /// The last value that was not null.
    Carried,
    /// A float, or the point on the line between its neighbours. The second argument is the time.
    Interpolated,
}

impl Sweep {
    pub fn over(self, args: Vec<Expr>, partition_by: Vec<Expr>, order_by: Vec<SortExpr>) -> Expr {
        let function = Function { sweep: self, signature: Signature::variadic_any(Volatility::Immutable) };
        let params = WindowFunctionParams {
            args,
            partition_by,
            order_by,
            window_frame: WindowFrame::new(None),
            filter: None,
            null_treatment: None,
            distinct: false,
        };
        WindowFunction { fun: Arc::new(WindowUDF::from(function)).into(), params }.into()
    }
}

impl PartitionEvaluator for Sweep {
    fn evaluate_all(&mut self, arguments: &[ArrayRef], _: usize) -> Result<ArrayRef> {
        brackish_budget::check();
        let values = &arguments[0];
        match *self {
            Self::SessionStart(gap) => of_sessions(values, gap, |times| Ok(times[0])),
            Self::SessionEnd(gap) => of_sessions(values, gap, |times| calendar::checked(times[times.len() - 1] + gap)),
            Self::Carried => carried(values),
            Self::Interpolated => interpolated(values.as_primitive(), &integers(&arguments[1])?),
        }
    }
}

fn integers(times: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(times, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

/// Rows with no time come last, and are in no session.
fn of_sessions(times: &ArrayRef, gap: i64, bound: impl Fn(&[i64]) -> Result<i64>) -> Result<ArrayRef> {
    let micros = integers(times)?;
    let mut bounds = Vec::with_capacity(times.len());
    for session in micros.values()[..times.len() - times.null_count()].chunk_by(|one, next| next - one < gap) {
        bounds.extend(std::iter::repeat_n(bound(session)?, session.len()));
    }
    bounds.resize(times.len(), 0);
    Ok(cast(&Int64Array::new(bounds.into(), times.nulls().cloned()), times.data_type())?)
}

fn carried(values: &ArrayRef) -> Result<ArrayRef> {
    let last_known = (0..values.len()).scan(None, |last, row| {
        *last = values.is_valid(row).then_some(row as u64).or(*last);
        Some(*last)
    });
    Ok(take(values, &last_known.collect::<UInt64Array>(), None)?)
}

fn interpolated(values: &Float64Array, times: &Int64Array) -> Result<ArrayRef> {
    let mut filled: Vec<Option<f64>> = values.iter().collect();
    for (before, after) in (0..values.len()).filter(|row| values.is_valid(*row)).tuple_windows() {
        let since = |row: usize| (times.value(row) - times.value(before)) as f64;
        let rise = values.value(after) - values.value(before);
        for (row, value) in filled.iter_mut().enumerate().take(after).skip(before + 1) {
            *value = Some(crate::values::canonical(values.value(before) + rise * since(row) / since(after)));
        }
    }
    Ok(Arc::new(Float64Array::from(filled)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    sweep: Sweep,
    signature: Signature,
}

impl WindowUDFImpl for Function {
    fn name(&self) -> &str {
        match self.sweep {
            Sweep::SessionStart(_) => "session_start",
            Sweep::SessionEnd(_) => "session_end",
            Sweep::Carried => "locf",
            Sweep::Interpolated => "interpolate",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(self.sweep))
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(call.name(), call.input_fields()[0].data_type().clone(), true)))
    }
}
