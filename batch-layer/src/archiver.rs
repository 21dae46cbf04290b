//! From the log to the archive. Nothing is decoded here, so no definition and no bad record can harm the archive.

use std::sync::Arc;

use anyhow::{Result, bail};
use brackish_infra::archive::{ArchiveFile, Contents, RANGE_BYTES, Staged};
use brackish_infra::{Commit, Feed, Portion, Stopped, cores};
use brackish_schemas::{Offset, Offsets, Partition, Time};
use futures::StreamExt;

use crate::MAX_TRIES;

/// While an hour is still being written to, its small files are merged once there are this many.
const COMPACT_AT: usize = 8;

/// Files for everything that the log had at one moment, not yet committed.
pub struct Flush {
    feed: Arc<Feed>,
    base: Arc<Contents>,
    pub files: Vec<Staged>,
    /// A partition that has lost records waits for the user, and the others must not wait with it and lose theirs too.
    stopped: Option<anyhow::Error>,
}

impl Flush {
    pub async fn stage(feed: &Arc<Feed>, ends: &Offsets) -> Result<Self> {
        let base = feed.archive.contents().await?;
        let partitions = futures::stream::iter(ends.iter().collect::<Vec<_>>())
            .map(|(partition, end)| stage_partition(feed, partition, base.position.get(partition), end));
        let (mut files, mut stopped) = (Vec::new(), None);
        for staged in partitions.buffer_unordered(cores()).collect::<Vec<_>>().await {
            match staged {
                Err(error) if error.is::<Stopped>() => stopped = Some(error),
                staged => files.extend(staged?),
            }
        }
        // Had the topic been made again meanwhile, these would be another log's records under the old one's offsets.
        feed.check_log(&base).await?;
        Ok(Self { feed: Arc::clone(feed), base, files, stopped })
    }

    /// One commit for all partitions keeps each write whole in every cut.
    pub async fn commit(self) -> Result<Commit> {
        let commit = if self.files.is_empty() {
            Commit::Done
        } else {
            self.feed.archive.commit(&self.base, &self.files, &[]).await?
        };
        self.stopped.map_or(Ok(commit), Err)
    }
}

async fn stage_partition(feed: &Arc<Feed>, partition: Partition, start: Offset, end: Offset) -> Result<Vec<Staged>> {
    let mut reader = feed.reader(partition, start);
    let (mut staged, mut runs, mut bytes) = (Vec::new(), Vec::new(), 0);
    let mut has_registry = true;
    while let Some(records) = reader.next(end).await? {
        // Archiving does not wait for a registry that is down. Whoever decodes the records asks it again.
        has_registry = has_registry && feed.keep_schemas(&records).await.is_ok();
        bytes += records.bytes();
        runs.push(records);
        if bytes >= RANGE_BYTES || reader.position() == end {
            staged.extend(feed.archive.stage(std::mem::take(&mut runs)).await?);
            bytes = 0;
        }
    }
    Ok(staged)
}

/// Archives every record that the log has now, and then trims the log. Also returns the time that this vouches for.
pub async fn archive(feed: &Arc<Feed>) -> Result<(Arc<Contents>, Time)> {
    archive_portion(feed, &Portion::default()).await
}

pub async fn archive_portion(feed: &Arc<Feed>, portion: &Portion) -> Result<(Arc<Contents>, Time)> {
    let ends = feed.ends().await?;
    let wanted: Offsets = ends.offsets.iter().filter(|(partition, _)| portion.has(*partition)).collect();
    for _ in 0..MAX_TRIES {
        let contents = feed.archive.contents().await?;
        if contents.position.covers(&wanted) {
            feed.trim(&contents).await?;
            return Ok((contents, ends.at));
        }
        // Whoever won, the position decides whether there is more to do.
        let _: Commit = Flush::stage(feed, &wanted).await?.commit().await?;
    }
    bail!("other processes kept changing the archive of `{}`; try again", feed.stream)
}

/// Merges small files. If another writer comes first, the next call tries again.
pub async fn compact(feed: &Feed, portion: &Portion) -> Result<()> {
    let base = feed.archive.contents().await?;
    let (mut staged, mut replaced) = (Vec::new(), Vec::new());
    for run in base
        .files
        .iter()
        .filter(|(partition, _)| portion.has(**partition))
        .flat_map(|(_, files)| mergeable(files))
        .collect::<Vec<_>>()
    {
        staged.extend(feed.archive.stage_merged(run).await?);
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
    let (mut runs, mut first, mut bytes) = (Vec::new(), 0, 0);
    for index in 0..=files.len() {
        let joins = files.get(index).is_some_and(|file| {
            let fits = bytes + file.decoded_bytes <= RANGE_BYTES as u64;
            fits && file.hour() == files[first].hour() && is_alone(first) && is_alone(index)
        });
        if !joins {
            if index - first >= if index == files.len() { COMPACT_AT } else { 2 } {
                runs.push(&files[first..index]);
            }
            (first, bytes) = (index, 0);
        }
        bytes += files.get(index).map_or(0, |file| file.decoded_bytes);
    }
    runs
}
