//! Sources. Each batch of records goes into the log in one transaction with the cursor that follows it.

mod command;
mod cursor;
mod http;
mod kafka;
pub mod sql;

use std::time::Duration;

use anyhow::{Context, Result};
use arrow::array::BinaryArray;
use async_trait::async_trait;
use brackish_infra::{BATCH_ROWS, Spool, Stores, blocking, now};
use brackish_schemas::{Encoding, Mistakes, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::connection::{Connection, Connections};
use crate::given::Given;
use crate::supervisor::Task;
use cursor::Cursors;

/// How many bytes of records one poll takes, unless it is a single answer.
const POLL_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Polled {
    pub records: Vec<Vec<u8>>,
    /// Where the input is once they are written.
    pub state: Option<Vec<u8>>,
    /// From the start of this poll to the next.
    pub pause: Duration,
}

/// A record about a poll, and the stream that it goes to.
pub type Summary = (String, Vec<u8>);

#[async_trait]
pub trait Input: Send {
    /// What its state is a position in. The state of anything else is of no use, and the source starts over.
    fn subject(&self) -> String;

    /// The least time between polls, after a failure too.
    fn period(&self) -> Duration;

    fn encoding(&self) -> Encoding {
        Encoding::Json
    }

    /// Of the last poll. It is written after the records, so whoever sees it can find them.
    fn take_summary(&mut self) -> Option<Summary> {
        None
    }

    /// What follows `state`. If the records cannot be written, it is asked again with the same state.
    async fn poll(&mut self, task: &Task, state: Option<&[u8]>) -> Result<Polled>;
}

fn unpack<T: DeserializeOwned + Default>(state: Option<&[u8]>) -> Result<T> {
    Ok(state.map(postcard::from_bytes).transpose().context("its cursor cannot be read")?.unwrap_or_default())
}

fn pack(state: &impl Serialize) -> Result<Option<Vec<u8>>> {
    Ok(Some(postcard::to_stdvec(state)?))
}

pub fn configure(source: &Source, connections: &Connections) -> Result<Box<dyn Input>, Mistakes> {
    let mut given = Given::new(&source.options, &source.origin);
    let input = match given.connection(connections)? {
        Connection::Http(site) => http::configure(site, &mut given),
        Connection::Sql(server) => sql::configure(server, &mut given),
        Connection::Kafka(settings, registry) => kafka::configure(settings, registry.as_ref(), &mut given),
        Connection::Command(command, folder) => Some(command::configure(command, folder, &mut given)),
        Connection::Cassandra(_) | Connection::Files(_) => {
            given.refuse("a source reads from HTTP, MySQL, MariaDB, PostgreSQL, Kafka or a command");
            None
        }
    };
    given.finish(input)
}

/// Never returns.
pub async fn run(task: &Task) {
    let source = &task.program.definitions.sources[&task.name];
    let mut input = loop {
        match configure(source, &task.connections) {
            Ok(input) => break input,
            Err(mistakes) => task.back_off(mistakes.into(), Duration::ZERO).await,
        }
    };
    loop {
        let Err(error) = feed(task, source, input.as_mut()).await;
        task.back_off(error, Duration::ZERO).await;
    }
}

/// After a write that failed, only the log knows whether it went in. So each failure of ours starts again from there.
async fn feed(task: &Task, source: &Source, input: &mut dyn Input) -> Result<std::convert::Infallible> {
    let stores = &task.stores;
    let feed = stores.feed(&task.program.stream(&source.stream)?.definition)?;
    let claim = feed.claim(&task.name).await?;
    let mut cursors = Cursors::recover(stores, &feed, &task.name, input.subject()).await?;
    loop {
        let started = tokio::time::Instant::now();
        let Polled { records, state, pause } = match input.poll(task, cursors.state()).await {
            Ok(polled) => polled,
            Err(error) => {
                let connection = source.options.get("connection").map_or("", |(name, _)| name);
                task.back_off(error.context(format!("the connection `{connection}`")), input.period()).await;
                continue;
            }
        };
        let (count, is_start) = (records.len() as u64, cursors.state().is_none() && state.is_some());
        let cursor = cursors.advance(state, count)?;
        if count > 0 {
            let spool = spool(stores, &source.stream, records, input.encoding()).await?;
            cursors.written(spool.commit_claimed(claim.as_ref(), cursor).await?.position.of(&source.stream));
        } else if is_start {
            cursors.save_start(&feed).await?;
        }
        if let Some((stream, summary)) = input.take_summary() {
            spool(stores, &stream, vec![summary], Encoding::Json).await?.commit().await?;
        }
        task.report(None, |health| {
            health.records = cursors.records();
            health.last_records = (count > 0).then(now).or(health.last_records);
        });
        cursors.checkpoint(&feed).await?;
        tokio::time::sleep_until(started + pause).await;
    }
}

async fn spool(stores: &Stores, stream: &str, records: Vec<Vec<u8>>, encoding: Encoding) -> Result<Spool> {
    let program = stores.current_program().await?;
    let stream = program.stream(stream)?;
    let mut spool = Spool::new(stream, stores.feed(&stream.definition)?, &stores.scratch, true).await?;
    let add = move || {
        for records in records.chunks(BATCH_ROWS) {
            spool.add(BinaryArray::from_iter_values(records), vec![encoding; records.len()])?;
        }
        Ok(spool)
    };
    blocking(add).await
}
