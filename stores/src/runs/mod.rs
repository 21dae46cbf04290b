//! Runs: immutable rows in the order of their keys' hashes. An index, or a state that is too large to hold, is a few of
//! them. A generation adds a run with what is new, and shares the others with its parent.
//!
//! A run is divided into *shards*, each a file or held in memory. A file is a series of *blocks*, each with its own
//! checksum, so that a lookup reads and checks only one.

mod read;
mod write;

use std::ops::Range;
use std::sync::Arc;

use brackish_compute::{Hashed, Hashes};
use serde::{Deserialize, Serialize};

pub use read::RunReader;
pub use write::{Room, RunWriter};

use crate::storage::FileRef;

/// About what a shard takes in memory.
pub const SHARD_BYTES: usize = 1 << 20;
/// A run is merged with all later ones once they are this many times as large. So a row is written again each time that
/// its run grows fourfold.
const MERGE_RATIO: u64 = 3;
/// A round of tasks takes no more ranges than this.
const MAX_RANGES: u64 = 20_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Run(Arc<[Shard]>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Shard {
    /// From that of its first row to that of its last. No other shard of its run has any of them.
    hashes: Hashes,
    rows: u64,
    /// In memory.
    pub bytes: u64,
    content: Content,
}

#[derive(Clone, Serialize, Deserialize)]
enum Content {
    File(FileRef, Arc<[Block]>),
    #[serde(skip)]
    Held(Hashed),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Block {
    last_hash: u64,
    /// In its file.
    end: u64,
    /// In memory.
    bytes: u64,
}

/// Which rows are read.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Within(&'a Hashes),
    /// The hashes rise.
    Listed(&'a [u64]),
}

impl Wanted<'_> {
    fn span(self) -> Option<Hashes> {
        match self {
            Self::Within(range) => Some(range.clone()),
            Self::Listed(hashes) => Some(*hashes.first()?..=*hashes.last()?),
        }
    }

    fn meets(self, range: &Hashes) -> bool {
        match self {
            Self::Within(own) => own.start() <= range.end() && range.start() <= own.end(),
            Self::Listed(hashes) => {
                hashes.get(hashes.partition_point(|hash| hash < range.start())).is_some_and(|hash| hash <= range.end())
            }
        }
    }
}

impl Shard {
    fn held(rows: Hashed) -> Option<Self> {
        Some(Self {
            hashes: rows.span()?,
            rows: rows.len() as u64,
            bytes: rows.bytes() as u64,
            content: Content::Held(rows),
        })
    }

    pub fn file(&self) -> Option<&FileRef> {
        if let Content::File(file, _) = &self.content { Some(file) } else { None }
    }

    /// Those that may have wanted rows, each with where it is in the file.
    fn blocks<'a>(&'a self, wanted: Wanted<'a>) -> impl Iterator<Item = (Block, Range<u64>)> + 'a {
        let blocks = if let Content::File(_, blocks) = &self.content { &blocks[..] } else { &[] };
        blocks.iter().enumerate().filter_map(move |(index, block)| {
            let before = index.checked_sub(1).map(|before| blocks[before]);
            let first_hash = before.map_or(*self.hashes.start(), |before| before.last_hash + 1);
            let start = before.map_or(0, |before| before.end);
            wanted.meets(&(first_hash..=block.last_hash)).then_some((*block, start..block.end))
        })
    }
}

impl FromIterator<Shard> for Run {
    /// They must come in their order.
    fn from_iter<T: IntoIterator<Item = Shard>>(shards: T) -> Self {
        Self(shards.into_iter().collect())
    }
}

impl Run {
    pub fn held(rows: &Hashed) -> Self {
        rows.pieces(SHARD_BYTES).into_iter().filter_map(Shard::held).collect()
    }

    /// Of runs whose hashes follow each other.
    pub fn joined(runs: impl IntoIterator<Item = Self>) -> Self {
        runs.into_iter().flat_map(|run| run.0.to_vec()).collect()
    }

    /// Whether both are one run, even if each was read from the list of another generation.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.held_bytes() + other.held_bytes() == 0 && self.files().eq(other.files())
    }

    pub fn shards(&self) -> &[Shard] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn rows(&self) -> u64 {
        self.0.iter().map(|shard| shard.rows).sum()
    }

    /// In memory, were all of it read.
    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|shard| shard.bytes).sum()
    }

    /// What it takes in memory as it is.
    pub fn held_bytes(&self) -> u64 {
        self.0.iter().filter(|shard| shard.file().is_none()).map(|shard| shard.bytes).sum()
    }

    pub fn files(&self) -> impl Iterator<Item = &FileRef> {
        self.0.iter().filter_map(Shard::file)
    }

    /// The shards that may have wanted rows.
    pub fn near<'a>(&'a self, wanted: Wanted<'a>) -> impl Iterator<Item = &'a Shard> + Send + 'a {
        let shards = wanted.span().map_or(&[][..], |span| {
            let shards = &self.0[self.0.partition_point(|shard| shard.hashes.end() < span.start())..];
            &shards[..shards.partition_point(|shard| shard.hashes.start() <= span.end())]
        });
        shards.iter().filter(move |shard| wanted.meets(&shard.hashes))
    }

    /// The last hash and the size of each block, or of each shard that is held.
    pub fn block_sizes(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().flat_map(|shard| match &shard.content {
            Content::File(_, blocks) => blocks.iter().map(|block| (block.last_hash, block.bytes)).collect(),
            Content::Held(_) => vec![(*shard.hashes.end(), shard.bytes)],
        })
    }

    /// The same for each shard.
    pub fn shard_sizes(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().map(|shard| (*shard.hashes.end(), shard.bytes))
    }
}

/// What some runs may have of a range, for a task to take with it.
pub fn within(runs: &[Run], range: &Hashes) -> Vec<Run> {
    runs.iter()
        .map(|run| run.near(Wanted::Within(range)).cloned().collect::<Run>())
        .filter(|run| !run.is_empty())
        .collect()
}

/// Divides all hashes into ranges of about `bytes`, by the last hashes and the sizes of some blocks or shards.
pub fn ranges(sizes: impl IntoIterator<Item = (u64, u64)>, bytes: u64) -> Vec<Hashes> {
    let mut sizes: Vec<(u64, u64)> = sizes.into_iter().collect();
    sizes.sort_unstable();
    let bytes = bytes.max(sizes.iter().map(|(_, size)| size).sum::<u64>() / MAX_RANGES);
    let mut ranges = Vec::new();
    let mut first = 0;
    let mut filled = 0;
    for pair in sizes.windows(2) {
        let (last, size) = pair[0];
        filled += size;
        if filled >= bytes && last < pair[1].0 {
            ranges.push(first..=last);
            first = last + 1;
            filled = 0;
        }
    }
    ranges.push(first..=u64::MAX);
    ranges
}

/// Of runs with these sizes, the oldest first: the first of those that are to become one.
pub fn first_to_merge(sizes: &[u64]) -> Option<usize> {
    let mut later: u64 = sizes.iter().sum();
    sizes.iter().position(|size| {
        later -= size;
        later > 0 && later >= MERGE_RATIO * size
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_cover_every_hash_once_and_follow_the_sizes() {
        assert_eq!(ranges([], 10), [0..=u64::MAX]);
        assert_eq!(ranges([(7, 6), (3, 6), (7, 60), (9, 1), (u64::MAX, 1)], 10), [0..=7, 8..=u64::MAX]);
        assert_eq!(ranges([(5, 99), (5, 99)], 10), [0..=u64::MAX]);
    }

    #[test]
    fn runs_stay_few_and_each_row_is_written_a_few_times() {
        let mut sizes = Vec::new();
        let mut written = 0;
        for _ in 0..1_024 {
            sizes.push(1);
            written += 1;
            if let Some(first) = first_to_merge(&sizes) {
                let merged = sizes.drain(first..).sum();
                sizes.push(merged);
                written += merged;
            }
            assert!(sizes.len() <= 15, "{sizes:?}");
        }
        assert!(written <= 5 * 1_024, "{written}");
    }
}
