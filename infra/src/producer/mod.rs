//! Writing input to a stream, whole or not at all.
//!
//! All input is read, checked and spooled first. Only then does the log's transaction begin, so a slow or bad input
//! blocks no other writer.

mod avro;
mod backfill;

use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, ensure};
use arrow::array::{Array, ArrayRef, BinaryArray};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use brackish_compute::StreamPlan;
use brackish_schemas::decode::Decoded;
use brackish_schemas::{Encoding, Format, MAX_RECORD_BYTES, Position, partition_hashes};
use tempfile::SpooledTempFile;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use avro::AvroEncoder;
pub use backfill::Backfill;

use crate::Feed;
use crate::input::{self, Input};
use crate::log::{Batch, Batches, Claim, Once, Topic, WriteKey, batch};

/// Input up to this size, compressed, is spooled in memory.
const IN_MEMORY_BYTES: usize = 4 << 20;

#[derive(Debug, Default)]
pub struct Receipt {
    /// The records that were written, with the bad ones among them.
    pub accepted: u64,
    pub bad: u64,
    pub position: Position,
    pub warnings: Vec<String>,
    /// An earlier try with the same key wrote them.
    pub is_repeat: bool,
}

/// The stream reads a topic that is someone else's.
#[derive(Debug, thiserror::Error)]
#[error(
    "Brackish did not create the topic `{0}`, or was told not to write to it; to allow that, give the stream `writable = true`"
)]
pub struct ReadOnly(String);

/// What a write's records go in under.
enum Author<'a> {
    Anyone,
    Keyed(&'a WriteKey),
    /// With its cursor.
    Source(&'a dyn Claim, Vec<u8>),
}

/// Where one [`Batch`] is in the spool's file: its values, and then its keys.
struct Spooled {
    partition: i32,
    count: usize,
    values: Range<u64>,
    end: u64,
}

impl Spooled {
    fn load(&self, file: &mut SpooledTempFile) -> Result<Batch> {
        let mut values = vec![0; (self.end - self.values.start) as usize];
        file.seek(SeekFrom::Start(self.values.start))?;
        file.read_exact(&mut values)?;
        let keys = values.split_off((self.values.end - self.values.start) as usize);
        Ok(Batch { partition: self.partition, count: self.count, values, keys, cursor: None })
    }
}

pub struct Spool {
    stream: Arc<StreamPlan>,
    feed: Arc<Feed>,
    /// A backfill has none.
    topic: Option<Topic>,
    avro: Option<AvroEncoder>,
    keep_bad: bool,
    /// Without a dedup key, chunks go round the partitions.
    turn: usize,
    file: SpooledTempFile,
    batches: Vec<Spooled>,
    receipt: Receipt,
}

impl Spool {
    pub async fn new(stream: &Arc<StreamPlan>, feed: Arc<Feed>, scratch: &Path, keep_bad: bool) -> Result<Self> {
        let definition = &stream.definition;
        let topic = feed.writable(definition).await?.ok_or_else(|| ReadOnly(definition.topic.clone()))?;
        let avro = match definition.format {
            Format::AvroConfluent => Some(AvroEncoder::for_stream(definition, feed.shared().registry.as_ref()).await?),
            Format::Json => None,
        };
        Ok(Self { topic: Some(topic), avro, ..Self::without_log(stream, feed, scratch, keep_bad) })
    }

    fn without_log(stream: &Arc<StreamPlan>, feed: Arc<Feed>, scratch: &Path, keep_bad: bool) -> Self {
        let (turn, file) =
            (uuid::Uuid::new_v4().as_fields().0 as usize, tempfile::spooled_tempfile_in(IN_MEMORY_BYTES, scratch));
        let (topic, avro, batches, receipt) = Default::default();
        Self { stream: Arc::clone(stream), feed, topic, avro, keep_bad, turn, file, batches, receipt }
    }

    /// Reads all of `input`, on this thread and one more. Fails with [`input::BadInput`] if it must be refused.
    pub fn read(mut self, input: Input) -> Result<Self> {
        let stream = Arc::clone(&self.stream);
        let mut absences = input::Absences::new(&input, &stream.decoder);
        let notes = input::read(input, &stream.decoder, |chunk| -> Result<()> {
            let decoded = stream.decode(&chunk.values, &chunk.encodings);
            absences.note(&decoded);
            if !self.keep_bad {
                chunk.refuse_bad(&decoded)?;
            }
            self.add_decoded(chunk.values, chunk.encodings, &decoded)
        })?;
        self.receipt.warnings.extend(notes.into_iter().chain(absences.warning()?));
        Ok(self)
    }

    /// Takes records as they are, bad ones too.
    pub fn add(&mut self, values: BinaryArray, encodings: Vec<Encoding>) -> Result<()> {
        let longest = values.iter().flatten().map(<[u8]>::len).max().unwrap_or(0);
        ensure!(longest <= MAX_RECORD_BYTES, "a record is longer than the limit of {MAX_RECORD_BYTES} bytes");
        let decoded = self.stream.decode(&values, &encodings);
        self.add_decoded(values, encodings, &decoded)
    }

    fn add_decoded(&mut self, mut values: BinaryArray, mut encodings: Vec<Encoding>, decoded: &Decoded) -> Result<()> {
        self.receipt.bad += decoded.bad.len() as u64;
        if let Some(avro) = &self.avro {
            values = avro.records(&values, &mut encodings, decoded)?;
        }
        let key: Vec<_> = self.stream.definition.dedup_key.iter().map(|column| &decoded.columns[*column]).collect();
        self.spool(&values, &encodings, &key).context("cannot spool the input")
    }

    fn spool(&mut self, values: &BinaryArray, encodings: &[Encoding], key: &[&ArrayRef]) -> Result<()> {
        let partitions =
            self.topic.as_ref().map_or(self.stream.definition.partitions as usize, |topic| topic.ends.len());
        let keeps_keys = self.topic.is_some() && !key.is_empty() && !self.feed.shared().log.is_embedded();
        let (keys, hashes) =
            if keeps_keys { (key_texts(key)?, Vec::new()) } else { (Vec::new(), partition_hashes(key)?) };
        let mut rows = vec![Vec::new(); partitions];
        // The learners of a model are averaged, which works only if each sees some of what is new.
        let spreads = !keeps_keys && self.stream.has_models.load(Ordering::Relaxed);
        self.turn += 1;
        for row in 0..values.len() {
            // Taking turns would give each partition one of the things that a poller reports in turn.
            let keyless =
                || if spreads { xxh3_64_with_seed(&row.to_le_bytes(), self.turn as u64) } else { self.turn as u64 };
            let choice = hashes.get(row).copied().unwrap_or_else(keyless);
            rows[(choice % partitions as u64) as usize].push(row);
        }
        for (partition, rows) in (0..).zip(rows).filter(|(_, rows)| !rows.is_empty()) {
            let start = self.batches.last().map_or(0, |last| last.end);
            self.file.write_all(&batch::encode(rows.iter().map(|row| (encodings[*row], values.value(*row)))))?;
            let values = start..self.file.stream_position()?;
            if keeps_keys {
                self.file.write_all(&batch::encode(keys.iter().map(|key| (Encoding::Declared, key.as_bytes()))))?;
            }
            self.batches.push(Spooled { partition, count: rows.len(), values, end: self.file.stream_position()? });
            self.receipt.accepted += rows.len() as u64;
        }
        Ok(())
    }

    /// Returns once the records are durable.
    pub async fn commit(self) -> Result<Receipt> {
        self.append(Author::Anyone).await
    }

    /// The same, but writes nothing if a write with this key has gone in.
    pub async fn commit_once(self, key: &WriteKey) -> Result<Receipt> {
        self.append(Author::Keyed(key)).await
    }

    /// The same for a source, whose `cursor` goes with the last record.
    pub async fn commit_claimed(self, claim: &dyn Claim, cursor: Vec<u8>) -> Result<Receipt> {
        self.append(Author::Source(claim, cursor)).await
    }

    async fn append(self, mut author: Author<'_>) -> Result<Receipt> {
        let Self { feed, topic, mut file, batches, mut receipt, .. } = self;
        let Some((topic, bytes)) = topic.zip(batches.last().map(|last| last.end)) else { return Ok(receipt) };
        let mut cursor = if let Author::Source(_, cursor) = &mut author { Some(std::mem::take(cursor)) } else { None };
        let load = move |batch: Spooled| {
            Ok(Batch { cursor: cursor.take_if(|_| batch.end == bytes), ..batch.load(&mut file)? })
        };
        let batches = Batches { bytes, batches: Box::new(batches.into_iter().map(load)) };
        let log = &feed.shared().log;
        let append = async {
            match author {
                Author::Anyone => log.append(&topic, batches).await,
                Author::Source(claim, _) => claim.append(batches).await,
                Author::Keyed(key) => match log.append_once(&topic, batches, key).await? {
                    Once::Written(ends) => Ok(ends),
                    Once::Repeated(ends) => {
                        receipt.is_repeat = true;
                        Ok(ends)
                    }
                },
            }
        };
        let ends = feed.announce(append).await?;
        receipt.position.advance(&feed.stream, &ends);
        Ok(receipt)
    }
}

/// A record's key is the values of the dedup key as text, joined by commas, so that other producers can do the same.
fn key_texts(key: &[&ArrayRef]) -> Result<Vec<String>> {
    let columns = key
        .iter()
        .map(|column| ArrayFormatter::try_new(column, &FormatOptions::new()))
        .collect::<Result<Vec<_>, _>>()?;
    let text = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join(",");
    Ok((0..key[0].len()).map(text).collect())
}
