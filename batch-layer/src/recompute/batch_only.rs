//! The views that cannot be split, which each recompute computes whole.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use brackish_budget::{Budget, Stop};
use brackish_compute::{BatchOnly, Program, Query};
use brackish_error::{Code, Context, Error, Result};
use brackish_node::Programs;
use brackish_serving::Snapshot;
use brackish_stores::generations::{Generation, Manifest, StoredRows};
use serde::{Deserialize, Serialize};

use crate::tasks::{Runner, Task};

/// How often a view gives way to queries when memory is short, and how long it waits after each time.
const TRIES: usize = 2;
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub struct Compute {
    /// Has its events and folds.
    pub folded: Manifest,
    pub view: String,
}

#[async_trait]
impl Task for Compute {
    const KIND: &'static str = "batch-only";
    /// The error is the view's own, and fails it alone.
    type Output = Result<StoredRows, String>;

    async fn run(self, runner: &Runner) -> Result<Self::Output> {
        let Runner { node, program, .. } = runner;
        let view = program.views.get(&self.view).and_then(|view| Some((&view.fingerprint, view.batch_only.as_ref()?)));
        let (fingerprint, whole) = view.with_context(|| format!("`{}` is not a batch-only view", self.view))?;
        let folded = Generation::new(&node.stores.generations, self.folded, Arc::clone(program));
        let rows = tokio::select! {
            rows = compute(program, whole, Arc::new(Snapshot::at_cut(&node.stores, &folded))) => rows?,
            () = replaced(&node.programs, fingerprint) => Err("it was changed or dropped meanwhile".into()),
        };
        Ok(match rows {
            Ok(rows) => Ok(node.stores.generations.stage_rows(&runner.terms.attempt, rows).await?),
            Err(cause) => Err(cause),
        })
    }
}

/// A shortage of memory that queries cause is not the view's failure. At its last try they give way to it instead.
async fn compute(program: &Program, view: &BatchOnly, snapshot: Arc<Snapshot>) -> Result<Result<RecordBatch, String>> {
    let whole = || program.whole(Query::whole(view), Arc::clone(&snapshot) as _);
    for _ in 0..TRIES {
        match whole().await {
            Err(error) if error.is(Code::Crowded) => tokio::time::sleep(PAUSE).await,
            outcome => return outcome,
        }
    }
    let budget = Budget::urgent();
    match budget.run(whole()).await {
        Err(why @ Stop::TooLarge) => Ok(Err(Error::from(why).to_string())),
        outcome => outcome?,
    }
}

/// Returns once the definitions no longer have a view, so that one which would never end can be taken back.
async fn replaced(programs: &Programs, fingerprint: &str) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let current = programs.current().await;
        if current.is_ok_and(|program| program.views.values().all(|view| view.fingerprint != fingerprint)) {
            return;
        }
    }
}
