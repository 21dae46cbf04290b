//! Asking the brokers where a topic's partitions start and end.

use std::sync::Arc;
use std::time::Duration;

use brackish_error::{Result, err};
use brackish_schemas::{Offset, StartFrom, Time};
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::client::{Clients, Context, TIMEOUT};
use super::native;
use crate::log::Topic;

/// Every method waits for the brokers.
pub struct OffsetClient {
    pub clients: Arc<Clients>,
    /// These read no records, and each is told the offsets of its own isolation level.
    committed: Arc<BaseConsumer<Context>>,
    uncommitted: Arc<BaseConsumer<Context>>,
}

impl OffsetClient {
    pub fn new(clients: &Arc<Clients>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            committed: clients.create(&[("isolation.level", "read_committed")])?,
            uncommitted: clients.create(&[("isolation.level", "read_uncommitted")])?,
            clients: Arc::clone(clients),
        }))
    }

    /// Adds to a failure what the consumers have heard of its cause.
    fn explained<T>(&self, requests: impl FnOnce() -> Result<T>) -> Result<T> {
        let answer = requests();
        // With no time to wait, a poll serves one event only.
        let wait = if answer.is_ok() { Duration::ZERO } else { Duration::from_millis(50) };
        for consumer in [&self.committed, &self.uncommitted] {
            _ = (0..100).all(|_| consumer.poll(wait).is_some());
        }
        answer.map_err(|error| self.clients.explain(error))
    }

    pub fn describe(&self, name: String) -> Result<Option<Topic>> {
        self.explained(|| {
            let Some((id, count)) = native::describe_topic(self.committed.client(), &name, TIMEOUT)? else {
                return Ok(None);
            };
            let written = bounds(&self.uncommitted, &name, count, rdkafka::Offset::End)?;
            let ends = bounds(&self.committed, &name, count, rdkafka::Offset::End)?;
            Ok(Some(Topic { name, id, ends, written }))
        })
    }

    /// How many are alive.
    pub fn brokers(&self, topic: &str) -> Result<usize> {
        self.explained(|| Ok(self.committed.fetch_metadata(Some(topic), TIMEOUT)?.brokers().len()))
    }

    /// Whether no transaction is open before these offsets.
    pub fn is_readable(&self, topic: &str, wanted: &[(i32, Offset)]) -> Result<bool> {
        let partitions: Vec<i32> = wanted.iter().map(|(partition, _)| *partition).collect();
        let ends = self.explained(|| list_offsets(&self.committed, topic, &partitions, rdkafka::Offset::End))?;
        Ok(ends.into_iter().zip(wanted).all(|(end, (_, wanted))| end >= Some(*wanted)))
    }

    pub fn starts(&self, Topic { name, ends, .. }: Topic, from: StartFrom) -> Result<Vec<Offset>> {
        self.explained(|| match from {
            StartFrom::Earliest => bounds(&self.committed, &name, ends.len(), rdkafka::Offset::Beginning),
            StartFrom::Latest => Ok(ends),
            StartFrom::Time(time) => firsts_since(&self.committed, &name, ends, time),
        })
    }

    /// A partition whose first open transaction began before `time`, by the records' timestamps.
    pub fn open_since(&self, Topic { name, ends, written, .. }: Topic, time: Time) -> Result<Option<(i32, Offset)>> {
        let firsts = self.explained(|| firsts_since(&self.uncommitted, &name, written, time))?;
        Ok((0..).zip(ends).zip(firsts).find(|((_, end), first)| end < first).map(|(open, _)| open))
    }
}

/// Each partition's answer to one ListOffsets question.
fn list_offsets(
    consumer: &BaseConsumer<Context>,
    topic: &str,
    partitions: &[i32],
    at: rdkafka::Offset,
) -> Result<Vec<Option<Offset>>> {
    let mut asked = TopicPartitionList::new();
    partitions.iter().try_for_each(|partition| asked.add_partition_offset(topic, *partition, at))?;
    // The client does not look again by itself for partitions that it has not heard of.
    let mut answered = consumer.offsets_for_times(asked.clone(), TIMEOUT)?;
    if answered.elements().iter().any(|answer| answer.error().is_err()) {
        consumer.fetch_metadata(Some(topic), TIMEOUT)?;
        answered = consumer.offsets_for_times(asked, TIMEOUT)?;
    }
    let offset = |partition: &i32| {
        let answer = answered.find_partition(topic, *partition);
        let answer = answer.ok_or_else(|| err!(Transient, "partition {partition} did not answer"))?;
        answer.error()?;
        Ok(if let rdkafka::Offset::Offset(offset) = answer.offset() { Some(Offset(offset)) } else { None })
    };
    partitions.iter().map(offset).collect()
}

fn bounds(consumer: &BaseConsumer<Context>, topic: &str, count: usize, at: rdkafka::Offset) -> Result<Vec<Offset>> {
    let partitions = Vec::from_iter(0..count as i32);
    let bounds: Option<_> = list_offsets(consumer, topic, &partitions, at)?.into_iter().collect();
    bounds.ok_or_else(|| err!(Transient, "a partition of `{topic}` has no leader"))
}

/// The first record of each partition that is stamped `time` or later, or else its end.
fn firsts_since(consumer: &BaseConsumer<Context>, topic: &str, ends: Vec<Offset>, time: Time) -> Result<Vec<Offset>> {
    let partitions = Vec::from_iter(0..ends.len() as i32);
    let firsts = list_offsets(consumer, topic, &partitions, rdkafka::Offset::Offset(time.0.max(0) / 1_000))?;
    Ok(firsts.into_iter().zip(ends).map(|(first, end)| first.unwrap_or(end).min(end)).collect())
}
