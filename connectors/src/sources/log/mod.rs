//! Following a table by its database's log: PostgreSQL's logical replication, or the binary log of MySQL and MariaDB.
//!
//! A source copies the table as of one mark in the log, and then writes each change after that mark as a whole row or a
//! tombstone. Where the log cannot say what became of the rows, as after `ALTER TABLE`, it copies the table again.
//!
//! | Part | Job |
//! | --- | --- |
//! | `copying`, `sweeping`, `following` | A source's three phases |
//! | `hub`, `reader`, `mailbox` | What a connection's sources share, above all one reader of the log |
//! | `slots`, `keeper` | How much log the database must keep, and freeing what no source needs |
//! | `upstream`, `table` | What a database must provide, which `postgres` and `mysql` do |
//! | `survey` | The tables of a database, for `init` |

mod copying;
mod following;
mod hub;
mod keeper;
mod mailbox;
mod mysql;
mod postgres;
mod reader;
mod slots;
mod survey;
mod sweeping;
mod table;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use brackish_error::{Code, Result, bail};
use brackish_schemas::{Definitions, Encoding, Format, Offsets, Part, Source, Stream};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

pub use hub::Hubs;
pub use keeper::Keeper;
pub use survey::{SurveyedColumn, SurveyedTable, survey};

use super::{Input, Message, Polled, pack, unpack};
use crate::connections::database::Server;
use crate::connector::Connector;
use crate::given::Given;
use copying::Copy;
use following::Following;
use hub::Hub;
use slots::Hold;
use sweeping::Sweep;
use table::{Row, Table};
use upstream::{Extent, KeyValue, Position, promptly};

/// The least time from one write to the next, so that a busy table's changes go in together.
const GATHER_TIME: Duration = Duration::from_millis(20);
const SAMPLE_ROWS: usize = 100;

/// A source's cursor.
#[derive(Serialize, Deserialize)]
struct State {
    /// The id of its [`Hold`].
    hold: String,
    /// That of the log's [`Extent`].
    server: String,
    /// How many losses the user had accepted at the last copy.
    losses: u64,
    position: Position,
    /// The log has had a change that it did not spell out, so a copy is due.
    is_stale: bool,
    /// The stream's fingerprint, if a sweep has met records that were set aside. It could not see their keys, so a copy
    /// is due once the stream is defined otherwise.
    swept_under: Option<String>,
    phase: Phase,
}

#[derive(Serialize, Deserialize)]
enum Phase {
    Copying {
        after: Vec<KeyValue>,
        /// Where the stream ended before the copy.
        began: Offsets,
    },
    /// Deleting the stream's rows, apart from those that were written from these offsets on.
    Sweeping(Option<Offsets>),
    Following,
}

/// What a phase keeps open from one poll to the next.
#[derive(Default)]
enum Open {
    #[default]
    Nothing,
    Copy(Copy),
    Sweep(Sweep),
    Following(Box<Following>),
}

struct LogSource {
    server: Server,
    connection: String,
    table: String,
    hub: Option<Arc<Hub>>,
    open: Open,
}

/// What a phase works with.
struct Work<'a> {
    connector: &'a Connector,
    hub: &'a Hub,
    stream: &'a Stream,
    table: &'a str,
}

/// What one look at the database and the catalog found.
struct Inspection {
    table: Arc<Table>,
    hold: Hold,
    extent: Extent,
}

/// The connection whose log a source follows, if it follows one.
pub fn connection_of(source: &Source) -> Option<&str> {
    source.options.get("follow").and(source.options.get("connection")).map(|(name, _)| name)
}

pub fn configure(
    server: &Server,
    source: &Source,
    definitions: &Definitions,
    given: &mut Given,
) -> Option<Box<dyn Input>> {
    given.optional("follow", |how| if how == "log" { Ok(()) } else { Err("the one choice is 'log'".into()) });
    let table = given.required("table", |name| Ok(name.to_owned()));
    let feeders = definitions.sources.values().filter(|other| other.stream == source.stream).count();
    if let Some(problem) = definitions.streams.get(&source.stream).and_then(|stream| misfit(stream, feeders)) {
        given.refuse(&format!("to follow a log, the stream `{}` {problem}", source.stream));
    }
    let connection = connection_of(source)?.to_owned();
    Some(Box::new(LogSource { server: server.clone(), connection, table: table?, hub: None, open: Open::Nothing }))
}

/// Why a stream would not come to hold the table's rows.
fn misfit(stream: &Stream, sources: usize) -> Option<&'static str> {
    let Some(key) = &stream.primary_key else { return Some("needs the table's PRIMARY KEY") };
    let mut key_columns = key.columns.iter().map(|column| &stream.columns[*column]);
    if key_columns.any(|column| column.part != Part::Value || !column.steps.is_empty()) {
        Some("must read its PRIMARY KEY from whole columns of the table")
    } else if key.version.is_some() {
        Some("must have no `version`, since the log gives the order")
    } else if stream.envelope.is_some() || stream.format != Format::Json {
        Some("must have no `format` or `envelope`")
    } else if sources > 1 {
        Some("must have no other source, since rows that the table lacks are deleted")
    } else {
        None
    }
}

fn upsert(Row { json, key }: Row) -> Message {
    Message { value: Some(json), encoding: Encoding::Json, key: Some(key), headers: Vec::new() }
}

fn tombstone(key: Vec<u8>) -> Message {
    Message { value: None, encoding: Encoding::Json, key: Some(key), headers: Vec::new() }
}

impl Work<'_> {
    /// Shows in `status` what a poll is waiting for.
    fn announce(&self, warning: &str) {
        self.connector.health.lock().warning = Some(warning.to_owned());
    }

    /// `None` if the source has lost its hold, as by being dropped and defined again, and so must start over. Fails if
    /// the database no longer has the log that `state` is in.
    async fn inspect(&self, state: &State) -> Result<Option<Inspection>> {
        let name = &self.connector.name;
        let Some(mut slot) = self.hub.slot.get().await? else { return Ok(None) };
        let Some(hold) = slot.holds.remove(name).filter(|hold| hold.id == state.hold) else { return Ok(None) };
        let mut loan = self.hub.session().await?;
        let describe = async {
            loan.session.check_server().await?;
            loan.session.describe(self.table, &slot.name).await
        };
        let table = match promptly(describe).await {
            // Until that is mended, changes may go unlogged.
            Err(refusal) if refusal.is(Code::Invalid) => {
                self.hub.slot.change_hold(&hold.id, |hold| hold.shape.add("was refused", false)).await?;
                return Err(refusal);
            }
            table => table?,
        };
        let extent = promptly(loan.session.extent(&slot.name)).await?;
        loan.give_back();
        table.check_key(self.stream)?;
        let is_usable = |extent: &Extent| extent.server == state.server && extent.has(state.position.mark);
        if let Some(extent) = extent.filter(is_usable).filter(|_| hold.from.is_some()) {
            return Ok(Some(Inspection { table: Arc::new(table), hold, extent }));
        }
        // A log that was reset will have this mark again, and other changes before it. A hold that is further on belongs
        // to the process that has taken over from this one.
        let give_up = |hold: &mut Hold| hold.from = hold.from.filter(|from| *from > state.position.mark);
        self.hub.slot.change_hold(&hold.id, give_up).await?;
        bail!(
            Stopped,
            "the database no longer has its log from where `{name}` stopped, or it is another server. Run `brackish \
             resume {name} --accept-loss` to copy the table again, without the versions that its rows had in between"
        )
    }

    /// Opens what the state's phase needs. `None` if the source must start over.
    async fn resume(&self, state: &State) -> Result<Option<Open>> {
        if state.losses != self.connector.control.accepted_losses {
            return Ok(None);
        }
        let Some(found) = self.inspect(state).await? else { return Ok(None) };
        Ok(match &state.phase {
            Phase::Copying { .. } if !found.table.shape.continues(&found.hold.shape) => None,
            Phase::Copying { after, .. } => Some(Open::Copy(Copy::resume(self, found.table, after).await?)),
            Phase::Sweeping(kept) => Some(Open::Sweep(Sweep::start(self, kept.clone()).await?)),
            Phase::Following => Some(Open::Following(Box::new(Following::start(self, state, found)?))),
        })
    }
}

/// What a phase has read.
struct Step {
    records: Vec<Message>,
    next: Next,
}

enum Next {
    /// The phase goes on with what it has open.
    Stay,
    /// It has set the state's phase, for which all is opened anew.
    Reopen,
    CopyAgain,
}

#[async_trait]
impl Input for LogSource {
    fn subject(&self) -> String {
        format!("log {:?} {:?}", self.connection, self.table)
    }

    fn period(&self) -> Duration {
        Duration::ZERO
    }

    fn holds_a_log(&self) -> bool {
        true
    }

    fn interrupt(&mut self) {
        self.open = Open::Nothing;
    }

    async fn archived(&mut self, state: &[u8]) -> Result<()> {
        let (Some(hub), Some(state)) = (&self.hub, unpack::<Option<State>>(Some(state))?) else { return Ok(()) };
        hub.slot.change_hold(&state.hold, |hold| hold.from = hold.from.map(|from| from.max(state.position.mark))).await
    }

    /// Makes no slot, and changes nothing else in the database.
    async fn sample(&mut self, connector: &Connector) -> Result<Vec<Message>> {
        let mut session = upstream::connect(&self.server).await?;
        session.check_server().await?;
        let table = session.describe(&self.table, "").await?;
        table.check_key(connector.stream()?)?;
        let rows = session.scan(Arc::new(table), &[]).await?;
        rows.take(SAMPLE_ROWS).map_ok(|(row, _)| upsert(row)).try_collect().await
    }

    async fn poll(&mut self, connector: &Connector, state: Option<&[u8]>) -> Result<Polled> {
        let storage = &connector.node.stores.storage;
        let hub = self.hub.get_or_insert_with(|| connector.hubs.get(storage, &self.connection, &self.server));
        let work = Work { connector, hub, stream: connector.stream()?, table: &self.table };
        let mut known: Option<State> = unpack(state)?;
        // After a failure it stays closed.
        let mut open = std::mem::take(&mut self.open);
        if let (Open::Nothing, Some(state)) = (&open, &known) {
            match work.resume(state).await? {
                Some(resumed) => open = resumed,
                None => known = None,
            }
        }
        let (mut state, mut open) = match known {
            Some(state) => (state, open),
            None => Copy::start(&work).await.map(|(state, copy)| (state, Open::Copy(copy)))?,
        };
        let Step { records, next } = match &mut open {
            Open::Copy(copy) => copy.step(&mut state).await?,
            Open::Sweep(sweep) => sweep.step(&mut state).await?,
            Open::Following(following) => following.step(&work, &mut state).await?,
            Open::Nothing => bail!("no phase is open"),
        };
        match next {
            Next::Stay => self.open = open,
            Next::Reopen => {}
            Next::CopyAgain => state.hold.clear(),
        }
        let warning = match state.phase {
            Phase::Copying { .. } => Some("it is copying the table, and follows the log after that"),
            Phase::Sweeping(_) => Some("it is deleting the rows that the table no longer has"),
            Phase::Following => None,
        };
        Ok(Polled { records, state: pack(&Some(state))?, pause: GATHER_TIME, warning: warning.map(str::to_owned) })
    }
}
