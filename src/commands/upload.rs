//! Sending a file to a server.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use brackish_error::{Code, Context, Error, Result};
use brackish_gateway::http::{IDEMPOTENCY_KEY, Written};
use brackish_ingest::input::{self, Format, Input};
use brackish_runtime::blocking;
use brackish_schemas::decode::Decoder;
use brackish_schemas::sql::parse;
use brackish_schemas::{SourceFile, Tz};
use brackish_stores::storage::nonce;
use futures::TryStreamExt;
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Body, Method};
use serde_json::Value;

use crate::client::Client;

const CHUNK_BYTES: usize = 256 << 10;
/// All tries have one key, so the server writes the file once.
const RETRY_DELAYS: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];

pub async fn upload(client: &Client, stream: &str, mut input: Input, keep_bad: bool) -> Result<Written> {
    let mut file = tempfile::tempfile_in(&input.scratch).context("cannot spool the input")?;
    let name = input.name.clone();
    let encoding = input.encoding;
    let mut format = input.format;
    let layout = input.layout.clone();
    let (head, rest) = input::peek(input.bytes, 5)?;
    input.bytes = rest;
    // A small file of these kinds can unpack to any size, so the server takes text alone.
    let decoder = match Format::of_binary(&head) {
        Some(_) => Some(declared(client, stream).await?),
        None => None,
    };
    format = decoder.as_ref().map(|_| Format::JsonLines).or(format);
    let spool = move || {
        match decoder {
            None => drop(std::io::copy(&mut input.bytes, &mut file)?),
            Some(decoder) => {
                let mut lines = std::io::BufWriter::new(&file);
                let mut write = |record: &[u8]| lines.write_all(record).and_then(|()| lines.write_all(b"\n"));
                input::read(input, &decoder, |chunk| Ok(chunk.values.iter().flatten().try_for_each(&mut write)?))?;
                lines.flush()?;
            }
        }
        Ok((file.stream_position()?, Arc::new(file)))
    };
    let (size, file) = blocking(spool).await?;

    let mut query = vec![("name", name.as_str()), ("keep_bad", if keep_bad { "true" } else { "false" })];
    query.extend(
        format
            .map(|format| ("format", format.name()))
            .into_iter()
            .chain(encoding.map(|found| ("encoding", found.name()))),
    );
    query.extend(layout.records.as_deref().map(|path| ("records", path)));
    query.extend((layout.header == Some(false)).then_some(("header", "false")));
    let key = nonce();
    let mut delays = RETRY_DELAYS.into_iter();
    loop {
        let request = client.request(Method::POST, &["streams", stream, "events"], &query);
        let request = request.header(CONTENT_LENGTH, size).header(IDEMPOTENCY_KEY, &key);
        match (client.read(request.body(body_of(&file))).await, delays.next()) {
            (Err(error), Some(delay)) if error.is(Code::Transient) => {
                tracing::warn!("{error:#}; trying again in {delay:?}");
                tokio::time::sleep(delay).await;
            }
            (outcome, _) => return outcome,
        }
    }
}

/// It reads at a position of its own, since a try that failed may not have stopped reading yet.
fn body_of(file: &Arc<File>) -> Body {
    let next = |(file, position): (Arc<File>, u64)| {
        blocking(move || {
            let mut chunk = vec![0; CHUNK_BYTES];
            let length = file.read_at(&mut chunk, position)?;
            chunk.truncate(length);
            Ok((length > 0).then_some((chunk, (file, position + length as u64))))
        })
    };
    Body::wrap_stream(futures::stream::try_unfold((Arc::clone(file), 0), next).map_err(Error::boxed))
}

/// The stream's columns decide how a stored time is written.
async fn declared(client: &Client, stream: &str) -> Result<Decoder> {
    let definition: Value = client.get(&["definitions", stream]).await?;
    let text = definition["sql"].as_str().unwrap_or_default().to_owned();
    let found = parse(&[SourceFile { path: String::new(), text }]).0.streams.into_values().next();
    Ok(Decoder::new(&found.with_context(|| format!("`{stream}` is not a stream"))?.columns, Tz::UTC))
}
