//! A consumer group that only decides who works on which partition. Its members read nothing through it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use brackish_error::{Result, ensure};
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode;

use super::client::{Clients, Context};
use crate::log::Share;

const POLL: Duration = Duration::from_millis(100);

/// The process leaves the group when this is dropped, or `session.timeout.ms` after it dies or freezes.
pub struct GroupShare {
    group: String,
    partitions: Mutex<BTreeSet<i32>>,
    is_refused: Arc<AtomicBool>,
}

/// The library tells of a refusal once, and then keeps trying. A rebalance shows that it is over.
struct Membership {
    context: Context,
    is_refused: Arc<AtomicBool>,
}

impl ClientContext for Membership {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.context.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.context.error(error, reason);
    }
}

impl ConsumerContext for Membership {
    fn post_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if matches!(rebalance, Rebalance::Assign(_)) {
            self.is_refused.store(false, Ordering::Relaxed);
        }
    }
}

impl GroupShare {
    pub fn join(clients: &Clients, group: &str, topic: &str) -> Result<Arc<Self>> {
        let group = format!("{}-{group}", clients.settings.group_id_prefix);
        let is_refused = Arc::new(AtomicBool::new(false));
        let own = [
            ("group.id", group.as_str()),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "latest"),
            ("heartbeat.interval.ms", "500"),
        ];
        let membership = Membership { context: clients.context.clone(), is_refused: Arc::clone(&is_refused) };
        let consumer: Arc<BaseConsumer<Membership>> = clients.create_with(&own, membership)?;
        consumer.subscribe(&[topic])?;
        let share = Arc::new(Self { group, partitions: Mutex::default(), is_refused });
        let weak = Arc::downgrade(&share);
        std::thread::spawn(move || {
            while let Some(share) = weak.upgrade() {
                share.follow(&consumer);
            }
        });
        Ok(share)
    }

    fn follow(&self, consumer: &BaseConsumer<Membership>) {
        let polled = consumer.poll(POLL);
        if let Some(Err(error)) = &polled
            && error.rdkafka_error_code() == Some(RDKafkaErrorCode::GroupAuthorizationFailed)
        {
            self.is_refused.store(true, Ordering::Relaxed);
        }
        let Ok(assignment) = consumer.assignment() else { return };
        let partitions: BTreeSet<i32> = assignment.elements().iter().map(|assigned| assigned.partition()).collect();
        if polled.is_some() || *self.partitions.lock() != partitions {
            consumer.pause(&assignment).ok();
            *self.partitions.lock() = partitions;
        }
    }
}

impl Share for GroupShare {
    fn partitions(&self) -> Result<Option<BTreeSet<i32>>> {
        ensure!(
            !self.is_refused.load(Ordering::Relaxed),
            Transient,
            "Kafka refuses the consumer group `{}`; grant the right Read on the groups whose names start with \
             `group_id_prefix`",
            self.group
        );
        Ok(Some(self.partitions.lock().clone()))
    }
}
