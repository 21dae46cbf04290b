//! Telling how this process's sources and sinks are, in the report that all processes share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_error::Result;
use brackish_runtime::now;
use brackish_stores::storage::Storage;
use parking_lot::Mutex;

use crate::state::{self, HEARTBEAT, Health, HealthReport};

const REPORT_EVERY: Duration = Duration::from_secs(1);

pub struct Reporter {
    storage: Storage,
    own: BTreeMap<String, Arc<Mutex<Health>>>,
    /// What was last written, and when.
    last: Option<(BTreeMap<String, Health>, Instant)>,
}

impl Reporter {
    pub fn new(storage: &Storage) -> Self {
        Self { storage: storage.clone(), own: BTreeMap::new(), last: None }
    }

    /// Makes these the ones that it reports on. A new one goes on from what was last said of it.
    pub async fn adopt(&mut self, names: &BTreeSet<&String>) {
        self.own.retain(|name, _| names.contains(name));
        if self.own.len() < names.len() {
            let mut earlier = state::report(&self.storage).await.connectors;
            for name in names {
                self.own
                    .entry((*name).clone())
                    .or_insert_with(|| Arc::new(earlier.remove(*name).unwrap_or_default().into()));
            }
        }
    }

    pub fn health(&mut self, name: &str) -> Arc<Mutex<Health>> {
        Arc::clone(self.own.entry(name.to_owned()).or_default())
    }

    /// Writes if there is news, or a heartbeat is due. `is_defined` tells which of the others' entries to keep.
    pub async fn report(&mut self, is_defined: impl Fn(&str) -> bool) -> Result<()> {
        let own = self.own.iter().map(|(name, health)| (name.clone(), health.lock().clone())).collect();
        let is_due = self
            .last
            .as_ref()
            .is_none_or(|(last, written)| written.elapsed() >= if *last == own { HEARTBEAT } else { REPORT_EVERY });
        if is_due && !self.own.is_empty() {
            let at = now();
            let merge = |report: &mut HealthReport| {
                report.connectors.retain(|name, _| is_defined(name));
                report
                    .connectors
                    .extend(own.iter().map(|(name, health)| (name.clone(), Health { at, ..health.clone() })));
            };
            state::change_report(&self.storage, merge).await?;
            self.last = Some((own, Instant::now()));
        }
        Ok(())
    }

    /// Says at once that none of them runs any more.
    pub async fn withdraw(mut self) -> Result<()> {
        self.own.values().for_each(|health| health.lock().is_running = false);
        self.last = None;
        self.report(|_| true).await
    }
}
