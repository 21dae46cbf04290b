//! Bringing stages from one position to a later one. Serving does that from the cut to its links, and a recompute from
//! its parent's cut to its own.
//!
//! Each stage in turn takes three rounds of jobs, none of which holds more than a part of its rows:
//!
//! 1. **Route:** the changes of the folds and stages below it become runs, in the order of its key's hashes.
//! 2. **Step:** each range of hashes that has changes goes through [`Stage::step`], which gives each index a new run.
//! 3. **Merge:** an index's newest runs become one, if they have grown to a few times the size of the run before them.
//!
//! A stage that passes a limit is *given up*, and so are those above it. Their operators then run in each query.
//!
//! | Part | Job |
//! | --- | --- |
//! | `rounds` | Which jobs there are, and what their outputs add up to |
//! | `jobs` | Doing one of them |
//! | `indexes` | What a step reads and writes through |

mod indexes;
mod jobs;
mod rounds;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use brackish_compute::{Fold, Stage};
use brackish_error::Result;
use brackish_stores::generations::IndexRuns;
use brackish_stores::runs::{Run, Shard};

pub use jobs::{Job, Workspace};
pub use rounds::step;

/// The inner error is why a stage is given up.
pub type Outcome<T> = Result<Result<T, String>>;

/// By the stage's id: its indexes, or why it has been given up.
pub type Stepped = BTreeMap<String, Result<Arc<IndexRuns>, String>>;

/// Whoever steps stages: it has the folds at the later position, and runs the jobs.
#[async_trait]
pub trait Host: Sync {
    /// The most that one state may take in memory.
    fn memory(&self) -> u64;

    /// The rows that a fold has gained, or at least the groups that have changed. The inner error is its failure.
    async fn new_of(&self, fold: &Arc<Fold>) -> Outcome<Vec<Run>>;

    /// Its whole state.
    async fn all_of(&self, fold: &Arc<Fold>) -> Outcome<Vec<Run>>;

    /// For as many jobs as should share them.
    fn divide(&self, shards: Vec<Shard>) -> Vec<Vec<Shard>>;

    /// The outputs are in the jobs' order.
    async fn run(&self, stage: &Stage, jobs: Vec<Job>) -> Result<Vec<Result<IndexRuns, String>>>;
}
