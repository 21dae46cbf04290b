//! A connection to MySQL, MariaDB or PostgreSQL, as a source that polls it needs one.

pub mod mysql;
pub mod postgres;

use std::time::Duration;

use async_trait::async_trait;
use brackish_error::Result;
use brackish_schemas::Time;
use futures::stream::BoxStream;

use super::settings::ConnectionSettings;

/// What a poll calls the table or query.
pub const ALIAS: &str = "brackish_row";

#[derive(Clone, PartialEq)]
pub enum Server {
    MySql(mysql_async::Opts),
    Postgres(Box<postgres::Server>),
}

impl Server {
    pub fn new(scheme: &str, address: &str, settings: &ConnectionSettings) -> Result<Self> {
        Ok(match scheme {
            "mysql" | "mariadb" => Self::MySql(mysql::options(address, settings)?),
            _ => Self::Postgres(Box::new(postgres::Server::new(address, settings)?)),
        })
    }

    pub fn quote(&self, name: &str) -> String {
        match self {
            Self::MySql(_) => mysql::quote(name),
            Self::Postgres(_) => postgres_protocol::escape::escape_identifier(name),
        }
    }

    pub fn quote_table(&self, table: &str) -> String {
        table.split('.').map(|part| self.quote(part)).collect::<Vec<_>>().join(".")
    }

    pub async fn connect(&self) -> Result<Box<dyn Database>> {
        Ok(match self {
            Self::MySql(options) => Box::new(mysql::connect(options).await?),
            Self::Postgres(server) => Box::new(server.connect().await?),
        })
    }
}

/// The schema, if the option `table` names one, and the table.
pub fn split_table(table: &str) -> (Option<&str>, &str) {
    table.split_once('.').map_or((None, table), |(schema, name)| (Some(schema), name))
}

#[derive(Clone, Debug)]
pub struct Row {
    pub json: Vec<u8>,
    /// The incrementing column and the timestamp, as the server spells them.
    pub number: Option<String>,
    pub time: Option<String>,
    pub is_future: bool,
    /// By its timestamp, every row before it has committed.
    pub is_old: bool,
}

/// An expression for each field of a [`Row`] but the first.
pub struct Marks {
    pub number: String,
    pub time: String,
    pub is_future: String,
    pub is_old: String,
}

/// One connection. It may be a pooler's, which lends the server's session to others between transactions.
#[async_trait]
pub trait Database: Send {
    async fn clock(&mut self) -> Result<Time>;
    /// Those of others that may write rows.
    async fn open_transactions(&mut self) -> Result<Listing>;
    /// Begins a transaction that cannot write, and whose statements the server ends after `timeout`.
    async fn begin(&mut self, timeout: Duration) -> Result<()>;
    /// Whether `column` holds instants, which the server spells in UTC.
    async fn has_zone(&mut self, column: &str, from: &str) -> Result<bool>;
    async fn rows(&mut self, marks: &Marks, rest: &str) -> Result<BoxStream<'_, Result<Row>>>;
    async fn end(&mut self) -> Result<()>;
}

pub struct Transaction {
    /// It is known by any of these, since it may gain and lose some in its life.
    pub ids: Vec<String>,
    /// How its administrator can find it.
    pub label: String,
    /// It is no older than this.
    pub age: Duration,
}

pub enum Listing {
    Open(Vec<Transaction>),
    /// There is no list that is known to be of this moment.
    Stale,
    /// With the reason.
    Unavailable(String),
}
