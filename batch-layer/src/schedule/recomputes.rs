//! When the batch role recomputes, and how much.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_error::Result;
use brackish_node::Node;
use brackish_node::supervisor::Task;
use brackish_runtime::clock::age;
use brackish_stores::generations::{Generation, Manifest};
use futures::FutureExt;

use super::{LONGEST_REST, ROLE, Schedule};
use crate::recompute::{self, Mode, WhichRevision};

/// A process that does not lead recomputes all the same once one is this much overdue.
const OVERDUE: Duration = Duration::from_secs(60);
/// Adding up the links' sizes takes a scan.
const WEIGH_EVERY: Duration = Duration::from_secs(5);
/// The longest that the schedule waits for another process's recompute, which may be frozen.
const MAX_DEFERRAL: Duration = Duration::from_secs(15 * 60);
/// The soonest that a stream which was left at its cut is tried again.
const FIRST_RETRY: Duration = Duration::from_secs(2);
/// Each record past the cut of a stream with a dedup key costs the speed layer about 35 bytes.
const MAX_DEDUP_RECORDS: u64 = 8_000_000;
/// How long after it gave way a full recompute is tried again, unless one is due more often.
const FULL_RETRY: Duration = Duration::from_secs(3_600);

struct Recomputes<'a> {
    node: &'a Arc<Node>,
    schedule: &'a Schedule,
    last_weighing: Instant,
    /// Fails while full recomputes give way, and `gave_way` is when the last did.
    full: Task,
    gave_way: Option<Instant>,
}

pub async fn run(node: &Arc<Node>, schedule: &Schedule) {
    let mut task = node.supervisor.task("recomputing").resting_up_to(schedule.recompute_every.min(LONGEST_REST));
    let full = node.supervisor.task("the full recompute");
    let mut recomputes = Recomputes { node, schedule, last_weighing: Instant::now(), full, gave_way: None };
    let mut last_free = Instant::now();
    loop {
        tokio::time::sleep(2 * node.stores.generation_poll()).await;
        if !recompute::claim::is_claimed(&node.stores.scratch) {
            last_free = Instant::now();
        } else if last_free.elapsed() < MAX_DEFERRAL {
            continue;
        }
        task.record(recomputes.run_if_due().await).await;
    }
}

impl Recomputes<'_> {
    async fn run_if_due(&mut self) -> Result<()> {
        let node = self.node;
        let schedule = self.schedule;
        let leads = node.leads(ROLE, &*node.programs.current().await?).await?;
        let Some(latest) = node.latest_generation().await? else {
            return publish(node, Mode::Incremental, WhichRevision::Applied).await;
        };
        let manifest = &latest.manifest;
        if age(manifest.last_full) < schedule.full_recompute_every {
            self.full.record(Ok(())).await;
        }
        if !leads && age(manifest.published) < schedule.recompute_every + OVERDUE {
            return Ok(());
        }
        let retry = FULL_RETRY.min(schedule.full_recompute_every);
        let is_full = age(manifest.last_full) >= schedule.full_recompute_every
            && self.gave_way.is_none_or(|time| time.elapsed() >= retry);
        let is_due = is_full || age(manifest.published) >= interval(schedule, manifest) || self.is_heavy(&latest).await;
        let has_new_revision = node.stores.catalog.applied().await? > manifest.revision;
        if !is_due && !has_new_revision {
            return Ok(());
        }
        let outcome = self.recompute(&latest, is_full, WhichRevision::Applied).await;
        if outcome.is_err() && is_due && has_new_revision {
            self.recompute(&latest, is_full, WhichRevision::Served).await?;
        }
        outcome
    }

    /// No generation is published while a full recompute runs, and the links grow. An incremental one gives the same rows,
    /// so it takes over once they are too large. Clean-up takes the files of the one that gave way.
    async fn recompute(&mut self, latest: &Generation, is_full: bool, which: WhichRevision) -> Result<()> {
        let node = self.node;
        if is_full {
            let overflow = async {
                tokio::time::sleep(WEIGH_EVERY).await;
                while !self.is_heavy(latest).await {
                    tokio::time::sleep(WEIGH_EVERY).await;
                }
            };
            tokio::select! {
                outcome = publish(node, Mode::Full, which) => return outcome,
                () = overflow => {}
            }
            self.full.fail("the links passed `batch.links_budget` before it ended; raise that".into());
        }
        let outcome = publish(node, Mode::Incremental, which).await;
        self.gave_way = is_full.then(Instant::now).or(self.gave_way);
        outcome
    }

    /// Whether what lies past the cut takes too much memory. False if that was asked a moment ago.
    async fn is_heavy(&mut self, latest: &Generation) -> bool {
        if self.last_weighing.elapsed() < WEIGH_EVERY {
            return false;
        }
        self.last_weighing = Instant::now();
        let node = self.node;
        let manifest = &latest.manifest;
        let budget = self.schedule.links_budget;
        // No generation's links can be larger than their store. A store that is down is the speed layer's to report.
        let mut links = BTreeMap::new();
        if node.stores.links.store.bytes().is_none_or(|bytes| bytes >= budget) {
            links = node.stores.links.generation_bytes(&manifest.id).await.unwrap_or_default();
        }
        let mut bytes = 0;
        let mut remembered = 0;
        // Another recompute would not shrink the links of a stream whose recomputes fail.
        for (name, stream) in &manifest.streams {
            let Some(plan) = latest.program.streams.get(name).filter(|_| stream.stall.is_none()) else { continue };
            bytes += links.get(name).copied().unwrap_or(0);
            if !plan.definition.dedup_key.is_empty()
                && let Ok(feed) = node.stores.feed(&plan.definition)
                && let Ok(ends) = feed.ends().await
            {
                remembered += ends.offsets.ahead_of(&stream.cut);
            }
        }
        bytes >= budget || remembered >= MAX_DEDUP_RECORDS
    }
}

/// How long after a generation the next is due. A stream that was left at its cut waits as long as it has been failing,
/// which doubles the wait each time.
fn interval(schedule: &Schedule, manifest: &Manifest) -> Duration {
    let stalls = manifest.streams.values().filter_map(|stream| stream.stall.as_ref());
    let retries = stalls.map(|stall| manifest.published.since(stall.since).max(FIRST_RETRY));
    retries.fold(schedule.recompute_every, Duration::min)
}

async fn publish(node: &Arc<Node>, mode: Mode, which: WhichRevision) -> Result<()> {
    let manifest = &recompute::until_published(node, mode, which).boxed().await?.manifest;
    tracing::info!("published generation {} in {:.1?}", manifest.number, manifest.published.since(manifest.started));
    manifest.stalls().for_each(|(_, stall)| tracing::error!("{stall}"));
    Ok(())
}
