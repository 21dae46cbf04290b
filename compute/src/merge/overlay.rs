//! The seam for a state that is read one range of hashes at a time.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use brackish_error::Result;

use crate::rows::hashed::{Hashed, Hashes};
use crate::{Fold, KeyFilter, Link};

/// What the links hold of the groups that one query wants.
pub struct Overlay {
    fold: Arc<Fold>,
    filter: KeyFilter,
    states: Vec<Hashed>,
}

impl Overlay {
    /// The fold is at `fold_index` in its stream's links, and has failed in none.
    pub fn new(fold: &Arc<Fold>, fold_index: usize, links: &[Arc<Link>], filter: KeyFilter) -> Result<Self> {
        let mut states = Vec::new();
        for link in links {
            if let Ok(state) = &link.partials[fold_index] {
                states.push(fold.hashed(&filter.keep(state, &link.indexes[fold_index], fold.keys())?)?);
            }
        }
        Ok(Self { fold: Arc::clone(fold), filter, states })
    }

    /// The result of the wanted groups with these hashes, given their states at the cut.
    pub fn merged(&self, range: &Hashes, at_cut: &[Hashed]) -> Result<RecordBatch> {
        let mut states: Vec<_> = self.states.iter().map(|state| state.within(range).rows).collect();
        for Hashed { rows, .. } in at_cut {
            states.push(filter_record_batch(rows, &BooleanArray::from(self.filter.mask(rows)?))?);
        }
        match &self.fold.grouping {
            Some(grouping) => self.fold.finish(grouping, &states),
            None => Ok(concat_batches(self.fold.state(), &states)?),
        }
    }
}
