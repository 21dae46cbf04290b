//! The archive: each stream's raw records as a Delta Lake table, by the hour of the log timestamp. Only expiry and
//! erasure take anything out of it, which `removal` does.

mod file;
mod removal;
mod repair;
mod unlisted;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use brackish_error::{Code, Context, Result, bail, ensure, err};
use brackish_runtime::blocking;
use brackish_schemas::{Granularity, Offset, Offsets, Partition, Records, Time, bytes_in_memory};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use xxhash_rust::xxh3::xxh3_64;

pub use file::ArchiveFile;
pub use repair::{Repaired, Witnesses};

use crate::delta::{Change, Commit, DataFile, Shape, Table};
use crate::parquet_file;
use crate::storage::{Listed, Storage};

/// How many bytes one range of offsets should hold. A reader has one such range in memory.
pub const RANGE_BYTES: usize = 16 << 20;

/// The epoch of the records that were loaded past the log.
pub const BACKFILL_EPOCH: i32 = 0;

/// Marks the commit after which no writer that was in flight may commit.
const FENCE: &str = "brackish.fence";
const MAX_REBASES: usize = 50;
const FORMAT_PROPERTY: &str = "brackish.format";
const FORMAT: &str = "1";
/// An archive gets this format when something is first taken out of it.
const FORMAT_WITH_REMOVALS: &str = "2";

const REMEDY: &str = "Restore it from a backup, or run `brackish repair`";

/// The archive at one version. Each partition's ranges follow each other from offset zero, with no hole.
#[derive(Default)]
pub struct Contents {
    version: Option<u64>,
    /// In the order of their ranges.
    pub files: BTreeMap<Partition, Vec<ArchiveFile>>,
    pub position: Offsets,
    /// The records before these offsets have expired. One file with no rows stands for them.
    pub floor: Offsets,
}

impl Contents {
    pub fn paths(&self) -> HashSet<&str> {
        self.files.values().flatten().map(|file| file.file.path.as_str()).collect()
    }

    /// The files whose ranges overlap this one.
    fn overlapping(&self, partition: Partition, range: Range<Offset>) -> &[ArchiveFile] {
        let files = self.files.get(&partition).map_or(&[][..], Vec::as_slice);
        let files = &files[files.partition_point(|file| file.range.end <= range.start)..];
        &files[..files.partition_point(|file| file.range.start < range.end)]
    }
}

/// A file that is written but not yet a part of the archive.
#[derive(Serialize, Deserialize)]
pub struct Staged {
    pub path: String,
    partition: Partition,
    bytes: u64,
    rows: u64,
    times: Option<RangeInclusive<Time>>,
}

pub struct Archive {
    storage: Storage,
    folder: String,
    table: Mutex<Table>,
    last_seen: parking_lot::Mutex<Arc<Contents>>,
}

impl Archive {
    pub fn new(storage: &Storage, stream: &str) -> Result<Self> {
        let folder = format!("archive/{stream}");
        let table = Mutex::new(Table::new(storage, folder.clone())?);
        Ok(Self { storage: storage.clone(), folder, table, last_seen: Default::default() })
    }

    /// The latest version. Creates the table if there is none.
    pub async fn contents(&self) -> Result<Arc<Contents>> {
        self.refresh(&mut *self.table.lock().await).await
    }

    /// The latest version that this process has happened to read.
    pub fn last_seen(&self) -> Arc<Contents> {
        Arc::clone(&self.last_seen.lock())
    }

    /// While the list of files is in doubt, nothing is read by it, added to it or deleted for it.
    async fn refresh(&self, table: &mut Table) -> Result<Arc<Contents>> {
        match self.load(table).await {
            Err(error) if error.is(Code::Damaged) => {
                // So that a commit which is put back is seen.
                table.forget();
                Err(err!(Damaged, "{error}. {REMEDY}"))
            }
            loaded => loaded,
        }
    }

    async fn load(&self, table: &mut Table) -> Result<Arc<Contents>> {
        let contents = self.last_seen();
        if !table.refresh(&self.storage).await? {
            let has_data = self.storage.names(&self.folder).await?.iter().any(|name| name.starts_with("hour="));
            let is_lost = (has_data || contents.version.is_some()) && !table.refresh(&self.storage).await?;
            ensure!(!is_lost, Damaged, "{}/_delta_log is missing", self.folder);
            self.create(table).await?;
        }
        self.check_format(table)?;
        if !table.matches_checksum().await? {
            return Err(table.unreadable("its list of files does not match its checksum"));
        }
        if contents.version != table.version() {
            *self.last_seen.lock() = Arc::new(self.listed_by(table)?);
        }
        Ok(self.last_seen())
    }

    async fn create(&self, table: &mut Table) -> Result<()> {
        let hour = Arc::new(Field::new("hour", DataType::Utf8, true));
        let shape = Shape(Schema::new([&file::SCHEMA.fields()[..], &[hour]].concat()));
        table.create(&self.storage, &shape, &[("delta.appendOnly", "true"), (FORMAT_PROPERTY, FORMAT)]).await
    }

    fn check_format(&self, table: &mut Table) -> Result<()> {
        match table.property(FORMAT_PROPERTY)?.cloned().unwrap_or_default() {
            format if format == FORMAT || format == FORMAT_WITH_REMOVALS => Ok(()),
            later if later.parse().is_ok_and(|number: u32| number > 2) => {
                table.forget();
                bail!(
                    NewerFormat,
                    "{} has format {later} and this Brackish knows format {FORMAT_WITH_REMOVALS}; upgrade Brackish",
                    self.folder
                )
            }
            _ => Err(table.unreadable("it does not have the format of an archive")),
        }
    }

    fn listed_by(&self, table: &Table) -> Result<Contents> {
        let mut contents = Contents { version: table.version(), ..Contents::default() };
        for (path, bytes) in table.files()? {
            let file = ArchiveFile::parse(format!("{}/{path}", self.folder), bytes);
            let file =
                file.ok_or_else(|| table.unreadable(format!("it lists {path}, which Brackish did not write")))?;
            contents.files.entry(file.partition).or_default().push(file);
        }
        for (partition, files) in &mut contents.files {
            files.sort_by_key(|file| file.range.start);
            if files[0].is_floor() {
                contents.floor.advance(*partition, files[0].range.end);
            }
            for range in files.chunk_by(|a, b| a.range == b.range).map(|files| &files[0].range) {
                let end = contents.position.get(*partition);
                if range.start != end {
                    let cause = format!("in {partition}, offset {} follows offset {}", range.start, end.0 - 1);
                    return Err(table.unreadable(cause));
                }
                contents.position.advance(*partition, range.end);
            }
        }
        Ok(contents)
    }

    /// The whole range that holds `offset`, or `None` if `contents` does not have it.
    pub async fn read(&self, contents: &Contents, partition: Partition, offset: Offset) -> Result<Option<Records>> {
        let files = contents.overlapping(partition, offset..Offset(offset.0 + 1));
        let floor = contents.floor.get(partition);
        ensure!(
            offset >= floor,
            Transient,
            "the records of {} before {partition}, offset {floor} have expired",
            self.folder
        );
        if files.is_empty() { Ok(None) } else { self.read_range(files).await.map(Some) }
    }

    /// The records of one range, from all its files.
    pub async fn read_range(&self, files: &[ArchiveFile]) -> Result<Records> {
        let ArchiveFile { partition, range, .. } = files.first().context("a range has no file")?.clone();
        let parts = self.rows(files).await?;
        blocking(move || file::to_records(&parquet_file::joined(&file::SCHEMA, parts)?, partition, range)).await
    }

    async fn rows(&self, files: &[ArchiveFile]) -> Result<Vec<RecordBatch>> {
        let mut contents = Vec::new();
        for file in files {
            contents.push(self.storage.read(&file.file).await?);
        }
        blocking(move || contents.into_iter().map(|content| parquet_file::decode(content, None)).collect()).await
    }

    /// Writes the files for runs of records that follow each other in one partition.
    pub async fn stage(&self, runs: Vec<Records>) -> Result<Vec<Staged>> {
        let (first, last) = runs.first().zip(runs.last()).context("there are no records to archive")?;
        let partition = first.partition;
        let range = first.start..last.end;
        let rows = blocking(move || runs.iter().map(file::to_rows).collect());
        self.stage_rows(partition, range, rows.await?).await
    }

    /// Writes one file for several that follow each other in one partition and hour.
    pub async fn stage_merged(&self, files: &[ArchiveFile]) -> Result<Vec<Staged>> {
        let (first, last) = files.first().zip(files.last()).context("there are no files to merge")?;
        self.stage_rows(first.partition, first.range.start..last.range.end, self.rows(files).await?).await
    }

    async fn stage_rows(
        &self,
        partition: Partition,
        range: Range<Offset>,
        rows: Vec<RecordBatch>,
    ) -> Result<Vec<Staged>> {
        let mut hours = blocking(move || file::by_hour(rows)).await?;
        // A range that is all gap still moves the position, so it gets a file with no rows.
        if hours.is_empty() {
            hours.insert(Granularity::Hour.floor(brackish_runtime::now().0), Vec::new());
        }
        self.stage_hours(partition, range, hours).await
    }

    async fn stage_hours(
        &self,
        partition: Partition,
        range: Range<Offset>,
        hours: BTreeMap<Time, Vec<RecordBatch>>,
    ) -> Result<Vec<Staged>> {
        let mut staged = Vec::new();
        for (hour, parts) in hours {
            let range = range.clone();
            let count = parts.iter().map(RecordBatch::num_rows).sum::<usize>();
            let times = file::time_range(parts.iter().flat_map(file::timestamps));
            let encoded = blocking(move || {
                let bytes = parts.iter().map(bytes_in_memory).sum();
                let content = file::encode(parts)?;
                Ok((ArchiveFile::name(partition, &range, bytes, xxh3_64(&content)), content))
            });
            let (name, content) = encoded.await?;
            let file = self
                .storage
                .stage(format!("{}/hour={}/{name}", self.folder, Granularity::Hour.label(hour)), content)
                .await?;
            staged.push(Staged { path: file.path, partition, bytes: file.bytes, rows: count as u64, times });
        }
        Ok(staged)
    }

    /// Adds files in place of `replaced`, unless something that they rest on has changed since `base`.
    pub async fn commit(&self, base: &Contents, files: &[Staged], replaced: &[ArchiveFile]) -> Result<Commit> {
        self.commit_files(base, files, replaced, Change { rearranges: !replaced.is_empty(), ..Change::default() }).await
    }

    /// Adds files and a marker, unless the archive has that marker.
    pub async fn commit_marked(&self, base: &Contents, files: &[Staged], marker: &str) -> Result<Commit> {
        self.commit_files(base, files, &[], Change { marker: Some(marker.to_owned()), ..Change::default() }).await
    }

    /// As of the latest [`Self::contents`].
    pub async fn has_marker(&self, marker: &str) -> Result<bool> {
        Ok(self.table.lock().await.marked(marker).await?.is_some())
    }

    /// If the archive is still at `base`, makes sure that no file staged so far can be committed.
    pub async fn fence(&self, base: &Contents) -> Result<Commit> {
        let mut table = self.table.lock().await;
        if table.version() != base.version {
            return Ok(Commit::Lost);
        }
        table.commit(fencing()).await
    }

    /// Deletes files that were staged and never offered to a commit. Clean-up takes any that this misses.
    pub async fn discard(&self, files: Vec<Staged>) {
        self.storage.delete(&files.into_iter().map(|file| file.path).collect::<Vec<_>>()).await.ok();
    }

    /// A path below the table's folder.
    fn relative(&self, path: &str) -> String {
        path[self.folder.len() + 1..].to_owned()
    }

    async fn commit_files(
        &self,
        base: &Contents,
        files: &[Staged],
        replaced: &[ArchiveFile],
        Change { rearranges, marker, .. }: Change,
    ) -> Result<Commit> {
        let marker = marker.as_deref();
        // A failure counts only if the writer is not fenced, since clean-up may then have deleted its files.
        let mut unsynced =
            self.storage.sync(&files.iter().map(|file| file.path.clone()).collect::<Vec<_>>()).await.err();
        let mut table = self.table.lock().await;
        for _ in 0..MAX_REBASES {
            // Others' commits to other partitions are no reason to write the files again.
            let latest = self.refresh(&mut table).await?;
            let still_holds = match replaced {
                [] => files.iter().all(|file| latest.position.get(file.partition) == base.position.get(file.partition)),
                _ => latest.paths().is_superset(&replaced.iter().map(|old| old.file.path.as_str()).collect()),
            };
            let mut is_overtaken = false;
            for marker in
                [FENCE].into_iter().chain(marker).filter(|_| latest.version != base.version).collect::<Vec<_>>()
            {
                is_overtaken |= table.marked(marker).await? > base.version;
            }
            if !still_holds || is_overtaken {
                break;
            } else if let Some(error) = unsynced.take() {
                return Err(error);
            }
            let change = Change {
                add: files
                    .iter()
                    .map(|file| DataFile {
                        path: self.relative(&file.path),
                        bytes: file.bytes,
                        rows: file.rows,
                        times: file.times.clone().map(file::time_bounds),
                    })
                    .collect(),
                remove: replaced.iter().map(|file| self.relative(&file.file.path)).collect(),
                rearranges,
                marker: marker.map(str::to_owned),
                has_checksum: true,
                ..Change::default()
            };
            if table.commit(change).await? == Commit::Done {
                return Ok(Commit::Done);
            }
        }
        Ok(Commit::Lost)
    }

    /// Every file in the table's folder, whether or not it is a part of the table.
    pub async fn list(&self) -> Result<Vec<Listed>> {
        self.storage.list(&self.folder).await
    }

    /// When each file that left the list did so.
    pub async fn removals(&self) -> Result<HashMap<String, Time>> {
        let removals = self.table.lock().await.removals().await?;
        Ok(removals.into_iter().map(|(path, time)| (format!("{}/{path}", self.folder), time)).collect())
    }

    pub async fn clean_log(&self, retention: Option<std::time::Duration>) -> Result<()> {
        self.table.lock().await.clean_log(retention).await
    }
}

fn fencing() -> Change {
    Change { rearranges: true, marker: Some(FENCE.into()), has_checksum: true, ..Change::default() }
}
