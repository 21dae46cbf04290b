//! Our columns as Cassandra's.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use scylla::value::{CqlDate, CqlDecimal, CqlTimestamp, CqlValue};

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A sink's columns have only the types that a stream can declare.
pub fn type_name(kind: &DataType) -> String {
    match kind {
        DataType::Boolean => "boolean".into(),
        DataType::Int32 => "int".into(),
        DataType::Int64 => "bigint".into(),
        DataType::Float64 => "double".into(),
        DataType::Decimal128(..) => "decimal".into(),
        DataType::Timestamp(..) => "timestamp".into(),
        DataType::Date32 => "date".into(),
        DataType::List(item) => format!("frozen<list<{}>>", type_name(item.data_type())),
        _ => "text".into(),
    }
}

/// Cassandra keeps times to the millisecond, and its lists hold no nulls.
pub fn value(column: &ArrayRef, row: usize) -> Option<CqlValue> {
    column.is_valid(row).then(|| match column.data_type() {
        DataType::Boolean => CqlValue::Boolean(column.as_boolean().value(row)),
        DataType::Int32 => CqlValue::Int(column.as_primitive::<Int32Type>().value(row)),
        DataType::Int64 => CqlValue::BigInt(column.as_primitive::<Int64Type>().value(row)),
        DataType::Float64 => CqlValue::Double(column.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal128(_, scale) => {
            let digits = column.as_primitive::<Decimal128Type>().value(row);
            let unused = (if digits < 0 { !digits } else { digits }.leading_zeros() as usize - 1) / 8;
            let bytes = &digits.to_be_bytes()[unused..];
            CqlValue::Decimal(CqlDecimal::from_signed_be_bytes_slice_and_exponent(bytes, (*scale).into()))
        }
        DataType::Timestamp(..) => CqlValue::Timestamp(CqlTimestamp(
            column.as_primitive::<TimestampMicrosecondType>().value(row).div_euclid(1_000),
        )),
        // Its days count from 2^31 at the epoch.
        DataType::Date32 => CqlValue::Date(CqlDate(column.as_primitive::<Date32Type>().value(row) as u32 ^ (1 << 31))),
        DataType::List(_) => {
            let items = column.as_list::<i32>().value(row);
            CqlValue::List((0..items.len()).filter_map(|item| value(&items, item)).collect())
        }
        _ => CqlValue::Text(column.as_string::<i32>().value(row).to_owned()),
    })
}

/// Bytes that are equal for equal keys, whether they were made here or read back.
pub fn identity<'a>(key: impl IntoIterator<Item = &'a Option<CqlValue>>, bytes: &mut Vec<u8>) {
    for value in key {
        match value {
            Some(CqlValue::Text(text)) => bytes.extend(text.len().to_le_bytes().into_iter().chain(text.bytes())),
            Some(CqlValue::Int(number)) => bytes.extend(number.to_le_bytes()),
            Some(CqlValue::BigInt(number) | CqlValue::Timestamp(CqlTimestamp(number))) => {
                bytes.extend(number.to_le_bytes())
            }
            Some(CqlValue::Date(CqlDate(day))) => bytes.extend(day.to_le_bytes()),
            Some(CqlValue::Boolean(flag)) => bytes.push((*flag).into()),
            other => bytes.extend(format!("{other:?};").bytes()),
        }
    }
}
