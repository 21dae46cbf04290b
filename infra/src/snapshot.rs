//! The project's data at one generation and one position, as a query reads it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use async_trait::async_trait;
use brackish_compute::model::{Model, Predictor};
use brackish_compute::{
    BatchSource, Chain, Failure, Fold, Found, KeyFilter, Link, Overlay, Periods, Reading, Sifted, StreamPlan,
    ViewFailed,
};
use brackish_schemas::Position;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::generations::merges::LARGE_MERGE_BYTES;
use crate::generations::{Generation, PeriodFile, Shard, shards};
use crate::storage::Storage;
use crate::{BATCH_BYTES, BATCH_ROWS, Stores, Tail, blocking, cores, parquet_file};

/// Small files are read this many at a time, and make one batch.
const FILES_AT_ONCE: usize = 64;

pub struct Snapshot {
    pub stores: Arc<Stores>,
    pub generation: Arc<Generation>,
    pub position: Position,
    /// For each stream whose links are read, the chains that lead from the cut to the position. A model of any
    /// other stream has its batch weights.
    pub chains: BTreeMap<String, Vec<Chain>>,
}

impl Snapshot {
    pub fn at_cut(stores: &Arc<Stores>, generation: &Arc<Generation>) -> Self {
        let position = generation.manifest.cut();
        Self { stores: Arc::clone(stores), generation: Arc::clone(generation), position, chains: BTreeMap::new() }
    }

    /// Reads files, in as many parts as there are cores.
    pub fn scan(storage: &Storage, files: Vec<PeriodFile>, columns: Option<&[usize]>) -> Vec<BatchSource> {
        let part = |files: &[PeriodFile]| -> BatchSource {
            let (storage, files, columns) = (storage.clone(), files.to_vec(), columns.map(<[usize]>::to_vec));
            Arc::new(move || read_files(storage.clone(), &files, columns.clone(), 1))
        };
        files.chunks(files.len().div_ceil(cores()).max(1)).map(part).collect()
    }

    /// Reads files in their order, on all cores.
    pub fn scan_in_order(
        storage: &Storage,
        files: &[PeriodFile],
        columns: &[usize],
    ) -> BoxStream<'static, Result<RecordBatch>> {
        read_files(storage.clone(), files, Some(columns.to_vec()), cores() + 1)
    }

    /// The same on one core.
    pub fn scan_one_by_one(
        storage: &Storage,
        files: &[PeriodFile],
        columns: &[usize],
    ) -> BoxStream<'static, Result<RecordBatch>> {
        read_files(storage.clone(), files, Some(columns.to_vec()), 1)
    }

    async fn sharded(
        &self,
        fold: &Arc<Fold>,
        shards: &Arc<Vec<Shard>>,
        links: Vec<Arc<Link>>,
        filter: KeyFilter,
    ) -> Result<Vec<BatchSource>> {
        let (own, place, wanted) = (Arc::clone(fold), self.generation.program.place_of(fold), filter.hashes()?);
        let overlay = blocking(move || Overlay::new(&own, place, &links, filter)).await?;
        Ok(shards::merged(&self.stores.storage, fold, shards, &wanted, overlay))
    }

    /// For each partition, one part of what its records past the cut become.
    fn past_cut(
        &self,
        stream: &str,
        part: impl Fn(Sifted) -> Result<RecordBatch> + Clone + Send + Sync + 'static,
    ) -> Result<Vec<BatchSource>> {
        let cut = self.generation.cut(stream)?;
        let ahead = self.position.of(stream).iter().filter(|(partition, end)| *end > cut.get(*partition));
        let source = |(partition, end)| -> BatchSource {
            let (stores, generation, stream) =
                (Arc::clone(&self.stores), Arc::clone(&self.generation), stream.to_owned());
            let part = part.clone();
            Arc::new(move || {
                let batches =
                    stream::try_unfold(Tail::new(&stores, &generation, &stream, partition), move |tail| async move {
                        let (tail, sifted) = tail?.next(end).await?;
                        anyhow::Ok(sifted.map(|sifted| (sifted, Ok(tail))))
                    });
                let part = part.clone();
                batches.map(move |sifted| part(sifted?)).boxed()
            })
        };
        Ok(ahead.map(source).collect())
    }
}

fn read_files(
    storage: Storage,
    files: &[PeriodFile],
    columns: Option<Vec<usize>>,
    at_once: usize,
) -> BoxStream<'static, Result<RecordBatch>> {
    let mut groups: Vec<Vec<PeriodFile>> = Vec::new();
    for file in files {
        let has_room = |group: &Vec<PeriodFile>| {
            group.len() < FILES_AT_ONCE
                && group.iter().chain([file]).map(|file| file.rows).sum::<u64>() <= BATCH_ROWS as u64
                && group.iter().chain([file]).map(|file| file.decoded_bytes).sum::<u64>() <= BATCH_BYTES as u64
        };
        match groups.last_mut() {
            Some(group) if has_room(group) => group.push(file.clone()),
            _ => groups.push(vec![file.clone()]),
        }
    }
    let read = move |group: Vec<PeriodFile>| {
        let (storage, columns) = (storage.clone(), columns.clone());
        async move {
            let contents = storage.read_all(group.into_iter().map(|file| file.file).collect()).await?;
            let rows = blocking(move || {
                let parts = contents.into_iter().map(|content| parquet_file::decode(content, columns.as_deref()));
                let parts = parts.collect::<Result<Vec<_>>>()?;
                Ok(concat_batches(parts[0].schema_ref(), &parts)?)
            });
            let rows = rows.await?;
            let starts = (0..rows.num_rows()).step_by(BATCH_ROWS);
            anyhow::Ok(stream::iter(
                starts.map(move |first| Ok(rows.slice(first, BATCH_ROWS.min(rows.num_rows() - first)))),
            ))
        }
    };
    stream::iter(groups).map(read).buffered(at_once).try_flatten().boxed()
}

#[async_trait]
impl Reading for Snapshot {
    async fn events(&self, stream: &Arc<StreamPlan>, columns: &[usize], periods: &Periods) -> Result<Vec<BatchSource>> {
        let name = &stream.definition.name;
        let files = &self.generation.files(name).await?.events;
        let wanted = periods.wanted(&files.iter().map(|file| file.period).collect::<Vec<_>>());
        let files = files.iter().zip(wanted).filter(|(_, wanted)| *wanted).map(|(file, _)| file.clone());
        let mut parts = Self::scan(&self.stores.storage, files.collect(), Some(columns));
        let columns = columns.to_vec();
        parts.extend(self.past_cut(name, move |sifted| Ok(sifted.events.project(&columns)?))?);
        Ok(parts)
    }

    async fn groups(&self, fold: &Arc<Fold>, filter: KeyFilter) -> Result<Found> {
        let links: Vec<_> =
            self.chains.get(&fold.stream).into_iter().flatten().flat_map(Chain::links).cloned().collect();
        if let Some(shards) = self.generation.shards(fold).await? {
            let is_large = |shard: &Shard| shard.decoded_bytes.max(shard.file.bytes) > LARGE_MERGE_BYTES as u64;
            if !matches!(Shard::near(&shards, &filter.hashes()?), [only] if is_large(only)) {
                return self.sharded(fold, &shards, links, filter).await.map(Found::Streamed);
            }
            // A shard is only so large if one group is.
            let parts = self.sharded(fold, &shards, links.clone(), filter.clone());
            let merge = |turn| async move {
                let _turn = turn;
                let batches: Vec<_> = parts.await?.iter().map(|part| part()).collect();
                stream::select_all(batches).try_collect().await
            };
            return self.generation.merges(fold).share(&links, &filter, merge).await.map(Found::Held);
        }
        let view = self.generation.batch_view(fold).await?;
        if view.is_quick(&links, &filter) {
            return view.merged(&links, &filter).map(Found::Held);
        } else if view.bytes_to_merge(&links, &filter) <= LARGE_MERGE_BYTES {
            return blocking(move || view.merged(&links, &filter)).await.map(Found::Held);
        }
        let merge = |turn| {
            let (links, filter) = (links.clone(), filter.clone());
            blocking(move || {
                let _turn = turn;
                view.merged(&links, &filter)
            })
        };
        self.generation.merges(fold).share(&links, &filter, merge).await.map(Found::Held)
    }

    async fn stored(&self, view: &str) -> Result<Option<RecordBatch>> {
        for stream in self.generation.program.views.get(view).iter().flat_map(|view| &view.needs.streams) {
            if !self.generation.cut(stream)?.covers(self.position.of(stream)) {
                return Ok(None);
            }
        }
        self.generation.batch_only_rows(view).await
    }

    async fn model(&self, model: &Arc<Model>) -> Result<Arc<Predictor>> {
        let (trained, index) = (self.generation.trained(model).await?, self.generation.program.index_of(model));
        let chains = self.chains.get(model.stream());
        let learned = chains.map(|chains| chains.iter().map(|chain| chain.learned(index)).collect()).transpose();
        let learned = learned.map_err(|failure: Failure| ViewFailed(failure.message(&model.select.fold)))?;
        Ok(Arc::new(Predictor::new(model, trained, learned)))
    }

    async fn revisions(&self) -> Result<RecordBatch> {
        self.stores.catalog.history(self.generation.manifest.revision).await
    }

    async fn set_aside(&self) -> Result<Vec<BatchSource>> {
        let mut parts = Vec::new();
        for stream in self.generation.program.streams.keys() {
            parts.extend(Self::scan(
                &self.stores.storage,
                self.generation.files(stream).await?.set_aside.clone(),
                None,
            ));
            parts.extend(self.past_cut(stream, |sifted| Ok(sifted.set_aside))?);
        }
        Ok(parts)
    }
}
