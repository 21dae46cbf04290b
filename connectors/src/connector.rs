//! One running source or sink: its health, and its waits after a failure.

use std::sync::Arc;
use std::time::Duration;

use brackish_compute::Program;
use brackish_error::{Error, Result, RetryAfter};
use brackish_node::Node;
use brackish_schemas::Stream;
use brackish_stores::catalog::RevisionNumber;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::connections::Connections;
use crate::sources::log::Hubs;
use crate::state::{Control, Health};

const FIRST_DELAY: Duration = Duration::from_millis(250);
/// A source that is polled once a day should not lose a day to one failure.
const LONGEST_FIRST_DELAY: Duration = Duration::from_mins(1);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(24);

/// What one running source or sink works with.
#[derive(Clone)]
pub struct Connector {
    pub name: String,
    pub node: Arc<Node>,
    pub connections: Connections,
    pub hubs: Arc<Hubs>,
    pub revision: RevisionNumber,
    pub program: Arc<Program>,
    pub control: Control,
    /// A sink finishes the delivery that is under way, so that stopping it repeats nothing.
    pub stop: CancellationToken,
    pub health: Arc<Mutex<Health>>,
    pub delay: Arc<Mutex<Duration>>,
}

impl Connector {
    pub fn new(node: &Arc<Node>, connections: &Connections, program: &Arc<Program>, name: &str) -> Self {
        let name = name.to_owned();
        let node = Arc::clone(node);
        let program = Arc::clone(program);
        Self {
            name,
            node,
            connections: connections.clone(),
            hubs: Default::default(),
            revision: Default::default(),
            program,
            control: Default::default(),
            stop: Default::default(),
            health: Default::default(),
            delay: Default::default(),
        }
    }

    /// Notes that the connector works, apart from a `lasting` failure that trying again cannot mend.
    pub fn report(&self, lasting: Option<String>, update: impl FnOnce(&mut Health)) {
        let mut health = self.health.lock();
        match &lasting {
            _ if health.failure == lasting => {}
            Some(cause) => tracing::error!("{cause}"),
            None => tracing::info!("`{}` works again", self.name),
        }
        health.failure = lasting;
        *self.delay.lock() = Duration::ZERO;
        update(&mut health);
    }

    /// Shows a failure, and then waits: twice as long as the last time, and at least `usual` or what a server asked for.
    pub async fn back_off(&self, error: Error, usual: Duration) {
        let cause = format!("{error:#}");
        if self.health.lock().failure.replace(cause.clone()).as_ref() != Some(&cause) {
            tracing::error!("`{}` failed, and will be tried again: {cause}", self.name);
        }
        let asked = error.details().map_or(Duration::ZERO, |RetryAfter(wait)| *wait);
        let usual = usual.min(LONGEST_FIRST_DELAY);
        let delay = (*self.delay.lock() * 2).clamp(usual.max(FIRST_DELAY), LONGEST_DELAY.max(4 * usual));
        *self.delay.lock() = delay;
        self.sleep(delay.max(asked.min(LONGEST_RETRY_AFTER))).await;
    }

    /// The stream that a source feeds.
    pub fn stream(&self) -> Result<&Stream> {
        Ok(&self.program.stream(&self.program.definitions.sources[&self.name].stream)?.definition)
    }

    pub async fn sleep(&self, length: Duration) {
        tokio::time::timeout(length, self.stop.cancelled()).await.ok();
    }
}
