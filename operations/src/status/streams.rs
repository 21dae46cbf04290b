//! How each stream is doing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use brackish_batch::expiry::{delivered, has_older, slack};
use brackish_compute::Counts;
use brackish_error::{Error, Result, ensure};
use brackish_runtime::now;
use brackish_schemas::{Offsets, Partition};
use brackish_speed::tracker::{Demand, Tracker};
use brackish_stores::Stores;
use brackish_stores::generations::Generation;
use brackish_stores::log::compaction_refusal;

use super::{PartitionStatus, SetAside, StreamStatus};

/// How long counting the records that no link covers may take. What is left is reported as `uncounted`.
const COUNTING_TIME: Duration = Duration::from_secs(5);
/// A transaction that is open for longer than this is reported.
const TRANSACTION_TIME: Duration = Duration::from_secs(2);

pub struct StreamFindings {
    pub status: StreamStatus,
    pub ends: Offsets,
    pub archive_bytes: u64,
    /// What is wrong, although the rest could be told.
    pub trouble: Option<Error>,
    pub warning: Option<String>,
}

pub async fn stream_status(
    stores: &Stores,
    generation: &Generation,
    name: &str,
    tracker: &Arc<Tracker>,
) -> Result<StreamFindings> {
    let feed = tracker.feed()?;
    let asked = now();
    let archive = feed.archive.contents().await.unwrap_or_else(|_| feed.archive.last_seen());
    let ends = feed.ends().await?;
    let state = feed.state().await?;
    let demand = Demand { at_least: ends.offsets.clone(), or_stuck: false };
    let counted = tokio::time::timeout(COUNTING_TIME, tracker.advance(&ends, &demand)).await;
    let checked = async {
        feed.check_loss().await?;
        counted.ok().transpose()?;
        feed.check_transactions().await?;
        let is_allowed = generation.program.stream(name)?.definition.allow_compacted;
        ensure!(
            is_allowed || !feed.is_compacted().await.unwrap_or(false),
            Error::invalid(compaction_refusal(&state.topic))
        );
        Ok(())
    };
    let trouble = checked.await.err();
    let warning = match state.paused {
        Some(_) => Some(format!("it is paused; `brackish resume {name}` goes on")),
        None if trouble.is_some() => None,
        None => feed.ends_covering(asked, TRANSACTION_TIME).await.err().map(|open| open.to_string()),
    };

    let entry = generation.stream(name)?;
    let progress = tracker.progress();
    let counts = entry.counts + progress.counts();
    let Counts { events, bad, duplicate, excluded, erased, expired, .. } = counts;
    let uncounted = ends.offsets.ahead_of(&progress.position);
    let partitions: BTreeSet<_> =
        ends.partitions.iter().copied().chain(entry.cut.iter().map(|(partition, _)| partition)).collect();
    let partition = |partition: Partition| PartitionStatus {
        epoch: partition.epoch,
        partition: partition.index,
        floor: entry.floor.get(partition),
        cut: entry.cut.get(partition),
        archived: archive.position.get(partition),
        linked: progress.linked.get(partition),
        end: ends.offsets.get(partition).max(progress.position.get(partition)),
    };
    // A list of files that cannot be read fails the queries that need it, and `verify`.
    let files = generation.files(name).await.unwrap_or_default();
    let at_cut = files.events.iter().filter_map(|file| Some(*file.times.as_ref()?.end()));
    let latest_event = at_cut
        .chain(progress.chains.values().filter_map(|chain| chain.newest().event))
        .max()
        .max(files.seal.newest_event);
    let retention = generation.program.stream(name)?.definition.retention;
    let status = StreamStatus {
        latest_event_seconds: latest_event.map(|time| time.0 as f64 / 1e6),
        name: name.to_owned(),
        paused: state.paused.is_some(),
        records: counts.records() + uncounted,
        events,
        set_aside: SetAside { bad, duplicate, excluded },
        erased,
        expired,
        uncounted,
        retention_seconds: retention.map(|retention| retention.as_secs_f64()),
        complete_since: files.seal.complete_since.map(|time| time.to_string()),
        lag: ends.offsets.ahead_of(&progress.linked),
        unarchived: ends.offsets.ahead_of(&archive.position),
        freshness_seconds: None,
        partitions: partitions.into_iter().map(partition).collect(),
    };
    let archive_bytes =
        archive.files.values().flatten().map(|file| &file.file).chain(files.seal.files()).map(|file| file.bytes).sum();
    let held = async {
        let Some(retention) = retention else { return Ok(None) };
        let (mut reached, slowest) = delivered(stores, &generation.program, name, &ends.offsets).await?;
        reached.advance_all(&entry.floor);
        let is_held = has_older(&feed, &reached, &ends.offsets, asked - retention - slack(retention)).await?;
        let message =
            |sink| format!("records that are past its retention stay until the sink `{sink}` has delivered them");
        Result::<_>::Ok(slowest.filter(|_| is_held).map(message))
    };
    let warning = warning.or(held.await.unwrap_or_default());
    Ok(StreamFindings { status, ends: ends.offsets, archive_bytes, trouble, warning })
}
