//! One step of a view in this process: from the chains of its state to longer ones.

use std::sync::Arc;

use async_trait::async_trait;
use brackish_budget::unmetered;
use brackish_compute::{Chain, Failure, Fold, Hashed, Link, Stage};
use brackish_error::{Result, err};
use brackish_runtime::{blocking, cores};
use brackish_stepper::{Host, Job, Outcome, Workspace};
use brackish_stores::generations::{Generation, IndexRuns};
use brackish_stores::runs::{Run, SHARD_BYTES, Shard};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::OnceCell;

use super::{Chains, ViewState};

/// Fewer bytes than this are not worth a second thread.
const MIN_SHARE_BYTES: u64 = 4 * SHARD_BYTES as u64;

/// The state of a fold that is stored whole, as a run.
#[derive(Default)]
struct HashedAtCut(OnceCell<Run>);

/// A fold's state at the cut, by the hashes of its keys.
pub async fn runs_at_cut(generation: &Generation, fold: &Arc<Fold>) -> Result<Vec<Run>> {
    if let Some(runs) = generation.fold_runs(fold).await? {
        return Ok(runs);
    }
    let hash = async {
        let state = generation.batch_view(fold).await?.partial();
        let state = state.map_err(|failure| err!(Failed, "{}", failure.message(fold)))?;
        let fold = Arc::clone(fold);
        blocking(move || Ok(Run::held(&fold.hashed(&state)?))).await
    };
    Ok(vec![generation.attached::<HashedAtCut>(&fold.id).0.get_or_try_init(|| unmetered(hash)).await?.clone()])
}

pub struct LinksHost<'a> {
    generation: &'a Generation,
    from: &'a Chains,
    to: &'a Chains,
    workspace: Workspace,
}

impl<'a> LinksHost<'a> {
    pub fn new(generation: &'a Generation, from: &'a ViewState, to: &'a Chains, memory: u64) -> Self {
        let runs = from.stepped.values().flatten().flat_map(|indexes| indexes.values().flatten());
        let workspace = Workspace {
            program: Arc::clone(&generation.program),
            reader: from.spill.reader(),
            lasting: from.spill.writer(memory, memory.saturating_sub(runs.map(Run::held_bytes).sum())),
            passing: from.spill.writer(memory, memory),
            memory,
        };
        Self { generation, from: &from.chains, to, workspace }
    }

    fn links(&self, fold: &Fold) -> Vec<Arc<Link>> {
        self.to[&fold.stream].values().flat_map(Chain::links).cloned().collect()
    }
}

#[async_trait]
impl Host for LinksHost<'_> {
    fn memory(&self) -> u64 {
        self.workspace.memory
    }

    async fn new_of(&self, fold: &Arc<Fold>) -> Outcome<Vec<Run>> {
        let index = self.generation.program.fold_index(fold);
        if let Some(failure) = Failure::first(self.links(fold).iter().map(|link| &link.partials[index])) {
            return Ok(Err(failure.message(fold)));
        }
        let chains = self.to[&fold.stream].iter().map(|(partition, to)| (self.from[&fold.stream].get(partition), to));
        let longer = chains.filter(|(from, to)| from.is_none_or(|from| from.end() < to.end()));
        let longer: Vec<(Option<Chain>, Chain)> = longer.map(|(from, to)| (from.cloned(), to.clone())).collect();
        if longer.is_empty() {
            return Ok(Ok(Vec::new()));
        }
        let fold = Arc::clone(fold);
        blocking(move || {
            let new = longer.iter().map(|(from, to)| to.since(from.as_ref(), &fold, index));
            Ok(Ok(new.collect::<Result<Vec<Vec<Hashed>>>>()?.iter().flatten().map(Run::held).collect()))
        })
        .await
    }

    /// Every stage has a state at the cut, so this is only asked of a fold that has groups, and has not failed.
    async fn all_of(&self, fold: &Arc<Fold>) -> Outcome<Vec<Run>> {
        let mut runs = runs_at_cut(self.generation, fold).await?;
        let index = self.generation.program.fold_index(fold);
        let links = self.links(fold);
        let fold = Arc::clone(fold);
        blocking(move || {
            for link in links {
                runs.push(Run::held(link.hashed(&fold, index)?));
            }
            Ok(Ok(runs))
        })
        .await
    }

    fn divide(&self, shards: Vec<Shard>) -> Vec<Vec<Shard>> {
        let bytes: u64 = shards.iter().map(|shard| shard.bytes).sum();
        let shares = ((bytes / MIN_SHARE_BYTES) as usize).clamp(1, cores());
        shards.chunks(shards.len().div_ceil(shares).max(1)).map(<[_]>::to_vec).collect()
    }

    async fn run(&self, _: &Stage, jobs: Vec<Job>) -> Result<Vec<Result<IndexRuns, String>>> {
        let jobs: Vec<_> = jobs.into_iter().map(|job| job.perform(self.workspace.clone())).collect();
        futures::stream::iter(jobs).buffered(cores()).try_collect().await
    }
}
