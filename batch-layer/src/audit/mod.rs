//! Computing views a second way: by plain queries over the raw records, with none of the layers' state.
//!
//! `verify` compares that with what is served, and a dry run compares it under two sets of definitions.

mod plain;
pub mod preview;
pub mod verify;

use anyhow::Result;
use brackish_infra::{Stopped, Stores};
use brackish_schemas::{Offsets, Stream};

/// How far a stream's records reach now. They end with the archive if the log is not the stream's.
async fn reach(stores: &Stores, stream: &Stream) -> Result<Offsets> {
    if stores.catalog.stream_state(&stream.name).await?.is_none() {
        return Ok(Offsets::default());
    }
    let feed = stores.feed(stream)?;
    let mut reach = feed.archive.contents().await?.position.clone();
    match feed.ends().await {
        Err(error) if error.is::<Stopped>() => {}
        ends => reach.advance_all(&ends?.offsets),
    }
    Ok(reach)
}
