//! What the events of a stream with a primary key have besides those of any stream: [`PrimaryKey::ADDED_COLUMNS`].

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int32Array, RecordBatch, TimestampMicrosecondArray};
use arrow::buffer::NullBuffer;
use arrow::compute::or;
use arrow::datatypes::DataType;
use brackish_error::Result;
use brackish_schemas::{PrimaryKey, Records, Stream, UTC, timestamp_type};

pub fn added_fields(stream: &Stream) -> impl Iterator<Item = (&'static str, DataType)> {
    let types = [DataType::Boolean, DataType::Boolean, DataType::Int32, timestamp_type()];
    PrimaryKey::ADDED_COLUMNS.into_iter().zip(types).filter(|_| stream.primary_key.is_some())
}

/// Whether a tombstone lacks a declared column, although other events must have it.
pub fn may_be_absent(stream: &Stream, column: usize) -> bool {
    stream.primary_key.as_ref().is_some_and(|key| !key.columns.contains(&column) && stream.event_time != Some(column))
}

/// So far only the tombstones are marked as deleted.
pub fn added_columns(stream: &Stream, records: &Records, has_value: Option<&NullBuffer>) -> Vec<ArrayRef> {
    if stream.primary_key.is_none() {
        return Vec::new();
    }
    let rows = 0..records.len();
    let is_tombstone = |row| has_value.is_some_and(|has_value| has_value.is_null(row));
    let tombstones: ArrayRef = Arc::new(BooleanArray::from_iter(rows.clone().map(is_tombstone)));
    let (partitions, times): (Vec<i32>, Vec<i64>) =
        rows.map(|row| records.origin(row)).map(|origin| (origin.partition, origin.time.0)).unzip();
    vec![
        Arc::clone(&tombstones),
        tombstones,
        Arc::new(Int32Array::from(partitions)),
        Arc::new(TimestampMicrosecondArray::from(times).with_timezone(UTC)),
    ]
}

/// Takes a flag for each event.
pub fn with_deletions(stream: &Stream, events: &RecordBatch, deletes: Vec<bool>) -> Result<RecordBatch> {
    let mut columns = events.columns().to_vec();
    let deleted = &mut columns[stream.columns.len() + 1];
    *deleted = Arc::new(or(deleted.as_boolean(), &deletes.into())?);
    Ok(RecordBatch::try_new(events.schema(), columns)?)
}
