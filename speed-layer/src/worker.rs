//! Writing the chain of one partition.

use std::sync::Arc;

use anyhow::Result;
use brackish_compute::Chain;
use brackish_infra::generations::Generation;
use brackish_infra::links::ChainKey;
use brackish_infra::{Stores, Tail, computing};
use brackish_schemas::{Offset, Partition};

/// A cumulative link is written after this many links at the soonest.
const CUMULATIVE_EVERY: usize = 64;

pub struct Worker {
    stores: Arc<Stores>,
    generation: Arc<Generation>,
    key: ChainKey,
    /// Dropped on any failure. Starting again from what the store has also mends a chain that it lost a part of.
    progress: Option<Progress>,
    is_sharing: bool,
}

struct Progress {
    chain: Chain,
    tail: Tail,
    /// The count and the bytes of the links since the last cumulative one.
    links: usize,
    bytes: usize,
    /// That one's end and bytes.
    cumulative: (Offset, usize),
}

impl Worker {
    pub fn new(stores: &Arc<Stores>, generation: &Arc<Generation>, stream: &str, partition: Partition) -> Self {
        let key = ChainKey::new(generation, stream, partition);
        Self { stores: Arc::clone(stores), generation: Arc::clone(generation), key, progress: None, is_sharing: false }
    }

    /// Its process's readers then take its chain from memory, and not from the store.
    pub fn sharing(self) -> Self {
        Self { is_sharing: true, ..self }
    }

    fn share(&self, chain: &Chain) {
        if self.is_sharing {
            self.generation.linked(&self.key.stream).offer(self.key.partition, chain);
        }
    }

    /// Writes links until the chain reaches `end`.
    pub async fn advance(&mut self, end: Offset) -> Result<()> {
        let progress = self.progress.take();
        let Self { stores, generation, key, .. } = &*self;
        let mut progress = match progress {
            Some(progress) => progress,
            None => {
                let tail = Tail::new(stores, generation, &key.stream, key.partition)?;
                let chain = stores.links.follow(generation, key, Chain::new(tail.position()), end).await?;
                self.share(&chain);
                Progress { chain, cumulative: (tail.position(), 0), tail, links: 0, bytes: 0 }
            }
        };
        while progress.chain.end() < end {
            let link;
            (progress.tail, link) = progress.tail.link(&progress.chain, end).await?;
            // Merged first, or a reader here would find the link in the store meanwhile, and merge it as well.
            progress.chain = generation.extend(&key.stream, progress.chain, Arc::clone(&link)).await?;
            progress.bytes += stores.links.put(key, link).await?;
            progress.links += 1;
            self.share(&progress.chain);
            // Waiting for as many bytes as the last one had keeps cumulative links to about half of what is written.
            if progress.links >= CUMULATIVE_EVERY && progress.bytes >= progress.cumulative.1 {
                progress = self.write_cumulative(progress).await?;
            }
        }
        self.progress = Some(progress);
        Ok(())
    }

    /// Mends the chain if the store has forgotten links that it acknowledged, as Cassandra does after a crash.
    pub async fn audit(&mut self) -> Result<()> {
        let Some(mut progress) = self.progress.take() else { return Ok(()) };
        let cut = self.generation.cut(&self.key.stream)?.get(self.key.partition);
        let since = Offset(progress.cumulative.0.0 - 1);
        if progress.chain.end() > cut && !self.stores.links.lead_to(&self.key, cut, since, progress.chain.end()).await?
        {
            progress = self.write_cumulative(progress).await?;
        }
        self.progress = Some(progress);
        Ok(())
    }

    async fn write_cumulative(&self, Progress { mut chain, tail, .. }: Progress) -> Result<Progress> {
        let folds = self.generation.program.folds(&self.key.stream).to_vec();
        let (whole, chain) = computing(move || Ok((chain.cumulative(&folds)?, chain))).await?;
        let cumulative = (chain.end(), self.stores.links.put(&self.key, whole).await?);
        self.share(&chain);
        Ok(Progress { chain, tail, links: 0, bytes: 0, cumulative })
    }
}
