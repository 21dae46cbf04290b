//! Delivering a stream's events, each judged by the version of the query that was current at its offset.
//!
//! A revision takes over at its boundary: the ends of the logs, read after the revision was in the catalog. A sink reads
//! the ends before it looks for a new revision, so it can never have passed a boundary that it has not yet seen.

mod step;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use brackish_compute::{Failure, SinkPlan};
use brackish_error::{Code, Context, OrCode, Result, ensure};
use brackish_runtime::{blocking, now};
use brackish_schemas::{Offset, Offsets, Partition, bytes_in_memory};
use brackish_stores::Register;
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::generations::Generation;

use super::progress::SinkPosition;
use super::reader::SinkReader;
use super::{Delivery, Sink, Unfit};
use crate::connector::Connector;
use step::{Situation, Step, before_failures, next_step, without_lost_records};

const SAVE_EVERY: Duration = Duration::from_secs(1);
const MAX_DELIVERY_BYTES: usize = 64 << 20;

/// The sink as one revision has it.
struct Version {
    plan: Arc<SinkPlan>,
    reader: SinkReader,
}

/// What the revision after the sink's own means for it.
enum NextRevision {
    /// There is none.
    None,
    /// It has the same query, and is now the sink's own.
    Adopted,
    /// It is later than the one that this run was started for, so the supervisor starts another.
    Unknown,
    /// It has this version, or drops the sink.
    Differs(RevisionNumber, Option<Version>),
}

struct EventSink<'a> {
    connector: &'a Connector,
    sink: Sink,
    register: Register<SinkPosition>,
    progress: SinkPosition,
    saved: SinkPosition,
    last_save: Instant,
    last_delivery: Option<Instant>,
    /// The first event of each partition that this version cannot deliver.
    blocked: BTreeMap<Partition, Failure>,
    turn: usize,
}

pub async fn run(connector: &Connector, mut sink: Sink) -> Result<()> {
    let (register, mut progress) = SinkPosition::load(&connector.node, &sink, connector.revision).await?;
    let saved = progress.clone();
    sink.destination.open(&connector.node.stores, &progress.writer(&connector.name)).await?;
    sink.destination.resume(&mut progress).await?;
    let mut running = EventSink {
        connector,
        sink,
        register,
        progress,
        saved,
        last_save: Instant::now(),
        last_delivery: None,
        blocked: BTreeMap::new(),
        turn: 0,
    };
    // A checkpoint must be in the catalog before any delivery that it would lead to.
    running.save().await?;
    let outcome = running.run().await;
    outcome.and(running.save().await)
}

impl EventSink<'_> {
    async fn save(&mut self) -> Result<()> {
        if self.progress != self.saved {
            self.register.save(&self.progress).await?;
        }
        self.saved = self.progress.clone();
        self.last_save = Instant::now();
        Ok(())
    }

    /// `None` if that revision has no such sink of events.
    async fn version(&self, revision: RevisionNumber) -> Result<Option<Version>> {
        let program = self.connector.node.programs.get(revision).await?;
        let Some(plan) = program.sinks.get(&self.connector.name) else { return Ok(None) };
        let Some(select) = plan.select() else { return Ok(None) };
        let reader = SinkReader::new(&self.connector.node.stores, program.stream(&select.fold.stream)?)?;
        Ok(Some(Version { plan: Arc::clone(plan), reader }))
    }

    async fn run(&mut self) -> Result<()> {
        let connector = self.connector;
        let node = &connector.node;
        let mut version = self.version(self.progress.revision).await?;
        let mut appended = node.stores.appended();
        while !connector.stop.is_cancelled() {
            let generation =
                node.latest_generation().await?.context("there is no generation yet").or_code(Code::Transient)?;
            // Were the ends read after the look for a revision, one could come in between, and they would be past its boundary.
            let mut limit = self.ends(version.as_ref(), &generation).await?;
            let successor = match self.next_revision(version.as_ref()).await? {
                NextRevision::None => None,
                NextRevision::Adopted => continue,
                NextRevision::Unknown => return Ok(()),
                NextRevision::Differs(revision, later) => {
                    limit = match (&version, &later) {
                        (Some(present), Some(_)) => {
                            node.boundary(revision).await?.of(&present.reader.feed.stream).clone()
                        }
                        // What a sink had not delivered when it was dropped is left to its next version.
                        _ => Offsets::default(),
                    };
                    Some((revision, later))
                }
            };
            let limit = self.progress.pending.clone().unwrap_or_else(|| before_failures(&limit, &self.blocked));
            let situation = Situation {
                backlog: if version.is_some() { limit.ahead_of(&self.progress.offsets) } else { 0 },
                has_successor: successor.is_some(),
                since_last_delivery: self.last_delivery.map(|last| last.elapsed()),
            };
            match (next_step(self.sink.destination.batch_policy(), situation), &mut version, successor) {
                (Step::Deliver, Some(version), _) => {
                    let has_read = self.deliver(version, &generation, &limit).await?;
                    if has_read {
                        continue;
                    }
                }
                (Step::Switch, _, Some((revision, later))) => {
                    let skips = version.is_none() && self.sink.starts_at_end;
                    version = later;
                    self.switch(revision, version.as_ref(), skips).await?;
                    continue;
                }
                (Step::Idle, ..) => self.report(false),
                _ => {}
            }
            if self.last_save.elapsed() >= SAVE_EVERY {
                self.save().await?;
            }
            // After a write of this process, a moment's wait lets one delivery take several.
            connector.sleep(node.stores.log_poll()).await;
            tokio::time::timeout(node.stores.generation_poll(), appended.changed()).await.ok();
        }
        Ok(())
    }

    /// How far the version's stream can be read. An unfinished delivery is cut short where a lost log's records end.
    async fn ends(&mut self, version: Option<&Version>, generation: &Generation) -> Result<Offsets> {
        let Some(feed) = version.map(|version| &version.reader.feed) else { return Ok(Offsets::default()) };
        let mut ends = feed.ends().await?.offsets;
        // A backfill reaches running processes through a generation.
        if let Ok(cut) = generation.cut(&feed.stream) {
            ends.advance_all(cut);
        }
        if let Some(pending) = &mut self.progress.pending {
            *pending = without_lost_records(pending, feed.state().await?.epoch, &ends);
        }
        Ok(ends)
    }

    async fn next_revision(&mut self, present: Option<&Version>) -> Result<NextRevision> {
        if self.connector.node.stores.catalog.applied().await? <= self.progress.revision {
            return Ok(NextRevision::None);
        }
        let revision = RevisionNumber(self.progress.revision.0 + 1);
        let later = self.version(revision).await?;
        if present
            .zip(later.as_ref())
            .is_some_and(|(present, later)| present.plan.fingerprint == later.plan.fingerprint)
        {
            self.progress.revision = revision;
            return Ok(NextRevision::Adopted);
        }
        Ok(if revision > self.connector.revision {
            NextRevision::Unknown
        } else {
            NextRevision::Differs(revision, later)
        })
    }

    async fn switch(&mut self, revision: RevisionNumber, version: Option<&Version>, skips: bool) -> Result<()> {
        let stream = version.map(|version| version.reader.feed.stream.clone());
        if let Some(stream) = stream.filter(|stream| skips || self.progress.stream.as_ref() != Some(stream)) {
            self.progress.offsets = self.connector.node.boundary(revision).await?.of(&stream).clone();
            self.progress.stream = Some(stream);
        }
        self.progress.revision = revision;
        self.progress.pending = None;
        self.blocked = BTreeMap::new();
        self.save().await
    }

    fn report(&self, has_delivered: bool) {
        let blocked = self.blocked.values().next().zip(self.sink.plan.select());
        self.connector.report(blocked.map(|(failure, select)| failure.message(&select.fold)), |health| {
            health.records = self.progress.rows;
            health.revision = Some(self.progress.revision);
            health.offsets = self.progress.offsets.clone();
            health.last_records = has_delivered.then(now).or(health.last_records);
        });
    }

    /// The next events before `limit`, and the offsets after them.
    async fn read(
        &mut self,
        reader: &mut SinkReader,
        generation: &Arc<Generation>,
        limit: &Offsets,
    ) -> Result<(RecordBatch, Offsets)> {
        let mut reached = self.progress.offsets.clone();
        let mut parts = Vec::new();
        let mut bytes = 0;
        let is_repeat = self.progress.pending.is_some();
        let mut room = self.sink.destination.batch_policy().records;
        let mut ends = limit.iter().collect::<Vec<_>>();
        self.turn += 1;
        let first = self.turn % ends.len();
        ends.rotate_left(first);
        for (partition, end) in ends {
            // Offsets may have wide gaps, so the step grows while it finds nothing.
            let mut step = room;
            while reached.get(partition) < end && (is_repeat || (room > 0 && bytes < MAX_DELIVERY_BYTES)) {
                let from = reached.get(partition);
                let until = if is_repeat { end } else { end.min(Offset(from.0.saturating_add(step))) };
                let Some((events, until)) = reader.next(generation, &reached, partition, until).await? else {
                    ensure!(!is_repeat, Transient, "it waits for a generation of its stream's definition");
                    break;
                };
                reached.advance(partition, until);
                room -= events.num_rows() as i64;
                bytes += bytes_in_memory(&events);
                step = if events.num_rows() == 0 { step.saturating_mul(2) } else { room };
                parts.push(events);
            }
        }
        Ok((concat_batches(&reader.stream.schema, &parts)?, reached))
    }

    /// Returns false if nothing could be read.
    async fn deliver(&mut self, version: &mut Version, generation: &Arc<Generation>, limit: &Offsets) -> Result<bool> {
        let (events, offsets) = self.read(&mut version.reader, generation, limit).await?;
        if offsets == self.progress.offsets {
            return Ok(false);
        }
        let plan = Arc::clone(&version.plan);
        let stream = Arc::clone(&version.reader.stream);
        let judged = blocking(move || match plan.select().context("the sink reads no stream")?.run(&events)? {
            Ok(selected) => Delivery::new(&stream, &events, selected).map(Ok),
            Err(failure) => Ok(Err(failure)),
        });
        let delivery = match judged.await? {
            Ok(delivery) => delivery,
            Err(failure) => return Ok(self.block(failure)),
        };
        let rows = delivery.rows.num_rows() as u64;
        let places = delivery.places.clone();
        let SinkPosition { deliveries, rows: before, .. } = self.progress;
        let mut reached = SinkPosition {
            offsets,
            pending: None,
            deliveries: deliveries + 1,
            rows: before + rows,
            ..self.progress.clone()
        };
        let repeats_exactly = self.sink.destination.batch_policy().repeats_exactly;
        if rows > 0 {
            if repeats_exactly {
                self.progress.pending = Some(reached.offsets.clone());
                self.save().await?;
            }
            if let Err(error) = self.sink.destination.deliver(delivery, &mut reached).await {
                let Some(Unfit { row, cause }) = error.details() else { return Err(error) };
                self.progress.pending = None;
                return Ok(self.block(Failure { place: places[*row], cause: cause.clone() }));
            }
            self.last_delivery = Some(Instant::now());
        }
        self.progress = reached;
        if (repeats_exactly && rows > 0) || self.last_save.elapsed() >= SAVE_EVERY {
            self.save().await?;
        }
        self.report(rows > 0);
        Ok(true)
    }

    /// The events before it are still delivered, and so are the other partitions.
    fn block(&mut self, failure: Failure) -> bool {
        self.blocked.insert(failure.place.partition, failure);
        self.report(false);
        true
    }
}
