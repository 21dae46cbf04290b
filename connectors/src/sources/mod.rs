//! Sources. Each batch of records goes into the log in one transaction with the cursor that follows it.
//!
//! A new kind needs a file with an [`Input`], an arm in [`configure`], and a connection, as `../sinks/mod.rs` describes.

mod change;
pub mod check;
mod command;
mod copy;
mod cursor;
mod http;
mod kafka;
pub mod log;
mod pages;
mod sql;
mod write;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use brackish_error::{Context, Result, ensure};
use brackish_runtime::now;
use brackish_schemas::{Definitions, Mistakes, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use write::Message;

use crate::connections::{Connection, Connections};
use crate::connector::Connector;
use crate::given::Given;
use cursor::Cursors;
use write::Write;

/// How many bytes of records one poll takes, unless it is a single answer.
const POLL_BYTES: usize = 16 << 20;
/// How long a source that is stopped tries to write the records that it could not get again.
const DRAIN_TIME: Duration = Duration::from_secs(30);
const DRAIN_RETRY: Duration = Duration::from_millis(250);
/// A warning may change with each poll, and the log gets it no more often than this.
const WARN_EVERY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Polled {
    pub records: Vec<Message>,
    /// Where the input is once they are written.
    pub state: Option<Vec<u8>>,
    /// From the start of this poll to the next.
    pub pause: Duration,
    /// For `status`, until the next poll.
    pub warning: Option<String>,
}

/// A record about a poll, and the stream that it goes to.
pub type Summary = (String, Vec<u8>);

#[async_trait]
pub trait Input: Send {
    /// What its state is a position in. The state of anything else is of no use, and the source starts over.
    fn subject(&self) -> String;

    /// The least time between polls, after a failure too.
    fn period(&self) -> Duration;

    /// Whether it cannot be asked for a record again. Such an input is polled after a stop, until it has nothing left.
    fn is_volatile(&self) -> bool {
        false
    }

    /// Whether dropping it could lose records.
    fn has_unwritten(&self) -> bool {
        false
    }

    /// Of the last poll. It is written after the records, so whoever sees it can find them.
    fn take_summary(&mut self) -> Option<Summary> {
        None
    }

    /// Whether its server keeps a log until it is told how far that is [`Self::archived`]. Its state is then saved even
    /// when it moves on without records.
    fn holds_a_log(&self) -> bool {
        false
    }

    /// The source will never again go on from a state before this one, even if our own log is lost.
    async fn archived(&mut self, _state: &[u8]) -> Result<()> {
        Ok(())
    }

    /// The next poll may not have the state that the last one returned.
    fn interrupt(&mut self) {}

    /// Its first records, for a trial.
    async fn sample(&mut self, connector: &Connector) -> Result<Vec<Message>> {
        Ok(self.poll(connector, None).await?.records)
    }

    /// What follows `state`. If the records cannot be written, it is asked again with the same state.
    async fn poll(&mut self, connector: &Connector, state: Option<&[u8]>) -> Result<Polled>;
}

fn unpack<T: DeserializeOwned + Default>(state: Option<&[u8]>) -> Result<T> {
    Ok(state.map(postcard::from_bytes).transpose().context("its cursor cannot be read")?.unwrap_or_default())
}

fn pack(state: &impl Serialize) -> Result<Option<Vec<u8>>> {
    Ok(Some(postcard::to_stdvec(state)?))
}

pub fn configure(
    source: &Source,
    definitions: &Definitions,
    connections: &Connections,
) -> Result<Box<dyn Input>, Mistakes> {
    let mut given = Given::new(&source.options, &source.origin);
    let input = match given.connection(connections)? {
        Connection::Http(server) => http::configure(server, &mut given),
        Connection::Sql(server) if source.options.get("follow").is_some() => {
            log::configure(server, source, definitions, &mut given)
        }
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

/// Returns once the task is stopped, and has written what would otherwise be lost.
pub async fn run(connector: &Connector) {
    let source = &connector.program.definitions.sources[&connector.name];
    let mut input = loop {
        match configure(source, &connector.program.definitions, &connector.connections) {
            Ok(input) => break input,
            Err(_) if connector.stop.is_cancelled() => return,
            Err(mistakes) => connector.back_off(mistakes.into(), Duration::ZERO).await,
        }
    };
    let grace = if input.is_volatile() { DRAIN_TIME } else { Duration::ZERO };
    let overdue = async {
        connector.stop.cancelled().await;
        tokio::time::sleep(grace).await;
    };
    tokio::select! {
        () = keep_feeding(connector, source, input.as_mut()) => {}
        () = overdue => {}
    }
    if input.has_unwritten() {
        tracing::error!("`{}` has stopped with records that it could not write within {grace:?}", connector.name);
    }
}

fn is_done(connector: &Connector, input: &dyn Input) -> bool {
    connector.stop.is_cancelled() && !input.has_unwritten()
}

async fn keep_feeding(connector: &Connector, source: &Source, input: &mut dyn Input) {
    while !is_done(connector, input)
        && let Err(error) = feed(connector, source, input).await
    {
        input.interrupt();
        connector.back_off(error, Duration::ZERO).await;
        // A stopped task does not back off.
        if connector.stop.is_cancelled() {
            tokio::time::sleep(DRAIN_RETRY).await;
        }
    }
}

/// After a write that failed, only the log knows whether it went in. So each failure of ours starts again from there.
async fn feed(connector: &Connector, source: &Source, input: &mut dyn Input) -> Result<()> {
    let node = &connector.node;
    let feed = node.stores.feed(&connector.program.stream(&source.stream)?.definition)?;
    let mut claim = feed.claim(&connector.name).await?;
    let mut cursors = Cursors::recover(connector, &feed, source, input.subject()).await?;
    let mut warned: Option<(String, Instant)> = None;
    while !is_done(connector, input) {
        let started = Instant::now();
        let Polled { records, state, pause, warning } = match input.poll(connector, cursors.state()).await {
            Ok(polled) => polled,
            Err(error) => {
                let connection = source.options.get("connection").map_or("", |(name, _)| name);
                connector.back_off(error.context(format!("the connection `{connection}`")), input.period()).await;
                continue;
            }
        };
        let count = records.len() as u64;
        let is_start = cursors.state().is_none() && state.is_some();
        let cursor = cursors.advance(state, count)?;
        if count > 0 {
            let mut write = Write::new(node, &source.stream, records);
            let position = loop {
                if let Some(position) = write.attempt(Some((claim.as_ref(), cursor.as_slice()))).await? {
                    break position;
                }
                // A refusal leaves a gap in a Kafka producer's sequence, so it takes a new claim. Another process may
                // have claimed the source and written these records in between.
                claim = feed.claim(&connector.name).await?;
                let written = Cursors::recover(connector, &feed, source, input.subject()).await?.records();
                ensure!(written + count == cursors.records(), Conflict, "another process has taken it over");
            };
            cursors.written(position.of(&source.stream));
        } else if is_start {
            cursors.save_start(&feed).await?;
        }
        if let Some((stream, summary)) = input.take_summary() {
            let mut write = Write::new(node, &stream, Message::all_json([summary]));
            while write.attempt(None).await?.is_none() {}
        }
        if let Some(warning) = &warning
            && warned.as_ref().is_none_or(|(last, at)| last != warning && at.elapsed() >= WARN_EVERY)
        {
            tracing::warn!("`{}`: {warning}", connector.name);
            warned = Some((warning.clone(), started));
        }
        connector.report(None, |health| {
            health.records = cursors.records();
            health.last_records = (count > 0).then(now).or(health.last_records);
            health.warning = warning;
        });
        if let Some(state) = cursors.checkpoint(&feed, input.holds_a_log()).await? {
            input.archived(&state).await?;
        }
        connector.sleep(pause.saturating_sub(started.elapsed())).await;
    }
    Ok(())
}
