//! Result rows as users get them.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::json::writer::{EncoderOptions, JsonFormat, Writer, WriterBuilder, make_encoder};
use brackish_schemas::UTC;

/// The columns as [`in_utc`] gives them.
pub fn shown(schema: &SchemaRef) -> SchemaRef {
    fn field(field: &FieldRef) -> FieldRef {
        Arc::new(Field::new(field.name(), kind(field.data_type()), true))
    }
    fn kind(original: &DataType) -> DataType {
        match original {
            DataType::Timestamp(unit, _) => DataType::Timestamp(*unit, Some(UTC.into())),
            DataType::List(item) => DataType::List(field(item)),
            DataType::Struct(members) => DataType::Struct(members.iter().map(field).collect()),
            DataType::Dictionary(_, values) => kind(values),
            other => other.clone(),
        }
    }
    let mut fields: Vec<FieldRef> = Vec::with_capacity(schema.fields().len());
    for (number, original) in (1..).zip(schema.fields()) {
        let kind = kind(original.data_type());
        // Columns of two tables can share a name, and one would hide the other in a JSON object.
        fields.push(if fields.iter().any(|earlier| earlier.name() == original.name()) {
            Arc::new(Field::new(format!("{}_{number}", original.name()), kind, true))
        } else if kind == *original.data_type() && original.is_nullable() && original.metadata().is_empty() {
            Arc::clone(original)
        } else {
            Arc::new(Field::new(original.name(), kind, true))
        });
    }
    Arc::new(Schema::new(fields))
}

/// The same instants, with every time in UTC.
pub fn in_utc(rows: &RecordBatch) -> Result<RecordBatch> {
    let schema = shown(rows.schema_ref());
    if schema == *rows.schema_ref() {
        return Ok(rows.clone());
    }
    let columns = rows.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    let columns = columns.collect::<Result<_, _>>()?;
    let options = arrow::array::RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

pub fn json_writer<W: std::io::Write, F: JsonFormat>(out: W) -> Writer<W, F> {
    WriterBuilder::new().with_explicit_nulls(true).build(out)
}

pub fn csv(rows: &RecordBatch, with_header: bool, out: &mut Vec<u8>) -> Result<()> {
    Ok(arrow::csv::WriterBuilder::new().with_header(with_header).build(out).write(&flatten(rows)?)?)
}

/// CSV has no lists, so they become JSON text, which `ingest` reads back.
fn flatten(rows: &RecordBatch) -> Result<RecordBatch> {
    let column =
        |values: &ArrayRef| if values.data_type().is_nested() { as_json(values) } else { Ok(Arc::clone(values)) };
    let names = rows.schema_ref().fields().iter().map(|field| field.name());
    Ok(RecordBatch::try_from_iter(names.zip(rows.columns().iter().map(column).collect::<Result<Vec<_>>>()?))?)
}

pub fn as_json(values: &ArrayRef) -> Result<ArrayRef> {
    let field = Arc::new(Field::new("", values.data_type().clone(), true));
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder = make_encoder(&field, values, &options)?;
    let text = |row| {
        let mut json = Vec::new();
        values.is_valid(row).then(|| encoder.encode(row, &mut json))?;
        String::from_utf8(json).ok()
    };
    Ok(Arc::new((0..values.len()).map(text).collect::<StringArray>()))
}
