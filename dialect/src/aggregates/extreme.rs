//! `min` and `max` of floats. DataFusion's give NaN or not by the order of the rows, and never an infinity.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::Float64Type;
use datafusion::common::Result;

use super::{Kind, Rows};

/// Keeps a value that compares this way with the best so far. NaN is the greatest, as in PostgreSQL.
#[derive(Clone)]
pub struct Extreme(pub Ordering);

impl Extreme {
    #[inline]
    fn offer(&self, best: &mut Option<f64>, value: f64) {
        let value = if value.is_nan() { f64::NAN } else { value };
        if best.is_none_or(|best| value.total_cmp(&best) == self.0) {
            *best = Some(value);
        }
    }
}

impl Kind for Extreme {
    type State = Option<f64>;

    fn update(&mut self, states: &mut [Option<f64>], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let values = arguments[0].as_primitive::<Float64Type>();
        rows.without_nulls_of(values).for_each(|row, group| self.offer(&mut states[group], values.value(row)));
        Ok(())
    }

    fn merge(&mut self, state: &mut Option<f64>, saved: &[u8]) -> Option<()> {
        if !saved.is_empty() {
            self.offer(state, f64::from_le_bytes(saved.try_into().ok()?));
        }
        Some(())
    }

    fn save(&self, state: &Option<f64>, out: &mut Vec<u8>) {
        out.extend(state.iter().flat_map(|best| best.to_le_bytes()));
    }

    fn finish(&self, states: &[Option<f64>]) -> Result<ArrayRef> {
        Ok(Arc::new(states.iter().collect::<Float64Array>()))
    }
}
