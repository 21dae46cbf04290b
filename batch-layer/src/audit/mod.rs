//! Computing views a second way: by plain queries over the raw records, with none of the layers' state.
//!
//! `verify` compares that with what is served, a dry run compares it under two sets of definitions, and `apply` tries
//! new definitions that way first.

pub(crate) mod compare;
pub(crate) mod plain;
pub mod preview;
pub(crate) mod trial;
pub mod verify;

use anyhow::Result;
use brackish_infra::Stores;
use brackish_schemas::{Offsets, Stream};

/// A stream that has not been applied yet has no records.
async fn reach(stores: &Stores, stream: &Stream) -> Result<Offsets> {
    if stores.catalog.stream_state(&stream.name).await?.is_none() {
        return Ok(Offsets::default());
    }
    stores.feed(stream)?.reach().await
}
