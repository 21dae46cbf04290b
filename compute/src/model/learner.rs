//! Online learning: one gradient step for each example of one partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use brackish_error::Result;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::backlog::ExampleId;
use super::examples::{Category, INTERCEPT, Key, number_key};
use super::moments::Moments;
use super::scores::{Logits, Scoring};
use super::trained::{Evidence, Labels};
use super::{Examples, MAX_WEIGHTS, Model, Scores, Trained, sigmoid};
use crate::Failure;

/// About what a changed weight takes in memory.
const WEIGHT_BYTES: usize = 64;
/// Past this many deviations a number's step shrinks, so that no example moves its own logit by much.
const FULL_STEP_DEVIATIONS: f64 = 3.0;
/// When the rarer class has less than this share, steps shrink, or each of its examples would jolt the model.
const FULL_STEP_RATE: f64 = 0.1;
/// Averaging learners damps their steps, so each takes larger ones. This is the factor of 16 learners.
const MAX_STEP_FACTOR: f64 = 8.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub weight: f64,
    /// Since the cut.
    pub evidence: Evidence,
    /// Given for a weight that the generation lacks.
    pub category: Option<Category>,
}

/// What a link holds for a model: the new values of the weights that changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Learned {
    pub(super) changes: BTreeMap<Key, Change>,
    /// These two run from the cut, and are empty if nothing changed.
    pub(super) moments: Vec<Moments>,
    pub(super) labels: Labels,
    /// Of this link's examples alone.
    pub scores: Scores,
    /// For a model over a view: which examples those were.
    pub(super) taken: Vec<ExampleId>,
}

impl Learned {
    /// Adds the link that follows.
    pub(crate) fn extend(&mut self, later: &Self) {
        if !later.changes.is_empty() {
            self.changes.extend(later.changes.iter().map(|(key, change)| (*key, change.clone())));
            self.moments = later.moments.clone();
            self.labels = later.labels;
            self.scores.add(&later.scores);
            self.taken.extend(&later.taken);
        }
    }

    /// About what it takes in memory.
    pub(crate) fn bytes(&self) -> usize {
        WEIGHT_BYTES * self.changes.len() + size_of_val(&self.taken[..])
    }
}

struct Slot {
    key: Key,
    change: Change,
    batch: f64,
    is_changed: bool,
}

pub struct Learner {
    model: Arc<Model>,
    trained: Arc<Trained>,
    /// The intercept, the numbers, and then the categories that this learner has met.
    slots: Vec<Slot>,
    index: HashMap<Key, u32>,
    changed: Vec<u32>,
    moments: Vec<Moments>,
    labels: Labels,
    scoring: Scoring,
    failure: Option<Failure>,
}

impl Learner {
    /// Starts where `links`, which lead on from the cut, have left off.
    pub fn new<'a>(model: &Arc<Model>, trained: &Arc<Trained>, links: impl IntoIterator<Item = &'a Learned>) -> Self {
        let mut learner = Self {
            model: Arc::clone(model),
            trained: Arc::clone(trained),
            slots: Vec::new(),
            index: HashMap::new(),
            changed: Vec::new(),
            moments: trained.moments.clone(),
            labels: Labels::default(),
            scoring: Scoring::new(),
            failure: None,
        };
        for key in INTERCEPT..number_key(trained.moments.len()) {
            learner.slot(key, || None);
        }
        for learned in links.into_iter().filter(|learned| !learned.changes.is_empty()) {
            for (key, change) in &learned.changes {
                if let Some(slot) = learner.slot(*key, || None) {
                    learner.slots[slot].change = change.clone();
                }
            }
            learner.moments = learned.moments.clone();
            learner.labels = learned.labels;
        }
        learner
    }

    /// `None` for one category too many, which waits for the next generation.
    fn slot(&mut self, key: Key, category: impl FnOnce() -> Option<Category>) -> Option<usize> {
        if let Some(slot) = self.index.get(&key) {
            return Some(*slot as usize);
        } else if self.slots.len() >= MAX_WEIGHTS {
            return None;
        }
        let (weight, batch, category) =
            self.trained.term(key).map_or_else(|| (0.0, 0.0, category()), |term| (term.start, term.batch, None));
        let change = Change { weight, evidence: Evidence::default(), category };
        self.index.insert(key, self.slots.len() as u32);
        self.slots.push(Slot { key, change, batch, is_changed: false });
        Some(self.slots.len() - 1)
    }

    /// Events come in offset order.
    pub fn add_events(&mut self, events: &RecordBatch) -> Result<()> {
        if self.failure.is_none() {
            match self.model.examples(events)? {
                Ok(examples) => self.learn(&examples, 0),
                Err(failure) => self.failure = Some(failure),
            }
        }
        Ok(())
    }

    pub(super) fn learn(&mut self, examples: &Examples, first: usize) {
        let rate = self.model.learning_rate * (self.trained.learners as f64).powf(0.75).min(MAX_STEP_FACTOR);
        // The slot and the value of each weight that the example has.
        let mut active: Vec<(usize, f64)> = Vec::new();
        for (row, label) in examples.labels.iter().copied().enumerate().skip(first) {
            active.clear();
            active.push((INTERCEPT as usize, 1.0));
            for feature in &examples.one_hot {
                active.extend(self.slot(feature.keys[row], || Some(feature.category(row))).map(|slot| (slot, 1.0)));
            }
            let mut batch: f64 = active.iter().map(|(slot, _)| self.slots[*slot].batch).sum();
            for (index, value) in examples.numbers.iter().map(|values| values[row]).enumerate() {
                let slot = number_key(index) as usize;
                let trained = self.trained.moments[index];
                // With no scale from the generation, the learner keeps its own.
                if !trained.varies() {
                    self.moments[index].observe(value);
                }
                batch += self.slots[slot].batch * trained.standardise(value);
                active.extend((!value.is_nan()).then(|| (slot, self.moments[index].standardise(value))));
            }
            let sum: f64 = active.iter().map(|(slot, value)| self.slots[*slot].change.weight * value).sum();
            let live = sum + self.trained.shift(self.labels);
            let seen = self.trained.labels.and(self.labels);
            self.scoring.add(Logits { live, batch, base: seen.logit() }, label);

            let probability = sigmoid(live);
            let rarer = seen.rate().min(1.0 - seen.rate());
            // Until both classes have come, the base rate says all that there is to say.
            let damping = if seen.has_both_classes() { (rarer / FULL_STEP_RATE).min(1.0).sqrt() } else { 0.0 };
            let step = rate * damping * (f64::from(u8::from(label)) - probability);
            for (index, value) in active.iter().copied() {
                let slot = &mut self.slots[index];
                slot.change.weight += step * value / (value / FULL_STEP_DEVIATIONS).powi(2).max(1.0);
                slot.change.evidence.examples += 1;
                slot.change.evidence.curvature += probability * (1.0 - probability) * value * value;
                if !std::mem::replace(&mut slot.is_changed, true) {
                    self.changed.push(index as u32);
                }
            }
            self.labels = self.labels.and(Labels { examples: 1, positives: label.into() });
        }
    }

    /// What has been learned since this was last called.
    pub fn take(&mut self) -> Result<Learned, Failure> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        } else if self.changed.is_empty() {
            return Ok(Learned::default());
        }
        let changes = self.changed.drain(..).map(|index| {
            let slot = &mut self.slots[index as usize];
            slot.is_changed = false;
            (slot.key, slot.change.clone())
        });
        let changes = changes.collect();
        Ok(Learned {
            changes,
            moments: self.moments.clone(),
            labels: self.labels,
            scores: self.scoring.take(),
            taken: Vec::new(),
        })
    }
}
