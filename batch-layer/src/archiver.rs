//! From the log to the archive. Nothing is decoded here, so no definition and no bad record can harm the archive.

use std::sync::{Arc, LazyLock};

use brackish_error::{Code, Error, Result, bail, ensure};
use brackish_runtime::{Turn, cores};
use brackish_schemas::{Offset, Offsets, Time};
use brackish_stores::archive::{ArchiveFile, Contents, RANGE_BYTES, Staged};
use brackish_stores::{Commit, Feed, PartitionReader, Portion};
use futures::StreamExt;
use tokio::sync::Semaphore;

use crate::MAX_TRIES;

/// While an hour is still being written to, its small files are merged once there are this many.
const COMPACT_AT: usize = 8;
/// Of each partition.
const RANGES_IN_A_COMMIT: usize = 8;

/// However many streams are archived at once, only this many partitions hold a range in memory.
static STAGING: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(2 * cores()));

/// Files for what the log had at one moment, not yet committed.
pub struct Flush {
    feed: Arc<Feed>,
    base: Arc<Contents>,
    pub files: Vec<Staged>,
    /// Why some partition's files stop short. The others must not wait with it while the log drops their records.
    failure: Option<Error>,
}

impl Flush {
    /// On the embedded log, one commit takes all of `ends`, which keeps each write whole in every cut. Kafka may drop
    /// records meanwhile, so there a commit takes a limited amount, and whatever came before a failure.
    pub async fn stage(feed: &Arc<Feed>, ends: &Offsets) -> Result<Self> {
        let base = feed.archive.contents().await?;
        let is_whole = feed.is_embedded();
        let max_ranges = if is_whole { usize::MAX } else { RANGES_IN_A_COMMIT };
        let partitions = futures::stream::iter(ends.iter().collect::<Vec<_>>()).map(|(partition, end)| {
            let reader = feed.reader(partition, base.position.get(partition));
            async move {
                let mut staged = Vec::new();
                let outcome = stage_partition(feed, reader, end, max_ranges, &mut staged).await;
                (staged, outcome.err())
            }
        });
        let (files, failures): (Vec<_>, Vec<_>) = partitions.buffer_unordered(cores()).unzip().await;
        let files: Vec<Staged> = files.into_iter().flatten().collect();
        // A stream that waits for its user says so only if nothing else is wrong.
        let mut failure = failures.into_iter().flatten().min_by_key(|error| error.is(Code::Stopped));
        let checked = match failure.take_if(|error| is_whole && !error.is(Code::Stopped)) {
            Some(error) => Err(error),
            // Had the topic been made again meanwhile, these would be another log's records under the old one's offsets.
            None => feed.check_log(&base).await,
        };
        if let Err(error) = checked {
            feed.archive.discard(files).await;
            return Err(error);
        }
        Ok(Self { feed: Arc::clone(feed), base, files, failure })
    }

    pub async fn commit(self) -> Result<Commit> {
        let commit = if self.files.is_empty() {
            Commit::Done
        } else {
            self.feed.archive.commit(&self.base, &self.files, &[]).await?
        };
        self.failure.map_or(Ok(commit), Err)
    }
}

async fn stage_partition(
    feed: &Feed,
    mut reader: PartitionReader,
    end: Offset,
    max_ranges: usize,
    staged: &mut Vec<Staged>,
) -> Result<()> {
    let mut turn = Turn::take(&STAGING).await?;
    let mut runs = Vec::new();
    let mut bytes = 0;
    let mut ranges = 0;
    let mut has_registry = true;
    while ranges < max_ranges
        && let Some(records) = turn.wait_for(reader.next(end)).await?
    {
        // Archiving does not wait for a registry that is down. Whoever decodes the records asks it again.
        has_registry = has_registry && turn.wait_for(feed.keep_schemas(&records)).await.is_ok();
        feed.note_archived(&records);
        bytes += records.bytes();
        runs.push(records);
        if bytes >= RANGE_BYTES || reader.position() == end {
            staged.extend(feed.archive.stage(std::mem::take(&mut runs)).await?);
            bytes = 0;
            ranges += 1;
        }
    }
    Ok(())
}

/// Archives every record that the log has now, and then trims the embedded log. Also returns the time that this vouches for.
pub async fn archive(feed: &Arc<Feed>) -> Result<(Arc<Contents>, Time)> {
    archive_portion(feed, &Portion::default()).await
}

pub async fn archive_portion(feed: &Arc<Feed>, portion: &Portion) -> Result<(Arc<Contents>, Time)> {
    let ends = feed.ends().await?;
    let wanted: Offsets = ends.offsets.iter().filter(|(partition, _)| portion.has(*partition)).collect();
    let mut lost = 0;
    while lost < MAX_TRIES {
        let contents = feed.archive.contents().await?;
        if contents.position.covers(&wanted) {
            if feed.is_embedded() {
                feed.trim(&contents).await?;
            }
            return Ok((contents, ends.at));
        }
        // Whoever won, the position decides whether there is more to do.
        lost += usize::from(Flush::stage(feed, &wanted).await?.commit().await? == Commit::Lost);
    }
    bail!(Transient, "other processes kept changing the archive of `{}`; try again", feed.stream)
}

/// Merges small files. If another writer comes first, the next call tries again.
pub async fn compact(feed: &Feed, portion: &Portion) -> Result<()> {
    let base = feed.archive.contents().await?;
    let mut staged = Vec::new();
    let mut replaced = Vec::new();
    for run in base
        .files
        .iter()
        .filter(|(partition, _)| portion.has(**partition))
        .flat_map(|(_, files)| mergeable(files))
        .collect::<Vec<_>>()
    {
        let _turn = STAGING.acquire().await?;
        match feed.archive.stage_merged(run).await {
            Ok(merged) => staged.extend(merged),
            Err(error) => {
                feed.archive.discard(staged).await;
                return Err(error);
            }
        }
        replaced.extend_from_slice(run);
    }
    if !staged.is_empty() {
        let _: Commit = feed.archive.commit(&base, &staged, &replaced).await?;
    }
    Ok(())
}

/// The runs of one partition's files that are worth merging: neighbours in one hour that fit in one range.
fn mergeable(files: &[ArchiveFile]) -> Vec<&[ArchiveFile]> {
    // A range that spans hours has several files, which are read together and so must keep that range.
    let is_alone = |index: usize| {
        let same_range = |other: Option<&ArchiveFile>| other.is_some_and(|other| other.range == files[index].range);
        !same_range(files.get(index.wrapping_sub(1))) && !same_range(files.get(index + 1))
    };
    let mut runs = Vec::new();
    let mut first = 0;
    let mut bytes = 0;
    for index in 0..=files.len() {
        let joins = files.get(index).is_some_and(|file| {
            let fits = bytes + file.decoded_bytes <= RANGE_BYTES as u64;
            fits && !files[first].is_floor() && file.hour() == files[first].hour() && is_alone(first) && is_alone(index)
        });
        if !joins {
            if index - first >= if index == files.len() { COMPACT_AT } else { 2 } {
                runs.push(&files[first..index]);
            }
            first = index;
            bytes = 0;
        }
        bytes += files.get(index).map_or(0, |file| file.decoded_bytes);
    }
    runs
}

/// An archive that has lost commits must not take the place of good answers.
pub(crate) fn check_archive_covers(stream: &str, archived: &Contents, cut: Option<&Offsets>) -> Result<()> {
    ensure!(
        cut.is_none_or(|cut| archived.position.covers(cut)),
        Damaged,
        "the archive of `{stream}` ends before the last generation's cut, so it has lost records. Restore it from a \
         backup, or try `brackish repair`, or delete data/generations to go on without them"
    );
    Ok(())
}
