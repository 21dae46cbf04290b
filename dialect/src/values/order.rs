//! PostgreSQL's order of values, as bytes that sort the same way and are equal for equal values.

use bigdecimal::{BigDecimal, Signed, Zero};
use datafusion::common::Result;

use super::json::{self, Node};
use super::{Value, canonical, decimal};

/// Before each value. A shorter list comes first, and a null last.
const END: u8 = 0;
const KNOWN: u8 = 1;
const NULL: u8 = 2;

impl Value<'_> {
    /// Only keys of values of one type can be compared.
    pub fn key(&self) -> Result<Vec<u8>> {
        let mut key = Vec::new();
        self.write_key(&mut key).map(|()| key)
    }

    fn write_key(&self, out: &mut Vec<u8>) -> Result<()> {
        out.push(if self.is_null() { NULL } else { KNOWN });
        match self {
            Self::Null => {}
            Self::Boolean(value) => out.push((*value).into()),
            Self::Decimal(number) => write_decimal(number, out),
            Self::Real(_) | Self::Double(_) => {
                let bits = canonical(self.double()).to_bits() as i64;
                write_integer((if bits < 0 { bits ^ i64::MAX } else { bits }).into(), out);
            }
            Self::Text(_) | Self::Bytes(_) => write_bytes(self.bytes(), out),
            Self::Json(text) => write_json(text, true, out)?,
            Self::Interval(interval) => write_integer(interval.span(), out),
            Self::List(items) => {
                items.iter().try_for_each(|item| item.write_key(out))?;
                out.push(END);
            }
            Self::Record(fields) => fields.iter().try_for_each(|(_, value)| value.write_key(out))?,
            Self::Other(scalar) => write_bytes(scalar.to_string().as_bytes(), out),
            count => write_integer(count.int().into(), out),
        }
        Ok(())
    }
}

fn write_integer(number: i128, out: &mut Vec<u8>) {
    out.extend((number ^ i128::MIN).to_be_bytes());
}

/// A zero byte is escaped, so that two of them can mark the end.
fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(bytes.iter().flat_map(|byte| [Some(*byte), (*byte == 0).then_some(u8::MAX)]).flatten());
    out.extend([0, 0]);
}

fn write_decimal(number: &BigDecimal, out: &mut Vec<u8>) {
    out.push(u8::from(!number.is_negative()) + u8::from(number.is_positive()));
    if !number.is_zero() {
        let start = out.len();
        write_integer(decimal::magnitude(number).into(), out);
        write_bytes(number.abs().normalized().as_bigint_and_scale().0.to_string().as_bytes(), out);
        if number.is_negative() {
            out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}

/// As `jsonb`: by kind, and a larger array or object after a smaller one. An empty array on its own is first of all.
fn write_json(text: &str, is_outermost: bool, out: &mut Vec<u8>) -> Result<()> {
    match json::parse(text)? {
        Node::Array(items) if items.is_empty() && is_outermost => out.push(0),
        Node::Null => out.push(1),
        Node::String(text) => {
            out.push(2);
            write_bytes(text.as_bytes(), out);
        }
        Node::Number(digits) => {
            out.push(3);
            write_decimal(&json::number(digits)?, out);
        }
        Node::Boolean(value) => out.extend([4, value.into()]),
        Node::Array(items) => {
            out.push(5);
            out.extend(items.len().to_be_bytes());
            items.iter().try_for_each(|item| write_json(item, false, out))?;
        }
        Node::Object(members) => {
            let members = json::in_normal_order(members);
            out.push(6);
            out.extend(members.len().to_be_bytes());
            for (key, value) in members {
                write_bytes(key.as_bytes(), out);
                write_json(value, false, out)?;
            }
        }
    }
    Ok(())
}
