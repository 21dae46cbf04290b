//! Retraining a stream's models on the events of a new generation.

use std::collections::HashMap;
use std::sync::Arc;

use brackish_compute::model::{Model, Scores, Span, Trained};
use brackish_compute::{Chain, StreamPlan};
use brackish_error::{Error, Result};
use brackish_runtime::blocking;
use brackish_speed::Tail;
use brackish_stores::generations::Generation;
use brackish_stores::storage::FileRef;

use super::Mode;
use super::fit::Fit;
use crate::tasks::Runner;

/// By fingerprint. An error is the model's own, and fails it alone.
pub type Models = Vec<(String, Result<FileRef, String>)>;

pub struct Retraining<'a> {
    pub runner: &'a Runner,
    /// Has what the models read, and none of them yet.
    pub generation: &'a Arc<Generation>,
    pub parent: Option<&'a Arc<Generation>>,
    pub mode: Mode,
}

impl Retraining<'_> {
    pub async fn run(&self, stream: &str) -> Result<Models> {
        let program = &self.generation.program;
        let mut stored = Vec::new();
        let mut histories = None;
        let is_unchanged = |parent: &&Arc<Generation>| self.has_events_of(parent, stream);
        for model in program.models_of(stream) {
            let kept =
                self.parent.filter(is_unchanged).and_then(|parent| parent.manifest.models.get(&model.fingerprint));
            let file = match kept {
                Some(kept) => kept.clone(),
                None => match self.train(model).await? {
                    Ok(mut trained) => {
                        if histories.is_none() {
                            histories = Some(self.histories(stream).await?);
                        }
                        trained
                            .remember(histories.iter_mut().filter_map(|all| all.remove(&model.fingerprint)).flatten());
                        Ok(self.runner.node.stores.generations.stage_model(&self.runner.terms.attempt, trained).await?)
                    }
                    Err(cause) => Err(cause),
                },
            };
            stored.push((model.fingerprint.clone(), file));
        }
        Ok(stored)
    }

    /// Whether what `parent` has fitted to a stream's events may be kept.
    pub(super) fn has_events_of(&self, parent: &Generation, stream: &str) -> bool {
        let entries = parent.stream(stream).ok().zip(self.generation.stream(stream).ok());
        self.mode == Mode::Incremental && entries.is_some_and(|(old, new)| new.has_events_of(old))
    }

    /// The inner error is the model's own.
    async fn train(&self, model: &Model) -> Result<Result<Trained, String>> {
        let runner = self.runner;
        let plan = self.generation.program.stream(model.stream())?;
        runner.node.meter.begin(format!("Training `{}`", model.name), 0);
        let files = self.generation.files(model.stream()).await?.events.clone();
        match runner.run_one(Fit { model: model.name.clone(), files, learners: self.learners(plan).await }).await? {
            Ok(file) => Trained::decode(&runner.scratch.read(&file).await?).map(Ok),
            Err(cause) => Ok(Err(cause)),
        }
    }

    async fn learners(&self, plan: &StreamPlan) -> usize {
        let partitions =
            async { Ok::<_, Error>(self.runner.node.stores.feed(&plan.definition)?.ends().await?.partitions) };
        let partitions = partitions.await.unwrap_or_default();
        let present = partitions.chunk_by(|a, b| a.epoch == b.epoch).next_back();
        present.map_or(plan.definition.partitions as usize, <[_]>::len)
    }

    /// The scores of the parent's models so far, by fingerprint. Those since its cut are worked out again, since the
    /// links may be behind or lost.
    async fn histories(&self, stream: &str) -> Result<HashMap<String, Vec<Span>>> {
        let Generation { manifest, program, .. } = &**self.generation;
        let Some(parent) = self.parent else { return Ok(HashMap::new()) };
        let models = parent.program.models_of(stream);
        let is_kept = models.iter().any(|old| program.models().any(|new| new.fingerprint == old.fingerprint));
        if !is_kept || !parent.cut(stream)?.covers(&self.generation.stream(stream)?.floor) {
            return Ok(HashMap::new());
        }
        let mut scores = vec![Scores::default(); models.len()];
        for (partition, end) in self.generation.cut(stream)?.iter() {
            let mut tail = Tail::new(&self.runner.node.stores, parent, stream, partition)?;
            let mut learners = parent.learners(stream, &Chain::new(tail.position())).await?;
            while let (rest, Some(sifted)) = tail.next(end).await? {
                tail = rest;
                let learn = move || {
                    learners.iter_mut().flatten().try_for_each(|learner| learner.add_events(&sifted.events))?;
                    Ok(learners)
                };
                learners = blocking(learn).await?;
            }
            for (sum, learner) in scores.iter_mut().zip(learners) {
                sum.add(&learner.and_then(|mut learner| learner.take().ok()).unwrap_or_default().scores);
            }
        }
        let mut histories = HashMap::new();
        for (model, scores) in models.iter().zip(scores) {
            let Ok(trained) = parent.trained(model).await else { continue };
            let span = |quality| Span { generation: parent.manifest.number.0, until: manifest.started, quality };
            let history = trained.history.iter().cloned().chain(scores.quality().map(span));
            histories.insert(model.fingerprint.clone(), history.collect());
        }
        Ok(histories)
    }
}
