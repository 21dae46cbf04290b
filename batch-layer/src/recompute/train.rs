//! Retraining a stream's models on the events of a new generation.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use arrow::array::{BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, filter_record_batch, take_record_batch};
use brackish_compute::model::{Examples, Model, Scores, Span, TooLarge, Trained, Training};
use brackish_compute::{Chain, StreamPlan, ViewFailed};
use brackish_infra::generations::{Generation, PeriodFile};
use brackish_infra::storage::FileRef;
use brackish_infra::{Snapshot, Stores, Tail, blocking};
use futures::TryStreamExt;

use super::Mode;

/// The search for the latest examples goes no further back than this many events.
const MAX_WARM_UP_EVENTS: u64 = 1 << 20;

pub struct Retraining<'a> {
    pub stores: &'a Arc<Stores>,
    /// Has its events, and no models yet.
    pub generation: &'a Arc<Generation>,
    pub parent: Option<&'a Arc<Generation>>,
    pub mode: Mode,
}

impl Retraining<'_> {
    /// By fingerprint. An inner error is the model's own, and fails it alone.
    pub async fn run(&self, stream: &str) -> Result<Vec<(String, Result<FileRef, String>)>> {
        let Generation { manifest, program, .. } = &**self.generation;
        let (mut stored, mut histories) = (Vec::new(), None);
        let is_unchanged = |parent: &&Arc<Generation>| {
            self.mode == Mode::Incremental && parent.cut(stream).ok() == self.generation.cut(stream).ok()
        };
        for model in program.models_of(stream) {
            let kept =
                self.parent.filter(is_unchanged).and_then(|parent| parent.manifest.models.get(&model.fingerprint));
            let file = match kept {
                Some(kept) => kept.clone(),
                None => match self.train(model).await {
                    Ok(mut trained) => {
                        if histories.is_none() {
                            histories = Some(self.histories(stream).await?);
                        }
                        trained
                            .remember(histories.iter_mut().filter_map(|all| all.remove(&model.fingerprint)).flatten());
                        Ok(self.stores.generations.stage_model(manifest.number, trained).await?)
                    }
                    Err(error) if error.is::<ViewFailed>() || error.is::<TooLarge>() => Err(error.to_string()),
                    Err(error) => return Err(error),
                },
            };
            stored.push((model.fingerprint.clone(), file));
        }
        Ok(stored)
    }

    async fn train(&self, model: &Arc<Model>) -> Result<Trained> {
        self.stores.meter.begin(format!("Training `{}`", model.name), 0);
        let (plan, all) =
            (self.generation.program.stream(model.stream())?, self.generation.files(model.stream()).await?);
        let mut columns = plan.columns_for(std::slice::from_ref(&model.select.fold));
        if let Err(place) = columns.binary_search(&plan.time_column()) {
            columns.insert(place, plan.time_column());
        }
        let mut reader = Reader { stores: self.stores, plan, model, columns, since: i64::MIN };
        // An event that is dated in the future does not count as the latest.
        let now = brackish_infra::now();
        let past = &all.events[..all.events.partition_point(|file| file.period <= now)];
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
            reader.since = latest.unwrap_or(i64::MIN).saturating_sub(window.as_micros().try_into().unwrap_or(i64::MAX));
        }
        let length = plan.definition.partition_by.micros();
        let is_too_old = |file: &PeriodFile| file.period.0 + length <= reader.since;

        let mut training = Training::new(model);
        let mut batches = reader.events(&all.events[all.events.partition_point(is_too_old)..]);
        while let Some(events) = batches.try_next().await? {
            let model = Arc::clone(model);
            training = blocking(move || training.add(&examples(&model, &events)?).map(|()| training)).await?;
        }

        let (mut latest, mut read) = (Vec::new(), 0);
        for files in periods.into_iter().take_while(|files| !is_too_old(&files[0])) {
            if latest.iter().map(Examples::len).sum::<usize>() >= Training::WARM_UP || read >= MAX_WARM_UP_EVENTS {
                break;
            }
            read += files.iter().map(|file| file.rows).sum::<u64>();
            latest.extend(reader.latest(files).await?);
        }
        latest.reverse();
        let learners = self.learners(plan).await;
        blocking(move || training.finish(&latest, learners)).await
    }

    async fn learners(&self, plan: &StreamPlan) -> usize {
        let partitions = async { anyhow::Ok(self.stores.feed(&plan.definition)?.ends().await?.partitions) };
        let partitions = partitions.await.unwrap_or_default();
        let present = partitions.chunk_by(|a, b| a.epoch == b.epoch).next_back();
        present.map_or(plan.definition.partitions as usize, <[_]>::len)
    }

    /// The scores of the parent's models so far, by fingerprint. Those since its cut are worked out again, since the
    /// links may be behind or lost.
    async fn histories(&self, stream: &str) -> Result<HashMap<String, Vec<Span>>> {
        let Generation { manifest, program, .. } = &**self.generation;
        let Some(parent) = self.parent else { return Ok(HashMap::new()) };
        let models = parent.program.models_of(stream);
        if !models.iter().any(|old| program.models().any(|new| new.fingerprint == old.fingerprint)) {
            return Ok(HashMap::new());
        }
        let mut scores = vec![Scores::default(); models.len()];
        for (partition, end) in self.generation.cut(stream)?.iter() {
            let mut tail = Tail::new(self.stores, parent, stream, partition)?;
            let mut learners = parent.learners(stream, &Chain::new(tail.position())).await?;
            while let (rest, Some(sifted)) = tail.next(end).await? {
                tail = rest;
                let learn = move || {
                    learners.iter_mut().flatten().try_for_each(|learner| learner.add_events(&sifted.events))?;
                    Ok(learners)
                };
                learners = blocking(learn).await?;
            }
            for (sum, learner) in scores.iter_mut().zip(learners) {
                sum.add(&learner.and_then(|mut learner| learner.take().ok()).unwrap_or_default().scores);
            }
        }
        let mut histories = HashMap::new();
        for (model, scores) in models.iter().zip(scores) {
            let Ok(trained) = parent.trained(model).await else { continue };
            let span = |quality| Span { generation: parent.manifest.number.0, until: manifest.started, quality };
            let history = trained.history.iter().cloned().chain(scores.quality().map(span));
            histories.insert(model.fingerprint.clone(), history.collect());
        }
        Ok(histories)
    }
}

fn examples(model: &Model, events: &RecordBatch) -> Result<Examples> {
    model.examples(events)?.map_err(|failure| anyhow!(ViewFailed(failure.message(&model.select.fold))))
}

struct Reader<'a> {
    stores: &'a Stores,
    plan: &'a StreamPlan,
    model: &'a Model,
    columns: Vec<usize>,
    /// Only later events are read.
    since: i64,
}

impl Reader<'_> {
    fn events(&self, files: &[PeriodFile]) -> impl futures::Stream<Item = Result<RecordBatch>> + Unpin + use<'_> {
        Snapshot::scan_in_order(&self.stores.storage, files, &self.columns).and_then(|events| {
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
        let (mut batches, mut kept) = (self.events(files), None::<RecordBatch>);
        while let Some(events) = batches.try_next().await? {
            let events = concat_batches(events.schema_ref(), kept.iter().chain([&events]))?;
            let keys: Vec<_> = self.plan.times(&events)?.into_iter().zip(self.plan.places(&events)).collect();
            let mut order: Vec<u32> = (0..keys.len() as u32).collect();
            // By offset before partition, which mixes the partitions as they arrived.
            order.sort_by_key(|row| {
                let (time, place) = keys[*row as usize];
                (time, place.offset, place.partition)
            });
            let order = UInt32Array::from(order.split_off(order.len().saturating_sub(KEPT)));
            kept = Some(take_record_batch(&events, &order)?);
        }
        kept.map(|events| examples(self.model, &events)).transpose()
    }
}
