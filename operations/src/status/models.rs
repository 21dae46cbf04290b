//! How each model is doing.

use brackish_compute::model::{Model, Quality, Scores};
use brackish_error::Result;
use brackish_serving::learning;
use brackish_speed::tracker::Progress;
use brackish_stores::Stores;
use brackish_stores::generations::Generation;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct ModelStatus {
    pub name: String,
    /// For a model over a view, the first by name of those that it builds on.
    pub stream: String,
    pub trained_examples: u64,
    pub trained_positives: u64,
    pub weights: usize,
    pub converged: bool,
    /// Since the cut.
    pub learned_examples: u64,
    /// On the examples since the cut or, while there are none, on the last ones before it.
    #[schema(value_type = Option<Object>)]
    pub scores: Option<Quality>,
    /// The scores under earlier generations, oldest first.
    pub history: Vec<Earlier>,
    pub failure: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Earlier {
    pub generation: u64,
    pub until: String,
    #[schema(value_type = Object)]
    pub scores: Quality,
}

impl ModelStatus {
    pub(super) async fn of(stores: &Stores, generation: &Generation, model: &Model, progress: &Progress) -> Self {
        let status = Self::read(stores, generation, model, progress).await;
        let status = status.unwrap_or_else(|error| Self { failure: Some(format!("{error:#}")), ..Self::default() });
        Self { name: model.name.clone(), stream: model.stream().to_owned(), ..status }
    }

    async fn read(stores: &Stores, generation: &Generation, model: &Model, progress: &Progress) -> Result<Self> {
        let trained = generation.trained(model).await?;
        let mut scores = Scores::default();
        let links = learning::learned_by(stores, generation, model, &progress.chains).await?;
        links.iter().flatten().for_each(|learned| scores.add(&learned.scores));
        let since_cut = scores.quality();
        let history = trained.history.iter();
        Ok(Self {
            trained_examples: trained.examples(),
            trained_positives: trained.positives(),
            weights: trained.weights(),
            converged: trained.has_converged,
            learned_examples: since_cut.map_or(0, |quality| quality.examples),
            scores: since_cut.or(trained.history.last().map(|span| span.quality)),
            history: history
                .map(|span| Earlier {
                    generation: span.generation,
                    until: span.until.to_string(),
                    scores: span.quality,
                })
                .collect(),
            ..Self::default()
        })
    }

    pub(super) fn warning(&self) -> Option<String> {
        (self.failure.is_none() && !self.converged)
            .then(|| "its training stopped before it converged; a larger `l2` helps".to_owned())
    }
}
