//! A model as a generation stores it.

use brackish_error::Result;
use brackish_schemas::Time;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::Quality;
use super::examples::{Category, Key};
use super::moments::Moments;

/// How many generations' scores are kept.
const MAX_HISTORY: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Labels {
    pub examples: u64,
    pub positives: u64,
}

impl Labels {
    pub fn and(self, other: Self) -> Self {
        Self { examples: self.examples + other.examples, positives: self.positives + other.positives }
    }

    /// Half an example of each class keeps it off 0 and 1.
    pub fn rate(self) -> f64 {
        (self.positives as f64 + 0.5) / (self.examples as f64 + 1.0)
    }

    pub fn logit(self) -> f64 {
        (self.rate() / (1.0 - self.rate())).ln()
    }

    pub fn has_both_classes(self) -> bool {
        0 < self.positives && self.positives < self.examples
    }
}

/// What is known about a weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub examples: u64,
    /// The loss's second derivative, which is the inverse of the weight's variance.
    pub curvature: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Term {
    pub key: Key,
    pub category: Option<Category>,
    pub batch: f64,
    /// Where learners start: the batch weight, after a warm-up on the latest examples.
    pub start: f64,
    pub evidence: Evidence,
}

/// How a generation's weights did on the events that came after its cut.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Span {
    pub generation: u64,
    pub until: Time,
    pub quality: Quality,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Trained {
    pub(super) terms: Vec<Term>,
    #[serde(skip)]
    index: HashMap<Key, u32>,
    pub(super) moments: Vec<Moments>,
    pub(super) labels: Labels,
    /// How many partitions learn at once.
    pub(super) learners: usize,
    pub has_converged: bool,
    /// For a model over a view: the rows that were younger than this were left to the learner.
    pub(super) horizon: i64,
    /// And the time of its youngest row.
    pub(super) youngest: Option<i64>,
    pub(super) has_waiting_rows: bool,
    /// Oldest first.
    pub history: Vec<Span>,
}

impl Trained {
    pub(super) fn new(terms: Vec<Term>, moments: Vec<Moments>, labels: Labels, has_converged: bool) -> Self {
        Self { terms, moments, labels, learners: 1, has_converged, ..Self::default() }.indexed()
    }

    fn indexed(mut self) -> Self {
        self.index = self.terms.iter().map(|term| term.key).zip(0..).collect();
        self
    }

    pub(super) fn term(&self, key: Key) -> Option<&Term> {
        self.index.get(&key).map(|index| &self.terms[*index as usize])
    }

    pub(super) fn term_mut(&mut self, key: Key) -> Option<&mut Term> {
        self.index.get(&key).map(|index| &mut self.terms[*index as usize])
    }

    /// Until both classes have been trained on, the intercept is only the base rate, and follows it.
    pub(super) fn shift(&self, since_cut: Labels) -> f64 {
        if self.labels.has_both_classes() { 0.0 } else { self.labels.and(since_cut).logit() - self.labels.logit() }
    }

    /// Whether a later training would have more examples, even with no new event.
    pub fn has_waiting_rows(&self) -> bool {
        self.has_waiting_rows
    }

    pub fn examples(&self) -> u64 {
        self.labels.examples
    }

    pub fn positives(&self) -> u64 {
        self.labels.positives
    }

    pub fn weights(&self) -> usize {
        self.terms.len()
    }

    pub fn remember(&mut self, spans: impl IntoIterator<Item = Span>) {
        self.history.extend(spans);
        self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(self)?)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(postcard::from_bytes::<Self>(bytes)?.indexed())
    }
}
