//! Trying views and models on the present data, before their definitions are stored.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use brackish_batch::tasks::Runner;
use brackish_compute::model::{Model, Training};
use brackish_compute::{Failure, Fold, Folding, Periods, Program, Reading};
use brackish_error::{Code, Result};
use brackish_node::Node;
use brackish_runtime::blocking;
use brackish_serving::Snapshot;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::plain::{self, Decoded, Plain, Seals, reach};

/// A query that takes longer, with the time for each million records added, counts as working. One that would never end
/// can be taken back once it is stored, and not before.
const QUERY_TIME: Duration = Duration::from_secs(30);
const TIME_FOR_A_MILLION: Duration = Duration::from_secs(20);

pub struct Trial<'a> {
    node: &'a Arc<Node>,
    program: &'a Program,
    seals: &'a Seals,
    /// Has the program with no view materialized, and the files of `decoded`.
    runner: Option<Runner>,
    /// By the stream's fingerprint.
    decoded: HashMap<String, Decoded>,
}

impl<'a> Trial<'a> {
    pub fn new(node: &'a Arc<Node>, program: &'a Program, seals: &'a Seals) -> Self {
        Self { node, program, seals, runner: None, decoded: HashMap::new() }
    }

    /// Why a view or a model fails, if it does. What cannot fail is not run.
    pub async fn failure(&mut self, name: &str) -> Result<Option<String>> {
        let program = self.program;
        if let Some(model) = program.models().find(|model| model.name == name && model.select.is_some()) {
            return match self.of_fold(model.fold()?).await? {
                None => self.of_size(model).await,
                failure => Ok(failure),
            };
        }
        let Some(view) = program.views.get(name) else { return Ok(program.refused.get(name).cloned()) };
        for fold in &view.needs.folds {
            if let Some(failure) = self.of_fold(fold).await? {
                return Ok(Some(failure));
            }
        }
        // A new model has no weights yet.
        if !view.can_fail || !view.needs.models.is_empty() {
            return Ok(None);
        }
        let records = self.records(&view.needs.streams).await?;
        // No events say nothing of it. A share of none divides by zero, and must still be definable before the first.
        if records == 0 && !view.needs.streams.is_empty() {
            return Ok(None);
        }
        let plain = Arc::clone(&self.runner().await?.program);
        let has_history = plain.views.get(name).is_some_and(|view| !view.needs.folds.is_empty());
        let streams = &view.needs.streams;
        let reading = if has_history { self.decoded(streams).await? } else { self.reading(streams).await? };
        self.node.meter.begin(format!("Trying `{name}`"), 0);
        let run = plain.failure_of(name, reading);
        let millions = records as f64 / 1e6;
        let cause =
            tokio::time::timeout(QUERY_TIME + TIME_FOR_A_MILLION.mul_f64(millions), run).await.unwrap_or(Ok(None))?;
        Ok(cause.map(|cause| format!("the view `{name}` failed: {cause}")))
    }

    async fn of_fold(&mut self, fold: &Arc<Fold>) -> Result<Option<String>> {
        if !fold.can_fail {
            return Ok(None);
        }
        let try_on = |events| {
            let fold = Arc::clone(fold);
            blocking(move || Folding::try_on(&fold, &events))
        };
        let failures = self.events(fold).await?.map_ok(try_on).try_buffer_unordered(brackish_runtime::cores());
        let earliest =
            async |first: Option<Failure>, next| Ok(first.into_iter().chain(next).min_by_key(|one| one.place));
        Ok(failures.try_fold(None, earliest).await?.map(|failure| failure.message(fold)))
    }

    /// Whether its examples are past a limit. With a `window` that depends on the moment of each training.
    async fn of_size(&mut self, model: &Arc<Model>) -> Result<Option<String>> {
        if model.window.is_some() || Training::surely_fits(model, self.records(&model.streams).await?) {
            return Ok(None);
        }
        let mut training = Training::new(model);
        let mut batches = self.events(model.fold()?).await?;
        while let Some(events) = batches.try_next().await? {
            let model = Arc::clone(model);
            let add =
                move || model.examples(&events)?.iter().try_for_each(|found| training.add(found)).map(|()| training);
            training = match blocking(add).await {
                Err(error) if error.is(Code::DataLimit) => return Ok(Some(error.to_string())),
                added => added?,
            };
        }
        Ok(None)
    }

    async fn records(&self, streams: &BTreeSet<String>) -> Result<u64> {
        let mut count = 0;
        for name in streams {
            count += reach(&self.node.stores, &self.program.stream(name)?.definition)
                .await?
                .ahead_of(&self.seals[name].floor);
        }
        Ok(count)
    }

    async fn events(&mut self, fold: &Arc<Fold>) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let plan = Arc::clone(self.program.stream(&fold.stream)?);
        let reading = self.reading(&[fold.stream.clone()].into()).await?;
        let columns = plan.columns_for(std::slice::from_ref(fold));
        self.node.meter.begin(format!("Trying `{}`", fold.view), 0);
        let parts = reading.events(&plan, &columns, &Periods::all(&plan)).await?;
        Ok(stream::select_all(parts.iter().map(|part| part()))
            .map(move |events| plan.widen(&events?, &columns))
            .boxed())
    }

    async fn runner(&mut self) -> Result<&Runner> {
        let runner = match self.runner.take() {
            Some(runner) => runner,
            None => plain::runner(self.node, self.program, self.seals).await?,
        };
        Ok(self.runner.insert(runner))
    }

    /// The latest generation has the events already, unless a stream's definition differs.
    async fn reading(&mut self, streams: &BTreeSet<String>) -> Result<Arc<dyn Reading>> {
        let node = self.node;
        let program = self.program;
        let is_alike = |other: &Program, name: &String| {
            other.streams.get(name).is_some_and(|old| old.fingerprint == program.streams[name].fingerprint)
        };
        let latest = node.latest_generation().await?;
        if let Some(latest) = latest.filter(|latest| streams.iter().all(|name| is_alike(&latest.program, name))) {
            let mut snapshot = Snapshot::at_cut(&node.stores, &latest);
            for name in streams {
                snapshot.position.advance(name, &reach(&node.stores, &program.streams[name].definition).await?);
            }
            return Ok(Arc::new(snapshot));
        }
        self.decoded(streams).await
    }

    async fn decoded(&mut self, streams: &BTreeSet<String>) -> Result<Arc<dyn Reading>> {
        let Self { node, program, seals, .. } = *self;
        for plan in streams.iter().map(|name| &program.streams[name]) {
            let name = &plan.definition.name;
            if !self.decoded.contains_key(&plan.fingerprint) {
                let end = reach(&node.stores, &plan.definition).await?;
                let decoded = Decoded::new(self.runner().await?, name, &seals[name], &end, &end).await?;
                self.decoded.insert(plan.fingerprint.clone(), decoded);
            }
        }
        Ok(Arc::new(Plain { runner: self.runner().await?.clone(), streams: self.decoded.clone() }))
    }
}
