//! Retraining the models over views, once a new generation has its stages. It runs in the process that publishes.

use std::sync::Arc;

use arrow::array::RecordBatch;
use brackish_compute::model::{Model, Scores, Span, Trained, ViewTraining};
use brackish_compute::{is_the_querys, of_running};
use brackish_error::{Error, Result, err};
use brackish_runtime::blocking;
use brackish_serving::{Snapshot, learning};
use brackish_stores::generations::Generation;
use brackish_stores::storage::FileRef;
use futures::TryStreamExt;

use super::train::{Models, Retraining};

impl Retraining<'_> {
    pub async fn run_over_views(&self) -> Result<Models> {
        let mut stored = Vec::new();
        for model in &self.generation.program.view_models {
            let parent = self.parent.filter(|parent| parent.manifest.models.contains_key(&model.fingerprint));
            stored.push((model.fingerprint.clone(), self.retrain(model, parent).await?));
        }
        Ok(stored)
    }

    /// `parent` has the same model. The inner error is the model's own.
    async fn retrain(&self, model: &Arc<Model>, parent: Option<&Arc<Generation>>) -> Result<Result<FileRef, String>> {
        let stores = &self.runner.node.stores;
        let mut history = Vec::new();
        if let Some(parent) = parent
            && let Ok(before) = parent.trained(model).await
        {
            let is_unchanged = model.streams.iter().all(|name| self.has_events_of(parent, name));
            if is_unchanged && !before.has_waiting_rows() {
                return Ok(parent.manifest.models[&model.fingerprint].clone());
            }
            let mut scores = Scores::default();
            learning::learned(stores, parent, model).await.iter().for_each(|link| scores.add(&link.scores));
            let until = self.generation.manifest.started;
            history.extend(before.history.iter().cloned());
            history.extend(scores.quality().map(|quality| Span {
                generation: parent.manifest.number.0,
                until,
                quality,
            }));
        }
        match self.fit_view(model).await {
            Ok(mut trained) => {
                trained.remember(history);
                stores.generations.stage_model(&self.runner.terms.attempt, trained).await.map(Ok)
            }
            Err(error) if is_the_querys(error.code()) => Ok(Err(error.to_string())),
            Err(error) => Err(error),
        }
    }

    async fn fit_view(&self, model: &Arc<Model>) -> Result<Trained> {
        self.runner.node.meter.begin(format!("Training `{}`", model.name), 0);
        let mut training = ViewTraining::new(model, self.generation.manifest.as_of(&model.streams));
        if training.needs_survey() {
            training = self.read(model, training, ViewTraining::survey).await?;
        }
        let training = self.read(model, training, ViewTraining::add).await?;
        blocking(move || training.finish()).await
    }

    async fn read(
        &self,
        model: &Model,
        mut training: ViewTraining,
        take: fn(&mut ViewTraining, &RecordBatch) -> Result<()>,
    ) -> Result<ViewTraining> {
        let program = &self.generation.program;
        let at_cut = Arc::new(Snapshot::at_cut(&self.runner.node.stores, self.generation));
        let named = |error: Error| match error {
            error if is_the_querys(error.code()) => err!(Failed, "the model `{}` cannot learn: {error}", model.name),
            error => error,
        };
        let mut batches =
            program.run(program.rows_of_model(model)?, at_cut).await.map_err(|error| named(of_running(&error)))?;
        while let Some(rows) = batches.try_next().await.map_err(|error| named(of_running(&error)))? {
            training = blocking(move || take(&mut training, &rows).map(|()| training)).await?;
        }
        Ok(training)
    }
}
