//! New events in the order of their time: dropping the duplicates, and writing and folding the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use async_trait::async_trait;
use brackish_compute::{Counts, Seen, StreamPlan, duplicates};
use brackish_error::Result;
use brackish_schemas::{Offset, Offsets, Partition, Place};
use brackish_speed::DedupIndex;
use brackish_stores::generations::StreamFiles;
use serde::{Deserialize, Serialize};

use super::decode::{Input, Rejects, sorted_events};
use super::files::FileWriter;
use super::folding::{Foldings, Parts};
use crate::tasks::{Runner, Task};

#[derive(Serialize, Deserialize)]
pub struct WriteEvents {
    pub stream: String,
    /// They hold every new copy of each of their events.
    pub inputs: Vec<Input>,
    /// The parent's files in which such a copy may be, and the identities of the expired events.
    pub known: StreamFiles,
    /// Indices among the stream's folds.
    pub folds: Vec<usize>,
    pub cut: Offsets,
}

#[derive(Serialize, Deserialize)]
pub struct WrittenEvents {
    pub files: StreamFiles,
    /// Of the records that it decoded, with the duplicates still counted as events.
    pub counts: Counts,
    pub duplicates: u64,
    pub parts: Parts,
}

#[async_trait]
impl Task for WriteEvents {
    const KIND: &'static str = "write";
    type Output = WrittenEvents;

    async fn run(self, runner: &Runner) -> Result<WrittenEvents> {
        let node = &runner.node;
        let plan = runner.program.stream(&self.stream)?;
        let mut writer = FileWriter::for_events(runner, plan);
        let rejects = Rejects::new(runner);
        let mut foldings = Foldings::new(runner, &self.stream, &self.folds)?;
        let mut batches = sorted_events(runner, plan, &self.inputs, &rejects).await?;
        let known = Arc::new(self.known);
        let mut dedup = Dedup::new(plan, DedupIndex::new(&node.stores.storage, plan, known));
        while let Some(events) = batches.next().await? {
            node.meter.advance(events.num_rows() as u64);
            let events = dedup.keep_first(events).await?;
            writer.add(&events, &plan.times(&events)?).await?;
            foldings.add(events).await?;
        }

        // The sort does not carry the records' bytes, so those of the duplicates are read again.
        let Rejects { writer: set_aside, counts } = &mut *rejects.lock().await;
        let feed = node.stores.feed(&plan.definition)?;
        let mut copies = 0;
        for (partition, mut places) in dedup.duplicates {
            places.sort_unstable();
            copies += places.len() as u64;
            let mut reader = feed.archive_reader(partition, Offset(0)).for_decoding(&plan.definition);
            let mut rest = &places[..];
            while let Some(next) = rest.first() {
                reader.seek(next.offset);
                let Some(records) = reader.next(self.cut.get(partition)).await? else { break };
                let (here, later) = rest.split_at(rest.partition_point(|place| place.offset < records.end));
                rest = later;
                set_aside.add(&duplicates(plan, records, here)?, &[]).await?;
            }
        }
        let files = StreamFiles {
            events: writer.finish().await?,
            set_aside: set_aside.finish().await?,
            ..StreamFiles::default()
        };
        Ok(WrittenEvents { files, counts: *counts, duplicates: copies, parts: foldings.finish().await? })
    }
}

/// Finds the duplicates among events that come sorted by their time. Copies share that time, so only the identities of
/// the latest one are held.
struct Dedup<'a> {
    plan: &'a StreamPlan,
    known: DedupIndex,
    time: i64,
    seen: Seen,
    duplicates: BTreeMap<Partition, Vec<Place>>,
}

impl<'a> Dedup<'a> {
    fn new(plan: &'a StreamPlan, known: DedupIndex) -> Self {
        Self { plan, known, time: i64::MIN, seen: Seen::default(), duplicates: BTreeMap::new() }
    }

    async fn keep_first(&mut self, events: RecordBatch) -> Result<RecordBatch> {
        let Some(columns) = self.plan.identity_columns() else { return Ok(events) };
        let times = self.plan.times(&events)?;
        let identities = self.plan.identities(&events.project(&columns)?)?;
        let known = self.known.contains(&times, &identities).await?;
        let mut kept = Vec::with_capacity(times.len());
        for (row, place) in self.plan.places(&events).enumerate() {
            if std::mem::replace(&mut self.time, times[row]) != times[row] {
                // Clearing takes as long as the set is large, and one busy moment would make it so for good.
                self.seen.clear();
                self.seen.shrink_to(1_024);
            }
            kept.push(!known[row] && self.seen.insert(identities[row]));
            if !kept[row] {
                self.duplicates.entry(place.partition).or_default().push(place);
            }
        }
        Ok(filter_record_batch(&events, &BooleanArray::from(kept))?)
    }
}
