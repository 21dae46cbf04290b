//! Tying a stream to its topic, and the decisions that only a user can take: to pause, and to accept a loss or a new log.

use brackish_error::{Code, Context, OrCode, Result, ensure, err};
use brackish_schemas::{Offset, Offsets, Partition, StartFrom, Stream};

use super::{Ends, Feed};
use crate::archive::{Contents, Repaired, Witnesses};
use crate::catalog::{Skip, StreamState};
use crate::seals::Seal;
use crate::storage::nonce;

fn skips(epoch: i32, starts: Vec<Offset>) -> Vec<Skip> {
    let skips =
        (0..).zip(starts).map(|(index, end)| Skip { partition: Partition { epoch, index }, start: Offset(0), end });
    skips.filter(|skip| skip.end > skip.start).collect()
}

impl Feed {
    pub(super) async fn change(&self, number: u64, state: &StreamState) -> Result<()> {
        let is_changed = self.shared.catalog.set_stream_state(&self.stream, number + 1, state).await?;
        self.load_state().await?;
        ensure!(is_changed, Transient, "another process changed `{}` at the same moment; try again", self.stream);
        Ok(())
    }

    /// Ties the stream to its topic. A topic that is not there is made, and is then ours to write to and to widen.
    pub async fn prepare(&self, stream: &Stream) -> Result<()> {
        let log = &self.shared.log;
        let catalog = &self.shared.catalog;
        loop {
            let stored = catalog.stream_state(&self.stream).await?;
            let topic = log.describe(&stream.topic).await?;
            let is_narrow = topic.as_ref().is_none_or(|topic| topic.ends.len() < stream.partitions as usize);
            let (number, state) = match (stored, topic) {
                // The intent is recorded first, or a crash would leave a topic that looks like someone else's.
                (None, topic) => {
                    let is_ours = topic.is_none() || log.is_embedded();
                    (
                        0,
                        StreamState {
                            id: nonce(),
                            epoch: 1,
                            topic: stream.topic.clone(),
                            topic_id: None,
                            earlier: Default::default(),
                            is_ours,
                            skipped: Default::default(),
                            paused: Default::default(),
                            has_diverged: false,
                        },
                    )
                }
                // One that has vanished is not made again behind the user's back.
                (Some((_, state)), topic)
                    if state.is_ours
                        && is_narrow
                        && state.topic_id.iter().all(|id| topic.as_ref().is_some_and(|topic| topic.id == *id)) =>
                {
                    log.ensure(&stream.topic, stream.partitions).await?;
                    continue;
                }
                (Some((_, state)), _) if state.topic_id.is_some() => return Ok(()),
                (Some((number, state)), topic) => {
                    let topic = topic
                        .with_context(|| format!("the topic `{}` does not exist", stream.topic))
                        .or_code(Code::Stopped)?;
                    // The embedded log's first records are in the stream's archive, and are not to be skipped.
                    let starts = if state.is_ours {
                        Vec::new()
                    } else {
                        log.starts(&topic, stream.start_from.unwrap_or_default()).await?
                    };
                    (number, StreamState { topic_id: Some(topic.id), skipped: skips(state.epoch, starts), ..state })
                }
            };
            // Whoever wins a race, the next round reads what was decided.
            catalog.set_stream_state(&self.stream, number + 1, &state).await?;
        }
    }

    /// Returns false if it was paused already.
    pub async fn pause(&self) -> Result<bool> {
        let (number, state) = self.load_state().await?;
        if state.paused.is_some() {
            return Ok(false);
        }
        let ends = match self.ends().await {
            Ok(ends) => ends,
            // A stream whose log is in trouble can be paused too, at what the archive has.
            Err(_) => {
                let offsets = self.archive.contents().await?.position.clone();
                Ends {
                    partitions: offsets.iter().map(|(partition, _)| partition).collect(),
                    offsets,
                    ..Ends::default()
                }
            }
        };
        self.change(number, &StreamState { paused: Some(ends), ..StreamState::clone(&state) }).await.map(|()| true)
    }

    /// Returns false if it was not paused. Fails with the code `Stopped` while there is something to accept.
    pub async fn resume(&self) -> Result<bool> {
        self.check_loss().await?;
        let (number, state) = self.load_state().await?;
        if state.paused.is_none() {
            return Ok(false);
        }
        self.change(number, &StreamState { paused: None, ..StreamState::clone(&state) }).await.map(|()| true)
    }

    /// Gives up the records that the log dropped before they were archived. Returns their ranges.
    pub async fn accept_loss(&self) -> Result<Vec<Skip>> {
        let (number, state) = self.load_state().await?;
        let lost = self.lost().await?;
        if !lost.is_empty() {
            self.change(
                number,
                &StreamState { skipped: [&state.skipped[..], &lost].concat(), ..StreamState::clone(&state) },
            )
            .await?;
        }
        Ok(lost)
    }

    /// `cut` is the latest generation's, with the count of the records before it. `None` if nothing is amiss.
    pub async fn repair_archive(&self, cut: Option<(Offsets, u64)>) -> Result<Option<Repaired>> {
        let Seal { floor, counts, .. } = self.seals.latest().await?.1;
        let cut = cut.map(|(cut, records)| (cut, records.saturating_sub(counts.records())));
        let log = &self.shared.log;
        let state = self.load_state().await?.1;
        let partitions = (0..).map(|index| Partition { epoch: state.epoch, index });
        let topic = log.describe(&state.topic).await?.filter(|topic| Some(&topic.id) == state.topic_id.as_ref());
        let log_starts = match topic {
            Some(topic) => Some(partitions.zip(log.starts(&topic, StartFrom::Earliest).await?).collect()),
            None => None,
        };
        self.archive.repair(&Witnesses { cut, floor, epoch: state.epoch, log_starts }).await
    }

    async fn check_log_and_records(&self, archived: &Contents) -> Result<()> {
        self.check_log(archived).await?;
        let binding = self.binding().await?;
        for (partition, _) in binding.offsets(&binding.topic.ends).into_iter().filter(|_| !self.is_embedded()) {
            self.check_continuity(&mut *self.shared.log.cursor(&binding.topic, partition), partition).await?;
        }
        Ok(())
    }

    /// Goes on with whatever log is there now, as a new epoch. Returns its number, or `None` if nothing is amiss.
    pub async fn accept_new_log(&self, stream: &Stream) -> Result<Option<i32>> {
        let (number, state) = self.load_state().await?;
        let archived = self.archive.contents().await?;
        match self.check_log_and_records(&archived).await {
            Err(error) if error.is(Code::Stopped) => {}
            checked => return checked.map(|()| None),
        }
        let log = &self.shared.log;
        if state.is_ours && log.describe(&state.topic).await?.is_none() {
            log.ensure(&state.topic, stream.partitions).await?;
        }
        let topic = log.describe(&state.topic).await?.ok_or_else(|| {
            err!(Stopped, "the topic `{}` does not exist, and is not Brackish's to create", state.topic)
        })?;
        let mut starts = log.starts(&topic, StartFrom::Earliest).await?;
        let mut earlier = state.earlier.clone();
        earlier.extend(state.topic_id.clone().map(|id| (id, state.epoch)));
        // An old copy of the same log, or a log that is returned to, begins with records that the archive has.
        if let Some(&epoch) = earlier.get(&topic.id) {
            for ((index, start), end) in (0..).zip(&mut starts).zip(&topic.ends) {
                let partition = Partition { epoch, index };
                let both_reach = archived.position.get(partition).clamp(*start, (*end).max(*start));
                *start = self.parting(&archived, &topic, partition, *start..both_reach).await?;
            }
        }
        let epoch = archived.position.iter().map(|(partition, _)| partition.epoch).fold(state.epoch, i32::max) + 1;
        let new = StreamState {
            epoch,
            earlier,
            topic_id: Some(topic.id),
            skipped: skips(epoch, starts),
            paused: None,
            has_diverged: false,
            ..StreamState::clone(&state)
        };
        self.change(number, &new).await.map(|()| Some(epoch))
    }
}
