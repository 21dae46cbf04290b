//! DataFusion's errors, as users should read them.

use brackish_schemas::{Mistake, Origin};
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::tokenizer::{Location, Span};

use crate::StoreError;
use crate::engine::{CATALOG, SCHEMA};

/// The cause alone, without the names of the planner's stages.
pub fn explain(error: &DataFusionError) -> String {
    if let Some(error) = StoreError::inside(error) {
        return format!("{error:#}");
    }
    let message = match error.find_root() {
        DataFusionError::SQL(error, _) => error.to_string(),
        root => root.message().into_owned(),
    };
    // A call with the wrong types comes wrapped in a request to report a bug.
    let message = message.find("No function matches").map_or(message.as_str(), |start| &message[start..]);
    // A model's own message comes before DataFusion's general one.
    let message = message
        .rfind("No function matches")
        .filter(|start| *start > 0)
        .map_or(message, |end| message[..end].trim_end());
    let message = message.replace("While expanding wildcard, column", "Column");
    let message = match message.strip_prefix(&format!("table '{CATALOG}.system.")) {
        Some(_) => format!(
            "{}; queries can read system.set_aside, model_weights and revisions",
            message.replace(&format!("{CATALOG}."), "")
        ),
        None => message,
    };
    message.replace(&format!("{CATALOG}.{SCHEMA}."), "").trim_end_matches('.').to_owned()
}

/// A mistake for each error, at the word that DataFusion points to or else at one that its message quotes.
pub fn locate(error: &DataFusionError, origin: &Origin) -> Vec<Mistake> {
    let mistake = |error: &DataFusionError| {
        let message = explain(error);
        let location = |at: datafusion::common::Location| Location::new(at.line, at.column);
        let pointed = error.diagnostic().and_then(|diagnostic| diagnostic.span);
        let quoted = message.split(['\'', '`', '"']).skip(1).step_by(2);
        let mut words = quoted
            .flat_map(|quote| quote.split(['(', '.']))
            .chain(message.split(' ').filter(|word| word.contains('_')));
        let span = pointed.map(|span| Span::new(location(span.start), location(span.end)));
        // An expression of a view that this one builds on has its span in another statement.
        let span = span.filter(|span| origin.tokens.iter().any(|token| token.span.start == span.start));
        origin.mistake(span.or_else(|| words.find_map(|word| origin.find(word))).unwrap_or(origin.name), &message)
    };
    error.iter().map(mistake).collect()
}
