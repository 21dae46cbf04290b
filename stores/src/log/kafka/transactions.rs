//! The one writer under a name. Starting it ends any earlier one, and commits or aborts what that had under way.

use std::sync::Arc;
use std::time::Duration;

use brackish_error::Result;
use brackish_runtime::blocking;
use brackish_schemas::Offset;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;

use super::client::Clients;
use super::notes::Notes;
use super::writer::{Kafka, Tally, enqueue, transact, transactional};

const TRANSACTION_TIME: Duration = Duration::from_secs(20);
/// librdkafka's default.
const MAX_MESSAGE_BYTES: usize = 1_000_000;
const RECORD_OVERHEAD: usize = 100;

pub struct Outgoing {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(&'static str, String)>,
}

pub struct Transactions {
    clients: Arc<Clients>,
    producer: Kafka,
    notes: Notes,
}

impl Transactions {
    pub(super) async fn start(clients: &Arc<Clients>, name: &str) -> Result<Arc<Self>> {
        let id = format!("{}-{name}", clients.settings.group_id_prefix);
        let clients = Arc::clone(clients);
        blocking(move || {
            let notes = Notes::of_group(&clients, &id)?;
            Ok(Arc::new(Self { producer: transactional(&clients, &id, TRANSACTION_TIME)?, notes, clients }))
        })
        .await
    }

    pub fn takes(&self, Outgoing { key, value, headers }: &Outgoing) -> bool {
        let limit = self.clients.settings.properties.get("message.max.bytes").and_then(|limit| limit.parse().ok());
        let headers = headers.iter().map(|(name, value)| name.len() + value.len());
        key.iter().chain(value).map(Vec::len).chain(headers).sum::<usize>() + RECORD_OVERHEAD
            <= limit.unwrap_or(MAX_MESSAGE_BYTES)
    }

    /// The note of the last transaction that had one.
    pub async fn note(self: &Arc<Self>, topic: &str) -> Result<Option<String>> {
        let this = Arc::clone(self);
        let topic = topic.to_owned();
        blocking(move || this.notes.last(&topic).map_err(|error| this.clients.explain(error))).await
    }

    /// Writes the records and the note, all or none. Returns the offset after the last record in each partition.
    pub async fn send(
        self: &Arc<Self>,
        topic: &str,
        records: Vec<Outgoing>,
        note: Option<String>,
    ) -> Result<Vec<(i32, Offset)>> {
        let this = Arc::clone(self);
        let topic = topic.to_owned();
        blocking(move || {
            let send_all = || {
                let tally = Arc::new(Tally::default());
                for Outgoing { key, value, headers } in &records {
                    let mut record = BaseRecord::with_opaque_to(&topic, Arc::clone(&tally));
                    record.key = key.as_deref();
                    record.payload = value.as_deref();
                    let mut owned = OwnedHeaders::new_with_capacity(headers.len());
                    for (key, value) in headers {
                        owned = owned.insert(Header { key, value: Some(value) });
                    }
                    record.headers = Some(owned);
                    enqueue(&this.producer, record)?;
                }
                if let Some(note) = note {
                    this.notes.add(&this.producer, &topic, note)?;
                }
                Ok(vec![tally])
            };
            Ok(transact(&this.producer, send_all).map_err(|failure| failure.explain(&this.clients))?.remove(0))
        })
        .await
    }
}
