//! The archive's new records as events, sorted by their time.
//!
//! Sorting is what bounds a recompute's memory and open files however the events are shuffled: each hour's are
//! together, so one file is written at a time. The sort spills to disk.

use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use brackish_compute::{Counts, StoreError, StreamPlan};
use brackish_infra::generations::PeriodFile;
use brackish_infra::storage::FileRef;
use brackish_infra::{blocking, parquet_file};
use brackish_schemas::{Offset, Partition, bytes_in_memory};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::sync::mpsc::Sender;

use super::files::FileWriter;
use super::sort_memory::SortMemory;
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
    pub fn new(site: &Site) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { writer: FileWriter::for_set_aside(site), counts: Counts::default() }))
    }
}

/// Events of one time come in the order in which the log took them, so the first copy of a duplicate comes first.
pub fn sorted_events(
    site: &Site,
    plan: &Arc<StreamPlan>,
    inputs: &[Input],
    rejects: &Arc<Mutex<Rejects>>,
) -> Result<SendableRecordBatchStream> {
    let sorters = site.cores.min(MAX_SORTERS);
    let part = |first: usize| -> Arc<dyn PartitionStream> {
        let inputs = inputs.iter().skip(first).step_by(sorters).cloned().collect();
        Arc::new(Part { site: site.clone(), plan: Arc::clone(plan), inputs, rejects: Arc::clone(rejects) })
    };
    let schema = Arc::clone(&plan.schema);
    let decoded =
        StreamingTableExec::try_new(Arc::clone(&schema), (0..sorters).map(part).collect(), None, [], false, None)?;

    // The log's timestamp and then the place.
    let order = plan.definition.columns.len() + usize::from(!site.terms.is_log_timed)..schema.fields().len();
    let keys = [plan.time_column()].into_iter().chain(order);
    let keys =
        keys.map(|index| PhysicalSortExpr::new_default(Arc::new(Column::new(schema.field(index).name(), index))));
    let order = LexOrdering::new(keys).ok_or_else(|| anyhow::anyhow!("there is nothing to sort by"))?;
    let sorted = SortExec::new(order.clone(), Arc::new(decoded)).with_preserve_partitioning(true);
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(SortMemory::default()))
        .with_temp_file_path(&site.stores.scratch)
        .with_max_temp_directory_size(u64::MAX);
    let context = TaskContext::default().with_runtime(runtime.build_arc()?);
    Ok(SortPreservingMergeExec::new(order, Arc::new(sorted)).execute(0, Arc::new(context))?)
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
            (sorted_events(site, plan, &self.inputs, &rejects)?, Vec::new(), Vec::new());
        while let Some(events) = batches.try_next().await? {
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

type Events = Sender<datafusion::error::Result<RecordBatch>>;

#[derive(Clone)]
struct Part {
    site: Site,
    plan: Arc<StreamPlan>,
    inputs: Vec<Input>,
    rejects: Arc<Mutex<Rejects>>,
}

impl Part {
    async fn send(self, sender: Events) -> Result<()> {
        for input in self.inputs.clone() {
            match input {
                Input::Records(partition, range) => self.decode(partition, range, &sender).await?,
                Input::Presorted(file, times) => sender.send(Ok(self.read(&file, times).await?)).await?,
            }
        }
        Ok(())
    }

    async fn decode(&self, partition: Partition, range: Range<Offset>, sender: &Events) -> Result<()> {
        let feed = self.site.stores.feed(&self.plan.definition)?;
        let mut reader = feed.archive_reader(partition, range.start);
        while let Some(records) = reader.next(range.end).await? {
            self.site.stores.meter.advance((records.end.0 - records.start.0) as u64);
            let (plan, writers) = (Arc::clone(&self.plan), feed.writers(&self.plan.definition, &records).await?);
            let sifted = blocking(move || plan.sift(records, &writers)?.finish()).await?;
            {
                let Rejects { writer, counts } = &mut *self.rejects.lock().await;
                *counts = *counts + sifted.counts;
                writer.add(&sifted.set_aside, &[]).await?;
            }
            sender.send(Ok(sifted.events)).await?;
        }
        Ok(())
    }

    async fn read(&self, file: &FileRef, times: RangeInclusive<i64>) -> Result<RecordBatch> {
        let (content, plan) = (self.site.scratch.read(file).await?, Arc::clone(&self.plan));
        blocking(move || {
            let events = parquet_file::decode(content, None)?;
            let wanted: BooleanArray = plan.times(&events)?.iter().map(|time| Some(times.contains(time))).collect();
            Ok(RecordBatch::try_new(Arc::clone(&plan.schema), filter_record_batch(&events, &wanted)?.into_parts().1)?)
        })
        .await
    }
}

impl PartitionStream for Part {
    fn schema(&self) -> &SchemaRef {
        &self.plan.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut batches = RecordBatchReceiverStreamBuilder::new(Arc::clone(self.schema()), 2);
        let sending = self.clone().send(batches.tx());
        batches.spawn(async { sending.await.map_err(StoreError::wrap) });
        batches.build()
    }
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.inputs).finish()
    }
}
