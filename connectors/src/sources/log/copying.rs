//! Copying a table in the order of its key, so that a copy which was interrupted goes on where it stopped.
//!
//! The rest of such a copy is read at a later moment than its start. That does no harm, since the log is then followed
//! from the first moment's mark, and gives each row that has changed since then its last version.

use std::sync::Arc;
use std::time::Duration;

use brackish_error::{Context, Result, bail, ensure};
use brackish_runtime::now;
use futures::TryStreamExt;
use tokio::sync::OwnedSemaphorePermit;

use super::table::Table;
use super::upstream::{self, KeyValue, Position, Scan, Upstream, promptly};
use super::{Next, Phase, State, Step, Work, upsert};
use crate::connections::database::Server;

const STEP_BYTES: usize = 4 << 20;
const STEP_ROWS: usize = 20_000;
/// From one row to the next.
const ROW_TIME: Duration = Duration::from_mins(10);
const TRANSACTION_WAIT: Duration = Duration::from_secs(30);

pub struct Copy {
    rows: Scan,
    _turn: OwnedSemaphorePermit,
}

async fn take_turn(work: &Work<'_>) -> Result<(OwnedSemaphorePermit, Box<dyn Upstream>)> {
    work.announce("it waits for other tables' copies to end");
    let turn = Arc::clone(&work.hub.copies).acquire_owned().await?;
    Ok((turn, upstream::connect(&work.hub.server).await?))
}

impl Copy {
    pub async fn start(work: &Work<'_>) -> Result<(State, Self)> {
        let Work { connector, hub, stream, .. } = work;
        let (turn, mut session) = take_turn(work).await?;
        // PostgreSQL refuses the application's updates of a published table that has no key, so this comes first.
        promptly(session.check_server()).await?;
        let table = promptly(session.describe(work.table, "")).await?;
        table.check_key(stream)?;

        work.announce("its copy waits for the transactions that are writing to the database to end");
        let starting = hub.starting.lock().await;
        let (slot, hold) =
            hub.slot.join(&connector.name, work.table, matches!(hub.server, Server::Postgres(_))).await?;
        if promptly(session.extent(&slot)).await?.is_none() {
            // The new slot will have the old one's name, and none of its log.
            hub.slot.change_holds(|hold| hold.from = None).await?;
        }
        session.publish(&table, &slot).await?;
        let table = promptly(session.describe(work.table, &slot)).await?;
        ensure!(table.is_published, Transient, "{} was taken out of the publication just now", table.quoted);
        let extent = promptly(session.extent(&slot)).await?.context("the slot is gone")?;
        // Were the log held only after the snapshot, the other sources could let go of its mark in between.
        let from = hub.slot.change_hold(&hold, |hold| {
            hold.from = Some(extent.end);
            hold.shape = table.shape.clone();
        });
        from.await?;
        let mark = match session.snapshot().await {
            Ok(mark) => mark,
            Err(error) => return hub.slot.change_hold(&hold, |hold| hold.from = None).await.and(Err(error)),
        };
        drop(starting);

        let began = connector.node.stores.feed(stream)?.ends_covering(now(), TRANSACTION_WAIT).await?.offsets;
        let state = State {
            hold,
            server: extent.server,
            losses: connector.control.accepted_losses,
            position: Position { mark, taken: 0 },
            is_stale: false,
            swept_under: None,
            phase: Phase::Copying { after: Vec::new(), began },
        };
        Ok((state, Self { rows: session.scan(Arc::new(table), &[]).await?, _turn: turn }))
    }

    pub async fn resume(work: &Work<'_>, table: Arc<Table>, after: &[KeyValue]) -> Result<Self> {
        let (turn, session) = take_turn(work).await?;
        Ok(Self { rows: session.scan(table, after).await?, _turn: turn })
    }

    pub(super) async fn step(&mut self, state: &mut State) -> Result<Step> {
        let Phase::Copying { after, began } = &mut state.phase else { bail!("it is not copying") };
        let mut records = Vec::new();
        let mut bytes = 0;
        while bytes < STEP_BYTES && records.len() < STEP_ROWS {
            let next = tokio::time::timeout(ROW_TIME, self.rows.try_next()).await.context("the server sent no row")?;
            let Some((row, key)) = next? else {
                let had_rows = began.iter().next().is_some();
                state.phase = if had_rows { Phase::Sweeping(Some(began.clone())) } else { Phase::Following };
                return Ok(Step { records, next: Next::Reopen });
            };
            bytes += row.bytes();
            records.push(upsert(row));
            *after = key;
        }
        Ok(Step { records, next: Next::Stay })
    }
}
