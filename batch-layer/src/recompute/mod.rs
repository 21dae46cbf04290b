//! Computing a generation from its parent and the archive.

pub(crate) mod batch_only;
pub(crate) mod decode;
pub(crate) mod files;
pub(crate) mod fit;
pub(crate) mod folding;
pub(crate) mod merge;
pub(crate) mod settle;
mod sort_memory;
mod stream;
mod train;
mod turn;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use brackish_compute::{StoreError, explain, stamp};
use brackish_infra::archive::Contents;
use brackish_infra::generations::{Generation, GenerationId, Manifest};
use brackish_infra::storage::{Damaged, nonce};
use brackish_infra::{Commit, Stopped, Stores, mirror_events, now};
use brackish_schemas::Time;
use datafusion::error::DataFusionError;

pub(crate) use turn::is_claimed;

use crate::site::Site;
use crate::{MAX_TRIES, archiver};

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
/// recomputes on this machine wait meanwhile.
pub async fn recompute(stores: &Arc<Stores>, mode: Mode) -> Result<Arc<Generation>> {
    let _turn = turn::claim(stores);
    for stream in stores.current_program().await?.streams.values() {
        stores.feed(&stream.definition)?.settled(now(), TRANSACTION_WAIT).await.ok();
    }
    let generation = until_published(stores, mode).await?;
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

pub(crate) async fn until_published(stores: &Arc<Stores>, mut mode: Mode) -> Result<Arc<Generation>> {
    for _ in 0..MAX_TRIES {
        let highest = stores.generations.highest().await?;
        match async { Draft::build(stores, mode).await?.publish().await }.await {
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
                _ => return Err(error.downcast().map_or_else(|other| other, |error| anyhow::anyhow!(explain(&error)))),
            },
        }
    }
    bail!("other recomputes kept finishing first; try again")
}

/// An archive that has lost commits must not take the place of good answers.
pub(crate) fn check_archive(latest: Option<&Generation>, stream: &str, archived: &Contents) -> Result<()> {
    anyhow::ensure!(
        latest.and_then(|latest| latest.cut(stream).ok()).is_none_or(|cut| archived.position.covers(cut)),
        "the archive of `{stream}` ends before the last generation's cut, so it has lost records. Restore it from a \
         backup, or delete data/generations to go on without them"
    );
    Ok(())
}

pub(crate) fn damaged(error: &anyhow::Error) -> Option<&Damaged> {
    let carried = error.downcast_ref::<DataFusionError>().and_then(StoreError::inside);
    carried.unwrap_or(error).downcast_ref()
}

/// A generation whose files are written, but which nobody can see yet.
pub struct Draft {
    stores: Arc<Stores>,
    manifest: Manifest,
    /// The files that its parent does not have.
    staged: Vec<String>,
}

impl Draft {
    pub async fn build(stores: &Arc<Stores>, mode: Mode) -> Result<Self> {
        // The parent is read before the revision and the cut, so neither can be behind the parent's.
        let highest = stores.generations.highest().await?;
        let parent = stores.latest_generation().await?.filter(|parent| Some(parent.manifest.number) == highest);
        let (latest, parent) = (parent.clone(), parent.filter(|_| mode != Mode::Replay));
        let revision = stores.catalog.applied().await?;
        let (program, started) = (stores.program(revision).await?, now());
        // Another release made the last generation.
        if highest.is_some() && latest.is_none() {
            let notes = stores.upgrade_notes(revision).await?;
            program.refused.values().chain(notes.values()).for_each(|note| tracing::warn!("{note}"));
        }
        // Before the cut is taken, so that the cut is never behind it.
        if !program.sinks.is_empty() {
            stores.boundary(revision).await?;
        }
        let reused = parent.as_ref().filter(|_| mode == Mode::Incremental);
        let manifest = Manifest {
            stamp: stamp(),
            number: highest.unwrap_or_default().next(),
            id: GenerationId(nonce()),
            revision,
            as_of: started,
            started,
            published: started,
            last_full: reused.map_or(started, |parent| parent.manifest.last_full),
            mode: format!("{mode:?}").to_lowercase(),
            earlier: latest.as_ref().map(|latest| latest.manifest.runs()).unwrap_or_default(),
            streams: BTreeMap::new(),
            folds: BTreeMap::new(),
            batch_only: BTreeMap::new(),
            models: BTreeMap::new(),
        };
        let site = Site::new(stores, &program, revision, manifest.number)?;
        let draft = Self::fill(&site, manifest, latest, parent, mode).await;
        site.clear().await;
        draft
    }

    /// `parent` is `latest`, unless nothing of that may be reused.
    async fn fill(
        site: &Site,
        mut manifest: Manifest,
        latest: Option<Arc<Generation>>,
        parent: Option<Arc<Generation>>,
        mode: Mode,
    ) -> Result<Self> {
        let Site { stores, program, .. } = site;
        let (reused, mut staged) = (parent.as_ref().filter(|_| mode == Mode::Incremental), Vec::new());
        for (name, plan) in &program.streams {
            let feed = stores.feed(&plan.definition)?;
            feed.prepare(&plan.definition).await?;
            stores.meter.begin(format!("Archiving `{name}`"), 0);
            let (archived, as_of) = match archiver::archive(&feed).await {
                // A stream that waits for its user does not hold up the others.
                Err(error) if error.is::<Stopped>() => {
                    tracing::warn!("{error}");
                    (feed.archive.contents().await?, parent.as_ref().map_or(Time(0), |parent| parent.manifest.as_of))
                }
                archived => archived?,
            };
            check_archive(latest.as_deref(), name, &archived)?;
            manifest.as_of = manifest.as_of.min(as_of);
            let done = stream::Job { site, plan, archived: &archived }.run(parent.as_deref(), mode).await?;
            manifest.streams.insert(name.clone(), done.entry);
            manifest.folds.extend(done.folds);
            staged.extend(done.staged);
        }

        let folded = Generation::new(&stores.generations, manifest.clone(), Arc::clone(program));
        let retraining = train::Retraining { site, generation: &folded, parent: parent.as_ref(), mode };
        for stream in program.streams.keys() {
            manifest.models.extend(retraining.run(stream).await?);
        }
        for (name, view) in program.views.iter().filter(|(_, view)| view.batch_only.is_some()) {
            stores.meter.begin(format!("Computing `{name}`"), 0);
            let same_cut = |parent: &&Arc<Generation>| {
                view.needs.streams.iter().all(|stream| parent.cut(stream).ok() == folded.cut(stream).ok())
            };
            let stored = match reused
                .filter(same_cut)
                .and_then(|parent| parent.manifest.batch_only.get(&view.fingerprint))
            {
                Some(Ok(stored)) => Ok(stored.clone()),
                _ => site.run_one(batch_only::Compute { folded: folded.manifest.clone(), view: name.clone() }).await?,
            };
            manifest.batch_only.insert(view.fingerprint.clone(), stored);
        }
        let inherited: HashSet<_> =
            parent.iter().flat_map(|parent| parent.manifest.files()).map(|file| &file.path).collect();
        staged.extend(manifest.files().map(|file| &file.path).filter(|path| !inherited.contains(path)).cloned());
        Ok(Self { stores: Arc::clone(stores), manifest, staged })
    }

    /// `None` if another generation was published since this one's parent.
    pub async fn publish(mut self) -> Result<Option<Arc<Generation>>> {
        self.stores.storage.sync(&self.staged).await?;
        self.manifest.published = now();
        match self.stores.generations.publish(&self.manifest).await? {
            Commit::Done => self.stores.generation(self.manifest).await.map(Some),
            Commit::Lost => Ok(None),
        }
    }
}
