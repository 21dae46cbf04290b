//! Checking a stream against the topic that it reads, and against the schema of that topic's records.

use brackish_error::Result;
use brackish_schemas::avro::{self, Finding};
use brackish_schemas::registered::WriterSchema;
use brackish_schemas::{Column, Format, Mistakes, Part, StartFrom, Stream, protobuf};
use brackish_stores::Stores;

pub async fn check(
    stores: &Stores,
    stream: &Stream,
    mistakes: &mut Mistakes,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let Stream { name, topic, origin, partitions, .. } = stream;
    let state = stores.catalog.stream_state(name).await?;
    let existing = stores.log.describe(topic).await?;
    let mut mistake =
        |word, message: String| mistakes.0.push(origin.mistake(origin.find(word).unwrap_or(origin.name), message));
    match (&state, &existing) {
        // A stream's history is in its own archive and its own topic, so neither can be swapped for another's.
        (Some((_, state)), _) if state.topic != *topic => {
            mistake(
                "topic",
                format!("`{name}` reads the topic `{}`; for another topic, define another stream", state.topic),
            );
        }
        (None, Some(existing)) if stores.log.is_embedded() => {
            let is_trimmed = stores.log.starts(existing, StartFrom::Earliest).await?.iter().any(|start| start.0 > 0);
            if is_trimmed && stores.storage.names(&format!("archive/{name}")).await?.is_empty() {
                mistake(
                    "topic",
                    format!(
                        "the records of the topic `{topic}` are in another stream's archive; keep that stream's name"
                    ),
                );
            }
        }
        // These options are for someone else's topic, so its name is likely mistyped.
        (None, None)
            if !stores.log.is_embedded() && (stream.start_from.is_some() || stream.writable == Some(false)) =>
        {
            mistake(
                "topic",
                format!("the topic `{topic}` does not exist; without `start_from` and `writable`, Brackish creates it"),
            );
        }
        (Some((_, state)), Some(existing)) if state.is_ours && existing.ends.len() > *partitions as usize => {
            warnings.push(format!(
                "`{name}` keeps its {} partitions, since a log's partitions cannot be removed",
                existing.ends.len()
            ));
        }
        _ => {}
    }
    if let Some(existing) = &existing
        && !stream.allow_compacted
        && stores.log.is_compacted(existing).await?
    {
        mistake("topic", brackish_stores::log::compaction_refusal(topic));
    }

    check_schema(stores, stream, mistakes, warnings).await
}

async fn check_schema(
    stores: &Stores,
    stream: &Stream,
    mistakes: &mut Mistakes,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let Stream { name, topic, origin, format, .. } = stream;
    let columns: Vec<Column> = stream.columns.iter().filter(|column| column.part == Part::Value).cloned().collect();
    let mut findings = Vec::new();
    if let Some(declared) = stream.proto.as_ref().and_then(|file| file.declared.as_ref()) {
        findings = missing_fields(&columns, &declared.schema, Some(declared.message));
    } else if let Some(registry) = stores.registry().filter(|_| format.has_registry()) {
        let mut refuse = |cause: String| {
            let message = format!("the latest schema of `{topic}-value` {cause}");
            mistakes.0.push(origin.mistake(origin.find("format").unwrap_or(origin.name), message));
        };
        match (registry.latest(topic).await?.map(|latest| latest.parse()), format) {
            (None, _) => warnings.push(format!(
                "the registry has no subject `{topic}-value` yet, so `{name}` was not checked against it"
            )),
            (Some(Err(cause)), _) => refuse(format!("is not Avro or Protobuf that can be used: {cause}")),
            (Some(Ok(WriterSchema::Avro(schema))), Format::AvroConfluent) => {
                findings = avro::check(&columns, &schema, stream.envelope)
            }
            (Some(Ok(WriterSchema::Avro(_))), _) => refuse("is Avro, so write format = 'avro-confluent'".into()),
            (Some(Ok(WriterSchema::Protobuf(schema))), Format::ProtobufConfluent) => {
                findings = missing_fields(&columns, &schema, None);
            }
            (Some(Ok(_)), _) => refuse("is Protobuf, so write format = 'protobuf-confluent'".into()),
        }
    } else if format.has_registry() {
        warnings.push(format!(
            "without [schema_registry] in brackish.toml, `{name}` can use only the schemas that it has archived"
        ));
    }
    for finding in findings {
        let span = origin.find(&finding.column).unwrap_or(origin.name);
        match finding.is_mistake {
            true => mistakes.0.push(origin.mistake(span, finding.message)),
            false => warnings.push(format!("`{name}`: {}, which will be null", finding.message)),
        }
    }
    Ok(())
}

fn missing_fields(columns: &[Column], schema: &protobuf::Schema, message: Option<usize>) -> Vec<Finding> {
    let finding = |column: &Column| Finding {
        column: column.name.clone(),
        message: format!("the Protobuf schema has no field for `{}`", column.name),
        is_mistake: column.required,
    };
    columns.iter().filter(|column| !schema.has_field(message, column)).map(finding).collect()
}
