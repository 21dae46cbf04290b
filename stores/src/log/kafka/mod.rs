//! Kafka as the log.

mod claim;
mod client;
mod confirm;
mod consumers;
mod cursor;
mod gathered;
mod native;
mod notes;
mod oauth;
mod offsets;
mod once;
mod share;
mod topics;
mod transactions;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use brackish_error::{Code, OrCode, Result, ensure};
use brackish_runtime::{blocking, plain_text};
use brackish_schemas::{Offset, Partition, StartFrom, Time};
use serde::Deserialize;

pub use transactions::{Outgoing, Transactions};

use super::{Appended, Batches, Claim, Cursor, Log, Once, Share, Topic, WriteKey};
use client::Clients;
use consumers::Consumers;
use offsets::OffsetClient;

/// 17 MiB: the largest record, with room for its key and headers.
const MAX_MESSAGE_BYTES: &str = "17825792";

/// The header in which our own records name their [`brackish_schemas::Encoding`].
pub const ENCODING_HEADER: &str = "brackish.encoding";

/// `[log.kafka]`. It has secrets, so it is not `Debug`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KafkaSettings {
    pub bootstrap_servers: String,
    #[serde(default = "default_prefix")]
    pub group_id_prefix: String,
    /// For the topics that Brackish creates. Without it, one for each broker up to three.
    pub replication_factor: Option<u16>,
    /// Passed to librdkafka.
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
}

impl KafkaSettings {
    pub fn check_encrypted(&self) -> Result<()> {
        let mut brokers = self.bootstrap_servers.split([',', ' ']).filter(|broker| !broker.is_empty());
        ensure!(
            self.properties.contains_key("security.protocol") || brokers.all(plain_text::is_loopback_address),
            Invalid,
            "with a broker other than loopback, records would cross the network unencrypted; in `properties`, set \
         \"security.protocol\" to \"ssl\" or \"sasl_ssl\", or to \"plaintext\" to accept that"
        );
        Ok(())
    }
}

fn default_prefix() -> String {
    "brackish".into()
}

pub struct KafkaLog {
    clients: Arc<Clients>,
    offsets: Arc<OffsetClient>,
    consumers: Arc<Consumers>,
    writer: writer::Writer,
}

impl KafkaLog {
    /// Does not wait for a connection.
    pub fn new(settings: &KafkaSettings) -> Result<Self> {
        native::keep_openssl_at_exit();
        let clients = Clients::new(settings)?;
        let offsets = OffsetClient::new(&clients)?;
        Ok(Self { consumers: Consumers::new(&clients), writer: writer::Writer::new(&offsets), offsets, clients })
    }

    pub async fn transactions(&self, name: &str) -> Result<Arc<Transactions>> {
        Transactions::start(&self.clients, name).await
    }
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
        self.set_up(name, partitions, &topics::STREAM_SETTINGS).await
    }

    async fn describe(&self, name: &str) -> Result<Option<Topic>> {
        let offsets = Arc::clone(&self.offsets);
        let name = name.to_owned();
        blocking(move || offsets.describe(name)).await
    }

    async fn starts(&self, topic: &Topic, from: StartFrom) -> Result<Vec<Offset>> {
        let offsets = Arc::clone(&self.offsets);
        let topic = topic.clone();
        blocking(move || offsets.starts(topic, from)).await
    }

    async fn open_since(&self, topic: &Topic, time: Time) -> Result<Option<(i32, Offset)>> {
        let offsets = Arc::clone(&self.offsets);
        let topic = topic.clone();
        blocking(move || offsets.open_since(topic, time)).await
    }

    async fn is_compacted(&self, topic: &Topic) -> Result<bool> {
        let settings = self.settings_of(&topic.name).await?;
        let policy = settings.get("cleanup.policy").and_then(|policy| policy.value.as_ref());
        Ok(policy.is_some_and(|policy| policy.contains("compact")))
    }

    async fn append(&self, topic: &Topic, batches: Batches) -> Result<Appended> {
        self.writer.append(&topic.name, batches).await
    }

    async fn append_once(&self, topic: &Topic, batches: Batches, key: &WriteKey) -> Result<Once> {
        self.append_keyed(topic, batches, key).await
    }

    async fn claim(&self, topic: &Topic, name: &str) -> Result<Box<dyn Claim>> {
        let offsets = Arc::clone(&self.offsets);
        let name = name.to_owned();
        let topic = topic.name.clone();
        Ok(Box::new(blocking(move || claim::KafkaClaim::take(offsets, &name, topic)).await?))
    }

    fn cursor(&self, topic: &Topic, partition: Partition) -> Box<dyn Cursor> {
        Box::new(cursor::KafkaCursor::new(&self.consumers, topic, partition))
    }

    async fn trim(&self, topic: &Topic, before: Vec<(i32, Offset)>) -> Result<()> {
        self.complete_settings(&topic.name).await?;
        self.delete_old(topic, before).await
    }

    async fn purge(&self, topic: &Topic, before: Vec<(i32, Offset)>) -> Result<()> {
        self.delete_before(topic, before).await
    }

    fn share(&self, group: &str, topic: &str) -> Result<Arc<dyn Share>> {
        Ok(share::GroupShare::join(&self.clients, group, topic).or_code(Code::Transient)?)
    }
}
