//! Pausing and resuming a stream, a source, a sink or an alert.

use std::time::{Duration, Instant};

use brackish_connectors::state;
use brackish_error::{Result, bail};
use brackish_node::{Node, Programs};
use brackish_schemas::{Definitions, did_you_mean};

/// How long a pause waits for a delivery that is under way.
const STOP_TIME: Duration = Duration::from_secs(45);

pub fn can_pause(kind: &str) -> bool {
    kind == "stream" || Definitions::CONNECTORS.contains(&kind)
}

/// Which of those a name is.
pub async fn kind_of(programs: &Programs, name: &str) -> Result<&'static str> {
    let program = programs.current().await?;
    let all = || program.definitions.origins().filter(|(_, kind, _)| can_pause(kind));
    let Some((_, kind, _)) = all().find(|(known, ..)| *known == name) else {
        let hint = did_you_mean(name, all().map(|(name, ..)| name));
        bail!(NotFound, "there is no stream, source, sink or alert `{name}`{hint}");
    };
    Ok(kind)
}

/// Returns once running processes have done so. False if it was so already.
pub async fn set_paused(node: &Node, name: &str, is_paused: bool) -> Result<bool> {
    let stores = &node.stores;
    let is_changed = match node.programs.current().await?.streams.get(name) {
        Some(stream) if is_paused => stores.feed(&stream.definition)?.pause().await?,
        Some(stream) => stores.feed(&stream.definition)?.resume().await?,
        None => state::set_paused(&stores.storage, name, is_paused).await?,
    };
    if is_changed {
        stores.let_others_notice().await;
    }
    let started = Instant::now();
    while is_paused && started.elapsed() < STOP_TIME && state::report(&stores.storage).await.is_running(name) {
        tokio::time::sleep(stores.generation_poll()).await;
    }
    Ok(is_changed)
}
