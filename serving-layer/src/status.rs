//! The state of a project: positions, lag, counts, failures and sizes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use brackish_compute::{Counts, Failure, Fold};
use brackish_infra::catalog::RevisionNumber;
use brackish_infra::generations::{Generation, GenerationNumber};
use brackish_infra::now;
use brackish_schemas::{Offset, Position};
use serde::Serialize;

use crate::Serving;
use crate::tracker::{Demand, Progress, Tracker};

/// How long counting the records that no link covers may take. What is left is reported as `uncounted`.
const COUNTING_TIME: Duration = Duration::from_secs(5);

#[derive(Serialize)]
pub struct Status {
    pub revision: RevisionNumber,
    pub generation: GenerationStatus,
    /// The end of the log.
    pub position: String,
    pub streams: Vec<StreamStatus>,
    pub views: Vec<ViewStatus>,
    pub bytes: Sizes,
    pub failures: Vec<Trouble>,
}

#[derive(Serialize)]
pub struct GenerationStatus {
    pub number: GenerationNumber,
    pub revision: RevisionNumber,
    pub published: String,
    pub age_seconds: f64,
    pub took_seconds: f64,
    pub cut: String,
    pub retained: Vec<GenerationNumber>,
}

#[derive(Serialize)]
pub struct StreamStatus {
    pub name: String,
    pub records: u64,
    pub events: u64,
    pub set_aside: SetAside,
    pub uncounted: u64,
    /// Records that neither the generation nor a stored link covers.
    pub lag: u64,
    pub unarchived: u64,
    pub partitions: Vec<PartitionStatus>,
}

#[derive(Serialize)]
pub struct SetAside {
    pub bad: u64,
    pub duplicate: u64,
    pub excluded: u64,
}

#[derive(Serialize)]
pub struct PartitionStatus {
    pub epoch: i32,
    pub partition: i32,
    pub cut: Offset,
    pub archived: Offset,
    pub linked: Offset,
    pub end: Offset,
}

#[derive(Serialize)]
pub struct ViewStatus {
    pub name: String,
    /// `live`, `batch-only`, or `virtual` for a view that stores nothing.
    pub kind: &'static str,
    /// Why it is batch-only.
    pub reason: Option<String>,
    /// How many groups or rows the generation holds for it.
    pub stored_rows: u64,
    pub failure: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Sizes {
    pub log: u64,
    pub archive: u64,
    pub catalog: u64,
    pub events: u64,
    pub generations: u64,
    pub links: u64,
}

#[derive(Serialize)]
pub struct Trouble {
    pub name: String,
    /// The cause, and the next step.
    pub message: String,
}

impl Serving {
    pub async fn status(&self) -> Result<Status> {
        let (stores, followed) = (&self.stores, self.newest().await?);
        let (generation, manifest) = (&followed.generation, &followed.generation.manifest);
        let size = async |folder| anyhow::Ok(stores.storage.list(folder).await?.iter().map(|file| file.bytes).sum());
        let mut bytes = Sizes {
            log: stores.log.bytes(),
            links: stores.links.bytes(),
            catalog: size("catalog").await?,
            generations: size("generations").await?,
            events: manifest.streams.values().map(|stream| stream.event_bytes).sum(),
            archive: 0,
        };
        let (mut position, mut streams, mut failures, mut progress) =
            (Position::default(), Vec::new(), Vec::new(), BTreeMap::new());
        for (name, tracker) in &followed.streams {
            match self.stream_status(generation, name, tracker, &mut position, &mut bytes).await {
                Ok(status) => streams.push(status),
                Err(error) => failures.push(Trouble { name: name.clone(), message: format!("{error:#}") }),
            }
            progress.insert(name.as_str(), tracker.progress());
        }
        let views = view_statuses(generation, &progress);
        failures.extend(
            views.iter().filter_map(|view| Some(Trouble { name: view.name.clone(), message: view.failure.clone()? })),
        );
        let revision = stores.catalog.applied().await?;
        if revision > manifest.revision {
            let message =
                format!("revision {revision} does not answer queries yet; wait for `brackish apply`, or run it again");
            failures.push(Trouble { name: "definitions".into(), message });
        }
        let generation = GenerationStatus {
            number: manifest.number,
            revision: manifest.revision,
            published: manifest.published.to_string(),
            age_seconds: now().since(manifest.published).as_secs_f64(),
            took_seconds: manifest.published.since(manifest.started).as_secs_f64(),
            cut: manifest.cut().to_string(),
            retained: stores.generations.numbers().await?,
        };
        Ok(Status { revision, generation, position: position.to_string(), streams, views, bytes, failures })
    }

    async fn stream_status(
        &self,
        generation: &Generation,
        name: &str,
        tracker: &std::sync::Arc<Tracker>,
        position: &mut Position,
        bytes: &mut Sizes,
    ) -> Result<StreamStatus> {
        let archive = self.stores.feed(&generation.program.stream(name)?.definition)?.archive.contents().await?;
        bytes.archive += archive.files.values().flatten().map(|file| file.file.bytes).sum::<u64>();
        let ends = tracker.ends().await?;
        position.advance(name, &ends.offsets);
        let demand = Demand { at_least: ends.offsets.clone(), or_stalled: false };
        let counted = tokio::time::timeout(COUNTING_TIME, tracker.advance(&ends, &demand)).await;
        let progress = counted.unwrap_or_else(|_| Ok(tracker.progress()))?;

        let entry = generation.stream(name)?;
        let Counts { events, bad, duplicate, excluded } = entry.counts + progress.counts();
        let uncounted = ends.offsets.ahead_of(&progress.position);
        let partition = |partition: &brackish_schemas::Partition| PartitionStatus {
            epoch: partition.epoch,
            partition: partition.index,
            cut: entry.cut.get(*partition),
            archived: archive.position.get(*partition),
            linked: progress.linked.get(*partition),
            end: ends.offsets.get(*partition).max(progress.position.get(*partition)),
        };
        Ok(StreamStatus {
            name: name.to_owned(),
            records: events + bad + duplicate + excluded + uncounted,
            events,
            set_aside: SetAside { bad, duplicate, excluded },
            uncounted,
            lag: ends.offsets.ahead_of(&progress.linked),
            unarchived: ends.offsets.ahead_of(&archive.position),
            partitions: ends.partitions.iter().map(partition).collect(),
        })
    }
}

/// What is wrong with the views of a generation, leaving aside the links.
pub fn failures_at_cut(generation: &Generation) -> BTreeSet<String> {
    view_statuses(generation, &BTreeMap::new()).into_iter().filter_map(|view| view.failure).collect()
}

fn view_statuses(generation: &Generation, progress: &BTreeMap<&str, Progress>) -> Vec<ViewStatus> {
    let Generation { manifest, program, .. } = generation;
    let failure = |fold: &std::sync::Arc<Fold>| {
        let index = program.folds(&fold.stream).iter().position(|other| other == fold)?;
        let links = progress.get(fold.stream.as_str()).map(Progress::links).unwrap_or_default();
        let in_links = Failure::first(links.iter().map(|link| &link.partials[index]));
        let at_cut = manifest.folds.get(&fold.id)?.as_ref().err();
        at_cut.into_iter().chain(in_links).min_by_key(|failure| failure.place).map(|failure| failure.message(fold))
    };
    let status = |(name, view): (&String, &brackish_compute::ViewPlan)| {
        let whole = manifest.batch_only.get(&view.fingerprint);
        let own_folds: BTreeSet<_> =
            view.needs.folds.iter().filter(|fold| fold.view == *name).map(|fold| &fold.id).collect();
        let stored =
            own_folds.iter().filter_map(|id| manifest.folds.get(*id)).flatten().chain(whole.into_iter().flatten());
        let failed_whole = whole.and_then(|whole| whole.as_ref().err());
        ViewStatus {
            name: name.clone(),
            kind: if view.batch_only.is_some() {
                "batch-only"
            } else if view.materialized {
                "live"
            } else {
                "virtual"
            },
            reason: view.batch_only.as_ref().map(|whole| whole.reason.clone()),
            stored_rows: stored.map(|stored| stored.rows).sum(),
            failure: view.needs.folds.iter().find_map(failure).or_else(|| {
                failed_whole
                    .map(|cause| format!("the view `{name}` failed: {cause}. Correct it, then run `brackish apply`"))
            }),
        }
    };
    program.views.iter().map(status).collect()
}
