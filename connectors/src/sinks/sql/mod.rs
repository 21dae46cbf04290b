//! A table in PostgreSQL, MySQL or MariaDB.
//!
//! Each write is one transaction, which also changes the sink's row in `brackish_sinks`. That row has the position, so an
//! event is written once, and the token of the run that may write, so a run that was replaced cannot.

mod mirror;
mod mysql;
mod postgres;

use std::collections::HashMap;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, SchemaRef};
use async_trait::async_trait;
use brackish_compute::SinkPlan;
use brackish_error::{Code, Context, Result, ensure};
use brackish_serving::Changes;
use brackish_stores::Stores;
use brackish_stores::storage::nonce;

use super::owner::Owner;
use super::progress::SinkPosition;
use super::{Delivery, Destination, Unfit, columns, indices};
use crate::connections::database::{Server, split_table};
use crate::given::Given;
use crate::json::json_rows;

const POSITIONS: &str = "brackish_sinks";
/// PostgreSQL would cut a longer one short.
const MAX_NAME_BYTES: usize = 63;
const STATEMENT_TIME: Duration = Duration::from_mins(5);
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// A statement ends with the row that takes it past this.
const STATEMENT_BYTES: usize = 1 << 20;
/// MySQL takes 65,535 parameters.
const STATEMENT_VALUES: usize = 60_000;

/// What differs between the servers. An error with the code `Failed` says that the server refused a value.
#[async_trait]
trait Session: Send + Sync {
    /// `$1`, `$2` and so on stand for the parameters, once each and in that order. Returns how many rows it changed.
    async fn execute(&mut self, statement: &str, parameters: &[&str]) -> Result<u64>;
    /// The first column, which is text.
    async fn texts(&mut self, query: &str, parameters: &[&str]) -> Result<Vec<String>>;
    /// None if there is no such table.
    async fn columns(&mut self, table: &str) -> Result<Vec<String>>;
    async fn primary_key(&mut self, table: &str) -> Result<Vec<String>>;
    /// Fails if a table that is there would lose rows without an error.
    async fn check(&mut self, _table: &str, _key: &[String]) -> Result<()> {
        Ok(())
    }
    /// For a column that is one of so many in the primary key, or 0.
    fn type_name(&self, field: &Field, key_columns: usize) -> String;
    /// `rows` are JSON objects. With a key, each replaces any row that has the same.
    async fn insert(&mut self, table: &str, schema: &SchemaRef, key: &[String], rows: &[Vec<u8>]) -> Result<()>;
    async fn delete(&mut self, table: &str, schema: &SchemaRef, keys: &[Vec<u8>]) -> Result<()>;
}

struct Table {
    server: Server,
    /// As the option has it.
    name: String,
    key: Vec<String>,
    takes_events: bool,
    session: Option<Box<dyn Session>>,
    /// The sink's id and this run's token. A replay has none.
    claim: Option<(String, String)>,
    /// The table is known to have these columns.
    prepared: Option<SchemaRef>,
    /// For a view.
    held: Option<mirror::Held>,
}

pub fn configure(server: &Server, plan: &SinkPlan, given: &mut Given) -> Option<Box<dyn Destination>> {
    let name = given.text("table").unwrap_or_else(|| plan.name.replace('-', "_"));
    let names = plan.columns.iter().map(|column| column.name.as_str()).chain(name.split('.'));
    for long in names.filter(|name| name.len() > MAX_NAME_BYTES) {
        given.refuse(&format!(
            "`{long}` is longer than the {MAX_NAME_BYTES} bytes that a name may have in the database"
        ));
    }
    let read = |list: &str| if list.is_empty() { Ok(Vec::new()) } else { columns(plan, list) };
    let key = match (plan.select(), plan.key()) {
        (Some(_), _) => given.optional("primary_key", read),
        (None, Some(known)) => given.optional("primary_key", read).or(Some(known)),
        (None, None) => given.required("primary_key", read),
    };
    let key = key.unwrap_or_default();
    Some(Box::new(Table {
        server: server.clone(),
        name,
        key,
        takes_events: plan.select().is_some(),
        session: None,
        claim: None,
        prepared: None,
        held: None,
    }))
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(STATEMENT_TIME, work).await.context("the server did not answer")?
}

/// Divides rows of so many columns among statements.
fn statements(mut rows: &[Vec<u8>], columns: usize) -> impl Iterator<Item = &[Vec<u8>]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fits = |row: &&Vec<u8>| {
            let has_room = bytes < STATEMENT_BYTES;
            bytes += row.len();
            has_room
        };
        let count = rows.iter().take(STATEMENT_VALUES / columns.max(1)).take_while(fits).count();
        rows.split_off(..count).filter(|part| !part.is_empty())
    })
}

impl Table {
    fn session(&mut self) -> Result<&mut Box<dyn Session>> {
        self.session.as_mut().context("the table is not open")
    }

    async fn execute(&mut self, statement: &str, parameters: &[&str]) -> Result<u64> {
        in_time(self.session()?.execute(statement, parameters)).await
    }

    fn quoted(&self) -> String {
        self.server.quote_table(&self.name)
    }

    /// It is in the table's schema, where the account is likely to have rights.
    fn positions(&self) -> String {
        let (schema, _) = split_table(&self.name);
        self.server.quote_table(&schema.map_or(POSITIONS.to_owned(), |schema| format!("{schema}.{POSITIONS}")))
    }

    /// The sink's note for this table, if it has written there.
    async fn note(&mut self, sink: &str) -> Result<Option<String>> {
        let positions = self.positions();
        let name = self.name.clone();
        if in_time(self.session()?.columns(&positions)).await?.is_empty() {
            return Ok(None);
        }
        let query = format!("SELECT note FROM {positions} WHERE sink = $1 AND table_name = $2");
        Ok(in_time(self.session()?.texts(&query, &[sink, &name])).await?.pop())
    }

    /// Ends the right of any earlier run to write, waiting for its open transaction, and returns the note that it left.
    async fn take_over(&mut self, sink: &str) -> Result<String> {
        let positions = self.positions();
        let name = self.name.clone();
        let token = nonce();
        if in_time(self.session()?.columns(&positions)).await?.is_empty() {
            let create = format!(
                "CREATE TABLE IF NOT EXISTS {positions} (sink VARCHAR(32), table_name VARCHAR(160), token VARCHAR(32) \
                 NOT NULL, note TEXT NOT NULL, PRIMARY KEY (sink, table_name))"
            );
            let created = self.execute(&create, &[]).await;
            // Of two sessions that create it at once, PostgreSQL fails the second.
            if created.is_err()
                && !in_time(self.session()?.columns(&positions)).await.is_ok_and(|found| !found.is_empty())
            {
                created.with_context(|| format!("a sink needs `{create}`, and the right to write it"))?;
            }
        }
        let update = format!("UPDATE {positions} SET token = $1 WHERE sink = $2 AND table_name = $3");
        if self.execute(&update, &[&token, sink, &name]).await? == 0 {
            let insert = format!("INSERT INTO {positions} (token, sink, table_name, note) VALUES ($1, $2, $3, '')");
            self.execute(&insert, &[&token, sink, &name]).await?;
        }
        self.claim = Some((sink.to_owned(), token));
        Ok(self.note(sink).await?.unwrap_or_default())
    }

    /// Begins a transaction that will leave this note.
    async fn begin(&mut self, note: &str) -> Result<()> {
        self.execute("BEGIN", &[]).await?;
        let Some((sink, token)) = self.claim.clone() else { return Ok(()) };
        let name = self.name.clone();
        let update =
            format!("UPDATE {} SET note = $1 WHERE sink = $2 AND table_name = $3 AND token = $4", self.positions());
        let count = self.execute(&update, &[note, &sink, &name, &token]).await?;
        ensure!(count == 1, Conflict, "another process or sink has taken the table over");
        Ok(())
    }

    /// Creates the table, or adds the columns that it lacks.
    async fn prepare(&mut self, schema: &SchemaRef) -> Result<()> {
        if self.prepared.as_ref() == Some(schema) {
            return Ok(());
        }
        let table = self.quoted();
        let Self { server, key, session: Some(session), .. } = self else {
            brackish_error::bail!("the table is not open")
        };
        let declare = |field: &Field| {
            let key_columns = if key.contains(field.name()) { key.len() } else { 0 };
            (field.name().clone(), format!("{} {}", server.quote(field.name()), session.type_name(field, key_columns)))
        };
        let declared: Vec<(String, String)> = schema.fields().iter().map(|field| declare(field)).collect();
        let key_list = key.iter().map(|name| server.quote(name)).collect::<Vec<_>>().join(", ");
        let present = in_time(session.columns(&table)).await?;
        if present.is_empty() {
            let constraint = (!key.is_empty()).then(|| format!("PRIMARY KEY ({key_list})"));
            let parts: Vec<String> = declared.into_iter().map(|(_, column)| column).chain(constraint).collect();
            in_time(session.execute(&format!("CREATE TABLE {table} ({})", parts.join(", ")), &[])).await?;
        } else {
            let is_among = |names: &[String], name: &String| names.iter().any(|other| other.eq_ignore_ascii_case(name));
            let found = in_time(session.primary_key(&table)).await?;
            ensure!(
                key.is_empty() || (found.len() == key.len() && key.iter().all(|name| is_among(&found, name))),
                Conflict,
                "the table {table} exists with another primary key than ({key_list}); give the sink another `table`"
            );
            in_time(session.check(&table, key)).await?;
            for (_, column) in declared.iter().filter(|(name, _)| !is_among(&present, name)) {
                in_time(session.execute(&format!("ALTER TABLE {table} ADD COLUMN {column}"), &[])).await?;
            }
        }
        self.prepared = Some(schema.clone());
        Ok(())
    }

    /// Each row's key, as a JSON object.
    fn keys(&self, rows: &RecordBatch) -> Result<Vec<Vec<u8>>> {
        let key = rows.project(&indices(rows, &self.key)?)?;
        for (field, column) in key.schema_ref().fields().iter().zip(key.columns()) {
            if let Some(row) = (0..column.len()).find(|row| column.is_null(*row)) {
                let cause = format!("`{}` is null, which a primary key cannot be; use coalesce", field.name());
                return Err(Unfit { row, cause }.into());
            }
        }
        if self.key.is_empty() { Ok(vec![Vec::new(); rows.num_rows()]) } else { json_rows(&key) }
    }

    async fn insert(&mut self, schema: &SchemaRef, rows: &[Vec<u8>]) -> Result<()> {
        let table = self.quoted();
        let key = self.key.clone();
        for part in statements(rows, schema.fields().len()) {
            in_time(self.session()?.insert(&table, schema, &key, part)).await?;
        }
        Ok(())
    }

    /// Leaves the transaction open. One statement cannot replace a row twice, so only the last with each key is sent.
    async fn write_events(&mut self, rows: &RecordBatch, note: &str) -> Result<()> {
        let mut objects = json_rows(rows)?;
        if !self.key.is_empty() {
            objects = self.keys(rows)?.into_iter().zip(objects).collect::<HashMap<_, _>>().into_values().collect();
        }
        self.begin(note).await?;
        self.insert(rows.schema_ref(), &objects).await
    }

    /// Finds a row that the server refuses after those before it, by halving. Nothing is written.
    async fn find_unfit(&mut self, rows: &RecordBatch, mut cause: String) -> Result<Unfit> {
        let mut fitting = 0;
        let mut failing = rows.num_rows();
        while failing - fitting > 1 {
            let count = fitting.midpoint(failing);
            match self.write_events(&rows.slice(0, count), "").await {
                Ok(()) => fitting = count,
                Err(error) if error.is(Code::Failed) => {
                    failing = count;
                    cause = format!("{error:#}");
                }
                Err(error) => return Err(error),
            }
            self.execute("ROLLBACK", &[]).await?;
        }
        Ok(Unfit { row: fitting, cause })
    }
}

#[async_trait]
impl Destination for Table {
    async fn open(&mut self, _: &Stores, _: &str) -> Result<()> {
        let connect = async {
            Result::<Box<dyn Session>>::Ok(match &self.server {
                Server::MySql(options) => Box::new(mysql::open(options).await?),
                Server::Postgres(server) => Box::new(server.connect().await?),
            })
        };
        self.session = Some(tokio::time::timeout(CONNECT_TIME, connect).await.context("the server did not answer")??);
        Ok(())
    }

    async fn resume(&mut self, progress: &mut SinkPosition) -> Result<()> {
        if self.takes_events {
            let note = self.take_over(&progress.id).await?;
            progress.catch_up(&note);
        }
        Ok(())
    }

    async fn probe(&mut self, stores: &Stores, owner: Option<&Owner>) -> Result<String> {
        self.open(stores, "").await?;
        if let Some(owner) = owner {
            self.check_title(owner).await?;
        }
        let table = self.quoted();
        let state = if self.session()?.columns(&table).await?.is_empty() { "will be created" } else { "is there" };
        Ok(format!("It answers, and the table {table} {state}."))
    }

    async fn deliver(&mut self, Delivery { rows, .. }: Delivery, reached: &mut SinkPosition) -> Result<()> {
        self.keys(&rows)?;
        self.prepare(rows.schema_ref()).await?;
        match self.write_events(&rows, &reached.note()).await {
            Err(error) if error.is(Code::Failed) => {
                self.execute("ROLLBACK", &[]).await?;
                Err(self.find_unfit(&rows, format!("{error:#}")).await?.into())
            }
            Err(error) => Err(error),
            Ok(()) => self.execute("COMMIT", &[]).await.map(drop),
        }
    }

    async fn mirror(&mut self, changes: Changes, owner: &Owner) -> Result<u64> {
        self.hold_only(changes, owner).await
    }
}
