//! Fitting one model to a generation's events.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, filter_record_batch, take_record_batch};
use async_trait::async_trait;
use brackish_compute::StreamPlan;
use brackish_compute::model::{Examples, Model, Trained, Training};
use brackish_error::{Code, Context, Error, Result};
use brackish_node::Node;
use brackish_runtime::blocking;
use brackish_stores::generations::{PeriodFile, scan};
use brackish_stores::storage::FileRef;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::tasks::{Runner, Task};

/// The search for the latest examples goes no further back than this many events.
const MAX_WARM_UP_EVENTS: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Fit {
    pub model: String,
    /// All of its stream's.
    pub files: Vec<PeriodFile>,
    /// How many will go on from it.
    pub learners: usize,
}

#[async_trait]
impl Task for Fit {
    const KIND: &'static str = "fit";
    /// A temporary file, or the model's own error.
    type Output = Result<FileRef, String>;

    async fn run(self, runner: &Runner) -> Result<Self::Output> {
        match self.fit(runner).await {
            Ok(trained) => runner.scratch.stage(runner.temporary(), trained.encode()?).await.map(Ok),
            Err(error) if error.is(Code::Failed) || error.is(Code::DataLimit) => Ok(Err(error.to_string())),
            Err(error) => Err(error),
        }
    }
}

impl Fit {
    async fn fit(&self, runner: &Runner) -> Result<Trained> {
        let model = runner.program.models().find(|model| model.name == self.model);
        let model = model.with_context(|| format!("there is no model `{}`", self.model))?;
        let plan = runner.program.stream(model.stream())?;
        let mut columns = plan.columns_for(std::slice::from_ref(model.fold()?));
        if let Err(index) = columns.binary_search(&plan.time_column()) {
            columns.insert(index, plan.time_column());
        }
        let mut reader = Reader { node: &runner.node, plan, model, columns, since: i64::MIN };
        // An event that is dated in the future does not count as the latest.
        let now = brackish_runtime::now();
        let past = &self.files[..self.files.partition_point(|file| file.period <= now)];
        let periods: Vec<_> = past.chunk_by(|a, b| a.period == b.period).rev().collect();
        if let Some(window) = model.window {
            let mut latest = None;
            for files in &periods {
                let mut batches = reader.events(files);
                while let Some(events) = batches.try_next().await? {
                    latest = plan.times(&events)?.into_iter().filter(|time| *time <= now.0).max().max(latest);
                }
                if latest.is_some() {
                    break;
                }
            }
            reader.since = (brackish_schemas::Time(latest.unwrap_or(i64::MIN)) - window).0;
        }
        let length = plan.definition.partition_by.micros();
        let is_too_old = |file: &PeriodFile| file.period.0 + length <= reader.since;

        let mut training = Training::new(model);
        let mut batches = reader.events(&self.files[self.files.partition_point(is_too_old)..]);
        while let Some(events) = batches.try_next().await? {
            let model = Arc::clone(model);
            training = blocking(move || training.add(&examples(&model, &events)?).map(|()| training)).await?;
        }

        let mut latest = Vec::new();
        let mut read = 0;
        for files in periods.into_iter().take_while(|files| !is_too_old(&files[0])) {
            if latest.iter().map(Examples::len).sum::<usize>() >= Training::WARM_UP || read >= MAX_WARM_UP_EVENTS {
                break;
            }
            read += files.iter().map(|file| file.rows).sum::<u64>();
            latest.extend(reader.latest(files).await?);
        }
        latest.reverse();
        let learners = self.learners;
        blocking(move || training.finish(&latest, learners)).await
    }
}

fn examples(model: &Model, events: &RecordBatch) -> Result<Examples> {
    let fold = model.fold()?;
    model.examples(events)?.map_err(|failure| Error::new(Code::Failed, failure.message(fold)))
}

struct Reader<'a> {
    node: &'a Node,
    plan: &'a StreamPlan,
    model: &'a Model,
    columns: Vec<usize>,
    /// Only later events are read.
    since: i64,
}

impl Reader<'_> {
    fn events(&self, files: &[PeriodFile]) -> impl futures::Stream<Item = Result<RecordBatch>> + Unpin + use<'_> {
        scan::in_order(&self.node.stores.storage, files, &self.columns).and_then(|events| {
            let within = || {
                let events = self.plan.widen(&events, &self.columns)?;
                let is_recent: Vec<bool> = self.plan.times(&events)?.iter().map(|time| *time > self.since).collect();
                Ok(filter_record_batch(&events, &BooleanArray::from(is_recent))?)
            };
            std::future::ready(within())
        })
    }

    /// The examples of the last events of one period, in the order of time.
    async fn latest(&self, files: &[PeriodFile]) -> Result<Option<Examples>> {
        const KEPT: usize = 64 * Training::WARM_UP;
        let mut batches = self.events(files);
        let mut kept = None::<RecordBatch>;
        while let Some(events) = batches.try_next().await? {
            let events = concat_batches(events.schema_ref(), kept.iter().chain([&events]))?;
            let keys: Vec<_> = self.plan.times(&events)?.into_iter().zip(self.plan.places(&events)).collect();
            let mut order: Vec<u32> = (0..keys.len() as u32).collect();
            // By offset before partition, which mixes the partitions as they arrived.
            order.sort_by_key(|row| {
                let (time, place) = keys[*row as usize];
                (time, place.offset, place.partition, place.item)
            });
            let order = UInt32Array::from(order.split_off(order.len().saturating_sub(KEPT)));
            kept = Some(take_record_batch(&events, &order)?);
        }
        kept.map(|events| examples(self.model, &events)).transpose()
    }
}
