//! Following one generation's chains.

mod lag;
mod progress;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use brackish_compute::Chain;
use brackish_error::Result;
use brackish_runtime::clock::if_past;
use brackish_schemas::{Offset, Offsets, Partition};
use brackish_stores::generations::Generation;
use brackish_stores::links::ChainKey;
use brackish_stores::{Ends, Feed, Stores};
use parking_lot::{Mutex, MutexGuard};
use tracing::Instrument;

pub use progress::Progress;

use crate::Tail;
use crate::linked::Linked;
use lag::LagWatch;

/// What to fold in this process if the links fall short.
#[derive(Clone, Default)]
pub struct Demand {
    pub at_least: Offsets,
    /// Also whatever the speed layer has left waiting for too long.
    pub or_stuck: bool,
}

/// A generation, and how far each of its streams has been followed.
#[derive(Clone)]
pub struct Followed {
    pub generation: Arc<Generation>,
    pub streams: BTreeMap<String, Arc<Tracker>>,
}

impl Followed {
    pub fn new(stores: &Arc<Stores>, generation: &Arc<Generation>) -> Result<Self> {
        let track = |name: &String| Ok((name.clone(), Tracker::new(stores, generation, name)?));
        let streams = generation.program.streams.keys().map(track).collect::<Result<_>>()?;
        Ok(Self { generation: Arc::clone(generation), streams })
    }
}

pub struct Tracker {
    stores: Arc<Stores>,
    generation: Arc<Generation>,
    stream: String,
    /// It is being kept up to date, so a `live` query need not ask the stores.
    pub is_warm: AtomicBool,
    linked: Arc<Linked>,
    progress: Mutex<Progress>,
    followers: Mutex<BTreeMap<Partition, Arc<tokio::sync::Mutex<Follower>>>>,
}

/// What a reader needs to fold one partition by itself.
#[derive(Default)]
struct Follower {
    tail: Option<Tail>,
    watch: LagWatch,
}

impl Tracker {
    fn new(stores: &Arc<Stores>, generation: &Arc<Generation>, stream: &str) -> Result<Arc<Self>> {
        let progress = Progress::at_cut(generation.cut(stream)?, generation.stream(stream)?.as_of);
        Ok(Arc::new(Self {
            stores: Arc::clone(stores),
            generation: Arc::clone(generation),
            stream: stream.to_owned(),
            is_warm: AtomicBool::new(false),
            linked: generation.attached(stream),
            progress: Mutex::new(progress),
            followers: Mutex::default(),
        }))
    }

    pub fn progress(&self) -> Progress {
        let mut progress = self.current().clone();
        progress.as_of = if_past(progress.as_of);
        progress
    }

    /// Brought up to the links that this process has written or read.
    fn current(&self) -> MutexGuard<'_, Progress> {
        let mut progress = self.progress.lock();
        for (partition, chain) in self.linked.past(&progress.linked) {
            progress.linked.advance(partition, chain.end());
            progress.take_up(partition, chain);
        }
        progress
    }

    pub fn feed(&self) -> Result<Arc<Feed>> {
        self.stores.feed(&self.generation.program.stream(&self.stream)?.definition)
    }

    /// Follows the links towards `ends`, and folds what `demand` asks for beyond them. The work goes on if the caller
    /// gives up, so that a query which timed out has a better chance the next time.
    pub async fn advance(self: &Arc<Self>, ends: &Ends, demand: &Demand) -> Result<Progress> {
        let linked = self.current().linked.clone();
        let behind = ends.offsets.iter().filter(|(partition, end)| linked.get(*partition) < *end);
        let tasks = behind.map(|(partition, end)| {
            let at_least = demand.at_least.get(partition).min(end);
            let advance = Arc::clone(self).advance_partition(partition, end, at_least, demand.or_stuck);
            tokio::spawn(advance.in_current_span())
        });
        for outcome in futures::future::join_all(tasks).await {
            outcome??;
        }
        let mut progress = self.current();
        progress.freshen(ends);
        Ok(progress.clone())
    }

    /// Where a partition's stored links end, and the longest chain that this reader has of it.
    fn reached(&self, partition: Partition) -> (Offset, Option<Chain>) {
        let progress = self.current();
        (progress.linked.get(partition), progress.chain(partition))
    }

    async fn read_links(&self, partition: Partition, cut: Offset, end: Offset) -> Result<()> {
        if self.linked.is_written_here(partition) {
            return Ok(());
        }
        let key = ChainKey::new(&self.generation, &self.stream, partition);
        let known = self.linked.get(partition).unwrap_or_else(|| Chain::new(cut));
        let known_end = known.end();
        let chain = self.stores.links.follow(&self.generation, &key, known, end).await?;
        if chain.end() > known_end {
            self.linked.offer(partition, &chain);
        }
        Ok(())
    }

    async fn advance_partition(
        self: Arc<Self>,
        partition: Partition,
        end: Offset,
        at_least: Offset,
        or_stuck: bool,
    ) -> Result<()> {
        let cut = self.generation.cut(&self.stream)?.get(partition);
        let follower = Arc::clone(self.followers.lock().entry(partition).or_default());
        let mut follower = follower.lock().await;
        let mut store_answers = true;
        // The links are looked at again after each fold, since a speed layer that was only slow may have gone on.
        loop {
            if store_answers && let Err(error) = self.read_links(partition, cut, end).await {
                tracing::debug!("going on without links: {error:#}");
                store_answers = false;
            }
            let (linked, chain) = self.reached(partition);
            let chain = chain.unwrap_or_else(|| Chain::new(cut));
            let is_stuck = follower.watch.is_stuck(linked, end, store_answers, Instant::now());
            let target = if or_stuck && is_stuck { end } else { at_least };
            if chain.end() >= target {
                return Ok(());
            }
            let tail = follower.tail.take().filter(|tail| tail.position() <= chain.end());
            let tail = tail.map_or_else(|| Tail::new(&self.stores, &self.generation, &self.stream, partition), Ok)?;
            let (tail, link) = tail
                .link(&chain, target)
                .instrument(tracing::debug_span!("fold_log", partition = partition.index))
                .await?;
            let chain = self.generation.extend(&self.stream, chain, link).await?;
            follower.tail = Some(tail);
            let is_done = chain.end() >= target;
            self.current().take_up(partition, chain);
            if is_done {
                return Ok(());
            }
        }
    }
}
