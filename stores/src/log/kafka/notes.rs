//! A short text that is committed with a transaction, as the metadata of a group's offset in a topic's first partition.
//! The brokers keep it for `offsets.retention.minutes`.

use std::sync::Arc;

use brackish_error::{Context as _, Result};
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::Producer;

use super::client::{Clients, Context, TIMEOUT};
use super::writer::Kafka;

/// Every method waits for the brokers.
pub struct Notes(Arc<BaseConsumer<Context>>);

impl Notes {
    pub fn of_group(clients: &Clients, group: &str) -> Result<Self> {
        let own = [("group.id", group), ("enable.auto.commit", "false"), ("isolation.level", "read_committed")];
        clients.create(&own).map(Self)
    }

    /// Of the last transaction that had one.
    pub fn last(&self, topic: &str) -> Result<Option<String>> {
        let mut asked = TopicPartitionList::new();
        asked.add_partition(topic, 0);
        let answered = self.0.committed_offsets(asked, 3 * TIMEOUT)?;
        let answer = answered.elements().pop().context("the brokers gave no offset")?;
        answer.error()?;
        Ok(matches!(answer.offset(), rdkafka::Offset::Offset(_)).then(|| answer.metadata().to_owned()))
    }

    /// To the producer's open transaction.
    pub fn add(&self, producer: &Kafka, topic: &str, note: String) -> Result<()> {
        let mut offsets = TopicPartitionList::new();
        let mut offset = offsets.add_partition(topic, 0);
        offset.set_offset(rdkafka::Offset::Offset(0))?;
        offset.set_metadata(note);
        let group = self.0.group_metadata().context("the consumer has no group")?;
        Ok(producer.send_offsets_to_transaction(&offsets, &group, 2 * TIMEOUT)?)
    }
}
