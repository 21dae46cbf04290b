//! Batches as bytes, in Arrow's stream format, which holds any type that a plan can produce.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use brackish_error::Result;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::engine::batch_bytes;

/// More than a column's description and padding take. It also gets a bit for each row, even if none is null.
const COLUMN_BYTES: usize = 512;

pub fn encode(batch: &RecordBatch) -> Result<Vec<u8>> {
    let room = batch_bytes(batch) + (COLUMN_BYTES + batch.num_rows() / 8) * (batch.num_columns() + 1);
    let mut writer = StreamWriter::try_new(Vec::with_capacity(room), batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}

pub fn decode(bytes: &[u8]) -> Result<RecordBatch> {
    let reader = StreamReader::try_new(bytes, None)?;
    let schema = reader.schema();
    Ok(concat_batches(&schema, &reader.collect::<Result<Vec<_>, _>>()?)?)
}

pub(crate) fn serialize<S: Serializer>(batch: &RecordBatch, serializer: S) -> Result<S::Ok, S::Error> {
    encode(batch).map_err(ser::Error::custom)?.serialize(serializer)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RecordBatch, D::Error> {
    decode(&Vec::<u8>::deserialize(deserializer)?).map_err(de::Error::custom)
}
