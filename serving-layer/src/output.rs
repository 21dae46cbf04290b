//! Result rows as users get them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, JsonFormat, NullableEncoder, Writer, WriterBuilder, make_encoder,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use brackish_dialect::Type;
use brackish_error::Result;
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
    // This, and reusing the fields that need no change, saves a few percent of a lookup.
    if schema == *rows.schema_ref() {
        return Ok(rows.clone());
    }
    let columns = rows.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    let columns = columns.collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

/// With each `NUMERIC` and each interval, at any depth, cast to these types.
fn recast(rows: &RecordBatch, numeric: &Type, interval: &Type) -> Result<RecordBatch> {
    fn wanted(kind: &Type, numeric: &Type, interval: &Type) -> Type {
        match kind {
            Type::Numeric => numeric.clone(),
            Type::Interval => interval.clone(),
            Type::List(item) => wanted(item, numeric, interval).list(),
            Type::Record(fields) => Type::Record(
                fields.iter().map(|(name, kind)| (name.clone(), wanted(kind, numeric, interval))).collect(),
            ),
            other => other.clone(),
        }
    }
    let mut fields = Vec::new();
    let mut columns = Vec::new();
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let kind = Type::of(field.data_type());
        let column = match wanted(&kind, numeric, interval) {
            same if same == kind => Arc::clone(column),
            other => brackish_dialect::cast(column, &other)?,
        };
        fields.push(Field::new(field.name(), column.data_type().clone(), true));
        columns.push(column);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
}

/// For people: a `NUMERIC` without its trailing zeros, and an interval as PostgreSQL writes it.
pub fn readable(rows: &RecordBatch) -> Result<RecordBatch> {
    recast(rows, &Type::Text, &Type::Text)
}

/// Few readers of Arrow know a decimal of 256 bits.
pub fn for_arrow(rows: &RecordBatch) -> Result<RecordBatch> {
    recast(rows, &Type::Double, &Type::Interval)
}

/// Parquet's own interval has neither a sign nor microseconds.
pub fn for_parquet(rows: &RecordBatch) -> Result<RecordBatch> {
    recast(rows, &Type::Double, &Type::Text)
}

/// Writes in JSON what [`readable`] gives, with a `NUMERIC` still a number.
#[derive(Debug)]
struct Readable;

struct Printed {
    texts: StringArray,
    quote: &'static [u8],
}

impl Encoder for Printed {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        out.extend([self.quote, self.texts.value(row).as_bytes(), self.quote].concat());
    }
}

impl EncoderFactory for Readable {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        values: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let quote: &[u8] = match values.data_type() {
            DataType::Decimal256(..) => b"",
            DataType::Interval(_) => b"\"",
            _ => return Ok(None),
        };
        let texts = brackish_dialect::cast(&values.slice(0, values.len()), &Type::Text)?.as_string().clone();
        Ok(Some(NullableEncoder::new(Box::new(Printed { texts, quote }), values.nulls().cloned())))
    }
}

pub fn json_writer<W: std::io::Write, F: JsonFormat>(out: W) -> Writer<W, F> {
    WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(Readable)).build(out)
}

/// A null is an empty cell, and empty text is in quotes. Arrow's own writer cannot tell the two apart.
pub fn csv(rows: &RecordBatch, with_header: bool, out: &mut Vec<u8>) -> Result<()> {
    let rows = readable(&flatten(rows)?)?;
    let options = FormatOptions::new();
    if with_header {
        csv_line(rows.schema_ref().fields().iter().map(|field| Some(field.name().clone())), out);
    }
    let formatters = rows.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
    let formatters = formatters.collect::<Result<Vec<_>, _>>()?;
    let nulls: Vec<_> = rows.columns().iter().map(Array::logical_nulls).collect();
    // Many readers pass over an empty line, so a lone null is in quotes unless that would be empty text.
    let null = matches!(rows.columns(), [only] if !only.data_type().is_string()).then(String::new);
    for row in 0..rows.num_rows() {
        let cells = formatters.iter().zip(&nulls).map(|(formatter, nulls)| match nulls {
            Some(nulls) if nulls.is_null(row) => Ok(null.clone()),
            _ => formatter.value(row).try_to_string().map(Some),
        });
        csv_line(cells.collect::<Result<Vec<_>, _>>()?, out);
    }
    Ok(())
}

fn csv_line(cells: impl IntoIterator<Item = Option<String>>, out: &mut Vec<u8>) {
    for (index, cell) in cells.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        match cell {
            Some(text) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
                out.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes());
            }
            Some(text) => out.extend(text.bytes()),
            None => {}
        }
    }
    out.push(b'\n');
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
    let options = EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Readable));
    let mut encoder = make_encoder(&field, values, &options)?;
    let text = |row| {
        let mut json = Vec::new();
        values.is_valid(row).then(|| encoder.encode(row, &mut json))?;
        String::from_utf8(json).ok()
    };
    Ok(Arc::new((0..values.len()).map(text).collect::<StringArray>()))
}
