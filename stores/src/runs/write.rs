//! Writing runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use brackish_compute::Hashed;
use brackish_error::{Context, Result};
use brackish_runtime::blocking;

use super::{Block, Content, Run, SHARD_BYTES, Shard};
use crate::packed;
use crate::storage::Storage;

const BLOCKS_IN_SHARD: usize = 32;
/// How many files one call has under way.
const AT_ONCE: usize = 8;

/// How many more bytes some writers may hold in memory together.
#[derive(Clone)]
pub struct Room(Arc<AtomicU64>);

impl Room {
    pub fn new(bytes: u64) -> Self {
        Self(Arc::new(bytes.into()))
    }

    fn take(&self, bytes: u64) -> bool {
        self.0.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes)).is_ok()
    }
}

#[derive(Clone)]
pub struct RunWriter {
    storage: Storage,
    path: Arc<dyn Fn() -> String + Send + Sync>,
    shard_bytes: usize,
    room: Option<Room>,
}

impl RunWriter {
    /// `path` makes a new one each time. `memory` is the most that one state may take.
    pub fn new(storage: &Storage, memory: u64, path: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self {
            storage: storage.clone(),
            path: Arc::new(path),
            shard_bytes: SHARD_BYTES.min(memory as usize / 4),
            room: None,
        }
    }

    /// For runs that no other process reads. It writes no file while there is room, and none that would be very small.
    pub fn holding(self, room: Room) -> Self {
        Self { room: Some(room), ..self }
    }

    pub async fn write(&self, rows: &Hashed) -> Result<Run> {
        let bytes = rows.bytes();
        if self.room.as_ref().is_some_and(|room| room.take(bytes as u64) || bytes < self.shard_bytes) {
            return Ok(Run::held(rows));
        }
        let mut shards = Vec::new();
        for pieces in rows.pieces(self.shard_bytes).chunks(AT_ONCE) {
            let own = pieces.to_vec();
            let block_bytes = self.shard_bytes / BLOCKS_IN_SHARD;
            let encoded =
                blocking(move || own.iter().map(|piece| encode(piece, block_bytes)).collect::<Result<Vec<_>>>());
            let (contents, blocks): (Vec<_>, Vec<_>) = encoded.await?.into_iter().unzip();
            let files = self.storage.stage_all(contents.into_iter().map(|content| ((self.path)(), content)).collect());
            for ((piece, file), blocks) in pieces.iter().zip(files.await?).zip(blocks) {
                let held = Shard::held(piece.clone()).context("a piece has no rows")?;
                shards.push(Shard { content: Content::File(file, blocks.into()), ..held });
            }
        }
        Ok(shards.into_iter().collect())
    }
}

fn encode(rows: &Hashed, block_bytes: usize) -> Result<(Vec<u8>, Vec<Block>)> {
    let mut content = Vec::new();
    let mut blocks = Vec::new();
    for piece in rows.pieces(block_bytes) {
        content.extend(packed::pack(&piece.encode()?));
        let last_hash = *piece.span().context("a piece has no rows")?.end();
        blocks.push(Block { last_hash, end: content.len() as u64, bytes: piece.bytes() as u64 });
    }
    Ok((content, blocks))
}
