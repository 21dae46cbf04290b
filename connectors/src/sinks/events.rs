//! Delivering a stream's events, each judged by the version of the query that was current at its offset.
//!
//! A revision takes over at its boundary: the ends of the logs, read after the revision was in the catalog. A sink reads
//! the ends before it looks for a new revision, so it can never have passed a boundary that it has not yet seen.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use brackish_compute::{Failure, SinkPlan};
use brackish_infra::catalog::RevisionNumber;
use brackish_infra::connectors::Journal;
use brackish_infra::generations::Generation;
use brackish_infra::{blocking, now};
use brackish_schemas::{Offset, Offsets, Partition, bytes_in_memory};

use super::progress::Progress;
use super::reader::EventReader;
use super::{Delivery, Sink, Unfit};
use crate::supervisor::Task;

const SAVE_EVERY: Duration = Duration::from_secs(1);
const MAX_DELIVERY_BYTES: usize = 64 << 20;

/// The sink as one revision has it.
struct Version {
    plan: Arc<SinkPlan>,
    reader: EventReader,
}

struct Runner<'a> {
    task: &'a Task,
    sink: Sink,
    journal: Journal,
    progress: Progress,
    saved: (Progress, Instant),
    last_delivery: Option<Instant>,
    /// The first event of each partition that this version cannot deliver.
    blocked: BTreeMap<Partition, Failure>,
    turn: usize,
}

pub async fn run(task: &Task, mut sink: Sink) -> Result<()> {
    let (journal, mut progress) = Progress::load(&task.stores, &sink, task.revision).await?;
    let saved = (progress.clone(), Instant::now());
    sink.destination.open(&task.stores, &progress.writer(&task.name)).await?;
    sink.destination.resume(&mut progress).await?;
    let mut runner =
        Runner { task, sink, journal, progress, saved, last_delivery: None, blocked: BTreeMap::new(), turn: 0 };
    // A checkpoint must be in the catalog before any delivery that it would lead to.
    runner.save().await?;
    let outcome = runner.run().await;
    outcome.and(runner.save().await)
}

impl Runner<'_> {
    async fn save(&mut self) -> Result<()> {
        if self.progress != self.saved.0 {
            self.journal.save(&self.progress).await?;
        }
        self.saved = (self.progress.clone(), Instant::now());
        Ok(())
    }

    /// `None` if that revision has no such sink of events.
    async fn version(&self, revision: RevisionNumber) -> Result<Option<Version>> {
        let program = self.task.stores.program(revision).await?;
        let Some(plan) = program.sinks.get(&self.task.name) else { return Ok(None) };
        let Some(select) = plan.select() else { return Ok(None) };
        let reader = EventReader::new(&self.task.stores, program.stream(&select.fold.stream)?)?;
        Ok(Some(Version { plan: Arc::clone(plan), reader }))
    }

    async fn run(&mut self) -> Result<()> {
        let (task, stores) = (self.task, &self.task.stores);
        let (mut version, mut appended) = (self.version(self.progress.revision).await?, stores.appended());
        while !task.stop.is_cancelled() {
            let generation = stores.latest_generation().await?.context("there is no generation yet")?;
            let mut limit = Offsets::default();
            if let Some(Version { reader, .. }) = &version {
                limit = reader.feed.ends().await?.offsets;
                // A backfill reaches running processes through a generation.
                generation.cut(&reader.feed.stream).into_iter().for_each(|cut| limit.advance_all(cut));
            }
            // A log that was lost has taken the end of an unfinished delivery with it.
            if let Some((pending, version)) = self.progress.pending.as_mut().zip(version.as_ref()) {
                let epoch = version.reader.feed.state().await?.epoch;
                let left =
                    |(at, end): (Partition, Offset)| (at, if at.epoch < epoch { end.min(limit.get(at)) } else { end });
                *pending = pending.iter().map(left).collect();
            }
            let mut next = None;
            if stores.catalog.applied().await? > self.progress.revision {
                let revision = RevisionNumber(self.progress.revision.0 + 1);
                let later = self.version(revision).await?;
                let is_same = |later: &Version| {
                    version.as_ref().is_some_and(|now| now.plan.fingerprint == later.plan.fingerprint)
                };
                if later.as_ref().is_some_and(is_same) {
                    self.progress.revision = revision;
                    continue;
                } else if revision > task.revision {
                    return Ok(());
                }
                // What a sink had not delivered when it was dropped is left to its next version.
                let stream = version.as_ref().filter(|_| later.is_some()).map(|now| &now.reader.feed.stream);
                limit = match stream {
                    Some(stream) => stores.boundary(revision).await?.of(stream).clone(),
                    None => Offsets::default(),
                };
                next = Some((revision, later));
            }
            let unblocked = |(partition, end): (_, Offset)| {
                (partition, self.blocked.get(&partition).map_or(end, |failure| end.min(failure.place.offset)))
            };
            let limit = self.progress.pending.clone().unwrap_or_else(|| limit.iter().map(unblocked).collect());

            match (version.as_mut().filter(|_| !self.progress.offsets.covers(&limit)), next) {
                (Some(version), next) if next.is_some() || self.is_due(&limit) => {
                    if self.deliver(version, &generation, &limit).await? {
                        continue;
                    }
                }
                (Some(_), _) => {}
                // A version that fails on an event gives way to the next one there.
                (None, Some((revision, later))) => {
                    let is_new = std::mem::replace(&mut version, later).is_none();
                    self.switch(revision, version.as_ref(), is_new && self.sink.starts_at_end).await?;
                    continue;
                }
                (None, None) => self.report(false),
            }
            if self.saved.1.elapsed() >= SAVE_EVERY {
                self.save().await?;
            }
            // After a write of this process, a moment's wait lets one delivery take several.
            task.sleep(stores.log_poll()).await;
            tokio::time::timeout(stores.generation_poll(), appended.changed()).await.ok();
        }
        Ok(())
    }

    fn is_due(&self, limit: &Offsets) -> bool {
        let appetite = self.sink.destination.appetite();
        self.last_delivery.is_none_or(|last| last.elapsed() >= appetite.every)
            || limit.ahead_of(&self.progress.offsets) >= appetite.records as u64
    }

    async fn switch(&mut self, revision: RevisionNumber, version: Option<&Version>, skips: bool) -> Result<()> {
        let stream = version.map(|version| version.reader.feed.stream.clone());
        if let Some(stream) = stream.filter(|stream| skips || self.progress.stream.as_ref() != Some(stream)) {
            self.progress.offsets = self.task.stores.boundary(revision).await?.of(&stream).clone();
            self.progress.stream = Some(stream);
        }
        (self.progress.revision, self.progress.pending, self.blocked) = (revision, None, BTreeMap::new());
        self.save().await
    }

    fn report(&self, has_delivered: bool) {
        let blocked = self.blocked.values().next().zip(self.sink.plan.select());
        self.task.report(blocked.map(|(failure, select)| failure.message(&select.fold)), |health| {
            (health.records, health.revision) = (self.progress.rows, Some(self.progress.revision));
            health.offsets = self.progress.offsets.clone();
            health.last_records = has_delivered.then(now).or(health.last_records);
        });
    }

    /// The next events before `limit`, and the offsets after them.
    async fn read(
        &mut self,
        reader: &mut EventReader,
        generation: &Arc<Generation>,
        limit: &Offsets,
    ) -> Result<(RecordBatch, Offsets)> {
        let (mut reached, mut parts, mut bytes) = (self.progress.offsets.clone(), Vec::new(), 0);
        let is_repeat = self.progress.pending.is_some();
        let (mut room, mut ends) = (self.sink.destination.appetite().records, limit.iter().collect::<Vec<_>>());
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
                    anyhow::ensure!(!is_repeat, "it waits for a generation of its stream's definition");
                    break;
                };
                reached.advance(partition, until);
                (room, bytes) = (room - events.num_rows() as i64, bytes + bytes_in_memory(&events));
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
        let (plan, stream) = (Arc::clone(&version.plan), Arc::clone(&version.reader.stream));
        let judged = blocking(move || match plan.select().context("the sink reads no stream")?.run(&events)? {
            Ok(selected) => Delivery::new(&stream, &events, selected).map(Ok),
            Err(failure) => Ok(Err(failure)),
        });
        let delivery = match judged.await? {
            Ok(delivery) => delivery,
            Err(failure) => return Ok(self.block(failure)),
        };
        let (rows, places) = (delivery.rows.num_rows() as u64, delivery.places.clone());
        let Progress { deliveries, rows: before, .. } = self.progress;
        let mut reached = Progress {
            offsets,
            pending: None,
            deliveries: deliveries + 1,
            rows: before + rows,
            ..self.progress.clone()
        };
        let repeats_exactly = self.sink.destination.appetite().repeats_exactly;
        if rows > 0 {
            if repeats_exactly {
                self.progress.pending = Some(reached.offsets.clone());
                self.save().await?;
            }
            if let Err(error) = self.sink.destination.deliver(delivery, &mut reached).await {
                let Unfit { row, cause } = error.downcast()?;
                self.progress.pending = None;
                return Ok(self.block(Failure { place: places[row], cause }));
            }
            self.last_delivery = Some(Instant::now());
        }
        self.progress = reached;
        if (repeats_exactly && rows > 0) || self.saved.1.elapsed() >= SAVE_EVERY {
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
