//! Debezium's change events, as the plain rows and the tombstones that they stand for.

mod values;

use std::borrow::Cow;
use std::collections::BTreeMap;

use arrow::array::{BinaryArray, BinaryBuilder};

pub(super) use values::logical;

use super::connect::{self, Schema};
use super::{Decoder, nested, quote, without_schema_id};
use crate::registered::{self, Writers};
use crate::{Encoding, Envelope, Format, KEY_HEADER, KeysRead, MetadataBuilder, Records, Stream};

pub struct Opened {
    pub records: Records,
    /// Those that cannot be read, by row.
    pub refused: BTreeMap<usize, String>,
}

enum Change {
    /// Also a record that is no change event, which is taken for a row.
    Upsert(String),
    /// With the row as it was, of which there may be no more than the key.
    Delete(String),
}

struct Opener<'a> {
    decoder: &'a Decoder,
    records: &'a Records,
    format: Format,
    writers: &'a Writers,
    /// The text and the reading of the last schema of a value, and of a key. Nearly every record repeats them.
    schemas: [Option<(&'a str, Option<Schema>)>; 2],
}

const VALUE: usize = 0;
const KEY: usize = 1;

/// `decoder` has all the columns that a value or a key can give.
pub fn open(stream: &Stream, decoder: &Decoder, records: &Records, format: Format, writers: &Writers) -> Opened {
    let mut opener = Opener { decoder, records, format, writers, schemas: [None, None] };
    let reads_keys = stream.keys_read() == KeysRead::All;
    let mut values = BinaryBuilder::new();
    let mut metadata = MetadataBuilder::default();
    let mut refused = BTreeMap::new();
    for row in 0..records.len() {
        let (value, key) = opener.record(row, reads_keys).unwrap_or_else(|cause| {
            refused.insert(row, cause);
            (Some(b"{}".into()), None)
        });
        values.append_option(value);
        metadata.set_key(row, key.as_deref());
        metadata.set_headers(row, records.headers_of(row).filter(|(name, _)| *name != KEY_HEADER));
    }
    let values: BinaryArray = values.finish();
    let as_json = |encoding: &Encoding| if *encoding == Encoding::Declared { Encoding::Converted } else { *encoding };
    let encodings = records.encodings.iter().map(as_json).collect();
    Opened {
        records: Records { values, encodings, metadata: metadata.finish(records.len()), ..records.clone() },
        refused,
    }
}

type Bytes<'a> = Option<Cow<'a, [u8]>>;

impl<'a> Opener<'a> {
    /// Its value and its key.
    fn record(&mut self, row: usize, reads_keys: bool) -> Result<(Bytes<'a>, Bytes<'a>), String> {
        let records = self.records;
        let owned = |json: String| Some(Cow::Owned(json.into_bytes()));
        let change = match (records.value(row), records.encodings[row]) {
            (Some(value), Encoding::Json | Encoding::Declared | Encoding::Converted) => self.change(value, row)?,
            (Some(value), _) => return Ok((Some(value.into()), None)),
            (None, _) => None,
        };
        let key = records.header(row, KEY_HEADER).or(records.key(row));
        let key = key.filter(|_| reads_keys || change.is_none()).map(|key| self.key(key, row)).transpose()?;
        Ok(match change {
            None => (None, key),
            Some(Change::Upsert(row)) => (owned(row), key),
            Some(Change::Delete(before)) => (None, key.or(owned(before))),
        })
    }

    /// The JSON inside any envelope of Kafka Connect's, and whether a schema has given its values their usual spelling.
    /// `None` for bytes that are neither Avro nor text.
    fn unwrap(&mut self, bytes: &'a [u8], row: usize, part: usize) -> Result<Option<(Cow<'a, str>, bool)>, String> {
        let is_avro = self.format.has_registry() && self.records.encodings[row] == Encoding::Declared;
        let offset = self.records.place(row).offset;
        if is_avro && let Some(json) = registered::to_json(bytes, offset, self.writers, Some(Envelope::Debezium)) {
            return Ok(Some((String::from_utf8_lossy(&json?).into_owned().into(), true)));
        }
        let Ok(text) = str::from_utf8(without_schema_id(bytes)) else { return Ok(None) };
        let Some((schema, payload)) = connect::split(text) else { return Ok(Some((text.into(), false))) };
        let known = match self.schemas[part].take().filter(|(known, _)| *known == schema) {
            Some(known) => known,
            None => (schema, connect::parse_schema(schema)?),
        };
        let (_, schema) = self.schemas[part].insert(known);
        Ok(Some((connect::plain(schema.as_ref(), payload, Envelope::Debezium)?.into(), schema.is_some())))
    }

    fn key(&mut self, key: &'a [u8], row: usize) -> Result<Cow<'a, [u8]>, String> {
        let Some((json, has_schema)) = self.unwrap(key, row, KEY)? else { return Ok(key.into()) };
        Ok(values::row(self.decoder, &json, has_schema)?.into_bytes().into())
    }

    /// `None` for a tombstone inside Kafka Connect's envelope.
    fn change(&mut self, value: &'a [u8], row: usize) -> Result<Option<Change>, String> {
        let (event, has_schema) = self.unwrap(value, row, VALUE)?.ok_or("the record is neither Avro nor text")?;
        if event == "null" {
            return Ok(None);
        }
        let members = nested::members(&event).unwrap_or_default();
        let member = |name: &str| members.iter().find(|(key, _)| key == name).map(|(_, json)| *json);
        let Some(operation) =
            member("op").filter(|_| ["before", "after", "source"].into_iter().any(|name| member(name).is_some()))
        else {
            return Ok(Some(Change::Upsert(event.to_string())));
        };
        let image = |name: &str| match member(name).filter(|json| json.starts_with('{')) {
            Some(json) => values::row(self.decoder, json, has_schema),
            None => Err(format!("the change event has no row in `{name}`")),
        };
        match operation {
            r#""c""# | r#""u""# | r#""r""# => {
                let after = image("after")?;
                values::check_is_whole(self.decoder, &after).map(|()| Some(Change::Upsert(after)))
            }
            r#""d""# => image("before").map(|before| Some(Change::Delete(before))),
            r#""t""# => Err("the table was truncated, and a change event can delete only one row".into()),
            other => Err(format!("the `op` {} changes no row", quote(other.trim_matches('"')))),
        }
    }
}
