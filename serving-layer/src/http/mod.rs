//! The HTTP interface.

mod control;
mod events;
mod guard;
mod problem;
mod queries;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Html;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router, middleware};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::Serving;
use crate::status::Status;
use problem::Problem;

/// How many queries run or wait at once.
const MAX_QUERIES: usize = 256;

#[derive(Clone, Copy)]
pub struct Limits {
    pub body_size: usize,
    pub result_size: usize,
    pub query_time: Duration,
}

struct Server {
    serving: Arc<Serving>,
    limits: Limits,
    queries: Semaphore,
    /// Shares of the memory for bodies that are being written.
    writes: Semaphore,
}

/// Serves until `stop`, and then finishes the requests that are under way. `page` is shown at `/`.
pub async fn serve(
    listener: TcpListener,
    serving: Arc<Serving>,
    limits: Limits,
    page: Option<&'static str>,
    stop: CancellationToken,
) -> Result<()> {
    let server =
        Server { serving, limits, queries: Semaphore::new(MAX_QUERIES), writes: Semaphore::new(events::SHARES) };
    let mut routes = Router::new()
        .route("/v1/streams/{name}/events", post(events::write))
        .route("/v1/sql", post(queries::sql))
        .route("/v1/views/{name}", get(queries::lookup))
        .route("/v1/models/{name}/predict", post(queries::predict))
        .route("/v1/status", get(status))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready));
    for kind in ["stream", "source", "sink"] {
        for (verb, paused) in [("pause", true), ("resume", false)] {
            routes = routes.route(&format!("/v1/{kind}s/{{name}}/{verb}"), control::route(kind, paused));
        }
    }
    if let Some(page) = page {
        routes = routes.route("/", get(async move || Html(page)));
    }
    let routes = routes
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such route; try /v1/status"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .layer(middleware::from_fn(guard::same_machine))
        .with_state(Arc::new(server));
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    Ok(axum::serve(listener, routes).with_graceful_shutdown(stop.cancelled_owned()).await?)
}

async fn status(State(server): State<Arc<Server>>) -> Result<Json<Status>, Problem> {
    Ok(Json(server.serving.status().await?))
}

async fn ready(State(server): State<Arc<Server>>) -> Result<&'static str, Problem> {
    server.serving.newest(&crate::Level::Live).await?;
    Ok("ready\n")
}

/// A client has this long to send its body.
const BODY_TIME: Duration = Duration::from_secs(60);

async fn read_body(body: axum::body::Body, limit: usize, limit_name: &str) -> Result<axum::body::Bytes, Problem> {
    let too_large = || {
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than {limit_name} of {limit} bytes"))
    };
    if axum::body::HttpBody::size_hint(&body).lower() > limit as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIME, axum::body::to_bytes(body, limit)).await {
        // The other cause is a client that has gone, and hears nothing.
        Ok(read) => read.map_err(|_| too_large()),
        Err(_) => {
            Err(Problem::new(StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {BODY_TIME:?}")))
        }
    }
}
