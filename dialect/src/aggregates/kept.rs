//! How an aggregate's state is kept for good, once its events have expired.
//!
//! A state in memory may be DataFusion's, or in Arrow's row format, and neither is promised to last. What is kept is
//! plain values, or bytes of our own. The names and the forms here are a stored format.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::expr::AggregateFunction;

use super::collect::Collect;
use super::pick::Pick;
use super::sum::DistinctValues;
use super::{Algorithm, CountDistinct, CountIntegers};
use crate::types::Type;

pub use super::hyperloglog::without_hashes;
pub use super::sum::{totals_as_columns, totals_of_columns};

/// The name of the state that [`without_hashes`] takes.
pub const DISTINCT_SKETCH: &str = "distinct_sketch";

/// Rows of a call's arguments, one group after another.
pub struct Inputs {
    /// How many rows each group has.
    pub lengths: Vec<usize>,
    pub arguments: Vec<ArrayRef>,
}

/// An aggregate whose state is some of its rows.
pub trait HoldsInputs: Send + Sync {
    /// The rows that would give these states again.
    fn inputs(&self, saved: &LargeBinaryArray) -> Result<Inputs>;
}

#[derive(Clone)]
pub enum Form {
    /// Its result, which taken as one more row has the effect of all the rows.
    Result,
    /// The columns of DataFusion's state, under these names.
    Columns(&'static [&'static str]),
    /// The `count` and the exact `sum`, in units of the argument's last digit.
    Total,
    /// A list of rows.
    Inputs(Arc<dyn HoldsInputs>),
    /// As the aggregate itself saves it.
    Bytes,
}

/// What a state is, and how it is kept. Calls whose states have one name, such as `sum` and `avg`, can use each other's.
pub fn form_of(call: &AggregateFunction, types: &[DataType]) -> Result<Option<(String, Form)>> {
    let is_distinct = call.params.distinct;
    let name = call.func.name();
    let (name, form) = match (Algorithm::of(&call.func), name) {
        (None, "count") if is_distinct && CountIntegers::takes(types) => {
            ("distinct", Form::Inputs(Arc::new(CountIntegers::default())))
        }
        (None, "count") if is_distinct => ("distinct", Form::Inputs(Arc::new(CountDistinct::new(types)?))),
        (None, "count") => (name, Form::Columns(&["count"])),
        (None, "avg") => (name, Form::Columns(&["count", "sum"])),
        (None, "median") => (if is_distinct { "distinct_median" } else { name }, Form::Columns(&["values"])),
        (None, "stddev" | "stddev_pop" | "var" | "var_pop") => {
            ("moments", Form::Columns(&["count", "mean", "squares"]))
        }
        (None, "bit_and" | "bit_or" | "bit_xor" | "bool_and" | "bool_or" | "max" | "min" | "sum") => {
            (name, Form::Result)
        }
        (None | Some(Algorithm::Foreign(_)), _) => return Ok(None),
        (Some(Algorithm::Extreme(_)), _) => (name, Form::Result),
        (Some(Algorithm::Sum | Algorithm::Mean), _) => match Type::of(&types[0]) {
            Type::Interval => ("total_interval", Form::Bytes),
            _ if is_distinct => ("distinct", Form::Inputs(Arc::new(DistinctValues(types[0].clone())))),
            _ => ("total", Form::Total),
        },
        (Some(Algorithm::Pick { orders, rest }), _) => {
            let orders = orders.iter().chain(std::iter::repeat(rest)).copied();
            let keys: Vec<_> = types[1..].iter().cloned().zip(orders).collect();
            let directions = keys.iter().map(|(_, order)| super::collected::direction(*order).to_string());
            let form = Form::Inputs(Arc::new(Pick::new(&types[0], &keys)?));
            return Ok(Some((format!("first{}", directions.collect::<String>()), form)));
        }
        (Some(Algorithm::Collect { .. }), _) => ("list", Form::Inputs(Arc::new(Collect::new(types, DataType::Null)?))),
        (Some(Algorithm::ApproximateDistinct | Algorithm::DistinctSketch), _) => (DISTINCT_SKETCH, Form::Bytes),
        (Some(Algorithm::ApproximatePercentile(_) | Algorithm::PercentileSketch), _) => ("histogram", Form::Bytes),
        (Some(Algorithm::MergeSketches), _) => ("merged_sketches", Form::Bytes),
        (Some(Algorithm::Regression), _) => ("regression", Form::Bytes),
    };
    Ok(Some((name.to_owned(), form)))
}

/// All the items of some saved states, and how many each state has.
pub fn items<'a, T, I: Iterator<Item = T>>(
    saved: &'a LargeBinaryArray,
    of_state: impl Fn(&'a [u8]) -> I,
) -> (Vec<T>, Vec<usize>) {
    let mut all = Vec::new();
    let mut lengths = Vec::with_capacity(saved.iter().len());
    for state in saved {
        let before = all.len();
        all.extend(of_state(state.unwrap_or_default()));
        lengths.push(all.len() - before);
    }
    (all, lengths)
}
