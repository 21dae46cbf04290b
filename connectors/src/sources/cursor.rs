//! A source's cursor, which travels in a header of the last record of each write.
//!
//! It is therefore exactly as durable as the records: if the log is lost, the source goes on from what the archive has.
//! The catalog holds a checkpoint, so that finding the latest cursor takes a short read.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use brackish_infra::connectors::Journal;
use brackish_infra::log::CURSOR_HEADER;
use brackish_infra::{Feed, Stores, now};
use brackish_schemas::Offsets;
use serde::{Deserialize, Serialize};

const FORMAT: u8 = 1;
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
}

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    stream: String,
    /// Any later cursor is at or past these offsets.
    offsets: Offsets,
    cursor: String,
}

pub struct Cursors {
    journal: Journal,
    cursor: Cursor,
    written: Offsets,
    saved: (Offsets, Instant),
    /// It is saved once the archive has all that it covers.
    pending: Option<Checkpoint>,
}

impl Cursors {
    /// The caller has claimed the source, so no other write of it can follow.
    pub async fn recover(stores: &Stores, feed: &Arc<Feed>, name: &str, subject: String) -> Result<Self> {
        let (mut journal, ends) =
            (stores.catalog.journal("sources", name), feed.settled(now(), TRANSACTION_WAIT).await?);
        let stored = journal.load::<Checkpoint>().await?.filter(|stored| stored.stream == feed.stream);
        let (mut cursor, from) = match stored {
            Some(stored) => (postcard::from_bytes(&BASE64_STANDARD.decode(stored.cursor)?)?, stored.offsets),
            None => {
                let cursor =
                    Cursor { format: FORMAT, source_id: brackish_infra::storage::nonce(), ..Cursor::default() };
                journal.save(&checkpoint(feed, &cursor, ends.offsets.clone())?).await?;
                (cursor, ends.offsets.clone())
            }
        };
        for (partition, end) in ends.offsets.iter() {
            let mut reader = feed.reader(partition, from.get(partition));
            while let Some(records) = reader.next(end).await? {
                for found in
                    records.headers(CURSOR_HEADER).filter_map(|bytes| postcard::from_bytes::<Cursor>(bytes).ok())
                {
                    if found.source_id == cursor.source_id && found.records > cursor.records {
                        cursor = found;
                    }
                }
            }
        }
        ensure!(cursor.format == FORMAT, "its cursor has format {}; upgrade Brackish", cursor.format);
        if cursor.subject != subject {
            (cursor.subject, cursor.state) = (subject, None);
        }
        Ok(Self { journal, cursor, written: ends.offsets, saved: (from, Instant::now()), pending: None })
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
        self.journal.save(&checkpoint(feed, &self.cursor, self.saved.0.clone())?).await
    }

    pub async fn checkpoint(&mut self, feed: &Feed) -> Result<()> {
        if self.saved.1.elapsed() < CHECKPOINT_EVERY {
            return Ok(());
        }
        self.saved.1 = Instant::now();
        let archived = feed.archive.contents().await?;
        if let Some(pending) = self.pending.take_if(|pending| archived.position.covers(&pending.offsets)) {
            self.journal.save(&pending).await?;
            self.saved.0 = pending.offsets;
        }
        self.written.advance_all(&archived.position);
        if self.pending.is_none() && !self.saved.0.covers(&self.written) {
            self.pending = Some(checkpoint(feed, &self.cursor, self.written.clone())?);
        }
        Ok(())
    }
}

fn checkpoint(feed: &Feed, cursor: &Cursor, offsets: Offsets) -> Result<Checkpoint> {
    Ok(Checkpoint {
        stream: feed.stream.clone(),
        offsets,
        cursor: BASE64_STANDARD.encode(postcard::to_stdvec(cursor)?),
    })
}
