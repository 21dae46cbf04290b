//! Following one generation's chains.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::Result;
use brackish_compute::{Chain, Counts};
use brackish_schemas::{Offset, Offsets, Partition, Time};
use parking_lot::Mutex;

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

    fn freshen(&mut self, ends: &Ends) {
        // Under steady writes the position never reaches the latest ends, so an earlier reading is kept for it to pass.
        for (offsets, at) in self.awaited.take().into_iter().chain([(ends.offsets.clone(), ends.at)]) {
            if self.position.covers(&offsets) {
                self.as_of = self.as_of.max(at);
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

struct Follower {
    /// Made of stored links alone. What this process folds ends where no link may start, so it is kept apart, and
    /// dropped when the links overtake it.
    linked: Chain,
    tail: Option<Tail>,
    /// Since when the log has been ahead of links that do not move.
    waiting_since: Option<Instant>,
}

impl Tracker {
    fn new(stores: &Arc<Stores>, generation: &Arc<Generation>, stream: &str) -> Result<Arc<Self>> {
        let cut = generation.cut(stream)?.clone();
        let progress = Progress {
            chains: BTreeMap::new(),
            position: cut.clone(),
            linked: cut,
            as_of: generation.manifest.as_of,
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
        self.progress.lock().clone()
    }

    pub fn feed(&self) -> Result<Arc<Feed>> {
        self.stores.feed(&self.generation.program.stream(&self.stream)?.definition)
    }

    /// Follows the links towards `ends`, and folds what `demand` asks for beyond them. The work goes on if the caller
    /// gives up, so that a query which timed out has a better chance the next time.
    pub async fn advance(self: &Arc<Self>, ends: &Ends, demand: &Demand) -> Result<Progress> {
        let linked = self.progress.lock().linked.clone();
        let behind = ends.offsets.iter().filter(|(partition, end)| linked.get(*partition) < *end);
        let tasks = behind.map(|(partition, end)| {
            let at_least = demand.at_least.get(partition).min(end);
            tokio::spawn(Arc::clone(self).advance_partition(partition, end, at_least, demand.or_stalled))
        });
        for outcome in futures::future::join_all(tasks).await {
            outcome??;
        }
        let mut progress = self.progress.lock();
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
        let new = || Arc::new(Follower { linked: Chain::new(cut), tail: None, waiting_since: None }.into());
        let follower = Arc::clone(self.followers.lock().entry(partition).or_insert_with(new));
        let mut follower = follower.lock().await;

        let key = ChainKey::new(&self.generation, &self.stream, partition);
        match self.stores.links.follow(&self.generation, &key, follower.linked.clone(), end).await {
            Ok(chain) if chain.end() > follower.linked.end() => {
                self.progress.lock().linked.advance(partition, chain.end());
                self.publish(partition, &chain);
                (follower.linked, follower.waiting_since) = (chain, None);
            }
            Ok(_) => {}
            Err(error) => {
                tracing::debug!("going on without links: {error:#}");
                follower.waiting_since = Instant::now().checked_sub(PATIENCE);
            }
        }

        let is_behind = follower.linked.end() < end;
        let stalled = is_behind && follower.waiting_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE;
        let target = if or_stalled && stalled { end } else { at_least };
        let mut chain = self.progress.lock().chains.get(&partition).cloned().unwrap_or_else(|| Chain::new(cut));
        while chain.end() < target {
            let tail = follower.tail.take().filter(|tail| tail.position() <= chain.end());
            let tail = tail.map_or_else(|| Tail::new(&self.stores, &self.generation, &self.stream, partition), Ok)?;
            let (tail, link) = tail.link(&chain, target).await?;
            chain = self.generation.extend(&self.stream, chain, link).await?;
            follower.tail = Some(tail);
            self.publish(partition, &chain);
        }
        Ok(())
    }

    fn publish(&self, partition: Partition, chain: &Chain) {
        let mut progress = self.progress.lock();
        if chain.end() >= progress.position.get(partition) {
            progress.position.advance(partition, chain.end());
            progress.chains.insert(partition, chain.clone());
        }
    }
}
