//! One Avro datum as JSON. The libraries' readers either build a tree for each record or accept one that is cut short.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::DateTime;

use super::schema::{Node, Schema};
use crate::registered::room_for;

const MAX_DEPTH: usize = 100;

type Outcome<T = ()> = Result<T, &'static str>;

/// How bytes are written.
#[derive(Clone, Copy, PartialEq)]
pub enum BytesAs {
    Text,
    /// As Kafka Connect's JSON has them.
    Base64,
}

pub fn to_json(schema: &Schema, datum: &[u8], bytes_as: BytesAs, out: &mut Vec<u8>) -> Outcome {
    let mut reader = Reader { schema, rest: datum, bytes_as, out, room: room_for(datum) };
    reader.value(&schema.root, 0)?;
    if reader.rest.is_empty() { Ok(()) } else { Err("bytes are left over") }
}

struct Reader<'a> {
    schema: &'a Schema,
    rest: &'a [u8],
    bytes_as: BytesAs,
    out: &'a mut Vec<u8>,
    room: usize,
}

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Outcome<&'a [u8]> {
        self.rest.split_off(..count).ok_or("it is cut short")
    }

    fn array<const N: usize>(&mut self) -> Outcome<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| "it is cut short")
    }

    fn long(&mut self) -> Outcome<i64> {
        let mut zigzag = 0_u64;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err("a number is too long")
    }

    fn bytes(&mut self, size: Option<usize>) -> Outcome<&'a [u8]> {
        let size = size.map_or_else(|| self.long()?.try_into().map_err(|_| "a length is negative"), Ok)?;
        self.take(size)
    }

    fn choice<T>(&mut self, choices: &'a [T]) -> Outcome<&'a T> {
        usize::try_from(self.long()?)
            .ok()
            .and_then(|index| choices.get(index))
            .ok_or("a union or enum has no such branch")
    }

    fn put(&mut self, text: std::fmt::Arguments) {
        // Writing to memory cannot fail.
        self.out.write_fmt(text).ok();
    }

    fn text(&mut self, bytes: &[u8]) {
        serde_json::to_writer(&mut *self.out, &crate::bytes_as_text(bytes)).ok();
    }

    fn float(&mut self, float: f64) {
        if float.is_finite() { self.put(format_args!("{float:?}")) } else { self.put(format_args!("\"{float}\"")) }
    }

    fn value(&mut self, node: &'a Node, depth: usize) -> Outcome {
        if depth > MAX_DEPTH || self.out.len() > self.room {
            return Err("it is nested too deeply, or is too large once decoded");
        }
        match self.schema.resolve(node).ok_or("it has a type that the schema does not define")? {
            Node::Null | Node::Named(_) => self.out.extend(b"null"),
            Node::Boolean => match self.array()? {
                [0] => self.out.extend(b"false"),
                [1] => self.out.extend(b"true"),
                _ => return Err("a boolean is neither 0 nor 1"),
            },
            Node::Integer => self.long().map(|long| drop(serde_json::to_writer(&mut *self.out, &long)))?,
            Node::Float => self.array().map(|bytes| self.float(f32::from_le_bytes(bytes).into()))?,
            Node::Double => self.array().map(|bytes| self.float(f64::from_le_bytes(bytes)))?,
            Node::Bytes(None) if self.bytes_as == BytesAs::Base64 => {
                self.bytes(None).map(|bytes| self.text(BASE64_STANDARD.encode(bytes).as_bytes()))?
            }
            Node::Text => self.bytes(None).map(|bytes| self.text(bytes))?,
            Node::Bytes(size) => self.bytes(*size).map(|bytes| self.text(bytes))?,
            Node::Enum(symbols) => self.choice(symbols).map(|symbol| self.text(symbol.as_bytes()))?,
            Node::Uuid(size) => {
                let hex = format!(
                    "{:032x}",
                    u128::from_be_bytes(self.bytes(*size)?.try_into().map_err(|_| "a UUID is not 16 bytes")?)
                );
                self.put(format_args!(
                    "\"{}-{}-{}-{}-{}\"",
                    &hex[..8],
                    &hex[8..12],
                    &hex[12..16],
                    &hex[16..20],
                    &hex[20..]
                ));
            }
            Node::Decimal { size, scale } => {
                let text = crate::decimal_text(self.bytes(*size)?, *scale as i64);
                self.out.extend(text.ok_or("a decimal is too wide or too fine")?.bytes());
            }
            Node::Date => {
                let date =
                    DateTime::from_timestamp(self.long()?.saturating_mul(86_400), 0).ok_or("a date is out of range")?;
                self.put(format_args!("\"{}\"", date.date_naive()));
            }
            Node::Timestamp { nanos_each, is_local } => {
                let micros = (i128::from(self.long()?) * i128::from(*nanos_each)).div_euclid(1_000);
                let time =
                    micros.try_into().ok().and_then(DateTime::from_timestamp_micros).ok_or("a time is out of range")?;
                self.put(format_args!("\"{:?}{}\"", time.naive_utc(), if *is_local { "" } else { "Z" }));
            }
            Node::Union(branches) => self.choice(branches).and_then(|branch| self.value(branch, depth + 1))?,
            Node::Array(item) => self.blocks(*b"[]", |reader| reader.value(item, depth + 1))?,
            Node::Map(item) => {
                self.blocks(*b"{}", |reader| reader.bytes(None).and_then(|key| reader.member(key, item, depth)))?
            }
            Node::Record(fields) => {
                self.out.push(b'{');
                for (index, (name, field)) in fields.iter().enumerate() {
                    self.out.extend((index > 0).then_some(b','));
                    self.member(name.as_bytes(), field, depth)?;
                }
                self.out.push(b'}');
            }
        }
        Ok(())
    }

    fn member(&mut self, key: &[u8], value: &'a Node, depth: usize) -> Outcome {
        self.text(key);
        self.out.push(b':');
        self.value(value, depth + 1)
    }

    fn blocks(&mut self, [open, close]: [u8; 2], mut item: impl FnMut(&mut Self) -> Outcome) -> Outcome {
        self.out.push(open);
        let mut is_first = true;
        while let count = self.long()?
            && count != 0
        {
            // A negative count is followed by the block's size in bytes.
            if count < 0 {
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                self.out.extend((!std::mem::take(&mut is_first)).then_some(b','));
                item(self)?;
            }
        }
        self.out.push(close);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(kind: &str, datum: &[u8]) -> Outcome<String> {
        let mut json = Vec::new();
        to_json(&Schema::parse(kind, &[]).unwrap(), datum, BytesAs::Text, &mut json)
            .map(|()| String::from_utf8(json).unwrap())
    }

    #[test]
    fn every_prefix_of_a_record_is_refused() {
        let kind = r#"{"type": "record", "name": "r", "namespace": "n", "fields": [
            {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
            {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 3}},
            {"name": "tags", "type": {"type": "map", "values": "boolean"}},
            {"name": "next", "type": ["null", "r"]}]}"#;
        let datum = b"\x03\x02\xfb\x01\x06\x02k\x01\x00\x02\x00\x02\x7f\x00\x00";
        let inner = r#"{"at":"1970-01-01T00:00:00Z","price":0.127,"tags":{},"next":null}"#;
        let outer = format!(r#"{{"at":"1969-12-31T23:59:59.998Z","price":-0.005,"tags":{{"k":true}},"next":{inner}}}"#);
        assert_eq!(read(kind, datum), Ok(outer));
        assert!((0..datum.len()).all(|end| read(kind, &datum[..end]) == Err("it is cut short")));
    }

    #[test]
    fn a_tiny_datum_cannot_take_all_memory() {
        assert!(read(r#"{"type": "array", "items": "null"}"#, b"\xfe\xff\xff\xff\xff\x0f\x00").is_err());
    }
}
