//! Choosing each record's partition. The copies of an event should meet in one, and so should the records of one key.

use std::sync::atomic::Ordering;

use arrow::array::ArrayRef;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use brackish_compute::StreamPlan;
use brackish_error::Result;
use brackish_schemas::decode::Decoded;
use brackish_schemas::{Records, partition_hashes};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub struct Router<'a> {
    pub stream: &'a StreamPlan,
    pub partitions: usize,
    pub is_kafka: bool,
    /// Records that nothing else places go round the partitions, a chunk at a time.
    pub turn: usize,
}

pub struct Routes {
    /// For each partition.
    pub rows: Vec<Vec<usize>>,
    /// If there are any, all rows are together, and Kafka's client is to divide them by these.
    pub keys: Vec<String>,
}

impl Router<'_> {
    pub fn route(&self, records: &Records, decoded: &Decoded) -> Result<Routes> {
        let key: Vec<_> = self.stream.definition.dedup_key.iter().map(|column| &decoded.columns[*column]).collect();
        let mut rows = vec![Vec::new(); self.partitions];
        let hashes = if !self.is_kafka || key.is_empty() {
            partition_hashes(&key)?
        } else if records.metadata.is_some() {
            // Copied records keep their own keys, and go where the dedup key would have taken them.
            key_texts(&key)?.iter().map(|text| kafka_hash(text.as_bytes())).collect()
        } else {
            rows[0] = (0..records.len()).collect();
            return Ok(Routes { rows, keys: key_texts(&key)? });
        };
        // The learners of a model are averaged, which works only if each sees some of what is new. Taking turns row by
        // row would give each partition one of the things that a poller reports in turn.
        let spreads = self.stream.has_models.load(Ordering::Relaxed);
        let turn = self.turn as u64;
        for row in 0..records.len() {
            let choice = match (hashes.get(row), records.key(row)) {
                (Some(hash), own) if own.is_none() || !decoded.bad.contains_key(&row) => *hash,
                (_, Some(own)) => kafka_hash(own),
                _ if spreads => xxh3_64_with_seed(&row.to_le_bytes(), turn),
                _ => turn,
            };
            rows[(choice % self.partitions as u64) as usize].push(row);
        }
        Ok(Routes { rows, keys: Vec::new() })
    }
}

/// What Kafka's Java client, and ours by default, divide keys by.
fn kafka_hash(key: &[u8]) -> u64 {
    (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff).into()
}

/// A record's key is the values of the dedup key as text, joined by commas, so that other producers can do the same.
fn key_texts(key: &[&ArrayRef]) -> Result<Vec<String>> {
    let columns = key
        .iter()
        .map(|column| ArrayFormatter::try_new(column, &FormatOptions::new()))
        .collect::<Result<Vec<_>, _>>()?;
    let text = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join(",");
    Ok((0..key[0].len()).map(text).collect())
}
