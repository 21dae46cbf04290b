//! Sending a file to a server.

use std::io::{Seek, Write};

use anyhow::{Context, Result};
use brackish_gateway::http::Written;
use brackish_infra::blocking;
use brackish_infra::input::{self, Format, Input};
use brackish_schemas::decode::Decoder;
use brackish_schemas::sql::parse;
use brackish_schemas::{SourceFile, Tz};
use reqwest::Method;
use reqwest::header::CONTENT_LENGTH;
use serde_json::Value;

use crate::client::Client;

pub async fn upload(client: &Client, stream: &str, mut input: Input, keep_bad: bool) -> Result<Written> {
    let mut file = tempfile::tempfile_in(&input.scratch).context("cannot spool the input")?;
    let (name, encoding, mut format) = (input.name.clone(), input.encoding, input.format);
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
        Ok((file.stream_position()?, file.rewind().map(|()| file)?))
    };
    let (size, file) = blocking(spool).await?;

    let mut query = vec![("name", name.as_str()), ("keep_bad", if keep_bad { "true" } else { "false" })];
    query.extend(
        format
            .map(|format| ("format", format.name()))
            .into_iter()
            .chain(encoding.map(|found| ("encoding", found.name()))),
    );
    let request = client.request(Method::POST, &["streams", stream, "events"], &query).header(CONTENT_LENGTH, size);
    client.read(request.body(tokio::fs::File::from_std(file))).await
}

/// The stream's columns decide how a stored time is written.
async fn declared(client: &Client, stream: &str) -> Result<Decoder> {
    let definition: Value = client.get(&["definitions", stream]).await?;
    let text = definition["sql"].as_str().unwrap_or_default().to_owned();
    let found = parse(&[SourceFile { path: String::new(), text }]).0.streams.into_values().next();
    Ok(Decoder::new(&found.with_context(|| format!("`{stream}` is not a stream"))?.columns, Tz::UTC))
}
