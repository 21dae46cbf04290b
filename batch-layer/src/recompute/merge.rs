//! Merging the parts of one fold's state, a range of hashes at a time if they are too large for memory.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::RecordBatch;
use async_trait::async_trait;
use brackish_compute::{Failure, Fold, Folding, Hashes, hash_ranges};
use brackish_infra::blocking;
use brackish_infra::generations::{FILES, Shard, StoredRows};
use brackish_schemas::bytes_in_memory;
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use crate::site::{MAX_TASKS, Site, Task};

const ALL: Hashes = 0..=u64::MAX;
const READS_AT_ONCE: usize = 8;

/// A state of a fold, with no group twice.
#[derive(Serialize, Deserialize)]
pub enum State {
    Whole(StoredRows),
    Sharded(Vec<Shard>),
    #[serde(skip)]
    Held(RecordBatch),
}

impl State {
    pub async fn spill(site: &Site, fold: &Arc<Fold>, state: RecordBatch) -> Result<Self> {
        let fold = Arc::clone(fold);
        Ok(Self::Sharded(site.spill(&blocking(move || fold.hashed(&state)).await?).await?))
    }

    fn bytes(&self) -> u64 {
        match self {
            Self::Whole(stored) => stored.decoded_bytes,
            Self::Sharded(shards) => shards.iter().map(|shard| shard.decoded_bytes).sum(),
            Self::Held(state) => bytes_in_memory(state) as u64,
        }
    }
}

/// A fold, as a task names it.
#[derive(Clone, Serialize, Deserialize)]
struct Named {
    stream: String,
    place: usize,
}

impl Named {
    fn fold<'a>(&self, site: &'a Site) -> &'a Arc<Fold> {
        &site.program.folds(&self.stream)[self.place]
    }
}

/// Stores the merged state. Also returns the paths of its shards, if it has any.
pub async fn merge(
    site: &Site,
    fold: &Arc<Fold>,
    parts: Vec<Result<State, Failure>>,
) -> Result<(Result<StoredRows, Failure>, Vec<String>)> {
    if let Some(failure) = Failure::first(&parts) {
        return Ok((Err(failure.clone()), Vec::new()));
    }
    let (named, memory) =
        (Named { stream: fold.stream.clone(), place: site.program.place_of(fold) }, site.terms.view_memory);
    let mut states: Vec<State> = parts.into_iter().flatten().collect();
    let bytes: u64 = states.iter().map(State::bytes).sum();
    if bytes > memory && fold.keys() > 0 {
        let (mut runs, mut undivided) = (Vec::new(), Vec::new());
        for state in states {
            match state {
                State::Sharded(shards) => runs.push(shards),
                state => undivided.push(Divide { fold: named.clone(), state }),
            }
        }
        runs.extend(site.run(undivided).await?);
        // A task reads a whole shard of each run, however little of it is in its range.
        let each = (memory / 4).max((runs.len() * site.shard_bytes()) as u64);
        let task = |hashes: Hashes| {
            let shards = runs.iter().flat_map(|run| Shard::near(run, &hashes)).cloned().collect();
            MergeRange { fold: named.clone(), hashes, shards }
        };
        let tasks = hash_ranges((bytes.div_ceil(each) as usize).min(MAX_TASKS)).map(task).collect();
        let shards: Vec<Shard> = site.run(tasks).await?.concat();
        if shards.iter().map(|shard| shard.decoded_bytes).sum::<u64>() > memory {
            let stored = site.stores.generations.stage_shards(&site.terms.attempt, &shards).await?;
            return Ok((Ok(stored), shards.into_iter().map(|shard| shard.file.path).collect()));
        }
        states = vec![State::Sharded(shards)];
    }
    Ok((Ok(site.run_one(MergeWhole { fold: named, states }).await?), Vec::new()))
}

/// One state for the groups of several that have these hashes. Those that are not sharded are taken whole.
async fn merged(site: &Site, fold: &Arc<Fold>, states: Vec<State>, hashes: &Hashes) -> Result<RecordBatch> {
    let (mut held, mut shards) = (Vec::new(), Vec::new());
    for state in states {
        match state {
            State::Whole(stored) => held.push(site.stores.generations.rows(&stored).await?),
            State::Sharded(own) => shards.extend(own),
            State::Held(state) => held.push(state),
        }
    }
    held.retain(|state| state.num_rows() > 0);
    if let ([only], []) = (&held[..], &shards[..]) {
        return Ok(only.clone());
    }
    let read = |shard: Shard| async move {
        anyhow::Ok(shard.read(site.storage_of(&shard.file.path), fold.state(), hashes).await?.rows)
    };
    let read = futures::stream::iter(shards).map(read).buffered(READS_AT_ONCE);
    let (mut states, mut folding) = (futures::stream::iter(held).map(Ok).chain(read).boxed(), Folding::new(fold)?);
    while let Some(state) = states.try_next().await? {
        folding = blocking(move || folding.add_partial(&Ok(state)).map(|()| folding)).await?;
    }
    blocking(move || folding.into_partial()).await?.map_err(|failure| anyhow::anyhow!(failure.message(fold)))
}

#[derive(Serialize, Deserialize)]
pub struct Divide {
    fold: Named,
    state: State,
}

#[async_trait]
impl Task for Divide {
    const KIND: &'static str = "divide";
    type Output = Vec<Shard>;

    async fn run(self, site: &Site) -> Result<Vec<Shard>> {
        let fold = Arc::clone(self.fold.fold(site));
        let state = merged(site, &fold, vec![self.state], &ALL).await?;
        site.spill(&blocking(move || fold.hashed(&state)).await?).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct MergeRange {
    fold: Named,
    hashes: Hashes,
    shards: Vec<Shard>,
}

#[async_trait]
impl Task for MergeRange {
    const KIND: &'static str = "merge-range";
    type Output = Vec<Shard>;

    async fn run(self, site: &Site) -> Result<Vec<Shard>> {
        let fold = Arc::clone(self.fold.fold(site));
        let state = merged(site, &fold, vec![State::Sharded(self.shards)], &self.hashes).await?;
        let state = blocking(move || fold.hashed(&state)).await?;
        Shard::write(&site.stores.storage, &state, site.shard_bytes(), || site.terms.attempt.file(FILES, "parquet"))
            .await
    }
}

#[derive(Serialize, Deserialize)]
pub struct MergeWhole {
    fold: Named,
    states: Vec<State>,
}

#[async_trait]
impl Task for MergeWhole {
    const KIND: &'static str = "merge";
    type Output = StoredRows;

    async fn run(self, site: &Site) -> Result<StoredRows> {
        let state = merged(site, self.fold.fold(site), self.states, &ALL).await?;
        site.stores.generations.stage_rows(&site.terms.attempt, state).await
    }
}
