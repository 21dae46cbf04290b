//! One job of a round. It reads runs and writes new ones, so it can be done anywhere, and twice.

use std::sync::Arc;

use arrow::array::RecordBatch;
use brackish_compute::engine::batch_bytes;
use brackish_compute::{ALL_HASHES, Failures, Hashed, Hashes, Origin, Program, Slot, Stage};
use brackish_error::{Context, Kind, Result};
use brackish_runtime::blocking;
use brackish_stores::generations::IndexRuns;
use brackish_stores::runs::{Run, RunReader, RunWriter, Shard, Wanted};
use serde::{Deserialize, Serialize};

use crate::Outcome;
use crate::indexes::StepIndexes;
use crate::rounds::JOBS_IN_MEMORY;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub(crate) stage: String,
    pub(crate) work: Work,
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    /// The shards have changes of the branch's origin, unless that is constant.
    Route {
        input: usize,
        branch: usize,
        shards: Vec<Shard>,
    },
    /// `is_first` asks for a step even with no changes.
    Step {
        hashes: Hashes,
        changes: IndexRuns,
        indexes: IndexRuns,
        is_first: bool,
    },
    Merge {
        slot: Slot,
        hashes: Hashes,
        runs: Vec<Run>,
    },
}

/// What jobs work with.
#[derive(Clone)]
pub struct Workspace {
    pub program: Arc<Program>,
    pub reader: RunReader,
    /// For the indexes.
    pub lasting: RunWriter,
    /// For changes on their way from one stage to the next.
    pub passing: RunWriter,
    /// The most that one state may take in memory.
    pub memory: u64,
}

impl Job {
    /// A job computes for long between two reads, so it has a thread to itself.
    pub async fn perform(self, workspace: Workspace) -> Outcome<IndexRuns> {
        let runtime = tokio::runtime::Handle::current();
        match blocking(move || runtime.block_on(workspace.run(self))).await {
            Err(error) if error.kind() == Kind::Limit => Ok(Err(error.to_string())),
            outcome => outcome.map(Ok),
        }
    }
}

impl Workspace {
    pub(crate) fn job_bytes(&self) -> usize {
        (self.memory / JOBS_IN_MEMORY) as usize
    }

    async fn run(&self, Job { stage, work }: Job) -> Result<IndexRuns> {
        let stage = self.program.stage(&stage)?;
        match work {
            Work::Route { input, branch, shards } => self.route(stage, input, branch, &shards).await,
            Work::Step { hashes, changes, indexes, is_first } => {
                let mut indexes = StepIndexes::new(self, stage, indexes);
                let mut inputs = Vec::new();
                for (slot, schema) in Slot::INPUTS.iter().zip(stage.step_schemas()) {
                    let runs = changes.get(slot).map_or(&[][..], Vec::as_slice);
                    inputs.push(indexes.read_runs(runs, &schema, Wanted::Within(&hashes)).await?);
                }
                if is_first || !inputs.iter().all(Hashed::is_empty) {
                    stage.step(&self.program, inputs, &mut indexes).await?;
                }
                indexes.finish().await
            }
            Work::Merge { slot, hashes, runs } => {
                let mut indexes = StepIndexes::new(self, stage, IndexRuns::new());
                let rows = indexes.read_runs(&runs, &stage.schema_of(slot), Wanted::Within(&hashes)).await?;
                indexes.keep(slot, rows.cancelled()?).await?;
                indexes.finish().await
            }
        }
    }

    async fn route(&self, stage: &Stage, input: usize, branch: usize, shards: &[Shard]) -> Result<IndexRuns> {
        let branch = stage.branches().nth(input).and_then(|branches| branches.get(branch));
        let branch = branch.context("a stage lacks a branch")?;
        let schema = branch.origin.schema();
        let mut failures = Failures::default();
        let mut open = match branch.origin {
            Origin::Constant(..) => branch.map(branch.constant()?, &mut failures)?,
            _ => Vec::new(),
        };
        let mut open_bytes = 0;
        let mut runs = Vec::new();
        let mut close = async |open: Vec<RecordBatch>| {
            if open.iter().any(|changes| changes.num_rows() > 0) {
                runs.push(self.passing.write(&stage.prepare(input, &open)?).await?);
            }
            Ok::<_, brackish_error::Error>(())
        };
        for shard in shards {
            let given = self.reader.read_shard(shard, &schema, Wanted::Within(&ALL_HASHES)).await?;
            for changes in branch.map(&given.rows, &mut failures)? {
                open_bytes += batch_bytes(&changes);
                open.push(changes);
                if open_bytes >= self.job_bytes() {
                    open_bytes = 0;
                    close(std::mem::take(&mut open)).await?;
                }
            }
        }
        close(open).await?;
        let failures = vec![self.lasting.write(&failures.into_changes()?.cancelled()?).await?];
        let mut routed = IndexRuns::from([(Slot::INPUTS[input], runs), (Slot::RowFailures, failures)]);
        routed.values_mut().for_each(|runs| runs.retain(|run| !run.is_empty()));
        Ok(routed)
    }
}
