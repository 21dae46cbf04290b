//! The workers of one generation: one for each partition of each stream.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_error::Error;
use brackish_node::Node;
use brackish_node::supervisor::Task;
use brackish_schemas::{Offset, Partition};
use brackish_stores::generations::{Generation, Manifest};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::Worker;

/// How often an idle worker checks that the store still has its chain.
const AUDIT_EVERY: Duration = Duration::from_secs(3);

/// Dropping it stops its workers.
pub struct Crew {
    pub manifest: Manifest,
    /// Each stream's task holds a token until its links reach the end that the log had at the start, or it fails. So a
    /// stream in trouble does not keep the last generation's workers running.
    behind: TaskTracker,
    _streams: JoinSet<()>,
}

impl Crew {
    pub fn start(node: &Arc<Node>, generation: &Arc<Generation>) -> Self {
        let behind = TaskTracker::new();
        let mut streams = JoinSet::new();
        for stream in generation.program.streams.keys() {
            streams.spawn(watch_stream(Arc::clone(node), Arc::clone(generation), stream.clone(), behind.token()));
        }
        Self { manifest: generation.manifest.clone(), behind, _streams: streams }
    }

    pub fn has_caught_up(&self) -> bool {
        self.behind.is_empty()
    }
}

/// Tells each partition's worker where the log ends, and starts and stops workers as this process's share changes.
async fn watch_stream(node: Arc<Node>, generation: Arc<Generation>, stream: String, behind: TaskTrackerToken) {
    let mut task = node.supervisor.task("reading the log").of_stream(&stream);
    let mut appended = node.stores.appended();
    let mut behind = Some(behind);
    let mut ends_by_partition: BTreeMap<Partition, watch::Sender<Offset>> = BTreeMap::new();
    let mut workers = JoinSet::new();
    loop {
        let look = async {
            let feed = node.stores.feed(&generation.program.stream(&stream)?.definition)?;
            Ok::<_, Error>((feed.share("speed").await?, feed.ends().await?))
        };
        let Some((portion, ends)) = task.record(look.await).await else {
            behind = None;
            continue;
        };
        // A worker stops when its sender is dropped.
        ends_by_partition.retain(|partition, _| ends.partitions.contains(partition) && portion.has(*partition));
        while workers.try_join_next().is_some() {}
        for partition in ends.partitions.into_iter().filter(|partition| portion.has(*partition)) {
            let end = ends.offsets.get(partition);
            let sender = ends_by_partition.entry(partition).or_insert_with(|| {
                let sender = watch::Sender::new(end);
                let worker = Worker::new(&node.stores, &generation, &stream, partition).sharing();
                let writing = node.supervisor.task("writing links").of_stream(&stream);
                workers.spawn(keep_up(worker, writing, sender.subscribe(), behind.clone()));
                sender
            });
            sender.send_if_modified(|known| std::mem::replace(known, end) != end);
        }
        behind = None;
        // A link costs about the same whether it has one event or a thousand, so steady appends get to add up.
        let least = node.stores.log_poll() / 3;
        tokio::time::sleep(least).await;
        tokio::time::timeout(node.stores.log_poll() - least, appended.changed()).await.ok();
    }
}

async fn keep_up(
    mut worker: Worker,
    mut task: Task,
    mut ends: watch::Receiver<Offset>,
    mut behind: Option<TaskTrackerToken>,
) {
    let mut last_audit = Instant::now();
    while ends.has_changed().is_ok() {
        let end = *ends.borrow_and_update();
        let outcome = worker.advance(end).await;
        behind.take();
        if task.record(outcome).await.is_none() {
            continue;
        }
        tokio::time::timeout(AUDIT_EVERY, ends.changed()).await.ok();
        if last_audit.elapsed() >= AUDIT_EVERY {
            task.record(worker.audit().await).await;
            last_audit = Instant::now();
        }
    }
}
