//! The generations that queries name by number, so that their readers share what is loaded of each.

use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_error::Result;
use brackish_node::Node;
use brackish_runtime::POLL;
use brackish_stores::generations::{Generation, Manifest};
use tokio::sync::Mutex;

/// Each may hold as much as the latest does. A query of a further one waits until one of these has no readers.
const MAX_OPEN: usize = 2;
const IDLE_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct OlderGenerations(Mutex<Vec<Open>>);

struct Open {
    generation: Arc<Generation>,
    used: Instant,
}

impl Open {
    fn has_readers(&self) -> bool {
        Arc::strong_count(&self.generation) > 1
    }
}

impl OlderGenerations {
    pub async fn get(&self, node: &Node, manifest: Manifest) -> Result<Arc<Generation>> {
        loop {
            let mut open = self.0.lock().await;
            if let Some(same) = open.iter_mut().find(|open| open.generation.manifest.id == manifest.id) {
                same.used = Instant::now();
                return Ok(Arc::clone(&same.generation));
            }
            if open.len() >= MAX_OPEN {
                open.sort_by_key(|open| open.used);
                if let Some(idle) = open.iter().position(|open| !open.has_readers()) {
                    open.remove(idle);
                }
            }
            if open.len() < MAX_OPEN {
                let generation = node.load_generation(manifest).await?;
                open.push(Open { generation: Arc::clone(&generation), used: Instant::now() });
                return Ok(generation);
            }
            drop(open);
            tokio::time::sleep(POLL).await;
        }
    }

    pub fn close_idle(&self) {
        if let Ok(mut open) = self.0.try_lock() {
            open.retain(|open| open.has_readers() || open.used.elapsed() < IDLE_TIME);
        }
    }
}
