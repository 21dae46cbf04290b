//! `POST /v1/streams/NAME/events`

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use brackish_infra::input::{self, BadInput, Format, Input};
use brackish_infra::{ReadOnly, Spool, blocking};
use serde::{Deserialize, Serialize};

use super::{Problem, Server, read_body};

/// A write takes one share for each 256 KiB of its body: 256 MiB, or 1,024 small writes, can be under way at once.
pub const SHARES: usize = 1_024;
const SHARE_BYTES: u64 = 256 << 10;
const SHARE_WAIT: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    #[serde(default)]
    keep_bad: bool,
}

#[derive(Serialize)]
pub struct Written {
    accepted: u64,
    /// How many of the accepted records are bad, and so are set aside.
    set_aside: u64,
    position: String,
    warnings: Vec<String>,
}

pub async fn write(
    State(server): State<Arc<Server>>,
    name: Result<Path<String>, PathRejection>,
    options: Result<Query<Options>, QueryRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Written>, Problem> {
    let (Path(name), Query(options), stores, limit) =
        (name?, options?, &server.serving.stores, server.limits.body_size);
    let program = stores.current_program().await?;
    let stream = program.stream(&name).map_err(|error| Problem::new(StatusCode::NOT_FOUND, error.to_string()))?;

    let size = body.size_hint().upper().unwrap_or(u64::MAX).min(limit as u64);
    let shares = server.writes.acquire_many(size.div_ceil(SHARE_BYTES).clamp(1, SHARES as u64) as u32);
    let busy = |_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too many writes are under way; send this one again");
    let _shares = tokio::time::timeout(SHARE_WAIT, shares).await.map_err(busy)?;
    let body = read_body(body, limit, "the limit `body_size`").await?;

    let mut input =
        Input { text_limit: Some(limit as u64), ..Input::new("the request", Cursor::new(body), &stores.scratch) };
    let content_type =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase();
    let mut parts = content_type.split(';').map(str::trim);
    input.format = match parts.next() {
        Some("application/json") => Some(Format::Json),
        Some("application/x-ndjson" | "application/jsonl" | "application/x-jsonlines") => Some(Format::JsonLines),
        Some("text/csv") => Some(Format::Csv),
        Some("text/tab-separated-values") => Some(Format::Tsv),
        _ => None,
    };
    let charset = parts.find_map(|part| part.strip_prefix("charset="));
    input.encoding =
        charset.map(|label| input::encoding(label.trim_matches('"'))).transpose().map_err(Problem::invalid)?;

    let spool = Spool::new(stream, stores.feed(&stream.definition)?, &stores.scratch, options.keep_bad);
    let written = async {
        let spool = spool.await?;
        blocking(move || spool.read(input)).await?.commit().await
    };
    let receipt = written.await.map_err(|error| match error.downcast::<BadInput>() {
        Ok(BadInput { message, is_row: true }) => Problem::invalid(format!(
            "{message}\nNothing was written. With ?keep_bad=true, bad rows are set aside instead."
        )),
        Ok(BadInput { message, .. }) => Problem::invalid(message),
        Err(error) if error.is::<ReadOnly>() => Problem::new(StatusCode::FORBIDDEN, error.to_string()),
        Err(error) => error.into(),
    })?;
    let position = receipt.position.to_string();
    Ok(Json(Written { accepted: receipt.accepted, set_aside: receipt.bad, position, warnings: receipt.warnings }))
}
