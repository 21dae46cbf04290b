//! The archive's new records as events, sorted by their time.
//!
//! Sorting is what bounds a recompute's memory and open files however the events are shuffled: each period's are
//! together, so one file is written at a time. The sort spills to disk.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use async_trait::async_trait;
use brackish_compute::{Counts, StreamPlan};
use brackish_error::Result;
use brackish_runtime::blocking;
use brackish_schemas::{Offset, Partition, bytes_in_memory};
use brackish_stores::generations::PeriodFile;
use brackish_stores::parquet_file;
use brackish_stores::storage::FileRef;
use futures::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::files::FileWriter;
use super::sort::{Run, Sort, Sorted, Sorter};
use crate::tasks::{Runner, Task};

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
    pub fn new(runner: &Runner) -> Mutex<Self> {
        Mutex::new(Self { writer: FileWriter::for_set_aside(runner), counts: Counts::default() })
    }
}

/// Events of one time come in the order in which the log took them, so the first copy of a duplicate comes first.
pub async fn sorted_events(
    runner: &Runner,
    plan: &Arc<StreamPlan>,
    inputs: &[Input],
    rejects: &Mutex<Rejects>,
) -> Result<Sorted> {
    let scratch = runner.node.stores.scratch.clone();
    let sort = Sort { plan: Arc::clone(plan), is_log_timed: runner.terms.is_log_timed, scratch };
    let sorters = runner.cores.min(MAX_SORTERS);
    let decoding = Decoding { runner, plan, rejects };
    let mut parts = Vec::new();
    for first in 0..sorters {
        let own = inputs.iter().skip(first).step_by(sorters).cloned().collect();
        parts.push(decoding.runs(Sorter::new(&sort), own).boxed());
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

    async fn run(self, runner: &Runner) -> Result<Presorted> {
        let plan = runner.program.stream(&self.stream)?;
        let rejects = Rejects::new(runner);
        let mut batches = sorted_events(runner, plan, &self.inputs, &rejects).await?;
        let mut open = Vec::new();
        let mut files = Vec::new();
        while let Some(events) = batches.next().await? {
            open.push(events);
            if open.iter().map(bytes_in_memory).sum::<usize>() >= PRESORTED_BYTES {
                files.extend(presorted(runner, plan, std::mem::take(&mut open)).await?);
            }
        }
        files.extend(presorted(runner, plan, open).await?);
        let Rejects { writer, counts } = &mut *rejects.lock().await;
        Ok(Presorted { files, set_aside: writer.finish().await?, counts: *counts })
    }
}

async fn presorted(runner: &Runner, plan: &StreamPlan, batches: Vec<RecordBatch>) -> Result<Option<PresortedFile>> {
    let events = concat_batches(&plan.schema, &batches)?;
    let times = plan.times(&events)?;
    let decoded_bytes = bytes_in_memory(&events) as u64;
    let Some((first, last)) = times.first().zip(times.last()) else { return Ok(None) };
    let file = runner.scratch.stage(runner.temporary(), blocking(move || parquet_file::encode(&events)).await?).await?;
    Ok(Some(PresortedFile { times: *first..=*last, decoded_bytes, file }))
}

/// What the sorters of one task share.
struct Decoding<'a> {
    runner: &'a Runner,
    plan: &'a Arc<StreamPlan>,
    rejects: &'a Mutex<Rejects>,
}

impl Decoding<'_> {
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
        let feed = self.runner.node.stores.feed(&self.plan.definition)?;
        let mut reader = feed.archive_reader(partition, range.start).events(self.plan);
        let mut metered = range.start;
        while let Some(sifted) = reader.next(range.end).await? {
            self.runner.node.meter.advance((reader.position().0 - metered.0) as u64);
            metered = reader.position();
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
        let content = self.runner.scratch.read(file).await?;
        let plan = Arc::clone(self.plan);
        blocking(move || {
            let events = parquet_file::decode(content, None)?;
            let wanted: BooleanArray = plan.times(&events)?.iter().map(|time| Some(times.contains(time))).collect();
            Ok(RecordBatch::try_new(Arc::clone(&plan.schema), filter_record_batch(&events, &wanted)?.into_parts().1)?)
        })
        .await
    }
}
