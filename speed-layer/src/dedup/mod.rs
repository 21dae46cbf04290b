//! Finding the duplicates past a generation's cut: copies of an event before it (`index`), and of an earlier one past
//! it in the same partition (`repeats`). Copies in two partitions are left to the next recompute.

mod index;
mod repeats;

use std::collections::BTreeMap;
use std::sync::Arc;

use brackish_compute::StreamPlan;
use brackish_error::Result;
use brackish_schemas::Partition;
use brackish_stores::generations::Generation;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub use index::DedupIndex;

use repeats::Repeats;

/// What all tails of one stream and generation share.
#[derive(Default)]
pub struct Dedup {
    index: OnceCell<DedupIndex>,
    repeats: Mutex<BTreeMap<Partition, Arc<Mutex<Repeats>>>>,
}

impl Dedup {
    pub async fn index(&self, generation: &Generation, stream: &Arc<StreamPlan>) -> Result<&DedupIndex> {
        let open = async || {
            Ok(DedupIndex::new(generation.storage(), stream, generation.files(&stream.definition.name).await?))
        };
        self.index.get_or_try_init(open).await
    }

    pub fn repeats(&self, partition: Partition) -> Arc<Mutex<Repeats>> {
        Arc::clone(self.repeats.lock().entry(partition).or_default())
    }
}
