//! Filling one column from the values that were found for it.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, PrimitiveBuilder, StringBuilder};
use arrow::datatypes::{ArrowPrimitiveType, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType};

use crate::decode::interleaved;
use crate::protobuf::Value;
use crate::{Column, ColumnType};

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

pub struct Builder<'a> {
    /// Has a null for each of the others.
    plain: Plain,
    /// With their rows.
    pub others: Vec<(usize, Value<'a>)>,
}

impl<'a> Builder<'a> {
    pub fn new(column: &Column, rows: usize) -> Self {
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

    pub fn extend(&mut self, first_row: usize, values: impl Iterator<Item = Value<'a>>) {
        let values = (first_row..).zip(values);
        let others = &mut self.others;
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
                // What -0 becomes, like NaN, is for the rules of JSON to say.
                Value::Float(float) if float.is_normal() || float.to_bits() == 0 => Some(float),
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
    pub fn finish(&self, rows: usize, others: &ArrayRef) -> ArrayRef {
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
        interleaved([&plain, others], &picks)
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
