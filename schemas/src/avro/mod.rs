//! Avro records in the Confluent wire format: a zero byte, a schema's id in four bytes, and the datum.
//!
//! Each record is turned into JSON by its own writer's schema, and then decoded like any other. So there is no reader's
//! schema to resolve against, and the rules for values are the same for every format.

mod compatibility;
mod datum;
mod lenient;
mod schema;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{BinaryArray, BinaryBuilder};

pub use compatibility::{Finding, check};
pub use schema::WriterSchema;

use crate::{Encoding, Offset, Records};

/// What is known of one schema id, for the records of one partition.
#[derive(Clone)]
pub struct Writer {
    /// The registry did not have the id when the records before this were written.
    pub known_from: Offset,
    pub schema: Option<Arc<Result<WriterSchema, String>>>,
}

pub type Writers = HashMap<u32, Writer>;

fn frame(value: &[u8]) -> Option<(u32, &[u8])> {
    let ([0, id @ ..], datum) = value.split_first_chunk::<5>()? else { return None };
    Some((u32::from_be_bytes(*id), datum))
}

/// Each schema id that some records name, with the last offset that does.
pub fn schema_ids(records: &Records) -> BTreeMap<u32, Offset> {
    let framed = |(row, value): (usize, Option<&[u8]>)| {
        let (id, _) = frame(value.filter(|_| records.encodings[row] == Encoding::Declared)?)?;
        Some((id, records.place(row).offset))
    };
    records.values.iter().enumerate().filter_map(framed).collect()
}

/// The records' values as JSON, and the cause for each that cannot be read.
pub fn to_json(records: &Records, writers: &Writers) -> (BinaryArray, BTreeMap<usize, String>) {
    let (mut values, mut bad, mut json) = (BinaryBuilder::new(), BTreeMap::new(), Vec::new());
    for (row, value) in records.values.iter().enumerate() {
        let Some(bytes) = value.filter(|_| records.encodings[row] == Encoding::Declared) else {
            values.append_option(value);
            continue;
        };
        json.clear();
        let read =
            frame(bytes).ok_or_else(|| "not Avro in the Confluent wire format".to_owned()).and_then(|(id, datum)| {
                let writer = writers.get(&id).filter(|writer| records.place(row).offset >= writer.known_from);
                match writer.and_then(|writer| writer.schema.as_deref()) {
                    None => Err(format!("the schema id {id} is not in the registry")),
                    Some(Err(cause)) => Err(format!("the schema with the id {id} cannot be used: {cause}")),
                    Some(Ok(schema)) => datum::to_json(schema, datum, &mut json)
                        .map_err(|cause| format!("not valid Avro under the schema id {id}: {cause}")),
                }
            });
        values.append_option(read.is_ok().then_some(&json));
        bad.extend(read.err().map(|cause| (row, cause)));
    }
    (values.finish(), bad)
}
