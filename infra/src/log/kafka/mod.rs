//! Kafka as the log.

mod client;
mod cursor;
mod gathered;
mod native;
mod share;
mod transactions;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use async_trait::async_trait;
use brackish_schemas::{Offset, Partition, StartFrom};
use rdkafka::TopicPartitionList;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::types::RDKafkaErrorCode;
use serde::Deserialize;

pub use transactions::{Outgoing, Transactions};

use super::{Batches, Claim, Cursor, Log, Share, Topic};
use crate::blocking;
use client::{Clients, Context, TIMEOUT};

/// The header in which our own records name their [`brackish_schemas::Encoding`].
const ENCODING_HEADER: &str = "brackish.encoding";

/// `[log.kafka]`. It has secrets, so it is not `Debug`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KafkaSettings {
    pub bootstrap_servers: String,
    #[serde(default = "default_prefix")]
    pub group_id_prefix: String,
    /// For the topics that Brackish creates. Without it the brokers choose.
    pub replication_factor: Option<u16>,
    /// Passed to librdkafka.
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
}

fn default_prefix() -> String {
    "brackish".into()
}

pub struct KafkaLog {
    clients: Arc<Clients>,
    /// These only ask for offsets, and each is told those of its own isolation level.
    committed: Arc<BaseConsumer<Context>>,
    uncommitted: Arc<BaseConsumer<Context>>,
    idle: Arc<cursor::Pool>,
    writer: writer::Writer,
}

impl KafkaLog {
    /// Does not wait for a connection.
    pub fn new(settings: &KafkaSettings) -> Result<Self> {
        native::keep_openssl_at_exit();
        let clients = Clients::new(settings)?;
        Ok(Self {
            committed: Arc::new(clients.create(&[("isolation.level", "read_committed")])?),
            uncommitted: Arc::new(clients.create(&[("isolation.level", "read_uncommitted")])?),
            idle: Arc::default(),
            writer: writer::Writer::new(&clients),
            clients,
        })
    }

    /// Runs requests on the two consumers, adding to a failure what they have heard of its cause.
    async fn ask<T: Send + 'static>(
        &self,
        requests: impl FnOnce(&BaseConsumer<Context>, &BaseConsumer<Context>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (clients, consumers) = (Arc::clone(&self.clients), [&self.committed, &self.uncommitted].map(Arc::clone));
        blocking(move || {
            let answer = requests(&consumers[0], &consumers[1]);
            // With no time to wait, a poll serves one event only.
            let wait = if answer.is_ok() { Duration::ZERO } else { Duration::from_millis(50) };
            consumers.iter().for_each(|consumer| _ = (0..100).all(|_| consumer.poll(wait).is_some()));
            answer.map_err(|error| clients.explain(error))
        })
        .await
    }

    /// Makes a topic for a sink, unless it is there.
    pub async fn create(&self, name: &str, partitions: u32, is_compacted: bool) -> Result<()> {
        match self.describe(name).await? {
            Some(_) => Ok(()),
            None => self.set_up(name, partitions, if is_compacted { "compact" } else { "delete" }).await,
        }
    }

    pub async fn transactions(&self, name: &str) -> Result<Arc<Transactions>> {
        Transactions::start(&self.clients, name).await
    }

    async fn set_up(&self, name: &str, partitions: u32, cleanup: &str) -> Result<()> {
        let started = Instant::now();
        let mut seen = self.describe(name).await?;
        loop {
            match &seen {
                Some(topic) if topic.ends.len() >= partitions as usize => return Ok(()),
                _ if started.elapsed() > 6 * TIMEOUT => {
                    bail!("the topic `{name}` was set up, and Kafka still does not serve it")
                }
                _ => self.create_or_widen(name, partitions, cleanup, seen.is_some()).await?,
            }
            // News of a change takes a moment to reach every broker.
            tokio::time::sleep(Duration::from_millis(100)).await;
            seen = self.describe(name).await.unwrap_or(seen);
        }
    }

    async fn create_or_widen(&self, name: &str, partitions: u32, cleanup: &str, exists: bool) -> Result<()> {
        let admin: AdminClient<Context> = self.clients.create(&[])?;
        let options = AdminOptions::new().request_timeout(Some(4 * TIMEOUT)).operation_timeout(Some(3 * TIMEOUT));
        let results = if exists {
            admin.create_partitions([&NewPartitions::new(name, partitions as usize)], &options).await
        } else {
            let replication = TopicReplication::Fixed(self.clients.settings.replication_factor.map_or(-1, i32::from));
            let topic = NewTopic::new(name, partitions as i32, replication)
                .set("message.timestamp.type", "LogAppendTime")
                .set("cleanup.policy", cleanup);
            admin.create_topics([&topic], &options).await
        };
        match results.map_err(|error| self.clients.explain(error))?.pop() {
            // These mean that another process has just done the same.
            Some(Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists | RDKafkaErrorCode::InvalidPartitions)))
            | None => Ok(()),
            Some(Err((_, code))) => Err(self.clients.explain(format!("cannot set up the topic `{name}`: {code}"))),
        }
    }
}

/// Each partition's answer to one ListOffsets question.
fn offsets(
    consumer: &BaseConsumer<Context>,
    topic: &str,
    count: usize,
    at: rdkafka::Offset,
) -> Result<Vec<Option<Offset>>> {
    let mut asked = TopicPartitionList::new();
    (0..count as i32).try_for_each(|partition| asked.add_partition_offset(topic, partition, at))?;
    // The client does not look again by itself for partitions that it has not heard of.
    let mut answered = consumer.offsets_for_times(asked.clone(), TIMEOUT)?;
    if answered.elements().iter().any(|answer| answer.error().is_err()) {
        consumer.fetch_metadata(Some(topic), TIMEOUT)?;
        answered = consumer.offsets_for_times(asked, TIMEOUT)?;
    }
    let offset = |partition| {
        let answer =
            answered.find_partition(topic, partition).ok_or_else(|| anyhow!("partition {partition} did not answer"))?;
        answer.error()?;
        Ok(if let rdkafka::Offset::Offset(offset) = answer.offset() { Some(Offset(offset)) } else { None })
    };
    (0..count as i32).map(offset).collect()
}

fn bounds(consumer: &BaseConsumer<Context>, topic: &str, count: usize, at: rdkafka::Offset) -> Result<Vec<Offset>> {
    let bounds: Option<_> = offsets(consumer, topic, count, at)?.into_iter().collect();
    bounds.ok_or_else(|| anyhow!("a partition of `{topic}` has no leader"))
}

#[async_trait]
impl Log for KafkaLog {
    fn is_embedded(&self) -> bool {
        false
    }

    fn bytes(&self) -> u64 {
        0
    }

    async fn ensure(&self, name: &str, partitions: u32) -> Result<()> {
        self.set_up(name, partitions, "delete").await
    }

    async fn describe(&self, name: &str) -> Result<Option<Topic>> {
        let name = name.to_owned();
        self.ask(move |committed, uncommitted| {
            let Some((id, count)) = native::describe_topic(committed.client(), &name, TIMEOUT)? else {
                return Ok(None);
            };
            let written = bounds(uncommitted, &name, count, rdkafka::Offset::End)?;
            let ends = bounds(committed, &name, count, rdkafka::Offset::End)?;
            Ok(Some(Topic { name, id, ends, written }))
        })
        .await
    }

    async fn starts(&self, topic: &Topic, from: StartFrom) -> Result<Vec<Offset>> {
        let Topic { name, ends, .. } = topic.clone();
        self.ask(move |committed, _| match from {
            StartFrom::Earliest => bounds(committed, &name, ends.len(), rdkafka::Offset::Beginning),
            StartFrom::Latest => Ok(ends),
            StartFrom::Time(time) => {
                let firsts = offsets(committed, &name, ends.len(), rdkafka::Offset::Offset(time.0.max(0) / 1_000))?;
                Ok(firsts.into_iter().zip(ends).map(|(first, end)| first.unwrap_or(end).min(end)).collect())
            }
        })
        .await
    }

    async fn is_compacted(&self, topic: &Topic) -> Result<bool> {
        let admin: AdminClient<Context> = self.clients.create(&[])?;
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        let resources = [ResourceSpecifier::Topic(&topic.name)];
        let configs = admin.describe_configs(&resources, &options);
        let configs = configs.await.map_err(|error| self.clients.explain(error))?;
        let mut policies = configs.iter().flatten().filter_map(|config| config.get("cleanup.policy")?.value.as_ref());
        Ok(policies.any(|policy| policy.contains("compact")))
    }

    async fn append(&self, topic: &Topic, batches: Batches) -> Result<Vec<(i32, Offset)>> {
        self.writer.append(&topic.name, batches).await
    }

    async fn claim(&self, topic: &Topic, name: &str) -> Result<Box<dyn Claim>> {
        Ok(Box::new(transactions::KafkaClaim(self.transactions(name).await?, topic.name.clone())))
    }

    fn cursor(&self, topic: &Topic, partition: Partition) -> Box<dyn Cursor> {
        Box::new(cursor::KafkaCursor::new(&self.clients, &self.idle, topic, partition))
    }

    /// The topic's own retention decides, since others may read it too.
    async fn trim(&self, _: &Topic, _: Vec<(i32, Offset)>) -> Result<()> {
        Ok(())
    }

    fn share(&self, group: &str, topic: &str) -> Result<Arc<dyn Share>> {
        Ok(share::GroupShare::join(&self.clients, group, topic)?)
    }
}
