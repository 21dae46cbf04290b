//! The SQL of a new project: its streams, and a first view.

use std::collections::BTreeSet;
use std::path::Path;

use brackish_connectors::{SurveyedColumn, SurveyedTable};
use brackish_schemas::Column;
use brackish_schemas::sql::{identifier, is_reserved};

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

/// A keyed stream and a source for each table, and a first view.
pub fn following(connection: &str, tables: &[SurveyedTable]) -> Project {
    let mut taken = BTreeSet::new();
    let mut unique = |wanted: String| {
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        std::iter::once(wanted.clone()).chain(numbered).find(|name| taken.insert(name.clone())).unwrap_or_default()
    };
    let streams: Vec<String> = tables.iter().map(|table| unique(plain_name(&table.name))).collect();
    let mut sql = String::from("-- Each stream reads as its table's current rows.\n");
    for (table, stream) in tables.iter().zip(&streams) {
        let columns = columns_of(table);
        let declared = declarations(&columns);
        let in_key = |field: &String| columns.iter().find(|guess| guess.column.field == *field);
        let key = table.key.iter().filter_map(in_key).map(|guess| identifier(&guess.column.name));
        let key = key.collect::<Vec<_>>().join(", ");
        let source = unique(format!("{connection}_{stream}"));
        let stream = identifier(stream);
        let options = format!("connection = {}, table = {}, follow = 'log'", literal(connection), literal(&table.name));
        sql += &format!(
            "CREATE STREAM {stream} (\n{declared},\n  PRIMARY KEY ({key})\n);\n\
             CREATE SOURCE {source} INTO {stream} WITH ({options});\n\n"
        );
    }
    let first = streams.first().map_or("", String::as_str);
    let view = unique(format!("{first}_count"));
    sql += &format!("CREATE MATERIALIZED VIEW {view} AS\nSELECT count(*) FROM {};\n", identifier(first));
    Project { stream: first.to_owned(), view, sql }
}

/// A column whose name is reserved, or differs from another's only by case, gets a `_` after it.
fn columns_of(table: &SurveyedTable) -> Vec<Guess> {
    let mut taken = BTreeSet::new();
    let guess = |SurveyedColumn { name: field, kind, doubt }: &SurveyedColumn| {
        let mut column = Column::new(field, kind.clone());
        while is_reserved(&column.name) || !taken.insert(column.name.to_lowercase()) {
            column.name.push('_');
            column.options = vec![("path".into(), format!("[\"{field}\"]"))];
        }
        Guess { column, doubt: doubt.map(str::to_owned) }
    };
    table.columns.iter().map(guess).collect()
}

/// A name that a definition may have, and that starts with a letter.
pub fn plain_name(text: &str) -> String {
    let plain = |ch: char| if ch.is_ascii_alphanumeric() { ch.to_ascii_lowercase() } else { '_' };
    let name: String = text.chars().take(48).map(plain).collect();
    if name.starts_with(|ch: char| ch.is_ascii_alphabetic()) { name } else { format!("t{name}") }
}

fn declarations(columns: &[Guess]) -> String {
    let width = columns.iter().map(|guess| identifier(&guess.column.name).chars().count()).max().unwrap_or(0);
    let declare = |Guess { column, doubt }: &Guess| {
        let comment = doubt.as_ref().map(|doubt| format!("  -- Check: {doubt}.\n")).unwrap_or_default();
        format!("{comment}  {:width$} {}", identifier(&column.name), type_and_options(column))
    };
    columns.iter().map(declare).collect::<Vec<_>>().join(",\n")
}

pub fn project(file: &Path, inferred: &Inferred) -> Project {
    let stream = stream_name(file);
    let declared = declarations(&inferred.columns);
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
