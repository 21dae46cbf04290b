//! How far a sink has come, as the catalog keeps it.

use brackish_error::Result;
use brackish_node::Node;
use brackish_schemas::sql::parse;
use brackish_schemas::{Offsets, Position};
use brackish_stores::Register;
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::storage::Storage;
use serde::{Deserialize, Serialize};

use super::Sink;
use crate::state;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SinkPosition {
    /// Random. It keeps this sink's transactions and files apart from those of another project.
    pub id: String,
    /// The revision whose query judges the next events.
    pub revision: RevisionNumber,
    pub stream: Option<String>,
    pub offsets: Offsets,
    /// Where a delivery that must be repeated exactly ends.
    pub pending: Option<Offsets>,
    pub deliveries: u64,
    pub rows: u64,
    #[serde(default)]
    pub checkpoint: Option<Checkpoint>,
    /// False for a sink of release 0.1.0, until its destination can tell the rows of its view from others.
    #[serde(default)]
    pub marks_its_rows: bool,
}

/// Where in a Kafka sink's topic the deliveries that are not counted yet would be.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub topic_id: String,
    pub from: Offsets,
}

impl SinkPosition {
    pub fn register(storage: &Storage, name: &str) -> Register<Self> {
        state::position(storage, "sinks", name)
    }

    /// A sink that has never run starts under the first revision that had it.
    pub async fn load(
        node: &Node,
        sink: &Sink,
        mut revision: RevisionNumber,
    ) -> Result<(Register<SinkPosition>, Self)> {
        let name = &sink.plan.name;
        let mut register = Self::register(&node.stores.storage, name);
        if let Some(progress) = register.read().await? {
            return Ok((register, progress));
        }
        while revision.0 > 1
            && parse(&node.stores.catalog.revision(RevisionNumber(revision.0 - 1)).await?.files)
                .0
                .sinks
                .contains_key(name)
        {
            revision.0 -= 1;
        }
        let first = node.programs.get(revision).await?;
        let stream = first.sinks.get(name).unwrap_or(&sink.plan).select().map(|select| select.fold.stream.clone());
        let offsets = match stream.as_ref().filter(|_| sink.starts_at_end) {
            Some(stream) => node.boundary(revision).await?.of(stream).clone(),
            None => Offsets::default(),
        };
        let id = brackish_stores::storage::nonce();
        let progress = Self {
            id,
            revision,
            stream,
            offsets,
            pending: None,
            deliveries: 0,
            rows: 0,
            checkpoint: None,
            marks_its_rows: true,
        };
        register.save(&progress).await?;
        Ok((register, progress))
    }

    pub fn writer(&self, name: &str) -> String {
        format!("sink-{name}-{}", self.id)
    }

    /// For a destination that keeps the position in the same transaction as the rows.
    pub fn note(&self) -> String {
        let mut position = Position::default();
        position.advance(self.stream.as_deref().unwrap_or_default(), &self.offsets);
        format!("{} {position}", self.rows)
    }

    /// Moves on to a note's position, and never back. Returns false if it is no note.
    pub fn catch_up(&mut self, note: &str) -> bool {
        let Some((rows, position)) = note.split_once(' ') else { return false };
        let (Ok(rows), Ok(position)) = (rows.parse::<u64>(), position.parse::<Position>()) else { return false };
        if let Some(stream) = &self.stream {
            self.offsets.advance_all(position.of(stream));
            self.rows = self.rows.max(rows);
        }
        true
    }
}
