//! A state that is too large to hold, as small Parquet files in the order of their keys' hashes.
//!
//! A file is small enough to be read whole and checked against its checksum for a single lookup.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use brackish_compute::{HASH_COLUMN, Hashed, Hashes};
use brackish_error::Result;
use brackish_runtime::blocking;
use brackish_schemas::bytes_in_memory;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde::{Deserialize, Serialize};

use crate::parquet_file;
use crate::storage::{FileRef, Storage};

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
        let mut shards = Vec::new();
        let all_bytes = bytes_in_memory(&rows.rows) as u64;
        let all_rows = rows.rows.num_rows() as u64;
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
        let content = storage.read(&self.file).await?;
        let schema = Arc::clone(schema);
        let range = range.clone();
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
