//! Writing rows as Avro, under a schema made from their columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, BooleanArray, RecordBatch};
use arrow::compute::{cast, filter};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow_avro::schema::{AvroSchema, FingerprintStrategy, SCHEMA_METADATA_KEY};
use arrow_avro::writer::format::AvroSoeFormat;
use arrow_avro::writer::{EncodedRows, WriterBuilder};
use brackish_error::{Code, Context, OrCode, Result, ensure};
use brackish_schemas::decode::Decoded;
use brackish_schemas::{Encoding, Part, Records, Stream};
use brackish_stores::registry::Registry;
use serde_json::Value;

pub struct AvroEncoder {
    id: u32,
    schema: SchemaRef,
}

impl AvroEncoder {
    pub fn is_name(name: &str) -> bool {
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !name.starts_with(|first: char| first.is_ascii_digit())
    }

    pub(super) async fn for_stream(stream: &Stream, registry: Option<&Registry>) -> Result<Self> {
        let registry =
            registry.context("writing Avro needs [schema_registry] in brackish.toml").or_code(Code::Invalid)?;
        let mut fields = Vec::new();
        for column in stream.columns.iter().filter(|column| column.part == Part::Value) {
            let name = &column.field;
            ensure!(
                Self::is_name(name)
                    && column.steps.is_empty()
                    && fields.iter().all(|other: &Field| other.name() != name),
                Invalid,
                "the column `{}` has no Avro field of its own, so Brackish cannot write this stream; use --backfill, or another producer",
                column.name
            );
            fields.push(column.arrow().with_name(name));
        }
        Self::register(&stream.topic, fields, registry).await
    }

    pub async fn register(topic: &str, fields: Vec<Field>, registry: &Registry) -> Result<Self> {
        let schema = Schema::new(fields);
        let mut json: Value = serde_json::from_str(&AvroSchema::try_from(&schema)?.json_string)?;
        // With a default, a column that is added later keeps the subject backward compatible.
        for field in json["fields"].as_array_mut().into_iter().flatten().filter(|field| field["type"][0] == "null") {
            field["default"] = Value::Null;
        }
        let text = json.to_string();
        let id = registry.register(topic, &text).await?;
        Ok(Self { id, schema: Arc::new(schema.with_metadata([(SCHEMA_METADATA_KEY.to_owned(), text)].into())) })
    }

    fn encode(&self, columns: &[ArrayRef]) -> Result<EncodedRows> {
        let columns = columns.iter().zip(self.schema.fields()).map(|(column, field)| cast(column, field.data_type()));
        let rows = RecordBatch::try_new(Arc::clone(&self.schema), columns.collect::<Result<_, _>>()?)?;
        let builder =
            WriterBuilder::new(Schema::clone(&self.schema)).with_fingerprint_strategy(FingerprintStrategy::Id(self.id));
        let mut encoder = builder.build_encoder::<AvroSoeFormat>()?;
        encoder.encode(&rows)?;
        Ok(encoder.flush())
    }

    pub fn rows(&self, columns: &[ArrayRef]) -> Result<Vec<Vec<u8>>> {
        Ok(self.encode(columns)?.iter().map(|row| row.to_vec()).collect())
    }

    /// Bad records and tombstones have no Avro form, and stay as they came.
    pub(super) fn convert(&self, stream: &Stream, records: &mut Records, decoded: &Decoded) -> Result<()> {
        let is_good = |row| Some(records.value(row).is_some() && !decoded.bad.contains_key(&row));
        let good: BooleanArray = (0..records.len()).map(is_good).collect();
        let of_value = stream.columns.iter().zip(&decoded.columns).filter(|(column, _)| column.part == Part::Value);
        let encoded = self.encode(&of_value.map(|(_, all)| filter(all, &good)).collect::<Result<Vec<_>, _>>()?)?;
        let mut rows = encoded.iter();
        let mut values = BinaryBuilder::new();
        for row in 0..records.len() {
            if good.value(row) {
                values.append_option(rows.next());
                records.encodings[row] = Encoding::Declared;
            } else {
                values.append_option(records.value(row));
            }
        }
        records.values = values.finish();
        Ok(())
    }
}
