//! Gathering a generation's examples, with equal rows counted once, and making a trained model of them.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;

use brackish_error::{Result, ensure, err};
use hashbrown::{DefaultHashBuilder, HashMap, HashTable};

use super::examples::{INTERCEPT, Key, number_key};
use super::fit::{Problem, fit};
use super::moments::Moments;
use super::trained::{Labels, Term};
use super::{Examples, Learner, MAX_WEIGHTS, Model, Trained, sigmoid};

/// For the distinct rows.
const MAX_BYTES: usize = 1 << 30;

pub struct Training {
    model: Arc<Model>,
    terms: Vec<Term>,
    by_key: HashMap<Key, u32>,
    pub(super) rows: Problem,
    distinct: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl Training {
    /// How many of the latest examples a new generation's learners have been through before they start.
    pub const WARM_UP: usize = 500;

    pub fn new(model: &Arc<Model>) -> Self {
        let numbers = model.features_that(true).count();
        let terms = (INTERCEPT..number_key(numbers)).map(|key| Term { key, ..Term::default() }).collect();
        let rows = Problem::new(model.features.len() - numbers, numbers, model.l2);
        Self {
            model: Arc::clone(model),
            terms,
            by_key: Default::default(),
            rows,
            distinct: Default::default(),
            hasher: Default::default(),
        }
    }

    /// Whether the examples of so few events are within the limits, whatever they hold.
    pub fn surely_fits(model: &Model, events: u64) -> bool {
        let one_hot = model.features_that(false).count() as u64;
        let features = model.features.len() as u64;
        let most_bytes = events * (features + 2) * size_of::<f64>() as u64;
        model.fold().is_ok_and(|fold| !fold.pipeline.adds_rows())
            && events * one_hot + features < MAX_WEIGHTS as u64
            && most_bytes <= MAX_BYTES as u64
    }

    /// Fails with the code `DataLimit` if the examples are past a limit.
    pub fn add(&mut self, examples: &Examples) -> Result<()> {
        let Self { terms, by_key, rows, distinct, hasher, model } = self;
        let hash = |(ids, numbers): (&[u32], &[f64])| {
            let mut state = hasher.build_hasher();
            ids.iter().for_each(|id| state.write_u32(*id));
            numbers.iter().for_each(|number| state.write_u64(number.to_bits()));
            state.finish()
        };
        let mut ids = Vec::new();
        let mut numbers = Vec::new();
        for (row, label) in examples.labels.iter().enumerate() {
            ids.clear();
            ids.extend(examples.one_hot.iter().enumerate().map(|(column, feature)| {
                *by_key.entry(feature.keys[row]).or_insert_with_key(|key| {
                    terms.push(Term { key: *key, category: Some(feature.category(row)), ..Term::default() });
                    rows.add_category(column)
                })
            }));
            numbers.clear();
            numbers.extend(examples.numbers.iter().map(|values| values[row]));
            let is_same = |other: &u32| {
                let other = rows.row(*other as usize);
                other.0 == ids && other.1.iter().zip(&numbers).all(|(a, b)| a.to_bits() == b.to_bits())
            };
            let entry = distinct.entry(hash((&ids, &numbers)), is_same, |other| hash(rows.row(*other as usize)));
            let group = *entry.or_insert_with(|| rows.add_row(&ids, &numbers)).get();
            rows.counts[group as usize][usize::from(*label)] += 1.0;
        }
        let past = |limit: String| {
            let advice = "Give it a shorter `window` or coarser features, then run `brackish apply`";
            err!(DataLimit, "the model `{}` has more than the limit of {limit}. {advice}", model.name)
        };
        ensure!(terms.len() <= MAX_WEIGHTS, past(format!("{MAX_WEIGHTS} weights")));
        ensure!(rows.bytes() <= MAX_BYTES, past(format!("{MAX_BYTES} bytes of distinct examples")));
        Ok(())
    }

    /// `latest` ends with the most recent examples, oldest first, and `learners` is how many partitions there are.
    pub fn finish(self, latest: &[Examples], learners: usize) -> Result<Trained> {
        let Self { model, mut terms, mut rows, by_key, distinct, .. } = self;
        drop((by_key, distinct));
        let labels = rows.counts.iter().fold(Labels::default(), |labels, [negatives, positives]| {
            labels.and(Labels { examples: (negatives + positives) as u64, positives: *positives as u64 })
        });
        let values = |feature: usize| {
            let rows = &rows;
            rows.counts
                .iter()
                .enumerate()
                .map(move |(group, counts)| (rows.row(group).1[feature], counts[0] + counts[1]))
        };
        let numbers = 0..model.features_that(true).count();
        let known = |feature| values(feature).filter(|(value, _)| !value.is_nan()).map(|(_, times)| times as u64).sum();
        let known: Vec<u64> = numbers.clone().map(known).collect();
        let moments: Vec<Moments> = numbers.map(|feature| Moments::of(values(feature))).collect();
        rows.standardise(&moments);

        let mut weights = vec![0.0; terms.len()];
        weights[INTERCEPT as usize] = labels.logit();
        // With one class the loss has no minimum.
        let (weights, has_converged) = if labels.has_both_classes() { fit(&rows, weights)? } else { (weights, true) };
        for (group, [negatives, positives]) in rows.counts.iter().copied().enumerate() {
            let probability = sigmoid(rows.logit(group, &weights));
            let examples = negatives + positives;
            for (term, value) in rows.values(group) {
                terms[term].evidence.curvature += examples * probability * (1.0 - probability) * value * value;
                terms[term].evidence.examples += examples as u64;
            }
        }
        for (term, weight) in terms.iter_mut().zip(weights) {
            term.batch = weight;
            term.start = weight;
        }
        for (term, known) in terms[number_key(0) as usize..].iter_mut().zip(known) {
            term.evidence.examples = known;
        }
        let mut trained = warm_up(&model, Trained::new(terms, moments, labels, has_converged), latest);
        trained.learners = learners;
        Ok(trained)
    }
}

/// The batch weights describe all of history. Without this, each generation would forget what the last hours taught.
fn warm_up(model: &Arc<Model>, trained: Trained, latest: &[Examples]) -> Trained {
    let trained = Arc::new(trained);
    let mut learner = Learner::new(model, &trained, []);
    let mut older = latest.iter().map(Examples::len).sum::<usize>().saturating_sub(Training::WARM_UP);
    for examples in latest {
        learner.learn(examples, older);
        older = older.saturating_sub(examples.len());
    }
    let learned = learner.take().unwrap_or_default();
    drop(learner);
    let mut trained = Arc::unwrap_or_clone(trained);
    for (key, change) in learned.changes {
        if let Some(term) = trained.term_mut(key) {
            term.start = change.weight;
        }
    }
    trained
}
