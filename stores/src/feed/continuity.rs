//! Noticing that a log has lost records and given their offsets to others, as after an unclean election of a leader.
//!
//! The log's ends do not show that once producers have passed the old ones. So before a reader goes on from the archive
//! into the log, it checks that the log's record at the archive's last offset is the one that was archived.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use brackish_error::{Result, bail};
use brackish_schemas::{Offset, Partition, Records};
use parking_lot::Mutex;

use super::Feed;
use crate::archive::Contents;
use crate::catalog::StreamState;
use crate::log::{Cursor, Landmark, Topic};

/// For each partition, an end of the archive and the last record before it. This saves reading a file to find that.
#[derive(Default)]
pub struct Landmarks(Mutex<HashMap<Partition, (Offset, Landmark)>>);

impl Feed {
    /// Takes records that are about to be archived, in their order.
    pub fn note_archived(&self, records: &Records) {
        let mut known = self.landmarks.0.lock();
        let earlier = known.get(&records.partition).filter(|(end, _)| *end == records.start).map(|(_, last)| *last);
        if let Some(last) = Landmark::last_of(records).or(earlier) {
            known.insert(records.partition, (records.end, last));
        }
    }

    async fn last_archived(&self, archived: &Contents, partition: Partition) -> Result<Option<Landmark>> {
        let end = archived.position.get(partition);
        let known = self.landmarks.0.lock().get(&partition).copied();
        if let Some((_, last)) = known.filter(|(known, _)| *known == end) {
            return Ok(Some(last));
        }
        let files = archived.files.get(&partition).into_iter().flatten();
        let Some(file) = files.rev().find(|file| file.decoded_bytes > 0) else { return Ok(None) };
        let records = self.archive.read(archived, partition, file.range.start).await?;
        let last = records.as_ref().and_then(Landmark::last_of);
        self.landmarks.0.lock().extend(last.map(|last| (partition, (end, last))));
        Ok(last)
    }

    /// Stops the stream, in every process and until the user decides, if the log is not what the archive came from.
    pub(super) async fn check_continuity(&self, cursor: &mut dyn Cursor, partition: Partition) -> Result<()> {
        let archived = self.archive.last_seen();
        // A file that cannot be read is reported by whoever needs its records, and archiving must go on meanwhile.
        let Ok(Some(last)) = self.last_archived(&archived, partition).await else { return Ok(()) };
        if last.is_in(cursor, archived.position.get(partition), self.is_compacted()).await? {
            return Ok(());
        }
        let (number, state) = self.load_state().await?;
        if state.epoch == partition.epoch && !state.has_diverged {
            self.change(number, &StreamState { has_diverged: true, ..StreamState::clone(&state) }).await?;
        }
        bail!(self.diverged())
    }

    /// Where the log's own records begin: after the last one in `range` that it shares with the archive.
    pub(super) async fn parting(
        &self,
        archived: &Contents,
        topic: &Topic,
        partition: Partition,
        range: Range<Offset>,
    ) -> Result<Offset> {
        let mut cursor = self.shared.log.cursor(topic, partition);
        let mut parting = range.end;
        let mut end = range.end;
        while end > range.start.max(archived.floor.get(partition))
            && let Some(records) = self.archive.read(archived, partition, Offset(end.0 - 1)).await?
        {
            let records = records.range(range.start, end);
            end = records.start;
            if records.is_empty() {
                continue;
            }
            let ours: HashSet<Landmark> = Landmark::all_of(&records).collect();
            let mut next = records.start;
            let mut last_shared = None;
            while next < records.end
                && let Some(logged) = cursor.read(next..records.end).await?
            {
                last_shared = Landmark::all_of(&logged)
                    .rfind(|record| ours.contains(record) || ours.contains(&record.erased()))
                    .or(last_shared);
                next = logged.end;
            }
            match last_shared {
                Some(shared) => return Ok(Offset(shared.offset.0 + 1)),
                None => parting = records.start,
            }
        }
        Ok(parting)
    }
}
