//! A Kafka source's copies of the records that it reads.

use std::sync::Arc;

use brackish_error::{Result, ensure};
use brackish_schemas::CURSOR_HEADER;
use brackish_schemas::registered::{self, Writer, Writers};
use brackish_schemas::{Encoding, Envelope, KEY_HEADER, KeysRead, ORIGIN_HEADER, Offset, Records};
use brackish_stores::log::kafka::ENCODING_HEADER;
use brackish_stores::registry::Registry;

use super::Message;

const MAX_SCHEMAS: usize = 10_000;

/// A schema's id means nothing outside its own registry. So with one, its Avro and Protobuf are turned into JSON.
pub struct Copier {
    registry: Option<Registry>,
    writers: Writers,
    /// That of the stream which gets the copies.
    envelope: Option<Envelope>,
}

impl Copier {
    pub fn new(registry: Option<Registry>, envelope: Option<Envelope>) -> Self {
        Self { registry, writers: Writers::new(), envelope }
    }

    pub async fn copy(&mut self, records: &Records) -> Result<Vec<Message>> {
        if let Some(registry) = &self.registry {
            self.writers.retain(|_, writer| writer.schema.is_some());
            for id in registered::schema_ids(records, KeysRead::All).into_keys() {
                if !self.writers.contains_key(&id) {
                    let count = self.writers.len();
                    ensure!(
                        count < MAX_SCHEMAS,
                        DataLimit,
                        "its records name more than the limit of {MAX_SCHEMAS} schemas"
                    );
                    let schema = registry.by_id(id).await?.map(|found| Arc::new(found.parse()));
                    self.writers.insert(id, Writer { known_from: Offset(0), schema });
                }
            }
        }
        Ok((0..records.len()).map(|row| self.message(records, row)).collect())
    }

    fn message(&self, records: &Records, row: usize) -> Message {
        let converts = self.registry.is_some() && records.encodings[row] == Encoding::Declared;
        let as_json =
            |bytes| registered::to_json(bytes, Offset(0), &self.writers, self.envelope).filter(|_| converts)?.ok();
        // One that cannot be converted is marked too, or the project's own registry would be asked for its id.
        let is_framed = converts && records.value(row).is_some_and(|value| registered::frame(value).is_some());
        // The topic may be another project's, whose own headers would mislead this one.
        let is_theirs = |name: &str| ![CURSOR_HEADER, ENCODING_HEADER, ORIGIN_HEADER].contains(&name);
        let headers = records.headers_of(row).filter(|(name, _)| is_theirs(name));
        let headers = headers.map(|(name, value)| (name.to_owned(), value.map(<[u8]>::to_vec)));
        let origin = (ORIGIN_HEADER.to_owned(), Some(records.own_origin(row).to_string().into_bytes()));
        let key = records.key(row).and_then(as_json).map(|json| (KEY_HEADER.to_owned(), Some(json)));
        Message {
            value: records.value(row).map(|value| as_json(value).unwrap_or_else(|| value.to_vec())),
            encoding: if is_framed { Encoding::Converted } else { records.encodings[row] },
            key: records.key(row).map(<[u8]>::to_vec),
            headers: headers.chain(key).chain([origin]).collect(),
        }
    }
}
