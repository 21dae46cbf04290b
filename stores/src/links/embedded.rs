//! Links in a SQLite file.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use brackish_error::Result;
use brackish_schemas::{Offset, Partition};
use rusqlite::{OptionalExtension, Transaction, params};

use super::{ChainKey, LinkStore, StoredLink};
use crate::generations::GenerationId;
use crate::sqlite::{Database, SqliteSchema, release_space};

static SCHEMA: SqliteSchema = SqliteSchema {
    is_derived: true,
    versions: &["CREATE TABLE links (generation TEXT NOT NULL, stream TEXT NOT NULL, epoch INTEGER NOT NULL,
                                 number INTEGER NOT NULL, first INTEGER NOT NULL, next INTEGER NOT NULL,
                                 content BLOB NOT NULL) STRICT;
             CREATE UNIQUE INDEX links_by_range ON links (generation, stream, epoch, number, next, first)"],
};

const CHAIN: &str = "generation = ? AND stream = ? AND epoch = ? AND number = ?";

pub struct EmbeddedLinks(Arc<Database>);

impl EmbeddedLinks {
    pub fn new(path: PathBuf) -> Self {
        Self(Database::new(path, &SCHEMA))
    }
}

#[async_trait]
impl LinkStore for EmbeddedLinks {
    fn bytes(&self) -> Option<u64> {
        Some(self.0.bytes())
    }

    async fn put(&self, key: &ChainKey, range: Range<Offset>, content: Vec<u8>) -> Result<()> {
        let ChainKey { generation, stream, partition } = key.clone();
        let work = move |links: &Transaction| {
            let row =
                params![generation.0, stream, partition.epoch, partition.index, range.start.0, range.end.0, content];
            links.prepare_cached("INSERT OR REPLACE INTO links VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(row)?;
            Ok(())
        };
        self.0.write(work).await
    }

    async fn get(&self, key: &ChainKey, range: Range<Offset>) -> Result<Option<Vec<u8>>> {
        let ChainKey { generation, stream, partition } = key.clone();
        let work = move |links: &Transaction| {
            let mut select =
                links.prepare_cached(&format!("SELECT content FROM links WHERE {CHAIN} AND first = ? AND next = ?"))?;
            let key = params![generation.0, stream, partition.epoch, partition.index, range.start.0, range.end.0];
            Ok(select.query_row(key, |row| row.get(0)).optional()?)
        };
        self.0.read(work).await
    }

    async fn list(&self, key: &ChainKey, after: Offset, until: Offset) -> Result<Vec<StoredLink>> {
        let ChainKey { generation, stream, partition } = key.clone();
        let work = move |links: &Transaction| {
            let sql =
                format!("SELECT first, next, length(content) FROM links WHERE {CHAIN} AND next > ? AND next <= ?");
            let key = params![generation.0, stream, partition.epoch, partition.index, after.0, until.0];
            let stored = |row: &rusqlite::Row| {
                Ok(StoredLink { range: Offset(row.get(0)?)..Offset(row.get(1)?), bytes: row.get::<_, i64>(2)? as u64 })
            };
            Ok(links.prepare_cached(&sql)?.query_map(key, stored)?.collect::<Result<_, _>>()?)
        };
        self.0.read(work).await
    }

    async fn chains(&self) -> Result<Vec<ChainKey>> {
        let work = |links: &Transaction| {
            let key = |row: &rusqlite::Row| {
                let partition = Partition { epoch: row.get(2)?, index: row.get(3)? };
                Ok(ChainKey { generation: GenerationId(row.get(0)?), stream: row.get(1)?, partition })
            };
            let mut select = links.prepare_cached("SELECT DISTINCT generation, stream, epoch, number FROM links")?;
            Ok(select.query_map([], key)?.collect::<Result<_, _>>()?)
        };
        self.0.read(work).await
    }

    async fn drop_chain(&self, key: &ChainKey) -> Result<()> {
        let ChainKey { generation, stream, partition } = key.clone();
        let work = move |links: &Transaction| {
            links.execute(
                &format!("DELETE FROM links WHERE {CHAIN}"),
                params![generation.0, stream, partition.epoch, partition.index],
            )?;
            release_space(links)
        };
        self.0.write(work).await
    }

    async fn purge(&self) -> Result<()> {
        self.0.rewrite().await
    }
}
