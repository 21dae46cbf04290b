//! Sinks. One that reads a stream delivers its events in offset order, and one that reads views mirrors their rows.
//!
//! To add a kind of sink:
//!
//! 1. Give it a file here, with a [`Destination`] and a `configure` function, which reads the sink's options from a
//!    [`Given`]. `webhook.rs` is the shortest example. To follow a view, it must implement [`Destination::mirror`].
//! 2. Call that function from [`configure`] below.
//! 3. In `../connections/mod.rs`, list its options in `Connection::offer`, from which the console makes its form. For a
//!    new kind of address, also add a variant to `Connection` and its scheme to `ConnectionSettings::read`. Any new key
//!    goes in `../connections/settings.rs`, as a field and in `takes`.
//! 4. Describe it in `docs/sinks.md` and `docs/connectors.md`, and test it on the real server in `tests/servers`.
//!
//! `events` and `rows` run any destination: they keep its position, and follow changes of its query.

mod cassandra;
mod duplicates;
mod events;
mod files;
mod kafka;
mod owner;
mod progress;
mod reader;
mod replay;
mod rows;
mod sql;
mod view_file;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use brackish_compute::{Program, Selected, SinkPlan, StreamPlan};
use brackish_error::{Code, Error, Result, bail};
use brackish_node::Node;
use brackish_schemas::{Mistakes, Place};
use brackish_serving::Changes;
use brackish_stores::Stores;

pub use replay::Replay;

use crate::connections::{Connection, Connections};
use crate::connector::Connector;
use crate::given::Given;
use crate::json::json_rows;
use owner::Owner;
use progress::SinkPosition;

/// Rows of a sink's query, each with its event.
pub struct Delivery {
    pub rows: RecordBatch,
    pub places: Vec<Place>,
    pub times: Vec<i64>,
}

impl Delivery {
    fn new(stream: &StreamPlan, events: &RecordBatch, Selected { rows, events: indices }: Selected) -> Result<Self> {
        let places: Vec<_> = stream.places(events).collect();
        let times = stream.times(events)?;
        let (places, times) = indices.iter().map(|index| (places[*index], times[*index])).unzip();
        Ok(Self { rows, places, times })
    }

    /// What tells each row from the others of its record: how many rows of the same event come before it, and above
    /// the 32 bits of that, how many events.
    fn ordinals(&self) -> impl Iterator<Item = u64> {
        let of_event = |rows: &[Place]| ((rows[0].item as u64) << 32..).take(rows.len());
        self.places.chunk_by(|a, b| a == b).flat_map(of_event)
    }
}

/// The destination can never take this row, so only another query can help. Nothing of the delivery was written,
/// unless the destination delivers at least once.
#[derive(Debug)]
pub struct Unfit {
    pub row: usize,
    pub cause: String,
}

impl From<Unfit> for Error {
    fn from(unfit: Unfit) -> Self {
        Self::new(Code::Failed, &unfit.cause).with_details(unfit)
    }
}

/// How much a destination likes to get at once.
#[derive(Clone, Copy)]
pub struct BatchPolicy {
    pub records: i64,
    /// Fewer than that wait this long after the last delivery.
    pub every: Duration,
    /// A delivery that may have been cut short must be made again with the same events.
    pub repeats_exactly: bool,
}

#[async_trait]
pub trait Destination: Send + Sync {
    fn batch_policy(&self) -> BatchPolicy {
        BatchPolicy { records: 32 << 10, every: Duration::ZERO, repeats_exactly: false }
    }

    /// `writer` names the sink for good, or one replay.
    async fn open(&mut self, stores: &Stores, writer: &str) -> Result<()>;

    /// Takes over from the sink's last run. A destination that knows of deliveries past the position moves that on.
    async fn resume(&mut self, _: &mut SinkPosition) -> Result<()> {
        Ok(())
    }

    /// Finds out whether it can be reached, and says what it found. It delivers nothing, and fences no writer. A sink
    /// that follows a view comes with an `owner`.
    async fn probe(&mut self, stores: &Stores, owner: Option<&Owner>) -> Result<String>;

    /// `reached` is where the sink is after it.
    async fn deliver(&mut self, _: Delivery, _reached: &mut SinkPosition) -> Result<()> {
        bail!("this destination only follows views")
    }

    /// Whether each call of [`Self::mirror`] must be given all the rows.
    fn takes_no_changes(&self) -> bool {
        false
    }

    /// Whether it must be given all the rows now, even if they have not changed.
    fn wants_all_rows(&self) -> bool {
        false
    }

    /// Makes it hold the rows that the changes lead to, and no others of `owner`'s. The first changes are whole. Returns
    /// how many rows it wrote or deleted.
    async fn mirror(&mut self, _: Changes, _: &Owner) -> Result<u64> {
        bail!("this destination only takes events")
    }

    /// Returns once all that the sink itself delivers from then on counts as later than the replay.
    async fn end_replay(&mut self) {}

    /// Called before and after a replay, by a destination in which a row that comes twice would count twice.
    fn as_files(&mut self) -> Option<&mut files::Files> {
        None
    }
}

pub struct Sink {
    plan: Arc<SinkPlan>,
    destination: Box<dyn Destination>,
    starts_at_end: bool,
    /// How often one that follows views looks at them.
    every: Duration,
}

impl Sink {
    pub async fn probe(mut self, node: &Node, program: &Program) -> Result<String> {
        if self.plan.select().is_some() {
            return self.destination.probe(&node.stores, None).await;
        }
        let owner = match SinkPosition::register(&node.stores.storage, &self.plan.name).read().await? {
            Some(progress) => Owner::of(node, program, &self.plan.name, &progress).await?,
            None => Owner::default(),
        };
        self.destination.probe(&node.stores, Some(&owner)).await
    }
}

pub fn configure(program: &Program, name: &str, connections: &Connections) -> Result<Sink, Mistakes> {
    let definition = &program.definitions.sinks[name];
    let plan = Arc::clone(&program.sinks[name]);
    let mut given = Given::new(&definition.options, &definition.origin);
    let connection = given.connection(connections)?;
    let reads_events = plan.select().is_some();
    let destination = match connection {
        Connection::Kafka(settings, registry) => kafka::configure(settings, registry.as_ref(), &plan, &mut given),
        Connection::Cassandra(settings) => cassandra::configure(settings, &plan, &mut given),
        Connection::Files(folder) if reads_events => files::configure(folder, &plan, &mut given),
        Connection::Files(folder) => view_file::configure(folder, &plan, &mut given),
        Connection::Http(server) => webhook::configure(server, &plan, &mut given),
        Connection::Sql(server) => sql::configure(server, &plan, &mut given),
        Connection::Command(..) => {
            given.refuse("a sink writes to Kafka, Cassandra, PostgreSQL, MySQL, MariaDB, a folder, S3 or HTTP");
            None
        }
    };
    let start = |text: &str| match text {
        "earliest" | "latest" => Ok(text == "latest"),
        _ => Err("the choices are 'earliest' and 'latest'".into()),
    };
    let starts_at_end = reads_events && given.optional("start_from", start).unwrap_or_default();
    let usual = if matches!(connection, Connection::Files(_)) { files::EVERY } else { Duration::from_secs(1) };
    let every = if reads_events { Duration::ZERO } else { given.period("every", usual) };
    given.finish(destination.map(|destination| Sink { plan, destination, starts_at_end, every }))
}

/// Returns once it is told to stop, or its definition has changed.
pub async fn run(connector: &Connector) -> Result<()> {
    let sink = configure(&connector.program, &connector.name, &connector.connections)?;
    if sink.plan.select().is_some() { events::run(connector, sink).await } else { rows::run(connector, sink).await }
}

/// The columns of a sink's query that a list such as `a, b` names.
fn columns(plan: &SinkPlan, list: &str) -> Result<Vec<String>, String> {
    crate::given::columns(&plan.columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>(), list)
}

/// Where some columns are. An earlier version of the query may lack them.
fn indices(rows: &RecordBatch, names: &[String]) -> Result<Vec<usize>, Unfit> {
    let lacks = |name| Unfit { row: 0, cause: format!("its row has no column `{name}`") };
    names.iter().map(|name| rows.schema_ref().index_of(name).map_err(|_| lacks(name))).collect()
}
