//! Reading rows of runs by their hashes.

use std::ops::Range;
use std::sync::LazyLock;

use arrow::datatypes::SchemaRef;
use brackish_compute::Hashed;
use brackish_error::Result;
use brackish_runtime::blocking;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use moka::sync::Cache;

use super::{Content, Run, Shard, Wanted};
use crate::storage::{Damaged, FileRef, Storage};
use crate::{SCRATCH, packed};

/// How many files one call has under way.
const AT_ONCE: usize = 8;
const CACHE_BYTES: u64 = 64 << 20;

/// Blocks, by the checksum of their file and where they start in it.
static CACHE: LazyLock<Cache<(u64, u64), Hashed>> = LazyLock::new(|| {
    let weigh = |_: &_, block: &Hashed| block.bytes().try_into().unwrap_or(u32::MAX);
    Cache::builder().max_capacity(CACHE_BYTES).weigher(weigh).build()
});

#[derive(Clone)]
pub struct RunReader {
    pub storage: Storage,
    /// Has the temporary files.
    pub scratch: Storage,
    /// Whether the blocks that it reads are likely to be read again.
    pub is_cached: bool,
}

impl Run {
    /// About how much memory it takes to read the wanted rows from its files.
    pub fn bytes_to_read(&self, wanted: Wanted) -> u64 {
        self.near(wanted).flat_map(|shard| shard.blocks(wanted)).map(|(block, _)| block.bytes).sum()
    }
}

fn pick(rows: &Hashed, schema: &SchemaRef, wanted: Wanted) -> Result<Hashed> {
    match wanted {
        Wanted::Within(range) => rows.within(range).narrowed(schema),
        Wanted::Listed(hashes) => rows.narrowed(schema)?.select(hashes),
    }
}

impl RunReader {
    /// The wanted rows of all the runs together, with as many of their columns as `schema` has.
    pub async fn read(&self, runs: &[Run], schema: &SchemaRef, wanted: Wanted<'_>) -> Result<Hashed> {
        Hashed::merge(schema, &self.read_shards(runs, schema, wanted).await?)
    }

    /// The same in parts, each of which is from one run.
    pub async fn read_shards(&self, runs: &[Run], schema: &SchemaRef, wanted: Wanted<'_>) -> Result<Vec<Hashed>> {
        let shards = runs.iter().flat_map(|run| run.near(wanted));
        let reads: Vec<_> = shards.map(|shard| self.read_shard(shard, schema, wanted).boxed()).collect();
        stream::iter(reads).buffered(AT_ONCE).try_collect().await
    }

    pub async fn read_shard(&self, shard: &Shard, schema: &SchemaRef, wanted: Wanted<'_>) -> Result<Hashed> {
        let file = match &shard.content {
            Content::Held(rows) => return pick(rows, schema, wanted),
            Content::File(file, _) => file,
        };
        let cached = |place: &Range<u64>| self.is_cached.then(|| CACHE.get(&(file.checksum, place.start))).flatten();
        let blocks: Vec<_> = shard.blocks(wanted).map(|(_, place)| (cached(&place), place)).collect();
        let missing = blocks.iter().filter(|(found, _)| found.is_none()).map(|(_, place)| place.clone());
        let mut fetched = self.fetch(file, missing.collect()).await?.into_iter();
        let blocks = blocks.into_iter().filter_map(|(found, _)| found.or_else(|| fetched.next()));
        Hashed::merge(schema, &blocks.map(|block| pick(&block, schema, wanted)).collect::<Result<Vec<_>>>()?)
    }

    /// Takes one request, from the first of the blocks to the last.
    async fn fetch(&self, file: &FileRef, places: Vec<Range<u64>>) -> Result<Vec<Hashed>> {
        let Some(all) = places.first().zip(places.last()).map(|(first, last)| first.start..last.end) else {
            return Ok(Vec::new());
        };
        let storage = if file.path.starts_with(SCRATCH) { &self.scratch } else { &self.storage };
        let content = storage.read_part(file, all.clone()).await?;
        let file = file.clone();
        let is_cached = self.is_cached;
        let decode = move |place: Range<u64>| {
            let block = &content[(place.start - all.start) as usize..(place.end - all.start) as usize];
            let block = Hashed::decode(&packed::unpack(block).map_err(|_| Damaged::changed(&file.path))?)?;
            if is_cached {
                CACHE.insert((file.checksum, place.start), block.clone());
            }
            Ok(block)
        };
        // What is cached outlives the query that happens to read it.
        let decode_all = move || places.into_iter().map(decode).collect();
        blocking(move || if is_cached { brackish_budget::shared(decode_all) } else { decode_all() }).await
    }
}
