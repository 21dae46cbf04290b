//! Rows in the order of a hash of their keys. That is how indexes, and states too large for memory, are divided: equal
//! keys fall in the same range of hashes, whichever process hashed them.

use std::cmp::Ordering;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, UInt64Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{cast, concat_batches, filter, interleave, take_arrays};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, SchemaRef, UInt64Type};
use brackish_error::{Context, Result};
use brackish_schemas::stable_hashes;
use xxhash_rust::xxh3::xxh3_64;

use crate::engine::batch_bytes;
use crate::pipeline::{batch, filtered};
use crate::rows::{ipc, of_columns};

pub type Hashes = RangeInclusive<u64>;

pub const ALL_HASHES: Hashes = 0..=u64::MAX;

/// Integers that differ in these bits alone get neighbouring hashes. Ids mostly rise with time, so new rows then meet
/// few blocks of an index.
const NEIGHBOURS: u64 = 0xff;

/// Nested values are left out, since they can be equal and still differ in their bytes. With no key the hash is zero.
pub(crate) fn hashes_of(keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut combined = vec![0_u64; rows];
    for key in keys.iter().filter(|key| !key.data_type().is_nested()) {
        let nulls = key.logical_nulls();
        for (row, (all, own)) in combined.iter_mut().zip(of_values(key)?).enumerate() {
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            *all = all.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(if is_null { 0 } else { own });
        }
    }
    Ok(combined)
}

fn of_values(values: &ArrayRef) -> Result<Vec<u64>> {
    let of_integer = |value: &i64| {
        let bits = *value as u64;
        xxh3_64(&(bits & !NEIGHBOURS).to_le_bytes()) & !NEIGHBOURS | bits & NEIGHBOURS
    };
    Ok(match values.data_type() {
        kind if kind.is_integer() || *kind == DataType::Boolean => {
            cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().values().iter().map(of_integer).collect()
        }
        DataType::Decimal128(..) => {
            values.as_primitive::<Decimal128Type>().values().iter().map(|value| xxh3_64(&value.to_le_bytes())).collect()
        }
        _ => stable_hashes(values)?,
    })
}

/// How many of some rising hashes are below `hash`. It is quick where they are few.
fn count_below(hashes: &[u64], hash: u64) -> usize {
    let mut bound = 1;
    while hashes.get(bound).is_some_and(|own| *own < hash) {
        bound *= 2;
    }
    hashes[..bound.min(hashes.len())].partition_point(|own| *own < hash)
}

/// This sort finds the stretches that are in order, so it also merges.
fn in_order<T>(mut rows: Vec<(u64, T)>) -> (Vec<u64>, Vec<T>) {
    rows.sort_by_key(|(hash, _)| *hash);
    rows.into_iter().unzip()
}

#[derive(Clone, Debug)]
pub struct Hashed {
    pub rows: RecordBatch,
    hashes: ScalarBuffer<u64>,
}

impl Hashed {
    pub fn new(rows: &RecordBatch, keys: &[usize]) -> Result<Self> {
        Self::with_hashes(rows.clone(), hashes_of(rows.project(keys)?.columns(), rows.num_rows())?)
    }

    pub(crate) fn with_hashes(rows: RecordBatch, hashes: Vec<u64>) -> Result<Self> {
        if hashes.is_sorted() {
            return Ok(Self { rows, hashes: hashes.into() });
        }
        let (hashes, order) = in_order(hashes.into_iter().zip(0_u32..).collect());
        let columns = take_arrays(rows.columns(), &UInt32Array::from(order), None)?;
        Ok(Self { rows: batch(rows.schema_ref(), columns, hashes.len())?, hashes: hashes.into() })
    }

    /// For rows that are only ever read all together. Each has its number for a hash.
    pub fn in_their_order(rows: RecordBatch) -> Self {
        Self { hashes: (0..rows.num_rows() as u64).collect(), rows }
    }

    pub fn merge<'a>(schema: &SchemaRef, parts: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let parts: Vec<&Self> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        if let [only] = parts[..] {
            return Ok(only.clone());
        }
        let hashes = parts.iter().map(|part| part.hashes()).collect::<Vec<_>>().concat();
        if hashes.is_sorted() {
            return Self::with_hashes(concat_batches(schema, parts.iter().map(|part| &part.rows))?, hashes);
        }
        let places =
            (0_u32..).zip(&parts).flat_map(|(number, part)| (0..part.len() as u32).map(move |row| (number, row)));
        let (hashes, places) = in_order(hashes.into_iter().zip(places).collect());
        let places: Vec<_> = places.into_iter().map(|(part, row)| (part as usize, row as usize)).collect();
        let column = |index: usize| {
            interleave(&parts.iter().map(|part| part.rows.column(index).as_ref()).collect::<Vec<_>>(), &places)
        };
        let columns = (0..schema.fields().len()).map(column).collect::<Result<_, _>>()?;
        Ok(Self { rows: batch(schema, columns, places.len())?, hashes: hashes.into() })
    }

    pub fn and(&self, other: &Self) -> Result<Self> {
        Self::merge(self.rows.schema_ref(), [self, other])
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    /// In memory.
    pub fn bytes(&self) -> usize {
        batch_bytes(&self.rows) + size_of_val(self.hashes())
    }

    pub(crate) fn hashes(&self) -> &[u64] {
        &self.hashes
    }

    /// Each of its hashes once.
    pub fn distinct(&self) -> Vec<u64> {
        self.groups().map(|rows| self.hashes[rows.start]).collect()
    }

    /// The rows of each hash.
    pub(crate) fn groups(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        self.hashes.chunk_by(u64::eq).map(move |group| {
            end += group.len();
            end - group.len()..end
        })
    }

    /// From its first hash to its last, unless it has no rows.
    pub fn span(&self) -> Option<Hashes> {
        Some(*self.hashes.first()?..=*self.hashes.last()?)
    }

    /// Other columns for the same rows.
    pub(crate) fn with_columns(&self, columns: Vec<ArrayRef>) -> Result<Self> {
        Ok(Self { rows: of_columns(columns, self.len())?, hashes: self.hashes.clone() })
    }

    /// Its leading columns, as many as `schema` has.
    pub fn narrowed(&self, schema: &SchemaRef) -> Result<Self> {
        Ok(Self { rows: batch(schema, self.rows.columns().to_vec(), self.len())?, hashes: self.hashes.clone() })
    }

    pub(crate) fn slice(&self, Range { start, end }: Range<usize>) -> Self {
        Self { rows: self.rows.slice(start, end - start), hashes: self.hashes.slice(start, end - start) }
    }

    fn end_of(&self, last: u64) -> usize {
        self.hashes.partition_point(|hash| *hash <= last)
    }

    pub fn within(&self, range: &Hashes) -> Self {
        self.slice(self.hashes.partition_point(|hash| hash < range.start())..self.end_of(*range.end()))
    }

    pub(crate) fn filter(&self, kept: &BooleanArray) -> Result<Self> {
        let hashes = filter(&UInt64Array::new(self.hashes.clone(), None), kept)?;
        let hashes = hashes.as_primitive::<UInt64Type>().values().clone();
        Ok(Self { rows: filtered(self.rows.clone(), kept)?, hashes })
    }

    /// `rows` rise.
    pub(crate) fn take(&self, rows: Vec<u32>) -> Result<Self> {
        let hashes: ScalarBuffer<u64> = rows.iter().map(|row| self.hashes[*row as usize]).collect();
        let columns = take_arrays(self.rows.columns(), &UInt32Array::from(rows), None)?;
        Ok(Self { rows: batch(self.rows.schema_ref(), columns, hashes.len())?, hashes })
    }

    fn find(&self, mut wanted: &[u64]) -> Vec<u32> {
        let mut found = Vec::new();
        let mut row = 0;
        while let Some((own, next)) = self.hashes.get(row).zip(wanted.first()) {
            match own.cmp(next) {
                Ordering::Less => row += count_below(&self.hashes[row..], *next),
                Ordering::Greater => wanted = &wanted[count_below(wanted, *own)..],
                Ordering::Equal => {
                    found.push(row as u32);
                    row += 1;
                }
            }
        }
        found
    }

    /// The rows that have one of some rising hashes.
    pub fn select(&self, wanted: &[u64]) -> Result<Self> {
        let found = self.find(wanted);
        if found.len() == self.len() { Ok(self.clone()) } else { self.take(found) }
    }

    /// The others.
    pub(crate) fn without(&self, unwanted: &[u64]) -> Result<Self> {
        let mut kept = vec![true; self.len()];
        self.find(unwanted).into_iter().for_each(|row| kept[row as usize] = false);
        self.filter(&kept.into())
    }

    /// Pieces of about `bytes` in memory, of which no two share a hash.
    pub fn pieces(&self, bytes: usize) -> Vec<Self> {
        let count = self.len();
        let rows = (count * bytes).div_ceil(self.bytes().max(1)).max(1);
        let mut pieces = Vec::new();
        let mut start = 0;
        while start < count {
            let end = self.end_of(self.hashes[count.min(start + rows) - 1]);
            pieces.push(self.slice(start..end));
            start = end;
        }
        pieces
    }

    /// The hashes are its last column.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let hashes: ArrayRef = Arc::new(UInt64Array::new(self.hashes.clone(), None));
        ipc::encode(&of_columns([self.rows.columns(), &[hashes]].concat(), self.len())?)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut rows = ipc::decode(bytes)?;
        let hashes = rows.num_columns().checked_sub(1).map(|last| rows.remove_column(last));
        let hashes = hashes.as_ref().and_then(|hashes| hashes.as_primitive_opt::<UInt64Type>());
        Ok(Self { hashes: hashes.context("a block has no hashes")?.values().clone(), rows })
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Float64Array, Int64Array};

    use super::*;

    fn hundred_keys() -> Hashed {
        let keys: ArrayRef = Arc::new(Int64Array::from_iter_values((0..1_000).map(|row| row % 100 * 77)));
        Hashed::new(&of_columns(vec![keys], 1_000).unwrap(), &[0]).unwrap()
    }

    #[test]
    fn pieces_keep_equal_keys_together() {
        let pieces = hundred_keys().pieces(200);
        assert!(pieces.len() > 10 && pieces.iter().all(|piece| piece.len() % 10 == 0));
        assert_eq!(pieces.iter().map(Hashed::len).sum::<usize>(), 1_000);
    }

    #[test]
    fn a_selection_has_every_row_of_its_hashes_however_sparse_they_are() {
        let rows = hundred_keys();
        for step in [1, 2, 7, 99] {
            let present: Vec<u64> = rows.distinct().into_iter().step_by(step).collect();
            let wanted: Vec<u64> = [0].into_iter().chain(present.clone()).chain([u64::MAX]).collect();
            let found = rows.select(&wanted).unwrap();
            assert_eq!((found.len(), found.distinct()), (10 * present.len(), present));
            assert_eq!(rows.without(&wanted).unwrap().and(&found).unwrap().rows, rows.rows);
        }
    }

    #[test]
    fn both_zeros_have_one_hash() {
        let hashes = hashes_of(&[Arc::new(Float64Array::from(vec![0.0, -0.0]))], 2).unwrap();
        assert_eq!(hashes[0], hashes[1]);
    }
}
