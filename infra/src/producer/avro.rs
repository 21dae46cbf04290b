//! Writing events as Avro, under a schema made from the declared columns.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{Array, BinaryArray, BinaryBuilder, BooleanArray, RecordBatch};
use arrow::compute::{cast, filter};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow_avro::schema::{AvroSchema, FingerprintStrategy, SCHEMA_METADATA_KEY};
use arrow_avro::writer::WriterBuilder;
use arrow_avro::writer::format::AvroSoeFormat;
use brackish_schemas::decode::Decoded;
use brackish_schemas::{Encoding, Stream};
use serde_json::Value;

use crate::input::Chunk;
use crate::registry::Registry;

pub struct Encoder {
    id: u32,
    schema: SchemaRef,
}

impl Encoder {
    pub async fn register(stream: &Stream, registry: Option<&Registry>) -> Result<Self> {
        let registry = registry.context("writing Avro needs [schema_registry] in brackish.toml")?;
        let mut fields = Vec::new();
        for column in &stream.columns {
            let name = &column.field;
            let is_avro_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                && !name.starts_with(|first: char| first.is_ascii_digit());
            ensure!(
                is_avro_name && column.steps.is_empty() && fields.iter().all(|other: &Field| other.name() != name),
                "the column `{}` has no Avro field of its own, so Brackish cannot write this stream; use --backfill, or another producer",
                column.name
            );
            fields.push(column.arrow().with_name(name));
        }
        let schema = Schema::new(fields);
        let mut json: Value = serde_json::from_str(&AvroSchema::try_from(&schema)?.json_string)?;
        // With a default, a column that is added later keeps the subject backward compatible.
        for field in json["fields"].as_array_mut().into_iter().flatten().filter(|field| field["type"][0] == "null") {
            field["default"] = Value::Null;
        }
        let text = json.to_string();
        let id = registry.register(&stream.topic, &text).await?;
        Ok(Self { id, schema: Arc::new(schema.with_metadata([(SCHEMA_METADATA_KEY.to_owned(), text)].into())) })
    }

    /// Bad rows have no Avro form, and stay as they came.
    pub fn encode(&self, chunk: &Chunk, decoded: &Decoded) -> Result<(BinaryArray, Vec<Encoding>)> {
        let good: BooleanArray = (0..chunk.values.len()).map(|row| Some(!decoded.bad.contains_key(&row))).collect();
        let columns = decoded
            .columns
            .iter()
            .zip(self.schema.fields())
            .map(|(column, field)| cast(&filter(column, &good)?, field.data_type()));
        let events = RecordBatch::try_new(Arc::clone(&self.schema), columns.collect::<Result<_, _>>()?)?;
        let builder =
            WriterBuilder::new(Schema::clone(&self.schema)).with_fingerprint_strategy(FingerprintStrategy::Id(self.id));
        let mut encoder = builder.build_encoder::<AvroSoeFormat>()?;
        encoder.encode(&events)?;
        let encoded = encoder.flush();

        let (mut rows, mut values, mut encodings) = (encoded.iter(), BinaryBuilder::new(), chunk.encodings.clone());
        for (row, encoding) in encodings.iter_mut().enumerate() {
            if good.value(row) {
                values.append_option(rows.next());
                *encoding = Encoding::Declared;
            } else {
                values.append_value(chunk.values.value(row));
            }
        }
        Ok((values.finish(), encodings))
    }
}
