//! Merging the links with a state that is too large to hold, one shard at a time.

use std::sync::Arc;

use brackish_compute::{BatchSource, Fold, Hashes, Overlay};
use brackish_runtime::{blocking, cores};
use brackish_stores::generations::Shard;
use brackish_stores::storage::Storage;
use futures::{StreamExt, stream};

/// How many shards each part has under way.
const AT_ONCE: usize = 4;

/// A fold's result within `wanted`, in as many parts as there are cores. A group that only the links have is merged
/// with the shard before it.
pub fn merged(
    storage: &Storage,
    fold: &Arc<Fold>,
    shards: &Arc<Vec<Shard>>,
    wanted: &Hashes,
    overlay: Overlay,
) -> Vec<BatchSource> {
    let owner = |hash: &u64| shards.partition_point(|shard| shard.hashes.start() <= hash).saturating_sub(1);
    let owners = owner(wanted.start())..owner(wanted.end()) + 1;
    let overlay = Arc::new(overlay);
    let merge = {
        let storage = storage.clone();
        let fold = Arc::clone(fold);
        let shards = Arc::clone(shards);
        let wanted = wanted.clone();
        let owners = owners.clone();
        move |index: usize| {
            let first = if index == owners.start { *wanted.start() } else { *shards[index].hashes.start() };
            let last = if index + 1 == owners.end { *wanted.end() } else { shards[index + 1].hashes.start() - 1 };
            let storage = storage.clone();
            let schema = Arc::clone(fold.state());
            let overlay = Arc::clone(&overlay);
            let shard = shards[index].clone();
            async move {
                let at_cut = shard.read(&storage, &schema, &(first..=last)).await?;
                blocking(move || overlay.merged(&(first..=last), &at_cut.rows)).await
            }
        }
    };
    let parts = cores().min(owners.len());
    let part = |first: usize| -> BatchSource {
        let merge = merge.clone();
        let own = owners.clone().skip(first).step_by(parts);
        Arc::new(move || stream::iter(own.clone()).map(merge.clone()).buffered(AT_ONCE).boxed())
    };
    (0..parts).map(part).collect()
}
