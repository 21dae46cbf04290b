//! Which records are past their retention.

use std::sync::Arc;
use std::time::Duration;

use brackish_error::Result;
use brackish_schemas::{CURSOR_HEADER, Offsets, Time};
use brackish_stores::Feed;
use brackish_stores::archive::ArchiveFile;
use brackish_stores::seals::Seal;

/// How much longer than its retention a record may wait for the schedule, and its file for other engines: a 24th, in whole
/// seconds, and at most a day. Each expiry reads all retained events, so one for every few records would cost too much.
pub fn slack(retention: Duration) -> Duration {
    Duration::from_secs(retention.as_secs() / 24).min(Duration::from_hours(24))
}

/// The records from a seal's floor to the first of each partition that is not old yet.
pub struct Survey {
    /// The seal with the new floor, its time and the cursors. Its history and its counts are still the old ones.
    pub seal: Seal,
    pub records: u64,
    pub erased: u64,
    /// The log timestamp of the oldest.
    pub oldest: Option<Time>,
}

impl Survey {
    /// Of the records before `limit` that the log took before `cutoff`.
    pub async fn new(feed: &Arc<Feed>, old: &Seal, cutoff: Time, limit: &Offsets) -> Result<Self> {
        let written = archived_before(feed, cutoff).await?;
        let mut survey = Self { seal: old.clone(), records: 0, erased: 0, oldest: None };
        for (partition, limit) in limit.iter() {
            let mut reader = feed.reader(partition, old.floor.get(partition));
            while let Some(records) = reader.next(limit).await? {
                let mut stamps = records.offsets.values().iter().zip(records.timestamps.values());
                let young = stamps.position(|(offset, time)| *time >= cutoff.0 && *offset >= written.get(partition).0);
                let expired = records.range(records.start, young.map_or(records.end, |row| records.place(row).offset));
                let times = || expired.timestamps.values().iter().map(|time| Time(*time));
                let seal = &mut survey.seal;
                seal.complete_since =
                    seal.complete_since.max(times().max().map(|newest| Time(newest.0 + 1).min(cutoff)));
                seal.floor.advance(partition, expired.end);
                expired.headers(CURSOR_HEADER).for_each(|cursor| seal.keep_cursor(cursor));
                survey.oldest = survey.oldest.into_iter().chain(times()).min();
                survey.records += expired.len() as u64;
                survey.erased += expired.erasures().len() as u64;
                if young.is_some() {
                    break;
                }
            }
        }
        Ok(survey)
    }
}

/// How far the archive had come by some time. Kafka's timestamps are the producers' to choose, and one that lies in the
/// future must not keep its record, and all after it, for ever.
async fn archived_before(feed: &Feed, time: Time) -> Result<Offsets> {
    let stored = feed.archive.list().await?;
    let contents = feed.archive.contents().await?;
    let listed = contents.paths();
    let old = stored.into_iter().filter(|file| file.modified < time && listed.contains(file.path.as_str()));
    Ok(old
        .filter_map(|file| ArchiveFile::parse(file.path, file.bytes))
        .map(|file| (file.partition, file.range.end))
        .collect())
}
