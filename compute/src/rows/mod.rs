//! Batches of rows as such: their bytes, their order by hash, changes to them, and how two of them differ.

pub mod changes;
pub mod diff;
pub mod hashed;
pub mod ipc;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{DFSchema, Result};

use crate::pipeline::batch;

/// A schema whose columns are `c0`, `c1` and so on.
pub fn numbered(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let fields = types.into_iter().enumerate().map(|(index, kind)| Field::new(format!("c{index}"), kind, true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

pub fn types_of(schema: &DFSchema) -> Vec<DataType> {
    schema.fields().iter().map(|field| field.data_type().clone()).collect()
}

/// A batch with a [`numbered`] schema.
pub fn of_columns(columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    batch(&numbered(columns.iter().map(|column| column.data_type().clone())), columns, rows)
}
