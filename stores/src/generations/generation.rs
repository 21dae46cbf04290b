//! A generation in use: its manifest, its program, and whatever of its files has been loaded.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use brackish_budget::unmetered;
use brackish_compute::model::{Learner, Model, Trained};
use brackish_compute::{BatchView, Chain, Fold, Link, Program, Slot, Stage};
use brackish_error::{Code, Error, Result, err};
use brackish_runtime::computing;
use brackish_schemas::Offsets;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Generations, IndexRuns, Manifest, StoredRows, StreamEntry, StreamFiles};
use crate::runs::Run;
use crate::seals::Seal;
use crate::storage::Storage;

/// What is loaded once for all queries, and so is counted against none of them.
type Lazy<T> = HashMap<String, OnceCell<T>>;

pub struct Generation {
    pub manifest: Manifest,
    pub program: Arc<Program>,
    store: Generations,
    views: Lazy<Arc<BatchView>>,
    runs: Lazy<Arc<IndexRuns>>,
    models: Lazy<Arc<Trained>>,
    files: Lazy<Arc<StreamFiles>>,
    /// By their type, and the name of the stream or fold that they are for.
    attached: Mutex<HashMap<(TypeId, String), Arc<dyn Any + Send + Sync>>>,
}

fn lazy<'a, T>(keys: impl Iterator<Item = &'a String>) -> Lazy<T> {
    keys.map(|key| (key.clone(), OnceCell::new())).collect()
}

impl Generation {
    pub fn new(store: &Generations, manifest: Manifest, program: Arc<Program>) -> Arc<Self> {
        Arc::new(Self {
            views: lazy(manifest.folds.keys()),
            runs: lazy(manifest.folds.keys().chain(manifest.stages.keys())),
            models: lazy(manifest.models.keys()),
            files: lazy(manifest.streams.keys()),
            attached: Mutex::default(),
            store: store.clone(),
            manifest,
            program,
        })
    }

    fn lacks(&self, what: &str) -> Error {
        err!(Damaged, "generation {} lacks `{what}`; run `brackish recompute --full`", self.manifest.number)
    }

    /// Has its files.
    pub fn storage(&self) -> &Storage {
        &self.store.storage
    }

    pub fn stream(&self, name: &str) -> Result<&StreamEntry> {
        self.manifest.streams.get(name).ok_or_else(|| self.lacks(name))
    }

    pub fn cut(&self, stream: &str) -> Result<&Offsets> {
        Ok(&self.stream(stream)?.cut)
    }

    /// What a layer above keeps in memory for one stream or fold, such as its dedup index. The roles of a process share
    /// it, and it is freed with the generation.
    pub fn attached<T: Default + Send + Sync + 'static>(&self, name: &str) -> Arc<T> {
        let mut attached = self.attached.lock();
        let value = attached.entry((TypeId::of::<T>(), name.to_owned())).or_insert_with(|| Arc::<T>::default());
        Arc::clone(value).downcast().unwrap_or_else(|_| unreachable!("its key has its type"))
    }

    async fn runs(&self, id: &str, stored: &StoredRows) -> Result<Arc<IndexRuns>> {
        self.runs[id].get_or_try_init(async || unmetered(self.store.runs(stored)).await.map(Arc::new)).await.cloned()
    }

    /// `None` if the fold has a [`Self::batch_view`] instead.
    pub async fn fold_runs(&self, fold: &Fold) -> Result<Option<Vec<Run>>> {
        let Some(Ok(stored @ StoredRows { is_in_runs: true, .. })) = self.manifest.folds.get(&fold.id) else {
            return Ok(None);
        };
        Ok(self.runs(&fold.id, stored).await?.get(&Slot::State).cloned())
    }

    /// The inner error is why the stage has been given up.
    pub async fn indexes(&self, stage: &Stage) -> Result<Result<Arc<IndexRuns>, String>> {
        match self.manifest.stages.get(&stage.id).ok_or_else(|| self.lacks(&stage.view))? {
            Ok(stored) => self.runs(&stage.id, stored).await.map(Ok),
            Err(cause) => Ok(Err(cause.clone())),
        }
    }

    pub async fn batch_view(&self, fold: &Arc<Fold>) -> Result<Arc<BatchView>> {
        let stored = self.manifest.folds.get(&fold.id).ok_or_else(|| self.lacks(&fold.view))?;
        let load = async || {
            let partial = match stored {
                Ok(stored) => Ok(unmetered(self.store.rows(stored)).await?),
                Err(failure) => Err(failure.clone()),
            };
            Ok(Arc::new(BatchView::new(fold, self.program.fold_index(fold), partial)))
        };
        self.views[&fold.id].get_or_try_init(load).await.cloned()
    }

    /// Fails with the code `Failed` if the training did.
    pub async fn trained(&self, model: &Model) -> Result<Arc<Trained>> {
        let stored = self.manifest.models.get(&model.fingerprint).ok_or_else(|| self.lacks(&model.name))?;
        let file = stored.as_ref().map_err(|cause| Error::new(Code::Failed, cause))?;
        let load = async || unmetered(self.store.model(file)).await.map(Arc::new);
        self.models[&model.fingerprint].get_or_try_init(load).await.cloned()
    }

    /// The learner of each of a stream's models at the end of `chain`. A model that has failed has none.
    pub async fn learners(&self, stream: &str, chain: &Chain) -> Result<Vec<Option<Learner>>> {
        let mut learners = Vec::new();
        for (index, model) in self.program.models_of(stream).iter().enumerate() {
            learners.push(match (self.trained(model).await, chain.learned(index)) {
                (Ok(trained), Ok(links)) => Some(Learner::new(model, &trained, links.iter().map(Arc::as_ref))),
                (Err(error), _) if !error.is(Code::Failed) => return Err(error),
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

    /// The seal of each of its streams, by name.
    pub async fn seals(&self) -> Result<BTreeMap<String, Seal>> {
        let mut seals = BTreeMap::new();
        for (name, entry) in &self.manifest.streams {
            let has_floor = entry.floor != Offsets::default();
            seals.insert(name.clone(), if has_floor { self.files(name).await?.seal.clone() } else { Seal::default() });
        }
        Ok(seals)
    }

    pub async fn extend(&self, stream: &str, mut chain: Chain, link: Arc<Link>) -> Result<Chain> {
        let folds = self.program.folds(stream).to_vec();
        computing(move || chain.push(&folds, link).map(|()| chain)).await
    }
}
