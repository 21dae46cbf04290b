//! Reading a message's fields as values. What no plain value can stand for is written as JSON.

use std::collections::BTreeMap;
use std::io::Write;

use prost::encoding::WireType;

use super::schema::{Kind, Shape};
use super::wire::{self, Wire};
use super::{Field, Message, Outcome, Schema};
use crate::{Time, bytes_as_text, registered};

pub const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(&'a str),
    Time(Time),
    /// Its start and its end in [`Reader::json`].
    Json(usize, usize),
}

/// One occurrence of a field.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// An index into its message's fields.
    pub field: usize,
    pub wire: Wire<'a>,
}

pub struct Reader<'a> {
    pub schema: &'a Schema,
    pub json: Vec<u8>,
    /// Enums are read as their numbers, and not their names.
    pub wants_numbers: bool,
    /// How long `json` may get for the present record.
    room: usize,
    depth: usize,
    /// Emptied lists of entries, which saves allocating one for each message.
    spare: Vec<Vec<Entry<'a>>>,
}

impl<'a> Reader<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self { schema, json: Vec::new(), wants_numbers: false, room: 0, depth: 0, spare: Vec::new() }
    }

    /// Takes up a record, as the one occurrence of its message.
    pub fn start(&mut self, record: &'a [u8]) -> [Entry<'a>; 1] {
        self.room = self.json.len() + registered::room_for(record);
        self.depth = 0;
        [Entry { field: 0, wire: Wire::Bytes(record) }]
    }

    /// The entries of a message in the order of its fields, but for those that `take` has dealt with as they came. Several
    /// `occurrences` are one message, merged. Fields that the schema lacks are passed over, since a newer writer may have
    /// added them. Give the list back with [`Self::leave`].
    #[inline(always)]
    pub fn enter(
        &mut self,
        message: &'a Message,
        occurrences: &[Entry<'a>],
        mut take: impl FnMut(&mut Self, &'a Field, Entry<'a>) -> Outcome<bool>,
    ) -> Outcome<Vec<Entry<'a>>> {
        self.depth += 1;
        if self.depth > MAX_DEPTH || self.json.len() > self.room {
            return Err("it is nested too deeply, or is too large once decoded".into());
        }
        let mut entries = self.spare.pop().unwrap_or_default();
        let mut is_sorted = true;
        let mut choices = 0;
        for occurrence in occurrences {
            let mut rest = occurrence.wire.bytes();
            while !rest.is_empty() {
                let (number, wire_type) = wire::tag(&mut rest)?;
                let wire = wire::value(number, wire_type, &mut rest)?;
                let Some(index) = message.by_number(number) else { continue };
                let entry = Entry { field: index, wire };
                let field = &message.fields[index];
                let is_packed = || field.shape == Shape::List && wire_type == WireType::LengthDelimited;
                if wire_type != field.wire_type && !is_packed() {
                    return Err(format!("the field `{}` was written with another type", field.name).into());
                } else if !take(self, field, entry)? {
                    choices += usize::from(field.oneof.is_some());
                    is_sorted &= entries.last().is_none_or(|last| last.field <= index);
                    entries.push(entry);
                }
            }
        }
        if choices > 1 {
            keep_last_choices(message, &mut entries);
        }
        if !is_sorted {
            entries.sort_by_key(|entry| entry.field);
        }
        Ok(entries)
    }

    pub fn leave(&mut self, mut entries: Vec<Entry<'a>>) {
        self.depth -= 1;
        entries.clear();
        self.spare.push(entries);
    }

    fn with_entries<T>(
        &mut self,
        message: &'a Message,
        occurrences: &[Entry<'a>],
        read: impl FnOnce(&mut Self, &[Entry<'a>]) -> Outcome<T>,
    ) -> Outcome<T> {
        let entries = self.enter(message, occurrences, |_, _, _| Ok(false))?;
        let outcome = read(self, &entries);
        self.leave(entries);
        outcome
    }

    pub fn field(&mut self, field: &'a Field, entries: &[Entry<'a>]) -> Outcome<Value<'a>> {
        match (field.shape, entries.last(), &field.kind) {
            (Shape::List, ..) => self.written(|reader| reader.write_list(field, entries)),
            (Shape::Map, ..) => self.written(|reader| reader.write_map(field, entries)),
            (Shape::Optional, None, _) if field.default.is_empty() => Ok(Value::Null),
            (Shape::Optional, None, _) => {
                let mut default = &field.default[..];
                let (number, wire_type) = wire::tag(&mut default)?;
                self.scalar(field, wire::value(number, wire_type, &mut default)?)
            }
            (_, _, Kind::Message(message)) if entries.len() != 1 => self.message(*message, entries),
            (_, last, _) => self.scalar(field, last.map_or(Wire::Number(0), |last| last.wire)),
        }
    }

    pub fn message(&mut self, message: usize, occurrences: &[Entry<'a>]) -> Outcome<Value<'a>> {
        let message = &self.schema.messages[message];
        self.with_entries(message, occurrences, |reader, entries| match message.well_known {
            Some(well_known) => well_known.read(reader, message, entries),
            None => reader.written(|reader| reader.write_object(message, entries)),
        })
    }

    /// `None` for what needs more than a plain value, or is not valid.
    #[inline(always)]
    pub fn plain(&self, field: &'a Field, wire: Wire<'a>) -> Option<Value<'a>> {
        let bits = wire.number();
        let unzigzag = |zigzag: u64| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
        Some(match field.kind {
            Kind::Int32 => Value::Integer((bits as i32).into()),
            Kind::Int64 => Value::Integer(bits as i64),
            Kind::Uint32 => Value::Integer((bits as u32).into()),
            Kind::Uint64 => Value::Integer(bits.try_into().ok()?),
            Kind::Sint32 => Value::Integer(unzigzag((bits as u32).into())),
            Kind::Sint64 => Value::Integer(unzigzag(bits)),
            Kind::Float => Value::Float(widened(f32::from_bits(bits as u32))),
            Kind::Double => Value::Float(f64::from_bits(bits)),
            Kind::Bool => Value::Bool(bits != 0),
            Kind::Text | Kind::Bytes => Value::Text(std::str::from_utf8(wire.bytes()).ok()?),
            Kind::Enum(symbols) => match self.schema.enums[symbols].get(&(bits as i32)) {
                Some(name) if !self.wants_numbers => Value::Text(name),
                _ => Value::Integer((bits as i32).into()),
            },
            Kind::Message(message) => self.schema.messages[message].well_known?.plain(wire.bytes())?,
        })
    }

    #[inline]
    fn scalar(&mut self, field: &'a Field, wire: Wire<'a>) -> Outcome<Value<'a>> {
        match (self.plain(field, wire), &field.kind) {
            (Some(value), _) => Ok(value),
            (_, Kind::Message(message)) => self.message(*message, &[Entry { field: 0, wire }]),
            (_, Kind::Uint64) => Ok(self.spelled(format_args!("{}", wire.number()))),
            (_, Kind::Bytes) => Ok(self.spelled(format_args!("\"\\{}\"", bytes_as_text(wire.bytes())))),
            _ => Err(format!("the field `{}` is not UTF-8", field.name).into()),
        }
    }

    pub(crate) fn spelled(&mut self, json: std::fmt::Arguments) -> Value<'a> {
        let start = self.json.len();
        // Writing to memory cannot fail.
        self.json.write_fmt(json).ok();
        Value::Json(start, self.json.len())
    }

    fn written(&mut self, write: impl FnOnce(&mut Self) -> Outcome) -> Outcome<Value<'a>> {
        let start = self.json.len();
        write(self)?;
        if self.json.len() > self.room {
            return Err("it is too large once decoded".into());
        }
        Ok(Value::Json(start, self.json.len()))
    }

    /// Where a value's JSON is. A plain one is written now, and any other was when it was read.
    pub fn as_json(&mut self, value: Value) -> std::ops::Range<usize> {
        let start = self.json.len();
        let out = &mut self.json;
        let written = match value {
            Value::Json(start, end) => return start..end,
            Value::Null => serde_json::to_writer(out, &()),
            Value::Bool(truth) => serde_json::to_writer(out, &truth),
            Value::Integer(integer) => serde_json::to_writer(out, &integer),
            Value::Float(float) if float.is_finite() => serde_json::to_writer(out, &float),
            Value::Float(float) => serde_json::to_writer(out, &float.to_string()),
            Value::Text(text) => serde_json::to_writer(out, text),
            Value::Time(time) => serde_json::to_writer(out, &time.to_string()),
        };
        written.ok();
        start..self.json.len()
    }

    /// Ends a list or an object whose items each have a comma after them.
    fn close(&mut self, bracket: u8) {
        self.json.pop_if(|last| *last == b',');
        self.json.push(bracket);
    }

    fn write_item(&mut self, value: Value) {
        self.as_json(value);
        self.json.push(b',');
    }

    fn write_object(&mut self, message: &'a Message, mut entries: &[Entry<'a>]) -> Outcome {
        self.json.push(b'{');
        for (index, field) in message.fields.iter().enumerate() {
            let own = Entry::take(&mut entries, index);
            if field.shape != Shape::Optional || !own.is_empty() || !field.default.is_empty() {
                self.as_json(Value::Text(&field.name));
                self.json.push(b':');
                self.field(field, own).map(|value| self.write_item(value))?;
            }
        }
        self.close(b'}');
        Ok(())
    }

    fn write_list(&mut self, field: &'a Field, entries: &[Entry<'a>]) -> Outcome {
        self.json.push(b'[');
        let is_numeric = !matches!(field.wire_type, WireType::LengthDelimited | WireType::StartGroup);
        for entry in entries {
            match entry.wire {
                Wire::Bytes(mut packed) if is_numeric => {
                    while !packed.is_empty() && self.json.len() <= self.room {
                        let item = wire::value(field.number, field.wire_type, &mut packed)?;
                        self.scalar(field, item).map(|value| self.write_item(value))?;
                    }
                }
                item => self.scalar(field, item).map(|value| self.write_item(value))?,
            }
        }
        self.close(b']');
        Ok(())
    }

    /// Writers give a map's entries in any order, so they are sorted. Of several with one key, the last counts.
    fn write_map(&mut self, field: &'a Field, entries: &[Entry<'a>]) -> Outcome {
        let Kind::Message(pair) = field.kind else { return Err("a map has no type".into()) };
        let pair = &self.schema.messages[pair];
        let [key_field, value_field] = &pair.fields[..] else { return Err("a map has no key and value".into()) };
        let last = |entries: &[Entry<'a>]| entries.last().map_or(Wire::Number(0), |last| last.wire);
        let mut pairs = Vec::with_capacity(entries.len());
        for entry in entries {
            let start = self.json.len();
            let (key, value) = self.with_entries(pair, &[*entry], |reader, mut parts| {
                Ok((reader.scalar(key_field, last(Entry::take(&mut parts, 0)))?, last(parts)))
            })?;
            let key = match key {
                Value::Text(text) => std::borrow::Cow::from(text),
                other => {
                    let range = self.as_json(other);
                    String::from_utf8_lossy(&self.json[range]).into_owned().into()
                }
            };
            self.json.truncate(start);
            pairs.push((key, value));
        }
        pairs.reverse();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|a, b| a.0 == b.0);
        self.json.push(b'{');
        for (key, value) in pairs {
            self.as_json(Value::Text(&key));
            self.json.push(b':');
            self.scalar(value_field, value).map(|value| self.write_item(value))?;
        }
        self.close(b'}');
        Ok(())
    }
}

impl Entry<'_> {
    /// Those of one field, from entries that are in order. What lies before them is dropped too.
    #[inline]
    pub fn take<'e>(entries: &mut &'e [Self], field: usize) -> &'e [Self] {
        let start = entries.iter().take_while(|entry| entry.field < field).count();
        let count = entries[start..].iter().take_while(|entry| entry.field == field).count();
        let own;
        (own, *entries) = entries[start..].split_at(count);
        own
    }
}

/// The number that a `float` was written for: 0.1, and not 0.10000000149011612.
fn widened(float: f32) -> f64 {
    let mut digits = std::io::Cursor::new([0; 32]);
    let shortest = serde_json::to_writer(&mut digits, &float)
        .ok()
        .and_then(|()| std::str::from_utf8(&digits.get_ref()[..digits.position() as usize]).ok()?.parse().ok());
    shortest.unwrap_or(float.into())
}

/// Setting a field of a `oneof` clears what any other had.
fn keep_last_choices(message: &Message, entries: &mut Vec<Entry>) {
    // For each `oneof`, the field that was set last, until a rival is met on the way back.
    let mut chosen: BTreeMap<i32, Option<usize>> = BTreeMap::new();
    entries.reverse();
    entries.retain(|entry| {
        let Some(oneof) = message.fields[entry.field].oneof else { return true };
        let last = chosen.entry(oneof).or_insert(Some(entry.field));
        last.take_if(|last| *last != entry.field);
        last.is_some()
    });
    entries.reverse();
}
