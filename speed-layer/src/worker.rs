//! Writing the chain of one partition.

use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use brackish_compute::Chain;
use brackish_infra::generations::Generation;
use brackish_infra::links::ChainKey;
use brackish_infra::{Stores, Tail, blocking};
use brackish_schemas::{Offset, Partition};

/// A cumulative link is written after this many links at the soonest.
const CUMULATIVE_EVERY: usize = 64;

pub struct Worker {
    stores: Arc<Stores>,
    generation: Arc<Generation>,
    key: ChainKey,
    /// Dropped on any failure. Starting again from what the store has also mends a chain that it lost a part of.
    progress: Option<Progress>,
}

struct Progress {
    chain: Chain,
    tail: Tail,
    /// The count and the bytes of the links since the last cumulative one, and that one's bytes.
    links: usize,
    bytes: usize,
    cumulative_bytes: usize,
}

impl Worker {
    pub fn new(stores: &Arc<Stores>, generation: &Arc<Generation>, stream: &str, partition: Partition) -> Self {
        let key = ChainKey::new(generation, stream, partition);
        Self { stores: Arc::clone(stores), generation: Arc::clone(generation), key, progress: None }
    }

    /// Writes links until the chain reaches `end`.
    pub async fn advance(&mut self, end: Offset) -> Result<()> {
        let Self { stores, generation, key, .. } = self;
        let Progress { mut chain, mut tail, mut links, mut bytes, mut cumulative_bytes } = match self.progress.take() {
            Some(progress) => progress,
            None => {
                let tail = Tail::new(stores, generation, &key.stream, key.partition)?;
                let chain = stores.links.follow(generation, key, Chain::new(tail.position()), end).await?;
                Progress { chain, tail, links: 0, bytes: 0, cumulative_bytes: 0 }
            }
        };
        while chain.end() < end {
            let link;
            (tail, link) = tail.skip_to(chain.end()).await?.link(end).await?;
            bytes += stores.links.put(key, Arc::clone(&link)).await?;
            links += 1;
            chain = generation.extend(&key.stream, chain, link).await?;

            // Waiting for as many bytes as the last one had keeps cumulative links to about half of what is written.
            if links >= CUMULATIVE_EVERY && bytes >= cumulative_bytes {
                let folds = generation.program.folds(&key.stream).to_vec();
                let (whole, merged) = blocking(move || Ok((chain.cumulative(&folds)?, chain))).await?;
                cumulative_bytes = stores.links.put(key, whole).await?;
                (chain, links, bytes) = (merged, 0, 0);
            }
        }
        self.progress = Some(Progress { chain, tail, links, bytes, cumulative_bytes });
        Ok(())
    }
}

impl fmt::Display for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`, {}", self.key.stream, self.key.partition)
    }
}
