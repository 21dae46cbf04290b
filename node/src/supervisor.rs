//! The background tasks of a process: waiting between their tries, and telling every process which of them fail.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use brackish_error::Result;
use brackish_runtime::{clock, now};
use brackish_schemas::Time;
use brackish_stores::document;
use brackish_stores::storage::{Storage, nonce};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Has a file for each process in which a task fails.
pub const REPORTS: &str = "reports/tasks";

const SHORTEST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A report is written again this often, and one that is three times as old is a dead process's.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// A task whose last try failed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Failing {
    pub task: String,
    /// The one that it works on.
    pub stream: Option<String>,
    pub cause: String,
    /// How many tries in a row have failed, and when the first did.
    pub tries: u64,
    pub since: Time,
}

#[derive(Serialize, Deserialize)]
struct Report {
    failing: Vec<Failing>,
}

/// By the task's id.
type Failures = Arc<Mutex<BTreeMap<u64, Failing>>>;

pub struct Supervisor {
    storage: Storage,
    /// Of this process's report.
    path: String,
    failures: Failures,
    next_id: AtomicU64,
}

impl Supervisor {
    pub(crate) fn new(storage: &Storage) -> Self {
        let path = format!("{REPORTS}/{}.json", nonce());
        Self { storage: storage.clone(), path, failures: Arc::default(), next_id: AtomicU64::new(0) }
    }

    /// `name` says what it does, as in "archiving".
    pub fn task(&self, name: &'static str) -> Task {
        Task {
            id: self.next_id.fetch_add(1, Ordering::Relaxed),
            name,
            stream: None,
            failures: Arc::clone(&self.failures),
            delay: SHORTEST_DELAY,
            longest_delay: LONGEST_DELAY,
        }
    }

    fn own(&self) -> Vec<Failing> {
        self.failures.lock().values().cloned().collect()
    }

    /// In this process and, as far as the storage answers, in all others.
    pub async fn failing(&self) -> Vec<Failing> {
        let mut failing = self.own();
        for file in self.storage.list(REPORTS).await.unwrap_or_default() {
            if file.path != self.path
                && clock::age(file.modified) < 3 * HEARTBEAT
                && let Ok(Some(bytes)) = self.storage.get(&file.path).await
                && let Ok(report) = document::decode::<Report>(&file.path, &bytes)
            {
                failing.extend(report.failing);
            }
        }
        failing
    }

    /// Keeps this process's report up to date, until it is dropped.
    pub async fn keep_reporting(&self) {
        let mut reported = Vec::new();
        let mut written = Instant::now();
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let ids: Vec<u64> = self.failures.lock().keys().copied().collect();
            let is_due = ids != reported || (!ids.is_empty() && written.elapsed() >= HEARTBEAT);
            if is_due && self.report().await.is_ok() {
                reported = ids;
                written = Instant::now();
            }
        }
    }

    async fn report(&self) -> Result<()> {
        match self.own() {
            failing if failing.is_empty() => self.withdraw().await,
            failing => self.storage.overwrite(&self.path, document::encode(&Report { failing })?).await,
        }
    }

    /// Deletes this process's report.
    pub async fn withdraw(&self) -> Result<()> {
        self.storage.delete(std::slice::from_ref(&self.path)).await
    }
}

/// Work that is done again and again. Its failure is shown until a try succeeds, or it is dropped.
pub struct Task {
    id: u64,
    name: &'static str,
    stream: Option<String>,
    failures: Failures,
    delay: Duration,
    longest_delay: Duration,
}

impl Task {
    pub fn of_stream(mut self, stream: &str) -> Self {
        self.stream = Some(stream.to_owned());
        self
    }

    /// For work whose tries cost much.
    pub fn resting_up_to(mut self, delay: Duration) -> Self {
        self.longest_delay = delay.max(LONGEST_DELAY);
        self
    }

    /// Takes the outcome of a try. After a failure it logs the cause if that is news, and waits twice as long each time.
    pub async fn record<T>(&mut self, outcome: Result<T>) -> Option<T> {
        let error = match outcome {
            Ok(value) => {
                if self.failures.lock().remove(&self.id).is_some() {
                    tracing::info!(stream = self.stream, "{} works again", self.name);
                }
                self.delay = SHORTEST_DELAY;
                return Some(value);
            }
            Err(error) => format!("{error:#}"),
        };
        self.fail(error);
        tokio::time::sleep(self.delay).await;
        self.delay = self.longest_delay.min(self.delay * 2);
        None
    }

    /// Shows a failure until the next success, and does not wait.
    pub fn fail(&self, cause: String) {
        let mut failures = self.failures.lock();
        let first = || Failing {
            task: self.name.into(),
            stream: self.stream.clone(),
            cause: String::new(),
            tries: 0,
            since: now(),
        };
        let failing = failures.entry(self.id).or_insert_with(first);
        if failing.cause != cause {
            tracing::error!(stream = self.stream, "{} failed, and will be tried again: {cause}", self.name);
        }
        failing.cause = cause;
        failing.tries += 1;
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.failures.lock().remove(&self.id);
    }
}
