//! Logistic regression, fitted in each generation and learned further in each partition past the cut.
//!
//! Training, learning and prediction all read their features through [`Examples`], so they cannot drift apart. A
//! learner's weights depend only on the generation and on its partition's events, in offset order.

mod examples;
mod fit;
mod function;
mod learner;
mod moments;
mod predictor;
mod scores;
mod trained;
mod training;

use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use brackish_error::Result;
use brackish_schemas::{Column, ColumnType, did_you_mean, type_name};
use datafusion::common::{plan_datafusion_err, plan_err};

pub use examples::Examples;
pub(crate) use function::{Predict, bind, called_models};
pub use learner::{Learned, Learner};
pub use predictor::{Predictor, weights_schema};
pub use scores::{Quality, Scores};
pub use trained::{Span, Trained};
pub use training::Training;

use crate::{Failure, Select};

const MAX_FEATURES: usize = 1_000;
/// Of a trained model, and again of what one learner adds to it.
const MAX_WEIGHTS: usize = 2_000_000;

pub struct Model {
    pub name: String,
    /// Changes with the model and with anything that it builds on.
    pub fingerprint: String,
    pub select: Select,
    /// Each is `TEXT`, `BOOLEAN` or `DOUBLE`.
    pub features: Vec<Column>,
    pub window: Option<Duration>,
    label: usize,
    l2: f64,
    learning_rate: f64,
}

impl Model {
    pub(crate) fn new(
        definition: &brackish_schemas::Model,
        fingerprint: String,
        select: Select,
    ) -> datafusion::common::Result<Self> {
        let fields = select.schema.fields();
        let wanted = &definition.label;
        let label = fields.iter().position(|field| field.name().eq_ignore_ascii_case(wanted)).ok_or_else(|| {
            let hint = did_you_mean(wanted, fields.iter().map(|field| field.name().as_str()));
            plan_datafusion_err!("the label `{wanted}` is not a column of the query{hint}")
        })?;
        if *fields[label].data_type() != DataType::Boolean {
            let kind = type_name(fields[label].data_type());
            return plan_err!("the label `{wanted}` is {kind}, and must be BOOLEAN; select a condition such as x > 0");
        } else if !(1..=MAX_FEATURES).contains(&(fields.len() - 1)) {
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
                    return plan_err!("the feature `{name}` is {kind}; make it text, a boolean or a number");
                }
            };
            Ok(Column::new(field.name(), kind))
        };
        let features = fields.iter().enumerate().filter(|(index, _)| *index != label).map(feature);
        Ok(Self {
            name: definition.name.clone(),
            features: features.collect::<datafusion::common::Result<_>>()?,
            window: definition.window,
            l2: definition.l2,
            learning_rate: definition.learning_rate,
            fingerprint,
            select,
            label,
        })
    }

    /// As in `late(carrier TEXT, distance DOUBLE)`.
    pub fn signature(&self) -> String {
        let features: Vec<_> =
            self.features.iter().map(|feature| format!("{} {}", feature.name, feature.kind)).collect();
        format!("{}({})", self.name, features.join(", "))
    }

    pub fn stream(&self) -> &str {
        &self.select.fold.stream
    }

    /// The examples that some events make, in their order. A row whose label is null is none.
    pub fn examples(&self, events: &RecordBatch) -> Result<Result<Examples, Failure>> {
        match self.select.run(events)? {
            Ok(selected) => Examples::labelled(self, &selected.rows).map(Ok),
            Err(failure) => Ok(Err(failure)),
        }
    }

    /// The indices of the features that are numbers, or of those that are not.
    fn features_that(&self, are_numbers: bool) -> impl Iterator<Item = usize> {
        (0..self.features.len()).filter(move |index| (self.features[*index].kind == ColumnType::Double) == are_numbers)
    }
}

fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// `ln(1 + e^x)`, which is the log loss of the logit `x` on a negative example.
fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}
