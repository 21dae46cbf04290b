//! A hash of values that is the same in every process and release, since sketches and sealed history store it.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use arrow::error::ArrowError;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// XXH3 of each value's plainest bytes, so that a value hashes alike whichever Arrow type carries it. The hashes of
/// nulls are arbitrary.
pub fn stable_hashes(array: &ArrayRef) -> Result<Vec<u64>, ArrowError> {
    of_plainest_bytes(array, xxh3_64)
}

/// For each row of some columns, a hash that is long enough to stand for the row.
pub fn stable_identities(columns: &[ArrayRef]) -> Result<Vec<u128>, ArrowError> {
    const ODD: u128 = 0x2d35_8dcc_aa6c_78a5_8bb8_4b93_962e_acc9;
    let mut combined = vec![0_u128; columns.first().map_or(0, |column| column.len())];
    for column in columns {
        for (row, hash) in of_plainest_bytes(column, xxh3_128)?.into_iter().enumerate() {
            combined[row] = combined[row].wrapping_mul(ODD).wrapping_add(if column.is_valid(row) { hash } else { 0 });
        }
    }
    Ok(combined)
}

fn of_plainest_bytes<T, F: Fn(&[u8]) -> T>(array: &ArrayRef, hash: F) -> Result<Vec<T>, ArrowError> {
    let of_number = |bits: u64| hash(&bits.to_le_bytes());
    Ok(match array.data_type() {
        DataType::Utf8 => {
            let texts = array.as_string::<i32>();
            (0..texts.len()).map(|row| hash(texts.value(row).as_bytes())).collect()
        }
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            let bytes = cast(array, &DataType::Binary)?;
            bytes.as_binary::<i32>().iter().map(|value| hash(value.unwrap_or_default())).collect()
        }
        kind if kind.is_floating() => {
            let numbers = cast(array, &DataType::Float64)?;
            numbers.as_primitive::<Float64Type>().values().iter().map(|x| of_number((x + 0.0).to_bits())).collect()
        }
        kind if kind.is_signed_integer() || matches!(kind, DataType::Timestamp(..) | DataType::Date32) => {
            let numbers = cast(array, &DataType::Int64)?;
            numbers.as_primitive::<Int64Type>().values().iter().map(|x| of_number(*x as u64)).collect()
        }
        _ => of_plainest_bytes(&cast(array, &DataType::Utf8)?, hash)?,
    })
}

/// One hash for each row of some key columns. Producers choose a partition by it.
pub fn partition_hashes(key: &[&ArrayRef]) -> Result<Vec<u64>, ArrowError> {
    let mut combined = vec![0_u64; key.first().map_or(0, |column| column.len())];
    for column in key {
        for (row, hash) in stable_hashes(column)?.into_iter().enumerate() {
            combined[row] = combined[row].wrapping_mul(31).wrapping_add(if column.is_valid(row) { hash } else { 0 });
        }
    }
    Ok(combined)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int32Array, Int64Array, StringArray, StringViewArray};

    use super::*;

    #[test]
    fn the_carrying_type_makes_no_difference() {
        let hash = |array: ArrayRef| stable_hashes(&array).unwrap();
        assert_eq!(hash(Arc::new(Int32Array::from(vec![-7]))), hash(Arc::new(Int64Array::from(vec![-7]))));
        assert_eq!(hash(Arc::new(StringArray::from(vec!["é"]))), hash(Arc::new(StringViewArray::from(vec!["é"]))));
        // XXH3's published value for the empty input.
        assert_eq!(hash(Arc::new(StringArray::from(vec![""]))), [0x2D06_8005_38D3_94C2]);
    }
}
