//! Writing one poll's records. One that is too large for the log is set aside, so that it does not stop those after it.

use std::sync::Arc;

use arrow::array::BinaryBuilder;
use brackish_error::{Code, Result};
use brackish_ingest::Spool;
use brackish_node::Node;
use brackish_runtime::{BATCH_ROWS, blocking, now};
use brackish_schemas::{Encoding, MAX_RECORD_BYTES, MetadataBuilder, Position, Records};
use brackish_stores::log::Claim;

/// How much of a record that is too large is kept, to know it by.
const KEPT_BYTES: usize = 4 << 10;
/// A log that refuses a record of this size is set up wrongly, and the record is not to blame.
const ALWAYS_FITS: usize = 64 << 10;

/// A record that is yet to be written.
pub struct Message {
    /// `None` for a tombstone.
    pub value: Option<Vec<u8>>,
    pub encoding: Encoding,
    pub key: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Message {
    pub fn all_json(values: impl IntoIterator<Item = Vec<u8>>) -> Vec<Self> {
        let message = |value| Self { value: Some(value), encoding: Encoding::Json, key: None, headers: Vec::new() };
        values.into_iter().map(message).collect()
    }

    fn bytes(&self) -> usize {
        let headers = self.headers.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, Vec::len));
        self.value.iter().chain(&self.key).map(Vec::len).chain(headers).sum()
    }

    /// Of its value. It ends between characters, so that text stays text.
    pub fn start(&self, bytes: usize) -> &[u8] {
        let value = self.value.as_deref().unwrap_or_default();
        let start = &value[..bytes.min(value.len())];
        match std::str::from_utf8(start) {
            Err(error) if error.error_len().is_none() => &start[..error.valid_up_to()],
            _ => start,
        }
    }
}

pub struct Write<'a> {
    node: &'a Node,
    stream: &'a str,
    records: Vec<Message>,
    /// Longer records are set aside.
    limit: usize,
}

impl<'a> Write<'a> {
    pub fn new(node: &'a Node, stream: &'a str, records: Vec<Message>) -> Self {
        Self { node, stream, records, limit: MAX_RECORD_BYTES }
    }

    /// `claimed` has the source's claim, and the cursor that follows the records. Returns `None` if the log refused a
    /// record as too large and wrote nothing. The next try then sets one more aside.
    pub async fn attempt(&mut self, claimed: Option<(&dyn Claim, &[u8])>) -> Result<Option<Position>> {
        let stream = self.stream;
        let limit = self.limit;
        let spool = spool(self.node, stream, &self.records, limit).await?;
        let written = match claimed {
            Some((claim, cursor)) => spool.commit_claimed(claim, cursor.to_vec()).await,
            None => spool.commit().await,
        };
        let sizes = self.records.iter().map(Message::bytes);
        match written {
            // The log does not say which record it means. The largest is the likeliest.
            Err(error) if error.is(Code::RecordLimit) => {
                self.limit = sizes.filter(|size| (ALWAYS_FITS + 1..=limit).contains(size)).max().ok_or(error)? - 1;
                Ok(None)
            }
            Err(error) => Err(error),
            Ok(receipt) => {
                for size in sizes.filter(|size| *size > limit) {
                    tracing::warn!("a record of {size} bytes or more is too large for `{stream}`, and is set aside");
                }
                Ok(Some(receipt.position))
            }
        }
    }
}

/// Those that are longer than `limit` keep only the start of their value.
fn as_records(messages: &[Message], limit: usize) -> Records {
    let mut values = BinaryBuilder::new();
    let mut encodings = Vec::new();
    let mut metadata = MetadataBuilder::default();
    for (row, message) in messages.iter().enumerate() {
        if message.bytes() > limit {
            values.append_value(message.start(KEPT_BYTES));
            encodings.push(Encoding::TooLarge);
        } else {
            values.append_option(message.value.as_ref());
            encodings.push(message.encoding);
            metadata.set_key(row, message.key.as_deref());
            metadata.set_headers(row, message.headers.iter().map(|(name, value)| (name, value.as_deref())));
        }
    }
    Records::unplaced(values.finish(), encodings, metadata.finish(messages.len()), now())
}

async fn spool(node: &Node, stream: &str, records: &[Message], limit: usize) -> Result<Spool> {
    let program = node.programs.current().await?;
    let stream = program.stream(stream)?;
    let feed = node.stores.feed(&stream.definition)?;
    let mut spool = Spool::new(stream, Arc::clone(&feed), &node.stores.scratch, true).await?;
    for messages in records.chunks(BATCH_ROWS) {
        // The topic that they are copied from may still have the records of an erased subject.
        let batch = feed.without_subjects(as_records(messages, limit)).await?;
        spool = blocking(move || spool.add(&batch).map(|()| spool)).await?;
    }
    Ok(spool)
}
