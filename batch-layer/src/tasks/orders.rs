//! Tasks as orders for the cluster, and back.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use brackish_error::{Context, Result, ensure};
use brackish_node::Node;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Runner, Task, Terms};
use crate::cluster::Performer;

#[derive(Serialize, Deserialize)]
struct Order<T> {
    version: String,
    terms: Terms,
    kind: String,
    task: T,
}

/// What a process must have in common with this one to run its tasks.
fn version() -> String {
    format!("Brackish {}, {}", env!("CARGO_PKG_VERSION"), brackish_compute::stamp())
}

pub fn encode<T: Task>(terms: &Terms, task: T) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Order { version: version(), terms: terms.clone(), kind: T::KIND.into(), task })?)
}

/// The tasks that an executor can run, by [`Task::KIND`].
#[derive(Default)]
pub struct TaskKinds(HashMap<&'static str, RunEncoded>);

type RunEncoded = fn(&Runner, Value) -> BoxFuture<'_, Result<Vec<u8>>>;

fn run_encoded<T: Task>(runner: &Runner, task: Value) -> BoxFuture<'_, Result<Vec<u8>>> {
    async move { Ok(serde_json::to_vec(&serde_json::from_value::<T>(task)?.run(runner).await?)?) }.boxed()
}

impl TaskKinds {
    pub fn with<T: Task>(mut self) -> Self {
        self.0.insert(T::KIND, run_encoded::<T>);
        self
    }

    pub fn performer(self, node: &Arc<Node>) -> Performer {
        let kinds = Arc::new(self);
        let node = Arc::clone(node);
        Arc::new(move |order| {
            let kinds = Arc::clone(&kinds);
            let node = Arc::clone(&node);
            async move { kinds.perform(&node, &order).await }.boxed()
        })
    }

    async fn perform(&self, node: &Arc<Node>, order: &[u8]) -> Result<Vec<u8>> {
        let started = Instant::now();
        let Order::<Value> { version: theirs, terms, kind, task } = serde_json::from_slice(order)?;
        ensure!(theirs == version(), Transient, "it is {}, and the order is from {theirs}", version());
        let run = self.0.get(kind.as_str()).with_context(|| format!("there is no task `{kind}`"))?;
        let runner = Runner::on_executor(node, &node.programs.with_spread(terms.revision, &terms.spread).await?, terms);
        let output = run(&runner, task).await?;
        tracing::info!("finished a task, {kind}, in {:.2?}", started.elapsed());
        Ok(output)
    }
}
