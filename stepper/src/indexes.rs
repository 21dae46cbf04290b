//! A stage's indexes as one job sees them: the runs that it reads, and the new ones that it writes.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use brackish_compute::{Hashed, Indexes, Slot, Stage};
use brackish_error::{Result, ensure};
use brackish_stores::generations::IndexRuns;
use brackish_stores::runs::{Run, Wanted};

use crate::Workspace;

/// The most that is read at once. A job's range has less, unless a single key is that large.
const MAX_READ_BYTES: u64 = 512 << 20;
/// A job may write this much, and `MAX_GROWTH` times what it has read. A join past that may have no end.
const FREE_BYTES: u64 = 1 << 30;
const MAX_GROWTH: u64 = 100;

pub struct StepIndexes<'a> {
    workspace: &'a Workspace,
    stage: &'a Stage,
    old: IndexRuns,
    new: IndexRuns,
    open: BTreeMap<Slot, Open>,
    read_bytes: AtomicU64,
    written_bytes: u64,
}

/// Changes that are in no run yet.
#[derive(Default)]
struct Open {
    parts: Vec<Hashed>,
    bytes: usize,
}

impl<'a> StepIndexes<'a> {
    pub fn new(workspace: &'a Workspace, stage: &'a Stage, old: IndexRuns) -> Self {
        Self {
            workspace,
            stage,
            old,
            new: IndexRuns::new(),
            open: BTreeMap::new(),
            read_bytes: 0.into(),
            written_bytes: 0,
        }
    }

    pub async fn read_runs(&self, runs: &[Run], schema: &SchemaRef, wanted: Wanted<'_>) -> Result<Hashed> {
        let bytes: u64 = runs.iter().map(|run| run.bytes_to_read(wanted)).sum();
        ensure!(bytes <= MAX_READ_BYTES, DataLimit, "the rows of one key take more than {MAX_READ_BYTES} bytes");
        let rows = self.workspace.reader.read(runs, schema, wanted).await?;
        self.read_bytes.fetch_add(rows.bytes() as u64, Ordering::Relaxed);
        Ok(rows)
    }

    /// Makes a run of the changes.
    pub async fn keep(&mut self, slot: Slot, changes: Hashed) -> Result<()> {
        let Workspace { program, lasting, passing, .. } = self.workspace;
        let writer = if slot == Slot::Output && !program.is_stored(&self.stage.id) { passing } else { lasting };
        if !changes.is_empty() {
            self.new.entry(slot).or_default().push(writer.write(&changes).await?);
        }
        Ok(())
    }

    async fn close(&mut self, slot: Slot) -> Result<()> {
        let parts = self.open.remove(&slot).unwrap_or_default().parts;
        let changes = Hashed::merge(&self.stage.schema_of(slot), &parts)?;
        drop(parts);
        self.keep(slot, changes).await
    }

    /// The new runs.
    pub async fn finish(mut self) -> Result<IndexRuns> {
        while let Some(slot) = self.open.keys().next().copied() {
            self.close(slot).await?;
        }
        Ok(self.new)
    }
}

#[async_trait]
impl Indexes for StepIndexes<'_> {
    async fn read(&self, slot: Slot, hashes: &[u64]) -> Result<Hashed> {
        let runs = self.old.get(&slot).map_or(&[][..], Vec::as_slice);
        self.read_runs(runs, &self.stage.schema_of(slot), Wanted::Listed(hashes)).await
    }

    async fn add(&mut self, slot: Slot, changes: Hashed) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let bytes = changes.bytes();
        self.written_bytes += bytes as u64;
        let limit = FREE_BYTES + MAX_GROWTH * *self.read_bytes.get_mut();
        ensure!(self.written_bytes <= limit, DataLimit, "it makes over {MAX_GROWTH} times as much as it takes in");
        let open = self.open.entry(slot).or_default();
        open.parts.push(changes);
        open.bytes += bytes;
        if open.bytes >= self.workspace.job_bytes() { self.close(slot).await } else { Ok(()) }
    }
}
