//! `first_value` and `last_value`: the value of the row that sorts first.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray, new_null_array};
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;

use super::kept::{HoldsInputs, Inputs, items};
use super::{Kind, Rows};

/// The arguments are the value and then the sort keys. A state is the least row of the keys followed by the value, in
/// Arrow's row format, so rows that tie on every key are still picked the same way everywhere.
#[derive(Clone)]
pub struct Pick {
    converter: Arc<RowConverter>,
    types: Vec<DataType>,
}

impl Pick {
    pub fn new(value: &DataType, keys: &[(DataType, SortOptions)]) -> Result<Self> {
        let columns: Vec<_> = keys.iter().cloned().chain([(value.clone(), SortOptions::default())]).collect();
        let fields = columns.iter().map(|(kind, options)| SortField::new_with_options(kind.clone(), *options));
        let converter = Arc::new(RowConverter::new(fields.collect())?);
        Ok(Self { converter, types: columns.into_iter().map(|(kind, _)| kind).collect() })
    }
}

#[inline]
fn offer(best: &mut Vec<u8>, row: &[u8]) {
    if best.is_empty() || row < best.as_slice() {
        best.clear();
        best.extend_from_slice(row);
    }
}

impl Kind for Pick {
    type State = Vec<u8>;

    const MAX_HEAP_BYTES: usize = 1 << 10;

    fn update(&mut self, states: &mut [Vec<u8>], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let mut columns = arguments.to_vec();
        columns.rotate_left(1);
        let encoded = self.converter.convert_columns(&columns)?;
        rows.for_each(|row, group| offer(&mut states[group], encoded.row(row).data()));
        Ok(())
    }

    fn merge(&mut self, state: &mut Vec<u8>, saved: &[u8]) -> Option<()> {
        if !saved.is_empty() {
            offer(state, saved);
        }
        Some(())
    }

    fn save(&self, state: &Vec<u8>, out: &mut Vec<u8>) {
        out.extend_from_slice(state);
    }

    fn finish(&self, states: &[Vec<u8>]) -> Result<ArrayRef> {
        let nulls: Vec<ArrayRef> = self.types.iter().map(|kind| new_null_array(kind, 1)).collect();
        let nulls = self.converter.convert_columns(&nulls)?;
        let parser = self.converter.parser();
        let rows = states.iter().map(|state| if state.is_empty() { nulls.row(0) } else { parser.parse(state) });
        Ok(self.converter.convert_rows(rows)?.swap_remove(self.types.len() - 1))
    }
}

impl HoldsInputs for Pick {
    fn inputs(&self, saved: &LargeBinaryArray) -> Result<Inputs> {
        let parser = self.converter.parser();
        let (rows, lengths) = items(saved, |state| (!state.is_empty()).then(|| parser.parse(state)).into_iter());
        let mut arguments = self.converter.convert_rows(rows)?;
        arguments.rotate_right(1);
        Ok(Inputs { lengths, arguments })
    }
}
