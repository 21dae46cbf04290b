//! Stepping the stages from the parent's cut to the new one, once all streams have been folded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use brackish_compute::{Fold, Stage};
use brackish_error::{Context, Result};
use brackish_stepper::{Host, Job, Outcome, Stepped, Workspace};
use brackish_stores::generations::{Generation, IndexRuns, StoredRows};
use brackish_stores::runs::{Run, Shard};

use super::folding::refold;
use super::merge::{FoldState, into_runs};
use crate::tasks::{Runner, Task};

/// What a recompute has added to a fold that feeds a stage.
pub struct Added {
    pub parts: Vec<FoldState>,
    /// The fold started from nothing.
    pub is_all: bool,
}

pub struct Stepping<'a> {
    pub runner: &'a Runner,
    /// Has its streams and folds, and none of its stages yet.
    pub generation: &'a Generation,
    /// By the fold's id.
    pub added: BTreeMap<String, Added>,
}

pub struct SteppedStages {
    pub stages: BTreeMap<String, Result<StoredRows, String>>,
    /// The paths of the new shards.
    pub staged: Vec<String>,
}

impl Stepping<'_> {
    /// Without a parent, every stage starts from nothing.
    pub async fn step(&self, parent: Option<&Generation>) -> Result<SteppedStages> {
        let Runner { node, program, terms, .. } = self.runner;
        let mut before = Stepped::new();
        let restarted = self.restarted_views();
        for stage in program.stages.iter().filter(|stage| !restarted.contains(&stage.view)).collect::<Vec<_>>() {
            if let Some(parent) = parent.filter(|parent| parent.manifest.stages.contains_key(&stage.id)) {
                before.insert(stage.id.clone(), parent.indexes(stage).await?);
            }
        }
        let mut output = SteppedStages { stages: BTreeMap::new(), staged: Vec::new() };
        for (id, indexes) in brackish_stepper::step(self, program, &program.stages, &before).await? {
            let stored = match (indexes, before.get(&id), parent) {
                (Ok(new), Some(Ok(old)), Some(parent)) if Arc::ptr_eq(&new, old) => parent.manifest.stages[&id].clone(),
                (Ok(new), ..) => {
                    let paths = new.values().flatten().flat_map(Run::files).map(|file| &file.path);
                    output.staged.extend(paths.filter(|path| terms.attempt.owns(path)).cloned());
                    Ok(node.stores.generations.stage_runs(&terms.attempt, &new).await?)
                }
                (Err(cause), ..) => Err(cause),
            };
            output.stages.insert(id, stored);
        }
        Ok(output)
    }

    /// A fold that started from nothing may have lost rows, to an erasure or to expiry. Its changes would not say so, so the
    /// stages above it start from nothing too, each with all the others of its view.
    fn restarted_views(&self) -> BTreeSet<&String> {
        let is_restarted = |fold: &Arc<Fold>| self.added.get(&fold.id).is_some_and(|added| added.is_all);
        let mut views = BTreeSet::new();
        // Each view's stages come after those of the views that it reads.
        for stage in &self.runner.program.stages {
            if stage.needs.folds.iter().any(is_restarted)
                || stage.needs.stages.iter().any(|input| views.contains(&input.view))
            {
                views.insert(&stage.view);
            }
        }
        views
    }

    fn stored(&self, fold: &Fold) -> Outcome<&StoredRows> {
        let stored = self.generation.manifest.folds.get(&fold.id).context("a stage comes before its fold")?;
        Ok(stored.as_ref().map_err(|failure| failure.message(fold)))
    }
}

#[async_trait]
impl Host for Stepping<'_> {
    fn memory(&self) -> u64 {
        self.runner.terms.view_memory
    }

    async fn new_of(&self, fold: &Arc<Fold>) -> Outcome<Vec<Run>> {
        if let Err(failure) = self.stored(fold)? {
            return Ok(Err(failure));
        }
        let parts = self.added.get(&fold.id).map(|added| added.parts.clone()).unwrap_or_default();
        into_runs(self.runner, fold, parts).await.map(Ok)
    }

    async fn all_of(&self, fold: &Arc<Fold>) -> Outcome<Vec<Run>> {
        let Runner { program, .. } = self.runner;
        let stored = match self.stored(fold)? {
            Ok(stored) => stored,
            Err(failure) => return Ok(Err(failure)),
        };
        let states = match (self.generation.fold_runs(fold).await?, self.added.get(&fold.id)) {
            (Some(runs), _) => return Ok(Ok(runs)),
            _ if program.is_stored(&fold.id) => vec![FoldState::Whole(stored.clone())],
            (_, Some(added)) if added.is_all => added.parts.clone(),
            // A stream that has stalled was not folded again.
            _ => {
                let files = self.generation.files(&fold.stream).await?;
                let parts = refold(self.runner, &fold.stream, vec![program.fold_index(fold)], &files).await?;
                parts.into_iter().flat_map(|(_, part)| part).collect()
            }
        };
        into_runs(self.runner, fold, states).await.map(Ok)
    }

    fn divide(&self, shards: Vec<Shard>) -> Vec<Vec<Shard>> {
        self.runner.divide(shards, |shard| shard.bytes)
    }

    async fn run(&self, stage: &Stage, jobs: Vec<Job>) -> Result<Vec<Result<IndexRuns, String>>> {
        self.runner.node.meter.begin(format!("Stepping the stages of `{}`", stage.view), 0);
        self.runner.run(jobs).await
    }
}

#[async_trait]
impl Task for Job {
    const KIND: &'static str = "stage";
    type Output = Result<IndexRuns, String>;

    async fn run(self, runner: &Runner) -> Result<Self::Output> {
        let workspace = Workspace {
            program: Arc::clone(&runner.program),
            reader: runner.run_reader(),
            lasting: runner.run_writer(),
            passing: runner.temporary_writer(),
            memory: runner.terms.view_memory,
        };
        self.perform(workspace).await
    }
}
