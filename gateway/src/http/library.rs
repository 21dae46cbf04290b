//! `/v1/queries`

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::ETAG;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use super::Shared;
use super::conditions::Conditions;
use super::request::{BodyLimit, Named};
use crate::Problem;
use crate::access::Caller;
use crate::saved::{MAX_BYTES, Saved, missing};

#[derive(Serialize, ToSchema)]
pub struct Queries {
    queries: Vec<Saved>,
}

pub async fn list(State(gateway): Shared, caller: Caller) -> Result<Json<Queries>, Problem> {
    Ok(Json(Queries { queries: gateway.saved.all(&caller).await?.into_values().collect() }))
}

pub async fn get(
    State(gateway): Shared,
    caller: Caller,
    Named(name): Named,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let saved = gateway.saved.all(&caller).await?.remove(&name).ok_or_else(|| missing(&name))?;
    Ok(Conditions::of(&headers).answer(saved.etag.clone(), Json(saved)))
}

pub async fn put(
    State(gateway): Shared,
    caller: Caller,
    Named(name): Named,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse, Problem> {
    let saving = gateway.json(body, BodyLimit(MAX_BYTES, "a saved query's limit"), r#"{"sql": "SELECT 1"}"#).await?;
    let (saved, is_new) = gateway.saved.put(&caller, &name, saving, &Conditions::of(&headers)).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, [(ETAG, saved.etag.clone())], Json(saved)))
}

pub async fn delete(
    State(gateway): Shared,
    caller: Caller,
    Named(name): Named,
    headers: HeaderMap,
) -> Result<StatusCode, Problem> {
    gateway.saved.remove(&caller, &name, &Conditions::of(&headers)).await.map(|()| StatusCode::NO_CONTENT)
}
