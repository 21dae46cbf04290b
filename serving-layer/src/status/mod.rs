//! The state of a project: positions, lag, counts, failures and sizes.

mod connectors;
mod models;
mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use brackish_compute::{Chain, Counts, Failure, Fold};
use brackish_infra::generations::Generation;
use brackish_infra::log::compaction_warning;
use brackish_infra::now;
use brackish_infra::tracker::{Demand, Progress, Tracker};
use brackish_schemas::{Offsets, Partition, Position};

pub use connectors::ConnectorStatus;
pub use models::ModelStatus;
pub use report::{GenerationStatus, PartitionStatus, SetAside, Sizes, Status, StreamStatus, Trouble, ViewStatus};

use crate::{Level, Serving};

/// How long counting the records that no link covers may take. What is left is reported as `uncounted`.
const COUNTING_TIME: Duration = Duration::from_secs(5);

/// A transaction that is open for longer than this is reported.
const TRANSACTION_TIME: Duration = Duration::from_secs(2);

impl Serving {
    pub async fn status(&self) -> Result<Status> {
        let (stores, followed) = (&self.stores, self.newest(&Level::Live).await?);
        let (generation, manifest) = (&followed.generation, &followed.generation.manifest);
        // Before counting the records brings the streams up to date.
        let freshness: BTreeMap<_, _> = followed.streams.keys().map(|name| (name, self.freshness(name))).collect();
        let (mut failures, mut warnings) = (Vec::new(), Vec::new());
        let mut note = |name: &str, error: anyhow::Error| {
            failures.push(Trouble { name: name.into(), message: format!("{error:#}") })
        };

        let size =
            async |folder| anyhow::Ok(stores.storage.list(folder).await?.iter().map(|file| file.bytes).sum::<u64>());
        let stored = async {
            futures::try_join!(
                size("catalog"),
                size("generations"),
                stores.catalog.applied(),
                stores.generations.numbers()
            )
        };
        let stored = stored.await.map_err(|error| note("storage", error));
        let (catalog, generations, revision, retained) = stored.unwrap_or((0, 0, manifest.revision, Vec::new()));
        let links = match stores.links.store.bytes() {
            Some(bytes) => bytes,
            None => {
                stores.links.generation_bytes(&manifest.id).await.map_err(|error| note("links", error)).unwrap_or(0)
            }
        };
        let events = manifest.streams.values().map(|stream| stream.event_bytes).sum();
        let mut bytes = Sizes { log: stores.log.bytes(), archive: 0, catalog, events, generations, links };

        let (mut position, mut streams, mut progress) = (Position::default(), Vec::new(), BTreeMap::new());
        let of_each = followed.streams.iter().map(|(name, tracker)| stream_status(generation, name, tracker));
        for ((name, tracker), status) in followed.streams.iter().zip(futures::future::join_all(of_each).await) {
            match status {
                Ok(Looked { status, ends, archive_bytes, trouble, warning }) => {
                    position.advance(name, &ends);
                    bytes.archive += archive_bytes;
                    streams.push(StreamStatus {
                        freshness_seconds: freshness[name].map(|age| age.as_secs_f64()),
                        ..status
                    });
                    trouble.into_iter().for_each(|error| note(name, error));
                    warnings.extend(warning.map(|message| Trouble { name: name.clone(), message }));
                }
                Err(error) => note(name, error),
            }
            progress.insert(name.as_str(), tracker.progress());
        }
        if revision > manifest.revision {
            note(
                "definitions",
                anyhow::anyhow!(
                    "revision {revision} does not answer queries yet; wait for `brackish apply`, or run it again"
                ),
            );
        }
        let connectors = connectors::connectors(stores, &generation.program, &position).await;
        let [sources, sinks] = connectors.map_err(|error| note("connectors", error)).unwrap_or_default();
        for ConnectorStatus { name, failure, .. } in sources.iter().chain(&sinks) {
            failures.extend(failure.clone().map(|message| Trouble { name: name.clone(), message }));
        }
        let views = view_statuses(generation, &progress);
        failures.extend(
            views.iter().filter_map(|view| Some(Trouble { name: view.name.clone(), message: view.failure.clone()? })),
        );
        let mut models = Vec::new();
        for model in generation.program.models() {
            let status = ModelStatus::of(generation, model, &progress[model.stream()].chains()).await;
            let trouble = |message| Trouble { name: model.name.clone(), message };
            failures.extend(status.failure.clone().map(trouble));
            warnings.extend(status.warning().map(trouble));
            models.push(status);
        }
        let generation = GenerationStatus {
            number: manifest.number,
            revision: manifest.revision,
            published: manifest.published.to_string(),
            age_seconds: now().since(manifest.published).as_secs_f64(),
            took_seconds: manifest.published.since(manifest.started).as_secs_f64(),
            cut: manifest.cut().to_string(),
            retained,
        };
        Ok(Status {
            revision,
            generation,
            position: position.to_string(),
            streams,
            views,
            models,
            sources,
            sinks,
            bytes,
            failures,
            warnings,
        })
    }
}

struct Looked {
    status: StreamStatus,
    ends: Offsets,
    archive_bytes: u64,
    /// What is wrong, although the rest could be told.
    trouble: Option<anyhow::Error>,
    warning: Option<String>,
}

async fn stream_status(generation: &Generation, name: &str, tracker: &Arc<Tracker>) -> Result<Looked> {
    let (feed, asked) = (tracker.feed()?, now());
    let archive = feed.archive.contents().await.unwrap_or_else(|_| feed.archive.last_seen());
    let (ends, state) = (feed.ends().await?, feed.state().await?);
    let demand = Demand { at_least: ends.offsets.clone(), or_stalled: false };
    let counted = tokio::time::timeout(COUNTING_TIME, tracker.advance(&ends, &demand)).await;
    let trouble = feed.check_loss().await.err().or(counted.ok().and_then(Result::err));
    let warning = match state.paused {
        Some(_) => Some(format!("it is paused; `brackish resume {name}` goes on")),
        None if let Err(open) = feed.settled(asked, TRANSACTION_TIME).await => Some(format!(
            "{open}. If it stays open after a broker crashed, `kafka-transactions.sh find-hanging` and `abort` end it. \
             That drops its records, which may have been acknowledged: first copy them with a `read_uncommitted` consumer"
        )),
        None => feed.is_compacted().await.unwrap_or(false).then(|| compaction_warning(&state.topic)),
    };

    let (entry, progress) = (generation.stream(name)?, tracker.progress());
    let counts = entry.counts + progress.counts();
    let Counts { events, bad, duplicate, excluded } = counts;
    let uncounted = ends.offsets.ahead_of(&progress.position);
    let partitions: BTreeSet<_> =
        ends.partitions.iter().copied().chain(entry.cut.iter().map(|(partition, _)| partition)).collect();
    let partition = |partition: Partition| PartitionStatus {
        epoch: partition.epoch,
        partition: partition.index,
        cut: entry.cut.get(partition),
        archived: archive.position.get(partition),
        linked: progress.linked.get(partition),
        end: ends.offsets.get(partition).max(progress.position.get(partition)),
    };
    let status = StreamStatus {
        name: name.to_owned(),
        paused: state.paused.is_some(),
        records: counts.records() + uncounted,
        events,
        set_aside: SetAside { bad, duplicate, excluded },
        uncounted,
        lag: ends.offsets.ahead_of(&progress.linked),
        unarchived: ends.offsets.ahead_of(&archive.position),
        freshness_seconds: None,
        partitions: partitions.into_iter().map(partition).collect(),
    };
    let archive_bytes = archive.files.values().flatten().map(|file| file.file.bytes).sum();
    Ok(Looked { status, ends: ends.offsets, archive_bytes, trouble, warning })
}

/// What is wrong with the views and models of a generation, leaving aside the links.
pub fn failures_at_cut(generation: &Generation) -> BTreeSet<String> {
    let models = generation.manifest.models.values().filter_map(|model| model.clone().err());
    view_statuses(generation, &BTreeMap::new()).into_iter().filter_map(|view| view.failure).chain(models).collect()
}

fn view_statuses(generation: &Generation, progress: &BTreeMap<&str, Progress>) -> Vec<ViewStatus> {
    let Generation { manifest, program, .. } = generation;
    let failure = |fold: &Arc<Fold>| {
        let index = program.folds(&fold.stream).iter().position(|other| other == fold)?;
        let chains = progress.get(fold.stream.as_str()).map(Progress::chains).unwrap_or_default();
        let in_links = Failure::first(chains.iter().flat_map(Chain::links).map(|link| &link.partials[index]));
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
            }
            .into(),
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
