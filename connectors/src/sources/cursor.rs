//! A source's cursor, which travels in a header of the last record of each write.
//!
//! It is therefore exactly as durable as the records: if the log is lost, the source goes on from what the archive has.
//! The catalog holds a checkpoint, so that finding the latest cursor takes a short read. When records expire, the stream's
//! seal keeps their latest cursor, which it tells by the first three fields.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use brackish_error::{Result, ensure};
use brackish_runtime::now;
use brackish_schemas::CURSOR_HEADER;
use brackish_schemas::{Offsets, Source, Stream};
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::{Feed, Register, Stores};
use serde::{Deserialize, Serialize};

use super::change;
use crate::connector::Connector;
use crate::state;

const FORMAT: u8 = 2;
const CHECKPOINT_EVERY: Duration = Duration::from_secs(10);
const TRANSACTION_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Cursor {
    format: u8,
    /// Random, since a topic may hold the cursors of another project.
    source_id: String,
    /// How many records the source has written, so the greatest is the latest.
    records: u64,
    subject: String,
    state: Option<Vec<u8>>,
    /// It has heeded the changes of the source's definition up to this one.
    revision: RevisionNumber,
}

impl Cursor {
    /// Format 1 ends before the revision, which the added byte makes 0. Bytes after a whole cursor are ignored.
    fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(postcard::from_bytes(&[bytes, &[0]].concat())?)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Checkpoint {
    stream: String,
    /// Any later cursor is at or past these offsets.
    offsets: Offsets,
    cursor: String,
}

pub struct Cursors {
    register: Register<Checkpoint>,
    cursor: Cursor,
    written: Offsets,
    /// Those of the checkpoint in the catalog.
    saved: Offsets,
    last_checkpoint: Instant,
    /// It is saved once the archive has all that it covers. With its cursor's state.
    pending: Option<(Checkpoint, Option<Vec<u8>>)>,
    /// That of the last pending checkpoint.
    offered: Option<Vec<u8>>,
}

impl Cursors {
    /// The caller has claimed the source, so no other write of it can follow.
    pub async fn recover(connector: &Connector, feed: &Arc<Feed>, source: &Source, subject: String) -> Result<Self> {
        let mut register = state::position(&connector.node.stores.storage, "sources", &connector.name);
        let ends = feed.ends_covering(now(), TRANSACTION_WAIT).await?.offsets;
        let (mut cursor, from) = match load(&mut register, &feed.stream).await? {
            Some(stored) => (latest(feed, &stored, &ends).await?, stored.offsets),
            None => {
                let cursor =
                    Cursor { format: FORMAT, source_id: brackish_stores::storage::nonce(), ..Cursor::default() };
                register.save(&checkpoint(feed, &cursor, ends.clone())?).await?;
                (cursor, ends.clone())
            }
        };
        if cursor.subject != subject
            || (cursor.state.is_some() && change::was_restarted(connector, source, cursor.revision).await?)
        {
            cursor.state = None;
        }
        cursor.subject = subject;
        cursor.format = FORMAT;
        cursor.revision = cursor.revision.max(connector.revision);
        Ok(Self {
            register,
            cursor,
            written: ends,
            saved: from,
            last_checkpoint: Instant::now(),
            pending: None,
            offered: None,
        })
    }

    /// Whether the source `name` has got anywhere in `subject`. This changes nothing, and disturbs no running source.
    pub async fn has_position(stores: &Stores, stream: &Stream, name: &str, subject: &str) -> Result<bool> {
        let Some(stored) = load(&mut state::position(&stores.storage, "sources", name), &stream.name).await? else {
            return Ok(false);
        };
        let feed = stores.feed(stream)?;
        let cursor = latest(&feed, &stored, &feed.ends_covering(now(), TRANSACTION_WAIT).await?.offsets).await?;
        Ok(cursor.subject == subject && cursor.state.is_some())
    }

    pub fn state(&self) -> Option<&[u8]> {
        self.cursor.state.as_deref()
    }

    pub fn records(&self) -> u64 {
        self.cursor.records
    }

    /// Returns the header for these records. If they are not written, this must be dropped.
    pub fn advance(&mut self, state: Option<Vec<u8>>, records: u64) -> Result<Vec<u8>> {
        self.cursor.state = state.or(self.cursor.state.take());
        self.cursor.records += records;
        Ok(postcard::to_stdvec(&self.cursor)?)
    }

    pub fn written(&mut self, ends: &Offsets) {
        self.written.advance_all(ends);
    }

    /// Keeps a state that no record carries. Where a source starts, as at the end of a topic, cannot be found again.
    pub async fn save_start(&mut self, feed: &Feed) -> Result<()> {
        self.pending = None;
        self.register.save(&checkpoint(feed, &self.cursor, self.saved.clone())?).await
    }

    /// Returns the state of a checkpoint that it has saved. With `saves_idle`, a new state needs no records to be saved.
    pub async fn checkpoint(&mut self, feed: &Feed, saves_idle: bool) -> Result<Option<Vec<u8>>> {
        if self.last_checkpoint.elapsed() < CHECKPOINT_EVERY {
            return Ok(None);
        }
        self.last_checkpoint = Instant::now();
        let archived = feed.archive.contents().await?;
        let mut saved_state = None;
        if let Some((pending, state)) = self.pending.take_if(|(pending, _)| archived.position.covers(&pending.offsets))
        {
            self.register.save(&pending).await?;
            self.saved = pending.offsets;
            saved_state = state;
        }
        self.written.advance_all(&archived.position);
        let has_moved = !self.saved.covers(&self.written) || (saves_idle && self.offered != self.cursor.state);
        if self.pending.is_none() && has_moved {
            self.offered = self.cursor.state.clone();
            self.pending = Some((checkpoint(feed, &self.cursor, self.written.clone())?, self.offered.clone()));
        }
        Ok(saved_state)
    }
}

async fn load(register: &mut Register<Checkpoint>, stream: &str) -> Result<Option<Checkpoint>> {
    Ok(register.read().await?.filter(|stored| stored.stream == stream))
}

async fn latest(feed: &Arc<Feed>, stored: &Checkpoint, ends: &Offsets) -> Result<Cursor> {
    let mut cursor = Cursor::decode(&BASE64_STANDARD.decode(&stored.cursor)?)?;
    let seal = feed.seals.latest().await?.1;
    if let Some(expired) = seal.cursors.get(&cursor.source_id) {
        let expired = Cursor::decode(&BASE64_STANDARD.decode(expired)?)?;
        cursor = if expired.records > cursor.records { expired } else { cursor };
    }
    for (partition, end) in ends.iter() {
        let mut reader = feed.reader(partition, stored.offsets.get(partition).max(seal.floor.get(partition)));
        while let Some(records) = reader.next(end).await? {
            for found in records.headers(CURSOR_HEADER).filter_map(|bytes| Cursor::decode(bytes).ok()) {
                if found.source_id == cursor.source_id && found.records > cursor.records {
                    cursor = found;
                }
            }
        }
    }
    ensure!(cursor.format <= FORMAT, NewerFormat, "its cursor has format {}; upgrade Brackish", cursor.format);
    Ok(cursor)
}

fn checkpoint(feed: &Feed, cursor: &Cursor, offsets: Offsets) -> Result<Checkpoint> {
    Ok(Checkpoint {
        stream: feed.stream.clone(),
        offsets,
        cursor: BASE64_STANDARD.encode(postcard::to_stdvec(cursor)?),
    })
}
