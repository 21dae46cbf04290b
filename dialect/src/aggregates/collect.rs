//! All of a group's values, as a list. `array_agg`, `string_agg` and the exact percentiles start from it.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray, ListArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, exec_datafusion_err};

use super::kept::{HoldsInputs, Inputs, items};
use super::{Kind, Rows, put_sized, take_sized};

/// The arguments are the value and then any keys that order the list. Values that tie stay in the order in which they
/// came. A state has each row's keys and then its value, in Arrow's row format.
#[derive(Clone)]
pub struct Collect {
    values: Arc<RowConverter>,
    keys: Arc<RowConverter>,
    list: DataType,
    held_bytes: usize,
}

fn converter(types: &[DataType]) -> Result<Arc<RowConverter>> {
    Ok(Arc::new(RowConverter::new(types.iter().cloned().map(SortField::new).collect())?))
}

impl Collect {
    pub fn new(arguments: &[DataType], list: DataType) -> Result<Self> {
        Ok(Self { values: converter(&arguments[..1])?, keys: converter(&arguments[1..])?, list, held_bytes: 0 })
    }

    pub fn takes(value: &DataType) -> bool {
        RowConverter::supports_fields(&[SortField::new(value.clone())])
    }
}

/// The keys and the value of each row.
fn entries(mut state: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || take_sized(&mut state).zip(take_sized(&mut state)))
}

impl Kind for Collect {
    type State = Vec<u8>;

    fn update(&mut self, states: &mut [Vec<u8>], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let values = self.values.convert_columns(&arguments[..1])?;
        let keys = (arguments.len() > 1).then(|| self.keys.convert_columns(&arguments[1..])).transpose()?;
        rows.for_each(|row, group| {
            let state = &mut states[group];
            let before = state.capacity();
            put_sized(keys.as_ref().map_or(&[], |keys| keys.row(row).data()), state);
            put_sized(values.row(row).data(), state);
            self.held_bytes += state.capacity() - before;
        });
        Ok(())
    }

    fn merge(&mut self, state: &mut Vec<u8>, saved: &[u8]) -> Option<()> {
        let before = state.capacity();
        state.extend_from_slice(saved);
        self.held_bytes += state.capacity() - before;
        Some(())
    }

    fn save(&self, state: &Vec<u8>, out: &mut Vec<u8>) {
        out.extend_from_slice(state);
    }

    fn finish(&self, states: &[Vec<u8>]) -> Result<ArrayRef> {
        let mut all = Vec::new();
        let mut lengths = Vec::with_capacity(states.len());
        for state in states {
            let first = all.len();
            all.extend(entries(state));
            all[first..].sort_by_key(|(keys, _)| *keys);
            lengths.push(all.len() - first);
        }
        i32::try_from(all.len()).map_err(|_| exec_datafusion_err!("the lists have more than 2 billion items"))?;
        let parser = self.values.parser();
        let values = self.values.convert_rows(all.iter().map(|(_, value)| parser.parse(value)))?.remove(0);
        let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        let has_rows: NullBuffer = lengths.iter().map(|length| *length > 0).collect();
        let lists = ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), values, Some(has_rows))?;
        Ok(cast(&lists, &self.list)?)
    }

    fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    fn release(&mut self, states: &[Vec<u8>]) {
        self.held_bytes -= states.iter().map(Vec::capacity).sum::<usize>();
    }
}

impl HoldsInputs for Collect {
    fn inputs(&self, saved: &LargeBinaryArray) -> Result<Inputs> {
        let (all, lengths) = items(saved, entries);
        let [values, keys] = [self.values.parser(), self.keys.parser()];
        let mut arguments = self.values.convert_rows(all.iter().map(|(_, value)| values.parse(value)))?;
        arguments.extend(self.keys.convert_rows(all.iter().map(|(key, _)| keys.parse(key)))?);
        Ok(Inputs { lengths, arguments })
    }
}
