//! `sum` of integers and decimals, and `avg` of decimals, in a state too wide to overflow.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Int64Array};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, i256};
use datafusion::common::{Result, exec_datafusion_err};

use super::{Kind, Rows};

#[derive(Clone)]
pub struct Sum {
    pub result: DataType,
    /// For `avg`: how many more decimal places the result has than the input.
    pub mean_places: Option<u32>,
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
}

impl Kind for Sum {
    type State = Total;

    fn update(&mut self, states: &mut [Total], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let rows = rows.without_nulls_of(&arguments[0]);
        if let Some(integers) = arguments[0].as_primitive_opt::<Int64Type>() {
            rows.for_each(|row, group| states[group].add(integers.value(row).into(), 1));
        } else {
            let decimals = arguments[0].as_primitive::<Decimal128Type>();
            rows.for_each(|row, group| states[group].add(i256::from_i128(decimals.value(row)), 1));
        }
        Ok(())
    }

    fn merge(&mut self, state: &mut Total, saved: &[u8]) -> Option<()> {
        let (count, sum) = saved.split_first_chunk()?;
        let sum = match sum.try_into() {
            Ok(narrow) => i64::from_le_bytes(narrow).into(),
            Err(_) => i256::from_le_bytes(sum.try_into().ok()?),
        };
        state.add(sum, i64::from_le_bytes(*count));
        Some(())
    }

    fn save(&self, state: &Total, out: &mut Vec<u8>) {
        out.extend(state.count.to_le_bytes());
        match state.sum.to_i128().and_then(|sum| i64::try_from(sum).ok()) {
            Some(narrow) => out.extend(narrow.to_le_bytes()),
            None => out.extend(state.sum.to_le_bytes()),
        }
    }

    fn finish(&self, states: &[Total]) -> Result<ArrayRef> {
        let (range, name) = match self.result {
            DataType::Decimal128(precision, scale) => {
                let most = 10_i128.pow(precision.into()) - 1;
                (-most..=most, format!("DECIMAL({precision},{scale}); cast its argument to DOUBLE"))
            }
            _ => (i64::MIN.into()..=i64::MAX.into(), "BIGINT; cast its argument to DECIMAL(38,0)".to_owned()),
        };
        let value = |state: &Total| {
            let exact = match self.mean_places {
                Some(places) => state.sum.wrapping_mul(i256::from_i128(10_i128.pow(places))) / i256::from(state.count),
                None => state.sum,
            };
            let fitting = exact.to_i128().filter(|value| range.contains(value));
            fitting.ok_or_else(|| exec_datafusion_err!("overflow: a sum or mean is too large for {name}"))
        };
        let values = states.iter().map(|state| (state.count > 0).then(|| value(state)).transpose());
        Ok(if self.result == DataType::Int64 {
            Arc::new(values.map(|value| Ok(value?.map(|value| value as i64))).collect::<Result<Int64Array>>()?)
        } else {
            Arc::new(values.collect::<Result<Decimal128Array>>()?.with_data_type(self.result.clone()))
        })
    }
}
