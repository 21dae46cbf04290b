//! `POST /v1/sql`, `GET /v1/views/NAME` and `POST /v1/models/NAME/predict`

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::json::writer::JsonArray;
use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use brackish_infra::BATCH_ROWS;
use brackish_schemas::sql::MAX_SQL_BYTES;
use brackish_schemas::type_name;
use datafusion::common::ScalarValue;
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Problem, Server, read_body};
use crate::output::{in_utc, json_writer};
use crate::{Answer, Ask, Level, Refusal};

const MAX_PREDICT_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    sql: String,
    params: Option<Vec<Value>>,
    read: Option<String>,
}

pub async fn sql(State(server): State<Arc<Server>>, body: Body) -> Result<Response, Problem> {
    let body = read_body(body, 2 * MAX_SQL_BYTES, "a query's limit").await?;
    let refusal = |error| Problem::invalid(format!(r#"expected JSON such as {{"sql": "SELECT 1"}}: {error}"#));
    let Request { sql, params, read } = serde_json::from_slice(&body).map_err(refusal)?;
    let parameters = params.unwrap_or_default().into_iter().map(parameter).collect::<Result<_, _>>()?;
    respond(&server, Ask::Sql { text: sql, parameters }, read).await
}

fn parameter(value: Value) -> Result<ScalarValue, Problem> {
    Ok(match value {
        Value::Null => ScalarValue::Null,
        Value::Bool(value) => value.into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), ScalarValue::from),
        Value::String(text) => text.into(),
        _ => return Err(Problem::invalid("a parameter is a string, a number, a boolean or null")),
    })
}

pub async fn lookup(
    State(server): State<Arc<Server>>,
    view: Result<Path<String>, PathRejection>,
    keys: Result<Query<Vec<(String, String)>>, QueryRejection>,
) -> Result<Response, Problem> {
    let (Path(view), Query(mut keys)) = (view?, keys?);
    // A column of that name is still reachable, as `READ`.
    let read = keys.extract_if(.., |(name, _)| name == "read").last().map(|(_, level)| level);
    respond(&server, Ask::Lookup { view, keys }, read).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rows {
    rows: Vec<Map<String, Value>>,
    read: Option<String>,
}

pub async fn predict(
    State(server): State<Arc<Server>>,
    model: Result<Path<String>, PathRejection>,
    body: Body,
) -> Result<Response, Problem> {
    let (Path(model), body) = (model?, read_body(body, MAX_PREDICT_BYTES, "a prediction's limit").await?);
    let refusal = |error| Problem::invalid(format!(r#"expected JSON such as {{"rows": [{{"x": 1}}]}}: {error}"#));
    let Rows { rows, read } = serde_json::from_slice(&body).map_err(refusal)?;
    respond(&server, Ask::Predict { model, rows }, read).await
}

async fn respond(server: &Server, ask: Ask, read: Option<String>) -> Result<Response, Problem> {
    let level = read
        .map_or(Ok(Level::Live), |level| level.parse())
        .map_err(|cause| Problem::invalid(format!("read: {cause}")))?;
    let unavailable = |detail: String| Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail);
    let _turn =
        server.queries.try_acquire().map_err(|_| unavailable("too many queries are under way; try again".into()))?;
    let member = if matches!(ask, Ask::Predict { .. }) { "predictions" } else { "rows" };
    let work = async { render(server.serving.answer(ask, &level).await?, member, server.limits.result_size).await };
    let time = server.limits.query_time;
    let too_slow = |_| unavailable(format!("no answer at this read level within the limit `query_time` of {time:?}"));
    let body = tokio::time::timeout(time, work).await.map_err(too_slow)??;
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

/// The whole body is made before any is sent, so that a failure halfway is an error and not a short answer.
async fn render(mut answer: Answer, member: &str, limit: usize) -> Result<Vec<u8>, Refusal> {
    let unwritable =
        |error: &dyn std::fmt::Display| Refusal::Failed(format!("the result cannot be written as JSON: {error}"));
    let schema = in_utc(&RecordBatch::new_empty(answer.rows.schema())).map_err(|error| unwritable(&error))?.schema();
    let columns =
        schema.fields().iter().map(|field| json!({"name": field.name(), "type": type_name(field.data_type())}));
    let mut rows =
        json_writer::<_, JsonArray>(format!(r#"{{"columns":{},"{member}":"#, Value::from_iter(columns)).into_bytes());
    while let Some(batch) = answer.rows.try_next().await.map_err(|error| Refusal::of_running(&error))? {
        for first in (0..batch.num_rows()).step_by(BATCH_ROWS) {
            let batch = in_utc(&batch.slice(first, BATCH_ROWS.min(batch.num_rows() - first)))
                .map_err(|error| unwritable(&error))?;
            rows.write(&batch).map_err(|error| unwritable(&error))?;
            if rows.get_ref().len() > limit {
                let advice = "narrow the query, or export it with `brackish sql`";
                return Err(Refusal::Failed(format!(
                    "the result is larger than the limit `result_size` of {limit} bytes; {advice}"
                )));
            }
            tokio::task::coop::consume_budget().await;
        }
    }
    rows.finish().map_err(|error| unwritable(&error))?;
    let (number, position, as_of) = (answer.generation.manifest.number, answer.position, answer.as_of);
    let mut body = rows.into_inner();
    body.extend(format!(r#","generation":{number},"position":"{position}","as_of":"{as_of}"}}"#).bytes());
    Ok(body)
}
