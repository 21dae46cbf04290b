//! The SQL of a new project: the stream, and a first view of it.

use std::path::Path;

use brackish_schemas::Column;
use brackish_schemas::sql::identifier;

use super::{Guess, Inferred};

pub struct Project {
    pub stream: String,
    pub view: String,
    pub sql: String,
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub(super) fn type_and_options(column: &Column) -> String {
    let options: Vec<_> = column.options.iter().map(|(name, value)| format!("{name} = {}", literal(value))).collect();
    if options.is_empty() {
        column.kind.to_string()
    } else {
        format!("{} OPTIONS ({})", column.kind, options.join(", "))
    }
}

fn stream_name(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let stem = name.chars().take_while(|ch| *ch != '.').take(64);
    let stem: String = stem.map(|ch| if ch.is_ascii_alphanumeric() { ch } else { '_' }).collect();
    let is_name = stem.starts_with(|ch: char| ch.is_ascii_alphabetic()) && identifier(&stem) == stem;
    if is_name { stem } else { "events".into() }
}

pub fn project(file: &Path, inferred: &Inferred) -> Project {
    let stream = stream_name(file);
    let columns = &inferred.columns;
    let width = columns.iter().map(|guess| identifier(&guess.column.name).chars().count()).max().unwrap_or(0);
    let declare = |Guess { column, doubt }: &Guess| {
        let comment = doubt.as_ref().map(|doubt| format!("  -- Check: {doubt}.\n")).unwrap_or_default();
        format!("{comment}  {:width$} {}", identifier(&column.name), type_and_options(column))
    };
    let declared = columns.iter().map(declare).collect::<Vec<_>>().join(",\n");
    let time = inferred.event_time().map(|column| &column.name);
    let options = time.map(|name| format!("event_time = {}", literal(name))).into_iter();
    let options: Vec<_> = options.chain(inferred.has_envelope.then(|| "envelope = 'connect'".to_owned())).collect();
    let options = if options.is_empty() { String::new() } else { format!(" WITH ({})", options.join(", ")) };
    let (dating, view, query) = match time {
        Some(name) => (
            "",
            format!("{stream}_by_day"),
            format!("SELECT CAST({} AS DATE) AS day, count(*) AS events\nFROM {stream}\nGROUP BY 1", identifier(name)),
        ),
        None => (
            "-- Events are dated by their arrival. To date them by a column, add WITH (event_time = '…').\n",
            format!("{stream}_count"),
            format!("SELECT count(*) AS events FROM {stream}"),
        ),
    };
    let sql = format!(
        "-- The types are inferred. Correcting one later applies to all that was ingested.\n\
         {dating}CREATE STREAM {stream} (\n{declared}\n){options};\n\nCREATE MATERIALIZED VIEW {view} AS\n{query};\n"
    );
    Project { stream, view, sql }
}
