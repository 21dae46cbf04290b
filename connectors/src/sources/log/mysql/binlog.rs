//! Reading the binary log as a replica does, and telling where its transactions end.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use brackish_error::{Context, Result};
use brackish_stores::storage::nonce;
use futures::{FutureExt, TryStreamExt};
use mysql_async::{BinlogStream, BinlogStreamRequest, Opts};
use mysql_common::binlog::consts::EventType;
use mysql_common::binlog::events::{self, EventData, QueryEvent, RotateEvent, TableMapEvent};
use xxhash_rust::xxh3::xxh3_64;

use super::rows::{Charset, Charsets, Layout};
use super::statements::{Boundary, Statement};
use super::{Session, explain, mark, split_file, split_mark};
use crate::sources::log::table::{Change, Table};
use crate::sources::log::upstream::{Event, Log, Mark};

/// The heartbeat is in nanoseconds. The capability tells MariaDB that its own kinds of event are understood.
const SETTINGS: &str =
    "SET @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000, @mariadb_slave_capability = 4";
/// After a file's magic number.
const FIRST_OFFSET: u64 = 4;
/// How many bytes of events one read takes, if they have come already.
const READ_BYTES: usize = 128 << 10;

/// Kinds of event that the library has no name for.
const HEARTBEAT_V2: u8 = 41;
const MARIADB_GTID: u8 = 162;
const MARIADB_COMPRESSED_QUERY: u8 = 165;
const MARIADB_COMPRESSED_ROWS: std::ops::RangeInclusive<u8> = 166..=171;

pub struct Binlog {
    stream: BinlogStream,
    account: String,
    is_mariadb: bool,
    charsets: Charsets,
    tables: Vec<Arc<Table>>,
    /// By the id that the log gives a table for a while, and only for those that are followed.
    mapped: HashMap<u64, Mapped>,
    file: u64,
    /// After the last event. `None` past 4 GiB, from where the protocol cannot start, until the next file.
    offset: Option<u64>,
    /// The server begins with a rotation to the file that it was asked for.
    has_started: bool,
    is_in_transaction: bool,
    /// The events of a compressed transaction have no offsets of their own.
    is_in_payload: bool,
}

struct Mapped {
    /// The event that gave the layout. Each statement repeats it.
    event: Vec<u8>,
    indices: Vec<usize>,
    /// `None` if the event does not say enough.
    layout: Option<Layout>,
}

async fn charsets(session: &mut Session) -> Result<Charsets> {
    let query = |table| format!("SELECT ID, CHARACTER_SET_NAME FROM information_schema.{table} WHERE ID IS NOT NULL");
    // From 10.10 on, MariaDB has collations that serve several character sets, and only this table has their ids.
    let is_split = session.is_mariadb && session.session.connection.server_version() >= (10, 10, 0);
    let table = if is_split { "COLLATION_CHARACTER_SET_APPLICABILITY" } else { "COLLATIONS" };
    let names: Vec<(u16, String)> = session.ask(&query(table)).await?;
    Ok(names.into_iter().filter_map(|(id, name)| Some((id, Charset::named(&name)?))).collect())
}

impl Binlog {
    pub async fn open(options: &Opts, from: Mark, tables: Vec<Arc<Table>>) -> Result<Self> {
        let mut session = Session::open(options).await?;
        let charsets = charsets(&mut session).await?;
        let (base, _) = session.log_end().await?;
        session.run(SETTINGS).await?;
        let (file, offset) = split_mark(from);
        let name = format!("{base}.{file:06}");
        // The server ends any other reader that has the same id. Real replicas' ids are small.
        let id = xxh3_64(nonce().as_bytes()) as u32 | 1 << 31;
        let request = BinlogStreamRequest::new(id).with_filename(name.as_bytes()).with_pos(offset);
        let Session { session, account, is_mariadb } = session;
        let stream = session.connection.get_binlog_stream(request).await.map_err(|error| explain(error, &account))?;
        Ok(Self {
            stream,
            account,
            is_mariadb,
            charsets,
            tables,
            mapped: HashMap::new(),
            file,
            offset: Some(offset),
            has_started: false,
            is_in_transaction: false,
            is_in_payload: false,
        })
    }

    fn doubt_all(&self, events: &mut Vec<Event>) {
        events.extend((0..self.tables.len()).map(|index| Event::Changed(index, Change::Unlogged)));
    }

    fn take(&mut self, event: &events::Event, events: &mut Vec<Event>) -> Result<()> {
        use EventType::*;
        let header = event.header();
        let code = header.event_type_raw();
        let kind = header.event_type().ok();
        if kind == Some(HEARTBEAT_EVENT) || code == HEARTBEAT_V2 {
            return Ok(());
        } else if kind == Some(ROTATE_EVENT) {
            return self.rotate(event, events);
        } else if header.log_pos() != 0 && !self.is_in_payload {
            let end = u64::from(header.log_pos());
            self.offset = self.offset.filter(|start| *start <= end).map(|_| end);
        }
        match kind {
            Some(TRANSACTION_PAYLOAD_EVENT) => {
                self.is_in_payload = true;
                self.is_in_transaction = true;
            }
            Some(XID_EVENT | XA_PREPARE_LOG_EVENT) => self.is_in_transaction = false,
            Some(QUERY_EVENT) => self.take_statement(&event.read_event()?, events),
            Some(TABLE_MAP_EVENT) => self.take_table(event)?,
            Some(
                WRITE_ROWS_EVENT
                | UPDATE_ROWS_EVENT
                | DELETE_ROWS_EVENT
                | WRITE_ROWS_EVENT_V1
                | UPDATE_ROWS_EVENT_V1
                | DELETE_ROWS_EVENT_V1
                | PARTIAL_UPDATE_ROWS_EVENT,
            ) => self.take_rows(event, events)?,
            Some(INCIDENT_EVENT | EXECUTE_LOAD_QUERY_EVENT) => self.doubt_all(events),
            // It stands for `BEGIN`, unless its lowest flag says that a single statement follows.
            _ if code == MARIADB_GTID => {
                self.is_in_transaction = event.data().get(12).is_some_and(|flags| flags & 1 == 0)
            }
            _ if code == MARIADB_COMPRESSED_QUERY => self.doubt_all(events),
            _ if MARIADB_COMPRESSED_ROWS.contains(&code) => self.take_rows(event, events)?,
            _ => {}
        }
        if !self.is_in_transaction {
            self.is_in_payload = false;
            events.extend(self.offset.map(|offset| Event::Reached(mark(self.file, offset))));
        }
        Ok(())
    }

    fn rotate(&mut self, event: &events::Event, events: &mut Vec<Event>) -> Result<()> {
        if !std::mem::replace(&mut self.has_started, true) {
            return Ok(());
        }
        let (_, file) = split_file(&event.read_event::<RotateEvent>()?.name())?;
        if file > self.file {
            // A server that crashed has left half a transaction, and rolled it back.
            if std::mem::take(&mut self.is_in_transaction) {
                self.doubt_all(events);
            }
            self.file = file;
            self.offset = Some(FIRST_OFFSET);
            self.mapped.clear();
            events.push(Event::Reached(mark(file, FIRST_OFFSET)));
        }
        Ok(())
    }

    fn take_statement(&mut self, query: &QueryEvent, events: &mut Vec<Event>) {
        let statement = Statement::new(&query.query(), &query.schema());
        match statement.boundary() {
            Some(Boundary::Begin) => self.is_in_transaction = true,
            Some(Boundary::End) => self.is_in_transaction = false,
            None => {}
        }
        for (index, table) in self.tables.iter().enumerate() {
            events.extend(statement.effect(&table.schema, &table.name).map(|change| Event::Changed(index, change)));
        }
    }

    fn take_table(&mut self, event: &events::Event) -> Result<()> {
        let id = table_id(event)?;
        if self.mapped.get(&id).is_some_and(|mapped| mapped.event == event.data()) {
            return Ok(());
        }
        let map: TableMapEvent = event.read_event()?;
        let is_it = |table: &Table| table.name == map.table_name() && table.schema == map.database_name();
        let indices: Vec<usize> = (0..self.tables.len()).filter(|index| is_it(&self.tables[*index])).collect();
        self.mapped.remove(&id);
        if let Some(index) = indices.last() {
            let layout = Layout::new(&map, &self.tables[*index], &self.charsets, self.is_mariadb);
            let layout = layout.inspect_err(|error| tracing::warn!("the log's `{}`: {error:#}", map.table_name())).ok();
            self.mapped.insert(id, Mapped { event: event.data().to_vec(), indices, layout });
        }
        Ok(())
    }

    fn take_rows(&self, event: &events::Event, events: &mut Vec<Event>) -> Result<()> {
        let Some(mapped) = self.mapped.get(&table_id(event)?) else { return Ok(()) };
        let changes = match (event.read_data()?, &mapped.layout) {
            (Some(EventData::RowsEvent(rows)), Some(layout)) => layout.changes(&rows)?,
            _ => vec![Change::Unlogged],
        };
        for (index, changes) in mapped.indices.iter().zip(std::iter::repeat_n(changes, mapped.indices.len())) {
            events.extend(changes.into_iter().map(|change| Event::Changed(*index, change)));
        }
        Ok(())
    }
}

fn table_id(event: &events::Event) -> Result<u64> {
    let bytes = event.data().first_chunk::<6>().context("an event is cut short")?;
    Ok(bytes.iter().rev().fold(0, |id, byte| id << 8 | u64::from(*byte)))
}

#[async_trait]
impl Log for Binlog {
    async fn read(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let mut next = Some(self.stream.try_next().await);
        let mut bytes = 0;
        while let Some(event) = next {
            let event =
                event.map_err(|error| explain(error, &self.account))?.context("the server closed the connection")?;
            self.take(&event, events).context("cannot read the log")?;
            bytes += event.header().event_size() as usize;
            next = (bytes < READ_BYTES).then(|| self.stream.try_next().now_or_never()).flatten();
        }
        Ok(())
    }
}
