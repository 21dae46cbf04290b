//! The archive's new records as events, sorted by their time.
//!
//! Sorting is what bounds a recompute's memory and open files however the events are shuffled: each hour's are
//! together, so one file is written at a time. The sort spills to disk.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use async_trait::async_trait;
use brackish_compute::{Counts, StreamPlan};
use brackish_infra::generations::PeriodFile;
use brackish_infra::storage::FileRef;
use brackish_infra::{blocking, parquet_file};
use brackish_schemas::{Offset, Partition, bytes_in_memory};
use futures::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::files::FileWriter;
use super::sort::{Run, Sort, Sorted, Sorter};
use crate::site::{Site, Task};

const MAX_SORTERS: usize = 4;
/// A file of presorted events is closed at this size in memory.
const PRESORTED_BYTES: usize = 4 << 20;

/// Where some new events come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Input {
    Records(Partition, Range<Offset>),
    /// Those of a temporary file that have these times.
    Presorted(FileRef, RangeInclusive<i64>),
}

/// What decoding has set aside, and the counts of all that it has seen.
pub struct Rejects {
    pub writer: FileWriter,
    pub counts: Counts,
}

impl Rejects {
    pub fn new(site: &Site) -> Mutex<Self> {
        Mutex::new(Self { writer: FileWriter::for_set_aside(site), counts: Counts::default() })
    }
}

/// Events of one time come in the order in which the log took them, so the first copy of a duplicate comes first.
pub async fn sorted_events(
    site: &Site,
    plan: &Arc<StreamPlan>,
    inputs: &[Input],
    rejects: &Mutex<Rejects>,
) -> Result<Sorted> {
    let scratch = site.stores.scratch.clone();
    let sort = Sort { plan: Arc::clone(plan), is_log_timed: site.terms.is_log_timed, scratch };
    let (sorters, part) = (site.cores.min(MAX_SORTERS), Part { site, plan, rejects });
    let mut parts = Vec::new();
    for first in 0..sorters {
        let own = inputs.iter().skip(first).step_by(sorters).cloned().collect();
        parts.push(part.runs(Sorter::new(&sort), own).boxed());
    }
    let runs = futures::future::try_join_all(parts).await?;
    sort.merge(runs.into_iter().flatten().collect()).await
}

/// A cluster's first round. It lets the second divide the events by their time, which their copies share.
#[derive(Serialize, Deserialize)]
pub struct Presort {
    pub stream: String,
    pub inputs: Vec<Input>,
}

#[derive(Serialize, Deserialize)]
pub struct Presorted {
    pub files: Vec<PresortedFile>,
    pub set_aside: Vec<PeriodFile>,
    pub counts: Counts,
}

#[derive(Serialize, Deserialize)]
pub struct PresortedFile {
    pub times: RangeInclusive<i64>,
    pub decoded_bytes: u64,
    pub file: FileRef,
}

#[async_trait]
impl Task for Presort {
    const KIND: &'static str = "decode";
    type Output = Presorted;

    async fn run(self, site: &Site) -> Result<Presorted> {
        let (plan, rejects) = (site.program.stream(&self.stream)?, Rejects::new(site));
        let (mut batches, mut open, mut files) =
            (sorted_events(site, plan, &self.inputs, &rejects).await?, Vec::new(), Vec::new());
        while let Some(events) = batches.next().await? {
            open.push(events);
            if open.iter().map(bytes_in_memory).sum::<usize>() >= PRESORTED_BYTES {
                files.extend(presorted(site, plan, std::mem::take(&mut open)).await?);
            }
        }
        files.extend(presorted(site, plan, open).await?);
        let Rejects { writer, counts } = &mut *rejects.lock().await;
        Ok(Presorted { files, set_aside: writer.finish().await?, counts: *counts })
    }
}

async fn presorted(site: &Site, plan: &StreamPlan, batches: Vec<RecordBatch>) -> Result<Option<PresortedFile>> {
    let events = concat_batches(&plan.schema, &batches)?;
    let (times, decoded_bytes) = (plan.times(&events)?, bytes_in_memory(&events) as u64);
    let Some((first, last)) = times.first().zip(times.last()) else { return Ok(None) };
    let file = site.scratch.stage(site.temporary(), blocking(move || parquet_file::encode(&events)).await?).await?;
    Ok(Some(PresortedFile { times: *first..=*last, decoded_bytes, file }))
}

/// What the sorters of one task share.
struct Part<'a> {
    site: &'a Site,
    plan: &'a Arc<StreamPlan>,
    rejects: &'a Mutex<Rejects>,
}

impl Part<'_> {
    async fn runs(&self, mut sorter: Sorter, inputs: Vec<Input>) -> Result<Vec<Run>> {
        for input in inputs {
            sorter = match input {
                Input::Records(partition, range) => self.decode(partition, range, sorter).await?,
                Input::Presorted(file, times) => {
                    let events = self.read(&file, times).await?;
                    blocking(move || sorter.take(events)).await?
                }
            };
        }
        blocking(move || sorter.finish()).await
    }

    async fn decode(&self, partition: Partition, range: Range<Offset>, mut sorter: Sorter) -> Result<Sorter> {
        let definition = &self.plan.definition;
        let feed = self.site.stores.feed(definition)?;
        let mut reader = feed.archive_reader(partition, range.start).for_decoding(definition);
        while let Some(records) = reader.next(range.end).await? {
            self.site.stores.meter.advance((records.end.0 - records.start.0) as u64);
            let (plan, writers) = (Arc::clone(self.plan), feed.writers(definition, &records).await?);
            let sifted = blocking(move || plan.sift(records, &writers)?.finish()).await?;
            {
                let Rejects { writer, counts } = &mut *self.rejects.lock().await;
                *counts = *counts + sifted.counts;
                writer.add(&sifted.set_aside, &[]).await?;
            }
            sorter = blocking(move || sorter.take(sifted.events)).await?;
        }
        Ok(sorter)
    }

    async fn read(&self, file: &FileRef, times: RangeInclusive<i64>) -> Result<RecordBatch> {
        let (content, plan) = (self.site.scratch.read(file).await?, Arc::clone(self.plan));
        blocking(move || {
            let events = parquet_file::decode(content, None)?;
            let wanted: BooleanArray = plan.times(&events)?.iter().map(|time| Some(times.contains(time))).collect();
            Ok(RecordBatch::try_new(Arc::clone(&plan.schema), filter_record_batch(&events, &wanted)?.into_parts().1)?)
        })
        .await
    }
}
