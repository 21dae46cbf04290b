//! The speed layer: it folds the log past the latest generation's cut into links.
//!
//! It keeps nothing of its own. The end of a chain is its offset, and a link's content does not depend on who wrote
//! it. So a worker may be killed at any moment, or run twice, and answers stay exact.
//!
//! | Part | Job |
//! | --- | --- |
//! | `crew` | Starts a worker for each partition of a generation |
//! | `worker` | Writes one partition's links to the store |
//! | `tail` | Decodes and folds the records past the cut. Every new event is counted here, however late it is. |
//! | `dedup` | Tells which of those events are duplicates |
//! | `linked` | The chains that this process has in memory |
//! | [`tracker`] | Follows the links for a reader, and folds the log itself if they fall short |

mod crew;
mod dedup;
mod linked;
mod tail;
pub mod tracker;
mod worker;

use std::sync::Arc;

use brackish_node::Node;

pub use dedup::DedupIndex;
pub use tail::Tail;
pub use worker::Worker;

use crew::Crew;

/// Runs until it is dropped.
pub async fn run(node: Arc<Node>) {
    let mut task = node.supervisor.task("finding the latest generation");
    let mut newest: Option<Crew> = None;
    let mut previous: Option<Crew> = None;
    loop {
        if let Some(generation) = task.record(node.latest_generation().await).await.flatten()
            && newest.as_ref().is_none_or(|crew| crew.manifest.id != generation.manifest.id)
        {
            // The hand-over: readers stay on the old links until the new ones have caught up, so those must go on.
            let replaced = newest.replace(Crew::start(&node, &generation));
            previous = replaced.filter(Crew::has_caught_up).or(previous);
            // After an erasure nobody reads them, and their workers would write again what it deletes.
            previous.take_if(|crew| generation.manifest.has_erased_since(&crew.manifest));
        }
        if newest.as_ref().is_some_and(Crew::has_caught_up) {
            previous = None;
        }
        tokio::time::sleep(node.stores.generation_poll()).await;
    }
}
