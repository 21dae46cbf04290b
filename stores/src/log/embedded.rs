//! The embedded log: topics of partitions in one SQLite file.
//!
//! An append is in one transaction, so it is whole or absent, and durable when it returns. Small ones that wait for
//! the disk together share a transaction. Each append to a topic has a later timestamp than the one before it, unless
//! that one is from a clock that was wrong.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use brackish_error::{Code, Context, OrCode, Result, ensure};
use brackish_runtime::{BATCH_ROWS, clock, now};
use brackish_schemas::{Offset, Partition, Records, StartFrom, Time};
use parking_lot::Mutex;
use rusqlite::{OptionalExtension, params};
use tokio::sync::oneshot;
use xxhash_rust::xxh3::xxh3_64;

use super::idempotency::Note;
use super::{Appended, Batch, Batches, Claim, Cursor, Log, Once, Share, Topic, WriteKey, batch};
use crate::sqlite::{Database, SqliteSchema, release_space};

/// A read stops gathering rows at this size.
const READ_BYTES: usize = 4 << 20;
/// An append of up to this many bytes, compressed, shares a transaction.
const SHARED_BYTES: u64 = 1 << 20;
/// The key of a write is remembered this long, unless this many others come sooner.
const KEY_TIME: Duration = Duration::from_hours(7 * 24);
const MAX_KEYS: i64 = 1_000_000;

static SCHEMA: SqliteSchema = SqliteSchema {
    is_derived: false,
    versions: &[
        "CREATE TABLE topics (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, newest INTEGER NOT NULL) STRICT;
             CREATE TABLE partitions (topic TEXT NOT NULL, number INTEGER NOT NULL, first INTEGER NOT NULL,
                                      next INTEGER NOT NULL, PRIMARY KEY (topic, number)) STRICT, WITHOUT ROWID;
             CREATE TABLE batches (topic TEXT NOT NULL, number INTEGER NOT NULL, next INTEGER NOT NULL,
                                   count INTEGER NOT NULL, timestamp INTEGER NOT NULL, cursor BLOB,
                                   records BLOB NOT NULL) STRICT;
             CREATE TABLE claims (name TEXT PRIMARY KEY, holder TEXT NOT NULL) STRICT;
             CREATE UNIQUE INDEX batches_by_offset ON batches (topic, number, next)",
        // Rows of version 1 keep a null checksum.
        "ALTER TABLE batches ADD COLUMN checksum INTEGER;
         ALTER TABLE batches ADD COLUMN metadata BLOB NOT NULL DEFAULT x'';
         CREATE TABLE writes (key TEXT NOT NULL UNIQUE, note TEXT NOT NULL, timestamp INTEGER NOT NULL) STRICT",
    ],
};

pub struct EmbeddedLog {
    database: Arc<Database>,
    /// `Some` while a task is writing them. Bounded by the callers, each of which waits for its own append.
    waiting: Arc<Mutex<Option<Vec<Waiting>>>>,
}

/// A topic's id, what to append to it, and who to tell.
type Waiting = ((String, Batches), oneshot::Sender<Result<Appended>>);

impl EmbeddedLog {
    pub fn new(path: PathBuf) -> Self {
        Self { database: Database::new(path, &SCHEMA), waiting: Arc::default() }
    }
}

#[async_trait]
impl Log for EmbeddedLog {
    fn is_embedded(&self) -> bool {
        true
    }

    fn bytes(&self) -> u64 {
        self.database.bytes()
    }

    async fn ensure(&self, name: &str, partitions: u32) -> Result<()> {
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

    async fn describe(&self, name: &str) -> Result<Option<Topic>> {
        let name = name.to_owned();
        let work = move |log: &rusqlite::Transaction| {
            let id = log.prepare_cached("SELECT id FROM topics WHERE name = ?")?.query_row([&name], |row| row.get(0));
            let Some(id): Option<String> = id.optional()? else { return Ok(None) };
            let ends = ends(log, &id)?;
            Ok(Some(Topic { name, id, written: ends.clone(), ends }))
        };
        self.database.read(work).await
    }

    async fn starts(&self, topic: &Topic, from: StartFrom) -> Result<Vec<Offset>> {
        const FIRST_SINCE: &str = "SELECT coalesce((SELECT min(b.next - b.count) FROM batches b WHERE b.topic = p.topic
                                   AND b.number = p.number AND timestamp >= ?), next) FROM partitions p WHERE topic = ? ORDER BY number";
        let Topic { id, ends, .. } = topic.clone();
        let work = move |log: &rusqlite::Transaction| match from {
            StartFrom::Earliest => offsets(log, "SELECT first FROM partitions WHERE topic = ? ORDER BY number", [id]),
            StartFrom::Latest => Ok(ends),
            StartFrom::Time(time) => offsets(log, FIRST_SINCE, params![time.0, id]),
        };
        self.database.read(work).await
    }

    async fn open_since(&self, _: &Topic, _: Time) -> Result<Option<(i32, Offset)>> {
        Ok(None)
    }

    async fn is_compacted(&self, _: &Topic) -> Result<bool> {
        Ok(false)
    }

    async fn append(&self, topic: &Topic, batches: Batches) -> Result<Appended> {
        let topic = topic.id.clone();
        if batches.bytes > SHARED_BYTES {
            return self.database.write(move |log| append(log, &topic, batches)).await;
        }
        let (reply, outcome) = oneshot::channel();
        let start = || {
            tokio::spawn(write_waiting(Arc::clone(&self.database), Arc::clone(&self.waiting)));
            Vec::new()
        };
        self.waiting.lock().get_or_insert_with(start).push(((topic, batches), reply));
        outcome.await?
    }

    async fn append_once(&self, topic: &Topic, batches: Batches, key: &WriteKey) -> Result<Once> {
        let name = key.within(topic);
        let digest = key.digest;
        let topic = topic.id.clone();
        let work = move |log: &rusqlite::Transaction| {
            let mut select = log.prepare_cached("SELECT note FROM writes WHERE key = ?")?;
            if let Some(earlier) = select.query_row([&name], |row| row.get::<_, String>(0)).optional()? {
                return Ok((Note::decode(&earlier)?, true));
            }
            let note = Note { digest, ends: append(log, &topic, batches)? };
            log.prepare_cached("INSERT INTO writes VALUES (?, ?, ?)")?.execute(params![
                name,
                note.encode()?,
                now().0
            ])?;
            // Two go for each that comes, so a clock that is wrong for a moment forgets few.
            log.prepare_cached(
                "DELETE FROM writes WHERE rowid IN (SELECT rowid FROM writes ORDER BY rowid LIMIT 2)
                 AND (timestamp < ? OR rowid <= last_insert_rowid() - ?)",
            )?
            .execute([now().0 - KEY_TIME.as_micros() as i64, MAX_KEYS])?;
            Ok((note, false))
        };
        let (note, is_earlier) = self.database.write(work).await?;
        if is_earlier { note.repeated_by(key) } else { Ok(Once::Written(note.ends)) }
    }

    async fn claim(&self, topic: &Topic, name: &str) -> Result<Box<dyn Claim>> {
        let holding = [name.to_owned(), crate::storage::nonce()];
        let claim =
            EmbeddedClaim { database: Arc::clone(&self.database), topic: topic.id.clone(), holding: holding.clone() };
        self.database
            .write(move |log| Ok(log.execute("INSERT OR REPLACE INTO claims VALUES (?, ?)", holding)?))
            .await?;
        Ok(Box::new(claim))
    }

    fn cursor(&self, topic: &Topic, partition: Partition) -> Box<dyn Cursor> {
        Box::new(EmbeddedCursor { database: Arc::clone(&self.database), topic: topic.id.clone(), partition })
    }

    /// Drops the batches that lie wholly before each partition's offset.
    async fn trim(&self, topic: &Topic, before: Vec<(i32, Offset)>) -> Result<()> {
        let topic = topic.id.clone();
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

    async fn purge(&self, topic: &Topic, before: Vec<(i32, Offset)>) -> Result<()> {
        self.trim(topic, before).await?;
        self.database.rewrite().await
    }

    fn share(&self, _: &str, _: &str) -> Result<Arc<dyn Share>> {
        Ok(Arc::new(Everything))
    }
}

async fn write_waiting(database: Arc<Database>, waiting: Arc<Mutex<Option<Vec<Waiting>>>>) {
    let next = || {
        let mut waiting = waiting.lock();
        waiting.take_if(|appends| appends.is_empty());
        waiting.as_mut().map(std::mem::take)
    };
    while let Some(appends) = next() {
        let (appends, replies): (Vec<_>, Vec<_>) = appends.into_iter().unzip();
        match database.write(move |log| append_all(log, appends)).await {
            Ok(ends) => replies.into_iter().zip(ends).for_each(|(reply, ends)| _ = reply.send(Ok(ends))),
            Err(error) => replies.into_iter().for_each(|reply| _ = reply.send(Err(error.clone()))),
        }
    }
}

/// The end of a topic while a transaction appends to it.
struct Tip {
    newest: i64,
    /// By partition.
    ends: Vec<Offset>,
}

impl Tip {
    fn load(log: &rusqlite::Transaction, topic: &str) -> Result<Self> {
        let newest =
            log.prepare_cached("SELECT newest FROM topics WHERE id = ?")?.query_row([topic], |row| row.get(0))?;
        Ok(Self { newest, ends: ends(log, topic)? })
    }

    fn append(
        &mut self,
        log: &rusqlite::Transaction,
        topic: &str,
        Batches { batches, .. }: Batches,
    ) -> Result<Appended> {
        self.newest = if clock::is_far_ahead(Time(self.newest)) { now().0 } else { now().0.max(self.newest + 1) };
        let mut insert = log.prepare_cached("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        let mut ends = BTreeMap::new();
        for batch in batches {
            let Batch { partition, count, values, metadata, cursor, .. } = batch?;
            let end =
                self.ends.get_mut(partition as usize).with_context(|| format!("there is no partition {partition}"))?;
            end.0 += count as i64;
            let checksum =
                checksum([partition.into(), end.0, count as i64, self.newest], cursor.as_deref(), [&values, &metadata]);
            insert.execute(params![
                topic,
                partition,
                end.0,
                count as i64,
                self.newest,
                cursor,
                values,
                checksum,
                metadata
            ])?;
            ends.insert(partition, *end);
        }
        Ok(ends.into_iter().collect())
    }

    fn store(self, log: &rusqlite::Transaction, topic: &str) -> Result<()> {
        log.prepare_cached("UPDATE topics SET newest = ? WHERE id = ?")?.execute(params![self.newest, topic])?;
        let mut advance =
            log.prepare_cached("UPDATE partitions SET next = ?1 WHERE topic = ?2 AND number = ?3 AND next < ?1")?;
        for (number, end) in (0..).zip(self.ends) {
            advance.execute(params![end.0, topic, number])?;
        }
        Ok(())
    }
}

fn append(log: &rusqlite::Transaction, topic: &str, batches: Batches) -> Result<Appended> {
    Ok(append_all(log, vec![(topic.to_owned(), batches)])?.remove(0))
}

fn append_all(log: &rusqlite::Transaction, appends: Vec<(String, Batches)>) -> Result<Vec<Appended>> {
    let mut tips = BTreeMap::new();
    let mut ends = Vec::new();
    for (topic, batches) in appends {
        let tip = match tips.entry(topic.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Tip::load(log, &topic)?),
        };
        ends.push(tip.append(log, &topic, batches)?);
    }
    tips.into_iter().try_for_each(|(topic, tip)| tip.store(log, &topic)).map(|()| ends)
}

struct EmbeddedClaim {
    database: Arc<Database>,
    topic: String,
    /// The name, and who holds it.
    holding: [String; 2],
}

#[async_trait]
impl Claim for EmbeddedClaim {
    async fn append(&self, batches: Batches) -> Result<Appended> {
        let topic = self.topic.clone();
        let holding = self.holding.clone();
        let work = move |log: &rusqlite::Transaction| {
            let is_held = log.prepare_cached("SELECT 1 FROM claims WHERE name = ? AND holder = ?")?.exists(holding)?;
            ensure!(is_held, Conflict, "another process has taken this writer's place");
            append(log, &topic, batches)
        };
        self.database.write(work).await
    }
}

/// Of a row's partition, end, count and timestamp, and its cursor. The packed parts begin with a checksum of their own.
fn checksum(numbers: [i64; 4], cursor: Option<&[u8]>, packed: [&[u8]; 2]) -> i64 {
    let numbers = numbers.map(i64::to_le_bytes);
    let [records, metadata] = packed.map(|part| &part[..part.len().min(8)]);
    xxh3_64(&[numbers.as_flattened(), records, metadata, cursor.unwrap_or_default()].concat()) as i64
}

/// Each partition's end is stored twice, so a changed one is noticed before it hides records or reuses their offsets.
fn ends(log: &rusqlite::Transaction, topic: &str) -> Result<Vec<Offset>> {
    let mut select = log.prepare_cached(
        "SELECT number, next, coalesce((SELECT max(b.next) FROM batches b WHERE b.topic = p.topic AND b.number = p.number), first)
         FROM partitions p WHERE topic = ? ORDER BY number",
    )?;
    let mut rows = select.query([topic])?;
    let mut ends = Vec::new();
    while let Some(row) = rows.next()? {
        let (number, next, last): (i64, i64, i64) = row.try_into()?;
        ensure!(number == ends.len() as i64 && next == last, Damaged, "the end of partition {} is damaged", ends.len());
        ends.push(Offset(next));
    }
    Ok(ends)
}

fn offsets(log: &rusqlite::Transaction, sql: &str, parameters: impl rusqlite::Params) -> Result<Vec<Offset>> {
    Ok(log.prepare_cached(sql)?.query_map(parameters, |row| row.get(0).map(Offset))?.collect::<Result<_, _>>()?)
}

/// One process can use all of a machine's cores, so processes on the embedded log do not divide the work.
struct Everything;

impl Share for Everything {
    fn partitions(&self) -> Result<Option<std::collections::BTreeSet<i32>>> {
        Ok(None)
    }
}

struct EmbeddedCursor {
    database: Arc<Database>,
    topic: String,
    partition: Partition,
}

#[async_trait]
impl Cursor for EmbeddedCursor {
    async fn read(&mut self, range: Range<Offset>) -> Result<Option<Records>> {
        let topic = self.topic.clone();
        let partition = self.partition;
        let work = move |log: &rusqlite::Transaction| {
            let mut select = log.prepare_cached(
                "SELECT next, count, timestamp, records, cursor, checksum, metadata FROM batches WHERE topic = ? AND number = ? AND next > ? ORDER BY next",
            )?;
            let mut rows = select.query(params![topic, partition.index, range.start.0])?;
            let mut gathered: Option<batch::Gathered> = None;
            while let Some(row) = rows.next()? {
                let next: i64 = row.get(0)?;
                let count: i64 = row.get(1)?;
                let timestamp = row.get(2)?;
                let records = row.get_ref(3)?.as_blob()?;
                let cursor = row.get_ref(4)?.as_blob_or_null()?;
                let metadata = row.get_ref(6)?.as_blob()?;
                let expected = checksum([partition.index.into(), next, count, timestamp], cursor, [records, metadata]);
                ensure!(
                    row.get::<_, Option<i64>>(5)?.is_none_or(|stored| stored == expected),
                    Damaged,
                    "the batch at {partition}, offset {} is damaged: its checksum does not match",
                    gathered.as_ref().map_or(range.start, batch::Gathered::end)
                );
                let start = Offset(next - count);
                if gathered.is_none() && start > range.start {
                    break;
                }
                let gathered = gathered.get_or_insert_with(|| batch::Gathered::new(start));
                ensure!(
                    gathered.end() == start,
                    Damaged,
                    "the records from {partition}, offset {} are missing",
                    gathered.end()
                );
                let added = gathered.add(count as usize, timestamp, records);
                let added = added.and_then(|()| gathered.add_metadata(count as usize, metadata, cursor));
                added
                    .with_context(|| format!("the batch at {partition}, offset {start} is damaged"))
                    .or_code(Code::Damaged)?;
                let (records, bytes) = gathered.size();
                if next >= range.end.0 || records >= BATCH_ROWS || bytes >= READ_BYTES {
                    break;
                }
            }
            Ok(gathered.map(|gathered| gathered.finish(partition).range(range.start, range.end)))
        };
        self.database.read(work).await
    }
}
