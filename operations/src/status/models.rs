//! How each model is doing.

use brackish_compute::Chain;
use brackish_compute::model::{Model, Quality, Scores};
use brackish_error::{Result, err};
use brackish_stores::generations::Generation;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct ModelStatus {
    pub name: String,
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
    pub(super) async fn of(generation: &Generation, model: &Model, chains: &[Chain]) -> Self {
        let status = Self::read(generation, model, chains).await;
        let status = status.unwrap_or_else(|error| Self { failure: Some(format!("{error:#}")), ..Self::default() });
        Self { name: model.name.clone(), stream: model.stream().to_owned(), ..status }
    }

    async fn read(generation: &Generation, model: &Model, chains: &[Chain]) -> Result<Self> {
        let trained = generation.trained(model).await?;
        let mut scores = Scores::default();
        for chain in chains {
            let links = chain.learned(generation.program.model_index(model));
            let links = links.map_err(|failure| err!(Failed, "{}", failure.message(&model.select.fold)))?;
            links.iter().for_each(|learned| scores.add(&learned.scores));
        }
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
