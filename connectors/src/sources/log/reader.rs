//! The one reader of a connection's log, which serves all the tables that are followed there.

use std::sync::Arc;
use std::time::Duration;

use brackish_error::{Context, Result, ensure};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::task::AbortOnDropHandle;

use super::mailbox::{Subscriber, Subscription, mailbox};
use super::slots::SlotRecord;
use super::table::Table;
use super::upstream::{Event, Mark, Position, open_log, promptly};
use crate::connections::database::Server;

/// Sources that start together so cause one start of the reader.
const GATHER_TIME: Duration = Duration::from_millis(50);
/// How long a source that cannot write holds up the others. It then reads its changes again when it can.
const STALL_TIME: Duration = Duration::from_secs(5);
const ACKNOWLEDGE_EVERY: Duration = Duration::from_secs(1);
const CONFIRM_EVERY: Duration = Duration::from_secs(5);
/// A server with nothing to say still answers each second, unless it is busy with a large transaction of other tables.
const SILENCE_TIME: Duration = Duration::from_secs(90);

pub struct Reader {
    /// Each source has one subscription at a time, which bounds this.
    arrivals: UnboundedSender<Subscriber>,
    _task: AbortOnDropHandle<()>,
}

impl Reader {
    pub fn start(server: Server, slot: Arc<SlotRecord>) -> Self {
        let (sender, arrivals) = unbounded_channel();
        let task = Task { server, slot, arrivals, subscribers: Vec::new(), admitted: Instant::now() };
        Self { arrivals: sender, _task: AbortOnDropHandle::new(tokio::spawn(task.run())) }
    }

    /// The caller has checked that the database still has its log from there.
    pub fn subscribe(&self, table: Arc<Table>, from: Position) -> Result<Subscription> {
        let (subscriber, subscription) = mailbox(table, from);
        ensure!(self.arrivals.send(subscriber).is_ok(), "the reader of the log has stopped");
        Ok(subscription)
    }
}

struct Task {
    server: Server,
    slot: Arc<SlotRecord>,
    arrivals: UnboundedReceiver<Subscriber>,
    subscribers: Vec<Subscriber>,
    /// When the last of them came.
    admitted: Instant,
}

/// Why the log is to be read from another mark.
#[derive(PartialEq)]
enum Restart {
    Arrival,
    /// Those for whom it was reading old changes have gone.
    Departure,
}

impl Drop for Task {
    /// After a panic, no source may go on waiting as if the table were idle.
    fn drop(&mut self) {
        self.subscribers.iter().for_each(|subscriber| subscriber.end(None));
    }
}

impl Task {
    async fn run(mut self) {
        let mut restart = Restart::Arrival;
        loop {
            self.subscribers.retain(|subscriber| !subscriber.has_ended());
            if self.subscribers.is_empty() {
                let Some(first) = self.arrivals.recv().await else { return };
                self.subscribers.push(first);
                restart = Restart::Arrival;
            }
            if restart == Restart::Arrival {
                tokio::time::sleep(GATHER_TIME).await;
                self.subscribers.extend(std::iter::from_fn(|| self.arrivals.try_recv().ok()));
                self.admitted = Instant::now();
            }
            match self.read().await {
                Ok(cause) => restart = cause,
                Err(error) => self.subscribers.iter().for_each(|subscriber| subscriber.end(Some(error.clone()))),
            }
        }
    }

    /// Reads from the earliest position of any subscriber. The others get nothing until it is back where they are, so it
    /// then serves them for as long again before it takes a new one. A source that keeps failing would starve them otherwise.
    async fn read(&mut self) -> Result<Restart> {
        let needs = || self.subscribers.iter().map(Subscriber::needs_from);
        let Some((from, furthest)) = needs().min().zip(needs().max()) else { return Ok(Restart::Departure) };
        self.subscribers.iter_mut().for_each(|subscriber| subscriber.rewind(from));
        let slot = self.slot.get().await?.context("the connection's slot has been given up")?;
        let tables = self.subscribers.iter().map(|subscriber| Arc::clone(&subscriber.table)).collect();
        let mut log = open_log(&self.server, &slot.name, from, tables).await?;

        let mut events = Vec::new();
        let mut ticks = tokio::time::interval(ACKNOWLEDGE_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last_heard = Instant::now();
        let mut last_confirmed = Instant::now();
        let mut reached = None;
        let mut admits_from = None;
        loop {
            tokio::select! {
                arrival = self.arrivals.recv(), if admits_from.is_some_and(|time| Instant::now() >= time) => {
                    self.subscribers.extend(arrival);
                    return Ok(Restart::Arrival);
                }
                read = log.read(&mut events) => {
                    read?;
                    reached = reached.max(self.deliver(&mut events).await);
                    last_heard = Instant::now();
                    if admits_from.is_none() && reached >= Some(furthest) {
                        admits_from = Some(last_heard + self.admitted.elapsed());
                    }
                }
                _ = ticks.tick() => {
                    let left = self.subscribers.iter().filter(|subscriber| !subscriber.has_ended());
                    let needed = left.map(Subscriber::needs_from).min();
                    if needed.is_none() || needed > reached.max(Some(from)) {
                        return Ok(Restart::Departure);
                    }
                    ensure!(last_heard.elapsed() < SILENCE_TIME, Transient, "the server has said nothing for {SILENCE_TIME:?}");
                    let mut confirmed = None;
                    if last_confirmed.elapsed() >= CONFIRM_EVERY {
                        last_confirmed = Instant::now();
                        confirmed = self.slot.get().await?.and_then(|slot| slot.needed_from());
                    }
                    promptly(log.acknowledge(confirmed)).await?;
                }
            }
        }
    }

    /// Returns the furthest mark among them.
    async fn deliver(&mut self, events: &mut Vec<Event>) -> Option<Mark> {
        let mut furthest = None;
        for event in events.drain(..) {
            match event {
                Event::Reached(mark) => {
                    self.subscribers.iter_mut().for_each(|subscriber| subscriber.reach(mark));
                    furthest = furthest.max(Some(mark));
                }
                Event::Changed(table, _) | Event::Partition(table, _) if self.subscribers[table].has_ended() => {}
                Event::Partition(table, oid) => self.subscribers[table].note_partition(oid),
                Event::Changed(table, change) => self.subscribers[table].push(change),
            }
        }
        let deadline = Instant::now() + STALL_TIME;
        for subscriber in &self.subscribers {
            subscriber.wait_for_room(deadline).await;
        }
        furthest
    }
}
