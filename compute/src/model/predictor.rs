//! A model at one position: the generation's weights, or the average of its partitions' learners.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use brackish_error::Result;
use hashbrown::HashMap;

use super::examples::{Category, INTERCEPT, Key, number_key};
use super::moments::Moments;
use super::trained::{Evidence, Labels};
use super::{Examples, Learned, Model, Trained, sigmoid};

/// Nine tenths of a normal distribution lie within this many deviations.
const DEVIATIONS: f64 = 1.645;
/// Before any example, a weight is taken to be within about one of zero, and the intercept within two.
const PRIOR_CURVATURE: f64 = 1.0;
const INTERCEPT_PRIOR_CURVATURE: f64 = 0.25;

/// The columns of `system.model_weights`.
pub fn weights_schema() -> SchemaRef {
    static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
        Arc::new(Schema::new(vec![
            Field::new("model", DataType::Utf8, false),
            Field::new("feature", DataType::Utf8, false),
            Field::new("weight", DataType::Float64, false),
            Field::new("batch_weight", DataType::Float64, false),
            Field::new("examples", DataType::Int64, false),
            Field::new("mean", DataType::Float64, true),
            Field::new("scale", DataType::Float64, true),
        ]))
    });
    Arc::clone(&SCHEMA)
}

#[derive(Clone, Copy, Default)]
struct Weight {
    value: f64,
    evidence: Evidence,
}

pub struct Predictor {
    pub(super) model: Arc<Model>,
    trained: Arc<Trained>,
    is_live: bool,
    /// Each learner's share of the examples since the cut, and its links with the newest first.
    learners: Vec<(f64, Vec<Arc<Learned>>)>,
    intercept: Weight,
    numbers: Vec<(Weight, Moments)>,
}

impl Predictor {
    /// `chains` has what each partition's links hold, in their order. Without it the batch weights are used.
    pub fn new(model: &Arc<Model>, trained: Arc<Trained>, chains: Option<Vec<Vec<Arc<Learned>>>>) -> Self {
        let is_live = chains.is_some();
        let newest_first = |links: Vec<Arc<Learned>>| -> Vec<_> {
            links.into_iter().rev().filter(|link| !link.changes.is_empty()).collect()
        };
        let chains: Vec<_> = chains.into_iter().flatten().map(newest_first).filter(|links| !links.is_empty()).collect();
        let labels = chains.iter().fold(Labels::default(), |sum, links| sum.and(links[0].labels));
        let share = |links: Vec<Arc<Learned>>| (links[0].labels.examples as f64 / labels.examples as f64, links);
        let model = Arc::clone(model);
        let learners = chains.into_iter().map(share).collect();
        let mut this = Self { model, trained, is_live, learners, intercept: Weight::default(), numbers: Vec::new() };
        this.intercept = this.weight(INTERCEPT);
        let shifts = this.learners.iter().map(|(share, links)| share * this.trained.shift(links[0].labels));
        this.intercept.value += shifts.sum::<f64>();
        for index in 0..this.trained.moments.len() {
            let number = this.number(index);
            this.numbers.push(number);
        }
        this
    }

    /// Learners that have each scaled a number on their own are brought to one scale, which also moves the intercept.
    fn number(&mut self, index: usize) -> (Weight, Moments) {
        let mut weight = self.weight(number_key(index));
        let trained = self.trained.moments[index];
        if trained.varies() || self.learners.is_empty() {
            return (weight, trained);
        }
        let mut pooled = Moments::default();
        self.learners.iter().for_each(|(_, links)| pooled.merge(links[0].moments[index]));
        weight.value = 0.0;
        for (share, links) in &self.learners {
            let own = links[0].moments[index];
            let part =
                share * links.iter().find_map(|link| link.changes.get(&number_key(index))).map_or(0.0, |c| c.weight);
            self.intercept.value += part * own.standardise(pooled.mean);
            weight.value += part * (own.standardise(own.mean + pooled.deviation()));
        }
        (weight, pooled)
    }

    fn weight(&self, key: Key) -> Weight {
        let term = self.trained.term(key);
        let start = term.map_or(0.0, |term| if self.is_live { term.start } else { term.batch });
        let mut weight = Weight { value: start, evidence: term.map(|term| term.evidence).unwrap_or_default() };
        for (share, links) in &self.learners {
            if let Some(change) = links.iter().find_map(|link| link.changes.get(&key)) {
                weight.value += share * (change.weight - start);
                weight.evidence.examples += change.evidence.examples;
                weight.evidence.curvature += change.evidence.curvature;
            }
        }
        weight
    }

    /// The `probability` of each row of features, with the `low` and `high` ends of its 90% interval.
    pub fn predict(&self, features: &[ArrayRef]) -> Result<RecordBatch> {
        let examples = Examples::unlabelled(&self.model, features)?;
        let variance = 1.0 / (INTERCEPT_PRIOR_CURVATURE + self.intercept.evidence.curvature);
        let mut rows = vec![(self.intercept.value, variance); examples.rows];
        let add = |(logit, variance): &mut (f64, f64), weight: Weight, value: f64| {
            *logit += weight.value * value;
            *variance += value * value / (PRIOR_CURVATURE + weight.evidence.curvature);
        };
        let mut known = HashMap::new();
        for feature in &examples.one_hot {
            for (row, key) in rows.iter_mut().zip(&feature.keys) {
                add(row, *known.entry(*key).or_insert_with(|| self.weight(*key)), 1.0);
            }
        }
        for (values, (weight, moments)) in examples.numbers.iter().zip(&self.numbers) {
            for (row, value) in rows.iter_mut().zip(values).filter(|(_, value)| !value.is_nan()) {
                // A number that has only ever had another value is like a category that was never seen.
                let is_news = !moments.varies() && (moments.count == 0.0 || *value != moments.mean);
                if is_news { add(row, Weight::default(), 1.0) } else { add(row, *weight, moments.standardise(*value)) }
            }
        }
        let column = |deviations: f64| -> ArrayRef {
            let probabilities = rows.iter().map(|(logit, variance)| sigmoid(logit + deviations * variance.sqrt()));
            Arc::new(Float64Array::from_iter_values(probabilities))
        };
        let columns = [("probability", 0.0), ("low", -DEVIATIONS), ("high", DEVIATIONS)];
        Ok(RecordBatch::try_from_iter(columns.map(|(name, deviations)| (name, column(deviations))))?)
    }

    /// Its rows of `system.model_weights`.
    pub fn weights(&self) -> Result<RecordBatch> {
        let features = &self.model.features;
        let mut rows = vec![("(intercept)".to_owned(), INTERCEPT, self.intercept, None)];
        for (index, (feature, (weight, moments))) in self.model.features_that(true).zip(&self.numbers).enumerate() {
            rows.push((features[feature].name.clone(), number_key(index), *weight, Some(*moments)));
        }
        let changes = self.learners.iter().flat_map(|(_, links)| links).flat_map(|link| &link.changes);
        let new: BTreeMap<Key, &Category> =
            changes.filter_map(|(key, change)| Some((*key, change.category.as_ref()?))).collect();
        let old = self.trained.terms.iter().filter_map(|term| Some((term.key, term.category.as_ref()?)));
        for (key, Category { feature, value }) in old.chain(new) {
            let name = &features[usize::from(*feature)].name;
            let name = value.as_ref().map_or_else(|| format!("{name} IS NULL"), |value| format!("{name}={value}"));
            rows.push((name, key, self.weight(key), None));
        }
        let batch = |key: Key| self.trained.term(key).map_or(0.0, |term| term.batch);
        let columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from(vec![self.model.name.as_str(); rows.len()])),
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.0))),
            Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.2.value))),
            Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| batch(row.1)))),
            Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.2.evidence.examples as i64))),
            Arc::new(rows.iter().map(|row| row.3.map(|moments| moments.mean)).collect::<Float64Array>()),
            Arc::new(rows.iter().map(|row| row.3.map(Moments::deviation)).collect::<Float64Array>()),
        ];
        Ok(RecordBatch::try_new(weights_schema(), columns)?)
    }
}
