//! Creating, widening and trimming topics.

use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_error::{Code, Context as _, OrCode, Result, bail};
use brackish_runtime::{blocking, now};
use brackish_schemas::{Offset, StartFrom};
use rdkafka::TopicPartitionList;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, ConfigResource, ConfigSource, NewPartitions, NewTopic, ResourceSpecifier,
    TopicReplication,
};
use rdkafka::types::RDKafkaErrorCode;

use super::client::{Context, TIMEOUT};
use super::{KafkaLog, MAX_MESSAGE_BYTES};
use crate::log::{Log, Topic};

const MAX_REPLICAS: usize = 3;
const IN_SYNC_REPLICAS: usize = 2;
/// Records that the archive has stay this long, for the topic's other consumers.
const KEPT_FOR: Duration = Duration::from_hours(7 * 24);

/// For a stream's own topic. Nothing expires by itself, since the archive may not have it yet.
pub const STREAM_SETTINGS: [(&str, &str); 4] = [
    ("cleanup.policy", "delete"),
    ("retention.ms", "-1"),
    ("retention.bytes", "-1"),
    ("max.message.bytes", MAX_MESSAGE_BYTES),
];

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(4 * TIMEOUT)).operation_timeout(Some(3 * TIMEOUT))
}

impl KafkaLog {
    fn admin(&self) -> Result<Arc<AdminClient<Context>>> {
        self.clients.create(&[])
    }

    /// Makes a topic for a sink, unless it is there.
    pub async fn create(&self, name: &str, partitions: u32, is_compacted: bool) -> Result<()> {
        let cleanup = if is_compacted { "compact" } else { "delete" };
        match self.describe(name).await? {
            Some(_) => Ok(()),
            None => self.set_up(name, partitions, &[("cleanup.policy", cleanup)]).await,
        }
    }

    pub(super) async fn set_up(&self, name: &str, partitions: u32, settings: &[(&str, &str)]) -> Result<()> {
        let started = Instant::now();
        let mut seen = self.describe(name).await?;
        loop {
            let outcome = match &seen {
                Some(topic) if topic.ends.len() >= partitions as usize => return Ok(()),
                _ if started.elapsed() > 6 * TIMEOUT => {
                    bail!(Transient, "the topic `{name}` was set up, and Kafka still does not serve it")
                }
                Some(_) => self.widen(name, partitions).await?,
                None => self.create_new(name, partitions, settings).await?,
            };
            match outcome {
                // These two mean that another process has just done the same.
                None | Some(RDKafkaErrorCode::TopicAlreadyExists | RDKafkaErrorCode::InvalidPartitions) => {}
                Some(code) => return Err(self.clients.explain(format!("cannot set up the topic `{name}`: {code}"))),
            }
            // News of a change takes a moment to reach every broker.
            tokio::time::sleep(Duration::from_millis(100)).await;
            seen = self.describe(name).await.unwrap_or(seen);
        }
    }

    /// Returns the brokers' refusal, if any.
    async fn widen(&self, name: &str, partitions: u32) -> Result<Option<RDKafkaErrorCode>> {
        let admin = self.admin()?;
        let results = admin.create_partitions([&NewPartitions::new(name, partitions as usize)], &options()).await;
        let results = results.map_err(|error| self.clients.explain(error))?;
        Ok(results.into_iter().find_map(Result::err).map(|(_, code)| code))
    }

    async fn create_new(&self, name: &str, count: u32, settings: &[(&str, &str)]) -> Result<Option<RDKafkaErrorCode>> {
        let replicas = match self.clients.settings.replication_factor {
            Some(replicas) => usize::from(replicas),
            None => {
                let offsets = Arc::clone(&self.offsets);
                let name = name.to_owned();
                blocking(move || offsets.brokers(&name)).await?.min(MAX_REPLICAS)
            }
        };
        let in_sync = replicas.min(IN_SYNC_REPLICAS).to_string();
        let mut topic = NewTopic::new(name, count as i32, TopicReplication::Fixed(replicas as i32))
            .set("message.timestamp.type", "LogAppendTime")
            .set("min.insync.replicas", &in_sync);
        topic.config.extend_from_slice(settings);
        let admin = self.admin()?;
        let results = admin.create_topics([&topic], &options()).await.map_err(|error| self.clients.explain(error))?;
        Ok(results.into_iter().find_map(Result::err).map(|(_, code)| code))
    }

    pub(super) async fn settings_of(&self, topic: &str) -> Result<ConfigResource> {
        let admin = self.admin()?;
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        let described = admin.describe_configs(&[ResourceSpecifier::Topic(topic)], &options).await;
        let described = described.map_err(|error| self.clients.explain(error))?.pop();
        let described = described.context("the brokers did not describe the topic").or_code(Code::Transient)?;
        described.map_err(|code| self.clients.explain(format!("cannot read the settings of `{topic}`: {code}")))
    }

    /// Gives a topic each of [`STREAM_SETTINGS`] that it takes from the brokers' defaults. A value of its own stays.
    pub(super) async fn complete_settings(&self, topic: &str) -> Result<()> {
        let present = self.settings_of(topic).await?;
        // The request replaces all of the topic's own settings.
        let own = present.entries.iter().filter(|entry| entry.source == ConfigSource::DynamicTopic);
        let mut change = AlterConfig::new(ResourceSpecifier::Topic(topic));
        change.entries.extend(own.filter_map(|entry| Some((entry.name.as_str(), entry.value.as_deref()?))));
        let count = change.entries.len();
        for (name, value) in STREAM_SETTINGS {
            change.entries.entry(name).or_insert(value);
        }
        // Without the right to describe them, there seem to be none.
        if change.entries.len() == count || present.entries.is_empty() {
            return Ok(());
        }
        let admin = self.admin()?;
        let results = admin.alter_configs([&change], &options()).await.map_err(|error| self.clients.explain(error))?;
        match results.into_iter().find_map(Result::err) {
            Some((_, code)) => Err(self.clients.explain(format!(
                "cannot set retention.ms=-1 on `{topic}`, which takes the right AlterConfigs: {code}"
            ))),
            None => Ok(()),
        }
    }

    /// Deletes the records that are both before these offsets and old.
    pub(super) async fn delete_old(&self, topic: &Topic, before: Vec<(i32, Offset)>) -> Result<()> {
        let recent = self.starts(topic, StartFrom::Time(now() - KEPT_FOR)).await?;
        let old = before.into_iter().map(|(partition, offset)| (partition, offset.min(recent[partition as usize])));
        self.delete_before(topic, old.collect()).await
    }

    pub(super) async fn delete_before(&self, topic: &Topic, before: Vec<(i32, Offset)>) -> Result<()> {
        let starts = self.starts(topic, StartFrom::Earliest).await?;
        let mut new_starts = TopicPartitionList::new();
        for (partition, offset) in before {
            if offset > starts[partition as usize] {
                tracing::info!("trimming partition {partition} of `{}` to offset {offset}: it is archived", topic.name);
                new_starts.add_partition_offset(&topic.name, partition, rdkafka::Offset::Offset(offset.0))?;
            }
        }
        if new_starts.count() == 0 {
            return Ok(());
        }
        let admin = self.admin()?;
        let deleted = admin.delete_records(&new_starts, &options()).await;
        deleted.and_then(|partitions| partitions.elements().iter().try_for_each(|one| one.error())).map_err(|error| {
            self.clients.explain(format!("cannot trim `{}`, which takes the right Delete: {error}", topic.name))
        })
    }
}
