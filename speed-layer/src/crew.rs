//! The workers of one generation: one for each partition of each stream.

use std::collections::BTreeMap;
use std::sync::Arc;

use brackish_infra::generations::{Generation, GenerationId};
use brackish_infra::{Backoff, POLL, Stores};
use brackish_schemas::{Offset, Partition};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::Worker;

/// Dropping it stops its workers.
pub struct Crew {
    pub generation: GenerationId,
    /// Each stream's task holds a clone until its links reach the end that the log had at the start.
    behind: Arc<()>,
    _streams: JoinSet<()>,
}

impl Crew {
    pub fn start(stores: &Arc<Stores>, generation: &Arc<Generation>) -> Self {
        let (behind, mut streams) = (Arc::new(()), JoinSet::new());
        for stream in generation.program.streams.keys() {
            streams.spawn(watch_stream(
                Arc::clone(stores),
                Arc::clone(generation),
                stream.clone(),
                Arc::clone(&behind),
            ));
        }
        Self { generation: generation.manifest.id.clone(), behind, _streams: streams }
    }

    pub fn has_caught_up(&self) -> bool {
        Arc::strong_count(&self.behind) == 1
    }
}

/// Tells each partition's worker where the log ends, and starts workers for partitions as they appear.
async fn watch_stream(stores: Arc<Stores>, generation: Arc<Generation>, stream: String, behind: Arc<()>) {
    let mut backoff = Backoff::new(format!("reading the log of `{stream}`"));
    let (mut appended, mut behind) = (stores.log.appended(), Some(behind));
    let mut ends_by_partition: BTreeMap<Partition, watch::Sender<Offset>> = BTreeMap::new();
    let mut workers = JoinSet::new();
    loop {
        let ends = async { stores.feed(&generation.program.stream(&stream)?.definition)?.ends().await };
        let Some(ends) = backoff.settle(ends.await).await else { continue };
        for partition in ends.partitions {
            let end = ends.offsets.get(partition);
            let sender = ends_by_partition.entry(partition).or_insert_with(|| {
                let sender = watch::Sender::new(end);
                let worker = Worker::new(&stores, &generation, &stream, partition);
                workers.spawn(keep_up(worker, sender.subscribe(), behind.clone()));
                sender
            });
            sender.send_if_modified(|known| std::mem::replace(known, end) != end);
        }
        behind = None;
        tokio::time::timeout(POLL, appended.changed()).await.ok();
    }
}

async fn keep_up(mut worker: Worker, mut ends: watch::Receiver<Offset>, mut behind: Option<Arc<()>>) {
    let mut backoff = Backoff::new(format!("writing the links of {worker}"));
    loop {
        let end = *ends.borrow_and_update();
        if backoff.settle(worker.advance(end).await).await.is_some() {
            behind.take();
            if ends.changed().await.is_err() {
                return;
            }
        }
    }
}
