//! Comparing a view with a file of the rows that it should have, in any order.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use brackish_compute::{Diff, declared_type, of_running};
use brackish_error::{Context, Result, ensure};
use brackish_ingest::input;
use brackish_node::Node;
use brackish_operations::text::{counted, draw};
use brackish_runtime::blocking;
use brackish_schemas::decode::Decoder;
use brackish_schemas::sql::identifier;
use brackish_schemas::{Column, ColumnType, Tz, did_you_mean};
use brackish_serving::output::{as_json, in_utc, readable};
use brackish_serving::{Ask, Level, Serving};
use futures::TryStreamExt;
use serde_json::{Map, Value};

use super::Entry;
use super::sandbox::open;

/// How many differing rows are shown.
const SHOWN: usize = 20;

/// `None` if there are none.
pub async fn differences(node: &Arc<Node>, view: &Entry, level: &Level) -> Result<Option<String>> {
    let name = &view.name;
    let ask = Ask::Sql { text: format!("SELECT * FROM {}", identifier(name)), parameters: Vec::new() };
    let answer = Serving::new(node).answer(ask, level).await.with_context(|| view.path.display().to_string())?;
    let schema = answer.rows.schema();
    let batches: Vec<RecordBatch> = answer.rows.try_collect().await.map_err(|error| of_running(&error))?;
    let actual = as_files_hold(&concat_batches(&schema, &batches)?)?;

    let path = view.path.clone();
    let scratch = node.stores.scratch.clone();
    let columns = actual.schema();
    let expected = blocking(move || read(&path, &scratch, &columns)).await?;
    let listed = expected.schema_ref().fields().iter().map(|field| actual.schema_ref().index_of(field.name()));
    let actual = actual.project(&listed.collect::<Result<Vec<_>, _>>()?)?;
    let key = answer.generation.program.rows_of(name).and_then(|rows| rows.key.as_deref());
    describe(name, &Diff::new(&expected, &actual, key)?)
}

/// Each column in a type that a file can be read as. One that has no such type, as an interval, is its text.
fn as_files_hold(rows: &RecordBatch) -> Result<RecordBatch> {
    let rows = in_utc(rows)?;
    let texts = readable(&rows)?;
    let mut columns = Vec::new();
    for (index, field) in rows.schema_ref().fields().iter().enumerate() {
        let column = match declared_type(field.data_type()) {
            // By way of its text, or 0.1 would become 0.10000000149.
            Some(kind) if *field.data_type() == DataType::Float32 => {
                cast(&cast(rows.column(index), &DataType::Utf8)?, &kind.arrow())?
            }
            Some(kind) => cast(rows.column(index), &kind.arrow())?,
            None if field.data_type().is_nested() => as_json(texts.column(index))?,
            None => {
                let values = texts.column(index);
                let shown = ArrayFormatter::try_new(values, &FormatOptions::default())?;
                let text = |row| values.is_valid(row).then(|| shown.value(row).to_string());
                Arc::new((0..values.len()).map(text).collect::<StringArray>())
            }
        };
        columns.push((field.name().clone(), column, true));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

/// Only the columns that the file has.
fn read(path: &Path, scratch: &Path, view: &Schema) -> Result<RecordBatch> {
    let kind = |held| declared_type(held).unwrap_or(ColumnType::Text);
    let mut columns: Vec<Column> =
        view.fields().iter().map(|field| Column::new(field.name(), kind(field.data_type()))).collect();
    let mut listed = BTreeSet::new();
    input::read(open(path, scratch)?, &Decoder::new(&columns, Tz::UTC), |chunk| {
        let rows =
            chunk.values.iter().flatten().filter_map(|row| serde_json::from_slice::<Map<String, Value>>(row).ok());
        listed.extend(rows.flat_map(|row| row.into_iter().map(|(name, _)| name.to_lowercase())));
        Ok(())
    })?;
    for name in &listed {
        let known = || columns.iter().map(|column| column.name.as_str());
        let hint = did_you_mean(name, known());
        ensure!(
            known().any(|known| known.to_lowercase() == *name),
            Invalid,
            "{}: the view has no column `{name}`{hint}",
            path.display()
        );
    }
    columns.retain(|column| listed.is_empty() || listed.contains(&column.name.to_lowercase()));
    Ok(input::read_table(open(path, scratch)?, &Decoder::new(&columns, Tz::UTC))?.0)
}

fn describe(view: &str, diff: &Diff) -> Result<Option<String>> {
    let count = diff.rows.num_rows();
    if count == 0 {
        return Ok(None);
    }
    let rows = diff.rows.slice(0, count.min(SHOWN));
    let verdict = |change| match change {
        Some("added") => "unexpected",
        Some("removed") => "missing",
        _ => "different",
    };
    let verdicts = StringArray::from_iter_values(rows.column(0).as_string::<i32>().iter().map(verdict));
    let heading = |name: &str| match name.split_at_checked("old_".len()) {
        Some(("old_", rest)) if rows.column_by_name(&format!("new_{rest}")).is_some() => format!("expected {rest}"),
        Some(("new_", rest)) if rows.column_by_name(&format!("old_{rest}")).is_some() => format!("actual {rest}"),
        _ => name.to_owned(),
    };
    let others = rows.schema_ref().fields().iter().zip(rows.columns()).skip(1);
    let others = others.map(|(field, column)| (heading(field.name()), Arc::clone(column), true));
    let table = RecordBatch::try_from_iter_with_nullable(
        [("row".to_owned(), Arc::new(verdicts) as _, true)].into_iter().chain(others),
    )?;
    let Diff { added, removed, changed, .. } = *diff;
    let more = if count > SHOWN { format!("\nand {} more", count - SHOWN) } else { String::new() };
    Ok(Some(format!(
        "{view}: {} missing, {added} unexpected, {changed} different\n{}{more}",
        counted(removed, "row"),
        draw(&[table])?
    )))
}
