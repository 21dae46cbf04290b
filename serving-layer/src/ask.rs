//! What can be asked, and planning it.

use brackish_compute::{Program, Query, of_planning};
use brackish_error::{Code, Error, Result, err};
use brackish_schemas::sql::identifier;
use brackish_schemas::{Offsets, Stream, did_you_mean};
use datafusion::common::ScalarValue;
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
    /// At most `limit` of an alert's rows.
    Alert {
        name: String,
        limit: usize,
    },
    /// A stream's latest events, newest first.
    Latest {
        stream: String,
        /// What follows `FROM` and the stream.
        clauses: String,
    },
    /// The keys of a keyed stream's rows, as a tombstone names them.
    Keys {
        stream: String,
        /// Leaves out the rows that have an event from these offsets on.
        unwritten_since: Option<Offsets>,
    },
}

pub async fn plan(program: &Program, ask: Ask) -> Result<Query> {
    let planned = match ask {
        Ask::Sql { text, parameters } => program.query(&text, parameters).await,
        Ask::Latest { stream, clauses } => {
            let Stream { name, primary_key, .. } = &program.stream(&stream)?.definition;
            let changes = if primary_key.is_some() { format!("changes('{name}') AS ") } else { String::new() };
            program.query(&format!("SELECT * FROM {changes}{} {clauses}", identifier(name)), Vec::new()).await
        }
        Ask::Alert { name, limit } => {
            let alert = program.alerts.get(&name).ok_or_else(|| err!(NotFound, "there is no alert `{name}`"))?;
            Query::of_alert(alert, limit)
        }
        Ask::Keys { stream, unwritten_since } => program.keys(&stream, unwritten_since.as_ref()),
        Ask::Lookup { view: name, .. } | Ask::Predict { model: name, .. } if program.refused.contains_key(&name) => {
            return Err(Error::new(Code::Failed, &program.refused[&name]));
        }
        Ask::Lookup { view, .. } if program.rows_of(&view).is_none() => {
            let hint = did_you_mean(&view, program.views.keys().map(String::as_str));
            return Err(err!(NotFound, "there is no view `{view}`{hint}"));
        }
        Ask::Lookup { view, keys } => program.lookup(&view, &keys),
        Ask::Predict { model, rows } => {
            let Some(model) = program.models().find(|known| known.name == model) else {
                let hint = did_you_mean(&model, program.models().map(|known| known.name.as_str()));
                return Err(err!(NotFound, "there is no model `{model}`{hint}"));
            };
            // A mistyped name would otherwise be a null, and give a plausible probability.
            for (number, row) in (1..).zip(&rows) {
                let mut names = model.features.iter().map(|feature| &feature.name);
                if let Some(name) = names.find(|name| !row.keys().any(|key| key.eq_ignore_ascii_case(name))) {
                    let message = format!("row {number} lacks the feature `{name}`; give null if it is not known");
                    return Err(Error::new(Code::Invalid, message));
                }
            }
            Query::predict(model, &rows.into_iter().map(|row| Some(Value::Object(row).to_string())).collect())
        }
    };
    planned.map_err(|error| of_planning(&error))
}
