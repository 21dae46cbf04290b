//! Keeping each model over a view learning, whether or not anyone asks for a prediction.

use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_compute::Chain;
use brackish_compute::model::Model;
use brackish_error::{Code, Error, Result};
use brackish_node::Node;
use brackish_runtime::blocking;
use brackish_schemas::Offset;
use brackish_speed::tracker::Followed;
use brackish_stores::Stores;
use brackish_stores::generations::Generation;
use brackish_stores::links::ChainKey;
use futures::FutureExt;
use tokio::task::JoinSet;

use super::{Learning, catch_up};

const LEARN_EVERY: Duration = Duration::from_millis(500);
/// A round that takes longer is followed by a rest of its own length, up to this.
const LONGEST_REST: Duration = Duration::from_secs(10);
/// How often the speed layer checks that the store still has the chain.
const AUDIT_EVERY: Duration = Duration::from_secs(10);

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
