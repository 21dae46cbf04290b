//! Handing a round of tasks to a scheduler, and waiting for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use ballista_core::config::BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK;
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use brackish_infra::storage::nonce;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::{StreamExt, TryStreamExt};

use super::health::Health;
use super::{Address, Fault, ORDER, Order, SILENCE, fault_of, output_of};
use crate::site::{Site, Task};

const READS_AT_ONCE: usize = 16;

pub async fn run<T: Task>(site: &Site, scheduler: &Address, tasks: Vec<T>) -> Result<Vec<T::Output>> {
    let health = Health::new(scheduler)?;
    health.check().await?;
    let (folder, mut orders) = (site.temporary(), Vec::new());
    for (index, task) in tasks.into_iter().enumerate() {
        let order = Order { version: Site::version(), terms: site.terms.clone(), kind: T::KIND.into(), task };
        orders.push((format!("{folder}/{index}{ORDER}"), serde_json::to_vec(&order)?));
    }
    let orders: Vec<String> = site.scratch.stage_all(orders).await?.into_iter().map(|file| file.path).collect();
    let outcome = tokio::select! {
        outcome = submit(scheduler, &orders) => outcome,
        outcome = watch(site, &health, &folder, &orders) => outcome,
    };
    if let Err(error) = outcome {
        return Err(fault(site, &folder).await.unwrap_or(error));
    }
    let read = |order: String| async move {
        let output = site.scratch.get(&output_of(&order)).await?;
        let output = output.with_context(|| format!("{order} was not carried out"))?;
        anyhow::Ok(serde_json::from_slice::<T::Output>(&output)?)
    };
    futures::stream::iter(orders).map(read).buffered(READS_AT_ONCE).try_collect().await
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
    let (config, codec) = (session.ballista_config(), BallistaPhysicalExtensionCodec::default());
    let route = scheduler.route()?;
    // The job has succeeded by the time that there is a stream, and its rows say nothing more.
    let job = execute_physical_plan::<PhysicalPlanNode>(route.url(), &config, plan, &codec, nonce(), session).await;
    job.map(drop).map_err(|error| anyhow!("the cluster at {scheduler} did not finish: {}", error.message()))
}

/// Reports progress, and fails once the cluster has been unable to work for too long. It also sees the round end, since
/// an executor tells the scheduler of a task only once, and that may not arrive.
async fn watch(site: &Site, health: &Health<'_>, folder: &str, orders: &[String]) -> Result<()> {
    let (meter, mut last_well) = (&site.stores.meter, Instant::now());
    let stage = meter.stage().name;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let names = site.scratch.names(folder).await.unwrap_or_default();
        let done = names.iter().filter(|name| name.ends_with(&output_of(ORDER))).count();
        if done == orders.len() {
            return Ok(());
        }
        ensure!(!names.iter().any(|name| name.ends_with(&fault_of(ORDER))), "a task failed on an executor");
        meter.begin(stage.clone(), orders.len() as u64);
        meter.advance(done as u64);
        match health.check().await {
            Ok(()) => last_well = Instant::now(),
            Err(error) if last_well.elapsed() > SILENCE => return Err(error),
            Err(_) => {}
        }
    }
}

/// What a task said of its own failure.
async fn fault(site: &Site, folder: &str) -> Option<anyhow::Error> {
    let name = site.scratch.names(folder).await.ok()?.into_iter().find(|name| name.ends_with(&fault_of(ORDER)))?;
    Some(match serde_json::from_slice(&site.scratch.get(&format!("{folder}/{name}")).await.ok()??).ok()? {
        Fault::Damaged(damaged) => damaged.into(),
        Fault::Other(message) => anyhow!("on an executor: {message}"),
    })
}
