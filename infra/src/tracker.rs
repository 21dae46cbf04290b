//! Following one generation's chains.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::Result;
use brackish_compute::{Chain, Counts};
use brackish_schemas::{Offset, Offsets, Partition, Time};
use parking_lot::{Mutex, MutexGuard};

use crate::clock::if_past;
use crate::generations::Generation;
use crate::links::ChainKey;
use crate::{Ends, Feed, Snapshot, Stores, Tail};

/// When links have not moved for this long although the log has, the speed layer is taken to be down.
const PATIENCE: Duration = Duration::from_secs(1);

/// How far a stream has been followed. A query takes a copy, which then does not change.
#[derive(Clone)]
pub struct Progress {
    chains: BTreeMap<Partition, Chain>,
    pub position: Offsets,
    /// How far the stored links lead.
    pub linked: Offsets,
    /// Every record that was in the log at this time is before `position`.
    pub as_of: Time,
    awaited: Option<(Offsets, Time)>,
}

impl Progress {
    pub fn chains(&self) -> Vec<Chain> {
        self.chains.values().cloned().collect()
    }

    pub fn counts(&self) -> Counts {
        self.chains.values().map(Chain::counts).sum()
    }

    fn take_up(&mut self, partition: Partition, chain: Chain) {
        if chain.end() >= self.position.get(partition) {
            self.position.advance(partition, chain.end());
            self.chains.insert(partition, chain);
        }
    }

    fn freshen(&mut self, ends: &Ends) {
        // Under steady writes the position never reaches the latest ends, so an earlier reading is kept for it to pass.
        for (offsets, at) in self.awaited.take().into_iter().chain([(ends.offsets.clone(), ends.at)]) {
            if self.position.covers(&offsets) {
                self.as_of = if_past(self.as_of).max(if_past(at));
            } else {
                self.awaited.get_or_insert((offsets, at));
            }
        }
    }
}

/// What to fold in this process if the links fall short.
#[derive(Clone, Default)]
pub struct Demand {
    pub at_least: Offsets,
    /// Also whatever the speed layer has left waiting for too long.
    pub or_stalled: bool,
}

/// A generation, and how far each of its streams has been followed.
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

    /// Brings one stream of a snapshot of this generation to the end of its log.
    pub async fn to_end(&self, stream: &str, snapshot: &mut Snapshot) -> Result<()> {
        let tracker = &self.streams[stream];
        let ends = tracker.feed()?.ends().await?;
        let progress = tracker.advance(&ends, &Demand { at_least: ends.offsets.clone(), or_stalled: false }).await?;
        snapshot.position.advance(stream, &progress.position);
        snapshot.chains.insert(stream.to_owned(), progress.chains());
        Ok(())
    }
}

pub struct Tracker {
    stores: Arc<Stores>,
    generation: Arc<Generation>,
    stream: String,
    /// It is being kept up to date, so a `live` query need not ask the stores.
    pub is_warm: AtomicBool,
    progress: Mutex<Progress>,
    followers: Mutex<BTreeMap<Partition, Arc<tokio::sync::Mutex<Follower>>>>,
}

/// What this process folds ends where no link may start, so it is kept apart from the chain of stored links, and is
/// dropped when they overtake it.
#[derive(Default)]
struct Follower {
    tail: Option<Tail>,
    /// Since when the log has been ahead of links that stand at this offset.
    waiting: Option<(Offset, Instant)>,
}

impl Follower {
    fn has_waited_too_long(&mut self, linked: Offset) -> bool {
        self.waiting.take_if(|(at, _)| *at != linked);
        self.waiting.get_or_insert((linked, Instant::now())).1.elapsed() >= PATIENCE
    }
}

impl Tracker {
    fn new(stores: &Arc<Stores>, generation: &Arc<Generation>, stream: &str) -> Result<Arc<Self>> {
        let cut = generation.cut(stream)?.clone();
        let progress = Progress {
            chains: BTreeMap::new(),
            position: cut.clone(),
            linked: cut,
            as_of: generation.stream(stream)?.as_of,
            awaited: None,
        };
        Ok(Arc::new(Self {
            stores: Arc::clone(stores),
            generation: Arc::clone(generation),
            stream: stream.to_owned(),
            is_warm: AtomicBool::new(false),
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
        for (partition, chain) in self.generation.linked(&self.stream).past(&progress.linked) {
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
            tokio::spawn(Arc::clone(self).advance_partition(partition, end, at_least, demand.or_stalled))
        });
        for outcome in futures::future::join_all(tasks).await {
            outcome??;
        }
        let mut progress = self.current();
        progress.freshen(ends);
        Ok(progress.clone())
    }

    async fn advance_partition(
        self: Arc<Self>,
        partition: Partition,
        end: Offset,
        at_least: Offset,
        or_stalled: bool,
    ) -> Result<()> {
        let cut = self.generation.cut(&self.stream)?.get(partition);
        let follower = Arc::clone(self.followers.lock().entry(partition).or_default());
        let mut follower = follower.lock().await;
        let (key, shared) =
            (ChainKey::new(&self.generation, &self.stream, partition), self.generation.linked(&self.stream));
        let mut has_store = true;
        // The links are looked at again after each fold, since a speed layer that was only slow may have gone on.
        loop {
            if has_store {
                let known = shared.get(partition).unwrap_or_else(|| Chain::new(cut));
                let known_end = known.end();
                match self.stores.links.follow(&self.generation, &key, known, end).await {
                    Ok(chain) if chain.end() > known_end => shared.offer(partition, &chain),
                    Ok(_) => {}
                    Err(error) => {
                        tracing::debug!("going on without links: {error:#}");
                        has_store = false;
                    }
                }
            }
            let (linked, chain) = {
                let progress = self.current();
                (progress.linked.get(partition), progress.chains.get(&partition).cloned())
            };
            let is_stalled = linked < end && (follower.has_waited_too_long(linked) || !has_store);
            let (chain, target) =
                (chain.unwrap_or_else(|| Chain::new(cut)), if or_stalled && is_stalled { end } else { at_least });
            if chain.end() >= target {
                return Ok(());
            }
            let tail = follower.tail.take().filter(|tail| tail.position() <= chain.end());
            let tail = tail.map_or_else(|| Tail::new(&self.stores, &self.generation, &self.stream, partition), Ok)?;
            let (tail, link) = tail.link(&chain, target).await?;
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
