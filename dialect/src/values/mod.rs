//! Single values, as functions take and give them, and their way out of and into Arrow's columns.

pub mod calendar;
pub mod convert;
pub mod decimal;
pub mod interval;
mod interval_text;
pub mod json;
pub mod order;
pub mod text;
pub mod time_text;
pub mod zone;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, ListArray, PrimitiveArray, StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use bigdecimal::{BigDecimal, ToPrimitive};
use datafusion::common::{Result, ScalarValue};

use self::interval::Interval;
use self::zone::Zone;
use crate::types::{NUMERIC_PLACES, Type};

/// An item takes several times as much memory here as in a column, which the budget must hear of for such a list.
const LONG_LIST: usize = 1_024;

/// Times are in microseconds, and dates in days, since 1970.
#[derive(Clone, Debug, Default)]
pub enum Value<'a> {
    #[default]
    Null,
    Boolean(bool),
    Int(i64),
    Decimal(BigDecimal),
    Real(f32),
    Double(f64),
    Text(Cow<'a, str>),
    Json(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Date(i64),
    Time(i64),
    Timestamp(i64),
    Instant(i64),
    Zoned(i64, Zone),
    Interval(Interval),
    List(Vec<Value<'a>>),
    Record(Vec<(String, Value<'a>)>),
    Other(Box<ScalarValue>),
}

/// No float is ever -0 or a NaN with a sign. Arrow's bitwise order and hashes are then PostgreSQL's.
#[inline]
pub fn canonical(number: f64) -> f64 {
    if number.is_nan() { f64::NAN } else { number + 0.0 }
}

/// A function's signature has fixed the types of its arguments, so these give a zero for any other type.
impl<'a> Value<'a> {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// `None` for null.
    pub fn known(&self) -> Option<&Self> {
        (!self.is_null()).then_some(self)
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Self::Boolean(true))
    }

    /// An integer, or the count that a date or a time is held as.
    pub fn int(&self) -> i64 {
        match self {
            Self::Int(count) | Self::Date(count) | Self::Time(count) => *count,
            Self::Timestamp(micros) | Self::Instant(micros) | Self::Zoned(micros, _) => *micros,
            _ => 0,
        }
    }

    pub fn double(&self) -> f64 {
        match self {
            Self::Double(number) => *number,
            Self::Real(number) => f64::from(*number),
            Self::Decimal(number) => decimal::to_double(number),
            other => other.int() as f64,
        }
    }

    pub fn decimal(&self) -> Cow<'_, BigDecimal> {
        if let Self::Decimal(number) = self { Cow::Borrowed(number) } else { Cow::Owned(self.int().into()) }
    }

    pub fn text(&self) -> &str {
        if let Self::Text(text) | Self::Json(text) = self { text } else { "" }
    }

    pub fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { self.text().as_bytes() }
    }

    /// What the clock reads at a moment, in its own zone.
    pub fn local(&self) -> i64 {
        match self {
            Self::Date(days) => days * calendar::DAY,
            Self::Zoned(micros, zone) => zone.local(*micros),
            other => other.int(),
        }
    }

    pub fn interval(&self) -> Interval {
        if let Self::Interval(interval) = self { *interval } else { Interval::of_micros(self.int()) }
    }

    pub fn items(&self) -> &[Value<'a>] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn json(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Json(text.into())
    }

    /// About how much of a column it takes.
    pub fn size(&self) -> usize {
        match self {
            Self::List(items) => items.iter().map(|item| size_of::<Self>() + item.size()).sum(),
            Self::Record(fields) => {
                fields.iter().map(|(name, value)| size_of::<Self>() + name.len() + value.size()).sum()
            }
            other => other.bytes().len(),
        }
    }

    pub fn read(column: &'a dyn Array, kind: &Type, row: usize) -> Result<Self> {
        fn at<T: ArrowPrimitiveType>(column: &dyn Array, row: usize) -> T::Native {
            column.as_primitive::<T>().value(row)
        }
        if column.is_null(row) || column.data_type().is_null() {
            return Ok(Self::Null);
        }
        Ok(match kind {
            Type::Unknown | Type::Text => Self::Text(column.as_string::<i32>().value(row).into()),
            Type::Json | Type::Jsonb => Self::json(column.as_string::<i32>().value(row)),
            Type::Boolean => Self::Boolean(column.as_boolean().value(row)),
            Type::SmallInt => Self::Int(at::<Int16Type>(column, row).into()),
            Type::Int => Self::Int(at::<Int32Type>(column, row).into()),
            Type::WideInt | Type::BigInt | Type::Whole => Self::Int(at::<Int64Type>(column, row)),
            Type::Decimal(_, scale) => {
                Self::Decimal(BigDecimal::new(at::<Decimal128Type>(column, row).into(), (*scale).into()))
            }
            Type::Numeric => Self::Decimal(decimal::of_numeric(at::<Decimal256Type>(column, row))),
            Type::Approximate => Self::Decimal(decimal::of_shortest(at::<Float64Type>(column, row))?),
            Type::Real => Self::Real(at::<Float32Type>(column, row)),
            Type::Double => Self::Double(at::<Float64Type>(column, row)),
            Type::Bytes => Self::Bytes(column.as_binary::<i32>().value(row).into()),
            Type::Date => Self::Date(at::<Date32Type>(column, row).into()),
            Type::Time => Self::Time(at::<Time64MicrosecondType>(column, row)),
            Type::Timestamp => Self::Timestamp(at::<TimestampMicrosecondType>(column, row)),
            Type::Instant => Self::Instant(at::<TimestampMicrosecondType>(column, row)),
            Type::Zoned(zone, _) => Self::Zoned(at::<TimestampMicrosecondType>(column, row), Zone::of_type(zone)?),
            Type::Interval => Self::Interval(at::<IntervalMonthDayNanoType>(column, row).into()),
            Type::List(item) => {
                let lists = column.as_list::<i32>();
                let rows = lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize;
                if rows.len() > LONG_LIST {
                    // Most functions copy the items once.
                    brackish_budget::reserve(2 * rows.len() * size_of::<Self>());
                }
                Self::List(rows.map(|row| Self::read(lists.values().as_ref(), item, row)).collect::<Result<_>>()?)
            }
            Type::Record(fields) => {
                let members = fields.iter().zip(column.as_struct().columns());
                let values =
                    members.map(|((name, kind), values)| Ok((name.clone(), Self::read(values.as_ref(), kind, row)?)));
                Self::Record(values.collect::<Result<_>>()?)
            }
            Type::Other(_) => Self::Other(Box::new(ScalarValue::try_from_array(column, row)?)),
        })
    }
}

/// The values have been through [`convert::convert`], so they fit the type.
pub fn column(values: Vec<Value>, kind: &Type) -> Result<ArrayRef> {
    fn primitives<T: ArrowPrimitiveType>(values: &[Value], kind: &Type, of: impl Fn(&Value) -> T::Native) -> ArrayRef {
        let column: PrimitiveArray<T> = values.iter().map(|value| value.known().map(&of)).collect();
        Arc::new(column.with_data_type(kind.arrow()))
    }
    let known = || values.iter().map(Value::known);
    let nulls = || Some(known().map(|value| value.is_some()).collect::<NullBuffer>());
    Ok(match kind {
        Type::Unknown | Type::Text | Type::Json | Type::Jsonb => {
            Arc::new(known().map(|value| value.map(Value::text)).collect::<StringArray>())
        }
        Type::Bytes => Arc::new(known().map(|value| value.map(Value::bytes)).collect::<BinaryArray>()),
        Type::Boolean => Arc::new(known().map(|value| value.map(Value::is_true)).collect::<BooleanArray>()),
        Type::SmallInt => primitives::<Int16Type>(&values, kind, |value| value.int() as i16),
        Type::Int => primitives::<Int32Type>(&values, kind, |value| value.int() as i32),
        Type::WideInt | Type::BigInt | Type::Whole => primitives::<Int64Type>(&values, kind, |value| value.int()),
        Type::Decimal(_, scale) => primitives::<Decimal128Type>(&values, kind, |value| {
            decimal::units(&value.decimal(), (*scale).into()).to_i128().unwrap_or_default()
        }),
        Type::Numeric => primitives::<Decimal256Type>(&values, kind, |value| {
            decimal::to_i256(&decimal::units(&value.decimal(), NUMERIC_PLACES.into()))
        }),
        Type::Real => primitives::<Float32Type>(&values, kind, |value| canonical(value.double()) as f32),
        Type::Approximate | Type::Double => primitives::<Float64Type>(&values, kind, |value| canonical(value.double())),
        Type::Date => primitives::<Date32Type>(&values, kind, |value| value.int() as i32),
        Type::Time => primitives::<Time64MicrosecondType>(&values, kind, |value| value.int()),
        Type::Timestamp | Type::Instant | Type::Zoned(..) => {
            primitives::<TimestampMicrosecondType>(&values, kind, |value| value.int())
        }
        Type::Interval => primitives::<IntervalMonthDayNanoType>(&values, kind, |value| value.interval().into()),
        Type::List(item) => {
            let offsets = OffsetBuffer::from_lengths(values.iter().map(|value| value.items().len()));
            let nulls = nulls();
            let items =
                values.into_iter().flat_map(|value| if let Value::List(items) = value { items } else { Vec::new() });
            let field = Arc::new(Field::new_list_field(item.arrow(), true));
            Arc::new(ListArray::try_new(field, offsets, column(items.collect(), item)?, nulls)?)
        }
        Type::Record(fields) => {
            let member = |(index, (_, kind)): (usize, &(String, Type))| {
                let of_record = values.iter().map(|value| match value {
                    Value::Record(members) => members[index].1.clone(),
                    _ => Value::Null,
                });
                column(of_record.collect(), kind)
            };
            let columns = fields.iter().enumerate().map(member).collect::<Result<_>>()?;
            let fields = fields.iter().map(|(name, kind)| Field::new(name, kind.arrow(), true)).collect();
            Arc::new(StructArray::try_new_with_length(fields, columns, nulls(), values.len())?)
        }
        Type::Other(kind) if values.is_empty() => arrow::array::new_empty_array(kind),
        Type::Other(kind) => {
            let null = ScalarValue::try_from(kind)?;
            let scalars =
                values.into_iter().map(|value| if let Value::Other(scalar) = value { *scalar } else { null.clone() });
            ScalarValue::iter_to_array(scalars)?
        }
    })
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {
        $(impl From<$source> for Value<'_> {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        })*
    };
}

value_from!(bool => Boolean, i32 => Int, u32 => Int, i64 => Int, f64 => Double, BigDecimal => Decimal);
value_from!(String => Text, Vec<u8> => Bytes, Interval => Interval);

impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

/// The text is copied, so that a function can return a part of its argument.
impl From<&str> for Value<'_> {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a, T: Into<Value<'a>>> FromIterator<T> for Value<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
