//! The messages that stand for one value: times, wrappers, decimals and JSON.

use chrono::NaiveDate;
use prost::encoding::WireType;

use super::schema::Kind;
use super::{Entry, Field, Message, Outcome, Reader, Value, wire};
use crate::Time;

/// In seconds, from the year 1 to the year 9999, as a `Timestamp` must be.
const TIMES: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;
const NANOS: i64 = 1_000_000_000;

#[derive(Clone, Copy, Debug)]
pub enum WellKnown {
    Timestamp,
    /// As a number of seconds.
    Duration,
    Date,
    Decimal,
    /// It means what its one field does.
    Wrapper,
    /// Any JSON value.
    Choice,
}

impl WellKnown {
    pub fn of(name: &str, fields: &[Field]) -> Option<Self> {
        let (well_known, count) = match name.strip_prefix("google.protobuf.").unwrap_or(name) {
            "google.type.Date" => (Self::Date, 3),
            "google.type.Decimal" => (Self::Wrapper, 1),
            "confluent.type.Decimal" => (Self::Decimal, 3),
            _ if !name.starts_with("google.protobuf.") => return None,
            "Timestamp" => (Self::Timestamp, 2),
            "Duration" => (Self::Duration, 2),
            "Value" => (Self::Choice, 6),
            "Struct" | "ListValue" | "DoubleValue" | "FloatValue" | "Int64Value" | "UInt64Value" | "Int32Value"
            | "UInt32Value" | "BoolValue" | "StringValue" | "BytesValue" => (Self::Wrapper, 1),
            _ => return None,
        };
        (fields.len() == count).then_some(well_known)
    }

    /// Whether a path such as `at.seconds` can name one of its fields.
    pub fn has_named_parts(self) -> bool {
        !matches!(self, Self::Wrapper | Self::Choice)
    }

    /// A time as writers give it, with its two numbers in order. That is too common to be split into entries first.
    #[inline]
    pub fn plain(self, mut rest: &[u8]) -> Option<Value<'static>> {
        let Self::Timestamp = self else { return None };
        let mut number = |field: u8| match rest.strip_prefix(&[field << 3]) {
            Some(after) => {
                rest = after;
                wire::value(field.into(), WireType::Varint, &mut rest).ok().map(|wire| wire.number() as i64)
            }
            None => Some(0),
        };
        let seconds = number(1)?;
        let nanos = number(2)?;
        time(seconds, nanos as i32).filter(|_| rest.is_empty())
    }

    pub fn read<'a>(self, reader: &mut Reader<'a>, message: &'a Message, entries: &[Entry<'a>]) -> Outcome<Value<'a>> {
        let last = |field| entries.iter().rfind(|entry| entry.field == field).map(|entry| entry.wire);
        let number = |field| last(field).map_or(0, |wire| wire.number() as i64);
        let small = |field| number(field) as i32;
        match self {
            Self::Timestamp => Ok(time(number(0), small(1)).ok_or("a time is out of range")?),
            Self::Duration => {
                let nanos = i128::from(number(0)) * i128::from(NANOS) + i128::from(small(1));
                let seconds = crate::decimal_text(&nanos.to_be_bytes(), 9).unwrap_or_default();
                Ok(reader.spelled(format_args!("{}", seconds.trim_end_matches('0').trim_end_matches('.'))))
            }
            // A part that is zero is not known, as the year of a birthday may be.
            Self::Date if (0..3).any(|part| small(part) == 0) => Ok(Value::Null),
            Self::Date => {
                let date = NaiveDate::from_ymd_opt(small(0), small(1) as u32, small(2) as u32);
                Ok(reader.spelled(format_args!("\"{}\"", date.ok_or("a date is out of range")?)))
            }
            Self::Decimal => {
                let text = crate::decimal_text(last(0).map_or(&[], |wire| wire.bytes()), small(2).into());
                Ok(reader.spelled(format_args!("{}", text.ok_or("a decimal is too wide or too fine")?)))
            }
            Self::Wrapper => reader.field(&message.fields[0], entries),
            Self::Choice => match entries.first().map(|entry| &message.fields[entry.field]) {
                Some(field) if !matches!(field.kind, Kind::Enum(_)) => reader.field(field, entries),
                _ => Ok(Value::Null),
            },
        }
    }
}

fn time(seconds: i64, nanos: i32) -> Option<Value<'static>> {
    let is_valid = TIMES.contains(&seconds) && (0..NANOS).contains(&nanos.into());
    is_valid.then(|| Value::Time(Time(seconds * 1_000_000 + i64::from(nanos) / 1_000)))
}
