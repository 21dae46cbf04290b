//! The embedded store of links.
//!
//! Links are derived, immutable and checked when read. So the store may lose or damage any of them without harm to an
//! answer: a reader goes round the hole, or folds that range itself.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use brackish_compute::{Chain, Link, furthest_path};
use brackish_schemas::{Offset, Partition};
use rusqlite::{OptionalExtension, Transaction, params};
use tokio::sync::watch;

use crate::database::{Database, Layout, release_space};
use crate::generations::{Generation, GenerationId};
use crate::{blocking, sealed};

static LAYOUT: Layout = Layout {
    is_derived: true,
    version: 1,
    tables: "CREATE TABLE links (generation TEXT NOT NULL, stream TEXT NOT NULL, epoch INTEGER NOT NULL,
                                 number INTEGER NOT NULL, first INTEGER NOT NULL, next INTEGER NOT NULL,
                                 content BLOB NOT NULL) STRICT;
             CREATE UNIQUE INDEX links_by_range ON links (generation, stream, epoch, number, next, first)",
};

const CHAIN: &str = "generation = ? AND stream = ? AND epoch = ? AND number = ?";

/// Names one chain.
#[derive(Clone, Debug)]
pub struct ChainKey {
    pub generation: GenerationId,
    pub stream: String,
    pub partition: Partition,
}

impl ChainKey {
    pub fn new(generation: &Generation, stream: &str, partition: Partition) -> Self {
        Self { generation: generation.manifest.id.clone(), stream: stream.to_owned(), partition }
    }
}

pub struct Links {
    database: Arc<Database>,
    written: watch::Sender<()>,
}

impl Links {
    pub fn new(path: PathBuf) -> Self {
        Self { database: Database::new(path, &LAYOUT), written: watch::Sender::new(()) }
    }

    /// Changes when this process writes a link.
    pub fn written(&self) -> watch::Receiver<()> {
        self.written.subscribe()
    }

    pub fn bytes(&self) -> u64 {
        self.database.bytes()
    }

    /// Returns the link's stored size.
    pub async fn put(&self, key: &ChainKey, link: Arc<Link>) -> Result<usize> {
        let (ChainKey { generation, stream, partition }, start, end) = (key.clone(), link.start, link.end);
        let content = blocking(move || Ok(sealed::seal(&link.encode()?))).await?;
        let size = content.len();
        let work = move |links: &Transaction| {
            let row = params![generation.0, stream, partition.epoch, partition.index, start.0, end.0, content];
            Ok(links.prepare_cached("INSERT OR REPLACE INTO links VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(row)?)
        };
        self.database.write(work).await?;
        self.written.send_replace(());
        Ok(size)
    }

    /// `None` if the link is gone or damaged.
    async fn get(&self, key: &ChainKey, range: Range<Offset>) -> Result<Option<Link>> {
        let ChainKey { generation, stream, partition } = key.clone();
        let work = move |links: &Transaction| {
            let mut select =
                links.prepare_cached(&format!("SELECT content FROM links WHERE {CHAIN} AND first = ? AND next = ?"))?;
            let key = params![generation.0, stream, partition.epoch, partition.index, range.start.0, range.end.0];
            let content: Option<Vec<u8>> = select.query_row(key, |row| row.get(0)).optional()?;
            let link = content.and_then(|content| Link::decode(&sealed::open(&content).ok()?).ok());
            Ok(link.filter(|link| (link.start..link.end) == range))
        };
        self.database.read(work).await
    }

    /// The ranges of the links that end in `(after, until]`.
    async fn ranges(&self, key: &ChainKey, after: Offset, until: Offset) -> Result<Vec<Range<Offset>>> {
        let ChainKey { generation, stream, partition } = key.clone();
        let work = move |links: &Transaction| {
            let mut select = links
                .prepare_cached(&format!("SELECT first, next FROM links WHERE {CHAIN} AND next > ? AND next <= ?"))?;
            let key = params![generation.0, stream, partition.epoch, partition.index, after.0, until.0];
            Ok(select.query_map(key, |row| Ok(Offset(row.get(0)?)..Offset(row.get(1)?)))?.collect::<Result<_, _>>()?)
        };
        self.database.read(work).await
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
            let (mut path, mut longer) = (furthest_path(chain.end(), &ahead), chain.clone());
            let reach = path.last().map_or(chain.end(), |last| last.end);
            if ahead.iter().any(|range| range.end > reach) {
                let cut = generation.cut(&key.stream)?.get(key.partition);
                let from_cut = furthest_path(cut, &intact(self.ranges(key, cut, until).await?));
                if from_cut.last().is_some_and(|last| last.end > reach) {
                    (path, longer) = (from_cut, Chain::new(cut));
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

    /// The stored size of each generation's links.
    pub async fn sizes(&self) -> Result<Vec<(GenerationId, u64)>> {
        let work = |links: &Transaction| {
            let mut select =
                links.prepare_cached("SELECT generation, sum(length(content)) FROM links GROUP BY generation")?;
            let sizes = select.query_map([], |row| Ok((GenerationId(row.get(0)?), row.get::<_, i64>(1)? as u64)))?;
            Ok(sizes.collect::<Result<_, _>>()?)
        };
        self.database.read(work).await
    }

    pub async fn drop_generation(&self, generation: GenerationId) -> Result<()> {
        let work = move |links: &Transaction| {
            links.execute("DELETE FROM links WHERE generation = ?", [generation.0])?;
            release_space(links)
        };
        self.database.write(work).await
    }
}
