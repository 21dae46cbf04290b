//! Parquet and Avro files, whose rows become JSON objects.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Float64Array, RecordBatch, StringArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use brackish_error::{Context, Result, ensure};
use brackish_schemas::decode::{Decoder, fold_name};
use brackish_schemas::{ColumnType, Encoding, bytes_as_text};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::ConvertedType;
use serde_json::value::RawValue;

use super::chunk::Chunker;

pub fn read_parquet(file: File, declared: &Decoder, chunker: &mut Chunker) -> Result<()> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(file).context("this is not a whole Parquet file")?;
    let fields = builder.parquet_schema().root_schema().get_fields().iter();
    let documents = fields.filter(|field| field.get_basic_info().converted_type() == ConvertedType::JSON);
    let spellings = Spellings { documents: documents.map(|field| field.name().to_owned()).collect() };
    write_rows(builder.build().context("this is not a whole Parquet file")?, spellings, declared, chunker)
}

pub fn read_avro(bytes: impl Read, declared: &Decoder, chunker: &mut Chunker) -> Result<()> {
    let mut bytes = Ending { bytes, last: Vec::new() };
    let reader = arrow_avro::reader::ReaderBuilder::new().build(BufReader::new(&mut bytes));
    let reader = reader.context("this is not a whole Avro file")?;
    let marker = reader.avro_header().sync();
    write_rows(reader, Spellings::default(), declared, chunker)?;
    // The library stops quietly in the middle of a block.
    ensure!(bytes.last == marker, Invalid, "the Avro file is cut short: it does not end with its sync marker");
    Ok(())
}

/// Remembers the last 16 bytes that were read.
struct Ending<R> {
    bytes: R,
    last: Vec<u8>,
}

impl<R: Read> Read for Ending<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.last.extend_from_slice(&buffer[count.saturating_sub(16)..count]);
        self.last.drain(..self.last.len().saturating_sub(16));
        Ok(count)
    }
}

fn write_rows(
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>>,
    spellings: Spellings,
    declared: &Decoder,
    chunker: &mut Chunker,
) -> Result<()> {
    chunker.unit = "row";
    let options = EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(spellings));
    let mut number = 0;
    for batch in batches {
        let batch = batch.with_context(|| format!("cannot read past row {number}"))?;
        chunker.schema = Some(batch.schema());
        let rows = as_declared(batch, declared)?;
        let field = Arc::new(Field::new("", rows.data_type().clone(), false));
        let mut encoder = make_encoder(&field, &rows, &options)?;
        for row in 0..rows.len() {
            number += 1;
            encoder.encode(row, &mut chunker.bytes);
            chunker.end_record(Encoding::Json, number)?;
        }
    }
    Ok(())
}

/// Times are written as ISO 8601, which keeps their unit, unless the user declared the stored integer.
fn as_declared(batch: RecordBatch, declared: &Decoder) -> Result<StructArray> {
    let column = |(field, values): (&FieldRef, &ArrayRef)| {
        let wants_integer = declared.columns().iter().any(|column| {
            matches!(column.kind, ColumnType::Int | ColumnType::BigInt)
                && fold_name(&column.field) == fold_name(field.name())
        });
        let values = match values.data_type() {
            kind if wants_integer && kind.is_temporal() => cast(values, &DataType::Int64)?,
            // The keys of a JSON object are text.
            DataType::Map(entries, sorted) if let DataType::Struct(pair) = entries.data_type() => {
                let pair = vec![Field::clone(&pair[0]).with_data_type(DataType::Utf8), Field::clone(&pair[1])];
                cast(
                    values,
                    &DataType::Map(
                        Arc::new(Field::clone(entries).with_data_type(DataType::Struct(pair.into()))),
                        *sorted,
                    ),
                )?
            }
            _ => Arc::clone(values),
        };
        Ok((Arc::new(Field::new(field.name(), values.data_type().clone(), true)), values))
    };
    Ok(batch.schema().fields().iter().zip(batch.columns()).map(column).collect::<Result<Vec<_>>>()?.into())
}

/// Where Arrow's JSON would lose something: it writes bytes as hex even if they are text, NaN as null, and JSON as a string.
#[derive(Debug, Default)]
struct Spellings {
    /// The names of the columns whose type is JSON.
    documents: Vec<String>,
}

impl EncoderFactory for Spellings {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            DataType::Utf8 if self.documents.contains(field.name()) => Box::new(Documents(array.as_string().clone())),
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
                Box::new(Bytes(cast(array, &DataType::Binary)?.as_binary().clone()))
            }
            kind if kind.is_floating() => Box::new(Floats(cast(array, &DataType::Float64)?.as_primitive().clone())),
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.logical_nulls())))
    }
}

struct Bytes(BinaryArray);

impl Encoder for Bytes {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = bytes_as_text(self.0.value(row));
        // Writing to memory cannot fail.
        serde_json::to_writer(out, &text).ok();
    }
}

struct Documents(StringArray);

impl Encoder for Documents {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = self.0.value(row);
        match serde_json::from_str::<&RawValue>(text) {
            // A record must stay one line, for `ingest --url`. Inside a string, a line end is an escape.
            Ok(json) => out.extend(json.get().replace(['\n', '\r'], " ").bytes()),
            Err(_) => drop(serde_json::to_writer(out, text)),
        }
    }
}

struct Floats(Float64Array);

impl Encoder for Floats {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        match self.0.value(row) {
            float if float.is_finite() => serde_json::to_writer(out, &float),
            float => serde_json::to_writer(out, &float.to_string()),
        }
        .ok();
    }
}
