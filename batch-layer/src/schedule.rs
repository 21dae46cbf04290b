//! The batch role: archiving, recomputing and cleaning up, each when it is due.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use brackish_infra::generations::Generation;
use brackish_infra::{Portion, Stores, now};
use brackish_schemas::Stream;
use tokio::task::{AbortHandle, JoinSet};

use crate::archiver;
use crate::recompute::{self, Definitions, Mode};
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
/// The longest wait after a try that failed, unless the work is due more often.
const LONGEST_REST: Duration = Duration::from_secs(60);
/// The soonest that a stream which was left at its cut is tried again.
const FIRST_RETRY: Duration = Duration::from_secs(2);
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

/// Runs until it is dropped. None of its three parts waits for another.
pub async fn run(stores: Arc<Stores>, schedule: Schedule) {
    tokio::join!(
        keep_archiving(&stores, &schedule),
        keep_recomputing(&stores, &schedule),
        keep_cleaning(&stores, &schedule)
    );
}

/// Gives each stream an archiver of its own, so that none waits for another.
async fn keep_archiving(stores: &Arc<Stores>, schedule: &Schedule) {
    let mut task = stores.supervisor.task("finding the streams to archive");
    let mut handles: HashMap<String, AbortHandle> = HashMap::new();
    let mut archivers = JoinSet::new();
    loop {
        if let Some(program) = task.record(stores.current_program().await).await {
            handles.extract_if(|name, _| !program.streams.contains_key(name)).for_each(|(_, dropped)| dropped.abort());
            for (name, stream) in &program.streams {
                let start = || keep_archiving_stream(Arc::clone(stores), schedule.clone(), stream.definition.clone());
                handles.entry(name.clone()).or_insert_with(|| archivers.spawn(start()));
            }
        }
        if let Some(Err(ended)) = archivers.try_join_next()
            && let Ok(panic) = ended.try_into_panic()
        {
            std::panic::resume_unwind(panic);
        }
        tokio::time::sleep(stores.generation_poll()).await;
    }
}

async fn keep_archiving_stream(stores: Arc<Stores>, schedule: Schedule, stream: Stream) {
    let task = stores.supervisor.task("archiving").of_stream(&stream.name);
    let mut task = task.resting_up_to(schedule.archive_every.min(LONGEST_REST));
    let mut last = None;
    loop {
        task.record(archive_if_due(&stores, &schedule, &stream, &mut last).await).await;
        tokio::time::sleep(stores.generation_poll().min(schedule.archive_every)).await;
    }
}

/// `last` has when the stream was last archived, and which part of it. A part that is taken over is due at once.
async fn archive_if_due(
    stores: &Stores,
    schedule: &Schedule,
    stream: &Stream,
    last: &mut Option<(Instant, Portion)>,
) -> Result<()> {
    let (feed, started) = (stores.feed(stream)?, Instant::now());
    let portion = feed.share(ROLE).await?;
    if last.as_ref().is_none_or(|(time, same)| *same != portion || time.elapsed() >= schedule.archive_every) {
        archiver::archive_portion(&feed, &portion).await?;
        archiver::compact(&feed, &portion).await?;
        *last = Some((started, portion));
    }
    Ok(())
}

async fn keep_cleaning(stores: &Arc<Stores>, schedule: &Schedule) {
    let mut task = stores.supervisor.task("clean-up").resting_up_to(schedule.vacuum_every.min(LONGEST_REST));
    let retention = Retention { stray_age: STRAY_AGE, ..schedule.retention };
    loop {
        tokio::time::sleep(schedule.vacuum_every).await;
        while task.record(vacuum(stores, retention, false).await).await.is_none() {}
    }
}

async fn keep_recomputing(stores: &Arc<Stores>, schedule: &Schedule) {
    let mut task = stores.supervisor.task("recomputing").resting_up_to(schedule.recompute_every.min(LONGEST_REST));
    let [mut last_free, mut last_weighing] = [Instant::now(); 2];
    loop {
        tokio::time::sleep(2 * stores.generation_poll()).await;
        if !recompute::is_claimed(stores) {
            last_free = Instant::now();
        } else if last_free.elapsed() < MAX_DEFERRAL {
            continue;
        }
        task.record(recompute_if_due(stores, schedule, &mut last_weighing).await).await;
    }
}

async fn recompute_if_due(stores: &Arc<Stores>, schedule: &Schedule, last_weighing: &mut Instant) -> Result<()> {
    let leads = match stores.current_program().await?.streams.values().next() {
        Some(stream) => stores.feed(&stream.definition)?.share(ROLE).await?.leads(),
        None => true,
    };
    let Some(latest) = stores.latest_generation().await? else {
        return publish(stores, Mode::Incremental, Definitions::Applied).await;
    };
    if !leads && now().since(latest.manifest.published) < schedule.recompute_every + OVERDUE {
        return Ok(());
    }
    let is_full = now().since(latest.manifest.last_full) >= schedule.full_recompute_every;
    let mode = if is_full { Mode::Full } else { Mode::Incremental };
    let is_due = is_full || is_due(stores, schedule, &latest, last_weighing).await;
    let has_new_revision = stores.catalog.applied().await? > latest.manifest.revision;
    if !is_due && !has_new_revision {
        return Ok(());
    }
    let outcome = publish(stores, mode, Definitions::Applied).await;
    if outcome.is_err() && is_due && has_new_revision {
        publish(stores, mode, Definitions::Served).await?;
    }
    outcome
}

async fn publish(stores: &Arc<Stores>, mode: Mode, definitions: Definitions) -> Result<()> {
    let manifest = &recompute::until_published(stores, mode, definitions).await?.manifest;
    tracing::info!("published generation {} in {:.1?}", manifest.number, manifest.published.since(manifest.started));
    manifest.stalls().for_each(|(_, stall)| tracing::error!("{stall}"));
    Ok(())
}

async fn is_due(stores: &Stores, schedule: &Schedule, latest: &Generation, last_weighing: &mut Instant) -> bool {
    let manifest = &latest.manifest;
    // A stream that was left at its cut waits as long as it has been failing, which doubles the wait each time.
    let stalls = manifest.streams.values().filter_map(|stream| stream.stall.as_ref());
    let retries = stalls.map(|stall| manifest.published.since(stall.since).max(FIRST_RETRY));
    if now().since(manifest.published) >= retries.fold(schedule.recompute_every, Duration::min) {
        return true;
    } else if last_weighing.elapsed() < WEIGH_EVERY {
        return false;
    }
    *last_weighing = Instant::now();
    // No generation's links can be larger than their store. A store that is down is the speed layer's to report.
    let mut links = BTreeMap::new();
    if stores.links.store.bytes().is_none_or(|bytes| bytes >= schedule.links_budget) {
        links = stores.links.generation_bytes(&manifest.id).await.unwrap_or_default();
    }
    let (mut bytes, mut remembered) = (0, 0);
    // Another recompute would not shrink the links of a stream whose recomputes fail.
    for (name, stream) in &manifest.streams {
        let Some(plan) = latest.program.streams.get(name).filter(|_| stream.stall.is_none()) else { continue };
        bytes += links.get(name).copied().unwrap_or(0);
        if !plan.definition.dedup_key.is_empty()
            && let Ok(feed) = stores.feed(&plan.definition)
            && let Ok(ends) = feed.ends().await
        {
            remembered += ends.offsets.ahead_of(&stream.cut);
        }
    }
    bytes >= schedule.links_budget || remembered >= MAX_DEDUP_RECORDS
}
