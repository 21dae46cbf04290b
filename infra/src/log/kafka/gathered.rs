//! Kafka's messages as a batch of records.

use std::ops::Range;

use arrow::array::{ArrayBuilder, BinaryBuilder, ListBuilder, StringBuilder, StructBuilder};
use brackish_schemas::{Encoding, Envelopes, Offset, Partition, Records, header_field};

use super::ENCODING_HEADER;
use super::native::Message;
use crate::BATCH_ROWS;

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
    /// These two reach only as far as the last record that had one.
    keys: BinaryBuilder,
    headers: ListBuilder<StructBuilder>,
    bytes: usize,
}

impl Gathered {
    pub fn new(range: &Range<Offset>) -> Self {
        let (most, (item, fields)) = (BATCH_ROWS.min((range.end.0 - range.start.0) as usize), header_field());
        Self {
            most,
            offsets: Vec::with_capacity(most),
            timestamps: Vec::with_capacity(most),
            encodings: Vec::with_capacity(most),
            values: BinaryBuilder::with_capacity(0, 0),
            keys: BinaryBuilder::with_capacity(0, 0),
            headers: ListBuilder::with_capacity(StructBuilder::from_fields(fields, 0), 0).with_field(item),
            bytes: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.offsets.len() >= BATCH_ROWS || self.bytes >= READ_BYTES
    }

    pub fn add(&mut self, message: &Message) {
        let (value, mut encoding) = (message.value(), Encoding::Declared);
        let length = value.map_or(0, <[u8]>::len);
        if self.offsets.is_empty() {
            // The others are likely to be about as long, and growing would copy them all.
            self.values = BinaryBuilder::with_capacity(self.most, READ_BYTES.min(self.most * (length + length / 8)));
        }
        if let Some(key) = message.key() {
            self.pad_keys();
            self.keys.append_value(key);
            self.bytes += key.len();
        }
        if let Some(headers) = message.headers() {
            self.pad_headers();
            let pairs = self.headers.values();
            for (name, value) in headers {
                if name == ENCODING_HEADER.as_bytes() {
                    encoding =
                        value.and_then(|name| Encoding::from_name(std::str::from_utf8(name).ok()?)).unwrap_or(encoding);
                }
                let name = String::from_utf8_lossy(name);
                pairs.field_builder::<StringBuilder>(0).into_iter().for_each(|names| names.append_value(&name));
                pairs.field_builder::<BinaryBuilder>(1).into_iter().for_each(|values| values.append_option(value));
                pairs.append(true);
                self.bytes += name.len() + value.map_or(0, <[u8]>::len);
            }
            self.headers.append(true);
        }
        self.offsets.push(message.offset());
        self.timestamps.push(message.millis().clamp(0, MAX_MILLIS) * 1_000);
        self.encodings.push(encoding);
        self.values.append_option(value);
        self.bytes += length;
    }

    fn pad_keys(&mut self) {
        (self.keys.len()..self.offsets.len()).for_each(|_| self.keys.append_null());
    }

    fn pad_headers(&mut self) {
        (self.headers.len()..self.offsets.len()).for_each(|_| self.headers.append_null());
    }

    pub fn finish(mut self, partition: Partition, range: Range<Offset>) -> Records {
        let envelopes = (self.keys.len() + self.headers.len() > 0).then(|| {
            self.pad_keys();
            self.pad_headers();
            Envelopes { keys: self.keys.finish(), headers: self.headers.finish() }
        });
        Records {
            partition,
            start: range.start,
            end: range.end,
            offsets: self.offsets.into(),
            timestamps: self.timestamps.into(),
            encodings: self.encodings,
            values: self.values.finish(),
            envelopes,
        }
    }
}
