//! Writing a table's changes as the log gives them, and noticing when that is not enough.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_error::Result;

use super::mailbox::Subscription;
use super::table::{Change, Shape, Table};
use super::upstream::{Mark, Position, promptly};
use super::{Inspection, Next, Phase, State, Step, Work, tombstone, upsert};
use crate::sources::POLL_BYTES;

const IDLE_TIME: Duration = Duration::from_millis(500);
const INSPECT_EVERY: Duration = Duration::from_secs(5);
/// How many rows' lacking values are asked for together.
const COMPLETED_AT_ONCE: usize = 256;

pub struct Following {
    table: Arc<Table>,
    subscription: Subscription,
    /// Taken from the subscription, and not yet written. A row that has vanished before it was completed is `None`.
    waiting: VecDeque<(Option<Change>, Position)>,
    /// The position after those.
    taken: Position,
    inspected: Instant,
    /// That of the source's hold.
    shape: Shape,
    /// It replaces that one at this mark. Before it, the log may have rows of a partition that is empty now.
    next_shape: Option<(Mark, Shape)>,
    /// The table must be copied again. That waits until the log is read this far, so that its changes are not skipped.
    copy_at: Option<Mark>,
}

impl Following {
    pub(super) fn start(work: &Work<'_>, state: &State, found: Inspection) -> Result<Self> {
        let mut following = Self {
            table: Arc::clone(&found.table),
            subscription: work.hub.reader.subscribe(Arc::clone(&found.table), state.position)?,
            waiting: VecDeque::new(),
            taken: state.position,
            inspected: Instant::now(),
            shape: Shape::default(),
            next_shape: None,
            copy_at: None,
        };
        let fingerprint = &work.connector.program.stream(&work.stream.name)?.fingerprint;
        if state.swept_under.as_ref().is_some_and(|earlier| earlier != fingerprint) {
            following.copy_at = Some(found.extent.end);
        }
        following.heed(state, found);
        Ok(following)
    }

    fn heed(&mut self, state: &State, Inspection { table, hold, extent }: Inspection) {
        self.inspected = Instant::now();
        if state.is_stale || !table.shape.continues(&hold.shape) {
            self.copy_at.get_or_insert(extent.end);
        } else if !hold.shape.is_same(&table.shape) {
            self.next_shape.get_or_insert_with(|| (extent.end, table.shape.clone()));
        }
        self.shape = hold.shape;
        self.table = table;
    }

    pub(super) async fn step(&mut self, work: &Work<'_>, state: &mut State) -> Result<Step> {
        let mut step = Step { records: Vec::new(), next: Next::Stay };
        if self.inspected.elapsed() >= INSPECT_EVERY || (state.is_stale && self.copy_at.is_none()) {
            match work.inspect(state).await? {
                Some(found) => self.heed(state, found),
                None => return Ok(Step { next: Next::CopyAgain, ..step }),
            }
        }
        if self.copy_at.is_some_and(|mark| state.position.mark >= mark) {
            tracing::info!("`{}` copies {} again, since it has been altered", work.connector.name, self.table.quoted);
            return Ok(Step { next: Next::CopyAgain, ..step });
        }
        if let Some((_, shape)) = self.next_shape.take_if(|(mark, _)| state.position.mark >= *mark && !state.is_stale) {
            work.hub.slot.change_hold(&state.hold, |hold| hold.shape = shape.clone()).await?;
            self.shape = shape;
        }
        if self.waiting.is_empty() {
            let Some(parcel) = self.subscription.take(IDLE_TIME).await? else {
                return Ok(Step { next: Next::Reopen, ..step });
            };
            self.waiting = parcel.changes.into_iter().map(|(change, position)| (Some(change), position)).collect();
            self.taken = parcel.position;
            state.is_stale |= parcel.partitions.iter().any(|oid| !self.shape.has(&Shape::partition(*oid)));
        }

        let mut bytes = 0;
        while bytes < POLL_BYTES {
            if matches!(self.waiting.front(), Some((Some(Change::Partial(_)), _))) {
                self.complete(work).await?;
            }
            let Some((change, position)) = self.waiting.pop_front() else { break };
            state.position = position;
            bytes += change.as_ref().map_or(0, Change::bytes);
            match change {
                Some(Change::Upsert(row)) => step.records.push(upsert(row)),
                Some(Change::Delete(key)) => step.records.push(tombstone(key)),
                Some(Change::Unlogged | Change::Partial(_)) => state.is_stale = true,
                Some(Change::Truncate) => {
                    state.phase = Phase::Sweeping(None);
                    return Ok(Step { next: Next::Reopen, ..step });
                }
                None => {}
            }
        }
        if self.waiting.is_empty() {
            state.position = self.taken;
        }
        Ok(step)
    }

    /// Reads what the next partial rows lack from the table. A value may so be newer than its row, or the row be gone.
    /// Either way the log has a later change of that row, which sets it right.
    async fn complete(&mut self, work: &Work<'_>) -> Result<()> {
        let partial = self.waiting.iter().enumerate().filter_map(|(index, (change, _))| match change {
            Some(Change::Partial(partial)) => Some((index, &**partial)),
            _ => None,
        });
        let (indices, partial): (Vec<_>, Vec<_>) = partial.take(COMPLETED_AT_ONCE).unzip();
        let mut loan = work.hub.session().await?;
        let rows = promptly(loan.session.complete(&self.table, &partial, POLL_BYTES)).await?;
        loan.give_back();
        for (index, row) in indices.into_iter().zip(rows) {
            self.waiting[index].0 = row.map(Change::Upsert);
        }
        Ok(())
    }
}
