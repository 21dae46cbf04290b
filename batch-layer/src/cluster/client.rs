//! Handing a round of tasks to a scheduler, and waiting for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use ballista_core::config::BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK;
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use brackish_error::{Code, Context, Error, OrCode, Result, ensure, err};
use brackish_node::Meter;
use brackish_stores::storage::{Storage, nonce};
use bytes::Bytes;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::{StreamExt, TryStreamExt};

use super::health::Health;
use super::{Address, Fault, ORDER, SILENCE, fault_of, output_of};

const READS_AT_ONCE: usize = 16;

/// One round of orders.
pub struct Round<'a> {
    pub scheduler: &'a Address,
    /// The one that the executors have too.
    pub storage: &'a Storage,
    /// A new one, for the orders and their outputs.
    pub folder: String,
    pub meter: &'a Meter,
}

impl Round<'_> {
    /// Returns each order's output.
    pub async fn run(&self, orders: Vec<Vec<u8>>) -> Result<Vec<Bytes>> {
        let health = Health::new(self.scheduler)?;
        health.check().await?;
        let files = (0..).zip(orders).map(|(index, order)| (format!("{}/{index}{ORDER}", self.folder), order));
        let paths: Vec<String> =
            self.storage.stage_all(files.collect()).await?.into_iter().map(|file| file.path).collect();
        let outcome = tokio::select! {
            outcome = submit(self.scheduler, &paths) => outcome,
            outcome = watch(self, &health, &paths) => outcome,
        };
        if let Err(error) = outcome {
            return Err(fault(self).await.unwrap_or(error));
        }
        let read = |order: String| async move {
            self.storage
                .get(&output_of(&order))
                .await?
                .with_context(|| format!("{order} was not carried out"))
                .or_code(Code::Transient)
        };
        futures::stream::iter(paths).map(read).buffered(READS_AT_ONCE).try_collect().await
    }
}

async fn submit(scheduler: &Address, orders: &[String]) -> Result<()> {
    let schema = Arc::new(Schema::new(vec![Field::new("order", DataType::Utf8, false)]));
    let partition = |order: &String| {
        let path = Arc::new(StringArray::from(vec![order.as_str()]));
        RecordBatch::try_new(Arc::clone(&schema), vec![path]).map(|row| vec![row])
    };
    let partitions = orders.iter().map(partition).collect::<Result<Vec<_>, _>>()?;
    let plan = MemorySourceConfig::try_new_exec(&partitions, Arc::clone(&schema), None)?;
    let session = SessionConfig::new_with_ballista()
        .with_ballista_adaptive_query_planner(false)
        .set_usize(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1);
    let config = session.ballista_config();
    let codec = BallistaPhysicalExtensionCodec::default();
    let route = scheduler.route()?;
    // The job has succeeded by the time that there is a stream, and its rows say nothing more.
    let job = execute_physical_plan::<PhysicalPlanNode>(route.url(), &config, plan, &codec, nonce(), session).await;
    job.map(drop).map_err(|error| err!(Transient, "the cluster at {scheduler} did not finish: {}", error.message()))
}

/// Reports progress, and fails once the cluster has been unable to work for too long. It also sees the round end, since
/// an executor tells the scheduler of a task only once, and that may not arrive.
async fn watch(Round { storage, folder, meter, .. }: &Round<'_>, health: &Health<'_>, orders: &[String]) -> Result<()> {
    let mut last_well = Instant::now();
    let phase = meter.phase().name;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let names = storage.names(folder).await.unwrap_or_default();
        let done = names.iter().filter(|name| name.ends_with(&output_of(ORDER))).count();
        if done == orders.len() {
            return Ok(());
        }
        ensure!(!names.iter().any(|name| name.ends_with(&fault_of(ORDER))), "a task failed on an executor");
        meter.begin(phase.clone(), orders.len() as u64);
        meter.advance(done as u64);
        match health.check().await {
            Ok(()) => last_well = Instant::now(),
            Err(error) if last_well.elapsed() > SILENCE => return Err(error),
            Err(_) => {}
        }
    }
}

/// What a task said of its own failure.
async fn fault(Round { storage, folder, .. }: &Round<'_>) -> Option<Error> {
    let name = storage.names(folder).await.ok()?.into_iter().find(|name| name.ends_with(&fault_of(ORDER)))?;
    Some(match serde_json::from_slice(&storage.get(&format!("{folder}/{name}")).await.ok()??).ok()? {
        Fault::Damaged(damaged) => damaged.into(),
        Fault::Other(code, message) => Error::new(code, format!("on an executor: {message}")),
    })
}
