//! How each view is doing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_compute::{Chain, Failure, Fold, Stage, Step, ViewPlan, is_the_querys, of_running};
use brackish_schemas::Position;
use brackish_serving::{Ask, Level};
use brackish_speed::tracker::Progress;
use brackish_stores::generations::{Generation, GenerationId};
use futures::TryStreamExt;

use super::{FoldStatus, Reporter, StageStatus, StepStatus, StreamStatus, ViewStatus};

/// How long all the views together may be run for. One that has not failed by then counts as working.
const TRYING_TIME: Duration = Duration::from_secs(3);
/// While events keep coming, a server that is asked for its status all the time spends one part in this many on that.
const REST_FACTOR: u32 = 20;
/// A shorter try needs no rest.
const BRIEF: Duration = Duration::from_millis(50);

/// What running the views last showed.
pub struct Tried {
    generation: GenerationId,
    position: Position,
    rests_until: Instant,
    failures: BTreeMap<String, String>,
}

impl Reporter {
    /// The views that fail in a part which runs only when they are read, such as a division of two sums.
    pub(super) async fn failing_when_read(
        &self,
        generation: &Generation,
        position: &Position,
    ) -> BTreeMap<String, String> {
        let mut tried = self.tried.lock().await;
        let start = Instant::now();
        let holds = |tried: &&Tried| {
            tried.generation == generation.manifest.id && (tried.position == *position || start < tried.rests_until)
        };
        if let Some(tried) = tried.as_ref().filter(holds) {
            return tried.failures.clone();
        }
        let names: Vec<&String> =
            generation.program.views.iter().filter(|(_, view)| view.can_fail).map(|(name, _)| name).collect();
        let mut failures = BTreeMap::new();
        for (done, name) in names.iter().enumerate() {
            let run = async {
                let answer =
                    self.serving.answer(Ask::Lookup { view: (*name).clone(), keys: Vec::new() }, &Level::Live).await?;
                answer.rows.try_for_each(async |_| Ok(())).await.map_err(|error| of_running(&error))
            };
            let share = TRYING_TIME.saturating_sub(start.elapsed()) / (names.len() - done) as u32;
            if let Ok(Err(error)) = tokio::time::timeout(share, run).await
                && is_the_querys(error.code())
            {
                failures.insert((*name).clone(), failed(name, &error.to_string()));
            }
        }
        let rests_until = Instant::now() + REST_FACTOR * start.elapsed().saturating_sub(BRIEF);
        let generation = generation.manifest.id.clone();
        let position = position.clone();
        *tried = Some(Tried { generation, position, rests_until, failures: failures.clone() });
        failures
    }
}

fn failed(view: &str, cause: &str) -> String {
    let cause = cause.strip_prefix(&format!("in the view `{view}`: ")).unwrap_or(cause);
    format!("the view `{view}` failed: {cause}. Correct it, then run `brackish apply`")
}

/// What is wrong with the views and models of a generation, leaving aside the links.
pub fn failures_at_cut(generation: &Generation) -> BTreeSet<String> {
    let models = generation.manifest.models.values().filter_map(|model| model.clone().err());
    let views = view_statuses(generation, &BTreeMap::new(), &[]).into_iter();
    views
        .filter(|view| !generation.program.refused.contains_key(&view.name))
        .filter_map(|view| view.failure)
        .chain(models)
        .collect()
}

pub(super) fn view_statuses(
    generation: &Generation,
    progress: &BTreeMap<&str, Progress>,
    streams: &[StreamStatus],
) -> Vec<ViewStatus> {
    let Generation { manifest, program, .. } = generation;
    let failure = |fold: &Arc<Fold>| {
        let index = program.folds(&fold.stream).iter().position(|other| other == fold)?;
        let chains = progress.get(fold.stream.as_str()).into_iter().flat_map(|progress| progress.chains.values());
        let in_links = Failure::first(chains.flat_map(Chain::links).map(|link| &link.partials[index]));
        let at_cut = manifest.folds.get(&fold.id)?.as_ref().err();
        at_cut.into_iter().chain(in_links).min_by_key(|failure| failure.place).map(|failure| failure.message(fold))
    };
    let stored = |fold: &Arc<Fold>| {
        let stored = manifest.folds.get(&fold.id).and_then(|stored| stored.as_ref().ok());
        FoldStatus {
            stream: fold.stream.clone(),
            owner: fold.view.clone(),
            is_stored: program.is_stored(&fold.id),
            stored_rows: stored.map_or(0, |stored| stored.rows),
            stored_bytes: stored.map_or(0, |stored| stored.decoded_bytes),
        }
    };
    let indexed = |stage: &Arc<Stage>| {
        let stored = manifest.stages.get(&stage.id);
        StageStatus {
            owner: stage.view.clone(),
            stored_rows: stored.into_iter().flatten().map(|stored| stored.rows).sum(),
            stored_bytes: stored.into_iter().flatten().map(|stored| stored.decoded_bytes).sum(),
            given_up: stored.and_then(|stored| stored.clone().err()),
        }
    };
    let step = |Step { depth, operator, keys, fold, stage, .. }: &Step| StepStatus {
        depth: *depth,
        operator: operator.clone(),
        keys: keys.clone(),
        fold: fold.as_ref().map(stored),
        stage: stage.as_ref().map(indexed),
    };
    let status = |(name, view): (&String, &ViewPlan)| {
        let folds = view.needs.folds.iter().filter(|fold| fold.view == *name);
        let stages = program.stages.iter().filter(|stage| stage.view == *name);
        let folds = folds.filter_map(|fold| manifest.folds.get(&fold.id)?.as_ref().ok());
        let own: Vec<_> =
            folds.chain(stages.filter_map(|stage| manifest.stages.get(&stage.id)?.as_ref().ok())).collect();
        ViewStatus {
            name: name.clone(),
            kind: if view.materialized { "live" } else { "virtual" }.into(),
            steps: view.steps.iter().map(step).collect(),
            lag: streams.iter().filter(|stream| view.needs.streams.contains(&stream.name)).map(|one| one.lag).sum(),
            stored_rows: own.iter().map(|stored| stored.rows).sum(),
            stored_bytes: own.iter().map(|stored| stored.decoded_bytes).sum(),
            complete_since: None,
            failure: view.needs.folds.iter().find_map(failure),
        }
    };
    let refused = program.refused.iter().filter(|(name, _)| program.definitions.views.contains_key(*name));
    let refused = refused.map(|(name, why)| ViewStatus {
        name: name.clone(),
        kind: "refused".into(),
        steps: Vec::new(),
        lag: 0,
        stored_rows: 0,
        stored_bytes: 0,
        complete_since: None,
        failure: Some(why.clone()),
    });
    program.views.iter().map(status).chain(refused).collect()
}
