//! A generation in use: its manifest, its program, and whatever of its files has been loaded.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use arrow::array::RecordBatch;
use brackish_budget::unmetered;
use brackish_compute::model::{Learner, Model, Trained};
use brackish_compute::{BatchView, Chain, Fold, Link, Program, ViewFailed};
use brackish_schemas::{Offsets, Partition};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::merges::Merges;
use super::{Generations, Manifest, Shard, StoredRows, StreamEntry, StreamFiles};
use crate::repeats::Repeats;
use crate::{Known, computing};

/// What is loaded once for all queries, and so is counted against none of them.
type Lazy<T> = HashMap<String, OnceCell<T>>;

pub(crate) type SharedRepeats = Arc<Mutex<Repeats>>;

pub struct Generation {
    pub manifest: Manifest,
    pub program: Arc<Program>,
    store: Generations,
    views: Lazy<Arc<BatchView>>,
    shards: Lazy<Arc<Vec<Shard>>>,
    batch_only: Lazy<RecordBatch>,
    models: Lazy<Arc<Trained>>,
    files: Lazy<Arc<StreamFiles>>,
    known: Lazy<Arc<Known>>,
    linked: HashMap<String, Linked>,
    merges: HashMap<String, Merges>,
    repeats: Mutex<HashMap<String, BTreeMap<Partition, SharedRepeats>>>,
}

/// For each partition of a stream, the longest chain of stored links that this process has merged. Its roles share
/// them, so a link that it writes is not read and merged a second time.
#[derive(Default)]
pub struct Linked(Mutex<BTreeMap<Partition, Chain>>);

impl Linked {
    pub fn get(&self, partition: Partition) -> Option<Chain> {
        self.0.lock().get(&partition).cloned()
    }

    pub fn past(&self, known: &Offsets) -> Vec<(Partition, Chain)> {
        let chains = self.0.lock();
        let longer = chains.iter().filter(|(partition, chain)| chain.end() > known.get(**partition));
        longer.map(|(partition, chain)| (*partition, chain.clone())).collect()
    }

    pub fn offer(&self, partition: Partition, chain: &Chain) {
        let mut chains = self.0.lock();
        if chains.get(&partition).is_none_or(|known| known.end() <= chain.end()) {
            // The old links are freed outside the lock.
            let replaced = chains.insert(partition, chain.clone());
            drop((chains, replaced));
        }
    }
}

fn lazy<'a, T>(keys: impl Iterator<Item = &'a String>) -> Lazy<T> {
    keys.map(|key| (key.clone(), OnceCell::new())).collect()
}

impl Generation {
    pub fn new(store: &Generations, manifest: Manifest, program: Arc<Program>) -> Arc<Self> {
        Arc::new(Self {
            views: lazy(manifest.folds.keys()),
            shards: lazy(manifest.folds.keys()),
            batch_only: lazy(manifest.batch_only.keys()),
            models: lazy(manifest.models.keys()),
            files: lazy(manifest.streams.keys()),
            known: lazy(manifest.streams.keys()),
            linked: manifest.streams.keys().map(|name| (name.clone(), Linked::default())).collect(),
            merges: manifest.folds.keys().map(|id| (id.clone(), Merges::default())).collect(),
            repeats: Mutex::default(),
            store: store.clone(),
            manifest,
            program,
        })
    }

    fn lacks(&self, what: &str) -> anyhow::Error {
        anyhow!("generation {} lacks `{what}`; run `brackish recompute --full`", self.manifest.number)
    }

    pub fn stream(&self, name: &str) -> Result<&StreamEntry> {
        self.manifest.streams.get(name).ok_or_else(|| self.lacks(name))
    }

    pub fn cut(&self, stream: &str) -> Result<&Offsets> {
        Ok(&self.stream(stream)?.cut)
    }

    /// Takes a stream that it has a [`Self::cut`] for.
    pub fn linked(&self, stream: &str) -> &Linked {
        &self.linked[stream]
    }

    /// Takes a fold that it has [`Self::shards`] or a [`Self::batch_view`] for.
    pub(crate) fn merges(&self, fold: &Fold) -> &Merges {
        &self.merges[&fold.id]
    }

    pub(crate) fn repeats(&self, stream: &str, partition: Partition) -> SharedRepeats {
        Arc::clone(self.repeats.lock().entry(stream.to_owned()).or_default().entry(partition).or_default())
    }

    /// `None` if the fold has a [`Self::batch_view`] instead.
    pub async fn shards(&self, fold: &Fold) -> Result<Option<Arc<Vec<Shard>>>> {
        let Some(Ok(stored @ StoredRows { is_sharded: true, .. })) = self.manifest.folds.get(&fold.id) else {
            return Ok(None);
        };
        let load = async || unmetered(self.store.shards(stored)).await.map(Arc::new);
        self.shards[&fold.id].get_or_try_init(load).await.cloned().map(Some)
    }

    pub async fn batch_view(&self, fold: &Arc<Fold>) -> Result<Arc<BatchView>> {
        let stored = self.manifest.folds.get(&fold.id).ok_or_else(|| self.lacks(&fold.view))?;
        let load = async || {
            let partial = match stored {
                Ok(stored) => Ok(unmetered(self.store.rows(stored)).await?),
                Err(failure) => Err(failure.clone()),
            };
            Ok(Arc::new(BatchView::new(fold, self.program.place_of(fold), partial)))
        };
        self.views[&fold.id].get_or_try_init(load).await.cloned()
    }

    /// `None` while the recompute that makes this generation has not come to the view.
    pub async fn batch_only_rows(&self, view: &str) -> Result<Option<RecordBatch>> {
        let fingerprint =
            &self.program.views.get(view).with_context(|| format!("there is no view `{view}`"))?.fingerprint;
        match self.manifest.batch_only.get(fingerprint) {
            None => Ok(None),
            Some(Err(cause)) => {
                Err(ViewFailed(format!("the view `{view}` failed in the last recompute: {cause}")).into())
            }
            Some(Ok(stored)) => Ok(Some(
                self.batch_only[fingerprint].get_or_try_init(|| unmetered(self.store.rows(stored))).await?.clone(),
            )),
        }
    }

    /// Fails with [`ViewFailed`] if the training did.
    pub async fn trained(&self, model: &Model) -> Result<Arc<Trained>> {
        let stored = self.manifest.models.get(&model.fingerprint).ok_or_else(|| self.lacks(&model.name))?;
        let file = stored.as_ref().map_err(|cause| ViewFailed(cause.clone()))?;
        let load = async || unmetered(self.store.model(file)).await.map(Arc::new);
        self.models[&model.fingerprint].get_or_try_init(load).await.cloned()
    }

    /// The learner of each of a stream's models at the end of `chain`. A model that has failed has none.
    pub async fn learners(&self, stream: &str, chain: &Chain) -> Result<Vec<Option<Learner>>> {
        let mut learners = Vec::new();
        for (index, model) in self.program.models_of(stream).iter().enumerate() {
            learners.push(match (self.trained(model).await, chain.learned(index)) {
                (Ok(trained), Ok(links)) => Some(Learner::new(model, &trained, links.iter().map(Arc::as_ref))),
                (Err(error), _) if !error.is::<ViewFailed>() => return Err(error),
                _ => None,
            });
        }
        Ok(learners)
    }

    pub async fn files(&self, stream: &str) -> Result<Arc<StreamFiles>> {
        let entry = self.stream(stream)?;
        self.files[stream]
            .get_or_try_init(async || unmetered(self.store.list(entry)).await.map(Arc::new))
            .await
            .cloned()
    }

    /// The identities of a stream's events.
    pub async fn known(&self, stream: &str) -> Result<Arc<Known>> {
        let (files, plan) = (self.files(stream).await?, self.program.stream(stream)?);
        Ok(Arc::clone(
            self.known[stream].get_or_init(async || Arc::new(Known::new(&self.store.storage, plan, files))).await,
        ))
    }

    pub async fn extend(&self, stream: &str, mut chain: Chain, link: Arc<Link>) -> Result<Chain> {
        let folds = self.program.folds(stream).to_vec();
        computing(move || chain.push(&folds, link).map(|()| chain)).await
    }
}
