//! What following a log needs of a database.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use brackish_error::{Context, Result};
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use super::table::{Change, Partial, Row, Table};
use super::{mysql, postgres};
use crate::connections::database::Server;

/// For a statement that reads no table, and so should answer at once.
const ANSWER_TIME: Duration = Duration::from_secs(30);

/// A place in a database's log, between two transactions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark(pub u64);

/// How far one table has been followed. A transaction of any size can so be written in parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub mark: Mark,
    /// How many of the table's changes after the mark have been taken.
    pub taken: u64,
}

/// The part of its log that a database can still give.
pub struct Extent {
    /// A mark means nothing on a server with another name.
    pub server: String,
    /// In order. Within each, marks count bytes.
    pub spans: Vec<RangeInclusive<Mark>>,
    pub end: Mark,
    /// Where the log starts that is kept for our sake, if the database keeps any.
    pub kept_from: Option<Mark>,
}

impl Extent {
    pub fn has(&self, mark: Mark) -> bool {
        self.spans.iter().any(|span| span.contains(&mark))
    }

    /// How much of the log is kept for a reader that is at `mark`.
    pub fn kept_bytes(&self, mark: Mark) -> u64 {
        let after_mark = |span: &RangeInclusive<Mark>| span.end().0.saturating_sub(mark.max(*span.start()).0);
        self.kept_from.map_or_else(|| self.spans.iter().map(after_mark).sum(), |from| self.end.0.saturating_sub(from.0))
    }
}

/// One value of the key after which a copy goes on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum KeyValue {
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
}

/// Rows in the order of their keys, each with its key. That is empty if a copy cannot go on from it.
pub type Scan = BoxStream<'static, Result<(Row, Vec<KeyValue>)>>;

/// One session. `slot` is the name of PostgreSQL's slot and publication, of which MySQL has neither.
#[async_trait]
pub trait Upstream: Send {
    /// Fails, with the statement that mends it, if the server's log cannot be followed.
    async fn check_server(&mut self) -> Result<()>;

    /// The tables of the connection's database, as a source's `table` would name them.
    async fn tables(&mut self) -> Result<Vec<String>>;

    /// Fails, with the statement that mends it, if the table cannot be followed.
    async fn describe(&mut self, table: &str, slot: &str) -> Result<Table>;

    /// `None` if there is no usable slot.
    async fn extent(&mut self, slot: &str) -> Result<Option<Extent>>;

    /// Makes the database log the table's changes, and keep them.
    async fn publish(&mut self, _: &Table, _slot: &str) -> Result<()> {
        Ok(())
    }

    /// Undoes that for all other tables.
    async fn publish_only(&mut self, _tables: &[String], _slot: &str) -> Result<()> {
        Ok(())
    }

    async fn drop_slot(&mut self, _slot: &str) -> Result<()> {
        Ok(())
    }

    /// Begins a transaction that sees every change before the mark. It may wait for writers, and holds up none.
    async fn snapshot(&mut self) -> Result<Mark>;

    /// The rows after a key, or all. They are the snapshot's, or without one those of this moment.
    async fn scan(self: Box<Self>, table: Arc<Table>, after: &[KeyValue]) -> Result<Scan>;

    /// The first of these as whole rows, and as many more as fit in `bytes`. `None` for a row that is gone.
    async fn complete(&mut self, _: &Table, _: &[&Partial], _bytes: usize) -> Result<Vec<Option<Row>>> {
        Err(brackish_error::err!("this database's log has whole rows"))
    }
}

pub enum Event {
    /// All changes before this mark have been given.
    Reached(Mark),
    /// With the index of the table.
    Changed(usize, Change),
    /// The table's next change is in this partition. That is said only of a partition's first one.
    Partition(usize, u32),
}

/// A database's log, from some mark on. It has committed transactions only, in the order of their commits.
#[async_trait]
pub trait Log: Send {
    /// Waits for the server to say something, which may be no event. Nothing is lost if this is cancelled.
    async fn read(&mut self, events: &mut Vec<Event>) -> Result<()>;

    /// Shows the server that its reader is alive. It may discard the log before `confirmed`.
    async fn acknowledge(&mut self, _confirmed: Option<Mark>) -> Result<()> {
        Ok(())
    }
}

pub async fn promptly<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(ANSWER_TIME, work).await.context("the server did not answer")?
}

pub async fn connect(server: &Server) -> Result<Box<dyn Upstream>> {
    Ok(match server {
        Server::MySql(options) => Box::new(promptly(mysql::Session::open(options)).await?),
        Server::Postgres(server) => Box::new(promptly(postgres::Session::open(server)).await?),
    })
}

pub async fn open_log(server: &Server, slot: &str, from: Mark, tables: Vec<Arc<Table>>) -> Result<Box<dyn Log>> {
    Ok(match server {
        Server::MySql(options) => Box::new(promptly(mysql::Binlog::open(options, from, tables)).await?),
        Server::Postgres(server) => Box::new(promptly(postgres::Wal::open(server, slot, from, tables)).await?),
    })
}
