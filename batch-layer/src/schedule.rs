//! The batch role: archiving, recomputing and cleaning up, each when it is due.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use brackish_infra::generations::Generation;
use brackish_infra::{Backoff, Portion, Stores, now};

use crate::archiver;
use crate::recompute::{self, Mode};
use crate::vacuum::{Retention, vacuum};

const ROLE: &str = "batch";
/// A process that does not lead recomputes all the same once one is this much overdue.
const OVERDUE: Duration = Duration::from_secs(60);
/// Removing a stray file fences its writer, which may be a long backfill, so the schedule lets strays grow old first.
const STRAY_AGE: Duration = Duration::from_secs(6 * 3_600);
/// Adding up the links' sizes takes a scan.
const WEIGH_EVERY: Duration = Duration::from_secs(5);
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
    let mut done = HashMap::new();
    loop {
        backoff.settle(archive_if_due(stores, schedule, &mut done).await).await;
        tokio::time::sleep(stores.generation_poll().min(schedule.archive_every)).await;
    }
}

/// `done` has when each stream was last archived, and which part of it. A part that is taken over is due at once.
async fn archive_if_due(
    stores: &Stores,
    schedule: &Schedule,
    done: &mut HashMap<String, (Instant, Portion)>,
) -> Result<()> {
    // One stream's failure does not hold up the others.
    let mut outcome = Ok(());
    for (name, stream) in &stores.current_program().await?.streams {
        let (feed, started) = (stores.feed(&stream.definition)?, Instant::now());
        let archived = async {
            let portion = feed.share(ROLE).await?;
            if done.get(name).is_none_or(|(last, same)| *same != portion || last.elapsed() >= schedule.archive_every) {
                archiver::archive_portion(&feed, &portion).await?;
                archiver::compact(&feed, &portion).await?;
                done.insert(name.clone(), (started, portion));
            }
            anyhow::Ok(())
        };
        outcome = outcome.and(archived.await);
    }
    outcome
}

async fn keep_recomputing(stores: &Arc<Stores>, schedule: &Schedule) {
    let (mut recomputes, mut vacuums) = (Backoff::new("the recompute"), Backoff::new("clean-up"));
    let [mut last_vacuum, mut last_free, mut last_weighing] = [Instant::now(); 3];
    loop {
        tokio::time::sleep(2 * stores.generation_poll()).await;
        if !recompute::is_claimed(stores) {
            last_free = Instant::now();
        } else if last_free.elapsed() < MAX_DEFERRAL {
            continue;
        }
        recomputes.settle(recompute_if_due(stores, schedule, &mut last_weighing).await).await;
        if last_vacuum.elapsed() >= schedule.vacuum_every {
            vacuums.settle(vacuum(stores, Retention { stray_age: STRAY_AGE, ..schedule.retention }, false).await).await;
            last_vacuum = Instant::now();
        }
    }
}

async fn recompute_if_due(stores: &Arc<Stores>, schedule: &Schedule, last_weighing: &mut Instant) -> Result<()> {
    let leads = match stores.current_program().await?.streams.values().next() {
        Some(stream) => stores.feed(&stream.definition)?.share(ROLE).await?.leads(),
        None => true,
    };
    let mode = match stores.latest_generation().await? {
        Some(latest) if !leads && now().since(latest.manifest.published) < schedule.recompute_every + OVERDUE => {
            return Ok(());
        }
        Some(latest) if now().since(latest.manifest.last_full) >= schedule.full_recompute_every => Mode::Full,
        Some(latest) if !is_due(stores, schedule, &latest, last_weighing).await? => return Ok(()),
        _ => Mode::Incremental,
    };
    let manifest = &recompute::until_published(stores, mode).await?.manifest;
    tracing::info!("published generation {} in {:.1?}", manifest.number, manifest.published.since(manifest.started));
    Ok(())
}

async fn is_due(
    stores: &Stores,
    schedule: &Schedule,
    latest: &Generation,
    last_weighing: &mut Instant,
) -> Result<bool> {
    let manifest = &latest.manifest;
    if now().since(manifest.published) >= schedule.recompute_every
        || stores.catalog.applied().await? > manifest.revision
    {
        return Ok(true);
    }
    if last_weighing.elapsed() < WEIGH_EVERY {
        return Ok(false);
    }
    *last_weighing = Instant::now();
    let mut remembered = 0;
    for (name, stream) in latest.program.streams.iter().filter(|(_, stream)| !stream.definition.dedup_key.is_empty()) {
        remembered += stores.feed(&stream.definition)?.ends().await?.offsets.ahead_of(latest.cut(name)?);
    }
    // No generation's links can be larger than their store. If that is down, the speed layer reports it.
    let may_be_over = stores.links.store.bytes().is_none_or(|bytes| bytes >= schedule.links_budget);
    let bytes = if may_be_over { stores.links.generation_bytes(&manifest.id).await.unwrap_or(0) } else { 0 };
    Ok(bytes >= schedule.links_budget || remembered >= MAX_DEDUP_RECORDS)
}
