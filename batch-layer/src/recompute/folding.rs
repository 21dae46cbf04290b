//! Folding events in bounded memory.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use brackish_compute::{Failure, Fold, Folding};
use brackish_error::Result;
use brackish_runtime::blocking;
use brackish_stores::generations::{PeriodFile, StreamFiles, scan};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::merge::FoldState;
use crate::tasks::{Runner, Task};

/// What some events add up to, each with the index of its fold among the stream's. A fold may have any number.
pub type Parts = Vec<(usize, Result<FoldState, Failure>)>;

pub struct Foldings<'a> {
    runner: &'a Runner,
    folds: Vec<(usize, Arc<Fold>)>,
    open: Vec<Folding>,
    parts: Parts,
}

impl<'a> Foldings<'a> {
    pub fn new(runner: &'a Runner, stream: &str, indices: &[usize]) -> Result<Self> {
        let all = runner.program.folds(stream);
        let folds: Vec<_> = indices.iter().map(|fold_index| (*fold_index, Arc::clone(&all[*fold_index]))).collect();
        let open = folds.iter().map(|(_, fold)| Folding::new(fold)).collect::<Result<_>>()?;
        Ok(Self { runner, folds, open, parts: Vec::new() })
    }

    pub async fn add(&mut self, events: RecordBatch) -> Result<()> {
        self.update(move |folding| folding.add_events(&events)).await
    }

    /// Gives more to each of the folds, and spills the largest if they then take too much.
    pub async fn update(&mut self, add: impl Fn(&mut Folding) -> Result<()> + Send + 'static) -> Result<()> {
        let mut open = std::mem::take(&mut self.open);
        let fold = move || open.iter_mut().try_for_each(add).map(|()| open);
        self.open = blocking(fold).await?;
        let mut sizes: Vec<(usize, usize)> = self.open.iter().map(Folding::bytes).enumerate().collect();
        sizes.sort_unstable_by_key(|(_, bytes)| Reverse(*bytes));
        let mut total: usize = sizes.iter().map(|(_, bytes)| bytes).sum();
        for (index, bytes) in sizes {
            // The other half is for the sorted copy.
            if total as u64 > self.runner.terms.view_memory / 2 {
                self.close(index, true).await?;
                total -= bytes;
            }
        }
        Ok(())
    }

    async fn close(&mut self, index: usize, spills: bool) -> Result<()> {
        let (fold_index, fold) = self.folds[index].clone();
        let folding = std::mem::replace(&mut self.open[index], Folding::new(&fold)?);
        let part = match blocking(move || folding.into_partial()).await? {
            Ok(state) if spills => Ok(FoldState::spill(self.runner, &fold, state).await?),
            partial => partial.map(FoldState::Held),
        };
        self.parts.push((fold_index, part));
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Parts> {
        for index in 0..self.open.len() {
            let has_spilled = self.parts.iter().any(|(fold_index, _)| *fold_index == self.folds[index].0);
            self.close(index, has_spilled || self.runner.is_executor()).await?;
        }
        Ok(self.parts)
    }
}

/// Folds all the events of a stream's files. `folds` are indices among the stream's.
pub async fn refold(runner: &Runner, stream: &str, folds: Vec<usize>, files: &StreamFiles) -> Result<Parts> {
    if folds.is_empty() {
        return Ok(Parts::new());
    }
    let rows = files.events.iter().map(|file| file.rows).sum();
    runner.node.meter.begin(format!("Folding the events of `{stream}`"), rows);
    let shares = runner.divide(files.events.clone(), |file| file.decoded_bytes);
    let tasks = shares.into_iter().map(|files| Refold { stream: stream.to_owned(), folds: folds.clone(), files });
    Ok(runner.run(tasks.collect()).await?.into_iter().flatten().collect())
}

/// Folds some of the parent's events.
#[derive(Serialize, Deserialize)]
pub struct Refold {
    pub stream: String,
    /// Indices among the stream's folds.
    pub folds: Vec<usize>,
    pub files: Vec<PeriodFile>,
}

#[async_trait]
impl Task for Refold {
    const KIND: &'static str = "fold";
    type Output = Parts;

    async fn run(self, runner: &Runner) -> Result<Parts> {
        let plan = runner.program.stream(&self.stream)?;
        let mut foldings = Foldings::new(runner, &self.stream, &self.folds)?;
        let columns = plan.columns_for(&foldings.folds.iter().map(|(_, fold)| Arc::clone(fold)).collect::<Vec<_>>());
        let mut batches = scan::one_by_one(&runner.node.stores.storage, &self.files, &columns);
        while let Some(events) = batches.try_next().await? {
            runner.node.meter.advance(events.num_rows() as u64);
            foldings.add(plan.widen(&events, &columns)?).await?;
        }
        foldings.finish().await
    }
}
