//! All the stores of one project.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use brackish_compute::Program;
use brackish_schemas::Stream;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use futures::FutureExt;
use parking_lot::Mutex;

use crate::catalog::{Catalog, RevisionNumber};
use crate::feed::Shared;
use crate::generations::{Generation, Generations, Manifest};
use crate::links::cassandra::{CassandraLinks, CassandraSettings};
use crate::links::{EmbeddedLinks, LinkStore, Links};
use crate::log::kafka::{KafkaLog, KafkaSettings};
use crate::log::{EmbeddedLog, Log};
use crate::recent::{MAX_AGE, Recent};
use crate::registry::{Registry, RegistrySettings};
use crate::storage::{Storage, StorageSettings};
use crate::supervisor::Supervisor;
use crate::{Feed, Meter};

/// The folder of temporary files, in `data` and in the storage.
pub const SCRATCH: &str = "scratch";

/// A store that has no settings is embedded, in `data`.
#[derive(Clone, Default)]
pub struct StoresConfig {
    pub data: PathBuf,
    /// For all running queries together. Sorts and aggregates spill to disk past it.
    pub query_memory: usize,
    pub kafka: Option<KafkaSettings>,
    pub cassandra: Option<CassandraSettings>,
    pub storage: StorageSettings,
    pub registry: Option<RegistrySettings>,
    pub capacity: Capacity,
}

/// What recomputes and checks run on.
#[derive(Clone)]
pub struct Capacity {
    /// Without one they run in this process.
    pub cluster: Option<Cluster>,
    /// The largest state of one aggregate that is held whole.
    pub view_memory: u64,
}

#[derive(Clone)]
pub struct Cluster {
    /// Its `HOST:PORT`.
    pub scheduler: String,
    pub tls: Option<crate::tls::MutualTls>,
}

impl Default for Capacity {
    fn default() -> Self {
        Self { cluster: None, view_memory: 256 << 20 }
    }
}

impl StoresConfig {
    pub fn embedded_log(&self) -> PathBuf {
        self.data.join("log.sqlite")
    }

    fn scratch(&self) -> PathBuf {
        self.data.join(SCRATCH)
    }
}

pub struct Stores {
    pub storage: Storage,
    pub catalog: Arc<Catalog>,
    pub log: Arc<dyn Log>,
    pub links: Links,
    pub generations: Generations,
    /// For spooled input and spilled sorts.
    pub scratch: PathBuf,
    pub runtime: Arc<RuntimeEnv>,
    pub capacity: Capacity,
    pub meter: Meter,
    pub supervisor: Supervisor,
    shared: Arc<Shared>,
    revision: Recent<RevisionNumber>,
    feeds: Mutex<HashMap<String, Arc<Feed>>>,
    program: tokio::sync::Mutex<Option<(RevisionNumber, Arc<Program>)>>,
    /// Shared, so that the roles of one process load a generation's files once.
    latest: Mutex<Option<Arc<Generation>>>,
}

impl Stores {
    pub async fn open(config: &StoresConfig) -> Result<Arc<Self>> {
        crate::tls::choose_cryptography();
        let has_embedded = config.kafka.is_none() || config.cassandra.is_none() || config.storage.url.is_none();
        if has_embedded && !config.storage.allow_network_file_system {
            crate::network_disk::refuse(&config.data)?;
        }
        let scratch = config.scratch();
        std::fs::create_dir_all(&scratch).with_context(|| format!("cannot create {}", scratch.display()))?;
        let storage = match &config.storage.url {
            Some(url) => Storage::s3(url, &config.storage).await?,
            None => Storage::local(&config.data)?,
        };
        let log: Arc<dyn Log> = match &config.kafka {
            Some(kafka) => Arc::new(KafkaLog::new(kafka)?),
            None => Arc::new(EmbeddedLog::new(config.embedded_log())),
        };
        let links: Box<dyn LinkStore> = match &config.cassandra {
            Some(cassandra) => Box::new(CassandraLinks::new(cassandra)?),
            None => Box::new(EmbeddedLinks::new(config.data.join("links.sqlite"))),
        };
        Self::assemble(config, storage, log, links)
    }

    pub fn assemble(
        config: &StoresConfig,
        storage: Storage,
        log: Arc<dyn Log>,
        links: Box<dyn LinkStore>,
    ) -> Result<Arc<Self>> {
        let (catalog, registry) =
            (Arc::new(Catalog::new(&storage)), config.registry.as_ref().map(Registry::new).transpose()?);
        brackish_budget::set_limit(config.query_memory);
        let appended = tokio::sync::watch::Sender::new(());
        Ok(Arc::new(Self {
            shared: Arc::new(Shared {
                storage: storage.clone(),
                catalog: Arc::clone(&catalog),
                log: Arc::clone(&log),
                registry,
                appended,
            }),
            revision: Recent::default(),
            catalog,
            log,
            links: Links { store: links },
            capacity: config.capacity.clone(),
            meter: Meter::default(),
            supervisor: Supervisor::new(&storage),
            generations: Generations::new(&storage),
            runtime: RuntimeEnvBuilder::new()
                .with_memory_pool(Arc::new(FairSpillPool::new(config.query_memory)))
                .build_arc()?,
            storage,
            scratch: config.scratch(),
            feeds: Mutex::default(),
            program: tokio::sync::Mutex::default(),
            latest: Mutex::default(),
        }))
    }

    pub fn registry(&self) -> Option<&Registry> {
        self.shared.registry.as_ref()
    }

    /// Changes when this process appends to the log.
    pub fn appended(&self) -> tokio::sync::watch::Receiver<()> {
        self.shared.appended.subscribe()
    }

    /// How often a follower asks for what other processes wrote to the log and the links.
    pub fn log_poll(&self) -> Duration {
        if self.log.is_embedded() { crate::POLL } else { 3 * crate::POLL }
    }

    /// The same for a new generation. Each request to S3 costs money.
    pub fn generation_poll(&self) -> Duration {
        if self.storage.is_local() { Duration::from_millis(100) } else { MAX_AGE }
    }

    /// Waits until running processes have seen a change to the catalog or the generations.
    pub async fn let_others_notice(&self) {
        tokio::time::sleep(2 * MAX_AGE).await;
    }

    pub fn feed(&self, stream: &Stream) -> Result<Arc<Feed>> {
        let mut feeds = self.feeds.lock();
        if !feeds.contains_key(&stream.name) {
            feeds.insert(stream.name.clone(), Arc::new(Feed::new(stream, &self.shared)?));
        }
        Ok(Arc::clone(&feeds[&stream.name]))
    }

    /// Whether this is the one process of a role that does its work on the whole project. That only saves work.
    ///
    /// It is whoever has the first partition of the first stream whose topic is there. With none, all lead.
    pub async fn leads(&self, role: &'static str, program: &Program) -> Result<bool> {
        let mut failure = None;
        for stream in program.streams.values() {
            let feed = self.feed(&stream.definition)?;
            match feed.has_topic().await {
                Ok(true) => return Ok(feed.share(role).await?.leads()),
                Ok(false) => {}
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(true), Err)
    }

    pub async fn program(&self, number: RevisionNumber) -> Result<Arc<Program>> {
        let mut cached = self.program.lock().await;
        if let Some((_, program)) = cached.as_ref().filter(|(cached, _)| *cached == number) {
            return Ok(Arc::clone(program));
        }
        let revision = self.catalog.revision(number).await?;
        let tables = self.catalog.tables(&revision).await?;
        let (definitions, mistakes, _) = revision.parse();
        let program = Program::stored((definitions, mistakes), &tables, Arc::clone(&self.runtime)).boxed().await;
        let program = Arc::new(program.with_context(|| format!("cannot plan revision {number} of the catalog"))?);
        if cached.as_ref().is_none_or(|(cached, _)| *cached < number) {
            *cached = Some((number, Arc::clone(&program)));
        }
        Ok(program)
    }

    /// The definitions as they were last applied. A generation for them may still be in the making.
    pub async fn current(&self) -> Result<(RevisionNumber, Arc<Program>)> {
        let applied = self.catalog.applied();
        let revision = if self.storage.is_local() { applied.await? } else { self.revision.get(applied).await? };
        Ok((revision, self.program(revision).await?))
    }

    /// For each definition whose answers may differ from those in the release that applied it, a note.
    pub async fn upgrade_notes(&self, number: RevisionNumber) -> Result<BTreeMap<String, String>> {
        Ok(self.program(number).await?.changed_since(self.catalog.revision(number).await?.dialect))
    }

    pub async fn current_program(&self) -> Result<Arc<Program>> {
        Ok(self.current().await?.1)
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
