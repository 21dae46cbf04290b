//! Keeping the links merged in memory. Each stream is followed by itself, so one in trouble makes no other stale.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use brackish_node::Node;
use brackish_schemas::Offsets;
use brackish_speed::tracker::{Demand, Followed, Tracker};
use tokio::task::JoinSet;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::Serving;

impl Serving {
    /// Runs until it is dropped.
    pub async fn follow(self: Arc<Self>) {
        let mut task = self.node.supervisor.task("taking up the latest generation");
        let mut _tasks = JoinSet::new();
        loop {
            let old = self.warm.lock().clone();
            if let Some(newest) = task.record(self.load_newest().await).await
                && old.as_ref().is_none_or(|old| !Arc::ptr_eq(old, &newest))
            {
                // The old generation answers, and is followed, until the new one has caught up with it.
                let mut tasks = start(&self.node, &newest, old.as_deref()).await;
                for (name, _) in newest.generation.program.views.iter().filter(|(_, view)| !view.stages.is_empty()) {
                    let last_read = Arc::clone(&self.last_read);
                    tasks.spawn(last_read.keep_warm(Arc::clone(&self.node), Arc::clone(&newest), name.clone()));
                }
                _tasks = tasks;
                *self.warm.lock() = Some(newest);
            }
            drop(old);
            self.older.close_idle();
            tokio::time::sleep(self.node.stores.generation_poll()).await;
        }
    }
}

/// Returns once each stream has reached where `old` is, or has failed to. One that fails stays cold meanwhile.
async fn start(node: &Arc<Node>, new: &Followed, old: Option<&Followed>) -> JoinSet<()> {
    let first_tries = TaskTracker::new();
    let mut followers = JoinSet::new();
    for (name, tracker) in &new.streams {
        let at_least = old.and_then(|old| old.streams.get(name)).map(|old| old.progress().position).unwrap_or_default();
        followers.spawn(keep_warm(Arc::clone(node), name.clone(), Arc::clone(tracker), at_least, first_tries.token()));
    }
    first_tries.close();
    first_tries.wait().await;
    followers
}

async fn keep_warm(
    node: Arc<Node>,
    stream: String,
    tracker: Arc<Tracker>,
    at_least: Offsets,
    first_try: TaskTrackerToken,
) {
    let mut task = node.supervisor.task("following the links").of_stream(&stream);
    let demand = Demand { at_least, or_stuck: true };
    let mut first_try = Some(first_try);
    loop {
        let outcome = async { tracker.advance(&tracker.feed()?.ends().await?, &demand).await }.await;
        if outcome.is_ok() {
            tracker.is_warm.store(true, Ordering::Relaxed);
        }
        first_try.take();
        task.record(outcome).await;
        tokio::time::sleep(node.stores.log_poll()).await;
    }
}
