//! The one writer under a source's name. Starting it ends any earlier one, and commits or aborts what that had under way.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use brackish_error::Result;
use brackish_runtime::blocking;

use super::offsets::OffsetClient;
use super::writer::{Kafka, append_one, transactional};
use crate::log::{Appended, Batches, Claim};

const TRANSACTION_TIME: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct KafkaClaim {
    offsets: Arc<OffsetClient>,
    producer: Kafka,
    topic: String,
}

impl KafkaClaim {
    /// Waits for the brokers.
    pub fn take(offsets: Arc<OffsetClient>, name: &str, topic: String) -> Result<Self> {
        let id = format!("{}-{name}", offsets.clients.settings.group_id_prefix);
        Ok(Self { producer: transactional(&offsets.clients, &id, TRANSACTION_TIME)?, offsets, topic })
    }
}

#[async_trait]
impl Claim for KafkaClaim {
    async fn append(&self, batches: Batches) -> Result<Appended> {
        let Self { offsets, producer, topic } = self.clone();
        blocking(move || append_one(&offsets, &producer, &topic, batches)).await
    }
}
