//! Finding each column's value in a message.

use std::collections::BTreeMap;

use crate::decode::nested;
use crate::protobuf::{Entry, Field, MAX_DEPTH, Message, Outcome, Reader, Schema, Value};
use crate::{Column, ColumnType, Step};

/// Where the columns are in one type of message.
pub struct Plan<'a> {
    pub message: &'a Message,
    /// For each field, the one column that takes its values as they come. Most columns are such.
    direct: Vec<Option<Target<'a>>>,
    /// What those columns have if their fields are absent, unless that is null.
    zeros: Vec<(usize, Value<'a>)>,
    /// For the other columns, in the order of the fields.
    reads: Vec<Read<'a>>,
    /// The message has no column's field.
    pub is_empty: bool,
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
    pub fn new(schema: &'a Schema, message: usize, columns: &'a [Column]) -> Self {
        let wanted = columns.iter().enumerate().map(|(index, column)| {
            let wants_numbers = matches!(column.kind.leaf(), ColumnType::Int | ColumnType::BigInt);
            (column.field.as_str(), Target { column: index, steps: &column.steps, wants_numbers })
        });
        Self::at_depth(schema, message, wanted.collect(), 0)
    }

    fn at_depth(schema: &'a Schema, message: usize, wanted: Vec<(&'a str, Target<'a>)>, depth: usize) -> Self {
        let message = &schema.messages[message];
        let mut by_field: BTreeMap<usize, Vec<Target>> = BTreeMap::new();
        for (index, target) in wanted.into_iter().filter_map(|(name, target)| Some((message.by_name(name)?, target))) {
            by_field.entry(index).or_default().push(target);
        }
        let mut direct = vec![None; message.fields.len()];
        let mut zeros = Vec::new();
        let mut reader = Reader::new(schema);
        by_field.retain(|index, targets| {
            let (field, &[target @ Target { steps: [], .. }]) = (&message.fields[*index], &targets[..]) else {
                return true;
            };
            if field.stands_alone() {
                reader.wants_numbers = target.wants_numbers;
                let zero = reader.field(field, &[]).ok().filter(|zero| *zero != Value::Null);
                zeros.extend(zero.map(|zero| (target.column, zero)));
                direct[*index] = Some(target);
            }
            !field.stands_alone()
        });
        let read = |(index, all): (usize, Vec<Target<'a>>)| {
            let field = &message.fields[index];
            let inner = schema.below(field).filter(|_| depth < MAX_DEPTH);
            let mut targets = Vec::new();
            let mut deeper = Vec::new();
            for target in all {
                match target.steps {
                    [Step::Key(name), steps @ ..] if inner.is_some() => {
                        deeper.push((&**name, Target { steps, ..target }))
                    }
                    _ => targets.push(target),
                }
            }
            let below =
                inner.filter(|_| !deeper.is_empty()).map(|inner| Self::at_depth(schema, inner, deeper, depth + 1));
            Read { index, field, targets, below }
        };
        let reads: Vec<_> = by_field.into_iter().map(read).collect();
        Self { message, is_empty: reads.is_empty() && direct.iter().all(Option::is_none), direct, zeros, reads }
    }

    /// Returns whether the message has any field that its schema knows.
    pub fn read(&self, reader: &mut Reader<'a>, occurrences: &[Entry<'a>], row: &mut [Value<'a>]) -> Outcome<bool> {
        self.zeros.iter().for_each(|(column, zero)| row[*column] = *zero);
        let mut has_any = false;
        let entries = reader.enter(self.message, occurrences, |reader, field, entry| {
            has_any = true;
            let Some(target) = &self.direct[entry.field] else { return Ok(false) };
            reader.wants_numbers = target.wants_numbers;
            match reader.plain(field, entry.wire) {
                Some(value) => row[target.column] = value,
                None => row[target.column] = target.read(reader, field, &[entry])?,
            }
            Ok(true)
        })?;
        let mut rest = &entries[..];
        for Read { index, field, targets, below } in &self.reads {
            let own = Entry::take(&mut rest, *index);
            for target in targets {
                reader.wants_numbers = target.wants_numbers;
                row[target.column] = target.read(reader, field, own)?;
            }
            if let Some(below) = below.as_ref().filter(|_| !own.is_empty()) {
                below.read(reader, own, row)?;
            }
        }
        reader.leave(entries);
        Ok(has_any)
    }
}

impl Target<'_> {
    /// Any further steps lead into a list, a map, or text that holds JSON.
    #[inline(never)]
    fn read<'a>(&self, reader: &mut Reader<'a>, field: &'a Field, entries: &[Entry<'a>]) -> Outcome<Value<'a>> {
        let value = reader.field(field, entries)?;
        if self.steps.is_empty() {
            return Ok(value);
        }
        let range = reader.as_json(value);
        let inner =
            nested::descend(std::str::from_utf8(&reader.json[range]).unwrap_or_default(), self.steps).into_owned();
        Ok(reader.spelled(format_args!("{inner}")))
    }
}
