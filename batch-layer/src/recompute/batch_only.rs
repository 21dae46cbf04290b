//! The views that cannot be split, which each recompute computes whole.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use brackish_compute::Query;
use brackish_infra::generations::{Generation, Manifest, StoredRows};
use brackish_infra::{Snapshot, Stores};
use serde::{Deserialize, Serialize};

use crate::site::{Site, Task};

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
            rows = program.whole(Query::whole(whole), Arc::new(Snapshot::at_cut(stores, &folded))) => rows?,
            () = replaced(stores, fingerprint) => Err("it was changed or dropped meanwhile".into()),
        };
        Ok(match rows {
            Ok(rows) => Ok(stores.generations.stage_rows(&site.terms.attempt, rows).await?),
            Err(cause) => Err(cause),
        })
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
