//! Kafka's messages as a batch of records.

use std::ops::Range;

use arrow::array::BinaryBuilder;
use brackish_runtime::BATCH_ROWS;
use brackish_schemas::{Encoding, MetadataBuilder, Offset, Partition, Records};

use super::ENCODING_HEADER;
use super::native::Message;

const READ_BYTES: usize = 4 << 20;
/// The last millisecond of the year 9999. Producers can give a record any timestamp.
const MAX_MILLIS: i64 = 253_402_300_799_999;

pub struct Gathered {
    /// How many records there may come to be.
    most: usize,
    offsets: Vec<i64>,
    timestamps: Vec<i64>,
    encodings: Vec<Encoding>,
    values: BinaryBuilder,
    metadata: MetadataBuilder,
    bytes: usize,
}

impl Gathered {
    pub fn new(range: &Range<Offset>) -> Self {
        let most = BATCH_ROWS.min((range.end.0 - range.start.0) as usize);
        Self {
            most,
            offsets: Vec::with_capacity(most),
            timestamps: Vec::with_capacity(most),
            encodings: Vec::with_capacity(most),
            values: BinaryBuilder::with_capacity(0, 0),
            metadata: MetadataBuilder::default(),
            bytes: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.offsets.len() >= BATCH_ROWS || self.bytes + self.metadata.bytes >= READ_BYTES
    }

    pub fn add(&mut self, message: &Message) {
        let value = message.value();
        let mut encoding = Encoding::Declared;
        let length = value.map_or(0, <[u8]>::len);
        if self.offsets.is_empty() {
            // The others are likely to be about as long, and growing would copy them all.
            self.values = BinaryBuilder::with_capacity(self.most, READ_BYTES.min(self.most * (length + length / 8)));
        }
        self.metadata.set_key(self.offsets.len(), message.key());
        if let Some(headers) = message.headers() {
            let named = headers.map(|(name, value)| (String::from_utf8_lossy(name), value)).inspect(|(name, value)| {
                let said = value.filter(|_| name == ENCODING_HEADER).and_then(|said| std::str::from_utf8(said).ok());
                encoding = said.and_then(Encoding::from_name).unwrap_or(encoding);
            });
            self.metadata.set_headers(self.offsets.len(), named);
        }
        self.offsets.push(message.offset());
        self.timestamps.push(message.millis().clamp(0, MAX_MILLIS) * 1_000);
        self.encodings.push(encoding);
        self.values.append_option(value);
        self.bytes += length;
    }

    pub fn finish(mut self, partition: Partition, range: Range<Offset>) -> Records {
        let metadata = self.metadata.finish(self.offsets.len());
        Records {
            partition,
            start: range.start,
            end: range.end,
            offsets: self.offsets.into(),
            timestamps: self.timestamps.into(),
            encodings: self.encodings,
            values: self.values.finish(),
            metadata,
        }
    }
}
