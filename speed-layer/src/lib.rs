//! The speed layer: it folds the log past the latest generation's cut into links.
//!
//! It keeps nothing of its own. The end of a chain is its offset, and a link's content does not depend on who wrote
//! it. So a worker may be killed at any moment, or run twice, and answers stay exact.

mod crew;
mod worker;

use std::sync::Arc;

use brackish_infra::Stores;

pub use worker::Worker;

use crew::Crew;

/// Runs until it is dropped.
pub async fn run(stores: Arc<Stores>) {
    let mut task = stores.supervisor.task("finding the latest generation");
    let (mut newest, mut previous): (Option<Crew>, Option<Crew>) = (None, None);
    loop {
        if let Some(generation) = task.record(stores.latest_generation().await).await.flatten()
            && newest.as_ref().is_none_or(|crew| crew.generation != generation.manifest.id)
        {
            // The hand-over: readers stay on the old links until the new ones have caught up, so those must go on.
            let replaced = newest.replace(Crew::start(&stores, &generation));
            previous = replaced.filter(Crew::has_caught_up).or(previous);
        }
        if newest.as_ref().is_some_and(Crew::has_caught_up) {
            previous = None;
        }
        tokio::time::sleep(stores.generation_poll()).await;
    }
}
