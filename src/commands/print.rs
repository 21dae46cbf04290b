//! A query's rows on standard output.

use std::io::{IsTerminal, Write, stdout};
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{Field, SchemaRef};
use arrow::json::writer::{EncoderOptions, JsonArray, LineDelimited, make_encoder};
use arrow::util::display::FormatOptions;
use brackish_infra::BATCH_ROWS;
use brackish_serving::Refusal;
use brackish_serving::output::{in_utc, json_writer};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::memory::MemoryStream;
use futures::TryStreamExt;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

/// A table is laid out in memory. The other formats stream.
const MAX_TABLE_ROWS: usize = 1_000_000;
const EXAMPLES_OF_EACH: usize = 3;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Csv,
    /// An array of objects
    Json,
    /// An object on each line
    Jsonl,
    Parquet,
}

struct Rows {
    results: SendableRecordBatchStream,
    rest: RecordBatch,
}

impl Rows {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.rest.num_rows() == 0 {
            let Some(batch) = self.results.try_next().await.map_err(|error| Refusal::of_running(&error))? else {
                return Ok(None);
            };
            self.rest = in_utc(&batch)?;
        }
        let (count, taken) = (self.rest.num_rows(), self.rest.num_rows().min(BATCH_ROWS));
        let batch = self.rest.slice(0, taken);
        self.rest = self.rest.slice(taken, count - taken);
        Ok(Some(batch))
    }
}

/// Writers fill a buffer that is then written out, which keeps a closed pipe's error recognisable.
fn emit(buffer: &mut Vec<u8>) -> Result<()> {
    stdout().write_all(&std::mem::take(buffer))?;
    Ok(stdout().flush()?)
}

pub async fn print(results: SendableRecordBatchStream, format: Format) -> Result<()> {
    let empty = in_utc(&RecordBatch::new_empty(results.schema()))?;
    let mut rows = Rows { results, rest: empty.clone() };
    match format {
        Format::Table => table(rows, empty.schema()).await,
        Format::Csv => {
            // The header waits for the first rows, so that a query which fails prints nothing.
            let (mut next, mut is_first) = (Some(rows.next().await?.unwrap_or(empty)), true);
            while let Some(batch) = next {
                let mut writer =
                    arrow::csv::WriterBuilder::new().with_header(std::mem::take(&mut is_first)).build(Vec::new());
                writer.write(&flatten(&batch)?)?;
                emit(&mut writer.into_inner())?;
                next = rows.next().await?;
            }
            Ok(())
        }
        Format::Json => json::<JsonArray>(rows, "\n").await,
        Format::Jsonl => json::<LineDelimited>(rows, "").await,
        Format::Parquet => {
            ensure!(!stdout().is_terminal(), "Parquet is binary; send it to a file, as in > result.parquet");
            let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
            let mut writer = ArrowWriter::try_new(Vec::new(), empty.schema(), Some(properties))?;
            while let Some(batch) = rows.next().await? {
                writer.write(&batch)?;
                emit(writer.inner_mut())?;
            }
            emit(&mut writer.into_inner()?)
        }
    }
}

async fn json<F: arrow::json::writer::JsonFormat>(mut rows: Rows, ending: &str) -> Result<()> {
    let mut writer = json_writer::<_, F>(Vec::new());
    while let Some(batch) = rows.next().await? {
        writer.write(&batch)?;
        emit(writer.get_mut())?;
    }
    writer.finish()?;
    writer.get_mut().extend(ending.bytes());
    emit(writer.get_mut())
}

async fn table(mut rows: Rows, schema: SchemaRef) -> Result<()> {
    let (mut batches, mut count) = (vec![RecordBatch::new_empty(schema)], 0);
    while let Some(batch) = rows.next().await? {
        count += batch.num_rows();
        ensure!(
            count <= MAX_TABLE_ROWS,
            "a table shows at most {MAX_TABLE_ROWS} rows; add a LIMIT, or choose another --format"
        );
        batches.push(batch);
    }
    emit(&mut format!("{}\n", draw(&batches)?).into_bytes())
}

fn draw(batches: &[RecordBatch]) -> Result<String> {
    let options = FormatOptions::default().with_null("NULL");
    let drawn = arrow::util::pretty::pretty_format_batches_with_options(batches, &options)?.to_string();
    // Events' text must not be able to steer the terminal.
    Ok(drawn.replace(|ch: char| ch.is_control() && ch != '\n' && ch != '\t', "\u{fffd}"))
}

/// The first few differences of each kind, as a table.
pub fn examples(differences: &RecordBatch) -> Result<String> {
    let kinds = differences.column(0).as_string::<i32>();
    let first_of = |kind| (0..).zip(kinds).filter(move |(_, found)| *found == Some(kind)).take(EXAMPLES_OF_EACH);
    let rows: UInt32Array =
        ["changed", "added", "removed"].into_iter().flat_map(first_of).map(|(row, _)| row).collect::<Vec<u32>>().into();
    draw(&[in_utc(&take_record_batch(differences, &rows)?)?])
}

pub async fn print_rows(rows: RecordBatch, format: Format) -> Result<()> {
    print(Box::pin(MemoryStream::try_new(vec![rows.clone()], rows.schema(), None)?), format).await
}

/// CSV has no lists, so they become JSON text, which `ingest` reads back.
fn flatten(rows: &RecordBatch) -> Result<RecordBatch> {
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let column = |(field, values): (&Arc<Field>, &ArrayRef)| -> Result<(String, ArrayRef)> {
        if !values.data_type().is_nested() {
            return Ok((field.name().clone(), Arc::clone(values)));
        }
        let mut encoder = make_encoder(field, values, &options)?;
        let text = |row| {
            let mut json = Vec::new();
            values.is_valid(row).then(|| encoder.encode(row, &mut json))?;
            String::from_utf8(json).ok()
        };
        Ok((field.name().clone(), Arc::new((0..values.len()).map(text).collect::<StringArray>())))
    };
    let columns = rows.schema_ref().fields().iter().zip(rows.columns()).map(column);
    Ok(RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?)
}
