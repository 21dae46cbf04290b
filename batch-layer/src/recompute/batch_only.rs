//! The views that cannot be split, which each recompute computes whole.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use async_trait::async_trait;
use brackish_budget::{Budget, Stop};
use brackish_compute::{BatchOnly, Program, Query, engine};
use brackish_infra::generations::{Generation, Manifest, StoredRows};
use brackish_infra::{Snapshot, Stores};
use serde::{Deserialize, Serialize};

use crate::site::{Site, Task};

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

    async fn run(self, site: &Site) -> Result<Self::Output> {
        let Site { stores, program, .. } = site;
        let view = program.views.get(&self.view).and_then(|view| Some((&view.fingerprint, view.batch_only.as_ref()?)));
        let (fingerprint, whole) = view.with_context(|| format!("`{}` is not a batch-only view", self.view))?;
        let folded = Generation::new(&stores.generations, self.folded, Arc::clone(program));
        let rows = tokio::select! {
            rows = compute(program, whole, Arc::new(Snapshot::at_cut(stores, &folded))) => rows?,
            () = replaced(stores, fingerprint) => Err("it was changed or dropped meanwhile".into()),
        };
        Ok(match rows {
            Ok(rows) => Ok(stores.generations.stage_rows(&site.terms.attempt, rows).await?),
            Err(cause) => Err(cause),
        })
    }
}

/// A shortage of memory that queries cause is not the view's failure. At its last try they give way to it instead.
async fn compute(program: &Program, view: &BatchOnly, snapshot: Arc<Snapshot>) -> Result<Result<RecordBatch, String>> {
    let whole = || program.whole(Query::whole(view), Arc::clone(&snapshot) as _);
    for _ in 0..TRIES {
        match whole().await {
            Err(error) if engine::stop_of(&error) == Some(Stop::Crowded) => tokio::time::sleep(PAUSE).await,
            outcome => return Ok(outcome?),
        }
    }
    let budget = Budget::urgent();
    match budget.run(whole()).await {
        Err(why @ Stop::TooLarge) => Ok(Err(why.to_string())),
        outcome => Ok(outcome??),
    }
}

/// Returns once the definitions no longer have a view, so that one which would never end can be taken back.
async fn replaced(stores: &Stores, fingerprint: &str) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let current = stores.current_program().await;
        if current.is_ok_and(|program| program.views.values().all(|view| view.fingerprint != fingerprint)) {
            return;
        }
    }
}
