//! Running a query within the limits, for both ports.

use std::pin::pin;
use std::sync::Arc;

use arrow::array::RecordBatch;
use brackish_budget::Budget;
use brackish_compute::engine::batch_bytes;
use brackish_compute::of_running;
use brackish_error::{Code, Error, Result};
use brackish_serving::{Answer, Ask, Level};
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, debug_span};

use crate::{Gateway, Problem};

/// How many rows are written between two looks at a result's size.
const SLICE_ROWS: usize = 1_024;
/// And how many bytes, unless one row has more.
const SLICE_BYTES: usize = 4 << 20;
/// JSON writes a control character as six.
const WRITTEN_PER_BYTE: usize = 6;

impl Gateway {
    /// Dropping the future cancels the query. `render` is called again if it has to start again.
    pub async fn ask<T, F>(
        self: &Arc<Self>,
        ask: Ask,
        level: Level,
        render: impl Fn(Answer) -> F + Send + Sync + 'static,
    ) -> Result<T, Problem>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Problem>> + Send,
    {
        let gateway = Arc::clone(self);
        let is_light = self.serving.is_light(&ask);
        let work = async move {
            if let Ask::Sql { text, .. } | Ask::Latest { clauses: text, .. } = &ask {
                gateway.limits.check_sql(text)?;
            }
            // These futures are large, and a span that owned one would copy it.
            let query = pin!(async {
                let mut again = (!is_light).then(|| ask.clone());
                let mut ask = ask;
                loop {
                    let outcome = match gateway.serving.answer(ask, &level).await {
                        Ok(answer) => pin!(render(answer)).instrument(debug_span!("run")).await,
                        Err(error) => Err(error.into()),
                    };
                    // An erasure gives a query no grace, and may have deleted its generation from under it.
                    match again.take().filter(|_| outcome.as_ref().is_err_and(|problem| problem.0.is(Code::Damaged))) {
                        Some(same) => ask = same,
                        None => return outcome,
                    }
                }
            });
            query.instrument(debug_span!("query")).await
        };
        if is_light { self.lightly(work).await } else { self.metered(work).await }
    }

    /// For work that is too short to be worth another thread, and must not wait behind SQL.
    pub async fn lightly<T>(&self, work: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
        let _turn = self.lookups.try_acquire().map_err(|_| self.too_many())?;
        self.in_time(work).await
    }

    /// As [`Self::spawn_query`], and all the work counts as one query against `query_memory`.
    pub async fn metered<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Problem>> + Send + 'static,
    ) -> Result<T, Problem> {
        self.spawn_query(async { brackish_budget::metered(work).await? }).await
    }

    /// Runs work on the threads for queries. Dropping the future stops it, even if it never yields.
    pub async fn spawn_query<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Problem>> + Send + 'static,
    ) -> Result<T, Problem> {
        let turn = Arc::clone(&self.queries).try_acquire_owned().map_err(|_| self.too_many())?;
        let budget = Budget::unlimited();
        let work = budget.run(work);
        let task = AbortOnDropHandle::new(
            self.query_threads.spawn(
                async move {
                    // A query that is cancelled keeps its turn until it has really stopped.
                    let _turn = turn;
                    work.await?
                }
                .in_current_span(),
            ),
        );
        self.in_time(async {
            task.await.map_err(|error| Problem::new(Code::Internal, format!("the query failed: {error}")))?
        })
        .await
    }

    fn too_many(&self) -> Problem {
        Problem::busy(format!("too many queries are under way: the limit `queries` is {}", self.limits.queries))
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
        let time = self.limits.query_time;
        let late = |_| {
            Problem::new(
                Code::Cancelled,
                format!("no answer at this read level within the limit `query_time` of {time:?}"),
            )
        };
        tokio::time::timeout(time, work).await.map_err(late)?
    }
}

/// Hands a result to `write` in slices.
pub async fn drain(
    mut rows: SendableRecordBatchStream,
    mut write: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<(), Problem> {
    while let Some(batch) = rows.try_next().await.map_err(|error| of_running(&error))? {
        let mut first = 0;
        while first < batch.num_rows() {
            let mut slice = batch.slice(first, SLICE_ROWS.min(batch.num_rows() - first));
            let mut bytes = batch_bytes(&slice);
            while bytes > SLICE_BYTES && slice.num_rows() > 1 {
                slice = slice.slice(0, slice.num_rows() / 2);
                bytes = batch_bytes(&slice);
            }
            brackish_budget::reserve(WRITTEN_PER_BYTE * bytes);
            write(&slice).map_err(unwritable)?;
            first += slice.num_rows();
            tokio::task::coop::consume_budget().await;
        }
    }
    Ok(())
}

pub fn unwritable(error: Error) -> Problem {
    // Arrow's writers refuse some values, such as a date that has no spelling.
    let error = if error.is(Code::Internal) { error.context("the result cannot be written") } else { error };
    Problem(error.or_code(Code::Failed))
}
