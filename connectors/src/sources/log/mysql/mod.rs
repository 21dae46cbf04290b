//! MySQL and MariaDB. They keep their binary log for a set time, whoever reads it.

mod binlog;
mod describe;
mod jsonb;
mod rows;
mod statements;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use brackish_error::{Context, Error, Result, bail, ensure};
use brackish_schemas::{ColumnType, as_hex};
use futures::{StreamExt, TryStreamExt};
use mysql_async::prelude::{FromRow, Query, Queryable, WithParams};
use mysql_async::{Opts, Params, Value};

pub use binlog::Binlog;

use super::table::{Column, Field, Row, Table};
use super::upstream::{Extent, KeyValue, Mark, Scan, Upstream};
use crate::connections::database::mysql::{self as connection, plain, quote, write_value};
use crate::connections::database::{Database, Listing};

/// A mark has the file's number above these bits, and the offset in them.
const OFFSET_BITS: u32 = 40;
const RETRY_TIME: Duration = Duration::from_millis(300);
/// The server's codes for a right that the account lacks.
const DENIED: [u16; 2] = [1045, 1227];

pub struct Session {
    session: connection::Session,
    is_mariadb: bool,
    /// As `GRANT` names it.
    account: String,
}

fn mark(file: u64, offset: u64) -> Mark {
    Mark(file << OFFSET_BITS | offset)
}

/// The file's number, and the offset.
fn split_mark(mark: Mark) -> (u64, u64) {
    (mark.0 >> OFFSET_BITS, mark.0 & ((1 << OFFSET_BITS) - 1))
}

/// `binlog.000012` is `binlog` and 12.
fn split_file(name: &str) -> Result<(&str, u64)> {
    let parts = name.rsplit_once('.').and_then(|(base, number)| Some((base, number.parse().ok()?)));
    parts.with_context(|| format!("{name:?} is no name of a binary log"))
}

fn explain(error: mysql_async::Error, account: &str) -> Error {
    match &error {
        mysql_async::Error::Server(refusal) if DENIED.contains(&refusal.code) => brackish_error::err!(
            Invalid,
            "the account may not read the log. Run: GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {account}"
        ),
        _ => plain(error),
    }
}

fn cell<T: mysql_async::prelude::FromValue>(row: &mysql_async::Row, index: usize) -> Result<T> {
    Ok(row.get_opt(index).context("the server sent too few columns")??)
}

impl Session {
    pub async fn open(options: &Opts) -> Result<Self> {
        let mut session = connection::connect(options).await?;
        // A copy is one statement, and is read only as fast as it is written.
        let settings = "SET SESSION net_write_timeout = 3600, sql_mode = '', sql_select_limit = 18446744073709551615";
        session.connection.query_drop(settings).await.map_err(plain)?;
        let found = session.connection.query_first("SELECT VERSION(), CURRENT_USER()").await.map_err(plain)?;
        let (version, account): (String, String) = found.context("the server did not tell its version")?;
        let (user, host) = account.rsplit_once('@').unwrap_or_default();
        let account = format!("{}@{}", quote(user), quote(host));
        let mut session = Self { session, is_mariadb: version.contains("MariaDB"), account };
        let limit = if session.is_mariadb { "max_statement_time" } else { "max_execution_time" };
        session.run(&format!("SET SESSION {limit} = 0")).await.map(|()| session)
    }

    async fn run(&mut self, statement: &str) -> Result<()> {
        self.session.connection.query_drop(statement).await.map_err(plain)
    }

    async fn ask<T: FromRow + Send + 'static>(&mut self, query: &str) -> Result<Vec<T>> {
        let rows: Vec<mysql_async::Row> =
            self.session.connection.query(query).await.map_err(|error| explain(error, &self.account))?;
        rows.into_iter().map(|row| Ok(T::from_row_opt(row)?)).collect()
    }

    /// The file that is being written, its length, and the databases that are and are not logged.
    async fn log_status(&mut self) -> Result<mysql_async::Row> {
        let is_renamed = !self.is_mariadb && self.session.connection.server_version() >= (8, 2, 0);
        let query = if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
        self.ask(query).await?.pop().context("the server writes no binary log")
    }

    /// The name that the log's files share, and its end.
    async fn log_end(&mut self) -> Result<(String, Mark)> {
        let status = self.log_status().await?;
        let file: String = cell(&status, 0)?;
        let (base, number) = split_file(&file)?;
        Ok((base.to_owned(), mark(number, cell(&status, 1)?)))
    }

    /// Returns once the XA transactions that were prepared at the call have ended.
    async fn wait_for_prepared(&mut self) -> Result<()> {
        let mut awaited: Vec<(i64, i64, i64, Vec<u8>)> = self.ask("XA RECOVER").await?;
        while !awaited.is_empty() {
            tokio::time::sleep(RETRY_TIME).await;
            let prepared = self.ask("XA RECOVER").await?;
            awaited.retain(|id| prepared.contains(id));
        }
        Ok(())
    }

    /// Returns once all that were writing at the call have ended.
    async fn wait_for_writers(&mut self) -> Result<()> {
        let mut awaited: Option<BTreeSet<String>> = None;
        loop {
            match self.session.open_transactions().await? {
                Listing::Open(open) => {
                    let ids = open.into_iter().flat_map(|transaction| transaction.ids);
                    let left = ids.filter(|id| awaited.as_ref().is_none_or(|awaited| awaited.contains(id))).collect();
                    if awaited.insert(left).is_empty() {
                        return Ok(());
                    }
                }
                Listing::Stale => {}
                Listing::Unavailable(reason) => bail!(
                    Invalid,
                    "a copy must see the open transactions, and the server cannot list them, since {reason}. Connect to \
                     the primary, and run: GRANT PROCESS ON *.* TO {}",
                    self.account
                ),
            }
            tokio::time::sleep(RETRY_TIME).await;
        }
    }
}

/// `None` for a type whose order in an index is not that of its values' literals.
fn key_value(column: &Column, value: &Value) -> Option<KeyValue> {
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).ok();
    match (column.native_type.as_str(), value) {
        (_, Value::Int(number)) => Some(KeyValue::Number(number.to_string())),
        (_, Value::UInt(number)) => Some(KeyValue::Number(number.to_string())),
        ("decimal", Value::Bytes(digits)) => text(digits).map(KeyValue::Number),
        ("char" | "varchar" | "uuid", Value::Bytes(bytes)) => text(bytes).map(KeyValue::Text),
        ("binary" | "varbinary", Value::Bytes(bytes)) => Some(KeyValue::Bytes(bytes.clone())),
        (_, Value::Date(..)) => Some(KeyValue::Text(value.as_sql(false).trim_matches('\'').to_owned())),
        _ => None,
    }
}

fn literal(value: &KeyValue) -> Result<String> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    Ok(match value {
        KeyValue::Number(digits) => {
            ensure!(digits.parse::<f64>().is_ok(), Damaged, "its cursor has {digits:?} for a number");
            digits.clone()
        }
        KeyValue::Text(text) => format!("_utf8mb4 x'{}'", hex(text.as_bytes())),
        KeyValue::Bytes(bytes) => format!("x'{}'", hex(bytes)),
    })
}

/// Such a value is always written in hex. As text where it can be, `x'ff'` and `'\xff'` would be one key.
fn is_binary(column: &mysql_async::Column) -> bool {
    use mysql_async::consts::ColumnType::{MYSQL_TYPE_BIT, MYSQL_TYPE_NEWDECIMAL};
    const BINARY: u16 = 63;
    column.character_set() == BINARY && !matches!(column.column_type(), MYSQL_TYPE_BIT | MYSQL_TYPE_NEWDECIMAL)
}

fn copied_row(table: &Table, fields: &[Field], found: mysql_async::Row) -> Result<(Row, Vec<KeyValue>)> {
    let described = found.columns();
    let values = found.unwrap();
    let of_key = |name: &String| {
        let place = table.columns.iter().position(|column| column.name == *name)?;
        key_value(&table.columns[place], values.get(place)?)
    };
    let key: Option<Vec<KeyValue>> = table.key.iter().map(of_key).collect();
    let mut row = Row::with_capacity(256);
    for (((value, field), column), described) in values.into_iter().zip(fields).zip(&table.columns).zip(&*described) {
        row.add(field, |json| match value {
            Value::Bytes(document) if column.native_type == "json" && column.kind == ColumnType::Json => {
                json.extend(if document.is_empty() { b"null" } else { &document[..] });
                Ok(())
            }
            Value::Bytes(bytes) if is_binary(described) => Ok(serde_json::to_writer(json, &as_hex(&bytes))?),
            other => write_value(json, other, described.column_type()),
        })?;
    }
    Ok((row, key.unwrap_or_default()))
}

#[async_trait]
impl Upstream for Session {
    async fn check_server(&mut self) -> Result<()> {
        describe::check_server(self).await
    }

    async fn tables(&mut self) -> Result<Vec<String>> {
        let query = "SELECT TABLE_NAME FROM information_schema.TABLES \
                     WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE <> 'VIEW' ORDER BY 1";
        self.ask(query).await
    }

    async fn describe(&mut self, table: &str, _: &str) -> Result<Table> {
        describe::table(self, table).await
    }

    async fn extent(&mut self, _: &str) -> Result<Option<Extent>> {
        let (base, end) = self.log_end().await?;
        let identity = if self.is_mariadb { "SELECT CONCAT(@@server_id)" } else { "SELECT @@server_uuid" };
        let identity: String = self.ask(identity).await?.pop().unwrap_or_default();
        let mut spans = Vec::new();
        for file in self.ask::<mysql_async::Row>("SHOW BINARY LOGS").await? {
            let (_, number) = split_file(&cell::<String>(&file, 0)?)?;
            spans.push(mark(number, 0)..=mark(number, cell(&file, 1)?));
        }
        Ok(Some(Extent { server: format!("{identity} {base}"), spans, end, kept_from: None }))
    }

    /// MariaDB tells a snapshot's exact mark. MySQL does so only under a lock, so there the mark is a little earlier, and
    /// the changes in between are both in the copy and in the log.
    async fn snapshot(&mut self) -> Result<Mark> {
        const BEGIN: &str = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";
        self.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ").await?;
        let (_, end) = self.log_end().await?;
        if !self.is_mariadb {
            // A transaction is in the log a moment before others see it.
            self.wait_for_writers().await?;
            return self.run(BEGIN).await.map(|()| end);
        }
        self.wait_for_prepared().await?;
        self.run(BEGIN).await?;
        // An XA transaction's rows are logged when it is prepared, which may be before a snapshot that does not see them.
        let prepares: Vec<(String, String)> = self.ask("SHOW GLOBAL STATUS LIKE 'Com_xa_prepare'").await?;
        if prepares.iter().any(|(_, count)| count != "0") {
            return Ok(end);
        }
        let status: Vec<(String, String)> = self.ask("SHOW SESSION STATUS LIKE 'Binlog_snapshot_%'").await?;
        let [(_, file), (_, offset)] = &status[..] else { bail!("the server did not tell the snapshot's position") };
        Ok(mark(split_file(file)?.1, offset.parse()?))
    }

    async fn scan(self: Box<Self>, table: Arc<Table>, after: &[KeyValue]) -> Result<Scan> {
        let names = table.columns.iter().map(|column| quote(&column.name)).collect::<Vec<_>>().join(", ");
        let key = table.key.iter().map(|name| quote(name)).collect::<Vec<_>>().join(", ");
        let after = after.iter().map(literal).collect::<Result<Vec<_>>>()?.join(", ");
        let condition = if after.is_empty() { String::new() } else { format!("WHERE ({key}) > ({after})") };
        let query = format!("SELECT {names} FROM {} {condition} ORDER BY {key}", table.quoted);
        let rows =
            query.with(Params::Empty).stream::<mysql_async::Row, _>(self.session.connection).await.map_err(plain)?;
        let fields: Vec<Field> = table.columns.iter().map(|column| table.field(&column.name)).collect();
        Ok(rows.map_err(plain).map(move |found| copied_row(&table, &fields, found?)).boxed())
    }
}
