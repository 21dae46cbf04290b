//! Choosing the generation and the position for a query, and running it there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use brackish_budget::unmetered;
use brackish_compute::{Needs, Program, Reading, ViewPlan};
use brackish_infra::generations::{Generation, GenerationId};
use brackish_infra::storage::Stamp;
use brackish_infra::tracker::{Demand, Followed, Progress};
use brackish_infra::{Ends, Snapshot, Stores, now};
use brackish_schemas::{Offsets, Position, Time};
use datafusion::execution::SendableRecordBatchStream;
use parking_lot::Mutex;

use crate::ask::plan;
use crate::latest::Latest;
use crate::older::OlderGenerations;
use crate::status::Tried;
use crate::{Ask, Level, Refusal};

/// How long a query waits for an open transaction that hides records which it must cover.
const TRANSACTION_WAIT: Duration = Duration::from_secs(30);

pub struct Answer {
    pub generation: Arc<Generation>,
    /// Of the streams that the query reads.
    pub position: Position,
    /// Every record that was in those streams' logs at this time is covered.
    pub as_of: Time,
    pub rows: SendableRecordBatchStream,
    /// The order of the rows means something.
    pub is_ordered: bool,
}

#[derive(PartialEq)]
pub struct Mark(GenerationId, Vec<Offsets>);

pub struct Serving {
    pub(crate) stores: Arc<Stores>,
    /// With the stamp that the latest generation had before it was read.
    newest: Mutex<Option<(Arc<Followed>, Option<Stamp>)>>,
    /// Answers `live` queries while a newer generation catches up.
    pub(crate) warm: Mutex<Option<Arc<Followed>>>,
    pub(crate) older: OlderGenerations,
    /// The furthest position that an answer has had. Later ones start from it, whatever their generation.
    served: Mutex<Position>,
    pub(crate) tried: futures::lock::Mutex<Option<Tried>>,
}

impl Serving {
    pub fn new(stores: &Arc<Stores>) -> Arc<Self> {
        Arc::new(Self {
            stores: Arc::clone(stores),
            newest: Mutex::default(),
            warm: Mutex::default(),
            older: OlderGenerations::default(),
            served: Mutex::default(),
            tried: Default::default(),
        })
    }

    /// The latest generation. Looking for a newer one each time is what lets `apply` promise that the next query sees it.
    /// On S3 that is left to [`Self::follow`], unless the answer is to be the generation alone.
    pub(crate) async fn newest(&self, level: &Level) -> Result<Arc<Followed>> {
        let is_followed = !self.stores.storage.is_local() && *level != Level::Batch && self.warm.lock().is_some();
        let known = self.newest.lock().clone();
        match known {
            Some((known, _)) if is_followed => Ok(known),
            Some((known, Some(stamp))) if self.stores.generations.latest_stamp().await? == Some(stamp) => Ok(known),
            _ => unmetered(self.load_newest()).await,
        }
    }

    pub(crate) async fn load_newest(&self) -> Result<Arc<Followed>> {
        let stamp = self.stores.generations.latest_stamp().await?;
        let generation = self.stores.latest_generation().await?;
        let generation = generation.context("there is no generation to answer from; run `brackish recompute`")?;
        let mut newest = self.newest.lock();
        let followed = match &*newest {
            Some((known, _)) if known.generation.manifest.id == generation.manifest.id => Arc::clone(known),
            _ => Arc::new(Followed::new(&self.stores, &generation)?),
        };
        *newest = Some((Arc::clone(&followed), stamp));
        Ok(followed)
    }

    /// The definitions that a query at this level would be planned by.
    pub async fn program(&self, level: &Level) -> Result<Arc<Program>, Refusal> {
        Ok(Arc::clone(&self.generation(level).await?.0.program))
    }

    /// Whether it is answered with no plan to run.
    pub fn is_light(&self, ask: &Ask) -> bool {
        const FEW_ROWS: usize = 100;
        match (ask, &*self.newest.lock()) {
            (Ask::Predict { rows, .. }, _) => rows.len() <= FEW_ROWS,
            (Ask::Lookup { view, keys }, Some((newest, _))) => {
                !keys.is_empty() && newest.generation.program.views.get(view).is_none_or(ViewPlan::is_direct)
            }
            _ => false,
        }
    }

    /// Changes when a `live` answer may have, apart from the passing of time.
    pub fn mark(&self) -> Option<Mark> {
        let warm = self.warm.lock().clone()?;
        let positions = warm.streams.values().map(|tracker| tracker.progress().position).collect();
        Some(Mark(warm.generation.manifest.id.clone(), positions))
    }

    /// How old the `live` answers of a stream are, in a process that follows the links.
    pub(crate) fn freshness(&self, stream: &str) -> Option<Duration> {
        Some(now().since(self.warm.lock().as_ref()?.streams.get(stream)?.progress().as_of))
    }

    async fn generation(&self, level: &Level) -> Result<(Arc<Generation>, Option<Arc<Followed>>), Refusal> {
        let Level::Generation(number) = level else {
            return Ok(self.newest(level).await.map(|newest| (Arc::clone(&newest.generation), Some(newest)))?);
        };
        let gone = || Refusal::NotFound(format!("generation {number} does not exist, or is no longer kept"));
        let manifest = self.stores.generations.manifest(*number).await?.ok_or_else(gone)?;
        let newest = self.newest.lock().as_ref().map(|(newest, _)| Arc::clone(&newest.generation));
        match newest.filter(|newest| newest.manifest.id == manifest.id) {
            Some(newest) => Ok((newest, None)),
            None => Ok((unmetered(self.older.get(&self.stores, manifest)).await?, None)),
        }
    }

    pub async fn answer(&self, ask: Ask, level: &Level) -> Result<Answer, Refusal> {
        let arrived = now();
        let (generation, newest) = self.generation(level).await?;
        let program = Arc::clone(&generation.program);
        let latest_of = if let Ask::Latest { stream, .. } = &ask { Some(stream.clone()) } else { None };
        let query = plan(&program, ask).await?;
        let needs = &query.needs;
        let streams: Vec<&String> =
            program.streams.keys().filter(|name| needs.set_aside || needs.streams.contains(*name)).collect();

        let cut = generation.manifest.cut();
        let as_of_cut = generation.manifest.as_of(streams.iter().copied());
        let cut_will_do = match level {
            Level::Batch | Level::Generation(_) => true,
            _ if !needs.batch_only => false,
            Level::Live => true,
            Level::Strong => false,
            Level::AtLeast(wanted) => streams.iter().all(|name| cut.of(name).covers(wanted.of(name))),
            Level::Within(age) => arrived.since(as_of_cut) <= *age,
        };
        let (mut position, mut chains) = (Position::default(), BTreeMap::new());
        let (generation, as_of) = match newest.filter(|_| !cut_will_do) {
            None => {
                streams.iter().for_each(|name| position.advance(name, cut.of(name)));
                (generation, as_of_cut)
            }
            Some(newest) => {
                let may_stand_in = |warm: &Arc<Followed>| {
                    Arc::ptr_eq(&warm.generation.program, &program)
                        && generation.manifest.goes_on_from(&warm.generation.manifest)
                };
                let warm = self.warm.lock().clone();
                let followed = warm.filter(|warm| *level == Level::Live && may_stand_in(warm)).unwrap_or(newest);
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
        let is_ordered = query.is_ordered() || latest_of.is_some();
        let reading: Arc<dyn Reading> = match latest_of {
            Some(stream) => Arc::new(Latest { snapshot, stream }),
            None => Arc::new(snapshot),
        };
        let rows = program.run(query, reading).await.map_err(|error| Refusal::of_running(&error))?;
        Ok(Answer { generation, position, as_of, rows, is_ordered })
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
