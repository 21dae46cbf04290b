//! `sum` and `avg` of exact numbers, in a state too wide to overflow.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Decimal256Array, Float64Array, Int64Array, LargeBinaryArray};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Int64Type, i256};
use datafusion::common::{Result, exec_datafusion_err, internal_datafusion_err};
use hashbrown::HashSet;

use super::kept::{HoldsInputs, Inputs, items};
use super::{Kind, Rows};
use crate::types::Type;
use crate::values::convert::convert;
use crate::values::{Value, column, decimal};

/// With a second argument, it is [signed](super::signed).
#[derive(Clone)]
pub struct Sum {
    pub argument: Type,
    pub result: Type,
    pub is_mean: bool,
}

#[derive(Default)]
pub struct Total {
    sum: i256,
    count: i64,
}

impl Total {
    #[inline]
    fn add(&mut self, sum: i256, count: i64) {
        self.sum = self.sum.wrapping_add(sum);
        self.count += count;
    }

    fn load(saved: &[u8]) -> Option<Self> {
        let (count, sum) = saved.split_first_chunk()?;
        let sum = match sum.try_into() {
            Ok(narrow) => i64::from_le_bytes(narrow).into(),
            Err(_) => i256::from_le_bytes(sum.try_into().ok()?),
        };
        Some(Self { sum, count: i64::from_le_bytes(*count) })
    }

    fn save(&self, out: &mut Vec<u8>) {
        out.extend(self.count.to_le_bytes());
        match self.sum.to_i128().and_then(|sum| i64::try_from(sum).ok()) {
            Some(narrow) => out.extend(narrow.to_le_bytes()),
            None => out.extend(self.sum.to_le_bytes()),
        }
    }
}

/// The counts and the sums of some saved states.
pub fn totals_as_columns(saved: &LargeBinaryArray) -> Result<Vec<ArrayRef>> {
    let totals = saved.iter().map(|state| Total::load(state?)).collect::<Option<Vec<_>>>();
    let totals = totals.ok_or_else(|| internal_datafusion_err!("a sum's saved state is damaged"))?;
    let sums =
        Decimal256Array::from_iter_values(totals.iter().map(|total| total.sum)).with_precision_and_scale(76, 0)?;
    Ok(vec![Arc::new(Int64Array::from_iter_values(totals.iter().map(|total| total.count))), Arc::new(sums)])
}

pub fn totals_of_columns(columns: &[ArrayRef]) -> ArrayRef {
    let counts = columns[0].as_primitive::<Int64Type>().values();
    let saved = counts.iter().zip(columns[1].as_primitive::<Decimal256Type>().values()).map(|(count, sum)| {
        let mut saved = Vec::new();
        Total { sum: *sum, count: *count }.save(&mut saved);
        saved
    });
    Arc::new(LargeBinaryArray::from_iter_values(saved))
}

#[inline]
fn each_value(values: &ArrayRef, rows: Rows, mut visit: impl FnMut(usize, i128)) {
    let rows = rows.without_nulls_of(values);
    if let Some(integers) = values.as_primitive_opt::<Int64Type>() {
        rows.for_each(|row, group| visit(group, integers.value(row).into()));
    } else {
        let decimals = values.as_primitive::<Decimal128Type>();
        rows.for_each(|row, group| visit(group, decimals.value(row)));
    }
}

#[inline]
fn each_wide_value(values: &ArrayRef, rows: Rows, mut visit: impl FnMut(usize, i256)) {
    match values.as_primitive_opt::<Decimal256Type>() {
        Some(numerics) => rows.without_nulls_of(values).for_each(|row, group| visit(group, numerics.value(row))),
        None => each_value(values, rows, |group, value| visit(group, i256::from_i128(value))),
    }
}

impl Sum {
    fn numeric(&self, state: &Total) -> Result<Value<'static>> {
        let sum = match self.argument.digits() {
            Some((_, places)) => decimal::of_i256(state.sum, places.into()),
            None => decimal::of_numeric(state.sum),
        };
        convert(if self.is_mean { decimal::divide(&sum, &state.count.into())? } else { sum }.into(), &self.result)
    }

    fn approximate_mean(&self, state: &Total) -> Result<f64> {
        match state.sum.to_i128() {
            // Both are exact as floats, so their quotient is rounded once.
            Some(sum) if sum.unsigned_abs() < 1 << 53 => Ok(sum as f64 / state.count as f64),
            _ => Ok(self.numeric(state)?.double()),
        }
    }
}

impl Kind for Sum {
    type State = Total;

    const RETRACTS: bool = true;

    fn update(&mut self, states: &mut [Total], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let Some(is_added) = arguments.get(1) else {
            each_wide_value(&arguments[0], rows, |group, value| states[group].add(value, 1));
            return Ok(());
        };
        for (rows, sign) in rows.by_sign(is_added) {
            each_wide_value(&arguments[0], rows, |group, value| {
                states[group].add(if sign < 0 { value.wrapping_neg() } else { value }, sign);
            });
        }
        Ok(())
    }

    fn retract(&mut self, state: &mut Total, arguments: &[ArrayRef]) -> Result<()> {
        let rows = Rows { groups: &vec![0; arguments[0].len()], kept: None };
        each_wide_value(&arguments[0], rows, |_, value| state.add(-value, -1));
        Ok(())
    }

    fn merge(&mut self, state: &mut Total, saved: &[u8]) -> Option<()> {
        Total::load(saved).map(|other| state.add(other.sum, other.count))
    }

    fn save(&self, state: &Total, out: &mut Vec<u8>) {
        state.save(out);
    }

    fn finish(&self, states: &[Total]) -> Result<ArrayRef> {
        let known = || states.iter().map(|state| (state.count > 0).then_some(state));
        let (range, name) = match self.result {
            Type::Approximate => {
                let means = known().map(|state| state.map(|state| self.approximate_mean(state)).transpose());
                return Ok(Arc::new(means.collect::<Result<Float64Array>>()?));
            }
            Type::Numeric => {
                let values = known().map(|state| state.map_or(Ok(Value::Null), |state| self.numeric(state)));
                return column(values.collect::<Result<_>>()?, &self.result);
            }
            Type::Decimal(precision, _) => {
                let most = 10_i128.pow(precision.into()) - 1;
                (-most..=most, format!("{}; cast its argument to DOUBLE", self.result))
            }
            _ => (i64::MIN.into()..=i64::MAX.into(), "BIGINT; cast its argument to DECIMAL(38,0)".to_owned()),
        };
        let value = |state: &Total| {
            let fitting = state.sum.to_i128().filter(|value| range.contains(value));
            fitting.ok_or_else(|| exec_datafusion_err!("overflow: a sum is too large for {name}"))
        };
        let values = known().map(|state| state.map(value).transpose());
        Ok(if !matches!(self.result, Type::Decimal(..)) {
            Arc::new(values.map(|value| Ok(value?.map(|value| value as i64))).collect::<Result<Int64Array>>()?)
        } else {
            Arc::new(values.collect::<Result<Decimal128Array>>()?.with_data_type(self.result.arrow()))
        })
    }
}

/// The same with `DISTINCT`. The state is the set of values.
#[derive(Clone)]
pub struct DistinctSum(pub Sum);

impl Kind for DistinctSum {
    type State = HashSet<i128>;

    const MAX_HEAP_BYTES: usize = 1 << 32;

    fn update(&mut self, states: &mut [HashSet<i128>], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        each_value(&arguments[0], rows, |group, value| states[group].extend([value]));
        Ok(())
    }

    fn merge(&mut self, state: &mut HashSet<i128>, saved: &[u8]) -> Option<()> {
        let (values, rest) = saved.as_chunks();
        state.extend(values.iter().map(|value| i128::from_le_bytes(*value)));
        rest.is_empty().then_some(())
    }

    fn save(&self, state: &HashSet<i128>, out: &mut Vec<u8>) {
        out.extend(state.iter().flat_map(|value| value.to_le_bytes()));
    }

    fn finish(&self, states: &[HashSet<i128>]) -> Result<ArrayRef> {
        let total = |values: &HashSet<i128>| {
            let mut total = Total::default();
            values.iter().for_each(|value| total.add(i256::from_i128(*value), 1));
            total
        };
        self.0.finish(&states.iter().map(total).collect::<Vec<_>>())
    }
}

/// Reads the states of a [`DistinctSum`] whose argument has this type.
pub struct DistinctValues(pub DataType);

impl HoldsInputs for DistinctValues {
    fn inputs(&self, saved: &LargeBinaryArray) -> Result<Inputs> {
        let (values, lengths) = items(saved, |state| state.as_chunks().0.iter().copied().map(i128::from_le_bytes));
        let values: ArrayRef = match self.0 {
            DataType::Int64 => Arc::new(Int64Array::from_iter_values(values.into_iter().map(|value| value as i64))),
            _ => Arc::new(Decimal128Array::from(values).with_data_type(self.0.clone())),
        };
        Ok(Inputs { lengths, arguments: vec![values] })
    }
}
