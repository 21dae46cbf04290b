//! The log: topics of partitions, in SQLite or in Kafka.

pub mod batch;
mod embedded;
mod idempotency;
pub mod kafka;
mod landmark;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use brackish_error::Result;
use brackish_schemas::{Offset, Partition, Records, StartFrom, Time};

pub use embedded::EmbeddedLog;
pub use idempotency::{Once, WriteKey};
pub use landmark::Landmark;

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    /// Differs when a topic is made again under its old name, and between clusters.
    pub id: String,
    /// For each partition, the offset up to which it can be read.
    pub ends: Vec<Offset>,
    /// The same if every open transaction were over. It was asked for first.
    pub written: Vec<Offset>,
}

pub fn compaction_refusal(topic: &str) -> String {
    format!(
        "the topic `{topic}` is compacted, so a record that is replaced before it is archived is never seen. To accept \
         that, give the stream `allow_compacted = true`, and keep the topic's min.compaction.lag.ms longer than any \
         outage of the batch role"
    )
}

/// Records for one partition, each part packed by [`batch::encode`].
#[derive(Clone, Default)]
pub struct Batch {
    pub partition: i32,
    pub count: usize,
    pub values: Vec<u8>,
    /// The texts of the dedup key, or empty. Kafka takes them for the keys, and chooses the partition by them instead.
    pub keys: Vec<u8>,
    /// The keys, the headers and the tombstones of copied records, packed by [`batch::encode_metadata`], or empty.
    pub metadata: Vec<u8>,
    /// The value of the last record's [`brackish_schemas::CURSOR_HEADER`].
    pub cursor: Option<Vec<u8>>,
}

/// The offset after the last record in each partition that an append wrote to.
pub type Appended = Vec<(i32, Offset)>;

/// What one append holds.
pub struct Batches {
    pub bytes: u64,
    pub batches: Box<dyn Iterator<Item = Result<Batch>> + Send>,
}

#[async_trait]
pub trait Log: Send + Sync {
    /// An embedded log is Brackish's alone, and its timestamps rise.
    fn is_embedded(&self) -> bool;

    /// The space that it takes, if that is ours to know.
    fn bytes(&self) -> u64;

    /// Makes the topic if there is none, and gives it at least this many partitions.
    async fn ensure(&self, name: &str, partitions: u32) -> Result<()>;

    async fn describe(&self, name: &str) -> Result<Option<Topic>>;

    /// For each partition, the offset at which reading would start.
    async fn starts(&self, topic: &Topic, from: StartFrom) -> Result<Vec<Offset>>;

    /// A partition, and an offset in it, at which a transaction has been open since before `time`.
    async fn open_since(&self, topic: &Topic, time: Time) -> Result<Option<(i32, Offset)>>;

    /// Whether the log drops records that a later one with the same key replaces.
    async fn is_compacted(&self, topic: &Topic) -> Result<bool>;

    /// Appends all batches or none, durably.
    async fn append(&self, topic: &Topic, batches: Batches) -> Result<Appended>;

    /// The same, unless an append with this key has gone in. Fails if that had another digest.
    async fn append_once(&self, topic: &Topic, batches: Batches, key: &WriteKey) -> Result<Once>;

    /// Becomes the only writer under `name`. Once it returns, no append of an earlier one can go in.
    async fn claim(&self, topic: &Topic, name: &str) -> Result<Box<dyn Claim>>;

    fn cursor(&self, topic: &Topic, partition: Partition) -> Box<dyn Cursor>;

    /// Lets the log drop what lies before each partition's offset, and nothing else.
    async fn trim(&self, topic: &Topic, before: Vec<(i32, Offset)>) -> Result<()>;

    /// The same at once, and so that nothing of those records can be read back.
    async fn purge(&self, topic: &Topic, before: Vec<(i32, Offset)>) -> Result<()>;

    /// Joins the processes that divide a topic's partitions under this group's name.
    fn share(&self, group: &str, topic: &str) -> Result<Arc<dyn Share>>;
}

#[async_trait]
pub trait Claim: Send + Sync {
    /// As [`Log::append`], unless the name has been claimed again since.
    async fn append(&self, batches: Batches) -> Result<Appended>;
}

/// Reads one partition, and is quickest when each range starts where the last records ended.
#[async_trait]
pub trait Cursor: Send + Sync {
    /// The records of some first part of `range`, which must be within the partition's end. `None` if the log no
    /// longer has its start.
    async fn read(&mut self, range: Range<Offset>) -> Result<Option<Records>>;
}

/// The partitions that this process should work on now. It only saves work: two workers on one partition do no harm.
pub trait Share: Send + Sync {
    /// `None` for all.
    fn partitions(&self) -> Result<Option<BTreeSet<i32>>>;
}
