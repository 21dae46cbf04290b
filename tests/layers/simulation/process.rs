//! One simulated process: what it can do, and how it checks the four promises.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::StringArray;
use brackish_batch::archiver;
use brackish_batch::expiry::{Pace, expire};
use brackish_batch::recompute::{Mode, recompute};
use brackish_batch::vacuum::{Grace, vacuum};
use brackish_compute::Counts;
use brackish_error::{Context, Result};
use brackish_node::{Capacity, Node};
use brackish_operations::apply::Proposal;
use brackish_operations::erase::erase;
use brackish_operations::status::Reporter;
use brackish_schemas::{Encoding, Offset, Offsets, Partition, SourceFile, Time};
use brackish_serving::{Ask, Level, Serving};
use brackish_speed::Worker;
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::generations::{Generation, StreamEntry};
use brackish_stores::links::EmbeddedLinks;
use brackish_stores::log::{Batch, Batches, EmbeddedLog, batch};
use brackish_stores::storage::Storage;
use brackish_stores::{Feed, Portion, SCRATCH, Stores, StoresConfig};
use futures::TryStreamExt;
use object_store::memory::InMemory;
use tempfile::TempDir;

use super::faults::{Faults, Faulty};
use super::truth::{Forgotten, Record, Totals, Truth, Variant};
use crate::world::cells;

#[derive(Clone, Debug)]
pub enum Action {
    /// The records for each partition.
    Write(Vec<Vec<String>>),
    /// Up to this percentage of the partition's end. A `stale` worker stays on the generation that it had.
    Link {
        partition: i32,
        percent: i64,
        stale: bool,
    },
    ForgetLinks,
    Archive,
    Recompute(Mode),
    Vacuum,
    Apply(Variant),
    Rollback,
    Query(Level),
    /// This percentage of the records is past the retention.
    Expire(usize),
    /// With no subject, it finishes what is pending.
    Erase(Option<&'static str>),
}

const GRACE: Grace =
    Grace { generations: 1, for_queries: Duration::ZERO, for_tables: Duration::ZERO, stray_age: Duration::ZERO };
const RETENTION_MICROS: i64 = 3_600_000_000;

/// What outlives the processes.
pub struct Site {
    pub folder: TempDir,
    pub files: Arc<InMemory>,
    pub truth: Arc<Truth>,
    has_new_log: bool,
}

impl Site {
    pub fn new(truth: Arc<Truth>) -> Self {
        // In memory where that can be had, since syncing is not what is tested here.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        Self { folder, files: Arc::default(), has_new_log: !truth.records().is_empty(), truth }
    }

    /// As one process sees them.
    pub fn node(&self, faults: &Arc<Faults>) -> Arc<Node> {
        let data = self.folder.path();
        std::fs::create_dir_all(data.join(SCRATCH)).unwrap();
        let log = (EmbeddedLog::new(data.join("log.sqlite")), Arc::clone(&self.truth));
        let stores = Stores::assemble(
            &StoresConfig { data: data.into(), ..StoresConfig::default() },
            Storage::near(Arc::new(Faulty(Arc::clone(faults), Arc::clone(&self.files))), "the simulation"),
            Arc::new(Faulty(Arc::clone(faults), log)),
            Box::new(Faulty(Arc::clone(faults), EmbeddedLinks::new(data.join("links.sqlite")))),
        );
        Node::new(stores.unwrap(), 1 << 30, Capacity::default()).unwrap()
    }
}

pub struct Process {
    pub faults: Arc<Faults>,
    pub node: Arc<Node>,
    truth: Arc<Truth>,
    /// The log is not the one that took the records, so it lacks those that were never archived.
    has_new_log: bool,
    serving: Arc<Serving>,
    workers: Mutex<HashMap<i32, (Arc<Generation>, Worker)>>,
    served: Mutex<Offsets>,
}

impl Process {
    pub fn start(site: &Site) -> Arc<Self> {
        let faults = Arc::new(Faults::default());
        let node = site.node(&faults);
        let truth = Arc::clone(&site.truth);
        Arc::new(Self {
            faults,
            serving: Serving::new(&node),
            node,
            truth,
            has_new_log: site.has_new_log,
            workers: Default::default(),
            served: Default::default(),
        })
    }

    async fn feed(&self) -> Result<Arc<Feed>> {
        self.node.stores.feed(&self.node.programs.current().await?.streams["s"].definition)
    }

    pub async fn act(self: Arc<Self>, action: Action) -> Result<()> {
        let node = &self.node;
        match action {
            Action::Write(partitions) => {
                let pack = |(partition, records): (i32, Vec<String>)| {
                    let values = batch::encode(records.iter().map(|record| (Encoding::Declared, record.as_bytes())));
                    (!records.is_empty())
                        .then(|| Ok(Batch { partition, count: records.len(), values, ..Batch::default() }))
                };
                let batches = Batches { bytes: 0, batches: Box::new((0..).zip(partitions).filter_map(pack)) };
                let ends =
                    node.stores.log.append(&node.stores.log.describe("s").await?.context("no topic")?, batches).await?;
                let ends: Offsets = ends.into_iter().map(|(index, end)| (Partition { epoch: 1, index }, end)).collect();
                assert!(self.truth.end().covers(&ends), "a write was acknowledged at {ends:?}, which the log lacks");
            }
            Action::Link { partition: index, percent, stale } => {
                let partition = Partition { epoch: 1, index };
                let known = self.workers.lock().unwrap().remove(&index);
                let latest = node.latest_generation().await?.context("no generation")?;
                let known = known.filter(|(generation, _)| stale || generation.manifest.id == latest.manifest.id);
                let (generation, mut worker) = known.unwrap_or_else(|| {
                    let worker = Worker::new(&node.stores, &latest, "s", partition);
                    (Arc::clone(&latest), if percent % 2 == 0 { worker.sharing() } else { worker })
                });
                let end = self.feed().await?.ends().await?.offsets.get(partition).0;
                let linked = worker.advance(Offset(end.min(end * percent / 100))).await.and(worker.audit().await);
                let is_stale = generation.manifest.id != latest.manifest.id;
                self.workers.lock().unwrap().insert(index, (generation, worker));
                // Clean-up may have taken a stale worker's files.
                linked.or_else(|error| if is_stale { Ok(()) } else { Err(error) })?;
            }
            Action::ForgetLinks => {
                for key in node.stores.links.store.chains().await?.iter().filter(|key| key.partition.index == 0) {
                    node.stores.links.store.drop_chain(key).await?;
                }
            }
            Action::Archive => {
                let feed = self.feed().await?;
                archiver::archive(&feed).await?;
                archiver::compact(&feed, &Portion::default()).await?;
            }
            Action::Recompute(mode) => drop(recompute(node, mode).await?),
            Action::Vacuum => _ = vacuum(node, GRACE, false).await?,
            Action::Expire(percent) => {
                let records = self.truth.records();
                let cutoff = records[..records.len() * percent / 100].last().map_or(0, |last| last.taken.0 + 1);
                expire(node, Pace::Now, Time(cutoff + RETENTION_MICROS)).await?;
                vacuum(node, GRACE, false).await?;
            }
            Action::Erase(subject) => {
                erase(node, GRACE, &Vec::from_iter(subject.map(String::from)), "simulation".into()).await?;
            }
            Action::Apply(variant) => {
                let files = vec![SourceFile { path: variant.0.to_string(), text: variant.sql() }];
                Proposal::new(node, files, &node.stores.scratch).await?.apply(node, "simulation".into(), false).await?;
            }
            Action::Rollback => {
                let proposal = Proposal::restoring(node, Some(RevisionNumber(1))).await?;
                proposal.apply(node, "simulation".into(), false).await?;
            }
            Action::Query(level) => drop(self.check_answer(level).await?),
        }
        Ok(())
    }

    async fn variant(&self, generation: &Generation) -> Result<Variant> {
        Ok(Variant(self.node.stores.catalog.revision(generation.manifest.revision).await?.files[0].path.parse()?))
    }

    /// Tells the truth of the erasures that have finished. Returns the subjects of the others, of whom an answer may have any part.
    async fn pending_subjects(&self) -> Result<Vec<String>> {
        let erasures = &self.node.stores.catalog.erasures;
        let listing = erasures.listing.get().await?;
        let known = self.truth.1.lock().unwrap().len();
        let mut pending = Vec::new();
        for entry in &listing.entries[known..] {
            let erasure = erasures.load(entry).await?;
            let subject = if erasure.subjects.among(&StringArray::from(vec!["a"]))?[0] { "a" } else { "b" }.to_owned();
            if entry.number as usize > listing.finished {
                pending.push(subject);
                continue;
            }
            let floor = self.feed().await?.seals.latest().await?.1.floor;
            self.truth.1.lock().unwrap().push(Forgotten { subject, ends: erasure.scopes["s"].ends.clone(), floor });
        }
        Ok(pending)
    }

    /// One answer, and never silently wrong or stale. Returns the position that it reports.
    pub async fn check_answer(&self, level: Level) -> Result<Offsets> {
        let answer = self.serving.answer(Ask::Lookup { view: "totals".into(), keys: Vec::new() }, &level).await?;
        let mut rows = cells(&answer.rows.try_collect::<Vec<_>>().await?);
        let pending = self.pending_subjects().await?;
        rows.retain(|row| !pending.contains(&row[0]));
        let totals: Totals =
            rows.iter().map(|row| (row[0].clone(), (row[1].parse().unwrap(), row[2].parse().unwrap()))).collect();
        let position = answer.position.of("s");
        let StreamEntry { floor, cut, .. } = answer.generation.stream("s")?;
        let mut expected = self.truth.expected(self.variant(&answer.generation).await?, floor, cut, position).0;
        expected.retain(|subject, _| !pending.contains(subject));
        assert_eq!((rows.len(), totals), (expected.len(), expected), "at {level:?}, from {cut:?} to {position:?}");

        assert!(self.truth.end().covers(position), "{position:?} is past the end of the log");
        let is_due = |record: &&Record| !self.has_new_log && (level == Level::Strong || record.taken < answer.as_of);
        for record in self.truth.records().iter().filter(is_due) {
            assert!(record.place.offset < position.get(record.place.partition), "{level:?} lacks {}", record.place);
        }
        if level != Level::Batch {
            let before = std::mem::replace(&mut *self.served.lock().unwrap(), position.clone());
            assert!(position.covers(&before), "an answer went back from {before:?} to {position:?}");
        }
        Ok(position.clone())
    }

    /// Every record is accounted for.
    pub async fn check_ledger(&self) -> Result<()> {
        let status = Reporter::new(&self.node, &self.serving).status().await?;
        let generation = self.node.latest_generation().await?.unwrap();
        let is_settled = self.pending_subjects().await?.is_empty();
        let StreamEntry { floor, cut, .. } = generation.stream("s")?;
        let expected = self.truth.expected(self.variant(&generation).await?, floor, cut, &self.truth.end()).1;
        let stream = &status.streams[0];
        let aside = &status.streams[0].set_aside;
        let counted = [stream.events, aside.bad, aside.duplicate, aside.excluded, stream.erased, stream.expired];
        assert_eq!((stream.records, counted.iter().sum()), (self.truth.records().len() as u64, expected.items()));
        if is_settled {
            let Counts { events, bad, duplicate, excluded, erased, expired, .. } = expected;
            assert_eq!(counted, [events, bad, duplicate, excluded, erased, expired]);
        }
        Ok(())
    }

    /// The archive is the truth: it has each record up to the cut and beyond as it was written, and the log the rest.
    pub async fn check_archive(&self) -> Result<Offsets> {
        let feed = self.feed().await?;
        let generation = self.node.latest_generation().await?.unwrap();
        let contents = feed.archive.contents().await?;
        let archived = contents.position.clone();
        assert!(generation.stream("s")?.floor.covers(&contents.floor), "records have gone that the generation has");
        let pending = self.pending_subjects().await?;
        let forgotten = self.truth.1.lock().unwrap().clone();
        let has = |bytes: &[u8], subject: &str| {
            String::from_utf8_lossy(bytes).replace('\\', "").contains(&format!(r#""k": "{subject}""#))
        };
        let written = self.truth.records();
        assert!(archived.covers(generation.cut("s")?), "the archive ends at {archived:?}, before the cut");
        for (partition, end) in self.truth.end().iter() {
            let mut read = Vec::new();
            let floor = contents.floor.get(partition);
            let split = archived.get(partition);
            let readers = [(feed.archive_reader(partition, floor), split), (feed.reader(partition, split), end)];
            for (mut reader, end) in readers {
                while let Some(records) = reader.next(end).await? {
                    read.extend((0..records.len()).map(|row| (records.place(row), records.values.value(row).to_vec())));
                }
            }
            let written =
                written.iter().filter(|record| record.place.partition == partition && record.place.offset >= floor);
            assert_eq!(read.len(), written.clone().count());
            for ((place, bytes), record) in read.into_iter().zip(written) {
                let erased: Vec<_> =
                    forgotten.iter().filter(|by| place.offset < by.ends.get(partition)).map(|by| &by.subject).collect();
                assert!(erased.iter().all(|subject| !has(&bytes, subject)), "{place} still has a subject");
                let is_touched = erased.into_iter().chain(&pending).any(|subject| has(&record.bytes, subject));
                assert!(place == record.place && (is_touched || bytes == record.bytes), "{place} has changed");
            }
        }
        Ok(archived)
    }
}
