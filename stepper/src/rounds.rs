//! The rounds of one step: which jobs there are, and what their outputs add up to.

use std::collections::BTreeMap;
use std::sync::Arc;

use brackish_compute::{Fold, Origin, Program, Slot, Stage};
use brackish_error::{Code, Context, Error, Result};
use brackish_stores::generations::IndexRuns;
use brackish_stores::runs::{Run, first_to_merge, ranges, within};

use crate::jobs::{Job, Work};
use crate::{Host, Outcome, Stepped};

/// A job takes in about this share of the memory for one state, and holds a few copies of that.
pub const JOBS_IN_MEMORY: u64 = 8;

/// Steps some stages, which come after their inputs. Those that `before` lacks start from nothing, and those to which
/// nothing has happened keep the very indexes that it has.
pub async fn step(host: &dyn Host, program: &Program, stages: &[Arc<Stage>], before: &Stepped) -> Result<Stepped> {
    let mut after = Stepped::new();
    let mut changes = BTreeMap::new();
    for (number, stage) in stages.iter().enumerate() {
        let old = match before.get(&stage.id).cloned().transpose() {
            Ok(old) => old,
            Err(cause) => {
                after.insert(stage.id.clone(), Err(cause));
                continue;
            }
        };
        let rounds = Rounds { host, program, stage, old, after: &after, changes: &changes };
        let indexes = match rounds.run().await {
            Ok((indexes, own)) => {
                changes.insert(stage.id.clone(), own);
                Ok(indexes)
            }
            Err(error) if error.details::<GivenUp>().is_some() => Err(error.to_string()),
            Err(error) => return Err(error),
        };
        after.insert(stage.id.clone(), indexes);
        // Changes that only pass on may be large.
        let later = || stages[number + 1..].iter().flat_map(|later| later.origins()).filter_map(Origin::stage);
        changes.retain(|id, _| program.is_stored(id) || later().any(|input| input.id == *id));
    }
    Ok(after)
}

struct GivenUp;

fn or_give_up<T>(outcome: Outcome<T>) -> Result<T> {
    outcome?.map_err(|cause| Error::new(Code::Failed, cause).with_details(GivenUp))
}

struct Rounds<'a> {
    host: &'a dyn Host,
    program: &'a Program,
    stage: &'a Arc<Stage>,
    /// `None` if it starts from nothing.
    old: Option<Arc<IndexRuns>>,
    after: &'a Stepped,
    /// Those of the earlier stages' outputs.
    changes: &'a BTreeMap<String, Vec<Run>>,
}

impl Rounds<'_> {
    /// The stage's indexes, and the changes of its output.
    async fn run(&self) -> Result<(Arc<IndexRuns>, Vec<Run>)> {
        let mut routed = self.route().await?;
        if let Some(old) = self.old.clone().filter(|_| routed.values().all(Vec::is_empty)) {
            return Ok((old, Vec::new()));
        }
        let failures = routed.remove(&Slot::RowFailures).unwrap_or_default();
        let mut new = self.step(routed).await?;
        new.entry(Slot::RowFailures).or_default().extend(failures);
        let output = new.get(&Slot::Output).cloned().unwrap_or_default();
        if !self.program.is_stored(&self.stage.id) {
            new.remove(&Slot::Output);
        }

        let mut indexes = self.old.as_deref().cloned().unwrap_or_default();
        for (slot, new) in new.into_iter().filter(|(_, new)| !new.is_empty()) {
            let runs = indexes.entry(slot).or_default();
            runs.extend(new);
            if let Some(first) = first_to_merge(&runs.iter().map(Run::bytes).collect::<Vec<_>>()) {
                let merged = self.merge(slot, runs.split_off(first)).await?;
                runs.extend(merged);
            }
        }
        Ok((Arc::new(indexes), output))
    }

    fn job_bytes(&self) -> u64 {
        self.host.memory() / JOBS_IN_MEMORY
    }

    async fn run_jobs(&self, work: Vec<Work>) -> Result<Vec<IndexRuns>> {
        let jobs = work.into_iter().map(|work| Job { stage: self.stage.id.clone(), work }).collect();
        or_give_up(self.host.run(self.stage, jobs).await.map(|outputs| outputs.into_iter().collect()))
    }

    async fn of_fold(&self, fold: &Arc<Fold>) -> Result<Vec<Run>> {
        let runs = if self.old.is_some() { self.host.new_of(fold).await } else { self.host.all_of(fold).await };
        Ok(or_give_up(runs)?.into_iter().filter(|run| !run.is_empty()).collect())
    }

    fn of_stage(&self, input: &Stage) -> Result<Vec<Run>> {
        let indexes = or_give_up(self.after.get(&input.id).cloned().context("a stage comes before its input"))?;
        // An output that is not stored belongs to the same view, and so starts from nothing when this stage does.
        let runs = match self.old {
            None if self.program.is_stored(&input.id) => indexes.get(&Slot::Output),
            _ => self.changes.get(&input.id),
        };
        Ok(runs.cloned().unwrap_or_default())
    }

    /// The changes of each input, under its slot, and any failures on the way.
    async fn route(&self) -> Result<IndexRuns> {
        if let Some(fold) = self.stage.fold() {
            return Ok([(Slot::First, self.of_fold(fold).await?)].into());
        }
        let mut work = Vec::new();
        for (input, branches) in self.stage.branches().enumerate() {
            for (branch, origin) in branches.iter().map(|branch| &branch.origin).enumerate() {
                let runs = match origin {
                    Origin::Rows(fold) => self.of_fold(fold).await?,
                    Origin::Stage(stage) => self.of_stage(stage)?,
                    Origin::Constant(..) => {
                        work.extend(self.old.is_none().then_some(Work::Route { input, branch, shards: Vec::new() }));
                        continue;
                    }
                };
                let shares = self.host.divide(runs.iter().flat_map(Run::shards).cloned().collect());
                work.extend(shares.into_iter().map(|shards| Work::Route { input, branch, shards }));
            }
        }
        let mut routed = IndexRuns::new();
        for (slot, runs) in self.run_jobs(work).await?.into_iter().flatten() {
            routed.entry(slot).or_default().extend(runs);
        }
        Ok(routed)
    }

    /// The new runs of each index.
    async fn step(&self, changes: IndexRuns) -> Result<IndexRuns> {
        let mut indexes = self.old.as_deref().cloned().unwrap_or_default();
        if let Some(fold) = self.stage.fold() {
            indexes.insert(Slot::State, or_give_up(self.host.all_of(fold).await)?);
        }
        // The changes may meet all that the indexes have in their range.
        let sizes = changes.values().flatten().flat_map(Run::block_sizes);
        let sizes = sizes.chain(indexes.values().flatten().flat_map(Run::shard_sizes));
        let mut work = Vec::new();
        for hashes in ranges(sizes, self.job_bytes()) {
            let part = |all: &IndexRuns| all.iter().map(|(slot, runs)| (*slot, within(runs, &hashes))).collect();
            let changes: IndexRuns = part(&changes);
            let is_first = self.old.is_none() && self.stage.is_one_group() && hashes.contains(&0);
            if is_first || changes.values().any(|runs| !runs.is_empty()) {
                work.push(Work::Step { changes, indexes: part(&indexes), is_first, hashes });
            }
        }
        Ok(side_by_side(self.run_jobs(work).await?))
    }

    async fn merge(&self, slot: Slot, runs: Vec<Run>) -> Result<Vec<Run>> {
        let ranges = ranges(runs.iter().flat_map(Run::block_sizes), self.job_bytes());
        let work = ranges.into_iter().map(|hashes| Work::Merge { slot, runs: within(&runs, &hashes), hashes });
        Ok(side_by_side(self.run_jobs(work.collect()).await?).remove(&slot).unwrap_or_default())
    }
}

/// Joins the first run of each range, and likewise the second, if there is one.
fn side_by_side(ranges: Vec<IndexRuns>) -> IndexRuns {
    let mut parts: BTreeMap<Slot, BTreeMap<usize, Vec<Run>>> = BTreeMap::new();
    for (slot, runs) in ranges.into_iter().flatten() {
        for (number, run) in runs.into_iter().enumerate() {
            parts.entry(slot).or_default().entry(number).or_default().push(run);
        }
    }
    parts.into_iter().map(|(slot, parts)| (slot, parts.into_values().map(Run::joined).collect())).collect()
}
