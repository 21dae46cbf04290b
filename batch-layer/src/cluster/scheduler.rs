//! The scheduler. It keeps nothing, and needs no project.

use std::collections::HashMap;
use std::sync::Arc;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::extension::EndpointOverrideFn;
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use brackish_error::{Error, Result, bail};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::tunnel::{Credentials, Route, bind_inner, gate};
use super::{HEARTBEAT, SILENCE};

/// How long the record of a finished job is kept, in seconds.
const KEPT_SECONDS: u64 = 60;
/// Past this many tunnels, those to executors that have left are closed.
const KEPT_TUNNELS: usize = 1_024;

/// Returns only if it fails.
pub async fn schedule(listener: TcpListener, credentials: Option<Credentials>) -> Result<()> {
    let Some(credentials) = credentials else { return serve(listener, None).await };
    let inner = bind_inner().await?;
    let address = inner.local_addr()?;
    tokio::select! {
        outcome = serve(inner, Some(through_tunnels(credentials.clone()))) => outcome,
        () = gate(&listener, &credentials, address) => bail!(Transient, "its port has closed"),
    }
}

/// Sends what is meant for an executor through a tunnel to it.
fn through_tunnels(credentials: Credentials) -> EndpointOverrideFn {
    let tunnels = Mutex::new(HashMap::<String, Route>::new());
    Arc::new(move |executor| {
        let host = executor.uri().host().ok_or("an executor has no host")?;
        let port = executor.uri().port_u16().ok_or("an executor has no port")?;
        let address = format!("{host}:{port}");
        let mut tunnels = tunnels.lock();
        if !tunnels.contains_key(&address) {
            if tunnels.len() >= KEPT_TUNNELS {
                tunnels.retain(|_, tunnel| tunnel.has_connections());
            }
            tunnels.insert(address.clone(), Route::tunnel(&credentials, host, port).map_err(Error::boxed)?);
        }
        Ok(create_grpc_client_endpoint(tunnels[&address].url(), Some(&GrpcClientConfig::default()))?)
    })
}

async fn serve(listener: TcpListener, to_executors: Option<EndpointOverrideFn>) -> Result<()> {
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
        override_create_grpc_client_endpoint: to_executors,
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;
    Ok(start_grpc_service_with_listener(listener, scheduler).await?)
}
