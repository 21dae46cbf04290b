//! Online learning for models over views. It runs here, where the partitions meet.
//!
//! What is learned goes into links, in a chain of the model's own. Unlike a stream's, such a link depends on when it was
//! made, so two processes must never write different ones for the same range. The end of each is therefore its number in
//! the chain, with random bits below. Links then form a tree, and every path from its root has learned each row once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use brackish_budget::unmetered;
use brackish_compute::model::{Learned, Model, ViewLearner};
use brackish_compute::{Chain, Changed, Link, Newest, explained, of_running};
use brackish_error::{Code, Error, Kind, Result, err};
use brackish_node::Node;
use brackish_runtime::{blocking, now};
use brackish_schemas::{Offset, Partition, Position};
use brackish_speed::tracker::Followed;
use brackish_stores::Stores;
use brackish_stores::generations::Generation;
use brackish_stores::links::{ChainKey, LAST};
use futures::{FutureExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::{Follower, Snapshot};

const RANDOM_BITS: u32 = 31;
const LEARN_EVERY: Duration = Duration::from_millis(500);
/// A round that takes longer is followed by a rest of its own length, up to this.
const LONGEST_REST: Duration = Duration::from_secs(10);
/// How often the speed layer checks that the store still has the chain.
const AUDIT_EVERY: Duration = Duration::from_secs(10);
/// From this many links on, a cumulative one is written each time that their number has doubled.
const FIRST_CUMULATIVE: u64 = 64;
/// A `live` prediction may miss what another process has learned within this time.
const REREAD_AFTER: Duration = Duration::from_millis(250);

/// What a process knows of one model under one generation.
#[derive(Default)]
struct Learning {
    chain: Mutex<Option<Chain>>,
    read_at: Mutex<Option<Instant>>,
    /// Taken out for each round, so that one which fails or is cancelled leaves none that is half changed.
    pupil: tokio::sync::Mutex<Option<Pupil>>,
}

impl Learning {
    /// Keeps the chain if it is the furthest, and returns whichever is.
    fn offer(&self, chain: Chain) -> Chain {
        let mut known = self.chain.lock();
        let furthest = known.take().filter(|known| known.end() >= chain.end()).unwrap_or(chain);
        known.insert(furthest).clone()
    }

    /// The links are only a saving, so while their store fails, this process goes on with what it has.
    async fn reread(&self, stores: &Stores, generation: &Generation, model: &Model) -> Chain {
        *self.read_at.lock() = Some(Instant::now());
        let known = self.offer(Chain::new(Offset(0)));
        let key = ChainKey::of_model(generation, model);
        self.offer(unmetered(stores.links.follow(generation, &key, known.clone(), LAST)).await.unwrap_or(known))
    }
}

fn links_of(chain: &Chain) -> Vec<Arc<Learned>> {
    chain.learned(0).unwrap_or_default()
}

/// What each learner of any model has learned since the cut. `chains` are those of the model's stream.
pub async fn learned_by(
    stores: &Stores,
    generation: &Generation,
    model: &Model,
    chains: &BTreeMap<Partition, Chain>,
) -> Result<Vec<Vec<Arc<Learned>>>> {
    let Some(select) = &model.select else { return Ok(vec![learned(stores, generation, model).await]) };
    let index = generation.program.model_index(model);
    let learned = chains.values().map(|chain| chain.learned(index)).collect::<Result<_, _>>();
    learned.map_err(|failure| Error::new(Code::Failed, failure.message(&select.fold)))
}

/// What a model over a view has learned since the cut, as far as the links say.
pub async fn learned(stores: &Stores, generation: &Generation, model: &Model) -> Vec<Arc<Learned>> {
    let learning = generation.attached::<Learning>(&model.name);
    let is_recent = learning.read_at.lock().is_some_and(|at| at.elapsed() < REREAD_AFTER);
    let known = learning.chain.lock().clone().filter(|_| is_recent);
    links_of(&match known {
        Some(known) => known,
        None => learning.reread(stores, generation, model).await,
    })
}

/// A learner, and how far it has followed the view.
struct Pupil {
    learner: ViewLearner,
    /// The end of the chain that it has learned.
    end: Offset,
    position: Position,
    rows: Rows,
}

enum Rows {
    Followed(Follower),
    /// The view has an operator that runs in each query, so its changes are all its old rows and all its new ones.
    Whole(RecordBatch),
}

async fn all_rows(snapshot: Snapshot, model: &Model) -> Result<RecordBatch> {
    let program = Arc::clone(&snapshot.generation.program);
    let rows = program.whole(program.rows_of_model(model)?, Arc::new(snapshot)).await?;
    rows.map_err(|cause| Error::new(Code::Failed, cause))
}

impl Pupil {
    async fn at_cut(
        stores: &Arc<Stores>,
        generation: &Arc<Generation>,
        model: &Arc<Model>,
        may_follow: bool,
    ) -> Result<Self> {
        let program = &generation.program;
        let at_cut = || Snapshot::at_cut(stores, generation);
        let trained = generation.trained(model).await?;
        let mut learner = ViewLearner::new(model, &trained);
        if trained.has_waiting_rows() {
            let mut batches = program.run(program.rows_of_model(model)?, Arc::new(at_cut())).await?;
            while let Some(rows) = batches.try_next().await.map_err(|error| of_running(&error))? {
                learner = blocking(move || learner.add_at_cut(&rows).map(|()| learner)).await?;
            }
        }
        let rows = match Follower::after(&program.rows_of_model(model)?, &at_cut()).await?.filter(|_| may_follow) {
            Some(follower) => Rows::Followed(follower),
            None => Rows::Whole(all_rows(at_cut(), model).await?),
        };
        Ok(Self { learner, end: Offset(0), position: Position::default(), rows })
    }

    /// `None` if it cannot go on from where it is: a stage has been given up, or its runs are gone.
    async fn changes(&mut self, snapshot: Snapshot, model: &Model) -> Result<Option<Changed>> {
        Ok(match &mut self.rows {
            Rows::Followed(follower) => {
                let changes = follower.next(&snapshot.generation.program.rows_of_model(model)?, &snapshot).await?;
                changes.filter(|changes| !changes.is_whole).map(|changes| changes.rows)
            }
            Rows::Whole(last) => {
                let added = all_rows(snapshot, model).await?;
                Some(Changed { removed: std::mem::replace(last, added.clone()), added })
            }
        })
    }
}

/// Learns each row that is old enough, with every event that the logs have now. The inner error is that of the links' store.
pub async fn catch_up(node: &Arc<Node>, followed: &Followed, model: &Arc<Model>) -> Result<Result<()>> {
    followed.generation.trained(model).await?;
    learn_due_rows(node, followed, model).await.map_err(|error| match explained(error) {
        error if error.kind() == Kind::Invalid => err!(Failed, "the model `{}` cannot learn: {error}", model.name),
        error => error,
    })
}

async fn learn_due_rows(node: &Arc<Node>, followed: &Followed, model: &Arc<Model>) -> Result<Result<()>> {
    let generation = &followed.generation;
    let learning = generation.attached::<Learning>(&model.name);
    let mut kept = learning.pupil.lock().await;
    // Before the logs are read, or another process's links could have learned rows that this one does not see yet.
    let mut chain = learning.reread(&node.stores, generation, model).await;
    let mut pupil = kept.take();
    let mut may_follow = true;
    let (mut pupil, learned) = loop {
        let mut own = match pupil.take() {
            Some(own) => own,
            None => Pupil::at_cut(&node.stores, generation, model, may_follow).await?,
        };
        if own.end != chain.end() && !own.learner.resume(&links_of(&chain)) {
            continue;
        }
        match round(node, followed, model, own).await? {
            Some(done) => break done,
            None => may_follow = false,
        }
    };
    let mut stored = Ok(());
    if let Some(learned) = learned {
        let number = (chain.end().0 >> RANDOM_BITS) + 1;
        let end = Offset(number << RANDOM_BITS | (uuid::Uuid::new_v4().as_fields().0 >> (32 - RANDOM_BITS)) as i64);
        let link =
            Link::new(chain.end()..end, Default::default(), Newest::default(), Vec::new(), vec![Ok(Arc::new(learned))]);
        let mut link = Arc::new(link);
        chain = generation.extend(&model.name, chain, Arc::clone(&link)).await?;
        let key = ChainKey::of_model(generation, model);
        stored = node.stores.links.put(&key, link).await.map(drop);
        if number as u64 >= FIRST_CUMULATIVE && (number as u64).is_power_of_two() {
            link = chain.cumulative(&[])?;
            stored = node.stores.links.put(&key, link).await.map(drop);
        }
    }
    pupil.end = chain.end();
    learning.offer(chain);
    *kept = Some(pupil);
    Ok(stored)
}

/// `None` if the pupil cannot go on.
async fn round(
    node: &Arc<Node>,
    followed: &Followed,
    model: &Arc<Model>,
    mut pupil: Pupil,
) -> Result<Option<(Pupil, Option<Learned>)>> {
    let generation = &followed.generation;
    let mut snapshot = Snapshot::at_cut(&node.stores, generation);
    let mut as_of = now();
    for stream in &model.streams {
        as_of = as_of.min(snapshot.advance_to_end(followed, stream).await?);
    }
    snapshot.step(node, followed, &generation.program.views[&model.name].needs.stages).await?;
    let last_write = model
        .streams
        .iter()
        .flat_map(|stream| snapshot.chains_of(stream))
        .filter_map(|chain| chain.newest().write)
        .max();
    let mut changes = None;
    if pupil.position != snapshot.position {
        pupil.position = snapshot.position.clone();
        let Some(changed) = pupil.changes(snapshot, model).await? else { return Ok(None) };
        changes = Some(changed);
    }
    blocking(move || {
        if let Some(Changed { removed, added }) = changes {
            pupil.learner.add(&added, last_write, as_of)?;
            pupil.learner.remove(&removed)?;
        }
        let learned = pupil.learner.learn(as_of)?;
        Ok(Some((pupil, learned)))
    })
    .await
}

/// Writes the whole chain again if the store has lost a part of it, or never had it.
async fn audit(stores: &Stores, generation: &Generation, model: &Model) -> Result<()> {
    let mut chain = generation.attached::<Learning>(&model.name).offer(Chain::new(Offset(0)));
    let key = ChainKey::of_model(generation, model);
    if !stores.links.lead_to(&key, Offset(0), Offset(0), chain.end()).await? {
        stores.links.put(&key, blocking(move || chain.cumulative(&[])).await?).await?;
    }
    Ok(())
}

/// The speed role's part. Runs until it is dropped.
pub async fn run(node: Arc<Node>) {
    let mut task = node.supervisor.task("finding the models over views");
    let mut running = None;
    let mut learners = JoinSet::new();
    loop {
        let look = async {
            let latest = node.latest_generation().await?.filter(|latest| !latest.program.view_models.is_empty());
            let Some(latest) = latest else { return Ok(None) };
            Ok::<_, Error>(node.leads("speed", &latest.program).await?.then_some(latest))
        };
        if let Some(generation) = task.record(look.await).await
            && running != generation.as_ref().map(|latest| latest.manifest.id.clone())
        {
            running = generation.as_ref().map(|latest| latest.manifest.id.clone());
            learners.shutdown().await;
            for generation in generation.iter() {
                for model in &generation.program.view_models {
                    learners.spawn(keep_learning(Arc::clone(&node), Arc::clone(generation), Arc::clone(model)));
                }
            }
        }
        tokio::time::sleep(node.stores.generation_poll().max(LEARN_EVERY)).await;
    }
}

async fn keep_learning(node: Arc<Node>, generation: Arc<Generation>, model: Arc<Model>) {
    let mut task = node.supervisor.task("online learning").of_stream(&model.name);
    let Some(followed) = task.record(Followed::new(&node.stores, &generation)).await else { return };
    let mut audited = Instant::now();
    loop {
        let started = Instant::now();
        let work = async {
            match catch_up(&node, &followed, &model).boxed().await {
                // Its training or its view has failed, which `status` tells.
                Err(error) if error.is(Code::Failed) => {}
                outcome => outcome??,
            }
            if audited.elapsed() >= AUDIT_EVERY {
                audited = started;
                audit(&node.stores, &generation, &model).await?;
            }
            Ok(())
        };
        let outcome = work.await;
        let took = started.elapsed();
        task.record(outcome).await;
        tokio::time::sleep(LEARN_EVERY.max(took.min(LONGEST_REST))).await;
    }
}
