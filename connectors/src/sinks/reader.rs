//! A stream's events from any offset, without the duplicates.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use brackish_compute::StreamPlan;
use brackish_infra::generations::{Generation, GenerationId};
use brackish_infra::{Feed, PartitionReader, Stores, Tail, blocking};
use brackish_schemas::{Offset, Offsets, Partition};

use super::duplicates::Duplicates;

pub struct EventReader {
    stores: Arc<Stores>,
    pub stream: Arc<StreamPlan>,
    pub feed: Arc<Feed>,
    readers: BTreeMap<Partition, PartitionReader>,
    /// Past a cut, a tail finds the duplicates.
    tails: BTreeMap<Partition, (GenerationId, Tail)>,
    /// Before it, the generation has listed them.
    listed: Option<(GenerationId, Duplicates)>,
}

impl EventReader {
    pub fn new(stores: &Arc<Stores>, stream: &Arc<StreamPlan>) -> Result<Self> {
        let (feed, (readers, tails, listed)) = (stores.feed(&stream.definition)?, Default::default());
        Ok(Self { stores: Arc::clone(stores), stream: Arc::clone(stream), feed, readers, tails, listed })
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
        if self.stream.definition.dedup_key.is_empty() {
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
        let open = || self.feed.reader(partition, from).for_decoding(&self.stream.definition);
        let reader = self.readers.entry(partition).or_insert_with(open);
        reader.seek(from);
        let records = reader.next(until).await?.context("a range of offsets is empty")?;
        let (stream, end) = (Arc::clone(&self.stream), records.end);
        let writers = self.feed.writers(&stream.definition, &records).await?;
        blocking(move || Ok((stream.sift(records, &writers)?.finish()?.events, end))).await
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
