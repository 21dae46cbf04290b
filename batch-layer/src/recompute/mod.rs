//! Computing a generation from its parent and the archive.

pub mod claim;
mod decode;
mod draft;
mod files;
mod fit;
mod folding;
pub mod history;
mod merge;
mod plan;
mod prune;
mod sort;
mod stages;
mod stream;
mod train;
mod train_views;
mod write;

use std::sync::Arc;

use brackish_compute::explained;
use brackish_error::{Result, bail};
use brackish_node::Node;
use brackish_stores::generations::Generation;
use brackish_stores::storage::Damaged;

pub use draft::{Draft, WhichRevision};

use crate::MAX_TRIES;
use crate::events_table::mirror_events;
use crate::tasks::TaskKinds;

/// How much of the parent is reused. All three give the same rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Folds the new events into the parent's state.
    Incremental,
    /// Folds all events from nothing.
    Full,
    /// Also decodes all records again.
    Replay,
}

/// Archives the log to its end and publishes a generation, and returns once running servers answer from it. Scheduled
/// recomputes on this machine wait meanwhile. A stream that fails may be left at its cut, which the manifest then says.
pub async fn recompute(node: &Arc<Node>, mode: Mode) -> Result<Arc<Generation>> {
    let _claim = claim::take(&node.stores.scratch);
    for stream in node.programs.current().await?.streams.values() {
        node.stores.feed(&stream.definition)?.wait_for_commits().await;
    }
    let generation = until_published(node, mode, WhichRevision::Applied).await?;
    // Servers look for a new generation at each query only where that is a look at a folder.
    if !node.stores.storage.is_local() {
        node.stores.let_others_notice().await;
    }
    Ok(generation)
}

/// The latest generation, which may be of earlier definitions. Recomputes only if there is none that this binary can read.
pub async fn any_generation(node: &Arc<Node>) -> Result<Arc<Generation>> {
    match node.latest_generation().await? {
        Some(generation) => Ok(generation),
        None => recompute(node, Mode::Incremental).await,
    }
}

#[tracing::instrument(name = "recompute", level = "debug", skip_all, fields(?mode))]
pub(crate) async fn until_published(node: &Arc<Node>, mut mode: Mode, which: WhichRevision) -> Result<Arc<Generation>> {
    for _ in 0..MAX_TRIES {
        let highest = node.stores.generations.highest().await?;
        match async { Draft::build(node, mode, which).await?.publish().await }.await {
            Ok(Some(generation)) => {
                for stream in generation.program.streams.keys() {
                    mirror_events(node, stream).await?;
                }
                return Ok(generation);
            }
            Ok(None) => {}
            // Once this one has lost, clean-up may take its files and its parent's from under it.
            Err(_) if node.stores.generations.highest().await? != highest => {}
            Err(error) => match error.details::<Damaged>() {
                Some(damaged) if mode != Mode::Replay && damaged.is_derived() => {
                    tracing::warn!("{} is missing or damaged, so everything is rebuilt from the archive", damaged.path);
                    mode = Mode::Replay;
                }
                _ => return Err(explained(error)),
            },
        }
    }
    bail!(Transient, "other recomputes kept finishing first; try again")
}

/// The tasks of a recompute, for an executor.
pub fn task_kinds() -> TaskKinds {
    TaskKinds::default()
        .with::<decode::Presort>()
        .with::<write::WriteEvents>()
        .with::<files::Compact>()
        .with::<folding::Refold>()
        .with::<prune::Prune>()
        .with::<history::Unseal>()
        .with::<history::FoldExpiring>()
        .with::<history::SealRange>()
        .with::<merge::Divide>()
        .with::<merge::MergeRange>()
        .with::<merge::MergeWhole>()
        .with::<brackish_stepper::Job>()
        .with::<fit::Fit>()
}
