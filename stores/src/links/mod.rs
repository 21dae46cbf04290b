//! The store of links, in SQLite or in Cassandra.
//!
//! Links are derived, immutable and checked when read. So the store may lose or damage any of them without harm to an
//! answer: a reader goes round the hole, or folds that range itself.

pub mod cassandra;
mod embedded;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use brackish_compute::model::Model;
use brackish_compute::{Chain, Link, furthest_path};
use brackish_error::Result;
use brackish_runtime::computing;
use brackish_schemas::{Offset, Partition};

pub use embedded::EmbeddedLinks;

use crate::generations::{Generation, GenerationId};
use crate::packed;

pub const LAST: Offset = Offset(i64::MAX);

/// Names one chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChainKey {
    pub generation: GenerationId,
    pub stream: String,
    pub partition: Partition,
}

impl ChainKey {
    pub fn new(generation: &Generation, stream: &str, partition: Partition) -> Self {
        Self { generation: generation.manifest.id.clone(), stream: stream.to_owned(), partition }
    }

    /// A model over a view has one chain of its own, under its name. It starts at offset 0.
    pub fn of_model(generation: &Generation, model: &Model) -> Self {
        Self::new(generation, &model.name, Partition { epoch: 0, index: 0 })
    }

    fn start(&self, generation: &Generation) -> Offset {
        generation.cut(&self.stream).map_or(Offset(0), |cut| cut.get(self.partition))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredLink {
    pub range: Range<Offset>,
    pub bytes: u64,
}

#[async_trait]
pub trait LinkStore: Send + Sync {
    /// The space that the whole store takes, if that is known at once.
    fn bytes(&self) -> Option<u64>;

    async fn put(&self, key: &ChainKey, range: Range<Offset>, content: Vec<u8>) -> Result<()>;

    async fn get(&self, key: &ChainKey, range: Range<Offset>) -> Result<Option<Vec<u8>>>;

    /// The links that end in `(after, until]`, in any order.
    async fn list(&self, key: &ChainKey, after: Offset, until: Offset) -> Result<Vec<StoredLink>>;

    async fn chains(&self) -> Result<Vec<ChainKey>>;

    async fn drop_chain(&self, key: &ChainKey) -> Result<()>;

    /// Leaves nothing of the dropped chains in any file that is ours.
    async fn purge(&self) -> Result<()>;
}

pub struct Links {
    pub store: Box<dyn LinkStore>,
}

impl Links {
    /// Returns the link's stored size.
    pub async fn put(&self, key: &ChainKey, link: Arc<Link>) -> Result<usize> {
        let range = link.start..link.end;
        let content = computing(move || Ok(packed::pack(&link.encode()?))).await?;
        let size = content.len();
        self.store.put(key, range, content).await?;
        Ok(size)
    }

    /// `None` if the link is gone or damaged.
    async fn get(&self, key: &ChainKey, range: Range<Offset>) -> Result<Option<Link>> {
        let content = self.store.get(key, range.clone()).await?;
        let link =
            computing(move || Ok(content.and_then(|content| Link::decode(&packed::unpack(&content).ok()?).ok())))
                .await?;
        Ok(link.filter(|link| (link.start..link.end) == range))
    }

    async fn ranges(&self, key: &ChainKey, after: Offset, until: Offset) -> Result<Vec<Range<Offset>>> {
        Ok(self.store.list(key, after, until).await?.into_iter().map(|link| link.range).collect())
    }

    /// Whether the links that end in `(after, end]` lead from `cut` to `end`.
    pub async fn lead_to(&self, key: &ChainKey, cut: Offset, after: Offset, end: Offset) -> Result<bool> {
        Ok(furthest_path(cut, &self.ranges(key, after, end).await?).last().map_or(cut, |last| last.end) == end)
    }

    /// The chain that reaches furthest without passing `until`. It extends `chain` if it can, and otherwise starts
    /// again at the cut, as after a fork. It is never shorter than `chain`.
    pub async fn follow(
        &self,
        generation: &Generation,
        key: &ChainKey,
        mut chain: Chain,
        until: Offset,
    ) -> Result<Chain> {
        let mut damaged = Vec::new();
        'search: while chain.end() < until {
            let intact =
                |ranges: Vec<_>| ranges.into_iter().filter(|range| !damaged.contains(range)).collect::<Vec<_>>();
            let ahead = intact(self.ranges(key, chain.end(), until).await?);
            let mut path = furthest_path(chain.end(), &ahead);
            let mut longer = chain.clone();
            let reach = path.last().map_or(chain.end(), |last| last.end);
            if ahead.iter().any(|range| range.end > reach) {
                let cut = key.start(generation);
                let from_cut = furthest_path(cut, &intact(self.ranges(key, cut, until).await?));
                if from_cut.last().is_some_and(|last| last.end > reach) {
                    path = from_cut;
                    longer = Chain::new(cut);
                }
            }
            for range in path {
                let Some(link) = self.get(key, range.clone()).await? else {
                    damaged.push(range);
                    continue 'search;
                };
                longer = generation.extend(&key.stream, longer, Arc::new(link)).await?;
                if longer.end() > chain.end() {
                    chain = longer.clone();
                }
            }
            break;
        }
        Ok(chain)
    }

    /// The links that the store lists and cannot give back as they were written.
    pub async fn damaged(&self, key: &ChainKey) -> Result<Vec<Range<Offset>>> {
        let mut damaged = Vec::new();
        for range in self.ranges(key, Offset(0), LAST).await? {
            damaged.extend(self.get(key, range.clone()).await?.is_none().then_some(range));
        }
        Ok(damaged)
    }

    pub async fn chain_bytes(&self, key: &ChainKey) -> Result<u64> {
        Ok(self.store.list(key, Offset(0), LAST).await?.iter().map(|link| link.bytes).sum())
    }

    /// By stream.
    pub async fn generation_bytes(&self, generation: &GenerationId) -> Result<BTreeMap<String, u64>> {
        let mut bytes = BTreeMap::new();
        for key in self.store.chains().await?.iter().filter(|key| key.generation == *generation) {
            let chain = self.chain_bytes(key).await?;
            *bytes.entry(key.stream.clone()).or_default() += chain;
        }
        Ok(bytes)
    }
}
