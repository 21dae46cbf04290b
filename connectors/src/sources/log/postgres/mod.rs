//! PostgreSQL. A publication says which tables are sent, and a slot of the same name keeps their log.

mod describe;
mod pgoutput;
mod values;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use brackish_error::{Context, Error, Result, bail};
use brackish_stores::storage::nonce;
use futures::{StreamExt, TryStreamExt};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{PgLsn, Type};
use tokio_postgres::{Client, SimpleQueryMessage, SimpleQueryRow};

pub use pgoutput::Wal;

use super::table::{Column, Field, Partial, Row, Table};
use super::upstream::{Extent, KeyValue, Mark, Scan, Upstream, promptly};
use crate::connections::database::postgres::{self as connection, Replication, Server};
use crate::connections::database::split_table;

/// With these, a value has the same text in a copy as in the log, whatever the account's own settings are.
const SPELLING: [(&str, &str); 5] = [
    ("DateStyle", "ISO"),
    ("TimeZone", "UTC"),
    ("IntervalStyle", "postgres"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
];
/// A policy that hid rows from a copy would not hide them from the log, so it is to fail the copy.
const SESSION: &str = "SET row_security = off; SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; \
                       SET lock_timeout = '10s'; SET application_name = 'brackish'";
const RETRY_TIME: Duration = Duration::from_millis(20);

pub struct Session {
    server: Server,
    connection: connection::Session,
}

fn is(error: &tokio_postgres::Error, state: &SqlState) -> bool {
    error.code() == Some(state)
}

fn parse_mark(text: &str) -> Result<Mark> {
    text.parse::<PgLsn>().ok().map(|lsn| Mark(lsn.into())).context("the server sent no position in its log")
}

fn quoted(table: &str) -> String {
    let (schema, name) = split_table(table);
    schema.into_iter().chain([name]).map(escape_identifier).collect::<Vec<_>>().join(".")
}

/// Without any table that comes to inherit from it.
fn relation(table: &Table) -> String {
    format!("{}{}", if table.is_partitioned { "" } else { "ONLY " }, table.quoted)
}

fn list<'a>(items: impl IntoIterator<Item = &'a String>, escape: fn(&str) -> String) -> String {
    items.into_iter().map(|item| escape(item)).collect::<Vec<_>>().join(", ")
}

fn add_values(row: &mut Row, columns: &[(Field, &Column)], values: &SimpleQueryRow) -> Result<()> {
    for (index, (field, column)) in columns.iter().enumerate() {
        row.add(field, |json| values::write(json, &column.kind, values.try_get(index)?))?;
    }
    Ok(())
}

impl Session {
    pub async fn open(server: &Server) -> Result<Self> {
        let connection = server.connect().await?;
        let spelling: String = SPELLING.iter().map(|(name, value)| format!("SET {name} = '{value}'; ")).collect();
        connection.client.batch_execute(&format!("{spelling}{SESSION}")).await?;
        Ok(Self { server: server.clone(), connection })
    }

    fn client(&self) -> &Client {
        &self.connection.client
    }

    /// For a statement that only the owner of a table or a publication may run. Returns whether this account may.
    async fn run_if_owner(&self, statement: &str) -> Result<bool> {
        match self.client().batch_execute(statement).await {
            Err(error) if is(&error, &SqlState::INSUFFICIENT_PRIVILEGE) => Ok(false),
            done => Ok(done.map(|()| true)?),
        }
    }

    /// Waits for a reader that is about to stop.
    async fn drop_only_slot(&self, slot: &str) -> Result<()> {
        let query = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1";
        promptly(async {
            loop {
                match self.client().query_typed(query, &[(&slot, Type::TEXT)]).await {
                    Err(error) if is(&error, &SqlState::OBJECT_IN_USE) => tokio::time::sleep(RETRY_TIME).await,
                    Err(error) if is(&error, &SqlState::UNDEFINED_OBJECT) => return Ok(()),
                    done => return Ok(done.map(drop)?),
                }
            }
        })
        .await
    }

    async fn wait_until_visible(&self, partial: &[&Partial]) -> Result<()> {
        // A commit is in the log a moment before others see it, or for as long as it waits for a standby.
        let transactions: Vec<String> = partial.iter().map(|partial| partial.transaction.to_string()).collect();
        let query = "SELECT FROM pg_locks WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' \
                     AND transactionid::text = ANY ($1)";
        while !self.client().query_typed(query, &[(&transactions, Type::TEXT_ARRAY)]).await?.is_empty() {
            tokio::time::sleep(RETRY_TIME).await;
        }
        Ok(())
    }
}

fn explain_slot(error: Error) -> Error {
    if error.details::<SqlState>() != Some(&SqlState::CONFIGURATION_LIMIT_EXCEEDED) {
        return error;
    }
    error.context(
        "a connection needs one replication slot, and another as a copy starts. Raise the limit, as with `ALTER SYSTEM \
         SET max_replication_slots = 20`, and restart the server",
    )
}

#[async_trait]
impl Upstream for Session {
    async fn check_server(&mut self) -> Result<()> {
        describe::check_server(self.client()).await
    }

    async fn tables(&mut self) -> Result<Vec<String>> {
        describe::tables(self.client()).await
    }

    async fn describe(&mut self, table: &str, slot: &str) -> Result<Table> {
        describe::table(self.client(), &quoted(table), slot).await
    }

    async fn extent(&mut self, slot: &str) -> Result<Option<Extent>> {
        let query = "SELECT restart_lsn, confirmed_flush_lsn, pg_current_wal_flush_lsn() FROM pg_replication_slots \
                     WHERE slot_name = $1 AND database = current_database() AND wal_status <> 'lost' \
                     AND restart_lsn IS NOT NULL AND confirmed_flush_lsn IS NOT NULL \
                     AND EXISTS (SELECT FROM pg_publication WHERE pubname = $1)";
        let Some(row) = self.client().query_typed_opt(query, &[(&slot, Type::TEXT)]).await? else { return Ok(None) };
        let mark = |index| row.try_get::<_, PgLsn>(index).map(|lsn| Mark(lsn.into()));
        let end = mark(2)?;
        // Asked for an earlier mark, the server would start at the confirmed one and say nothing.
        Ok(Some(Extent { server: slot.to_owned(), spans: vec![mark(1)?..=end], end, kept_from: Some(mark(0)?) }))
    }

    async fn publish(&mut self, table: &Table, slot: &str) -> Result<()> {
        let has_slot = self.extent(slot).await?.is_some();
        if !has_slot {
            self.drop_only_slot(slot).await?;
        }
        if let Some(statement) = describe::statement_to_publish(self.client(), table, slot).await?
            && !self.run_if_owner(&statement).await?
        {
            bail!(Invalid, "the account may not publish {}. As a superuser, run: {statement}", table.quoted);
        }
        // A slot cannot read the log from before its publication was made, so it comes second.
        if !has_slot {
            let create =
                format!("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput NOEXPORT_SNAPSHOT", escape_identifier(slot));
            promptly(Replication::open(&self.server, &[])).await?.command(&create).await.map_err(explain_slot)?;
        }
        Ok(())
    }

    async fn publish_only(&mut self, tables: &[String], slot: &str) -> Result<()> {
        let tables: Vec<String> = tables.iter().map(|table| quoted(table)).collect();
        let query = "SELECT prrelid::regclass::text FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid \
                     WHERE pubname = $1 AND NOT EXISTS (SELECT FROM unnest($2) name WHERE to_regclass(name) = prrelid)";
        for row in self.client().query_typed(query, &[(&slot, Type::TEXT), (&tables, Type::TEXT_ARRAY)]).await? {
            let table: &str = row.try_get(0)?;
            self.run_if_owner(&format!("ALTER PUBLICATION {} DROP TABLE ONLY {table}", escape_identifier(slot)))
                .await?;
        }
        Ok(())
    }

    async fn drop_slot(&mut self, slot: &str) -> Result<()> {
        self.drop_only_slot(slot).await?;
        self.run_if_owner(&format!("DROP PUBLICATION IF EXISTS {}", escape_identifier(slot))).await.map(drop)
    }

    /// Only the making of a slot gives a snapshot together with its exact mark. This one ends with its connection.
    async fn snapshot(&mut self) -> Result<Mark> {
        let mut replication = promptly(Replication::open(&self.server, &[])).await?;
        let name = format!("brackish_copy_{}", nonce());
        let create = format!("CREATE_REPLICATION_SLOT {name} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT");
        let answer = replication.command(&create).await.map_err(explain_slot)?;
        let [_, mark, snapshot, ..] = &answer[..] else { bail!("the server sent no snapshot") };
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT";
        self.client().batch_execute(&format!("{begin} {}", escape_literal(snapshot))).await?;
        replication.command(&format!("DROP_REPLICATION_SLOT {name}")).await?;
        parse_mark(mark)
    }

    async fn scan(self: Box<Self>, table: Arc<Table>, after: &[KeyValue]) -> Result<Scan> {
        let names = list(table.columns.iter().map(|column| &column.name), escape_identifier);
        let key = list(&table.key, escape_identifier);
        let after = after.iter().filter_map(|value| if let KeyValue::Text(text) = value { Some(text) } else { None });
        let after = list(after, escape_literal);
        let condition = if after.is_empty() { String::new() } else { format!("WHERE ({key}) > ({after})") };
        // A sort would first write the whole table to the server's disk.
        let query =
            format!("SET enable_sort = off; SELECT {names} FROM {} {condition} ORDER BY {key}", relation(&table));
        let messages = self.client().simple_query_raw(&query).await?;

        let fields: Vec<Field> = table.columns.iter().map(|column| table.field(&column.name)).collect();
        let place = |key: &String| table.columns.iter().position(|column| column.name == *key);
        let key_places: Vec<usize> = table.key.iter().filter_map(place).collect();
        let convert = move |message: Result<SimpleQueryMessage, tokio_postgres::Error>| {
            let _stays_open = &self;
            let SimpleQueryMessage::Row(found) = message? else { return Ok(None) };
            let mut row = Row::with_capacity(256);
            for (index, (field, column)) in fields.iter().zip(&table.columns).enumerate() {
                row.add(field, |json| values::write(json, &column.kind, found.try_get(index)?))?;
            }
            let key = key_places.iter().filter_map(|place| found.get(*place)).map(|text| KeyValue::Text(text.into()));
            Result::<_>::Ok(Some((row, key.collect())))
        };
        Ok(messages.map(convert).filter_map(|row| std::future::ready(row.transpose())).boxed())
    }

    async fn complete(&mut self, table: &Table, partial: &[&Partial], most_bytes: usize) -> Result<Vec<Option<Row>>> {
        self.wait_until_visible(partial).await?;
        let lacking = |partial: &Partial| -> Vec<(Field, &Column)> {
            partial.lacking.iter().filter_map(|name| Some((table.field(name), table.column(name)?))).collect()
        };
        let key = list(&table.key, escape_identifier);
        let select = |partial: &&Partial| {
            let names = list(lacking(partial).iter().map(|(_, column)| &column.name), escape_identifier);
            format!("SELECT {names} FROM {} WHERE ({key}) = ({});", relation(table), list(&partial.key, escape_literal))
        };
        let statements: String = partial.iter().map(select).collect();
        let mut messages = std::pin::pin!(self.client().simple_query_raw(&statements).await?);
        let mut rows = Vec::new();
        let mut found = None;
        let mut bytes = 0;
        while bytes < most_bytes
            && let Some(message) = messages.try_next().await?
        {
            match message {
                SimpleQueryMessage::Row(values) => {
                    let partial = partial[rows.len()];
                    add_values(found.insert(partial.row.clone()), &lacking(partial), &values)?;
                }
                SimpleQueryMessage::CommandComplete(_) => {
                    bytes += found.as_ref().map_or(0, Row::bytes);
                    rows.push(found.take());
                }
                _ => {}
            }
        }
        Ok(rows)
    }
}
