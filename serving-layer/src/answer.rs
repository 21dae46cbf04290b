//! Choosing the generation and the position for a query, and running it there.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use brackish_budget::unmetered;
use brackish_compute::{Needs, Program, Query, Reading, ViewPlan, of_running};
use brackish_error::{Code, Context, OrCode, Result, ensure, err};
use brackish_node::Node;
use brackish_runtime::now;
use brackish_schemas::{Offsets, Position, Time};
use brackish_speed::tracker::{Demand, Followed, Progress, Tracker};
use brackish_stores::generations::{Generation, GenerationId};
use brackish_stores::storage::FileStamp;
use brackish_stores::{Ends, Feed};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::memory::MemoryStream;
use futures::FutureExt;
use parking_lot::Mutex;
use tracing::{Instrument, debug_span};

use crate::ask::plan;
use crate::coverage::{InMemory, is_reachable, memory_suffices};
use crate::latest::Latest;
use crate::older::OlderGenerations;
use crate::stages::LastRead;
use crate::{Ask, Follower, Level, Snapshot, learning};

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
    pub(crate) node: Arc<Node>,
    /// With the stamp that the latest generation had before it was read.
    newest: Mutex<Option<(Arc<Followed>, Option<FileStamp>)>>,
    /// Answers `live` queries while a newer generation catches up.
    pub(crate) warm: Mutex<Option<Arc<Followed>>>,
    pub(crate) older: OlderGenerations,
    pub(crate) last_read: Arc<LastRead>,
    /// The furthest position that an answer has had. Later ones start from it, whatever their generation.
    served: Mutex<Position>,
}

impl Serving {
    pub fn new(node: &Arc<Node>) -> Arc<Self> {
        Arc::new(Self {
            node: Arc::clone(node),
            newest: Mutex::default(),
            warm: Mutex::default(),
            older: OlderGenerations::default(),
            last_read: Arc::default(),
            served: Mutex::default(),
        })
    }

    /// The latest generation. Looking for a newer one each time is what lets `apply` promise that the next query sees it.
    /// On S3 that is left to [`Self::follow`], unless the answer is to be the generation alone.
    pub async fn newest(&self, level: &Level) -> Result<Arc<Followed>> {
        let trusts_follower =
            !self.node.stores.storage.is_local() && *level != Level::Batch && self.warm.lock().is_some();
        let known = self.newest.lock().clone();
        match known {
            Some((known, _)) if trusts_follower => Ok(known),
            Some((known, Some(stamp))) if self.node.stores.generations.latest_stamp().await? == Some(stamp) => {
                Ok(known)
            }
            _ => unmetered(self.load_newest()).await,
        }
    }

    pub(crate) async fn load_newest(&self) -> Result<Arc<Followed>> {
        let stamp = self.node.stores.generations.latest_stamp().await?;
        let generation = self.node.latest_generation().await?;
        let generation = generation
            .context("there is no generation to answer from; run `brackish recompute`")
            .or_code(Code::Transient)?;
        let mut newest = self.newest.lock();
        let followed = match &*newest {
            Some((known, _)) if known.generation.manifest.id == generation.manifest.id => Arc::clone(known),
            _ => Arc::new(Followed::new(&self.node.stores, &generation)?),
        };
        *newest = Some((Arc::clone(&followed), stamp));
        Ok(followed)
    }

    /// The definitions that a query at this level would be planned by.
    pub async fn program(&self, level: &Level) -> Result<Arc<Program>> {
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
    pub fn freshness(&self, stream: &str) -> Option<Duration> {
        Some(now().since(self.warm.lock().as_ref()?.streams.get(stream)?.progress().as_of))
    }

    async fn generation(&self, level: &Level) -> Result<(Arc<Generation>, Option<Arc<Followed>>)> {
        let Level::Generation(number) = level else {
            let newest = self.newest(level).await?;
            return Ok((Arc::clone(&newest.generation), Some(newest)));
        };
        let gone = || err!(NotFound, "generation {number} does not exist, or is no longer kept");
        let manifest = self.node.stores.generations.manifest(*number).await?.ok_or_else(gone)?;
        let newest = self.newest.lock().as_ref().map(|(newest, _)| Arc::clone(&newest.generation));
        match newest.filter(|newest| newest.manifest.id == manifest.id) {
            Some(newest) => Ok((newest, None)),
            None => Ok((unmetered(self.older.get(&self.node, manifest)).await?, None)),
        }
    }

    /// The rows are computed as they are read.
    pub async fn answer(&self, ask: Ask, level: &Level) -> Result<Answer> {
        let latest_of = if let Ask::Latest { stream, .. } = &ask { Some(stream.clone()) } else { None };
        let (query, snapshot, as_of) = self.prepare(ask, level).await?;
        let generation = Arc::clone(&snapshot.generation);
        let position = snapshot.position.clone();

        let is_ordered = query.is_ordered() || latest_of.is_some();
        let reading: Arc<dyn Reading> = match latest_of {
            Some(stream) => Arc::new(Latest { snapshot, stream }),
            None => Arc::new(snapshot),
        };
        let rows = generation.program.run(query, reading).await.map_err(|error| of_running(&error))?;
        Ok(Answer { generation, position, as_of, rows, is_ordered })
    }

    /// How the query's rows have changed since the follower last had them, the removed ones first. `None` if they have
    /// not. Each has one more column, `_deleted`. Also returns whether these are all the rows, and replace any others.
    pub async fn changes(&self, ask: Ask, level: &Level, follower: &mut Follower) -> Result<Option<(Answer, bool)>> {
        let (query, snapshot, as_of) = self.prepare(ask, level).await?;
        let refusal = "this query's changes are not kept. It may filter and compute the rows of materialized views and \
                       keyed streams; put any aggregate, join, window or LIMIT in a materialized view, and leave out now(). \
                       `brackish explain` shows whether a view leaves one to each query";
        let changes = follower.next(&query, &snapshot).await?.context(refusal).or_code(Code::Invalid)?;
        let rows = changes.marked()?;
        if rows.num_rows() == 0 && !changes.is_whole {
            return Ok(None);
        }
        let rows = Box::pin(MemoryStream::try_new(vec![rows.clone()], rows.schema(), None)?);
        let Snapshot { generation, position, .. } = snapshot;
        Ok(Some((Answer { generation, position, as_of, rows, is_ordered: false }, changes.is_whole)))
    }

    async fn prepare(&self, ask: Ask, level: &Level) -> Result<(Query, Snapshot, Time)> {
        let arrived = now();
        let (generation, newest) = self.generation(level).await?;
        let query = pin!(plan(&generation.program, ask)).instrument(debug_span!("plan")).await?;
        let wanted = Wanted { level, needs: &query.needs, arrived };
        let (snapshot, as_of) =
            pin!(self.choose_snapshot(generation, newest, &wanted)).instrument(debug_span!("catch_up", ?level)).await?;
        Ok((query, snapshot, as_of))
    }

    /// The data that a query reads, and the time up to which that has every record of its streams.
    async fn choose_snapshot(
        &self,
        generation: Arc<Generation>,
        newest: Option<Arc<Followed>>,
        wanted: &Wanted<'_>,
    ) -> Result<(Snapshot, Time)> {
        let Wanted { level, needs, arrived } = *wanted;
        let is_read = |name: &&String| needs.set_aside || needs.streams.contains(*name);
        let streams: Vec<&String> = generation.program.streams.keys().filter(is_read).collect();
        let Some(newest) = newest.filter(|_| *level != Level::Batch) else {
            let cut = generation.manifest.cut();
            let mut snapshot = Snapshot::empty(&self.node.stores, &generation);
            streams.iter().for_each(|name| snapshot.position.advance(name, cut.of(name)));
            return Ok((snapshot, generation.manifest.as_of(streams)));
        };

        // While the newest generation's links catch up, the one before it gives the same rows sooner.
        let may_stand_in = |warm: &Arc<Followed>| {
            Arc::ptr_eq(&warm.generation.program, &generation.program)
                && generation.manifest.goes_on_from(&warm.generation.manifest)
        };
        let warm = self.warm.lock().clone();
        let followed = warm.filter(|warm| *level == Level::Live && may_stand_in(warm)).unwrap_or(newest);
        let mut snapshot = Snapshot::empty(&self.node.stores, &followed.generation);
        let mut as_of = arrived;
        for name in streams.iter().copied() {
            let progress = self.reach(&followed.streams[name], name, wanted).await?;
            snapshot.include(name, &progress);
            as_of = as_of.min(progress.as_of);
        }
        needs.stages.iter().for_each(|stage| self.last_read.note(&stage.view));
        snapshot.step(&self.node, &followed, &needs.stages).await?;
        if *level != Level::Live {
            for model in needs.models.iter().filter(|model| model.select.is_none()) {
                // Its own failure is told by the query that reads its weights. Links that cannot be stored harm no answer.
                match unmetered(learning::catch_up(&self.node, &followed, model).boxed()).await {
                    Err(error) if error.is(Code::Failed) => snapshot.fail_model(model, error),
                    outcome => drop(outcome?),
                }
            }
        }
        let mut served = self.served.lock();
        streams.into_iter().for_each(|name| served.advance(name, snapshot.position.of(name)));
        Ok((snapshot, as_of))
    }

    /// Brings one stream as far as the level asks.
    async fn reach(&self, tracker: &Arc<Tracker>, stream: &str, wanted: &Wanted<'_>) -> Result<Progress> {
        let mut progress = tracker.progress();
        let served = self.served.lock().of(stream).clone();
        let held = InMemory {
            stream,
            position: &progress.position,
            passed: &progress.passed,
            age: wanted.arrived.since(progress.as_of),
            is_warm: tracker.is_warm.load(Ordering::Relaxed),
            served: &served,
        };
        if memory_suffices(wanted.level, &held) {
            return Ok(progress);
        }
        let ends = wanted.ends(&*tracker.feed()?, &progress.position).await?;
        let is_live = *wanted.level == Level::Live;
        // The events themselves are decoded by the query, so nothing needs folding for it.
        if !is_live && !wanted.needs.links_of(stream) {
            progress.position.advance_all(&ends.offsets);
            progress.as_of = ends.at;
            return Ok(progress);
        }
        let at_least = if is_live { served } else { ends.offsets.clone() };
        tracker.advance(&ends, &Demand { at_least, or_stuck: false }).await
    }
}

/// What one query wants of the data.
struct Wanted<'a> {
    level: &'a Level,
    needs: &'a Needs,
    arrived: Time,
}

impl Wanted<'_> {
    /// A reading of a log's ends that covers what the level asks. `position` is where the reader is.
    async fn ends(&self, feed: &Feed, position: &Offsets) -> Result<Ends> {
        match self.level {
            Level::Live => feed.ends().await,
            Level::Within(age) => feed.ends_covering(self.arrived - *age, TRANSACTION_WAIT).await,
            Level::AtLeast(wanted) => {
                let stream = &feed.stream;
                let mut ends = feed.ends().await?;
                if !is_reachable(wanted.of(stream), &ends.offsets, position) {
                    // An open transaction may hide it.
                    ends = feed.ends_covering(self.arrived, TRANSACTION_WAIT).await?;
                }
                ensure!(
                    is_reachable(wanted.of(stream), &ends.offsets, position),
                    Invalid,
                    "the position is past the end of `{stream}`, so it is from another log"
                );
                Ok(ends)
            }
            Level::Strong | Level::Batch | Level::Generation(_) => {
                feed.ends_covering(self.arrived, TRANSACTION_WAIT).await
            }
        }
    }
}
