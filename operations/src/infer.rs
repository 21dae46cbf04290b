//! Inferring a stream from a sample. A column gets the first type under which the real decoder takes all its values.

use std::path::Path;

use anyhow::{Result, ensure};
use arrow::array::{Array, AsArray};
use brackish_infra::input::{self, Chunk, Input};
use brackish_schemas::decode::{Decoder, fold_name};
use brackish_schemas::sql::{MAX_COLUMNS, identifier};
use brackish_schemas::{Column, ColumnType, Tz};
use serde::de::IgnoredAny;

const SAMPLE_BYTES: usize = 16 << 20;

pub struct Inferred {
    pub stream: String,
    pub view: String,
    pub sql: String,
}

#[derive(Debug, thiserror::Error)]
#[error("the sample is large enough")]
struct Enough;

pub fn columns(input: Input) -> Result<Vec<Column>> {
    let (source, mut chunks, mut bytes) = (input.name.clone(), Vec::new(), 0);
    let read = input::read(input, &Decoder::new(&[], Tz::UTC), |chunk| {
        bytes += chunk.values.value_data().len();
        chunks.push(chunk);
        if bytes >= SAMPLE_BYTES { Err(Enough.into()) } else { Ok(()) }
    });
    read.map(drop).or_else(|error| error.downcast::<Enough>().map(drop))?;

    let mut columns: Vec<Column> = Vec::new();
    for field in fields(&chunks) {
        let plain = fold_name(&field);
        let mut name = if plain.is_empty() || plain.starts_with('_') { format!("field{plain}") } else { plain };
        if columns.iter().any(|column| column.name == name) {
            name = format!("{name}_{}", columns.len() + 1);
        }
        columns.push(infer(Column { field, ..Column::new(&name, ColumnType::Text) }, &chunks));
    }
    if columns.is_empty()
        && let Some(chunk) = chunks.first()
    {
        chunk.refuse_bad(&Decoder::new(&[], Tz::UTC).decode(&chunk.values, &chunk.encodings))?;
    }
    ensure!(!columns.is_empty(), "{source} has no rows to infer columns from");
    let fields: Vec<String> = columns.iter().map(|column| fold_name(&column.field)).collect();
    for (column, own) in columns.iter_mut().zip(&fields) {
        if *own != column.name || fields.iter().filter(|other| **other == column.name).count() > 1 {
            column.options.push(("path".into(), format!("[\"{}\"]", column.field)));
        }
    }
    Ok(columns)
}

pub fn event_time(columns: &[Column]) -> Option<&Column> {
    let dating = |kind| columns.iter().find(|column| column.required && column.kind == kind);
    dating(ColumnType::Timestamp).or_else(|| dating(ColumnType::Date))
}

pub fn project(path: &Path, input: Input) -> Result<Inferred> {
    let stem = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let stem: String = stem
        .chars()
        .take_while(|ch| *ch != '.')
        .take(64)
        .map(|ch| if ch.is_ascii_alphanumeric() { ch } else { '_' })
        .collect();
    let stream = if stem.starts_with(|ch: char| ch.is_ascii_alphabetic()) && identifier(&stem) == stem {
        stem
    } else {
        "events".into()
    };
    Ok(write(stream, &columns(input)?))
}

/// The top-level fields, in the order in which they first appear.
fn fields(chunks: &[Chunk]) -> Vec<String> {
    struct Keys<'a>(&'a mut Vec<String>);
    impl<'de> serde::de::Visitor<'de> for Keys<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: serde::de::MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
            while let Some((key, IgnoredAny)) = object.next_entry::<String, _>()? {
                if self.0.len() < MAX_COLUMNS && !self.0.contains(&key) {
                    self.0.push(key);
                }
            }
            Ok(())
        }
    }
    let mut fields = Vec::new();
    for record in chunks.iter().flat_map(|chunk| chunk.values.iter().flatten()) {
        // A broken record says nothing about the columns. `ingest` reports it.
        serde::Deserializer::deserialize_map(&mut serde_json::Deserializer::from_slice(record), Keys(&mut fields)).ok();
    }
    fields
}

fn infer(text: Column, chunks: &[Chunk]) -> Column {
    let decode = |column: &Column| {
        let decoder = Decoder::new(std::slice::from_ref(column), Tz::UTC);
        chunks.iter().map(move |chunk| decoder.decode(&chunk.values, &chunk.encodings))
    };
    let as_text: Vec<_> = decode(&text).collect();
    let values =
        || as_text.iter().flat_map(|decoded| decoded.columns[0].as_string::<i32>().iter().flatten()).map(str::trim);
    let any = |test: fn(&str) -> bool| values().any(test);
    // A postal code or a telephone number loses its leading zero as a number.
    let is_code = any(|value| matches!(value.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..]));
    let is_number = any(|value| value.parse::<f64>().is_ok());
    let list = |item| ColumnType::List(Box::new(item));
    let candidates = [
        (ColumnType::BigInt, !is_code && !any(|value| value.contains('.'))),
        (
            ColumnType::Double,
            !is_code && !any(|value| value.len() > 18 && value.bytes().all(|byte| byte.is_ascii_digit())),
        ),
        (ColumnType::Boolean, any(|value| value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false"))),
        (ColumnType::Date, !is_number && !any(|value| value.contains(':'))),
        (ColumnType::Timestamp, !is_number),
        (list(ColumnType::BigInt), !any(|value| value.contains(['.', '"']))),
        (list(ColumnType::Double), !any(|value| value.contains('"'))),
        (list(ColumnType::Text), !any(|value| value.contains('{'))),
        (ColumnType::Json, values().all(|value| value.starts_with(['{', '[']))),
    ];
    for (kind, _) in candidates.into_iter().filter(|(_, is_plausible)| *is_plausible) {
        let column = Column { kind, ..text.clone() };
        let (mut rows, mut filled) = (0, 0);
        let fits = decode(&column).zip(&as_text).all(|(decoded, as_text)| {
            rows += decoded.columns[0].len() - as_text.bad.len();
            filled += decoded.columns[0].len() - decoded.columns[0].null_count();
            decoded.bad.len() == as_text.bad.len()
        });
        if fits && filled > 0 {
            return Column { required: filled == rows, ..column };
        }
    }
    text
}

fn write(stream: String, columns: &[Column]) -> Inferred {
    let width = columns.iter().map(|column| identifier(&column.name).chars().count()).max().unwrap_or(0);
    let declare = |column: &Column| {
        let option = |(name, value): &(String, String)| format!(" OPTIONS ({name} = '{}')", value.replace('\'', "''"));
        let path = column.options.first().map(option).unwrap_or_default();
        format!("  {:width$} {}{path}", identifier(&column.name), column.kind)
    };
    let declared = columns.iter().map(declare).collect::<Vec<_>>().join(",\n");
    let (options, view, query) = match event_time(columns) {
        Some(time) => (
            format!(" WITH (event_time = '{}')", time.name.replace('\'', "''")),
            format!("{stream}_by_day"),
            format!(
                "SELECT CAST({} AS DATE) AS day, count(*) AS events\nFROM {stream}\nGROUP BY 1",
                identifier(&time.name)
            ),
        ),
        None => (String::new(), format!("{stream}_count"), format!("SELECT count(*) AS events FROM {stream}")),
    };
    let sql = format!(
        "-- The types are inferred from a sample. Correcting one later applies to all that was ingested.\n\
         -- A column of dates such as 03/04/2025, or of numbers such as 1,5, is TEXT until you say how to read it:\n\
         -- DATE OPTIONS (format = '%d/%m/%Y'), or DOUBLE OPTIONS (decimal_separator = ',').\n\
         CREATE STREAM {stream} (\n{declared}\n){options};\n\nCREATE MATERIALIZED VIEW {view} AS\n{query};\n"
    );
    Inferred { stream, view, sql }
}
