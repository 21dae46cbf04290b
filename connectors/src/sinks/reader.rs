//! A stream's events from any offset, without the duplicates.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use brackish_compute::StreamPlan;
use brackish_error::{Context, Result};
use brackish_schemas::{Offset, Offsets, Partition};
use brackish_speed::Tail;
use brackish_stores::generations::{Generation, GenerationId};
use brackish_stores::{EventReader, Feed, Stores};

use super::duplicates::Duplicates;

pub struct SinkReader {
    stores: Arc<Stores>,
    pub stream: Arc<StreamPlan>,
    pub feed: Arc<Feed>,
    readers: BTreeMap<Partition, EventReader>,
    /// Past a cut, a tail finds the duplicates.
    tails: BTreeMap<Partition, (GenerationId, Tail)>,
    /// Before it, the generation has listed them.
    listed: Option<(GenerationId, Duplicates)>,
}

impl SinkReader {
    pub fn new(stores: &Arc<Stores>, stream: &Arc<StreamPlan>) -> Result<Self> {
        let feed = stores.feed(&stream.definition)?;
        Ok(Self {
            stores: Arc::clone(stores),
            stream: Arc::clone(stream),
            feed,
            readers: Default::default(),
            tails: Default::default(),
            listed: Default::default(),
        })
    }

    /// The events of some first part of a partition between `reached` and `until`, and where that part ends. `None` while
    /// the generation that could tell their duplicates is still being made.
    pub async fn next(
        &mut self,
        generation: &Arc<Generation>,
        reached: &Offsets,
        partition: Partition,
        until: Offset,
    ) -> Result<Option<(RecordBatch, Offset)>> {
        let name = self.stream.definition.name.clone();
        let from = reached.get(partition);
        // Nothing expires that a sink has yet to deliver, so only a new one can be before the floor.
        let floor = generation.manifest.streams.get(&name).map(|entry| entry.floor.get(partition)).unwrap_or_default();
        if from < floor {
            return Ok(Some((RecordBatch::new_empty(Arc::clone(&self.stream.schema)), floor.min(until))));
        } else if self.stream.definition.dedup_key.is_empty() {
            return self.decode(partition, from, until).await.map(Some);
        }
        let Some(judged) = generation.manifest.streams.get(&name) else { return Ok(None) };
        let cut = judged.cut.get(partition);
        if reached.covers(&judged.cut) {
            self.listed = None;
        }
        // The last generation's tail goes on until it reaches the new cut, which saves reading the list.
        let is_usable =
            |(id, tail): &(_, Tail)| tail.position() == from && (*id == generation.manifest.id || from < cut);
        let (id, tail) = match self.tails.remove(&partition).filter(is_usable) {
            Some(tail) => tail,
            None if from < cut => return self.before_cut(generation, reached, partition, until).await.map(Some),
            None if judged.fingerprint != self.stream.fingerprint => return Ok(None),
            None => {
                let tail = Tail::new(&self.stores, generation, &name, partition)?.skip_to(from).await?;
                (generation.manifest.id.clone(), tail)
            }
        };
        let (tail, sifted) = tail.next(until).await?;
        let end = tail.position();
        self.tails.insert(partition, (id, tail));
        Ok(Some((sifted.context("a range of offsets is empty")?.events, end)))
    }

    async fn decode(&mut self, partition: Partition, from: Offset, until: Offset) -> Result<(RecordBatch, Offset)> {
        let open = || self.feed.reader(partition, from).events(&self.stream);
        let reader = self.readers.entry(partition).or_insert_with(open);
        reader.seek(from);
        let sifted = reader.next(until).await?.context("a range of offsets is empty")?;
        Ok((sifted.events, reader.position()))
    }

    async fn before_cut(
        &mut self,
        generation: &Generation,
        reached: &Offsets,
        partition: Partition,
        until: Offset,
    ) -> Result<(RecordBatch, Offset)> {
        let from = reached.get(partition);
        let is_usable = |(id, duplicates): &(GenerationId, Duplicates)| {
            *id == generation.manifest.id && duplicates.known_until(partition, from).is_some()
        };
        let duplicates = match self.listed.take().filter(is_usable) {
            Some((_, duplicates)) => duplicates,
            None => Duplicates::read(&self.stores.storage, generation, &self.stream.definition.name, reached).await?,
        };
        let known_until = duplicates.known_until(partition, from).context("an offset is past the cut")?;
        let (events, end) = self.decode(partition, from, until.min(known_until)).await?;
        let is_first: BooleanArray = self.stream.places(&events).map(|at| Some(!duplicates.contains(at))).collect();
        self.listed = Some((generation.manifest.id.clone(), duplicates));
        Ok((filter_record_batch(&events, &is_first)?, end))
    }
}
