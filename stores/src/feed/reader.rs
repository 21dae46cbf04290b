//! The one reader of a partition, which takes from the archive whatever the log no longer has.

use std::sync::Arc;

use brackish_error::{Code, Result, bail};
use brackish_runtime::{BATCH_BYTES, BATCH_ROWS};
use brackish_schemas::decode::Footprint;
use brackish_schemas::{Offset, Partition, Records, Stream};

use super::Feed;
use crate::log::Cursor;

const MAX_RECORDS: usize = 2 * BATCH_ROWS;

pub struct PartitionReader {
    pub(super) feed: Arc<Feed>,
    partition: Partition,
    next: Offset,
    use_log: bool,
    /// Whether the archive's list of files is to be read afresh before the next records.
    must_refresh: bool,
    footprint: Option<Footprint>,
    cursor: Option<Box<dyn Cursor>>,
    /// What was fetched and reaches past `next`.
    loaded: Option<Records>,
}

impl Feed {
    pub fn reader(self: &Arc<Self>, partition: Partition, from: Offset) -> PartitionReader {
        PartitionReader {
            feed: Arc::clone(self),
            partition,
            next: from,
            use_log: true,
            must_refresh: false,
            footprint: None,
            cursor: None,
            loaded: None,
        }
    }

    /// A reader that needs no log. It reads no file that was replaced before it began, as those of an erasure are.
    pub fn archive_reader(self: &Arc<Self>, partition: Partition, from: Offset) -> PartitionReader {
        PartitionReader { use_log: false, must_refresh: true, ..self.reader(partition, from) }
    }
}

impl PartitionReader {
    /// Gives so few records at a time that their events fit in a batch, however many of the columns are null.
    pub fn for_decoding(self, stream: &Stream) -> Self {
        let footprint = Footprint::of(stream);
        Self { footprint: Some(self.footprint.map_or(footprint, |other| other.max(footprint))), ..self }
    }

    pub fn position(&self) -> Offset {
        self.next
    }

    pub fn seek(&mut self, offset: Offset) {
        self.next = offset;
    }

    /// The next range's records, of which there may be none. `None` at `until`, which must be within the stream's end.
    pub async fn next(&mut self, until: Offset) -> Result<Option<Records>> {
        if self.next >= until {
            return Ok(None);
        }
        let found = match self.loaded.take().filter(|loaded| (loaded.start..loaded.end).contains(&self.next)) {
            Some(loaded) => loaded,
            None => self.fetch(until).await?,
        };
        let offsets = found.offsets.values();
        let first = offsets.partition_point(|offset| *offset < self.next.0);
        let starts = &found.values.value_offsets()[first..];
        let fitting = starts[1..].partition_point(|end| (end - starts[0]) as usize <= BATCH_BYTES);
        let fitting = fitting.min(MAX_RECORDS);
        let fitting =
            self.footprint.map_or(fitting, |footprint| footprint.fitting(&found, first, fitting, BATCH_BYTES));
        let limit = offsets.get(first + fitting.max(1));
        let records = found.range(self.next, limit.map_or(until, |limit| until.min(Offset(*limit))));
        self.next = records.end;
        self.loaded = Some(found).filter(|found| found.end > self.next);
        Ok(Some(records))
    }

    async fn fetch(&mut self, until: Offset) -> Result<Records> {
        let feed = &self.feed;
        let partition = self.partition;
        let next = self.next;
        if self.must_refresh {
            feed.archive.contents().await?;
            self.must_refresh = false;
        }
        // The archive comes first where it is known to reach: a compacted log may since have dropped records.
        match feed.archive.read(&feed.archive.last_seen(), partition, next).await {
            Ok(Some(records)) => return Ok(records),
            Err(error) if !error.is(Code::Damaged) && !self.use_log => return Err(error),
            _ => {}
        }
        if self.use_log && feed.state().await?.skip_at(partition, next).is_none() {
            let binding = feed.binding().await?;
            if binding.epoch == partition.epoch {
                let cursor = match &mut self.cursor {
                    Some(cursor) => cursor,
                    none => {
                        let mut cursor = feed.shared.log.cursor(&binding.topic, partition);
                        if !feed.is_embedded() && next <= feed.archive.last_seen().position.get(partition) {
                            feed.check_continuity(&mut *cursor, partition).await?;
                        }
                        none.insert(cursor)
                    }
                };
                if let Some(records) = cursor.read(next..until).await? {
                    return feed.without_subjects(records).await;
                }
            }
        }
        // The archive may have grown, or been compacted.
        if let Some(records) = feed.archive.read(&*feed.archive.contents().await?, partition, next).await? {
            return Ok(records);
        } else if let Some(skip) = feed.load_state().await?.1.skip_at(partition, next) {
            return Ok(Records::empty(partition, next, skip.end));
        } else if self.use_log {
            feed.check_loss().await?;
        }
        bail!(
            Damaged,
            "the records of `{}` from {partition}, offset {next} are in neither the log nor the archive",
            feed.stream
        )
    }
}
