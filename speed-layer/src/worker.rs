//! Writing the chain of one partition.

use std::sync::Arc;

use brackish_compute::Chain;
use brackish_error::Result;
use brackish_runtime::computing;
use brackish_schemas::{Offset, Partition};
use brackish_stores::Stores;
use brackish_stores::generations::Generation;
use brackish_stores::links::ChainKey;

use crate::Tail;
use crate::linked::{Linked, Writing};

/// A cumulative link is written after this many links at the soonest.
const CUMULATIVE_EVERY: usize = 64;

pub struct Worker {
    stores: Arc<Stores>,
    generation: Arc<Generation>,
    key: ChainKey,
    /// Dropped on any failure. Starting again from what the store has also mends a chain that it lost a part of.
    open: Option<OpenChain>,
    /// Where its process's readers find its chain.
    shared: Option<Arc<Linked>>,
}

struct OpenChain {
    chain: Chain,
    tail: Tail,
    /// The count and the bytes of the links since the last cumulative one.
    links: usize,
    bytes: usize,
    cumulative_end: Offset,
    cumulative_bytes: usize,
    _writing: Option<Arc<Writing>>,
}

impl Worker {
    pub fn new(stores: &Arc<Stores>, generation: &Arc<Generation>, stream: &str, partition: Partition) -> Self {
        let key = ChainKey::new(generation, stream, partition);
        Self { stores: Arc::clone(stores), generation: Arc::clone(generation), key, open: None, shared: None }
    }

    /// Its process's readers then take its chain from memory, and not from the store.
    pub fn sharing(self) -> Self {
        Self { shared: Some(self.generation.attached(&self.key.stream)), ..self }
    }

    fn share(&self, chain: &Chain) {
        if let Some(shared) = &self.shared {
            shared.offer(self.key.partition, chain);
        }
    }

    /// Writes links until the chain reaches `end`.
    pub async fn advance(&mut self, end: Offset) -> Result<()> {
        let open = self.open.take();
        let Self { stores, generation, key, .. } = &*self;
        let mut open = match open {
            Some(open) => open,
            None => {
                let tail = Tail::new(stores, generation, &key.stream, key.partition)?;
                let chain = stores.links.follow(generation, key, Chain::new(tail.position()), end).await?;
                self.share(&chain);
                OpenChain {
                    chain,
                    cumulative_end: tail.position(),
                    cumulative_bytes: 0,
                    tail,
                    links: 0,
                    bytes: 0,
                    _writing: self.shared.as_ref().map(|shared| shared.writing(key.partition)),
                }
            }
        };
        while open.chain.end() < end {
            open = self.write_link(open, end).await?;
            // Waiting for as many bytes as the last one had keeps cumulative links to about half of what is written.
            if open.links >= CUMULATIVE_EVERY && open.bytes >= open.cumulative_bytes {
                open = self.write_cumulative(open).await?;
            }
        }
        self.open = Some(open);
        Ok(())
    }

    #[tracing::instrument(name = "link", level = "debug", skip_all, fields(
        generation = self.generation.manifest.number.0,
        stream = self.key.stream,
        partition = self.key.partition.index,
        from = open.chain.end().0,
    ))]
    async fn write_link(&self, mut open: OpenChain, end: Offset) -> Result<OpenChain> {
        let (tail, link) = open.tail.link(&open.chain, end).await?;
        open.tail = tail;
        // Merged first, or a reader here would find the link in the store meanwhile, and merge it as well.
        open.chain = self.generation.extend(&self.key.stream, open.chain, Arc::clone(&link)).await?;
        open.bytes += self.stores.links.put(&self.key, link).await?;
        open.links += 1;
        self.share(&open.chain);
        Ok(open)
    }

    /// Mends the chain if the store has forgotten links that it acknowledged, as Cassandra does after a crash.
    pub async fn audit(&mut self) -> Result<()> {
        let Some(mut open) = self.open.take() else { return Ok(()) };
        let cut = self.generation.cut(&self.key.stream)?.get(self.key.partition);
        let since = Offset(open.cumulative_end.0 - 1);
        if open.chain.end() > cut && !self.stores.links.lead_to(&self.key, cut, since, open.chain.end()).await? {
            open = self.write_cumulative(open).await?;
        }
        self.open = Some(open);
        Ok(())
    }

    async fn write_cumulative(&self, mut open: OpenChain) -> Result<OpenChain> {
        let folds = self.generation.program.folds(&self.key.stream).to_vec();
        let (whole, open) = computing(move || Ok((open.chain.cumulative(&folds)?, open))).await?;
        let cumulative_bytes = self.stores.links.put(&self.key, whole).await?;
        self.share(&open.chain);
        Ok(OpenChain { cumulative_end: open.chain.end(), cumulative_bytes, links: 0, bytes: 0, ..open })
    }
}
