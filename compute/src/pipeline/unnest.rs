//! `unnest`: a row for each item of a list, with several lists side by side.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{NullHandling, Result, not_impl_err};
use datafusion::logical_expr as logical;

use super::{batch, check_size, nullable};

pub struct Unnest {
    lists: Vec<usize>,
    /// For each output column, the input column that it comes from.
    origins: Vec<usize>,
    nulls: NullHandling,
    schema: SchemaRef,
}

impl Unnest {
    pub fn compile(plan: &logical::Unnest) -> Result<Self> {
        let is_plain_list = |(column, list): &(usize, logical::ColumnUnnestList)| {
            list.depth == 1 && matches!(plan.input.schema().field(*column).data_type(), DataType::List(_))
        };
        if !plan.struct_type_columns.is_empty() || !plan.list_type_columns.iter().all(is_plain_list) {
            return not_impl_err!("it unnests a struct, or two levels in one step");
        }
        Ok(Self {
            lists: plan.list_type_columns.iter().map(|(column, _)| *column).collect(),
            origins: plan.dependency_indices.clone(),
            nulls: plan.options.null_handling,
            schema: nullable(&plan.schema),
        })
    }

    pub fn run(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let length = |column: &usize, row: usize| {
            let lists = rows.column(*column).as_list::<i32>();
            match (lists.is_valid(row), self.nulls) {
                (true, NullHandling::PreserveAndExpandEmpty) => lists.value_length(row).max(1),
                (true, _) => lists.value_length(row),
                (false, nulls) => i32::from(nulls != NullHandling::Drop),
            }
        };
        let longest = |row| self.lists.iter().map(|column| length(column, row)).max().unwrap_or(0);
        let lengths: Vec<i32> = (0..rows.num_rows()).map(longest).collect();
        let total = lengths.iter().map(|length| *length as usize).sum();
        check_size(total)?;

        let outputs = || lengths.iter().enumerate().flat_map(|(row, length)| (0..*length).map(move |item| (row, item)));
        let repeated = UInt32Array::from(outputs().map(|(row, _)| row as u32).collect::<Vec<_>>());
        let column = |origin: &usize| -> Result<ArrayRef> {
            if !self.lists.contains(origin) {
                return Ok(take(rows.column(*origin), &repeated, None)?);
            }
            let lists = rows.column(*origin).as_list::<i32>();
            let index = |(row, item): (usize, i32)| {
                (lists.is_valid(row) && item < lists.value_length(row))
                    .then(|| (lists.value_offsets()[row] + item) as u32)
            };
            Ok(take(lists.values(), &outputs().map(index).collect::<UInt32Array>(), None)?)
        };
        batch(&self.schema, self.origins.iter().map(column).collect::<Result<_>>()?, total)
    }
}
