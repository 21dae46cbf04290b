//! The project's data at one generation and one position, as a query reads it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use brackish_compute::model::{Model, Predictor};
use brackish_compute::{
    BatchSource, Chain, Failure, Fold, Found, KeyFilter, Link, Overlay, Periods, Reading, Sifted, StreamPlan,
};
use brackish_error::{Code, Error, Result};
use brackish_runtime::blocking;
use brackish_schemas::Position;
use brackish_speed::Tail;
use brackish_speed::tracker::{Demand, Followed, Progress};
use brackish_stores::Stores;
use brackish_stores::generations::{Generation, Shard, scan};
use futures::{StreamExt, TryStreamExt, stream};

use crate::merges::{LARGE_MERGE_BYTES, Merges};
use crate::shards;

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
        Self { position: generation.manifest.cut(), ..Self::empty(stores, generation) }
    }

    /// One that has a position in no stream yet.
    pub(crate) fn empty(stores: &Arc<Stores>, generation: &Arc<Generation>) -> Self {
        Self {
            stores: Arc::clone(stores),
            generation: Arc::clone(generation),
            position: Position::default(),
            chains: BTreeMap::new(),
        }
    }

    pub(crate) fn include(&mut self, stream: &str, progress: &Progress) {
        self.position.advance(stream, &progress.position);
        self.chains.insert(stream.to_owned(), progress.chains());
    }

    /// Brings one stream to the end of its log. `followed` is of the same generation.
    pub async fn advance_to_end(&mut self, followed: &Followed, stream: &str) -> Result<()> {
        let tracker = &followed.streams[stream];
        let ends = tracker.feed()?.ends().await?;
        let progress = tracker.advance(&ends, &Demand { at_least: ends.offsets.clone(), or_stuck: false }).await?;
        self.include(stream, &progress);
        Ok(())
    }

    async fn sharded(
        &self,
        fold: &Arc<Fold>,
        shards: &Arc<Vec<Shard>>,
        links: Vec<Arc<Link>>,
        filter: KeyFilter,
    ) -> Result<Vec<BatchSource>> {
        let own = Arc::clone(fold);
        let index = self.generation.program.fold_index(fold);
        let wanted = filter.hashes()?;
        let overlay = blocking(move || Overlay::new(&own, index, &links, filter)).await?;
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
            let stores = Arc::clone(&self.stores);
            let generation = Arc::clone(&self.generation);
            let stream = stream.to_owned();
            let part = part.clone();
            Arc::new(move || {
                let batches =
                    stream::try_unfold(Tail::new(&stores, &generation, &stream, partition), move |tail| async move {
                        let (tail, sifted) = tail?.next(end).await?;
                        Ok::<_, Error>(sifted.map(|sifted| (sifted, Ok(tail))))
                    });
                let part = part.clone();
                batches.map(move |sifted| part(sifted?)).boxed()
            })
        };
        Ok(ahead.map(source).collect())
    }
}

#[async_trait]
impl Reading for Snapshot {
    async fn events(&self, stream: &Arc<StreamPlan>, columns: &[usize], periods: &Periods) -> Result<Vec<BatchSource>> {
        let name = &stream.definition.name;
        let files = &self.generation.files(name).await?.events;
        let wanted = periods.wanted(&files.iter().map(|file| file.period).collect::<Vec<_>>());
        let files = files.iter().zip(wanted).filter(|(_, wanted)| *wanted).map(|(file, _)| file.clone());
        let mut parts = scan::in_parts(&self.stores.storage, files.collect(), Some(columns));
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
            return self.generation.attached::<Merges>(&fold.id).share(&links, &filter, merge).await.map(Found::Held);
        }
        let view = self.generation.batch_view(fold).await?;
        if view.is_quick(&links, &filter) {
            return view.merged(&links, &filter).map(Found::Held);
        } else if view.bytes_to_merge(&links, &filter) <= LARGE_MERGE_BYTES {
            return blocking(move || view.merged(&links, &filter)).await.map(Found::Held);
        }
        let merge = |turn| {
            let links = links.clone();
            let filter = filter.clone();
            blocking(move || {
                let _turn = turn;
                view.merged(&links, &filter)
            })
        };
        self.generation.attached::<Merges>(&fold.id).share(&links, &filter, merge).await.map(Found::Held)
    }

    async fn model(&self, model: &Arc<Model>) -> Result<Arc<Predictor>> {
        let trained = self.generation.trained(model).await?;
        let index = self.generation.program.model_index(model);
        let chains = self.chains.get(model.stream());
        let learned = chains.map(|chains| chains.iter().map(|chain| chain.learned(index)).collect()).transpose();
        let learned =
            learned.map_err(|failure: Failure| Error::new(Code::Failed, failure.message(&model.select.fold)))?;
        Ok(Arc::new(Predictor::new(model, trained, learned)))
    }

    async fn revisions(&self) -> Result<RecordBatch> {
        self.stores.catalog.history(self.generation.manifest.revision).await
    }

    async fn set_aside(&self) -> Result<Vec<BatchSource>> {
        let mut parts = Vec::new();
        for stream in self.generation.program.streams.keys() {
            parts.extend(scan::in_parts(
                &self.stores.storage,
                self.generation.files(stream).await?.set_aside.clone(),
                None,
            ));
            parts.extend(self.past_cut(stream, |sifted| Ok(sifted.set_aside))?);
        }
        Ok(parts)
    }
}
