//! Following a table or a query on MySQL, MariaDB or PostgreSQL.
//!
//! Transactions commit in any order, so a row may appear behind the cursor. Each way of following asks for such rows
//! again for a while, and neither holds back the rows that have come.

mod by_number;
mod by_time;
mod mysql;
mod postgres;

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use brackish_infra::now;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use super::{Input, POLL_BYTES, Polled, pack, unpack};
use crate::connection::ConnectionSettings;
use crate::given::Given;
use crate::supervisor::Task;
use by_number::ByNumber;
use by_time::ByTime;

/// How many new rows one poll takes.
const POLL_ROWS: usize = 20_000;
const CONNECT_TIME: Duration = Duration::from_secs(10);
const QUERY_TIME: Duration = Duration::from_mins(5);
/// What a poll calls the table or query.
const ALIAS: &str = "brackish_row";

#[derive(Clone)]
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

    fn quote(&self, name: &str) -> String {
        let mark = if matches!(self, Self::MySql(_)) { "`" } else { "\"" };
        format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)))
    }

    async fn connect(&self) -> Result<Box<dyn Database>> {
        Ok(match self {
            Self::MySql(options) => Box::new(mysql::connect(options).await?),
            Self::Postgres(server) => Box::new(server.connect().await?),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Row {
    pub json: Vec<u8>,
    /// The incrementing column and the timestamp, as the server spells them.
    pub number: Option<String>,
    pub time: Option<String>,
    pub is_future: bool,
}

#[async_trait]
trait Database: Send {
    /// `marks` are three expressions, for the rest of a [`Row`].
    async fn rows(&mut self, marks: [String; 3], rest: &str) -> Result<BoxStream<'_, Result<Row>>>;
}

/// One poll of one way of following.
trait Follow {
    fn condition(&self) -> Result<String>;
    fn limit(&self) -> usize;
    /// Rows come in the cursor's order. Returns whether this one is new.
    fn take(&mut self, row: &Row) -> Result<bool>;
    /// `is_whole` if no row was left for the next poll.
    fn finish(self: Box<Self>, is_whole: bool) -> Result<Option<Vec<u8>>>;
}

struct Table {
    server: Server,
    database: Option<Box<dyn Database>>,
    subject: String,
    relation: String,
    number: Option<String>,
    time: Option<String>,
    every: Duration,
    wait: Duration,
}

pub fn configure(server: &Server, given: &mut Given) -> Option<Box<dyn Input>> {
    let (table, query) = (given.text("table"), given.text("query"));
    let columns = [given.text("incrementing"), given.text("timestamp")];
    let (every, wait) = (given.period("every", Duration::from_secs(1)), given.period("wait", Duration::from_mins(1)));
    if columns == [None, None] {
        given.refuse("this needs the option `incrementing`, `timestamp` or both: the columns to follow");
    }
    let relation = match (&table, query) {
        (Some(table), None) => table.split('.').map(|part| server.quote(part)).collect::<Vec<_>>().join("."),
        (None, Some(query)) => format!("(\n{}\n)", query.trim().trim_end_matches(';')),
        _ => {
            given.refuse("this needs either the option `table` or the option `query`");
            return None;
        }
    };
    let subject = format!("sql {table:?} {columns:?}");
    let [number, time] = columns.map(|column| column.map(|column| format!("{ALIAS}.{}", server.quote(&column))));
    Some(Box::new(Table { server: server.clone(), database: None, subject, relation, number, time, every, wait }))
}

#[async_trait]
impl Input for Table {
    fn subject(&self) -> String {
        self.subject.clone()
    }

    fn period(&self) -> Duration {
        self.every
    }

    async fn poll(&mut self, _: &Task, state: Option<&[u8]>) -> Result<Polled> {
        let (number, time, started) = (self.number.clone(), self.time.clone(), now());
        let mut follow: Box<dyn Follow + Send> = match time.clone() {
            Some(time) => Box::new(ByTime::new(unpack(state)?, time, number.clone(), started, self.wait)),
            None => Box::new(ByNumber::new(unpack(state)?, number.clone().unwrap_or_default(), started, self.wait)),
        };
        let order: Vec<&str> = time.iter().chain(&number).map(String::as_str).collect();
        let (condition, limit) = (follow.condition()?, follow.limit());
        let rest =
            format!("FROM {} {ALIAS} WHERE {condition} ORDER BY {} LIMIT {limit}", self.relation, order.join(", "));
        let is_future = time.as_ref().map_or("false".into(), |time| format!("{time} > CURRENT_TIMESTAMP(6)"));
        let marks = [number.unwrap_or("NULL".into()), time.unwrap_or("NULL".into()), is_future];

        let mut database = match self.database.take() {
            Some(database) => database,
            None => tokio::time::timeout(CONNECT_TIME, self.server.connect())
                .await
                .context("the server did not answer")??,
        };
        let (mut records, mut read, mut bytes) = (Vec::new(), 0, 0);
        let reading = async {
            let mut rows = database.rows(marks, &rest).await?;
            while bytes < 4 * POLL_BYTES
                && let Some(row) = rows.try_next().await?
            {
                read += 1;
                if follow.take(&row)? {
                    bytes += row.json.len();
                    records.push(row.json);
                }
            }
            anyhow::Ok(())
        };
        let too_slow = || format!("a poll took longer than {QUERY_TIME:?}; index the columns that it follows");
        tokio::time::timeout(QUERY_TIME, reading).await.with_context(too_slow)??;
        // A connection with rows left unread is of no further use.
        self.database = (bytes < 4 * POLL_BYTES).then_some(database);
        let is_whole = self.database.is_some() && read < limit;
        Ok(Polled {
            records,
            state: follow.finish(is_whole)?,
            pause: if is_whole { self.every } else { Duration::ZERO },
        })
    }
}

fn number(text: &str) -> Result<i128> {
    let number = text.parse().ok().filter(|number: &i128| number.unsigned_abs() < 1 << 120);
    number.with_context(|| format!("the `incrementing` column has {text:?}, which is not a whole number"))
}
