//! From Protobuf messages straight into Arrow columns.
//!
//! As for JSON there are two passes. The first finds each column's value in each message. The second fills one column
//! at a time: directly if all its values have its type, and otherwise from their JSON, so that the rules are the same.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, PrimitiveBuilder, StringBuilder};
use arrow::datatypes::{ArrowPrimitiveType, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType};
use chrono_tz::Tz;

use super::values::{Raw, Reading};
use super::{Decoded, nested};
use crate::protobuf::{Declared, Entry, Field, Message, Outcome, Reader, Schema, Value};
use crate::registered::{self, WriterSchema, Writers};
use crate::{Column, ColumnType, Records, Step};

/// Where the columns are in one type of message.
struct Plan<'a> {
    message: &'a Message,
    /// In the order of the fields.
    reads: Vec<Read<'a>>,
}

struct Read<'a> {
    index: usize,
    field: &'a Field,
    targets: Vec<Target<'a>>,
    below: Option<Plan<'a>>,
}

/// A column, or what is left of the way to one.
#[derive(Clone, Copy)]
struct Target<'a> {
    column: usize,
    steps: &'a [Step],
    wants_numbers: bool,
}

impl<'a> Plan<'a> {
    fn new(schema: &'a Schema, message: usize, wanted: Vec<(&'a str, Target<'a>)>) -> Self {
        let message = &schema.messages[message];
        let mut by_field: BTreeMap<usize, Vec<Target>> = BTreeMap::new();
        for (index, target) in wanted.into_iter().filter_map(|(name, target)| Some((message.by_name(name)?, target))) {
            by_field.entry(index).or_default().push(target);
        }
        let read = |(index, all): (usize, Vec<Target<'a>>)| {
            let field = &message.fields[index];
            let (inner, mut targets, mut deeper) = (schema.below(field), Vec::new(), Vec::new());
            for target in all {
                match target.steps {
                    [Step::Key(name), steps @ ..] if inner.is_some() => {
                        deeper.push((&**name, Target { steps, ..target }))
                    }
                    _ => targets.push(target),
                }
            }
            let below = inner.filter(|_| !deeper.is_empty()).map(|inner| Self::new(schema, inner, deeper));
            Read { index, field, targets, below }
        };
        Self { message, reads: by_field.into_iter().map(read).collect() }
    }

    /// Returns whether the message has any field that its schema knows.
    fn read(&self, reader: &mut Reader<'a>, occurrences: &[Entry<'a>], row: &mut [Value<'a>]) -> Outcome<bool> {
        reader.with_entries(self.message, occurrences, |reader, mut entries| {
            let has_any = !entries.is_empty();
            for Read { index, field, targets, below } in &self.reads {
                let own = Entry::take(&mut entries, *index);
                for target in targets {
                    reader.wants_numbers = target.wants_numbers;
                    let value = reader.field(field, own)?;
                    row[target.column] = if target.steps.is_empty() { value } else { descend(reader, value, target) };
                }
                if let Some(below) = below.as_ref().filter(|_| !own.is_empty()) {
                    below.read(reader, own, row)?;
                }
            }
            Ok(has_any)
        })
    }
}

/// Follows a path into a list, a map, or text that holds JSON.
fn descend<'a>(reader: &mut Reader<'a>, value: Value<'a>, target: &Target) -> Value<'a> {
    let range = reader.as_json(value);
    let inner = nested::descend(&String::from_utf8_lossy(&reader.json[range]), target.steps).into_owned();
    reader.spelled(format_args!("{inner}"))
}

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
            && let Some(message) = bytes.strip_prefix(prefix)
        {
            return Ok((plan, message));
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
            let wanted = self.columns.iter().enumerate().map(|(index, column)| {
                let wants_numbers = matches!(column.kind.leaf(), ColumnType::Int | ColumnType::BigInt);
                (column.field.as_str(), Target { column: index, steps: &column.steps, wants_numbers })
            });
            self.plans.push((schema, Plan::new(schema, message, wanted.collect())));
            self.plans.len() - 1
        });
        self.last = Some((&bytes[..bytes.len() - rest.len()], plan));
        Ok((plan, rest))
    }

    fn find(&mut self, records: &'a Records, row: usize, values: &mut [Value<'a>]) -> Result<(), String> {
        let (plan, bytes) = self.plan_for(records, row)?;
        let (schema, plan) = &self.plans[plan];
        let (reader, name) = (self.reader.get_or_insert_with(|| Reader::new(schema)), &plan.message.name);
        reader.schema = schema;
        let record = reader.start(bytes);
        match plan.read(reader, &record, values) {
            _ if plan.reads.is_empty() => Err(format!("the message `{name}` has none of the declared fields")),
            Ok(false) if !bytes.is_empty() && self.declared.is_some() => {
                Err(format!("the record has none of the fields of `{name}`, so it may be of another message"))
            }
            Ok(_) => Ok(()),
            Err(_) if self.declared.is_some() && registered::frame(bytes).is_some() => {
                Err("the record starts with a schema's id, so give the stream `format = 'protobuf-confluent'`".into())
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
    let (plans, known) = Default::default();
    let mut finder = Finder { columns, declared, writers, reader: None, plans, known, last: None };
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
    let json = String::from_utf8_lossy(finder.reader.as_ref().map_or(&[], |reader| &reader.json));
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

/// One column's values that have its very type.
enum Plain {
    Int(PrimitiveBuilder<Int32Type>),
    BigInt(PrimitiveBuilder<Int64Type>),
    Double(PrimitiveBuilder<Float64Type>),
    Timestamp(PrimitiveBuilder<TimestampMicrosecondType>),
    Boolean(Vec<Option<bool>>),
    Text(StringBuilder),
    None,
}

struct Builder<'a> {
    /// Has a null for each of the others.
    plain: Plain,
    /// With their rows.
    others: Vec<(usize, Value<'a>)>,
}

impl<'a> Builder<'a> {
    fn new(column: &Column, rows: usize) -> Self {
        let plain = match column.kind {
            ColumnType::Int => Plain::Int(PrimitiveBuilder::with_capacity(rows)),
            ColumnType::BigInt => Plain::BigInt(PrimitiveBuilder::with_capacity(rows)),
            ColumnType::Double => Plain::Double(PrimitiveBuilder::with_capacity(rows)),
            ColumnType::Timestamp => Plain::Timestamp(PrimitiveBuilder::with_capacity(rows).with_timezone(crate::UTC)),
            ColumnType::Boolean => Plain::Boolean(Vec::with_capacity(rows)),
            ColumnType::Text => Plain::Text(StringBuilder::with_capacity(rows, 4 * rows)),
            _ => Plain::None,
        };
        Self { plain, others: Vec::new() }
    }

    fn extend(&mut self, first_row: usize, values: impl Iterator<Item = Value<'a>>) {
        let (values, others) = ((first_row..).zip(values), &mut self.others);
        match &mut self.plain {
            Plain::Int(plain) => append(plain, values, others, |value| match value {
                Value::Integer(integer) => integer.try_into().ok(),
                _ => None,
            }),
            Plain::BigInt(plain) => append(plain, values, others, |value| match value {
                Value::Integer(integer) => Some(integer),
                _ => None,
            }),
            Plain::Double(plain) => append(plain, values, others, |value| match value {
                Value::Float(float) if float.is_finite() && float != 0.0 => Some(float),
                Value::Float(float) if float.to_bits() == 0 => Some(0.0),
                Value::Integer(integer) => Some(integer as f64),
                _ => None,
            }),
            Plain::Timestamp(plain) => append(plain, values, others, |value| match value {
                Value::Time(time) => Some(time.0),
                _ => None,
            }),
            Plain::Boolean(plain) => plain.extend(values.map(|(row, value)| match value {
                Value::Bool(truth) => Some(truth),
                _ => note(others, row, value),
            })),
            Plain::Text(plain) => plain.extend(values.map(|(row, value)| match value {
                Value::Text(text) => Some(text),
                _ => note(others, row, value),
            })),
            Plain::None => others.extend(values),
        }
    }

    /// `others` are the values of that name, as they were read from their JSON.
    fn finish(&self, rows: usize, others: &ArrayRef) -> ArrayRef {
        let plain: ArrayRef = match &self.plain {
            _ if self.others.len() == rows => return Arc::clone(others),
            Plain::None => return Arc::clone(others),
            Plain::Int(plain) => Arc::new(plain.finish_cloned()),
            Plain::BigInt(plain) => Arc::new(plain.finish_cloned()),
            Plain::Double(plain) => Arc::new(plain.finish_cloned()),
            Plain::Timestamp(plain) => Arc::new(plain.finish_cloned()),
            Plain::Boolean(plain) => Arc::new(plain.iter().collect::<BooleanArray>()),
            Plain::Text(plain) => Arc::new(plain.finish_cloned()),
        };
        if self.others.is_empty() {
            return plain;
        }
        let mut picks: Vec<_> = (0..rows).map(|row| (0, row)).collect();
        self.others.iter().enumerate().for_each(|(other, (row, _))| picks[*row] = (1, other));
        super::interleaved([&plain, others], &picks)
    }
}

/// Keeps a value that is not plain for later, and gives the null that stands in for it.
#[inline]
fn note<'a, T>(others: &mut Vec<(usize, Value<'a>)>, row: usize, value: Value<'a>) -> Option<T> {
    if !matches!(value, Value::Null) {
        others.push((row, value));
    }
    None
}

#[inline]
fn append<'a, T: ArrowPrimitiveType>(
    plain: &mut PrimitiveBuilder<T>,
    values: impl Iterator<Item = (usize, Value<'a>)>,
    others: &mut Vec<(usize, Value<'a>)>,
    read: impl Fn(Value) -> Option<T::Native>,
) {
    for (row, value) in values {
        plain.append_option(read(value).or_else(|| note(others, row, value)));
    }
}
