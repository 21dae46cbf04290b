//! Reading one partition by offset. No offset is ever committed: a chain's end, or the archive's, is the offset.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use arrow::array::{BinaryBuilder, ListBuilder, StringBuilder, StructBuilder};
use async_trait::async_trait;
use brackish_schemas::{Encoding, Envelopes, Offset, Partition, Records, header_field};
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Headers, OwnedMessage};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{Message, TopicPartitionList};

use super::ENCODING_HEADER;
use super::client::{Clients, Context, TIMEOUT};
use crate::log::{Cursor, Topic};
use crate::{BATCH_ROWS, blocking};

const READ_BYTES: usize = 4 << 20;
const POLL: Duration = Duration::from_millis(10);
/// After this long with no message, the partition is fetched afresh to learn whether the rest is a gap.
const QUIET: Duration = Duration::from_secs(1);
const MAX_IDLE: usize = 16;
/// The last millisecond of the year 9999. Producers can give a record any timestamp.
const MAX_MILLIS: i64 = 253_402_300_799_999;

/// Consumers with no partition. Making and closing one is slow, and each generation needs new cursors. Each is
/// used again only for the topic of this id, since it would mistake one that was made again under the same name.
pub type Pool = Mutex<Vec<(String, BaseConsumer<Context>)>>;

struct Reader {
    consumer: BaseConsumer<Context>,
    /// The offset that the consumer goes on from, once it is assigned.
    next: Option<Offset>,
    /// A message that turned out to be past the last range.
    ahead: Option<OwnedMessage>,
}

pub struct KafkaCursor {
    clients: Arc<Clients>,
    idle: Arc<Pool>,
    topic: Topic,
    partition: Partition,
    reader: Option<Reader>,
}

impl KafkaCursor {
    pub fn new(clients: &Arc<Clients>, idle: &Arc<Pool>, topic: &Topic, partition: Partition) -> Self {
        Self { clients: Arc::clone(clients), idle: Arc::clone(idle), topic: topic.clone(), partition, reader: None }
    }
}

#[async_trait]
impl Cursor for KafkaCursor {
    async fn read(&mut self, range: Range<Offset>) -> Result<Option<Records>> {
        let (clients, topic, partition) = (Arc::clone(&self.clients), self.topic.name.clone(), self.partition);
        let idle = || {
            let (_, consumer) = self.idle.lock().extract_if(.., |(id, _)| *id == self.topic.id).next()?;
            Some(Reader { consumer, next: None, ahead: None })
        };
        let reader = self.reader.take().or_else(idle);
        let read = blocking(move || {
            let mut reader = reader.map_or_else(|| Reader::new(&clients), Ok)?;
            let records = reader.read(&topic, partition, range).map_err(|error| clients.explain(error))?;
            Ok((reader, records))
        });
        let (reader, records) = read.await?;
        self.reader = Some(reader);
        Ok(records)
    }
}

impl Drop for KafkaCursor {
    fn drop(&mut self) {
        let (Some(Reader { consumer, .. }), idle) = (self.reader.take(), Arc::clone(&self.idle)) else { return };
        // Both of these wait for the consumer's own threads.
        let id = self.topic.id.clone();
        std::thread::spawn(move || {
            if consumer.unassign().is_ok() {
                let mut idle = idle.lock();
                let oldest = (idle.len() >= MAX_IDLE).then(|| idle.remove(0));
                idle.push((id, consumer));
                drop((idle, oldest));
            }
        });
    }
}

impl Reader {
    fn new(clients: &Clients) -> Result<Self> {
        // Assigning needs a group's name, though the group is never joined.
        let group = format!("{}-reader", clients.settings.group_id_prefix);
        let consumer = clients.create(&[
            ("group.id", &group),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "error"),
            ("isolation.level", "read_committed"),
            ("enable.partition.eof", "true"),
            ("fetch.wait.max.ms", "200"),
        ])?;
        Ok(Self { consumer, next: None, ahead: None })
    }

    fn assign(&mut self, topic: &str, partition: Partition, offset: Offset) -> Result<()> {
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_offset(topic, partition.index, rdkafka::Offset::Offset(offset.0))?;
        self.ahead = None;
        Ok(self.consumer.assign(&assignment)?)
    }

    /// Offsets have gaps, so a range is complete when the consumer is past it, and not after some count of records.
    fn read(&mut self, topic: &str, partition: Partition, range: Range<Offset>) -> Result<Option<Records>> {
        // An end-of-partition notice proves that the range is complete only if its fetch began after the range was known.
        let mut is_fresh = self.next.take() != Some(range.start);
        if is_fresh {
            self.assign(topic, partition, range.start)?;
        }
        let (mut gathered, mut reached, mut last_news) = (Gathered::new(), range.start, Instant::now());
        // Returns false for a message past the range, which shows that the rest of the range is a gap.
        let take = |reached: &mut Offset, offset: i64| {
            *reached = Offset(offset + 1).clamp(*reached, range.end);
            offset < range.end.0
        };
        if let Some(message) = self.ahead.take() {
            if take(&mut reached, message.offset()) { gathered.add(&message) } else { self.ahead = Some(message) }
        }
        while reached < range.end && !gathered.is_full() {
            match self.consumer.poll(POLL) {
                Some(Ok(message)) if take(&mut reached, message.offset()) => gathered.add(&message),
                Some(Ok(message)) => self.ahead = Some(message.detach()),
                Some(Err(KafkaError::PartitionEOF(_)))
                    if is_fresh && self.has_fetched_to(topic, partition, range.end) =>
                {
                    reached = range.end
                }
                Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) => {
                    return Ok((reached > range.start).then(|| gathered.finish(partition, range.start..reached)));
                }
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(error.into()),
                // The library would go on after a batch that it cannot read, and so lose its records.
                Some(Err(error)) if is_unreadable(&error) => {
                    anyhow::bail!("cannot read `{topic}` at {partition}, offset {reached}: {error}")
                }
                // Transaction markers move the position, and deliver nothing. Until a new assignment has delivered
                // something, though, the position is still that of the last one.
                _ => {
                    let position =
                        self.consumer.position()?.find_partition(topic, partition.index).map(|found| found.offset());
                    if let Some(rdkafka::Offset::Offset(position)) =
                        position.filter(|_| !is_fresh || reached > range.start)
                    {
                        reached = Offset(position).clamp(reached, range.end);
                    }
                    if reached > range.start {
                        break;
                    }
                    anyhow::ensure!(
                        last_news.elapsed() < 2 * TIMEOUT,
                        "`{topic}` gave no records at {partition}, offset {reached}"
                    );
                    if !is_fresh && last_news.elapsed() > QUIET {
                        self.assign(topic, partition, reached)?;
                        (is_fresh, last_news) = (true, Instant::now());
                    }
                }
            }
        }
        self.next = Some(reached);
        Ok(Some(gathered.finish(partition, range.start..reached)))
    }

    /// A new leader can briefly report an earlier end than the old one did.
    fn has_fetched_to(&self, topic: &str, partition: Partition, wanted: Offset) -> bool {
        super::native::fetched_end(self.consumer.client(), topic, partition.index).is_some_and(|end| end >= wanted.0)
    }
}

fn is_unreadable(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{BadCompression, BadMessage, InvalidMessage, NotImplemented, TopicAuthorizationFailed};
    matches!(
        error.rdkafka_error_code(),
        Some(BadCompression | BadMessage | InvalidMessage | NotImplemented | TopicAuthorizationFailed)
    )
}

struct Gathered {
    offsets: Vec<i64>,
    timestamps: Vec<i64>,
    encodings: Vec<Encoding>,
    keys: BinaryBuilder,
    headers: ListBuilder<StructBuilder>,
    values: BinaryBuilder,
    bytes: usize,
}

impl Gathered {
    fn new() -> Self {
        let (item, fields) = header_field();
        let headers = ListBuilder::new(StructBuilder::from_fields(fields, 0)).with_field(item);
        let (offsets, timestamps, encodings, keys, values) = Default::default();
        Self { offsets, timestamps, encodings, keys, headers, values, bytes: 0 }
    }

    fn is_full(&self) -> bool {
        self.offsets.len() >= BATCH_ROWS || self.bytes >= READ_BYTES
    }

    fn add(&mut self, message: &impl Message) {
        let mut encoding = Encoding::Declared;
        let pairs = self.headers.values();
        for header in message.headers().into_iter().flat_map(Headers::iter) {
            if header.key == ENCODING_HEADER {
                encoding = header
                    .value
                    .and_then(|name| Encoding::from_name(std::str::from_utf8(name).ok()?))
                    .unwrap_or(encoding);
            }
            pairs.field_builder::<StringBuilder>(0).into_iter().for_each(|keys| keys.append_value(header.key));
            pairs.field_builder::<BinaryBuilder>(1).into_iter().for_each(|values| values.append_option(header.value));
            pairs.append(true);
            self.bytes += header.key.len() + header.value.map_or(0, <[u8]>::len);
        }
        self.headers.append(message.headers().is_some());
        self.offsets.push(message.offset());
        self.timestamps.push(message.timestamp().to_millis().unwrap_or(0).clamp(0, MAX_MILLIS) * 1_000);
        self.encodings.push(encoding);
        self.keys.append_option(message.key());
        self.values.append_option(message.payload());
        self.bytes += message.key().map_or(0, <[u8]>::len) + message.payload().map_or(0, <[u8]>::len);
    }

    fn finish(mut self, partition: Partition, range: Range<Offset>) -> Records {
        Records {
            partition,
            start: range.start,
            end: range.end,
            offsets: self.offsets.into(),
            timestamps: self.timestamps.into(),
            encodings: self.encodings,
            values: self.values.finish(),
            envelopes: Some(Envelopes { keys: self.keys.finish(), headers: self.headers.finish() }),
        }
    }
}
