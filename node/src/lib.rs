//! What the roles of one process share: the stores, the compiled definitions ([`Programs`]), the loaded generation, the
//! progress of long work ([`Meter`]) and the failures of background tasks ([`supervisor`]).
//!
//! A role takes a [`Node`]. A function that needs only a part of one takes that part.

mod meter;
mod programs;
pub mod supervisor;

use std::sync::Arc;

use brackish_compute::Program;
use brackish_error::Result;
use brackish_runtime::tls::MutualTls;
use brackish_schemas::Position;
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::generations::{Generation, Manifest};
use brackish_stores::{Portion, Stores, StoresConfig};
use parking_lot::Mutex;

pub use meter::Meter;
pub use programs::Programs;

use supervisor::Supervisor;

#[derive(Clone)]
pub struct NodeConfig {
    pub stores: StoresConfig,
    /// For all running queries together. Sorts and aggregates spill to disk past it.
    pub query_memory: usize,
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
    pub tls: Option<MutualTls>,
}

impl Default for Capacity {
    fn default() -> Self {
        Self { cluster: None, view_memory: 256 << 20 }
    }
}

/// Some of a topic's partitions, and how many it has.
pub struct WorkShare(Option<(Portion, usize)>);

impl WorkShare {
    pub const ALL: Self = Self(None);

    /// True in one of the processes.
    pub fn has(&self, task: u64) -> bool {
        self.0.as_ref().is_none_or(|(portion, partitions)| portion.has_index((task % *partitions as u64) as i32))
    }
}

pub struct Node {
    pub stores: Arc<Stores>,
    pub programs: Programs,
    pub capacity: Capacity,
    pub meter: Meter,
    pub supervisor: Supervisor,
    /// Shared, so that the roles load a generation's files once.
    latest: Mutex<Option<Arc<Generation>>>,
}

impl Node {
    pub async fn open(config: NodeConfig) -> Result<Arc<Self>> {
        Self::new(Stores::open(&config.stores).await?, config.query_memory, config.capacity)
    }

    pub fn new(stores: Stores, query_memory: usize, capacity: Capacity) -> Result<Arc<Self>> {
        brackish_budget::set_limit(query_memory);
        Ok(Arc::new(Self {
            programs: Programs::new(&stores, query_memory)?,
            capacity,
            meter: Meter::default(),
            supervisor: Supervisor::new(&stores.storage),
            latest: Mutex::default(),
            stores: Arc::new(stores),
        }))
    }

    pub async fn load_generation(&self, manifest: Manifest) -> Result<Arc<Generation>> {
        let program = self.programs.with_spread(manifest.revision, &manifest.spread).await?;
        Ok(Generation::new(&self.stores.generations, manifest, program))
    }

    pub async fn latest_generation(&self) -> Result<Option<Arc<Generation>>> {
        let Some(manifest) = self.stores.generations.latest().await? else { return Ok(None) };
        let cached = self.latest.lock().clone();
        if let Some(generation) = cached.filter(|cached| cached.manifest.id == manifest.id) {
            return Ok(Some(generation));
        }
        let generation = self.load_generation(manifest).await?;
        *self.latest.lock() = Some(Arc::clone(&generation));
        Ok(Some(generation))
    }

    /// This process's share of a role's work on the whole project. Sharing only saves work.
    ///
    /// The processes divide it as they do the partitions of the first stream whose topic is there. With none, each has all.
    pub async fn share(&self, role: &'static str, program: &Program) -> Result<WorkShare> {
        let mut failure = None;
        for stream in program.streams.values() {
            let feed = self.stores.feed(&stream.definition)?;
            match feed.partition_count().await {
                Ok(0) => {}
                Ok(partitions) => return Ok(WorkShare(Some((feed.share(role).await?, partitions)))),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(WorkShare::ALL), Err)
    }

    /// Whether this is the one process of a role that does what cannot be divided.
    pub async fn leads(&self, role: &'static str, program: &Program) -> Result<bool> {
        Ok(self.share(role, program).await?.has(0))
    }

    /// Where the sinks' queries of a revision take over. Whoever asks first records the ends of the logs.
    pub async fn boundary(&self, revision: RevisionNumber) -> Result<Position> {
        loop {
            if let Some(position) = self.stores.catalog.boundary(revision).await? {
                return Ok(position);
            }
            let mut position = Position::default();
            for (name, plan) in &self.programs.get(revision).await?.streams {
                let feed = self.stores.feed(&plan.definition)?;
                feed.wait_for_commits().await;
                position.advance(name, &feed.reach().await?);
            }
            self.stores.catalog.offer_boundary(revision, position).await?;
        }
    }
}
