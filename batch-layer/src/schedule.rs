//! The batch role: archiving, recomputing and cleaning up, each when it is due.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use brackish_infra::generations::Generation;
use brackish_infra::{Backoff, Stores, now};

use crate::archiver;
use crate::recompute::{self, Mode};
use crate::vacuum::{Retention, vacuum};

const TICK: Duration = Duration::from_millis(200);
/// The longest that the schedule waits for another process's recompute, which may be frozen.
const MAX_DEFERRAL: Duration = Duration::from_secs(15 * 60);
/// Each record past the cut of a stream with a dedup key costs the speed layer about 35 bytes.
const MAX_DEDUP_RECORDS: u64 = 8_000_000;

#[derive(Clone)]
pub struct Schedule {
    pub archive_every: Duration,
    pub recompute_every: Duration,
    pub full_recompute_every: Duration,
    pub vacuum_every: Duration,
    /// A recompute comes early once the latest generation's links take this many bytes.
    pub links_budget: u64,
    pub retention: Retention,
}

/// Runs until it is dropped. Archiving never waits for a recompute.
pub async fn run(stores: Arc<Stores>, schedule: Schedule) {
    tokio::join!(keep_archiving(&stores, &schedule), keep_recomputing(&stores, &schedule));
}

async fn keep_archiving(stores: &Stores, schedule: &Schedule) {
    let mut backoff = Backoff::new("archiving");
    let mut ticks = tokio::time::interval(schedule.archive_every);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        backoff.settle(archive_all(stores).await).await;
    }
}

/// One stream's failure does not hold up the others.
async fn archive_all(stores: &Stores) -> Result<()> {
    let mut outcome = Ok(());
    for stream in stores.current_program().await?.streams.values() {
        let feed = stores.feed(&stream.definition)?;
        let archived = async { archiver::archive(&feed).await.and(archiver::compact(&feed).await) };
        outcome = outcome.and(archived.await);
    }
    outcome
}

async fn keep_recomputing(stores: &Arc<Stores>, schedule: &Schedule) {
    let (mut recomputes, mut vacuums) = (Backoff::new("the recompute"), Backoff::new("clean-up"));
    let (mut last_vacuum, mut last_free) = (Instant::now(), Instant::now());
    loop {
        tokio::time::sleep(TICK).await;
        if !recompute::is_claimed(stores) {
            last_free = Instant::now();
        } else if last_free.elapsed() < MAX_DEFERRAL {
            continue;
        }
        recomputes.settle(recompute_if_due(stores, schedule).await).await;
        if last_vacuum.elapsed() >= schedule.vacuum_every {
            vacuums.settle(vacuum(stores, schedule.retention, false).await).await;
            last_vacuum = Instant::now();
        }
    }
}

async fn recompute_if_due(stores: &Arc<Stores>, schedule: &Schedule) -> Result<()> {
    let mode = match stores.latest_generation().await? {
        Some(latest) if now().since(latest.manifest.last_full) >= schedule.full_recompute_every => Mode::Full,
        Some(latest) if !is_due(stores, schedule, &latest).await? => return Ok(()),
        _ => Mode::Incremental,
    };
    let manifest = &recompute::until_published(stores, mode).await?.manifest;
    tracing::info!("published generation {} in {:.1?}", manifest.number, manifest.published.since(manifest.started));
    Ok(())
}

async fn is_due(stores: &Stores, schedule: &Schedule, latest: &Generation) -> Result<bool> {
    let manifest = &latest.manifest;
    if now().since(manifest.published) >= schedule.recompute_every
        || stores.catalog.applied().await? > manifest.revision
    {
        return Ok(true);
    }
    let mut remembered = 0;
    for (name, stream) in latest.program.streams.iter().filter(|(_, stream)| !stream.definition.dedup_key.is_empty()) {
        remembered += stores.feed(&stream.definition)?.ends().await?.offsets.ahead_of(latest.cut(name)?);
    }
    // The store's own size is known at once, and no generation's links can be larger.
    let is_over = |(id, bytes): &(_, u64)| *id == manifest.id && *bytes >= schedule.links_budget;
    let outgrown = stores.links.bytes() >= schedule.links_budget && stores.links.sizes().await?.iter().any(is_over);
    Ok(outgrown || remembered >= MAX_DEDUP_RECORDS)
}
