//! How each stream is doing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use brackish_compute::Counts;
use brackish_error::{Error, Result, ensure};
use brackish_runtime::now;
use brackish_schemas::{Offsets, Partition};
use brackish_speed::tracker::{Demand, Tracker};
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

pub async fn stream_status(generation: &Generation, name: &str, tracker: &Arc<Tracker>) -> Result<StreamFindings> {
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
    let Counts { events, bad, duplicate, excluded, .. } = counts;
    let uncounted = ends.offsets.ahead_of(&progress.position);
    let partitions: BTreeSet<_> =
        ends.partitions.iter().copied().chain(entry.cut.iter().map(|(partition, _)| partition)).collect();
    let partition = |partition: Partition| PartitionStatus {
        epoch: partition.epoch,
        partition: partition.index,
        cut: entry.cut.get(partition),
        archived: archive.position.get(partition),
        linked: progress.linked.get(partition),
        end: ends.offsets.get(partition).max(progress.position.get(partition)),
    };
    // A list of files that cannot be read fails the queries that need it, and `verify`.
    let files = generation.files(name).await.unwrap_or_default();
    let at_cut = files.events.iter().filter_map(|file| Some(*file.times.as_ref()?.end()));
    let latest_event = at_cut.chain(progress.chains.values().filter_map(|chain| chain.newest().event)).max();
    let status = StreamStatus {
        latest_event_seconds: latest_event.map(|time| time.0 as f64 / 1e6),
        name: name.to_owned(),
        paused: state.paused.is_some(),
        records: counts.records() + uncounted,
        events,
        set_aside: SetAside { bad, duplicate, excluded },
        uncounted,
        lag: ends.offsets.ahead_of(&progress.linked),
        unarchived: ends.offsets.ahead_of(&archive.position),
        freshness_seconds: None,
        partitions: partitions.into_iter().map(partition).collect(),
    };
    let archive_bytes = archive.files.values().flatten().map(|file| file.file.bytes).sum();
    Ok(StreamFindings { status, ends: ends.offsets, archive_bytes, trouble, warning })
}
