//! Aggregates that take rows back. Their last argument says of each row whether it is added or removed.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::datatypes::Float64Type;
use bigdecimal::num_bigint::{BigInt, Sign};
use bigdecimal::num_traits::{Float, ToPrimitive};
use datafusion::common::{Result, internal_err};

use super::{Kind, Rows};

/// Of the rows in which no other argument is null. Its saved state is the count, in little-endian bytes.
#[derive(Clone)]
pub struct SignedCount;

impl Kind for SignedCount {
    type State = i64;

    fn update(&mut self, states: &mut [i64], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let [values @ .., is_added] = arguments else { return internal_err!("a count has no signs") };
        let known = values.iter().fold(rows, |rows, column| rows.without_nulls_of(column));
        for (rows, sign) in known.by_sign(is_added) {
            rows.for_each(|_, group| states[group] += sign);
        }
        Ok(())
    }

    fn merge(&mut self, state: &mut i64, saved: &[u8]) -> Option<()> {
        *state += i64::from_le_bytes(saved.try_into().ok()?);
        Some(())
    }

    fn save(&self, state: &i64, out: &mut Vec<u8>) {
        out.extend(state.to_le_bytes());
    }

    fn finish(&self, states: &[i64]) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from(states.to_vec())))
    }
}

/// `sum` or `avg` of floats. Only the result is rounded, so a value that is removed leaves no trace.
#[derive(Clone)]
pub struct SignedFloatSum {
    pub is_mean: bool,
}

#[derive(Default)]
pub struct ExactSum {
    /// The finite values add up to `digits * 2^exponent`.
    digits: BigInt,
    exponent: i64,
    count: i64,
    nans: i64,
    infinities: i64,
    negative_infinities: i64,
}

impl ExactSum {
    fn add(&mut self, value: f64, sign: i64) {
        self.count += sign;
        match value {
            f64::INFINITY => self.infinities += sign,
            f64::NEG_INFINITY => self.negative_infinities += sign,
            _ if value.is_nan() => self.nans += sign,
            0.0 => {}
            _ => {
                let (digits, exponent, own_sign) = value.integer_decode();
                let zeros = digits.trailing_zeros();
                let digits = (digits >> zeros) as i64 * i64::from(own_sign) * sign;
                self.add_digits(digits.into(), i64::from(exponent) + i64::from(zeros));
            }
        }
    }

    fn add_digits(&mut self, digits: BigInt, exponent: i64) {
        if exponent < self.exponent {
            self.digits <<= self.exponent - exponent;
            self.exponent = exponent;
        }
        self.digits += digits << (exponent - self.exponent);
    }

    fn rounded(&self) -> f64 {
        match (self.nans > 0, self.infinities > 0, self.negative_infinities > 0) {
            (true, ..) | (_, true, true) => return f64::NAN,
            (_, true, _) => return f64::INFINITY,
            (.., true) => return f64::NEG_INFINITY,
            _ => {}
        }
        let size = self.digits.magnitude();
        let dropped = size.bits().saturating_sub(64);
        // The lowest bit stands for all that are dropped, so that the cast rounds as it would with them.
        let is_inexact = size.trailing_zeros().is_some_and(|zeros| zeros < dropped);
        let leading = (size >> dropped).to_u64().unwrap_or_default() | u64::from(is_inexact);
        // In two steps, since the power alone may be out of range where the product is not.
        let exponent = (self.exponent + dropped as i64) as i32;
        let size = leading as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2);
        if self.digits.sign() == Sign::Minus { -size } else { size }
    }
}

impl Kind for SignedFloatSum {
    type State = ExactSum;

    fn update(&mut self, states: &mut [ExactSum], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let values = arguments[0].as_primitive::<Float64Type>();
        for (rows, sign) in rows.without_nulls_of(values).by_sign(&arguments[1]) {
            rows.for_each(|row, group| states[group].add(values.value(row), sign));
        }
        Ok(())
    }

    fn merge(&mut self, state: &mut ExactSum, saved: &[u8]) -> Option<()> {
        let (numbers, digits) = saved.split_at_checked(5 * size_of::<i64>())?;
        let numbers: [[u8; 8]; 5] = numbers.as_chunks().0.try_into().ok()?;
        let [exponent, count, nans, infinities, negative_infinities] = numbers.map(i64::from_le_bytes);
        state.add_digits(BigInt::from_signed_bytes_le(digits), exponent);
        state.count += count;
        state.nans += nans;
        state.infinities += infinities;
        state.negative_infinities += negative_infinities;
        Some(())
    }

    fn save(&self, state: &ExactSum, out: &mut Vec<u8>) {
        let ExactSum { digits, exponent, count, nans, infinities, negative_infinities } = state;
        out.extend([exponent, count, nans, infinities, negative_infinities].iter().flat_map(|n| n.to_le_bytes()));
        out.extend(digits.to_signed_bytes_le());
    }

    fn finish(&self, states: &[ExactSum]) -> Result<ArrayRef> {
        let divisor = |state: &ExactSum| if self.is_mean { state.count as f64 } else { 1.0 };
        let values = states.iter().map(|state| (state.count > 0).then(|| state.rounded() / divisor(state)));
        Ok(Arc::new(values.collect::<Float64Array>()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(added: &[f64], removed: &[f64]) -> f64 {
        let mut kind = SignedFloatSum { is_mean: false };
        let mut all = ExactSum::default();
        for (values, sign) in [(added, 1), (removed, -1)] {
            let mut part = ExactSum::default();
            values.iter().for_each(|value| part.add(*value, sign));
            let mut saved = Vec::new();
            kind.save(&part, &mut saved);
            kind.merge(&mut all, &saved).unwrap();
        }
        all.rounded()
    }

    #[test]
    fn a_removed_value_leaves_no_trace() {
        for removed in [1e300, -5e-324, f64::MAX, f64::INFINITY, f64::NEG_INFINITY, f64::NAN] {
            assert_eq!(sum(&[0.1, removed, -0.3], &[removed]), 0.1 - 0.3, "{removed}");
        }
    }

    #[test]
    fn the_result_is_rounded_once_and_has_the_whole_range() {
        assert_eq!(sum(&[1.0, f64::EPSILON / 2.0, 1e-300], &[]), 1.0 + f64::EPSILON);
        assert_eq!(sum(&[f64::MAX, f64::MAX], &[f64::MAX]), f64::MAX);
        assert_eq!(sum(&[f64::MAX, f64::MAX], &[]), f64::INFINITY);
        assert_eq!(sum(&[5e-324, 5e-324], &[]), 1e-323);
        assert!(sum(&[f64::INFINITY, f64::NEG_INFINITY], &[]).is_nan());
    }
}
