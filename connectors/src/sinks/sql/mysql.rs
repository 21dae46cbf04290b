//! MySQL and MariaDB, which get each value as a parameter.

use arrow::datatypes::{DataType, Field, SchemaRef};
use async_trait::async_trait;
use brackish_error::{Code, Context, Error, Result, bail, ensure};
use brackish_schemas::decode::members;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder, Params, Value};

use crate::connections::database::mysql::{connect, plain, quote};

const NO_SUCH_TABLE: u16 = 1146;
/// Values that were cut short or are of no use, whose states do not say so.
const BAD_VALUE: [u16; 3] = [1265, 1366, 3819];
/// An index takes 3,072 bytes, at four for a character. This leaves some for the key's other columns.
const KEY_CHARACTERS: usize = 750;

pub struct Session {
    /// The lock is never taken. It makes the session `Sync`, as a destination must be.
    connection: parking_lot::Mutex<Conn>,
    /// It tells `a` from `A` and from `a `, as we do.
    collation: &'static str,
}

pub async fn open(options: &Opts) -> Result<Session> {
    // An update then counts the rows that it found, whether or not it changed them.
    let options = OptsBuilder::from_opts(options.clone()).client_found_rows(true).stmt_cache_size(16);
    let mut connection = connect(&options.into()).await?.connection;
    // The server would otherwise cut a value to fit, and take an id of 0 for "the next".
    connection.query_drop("SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'").await.map_err(plain)?;
    let version: Option<String> = connection.query_first("SELECT VERSION()").await.map_err(plain)?;
    let is_mariadb = version.is_some_and(|version| version.contains("MariaDB"));
    Ok(Session {
        connection: connection.into(),
        collation: if is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" },
    })
}

fn explain(error: mysql_async::Error) -> Error {
    match &error {
        mysql_async::Error::Server(refusal)
            if refusal.state.starts_with("22")
                || refusal.state.starts_with("23")
                || BAD_VALUE.contains(&refusal.code) =>
        {
            Error::new(Code::Failed, &refusal.message)
        }
        _ => plain(error),
    }
}

/// The statement with the marks that this server knows. They come after any name that could have such text in it.
fn with_marks(statement: &str, parameters: &[&str]) -> (String, Params) {
    let replace = |text: String, number| match text.rsplit_once(&format!("${number}")) {
        Some((before, after)) => format!("{before}?{after}"),
        None => text,
    };
    ((1..=parameters.len()).fold(statement.to_owned(), replace), parameters.to_vec().into())
}

fn value(kind: &DataType, json: &str) -> Result<Value> {
    Ok(match kind {
        _ if json == "null" => Value::NULL,
        DataType::Boolean => Value::Int((json == "true").into()),
        DataType::Int32 | DataType::Int64 => Value::Int(json.parse()?),
        DataType::Float64 => Value::Double(json.parse()?),
        DataType::Timestamp(..) => json.trim_matches('"').trim_end_matches('Z').into(),
        DataType::Utf8 | DataType::Date32 => serde_json::from_str::<String>(json)?.into(),
        _ => json.into(),
    })
}

/// The marks for these rows, and their values.
fn tuples(schema: &SchemaRef, rows: &[Vec<u8>]) -> Result<(String, Params)> {
    // As text, a decimal would be compared as a double.
    let mark = |field: &std::sync::Arc<Field>| match field.data_type() {
        DataType::Decimal128(precision, scale) => format!("CAST(? AS DECIMAL({precision},{scale}))"),
        _ => "?".into(),
    };
    let tuple = format!("({})", schema.fields().iter().map(mark).collect::<Vec<_>>().join(", "));
    let mut values = Vec::new();
    for row in rows {
        for (field, (_, json)) in
            schema.fields().iter().zip(members(str::from_utf8(row)?).context("a row is no object")?)
        {
            values.push(value(field.data_type(), json)?);
        }
    }
    Ok((vec![tuple; rows.len()].join(", "), values.into()))
}

fn names(schema: &SchemaRef) -> Vec<String> {
    schema.fields().iter().map(|field| quote(field.name())).collect()
}

impl Session {
    /// One column of what `SHOW` gives for a table. Nothing if there is no such table.
    async fn show(&mut self, statement: String, column: &str) -> Result<Vec<String>> {
        match self.connection.get_mut().query::<mysql_async::Row, _>(statement).await {
            Ok(rows) => Ok(rows.iter().filter_map(|row| row.get_opt(column)?.ok()).collect()),
            Err(mysql_async::Error::Server(refusal)) if refusal.code == NO_SUCH_TABLE => Ok(Vec::new()),
            Err(error) => Err(plain(error)),
        }
    }
}

#[async_trait]
impl super::Session for Session {
    async fn execute(&mut self, statement: &str, parameters: &[&str]) -> Result<u64> {
        let connection = self.connection.get_mut();
        match with_marks(statement, parameters) {
            (statement, Params::Empty) => connection.query_drop(statement).await.map_err(explain)?,
            (statement, parameters) => connection.exec_drop(statement, parameters).await.map_err(explain)?,
        }
        Ok(connection.affected_rows())
    }

    async fn texts(&mut self, query: &str, parameters: &[&str]) -> Result<Vec<String>> {
        let (query, parameters) = with_marks(query, parameters);
        self.connection.get_mut().exec(query, parameters).await.map_err(plain)
    }

    async fn columns(&mut self, table: &str) -> Result<Vec<String>> {
        self.show(format!("SHOW COLUMNS FROM {table}"), "Field").await
    }

    async fn primary_key(&mut self, table: &str) -> Result<Vec<String>> {
        self.show(format!("SHOW KEYS FROM {table} WHERE Key_name = 'PRIMARY'"), "Column_name").await
    }

    async fn check(&mut self, table: &str, key: &[String]) -> Result<()> {
        let definition = self.show(format!("SHOW CREATE TABLE {table}"), "Create Table").await?.concat();
        ensure!(
            !["MyISAM", "Aria", "MEMORY"].iter().any(|engine| definition.contains(&format!("\n) ENGINE={engine}"))),
            Conflict,
            "the table {table} has no transactions. Run: ALTER TABLE {table} ENGINE = InnoDB"
        );
        if key.is_empty() {
            return Ok(());
        }
        let others =
            format!("SHOW KEYS FROM {table} WHERE Non_unique = 0 AND (Key_name <> 'PRIMARY' OR Sub_part IS NOT NULL)");
        if let Some(index) = self.show(others, "Key_name").await?.first() {
            bail!(
                Conflict,
                "by its unique key `{index}`, the table {table} would take one row for another; drop that key"
            );
        }
        let loose =
            format!("SHOW FULL COLUMNS FROM {table} WHERE `Key` = 'PRI' AND Collation NOT REGEXP '(0900|nopad)_bin$'");
        if let Some(column) = self.show(loose, "Field").await?.first() {
            bail!(
                Conflict,
                "`{column}` of the table {table} takes texts that differ in case or in spaces at the end for one key. \
                 Give it COLLATE {}",
                self.collation
            );
        }
        Ok(())
    }

    fn type_name(&self, field: &Field, key_columns: usize) -> String {
        match (field.data_type(), KEY_CHARACTERS.checked_div(key_columns)) {
            (DataType::Utf8, Some(length)) => {
                format!("VARCHAR({length}) CHARACTER SET utf8mb4 COLLATE {}", self.collation)
            }
            (DataType::Utf8, None) => "LONGTEXT CHARACTER SET utf8mb4".into(),
            (DataType::Timestamp(..), _) => "DATETIME(6)".into(),
            (DataType::List(_), _) => "JSON".into(),
            (other, _) => brackish_schemas::type_name(other),
        }
    }

    async fn insert(&mut self, table: &str, schema: &SchemaRef, key: &[String], rows: &[Vec<u8>]) -> Result<()> {
        let names = names(schema);
        let updates = names.iter().map(|name| format!("{name} = VALUES({name})")).collect::<Vec<_>>().join(", ");
        let conflict = if key.is_empty() { String::new() } else { format!("ON DUPLICATE KEY UPDATE {updates}") };
        let (marks, values) = tuples(schema, rows)?;
        let statement = format!("INSERT INTO {table} ({}) VALUES {marks} {conflict}", names.join(", "));
        self.connection.get_mut().exec_drop(statement, values).await.map_err(explain)
    }

    async fn delete(&mut self, table: &str, schema: &SchemaRef, keys: &[Vec<u8>]) -> Result<()> {
        let (marks, values) = tuples(schema, keys)?;
        let statement = format!("DELETE FROM {table} WHERE ({}) IN ({marks})", names(schema).join(", "));
        self.connection.get_mut().exec_drop(statement, values).await.map_err(explain)
    }
}
