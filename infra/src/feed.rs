//! A stream's records, wherever they are now. This is the one reader: it takes from the archive whatever the log no
//! longer has, and it stops if the log is not the one that the archive came from.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use brackish_schemas::{Offset, Offsets, Partition, Records, Stream, Time};
use parking_lot::Mutex;

use crate::archive::{Archive, Contents};
use crate::catalog::{Catalog, Epoch};
use crate::log::{Batch, Log, Topic};
use crate::storage::Damaged;
use crate::{BATCH_ROWS, now};

/// How far a stream's log reached at one moment.
#[derive(Clone, Debug, Default)]
pub struct Ends {
    pub offsets: Offsets,
    /// Those of the present epoch, with any that are empty, and those of earlier epochs that have records.
    pub partitions: Vec<Partition>,
    /// Every record that was in the log at this time is before `offsets`.
    pub at: Time,
}

/// The log's topic, once it is known to be the stream's.
struct Binding {
    epoch: i32,
    topic_id: String,
    /// The archive's position when that was checked. For earlier epochs it is final.
    archived: Offsets,
}

pub struct Feed {
    pub stream: String,
    pub archive: Archive,
    topic: String,
    log: Arc<Log>,
    catalog: Arc<Catalog>,
    binding: Mutex<Option<Arc<Binding>>>,
}

impl Feed {
    pub(crate) fn new(stream: &Stream, archive: Archive, log: Arc<Log>, catalog: Arc<Catalog>) -> Self {
        Self {
            stream: stream.name.clone(),
            topic: stream.topic.clone(),
            archive,
            log,
            catalog,
            binding: Mutex::default(),
        }
    }

    /// Makes the stream's topic, or adds partitions to it.
    pub async fn prepare(&self, partitions: u32) -> Result<()> {
        let epoch = self.catalog.epoch(&self.stream).await?;
        let topic = self.log.describe(&self.topic).await?;
        // A topic that has vanished is not made again behind the user's back.
        if topic.as_ref().map_or(epoch.is_none(), |topic| topic.partitions.len() < partitions as usize) {
            self.log.ensure(&self.topic, partitions).await?;
        }
        if epoch.is_none() {
            self.begin_epoch(1).await?;
        }
        Ok(())
    }

    /// Goes on with whatever log is there now, as a new epoch. Returns its number, or `None` if the log is the same.
    pub async fn accept_new_log(&self, partitions: u32) -> Result<Option<i32>> {
        self.log.ensure(&self.topic, partitions).await?;
        let (number, epoch) = self.catalog.epoch(&self.stream).await?.context("the stream was never applied")?;
        if self.log.describe(&self.topic).await?.is_some_and(|topic| topic.id == epoch.topic_id) {
            return self.ends().await.map(|_| None);
        }
        self.begin_epoch(number + 1).await?;
        Ok(Some(number + 1))
    }

    async fn begin_epoch(&self, number: i32) -> Result<()> {
        let topic = self.log.describe(&self.topic).await?.context("the topic vanished")?;
        self.catalog.add_epoch(&self.stream, number, &Epoch { topic: self.topic.clone(), topic_id: topic.id }).await
    }

    async fn bound(&self) -> Result<(Arc<Binding>, Topic)> {
        let known = self.binding.lock().clone();
        if let Some(binding) = known
            && let Some(topic) = self.log.describe(&self.topic).await?.filter(|topic| topic.id == binding.topic_id)
        {
            return Ok((binding, topic));
        }
        let stream = &self.stream;
        let epoch = self.catalog.epoch(stream).await?;
        let (epoch, Epoch { topic_id, .. }) =
            epoch.with_context(|| format!("`{stream}` has no log yet; run `brackish apply`"))?;
        // In this order, since the archive only follows the log.
        let archived = self.archive.contents().await?.position.clone();
        let Some(topic) = self.log.describe(&self.topic).await?.filter(|topic| topic.id == topic_id) else {
            bail!(
                "the log of `{stream}` is gone, or is another one than before. Put the old log back, or run \
                 `brackish resume {stream} --accept-new-log` to go on with the archived records and a new log"
            );
        };
        for (partition, end) in archived.iter().filter(|(partition, _)| partition.epoch >= epoch) {
            let reach = topic.partitions.get(partition.index as usize).filter(|_| partition.epoch == epoch);
            ensure!(
                reach.is_some_and(|range| range.end >= end),
                "the log of `{stream}` ends before its archive does ({partition}, offset {end}), so it is an old copy. \
                 Put the newest log back, or move log.sqlite away and run `brackish resume {stream} --accept-new-log`"
            );
        }
        let binding = Arc::new(Binding { epoch, topic_id, archived });
        *self.binding.lock() = Some(Arc::clone(&binding));
        Ok((binding, topic))
    }

    async fn binding(&self) -> Result<Arc<Binding>> {
        let known = self.binding.lock().clone();
        match known {
            Some(binding) => Ok(binding),
            None => Ok(self.bound().await?.0),
        }
    }

    pub async fn ends(&self) -> Result<Ends> {
        let at = now();
        let (binding, topic) = self.bound().await?;
        let earlier = binding.archived.iter().filter(|(partition, _)| partition.epoch < binding.epoch);
        let present =
            (0..).zip(&topic.partitions).map(|(index, range)| (Partition { epoch: binding.epoch, index }, range.end));
        let ends: Vec<_> = earlier.chain(present).collect();
        Ok(Ends {
            partitions: ends.iter().map(|(partition, _)| *partition).collect(),
            offsets: ends.into_iter().collect(),
            at,
        })
    }

    /// How many partitions a producer may write to.
    pub async fn width(&self) -> Result<usize> {
        Ok(self.bound().await?.1.partitions.len())
    }

    pub(crate) async fn append(
        &self,
        batches: impl Iterator<Item = Result<Batch>> + Send + 'static,
    ) -> Result<Offsets> {
        let binding = self.binding().await?;
        let ends = self.log.append(&binding.topic_id, batches).await?;
        Ok(ends.into_iter().map(|(index, end)| (Partition { epoch: binding.epoch, index }, end)).collect())
    }

    /// Whether the log has dropped records that `archived` lacks, which means that the archive has lost them.
    pub async fn has_trimmed_past(&self, archived: &Offsets) -> Result<bool> {
        let (binding, topic) = self.bound().await?;
        Ok((0..)
            .zip(&topic.partitions)
            .any(|(index, range)| range.start > archived.get(Partition { epoch: binding.epoch, index })))
    }

    /// Drops from the log what the archive has.
    pub async fn trim(&self, archived: &Contents) -> Result<()> {
        let (binding, topic) = self.bound().await?;
        let ends = (0..).zip(&topic.partitions).filter_map(|(index, range)| {
            let end = archived.position.get(Partition { epoch: binding.epoch, index });
            (end > range.start).then_some((index, end))
        });
        let ends: Vec<_> = ends.collect();
        if ends.is_empty() { Ok(()) } else { self.log.trim(&binding.topic_id, ends).await }
    }

    pub fn reader(self: &Arc<Self>, partition: Partition, from: Offset) -> PartitionReader {
        PartitionReader { feed: Arc::clone(self), partition, next: from, use_log: true, contents: None, loaded: None }
    }

    /// A reader that needs no log.
    pub fn archive_reader(self: &Arc<Self>, partition: Partition, from: Offset) -> PartitionReader {
        PartitionReader { use_log: false, ..self.reader(partition, from) }
    }
}

pub struct PartitionReader {
    feed: Arc<Feed>,
    partition: Partition,
    next: Offset,
    use_log: bool,
    contents: Option<Arc<Contents>>,
    /// The archive's range that `next` is in.
    loaded: Option<Records>,
}

impl PartitionReader {
    pub fn position(&self) -> Offset {
        self.next
    }

    pub fn seek(&mut self, offset: Offset) {
        self.next = offset;
    }

    /// The next records, or `None` at `until`, which must be no further than the stream's end.
    pub async fn next(&mut self, until: Offset) -> Result<Option<Records>> {
        if self.next >= until {
            return Ok(None);
        }
        let loaded = self.loaded.take().filter(|loaded| (loaded.start..loaded.end).contains(&self.next));
        let found = match loaded {
            Some(loaded) => loaded,
            None => self.fetch(until).await?,
        };
        let records = found.range(self.next, until.min(Offset(self.next.0 + 2 * BATCH_ROWS as i64)));
        self.next = records.end;
        self.loaded = Some(found).filter(|found| found.end > self.next);
        Ok(Some(records))
    }

    async fn fetch(&mut self, until: Offset) -> Result<Records> {
        let (feed, partition, next) = (&self.feed, self.partition, self.next);
        if self.use_log {
            let binding = feed.binding().await?;
            if binding.epoch == partition.epoch
                && let Some(records) = feed.log.read(&binding.topic_id, partition, next..until).await?
            {
                return Ok(records);
            }
        }
        if let Some(contents) = &self.contents {
            // Since these contents were read, the archive may have grown or been compacted.
            match feed.archive.read(contents, partition, next).await {
                Ok(Some(records)) => return Ok(records),
                Err(error) if !error.is::<Damaged>() => return Err(error),
                _ => {}
            }
        }
        let contents = self.contents.insert(feed.archive.contents().await?);
        feed.archive.read(contents, partition, next).await?.with_context(|| {
            format!(
                "the records of `{0}` from {partition}, offset {next} are in neither the log nor the archive; restore \
                 archive/{0} from a backup",
                feed.stream
            )
        })
    }
}
