//! Records in the Confluent wire format: a zero byte, a schema's id in four bytes, and Avro or Protobuf.
//!
//! Each is read under its own writer's schema. So there is no reader's schema to resolve against, and the rules for
//! values are those of JSON for every format.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{Array, BinaryArray};
use serde::{Deserialize, Serialize};

use crate::Envelope;
use crate::avro::BytesAs;
use crate::decode::connect;
use crate::protobuf::{self, Reader};
use crate::{Encoding, KeysRead, MAX_RECORD_BYTES, Offset, Records, avro};

/// Field names make JSON longer than these formats, but a list of a billion nulls is no record.
const MAX_GROWTH: usize = 64;
const MIN_ROOM: usize = 32 << 10;

/// How long a record's JSON may be.
pub(crate) fn room_for(record: &[u8]) -> usize {
    (record.len() * MAX_GROWTH).clamp(MIN_ROOM, MAX_RECORD_BYTES)
}

/// A schema as the registry gave it, with those of the types that it names.
#[derive(Clone, Serialize, Deserialize)]
pub struct Registered {
    pub schema: String,
    pub references: Vec<String>,
    /// For each of the references, the name under which it is imported.
    #[serde(default)]
    pub names: Vec<String>,
}

impl Registered {
    /// The other kinds of schema are written in JSON.
    fn is_protobuf(&self) -> bool {
        !self.schema.trim_start().starts_with(['{', '[', '"'])
    }

    /// False for Protobuf that was kept without the names of its imports, as archive format 1 allows.
    pub fn is_whole(&self) -> bool {
        !self.is_protobuf() || self.names.len() == self.references.len()
    }

    pub fn parse(&self) -> Result<WriterSchema, String> {
        if self.is_protobuf() {
            let imports = self.names.iter().zip(&self.references).map(|(name, text)| (name.as_str(), text.as_str()));
            protobuf::Schema::registered(&self.schema, imports).map(WriterSchema::Protobuf)
        } else {
            avro::Schema::parse(&self.schema, &self.references).map(WriterSchema::Avro)
        }
    }
}

pub enum WriterSchema {
    Avro(avro::Schema),
    Protobuf(protobuf::Schema),
}

/// What is known of one schema id, for the records of one partition.
#[derive(Clone)]
pub struct Writer {
    /// The registry did not have the id when the records before this were written.
    pub known_from: Offset,
    pub schema: Option<Arc<Result<WriterSchema, String>>>,
}

pub type Writers = HashMap<u32, Writer>;

/// The schema's id, and what follows it.
pub fn frame(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let ([0, id @ ..], rest) = bytes.split_first_chunk::<5>()? else { return None };
    Some((u32::from_be_bytes(*id), rest))
}

/// Each schema id that some records name, with the last offset that does. A key that is a small binary number looks as
/// if it named the id 0, which no registry gives out.
pub fn schema_ids(records: &Records, keys: KeysRead) -> BTreeMap<u32, Offset> {
    let mut ids = BTreeMap::new();
    for row in (0..records.len()).filter(|row| records.encodings[*row] == Encoding::Declared) {
        let is_read = keys == KeysRead::All || keys == KeysRead::OfTombstones && records.value(row).is_none();
        let of_key = records.key(row).filter(|_| is_read).and_then(frame).filter(|(id, _)| *id != 0);
        for (id, _) in records.value(row).and_then(frame).into_iter().chain(of_key) {
            ids.insert(id, records.place(row).offset);
        }
    }
    ids
}

pub(crate) fn schema_of(writers: &Writers, id: u32, offset: Offset) -> Result<&WriterSchema, String> {
    let writer = writers.get(&id).filter(|writer| offset >= writer.known_from);
    match writer.and_then(|writer| writer.schema.as_deref()) {
        None => Err(format!("the schema id {id} is not in the registry")),
        Some(Err(cause)) => Err(format!("the schema with the id {id} cannot be used: {cause}")),
        Some(Ok(schema)) => Ok(schema),
    }
}

/// A value or a key as JSON. `None` if it is not in the wire format.
pub fn to_json(
    bytes: &[u8],
    offset: Offset,
    writers: &Writers,
    envelope: Option<Envelope>,
) -> Option<Result<Vec<u8>, String>> {
    let (id, mut rest) = frame(bytes)?;
    let invalid = |format, cause: &str| format!("not valid {format} under the schema id {id}: {cause}");
    Some(schema_of(writers, id, offset).and_then(|schema| match schema {
        WriterSchema::Avro(schema) => {
            let mut json = Vec::with_capacity(4 * rest.len());
            let is_debezium = envelope == Some(Envelope::Debezium);
            let bytes_as = if is_debezium { BytesAs::Base64 } else { BytesAs::Text };
            avro::to_json(schema, rest, bytes_as, &mut json).map_err(|cause| invalid("Avro", cause))?;
            if is_debezium {
                json =
                    connect::plain(Some(&schema.connect), &String::from_utf8_lossy(&json), Envelope::Debezium)?.into();
            }
            Ok(json)
        }
        WriterSchema::Protobuf(schema) => {
            let mut reader = Reader::new(schema);
            let read = schema.take_type(&mut rest).and_then(|message| {
                let record = reader.start(rest);
                reader.message(message, &record)
            });
            let range = reader.as_json(read.map_err(|cause| invalid("Protobuf", &cause))?);
            Ok(reader.json.split_off(range.start))
        }
    }))
}

/// The values of other producers' records as JSON, and the cause for each that cannot be read.
pub(crate) fn values_as_json(records: &Records, writers: &Writers) -> (BinaryArray, BTreeMap<usize, String>) {
    let mut bad = BTreeMap::new();
    let convert = |row: usize| {
        let bytes = records.value(row)?;
        if records.encodings[row] != Encoding::Declared {
            return Some(bytes.to_vec());
        }
        let json = to_json(bytes, records.place(row).offset, writers, None);
        let json = json.unwrap_or_else(|| Err("not Avro in the Confluent wire format".to_owned()));
        json.map_err(|cause| bad.insert(row, cause)).ok()
    };
    ((0..records.values.len()).map(convert).collect(), bad)
}
