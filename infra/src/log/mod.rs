//! The embedded log: topics of partitions in one SQLite file.
//!
//! An append is one transaction, so it is whole or absent, and durable when it returns. Each append to a topic has a
//! later timestamp than the one before it, even if the clock goes back.

pub(crate) mod batch;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use brackish_schemas::{Offset, Partition, Records};
use rusqlite::{OptionalExtension, params};
use tokio::sync::watch;

use crate::database::{Database, Layout, release_space};
use crate::{BATCH_ROWS, now};

/// A read stops gathering rows at this size.
const READ_BYTES: usize = 4 << 20;

static LAYOUT: Layout = Layout {
    is_derived: false,
    version: 1,
    tables: "CREATE TABLE topics (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, newest INTEGER NOT NULL) STRICT;
             CREATE TABLE partitions (topic TEXT NOT NULL, number INTEGER NOT NULL, first INTEGER NOT NULL,
                                      next INTEGER NOT NULL, PRIMARY KEY (topic, number)) STRICT, WITHOUT ROWID;
             CREATE TABLE batches (topic TEXT NOT NULL, number INTEGER NOT NULL, next INTEGER NOT NULL,
                                   count INTEGER NOT NULL, timestamp INTEGER NOT NULL, records BLOB NOT NULL) STRICT;
             CREATE UNIQUE INDEX batches_by_offset ON batches (topic, number, next)",
};

#[derive(Clone, Debug)]
pub struct Topic {
    /// Random, so that a topic that was made again is not taken for the old one.
    pub id: String,
    /// The offsets that each partition still has.
    pub partitions: Vec<Range<Offset>>,
}

/// Records for one partition, in the form that the log keeps.
pub struct Batch {
    pub partition: i32,
    pub count: usize,
    pub bytes: Vec<u8>,
}

pub struct Log {
    database: Arc<Database>,
    appended: watch::Sender<()>,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { database: Database::new(path, &LAYOUT), appended: watch::Sender::new(()) }
    }

    /// Changes when this process appends. Appends by others are found by asking.
    pub fn appended(&self) -> watch::Receiver<()> {
        self.appended.subscribe()
    }

    pub fn bytes(&self) -> u64 {
        self.database.bytes()
    }

    /// Makes the topic if there is none, and gives it at least this many partitions.
    pub async fn ensure(&self, name: &str, partitions: u32) -> Result<()> {
        let name = name.to_owned();
        let work = move |log: &rusqlite::Transaction| {
            let id = crate::storage::nonce();
            log.execute("INSERT OR IGNORE INTO topics VALUES (?, ?, 0)", params![id, name])?;
            for number in 0..partitions {
                log.execute(
                    "INSERT OR IGNORE INTO partitions SELECT id, ?, 0, 0 FROM topics WHERE name = ?",
                    params![number, name],
                )?;
            }
            Ok(())
        };
        self.database.write(work).await
    }

    pub async fn describe(&self, name: &str) -> Result<Option<Topic>> {
        let name = name.to_owned();
        let work = move |log: &rusqlite::Transaction| {
            let id = log.prepare_cached("SELECT id FROM topics WHERE name = ?")?.query_row([name], |row| row.get(0));
            let Some(id): Option<String> = id.optional()? else { return Ok(None) };
            let mut select =
                log.prepare_cached("SELECT first, next FROM partitions WHERE topic = ? ORDER BY number")?;
            let partitions = select.query_map([&id], |row| Ok(Offset(row.get(0)?)..Offset(row.get(1)?)))?;
            Ok(Some(Topic { partitions: partitions.collect::<Result<_, _>>()?, id }))
        };
        self.database.read(work).await
    }

    /// Appends all batches or none. Returns the end of each partition that it wrote to.
    pub async fn append(
        &self,
        topic: &str,
        batches: impl Iterator<Item = Result<Batch>> + Send + 'static,
    ) -> Result<Vec<(i32, Offset)>> {
        let topic = topic.to_owned();
        let work = move |log: &rusqlite::Transaction| {
            let mut stamp =
                log.prepare_cached("UPDATE topics SET newest = max(newest + 1, ?) WHERE id = ? RETURNING newest")?;
            let timestamp: i64 = stamp.query_row(params![now().0, topic], |row| row.get(0))?;
            let mut advance = log.prepare_cached(
                "UPDATE partitions SET next = next + ? WHERE topic = ? AND number = ? RETURNING next",
            )?;
            let mut insert = log.prepare_cached("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?)")?;
            let mut ends = std::collections::BTreeMap::new();
            for batch in batches {
                let Batch { partition, count, bytes } = batch?;
                let next: i64 = advance.query_row(params![count as i64, topic, partition], |row| row.get(0))?;
                insert.execute(params![topic, partition, next, count as i64, timestamp, bytes])?;
                ends.insert(partition, Offset(next));
            }
            Ok(ends.into_iter().collect())
        };
        let ends = self.database.write(work).await?;
        self.appended.send_replace(());
        Ok(ends)
    }

    /// Some records from the start of `range`, or `None` if the log does not have that offset.
    pub async fn read(&self, topic: &str, partition: Partition, range: Range<Offset>) -> Result<Option<Records>> {
        let topic = topic.to_owned();
        let work = move |log: &rusqlite::Transaction| {
            let mut select = log.prepare_cached(
                "SELECT next, count, timestamp, records FROM batches WHERE topic = ? AND number = ? AND next > ? ORDER BY next",
            )?;
            let mut rows = select.query(params![topic, partition.index, range.start.0])?;
            let mut gathered: Option<batch::Gathered> = None;
            while let Some(row) = rows.next()? {
                let (next, count): (i64, i64) = (row.get(0)?, row.get(1)?);
                let start = Offset(next - count);
                if gathered.is_none() && start > range.start {
                    break;
                }
                let gathered = gathered.get_or_insert_with(|| batch::Gathered::new(start));
                ensure!(gathered.end() == start, "the records from {partition}, offset {} are missing", gathered.end());
                let added = gathered.add(count as usize, row.get(2)?, row.get_ref(3)?.as_blob()?);
                added.with_context(|| format!("the batch at {partition}, offset {start} is damaged"))?;
                let (records, bytes) = gathered.size();
                if next >= range.end.0 || records >= BATCH_ROWS || bytes >= READ_BYTES {
                    break;
                }
            }
            Ok(gathered.map(|gathered| gathered.finish(partition).range(range.start, range.end)))
        };
        self.database.read(work).await
    }

    /// Drops the batches that lie wholly before each partition's offset.
    pub async fn trim(&self, topic: &str, before: Vec<(i32, Offset)>) -> Result<()> {
        let topic = topic.to_owned();
        let work = move |log: &rusqlite::Transaction| {
            for (number, offset) in before {
                let key = params![topic, number, offset.0];
                log.execute("DELETE FROM batches WHERE topic = ? AND number = ? AND next <= ?", key)?;
                log.execute("UPDATE partitions SET first = max(first, ?3) WHERE topic = ?1 AND number = ?2", key)?;
            }
            release_space(log)
        };
        self.database.write(work).await
    }
}
