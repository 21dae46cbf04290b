//! The messages of `pgoutput` in its first version, which sends a transaction only once it has committed. The server
//! keeps a large one on its own disk until then.
//!
//! The formats are at <https://www.postgresql.org/docs/current/protocol-logicalrep-message-formats.html>.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use brackish_error::{Context, Result, bail};
use brackish_schemas::ColumnType;
use bytes::Buf;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::PgLsn;

use super::{SPELLING, values};
use crate::connections::database::postgres::{Replication, Server};
use crate::sources::log::table::{Change, Field, Partial, Row, Table};
use crate::sources::log::upstream::{Event, Log, Mark};

/// How often to ask again for a slot whose last reader the server has not yet seen leave.
const BUSY_TRIES: usize = 50;
const BUSY_TIME: Duration = Duration::from_millis(100);

pub struct Wal {
    connection: Replication,
    tables: Vec<Arc<Table>>,
    /// By the table's number, and only for those that are followed.
    layouts: HashMap<u32, Layout>,
    /// The one whose changes are coming.
    transaction: Option<u32>,
    received: Mark,
    /// The tables that were described since the last change. A partition follows its root.
    described: Vec<u32>,
}

/// A table's columns as they were at this point of the log.
struct Layout {
    /// Which of the tables it is. Two sources may follow one.
    indices: Vec<usize>,
    columns: Vec<(String, Field, ColumnType)>,
    /// Where the key's columns are. `None` if the table had another key then.
    key: Option<Vec<usize>>,
    /// The table's columns that the log leaves out, as it does generated ones.
    unlogged: Vec<String>,
}

#[derive(Clone, Copy)]
enum Cell<'a> {
    Null,
    /// A large value that an update has not changed.
    Unchanged,
    Text(&'a str),
}

impl Wal {
    pub async fn open(server: &Server, slot: &str, from: Mark, tables: Vec<Arc<Table>>) -> Result<Self> {
        let name = escape_identifier(slot);
        let options = format!("proto_version '1', publication_names {}", escape_literal(&name));
        let start = format!("START_REPLICATION SLOT {name} LOGICAL {} ({options})", PgLsn::from(from.0));
        let mut tries = 0;
        loop {
            let mut connection = Replication::open(server, &SPELLING).await?;
            match connection.command(&start).await {
                Ok(_) => {
                    return Ok(Self {
                        connection,
                        tables,
                        layouts: HashMap::new(),
                        transaction: None,
                        received: from,
                        described: Vec::new(),
                    });
                }
                Err(error) if error.details() == Some(&SqlState::OBJECT_IN_USE) && tries < BUSY_TRIES => tries += 1,
                Err(error) => return Err(error),
            }
            tokio::time::sleep(BUSY_TIME).await;
        }
    }

    fn take_frame(&mut self, mut frame: &[u8], events: &mut Vec<Event>) -> Result<()> {
        match frame.try_get_u8()? {
            b'w' => self.take_message(frame.get(24..).context("a message is cut short")?, events),
            // The server has sent all the transactions that committed before this mark.
            b'k' => {
                self.received = Mark(frame.try_get_u64()?);
                events.extend(self.transaction.is_none().then_some(Event::Reached(self.received)));
                Ok(())
            }
            other => bail!("the server sent a message of the unknown kind {:?}", char::from(other)),
        }
    }

    fn take_message(&mut self, mut message: &[u8], events: &mut Vec<Event>) -> Result<()> {
        let rest = &mut message;
        match rest.try_get_u8()? {
            // Reading from the mark of its commit gives the whole transaction again.
            b'B' => {
                events.push(Event::Reached(Mark(rest.try_get_u64()?)));
                rest.try_get_u64()?;
                self.transaction = Some(rest.try_get_u32()?);
            }
            b'C' => {
                take(rest, 9)?;
                events.push(Event::Reached(Mark(rest.try_get_u64()?)));
                self.transaction = None;
            }
            b'R' => self.take_relation(rest)?,
            kind @ (b'I' | b'U' | b'D') => {
                let oid = rest.try_get_u32()?;
                let described = std::mem::take(&mut self.described);
                let Some(layout) = self.layouts.get(&oid) else { return Ok(()) };
                if let [root, partition] = described[..]
                    && root == oid
                {
                    events.extend(layout.indices.iter().map(|index| Event::Partition(*index, partition)));
                }
                let transaction = self.transaction.context("a change is outside any transaction")?;
                for change in layout.changes(kind, rest, transaction)?.into_iter().flatten() {
                    layout.emit(change, events);
                }
            }
            b'T' => {
                self.described.clear();
                let count = rest.try_get_u32()?;
                rest.try_get_u8()?;
                for _ in 0..count {
                    self.layouts.get(&rest.try_get_u32()?).inspect(|layout| layout.emit(Change::Truncate, events));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn take_relation(&mut self, rest: &mut &[u8]) -> Result<()> {
        let oid = rest.try_get_u32()?;
        self.described.push(oid);
        let indices: Vec<usize> = (0..self.tables.len()).filter(|index| self.tables[*index].oid == oid).collect();
        let Some(table) = indices.last().map(|index| &self.tables[*index]) else { return Ok(()) };
        let _schema = take_name(rest)?;
        let _name = take_name(rest)?;
        let _identity = rest.try_get_u8()?;
        let mut columns = Vec::new();
        for _ in 0..rest.try_get_u16()? {
            let _flags = rest.try_get_u8()?;
            let name = take_name(rest)?;
            let native_type = rest.try_get_u32()?.to_string();
            let _modifier = rest.try_get_u32()?;
            // A column that the table has no longer, or did not have yet when it was described, goes as text.
            let known = table.column(name).filter(|column| column.native_type == native_type);
            columns.push((
                name.to_owned(),
                table.field(name),
                known.map_or(ColumnType::Text, |known| known.kind.clone()),
            ));
        }
        let place = |wanted: &String| columns.iter().position(|(name, ..)| name == wanted);
        let key = table.key.iter().map(place).collect();
        let unlogged =
            table.columns.iter().map(|column| column.name.clone()).filter(|name| place(name).is_none()).collect();
        self.layouts.insert(oid, Layout { indices, columns, key, unlogged });
        Ok(())
    }
}

impl Layout {
    fn emit(&self, change: Change, events: &mut Vec<Event>) {
        let changes = std::iter::repeat_n(change, self.indices.len());
        events.extend(self.indices.iter().zip(changes).map(|(index, change)| Event::Changed(*index, change)));
    }

    /// An update that changes the key is a delete and an upsert.
    fn changes(&self, kind: u8, rest: &mut &[u8], transaction: u32) -> Result<[Option<Change>; 2]> {
        const UNLOGGED: [Option<Change>; 2] = [Some(Change::Unlogged), None];
        let Some(key) = &self.key else { return Ok(UNLOGGED) };
        let old = if rest.first() == Some(&b'N') { None } else { Some(take_tuple(rest)?) };
        let mut new = if kind == b'D' { None } else { Some(take_tuple(rest)?) };
        // With `REPLICA IDENTITY FULL` the old row has the large values.
        for (cell, old) in new.iter_mut().flatten().zip(old.iter().flatten()) {
            if let (Cell::Unchanged, Cell::Text(_)) = (*cell, old) {
                *cell = *old;
            }
        }
        let has_key = |cells: &Vec<Cell>| key.iter().all(|place| matches!(cells.get(*place), Some(Cell::Text(_))));
        if !old.iter().chain(&new).all(has_key) {
            return Ok(UNLOGGED);
        }
        let old_key = old.map(|old| self.row(&old, |field| field.is_key)).transpose()?.map(|row| row.key);
        let Some(cells) = new else { return Ok([old_key.map(Change::Delete), None]) };
        let row = self.row(&cells, |_| true)?;
        let delete = old_key.filter(|old| *old != row.key).map(Change::Delete);

        let unchanged = self.columns.iter().zip(&cells).filter(|(_, cell)| matches!(cell, Cell::Unchanged));
        let lacking: Vec<String> = unchanged.map(|((name, ..), _)| name).chain(&self.unlogged).cloned().collect();
        if lacking.is_empty() {
            return Ok([delete, Some(Change::Upsert(row))]);
        }
        let text = |place: &usize| if let Cell::Text(text) = cells[*place] { Some(text.to_owned()) } else { None };
        let partial = Partial { row, lacking, key: key.iter().filter_map(text).collect(), transaction };
        Ok([delete, Some(Change::Partial(Box::new(partial)))])
    }

    fn row(&self, cells: &[Cell], is_wanted: impl Fn(&Field) -> bool) -> Result<Row> {
        let mut row = Row::with_capacity(32 * cells.len());
        for ((_, field, kind), cell) in self.columns.iter().zip(cells).filter(|((_, field, _), _)| is_wanted(field)) {
            match cell {
                Cell::Null => row.add(field, |json| values::write(json, kind, None))?,
                Cell::Text(text) => row.add(field, |json| values::write(json, kind, Some(text)))?,
                Cell::Unchanged => {}
            }
        }
        Ok(row)
    }
}

fn take<'a>(rest: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    rest.split_off(..count).context("a message is cut short")
}

fn take_name<'a>(rest: &mut &'a [u8]) -> Result<&'a str> {
    let name = std::ffi::CStr::from_bytes_until_nul(rest)?;
    *rest = &rest[name.count_bytes() + 1..];
    Ok(name.to_str()?)
}

/// With the letter before it, which says whether it is the old row or the new.
fn take_tuple<'a>(rest: &mut &'a [u8]) -> Result<Vec<Cell<'a>>> {
    rest.try_get_u8()?;
    let count = rest.try_get_u16()?;
    let mut cells = Vec::with_capacity(count.into());
    for _ in 0..count {
        cells.push(match rest.try_get_u8()? {
            b'n' => Cell::Null,
            b'u' => Cell::Unchanged,
            _ => {
                let length = rest.try_get_u32()?;
                Cell::Text(std::str::from_utf8(take(rest, length as usize)?)?)
            }
        });
    }
    Ok(cells)
}

#[async_trait]
impl Log for Wal {
    async fn read(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let mut next = Some(self.connection.frame().await?);
        while let Some(frame) = next {
            self.take_frame(&frame, events).context("cannot read the log")?;
            next = self.connection.buffered_frame()?;
        }
        Ok(())
    }

    /// A server that is shutting down waits until the last flushed mark that it was told is its own end, unless that is
    /// 0. So a confirmation is followed at once by a report without one.
    async fn acknowledge(&mut self, confirmed: Option<Mark>) -> Result<()> {
        for flushed in confirmed.into_iter().chain([Mark(0)]) {
            let [written, flushed, applied, clock] = [self.received.0, flushed.0, 0, 0].map(u64::to_be_bytes);
            let wants_answer = [1];
            self.connection
                .send_frame(&[&b"r"[..], &written, &flushed, &applied, &clock, &wants_answer].concat())
                .await?;
        }
        Ok(())
    }
}
