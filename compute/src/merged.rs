//! The seam: `finish(merge(batch view, links))`.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use arrow::array::{BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take_record_batch};
use arrow::row::{RowConverter, Rows, SortField};
use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use crate::pipeline::{Expression, keep};
use crate::{Failure, Fold, Folding, Partial, ViewFailed};

/// Up to this many groups, merging all of them again is quicker than finding the touched ones.
const FEW_GROUPS: usize = 256;

/// Conditions on a fold's group keys. They hold alike for a state and for its result.
#[derive(Clone, Default)]
pub struct KeyFilter(pub(crate) Vec<Expression>);

/// One fold's state at the cut.
pub struct BatchView {
    fold: Arc<Fold>,
    partial: Partial,
    /// `None` if some group overflows, which need not concern a query that leaves it out.
    finished: OnceLock<Option<RecordBatch>>,
    index: OnceLock<Option<KeyIndex>>,
}

impl BatchView {
    pub fn new(fold: &Arc<Fold>, partial: Partial) -> Self {
        Self { fold: Arc::clone(fold), partial, finished: OnceLock::new(), index: OnceLock::new() }
    }

    pub fn partial(&self) -> &Partial {
        &self.partial
    }

    /// The result for the events before the cut together with those in `links`.
    pub fn merged(&self, links: &[&Partial], filter: &KeyFilter) -> Result<Vec<RecordBatch>> {
        let all = || links.iter().copied().chain([&self.partial]);
        if let Some(failure) = Failure::first(all()) {
            bail!(ViewFailed(failure.message(&self.fold)));
        }
        let mut states = all().flatten().map(|state| keep(state.clone(), &filter.0)).collect::<Result<Vec<_>, _>>()?;
        let (Some(_), Ok(base)) = (&self.fold.grouping, &self.partial) else { return Ok(states) };

        let (wanted, past_cut) = (states[links.len()].num_rows(), &states[..links.len()]);
        if wanted > FEW_GROUPS.max(past_cut.iter().map(RecordBatch::num_rows).sum())
            && let Some(finished) = self.finished.get_or_init(|| self.finish(std::slice::from_ref(base)).ok())
            && let Some(touched) = self.touched(base, past_cut)?
        {
            let mut untouched = vec![true; base.num_rows()];
            touched.iter().for_each(|row| untouched[*row as usize] = false);
            let untouched = keep(filter_record_batch(finished, &BooleanArray::from(untouched))?, &filter.0)?;
            states[links.len()] = take_record_batch(base, &UInt32Array::from(touched))?;
            return Ok(vec![untouched, self.finish(&states)?]);
        }
        Ok(vec![self.finish(&states)?])
    }

    /// Groups come out in the order in which they first appear, so one state's result lines up with it.
    fn finish(&self, states: &[RecordBatch]) -> Result<RecordBatch> {
        let mut folding = Folding::new(&self.fold)?;
        states.iter().try_for_each(|state| folding.add_partial(&Ok(state.clone())))?;
        folding.finish()
    }

    /// The rows of `base` whose keys are also in `states`, or `None` if the keys cannot be indexed.
    fn touched(&self, base: &RecordBatch, states: &[RecordBatch]) -> Result<Option<Vec<u32>>> {
        let mut touched = Vec::new();
        for state in states.iter().filter(|state| state.num_rows() > 0) {
            let Some(index) = self.index.get_or_init(|| KeyIndex::new(base, self.fold.keys())) else { return Ok(None) };
            for key in &index.converter.convert_columns(&state.columns()[..self.fold.keys()])? {
                touched.extend(index.rows.find(xxh3_64(key.data()), |row| index.keys.row(*row as usize) == key));
            }
        }
        touched.sort_unstable();
        touched.dedup();
        Ok(Some(touched))
    }
}

struct KeyIndex {
    converter: RowConverter,
    keys: Rows,
    rows: HashTable<u32>,
}

impl KeyIndex {
    fn new(state: &RecordBatch, keys: usize) -> Option<Self> {
        let columns = &state.columns()[..keys];
        // Equal floats can differ in their bytes.
        if columns.iter().any(|column| column.data_type().is_floating() || column.data_type().is_nested()) {
            return None;
        }
        let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
        let converter = RowConverter::new(fields.collect()).ok()?;
        let keys = converter.convert_columns(columns).ok()?;
        let hash = |row: &u32| xxh3_64(keys.row(*row as usize).data());
        let mut rows = HashTable::with_capacity(state.num_rows());
        for row in 0..state.num_rows() as u32 {
            rows.insert_unique(hash(&row), row, hash);
        }
        Some(Self { converter, keys, rows })
    }
}
