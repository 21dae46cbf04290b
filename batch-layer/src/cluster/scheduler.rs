//! The scheduler. It keeps nothing, and needs no project.

use std::sync::Arc;

use anyhow::Result;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;

use super::{HEARTBEAT, SILENCE};

/// How long the record of a finished job is kept, in seconds.
const KEPT_SECONDS: u64 = 60;

/// Returns only if it fails.
pub async fn schedule(listener: TcpListener) -> Result<()> {
    let address = listener.local_addr()?;
    let config = SchedulerConfig {
        bind_host: address.ip().to_string(),
        bind_port: address.port(),
        // Only here do executors send heartbeats while all their slots are busy.
        scheduling_policy: TaskSchedulingPolicy::PushStaged,
        task_distribution: TaskDistributionPolicy::RoundRobin,
        executor_timeout_seconds: SILENCE.as_secs(),
        no_executors_grace_period_seconds: SILENCE.as_secs(),
        expire_dead_executor_interval_seconds: HEARTBEAT.as_secs(),
        finished_job_data_clean_up_interval_seconds: KEPT_SECONDS / 2,
        finished_job_state_clean_up_interval_seconds: KEPT_SECONDS,
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;
    Ok(start_grpc_service_with_listener(listener, scheduler).await?)
}
