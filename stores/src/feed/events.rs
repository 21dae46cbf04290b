//! Reading a partition as events: its records, the schemas that they name, and then the stream's definition.

use std::sync::Arc;

use brackish_compute::{Sifted, Sifting, StreamPlan};
use brackish_error::Result;
use brackish_runtime::blocking;
use brackish_schemas::registered::Writers;
use brackish_schemas::{Offset, Records};

use super::{Feed, PartitionReader};

/// Duplicates are still among its events, since finding them takes a generation.
pub struct EventReader {
    reader: PartitionReader,
    stream: Arc<StreamPlan>,
}

/// Records with all that it takes to decode them. That needs no more I/O.
pub struct Fetched {
    pub records: Records,
    stream: Arc<StreamPlan>,
    writers: Writers,
}

impl Fetched {
    pub fn sift(self) -> Result<Sifting> {
        self.stream.sift(self.records, &self.writers)
    }
}

impl Feed {
    /// Fails if the schema registry is needed and does not answer.
    pub async fn with_schemas(&self, stream: &Arc<StreamPlan>, records: Records) -> Result<Fetched> {
        let writers = self.writers(&stream.definition, &records).await?;
        Ok(Fetched { records, stream: Arc::clone(stream), writers })
    }
}

impl PartitionReader {
    pub fn events(self, stream: &Arc<StreamPlan>) -> EventReader {
        EventReader { reader: self.for_decoding(&stream.definition), stream: Arc::clone(stream) }
    }
}

impl EventReader {
    pub fn position(&self) -> Offset {
        self.reader.position()
    }

    pub fn seek(&mut self, offset: Offset) {
        self.reader.seek(offset);
    }

    /// What the next range's records become, or `None` at `until`.
    pub async fn next(&mut self, until: Offset) -> Result<Option<Sifted>> {
        let Some(fetched) = self.fetch(until).await? else { return Ok(None) };
        blocking(move || fetched.sift()?.finish().map(Some)).await
    }

    /// The first half of [`Self::next`], for a caller that decodes on threads of its own.
    pub async fn fetch(&mut self, until: Offset) -> Result<Option<Fetched>> {
        let Some(records) = self.reader.next(until).await? else { return Ok(None) };
        self.reader.feed.with_schemas(&self.stream, records).await.map(Some)
    }
}
