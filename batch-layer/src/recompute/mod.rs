//! Computing a generation from its parent and the archive.

pub(crate) mod batch_only;
pub(crate) mod decode;
mod draft;
pub(crate) mod files;
pub(crate) mod fit;
pub(crate) mod folding;
pub(crate) mod merge;
pub(crate) mod settle;
mod sort;
mod stream;
mod train;
mod turn;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use brackish_compute::{StoreError, explain};
use brackish_infra::archive::Contents;
use brackish_infra::generations::Generation;
use brackish_infra::storage::Damaged;
use brackish_infra::{Stores, mirror_events, now};
use brackish_schemas::Offsets;
use datafusion::error::DataFusionError;

pub use draft::{Definitions, Draft};
pub(crate) use turn::is_claimed;

use crate::MAX_TRIES;

/// A write that was just acknowledged can be read only once its transaction's end has reached every partition.
const TRANSACTION_WAIT: Duration = Duration::from_secs(2);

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
pub async fn recompute(stores: &Arc<Stores>, mode: Mode) -> Result<Arc<Generation>> {
    let _turn = turn::claim(stores);
    for stream in stores.current_program().await?.streams.values() {
        stores.feed(&stream.definition)?.settled(now(), TRANSACTION_WAIT).await.ok();
    }
    let generation = until_published(stores, mode, Definitions::Applied).await?;
    // Servers look for a new generation at each query only where that is a look at a folder.
    if !stores.storage.is_local() {
        stores.let_others_notice().await;
    }
    Ok(generation)
}

/// The latest generation, which may be of earlier definitions. Recomputes only if there is none that this binary can read.
pub async fn any_generation(stores: &Arc<Stores>) -> Result<Arc<Generation>> {
    match stores.latest_generation().await? {
        Some(generation) => Ok(generation),
        None => recompute(stores, Mode::Incremental).await,
    }
}

pub(crate) async fn until_published(
    stores: &Arc<Stores>,
    mut mode: Mode,
    definitions: Definitions,
) -> Result<Arc<Generation>> {
    for _ in 0..MAX_TRIES {
        let highest = stores.generations.highest().await?;
        match async { Draft::build(stores, mode, definitions).await?.publish().await }.await {
            Ok(Some(generation)) => {
                for stream in generation.program.streams.keys() {
                    mirror_events(stores, stream).await?;
                }
                return Ok(generation);
            }
            Ok(None) => {}
            // Once this one has lost, clean-up may take its files and its parent's from under it.
            Err(_) if stores.generations.highest().await? != highest => {}
            Err(error) => match damaged(&error) {
                Some(damaged) if mode != Mode::Replay && damaged.is_derived() => {
                    tracing::warn!("{} is missing or damaged, so everything is rebuilt from the archive", damaged.path);
                    mode = Mode::Replay;
                }
                _ => return Err(explained(error)),
            },
        }
    }
    bail!("other recomputes kept finishing first; try again")
}

fn explained(error: anyhow::Error) -> anyhow::Error {
    error.downcast().map_or_else(|other| other, |error| anyhow::anyhow!(explain(&error)))
}

/// An archive that has lost commits must not take the place of good answers.
pub(crate) fn check_reach(stream: &str, archived: &Contents, cut: Option<&Offsets>) -> Result<()> {
    anyhow::ensure!(
        cut.is_none_or(|cut| archived.position.covers(cut)),
        "the archive of `{stream}` ends before the last generation's cut, so it has lost records. Restore it from a \
         backup, or try `brackish repair`, or delete data/generations to go on without them"
    );
    Ok(())
}

pub(crate) fn damaged(error: &anyhow::Error) -> Option<&Damaged> {
    let carried = error.downcast_ref::<DataFusionError>().and_then(StoreError::inside);
    carried.unwrap_or(error).downcast_ref()
}
