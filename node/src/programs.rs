//! The catalog's revisions, compiled.

use std::collections::BTreeMap;
use std::sync::Arc;

use brackish_compute::{Program, Spread};
use brackish_error::{Context, Result};
use brackish_runtime::TtlCache;
use brackish_stores::Stores;
use brackish_stores::catalog::{Catalog, RevisionNumber};
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use futures::FutureExt;
use tokio::sync::Mutex;

type Compiled = (RevisionNumber, Arc<Program>);

pub struct Programs {
    /// What their queries run on.
    pub runtime: Arc<RuntimeEnv>,
    catalog: Arc<Catalog>,
    /// `None` if the catalog is on this machine, and so can be asked each time.
    applied: Option<TtlCache<RevisionNumber>>,
    /// The newest that has been asked for with no view spread, and the same with some.
    compiled: [Mutex<Option<Compiled>>; 2],
}

impl Programs {
    pub(crate) fn new(stores: &Stores, query_memory: usize) -> Result<Self> {
        Ok(Self {
            runtime: RuntimeEnvBuilder::new()
                .with_memory_pool(Arc::new(FairSpillPool::new(query_memory)))
                .build_arc()?,
            catalog: Arc::clone(&stores.catalog),
            applied: (!stores.storage.is_local()).then(TtlCache::default),
            compiled: Default::default(),
        })
    }

    /// Its folds and stages may not be those of a generation, which has its own.
    pub async fn get(&self, number: RevisionNumber) -> Result<Arc<Program>> {
        self.with_spread(number, &Spread::new()).await
    }

    pub async fn with_spread(&self, number: RevisionNumber, spread: &Spread) -> Result<Arc<Program>> {
        let mut compiled = self.compiled[usize::from(!spread.is_empty())].lock().await;
        if let Some((_, program)) = compiled.as_ref().filter(|(known, own)| *known == number && own.spread == *spread) {
            return Ok(Arc::clone(program));
        }
        let revision = self.catalog.revision(number).await?;
        let tables = self.catalog.tables(&revision).await?;
        let (definitions, mistakes, _) = revision.parse();
        let runtime = Arc::clone(&self.runtime);
        let program = Program::stored((definitions, mistakes), &tables, runtime, spread.clone()).boxed().await;
        let program = Arc::new(program.with_context(|| format!("cannot plan revision {number} of the catalog"))?);
        if compiled.as_ref().is_none_or(|(known, _)| *known <= number) {
            *compiled = Some((number, Arc::clone(&program)));
        }
        Ok(program)
    }

    /// The definitions as they were last applied. A generation for them may still be in the making.
    pub async fn current(&self) -> Result<Arc<Program>> {
        Ok(self.applied().await?.1)
    }

    /// The same with their number.
    pub async fn applied(&self) -> Result<(RevisionNumber, Arc<Program>)> {
        let number = match &self.applied {
            Some(cache) => cache.get(self.catalog.applied()).await?,
            None => self.catalog.applied().await?,
        };
        Ok((number, self.get(number).await?))
    }

    /// For each definition whose answers may differ from those in the release that applied it, a note.
    pub async fn upgrade_notes(&self, number: RevisionNumber) -> Result<BTreeMap<String, String>> {
        Ok(self.get(number).await?.changed_since(self.catalog.revision(number).await?.dialect))
    }
}
