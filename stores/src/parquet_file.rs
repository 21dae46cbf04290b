//! Whole Parquet files to and from memory. Every file that Brackish writes is small enough for that.

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use brackish_error::Result;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

/// Below this, as in most hours of most streams, dictionaries and statistics cost more than they save.
const SMALL_ROWS: usize = 1_024;

/// For files that only Brackish reads.
pub fn encode(rows: &RecordBatch) -> Result<Vec<u8>> {
    encode_lean(rows, Compression::LZ4_RAW)
}

/// For the files of a Delta table. Snappy is the one codec that every engine reads.
pub fn encode_for_table(rows: &RecordBatch) -> Result<Vec<u8>> {
    encode_lean(rows, Compression::SNAPPY)
}

fn encode_lean(rows: &RecordBatch, codec: Compression) -> Result<Vec<u8>> {
    let properties = if rows.num_rows() < SMALL_ROWS {
        WriterProperties::builder().set_dictionary_enabled(false).set_statistics_enabled(EnabledStatistics::None)
    } else {
        WriterProperties::builder().set_statistics_enabled(EnabledStatistics::Chunk)
    };
    encode_with(rows, properties.set_offset_index_disabled(true).set_compression(codec).build())
}

/// With the statistics and the indexes that a reader of single files may use.
pub fn encode_for_others(rows: &RecordBatch) -> Result<Vec<u8>> {
    encode_with(rows, WriterProperties::builder().set_compression(Compression::SNAPPY).build())
}

pub fn encode_with(rows: &RecordBatch, properties: WriterProperties) -> Result<Vec<u8>> {
    encode_parts(rows.schema(), vec![rows.clone()], properties)
}

/// Each part is freed once it is written.
pub fn encode_parts(schema: SchemaRef, parts: Vec<RecordBatch>, properties: WriterProperties) -> Result<Vec<u8>> {
    // Parquet's own types say all that there is to say about our columns.
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema, options)?;
    parts.into_iter().try_for_each(|part| writer.write(&part))?;
    Ok(writer.into_inner()?)
}

/// Reads the given columns, in the given order, or all of them.
pub fn decode(content: Bytes, columns: Option<&[usize]>) -> Result<RecordBatch> {
    let mut builder = ParquetRecordBatchReaderBuilder::try_new(content)?;
    let rows = builder.metadata().file_metadata().num_rows() as usize;
    let mut in_file_order = columns.unwrap_or_default().to_vec();
    in_file_order.sort_unstable();
    if columns.is_some() {
        let mask = ProjectionMask::roots(builder.parquet_schema(), in_file_order.iter().copied());
        builder = builder.with_projection(mask);
    }
    let reader = builder.with_batch_size(rows.max(1)).build()?;
    let schema = reader.schema();
    let read = joined(&schema, reader.collect::<Result<_, _>>()?)?;
    let Some(columns) = columns else { return Ok(read) };
    Ok(read.project(
        &columns.iter().map(|column| in_file_order.partition_point(|other| other < column)).collect::<Vec<_>>(),
    )?)
}

/// Arrow would copy even a single batch.
pub(crate) fn joined(schema: &SchemaRef, mut parts: Vec<RecordBatch>) -> Result<RecordBatch> {
    Ok(if parts.len() == 1 { parts.remove(0) } else { concat_batches(schema, &parts)? })
}
