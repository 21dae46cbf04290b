//! The events of one partition past a generation's cut.
//!
//! What this yields depends only on the generation and the partition's records. That is why the speed layer and the
//! serving layer can each fold any range and get the same link.

use std::sync::{Arc, LazyLock};

use brackish_compute::model::{Learned, Learner};
use brackish_compute::{Chain, Counts, Folding, Link, Newest, Sifted, StreamPlan};
use brackish_error::Result;
use brackish_runtime::{Turn, computing, cores};
use brackish_schemas::{Offset, Partition};
use brackish_stores::generations::Generation;
use brackish_stores::{EventReader, Feed, Stores};
use tokio::sync::Semaphore;

use crate::dedup::Dedup;

/// A link ends once it has this many records.
const LINK_RECORDS: u64 = 128 << 10;

/// However many partitions there are, only this many hold a batch in memory at once.
static DECODING: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(2 * cores()));

/// Each method takes the tail and gives it back only on success, since one that failed or was cancelled halfway has
/// seen events that its caller has not.
pub struct Tail {
    generation: Arc<Generation>,
    stream: Arc<StreamPlan>,
    reader: EventReader,
    feed: Arc<Feed>,
    dedup: Arc<Dedup>,
    /// As they were at the end of the last link.
    learners: Option<(Offset, Vec<Option<Learner>>)>,
}

impl Tail {
    pub fn new(stores: &Stores, generation: &Arc<Generation>, stream: &str, partition: Partition) -> Result<Self> {
        let cut = generation.cut(stream)?.get(partition);
        let stream = Arc::clone(generation.program.stream(stream)?);
        let feed = stores.feed(&stream.definition)?;
        let reader = feed.reader(partition, cut).events(&stream);
        let dedup = generation.attached(&stream.definition.name);
        Ok(Self { generation: Arc::clone(generation), stream, reader, feed, dedup, learners: None })
    }

    pub fn position(&self) -> Offset {
        self.reader.position()
    }

    /// The next batch, or `None` at `until`.
    pub async fn next(mut self, until: Offset) -> Result<(Self, Option<Sifted>)> {
        let feed = Arc::clone(&self.feed);
        let _of_stream = feed.decoding.acquire().await?;
        let mut turn = Turn::take(&DECODING).await?;
        let Some(fetched) = turn.wait_for(self.reader.fetch(until)).await? else { return Ok((self, None)) };
        let stream = Arc::clone(&self.stream);
        let Some(columns) = stream.identity_columns() else {
            return Ok((self, Some(computing(move || fetched.sift()?.finish()).await?)));
        };

        let repeats = self.dedup.repeats(fetched.records.partition);
        let identified = computing(move || {
            let sifting = fetched.sift()?;
            let identities = stream.identities(&sifting.events().project(&columns)?)?;
            Ok((stream.times(sifting.events())?, identities, sifting))
        });
        let (times, identities, mut sifting) = identified.await?;
        let index = self.dedup.index(&self.generation, &self.stream).await?;
        let mut duplicates = index.contains(&times, &identities).await?;
        computing(move || {
            let events = self.stream.places(sifting.events()).zip(identities);
            brackish_budget::shared(|| {
                let mut repeats = repeats.lock();
                for (duplicate, (place, identity)) in duplicates.iter_mut().zip(events) {
                    *duplicate = *duplicate || repeats.is_repeat(place, identity);
                }
            });
            sifting.set_aside_duplicates(&duplicates)?;
            Ok((self, Some(sifting.finish()?)))
        })
        .await
    }

    /// Moves forward to `offset`. With a dedup key that means reading the records in between.
    pub async fn skip_to(mut self, offset: Offset) -> Result<Self> {
        if self.stream.definition.dedup_key.is_empty() {
            self.reader.seek(offset);
        }
        while self.position() < offset {
            self = self.next(offset).await?.0;
        }
        Ok(self)
    }

    /// Folds the records from the end of `chain` towards `until` into its next link.
    ///
    /// A late event is folded like any other. Its offset alone says that it belongs here, and its time only chooses its group.
    pub async fn link(mut self, chain: &Chain, until: Offset) -> Result<(Self, Arc<Link>)> {
        let start = chain.end();
        let generation = Arc::clone(&self.generation);
        let mut learners = match self.learners.take().filter(|(at, _)| *at == start) {
            Some((_, learners)) => learners,
            None => generation.learners(&self.stream.definition.name, chain).await?,
        };
        self = self.skip_to(start).await?;
        let folds = generation.program.folds(&self.stream.definition.name);
        let mut foldings = folds.iter().map(Folding::new).collect::<Result<Vec<_>>>()?;
        let mut counts = Counts::default();
        let mut newest = Newest::default();
        while counts.items() < LINK_RECORDS {
            let (tail, sifted) = self.next(until).await?;
            self = tail;
            let Some(Sifted { events, counts: added, .. }) = sifted else { break };
            counts = counts + added;
            newest = newest.and(self.stream.newest(&events)?);
            let fold = move || {
                foldings.iter_mut().try_for_each(|folding| folding.add_events(&events))?;
                learners.iter_mut().flatten().try_for_each(|learner| learner.add_events(&events))?;
                Ok((foldings, learners))
            };
            (foldings, learners) = computing(fold).await?;
        }
        let partials = computing(move || foldings.into_iter().map(Folding::into_partial).collect()).await?;
        let take = |learner: &mut Option<Learner>| learner.as_mut().map_or(Ok(Learned::default()), Learner::take);
        let learned = learners.iter_mut().map(|learner| take(learner).map(Arc::new)).collect();
        let link = Link::new(start..self.position(), counts, newest, partials, learned);
        self.learners = Some((link.end, learners));
        Ok((self, Arc::new(link)))
    }
}
