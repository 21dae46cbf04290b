//! Keeping a view's stages past the cut.
//!
//! Nothing is stepped until the view is read. Each view has indexes of its own, beside the runs of the generation, so
//! one that is slow to step holds up no other. They only ever move forward: a query takes the position that they have
//! reached, if that covers its own.

mod host;
mod output;
mod spill;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_budget::unmetered;
use brackish_compute::Chain;
use brackish_error::Result;
use brackish_node::Node;
use brackish_schemas::Partition;
use brackish_speed::tracker::Followed;
use brackish_stepper::Stepped;
use brackish_stores::Stores;
use brackish_stores::generations::Generation;
use brackish_stores::runs::RunReader;
use parking_lot::Mutex;
use tracing::Instrument;

pub use host::runs_at_cut;
pub use spill::Spill;

use host::LinksHost;

/// For each stream, each partition's chain from the cut. One that is missing is at the cut.
pub type Chains = BTreeMap<String, BTreeMap<Partition, Chain>>;

/// A view is stepped in the background for this long after a query, so that the next one finds little to do.
const WARM_TIME: Duration = Duration::from_mins(1);
/// That happens at most this often, and for at most half of the time.
const WARM_EVERY: Duration = Duration::from_millis(250);

/// The stages of one view at one position.
pub struct ViewState {
    /// Has each of the view's streams.
    chains: Chains,
    stepped: Stepped,
    /// Has the runs that have found no room in memory.
    spill: Arc<Spill>,
}

/// A view's latest state in one generation.
#[derive(Default)]
struct Latest {
    state: Mutex<Option<Arc<ViewState>>>,
    /// Queries that wait for one step mostly find that it has done their work too.
    turn: tokio::sync::Mutex<()>,
}

fn covers(chains: &Chains, wanted: &Chains) -> bool {
    chains.iter().all(|(stream, own)| {
        let mut wanted = wanted.get(stream).into_iter().flatten();
        wanted.all(|(partition, chain)| {
            own.get(partition).map_or(chain.links().is_empty(), |own| own.end() >= chain.end())
        })
    })
}

/// Takes each chain of `other` that is longer, in the streams that `chains` has.
fn advance(chains: &mut Chains, other: &Chains) {
    for (stream, own) in chains {
        for (partition, chain) in other.get(stream).into_iter().flatten() {
            if own.get(partition).is_none_or(|own| own.end() < chain.end()) {
                own.insert(*partition, chain.clone());
            }
        }
    }
}

impl ViewState {
    pub async fn at_cut(stores: &Stores, generation: &Generation, view: &str) -> Result<Arc<Self>> {
        let mut stepped = Stepped::new();
        let mut chains = Chains::new();
        for stage in &generation.program.views[view].stages {
            stepped.insert(stage.id.clone(), generation.indexes(stage).await?);
            chains.extend(stage.streams().map(|stream| (stream.clone(), BTreeMap::new())));
        }
        Ok(Arc::new(Self { chains, stepped, spill: Arc::new(Spill::new(stores)?) }))
    }

    pub fn spill(&self) -> Arc<Spill> {
        Arc::clone(&self.spill)
    }

    fn reader(&self) -> RunReader {
        self.spill.reader()
    }

    /// The state at chains that are no shorter than its own.
    async fn step(self: Arc<Self>, node: &Node, generation: &Generation, view: &str, to: &Chains) -> Result<Arc<Self>> {
        if covers(&self.chains, to) {
            return Ok(self);
        }
        let mut chains = self.chains.clone();
        advance(&mut chains, to);
        let program = &generation.program;
        let host = LinksHost::new(generation, &self, &chains, node.capacity.view_memory);
        let stepping = brackish_stepper::step(&host, program, &program.views[view].stages, &self.stepped);
        let stepped = stepping.instrument(tracing::debug_span!("step", view)).await?;
        for (id, cause) in stepped.iter().filter_map(|(id, indexes)| Some((id, indexes.as_ref().err()?))) {
            if self.stepped[id].is_ok() {
                tracing::warn!("a stage of `{view}` runs in each query until the next recompute: {cause}");
            }
        }
        let state = Arc::new(Self { chains, stepped, spill: Arc::clone(&self.spill) });
        let latest = generation.attached::<Latest>(view);
        let mut latest = latest.state.lock();
        if latest.as_ref().is_none_or(|latest| covers(&state.chains, &latest.chains)) {
            *latest = Some(Arc::clone(&state));
        }
        Ok(state)
    }
}

/// A state of the view that covers `wanted`. If a step is needed, it goes as far as `followed` has come.
async fn reach(node: &Node, followed: &Followed, view: &str, wanted: &Chains) -> Result<Arc<ViewState>> {
    let generation = &followed.generation;
    let latest = generation.attached::<Latest>(view);
    let known = || latest.state.lock().clone();
    if let Some(state) = known().filter(|state| covers(&state.chains, wanted)) {
        return Ok(state);
    }
    let _turn = latest.turn.lock().await;
    let state = match known() {
        Some(state) if covers(&state.chains, wanted) => return Ok(state),
        Some(state) => state,
        None => {
            let at_cut = ViewState::at_cut(&node.stores, generation, view).await?;
            Arc::clone(latest.state.lock().get_or_insert(at_cut))
        }
    };
    let mut to = followed_chains(followed, state.chains.keys());
    advance(&mut to, wanted);
    state.step(node, generation, view, &to).await
}

fn followed_chains<'a>(followed: &Followed, streams: impl Iterator<Item = &'a String>) -> Chains {
    streams.map(|stream| (stream.clone(), followed.streams[stream].progress().chains)).collect()
}

/// States of some views at one position, which covers `wanted`, and the chains that lead there. The work goes on if the
/// caller gives up, so that a query which timed out has a better chance the next time.
pub async fn reach_together(
    node: &Arc<Node>,
    followed: &Followed,
    views: Vec<String>,
    mut wanted: Chains,
) -> Result<(BTreeMap<String, Arc<ViewState>>, Chains)> {
    let node = Arc::clone(node);
    let followed = followed.clone();
    let work = async move {
        let states =
            futures::future::try_join_all(views.iter().map(|view| reach(&node, &followed, view, &wanted))).await?;
        states.iter().for_each(|state| advance(&mut wanted, &state.chains));
        let mut together = BTreeMap::new();
        for (view, state) in views.into_iter().zip(states) {
            let state = state.step(&node, &followed.generation, &view, &wanted).await?;
            together.insert(view, state);
        }
        Ok((together, wanted))
    };
    tokio::spawn(unmetered(work).in_current_span()).await?
}

/// When each view that has stages was last read past the cut.
#[derive(Default)]
pub struct LastRead(Mutex<BTreeMap<String, Instant>>);

impl LastRead {
    pub fn note(&self, view: &str) {
        self.0.lock().insert(view.to_owned(), Instant::now());
    }

    /// Steps a view while it has readers. Runs until it is dropped.
    pub async fn keep_warm(self: Arc<Self>, node: Arc<Node>, followed: Arc<Followed>, view: String) {
        let mut task = node.supervisor.task("stepping the stages");
        loop {
            let started = Instant::now();
            if self.0.lock().get(&view).is_some_and(|read| read.elapsed() < WARM_TIME) {
                let wanted = followed_chains(&followed, followed.generation.program.views[&view].needs.streams.iter());
                task.record(reach(&node, &followed, &view, &wanted).await).await;
            }
            tokio::time::sleep(WARM_EVERY.max(started.elapsed())).await;
        }
    }
}
