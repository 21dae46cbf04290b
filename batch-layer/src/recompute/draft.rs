//! One try at a generation: each stream with its folds and its models, then the stages, and then the models over views.

use std::collections::BTreeMap;
use std::sync::Arc;

use brackish_compute::{Spread, StreamPlan, explained, stamp};
use brackish_error::{Code, Result};
use brackish_node::Node;
use brackish_runtime::now;
use brackish_schemas::Time;
use brackish_stores::generations::{Attempt, Erased, Generation, GenerationId, Manifest, Stall, StreamEntry};
use brackish_stores::storage::{Damaged, nonce};
use brackish_stores::{Commit, document};
use futures::FutureExt;

use super::Mode;
use super::merge::Outgrown;
use super::stages::{Added, SteppedStages, Stepping};
use super::stream::{StreamOutput, StreamRecompute};
use super::train::{Models, Retraining};
use crate::archiver::{self, check_archive_covers};
use crate::expiry::{check_seal, views_with_history};
use crate::tasks::Runner;

/// Which revision a generation is made for.
#[derive(Clone, Copy)]
pub enum WhichRevision {
    Applied,
    /// That of the latest generation, so that streams advance while a later revision cannot be built.
    Served,
}

/// A generation whose files are written, but which nobody can see yet.
pub struct Draft {
    node: Arc<Node>,
    manifest: Manifest,
    attempt: Attempt,
    /// The files that its parent does not have.
    staged: Vec<String>,
}

struct Builder<'a> {
    runner: &'a Runner,
    manifest: Manifest,
    staged: Vec<String>,
    latest: Option<Arc<Generation>>,
    mode: Mode,
}

impl Draft {
    /// Whatever part of it fails leaves no files.
    pub async fn build(node: &Arc<Node>, mode: Mode, which: WhichRevision) -> Result<Self> {
        let mut outgrown = Spread::new();
        loop {
            let built = Self::try_build(node, mode, which, &outgrown).boxed().await;
            match built.as_ref().err().and_then(|error| Some((error, error.details::<Outgrown>()?))) {
                Some((error, Outgrown(view))) if outgrown.insert(view.clone()) => {
                    tracing::info!("{error}, so the recompute starts again and keeps them as rows");
                }
                _ => return built,
            }
        }
    }

    async fn try_build(node: &Arc<Node>, mode: Mode, which: WhichRevision, outgrown: &Spread) -> Result<Self> {
        // Were the parent read after the revision or the cut, another recompute could publish later ones in between,
        // and this generation would go back behind its parent.
        let highest = node.stores.generations.highest().await?;
        let latest = node.latest_generation().await?.filter(|latest| Some(latest.manifest.number) == highest);
        let revision = match (which, &latest) {
            (WhichRevision::Served, Some(latest)) => latest.manifest.revision,
            _ => node.stores.catalog.applied().await?,
        };
        let view_memory = node.capacity.view_memory;
        let as_cramped = latest.as_ref().filter(|latest| view_memory <= latest.manifest.view_memory);
        let was_spread = |view: &String| as_cramped.is_some_and(|latest| latest.manifest.spread.contains(view));
        let applied = node.programs.get(revision).await?;
        let views = applied.views.values().map(|view| view.fingerprint.clone());
        let spread = views.filter(|view| was_spread(view) || outgrown.contains(view)).collect();
        let program = node.programs.with_spread(revision, &spread).await?;
        let started = now();
        if latest.is_none() {
            document::upgrade_all(&node.stores.storage).await?;
        }
        // Another release made the last generation.
        if highest.is_some() && latest.is_none() {
            let notes = node.programs.upgrade_notes(revision).await?;
            program.refused.values().chain(notes.values()).for_each(|note| tracing::warn!("{note}"));
        }
        // The sinks' boundary is recorded before the streams are archived, so that it is never past this generation's cut.
        if !program.sinks.is_empty() {
            node.boundary(revision).await?;
        }
        let reused = latest.as_ref().filter(|_| mode == Mode::Incremental);
        let manifest = Manifest {
            stamp: stamp(),
            number: highest.unwrap_or_default().next(),
            id: GenerationId(nonce()),
            revision,
            spread,
            view_memory,
            started,
            published: started,
            last_full: reused.map_or(started, |parent| parent.manifest.last_full),
            mode: format!("{mode:?}").to_lowercase(),
            earlier: latest.as_ref().map(|latest| latest.manifest.recomputes()).unwrap_or_default(),
            erasures: node.stores.catalog.erasures.listing.get().await?.entries.len() as u64,
            streams: BTreeMap::new(),
            folds: BTreeMap::new(),
            stages: BTreeMap::new(),
            models: BTreeMap::new(),
        };
        let mut runner = Runner::new(node, &program, revision, manifest.number)?;
        runner.terms.unspread = views_with_history(node, &program).await?;
        let mut builder = Builder { runner: &runner, manifest, staged: Vec::new(), latest, mode };
        let outcome = builder.fill().boxed().await;
        let Builder { manifest, staged, .. } = builder;
        runner.clear().await;
        if outcome.is_err() || manifest.stalls().next().is_some() {
            let kept = if outcome.is_ok() { &staged[..] } else { &[] };
            // Clean-up takes what this misses, once the number is taken.
            node.stores.generations.discard(&runner.terms.attempt, kept).await.ok();
        }
        outcome.map(|()| Self { node: Arc::clone(node), manifest, attempt: runner.terms.attempt.clone(), staged })
    }

    /// `None` if another generation was published since this one's parent.
    pub async fn publish(mut self) -> Result<Option<Arc<Generation>>> {
        self.node.stores.storage.sync(&self.staged).await?;
        self.manifest.published = now();
        match self.node.stores.generations.publish(&self.manifest).await? {
            Commit::Done => self.node.load_generation(self.manifest).await.map(Some),
            Commit::Lost => {
                // The winner may have been an erasure's, which has cleaned up by now. If this manifest was created all the
                // same, and another came straight after it, that one may share its files.
                let generations = &self.node.stores.generations;
                let stored = generations.manifest(self.manifest.number).await?;
                if stored.is_some_and(|winner| winner.id != self.manifest.id) {
                    generations.discard(&self.attempt, &[]).await.ok();
                }
                Ok(None)
            }
        }
    }
}

impl Builder<'_> {
    /// The latest generation, unless nothing of it may be reused.
    fn parent(&self) -> Option<&Arc<Generation>> {
        self.latest.as_ref().filter(|_| self.mode != Mode::Replay)
    }

    async fn fill(&mut self) -> Result<()> {
        let added = self.add_streams().await?;
        let program = Arc::clone(&self.runner.program);
        let generation = Generation::new(&self.runner.node.stores.generations, self.manifest.clone(), program);
        let parent = self.latest.as_deref().filter(|_| self.mode == Mode::Incremental);
        let stepping = Stepping { runner: self.runner, generation: &generation, added };
        let SteppedStages { stages, staged } = stepping.step(parent).await?;
        self.manifest.stages = stages;
        self.staged.extend(staged);
        let generation = Generation::new(
            &self.runner.node.stores.generations,
            self.manifest.clone(),
            Arc::clone(&self.runner.program),
        );
        let retraining =
            Retraining { runner: self.runner, generation: &generation, parent: self.parent(), mode: self.mode };
        let models = retraining.run_over_views().boxed().await?;
        self.manifest.models.extend(models);
        let own = self.manifest.files().map(|file| &file.path).filter(|path| self.runner.terms.attempt.owns(path));
        self.staged.extend(own.cloned());
        Ok(())
    }

    /// A stream that fails stays as the latest generation has it, and the others advance.
    async fn add_streams(&mut self) -> Result<BTreeMap<String, Added>> {
        let mut all_added = BTreeMap::new();
        let mut first_failure = None;
        let mut has_news = self.latest.as_ref().is_none_or(|latest| latest.manifest.revision != self.manifest.revision);
        for (name, plan) in &self.runner.program.streams {
            let error = match self.advance(plan).boxed().await {
                Ok((StreamOutput { entry, folds, added, staged }, models)) => {
                    let before = self.latest.as_ref().and_then(|latest| latest.manifest.streams.get(name));
                    let is_as_before = before.is_some_and(|before| before.cut == entry.cut && before.stall.is_none());
                    has_news |= self.mode != Mode::Incremental || !is_as_before;
                    self.manifest.streams.insert(name.clone(), entry);
                    self.manifest.folds.extend(folds);
                    all_added.extend(added);
                    self.manifest.models.extend(models);
                    self.staged.extend(staged);
                    continue;
                }
                // The caller mends this by rebuilding from the archive.
                Err(error) if self.mode != Mode::Replay && error.details().is_some_and(Damaged::is_derived) => {
                    return Err(error);
                }
                Err(error) if error.details::<Outgrown>().is_some() => return Err(error),
                Err(error) => explained(error),
            };
            if self.stall(plan, format!("{error:#}")).is_none() {
                return Err(error);
            }
            first_failure.get_or_insert(error);
        }
        first_failure.filter(|_| !has_news).map_or(Ok(all_added), Err)
    }

    /// Chooses a stream's cut, and computes its events, views and models up to it. The cut is `archived.position`: the archive's end once
    /// the log has been archived to its end.
    #[tracing::instrument(name = "stream", level = "debug", skip_all, fields(name = plan.definition.name))]
    async fn advance(&self, plan: &Arc<StreamPlan>) -> Result<(StreamOutput, Models)> {
        let node = &self.runner.node;
        let name = &plan.definition.name;
        let feed = node.stores.feed(&plan.definition)?;
        let before = self.latest.as_ref().and_then(|latest| latest.manifest.streams.get(name));
        feed.prepare(&plan.definition).await?;
        let state_number = feed.state_number().await?;
        // Were this read after the files, an erasure could come in between, and the generation would pass for a later one.
        let last_erasure = feed.archive.last_erasure().await?;
        node.meter.begin(format!("Archiving `{name}`"), 0);
        let (archived, as_of) = match archiver::archive(&feed).await {
            // It waits for its user, and goes as far as its archive meanwhile.
            Err(error) if error.is(Code::Stopped) => {
                tracing::warn!("{error}");
                (feed.archive.contents().await?, before.map_or(Time(0), |before| before.as_of))
            }
            archived => archived?,
        };
        check_archive_covers(name, &archived, before.map(|before| &before.cut))?;
        // A seal is written before its records leave the archive, so this order cannot make one look lost.
        let seal = feed.seals.latest().await?.1;
        check_seal(&self.runner.program, name, &seal, &archived)?;
        let erased = Erased { archive: last_erasure, seal: seal.edition };
        let job = StreamRecompute {
            runner: self.runner,
            plan,
            archived: &archived,
            as_of,
            state_number,
            erased,
            seal: &seal,
        };
        let done = job.run(self.parent().map(Arc::as_ref), self.mode).await?;

        let streams = BTreeMap::from([(name.clone(), done.entry.clone())]);
        let manifest = Manifest { streams, ..self.manifest.clone() };
        let generation = Generation::new(&node.stores.generations, manifest, Arc::clone(&self.runner.program));
        let retraining =
            Retraining { runner: self.runner, generation: &generation, parent: self.parent(), mode: self.mode };
        Ok((done, retraining.run(name).await?))
    }

    /// Takes a stream, with its views and models, from the latest generation. `None` if their definitions have changed.
    fn stall(&mut self, plan: &StreamPlan, cause: String) -> Option<()> {
        let name = &plan.definition.name;
        let program = &self.runner.program;
        let latest = &self.latest.as_ref()?.manifest;
        let entry = latest.streams.get(name).filter(|entry| entry.fingerprint == plan.fingerprint)?;
        for fold in program.folds(name) {
            self.manifest.folds.insert(fold.id.clone(), latest.folds.get(&fold.id)?.clone());
        }
        for model in program.models_of(name) {
            self.manifest.models.insert(model.fingerprint.clone(), latest.models.get(&model.fingerprint)?.clone());
        }
        let since = entry.stall.as_ref().map_or(self.manifest.started, |stall| stall.since);
        self.manifest
            .streams
            .insert(name.clone(), StreamEntry { stall: Some(Stall { since, cause }), ..entry.clone() });
        Some(())
    }
}
