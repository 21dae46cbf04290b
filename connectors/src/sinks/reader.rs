//! A stream's events from any offset, without the duplicates.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int32Type, Int64Type};
use brackish_compute::{StreamPlan, set_aside_schema};
use brackish_infra::generations::{Generation, GenerationId};
use brackish_infra::{Feed, PartitionReader, Snapshot, Stores, Tail, blocking};
use brackish_schemas::{Offset, Partition, Place};
use futures::TryStreamExt;

pub struct EventReader {
    stores: Arc<Stores>,
    pub stream: Arc<StreamPlan>,
    pub feed: Arc<Feed>,
    readers: BTreeMap<Partition, PartitionReader>,
    /// Past a cut, a tail finds the duplicates.
    tails: BTreeMap<Partition, (GenerationId, Tail)>,
    /// Before it, the generation has listed them. These are sorted.
    listed: Option<(GenerationId, Vec<Place>)>,
}

impl EventReader {
    pub fn new(stores: &Arc<Stores>, stream: &Arc<StreamPlan>) -> Result<Self> {
        let (feed, (readers, tails, listed)) = (stores.feed(&stream.definition)?, Default::default());
        Ok(Self { stores: Arc::clone(stores), stream: Arc::clone(stream), feed, readers, tails, listed })
    }

    /// The events of some first part of a range, and where that part ends. `None` while the generation that could tell
    /// their duplicates is still being made.
    pub async fn next(
        &mut self,
        generation: &Arc<Generation>,
        partition: Partition,
        from: Offset,
        until: Offset,
    ) -> Result<Option<(RecordBatch, Offset)>> {
        let name = self.stream.definition.name.clone();
        if self.stream.definition.dedup_key.is_empty() {
            return self.decode(partition, from, until).await.map(Some);
        }
        let Some(judged) = generation.manifest.streams.get(&name) else { return Ok(None) };
        let cut = judged.cut.get(partition);
        // The last generation's tail goes on until it reaches the new cut, which saves reading the list.
        let is_usable =
            |(id, tail): &(_, Tail)| tail.position() == from && (*id == generation.manifest.id || from < cut);
        let (id, tail) = match self.tails.remove(&partition).filter(is_usable) {
            Some(tail) => tail,
            None if from < cut => {
                let (events, end) = self.decode(partition, from, until.min(cut)).await?;
                let places: Vec<Place> = self.stream.places(&events).collect();
                let listed = self.duplicates(generation).await?;
                let is_first: BooleanArray = places.iter().map(|at| Some(listed.binary_search(at).is_err())).collect();
                return Ok(Some((filter_record_batch(&events, &is_first)?, end)));
            }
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

    async fn duplicates(&mut self, generation: &Generation) -> Result<&[Place]> {
        let id = &generation.manifest.id;
        if self.listed.as_ref().is_none_or(|(listed, _)| listed != id) {
            let files = generation.files(&self.stream.definition.name).await?;
            let columns = ["epoch", "partition", "offset", "kind"].map(|name| set_aside_schema().index_of(name));
            let columns = columns.into_iter().collect::<Result<Vec<_>, _>>()?;
            let mut batches = Snapshot::scan_in_order(&self.stores.storage, &files.set_aside, &columns);
            let mut places = Vec::new();
            while let Some(rows) = batches.try_next().await? {
                let [epochs, indices] = [0, 1].map(|column| rows.column(column).as_primitive::<Int32Type>());
                let (offsets, kinds) = (rows.column(2).as_primitive::<Int64Type>(), rows.column(3).as_string::<i32>());
                places.extend((0..rows.num_rows()).filter(|row| kinds.value(*row) == "duplicate").map(|row| Place {
                    partition: Partition { epoch: epochs.value(row), index: indices.value(row) },
                    offset: Offset(offsets.value(row)),
                }));
            }
            places.sort_unstable();
            self.listed = Some((id.clone(), places));
        }
        Ok(self.listed.as_ref().map_or(&[], |(_, places)| places))
    }
}
