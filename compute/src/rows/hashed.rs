//! Rows in the order of a hash of their keys. That is how a state too large for memory is divided: equal keys fall in
//! the same range of hashes, whichever process hashed them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array, UInt64Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, SchemaRef, TimeUnit, UInt64Type};
use arrow::row::{RowConverter, SortField};
use brackish_error::{Context, Error, Result};
use brackish_schemas::{bytes_in_memory, partition_hashes};

use crate::pipeline::batch;

pub type Hashes = RangeInclusive<u64>;

/// The column of a stored file that comes after the rows' own.
pub const HASH_COLUMN: &str = "_hash";

/// All hashes, in `count` ranges of one width.
pub fn hash_ranges(count: usize) -> impl Iterator<Item = Hashes> {
    let bound = move |index: usize| ((index as u128) << u64::BITS) / count as u128;
    (0..count).map(move |index| bound(index) as u64..=(bound(index + 1) - 1) as u64)
}

/// Nested values are left out, since they can be equal and still differ in their bytes.
pub(crate) fn hashes_of(keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let keys: Vec<_> = keys.iter().filter(|key| !key.data_type().is_nested()).collect();
    Ok(if keys.is_empty() { vec![0; rows] } else { partition_hashes(&keys)? })
}

#[derive(Clone)]
pub struct Hashed {
    pub rows: RecordBatch,
    hashes: ScalarBuffer<u64>,
}

impl Hashed {
    pub fn new(rows: &RecordBatch, keys: &[usize]) -> Result<Self> {
        let hashes = hashes_of(rows.project(keys)?.columns(), rows.num_rows())?;
        let mut order: Vec<(u64, u32)> = hashes.into_iter().zip(0..).collect();
        order.sort_unstable();
        let (hashes, order): (Vec<_>, Vec<_>) = order.into_iter().unzip();
        let order = UInt32Array::from(order);
        let columns = rows.columns().iter().map(|column| take(column, &order, None)).collect::<Result<_, _>>()?;
        Ok(Self { rows: batch(rows.schema_ref(), columns, order.len())?, hashes: hashes.into() })
    }

    /// From its first hash to its last, unless it has no rows.
    pub fn span(&self) -> Option<Hashes> {
        Some(*self.hashes.first()?..=*self.hashes.last()?)
    }

    fn slice(&self, start: usize, end: usize) -> Self {
        Self { rows: self.rows.slice(start, end - start), hashes: self.hashes.slice(start, end - start) }
    }

    fn end_of(&self, last: u64) -> usize {
        self.hashes.partition_point(|hash| *hash <= last)
    }

    pub fn within(&self, range: &Hashes) -> Self {
        self.slice(self.hashes.partition_point(|hash| hash < range.start()), self.end_of(*range.end()))
    }

    /// Pieces of about `bytes` in memory, of which no two share a hash.
    pub fn pieces(&self, bytes: usize) -> Vec<Self> {
        let count = self.hashes.len();
        let rows = (count * bytes).div_ceil(bytes_in_memory(&self.rows).max(1)).max(1);
        let mut pieces = Vec::new();
        let mut start = 0;
        while start < count {
            let end = self.end_of(self.hashes[count.min(start + rows) - 1]);
            pieces.push(self.slice(std::mem::replace(&mut start, end), end));
        }
        pieces
    }

    /// With its hashes, in types that come back from Parquet as they went in.
    pub fn to_stored(&self) -> Result<RecordBatch> {
        let mut columns = Vec::new();
        for (index, column) in self.rows.columns().iter().enumerate() {
            let stored: ArrayRef = match packer(column.data_type()) {
                Some(packer) => Arc::new(packer.convert_columns(std::slice::from_ref(column))?.try_into_binary()?),
                None => Arc::clone(column),
            };
            columns.push((format!("c{index}"), stored));
        }
        columns.push((HASH_COLUMN.to_owned(), Arc::new(UInt64Array::new(self.hashes.clone(), None))));
        Ok(RecordBatch::try_from_iter(columns)?)
    }

    /// The stored rows whose hashes are in `range`.
    pub fn from_stored(stored: RecordBatch, schema: &SchemaRef, range: &Hashes) -> Result<Self> {
        let hashes = stored.column_by_name(HASH_COLUMN).and_then(|hashes| hashes.as_primitive_opt::<UInt64Type>());
        let hashes = hashes.context("a file of groups has no hashes")?.values().clone();
        let Self { rows, hashes } = Self { rows: stored, hashes }.within(range);
        let unpack = |(field, column): (&Arc<Field>, &ArrayRef)| {
            let Some(packer) = packer(field.data_type()) else { return Ok::<_, Error>(Arc::clone(column)) };
            let parser = packer.parser();
            let packed = column.as_binary::<i32>().iter().map(|row| parser.parse(row.unwrap_or_default()));
            Ok(packer.convert_rows(packed)?.remove(0))
        };
        let columns = schema.fields().iter().zip(rows.columns()).map(unpack).collect::<Result<_>>()?;
        Ok(Self { rows: batch(schema, columns, hashes.len())?, hashes })
    }
}

/// Parquet has no intervals, and rounds or renames other types, so all but the plainest are stored in Arrow's row format.
fn packer(kind: &DataType) -> Option<RowConverter> {
    use DataType::{Binary, Boolean, Date32, Float32, Float64, LargeBinary, Timestamp, Utf8, Utf8View};
    match kind {
        Boolean | Float32 | Float64 | Utf8 | Utf8View | Binary | LargeBinary | Date32 => None,
        Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, _) => None,
        kind if kind.is_integer() => None,
        kind => RowConverter::new(vec![SortField::new(kind.clone())]).ok(),
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Float64Array, Int64Array};

    use super::*;

    #[test]
    fn ranges_cover_every_hash_once() {
        for count in [1, 2, 3, 1_000] {
            let ranges: Vec<_> = hash_ranges(count).collect();
            assert_eq!((*ranges[0].start(), *ranges[count - 1].end()), (0, u64::MAX));
            assert!(ranges.windows(2).all(|pair| pair[0].end() + 1 == *pair[1].start()));
        }
    }

    #[test]
    fn pieces_keep_equal_keys_together() {
        let keys: ArrayRef = Arc::new(Int64Array::from_iter_values((0..1_000).map(|row| row % 100)));
        let pieces = Hashed::new(&RecordBatch::try_from_iter([("k", keys)]).unwrap(), &[0]).unwrap().pieces(100);
        assert!(pieces.len() > 10 && pieces.iter().all(|piece| piece.rows.num_rows() % 10 == 0));
        assert_eq!(pieces.iter().map(|piece| piece.rows.num_rows()).sum::<usize>(), 1_000);
    }

    #[test]
    fn both_zeros_have_one_hash() {
        let hashes = hashes_of(&[Arc::new(Float64Array::from(vec![0.0, -0.0]))], 2).unwrap();
        assert_eq!(hashes[0], hashes[1]);
    }
}
