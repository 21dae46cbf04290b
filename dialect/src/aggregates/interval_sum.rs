//! `sum` and `avg` of intervals.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::IntervalMonthDayNanoType;
use datafusion::common::Result;

use super::{Kind, Rows};
use crate::types::Type;
use crate::values::calendar::DAY;
use crate::values::interval::Interval;
use crate::values::{Value, column};

#[derive(Clone)]
pub struct IntervalSum {
    pub is_mean: bool,
}

impl Kind for IntervalSum {
    /// The months, the days, the microseconds and the count.
    type State = [i128; 4];

    fn update(&mut self, states: &mut [[i128; 4]], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let intervals = arguments[0].as_primitive::<IntervalMonthDayNanoType>();
        rows.without_nulls_of(intervals).for_each(|row, group| {
            let parts = Interval::from(intervals.value(row)).parts().into_iter().chain([1]);
            states[group].iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
        });
        Ok(())
    }

    fn merge(&mut self, state: &mut [i128; 4], saved: &[u8]) -> Option<()> {
        let (parts @ [_, _, _, _], []) = saved.as_chunks() else { return None };
        state.iter_mut().zip(parts).for_each(|(sum, part)| *sum += i128::from_le_bytes(*part));
        Some(())
    }

    fn save(&self, state: &[i128; 4], out: &mut Vec<u8>) {
        out.extend(state.iter().flat_map(|part| part.to_le_bytes()));
    }

    fn finish(&self, states: &[[i128; 4]]) -> Result<ArrayRef> {
        let value = |&[months, days, micros, count]: &[i128; 4]| match count {
            0 => Ok(Value::Null),
            _ if self.is_mean => {
                Interval::of_fractions([months, days, micros].map(|sum| sum as f64 / count as f64)).map(Value::from)
            }
            // More hours than an interval holds are told in days, which compare the same.
            _ => Interval::new(months, days, micros)
                .or_else(|_| Interval::new(months, days + micros / i128::from(DAY), micros % i128::from(DAY)))
                .map(Value::from),
        };
        column(states.iter().map(value).collect::<Result<_>>()?, &Type::Interval)
    }
}
