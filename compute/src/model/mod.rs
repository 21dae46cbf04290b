//! Logistic regression, fitted in each generation and learned further in each partition past the cut.
//!
//! Training, learning and prediction all read their features through [`Examples`], so they cannot drift apart. A
//! learner's weights depend only on the generation and on its partition's events, in offset order.
//!
//! A model whose rows do not each come from one event is a model *over a view*. Its rows are kept as a materialized view,
//! and it has one learner, which follows that view's changes: see [`ViewLearner`].

mod backlog;
mod examples;
mod fit;
mod function;
mod learner;
mod moments;
mod predictor;
mod scores;
mod trained;
mod training;
mod view_learner;
mod view_training;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{cast, filter_record_batch, is_not_null};
use arrow::datatypes::{DataType, SchemaRef, TimestampMicrosecondType};
use brackish_error::{Context, Result};
use brackish_schemas::{Column, ColumnType, Time, did_you_mean, timestamp_type, type_name};
use datafusion::common::{plan_datafusion_err, plan_err};

pub use examples::Examples;
pub(crate) use function::{Predict, bind, called_models};
pub use learner::{Learned, Learner};
pub use predictor::{Predictor, weights_schema};
pub use scores::{Quality, Scores};
pub use trained::{Span, Trained};
pub use training::Training;
pub use view_learner::ViewLearner;
pub use view_training::ViewTraining;

use crate::{Failure, Fold, Select};

const MAX_FEATURES: usize = 1_000;
/// Of a trained model, and again of what one learner adds to it.
const MAX_WEIGHTS: usize = 2_000_000;

pub struct Model {
    pub name: String,
    /// Changes with the model and with anything that it builds on.
    pub fingerprint: String,
    /// Those that it builds on.
    pub streams: BTreeSet<String>,
    /// `None` for a model over a view.
    pub select: Option<Select>,
    /// Each is `TEXT`, `BOOLEAN` or `DOUBLE`.
    pub features: Vec<Column>,
    pub window: Option<Duration>,
    pub label_wait: Duration,
    label: usize,
    event_time: Option<usize>,
    l2: f64,
    learning_rate: f64,
}

impl Model {
    /// It reads nothing yet.
    pub(crate) fn new(
        definition: &brackish_schemas::Model,
        fingerprint: String,
        schema: &SchemaRef,
    ) -> datafusion::common::Result<Self> {
        let fields = schema.fields();
        let find = |option: &str, wanted: &str| {
            fields.iter().position(|field| field.name().eq_ignore_ascii_case(wanted)).ok_or_else(|| {
                let hint = did_you_mean(wanted, fields.iter().map(|field| field.name().as_str()));
                plan_datafusion_err!("the {option} `{wanted}` is not a column of the query{hint}")
            })
        };
        let wanted = &definition.label;
        let label = find("label", wanted)?;
        let event_time = definition.event_time.as_ref().map(|column| find("event_time", column)).transpose()?;
        if let Some(field) = event_time.map(|column| &fields[column])
            && !matches!(field.data_type(), DataType::Timestamp(..) | DataType::Date32)
        {
            let kind = type_name(field.data_type());
            return plan_err!("the event_time `{}` is {kind}, and must be TIMESTAMP or DATE", field.name());
        }
        if *fields[label].data_type() != DataType::Boolean {
            let kind = type_name(fields[label].data_type());
            return plan_err!("the label `{wanted}` is {kind}, and must be BOOLEAN; select a condition such as x > 0");
        } else if !(1..=MAX_FEATURES).contains(&(fields.len() - 1 - usize::from(event_time.is_some()))) {
            return plan_err!("a model has its label and 1 to {MAX_FEATURES} features");
        }
        let feature = |(_, field): (usize, &arrow::datatypes::FieldRef)| {
            if field.name().contains('.') {
                return plan_err!("the feature `{}` needs a name; give it one with AS", field.name());
            }
            let kind = match field.data_type() {
                DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => ColumnType::Text,
                DataType::Boolean => ColumnType::Boolean,
                number if number.is_numeric() => ColumnType::Double,
                other => {
                    let name = field.name();
                    let kind = type_name(other);
                    let or_time = if other.is_temporal() { ", or name it as event_time" } else { "" };
                    return plan_err!("the feature `{name}` is {kind}; make it text, a boolean or a number{or_time}");
                }
            };
            Ok(Column::new(field.name(), kind))
        };
        let features = fields.iter().enumerate().filter(|(index, _)| *index != label && Some(*index) != event_time);
        Ok(Self {
            name: definition.name.clone(),
            features: features.map(feature).collect::<datafusion::common::Result<_>>()?,
            window: definition.window,
            l2: definition.l2,
            learning_rate: definition.learning_rate,
            fingerprint,
            streams: BTreeSet::new(),
            select: None,
            label_wait: definition.label_wait.unwrap_or_default(),
            label,
            event_time,
        })
    }

    /// As in `late(carrier TEXT, distance DOUBLE)`.
    pub fn signature(&self) -> String {
        let features: Vec<_> =
            self.features.iter().map(|feature| format!("{} {}", feature.name, feature.kind)).collect();
        format!("{}({})", self.name, features.join(", "))
    }

    /// Its stream, or for a model over a view, the first by name.
    pub fn stream(&self) -> &str {
        self.streams.first().map_or("", String::as_str)
    }

    /// Of a model of events.
    pub fn fold(&self) -> Result<&Arc<Fold>> {
        Ok(&self.of_events()?.fold)
    }

    fn of_events(&self) -> Result<&Select> {
        self.select.as_ref().with_context(|| format!("`{}` is a model over a view", self.name))
    }

    /// Those of a view's rows that have a label and a time, with their times. Without an `event_time` each is 0.
    fn dated(&self, rows: &RecordBatch) -> Result<(RecordBatch, Vec<i64>)> {
        let mut rows = rows.clone();
        for column in [self.label].into_iter().chain(self.event_time) {
            rows = filter_record_batch(&rows, &is_not_null(rows.column(column))?)?;
        }
        let times = match self.event_time {
            Some(column) => cast(rows.column(column), &timestamp_type())?
                .as_primitive::<TimestampMicrosecondType>()
                .values()
                .to_vec(),
            None => vec![0; rows.num_rows()],
        };
        Ok((rows, times))
    }

    /// The time of the youngest row whose label counts at `clock`.
    fn horizon(&self, clock: Time) -> i64 {
        clock.0.saturating_sub(micros(self.label_wait))
    }

    /// The examples that some events make, in their order. A row whose label is null is none.
    pub fn examples(&self, events: &RecordBatch) -> Result<Result<Examples, Failure>> {
        match self.of_events()?.run(events)? {
            Ok(selected) => Examples::labelled(self, &selected.rows).map(Ok),
            Err(failure) => Ok(Err(failure)),
        }
    }

    /// The indices of the features that are numbers, or of those that are not.
    fn features_that(&self, are_numbers: bool) -> impl Iterator<Item = usize> {
        (0..self.features.len()).filter(move |index| (self.features[*index].kind == ColumnType::Double) == are_numbers)
    }
}

fn micros(length: Duration) -> i64 {
    length.as_micros().try_into().unwrap_or(i64::MAX)
}

fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// `ln(1 + e^x)`, which is the log loss of the logit `x` on a negative example.
fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}
