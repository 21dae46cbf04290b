//! Changes: rows with one more column, the sign, which says whether each is added or removed.
//!
//! A row that is there twice is added twice, and an update removes one row and adds another. So changes add up in any
//! order, and rows that are only ever added cost nothing but the sign.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::not;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::row::{RowConverter, SortField};
use brackish_error::Result;
use hashbrown::HashMap;

use crate::Hashed;
use crate::rows::{numbered, of_columns};

/// That of the changes to rows of `schema`.
pub fn signed_schema(schema: &SchemaRef) -> SchemaRef {
    numbered(schema.fields().iter().map(|field| field.data_type().clone()).chain([DataType::Boolean]))
}

pub fn signed(rows: &RecordBatch, is_added: bool) -> Result<RecordBatch> {
    let count = rows.num_rows();
    let signs = if is_added { BooleanBuffer::new_set(count) } else { BooleanBuffer::new_unset(count) };
    let signs: ArrayRef = Arc::new(BooleanArray::from(signs));
    Ok(of_columns([rows.columns(), &[signs]].concat(), count)?)
}

pub fn signs(changes: &RecordBatch) -> &BooleanArray {
    changes.column(changes.num_columns() - 1).as_boolean()
}

impl Hashed {
    pub(crate) fn signed(&self, is_added: bool) -> Result<Self> {
        self.with_columns(signed(&self.rows, is_added)?.columns().to_vec())
    }

    /// Its columns but the sign.
    pub(crate) fn values(&self) -> &[ArrayRef] {
        &self.rows.columns()[..self.rows.num_columns() - 1]
    }

    pub(crate) fn added(&self) -> Result<Self> {
        self.filter(signs(&self.rows))
    }

    pub(crate) fn removed(&self) -> Result<Self> {
        self.filter(&not(signs(&self.rows))?)
    }

    pub(crate) fn negated(&self) -> Result<Self> {
        self.with_columns([self.values(), &[Arc::new(not(signs(&self.rows))?)]].concat())
    }

    /// Without the rows that are both added and removed. Of all the changes to an index, that leaves its rows.
    pub fn cancelled(self) -> Result<Self> {
        let is_added = signs(&self.rows);
        if [0, self.len()].contains(&is_added.true_count()) {
            return Ok(self);
        }
        let is_mixed =
            |rows: &std::ops::Range<usize>| rows.clone().any(|row| is_added.value(row) != is_added.value(rows.start));
        let mixed: Vec<u32> = self.groups().filter(is_mixed).flatten().map(|row| row as u32).collect();
        let candidates = self.take(mixed.clone())?;
        let fields = candidates.values().iter().map(|column| SortField::new(column.data_type().clone()));
        let encoded = RowConverter::new(fields.collect())?.convert_columns(candidates.values())?;
        let bytes = |row: usize| if candidates.values().is_empty() { &[][..] } else { encoded.row(row).data() };

        let mut kept = vec![true; self.len()];
        for group in candidates.groups() {
            let (added, removed): (Vec<_>, Vec<_>) = group.partition(|row| is_added.value(mixed[*row] as usize));
            let mut cancel = |one: usize, other: usize| {
                kept[mixed[one] as usize] = false;
                kept[mixed[other] as usize] = false;
            };
            // An update of one row is by far the commonest, and needs no table.
            if let [only] = removed[..] {
                added.into_iter().filter(|row| bytes(*row) == bytes(only)).take(1).for_each(|row| cancel(row, only));
                continue;
            }
            let mut waiting: HashMap<&[u8], Vec<usize>> = HashMap::with_capacity(removed.len());
            removed.into_iter().for_each(|row| waiting.entry(bytes(row)).or_default().push(row));
            for row in added {
                if let Some(other) = waiting.get_mut(bytes(row)).and_then(Vec::pop) {
                    cancel(row, other);
                }
            }
        }
        self.filter(&kept.into())
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int64Array;
    use arrow::datatypes::Int64Type;

    use super::*;

    /// A negative number is the removal of its opposite. All have one key.
    fn left(changes: &[i64]) -> Vec<i64> {
        let values = Arc::new(Int64Array::from_iter_values(changes.iter().map(|change| change.abs())));
        let is_added = Arc::new(BooleanArray::from_iter(changes.iter().map(|change| *change > 0)));
        let rows = of_columns(vec![values, is_added], changes.len()).unwrap();
        let rows = Hashed::new(&rows, &[]).unwrap().cancelled().unwrap().rows;
        let values = rows.column(0).as_primitive::<Int64Type>().values().iter().zip(signs(&rows).values());
        values.map(|(value, is_added)| if is_added { *value } else { -value }).collect()
    }

    #[test]
    fn a_removal_takes_one_copy_wherever_it_is() {
        assert_eq!(left(&[-1, 1, 1, 2]), [1, 2]);
        assert_eq!(left(&[1, 1, 1, -1, -1, 2, -3]), [1, 2, -3]);
        assert_eq!(left(&[1, -1, -1]), [-1]);
    }
}
