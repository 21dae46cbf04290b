//! The batch role: archiving, recomputing and cleaning up, each when it is due.

mod recomputes;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_error::Result;
use brackish_node::Node;
use brackish_runtime::{clock, now};
use brackish_schemas::Stream;
use brackish_stores::{Portion, Stores};
use tokio::task::{AbortHandle, JoinSet};

use crate::archiver;
use crate::expiry::{Pace, expire};
use crate::vacuum::{Grace, vacuum};

const ROLE: &str = "batch";
/// Removing a stray file fences its writer, which may be a long backfill, so the schedule lets strays grow old first.
const STRAY_AGE: Duration = Duration::from_secs(6 * 3_600);
/// The longest wait after a try that failed, unless the work is due more often.
const LONGEST_REST: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Schedule {
    pub archive_every: Duration,
    pub recompute_every: Duration,
    pub full_recompute_every: Duration,
    pub vacuum_every: Duration,
    /// A recompute comes early once the latest generation's links take this many bytes.
    pub links_budget: u64,
    pub grace: Grace,
}

/// Runs until it is dropped. None of its three parts waits for another.
pub async fn run(node: Arc<Node>, schedule: Schedule) {
    tokio::join!(keep_archiving(&node, &schedule), recomputes::run(&node, &schedule), keep_cleaning(&node, &schedule));
}

/// Gives each stream an archiver of its own, so that none waits for another.
async fn keep_archiving(node: &Arc<Node>, schedule: &Schedule) {
    let mut task = node.supervisor.task("finding the streams to archive");
    let mut handles: HashMap<String, AbortHandle> = HashMap::new();
    let mut archivers = JoinSet::new();
    loop {
        if let Some(program) = task.record(node.programs.current().await).await {
            handles.extract_if(|name, _| !program.streams.contains_key(name)).for_each(|(_, dropped)| dropped.abort());
            for (name, stream) in &program.streams {
                let start = || keep_archiving_stream(Arc::clone(node), schedule.clone(), stream.definition.clone());
                handles.entry(name.clone()).or_insert_with(|| archivers.spawn(start()));
            }
        }
        if let Some(Err(ended)) = archivers.try_join_next()
            && let Ok(panic) = ended.try_into_panic()
        {
            std::panic::resume_unwind(panic);
        }
        tokio::time::sleep(node.stores.generation_poll()).await;
    }
}

async fn keep_archiving_stream(node: Arc<Node>, schedule: Schedule, stream: Stream) {
    let task = node.supervisor.task("archiving").of_stream(&stream.name);
    let mut task = task.resting_up_to(schedule.archive_every.min(LONGEST_REST));
    let mut last = None;
    loop {
        task.record(archive_if_due(&node.stores, &schedule, &stream, &mut last).await).await;
        tokio::time::sleep(node.stores.generation_poll().min(schedule.archive_every)).await;
    }
}

/// `last` has when the stream was last archived, and which part of it. A part that is taken over is due at once.
async fn archive_if_due(
    stores: &Stores,
    schedule: &Schedule,
    stream: &Stream,
    last: &mut Option<(Instant, Portion)>,
) -> Result<()> {
    let feed = stores.feed(stream)?;
    let started = Instant::now();
    let portion = feed.share(ROLE).await?;
    if last.as_ref().is_none_or(|(time, same)| *same != portion || time.elapsed() >= schedule.archive_every) {
        archiver::archive_portion(&feed, &portion).await?;
        archiver::compact(&feed, &portion).await?;
        *last = Some((started, portion));
    }
    Ok(())
}

async fn keep_cleaning(node: &Arc<Node>, schedule: &Schedule) {
    let mut task = node.supervisor.task("clean-up").resting_up_to(schedule.vacuum_every.min(LONGEST_REST));
    let mut expiring = node.supervisor.task("expiring old records");
    let grace = Grace { stray_age: STRAY_AGE, ..schedule.grace };
    loop {
        let time = now();
        let instant = Instant::now();
        tokio::time::sleep(schedule.vacuum_every).await;
        // To a clock that has jumped ahead, files that are in use look old, and so do records.
        if now().since(time) <= instant.elapsed() + clock::SKEW {
            expiring.record(expire(node, Pace::WhenDue, now()).await).await;
            while task.record(vacuum(node, grace, false).await).await.is_none() {}
        }
    }
}
