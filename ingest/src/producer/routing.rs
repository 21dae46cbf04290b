//! Choosing each record's partition. The copies of an event should meet in one, and so should the records of one key.

use std::sync::atomic::Ordering;

use arrow::array::ArrayRef;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use brackish_compute::StreamPlan;
use brackish_error::Result;
use brackish_schemas::decode::Decoded;
use brackish_schemas::{ColumnType, Records, Stream, partition_hashes};
use serde_json::Value;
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
        let key: Vec<_> = self.stream.definition.routing_key().iter().map(|column| &decoded.columns[*column]).collect();
        let mut rows = vec![Vec::new(); self.partitions];
        let hashes = if !self.is_kafka || key.is_empty() {
            partition_hashes(&key)?
        } else if records.metadata.is_some() {
            // Copied records keep their own keys, and go where the stream's key would have taken them.
            key_texts(&self.stream.definition, &key)?.iter().map(|text| kafka_hash(text.as_bytes())).collect()
        } else {
            rows[0] = (0..records.len()).collect();
            return Ok(Routes { rows, keys: key_texts(&self.stream.definition, &key)? });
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

/// A record's key is the values of the stream's key as text, joined by commas, so that other producers can do the same.
/// A primary key of several columns is a JSON object: compaction would take `a,b` and `c` for `a` and `b,c`.
fn key_texts(stream: &Stream, key: &[&ArrayRef]) -> Result<Vec<String>> {
    let columns = key
        .iter()
        .map(|column| ArrayFormatter::try_new(column, &FormatOptions::new()))
        .collect::<Result<Vec<_>, _>>()?;
    let values = |row| columns.iter().map(move |column| column.value(row).to_string());
    let member = |(column, value): (&usize, String)| {
        let is_integer = matches!(stream.columns[*column].kind, ColumnType::Int | ColumnType::BigInt);
        let number = value.parse::<i64>().ok().filter(|_| is_integer);
        (stream.key_field(*column).to_owned(), number.map_or_else(|| value.into(), Value::from))
    };
    let text = |row| match stream.primary_key.as_ref().filter(|_| key.len() > 1) {
        Some(key) => Value::Object(key.columns.iter().zip(values(row)).map(member).collect()).to_string(),
        None => values(row).collect::<Vec<_>>().join(","),
    };
    Ok((0..key[0].len()).map(text).collect())
}
