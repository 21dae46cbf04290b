//! Checking a stream against the topic that it reads, and against that topic's registered schema.

use anyhow::Result;
use brackish_infra::Stores;
use brackish_schemas::avro::{self, WriterSchema};
use brackish_schemas::{Format, Mistakes, StartFrom, Stream};

pub async fn check(
    stores: &Stores,
    stream: &Stream,
    mistakes: &mut Mistakes,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let Stream { name, topic, origin, partitions, .. } = stream;
    let (state, existing) = (stores.catalog.stream_state(name).await?, stores.log.describe(topic).await?);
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
        mistake("topic", brackish_infra::log::compaction_refusal(topic));
    }

    if stream.format == Format::AvroConfluent {
        let Some(registry) = stores.registry() else {
            warnings.push(format!(
                "without [schema_registry] in brackish.toml, `{name}` can use only the schemas that it has archived"
            ));
            return Ok(());
        };
        match registry.latest(topic).await?.map(|latest| WriterSchema::parse(&latest.schema, &latest.references)) {
            None => warnings.push(format!(
                "the registry has no subject `{topic}-value` yet, so `{name}` was not checked against it"
            )),
            Some(Err(cause)) => {
                mistake("format", format!("the latest schema of `{topic}-value` is not Avro that can be used: {cause}"))
            }
            Some(Ok(schema)) => {
                for finding in avro::check(&stream.columns, &schema) {
                    let span = origin.find(&finding.column).unwrap_or(origin.name);
                    match finding.is_mistake {
                        true => mistakes.0.push(origin.mistake(span, finding.message)),
                        false => warnings.push(format!("`{name}`: {}, which will be null", finding.message)),
                    }
                }
            }
        }
    }
    Ok(())
}
