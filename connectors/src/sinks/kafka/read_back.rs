//! What a sink learns from its topic when it starts.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use arrow::array::Array;
use brackish_error::{Context, Result, ensure};
use brackish_schemas::{Offset, Offsets, Partition, Records, StartFrom};
use brackish_stores::log::kafka::KafkaLog;
use brackish_stores::log::{Log, Topic};
use xxhash_rust::xxh3::xxh3_64;

use crate::sinks::owner::{Owner, refusal};

/// On each record of a sink that follows a view: the sink's id.
pub const OWNER_HEADER: &str = "brackish.sink";
/// On the last record of each delivery of events: the writer, a space, and the note of its position.
pub const POSITION_HEADER: &str = "brackish.position";

const TRANSACTION_WAIT: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A topic with more keys of others is refused without reading on to see whether they were all deleted.
const MAX_FOREIGN_KEYS: usize = 100_000;

/// The hash of the last value under each key, unless that record must be written again.
pub type Held = HashMap<Vec<u8>, Option<u64>>;

pub fn offsets(ends: impl IntoIterator<Item = (i32, Offset)>) -> Offsets {
    ends.into_iter().map(|(index, end)| (Partition { epoch: 0, index }, end)).collect()
}

pub async fn describe(log: &KafkaLog, name: &str) -> Result<Topic> {
    log.describe(name).await?.with_context(|| format!("the topic `{name}` is gone"))
}

/// The topic once all that it has now can be read. Another producer's open transaction hides what came after it.
pub async fn once_readable(log: &KafkaLog, mut topic: Topic) -> Result<Topic> {
    let written = offsets((0..).zip(topic.written.clone()));
    let started = Instant::now();
    while !offsets((0..).zip(topic.ends.clone())).covers(&written) {
        ensure!(started.elapsed() < TRANSACTION_WAIT, Transient, "a transaction on `{}` is still open", topic.name);
        tokio::time::sleep(LOOK_EVERY).await;
        topic = describe(log, &topic.name).await?;
    }
    Ok(topic)
}

/// Reads the committed records that the topic still has from `from` on.
async fn read(
    log: &KafkaLog,
    topic: &Topic,
    from: &Offsets,
    mut take: impl FnMut(&Records) -> Result<()>,
) -> Result<()> {
    let starts = log.starts(topic, StartFrom::Earliest).await?;
    for (index, (start, end)) in (0..).zip(starts.into_iter().zip(topic.ends.clone())) {
        let partition = Partition { epoch: 0, index };
        let mut cursor = log.cursor(topic, partition);
        let mut next = start.max(from.get(partition));
        while next < end {
            let records = cursor.read(next..end).await?.context("the topic dropped records while it was read")?;
            take(&records)?;
            next = records.end;
        }
    }
    Ok(())
}

/// Hands over the note of each delivery that `writer` committed from `from` on, in no order.
pub async fn notes(
    log: &KafkaLog,
    topic: &Topic,
    from: &Offsets,
    writer: &str,
    mut take: impl FnMut(&str),
) -> Result<()> {
    let prefix = format!("{writer} ");
    let take_notes = |records: &Records| {
        let texts = records.headers(POSITION_HEADER).filter_map(|header| std::str::from_utf8(header).ok());
        texts.filter_map(|text| text.strip_prefix(&prefix)).for_each(&mut take);
        Ok(())
    };
    read(log, topic, from, take_notes).await
}

/// The rows of a view that the topic has. Fails if it has any that are not `owner`'s.
pub async fn rows(log: &KafkaLog, topic: Topic, owner: &Owner) -> Result<Held> {
    let topic = once_readable(log, topic).await?;
    let mut held = Held::new();
    let mut foreign = HashSet::new();
    let take_rows = |records: &Records| {
        for row in 0..records.len() {
            let Some(key) = records.key(row) else {
                ensure!(owner.inherits, refusal("topic", &topic.name));
                continue;
            };
            held.remove(key);
            foreign.remove(key);
            if records.values.is_null(row) {
                continue;
            }
            let offset = records.place(row).offset;
            let record = records.range(offset, Offset(offset.0 + 1));
            let mark = record.headers(OWNER_HEADER).next();
            if mark == Some(owner.id.as_bytes()) {
                held.insert(key.to_vec(), Some(xxh3_64(records.values.value(row))));
            } else if mark.is_none() && owner.inherits {
                held.insert(key.to_vec(), None);
            } else {
                foreign.insert(key.to_vec());
            }
        }
        ensure!(foreign.len() <= MAX_FOREIGN_KEYS, refusal("topic", &topic.name));
        Ok(())
    };
    read(log, &topic, &Offsets::default(), take_rows).await?;
    ensure!(foreign.is_empty(), refusal("topic", &topic.name));
    Ok(held)
}
