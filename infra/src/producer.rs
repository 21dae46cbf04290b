//! Writing input to a stream, whole or not at all.
//!
//! All input is read, checked and spooled first. Only then does the log's transaction begin, so a slow or bad input
//! blocks no other writer.

use std::io::{Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::Array;
use brackish_compute::{StreamPlan, partition_hashes};
use brackish_schemas::Position;
use tempfile::SpooledTempFile;

use crate::Feed;
use crate::input::{self, Chunk, Input};
use crate::log::{Batch, batch};

/// Input up to this size, compressed, is spooled in memory.
const IN_MEMORY_BYTES: usize = 4 << 20;

#[derive(Debug, Default)]
pub struct Receipt {
    /// The records that were written, with the bad ones among them.
    pub accepted: u64,
    pub bad: u64,
    pub position: Position,
    pub warnings: Vec<String>,
}

pub struct Spool {
    stream: Arc<StreamPlan>,
    feed: Arc<Feed>,
    keep_bad: bool,
    partitions: usize,
    /// Without a dedup key, chunks go round the partitions.
    turn: usize,
    file: SpooledTempFile,
    /// The partition, count of records and size of each batch in the file.
    batches: Vec<(i32, usize, usize)>,
    receipt: Receipt,
}

impl Spool {
    pub async fn new(stream: &Arc<StreamPlan>, feed: Arc<Feed>, scratch: &Path, keep_bad: bool) -> Result<Self> {
        Ok(Self {
            stream: Arc::clone(stream),
            partitions: feed.width().await?,
            feed,
            keep_bad,
            turn: uuid::Uuid::new_v4().as_bytes()[0].into(),
            file: tempfile::spooled_tempfile_in(IN_MEMORY_BYTES, scratch),
            batches: Vec::new(),
            receipt: Receipt::default(),
        })
    }

    /// Reads all of `input`, on this thread and one more. Fails with [`input::BadInput`] if it must be refused.
    pub fn read(mut self, input: Input) -> Result<Self> {
        let stream = Arc::clone(&self.stream);
        let mut absences = input::Absences::new(&input, &stream.decoder);
        let notes = input::read(input, &stream.decoder, |chunk| {
            let decoded = stream.decode(&chunk.values, &chunk.encodings);
            absences.note(&decoded);
            self.receipt.bad += decoded.bad.len() as u64;
            if !self.keep_bad {
                chunk.refuse_bad(&decoded)?;
            }
            let key: Vec<_> = stream.definition.dedup_key.iter().map(|column| &decoded.columns[*column]).collect();
            self.spool(&chunk, &partition_hashes(&key)?).context("cannot spool the input")
        })?;
        self.receipt.warnings.extend(notes.into_iter().chain(absences.warning()?));
        Ok(self)
    }

    fn spool(&mut self, chunk: &Chunk, hashes: &[u64]) -> Result<()> {
        let mut rows = vec![Vec::new(); self.partitions];
        self.turn += 1;
        for row in 0..chunk.values.len() {
            let choice = hashes.get(row).copied().unwrap_or(self.turn as u64);
            rows[(choice % self.partitions as u64) as usize].push(row);
        }
        for (partition, rows) in (0..).zip(rows).filter(|(_, rows)| !rows.is_empty()) {
            let bytes = batch::encode(rows.iter().map(|row| (chunk.encodings[*row], chunk.values.value(*row))));
            self.file.write_all(&bytes)?;
            self.batches.push((partition, rows.len(), bytes.len()));
            self.receipt.accepted += rows.len() as u64;
        }
        Ok(())
    }

    /// Returns once the records are durable.
    pub async fn commit(self) -> Result<Receipt> {
        let Self { feed, mut file, batches, mut receipt, .. } = self;
        if !batches.is_empty() {
            file.rewind()?;
            let batches = batches.into_iter().map(move |(partition, count, size)| {
                let mut bytes = vec![0; size];
                file.read_exact(&mut bytes)?;
                Ok(Batch { partition, count, bytes })
            });
            receipt.position.advance(&feed.stream, &feed.append(batches).await?);
        }
        Ok(receipt)
    }
}
