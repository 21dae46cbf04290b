//! Exact `count(DISTINCT …)`. The state is the set of values, so it grows with them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, LargeBinaryArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use hashbrown::{HashSet, HashTable};
use xxhash_rust::xxh3::xxh3_64;

use super::kept::{HoldsInputs, Inputs, items};
use super::{Kind, Rows, put_sized, take_sized};

/// About what an entry takes in a table that is partly empty.
fn table_bytes<T>(entries: usize) -> usize {
    2 * entries * size_of::<T>()
}

fn members<T>(sets: &[HashSet<T>]) -> usize {
    sets.iter().map(HashSet::len).sum()
}

/// Each value is kept once, in Arrow's row format, and groups hold its number.
#[derive(Clone)]
pub struct CountDistinct {
    converter: Arc<RowConverter>,
    bytes: Vec<u8>,
    starts: Vec<usize>,
    numbers: HashTable<u32>,
    /// Of all its groups together.
    members: usize,
}

impl CountDistinct {
    pub fn new(arguments: &[DataType]) -> Result<Self> {
        let converter = Arc::new(RowConverter::new(arguments.iter().cloned().map(SortField::new).collect())?);
        Ok(Self { converter, bytes: Vec::new(), starts: vec![0], numbers: HashTable::new(), members: 0 })
    }

    fn add(&mut self, set: &mut HashSet<u32>, value: &[u8]) {
        let bytes = &self.bytes;
        let starts = &self.starts;
        let stored = |number: &u32| &bytes[starts[*number as usize]..starts[*number as usize + 1]];
        let entry =
            self.numbers.entry(xxh3_64(value), |number| stored(number) == value, |number| xxh3_64(stored(number)));
        let next = self.starts.len() as u32 - 1;
        let number = *entry.or_insert(next).get();
        if number == next {
            self.bytes.extend_from_slice(value);
            self.starts.push(self.bytes.len());
        }
        self.members += usize::from(set.insert(number));
    }
}

impl Kind for CountDistinct {
    type State = HashSet<u32>;

    fn update(&mut self, states: &mut [HashSet<u32>], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let values = self.converter.convert_columns(arguments)?;
        let rows = arguments.iter().fold(rows, |rows, argument| rows.without_nulls_of(argument));
        rows.for_each(|row, group| self.add(&mut states[group], values.row(row).data()));
        Ok(())
    }

    fn merge(&mut self, state: &mut HashSet<u32>, mut saved: &[u8]) -> Option<()> {
        while !saved.is_empty() {
            self.add(state, take_sized(&mut saved)?);
        }
        Some(())
    }

    fn save(&self, state: &HashSet<u32>, out: &mut Vec<u8>) {
        for number in state.iter().map(|number| *number as usize) {
            put_sized(&self.bytes[self.starts[number]..self.starts[number + 1]], out);
        }
    }

    fn finish(&self, states: &[HashSet<u32>]) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(states.iter().map(|values| values.len() as i64))))
    }

    fn held_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.starts[..]) + table_bytes::<u32>(self.numbers.len() + self.members)
    }

    fn release(&mut self, states: &[HashSet<u32>]) {
        self.members -= members(states);
    }
}

impl HoldsInputs for CountDistinct {
    fn inputs(&self, saved: &LargeBinaryArray) -> Result<Inputs> {
        let parser = self.converter.parser();
        let (values, lengths) = items(saved, |mut state| std::iter::from_fn(move || take_sized(&mut state)));
        Ok(Inputs { lengths, arguments: self.converter.convert_rows(values.iter().map(|value| parser.parse(value)))? })
    }
}

/// The same for one integer, date or time, which is its own number.
#[derive(Clone, Default)]
pub struct CountIntegers {
    /// Of all its groups together.
    members: usize,
}

impl CountIntegers {
    pub fn takes(arguments: &[DataType]) -> bool {
        matches!(arguments, [DataType::Int32 | DataType::Int64 | DataType::Date32 | DataType::Timestamp(..)])
    }
}

impl Kind for CountIntegers {
    type State = HashSet<i64>;

    fn update(&mut self, states: &mut [HashSet<i64>], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let values = cast(&arguments[0], &DataType::Int64)?;
        let values = values.as_primitive::<Int64Type>();
        let rows = rows.without_nulls_of(values);
        rows.for_each(|row, group| self.members += usize::from(states[group].insert(values.value(row))));
        Ok(())
    }

    fn merge(&mut self, state: &mut HashSet<i64>, saved: &[u8]) -> Option<()> {
        let (values, rest) = saved.as_chunks();
        let before = state.len();
        state.extend(values.iter().map(|value| i64::from_le_bytes(*value)));
        self.members += state.len() - before;
        rest.is_empty().then_some(())
    }

    fn save(&self, state: &HashSet<i64>, out: &mut Vec<u8>) {
        out.reserve(8 * state.len());
        state.iter().for_each(|value| out.extend_from_slice(&value.to_le_bytes()));
    }

    fn finish(&self, states: &[HashSet<i64>]) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(states.iter().map(|values| values.len() as i64))))
    }

    fn held_bytes(&self) -> usize {
        table_bytes::<i64>(self.members)
    }

    fn release(&mut self, states: &[HashSet<i64>]) {
        self.members -= members(states);
    }
}

impl HoldsInputs for CountIntegers {
    fn inputs(&self, saved: &LargeBinaryArray) -> Result<Inputs> {
        let (values, lengths) = items(saved, |state| state.as_chunks().0.iter().copied().map(i64::from_le_bytes));
        Ok(Inputs { lengths, arguments: vec![Arc::new(Int64Array::from(values))] })
    }
}
