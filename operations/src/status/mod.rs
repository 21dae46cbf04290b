//! The state of a project: positions, lag, counts, failures and sizes.

mod connectors;
mod models;
mod report;
mod views;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use brackish_compute::Counts;
use brackish_error::{Error, Result, ensure, err};
use brackish_node::Node;
use brackish_node::supervisor::Failing;
use brackish_runtime::now;
use brackish_schemas::{Offsets, Partition, Position};
use brackish_serving::{Level, Serving};
use brackish_speed::tracker::{Demand, Tracker};
use brackish_stores::generations::Generation;
use brackish_stores::log::compaction_refusal;

pub use connectors::ConnectorStatus;
pub use models::ModelStatus;
pub use report::{
    FailingTask, GenerationStatus, PartitionStatus, SetAside, Sizes, Status, StreamStatus, Trouble, ViewStatus,
};

pub use views::failures_at_cut;

/// How long counting the records that no link covers may take. What is left is reported as `uncounted`.
const COUNTING_TIME: Duration = Duration::from_secs(5);

/// A transaction that is open for longer than this is reported.
const TRANSACTION_TIME: Duration = Duration::from_secs(2);

/// One for each process, since it remembers what running the views last showed.
pub struct Reporter {
    node: Arc<Node>,
    serving: Arc<Serving>,
    tried: tokio::sync::Mutex<Option<views::Tried>>,
}

impl Reporter {
    pub fn new(node: &Arc<Node>, serving: &Arc<Serving>) -> Self {
        Self { node: Arc::clone(node), serving: Arc::clone(serving), tried: Default::default() }
    }

    pub async fn status(&self) -> Result<Status> {
        let node = &self.node;
        let followed = self.serving.newest(&Level::Live).await?;
        let generation = &followed.generation;
        let manifest = &followed.generation.manifest;
        // Before counting the records brings the streams up to date.
        let freshness: BTreeMap<_, _> =
            followed.streams.keys().map(|name| (name, self.serving.freshness(name))).collect();
        let mut failures = Vec::new();
        let mut warnings = Vec::new();
        let mut note =
            |name: &str, error: Error| failures.push(Trouble { name: name.into(), message: format!("{error:#}") });

        let size = async |folder| {
            Ok::<_, Error>(node.stores.storage.list(folder).await?.iter().map(|file| file.bytes).sum::<u64>())
        };
        let stored = async {
            futures::try_join!(
                size("catalog"),
                size("generations"),
                node.stores.catalog.applied(),
                node.stores.generations.numbers()
            )
        };
        let stored = stored.await.map_err(|error| note("storage", error));
        let (catalog, generations, revision, retained) = stored.unwrap_or((0, 0, manifest.revision, Vec::new()));
        let links = match node.stores.links.store.bytes() {
            Some(bytes) => bytes,
            None => {
                let by_stream = node.stores.links.generation_bytes(&manifest.id).await;
                by_stream.map_err(|error| note("links", error)).unwrap_or_default().values().sum()
            }
        };
        let events = manifest.streams.values().map(|stream| stream.event_bytes).sum();
        let mut bytes = Sizes { log: node.stores.log.bytes(), archive: 0, catalog, events, generations, links };

        let mut position = Position::default();
        let mut streams = Vec::new();
        let mut progress = BTreeMap::new();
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
                err!(
                    Transient,
                    "revision {revision} does not answer queries yet; wait for `brackish apply`, or run it again"
                ),
            );
        }
        let connectors = connectors::connectors(&node.stores.storage, &generation.program, &position).await;
        let [sources, sinks] = connectors.map_err(|error| note("connectors", error)).unwrap_or_default();
        for ConnectorStatus { name, failure, warning, .. } in sources.iter().chain(&sinks) {
            warnings.extend(warning.clone().map(|message| Trouble { name: name.clone(), message }));
            failures.extend(failure.clone().map(|message| Trouble { name: name.clone(), message }));
        }
        let mut views = views::view_statuses(generation, &progress);
        let mut when_read = self.failing_when_read(generation, &position).await;
        views.iter_mut().for_each(|view| view.failure = view.failure.take().or(when_read.remove(&view.name)));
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
        for (name, why) in &generation.program.refused {
            let name = name.clone();
            let failure = Some(why.clone());
            if generation.program.definitions.models.contains_key(&name) {
                models.push(ModelStatus { name: name.clone(), failure, ..ModelStatus::default() });
            }
            if failures.iter().all(|known| known.name != name) {
                failures.push(Trouble { name, message: why.clone() });
            }
        }
        failures.extend(manifest.stalls().map(|(name, message)| Trouble { name: name.clone(), message }));
        let mut failing_tasks = Vec::new();
        for Failing { task, stream, cause, tries, since } in node.supervisor.failing().await {
            // Many tasks fail for one cause, which is told once.
            if failures.iter().all(|known| !known.message.contains(&cause)) {
                let name = stream.clone().unwrap_or_else(|| task.clone());
                let message = format!("{task} has been failing since {since}, and is tried again: {cause}");
                failures.push(Trouble { name, message });
            }
            failing_tasks.push(FailingTask { task, stream, cause, tries, since: since.to_string() });
        }
        // An error of the storage has been noted.
        let notes = node.programs.upgrade_notes(manifest.revision).await.unwrap_or_default();
        warnings.extend(notes.into_iter().map(|(name, message)| Trouble { name, message }));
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
            failing_tasks,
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
    trouble: Option<Error>,
    warning: Option<String>,
}

async fn stream_status(generation: &Generation, name: &str, tracker: &Arc<Tracker>) -> Result<Looked> {
    let feed = tracker.feed()?;
    let asked = now();
    let archive = feed.archive.contents().await.unwrap_or_else(|_| feed.archive.last_seen());
    let ends = feed.ends().await?;
    let state = feed.state().await?;
    let demand = Demand { at_least: ends.offsets.clone(), or_stalled: false };
    let counted = tokio::time::timeout(COUNTING_TIME, tracker.advance(&ends, &demand)).await;
    let checked = async {
        feed.check_loss().await?;
        counted.ok().transpose()?;
        feed.check_transactions().await?;
        let is_allowed = generation.program.stream(name)?.definition.allow_compacted;
        ensure!(
            is_allowed || !feed.is_compacted().await.unwrap_or(false),
            Error::invalid(compaction_refusal(&state.topic))
        );
        Ok(())
    };
    let trouble = checked.await.err();
    let warning = match state.paused {
        Some(_) => Some(format!("it is paused; `brackish resume {name}` goes on")),
        None if trouble.is_some() => None,
        None => feed.ends_covering(asked, TRANSACTION_TIME).await.err().map(|open| open.to_string()),
    };

    let entry = generation.stream(name)?;
    let progress = tracker.progress();
    let counts = entry.counts + progress.counts();
    let Counts { events, bad, duplicate, excluded, .. } = counts;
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
