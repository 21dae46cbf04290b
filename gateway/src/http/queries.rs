//! Queries, lookups, predictions and a stream's latest events.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, VARY};
use axum::response::{IntoResponse, Response};
use brackish_serving::Ask;
use datafusion::common::ScalarValue;
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use super::Shared;
use super::conditions::Conditions;
use super::render::{Format, Rendered, render};
use super::request::{BodyLimit, Named, Params};
use crate::access::Caller;
use crate::results::Unread;
use crate::{Gateway, Problem};

const EXAMPLES_LIMIT: BodyLimit = BodyLimit(8 << 20, "a prediction's limit");
const MAX_LATEST: u32 = 1_000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    #[schema(example = "SELECT 1")]
    sql: String,
    /// The values of `$1`, `$2` and so on.
    params: Option<Vec<Value>>,
    #[schema(example = "live")]
    read: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct InAddress {
    sql: String,
    /// A JSON array with the values of `$1`, `$2` and so on.
    params: Option<String>,
    read: Option<String>,
}

#[derive(Deserialize, IntoParams)]
pub struct Reading {
    read: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct Looking {
    #[param(maximum = 1000)]
    limit: Option<u32>,
    /// A condition in SQL, which is tried on the latest few thousand records.
    #[serde(rename = "where")]
    condition: Option<String>,
    read: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Examples {
    #[schema(value_type = Vec<Object>)]
    rows: Vec<Map<String, Value>>,
    read: Option<String>,
}

pub fn sql(text: String, params: Vec<Value>) -> Result<Ask, Problem> {
    let parameter = |value| match value {
        Value::Null => Ok(ScalarValue::Null),
        Value::Bool(value) => Ok(value.into()),
        // As a literal of the same digits, so that 69.99 equals a `DECIMAL`'s.
        Value::Number(number) => {
            brackish_dialect::number(&number.to_string()).map_err(|error| Problem::invalid(error.message()))
        }
        Value::String(text) => Ok(text.into()),
        _ => Err(Problem::invalid("a parameter is a string, a number, a boolean or null")),
    };
    Ok(Ask::Sql { text, parameters: params.into_iter().map(parameter).collect::<Result<_, _>>()? })
}

pub fn listed(params: Option<String>) -> Result<Vec<Value>, Problem> {
    let refusal = |error| Problem::invalid(format!("`params` is a JSON array: {error}"));
    params.map_or(Ok(Vec::new()), |text| serde_json::from_str(&text).map_err(refusal))
}

pub async fn post(State(gateway): Shared, caller: Caller, headers: HeaderMap, body: Body) -> Result<Response, Problem> {
    let (question, _held) = gateway.json_held::<Question>(body, gateway.sql_limit(), r#"{"sql": "SELECT 1"}"#).await?;
    respond(&gateway, &caller, &headers, sql(question.sql, question.params.unwrap_or_default())?, question.read).await
}

pub async fn get(
    State(gateway): Shared,
    caller: Caller,
    headers: HeaderMap,
    Params(question): Params<InAddress>,
) -> Result<Response, Problem> {
    respond(&gateway, &caller, &headers, sql(question.sql, listed(question.params)?)?, question.read).await
}

pub async fn lookup(
    State(gateway): Shared,
    caller: Caller,
    headers: HeaderMap,
    Named(view): Named,
    Params(Reading { read }): Params<Reading>,
    Params(mut keys): Params<Vec<(String, String)>>,
) -> Result<Response, Problem> {
    // A column of that name is still reachable, as `READ`.
    keys.retain(|(name, _)| name != "read");
    respond(&gateway, &caller, &headers, Ask::Lookup { view, keys }, read).await
}

pub async fn latest(
    State(gateway): Shared,
    caller: Caller,
    headers: HeaderMap,
    Named(stream): Named,
    Params(Looking { limit, condition, read }): Params<Looking>,
) -> Result<Response, Problem> {
    let stream = stream.to_ascii_lowercase();
    let limit = limit.unwrap_or(50);
    if limit > MAX_LATEST {
        return Err(Problem::invalid(format!("`limit` is at most {MAX_LATEST}")));
    }
    // The condition is SQL from someone who may send any query, so it needs no quoting.
    let condition = condition.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| "true".into());
    let clauses = format!("WHERE ({condition}\n) LIMIT {limit}");
    respond(&gateway, &caller, &headers, Ask::Latest { stream, clauses }, read.or(Some("strong".into()))).await
}

pub async fn predict(
    State(gateway): Shared,
    caller: Caller,
    Named(model): Named,
    body: Body,
) -> Result<Response, Problem> {
    let (Examples { rows, read }, _held) = gateway.json_held(body, EXAMPLES_LIMIT, r#"{"rows": [{"x": 1}]}"#).await?;
    respond(&gateway, &caller, &HeaderMap::new(), Ask::Predict { model, rows }, read).await
}

pub async fn answer(
    gateway: &Arc<Gateway>,
    caller: &Caller,
    ask: Ask,
    read: Option<&str>,
    format: Format,
) -> Result<Rendered, Problem> {
    let own = Arc::clone(gateway);
    let name = caller.name.clone();
    gateway.ask(ask, caller.level(read)?, move |answer| render(answer, format, own.results.buffer(&name, true))).await
}

async fn respond(
    gateway: &Arc<Gateway>,
    caller: &Caller,
    headers: &HeaderMap,
    ask: Ask,
    read: Option<String>,
) -> Result<Response, Problem> {
    let format =
        if matches!(ask, Ask::Predict { .. }) { Format::Json("predictions") } else { Format::accepted(headers) };
    let Rendered { body, etag, coverage } = answer(gateway, caller, ask, read.as_deref(), format).await?;
    let covered = [
        ("brackish-generation", coverage.generation.to_string()),
        ("brackish-position", coverage.position),
        ("brackish-as-of", coverage.as_of),
    ];
    let body = match body {
        Unread::Memory(bytes) => Body::from(bytes).into_response(),
        file => ([(CONTENT_LENGTH, file.size())], Body::from_stream(file.into_chunks())).into_response(),
    };
    let content = Conditions::of(headers).answer(etag, ([(CONTENT_TYPE, format.content_type())], body));
    Ok((covered, [(VARY, "Accept")], content).into_response())
}
