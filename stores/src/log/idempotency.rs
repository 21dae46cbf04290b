//! What a log remembers of an append, so that trying it again adds nothing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use brackish_error::{Code, Context, OrCode, Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{Appended, Topic};

pub struct WriteKey {
    /// The client's choice, and who the client is.
    key: String,
    pub(super) digest: u64,
}

impl WriteKey {
    pub fn new(key: String, body: &[u8]) -> Self {
        Self { key, digest: xxh3_64(body) }
    }

    /// A short name that no other topic shares.
    pub(super) fn within(&self, topic: &Topic) -> String {
        format!("{:032x}", xxh3_128(format!("{} {}", topic.id, self.key).as_bytes()))
    }
}

pub enum Once {
    Written(Appended),
    /// An earlier try went in, at these offsets.
    Repeated(Appended),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    pub digest: u64,
    pub ends: Appended,
}

impl Note {
    /// With 256 partitions, this fits the 4 KiB that Kafka keeps with an offset.
    pub fn encode(&self) -> Result<String> {
        Ok(BASE64_STANDARD.encode(postcard::to_stdvec(self)?))
    }

    pub fn decode(text: &str) -> Result<Self> {
        let bytes = BASE64_STANDARD.decode(text).ok();
        bytes
            .and_then(|bytes| postcard::from_bytes(&bytes).ok())
            .context("the note of an earlier write is damaged")
            .or_code(Code::Damaged)
    }

    pub fn repeated_by(self, key: &WriteKey) -> Result<Once> {
        ensure!(
            self.digest == key.digest,
            Failed,
            "this Idempotency-Key was used for another body; nothing was written"
        );
        Ok(Once::Repeated(self.ends))
    }
}
