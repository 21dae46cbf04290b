//! The records of a topic on another cluster. The cursor is the topic's id, its offsets, and the last record that
//! was read in each partition, by which a log that has lost records and reused their offsets is noticed.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use brackish_error::{Code, Context, OrCode, Result, bail, ensure};
use brackish_schemas::{Offset, Partition, StartFrom, Time};
use brackish_stores::log::kafka::{KafkaLog, KafkaSettings};
use brackish_stores::log::{Cursor, Landmark, Log, Topic};
use brackish_stores::registry::{Registry, RegistrySettings};
use serde::{Deserialize, Serialize};

use super::copy::Copier;
use super::{Input, POLL_BYTES, Polled, pack};
use crate::connector::Connector;
use crate::given::{self, Given};

const IDLE: Duration = Duration::from_millis(100);

#[derive(Default, Serialize, Deserialize)]
struct TopicPosition {
    topic_id: String,
    offsets: Vec<Offset>,
    /// How many of the user's acceptances of a loss have been used up.
    losses: u64,
}

/// By partition. They follow the state in a cursor, and one that ends before them has none.
type Landmarks = BTreeMap<usize, Landmark>;

fn unpack(cursor: Option<&[u8]>) -> postcard::Result<(TopicPosition, Landmarks)> {
    let Some((state, rest)) = cursor.map(postcard::take_from_bytes).transpose()? else { return Ok(Default::default()) };
    Ok((state, if rest.is_empty() { Landmarks::new() } else { postcard::from_bytes(rest)? }))
}

struct Clients {
    log: KafkaLog,
    copier: Copier,
}

struct Start {
    position: TopicPosition,
    landmarks: Landmarks,
    accepts_loss: bool,
}

struct Mirror {
    settings: KafkaSettings,
    registry: Option<RegistrySettings>,
    topic: String,
    start_from: StartFrom,
    allow_compacted: bool,
    /// The id of the topic that was found not to be compacted.
    checked: Option<String>,
    clients: Option<Clients>,
    cursors: BTreeMap<usize, Box<dyn Cursor>>,
    turn: usize,
}

pub fn configure(
    settings: &KafkaSettings,
    registry: Option<&RegistrySettings>,
    given: &mut Given,
) -> Option<Box<dyn Input>> {
    let start_from = given.optional("start_from", str::parse).unwrap_or_default();
    let allow_compacted = given.optional("allow_compacted", brackish_schemas::sql::flag).unwrap_or(false);
    let settings = settings.clone();
    let registry = registry.cloned();
    let topic = given.required("topic", given::topic)?;
    Some(Box::new(Mirror {
        settings,
        registry,
        topic,
        start_from,
        allow_compacted,
        checked: None,
        clients: Default::default(),
        cursors: Default::default(),
        turn: Default::default(),
    }))
}

#[async_trait]
impl Input for Mirror {
    fn subject(&self) -> String {
        format!("kafka {}", self.topic)
    }

    fn period(&self) -> Duration {
        IDLE
    }

    async fn poll(&mut self, connector: &Connector, state: Option<&[u8]>) -> Result<Polled> {
        let mut clients = match self.clients.take() {
            Some(clients) => clients,
            None => {
                let registry = self.registry.as_ref().map(Registry::new).transpose()?;
                Clients {
                    log: KafkaLog::new(&self.settings)?,
                    copier: Copier::new(registry, connector.stream()?.envelope),
                }
            }
        };
        let polled = self.read(&mut clients, connector, state).await;
        self.clients = Some(clients);
        polled
    }
}

impl Mirror {
    async fn describe(&mut self, log: &KafkaLog) -> Result<Topic> {
        let Some(topic) = log.describe(&self.topic).await? else { bail!(NotFound, "it has no topic `{}`", self.topic) };
        if !self.allow_compacted && self.checked.as_ref() != Some(&topic.id) {
            ensure!(
                !log.is_compacted(&topic).await?,
                Invalid,
                "`{}` is compacted, so a record that is replaced before it is read is never seen. To accept that, give the \
                 source `allow_compacted = true`",
                self.topic
            );
            self.checked = Some(topic.id.clone());
        }
        Ok(topic)
    }

    /// Where a poll starts: at the cursor, unless that is of another topic, or the user has accepted a loss since.
    async fn start(
        &mut self,
        log: &KafkaLog,
        topic: &Topic,
        accepted_losses: u64,
        cursor: Option<&[u8]>,
    ) -> Result<Start> {
        let (mut position, mut landmarks) =
            unpack(cursor).context("its cursor cannot be read").or_code(Code::Damaged)?;
        if position.topic_id != topic.id {
            let from = if position.topic_id.is_empty() { self.start_from } else { StartFrom::Earliest };
            let offsets = log.starts(topic, from).await?;
            position = TopicPosition { topic_id: topic.id.clone(), offsets, losses: accepted_losses };
            self.cursors.clear();
            landmarks.clear();
        }
        position.offsets.resize(position.offsets.len().max(topic.ends.len()), Offset(0));
        let accepts_loss = position.losses != accepted_losses;
        position.losses = accepted_losses;
        if accepts_loss {
            let starts = log.starts(topic, StartFrom::Earliest).await?;
            position.offsets.iter_mut().zip(starts).for_each(|(offset, start)| *offset = start.max(*offset));
        }
        Ok(Start { position, landmarks, accepts_loss })
    }

    async fn read(&mut self, clients: &mut Clients, connector: &Connector, cursor: Option<&[u8]>) -> Result<Polled> {
        let Clients { log, copier } = clients;
        let topic = self.describe(log).await?;
        let Start { position: mut state, mut landmarks, accepts_loss } =
            self.start(log, &topic, connector.control.accepted_losses, cursor).await?;
        let mut records = Vec::new();
        let mut bytes = 0;
        self.turn += 1;
        for index in (0..topic.ends.len()).map(|index| (index + self.turn) % topic.ends.len()) {
            let has_shrunk = topic.written[index] < state.offsets[index];
            let has_news = state.offsets[index] < topic.ends[index] && bytes < POLL_BYTES;
            // An acceptance is used up by this poll, so it must reach every partition.
            if !(has_shrunk || has_news || accepts_loss && state.offsets[index] <= topic.ends[index]) {
                continue;
            }
            // One that is open notices by itself, and one that has failed is not kept.
            let open = self.cursors.remove(&index);
            let is_checked = open.is_some();
            let mut cursor = open.unwrap_or_else(|| log.cursor(&topic, Partition { epoch: 0, index: index as i32 }));
            let has_diverged = match landmarks.get(&index).filter(|_| !has_shrunk && !is_checked) {
                Some(last) => !last.is_in(&mut *cursor, state.offsets[index], log.is_compacted(&topic)).await?,
                None => has_shrunk,
            };
            if has_diverged {
                ensure!(
                    accepts_loss,
                    Stopped,
                    "partition {index} of `{}` has lost records that were read, and gives their offsets to others. Run \
                     `brackish resume {} --accept-loss` to go on with those that are stamped later",
                    self.topic,
                    connector.name
                );
                let from = landmarks.remove(&index).map(|last| StartFrom::Time(Time(last.time().0 + 1_000)));
                state.offsets[index] = log.starts(&topic, from.unwrap_or(StartFrom::Latest)).await?[index];
            }
            let range = state.offsets[index]..topic.ends[index];
            if range.is_empty() || bytes >= POLL_BYTES {
                continue;
            }
            let read = cursor.read(range.clone()).await?.with_context(|| {
                format!(
                    "`{}` no longer has partition {index}, offset {}. Run `brackish resume {} --accept-loss` to go on \
                     with what it has",
                    self.topic, range.start, connector.name
                )
            })?;
            self.cursors.insert(index, cursor);
            landmarks.extend(Landmark::last_of(&read).map(|last| (index, last)));
            state.offsets[index] = read.end;
            bytes += read.bytes();
            records.extend(copier.copy(&read).await?);
        }
        let pause = if state.offsets.iter().zip(&topic.ends).all(|(offset, end)| offset >= end) {
            IDLE
        } else {
            Duration::ZERO
        };
        Ok(Polled { records, state: pack(&(state, landmarks))?, pause, warning: None })
    }
}
