//! Online learning for models over views. It runs here, where the partitions meet.
//!
//! What is learned goes into links, in a chain of the model's own. Unlike a stream's, such a link depends on when it was
//! made, so two processes must never write different ones for the same range. The end of each is therefore its number in
//! the chain, with random bits below. Links then form a tree, and every path from its root has learned each row once.

mod background;
mod pupil;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_budget::unmetered;
use brackish_compute::model::{Learned, Model};
use brackish_compute::{Chain, Link, Newest, explained};
use brackish_error::{Code, Error, Kind, Result, err};
use brackish_node::Node;
use brackish_schemas::{Offset, Partition};
use brackish_speed::tracker::Followed;
use brackish_stores::Stores;
use brackish_stores::generations::Generation;
use brackish_stores::links::{ChainKey, LAST};
use parking_lot::Mutex;

pub use self::background::run;
use self::pupil::{Pupil, round};

const RANDOM_BITS: u32 = 31;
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
