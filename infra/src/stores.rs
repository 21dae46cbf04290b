//! All the stores of one project.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use brackish_compute::Program;
use brackish_schemas::Stream;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use parking_lot::Mutex;

use crate::Feed;
use crate::archive::Archive;
use crate::catalog::{Catalog, RevisionNumber};
use crate::generations::{Generation, Generations, Manifest};
use crate::links::Links;
use crate::log::Log;
use crate::storage::Storage;

pub struct StoresConfig {
    pub data: PathBuf,
    /// For all running queries together. Sorts and aggregates spill to disk past it.
    pub query_memory: usize,
}

pub struct Stores {
    pub storage: Storage,
    pub catalog: Arc<Catalog>,
    pub log: Arc<Log>,
    pub links: Links,
    pub generations: Generations,
    /// For spooled input and spilled sorts.
    pub scratch: PathBuf,
    pub runtime: Arc<RuntimeEnv>,
    feeds: Mutex<HashMap<String, Arc<Feed>>>,
    program: tokio::sync::Mutex<Option<(RevisionNumber, Arc<Program>)>>,
    /// Shared, so that the roles of one process load a generation's files once.
    latest: Mutex<Option<Arc<Generation>>>,
}

impl Stores {
    pub fn open(config: &StoresConfig) -> Result<Arc<Self>> {
        let scratch = config.data.join("scratch");
        std::fs::create_dir_all(&scratch).with_context(|| format!("cannot create {}", scratch.display()))?;
        let storage = Storage::local(&config.data)?;
        Ok(Arc::new(Self {
            catalog: Arc::new(Catalog::new(&storage)),
            log: Arc::new(Log::new(config.data.join("log.sqlite"))),
            links: Links::new(config.data.join("links.sqlite")),
            generations: Generations::new(&storage),
            runtime: RuntimeEnvBuilder::new()
                .with_memory_pool(Arc::new(FairSpillPool::new(config.query_memory)))
                .build_arc()?,
            storage,
            scratch,
            feeds: Mutex::default(),
            program: tokio::sync::Mutex::default(),
            latest: Mutex::default(),
        }))
    }

    pub fn feed(&self, stream: &Stream) -> Result<Arc<Feed>> {
        let mut feeds = self.feeds.lock();
        if !feeds.contains_key(&stream.name) {
            let archive = Archive::new(&self.storage, &stream.name)?;
            let feed = Feed::new(stream, archive, Arc::clone(&self.log), Arc::clone(&self.catalog));
            feeds.insert(stream.name.clone(), Arc::new(feed));
        }
        Ok(Arc::clone(&feeds[&stream.name]))
    }

    pub async fn program(&self, number: RevisionNumber) -> Result<Arc<Program>> {
        let mut cached = self.program.lock().await;
        if let Some((_, program)) = cached.as_ref().filter(|(cached, _)| *cached == number) {
            return Ok(Arc::clone(program));
        }
        let revision = self.catalog.revision(number).await?;
        let (definitions, mistakes) = brackish_schemas::sql::parse(&revision.files);
        let tables = self.catalog.tables(&revision).await?;
        let program = Program::compile(definitions, mistakes, &tables, Arc::clone(&self.runtime)).await;
        let program = Arc::new(program.with_context(|| format!("cannot plan revision {number} of the catalog"))?);
        if cached.as_ref().is_none_or(|(cached, _)| *cached < number) {
            *cached = Some((number, Arc::clone(&program)));
        }
        Ok(program)
    }

    /// The definitions as they were last applied. A generation for them may still be in the making.
    pub async fn current_program(&self) -> Result<Arc<Program>> {
        self.program(self.catalog.applied().await?).await
    }

    pub async fn generation(&self, manifest: Manifest) -> Result<Arc<Generation>> {
        let program = self.program(manifest.revision).await?;
        Ok(Generation::new(&self.generations, manifest, program))
    }

    pub async fn latest_generation(&self) -> Result<Option<Arc<Generation>>> {
        let Some(manifest) = self.generations.latest().await? else { return Ok(None) };
        let cached = self.latest.lock().clone();
        if let Some(generation) = cached.filter(|cached| cached.manifest.id == manifest.id) {
            return Ok(Some(generation));
        }
        let generation = self.generation(manifest).await?;
        *self.latest.lock() = Some(Arc::clone(&generation));
        Ok(Some(generation))
    }
}
