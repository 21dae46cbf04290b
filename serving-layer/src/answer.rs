//! Choosing the generation and the position for a query, and running it there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use brackish_compute::{Needs, Program, Query, StoreError, explain};
use brackish_infra::generations::Generation;
use brackish_infra::tracker::{Demand, Followed, Progress};
use brackish_infra::{Backoff, Ends, Snapshot, Stores, now};
use brackish_schemas::{Offsets, Position, Time, did_you_mean};
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use parking_lot::Mutex;
use serde_json::{Map, Value};

use crate::Level;

/// How long a query waits for an open transaction that hides records which it must cover.
const TRANSACTION_WAIT: Duration = Duration::from_secs(30);

pub enum Ask {
    Sql { text: String, parameters: Vec<ScalarValue> },
    Lookup { view: String, keys: Vec<(String, String)> },
    Predict { model: String, rows: Vec<Map<String, Value>> },
}

pub struct Answer {
    pub generation: Arc<Generation>,
    /// Of the streams that the query reads.
    pub position: Position,
    /// Every record that was in those streams' logs at this time is covered.
    pub as_of: Time,
    pub rows: SendableRecordBatchStream,
}

/// Why there is no answer, by what the caller can do about it.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// Correct the request.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The query is well formed, and fails on this data.
    #[error("{0}")]
    Failed(String),
    /// Try again later.
    #[error("{0:#}")]
    Unavailable(anyhow::Error),
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self::Unavailable(error)
    }
}

impl Refusal {
    pub fn of_running(error: &DataFusionError) -> Self {
        match (StoreError::inside(error), error.find_root()) {
            _ if StoreError::is_outage(error) => Self::Unavailable(anyhow::anyhow!(explain(error))),
            (
                None,
                DataFusionError::Plan(_) | DataFusionError::SchemaError(..) | DataFusionError::NotImplemented(_),
            ) => Self::Invalid(explain(error)),
            (None, DataFusionError::ResourcesExhausted(_)) => {
                Self::Failed("the query needs more memory than the limit `query_memory`".into())
            }
            _ => Self::Failed(explain(error)),
        }
    }
}

pub struct Serving {
    pub(crate) stores: Arc<Stores>,
    newest: Mutex<Option<Arc<Followed>>>,
    /// Answers `live` queries while a newer generation catches up.
    warm: Mutex<Option<Arc<Followed>>>,
    /// The furthest position that an answer has had. Later ones start from it, whatever their generation.
    served: Mutex<Position>,
}

impl Serving {
    pub fn new(stores: &Arc<Stores>) -> Arc<Self> {
        Arc::new(Self {
            stores: Arc::clone(stores),
            newest: Mutex::default(),
            warm: Mutex::default(),
            served: Mutex::default(),
        })
    }

    /// Keeps the links merged in memory, until it is dropped.
    pub async fn follow(self: Arc<Self>) {
        let keep_warm = async {
            let (mut backoff, mut written) = (Backoff::new("following the links"), self.stores.links.written());
            loop {
                let warm = self.warm.lock().clone();
                if let Some(warm) = warm {
                    backoff.settle(self.refresh(&warm, None).await).await;
                }
                tokio::time::timeout(self.stores.log_poll(), written.changed()).await.ok();
            }
        };
        let hand_over = async {
            let mut backoff = Backoff::new("taking up the latest generation");
            loop {
                backoff.settle(self.hand_over().await).await;
                tokio::time::sleep(self.stores.generation_poll()).await;
            }
        };
        tokio::join!(keep_warm, hand_over);
    }

    async fn hand_over(&self) -> Result<()> {
        let newest = self.load_newest().await?;
        let old = self.warm.lock().clone();
        if old.as_ref().is_some_and(|old| Arc::ptr_eq(old, &newest)) {
            return Ok(());
        }
        // A stream that fails stays cold, and does not keep the others on a generation that is about to be dropped.
        let refreshed = self.refresh(&newest, old.as_deref()).await;
        *self.warm.lock() = Some(newest);
        refreshed
    }

    /// Follows every stream, to at least where `old` is.
    async fn refresh(&self, followed: &Followed, old: Option<&Followed>) -> Result<()> {
        let streams = followed.streams.iter().map(async |(name, tracker)| {
            let at_least =
                old.and_then(|old| old.streams.get(name)).map(|old| old.progress().position).unwrap_or_default();
            tracker.advance(&tracker.feed()?.ends().await?, &Demand { at_least, or_stalled: true }).await?;
            tracker.is_warm.store(true, Ordering::Relaxed);
            Ok(())
        });
        futures::future::join_all(streams).await.into_iter().collect()
    }

    /// The latest generation. Looking for a newer one each time is what lets `apply` promise that the next query sees it.
    /// On S3 that is left to [`Self::follow`], unless the answer is to be the generation alone.
    pub(crate) async fn newest(&self, level: &Level) -> Result<Arc<Followed>> {
        let is_followed = !self.stores.storage.is_local() && *level != Level::Batch && self.warm.lock().is_some();
        let known = self.newest.lock().clone();
        match known {
            Some(known)
                if is_followed
                    || self.stores.generations.highest().await? == Some(known.generation.manifest.number) =>
            {
                Ok(known)
            }
            _ => self.load_newest().await,
        }
    }

    async fn load_newest(&self) -> Result<Arc<Followed>> {
        let generation = self.stores.latest_generation().await?;
        let generation = generation.context("there is no generation to answer from; run `brackish recompute`")?;
        let mut newest = self.newest.lock();
        if let Some(known) = newest.as_ref().filter(|known| known.generation.manifest.id == generation.manifest.id) {
            return Ok(Arc::clone(known));
        }
        Ok(Arc::clone(newest.insert(Arc::new(Followed::new(&self.stores, &generation)?))))
    }

    pub async fn answer(&self, ask: Ask, level: &Level) -> Result<Answer, Refusal> {
        let arrived = now();
        let (generation, newest) = match level {
            Level::Generation(number) => {
                let manifest = self.stores.generations.manifest(*number).await?;
                let manifest = manifest.ok_or_else(|| {
                    Refusal::NotFound(format!("generation {number} does not exist, or is no longer kept"))
                })?;
                (self.stores.generation(manifest).await?, None)
            }
            _ => self.newest(level).await.map(|newest| (Arc::clone(&newest.generation), Some(newest)))?,
        };
        let program = Arc::clone(&generation.program);
        let query = plan(&program, ask).await?;
        let needs = &query.needs;
        let streams: Vec<&String> =
            program.streams.keys().filter(|name| needs.set_aside || needs.streams.contains(*name)).collect();

        let cut = generation.manifest.cut();
        let cut_will_do = match level {
            Level::Batch | Level::Generation(_) => true,
            _ if !needs.batch_only => false,
            Level::Live => true,
            Level::Strong => false,
            Level::AtLeast(wanted) => streams.iter().all(|name| cut.of(name).covers(wanted.of(name))),
            Level::Within(age) => arrived.since(generation.manifest.as_of) <= *age,
        };
        let (mut position, mut chains) = (Position::default(), BTreeMap::new());
        let (generation, as_of) = match newest.filter(|_| !cut_will_do) {
            None => {
                streams.iter().for_each(|name| position.advance(name, cut.of(name)));
                let as_of = generation.manifest.as_of;
                (generation, as_of)
            }
            Some(newest) => {
                let same_plans = |warm: &Arc<Followed>| Arc::ptr_eq(&warm.generation.program, &program);
                let followed =
                    self.warm.lock().clone().filter(|warm| *level == Level::Live && same_plans(warm)).unwrap_or(newest);
                let mut as_of = arrived;
                for name in streams {
                    let progress = self.reach(&followed, name, level, needs, arrived).await?;
                    position.advance(name, &progress.position);
                    self.served.lock().advance(name, &progress.position);
                    chains.insert(name.clone(), progress.chains());
                    as_of = as_of.min(progress.as_of);
                }
                (Arc::clone(&followed.generation), as_of)
            }
        };
        let snapshot = Snapshot {
            stores: Arc::clone(&self.stores),
            generation: Arc::clone(&generation),
            position: position.clone(),
            chains,
        };
        let rows = program.run(query, Arc::new(snapshot)).await.map_err(|error| Refusal::of_running(&error))?;
        Ok(Answer { generation, position, as_of, rows })
    }

    /// Brings one stream as far as `level` asks.
    async fn reach(
        &self,
        followed: &Followed,
        stream: &str,
        level: &Level,
        needs: &Needs,
        arrived: Time,
    ) -> Result<Progress, Refusal> {
        let tracker = &followed.streams[stream];
        let (mut progress, mut at_least) = (tracker.progress(), self.served.lock().of(stream).clone());
        let is_fresh = |progress: &Progress| match level {
            Level::Live => tracker.is_warm.load(Ordering::Relaxed),
            Level::AtLeast(wanted) => progress.position.covers(wanted.of(stream)),
            Level::Within(age) => arrived.since(progress.as_of) <= *age,
            _ => false,
        };
        if is_fresh(&progress) && progress.position.covers(&at_least) {
            return Ok(progress);
        }

        let feed = tracker.feed()?;
        let ends = match level {
            Level::Live => feed.ends().await?,
            Level::Within(age) => {
                feed.settled(
                    Time(arrived.0.saturating_sub(age.as_micros().try_into().unwrap_or(i64::MAX))),
                    TRANSACTION_WAIT,
                )
                .await?
            }
            Level::AtLeast(wanted) => {
                let has_it = |ends: &Ends| {
                    wanted.of(stream).iter().all(|(at, end)| end <= ends.offsets.get(at).max(progress.position.get(at)))
                };
                match feed.ends().await? {
                    ends if has_it(&ends) => ends,
                    _ => Some(feed.settled(arrived, TRANSACTION_WAIT).await?).filter(has_it).ok_or_else(|| {
                        Refusal::Invalid(format!(
                            "the position is past the end of `{stream}`, so it is from another log"
                        ))
                    })?,
                }
            }
            _ => feed.settled(arrived, TRANSACTION_WAIT).await?,
        };
        if *level != Level::Live {
            at_least = Offsets::clone(&ends.offsets);
            // The events themselves are decoded by the query, so nothing needs folding for it.
            if !needs.links_of(stream) {
                progress.position.advance_all(&ends.offsets);
                progress.as_of = ends.at;
                return Ok(progress);
            }
        }
        Ok(tracker.advance(&ends, &Demand { at_least, or_stalled: false }).await?)
    }
}

async fn plan(program: &Program, ask: Ask) -> Result<Query, Refusal> {
    let planned = match ask {
        Ask::Sql { text, parameters } => program.query(&text, parameters).await,
        Ask::Lookup { view, .. } if !program.views.contains_key(&view) => {
            let hint = did_you_mean(&view, program.views.keys().map(String::as_str));
            return Err(Refusal::NotFound(format!("there is no view `{view}`{hint}")));
        }
        Ask::Lookup { view, keys } => program.lookup(&view, &keys),
        Ask::Predict { model, rows } => {
            let Some(model) = program.models().find(|known| known.name == model) else {
                let hint = did_you_mean(&model, program.models().map(|known| known.name.as_str()));
                return Err(Refusal::NotFound(format!("there is no model `{model}`{hint}")));
            };
            // A mistyped name would otherwise be a null, and give a plausible probability.
            for (number, row) in (1..).zip(&rows) {
                let mut names = model.features.iter().map(|feature| &feature.name);
                if let Some(name) = names.find(|name| !row.keys().any(|key| key.eq_ignore_ascii_case(name))) {
                    let message = format!("row {number} lacks the feature `{name}`; give null if it is not known");
                    return Err(Refusal::Invalid(message));
                }
            }
            Query::predict(model, &rows.into_iter().map(|row| Some(Value::Object(row).to_string())).collect())
        }
    };
    planned.map_err(|error| Refusal::Invalid(error.iter().map(explain).collect::<Vec<_>>().join("\n")))
}
