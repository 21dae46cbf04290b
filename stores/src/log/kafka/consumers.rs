//! The consumers that cursors read through. Each has its own threads and connections, so their number is bounded.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use brackish_error::Result;
use brackish_schemas::Offset;
use parking_lot::Mutex;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::client::{Clients, Context};
use super::native::Fetched;
use crate::log::Topic;

/// Up to this many partitions get a consumer each, since an idle one delays the fetches of those that share with it.
/// There are more consumers only while more cursors than this read one partition.
const UNSHARED: usize = 24;

pub struct Consumers {
    pub clients: Arc<Clients>,
    slots: Mutex<Vec<Slot>>,
}

struct Slot {
    consumer: Arc<BaseConsumer<Context>>,
    /// The id of each topic that it has read. It would mistake one that was made again under the same name.
    topic_ids: HashMap<String, String>,
    partitions: HashSet<(String, i32)>,
}

impl Slot {
    fn can_read(&self, topic: &Topic, partition: i32) -> bool {
        self.topic_ids.get(&topic.name).is_none_or(|id| *id == topic.id)
            && !self.partitions.contains(&(topic.name.clone(), partition))
    }
}

impl Consumers {
    pub fn new(clients: &Arc<Clients>) -> Arc<Self> {
        Arc::new(Self { clients: Arc::clone(clients), slots: Mutex::default() })
    }

    /// Starts to fetch a partition. This waits for the consumer's own threads.
    pub fn assign(self: &Arc<Self>, topic: &Topic, partition: i32, offset: Offset) -> Result<Assignment> {
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_offset(&topic.name, partition, rdkafka::Offset::Offset(offset.0))?;
        let consumer = self.reserve(topic, partition)?;
        let fetched = Fetched::divert(&consumer, &topic.name, partition).inspect_err(|_| self.retire(&consumer))?;
        consumer.incremental_assign(&partitions).inspect_err(|_| self.retire(&consumer))?;
        Ok(Assignment { fetched, consumer, partitions, pool: Arc::clone(self) })
    }

    fn reserve(&self, topic: &Topic, partition: i32) -> Result<Arc<BaseConsumer<Context>>> {
        let mut slots = self.slots.lock();
        let able = (0..slots.len()).filter(|index| slots[*index].can_read(topic, partition));
        let least_busy = able.min_by_key(|index| slots[*index].partitions.len());
        let index = match least_busy.filter(|index| slots[*index].partitions.is_empty() || slots.len() >= UNSHARED) {
            Some(index) => index,
            None => {
                let consumer = self.create()?;
                slots.push(Slot { consumer, topic_ids: HashMap::new(), partitions: HashSet::new() });
                slots.len() - 1
            }
        };
        let slot = &mut slots[index];
        slot.topic_ids.insert(topic.name.clone(), topic.id.clone());
        slot.partitions.insert((topic.name.clone(), partition));
        Ok(Arc::clone(&slot.consumer))
    }

    fn create(&self) -> Result<Arc<BaseConsumer<Context>>> {
        // Assigning needs a group's name, though the group is never joined.
        let group = format!("{}-reader", self.clients.settings.group_id_prefix);
        self.clients.create(&[
            ("group.id", &group),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "error"),
            ("isolation.level", "read_committed"),
            ("enable.partition.eof", "true"),
            ("check.crcs", "true"),
            ("fetch.wait.max.ms", "200"),
        ])
    }

    /// It gets no more partitions, and is closed with the last that it has.
    fn retire(&self, consumer: &Arc<BaseConsumer<Context>>) {
        self.slots.lock().retain(|slot| !Arc::ptr_eq(&slot.consumer, consumer));
    }

    fn release(&self, consumer: &Arc<BaseConsumer<Context>>, partitions: &TopicPartitionList) {
        let mut slots = self.slots.lock();
        let Some(index) = slots.iter().position(|slot| Arc::ptr_eq(&slot.consumer, consumer)) else { return };
        for released in partitions.elements() {
            slots[index].partitions.remove(&(released.topic().to_owned(), released.partition()));
        }
        if slots[index].partitions.is_empty() && slots.len() > UNSHARED {
            slots.remove(index);
        }
    }
}

/// One partition that is being fetched. Dropping it waits for the consumer's own threads.
pub struct Assignment {
    pub fetched: Fetched,
    pub consumer: Arc<BaseConsumer<Context>>,
    partitions: TopicPartitionList,
    pool: Arc<Consumers>,
}

impl Assignment {
    /// After a failure, which may be the consumer's own.
    pub fn retire_consumer(&self) {
        self.pool.retire(&self.consumer);
    }
}

impl Drop for Assignment {
    fn drop(&mut self) {
        if self.consumer.incremental_unassign(&self.partitions).is_err() {
            return self.retire_consumer();
        }
        // What was fetched is out of date now, and is freed by asking for it.
        while self.fetched.peek(Duration::ZERO).is_some() {
            self.fetched.pop();
        }
        self.pool.release(&self.consumer, &self.partitions);
    }
}
