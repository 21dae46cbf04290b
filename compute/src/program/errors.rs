//! DataFusion's errors, with our codes and as users should read them.

use arrow::error::ArrowError;
use brackish_error::{Code, Error, Kind, Result};
use brackish_schemas::{Mistake, Origin};
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::tokenizer::{Location, Span};

use crate::engine::{CATALOG, SCHEMA};

/// The error of a statement that cannot be planned, with all its mistakes.
pub fn of_planning(error: &DataFusionError) -> Error {
    // No data has been read yet, so the statement itself is at fault.
    let code = match code_of(error) {
        Code::Failed => Code::Invalid,
        Code::DataLimit => Code::StatementLimit,
        code => code,
    };
    Error::new(code, error.iter().map(explain).collect::<Vec<_>>().join("\n"))
}

pub fn of_running(error: &DataFusionError) -> Error {
    match Error::inside(error) {
        Some(own) if !is_the_querys(own.code()) && own.details::<DataFusionError>().is_none() => own.clone(),
        _ => Error::new(code_of(error), explain(error)),
    }
}

/// Gives its code and its plain message to an error that `?` has made of DataFusion's. Others stay as they are.
pub fn explained(error: Error) -> Error {
    error.details().map(of_running).unwrap_or(error)
}

/// The inner error is the query's own, and would come again. The outer one, such as a store's, says nothing about it.
pub fn split_own_failure<T>(outcome: Result<T, DataFusionError>) -> Result<Result<T, String>> {
    match outcome.map_err(|error| of_running(&error)) {
        Err(error) if !is_the_querys(error.code()) => Err(error),
        outcome => Ok(outcome.map_err(|error| error.to_string())),
    }
}

/// Whether a query that failed so would fail again.
pub fn is_the_querys(code: Code) -> bool {
    matches!(code.kind(), Kind::Invalid | Kind::Limit)
}

fn code_of(error: &DataFusionError) -> Code {
    if let Some(own) = Error::inside(error) {
        return own.details().filter(|_| own.is(Code::Internal)).map_or(own.code(), code_of);
    }
    match error.find_root() {
        DataFusionError::SQL(..) => Code::Syntax,
        DataFusionError::SchemaError(error, _) if matches!(**error, SchemaError::FieldNotFound { .. }) => {
            Code::UnknownColumn
        }
        DataFusionError::Plan(_) | DataFusionError::SchemaError(..) | DataFusionError::NotImplemented(_) => {
            Code::Invalid
        }
        DataFusionError::ArrowError(error, _) if matches!(**error, ArrowError::DivideByZero) => Code::DivisionByZero,
        // DataFusion's functions report bad values in many ways, its "internal" one too. Such a failure must stay
        // with its view, and not stop a recompute.
        _ => Code::Failed,
    }
}

/// The cause alone, without the names of the planner's stages.
pub fn explain(error: &DataFusionError) -> String {
    let message = match (Error::inside(error), error.find_root()) {
        (Some(own), _) if matches!(own.code(), Code::UnknownTable | Code::UnknownColumn | Code::UnknownFunction) => {
            own.to_string()
        }
        (Some(own), _) => return format!("{own:#}"),
        (None, DataFusionError::SQL(error, _)) => error.to_string(),
        (None, root) => root.message().into_owned(),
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
            "{}; queries can read system.set_aside, model_weights, revisions and alerts",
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
