//! The project's data at one generation and one position, as a query reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use brackish_compute::model::{Model, Predictor};
use brackish_compute::{
    BatchSource, Chain, Failure, Fold, Folding, Found, Hashes, KeyFilter, Link, Overlay, Periods, Reading, Sifted,
    Stage, StreamPlan,
};
use brackish_error::{Code, Error, Result};
use brackish_node::Node;
use brackish_runtime::blocking;
use brackish_schemas::{Position, Time};
use brackish_speed::Tail;
use brackish_speed::tracker::{Demand, Followed, Progress};
use brackish_stores::Stores;
use brackish_stores::catalog::alerts;
use brackish_stores::generations::{Generation, scan};
use brackish_stores::runs::{Run, RunReader, Wanted};
use futures::{StreamExt, TryStreamExt, stream};

use crate::learning;
use crate::merges::{LARGE_MERGE_BYTES, Merges};
use crate::scan::Scan;
use crate::stages::{Chains, ViewState, reach_together};

pub struct Snapshot {
    pub stores: Arc<Stores>,
    pub generation: Arc<Generation>,
    pub position: Position,
    /// For each stream whose links are read, the chains that lead from the cut to the position. A model of any
    /// other stream has its batch weights.
    chains: Chains,
    /// The stages of some views at the position, by the view.
    stepped: BTreeMap<String, Arc<ViewState>>,
    /// Why some models over views could not learn up to the position, by the model.
    failed_models: BTreeMap<String, Error>,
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
            chains: Chains::new(),
            stepped: BTreeMap::new(),
            failed_models: BTreeMap::new(),
        }
    }

    pub fn chains_of(&self, stream: &str) -> impl Iterator<Item = &Chain> {
        self.chains.get(stream).into_iter().flat_map(BTreeMap::values)
    }

    /// Brings stages to the position, once that has all their streams. It moves on if they are further already.
    pub async fn step(&mut self, node: &Arc<Node>, followed: &Followed, stages: &[Arc<Stage>]) -> Result<()> {
        let views: BTreeSet<String> = stages.iter().map(|stage| stage.view.clone()).collect();
        if views.is_empty() {
            return Ok(());
        }
        // A query may read only some of a view's stages, and all are stepped together.
        let all = views.iter().flat_map(|view| &self.generation.program.views[view].needs.streams);
        let mut wanted: Chains = all.map(|stream| (stream.clone(), BTreeMap::new())).collect();
        wanted.extend(self.chains.clone());
        let (stepped, mut reached) = reach_together(node, followed, views.into_iter().collect(), wanted).await?;
        reached.retain(|stream, _| self.chains.contains_key(stream));
        for (stream, chains) in &reached {
            self.position.advance(stream, &chains.iter().map(|(partition, chain)| (*partition, chain.end())).collect());
        }
        self.chains = reached;
        self.stepped = stepped;
        Ok(())
    }

    pub(crate) fn fail_model(&mut self, model: &Model, cause: Error) {
        self.failed_models.insert(model.name.clone(), cause);
    }

    pub(crate) fn include(&mut self, stream: &str, progress: &Progress) {
        self.position.advance(stream, &progress.position);
        self.chains.insert(stream.to_owned(), progress.chains.clone());
    }

    /// Brings one stream to the end of its log, and returns the time up to which it has every record. `followed` is of the
    /// same generation.
    pub async fn advance_to_end(&mut self, followed: &Followed, stream: &str) -> Result<Time> {
        let tracker = &followed.streams[stream];
        let ends = tracker.feed()?.ends().await?;
        let progress = tracker.advance(&ends, &Demand { at_least: ends.offsets.clone(), or_stuck: false }).await?;
        self.include(stream, &progress);
        Ok(progress.as_of)
    }

    /// Those of a fold's stream. Fails with the fold's first failure, if it has any.
    pub(crate) fn working_links(&self, fold: &Arc<Fold>) -> Result<Vec<Arc<Link>>> {
        let Generation { manifest, program, .. } = &*self.generation;
        let index = program.fold_index(fold);
        let links: Vec<_> = self.chains_of(&fold.stream).flat_map(Chain::links).cloned().collect();
        let at_cut = manifest.folds.get(&fold.id).and_then(|stored| stored.as_ref().err());
        let in_links = Failure::first(links.iter().map(|link| &link.partials[index]));
        match at_cut.into_iter().chain(in_links).min_by_key(|failure| failure.place) {
            Some(failure) => Err(Error::new(Code::Failed, failure.message(fold))),
            None => Ok(links),
        }
    }

    /// `None` if the stage's output is not stored, or it has not been brought to the position.
    pub(crate) async fn state_of(&self, stage: &Stage) -> Result<Option<Arc<ViewState>>> {
        let is_at_cut = |stream: &String| self.chains_of(stream).all(|chain| chain.links().is_empty());
        Ok(match self.stepped.get(&stage.view) {
            _ if !self.generation.program.is_stored(&stage.id) => None,
            None if stage.streams().all(is_at_cut) => {
                Some(ViewState::at_cut(&self.stores, &self.generation, &stage.view).await?)
            }
            state => state.cloned(),
        })
    }

    /// The result of a fold whose state is in runs.
    async fn of_runs(
        &self,
        fold: &Arc<Fold>,
        runs: Vec<Run>,
        links: Vec<Arc<Link>>,
        filter: KeyFilter,
    ) -> Result<Found> {
        let own = Arc::clone(fold);
        let index = self.generation.program.fold_index(fold);
        let hashes = filter.hashes()?;
        let overlay = blocking(move || Overlay::new(&own, index, &links, filter)).await?;
        let storage = self.stores.storage.clone();
        let reader = RunReader { scratch: storage.clone(), storage, is_cached: false };
        let scan = Scan { reader, runs, schema: Arc::clone(fold.state()), hashes };
        scan.run(move |range, at_cut| overlay.merged(range, &at_cut)).await
    }

    /// The rows of a fold that only feeds a stage, which has been given up. They are not stored.
    async fn of_events(&self, fold: &Arc<Fold>) -> Result<Found> {
        let stream = Arc::clone(self.generation.program.stream(&fold.stream)?);
        let columns = stream.columns_for(std::slice::from_ref(fold));
        let parts = self.events(&stream, &columns, &Periods::all(&stream)).await?;
        let fold = Arc::clone(fold);
        let rows = move |events: Result<RecordBatch>| {
            let mut folding = Folding::new(&fold)?;
            folding.add_events(&stream.widen(&events?, &columns)?)?;
            folding.into_partial()?.map_err(|failure| Error::new(Code::Failed, failure.message(&fold)))
        };
        let folded = |part: BatchSource| -> BatchSource {
            let rows = rows.clone();
            Arc::new(move || part().map(rows.clone()).boxed())
        };
        Ok(Found::Streamed(parts.into_iter().map(folded).collect()))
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
        let links = self.working_links(fold)?;
        if !self.generation.program.is_stored(&fold.id) {
            return self.of_events(fold).await;
        }
        if let Some(runs) = self.generation.fold_runs(fold).await? {
            // A shard is only so large if one group is.
            let hashes = filter.hashes()?;
            let near: Vec<_> = runs.iter().flat_map(|run| run.near(Wanted::Within(&hashes))).collect();
            let is_one_large_group =
                near.len() <= runs.len() && near.iter().any(|shard| shard.bytes > LARGE_MERGE_BYTES as u64);
            let found = self.of_runs(fold, runs.clone(), links.clone(), filter.clone());
            if !is_one_large_group {
                return found.await;
            }
            let merge = |turn| async move {
                let _turn = turn;
                match found.await? {
                    Found::Held(batches) => Ok(batches),
                    Found::Streamed(parts) => stream::select_all(parts.iter().map(|part| part())).try_collect().await,
                }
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

    async fn output(&self, stage: &Arc<Stage>, hashes: Hashes) -> Result<Option<Found>> {
        match self.state_of(stage).await? {
            Some(state) => state.output(stage, hashes).await,
            None => Ok(None),
        }
    }

    async fn model(&self, model: &Arc<Model>) -> Result<Arc<Predictor>> {
        if let Some(cause) = self.failed_models.get(&model.name) {
            return Err(cause.clone());
        }
        let trained = self.generation.trained(model).await?;
        let learned = match self.chains.get(model.stream()) {
            Some(chains) => Some(learning::learned_by(&self.stores, &self.generation, model, chains).await?),
            None => None,
        };
        Ok(Arc::new(Predictor::new(model, trained, learned)))
    }

    async fn alerts(&self) -> Result<RecordBatch> {
        alerts::history(&self.stores.storage, self.generation.program.definitions.alerts.keys().collect()).await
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
