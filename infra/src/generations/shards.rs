//! A state that is too large to hold, as small Parquet files in the order of their keys' hashes.
//!
//! A file is small enough to be read whole and checked against its checksum for a single lookup.

use std::sync::Arc;

use anyhow::Result;
use arrow::datatypes::SchemaRef;
use brackish_compute::{BatchSource, Fold, HASH_COLUMN, Hashed, Hashes, Overlay};
use brackish_schemas::bytes_in_memory;
use futures::{StreamExt, stream};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde::{Deserialize, Serialize};

use crate::storage::{FileRef, Storage};
use crate::{blocking, cores, parquet_file};

/// About what one takes in memory.
pub const SHARD_BYTES: usize = 512 << 10;
/// How many files one call has under way.
const AT_ONCE: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shard {
    /// From that of its first row to that of its last.
    pub hashes: Hashes,
    pub rows: u64,
    pub decoded_bytes: u64,
    pub file: FileRef,
}

impl Shard {
    /// Writes rows as shards of about `bytes`, each under a new `path`.
    pub async fn write(storage: &Storage, rows: &Hashed, bytes: usize, path: impl Fn() -> String) -> Result<Vec<Self>> {
        // A slice of a list would count all the list's items.
        let (mut shards, all_bytes, all_rows) =
            (Vec::new(), bytes_in_memory(&rows.rows) as u64, rows.rows.num_rows() as u64);
        for pieces in rows.pieces(bytes).chunks(AT_ONCE) {
            let encoded = pieces.to_vec();
            let contents = blocking(move || encoded.iter().map(encode).collect::<Result<Vec<_>>>()).await?;
            let files = storage.stage_all(contents.into_iter().map(|content| (path(), content)).collect()).await?;
            for (piece, file) in pieces.iter().zip(files) {
                let rows = piece.rows.num_rows() as u64;
                let decoded_bytes = all_bytes * rows / all_rows;
                shards.extend(piece.span().map(|hashes| Self { hashes, rows, decoded_bytes, file }));
            }
        }
        Ok(shards)
    }

    /// Of shards in their order, those that may have hashes in `range`.
    pub fn near<'a>(shards: &'a [Self], range: &Hashes) -> &'a [Self] {
        let shards = &shards[shards.partition_point(|shard| shard.hashes.end() < range.start())..];
        &shards[..shards.partition_point(|shard| shard.hashes.start() <= range.end())]
    }

    pub async fn read(&self, storage: &Storage, schema: &SchemaRef, range: &Hashes) -> Result<Hashed> {
        let (content, schema, range) = (storage.read(&self.file).await?, Arc::clone(schema), range.clone());
        blocking(move || Hashed::from_stored(parquet_file::decode(content, None)?, &schema, &range)).await
    }
}

fn encode(rows: &Hashed) -> Result<Vec<u8>> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::LZ4_RAW)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_column_encoding(HASH_COLUMN.into(), Encoding::DELTA_BINARY_PACKED);
    parquet_file::encode_with(&rows.to_stored()?, properties.build())
}

/// A fold's result within `wanted`, in as many parts as there are cores. A group that only the links have is merged
/// with the shard before it.
pub(crate) fn merged(
    storage: &Storage,
    fold: &Arc<Fold>,
    shards: &Arc<Vec<Shard>>,
    wanted: &Hashes,
    overlay: Overlay,
) -> Vec<BatchSource> {
    let owner = |hash: &u64| shards.partition_point(|shard| shard.hashes.start() <= hash).saturating_sub(1);
    let (owners, overlay) = (owner(wanted.start())..owner(wanted.end()) + 1, Arc::new(overlay));
    let merge = {
        let (storage, fold, shards, wanted) = (storage.clone(), Arc::clone(fold), Arc::clone(shards), wanted.clone());
        let owners = owners.clone();
        move |index: usize| {
            let first = if index == owners.start { *wanted.start() } else { *shards[index].hashes.start() };
            let last = if index + 1 == owners.end { *wanted.end() } else { shards[index + 1].hashes.start() - 1 };
            let (storage, schema, overlay) = (storage.clone(), Arc::clone(fold.state()), Arc::clone(&overlay));
            let shard = shards[index].clone();
            async move {
                let at_cut = shard.read(&storage, &schema, &(first..=last)).await?;
                blocking(move || overlay.merged(&(first..=last), &at_cut.rows)).await
            }
        }
    };
    let parts = cores().min(owners.len());
    let part = |first: usize| -> BatchSource {
        let (merge, own) = (merge.clone(), owners.clone().skip(first).step_by(parts));
        Arc::new(move || stream::iter(own.clone()).map(merge.clone()).buffered(AT_ONCE / 2).boxed())
    };
    (0..parts).map(part).collect()
}
