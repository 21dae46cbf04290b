//! The state of a project: positions, lag, counts, failures and sizes.

mod connectors;
mod models;
mod report;
mod streams;
mod views;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use brackish_compute::Program;
use brackish_error::{Error, Result};
use brackish_node::Node;
use brackish_node::supervisor::Failing;
use brackish_runtime::now;
use brackish_schemas::Position;
use brackish_serving::{Level, Serving, learning};
use brackish_speed::tracker::{Followed, Progress};
use brackish_stores::Stores;
use brackish_stores::catalog::erasures::Entry;
use brackish_stores::generations::{Generation, Manifest};
use brackish_stores::seals::view_complete_since;
use futures::FutureExt;

pub use connectors::{AlertStatus, ConnectorStatus};
pub use models::ModelStatus;
pub use report::{
    ErasureCounts, FailingTask, FoldStatus, GenerationStatus, PartitionStatus, SetAside, Sizes, StageStatus, Status,
    StepStatus, StreamStatus, Trouble, ViewStatus,
};

pub use views::failures_at_cut;

use streams::stream_status;

/// How long bringing a model over a view up to date may take.
const LEARNING_TIME: Duration = Duration::from_secs(30);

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

    /// Tells what it can: a store that fails is one more failure in the report.
    pub async fn status(&self) -> Result<Status> {
        let followed = self.serving.newest(&Level::Live).await?;
        let generation = &followed.generation;
        let manifest = &generation.manifest;
        let mut status = Status {
            revision: manifest.revision,
            generation: GenerationStatus {
                number: manifest.number,
                revision: manifest.revision,
                published: manifest.published.to_string(),
                age_seconds: now().since(manifest.published).as_secs_f64(),
                took_seconds: manifest.published.since(manifest.started).as_secs_f64(),
                cut: manifest.cut().to_string(),
                retained: Vec::new(),
            },
            position: String::new(),
            streams: Vec::new(),
            views: Vec::new(),
            models: Vec::new(),
            sources: Vec::new(),
            sinks: Vec::new(),
            alerts: Vec::new(),
            erasures: ErasureCounts::default(),
            bytes: Sizes::default(),
            failing_tasks: Vec::new(),
            failures: Vec::new(),
            warnings: Vec::new(),
        };
        add_stores(&mut status, &self.node.stores, manifest).await;
        add_erasures(&mut status, &self.node.stores).await;
        let ends = self.add_streams(&mut status, &followed).await;
        if status.revision > manifest.revision {
            let revision = status.revision;
            status.fail(
                "definitions",
                format!("revision {revision} does not answer queries yet; wait for `brackish apply`, or run it again"),
            );
        }
        connectors::add(&mut status, &self.node.stores, generation, &ends).await;

        let progress = followed.streams.iter().map(|(name, tracker)| (name.as_str(), tracker.progress())).collect();
        self.add_views(&mut status, generation, &progress, &ends).await;
        self.add_models(&mut status, &followed, &progress).await;
        add_refused(&mut status, &generation.program);
        manifest.stalls().for_each(|(name, message)| status.fail(name, message));
        add_failing_tasks(&mut status, self.node.supervisor.failing().await);
        // An error of the storage has been noted.
        for (name, note) in self.node.programs.upgrade_notes(manifest.revision).await.unwrap_or_default() {
            status.warn(&name, note);
        }
        Ok(status)
    }

    /// Returns the ends of their logs.
    async fn add_streams(&self, status: &mut Status, followed: &Followed) -> Position {
        let of_each = followed.streams.iter().map(|(name, tracker)| async move {
            // Counting the records brings the stream up to date, after which it would always look fresh.
            let freshness = self.serving.freshness(name);
            (name, freshness, stream_status(&self.node.stores, &followed.generation, name, tracker).await)
        });
        let mut ends = Position::default();
        for (name, freshness, findings) in futures::future::join_all(of_each).await {
            match findings {
                Ok(found) => {
                    ends.advance(name, &found.ends);
                    status.bytes.archive += found.archive_bytes;
                    let freshness_seconds = freshness.map(|age| age.as_secs_f64());
                    status.streams.push(StreamStatus { freshness_seconds, ..found.status });
                    found.trouble.into_iter().for_each(|error| status.fail(name, error));
                    found.warning.into_iter().for_each(|warning| status.warn(name, warning));
                }
                Err(error) => status.fail(name, error),
            }
        }
        status.position = ends.to_string();
        ends
    }

    async fn add_models(&self, status: &mut Status, followed: &Followed, progress: &BTreeMap<&str, Progress>) {
        let generation = &followed.generation;
        for model in generation.program.models() {
            // A command has no speed layer to count on. If the model's view fails, that has been noted.
            if model.select.is_none() && self.serving.mark().is_none() {
                tokio::time::timeout(LEARNING_TIME, learning::catch_up(&self.node, followed, model).boxed()).await.ok();
            }
            let mut own = ModelStatus::of(&self.node.stores, generation, model, &progress[model.stream()]).await;
            match status.views.iter().find(|rows| rows.name == model.name).and_then(|rows| rows.failure.clone()) {
                Some(of_rows) => own.failure = own.failure.or(Some(of_rows)),
                None => own.failure.iter().for_each(|failure| status.fail(&model.name, failure)),
            }
            own.warning().into_iter().for_each(|warning| status.warn(&model.name, warning));
            status.models.push(own);
        }
    }

    async fn add_views(
        &self,
        status: &mut Status,
        generation: &Generation,
        progress: &BTreeMap<&str, Progress>,
        ends: &Position,
    ) {
        let mut when_read = self.failing_when_read(generation, ends).await;
        // A list of files that cannot be read fails the queries that need it.
        let seals = generation.seals().await.unwrap_or_default();
        for mut view in views::view_statuses(generation, progress, &status.streams) {
            let since = generation.program.views.get(&view.name).and_then(|plan| view_complete_since(&seals, plan));
            view.complete_since = since.map(|time| time.to_string());
            view.failure = view.failure.or(when_read.remove(&view.name));
            view.failure.iter().for_each(|failure| status.fail(&view.name, failure));
            status.views.push(view);
        }
    }
}

impl Status {
    fn fail(&mut self, name: &str, cause: impl Display) {
        self.failures.push(Trouble { name: name.into(), message: format!("{cause:#}") });
    }

    fn warn(&mut self, name: &str, message: String) {
        self.warnings.push(Trouble { name: name.into(), message });
    }
}

async fn add_stores(status: &mut Status, stores: &Stores, manifest: &Manifest) {
    let size = async |folder| Ok::<u64, Error>(stores.storage.list(folder).await?.iter().map(|file| file.bytes).sum());
    match futures::try_join!(
        size("catalog"),
        size("generations"),
        stores.catalog.applied(),
        stores.generations.numbers()
    ) {
        Ok((catalog, generations, revision, retained)) => {
            status.bytes.catalog = catalog;
            status.bytes.generations = generations;
            status.revision = revision;
            status.generation.retained = retained;
        }
        Err(error) => status.fail("storage", error),
    }
    match stores.links.store.bytes() {
        Some(bytes) => status.bytes.links = bytes,
        None => match stores.links.generation_bytes(&manifest.id).await {
            Ok(by_stream) => status.bytes.links = by_stream.values().sum(),
            Err(error) => status.fail("links", error),
        },
    }
    status.bytes.log = stores.log.bytes();
    status.bytes.events = manifest.streams.values().map(|stream| stream.event_bytes).sum();
}

async fn add_erasures(status: &mut Status, stores: &Stores) {
    let listing = match stores.catalog.erasures.listing.get().await {
        Ok(listing) => listing,
        Err(error) => return status.fail("erasures", error),
    };
    status.erasures = ErasureCounts { finished: listing.finished as u64, pending: listing.pending().len() as u64 };
    if let Some(Entry { number, at, .. }) = listing.pending().first() {
        let message =
            format!("erasure {number}, of {at}, is not finished; `brackish erase` or a running `up` finishes it");
        status.warn("erasures", message);
    }
}

/// The definitions that an earlier release applied, and that this one cannot plan.
fn add_refused(status: &mut Status, program: &Program) {
    for (name, why) in &program.refused {
        if program.definitions.models.contains_key(name) {
            status.models.push(ModelStatus {
                name: name.clone(),
                failure: Some(why.clone()),
                ..ModelStatus::default()
            });
        }
        if status.failures.iter().all(|known| known.name != *name) {
            status.fail(name, why);
        }
    }
}

fn add_failing_tasks(status: &mut Status, failing: Vec<Failing>) {
    for Failing { task, stream, cause, tries, since } in failing {
        // Many tasks fail for one cause, which is told once.
        if status.failures.iter().all(|known| !known.message.contains(&cause)) {
            let message = format!("{task} has been failing since {since}, and is tried again: {cause}");
            status.fail(stream.as_ref().unwrap_or(&task), message);
        }
        status.failing_tasks.push(FailingTask { task, stream, cause, tries, since: since.to_string() });
    }
}
