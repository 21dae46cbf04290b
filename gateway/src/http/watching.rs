//! Status, metrics, the probes and the history of recomputes.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use brackish_error::{Code, Error};
use brackish_operations::status::Status;
use brackish_serving::Level;
use serde::Serialize;
use utoipa::ToSchema;

use super::Shared;
use crate::Problem;

pub const OPEN_METRICS: &str = "application/openmetrics-text";

pub async fn status(State(gateway): Shared) -> Result<Json<Status>, Problem> {
    let _turn = gateway.lookups.try_acquire().map_err(|_| Problem::busy("the limit `queries` is reached"))?;
    Ok(Json(gateway.reporter.status().await?))
}

pub async fn metrics(gateway: Shared) -> Result<impl IntoResponse, Problem> {
    let text = gateway.metrics.render(&status(gateway.clone()).await?.0).map_err(Error::from)?;
    Ok(([(CONTENT_TYPE, format!("{OPEN_METRICS}; version=1.0.0; charset=utf-8"))], text))
}

/// Anyone may ask, so the cause goes to the log alone.
pub async fn ready(State(gateway): Shared) -> Result<&'static str, Problem> {
    match gateway.serving.program(&Level::Live).await {
        _ if gateway.stop.is_cancelled() => Err(Problem::new(Code::Transient, "it is stopping")),
        Ok(_) => Ok("ready\n"),
        Err(cause) => {
            tracing::debug!("not ready: {cause}");
            Err(Problem::new(Code::Transient, "it has no generation to answer from; see /v1/status"))
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Generations {
    /// Newest first.
    generations: Vec<Generation>,
}

#[derive(Serialize, ToSchema)]
struct Generation {
    number: u64,
    revision: u64,
    /// `incremental`, `full` or `replay`.
    mode: String,
    published: String,
    took_seconds: f64,
    events: u64,
    /// It can still be read.
    retained: bool,
}

pub async fn generations(State(gateway): Shared) -> Result<Json<Generations>, Problem> {
    let latest = gateway.node.stores.generations.latest().await?;
    let retained = gateway.node.stores.generations.numbers().await?;
    let generations = latest.iter().flat_map(|latest| latest.recomputes()).map(|run| Generation {
        number: run.number.0,
        revision: run.revision.0,
        published: run.published.to_string(),
        took_seconds: run.published.since(run.started).as_secs_f64(),
        events: run.events,
        retained: retained.contains(&run.number),
        mode: run.mode,
    });
    Ok(Json(Generations { generations: generations.collect() }))
}
