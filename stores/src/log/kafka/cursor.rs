//! Reading one partition by offset. No offset is ever committed: a chain's end, or the archive's, is the offset.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use brackish_error::{Code, OrCode, Result, bail, ensure};
use brackish_runtime::blocking;
use brackish_schemas::{Offset, Partition, Records};
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode;

use super::client::TIMEOUT;
use super::consumers::{Assignment, Consumers};
use super::gathered::Gathered;
use crate::log::{Cursor, Topic};

const POLL: Duration = Duration::from_millis(10);

pub struct KafkaCursor {
    consumers: Arc<Consumers>,
    topic: Arc<Topic>,
    partition: Partition,
    reader: Option<Reader>,
}

struct Reader {
    assignment: Assignment,
    /// The offset that it goes on from.
    next: Offset,
    /// Until then, the consumer's position is still that of the partition's last assignment.
    has_delivered: bool,
}

impl KafkaCursor {
    pub fn new(consumers: &Arc<Consumers>, topic: &Topic, partition: Partition) -> Self {
        Self { consumers: Arc::clone(consumers), topic: Arc::new(topic.clone()), partition, reader: None }
    }
}

#[async_trait]
impl Cursor for KafkaCursor {
    async fn read(&mut self, range: Range<Offset>) -> Result<Option<Records>> {
        let consumers = Arc::clone(&self.consumers);
        let topic = Arc::clone(&self.topic);
        let partition = self.partition;
        let reader = self.reader.take();
        let read = move || {
            let mut reader = match reader.filter(|reader| reader.next == range.start) {
                Some(reader) => reader,
                None => {
                    let assignment = consumers.assign(&topic, partition.index, range.start).or_code(Code::Transient)?;
                    Reader { assignment, next: range.start, has_delivered: false }
                }
            };
            let (records, can_go_on) = reader.read(&topic.name, partition, range).map_err(|error| {
                reader.assignment.retire_consumer();
                consumers.clients.explain(error)
            })?;
            Ok((records, can_go_on.then_some(reader)))
        };
        let (records, reader) = blocking(read).await?;
        self.reader = reader;
        Ok(records)
    }
}

impl Drop for KafkaCursor {
    fn drop(&mut self) {
        if let Some((reader, runtime)) = self.reader.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn_blocking(move || drop(reader));
        }
    }
}

impl Reader {
    /// Offsets have gaps, so a range is complete when the consumer is past it, and not after some count of records.
    /// Also says whether the partition is still being fetched.
    fn read(&mut self, topic: &str, partition: Partition, range: Range<Offset>) -> Result<(Option<Records>, bool)> {
        let mut gathered = Gathered::new(&range);
        let mut wait = Duration::ZERO;
        let started = Instant::now();
        while self.next < range.end && !gathered.is_full() {
            let has_waited = !wait.is_zero();
            let Some(message) = self.assignment.fetched.peek(std::mem::take(&mut wait)) else {
                self.serve_events()?;
                self.next = self.position(topic, partition)?.clamp(self.next, range.end);
                if has_waited && self.next > range.start {
                    break;
                }
                let is_in_time = self.next > range.start || started.elapsed() < 2 * TIMEOUT;
                ensure!(is_in_time, Transient, "`{topic}` gave no records at {partition}, offset {}", self.next);
                wait = POLL;
                continue;
            };
            let offset = Offset(message.offset());
            // All before this has been delivered. For the end of the partition only the notice's own offset says so: a
            // broker that lags ends it early, although its high watermark is past the range.
            let reached = match message.error() {
                None => Offset(offset.0 + 1),
                Some(RDKafkaErrorCode::PartitionEOF) => offset,
                Some(RDKafkaErrorCode::AutoOffsetReset | RDKafkaErrorCode::LogTruncation) => {
                    let records = (self.next > range.start).then(|| gathered.finish(partition, range.start..self.next));
                    return Ok((records, false));
                }
                // The library would go on after a batch that it cannot read, and so lose its records.
                Some(error) if is_unreadable(error) => {
                    bail!(Transient, "cannot read `{topic}` at {partition}, offset {}: {error}", self.next)
                }
                Some(_) => {
                    self.assignment.fetched.pop();
                    continue;
                }
            };
            // One past the range shows that the rest of the range is a gap, and is kept for the next.
            if reached <= range.end {
                if message.error().is_none() {
                    gathered.add(message);
                    self.has_delivered = true;
                }
                self.assignment.fetched.pop();
            }
            self.next = reached.clamp(self.next, range.end);
        }
        self.serve_events()?;
        Ok((Some(gathered.finish(partition, range.start..self.next)), true))
    }

    /// Transaction markers move it, and deliver nothing.
    fn position(&self, topic: &str, partition: Partition) -> Result<Offset> {
        let positions = self.assignment.consumer.position()?;
        Ok(match positions.find_partition(topic, partition.index).map(|found| found.offset()) {
            Some(rdkafka::Offset::Offset(position)) if self.has_delivered => Offset(position),
            _ => self.next,
        })
    }

    /// Takes the news that is about the consumer, and not its partitions.
    fn serve_events(&self) -> Result<()> {
        match self.assignment.consumer.poll(Duration::ZERO) {
            Some(Ok(_)) => bail!("the consumer delivered a record out of turn"),
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => Err(error.into()),
            Some(Err(KafkaError::MessageConsumption(code))) if is_unreadable(code) => bail!(Transient, "{code}"),
            _ => Ok(()),
        }
    }
}

fn is_unreadable(error: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode::{BadCompression, BadMessage, InvalidMessage, NotImplemented, TopicAuthorizationFailed};
    matches!(error, BadCompression | BadMessage | InvalidMessage | NotImplemented | TopicAuthorizationFailed)
}
