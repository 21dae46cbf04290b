//! Reading a stage's output for a query.

use std::sync::Arc;

use brackish_compute::{Failures, Found, Hashed, Hashes, Slot, Stage};
use brackish_error::{Result, bail};
use brackish_runtime::blocking;
use brackish_stores::runs::{Run, SHARD_BYTES, Wanted, ranges};

use super::ViewState;
use crate::scan::Scan;

impl ViewState {
    fn runs(&self, stage: &Stage, slot: Slot) -> Option<Vec<Run>> {
        Some(self.stepped.get(&stage.id)?.as_ref().ok()?.get(&slot).cloned().unwrap_or_default())
    }

    /// `None` if the stage has been given up. Fails while a row or a key fails in it or below it.
    pub async fn output_runs(&self, stage: &Arc<Stage>) -> Result<Option<Vec<Run>>> {
        let Some(runs) = self.runs(stage, Slot::Output) else { return Ok(None) };
        for stage in Stage::with_inputs([stage]) {
            for slot in Slot::FAILURES {
                if let Some(cause) = self.failure(&stage, slot).await? {
                    bail!(Failed, "in the view `{}`: {cause}", stage.view);
                }
            }
        }
        Ok(Some(runs))
    }

    /// The same as rows.
    pub async fn output(&self, stage: &Arc<Stage>, hashes: Hashes) -> Result<Option<Found>> {
        let Some(runs) = self.output_runs(stage).await? else { return Ok(None) };
        let schema = stage.schema_of(Slot::Output);
        let scan = Scan { reader: self.reader(), runs, schema: Arc::clone(&schema), hashes };
        let stage = Arc::clone(stage);
        // The files that are being read last as long as the state does.
        let spill = self.spill();
        let finish = move |_: &Hashes, parts: Vec<Hashed>| {
            let _files = &spill;
            Ok(Hashed::merge(&schema, &parts)?.cancelled()?.narrowed(&stage.schema)?.rows)
        };
        scan.run(finish).await.map(Some)
    }

    async fn failure(&self, stage: &Stage, slot: Slot) -> Result<Option<String>> {
        let Some(runs) = self.runs(stage, slot).filter(|runs| !runs.is_empty()) else { return Ok(None) };
        for range in ranges(runs.iter().flat_map(Run::block_sizes), SHARD_BYTES as u64) {
            let changes = self.reader().read(&runs, &stage.schema_of(slot), Wanted::Within(&range)).await?;
            if let Some(cause) = blocking(move || Failures::standing(changes)).await? {
                return Ok(Some(cause));
            }
        }
        Ok(None)
    }
}
