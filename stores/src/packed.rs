//! Compressed bytes that are verified when they are read.

use brackish_error::{Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

/// An XXH3 checksum of the rest, then the length, then an LZ4 block.
pub fn pack(bytes: &[u8]) -> Vec<u8> {
    let compressed = lz4_flex::compress_prepend_size(bytes);
    [&xxh3_64(&compressed).to_le_bytes()[..], &compressed].concat()
}

pub fn unpack(packed: &[u8]) -> Result<Vec<u8>> {
    let (checksum, compressed) = packed.split_first_chunk().unwrap_or((&[0; 8], &[]));
    ensure!(u64::from_le_bytes(*checksum) == xxh3_64(compressed), Damaged, "its checksum does not match");
    Ok(lz4_flex::decompress_size_prepended(compressed)?)
}
