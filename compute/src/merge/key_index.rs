//! Finding a state's groups by their keys.

use std::sync::OnceLock;

use arrow::array::{ArrayRef, RecordBatch};
use brackish_schemas::bytes_in_memory;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use hashbrown::HashTable;

/// Indexing this many groups takes some tens of microseconds.
const QUICK_GROUPS: usize = 2_048;
/// Past this, a group is more than a few numbers, as with a distinct count.
const QUICK_GROUP_BYTES: usize = 4 << 10;

/// The rows of one state by the hashes of their keys. It is built when it is first asked.
#[derive(Debug, Default)]
pub struct KeyIndex(OnceLock<Built>);

#[derive(Debug)]
struct Built {
    /// A row, after the low half of its hash.
    rows: HashTable<(u32, u32)>,
    has_small_groups: bool,
}

/// `None` for floats and nested values, which can be equal and still differ in their bytes.
pub fn key_hashes(keys: &[ArrayRef]) -> Result<Option<Vec<u64>>> {
    let is_plain = |key: &ArrayRef| !key.data_type().is_floating() && !key.data_type().is_nested();
    let Some(first) = keys.first().filter(|_| keys.iter().all(is_plain)) else { return Ok(None) };
    let mut hashes = vec![0; first.len()];
    create_hashes(keys, &RandomState::default(), &mut hashes)?;
    Ok(Some(hashes))
}

fn has_small_groups(state: &RecordBatch) -> bool {
    bytes_in_memory(state) <= QUICK_GROUP_BYTES * (state.num_rows() + 1)
}

impl KeyIndex {
    /// Whether finding and merging one group of `state` is too little work to be worth another thread.
    pub fn is_quick(&self, state: &RecordBatch) -> bool {
        let unbuilt = || state.num_rows() <= QUICK_GROUPS && has_small_groups(state);
        self.0.get().map_or_else(unbuilt, |built| built.has_small_groups)
    }

    /// Every row whose key has one of the hashes, and so now and then one with another key.
    pub fn find(&self, state: &RecordBatch, keys: usize, hashes: &[u64]) -> Result<Vec<u32>> {
        let built = match self.0.get() {
            Some(built) => built,
            None => {
                let own = key_hashes(&state.columns()[..keys])?.unwrap_or_default();
                self.0.get_or_init(|| {
                    let mut rows = brackish_budget::shared(|| HashTable::with_capacity(own.len()));
                    for (row, hash) in (0..).zip(&own) {
                        rows.insert_unique(*hash, (*hash as u32, row), |(_, row)| own[*row as usize]);
                    }
                    Built { rows, has_small_groups: has_small_groups(state) }
                })
            }
        };
        let rows_of = |hash: &u64| {
            let half = *hash as u32;
            built.rows.iter_hash(*hash).filter(move |(own, _)| *own == half).map(|(_, row)| *row)
        };
        Ok(hashes.iter().flat_map(rows_of).collect())
    }
}
