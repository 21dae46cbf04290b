//! A query's rows on standard output.

use std::io::{IsTerminal, Write, stdout};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::json::writer::{JsonArray, LineDelimited};
use brackish_compute::of_running;
use brackish_error::{Result, ensure};
use brackish_operations::text::draw;
use brackish_runtime::BATCH_ROWS;
use brackish_serving::output::{csv, for_parquet, in_utc, json_writer, shown};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::memory::MemoryStream;
use futures::TryStreamExt;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

/// A table is laid out in memory. The other formats stream.
const MAX_TABLE_ROWS: usize = 1_000_000;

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

struct Batches {
    results: SendableRecordBatchStream,
    rest: RecordBatch,
}

impl Batches {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.rest.num_rows() == 0 {
            let Some(batch) = self.results.try_next().await.map_err(|error| of_running(&error))? else {
                return Ok(None);
            };
            self.rest = in_utc(&batch)?;
        }
        let count = self.rest.num_rows();
        let taken = self.rest.num_rows().min(BATCH_ROWS);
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
    let empty = RecordBatch::new_empty(shown(&results.schema()));
    let mut rows = Batches { results, rest: empty.clone() };
    match format {
        Format::Table => table(rows, empty.schema()).await,
        Format::Csv => {
            // The header waits for the first rows, so that a query which fails prints nothing.
            let mut next = Some(rows.next().await?.unwrap_or(empty));
            let mut is_first = true;
            while let Some(batch) = next {
                let mut text = Vec::new();
                csv(&batch, std::mem::take(&mut is_first), &mut text)?;
                emit(&mut text)?;
                next = rows.next().await?;
            }
            Ok(())
        }
        Format::Json => json::<JsonArray>(rows, "\n").await,
        Format::Jsonl => json::<LineDelimited>(rows, "").await,
        Format::Parquet => {
            ensure!(!stdout().is_terminal(), Invalid, "Parquet is binary; send it to a file, as in > result.parquet");
            let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
            let mut writer = ArrowWriter::try_new(Vec::new(), for_parquet(&empty)?.schema(), Some(properties))?;
            while let Some(batch) = rows.next().await? {
                writer.write(&for_parquet(&batch)?)?;
                emit(writer.inner_mut())?;
            }
            emit(&mut writer.into_inner()?)
        }
    }
}

async fn json<F: arrow::json::writer::JsonFormat>(mut rows: Batches, ending: &str) -> Result<()> {
    let mut writer = json_writer::<_, F>(Vec::new());
    while let Some(batch) = rows.next().await? {
        writer.write(&batch)?;
        emit(writer.get_mut())?;
    }
    writer.finish()?;
    writer.get_mut().extend(ending.bytes());
    emit(writer.get_mut())
}

async fn table(mut rows: Batches, schema: SchemaRef) -> Result<()> {
    let mut batches = vec![RecordBatch::new_empty(schema)];
    let mut count = 0;
    while let Some(batch) = rows.next().await? {
        count += batch.num_rows();
        ensure!(
            count <= MAX_TABLE_ROWS,
            DataLimit,
            "a table shows at most {MAX_TABLE_ROWS} rows; add a LIMIT, or choose another --format"
        );
        batches.push(batch);
    }
    emit(&mut format!("{}\n", draw(&batches)?).into_bytes())
}

pub async fn print_rows(rows: RecordBatch, format: Format) -> Result<()> {
    print(Box::pin(MemoryStream::try_new(vec![rows.clone()], rows.schema(), None)?), format).await
}
