//! Writing input to a stream, whole or not at all.
//!
//! All input is read, checked and spooled first. Only then does the log's transaction begin, so a slow or bad input
//! blocks no other writer.

mod avro;
mod backfill;
mod routing;

use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use brackish_compute::StreamPlan;
use brackish_error::{Code, Context, OrCode, Result, bail, ensure, err};
use brackish_runtime::{BATCH_BYTES, now};
use brackish_schemas::decode::{Entries, Footprint};
use brackish_schemas::{Encoding, Envelope, Format, MAX_RECORD_BYTES, Offset, Part, Position, Records, Stream};
use brackish_stores::Feed;
use brackish_stores::log::{Batch, Batches, Claim, Once, Topic, WriteKey, batch};
use tempfile::SpooledTempFile;

pub use avro::AvroEncoder;
pub use backfill::Backfill;

use crate::input::{self, Input};
use routing::{Router, Routes};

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

/// What a write's records go in under.
enum Author<'a> {
    Anyone,
    Keyed(&'a WriteKey),
    /// With its cursor.
    Source(&'a dyn Claim, Vec<u8>),
}

/// Where one [`Batch`] is in the spool's file: its values, then its keys, and then its metadata.
struct Spooled {
    partition: i32,
    count: usize,
    values: Range<u64>,
    keys_end: u64,
    end: u64,
}

impl Spooled {
    fn load(&self, file: &mut SpooledTempFile) -> Result<Batch> {
        let mut values = vec![0; (self.end - self.values.start) as usize];
        file.seek(SeekFrom::Start(self.values.start))?;
        file.read_exact(&mut values)?;
        let metadata = values.split_off((self.keys_end - self.values.start) as usize);
        let keys = values.split_off((self.values.end - self.values.start) as usize);
        Ok(Batch { partition: self.partition, count: self.count, values, keys, metadata, cursor: None })
    }
}

pub struct Spool {
    stream: Arc<StreamPlan>,
    feed: Arc<Feed>,
    /// A backfill has none.
    topic: Option<Topic>,
    avro: Option<AvroEncoder>,
    /// The topic is someone else's, whose consumers expect its format.
    is_theirs: bool,
    keep_bad: bool,
    /// How many of the first partitions the records go to.
    partitions: usize,
    /// See [`Router::turn`].
    turn: usize,
    file: SpooledTempFile,
    batches: Vec<Spooled>,
    receipt: Receipt,
}

impl Spool {
    pub async fn new(stream: &Arc<StreamPlan>, feed: Arc<Feed>, scratch: &Path, keep_bad: bool) -> Result<Self> {
        let definition = &stream.definition;
        let Some(topic) = feed.writable(definition).await? else {
            bail!(
                Forbidden,
                "Brackish did not create the topic `{}`, or was told not to write to it; to allow that, give the stream \
                 `writable = true`",
                definition.topic
            );
        };
        let avro = match definition.format {
            Format::AvroConfluent => Some(AvroEncoder::for_stream(definition, feed.registry()).await?),
            _ => None,
        };
        let is_theirs = !feed.state().await?.is_ours;
        let partitions = topic.ends.len();
        Ok(Self {
            topic: Some(topic),
            partitions,
            avro,
            is_theirs,
            ..Self::without_log(stream, feed, scratch, keep_bad)
        })
    }

    fn without_log(stream: &Arc<StreamPlan>, feed: Arc<Feed>, scratch: &Path, keep_bad: bool) -> Self {
        let turn = uuid::Uuid::new_v4().as_fields().0 as usize;
        let file = tempfile::spooled_tempfile_in(IN_MEMORY_BYTES, scratch);
        Self {
            stream: Arc::clone(stream),
            feed,
            topic: Default::default(),
            avro: Default::default(),
            is_theirs: Default::default(),
            keep_bad,
            partitions: stream.definition.partitions as usize,
            turn,
            file,
            batches: Default::default(),
            receipt: Default::default(),
        }
    }

    /// Writes to the first partition alone, so that the events' places are in the order of the input.
    pub fn in_order(self) -> Self {
        Self { partitions: 1, ..self }
    }

    /// Reads all of `input`, on this thread and one more. Fails with the code `BadRows` if single rows
    /// could be set aside instead.
    pub fn read(mut self, input: Input) -> Result<Self> {
        let stream = Arc::clone(&self.stream);
        let mut absences = input::Absences::new(&input, &stream.definition.columns);
        let notes = input::read(input, stream.decoder.for_input(), |chunk| -> Result<()> {
            let entries = self.decode(Records::unplaced(chunk.values.clone(), chunk.encodings.clone(), None, now()))?;
            absences.note(&entries.decoded);
            if !self.keep_bad {
                chunk.refuse_bad(&entries.decoded)?;
            }
            self.add_entries(entries)
        })?;
        self.receipt.warnings.extend(notes.into_iter().chain(absences.warning()?));
        Ok(self)
    }

    /// Takes [`Records::unplaced`] as they are, bad ones too. Each event of a message becomes a record, so that it can go
    /// to the partition of its copies.
    pub fn add(&mut self, records: &Records) -> Result<()> {
        let longest = records.values.iter().flatten().map(<[u8]>::len).max().unwrap_or(0);
        ensure!(
            longest <= MAX_RECORD_BYTES,
            RecordLimit,
            "a record is longer than the limit of {MAX_RECORD_BYTES} bytes"
        );
        let footprint = Footprint::of(&self.stream.definition);
        let mut first = 0;
        while first < records.len() {
            let end = first + footprint.fitting(records, first, records.len(), BATCH_BYTES).max(1);
            let entries = self.decode(records.range(Offset(first as i64), Offset(end as i64)))?;
            self.add_entries(entries)?;
            first = end;
        }
        Ok(())
    }

    /// Fails if some of the records cannot be written in the form that the topic's readers expect.
    fn decode(&self, records: Records) -> Result<Entries> {
        let Stream { name, format, columns, envelope, .. } = &self.stream.definition;
        let has = |wanted: &[Encoding]| records.encodings.iter().any(|encoding| wanted.contains(encoding));
        let has_parts = columns.iter().any(|column| matches!(column.part, Part::Key | Part::WholeKey | Part::Header));
        let refuse = |what: &str| {
            Err(err!(Invalid, "Brackish cannot write {what}, which `{name}` has; use --backfill, or another producer"))
        };
        let format = match format {
            Format::AvroConfluent if self.avro.is_some() && has_parts && has(&[Encoding::Json, Encoding::Cells]) => {
                return refuse("Avro with columns in its key or headers");
            }
            Format::AvroConfluent if self.avro.is_some() && *envelope == Some(Envelope::Debezium) => {
                return refuse("Debezium's events in Avro");
            }
            Format::Protobuf | Format::ProtobufConfluent
                if self.is_theirs && has(&[Encoding::Json, Encoding::Cells, Encoding::Converted]) =>
            {
                return refuse("Protobuf to another's topic");
            }
            // What is JSON here is written as Avro, and what is Avro already passes as it is.
            Format::AvroConfluent => Format::Json,
            other => *other,
        };
        Ok(self.stream.decode(records, format, &Default::default()))
    }

    fn add_entries(&mut self, Entries { mut records, decoded, .. }: Entries) -> Result<()> {
        self.receipt.bad += decoded.bad.len() as u64;
        if let Some(avro) = &self.avro {
            avro.convert(&self.stream.definition, &mut records, &decoded)?;
        }
        self.turn += 1;
        let router = Router {
            stream: &self.stream,
            partitions: self.partitions,
            is_kafka: self.topic.is_some() && !self.feed.is_embedded(),
            turn: self.turn,
        };
        let routes = router.route(&records, &decoded)?;
        self.spool(&records, routes).context("cannot spool the input").or_code(Code::Transient)
    }

    fn spool(&mut self, records: &Records, Routes { rows, keys }: Routes) -> Result<()> {
        for (partition, rows) in (0..).zip(rows).filter(|(_, rows)| !rows.is_empty()) {
            let start = self.batches.last().map_or(0, |last| last.end);
            let values = rows.iter().map(|row| (records.encodings[*row], records.value(*row).unwrap_or_default()));
            self.file.write_all(&batch::encode(values))?;
            let values = start..self.file.stream_position()?;
            if !keys.is_empty() {
                self.file.write_all(&batch::encode(keys.iter().map(|key| (Encoding::Declared, key.as_bytes()))))?;
            }
            let keys_end = self.file.stream_position()?;
            if records.metadata.is_some() {
                self.file.write_all(&batch::encode_metadata(records, &rows)?)?;
            }
            let end = self.file.stream_position()?;
            self.batches.push(Spooled { partition, count: rows.len(), values, keys_end, end });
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

    #[tracing::instrument(name = "write", level = "debug", skip_all, fields(stream = self.feed.stream, records = self.receipt.accepted))]
    async fn append(self, mut author: Author<'_>) -> Result<Receipt> {
        let Self { feed, topic, mut file, batches, mut receipt, .. } = self;
        let Some((topic, bytes)) = topic.zip(batches.last().map(|last| last.end)) else { return Ok(receipt) };
        let mut cursor = if let Author::Source(_, cursor) = &mut author { Some(std::mem::take(cursor)) } else { None };
        let load = move |batch: Spooled| {
            Ok(Batch { cursor: cursor.take_if(|_| batch.end == bytes), ..batch.load(&mut file)? })
        };
        let batches = Batches { bytes, batches: Box::new(batches.into_iter().map(load)) };
        let log = feed.log();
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
