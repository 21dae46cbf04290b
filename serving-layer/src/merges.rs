//! Merges of large states, which queries share.
//!
//! One group of an exact distinct count holds all its values, so finishing it takes a set of them all. Readers who ask
//! for the same at the same position wait for one merge, and its result is kept if it is small.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock, Weak};

use arrow::array::RecordBatch;
use brackish_compute::{KeyFilter, Link};
use brackish_error::Result;
use brackish_runtime::cores;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

/// A merge of states that are smaller than this needs no turn.
pub const LARGE_MERGE_BYTES: usize = 4 << 20;
/// For each fold.
const MAX_KEPT: usize = 16;
const MAX_KEPT_BYTES: usize = 256 << 10;

/// More at once would be no faster, and would each hold a state.
static TURNS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cores()));

/// Those of one fold in one generation, the latest last.
#[derive(Default)]
pub struct Merges(Mutex<VecDeque<Arc<Merge>>>);

struct Merge {
    /// Weak, so that no other link can take the address of one, and yet its state is freed.
    links: Vec<Weak<Link>>,
    filter: KeyFilter,
    result: OnceCell<Vec<RecordBatch>>,
}

impl Merges {
    /// `merge` is to keep its turn until its work has ended, even if the query has left by then.
    pub async fn share<F: Future<Output = Result<Vec<RecordBatch>>>>(
        &self,
        links: &[Arc<Link>],
        filter: &KeyFilter,
        merge: impl FnOnce(SemaphorePermit<'static>) -> F,
    ) -> Result<Vec<RecordBatch>> {
        let shared = self.find_or_add(links, filter);
        let result = shared.result.get_or_try_init(|| async { merge(TURNS.acquire().await?).await }).await?;
        if result.iter().map(RecordBatch::get_array_memory_size).sum::<usize>() > MAX_KEPT_BYTES {
            self.0.lock().retain(|other| !Arc::ptr_eq(other, &shared));
        }
        Ok(result.clone())
    }

    fn find_or_add(&self, links: &[Arc<Link>], filter: &KeyFilter) -> Arc<Merge> {
        let is_same = |merge: &&Arc<Merge>| {
            merge.links.iter().map(Weak::as_ptr).eq(links.iter().map(Arc::as_ptr)) && merge.filter == *filter
        };
        let mut merges = self.0.lock();
        if let Some(merge) = merges.iter().find(is_same) {
            return Arc::clone(merge);
        }
        if merges.len() >= MAX_KEPT {
            merges.pop_front();
        }
        let links = links.iter().map(Arc::downgrade).collect();
        let merge = Arc::new(Merge { links, filter: filter.clone(), result: OnceCell::new() });
        merges.push_back(Arc::clone(&merge));
        merge
    }
}
