//! A stream's records, wherever they are now. Reading stops if the log is not the one that the archive came from.

mod continuity;
mod control;
mod erasing;
mod events;
mod reader;
mod visibility;
mod writers;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_error::{Code, Context, Error, OrCode, Result, bail, ensure, err};
use brackish_runtime::{SingleFlight, TtlCache, clock, cores, now};
use brackish_schemas::{Offset, Offsets, Partition, StartFrom, Stream, Time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, watch};

pub use events::EventReader;
pub use reader::PartitionReader;

use crate::archive::{Archive, Contents};
use crate::catalog::{Catalog, Skip, StreamState};
use crate::log::{Appended, Claim, Log, Share, Topic};
use crate::registry::Registry;
use crate::seals::Seals;
use crate::storage::Storage;
use visibility::Visibility;

/// A transaction on a stream's own topic that is open for this long is taken to hang.
const HANGING_AFTER: Duration = Duration::from_secs(60);
const COMMIT_WAIT: Duration = Duration::from_secs(2);

/// How far a stream's log could be read at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ends {
    pub offsets: Offsets,
    /// Those of the present epoch, with any that are empty, and those of earlier epochs that have records.
    pub partitions: Vec<Partition>,
    /// Every record that was in the log at this time is before `offsets`.
    pub at: Time,
}

/// The stores that all feeds of a project use.
pub(crate) struct Shared {
    pub storage: Storage,
    pub catalog: Arc<Catalog>,
    pub log: Arc<dyn Log>,
    pub registry: Option<Registry>,
    /// Changes when this process appends. Appends by others are found by asking.
    pub appended: watch::Sender<()>,
}

/// The log's topic, once it is known to be the stream's.
struct Binding {
    epoch: i32,
    topic: Topic,
    /// The archive's position when that was checked.
    archived: Offsets,
}

impl Binding {
    fn offsets(&self, of_topic: &[Offset]) -> Vec<(Partition, Offset)> {
        (0..).zip(of_topic).map(|(index, offset)| (Partition { epoch: self.epoch, index }, *offset)).collect()
    }
}

/// By role and epoch.
type Shares = HashMap<(&'static str, i32), Arc<dyn Share>>;

pub struct Feed {
    pub stream: String,
    pub archive: Archive,
    pub seals: Seals,
    shared: Arc<Shared>,
    state: TtlCache<Arc<StreamState>>,
    binding: Mutex<Option<Arc<Binding>>>,
    described: SingleFlight<Option<Topic>>,
    visibility: Mutex<Visibility>,
    shares: Mutex<Shares>,
    writers: writers::WriterCache,
    landmarks: continuity::Landmarks,
    definitions: erasing::Definitions,
    partition_count: TtlCache<usize>,
    hanging: TtlCache<Option<(i32, Offset)>>,
    /// How many of its partitions may each hold a batch, or wait for one.
    pub decoding: Semaphore,
}

impl Feed {
    pub(crate) fn new(stream: &Stream, shared: &Arc<Shared>) -> Result<Self> {
        let archive = Archive::new(&shared.storage, &stream.name)?;
        Ok(Self {
            stream: stream.name.clone(),
            archive,
            seals: Seals::new(&shared.storage, &stream.name),
            definitions: Default::default(),
            shared: Arc::clone(shared),
            state: Default::default(),
            binding: Default::default(),
            described: Default::default(),
            visibility: Default::default(),
            shares: Default::default(),
            writers: Default::default(),
            landmarks: Default::default(),
            partition_count: TtlCache::default(),
            hanging: TtlCache::default(),
            decoding: Semaphore::new(2 * cores()),
        })
    }

    async fn load_state(&self) -> Result<(u64, Arc<StreamState>)> {
        let stored = self.shared.catalog.stream_state(&self.stream).await?;
        let (number, state) = stored
            .with_context(|| format!("`{}` has no log yet; run `brackish apply`", self.stream))
            .or_code(Code::Transient)?;
        let state = Arc::new(state);
        self.state.set(Arc::clone(&state));
        Ok((number, state))
    }

    pub async fn state(&self) -> Result<Arc<StreamState>> {
        self.state.get(async { Ok(self.load_state().await?.1) }).await
    }

    pub async fn state_number(&self) -> Result<u64> {
        Ok(self.load_state().await?.0)
    }

    /// Also returns the topic as it is now.
    async fn bound(&self) -> Result<(Arc<Binding>, Topic)> {
        let state = self.state().await?;
        let known = self.binding.lock().clone();
        if let Some(binding) = known.filter(|binding| binding.epoch == state.epoch && !state.has_diverged)
            && let Some(topic) = self.described.ask(self.shared.log.describe(&state.topic)).await?
            && topic.id == binding.topic.id
            && self.check_reach(&binding, &topic, &binding.archived).is_ok()
        {
            return Ok((binding, topic));
        }
        // Were the log asked first, the archive could pass that reading, and the log would look like an old copy.
        let state = self.load_state().await?.1;
        let archived = self.archive.contents().await?.position.clone();
        let topic = self.shared.log.describe(&state.topic).await?;
        let Some(topic) = topic.filter(|topic| Some(&topic.id) == state.topic_id.as_ref()) else {
            bail!(self.needs_new_epoch("is gone, or is another one than before"));
        };
        if state.has_diverged {
            bail!(self.diverged());
        }
        let binding = Arc::new(Binding { epoch: state.epoch, topic: topic.clone(), archived });
        self.check_reach(&binding, &topic, &binding.archived)?;
        *self.binding.lock() = Some(Arc::clone(&binding));
        Ok((binding, topic))
    }

    fn check_reach(&self, binding: &Binding, topic: &Topic, archived: &Offsets) -> Result<()> {
        let written: Offsets = binding.offsets(&topic.written).into_iter().collect();
        let mut present = archived.iter().filter(|(partition, _)| partition.epoch >= binding.epoch);
        match present.find(|(partition, end)| written.get(*partition) < *end) {
            Some((partition, end)) => Err(self.needs_new_epoch(&format!(
                "ends before its archive does ({partition}, offset {end}), so it is an old copy"
            ))),
            None => Ok(()),
        }
    }

    fn needs_new_epoch(&self, problem: &str) -> Error {
        err!(
            Stopped,
            "the log of `{0}` {problem}. Put the right log back, or run `brackish resume {0} --accept-new-log` to go on \
             with the archived records and this log",
            self.stream
        )
    }

    fn diverged(&self) -> Error {
        err!(
            Stopped,
            "the log of `{0}` has lost records that were archived, and has others at their offsets. Run `brackish resume \
             {0} --accept-new-log` to go on with both",
            self.stream
        )
    }

    async fn binding(&self) -> Result<Arc<Binding>> {
        let state = self.state().await?;
        let known = self.binding.lock().clone();
        match known.filter(|binding| binding.epoch == state.epoch && !state.has_diverged) {
            Some(binding) => Ok(binding),
            None => Ok(self.bound().await?.0),
        }
    }

    /// While the stream is paused, its ends stay where they were.
    pub async fn ends(&self) -> Result<Ends> {
        if let Some(ends) = &self.state().await?.paused {
            return Ok(Ends { at: clock::if_past(ends.at), ..ends.clone() });
        }
        let asked = now();
        let (binding, topic) = self.bound().await?;
        let earlier = binding.archived.iter().filter(|(partition, _)| partition.epoch < binding.epoch);
        let ends: Vec<_> = earlier.chain(binding.offsets(&topic.ends)).collect();
        let partitions = ends.iter().map(|(partition, _)| *partition).collect();
        let offsets = Offsets::from_iter(ends);

        let at = self.visibility.lock().observe(&offsets, binding.offsets(&topic.written).into_iter().collect(), asked);
        Ok(Ends { offsets, partitions, at: clock::if_past(at) })
    }

    /// How far the records reach now. They end with the archive if the log is not the stream's.
    pub async fn reach(&self) -> Result<Offsets> {
        let mut reach = self.archive.contents().await?.position.clone();
        match self.ends().await {
            Err(error) if error.is(Code::Stopped) => {}
            ends => reach.advance_all(&ends?.offsets),
        }
        Ok(reach)
    }

    /// Ends that cover every record that was in the log at `time`, once the transactions that were open then are over.
    pub async fn ends_covering(&self, time: Time, patience: Duration) -> Result<Ends> {
        let stream = &self.stream;
        let started = Instant::now();
        loop {
            // The clock may have been set back since the caller read it.
            let time = time.min(now());
            let ends = self.ends().await?;
            if ends.at >= time {
                return Ok(ends);
            } else if self.state().await?.paused.is_some() {
                bail!(
                    Stopped,
                    "`{stream}` has been paused since {}; use the read level `live`, or run `brackish resume {stream}`",
                    ends.at
                );
            } else if started.elapsed() > patience {
                bail!(
                    Transient,
                    "a transaction on `{stream}` is still open after {patience:?}, and hides the records behind it"
                );
            }
            tokio::time::sleep(brackish_runtime::POLL).await;
        }
    }

    /// Gives writes that were just acknowledged the time to become readable, which they are once their transactions' ends
    /// have reached every partition. A log in trouble is reported by whoever reads it next.
    pub async fn wait_for_commits(&self) {
        self.ends_covering(now(), COMMIT_WAIT).await.ok();
    }

    /// The topic, if Brackish may write to it.
    pub async fn writable(&self, stream: &Stream) -> Result<Option<Topic>> {
        let topic = self.bound().await?.1;
        let is_ours = self.state().await?.is_ours;
        if is_ours {
            self.check_transactions_of(&topic).await?;
        }
        Ok(stream.writable.unwrap_or(is_ours).then_some(topic))
    }

    /// Fails if a transaction hangs on the stream's own topic. Others' producers may keep theirs open for longer.
    pub async fn check_transactions(&self) -> Result<()> {
        if self.state().await?.is_ours { self.check_transactions_of(&self.bound().await?.1).await } else { Ok(()) }
    }

    async fn check_transactions_of(&self, topic: &Topic) -> Result<()> {
        if topic.ends == topic.written {
            return Ok(());
        }
        let since = Time(now().0 - HANGING_AFTER.as_micros() as i64);
        match self.hanging.get(self.shared.log.open_since(topic, since)).await? {
            Some((partition, offset)) if topic.ends.get(partition as usize) == Some(&offset) => bail!(
                Transient,
                "a transaction on `{0}` has been open for over {HANGING_AFTER:?} and hides the records behind it, so \
                 writes are refused until it ends. If a broker crashed and no large write is under way, run \
                 `kafka-transactions.sh abort --topic {0} --partition {partition} --start-offset {offset}`, which \
                 drops no acknowledged record",
                topic.name
            ),
            _ => Ok(()),
        }
    }

    /// Makes the caller the only one that writes for a source.
    pub async fn claim(&self, source: &str) -> Result<Box<dyn Claim>> {
        let name = format!("source-{source}-{}", self.state().await?.id);
        self.shared.log.claim(&self.bound().await?.1, &name).await
    }

    pub fn log(&self) -> &dyn Log {
        &*self.shared.log
    }

    pub fn registry(&self) -> Option<&Registry> {
        self.shared.registry.as_ref()
    }

    /// Tells this process's readers of an append, and returns its position.
    pub async fn announce(&self, append: impl Future<Output = Result<Appended>>) -> Result<Offsets> {
        let epoch = self.binding().await?.epoch;
        let ends = append.await?;
        self.shared.appended.send_replace(());
        Ok(ends.into_iter().map(|(index, end)| (Partition { epoch, index }, end)).collect())
    }

    /// The ranges that the log has dropped, that the archive lacks, and whose loss the user has not accepted.
    async fn lost(&self) -> Result<Vec<Skip>> {
        let (binding, topic) = self.bound().await?;
        // Were the archive read first, it could grow and the log be trimmed behind it in between, and those records
        // would look lost.
        let starts = binding.offsets(&self.shared.log.starts(&topic, StartFrom::Earliest).await?);
        let archived = self.archive.contents().await?;
        let state = self.load_state().await?.1;
        let lost = starts.into_iter().map(|(partition, end)| {
            let mut start = archived.position.get(partition);
            while let Some(skip) = state.skip_at(partition, start) {
                start = skip.end;
            }
            Skip { partition, start, end }
        });
        Ok(lost.filter(|lost| lost.start < lost.end).collect())
    }

    /// Fails with the code `Stopped` if records were dropped before they were archived.
    pub async fn check_loss(&self) -> Result<()> {
        let describe = |lost: &Skip| format!("{}, offsets {} to {}", lost.partition, lost.start, lost.end.0 - 1);
        let stream = &self.stream;
        let lost = self.lost().await?.iter().map(describe).collect::<Vec<_>>().join("; ");
        let remedy = if self.shared.log.is_embedded() {
            format!("Restore archive/{stream} from a backup, or try `brackish repair`, or run")
        } else {
            "Run".into()
        };
        ensure!(
            lost.is_empty(),
            Stopped,
            "records of `{stream}` are in neither the log nor the archive: {lost}. {remedy} `brackish resume {stream} --accept-loss` to go on without them"
        );
        Ok(())
    }

    /// Fails with the code `Stopped` unless the log is still the stream's, and reaches as far as `archived`.
    pub async fn check_log(&self, archived: &Contents) -> Result<()> {
        let (binding, topic) = self.bound().await?;
        self.check_reach(&binding, &topic, &archived.position)
    }

    pub fn is_embedded(&self) -> bool {
        self.shared.log.is_embedded()
    }

    pub async fn is_compacted(&self) -> Result<bool> {
        self.shared.log.is_compacted(&self.binding().await?.topic).await
    }

    /// Lets the stream's own topic drop what the archive has.
    pub async fn trim(&self, archived: &Contents) -> Result<()> {
        let state = self.state().await?;
        if !state.is_ours || state.paused.is_some() {
            return Ok(());
        }
        let (binding, topic) = self.bound().await?;
        let starts = binding.offsets(&self.shared.log.starts(&topic, StartFrom::Earliest).await?);
        let behind = starts.into_iter().filter(|(partition, start)| archived.position.get(*partition) > *start);
        let ends: Vec<_> = behind.map(|(partition, _)| (partition.index, archived.position.get(partition))).collect();
        if ends.is_empty() { Ok(()) } else { self.shared.log.trim(&topic, ends).await }
    }

    /// Makes the stream's own topic drop the archived records before some offsets now, however recent they are.
    pub async fn purge_log(&self, before: &Offsets) -> Result<()> {
        if !self.state().await?.is_ours {
            return Ok(());
        }
        let archived = self.archive.contents().await?;
        let (binding, topic) = self.bound().await?;
        let present = before.iter().filter(|(partition, _)| partition.epoch == binding.epoch);
        let ends = present.map(|(partition, end)| (partition.index, end.min(archived.position.get(partition))));
        self.shared.log.purge(&topic, ends.collect()).await
    }

    /// Whether the log still has any record before these offsets.
    pub async fn log_has_any_before(&self, offsets: &Offsets) -> Result<bool> {
        let (binding, topic) = self.bound().await?;
        let starts = binding.offsets(&self.shared.log.starts(&topic, StartFrom::Earliest).await?);
        Ok(starts.into_iter().any(|(partition, start)| start < offsets.get(partition)))
    }

    /// This process's part of the stream, among the processes that run `role`. The first call joins them.
    pub async fn share(&self, role: &'static str) -> Result<Portion> {
        let state = self.state().await?;
        let mut shares = self.shares.lock();
        let key = (role, state.epoch);
        if !shares.contains_key(&key) {
            // A member that joined while the topic was gone may never hear that it was made again.
            shares.retain(|(other, _), _| *other != role);
            shares.insert(key, self.shared.log.share(&format!("{role}-{}-{}", self.stream, state.id), &state.topic)?);
        }
        Ok(Portion { epoch: state.epoch, partitions: shares[&key].partitions()? })
    }

    /// 0 if there is no topic. While the log does not answer, what it last said.
    pub async fn partition_count(&self) -> Result<usize> {
        let describe = async {
            let topic = self.shared.log.describe(&self.state().await?.topic).await?;
            Ok(topic.map_or(0, |topic| topic.ends.len()))
        };
        self.partition_count.get(describe).await
    }
}

/// Some partitions of the present epoch, or all. Earlier epochs are in every portion.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Portion {
    epoch: i32,
    partitions: Option<BTreeSet<i32>>,
}

impl Portion {
    pub fn has(&self, partition: Partition) -> bool {
        partition.epoch != self.epoch || self.partitions.as_ref().is_none_or(|ours| ours.contains(&partition.index))
    }

    /// True in exactly one of the processes, so that one is chosen for work on the whole stream.
    pub fn leads(&self) -> bool {
        self.has_index(0)
    }

    /// Of a partition of the present epoch.
    pub fn has_index(&self, index: i32) -> bool {
        self.has(Partition { epoch: self.epoch, index })
    }
}
