//! Running a plan under a budget.

use std::any::Any;
use std::sync::Arc;

use brackish_budget::{Budget, Stop};
use brackish_dialect::carry;
use datafusion::common::Result;
use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use datafusion::error::DataFusionError;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::guard::{self, Pace};
use super::pool::QueryPool;
use super::weight::batch_bytes;

/// So much of a join's result is held back, since the query can start again only while nobody has seen a row.
const HELD_BACK_BYTES: usize = 16 << 20;

fn stopped(why: Stop) -> DataFusionError {
    carry(why.into())
}

/// Runs work under the current query's budget, or else under a new one.
pub async fn metered<T>(work: BoxFuture<'_, Result<T>>) -> Result<T> {
    brackish_budget::metered(work).await.map_err(stopped)?
}

/// Optimises a plan and runs it, under the current query's budget or else under a new one.
pub async fn run(session: &SessionState, plan: &LogicalPlan) -> Result<SendableRecordBatchStream> {
    let budget = Budget::current_or_new();
    let plan = budget.run(session.create_physical_plan(plan).boxed()).await.map_err(stopped)??;
    let rows = execute(plan, &session.task_ctx());
    let schema = rows.schema();
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, budget.stream(rows).map(|rows| rows.map_err(stopped)?))))
}

/// Runs a plan with a guard on each operator. Nothing happens until the rows are asked for.
pub fn execute(plan: Arc<dyn ExecutionPlan>, context: &TaskContext) -> SendableRecordBatchStream {
    let pool = Arc::new(QueryPool::new());
    let runtime = RuntimeEnv { memory_pool: Arc::clone(&pool) as _, ..RuntimeEnv::clone(&context.runtime_env()) };
    let context = TaskContext::default().with_session_config(context.session_config().clone());
    let schema = plan.schema();
    let rows = stream::once(start(plan, context.with_runtime(Arc::new(runtime))).boxed()).try_flatten();
    let blame = move |error: DataFusionError| match error.find_root() {
        DataFusionError::ResourcesExhausted(_) => stopped(pool.blame()),
        _ => error,
    };
    Box::pin(RecordBatchStreamAdapter::new(schema, rows.map_err(blame)))
}

/// Starts again with smaller batches for as long as a join meets rows that are too wide for them.
async fn start(mut plan: Arc<dyn ExecutionPlan>, context: TaskContext) -> Result<SendableRecordBatchStream> {
    let mut batch_rows = context.session_config().batch_size();
    loop {
        let pace = Arc::new(Pace::new(batch_rows));
        let config = context.session_config().clone().with_batch_size(batch_rows);
        let paced = TaskContext::default().with_session_config(config).with_runtime(context.runtime_env());
        let rows = execute_stream(guard::each_operator(Arc::clone(&plan), &pace)?, Arc::new(paced))?;
        if !guard::has_join(&plan) {
            return Ok(rows);
        }
        let mut rows = rows.fuse();
        let mut first = Vec::new();
        let mut bytes = 0;
        // Rows with no columns have no bytes, and must end the wait too.
        while bytes < HELD_BACK_BYTES
            && let Some(batch) = rows.next().await
        {
            bytes += batch.as_ref().map_or(HELD_BACK_BYTES, |batch| batch_bytes(batch) + batch.num_rows());
            first.push(batch);
        }
        let Some(fewer) = pace.take_change() else {
            return Ok(Box::pin(RecordBatchStreamAdapter::new(plan.schema(), stream::iter(first).chain(rows))));
        };
        batch_rows = fewer;
        plan = reset_plan_states(plan)?;
    }
}

/// Makes the tasks that DataFusion spawns a part of the query that spawns them.
pub(super) fn follow_tasks() {
    type Output = Box<dyn Any + Send>;
    struct Carry;
    impl JoinSetTracer for Carry {
        fn trace_future(&self, task: BoxFuture<'static, Output>) -> BoxFuture<'static, Output> {
            brackish_budget::carry(task).boxed()
        }

        fn trace_block(&self, work: Box<dyn FnOnce() -> Output + Send>) -> Box<dyn FnOnce() -> Output + Send> {
            Box::new(brackish_budget::carry_blocking(work))
        }
    }
    // It fails only when it has been set before.
    set_join_set_tracer(&Carry).ok();
}
