//! What can be asked, and why it may be refused.

use brackish_compute::{Program, Query, StoreError, explain};
use brackish_schemas::did_you_mean;
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use serde_json::{Map, Value};

#[derive(Clone)]
pub enum Ask {
    Sql {
        text: String,
        parameters: Vec<ScalarValue>,
    },
    Lookup {
        view: String,
        keys: Vec<(String, String)>,
    },
    Predict {
        model: String,
        rows: Vec<Map<String, Value>>,
    },
    /// A query in which the stream has only its latest events, newest first.
    Latest {
        stream: String,
        text: String,
    },
}

/// Why there is no answer, by what the caller can do about it.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// Correct the request.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The query is well formed, and fails on this data.
    #[error("{0}")]
    Failed(String),
    /// Try again later.
    #[error("{0:#}")]
    Unavailable(anyhow::Error),
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self::Unavailable(error)
    }
}

impl Refusal {
    pub fn of_planning(error: &DataFusionError) -> Self {
        Self::Invalid(error.iter().map(explain).collect::<Vec<_>>().join("\n"))
    }

    pub fn of_running(error: &DataFusionError) -> Self {
        match (StoreError::inside(error), error.find_root()) {
            _ if StoreError::is_outage(error) => Self::Unavailable(anyhow::anyhow!(explain(error))),
            (
                None,
                DataFusionError::Plan(_) | DataFusionError::SchemaError(..) | DataFusionError::NotImplemented(_),
            ) => Self::Invalid(explain(error)),
            _ => Self::Failed(explain(error)),
        }
    }
}

pub async fn plan(program: &Program, ask: Ask) -> Result<Query, Refusal> {
    let planned = match ask {
        Ask::Sql { text, parameters } => program.query(&text, parameters).await,
        Ask::Latest { stream, text } => {
            program.stream(&stream).map_err(|error| Refusal::NotFound(error.to_string()))?;
            program.query(&text, Vec::new()).await
        }
        Ask::Lookup { view: name, .. } | Ask::Predict { model: name, .. } if program.refused.contains_key(&name) => {
            return Err(Refusal::Failed(program.refused[&name].clone()));
        }
        Ask::Lookup { view, .. } if !program.views.contains_key(&view) => {
            let hint = did_you_mean(&view, program.views.keys().map(String::as_str));
            return Err(Refusal::NotFound(format!("there is no view `{view}`{hint}")));
        }
        Ask::Lookup { view, keys } => program.lookup(&view, &keys),
        Ask::Predict { model, rows } => {
            let Some(model) = program.models().find(|known| known.name == model) else {
                let hint = did_you_mean(&model, program.models().map(|known| known.name.as_str()));
                return Err(Refusal::NotFound(format!("there is no model `{model}`{hint}")));
            };
            // A mistyped name would otherwise be a null, and give a plausible probability.
            for (number, row) in (1..).zip(&rows) {
                let mut names = model.features.iter().map(|feature| &feature.name);
                if let Some(name) = names.find(|name| !row.keys().any(|key| key.eq_ignore_ascii_case(name))) {
                    let message = format!("row {number} lacks the feature `{name}`; give null if it is not known");
                    return Err(Refusal::Invalid(message));
                }
            }
            Query::predict(model, &rows.into_iter().map(|row| Some(Value::Object(row).to_string())).collect())
        }
    };
    planned.map_err(|error| Refusal::of_planning(&error))
}
