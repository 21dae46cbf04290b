//! A consumer group that only decides who works on which partition. Its members read nothing through it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::client::{Clients, Context};
use crate::log::Share;

const POLL: Duration = Duration::from_millis(100);

/// The process leaves the group when this is dropped, or `session.timeout.ms` after it dies or freezes.
pub struct GroupShare(Mutex<BTreeSet<i32>>);

impl GroupShare {
    pub fn join(clients: &Clients, group: &str, topic: &str) -> Result<Arc<Self>> {
        let group = format!("{}-{group}", clients.settings.group_id_prefix);
        let consumer: BaseConsumer<Context> = clients.create(&[
            ("group.id", &group),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "latest"),
            ("heartbeat.interval.ms", "500"),
        ])?;
        consumer.subscribe(&[topic])?;
        let share = Arc::new(Self(Mutex::default()));
        let weak = Arc::downgrade(&share);
        std::thread::spawn(move || {
            while let Some(share) = weak.upgrade() {
                let has_delivered = consumer.poll(POLL).is_some();
                let Ok(assignment) = consumer.assignment() else { continue };
                let partitions: BTreeSet<i32> =
                    assignment.elements().iter().map(|assigned| assigned.partition()).collect();
                if has_delivered || *share.0.lock() != partitions {
                    consumer.pause(&assignment).ok();
                    *share.0.lock() = partitions;
                }
            }
        });
        Ok(share)
    }
}

impl Share for GroupShare {
    fn partitions(&self) -> Option<BTreeSet<i32>> {
        Some(self.0.lock().clone())
    }
}
