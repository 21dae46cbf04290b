//! Merging the parts of one fold's state. If they are too large for memory, the new ones become a run beside the parent's.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use brackish_compute::{ALL_HASHES, Failure, Fold, Folding, Hashed, Hashes, Slot};
use brackish_error::{Error, Result, bail, err};
use brackish_runtime::blocking;
use brackish_schemas::bytes_in_memory;
use brackish_stores::generations::StoredRows;
use brackish_stores::runs::{Run, Wanted, first_to_merge, ranges, within};
use serde::{Deserialize, Serialize};

use crate::tasks::{Runner, Task};

/// One group's distinct values may take this share of the memory for a state. Their table takes a few times as much.
const SETS_IN_MEMORY: u64 = 4;

/// Among the details of an error: the fingerprint of a view that must be [spread](brackish_compute::Spread).
pub struct Outgrown(pub String);

fn outgrown(runner: &Runner, fold: &Fold) -> Error {
    let details = Outgrown(runner.program.views[&fold.view].fingerprint.clone());
    err!(DataLimit, "a group of `{}` has too many distinct values for memory", fold.view).with_details(details)
}

/// A state of a fold.
#[derive(Clone, Serialize, Deserialize)]
pub enum FoldState {
    Whole(StoredRows),
    /// A temporary run.
    Spilled(Run),
    /// The parent's, the oldest first. A group may be in several.
    Runs(Vec<Run>),
    #[serde(skip)]
    Held(RecordBatch),
}

impl FoldState {
    pub async fn spill(runner: &Runner, fold: &Arc<Fold>, state: RecordBatch) -> Result<Self> {
        Ok(Self::Spilled(runner.spill(&hashed(runner, fold, state).await?).await?))
    }

    fn bytes(&self) -> u64 {
        match self {
            Self::Whole(stored) => stored.decoded_bytes,
            Self::Spilled(run) => run.bytes(),
            Self::Runs(runs) => runs.iter().map(Run::bytes).sum(),
            Self::Held(state) => bytes_in_memory(state) as u64,
        }
    }
}

/// Rows that only pass on to a stage need no order.
async fn hashed(runner: &Runner, fold: &Arc<Fold>, state: RecordBatch) -> Result<Hashed> {
    if !runner.program.is_stored(&fold.id) {
        return Ok(Hashed::in_their_order(state));
    }
    let fold = Arc::clone(fold);
    blocking(move || fold.hashed(&state)).await
}

/// A fold, as a task names it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FoldRef {
    pub stream: String,
    pub fold_index: usize,
}

impl FoldRef {
    pub fn new(runner: &Runner, fold: &Arc<Fold>) -> Self {
        Self { stream: fold.stream.clone(), fold_index: runner.program.fold_index(fold) }
    }

    pub fn fold<'a>(&self, runner: &'a Runner) -> &'a Arc<Fold> {
        &runner.program.folds(&self.stream)[self.fold_index]
    }
}

/// Some states, each as the runs that it is or as a temporary one.
pub async fn into_runs(runner: &Runner, fold: &Arc<Fold>, states: Vec<FoldState>) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    let mut undivided = Vec::new();
    for state in states {
        match state {
            FoldState::Spilled(run) => runs.push(run),
            FoldState::Runs(own) => runs.extend(own),
            state => undivided.push(Divide { fold: FoldRef::new(runner, fold), state }),
        }
    }
    runs.extend(runner.run(undivided).await?);
    Ok(runs)
}

/// Stores the merged state. Also returns the paths of its new shards, if it has any.
pub async fn merge(
    runner: &Runner,
    fold: &Arc<Fold>,
    parts: Vec<Result<FoldState, Failure>>,
) -> Result<(Result<StoredRows, Failure>, Vec<String>)> {
    if let Some(failure) = Failure::first(&parts) {
        return Ok((Err(failure.clone()), Vec::new()));
    }
    let named = FoldRef::new(runner, fold);
    let memory = runner.terms.view_memory;
    let mut states: Vec<FoldState> =
        parts.into_iter().flatten().filter(|_| runner.program.is_stored(&fold.id)).collect();
    if states.iter().map(FoldState::bytes).sum::<u64>() > memory && fold.keys() > 0 {
        let (old, new): (Vec<_>, Vec<_>) = states.into_iter().partition(|state| matches!(state, FoldState::Runs(_)));
        let mut runs = into_runs(runner, fold, old).await?;
        let mut merging = into_runs(runner, fold, new).await?;
        let sizes: Vec<u64> = runs.iter().map(Run::bytes).chain([merging.iter().map(Run::bytes).sum()]).collect();
        merging.extend(runs.split_off(first_to_merge(&sizes).unwrap_or(runs.len())));

        let task = |hashes: Hashes| MergeRange { fold: named.clone(), runs: within(&merging, &hashes), hashes };
        let ranges = ranges(merging.iter().flat_map(Run::block_sizes), memory / 4);
        let merged: Option<Vec<Run>> = runner.run(ranges.into_iter().map(task).collect()).await?.into_iter().collect();
        let merged = Run::joined(merged.ok_or_else(|| outgrown(runner, fold))?);
        let paths = merged.files().map(|file| file.path.clone()).collect();
        runs.extend(Some(merged).filter(|run| !run.is_empty()));
        if runs.iter().map(Run::bytes).sum::<u64>() > memory {
            let indexes = [(Slot::State, runs)].into();
            return Ok((Ok(runner.node.stores.generations.stage_runs(&runner.terms.attempt, &indexes).await?), paths));
        }
        states = vec![FoldState::Runs(runs)];
    }
    let stored = runner.run_one(MergeWhole { fold: named, states }).await?;
    Ok((Ok(stored.ok_or_else(|| outgrown(runner, fold))?), Vec::new()))
}

/// One state for the groups of several that have these hashes. Those that are not in runs are taken whole. `None` if a
/// group has too many distinct values.
pub(super) async fn merged(
    runner: &Runner,
    fold: &Arc<Fold>,
    states: Vec<FoldState>,
    hashes: &Hashes,
) -> Result<Option<RecordBatch>> {
    let memory = runner.terms.view_memory;
    let may_spread = !runner.terms.unspread.contains(&fold.view);
    let if_small =
        |state: RecordBatch| (!may_spread || fold.largest_sets(&state) <= memory / SETS_IN_MEMORY).then_some(state);
    let mut held = Vec::new();
    let mut runs = Vec::new();
    for state in states {
        match state {
            FoldState::Whole(stored) => held.push(runner.node.stores.generations.rows(&stored).await?),
            FoldState::Spilled(run) => runs.push(run),
            FoldState::Runs(own) => runs.extend(own),
            FoldState::Held(state) => held.push(state),
        }
    }
    held.retain(|state| state.num_rows() > 0);
    if let ([only], []) = (&held[..], &runs[..]) {
        return Ok(if_small(only.clone()));
    }
    let add = |mut folding: Folding, states: Vec<RecordBatch>| {
        blocking(move || states.into_iter().try_for_each(|state| folding.add_partial(&Ok(state))).map(|()| folding))
    };
    let finish = async |folding: Folding| {
        let state = blocking(move || folding.into_partial()).await?;
        state.map(if_small).map_err(|failure| err!(Failed, "{}", failure.message(fold)))
    };
    let mut folding = add(Folding::new(fold)?, held).await?;
    let mut unchecked_bytes = memory as usize;
    // One at a time, since each of many may have a part of one large group.
    for run in runs {
        let parts = runner.run_reader().read_shards(&[run], fold.state(), Wanted::Within(hashes)).await?;
        folding = add(folding, parts.into_iter().map(|part| part.rows).collect()).await?;
        if fold.has_sets() && folding.bytes() > unchecked_bytes {
            unchecked_bytes = 2 * folding.bytes();
            let Some(state) = finish(folding).await? else { return Ok(None) };
            folding = add(Folding::new(fold)?, vec![state]).await?;
        }
    }
    finish(folding).await
}

#[derive(Serialize, Deserialize)]
pub struct Divide {
    fold: FoldRef,
    state: FoldState,
}

#[async_trait]
impl Task for Divide {
    const KIND: &'static str = "divide";
    type Output = Run;

    async fn run(self, runner: &Runner) -> Result<Run> {
        let fold = self.fold.fold(runner);
        let state = match self.state {
            FoldState::Whole(stored) => runner.node.stores.generations.rows(&stored).await?,
            FoldState::Held(state) => state,
            FoldState::Spilled(_) | FoldState::Runs(_) => bail!("a state is divided already"),
        };
        runner.temporary_writer().write(&hashed(runner, fold, state).await?).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct MergeRange {
    fold: FoldRef,
    hashes: Hashes,
    runs: Vec<Run>,
}

#[async_trait]
impl Task for MergeRange {
    const KIND: &'static str = "merge-range";
    type Output = Option<Run>;

    async fn run(self, runner: &Runner) -> Result<Option<Run>> {
        let fold = self.fold.fold(runner);
        let Some(state) = merged(runner, fold, vec![FoldState::Runs(self.runs)], &self.hashes).await? else {
            return Ok(None);
        };
        runner.run_writer().write(&hashed(runner, fold, state).await?).await.map(Some)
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
    type Output = Option<StoredRows>;

    async fn run(self, runner: &Runner) -> Result<Option<StoredRows>> {
        let Some(state) = merged(runner, self.fold.fold(runner), self.states, &ALL_HASHES).await? else {
            return Ok(None);
        };
        runner.node.stores.generations.stage_rows(&runner.terms.attempt, state).await.map(Some)
    }
}
