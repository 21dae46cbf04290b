//! All the stores of one project.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brackish_error::{Context, Result};
use brackish_runtime::{MAX_AGE, blocking};
use brackish_schemas::Stream;
use parking_lot::Mutex;

use crate::Feed;
use crate::catalog::Catalog;
use crate::feed::Shared;
use crate::generations::Generations;
use crate::links::cassandra::{CassandraLinks, CassandraSettings};
use crate::links::{EmbeddedLinks, LinkStore, Links};
use crate::log::kafka::{KafkaLog, KafkaSettings};
use crate::log::{EmbeddedLog, Log};
use crate::registry::{Registry, RegistrySettings};
use crate::storage::{SCRATCH, Storage, StorageSettings};

/// A store that has no settings is embedded, in `data`.
#[derive(Clone, Default)]
pub struct StoresConfig {
    pub data: PathBuf,

    pub kafka: Option<KafkaSettings>,
    pub cassandra: Option<CassandraSettings>,
    pub storage: StorageSettings,
    pub registry: Option<RegistrySettings>,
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
    shared: Arc<Shared>,
    feeds: Mutex<HashMap<String, Arc<Feed>>>,
}

impl Stores {
    pub async fn open(config: &StoresConfig) -> Result<Self> {
        brackish_runtime::tls::choose_cryptography();
        let has_embedded = config.kafka.is_none() || config.cassandra.is_none() || config.storage.url.is_none();
        if has_embedded && !config.storage.allow_network_file_system {
            crate::storage::network_disk::refuse(&config.data)?;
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
    ) -> Result<Self> {
        let catalog = Arc::new(Catalog::new(&storage));
        let registry = config.registry.as_ref().map(Registry::new).transpose()?;
        let shared = Shared {
            storage: storage.clone(),
            catalog: Arc::clone(&catalog),
            log: Arc::clone(&log),
            registry,
            appended: tokio::sync::watch::Sender::new(()),
        };
        Ok(Self {
            catalog,
            log,
            links: Links { store: links },
            generations: Generations::new(&storage),
            storage,
            scratch: config.scratch(),
            shared: Arc::new(shared),
            feeds: Mutex::default(),
        })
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
        if self.log.is_embedded() { brackish_runtime::POLL } else { 3 * brackish_runtime::POLL }
    }

    /// The same for a new generation. Each request to S3 costs money.
    pub fn generation_poll(&self) -> Duration {
        if self.storage.is_local() { Duration::from_millis(100) } else { MAX_AGE }
    }

    /// Waits until running processes have seen a change to the catalog or the generations.
    pub async fn let_others_notice(&self) {
        tokio::time::sleep(2 * MAX_AGE).await;
    }

    /// Says that a server runs here, until the file is dropped.
    pub async fn mark_server(&self) -> Option<File> {
        let file = self.server_mark().ok()?;
        blocking(move || Ok(file.lock_shared().map(|()| file)?)).await.ok()
    }

    /// False only if that is certain, which takes embedded links: all who use those are on this machine.
    pub fn may_have_server(&self) -> bool {
        self.links.store.bytes().is_none() || !self.server_mark().is_ok_and(|file| file.try_lock().is_ok())
    }

    /// A lock on the data folder. Where that cannot be taken, it cannot be found free either.
    fn server_mark(&self) -> std::io::Result<File> {
        File::open(self.scratch.parent().unwrap_or(&self.scratch))
    }

    pub fn feed(&self, stream: &Stream) -> Result<Arc<Feed>> {
        let mut feeds = self.feeds.lock();
        if !feeds.contains_key(&stream.name) {
            feeds.insert(stream.name.clone(), Arc::new(Feed::new(stream, &self.shared)?));
        }
        Ok(Arc::clone(&feeds[&stream.name]))
    }
}
