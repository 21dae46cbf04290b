//! The archive: each stream's raw records as an append-only Delta Lake table, by the hour of the log timestamp.

mod file;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::{DataType, Field, Schema, TimestampMicrosecondType};
use brackish_schemas::{Granularity, Offset, Offsets, Partition, Records, Time};
use tokio::sync::Mutex;
use xxhash_rust::xxh3::xxh3_64;

pub use file::ArchiveFile;

use crate::delta::{Change, Commit, DataFile, Shape, Table};
use crate::storage::{Listed, Storage};
use crate::{blocking, parquet_file};

/// How many bytes of values one range of offsets should hold. A reader has one such range in memory.
pub const RANGE_BYTES: usize = 16 << 20;

const FORMAT_PROPERTY: &str = "brackish.format";
const FORMAT: &str = "1";

/// The archive at one version.
#[derive(Default)]
pub struct Contents {
    version: Option<u64>,
    /// In the order of their ranges.
    pub files: BTreeMap<Partition, Vec<ArchiveFile>>,
    pub position: Offsets,
}

/// A file that is written but not yet a part of the archive.
pub struct Staged {
    pub path: String,
    bytes: u64,
    rows: u64,
}

pub struct Archive {
    storage: Storage,
    folder: String,
    table: Mutex<(Table, Arc<Contents>)>,
}

impl Archive {
    pub fn new(storage: &Storage, stream: &str) -> Result<Self> {
        let folder = format!("archive/{stream}");
        let table = Mutex::new((Table::new(storage, folder.clone())?, Arc::default()));
        Ok(Self { storage: storage.clone(), folder, table })
    }

    /// The latest version. Creates the table if there is none.
    pub async fn contents(&self) -> Result<Arc<Contents>> {
        let (table, contents) = &mut *self.table.lock().await;
        if !table.refresh(&self.storage).await? {
            let has_data = self.storage.names(&self.folder).await?.iter().any(|name| name.starts_with("hour="));
            let is_lost = (has_data || contents.version.is_some()) && !table.refresh(&self.storage).await?;
            ensure!(!is_lost, "{}/_delta_log is missing; restore it from a backup", self.folder);
            let hour = Arc::new(Field::new("hour", DataType::Utf8, true));
            let shape = Shape(Schema::new([&file::SCHEMA.fields()[..], &[hour]].concat()));
            table.create(&self.storage, &shape, &[("delta.appendOnly", "true"), (FORMAT_PROPERTY, FORMAT)]).await?;
        }
        if contents.version != table.version() {
            let format = table.property(FORMAT_PROPERTY)?.map_or("none", String::as_str);
            ensure!(
                format == FORMAT,
                "{} has format {format} and this Brackish knows format {FORMAT}; upgrade Brackish",
                self.folder
            );
            let mut new = Contents { version: table.version(), ..Contents::default() };
            for (path, bytes) in table.files()? {
                let file = ArchiveFile::parse(format!("{}/{path}", self.folder), bytes);
                let file = file
                    .with_context(|| format!("another program added {path} to {}; restore the table", self.folder))?;
                new.position.advance(file.partition, file.range.end);
                new.files.entry(file.partition).or_default().push(file);
            }
            new.files.values_mut().for_each(|files| files.sort_by_key(|file| file.range.start));
            *contents = Arc::new(new);
        }
        Ok(Arc::clone(contents))
    }

    /// The whole range that holds `offset`, or `None` if `contents` does not have it.
    pub async fn read(&self, contents: &Contents, partition: Partition, offset: Offset) -> Result<Option<Records>> {
        let files = contents.files.get(&partition).map_or(&[][..], Vec::as_slice);
        let files = &files[files.partition_point(|file| file.range.end <= offset)..];
        let files = &files[..files.partition_point(|file| file.range.start <= offset)];
        let Some(range) = files.first().map(|file| file.range.clone()) else { return Ok(None) };
        let rows = self.rows(files).await?;
        blocking(move || file::to_records(&rows, partition, range).map(Some)).await
    }

    async fn rows(&self, files: &[ArchiveFile]) -> Result<RecordBatch> {
        let mut contents = Vec::new();
        for file in files {
            contents.push(self.storage.read(&file.file).await?);
        }
        blocking(move || {
            let mut parts =
                contents.into_iter().map(|content| parquet_file::decode(content, None)).collect::<Result<Vec<_>>>()?;
            Ok(if parts.len() == 1 { parts.remove(0) } else { concat_batches(&file::SCHEMA, &parts)? })
        })
        .await
    }

    /// Writes the files for runs of records that follow each other in one partition.
    pub async fn stage(&self, runs: Vec<Records>) -> Result<Vec<Staged>> {
        let (first, last) = runs.first().zip(runs.last()).context("there are no records to archive")?;
        let (partition, range) = (first.partition, first.start..last.end);
        let rows = blocking(move || {
            Ok(concat_batches(&file::SCHEMA, &runs.iter().map(file::to_rows).collect::<Result<Vec<_>>>()?)?)
        });
        self.stage_rows(partition, range, rows.await?).await
    }

    /// Writes one file for several that follow each other in one partition and hour.
    pub async fn stage_merged(&self, files: &[ArchiveFile]) -> Result<Vec<Staged>> {
        let (first, last) = files.first().zip(files.last()).context("there are no files to merge")?;
        self.stage_rows(first.partition, first.range.start..last.range.end, self.rows(files).await?).await
    }

    async fn stage_rows(&self, partition: Partition, range: Range<Offset>, rows: RecordBatch) -> Result<Vec<Staged>> {
        let mut hours: BTreeMap<Time, Vec<u32>> = BTreeMap::new();
        for (row, time) in
            rows.column(file::TIMESTAMP).as_primitive::<TimestampMicrosecondType>().values().iter().enumerate()
        {
            hours.entry(Granularity::Hour.floor(*time)).or_default().push(row as u32);
        }
        let mut staged = Vec::new();
        for (hour, indices) in hours {
            let (rows, range, count) = (rows.clone(), range.clone(), indices.len());
            let encoded = blocking(move || {
                let rows = if count == rows.num_rows() {
                    rows
                } else {
                    take_record_batch(&rows, &UInt32Array::from(indices))?
                };
                let content = file::encode(&rows)?;
                Ok((ArchiveFile::name(partition, &range, file::value_bytes(&rows), xxh3_64(&content)), content))
            });
            let (name, content) = encoded.await?;
            let file = self
                .storage
                .stage(format!("{}/hour={}/{name}", self.folder, Granularity::Hour.label(hour)), content)
                .await?;
            staged.push(Staged { path: file.path, bytes: file.bytes, rows: count as u64 });
        }
        Ok(staged)
    }

    /// Adds files, in place of `replaced`, if the archive is still at `base`. With no files it only fences writers.
    pub async fn commit(&self, base: &Contents, files: &[Staged], replaced: &[ArchiveFile]) -> Result<Commit> {
        let paths: Vec<String> = files.iter().map(|file| file.path.clone()).collect();
        if let Err(error) = self.storage.sync(&paths).await {
            // Clean-up deletes staged files only after it has fenced their writer.
            return if self.contents().await?.version == base.version { Err(error) } else { Ok(Commit::Lost) };
        }
        let (table, _) = &mut *self.table.lock().await;
        if table.version() != base.version {
            return Ok(Commit::Lost);
        }
        let relative = |path: &str| path[self.folder.len() + 1..].to_owned();
        let change = Change {
            add: files
                .iter()
                .map(|file| DataFile { path: relative(&file.path), bytes: file.bytes, rows: file.rows })
                .collect(),
            remove: replaced.iter().map(|file| relative(&file.file.path)).collect(),
            rearranges: !replaced.is_empty() || files.is_empty(),
            reshape: None,
        };
        table.commit(change).await
    }

    /// Every file in the table's folder, whether or not it is a part of the table.
    pub async fn list(&self) -> Result<Vec<Listed>> {
        self.storage.list(&self.folder).await
    }

    /// When compaction replaced each file that it did.
    pub async fn removals(&self) -> Result<HashMap<String, Time>> {
        let removals = self.table.lock().await.0.removals().await?;
        Ok(removals.into_iter().map(|(path, time)| (format!("{}/{path}", self.folder), time)).collect())
    }

    pub async fn clean_log(&self) -> Result<()> {
        self.table.lock().await.0.clean_log().await
    }
}
