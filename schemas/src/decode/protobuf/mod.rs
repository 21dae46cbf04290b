//! From Protobuf messages straight into Arrow columns.
//!
//! As for JSON there are two passes. The first finds each column's value in each message. The second fills one column
//! at a time: directly with the values that have its type, and with the others from their JSON, so the rules are the same.

mod builder;
mod plan;

use std::collections::HashMap;

use chrono_tz::Tz;

use super::Decoded;
use super::values::{Raw, Reading};
use crate::protobuf::{Declared, Reader, Schema, Value};
use crate::registered::{self, WriterSchema, Writers};
use crate::{Column, Records};
use builder::Builder;
use plan::Plan;

/// What reads the messages of one batch.
struct Finder<'a> {
    columns: &'a [Column],
    declared: Option<&'a Declared>,
    writers: &'a Writers,
    reader: Option<Reader<'a>>,
    plans: Vec<(&'a Schema, Plan<'a>)>,
    /// By the schema's id and the message's type.
    known: HashMap<(u32, usize), usize>,
    /// Neighbours nearly always share their prefix, and with it their plan.
    last: Option<(&'a [u8], usize)>,
}

impl<'a> Finder<'a> {
    /// A record's plan, and its message without any prefix.
    fn plan_for(&mut self, records: &'a Records, row: usize) -> Result<(usize, &'a [u8]), String> {
        let bytes = records.value(row).ok_or(super::NO_VALUE)?;
        if let Some((prefix, plan)) = self.last
            && (prefix.is_empty() || bytes.starts_with(prefix))
        {
            return Ok((plan, &bytes[prefix.len()..]));
        }
        let (id, schema, message, rest) = match (self.declared, registered::frame(bytes)) {
            (Some(declared), _) => (0, &declared.schema, declared.message, bytes),
            (None, None) => return Err("not Protobuf in the Confluent wire format".into()),
            (None, Some((id, mut rest))) => match registered::schema_of(self.writers, id, records.place(row).offset)? {
                WriterSchema::Protobuf(schema) => (id, schema, schema.take_type(&mut rest)?, rest),
                WriterSchema::Avro(_) => return Err(format!("the schema with the id {id} is not Protobuf")),
            },
        };
        let plan = *self.known.entry((id, message)).or_insert_with(|| {
            self.plans.push((schema, Plan::new(schema, message, self.columns)));
            self.plans.len() - 1
        });
        self.last = Some((&bytes[..bytes.len() - rest.len()], plan));
        Ok((plan, rest))
    }

    fn find(&mut self, records: &'a Records, row: usize, values: &mut [Value<'a>]) -> Result<(), String> {
        let (plan, bytes) = self.plan_for(records, row)?;
        let (schema, plan) = &self.plans[plan];
        let reader = self.reader.get_or_insert_with(|| Reader::new(schema));
        let name = &plan.message.name;
        reader.schema = schema;
        let record = reader.start(bytes);
        match plan.read(reader, &record, values) {
            _ if plan.is_empty => Err(format!("the message `{name}` has none of the declared fields")),
            Ok(false) if !bytes.is_empty() && self.declared.is_some() => {
                Err(format!("the record has none of the fields of `{name}`, so it may be of another message"))
            }
            Ok(_) => Ok(()),
            Err(_) if self.declared.is_some() && registered::frame(bytes).is_some() => {
                Err("the record starts with a schema's id, so give the stream `format = 'protobuf-confluent'`".into())
            }
            Err(_) if bytes.starts_with(b"{") && bytes.ends_with(b"}") => {
                Err(format!("not a valid Protobuf message `{name}`: it looks like JSON, which is another `format`"))
            }
            Err(cause) => Err(format!("not a valid Protobuf message `{name}`: {cause}")),
        }
    }
}

/// How many records' values are found before they are handed to their columns, so that they stay in the cache.
const ROWS_AT_ONCE: usize = 64;

/// Without a `declared` type, each record names its own in the Confluent wire format.
pub fn decode(
    columns: &[Column],
    time_zone: Tz,
    records: &Records,
    declared: Option<&Declared>,
    writers: &Writers,
) -> Decoded {
    let mut finder = Finder {
        columns,
        declared,
        writers,
        reader: None,
        plans: Default::default(),
        known: Default::default(),
        last: None,
    };
    let mut decoded = Decoded::default();
    let mut builders: Vec<_> = columns.iter().map(|column| Builder::new(column, records.len())).collect();
    let mut found = vec![Value::Null; ROWS_AT_ONCE * columns.len()];
    for first in (0..records.len()).step_by(ROWS_AT_ONCE) {
        let rows = first..records.len().min(first + ROWS_AT_ONCE);
        let found = &mut found[..rows.len() * columns.len()];
        found.fill(Value::Null);
        for (row, values) in rows.zip(found.chunks_mut(columns.len())) {
            if let Err(cause) = finder.find(records, row, values) {
                decoded.bad.insert(row, cause);
            }
        }
        for (index, builder) in builders.iter_mut().enumerate() {
            builder.extend(first, found[index..].iter().step_by(columns.len()).copied());
        }
    }
    let spell = |builder: &Builder<'_>, reader: &mut Reader| -> Vec<_> {
        builder.others.iter().map(|(_, value)| reader.as_json(*value)).collect()
    };
    let ranges: Vec<_> =
        builders.iter().map(|builder| finder.reader.as_mut().map(|reader| spell(builder, reader))).collect();
    let json = finder.reader.as_ref().and_then(|reader| std::str::from_utf8(&reader.json).ok()).unwrap_or_default();
    for ((column, builder), ranges) in columns.iter().zip(builders).zip(ranges) {
        let raws = ranges.into_iter().flatten().map(|range| Raw { json: &json[range], cell: false });
        decoded.add_column(column, true, |refuse| {
            let mut refuse = |other: usize, cause| refuse(builder.others[other].0, cause);
            let others = Reading { column, time_zone }.build(&column.kind, raws, &mut refuse);
            builder.finish(records.len(), &others)
        });
    }
    decoded
}
