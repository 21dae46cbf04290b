//! Reading one partition by offset. No offset is ever committed: a chain's end, or the archive's, is the offset.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use brackish_schemas::{Offset, Partition, Records};
use parking_lot::Mutex;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode;

use super::client::{Clients, Context, TIMEOUT};
use super::gathered::Gathered;
use super::native::Fetched;
use crate::blocking;
use crate::log::{Cursor, Topic};

const POLL: Duration = Duration::from_millis(10);
/// After this long with no message, the partition is fetched afresh to learn whether the rest is a gap.
const QUIET: Duration = Duration::from_secs(1);
const MAX_IDLE: usize = 16;

/// Consumers with no partition. Making and closing one is slow, and each generation needs new cursors. Each is
/// used again only for the topic of this id, since it would mistake one that was made again under the same name.
pub type Pool = Mutex<Vec<(String, Arc<BaseConsumer<Context>>)>>;

struct Reader {
    consumer: Arc<BaseConsumer<Context>>,
    /// Once it is assigned: the offset that it goes on from, and what it has fetched from there.
    assigned: Option<(Offset, Fetched)>,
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
            Some(Reader { consumer, assigned: None })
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
        let (Some(Reader { consumer, assigned }), idle) = (self.reader.take(), Arc::clone(&self.idle)) else { return };
        // Both of these wait for the consumer's own threads.
        let id = self.topic.id.clone();
        std::thread::spawn(move || {
            if consumer.unassign().is_ok() {
                // What it had fetched is out of date now, and is freed by asking for it.
                assigned.into_iter().for_each(|(_, mut fetched)| _ = fetched.peek(Duration::ZERO));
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
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "error"),
            ("isolation.level", "read_committed"),
            ("enable.partition.eof", "true"),
            ("fetch.wait.max.ms", "200"),
        ])?;
        Ok(Self { consumer: Arc::new(consumer), assigned: None })
    }

    fn assign(&self, topic: &str, partition: Partition, offset: Offset) -> Result<Fetched> {
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_offset(topic, partition.index, rdkafka::Offset::Offset(offset.0))?;
        let fetched = Fetched::divert(&self.consumer, topic, partition.index)?;
        self.consumer.assign(&assignment)?;
        Ok(fetched)
    }

    /// Offsets have gaps, so a range is complete when the consumer is past it, and not after some count of records.
    fn read(&mut self, topic: &str, partition: Partition, range: Range<Offset>) -> Result<Option<Records>> {
        // An end-of-partition notice proves that the range is complete only if its fetch began after the range was known.
        let (mut fetched, mut is_fresh) = match self.assigned.take().filter(|(next, _)| *next == range.start) {
            Some((_, fetched)) => (fetched, false),
            None => (self.assign(topic, partition, range.start)?, true),
        };
        let (mut gathered, mut reached) = (Gathered::new(&range), range.start);
        let (mut wait, mut last_news) = (Duration::ZERO, Instant::now());
        while reached < range.end && !gathered.is_full() {
            let has_waited = !wait.is_zero();
            match fetched.peek(std::mem::take(&mut wait)).map(|message| message.error().map_or(Ok(message), Err)) {
                Some(Ok(message)) => {
                    reached = Offset(message.offset() + 1).clamp(reached, range.end);
                    // One past the range shows that the rest of the range is a gap, and is kept for the next.
                    if message.offset() < range.end.0 {
                        gathered.add(message);
                        fetched.pop();
                    }
                }
                Some(Err(RDKafkaErrorCode::AutoOffsetReset)) => {
                    let records = (reached > range.start).then(|| gathered.finish(partition, range.start..reached));
                    return Ok(records);
                }
                // The library would go on after a batch that it cannot read, and so lose its records.
                Some(Err(error)) if is_unreadable(error) => {
                    bail!("cannot read `{topic}` at {partition}, offset {reached}: {error}")
                }
                Some(Err(error)) => {
                    if error == RDKafkaErrorCode::PartitionEOF
                        && is_fresh
                        && self.has_fetched_to(topic, partition, range.end)
                    {
                        reached = range.end;
                    }
                    fetched.pop();
                }
                // Transaction markers move the position, and deliver nothing. Until a new assignment has delivered
                // something, though, the position is still that of the last one.
                None => {
                    self.serve_events()?;
                    let position =
                        self.consumer.position()?.find_partition(topic, partition.index).map(|found| found.offset());
                    if let Some(rdkafka::Offset::Offset(position)) =
                        position.filter(|_| !is_fresh || reached > range.start)
                    {
                        reached = Offset(position).clamp(reached, range.end);
                    }
                    if has_waited && reached > range.start {
                        break;
                    }
                    ensure!(
                        last_news.elapsed() < 2 * TIMEOUT,
                        "`{topic}` gave no records at {partition}, offset {reached}"
                    );
                    if !is_fresh && reached == range.start && last_news.elapsed() > QUIET {
                        (fetched, is_fresh, last_news) =
                            (self.assign(topic, partition, reached)?, true, Instant::now());
                    }
                    wait = POLL;
                }
            }
        }
        self.serve_events()?;
        self.assigned = Some((reached, fetched));
        Ok(Some(gathered.finish(partition, range.start..reached)))
    }

    /// Takes the news that is about the consumer, and not its partition.
    fn serve_events(&self) -> Result<()> {
        match self.consumer.poll(Duration::ZERO) {
            Some(Ok(_)) => bail!("the consumer delivered a record out of turn"),
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => Err(error.into()),
            Some(Err(KafkaError::MessageConsumption(code))) if is_unreadable(code) => bail!("{code}"),
            _ => Ok(()),
        }
    }

    /// A new leader can briefly report an earlier end than the old one did.
    fn has_fetched_to(&self, topic: &str, partition: Partition, wanted: Offset) -> bool {
        super::native::fetched_end(self.consumer.client(), topic, partition.index).is_some_and(|end| end >= wanted.0)
    }
}

fn is_unreadable(error: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode::{BadCompression, BadMessage, InvalidMessage, NotImplemented, TopicAuthorizationFailed};
    matches!(error, BadCompression | BadMessage | InvalidMessage | NotImplemented | TopicAuthorizationFailed)
}
