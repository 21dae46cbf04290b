//! The one writer under a name. Starting it ends any earlier one, and settles what that had under way.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use brackish_schemas::Offset;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer};

use super::client::{Clients, Context, TIMEOUT};
use super::writer::{Kafka, Tally, enqueue, send, transact, transactional};
use crate::blocking;
use crate::log::{Batches, Claim};

const TRANSACTION_TIME: Duration = Duration::from_secs(20);
const PLACE_HEADER: &str = "brackish.place";
/// librdkafka's default.
const MAX_MESSAGE_BYTES: usize = 1_000_000;
const RECORD_OVERHEAD: usize = 200;

pub struct Outgoing {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub place: Option<String>,
}

pub struct Transactions {
    clients: Arc<Clients>,
    producer: Kafka,
    /// A note is the metadata of this group's offset in a topic's first partition.
    group: BaseConsumer<Context>,
}

impl Transactions {
    pub(super) async fn start(clients: &Arc<Clients>, name: &str) -> Result<Arc<Self>> {
        let (clients, id) = (Arc::clone(clients), format!("{}-{name}", clients.settings.group_id_prefix));
        blocking(move || {
            let group = clients.create(&[
                ("group.id", &id),
                ("enable.auto.commit", "false"),
                ("isolation.level", "read_committed"),
            ])?;
            Ok(Arc::new(Self { producer: transactional(&clients, &id, TRANSACTION_TIME)?, group, clients }))
        })
        .await
    }

    pub fn takes(&self, Outgoing { key, value, .. }: &Outgoing) -> bool {
        let limit = self.clients.settings.properties.get("message.max.bytes").and_then(|limit| limit.parse().ok());
        key.iter().chain(value).map(Vec::len).sum::<usize>() + RECORD_OVERHEAD <= limit.unwrap_or(MAX_MESSAGE_BYTES)
    }

    /// The note of the last transaction that had one.
    pub async fn note(self: &Arc<Self>, topic: &str) -> Result<Option<String>> {
        let (this, mut asked) = (Arc::clone(self), TopicPartitionList::new());
        asked.add_partition(topic, 0);
        blocking(move || {
            let answered =
                this.group.committed_offsets(asked, 3 * TIMEOUT).map_err(|error| this.clients.explain(error))?;
            let answer = answered.elements().pop().context("the brokers gave no offset")?;
            answer.error().map_err(|error| this.clients.explain(error))?;
            Ok(matches!(answer.offset(), rdkafka::Offset::Offset(_)).then(|| answer.metadata().to_owned()))
        })
        .await
    }

    /// Writes the records and the note, all or none.
    pub async fn send(self: &Arc<Self>, topic: &str, records: Vec<Outgoing>, note: Option<String>) -> Result<()> {
        let (this, topic) = (Arc::clone(self), topic.to_owned());
        blocking(move || {
            let send_all = || {
                let tally = Arc::new(Tally::default());
                for Outgoing { key, value, place } in &records {
                    let mut record = BaseRecord::with_opaque_to(&topic, Arc::clone(&tally));
                    (record.key, record.payload) = (key.as_deref(), value.as_deref());
                    let header = |place| {
                        OwnedHeaders::new_with_capacity(1).insert(Header { key: PLACE_HEADER, value: Some(place) })
                    };
                    record.headers = place.as_ref().map(header);
                    enqueue(&this.producer, record)?;
                }
                if let Some(note) = note {
                    let mut offsets = TopicPartitionList::new();
                    let mut offset = offsets.add_partition(&topic, 0);
                    offset.set_offset(rdkafka::Offset::Offset(0))?;
                    offset.set_metadata(note);
                    let group = this.group.group_metadata().context("the consumer has no group")?;
                    this.producer.send_offsets_to_transaction(&offsets, &group, 2 * TIMEOUT)?;
                }
                Ok(vec![tally])
            };
            transact(&this.producer, send_all).map(drop).map_err(|failure| failure.explain(&this.clients))
        })
        .await
    }
}

pub(super) struct KafkaClaim(pub Arc<Transactions>, pub String);

#[async_trait]
impl Claim for KafkaClaim {
    async fn append(&self, Batches { batches, .. }: Batches) -> Result<Vec<(i32, Offset)>> {
        let (this, topic) = (Arc::clone(&self.0), self.1.clone());
        blocking(move || {
            let written = transact(&this.producer, || Ok(vec![send(&this.producer, &topic, batches)?]));
            Ok(written.map_err(|failure| failure.explain(&this.clients))?.remove(0))
        })
        .await
    }
}
