//! The archive's new records as events, sorted by their time.
//!
//! Sorting is what bounds a recompute's memory and open files however the events are shuffled: each hour's are
//! together, so one file is written at a time. The sort spills to disk.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use brackish_compute::{Counts, StoreError, StreamPlan};
use brackish_infra::{Feed, Stores, blocking, cores};
use brackish_schemas::{Offset, Offsets, Partition};
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use tokio::sync::Mutex;
use tokio::sync::mpsc::Sender;

use super::files::FileWriter;
use super::stream::Job;

/// For each core that sorts.
const SORT_MEMORY: usize = 160 << 20;
const MAX_SORTERS: usize = 4;

/// What decoding has set aside, and the counts of all that it has seen.
pub struct Rejects {
    pub writer: FileWriter,
    pub counts: Counts,
}

/// Events of one time come in the order in which the log took them, so the first copy of a duplicate comes first.
pub async fn sorted_events(
    job: &Job<'_>,
    from: &Offsets,
    rejects: &Arc<Mutex<Rejects>>,
) -> Result<SendableRecordBatchStream> {
    let mut ranges: Vec<(Partition, Range<Offset>)> = Vec::new();
    for (partition, files) in &job.archived.files {
        let mut start = from.get(*partition);
        for end in files.iter().map(|file| file.range.end) {
            if end > start {
                ranges.push((*partition, std::mem::replace(&mut start, end)..end));
            }
        }
    }
    let sorters = cores().min(MAX_SORTERS);
    let part = |first: usize| -> Arc<dyn PartitionStream> {
        let ranges = ranges.iter().skip(first).step_by(sorters).cloned().collect();
        Arc::new(Part {
            stores: Arc::clone(job.stores),
            plan: Arc::clone(job.plan),
            feed: Arc::clone(job.feed),
            ranges,
            rejects: Arc::clone(rejects),
        })
    };
    let schema = Arc::clone(&job.plan.schema);
    let decoded =
        StreamingTableExec::try_new(Arc::clone(&schema), (0..sorters).map(part).collect(), None, [], false, None)?;

    // The log's timestamp and then the place. Kafka's timestamps are the producers' to choose, so they are left out.
    let order = job.plan.definition.columns.len() + usize::from(!job.stores.log.is_embedded())..schema.fields().len();
    let keys = [job.plan.time_column()].into_iter().chain(order);
    let keys =
        keys.map(|index| PhysicalSortExpr::new_default(Arc::new(Column::new(schema.field(index).name(), index))));
    let order = LexOrdering::new(keys).ok_or_else(|| anyhow::anyhow!("there is nothing to sort by"))?;
    let sorted = SortExec::new(order.clone(), Arc::new(decoded)).with_preserve_partitioning(true);
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(FairSpillPool::new(sorters * SORT_MEMORY)))
        .with_temp_file_path(&job.stores.scratch)
        .with_max_temp_directory_size(u64::MAX);
    let context = TaskContext::default().with_runtime(runtime.build_arc()?);
    Ok(SortPreservingMergeExec::new(order, Arc::new(sorted)).execute(0, Arc::new(context))?)
}

#[derive(Clone)]
struct Part {
    stores: Arc<Stores>,
    plan: Arc<StreamPlan>,
    feed: Arc<Feed>,
    ranges: Vec<(Partition, Range<Offset>)>,
    rejects: Arc<Mutex<Rejects>>,
}

impl Part {
    async fn decode(self, sender: Sender<datafusion::error::Result<RecordBatch>>) -> Result<()> {
        for (partition, range) in self.ranges {
            let mut reader = self.feed.archive_reader(partition, range.start);
            while let Some(records) = reader.next(range.end).await? {
                self.stores.meter.advance((records.end.0 - records.start.0) as u64);
                let (plan, writers) =
                    (Arc::clone(&self.plan), self.feed.writers(&self.plan.definition, &records).await?);
                let sifted = blocking(move || plan.sift(records, &writers)?.finish()).await?;
                {
                    let Rejects { writer, counts } = &mut *self.rejects.lock().await;
                    *counts = *counts + sifted.counts;
                    writer.add(&sifted.set_aside, &[]).await?;
                }
                sender.send(Ok(sifted.events)).await?;
            }
        }
        Ok(())
    }
}

impl PartitionStream for Part {
    fn schema(&self) -> &SchemaRef {
        &self.plan.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut batches = RecordBatchReceiverStreamBuilder::new(Arc::clone(self.schema()), 2);
        let decoding = self.clone().decode(batches.tx());
        batches.spawn(async { decoding.await.map_err(StoreError::wrap) });
        batches.build()
    }
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.ranges).finish()
    }
}
