//! Sketches as values, so that a view can keep one for each day and a query can merge a month's.
//!
//! A value is one byte for its kind, and then the state of `approx_distinct` or `approx_percentile_cont`. Those merge in
//! any order, so a merged sketch gives exactly the direct answer.

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};

use super::hyperloglog::{self, HyperLogLog};
use super::quantile::{Histogram, Quantile};
use super::{Kind, Rows};
use crate::functions::{Overload, strict};
use crate::values::Value;

const DISTINCT: u8 = b'd';
const PERCENTILE: u8 = b'p';
/// The fraction matters only to a result.
const HISTOGRAM: Quantile = Quantile(0.5);

pub fn overloads() -> Vec<Overload> {
    vec![
        strict("sketch_distinct(bytea) -> bigint", |a| match Sketch::of(a[0].bytes()) {
            Some(Sketch::Distinct(sketch)) => Ok(sketch.estimate().into()),
            _ => exec_err!("sketch_distinct takes what distinct_sketch gives"),
        }),
        strict("sketch_percentile(bytea, double) -> double", |a| match (Sketch::of(a[0].bytes()), a[1].double()) {
            (Some(Sketch::Percentile(histogram)), fraction @ 0.0..=1.0) => {
                Ok(Quantile(fraction).of(&histogram).map(Value::Double).into())
            }
            (Some(Sketch::Percentile(_)), _) => exec_err!("a percentile must be from 0 to 1"),
            _ => exec_err!("sketch_percentile takes what percentile_sketch gives"),
        }),
    ]
}

/// An aggregate whose result is its state.
#[derive(Clone)]
pub struct Sketching<K>(K, u8);

pub const OF_DISTINCT: Sketching<HyperLogLog> = Sketching(HyperLogLog, DISTINCT);
pub const OF_PERCENTILES: Sketching<Quantile> = Sketching(HISTOGRAM, PERCENTILE);

impl<K: Kind> Sketching<K> {
    fn value(&self, state: &K::State) -> Vec<u8> {
        let mut value = vec![self.1];
        self.0.save(state, &mut value);
        value
    }
}

impl<K: Kind> Kind for Sketching<K> {
    type State = K::State;

    const MAX_HEAP_BYTES: usize = K::MAX_HEAP_BYTES;

    fn update(&mut self, states: &mut [K::State], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        self.0.update(states, arguments, rows)
    }

    fn merge(&mut self, state: &mut K::State, saved: &[u8]) -> Option<()> {
        self.0.merge(state, saved)
    }

    fn save(&self, state: &K::State, out: &mut Vec<u8>) {
        self.0.save(state, out);
    }

    fn finish(&self, states: &[K::State]) -> Result<ArrayRef> {
        column(states.iter().map(|state| Some(self.value(state))))
    }
}

/// The cast fails past 2 GiB, where a builder would panic.
fn column(values: impl Iterator<Item = Option<Vec<u8>>>) -> Result<ArrayRef> {
    Ok(cast(&values.collect::<LargeBinaryArray>(), &DataType::Binary)?)
}

#[derive(Default)]
pub enum Sketch {
    #[default]
    None,
    Distinct(hyperloglog::Sketch),
    Percentile(Histogram),
}

impl Sketch {
    fn of(value: &[u8]) -> Option<Self> {
        let mut sketch = Self::None;
        sketch.add(value).map(|()| sketch)
    }

    /// `None` if the value is no sketch, or one of another kind.
    fn add(&mut self, value: &[u8]) -> Option<()> {
        let (kind, state) = value.split_first()?;
        match (&self, *kind) {
            (Self::None, DISTINCT) => *self = Self::Distinct(Default::default()),
            (Self::None, PERCENTILE) => *self = Self::Percentile(Default::default()),
            _ => {}
        }
        match (self, *kind) {
            (Self::Distinct(sketch), DISTINCT) => HyperLogLog.merge(sketch, state),
            (Self::Percentile(histogram), PERCENTILE) => HISTOGRAM.clone().merge(histogram, state),
            _ => None,
        }
    }

    fn value(&self) -> Option<Vec<u8>> {
        match self {
            Self::None => None,
            Self::Distinct(sketch) => Some(OF_DISTINCT.value(sketch)),
            Self::Percentile(histogram) => Some(OF_PERCENTILES.value(histogram)),
        }
    }
}

/// `merge_sketches`. Its state fails for good once it has met a wrong value, however its parts are merged.
#[derive(Clone)]
pub struct MergeSketches;

#[derive(Default)]
pub struct Merged {
    sketch: Sketch,
    has_failed: bool,
}

impl Kind for MergeSketches {
    type State = Merged;

    const MAX_HEAP_BYTES: usize = Quantile::MAX_HEAP_BYTES;

    fn update(&mut self, states: &mut [Merged], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let values = arguments[0].as_binary::<i32>();
        rows.without_nulls_of(values).for_each(|row, group| {
            states[group].has_failed |= states[group].sketch.add(values.value(row)).is_none();
        });
        Ok(())
    }

    fn merge(&mut self, state: &mut Merged, saved: &[u8]) -> Option<()> {
        state.has_failed |= !saved.is_empty() && state.sketch.add(saved).is_none();
        Some(())
    }

    fn save(&self, state: &Merged, out: &mut Vec<u8>) {
        out.extend(if state.has_failed { vec![0] } else { state.sketch.value().unwrap_or_default() });
    }

    fn finish(&self, states: &[Merged]) -> Result<ArrayRef> {
        if states.iter().any(|state| state.has_failed) {
            return exec_err!("merge_sketches takes what distinct_sketch gives, or else what percentile_sketch gives");
        }
        column(states.iter().map(|state| state.sketch.value()))
    }
}
