//! Merging the parts of one fold's state, a range of hashes at a time if they are too large for memory.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use brackish_compute::{Failure, Fold, Folding, Hashes, hash_ranges};
use brackish_error::{Error, Result, err};
use brackish_runtime::blocking;
use brackish_schemas::bytes_in_memory;
use brackish_stores::generations::{FILES, Shard, StoredRows};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use crate::tasks::{MAX_TASKS, Runner, Task};

const ALL: Hashes = 0..=u64::MAX;
const READS_AT_ONCE: usize = 8;

/// A state of a fold, with no group twice.
#[derive(Serialize, Deserialize)]
pub enum FoldState {
    Whole(StoredRows),
    Sharded(Vec<Shard>),
    #[serde(skip)]
    Held(RecordBatch),
}

impl FoldState {
    pub async fn spill(runner: &Runner, fold: &Arc<Fold>, state: RecordBatch) -> Result<Self> {
        let fold = Arc::clone(fold);
        Ok(Self::Sharded(runner.spill(&blocking(move || fold.hashed(&state)).await?).await?))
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
struct FoldRef {
    stream: String,
    fold_index: usize,
}

impl FoldRef {
    fn fold<'a>(&self, runner: &'a Runner) -> &'a Arc<Fold> {
        &runner.program.folds(&self.stream)[self.fold_index]
    }
}

/// Stores the merged state. Also returns the paths of its shards, if it has any.
pub async fn merge(
    runner: &Runner,
    fold: &Arc<Fold>,
    parts: Vec<Result<FoldState, Failure>>,
) -> Result<(Result<StoredRows, Failure>, Vec<String>)> {
    if let Some(failure) = Failure::first(&parts) {
        return Ok((Err(failure.clone()), Vec::new()));
    }
    let named = FoldRef { stream: fold.stream.clone(), fold_index: runner.program.fold_index(fold) };
    let memory = runner.terms.view_memory;
    let mut states: Vec<FoldState> = parts.into_iter().flatten().collect();
    let bytes: u64 = states.iter().map(FoldState::bytes).sum();
    if bytes > memory && fold.keys() > 0 {
        let mut runs = Vec::new();
        let mut undivided = Vec::new();
        for state in states {
            match state {
                FoldState::Sharded(shards) => runs.push(shards),
                state => undivided.push(Divide { fold: named.clone(), state }),
            }
        }
        runs.extend(runner.run(undivided).await?);
        // A task reads a whole shard of each run, however little of it is in its range.
        let each = (memory / 4).max((runs.len() * runner.shard_bytes()) as u64);
        let task = |hashes: Hashes| {
            let shards = runs.iter().flat_map(|run| Shard::near(run, &hashes)).cloned().collect();
            MergeRange { fold: named.clone(), hashes, shards }
        };
        let tasks = hash_ranges((bytes.div_ceil(each) as usize).min(MAX_TASKS)).map(task).collect();
        let shards: Vec<Shard> = runner.run(tasks).await?.concat();
        if shards.iter().map(|shard| shard.decoded_bytes).sum::<u64>() > memory {
            let stored = runner.node.stores.generations.stage_shards(&runner.terms.attempt, &shards).await?;
            return Ok((Ok(stored), shards.into_iter().map(|shard| shard.file.path).collect()));
        }
        states = vec![FoldState::Sharded(shards)];
    }
    Ok((Ok(runner.run_one(MergeWhole { fold: named, states }).await?), Vec::new()))
}

/// One state for the groups of several that have these hashes. Those that are not sharded are taken whole.
async fn merged(runner: &Runner, fold: &Arc<Fold>, states: Vec<FoldState>, hashes: &Hashes) -> Result<RecordBatch> {
    let mut held = Vec::new();
    let mut shards = Vec::new();
    for state in states {
        match state {
            FoldState::Whole(stored) => held.push(runner.node.stores.generations.rows(&stored).await?),
            FoldState::Sharded(own) => shards.extend(own),
            FoldState::Held(state) => held.push(state),
        }
    }
    held.retain(|state| state.num_rows() > 0);
    if let ([only], []) = (&held[..], &shards[..]) {
        return Ok(only.clone());
    }
    let read = |shard: Shard| async move {
        Ok::<_, Error>(shard.read(runner.storage_of(&shard.file.path), fold.state(), hashes).await?.rows)
    };
    let read = futures::stream::iter(shards).map(read).buffered(READS_AT_ONCE);
    let mut states = futures::stream::iter(held).map(Ok).chain(read).boxed();
    let mut folding = Folding::new(fold)?;
    while let Some(state) = states.try_next().await? {
        folding = blocking(move || folding.add_partial(&Ok(state)).map(|()| folding)).await?;
    }
    blocking(move || folding.into_partial()).await?.map_err(|failure| err!(Failed, "{}", failure.message(fold)))
}

#[derive(Serialize, Deserialize)]
pub struct Divide {
    fold: FoldRef,
    state: FoldState,
}

#[async_trait]
impl Task for Divide {
    const KIND: &'static str = "divide";
    type Output = Vec<Shard>;

    async fn run(self, runner: &Runner) -> Result<Vec<Shard>> {
        let fold = Arc::clone(self.fold.fold(runner));
        let state = merged(runner, &fold, vec![self.state], &ALL).await?;
        runner.spill(&blocking(move || fold.hashed(&state)).await?).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct MergeRange {
    fold: FoldRef,
    hashes: Hashes,
    shards: Vec<Shard>,
}

#[async_trait]
impl Task for MergeRange {
    const KIND: &'static str = "merge-range";
    type Output = Vec<Shard>;

    async fn run(self, runner: &Runner) -> Result<Vec<Shard>> {
        let fold = Arc::clone(self.fold.fold(runner));
        let state = merged(runner, &fold, vec![FoldState::Sharded(self.shards)], &self.hashes).await?;
        let state = blocking(move || fold.hashed(&state)).await?;
        Shard::write(&runner.node.stores.storage, &state, runner.shard_bytes(), || {
            runner.terms.attempt.file(FILES, "parquet")
        })
        .await
    }
}

#[derive(Serialize, Deserialize)]
pub struct MergeWhole {
    fold: FoldRef,
    states: Vec<FoldState>,
}

#[async_trait]
impl Task for MergeWhole {
    const KIND: &'static str = "merge";
    type Output = StoredRows;

    async fn run(self, runner: &Runner) -> Result<StoredRows> {
        let state = merged(runner, self.fold.fold(runner), self.states, &ALL).await?;
        runner.node.stores.generations.stage_rows(&runner.terms.attempt, state).await
    }
}
