//! Recomputes and checks are rounds of tasks, which run in this process or on a cluster's executors.
//!
//! A task reads files and writes new ones under new names, so running one twice leaves strays and does no harm. On a
//! cluster its output only lists those files, and rows never pass through the process that hands the tasks out.
//!
//! Executors run the tasks that `recompute::task_kinds` and `brackish_operations::task_kinds` list.

mod orders;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use brackish_compute::{Hashed, Program, Spread};
use brackish_error::{Code, Context, OrCode, Result};
use brackish_node::Node;
use brackish_runtime::cores;
use brackish_stores::SCRATCH;
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::generations::{Attempt, FILES, GenerationNumber};
use brackish_stores::runs::{Room, Run, RunReader, RunWriter};
use brackish_stores::storage::{Storage, nonce};
use futures::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

pub use orders::TaskKinds;

use crate::cluster::{Address, Round};

/// A round on a cluster has at least this many tasks, if its input can be divided so far.
const FEWEST_TASKS: usize = 16;
/// And more if each would otherwise take in more than this, as measured in memory.
const TASK_BYTES: u64 = 512 << 20;
/// A round larger than this gets larger tasks.
const MAX_TASKS: usize = 20_000;

#[async_trait]
pub trait Task: Serialize + DeserializeOwned + Send + 'static {
    /// What orders and logs call it.
    const KIND: &'static str;
    type Output: Serialize + DeserializeOwned + Send + 'static;

    async fn run(self, runner: &Runner) -> Result<Self::Output>;
}

/// What all tasks of one recompute or check must agree on, whatever their executors' settings are.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    pub revision: RevisionNumber,
    pub spread: Spread,
    /// The views that may have sealed history. That is a fold's state, so they are never spread.
    pub unspread: BTreeSet<String>,
    /// What files are written for.
    pub attempt: Attempt,
    pub view_memory: u64,
    /// Whether the log's timestamps tell which copy of an event came first. Kafka's are the producers' to choose.
    pub is_log_timed: bool,
    /// Where temporary files go.
    pub folder: String,
}

/// Runs the rounds of one recompute or check, and is what each of their tasks works with.
#[derive(Clone)]
pub struct Runner {
    pub node: Arc<Node>,
    pub program: Arc<Program>,
    pub terms: Terms,
    /// Has the temporary files: the project's storage if other processes read them, and otherwise this machine's disk.
    pub scratch: Storage,
    /// How many cores one task should keep busy.
    pub cores: usize,
    cluster: Option<Address>,
    folder: Option<Arc<TempDir>>,
    room: Room,
}

impl Runner {
    /// On the cluster, if the settings name one.
    pub fn new(
        node: &Arc<Node>,
        program: &Arc<Program>,
        revision: RevisionNumber,
        number: GenerationNumber,
    ) -> Result<Self> {
        let mut runner = Self::here(node, program)?;
        runner.terms = Terms { revision, attempt: Attempt::new(number), ..runner.terms };
        if let Some(cluster) = &node.capacity.cluster {
            runner.cluster = Some(Address::of(cluster)?);
            runner.scratch = node.stores.storage.clone();
        }
        Ok(runner)
    }

    /// In this process, for definitions that need not have been applied.
    pub fn here(node: &Arc<Node>, program: &Arc<Program>) -> Result<Self> {
        let name = nonce();
        let folder = std::fs::create_dir_all(&node.stores.scratch)
            .and_then(|()| tempfile::Builder::new().prefix(&name).rand_bytes(0).tempdir_in(&node.stores.scratch));
        let folder = folder
            .with_context(|| format!("cannot make a folder in {}", node.stores.scratch.display()))
            .or_code(Code::Transient)?;
        let terms = Terms {
            revision: RevisionNumber(0),
            spread: program.spread.clone(),
            unspread: BTreeSet::new(),
            attempt: Attempt::new(GenerationNumber(0)),
            view_memory: node.capacity.view_memory,
            is_log_timed: node.stores.log.is_embedded(),
            folder: format!("{SCRATCH}/{name}"),
        };
        Ok(Self {
            scratch: Storage::local(node.stores.scratch.parent().unwrap_or(&node.stores.scratch))?,
            cores: cores(),
            folder: Some(Arc::new(folder)),
            ..Self::on_executor(node, program, terms)
        })
    }

    pub fn on_executor(node: &Arc<Node>, program: &Arc<Program>, terms: Terms) -> Self {
        let program = Arc::clone(program);
        let scratch = node.stores.storage.clone();
        let node = Arc::clone(node);
        let room = Room::new(terms.view_memory / 2);
        Self { node, program, terms, scratch, cores: 1, cluster: None, folder: None, room }
    }

    /// For a plain program, whose tasks must run in this process.
    pub fn with_program(&self, program: Arc<Program>) -> Self {
        let terms = Terms { unspread: program.views.keys().cloned().collect(), ..self.terms.clone() };
        Self { program, terms, cluster: None, ..self.clone() }
    }

    /// Whether this process hands its tasks to a cluster. False on an executor.
    pub fn is_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    /// Whether tasks' outputs go to another process, and so cannot hold rows.
    pub fn is_executor(&self) -> bool {
        self.folder.is_none()
    }

    /// A new path in [`Self::scratch`].
    pub fn temporary(&self) -> String {
        format!("{}/{}", self.terms.folder, nonce())
    }

    pub fn run_reader(&self) -> RunReader {
        RunReader { storage: self.node.stores.storage.clone(), scratch: self.scratch.clone(), is_cached: false }
    }

    /// For the generation's own runs.
    pub fn run_writer(&self) -> RunWriter {
        let attempt = self.terms.attempt.clone();
        RunWriter::new(&self.node.stores.storage, self.terms.view_memory, move || attempt.file(FILES, "shard"))
    }

    fn spill_writer(&self) -> RunWriter {
        let folder = self.terms.folder.clone();
        RunWriter::new(&self.scratch, self.terms.view_memory, move || format!("{folder}/{}", nonce()))
    }

    /// For temporary runs, of which a process that works alone holds the first in memory.
    pub fn temporary_writer(&self) -> RunWriter {
        let is_alone = !self.is_cluster() && !self.is_executor();
        if is_alone { self.spill_writer().holding(self.room.clone()) } else { self.spill_writer() }
    }

    /// Writes rows as a temporary run.
    pub async fn spill(&self, rows: &Hashed) -> Result<Run> {
        self.spill_writer().write(rows).await
    }

    /// How many tasks should share input of this size.
    pub fn width(&self, bytes: u64) -> usize {
        match self.cluster {
            Some(_) => (bytes.div_ceil(TASK_BYTES) as usize).clamp(FEWEST_TASKS, MAX_TASKS),
            None => self.cores,
        }
    }

    /// Runs of neighbours, of about one size, for as many tasks as should share them.
    pub fn divide<T>(&self, items: Vec<T>, bytes: impl Fn(&T) -> u64) -> Vec<Vec<T>> {
        let total: u64 = items.iter().map(&bytes).sum();
        let width = self.width(total);
        let mut before = 0;
        let mut shares: Vec<Vec<T>> = std::iter::repeat_with(Vec::new).take(width).collect();
        for item in items {
            let share = (before / total.div_ceil(width as u64).max(1)) as usize;
            before += bytes(&item);
            shares[share.min(width - 1)].push(item);
        }
        shares.retain(|share| !share.is_empty());
        shares
    }

    /// The outputs are in the tasks' order.
    #[tracing::instrument(name = "round", level = "debug", skip_all, fields(kind = T::KIND, tasks = tasks.len()))]
    pub async fn run<T: Task>(&self, tasks: Vec<T>) -> Result<Vec<T::Output>> {
        let Some(scheduler) = self.cluster.as_ref().filter(|_| !tasks.is_empty()) else {
            return self.run_here(tasks).await;
        };
        let orders = tasks.into_iter().map(|task| orders::encode(&self.terms, task)).collect::<Result<_>>()?;
        let round = Round { scheduler, storage: &self.scratch, folder: self.temporary(), meter: &self.node.meter };
        round.run(orders).await?.iter().map(|output| Ok(serde_json::from_slice(output)?)).collect()
    }

    pub async fn run_here<T: Task>(&self, tasks: Vec<T>) -> Result<Vec<T::Output>> {
        let runs: Vec<_> = tasks.into_iter().map(|task| task.run(self)).collect();
        futures::stream::iter(runs).buffered(self.cores).try_collect().await
    }

    pub async fn run_one<T: Task>(&self, task: T) -> Result<T::Output> {
        self.run(vec![task]).await?.pop().context("a task has no output")
    }

    /// Removes the temporary files from the shared storage. Clean-up takes those that this misses.
    pub async fn clear(&self) {
        // Local ones go with `folder`. Deleting them here would take `scratch` too, if that left it empty.
        if !self.scratch.is_local()
            && let Ok(files) = self.scratch.list(&self.terms.folder).await
        {
            self.scratch.delete(&files.into_iter().map(|file| file.path).collect::<Vec<_>>()).await.ok();
        }
    }
}
