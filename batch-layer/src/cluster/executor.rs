//! An executor, which carries out orders and runs no other plan.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use ballista_core::JobId;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::extension::EndpointOverrideFn;
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use ballista_executor::ArrowFlightServerProvider;
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::executor_server::TERMINATING;
use ballista_executor::shutdown::Shutdown;
use brackish_compute::explained;
use brackish_error::{Code, Context, OrCode, Result, bail};
use brackish_stores::storage::{Damaged, Storage};
use brackish_stores::{SCRATCH, Stores};
use bytes::Bytes;
use datafusion::common::plan_datafusion_err;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use datafusion::prelude::SessionConfig;
use futures::future::BoxFuture;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::health::Health;
use super::tunnel::{bind_inner, gate};
use super::{Address, Fault, HEARTBEAT, ORDER, fault_of, output_of};

pub struct Executor {
    pub scheduler: Address,
    pub listen: SocketAddr,
    /// The host by which the scheduler reaches it.
    pub advertise: String,
    /// How many tasks it runs at once.
    pub slots: usize,
    pub perform: Performer,
}

/// Carries out an order, and returns its output.
pub type Performer = Arc<dyn Fn(Bytes) -> BoxFuture<'static, Result<Vec<u8>>> + Send + Sync>;

/// Works for the scheduler until it loses it, or a signal comes.
pub async fn execute(stores: &Stores, executor: &Executor) -> Result<()> {
    let Executor { scheduler, listen, advertise, .. } = executor;
    // Ballista would not say why it cannot connect. It is no fault that there is no executor yet.
    Health::new(scheduler)?.has_executors().await?;
    let Some(credentials) = scheduler.credentials() else { return serve(stores, executor, *listen, advertise).await };
    let public = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    // Ballista binds the port itself, and must know its number first.
    let inner = bind_inner().await?.local_addr()?;
    // The scheduler makes a URL of this, a colon and the inner port. The slash turns those into a path, which it ignores.
    let host = format!("{advertise}:{}/", listen.port());
    tokio::select! {
        outcome = serve(stores, executor, inner, &host) => outcome,
        () = gate(&public, credentials, inner) => bail!(Transient, "its port has closed"),
    }
}

async fn serve(stores: &Stores, executor: &Executor, listen: SocketAddr, host: &str) -> Result<()> {
    let route = executor.scheduler.route()?;
    let folder = tempfile::tempdir_in(&stores.scratch).context("cannot make a temporary folder")?;
    let ip = listen.ip();
    let url = route.url();
    let stopping = Arc::new(Notify::new());
    // Ballista would report to the address that the scheduler has for itself, which may mean nothing here.
    let scheduler: EndpointOverrideFn =
        Arc::new(move |_| Ok(create_grpc_client_endpoint(url.clone(), Some(&GrpcClientConfig::default()))?));
    // Nobody fetches rows from it, so this service opens no port, and only passes on that it is told to stop.
    let told = Arc::clone(&stopping);
    let no_rows: Arc<ArrowFlightServerProvider> = Arc::new(move |_, _, mut shutdown: Shutdown, _| {
        let told = Arc::clone(&told);
        tokio::spawn(async move {
            shutdown.recv().await;
            told.notify_one();
            Ok(())
        })
    });
    let config = ExecutorProcessConfig {
        bind_host: if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() },
        external_host: Some(host.to_owned()),
        port: listen.port(),
        grpc_port: listen.port(),
        scheduler_host: executor.scheduler.host.clone(),
        scheduler_port: executor.scheduler.port,
        vcores: executor.slots,
        task_scheduling_policy: TaskSchedulingPolicy::PushStaged,
        executor_heartbeat_interval_seconds: HEARTBEAT.as_secs(),
        work_dir: Some(folder.path().display().to_string()),
        override_execution_engine: Some(Arc::new(Engine {
            storage: stores.storage.clone(),
            perform: Arc::clone(&executor.perform),
            threads: Handle::current(),
        })),
        override_arrow_flight_service: Some(no_rows),
        override_create_grpc_client_endpoint: Some(scheduler),
        ..ExecutorProcessConfig::default()
    };
    // An earlier call has left this set.
    TERMINATING.store(false, Ordering::Release);
    // When it loses the scheduler, Ballista drops its running tasks and then waits for ever for them to finish.
    let stuck = async {
        stopping.notified().await;
        tokio::time::sleep(HEARTBEAT).await;
    };
    tokio::select! {
        outcome = start_executor_process(Arc::new(config)) => outcome.or_code(Code::Transient),
        () = stuck => bail!(Transient, "it has stopped answering"),
    }
}

#[derive(Clone)]
struct Engine {
    storage: Storage,
    perform: Performer,
    /// Ballista's own have stacks too small for planning.
    threads: Handle,
}

impl ExecutionEngine for Engine {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        folder: &str,
        config: &SessionConfig,
    ) -> datafusion::common::Result<Arc<dyn QueryStageExecutor>> {
        let orders = orders_in(plan.as_ref()).ok_or_else(|| plan_datafusion_err!("this executor runs only orders"))?;
        let part = |row: RecordBatch| Arc::new(Ordered { engine: self.clone(), row }) as Arc<dyn PartitionStream>;
        let schema = plan.children()[0].schema();
        let parts = orders.into_iter().map(part).collect();
        let carried_out = StreamingTableExec::try_new(schema, parts, None, [], false, None)?;
        let plan = replace_children_if_necessary(plan, vec![Arc::new(carried_out)])?;
        DefaultExecutionEngine::new().create_query_stage_exec(job, stage, task, partitions, plan, folder, config)
    }
}

/// The one row of each partition, if the stage is as the client makes them.
fn orders_in(stage: &dyn ExecutionPlan) -> Option<Vec<RecordBatch>> {
    let [scan] = stage.children()[..] else { return None };
    let table = scan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref::<MemorySourceConfig>()?;
    table.partitions().iter().map(|rows| rows.first().filter(|row| path_in(row).is_some()).cloned()).collect()
}

fn path_in(row: &RecordBatch) -> Option<&str> {
    let path = row.columns().first()?.as_string_opt::<i32>()?.iter().next()??;
    let steps = path.strip_prefix(SCRATCH)?.strip_prefix('/')?.strip_suffix(ORDER)?;
    steps.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'/').then_some(path)
}

struct Ordered {
    engine: Engine,
    row: RecordBatch,
}

impl PartitionStream for Ordered {
    fn schema(&self) -> &SchemaRef {
        self.row.schema_ref()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let engine = self.engine.clone();
        let path = path_in(&self.row).unwrap_or_default().to_owned();
        let mut outcome = RecordBatchReceiverStreamBuilder::new(self.row.schema(), 1);
        let work =
            async move { carry_out(&engine, &path).await.map_err(|error| DataFusionError::External(error.boxed())) };
        outcome.spawn_on(work, &self.engine.threads);
        outcome.build()
    }
}

impl fmt::Debug for Ordered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        path_in(&self.row).fmt(f)
    }
}

async fn carry_out(Engine { storage, perform, .. }: &Engine, path: &str) -> Result<()> {
    // Ballista runs a lost executor's finished tasks again too.
    if storage.get(&output_of(path)).await?.is_some() {
        return Ok(());
    }
    let order = storage.get(path).await?;
    let order = order
        .context("an executor cannot find its order; it must have the same storage as the project")
        .or_code(Code::Transient)?;
    match perform(order).await.map_err(explained) {
        Ok(output) => storage.create(&output_of(path), output).await.map(drop),
        Err(error) => {
            let message = format!("{error:#}");
            tracing::warn!("a task failed: {message}");
            let fault = match error.details::<Damaged>() {
                Some(file) => Fault::Damaged(file.clone()),
                None => Fault::Other(error.code(), message),
            };
            storage.create(&fault_of(path), serde_json::to_vec(&fault)?).await?;
            Err(error)
        }
    }
}
