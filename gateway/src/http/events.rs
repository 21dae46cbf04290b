//! `POST /v1/streams/NAME/events`

use std::collections::BTreeSet;
use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use brackish_error::{Code, Result, err};
use brackish_ingest::Spool;
use brackish_ingest::input::{self, Format, Input, Layout};
use brackish_runtime::blocking;
use brackish_stores::Feed;
use brackish_stores::log::WriteKey;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Shared;
use super::request::{Named, Params, read};
use crate::access::Caller;
use crate::{Gateway, Problem};

pub const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
const MAX_KEY_BYTES: usize = 255;
const SHORT_BYTES: usize = 256 << 10;
/// Reading this much takes less time than handing it to another thread.
const TINY_BYTES: usize = 2 << 10;
const UNPACKING_WAIT: Duration = Duration::from_secs(5);
const WATCH_EVERY: Duration = Duration::from_secs(1);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// Set bad rows aside, instead of refusing the request.
    #[serde(default)]
    keep_bad: bool,
    /// The file's name, for messages, and for its format if nothing else tells that.
    name: Option<String>,
    /// `csv`, `tsv`, `json` or `jsonl`.
    format: Option<String>,
    encoding: Option<String>,
    /// False for CSV whose cells are in the declared order, with no header.
    header: Option<bool>,
    /// The path of the records in a JSON document, such as `data.items`.
    records: Option<String>,
}

/// As for a write.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct Reading {
    name: Option<String>,
    format: Option<String>,
    encoding: Option<String>,
    header: Option<bool>,
    records: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Written {
    pub accepted: u64,
    /// How many of the accepted records are bad, and so are set aside.
    pub set_aside: u64,
    pub position: String,
    pub warnings: Vec<String>,
    /// An earlier request with this `Idempotency-Key` wrote the records, and this one wrote nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
}

impl Reading {
    pub fn input(self, gateway: &Gateway, headers: &HeaderMap, body: Bytes) -> Result<Input, Problem> {
        let content_type =
            headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase();
        let mut parts = content_type.split(';').map(str::trim);
        let by_type = match parts.next() {
            Some("application/json") => Some(Format::Json),
            Some("application/x-ndjson" | "application/jsonl" | "application/x-jsonlines") => Some(Format::JsonLines),
            Some("text/csv") => Some(Format::Csv),
            Some("text/tab-separated-values") => Some(Format::Tsv),
            _ => None,
        };
        let format = self
            .format
            .map(|name| name.parse())
            .transpose()
            .map_err(|cause| Problem::invalid(format!("format: {cause}")))?;
        let label = self.encoding.as_deref().or(parts.find_map(|part| part.strip_prefix("charset=")));
        Ok(Input {
            format: format.or(by_type),
            encoding: label
                .map(|label| input::encoding(label.trim_matches('"')))
                .transpose()
                .map_err(Problem::invalid)?,
            layout: Layout { header: self.header, records: self.records },
            is_short: body.len() <= SHORT_BYTES,
            text_limit: Some(gateway.limits.body_size.0),
            ..Input::new(
                self.name.unwrap_or_else(|| "the request".into()),
                Cursor::new(body),
                &gateway.node.stores.scratch,
            )
        })
    }
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>, Problem> {
    let Some(key) = headers.get(IDEMPOTENCY_KEY) else { return Ok(None) };
    let key = key.to_str().ok().filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
    let refusal =
        || Problem::invalid(format!("an {IDEMPOTENCY_KEY} has 1 to {MAX_KEY_BYTES} printable ASCII characters"));
    key.ok_or_else(refusal).map(Some)
}

pub async fn write(
    State(gateway): Shared,
    caller: Caller,
    Named(stream): Named,
    Params(Options { keep_bad, name, format, encoding, header, records }): Params<Options>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Written>, Problem> {
    caller.check_writes(&stream)?;
    let node = &gateway.node;
    let program = gateway.node.programs.current().await?;
    let stream = program.stream(&stream)?;
    if gateway.backlogs.0.read().contains(&stream.definition.name) {
        let limit = gateway.limits.write_backlog;
        let detail =
            format!("more than the limit `write_backlog` of {limit} records wait to be archived; nothing was written");
        return Err(Problem::new(Code::Backlog, detail).retry_after(5));
    }
    let key = idempotency_key(&headers)?;
    let (body, _held) = read(&gateway.writes, body, gateway.data_limit()).await?;
    // No account's name has a space, so none can use up another's keys.
    let key = key.map(|key| WriteKey::new(format!("{} {key}", caller.name), &body));
    let is_compressed = input::is_compressed(&body);
    let turn = match is_compressed {
        true => tokio::time::timeout(UNPACKING_WAIT, Arc::clone(&gateway.unpacking).acquire_owned())
            .await
            .map_err(|_| Problem::busy("too many compressed writes are under way; nothing was written"))?
            .ok(),
        false => None,
    };
    let is_tiny = !is_compressed && body.len() <= TINY_BYTES;
    let input = Reading { name, format, encoding, header, records }.input(&gateway, &headers, body)?;

    let spool = Spool::new(stream, node.stores.feed(&stream.definition)?, &node.stores.scratch, keep_bad);
    let written = async {
        let spool = spool.await?;
        let read = move || {
            let _turn = turn;
            spool.read(input)
        };
        let spool = if is_tiny { read()? } else { blocking(read).await? };
        match &key {
            Some(key) => spool.commit_once(key).await,
            None => spool.commit().await,
        }
    };
    let receipt = written.await.map_err(|error| match error.code() {
        Code::BadRows => {
            err!(BadRows, "{error}\nNothing was written. With ?keep_bad=true, bad rows are set aside instead.")
        }
        _ => error,
    })?;
    Ok(Json(Written {
        accepted: receipt.accepted,
        set_aside: receipt.bad,
        position: receipt.position.to_string(),
        warnings: receipt.warnings,
        repeated: receipt.is_repeat,
    }))
}

/// The streams whose archive is too far behind for them to take more.
#[derive(Default)]
pub struct Backlogs(RwLock<BTreeSet<String>>);

/// Runs until it is dropped.
pub(crate) async fn watch_backlogs(gateway: &Gateway) {
    loop {
        let program = gateway.node.programs.current().await;
        for (name, stream) in program.iter().flat_map(|program| &program.streams) {
            let Ok(feed) = gateway.node.stores.feed(&stream.definition) else { continue };
            // If the log cannot tell, a write fails by itself, with a better message.
            match is_backlogged(&feed, gateway.limits.write_backlog).await {
                Ok(true) => gateway.backlogs.0.write().insert(name.clone()),
                _ => gateway.backlogs.0.write().remove(name),
            };
        }
        tokio::time::sleep(WATCH_EVERY).await;
    }
}

async fn is_backlogged(feed: &Feed, limit: u64) -> Result<bool> {
    let reach = feed.ends().await?.offsets;
    if reach.ahead_of(&feed.archive.last_seen().position) <= limit {
        return Ok(false);
    }
    Ok(reach.ahead_of(&feed.archive.contents().await.unwrap_or_else(|_| feed.archive.last_seen()).position) > limit)
}
