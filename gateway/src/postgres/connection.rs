//! The conversation after the login: simple and extended queries.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};

use super::backend::Backend;
use super::encode::{Columns, Formats};
use super::fault::Fault;
use super::prepared::{Held, Portal, Prepared};
use super::startup::Key;
use super::statement::{Command, Statement};
use super::wire::{Wire, put_text, take_list, take_text};

/// A result that is read in parts counts against the room for all results, so it may not wait for ever.
const FETCH_TIME: Duration = Duration::from_mins(10);

pub struct Connection {
    client: Client,
    backend: Backend,
    statements: Held<Arc<Prepared>>,
    portals: Held<Portal>,
}

struct Client {
    wire: Wire,
    key: Key,
}

impl Client {
    /// Drops the work, which stops it, as soon as the client no longer wants it.
    async fn awaits<T>(&mut self, time: Duration, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        tokio::select! {
            biased;
            () = self.key.cancelled.notified() => Err(Fault::new("57014", "the query was cancelled")),
            done = tokio::time::timeout(time, work) => done.unwrap_or_else(|_| {
                Err(Fault::new("57014", format!("no answer within the statement_timeout of {time:?}")))
            }),
            gone = self.wire.closed() => Err(gone),
        }
    }

    fn describe(&mut self, columns: Option<&Columns>, formats: &Formats) {
        match columns {
            Some(columns) => self.wire.send(b'T', |out| columns.describe(formats, out)),
            None => self.wire.send(b'n', |_| {}),
        }
    }
}

impl Connection {
    pub fn new(wire: Wire, backend: Backend, key: Key) -> Self {
        let statements = Held::new("prepared statement", ["26000", "42P05"]);
        Self { client: Client { wire, key }, backend, statements, portals: Held::new("portal", ["34000", "42P03"]) }
    }

    pub async fn serve(mut self) {
        if let Err(fault) = self.converse().await {
            self.client.wire.end_with(fault).await;
        }
    }

    async fn converse(&mut self) -> Result<(), Fault> {
        let mut is_ready = true;
        let mut is_skipping = false;
        loop {
            if is_ready {
                let status = self.backend.status();
                if status == b'I' {
                    self.portals.clear();
                }
                self.client.wire.send(b'Z', |out| out.push(status));
                self.client.wire.flush().await?;
            }
            let (tag, body) = self.next(is_ready).await?;
            // After an error in an extended query, everything up to the next `Sync` is passed over.
            is_skipping &= tag != b'S';
            is_ready = !is_skipping && matches!(tag, b'S' | b'Q');
            match tag {
                b'X' => return Ok(()),
                _ if is_skipping => {}
                _ => match self.handle(tag, body).await {
                    Ok(()) => self.client.wire.send_raw(&[]).await?,
                    Err(fault) if fault.is_fatal => return Err(fault),
                    Err(fault) => {
                        self.backend.fail();
                        self.client.wire.send_fault(&fault);
                        self.client.wire.flush().await?;
                        is_skipping = !is_ready;
                    }
                },
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn next(&mut self, is_idle: bool) -> Result<(u8, Bytes), Fault> {
        let holds_rows = self.portals.values().any(|portal| portal.rows.is_some());
        self.backend.holds_rows = holds_rows;
        tokio::select! {
            biased;
            () = self.backend.gateway.stop.cancelled(), if is_idle => Err(Fault::new("57P01", "the server is stopping")),
            message = self.client.wire.next() => message,
            () = tokio::time::sleep(FETCH_TIME), if holds_rows => {
                Err(Fault::new("25P03", format!("the rest of a result was not fetched within {FETCH_TIME:?}")))
            }
        }
    }

    async fn handle(&mut self, tag: u8, mut body: Bytes) -> Result<(), Fault> {
        let time = self.backend.settings.timeout();
        let size = body.len();
        let Self { client, backend, statements, portals } = self;
        match tag {
            b'Q' => self.simple(take_text(&mut body)?).await?,
            b'P' => {
                let name = take_text(&mut body)?;
                let sql = take_text(&mut body)?;
                let declared = take_list(&mut body, |body| Ok(body.try_get_u32()?))?;
                let several = |_| Fault::new("42601", "a prepared statement must be one statement");
                let [parsed] = backend.parse(sql).await?.try_into().map_err(several)?;
                statements.insert(name, Prepared::new(parsed, declared), size)?;
                client.wire.send(b'1', |_| {});
            }
            b'B' => {
                let name = take_text(&mut body)?;
                let prepared = Arc::clone(statements.get(&take_text(&mut body)?)?);
                portals.insert(name, client.awaits(time, Portal::bind(prepared, body, backend)).await?, size)?;
                client.wire.send(b'2', |_| {});
            }
            b'D' if body.try_get_u8()? == b'S' => {
                let prepared = statements.get(&take_text(&mut body)?)?;
                let (parameters, columns) = client.awaits(time, prepared.describe(backend)).await?;
                client.wire.send(b't', |out| {
                    out.put_u16(parameters.len() as u16);
                    parameters.iter().for_each(|oid| out.put_u32(*oid));
                });
                client.describe(columns.as_ref(), &Formats::default());
            }
            b'D' => {
                let portal = portals.get(&take_text(&mut body)?)?;
                client.awaits(time, portal.run(backend)).await?;
                client.describe(portal.rows.as_ref().map(|rows| &rows.columns), &portal.formats);
            }
            b'E' => {
                let name = take_text(&mut body)?;
                let most = body.try_get_i32()?;
                self.execute(&name, if most > 0 { most as usize } else { usize::MAX }).await?;
            }
            b'C' => {
                match (body.try_get_u8()?, take_text(&mut body)?) {
                    (b'S', name) => statements.remove(&name),
                    (_, name) => portals.remove(&name),
                }
                client.wire.send(b'3', |_| {});
            }
            b'H' => client.wire.flush().await?,
            b'S' => {}
            _ => return Err(Fault::protocol(format!("the message {:?} is not taken here", char::from(tag))).fatal()),
        }
        Ok(())
    }

    async fn simple(&mut self, sql: String) -> Result<(), Fault> {
        for parsed in self.backend.parse(sql).await? {
            let mut portal = Portal::plain(Prepared::new(parsed, Vec::new()));
            self.client.awaits(self.backend.settings.timeout(), portal.run(&mut self.backend)).await?;
            if let Some(rows) = &portal.rows {
                self.client.describe(Some(&rows.columns), &portal.formats);
            }
            self.portals.insert(String::new(), portal, 0)?;
            self.execute("", usize::MAX).await?;
        }
        Ok(())
    }

    async fn execute(&mut self, name: &str, most: usize) -> Result<(), Fault> {
        let Self { client, backend, statements, portals } = self;
        let portal = portals.get(name)?;
        // Also for the later parts of a result.
        backend.caller().await?;
        client.awaits(backend.settings.timeout(), portal.run(backend)).await?;
        let mut count = 0;
        while let Some(rows) = &mut portal.rows
            && let Some((bytes, begun)) = rows.take(most - count).await?
        {
            client.wire.send_raw(&bytes).await?;
            count += begun;
        }
        portal.rows.take_if(|rows| rows.is_done());
        let tag = match &portal.prepared.statement {
            _ if portal.rows.is_some() => Err(b's'),
            Statement::Empty => Err(b'I'),
            Statement::Query(_) | Statement::Catalog(_) => Ok(format!("SELECT {count}")),
            Statement::Show(_) => Ok("SHOW".into()),
            Statement::Command(tag, command) => {
                let tag = backend.obey(tag, command)?;
                match command {
                    Command::Deallocate(Some(name)) => statements.remove(name),
                    Command::Deallocate(None) | Command::DiscardAll => statements.clear(),
                    Command::Commit | Command::Rollback => portals.clear(),
                    _ => {}
                }
                Ok(tag.into())
            }
        };
        match tag {
            Ok(tag) => client.wire.send(b'C', |out| put_text(out, &tag)),
            Err(other) => client.wire.send(other, |_| {}),
        }
        Ok(())
    }
}
