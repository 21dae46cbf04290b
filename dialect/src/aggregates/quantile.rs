//! `approx_percentile_cont`: the exact percentile of the values after each is rounded to eight significant bits.
//!
//! Counting rounded values merges in any order, which a t-digest does not. Rounding moves a value by at most 0.4% and
//! leaves whole numbers up to 256 as they are. A state has at most 128 counts for each power of two that it spans.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::Result;

use super::{Kind, Rows};

const DROPPED_BITS: u32 = 45;

#[derive(Clone)]
pub struct Quantile(pub f64);

/// Each bucket and its count, in rising order.
pub type Histogram = Vec<(i32, u64)>;

/// Buckets sort as their values do.
fn bucket(value: f64) -> i32 {
    let largest = f64::MAX.to_bits() >> DROPPED_BITS;
    let bits = value.abs().to_bits();
    let magnitude = if value.is_finite() {
        ((bits + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS).min(largest)
    } else {
        bits >> DROPPED_BITS
    };
    if value < 0.0 { -(magnitude as i32) } else { magnitude as i32 }
}

fn value(bucket: i32) -> f64 {
    f64::from_bits(u64::from(bucket.unsigned_abs()) << DROPPED_BITS).copysign(bucket.into())
}

#[inline]
fn add(histogram: &mut Histogram, bucket: i32, count: u64) {
    match histogram.binary_search_by_key(&bucket, |(bucket, _)| *bucket) {
        Ok(at) => histogram[at].1 = histogram[at].1.saturating_add(count),
        Err(at) => histogram.insert(at, (bucket, count)),
    }
}

impl Quantile {
    pub fn of(&self, histogram: &Histogram) -> Option<f64> {
        let last = histogram.iter().try_fold(0_u64, |sum, (_, count)| sum.checked_add(*count))?.checked_sub(1)?;
        let at_rank = |rank: f64| {
            let mut passed = 0;
            let holder = histogram.iter().find(|(_, count)| {
                passed += count;
                passed > rank as u64
            });
            holder.map(|(bucket, _)| value(*bucket))
        };
        let rank = self.0 * last as f64;
        let below = at_rank(rank.floor())?;
        let above = at_rank(rank.ceil())?;
        Some(if below == above { below } else { below * (1.0 - rank.fract()) + above * rank.fract() })
    }
}

impl Kind for Quantile {
    type State = Histogram;

    const MAX_HEAP_BYTES: usize = 64 << 10;

    fn update(&mut self, states: &mut [Histogram], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let values = cast(&arguments[0], &DataType::Float64)?;
        let values = values.as_primitive::<Float64Type>();
        rows.without_nulls_of(values).for_each(|row, group| add(&mut states[group], bucket(values.value(row)), 1));
        Ok(())
    }

    fn merge(&mut self, state: &mut Histogram, mut saved: &[u8]) -> Option<()> {
        while !saved.is_empty() {
            // A sketch may come from a user, with any counts in any order.
            brackish_budget::check();
            let ((bucket, count), rest) = postcard::take_from_bytes(saved).ok()?;
            add(state, bucket, count);
            saved = rest;
        }
        Some(())
    }

    fn save(&self, state: &Histogram, out: &mut Vec<u8>) {
        let mut buffer = [0; 16];
        for entry in state {
            // Two variable-length integers take at most 15 bytes.
            out.extend_from_slice(postcard::to_slice(entry, &mut buffer).map_or(&[], |bytes| bytes));
        }
    }

    fn finish(&self, states: &[Histogram]) -> Result<ArrayRef> {
        Ok(Arc::new(states.iter().map(|histogram| self.of(histogram)).collect::<Float64Array>()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_keeps_order_small_integers_and_the_stated_bound() {
        assert!((-256..=256).all(|whole| value(bucket(whole.into())) == f64::from(whole)));
        let samples = [-f64::MAX, -1e9, -1234.5, -1e-300, 1e-300, 0.1, 257.0, 1e18, f64::MAX];
        assert!(samples.iter().all(|sample| (value(bucket(*sample)) / sample - 1.0).abs() <= 1.0 / 256.0));
        assert!(samples.map(bucket).is_sorted());
    }
}
