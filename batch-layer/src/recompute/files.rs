//! Writing a generation's Parquet files, and merging the small ones.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use async_trait::async_trait;
use brackish_compute::StreamPlan;
use brackish_error::Result;
use brackish_node::Node;
use brackish_runtime::{blocking, cores};
use brackish_schemas::{Granularity, Time, bytes_in_memory};
use brackish_stores::generations::{Attempt, FILES, PeriodFile};
use brackish_stores::parquet_file;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use crate::tasks::{Runner, Task};

/// A file is closed at this size in memory, since it is read whole.
const FILE_BYTES: u64 = 32 << 20;
/// A period's small files are merged once there are this many.
const COMPACT_AT: usize = 4;
const SMALL_BYTES: u64 = FILE_BYTES / 4;

/// The rows of one file.
struct FileRows {
    period: Time,
    times: Option<RangeInclusive<Time>>,
    batches: Vec<RecordBatch>,
    bytes: u64,
}

/// Takes rows in the order of their periods, and writes their files in the background.
pub struct FileWriter {
    node: Arc<Node>,
    attempt: Attempt,
    folder: String,
    /// Without one, all rows are of one period.
    granularity: Option<Granularity>,
    open: Option<FileRows>,
    writing: JoinSet<Result<Vec<PeriodFile>>>,
    written: Vec<PeriodFile>,
}

impl FileWriter {
    pub fn for_set_aside(runner: &Runner) -> Self {
        let node = Arc::clone(&runner.node);
        let attempt = runner.terms.attempt.clone();
        let folder = FILES.to_owned();
        Self { node, attempt, folder, granularity: None, open: None, writing: JoinSet::new(), written: Vec::new() }
    }

    pub fn for_events(runner: &Runner, stream: &StreamPlan) -> Self {
        let folder = format!("events/{}", stream.definition.name);
        let granularity = Some(stream.definition.partition_by);
        Self { folder, granularity, ..Self::for_set_aside(runner) }
    }

    /// Events come with their times.
    pub async fn add(&mut self, rows: &RecordBatch, times: &[i64]) -> Result<()> {
        let count = rows.num_rows();
        let bytes = bytes_in_memory(rows);
        let mut closed = Vec::new();
        let mut first = 0;
        while first < count {
            let (period, end) = self.granularity.map_or((Time(0), count), |granularity| {
                let period = granularity.floor(times[first]);
                (period, times.partition_point(|time| *time < period.0 + granularity.micros()))
            });
            closed.extend(self.open.take_if(|open| open.period != period || open.bytes >= FILE_BYTES));
            let open = self.open.get_or_insert(FileRows { period, times: None, batches: Vec::new(), bytes: 0 });
            if self.granularity.is_some() {
                let earliest = open.times.as_ref().map_or(Time(times[first]), |earlier| *earlier.start());
                open.times = Some(earliest..=Time(times[end - 1]));
            }
            open.batches.push(rows.slice(first, end - first));
            open.bytes += (bytes * (end - first) / count) as u64;
            first = end;
        }
        self.write(closed).await
    }

    /// Writes some of the rows of a file as a file of their own. Events come with their times.
    pub async fn rewrite(&mut self, old: &PeriodFile, rows: RecordBatch, times: &[i64]) -> Result<()> {
        let times = times.iter().min().zip(times.iter().max()).map(|(first, last)| Time(*first)..=Time(*last));
        let bytes = bytes_in_memory(&rows) as u64;
        self.write(vec![FileRows { period: old.period, times, batches: vec![rows], bytes }]).await
    }

    async fn write(&mut self, files: Vec<FileRows>) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        self.wait_for(cores()).await?;
        let path = |rows: &FileRows| match self.granularity {
            Some(unit) => {
                self.attempt.file(&format!("{}/{}={}", self.folder, unit.column(), unit.label(rows.period)), "parquet")
            }
            None => self.attempt.file(&self.folder, "parquet"),
        };
        let paths: Vec<_> = files.iter().map(path).collect();
        let storage = self.node.stores.storage.clone();
        self.writing.spawn(async move {
            let encode = |rows: &FileRows| {
                parquet_file::encode_for_table(&concat_batches(rows.batches[0].schema_ref(), &rows.batches)?)
            };
            let (contents, files) =
                blocking(move || Ok((files.iter().map(encode).collect::<Result<Vec<_>>>()?, files))).await?;
            let staged = storage.stage_all(paths.into_iter().zip(contents).collect()).await?;
            let describe = |(file, rows): (_, FileRows)| PeriodFile {
                period: rows.period,
                times: rows.times,
                rows: rows.batches.iter().map(|batch| batch.num_rows() as u64).sum(),
                decoded_bytes: rows.bytes,
                file,
            };
            Ok(staged.into_iter().zip(files).map(describe).collect())
        });
        Ok(())
    }

    /// Waits until no more than this many writes are under way.
    async fn wait_for(&mut self, writes: usize) -> Result<()> {
        while self.writing.len() > writes
            && let Some(written) = self.writing.join_next().await
        {
            self.written.extend(written??);
        }
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<Vec<PeriodFile>> {
        let open = self.open.take();
        self.write(open.into_iter().collect()).await?;
        self.wait_for(0).await?;
        Ok(std::mem::take(&mut self.written))
    }
}

/// The files in the order of their periods, with the small ones merged. Without a stream, they are of set-aside records.
pub async fn compact(runner: &Runner, stream: Option<&str>, mut files: Vec<PeriodFile>) -> Result<Vec<PeriodFile>> {
    files.sort_by_key(|file| file.period);
    let mut kept = Vec::with_capacity(files.len());
    let mut groups = Vec::new();
    for period in files.chunk_by(|a, b| a.period == b.period) {
        let (small, large): (Vec<_>, Vec<_>) =
            period.iter().cloned().partition(|file| file.decoded_bytes < SMALL_BYTES);
        let (merged, left) = small.as_chunks::<COMPACT_AT>();
        kept.extend(large.into_iter().chain(left.iter().cloned()));
        groups.extend_from_slice(merged);
    }
    let shares = runner.divide(groups, |files| files.iter().map(|file| file.decoded_bytes).sum());
    let tasks = shares.into_iter().map(|groups| Compact { stream: stream.map(str::to_owned), groups }).collect();
    kept.extend(runner.run(tasks).await?.concat());
    kept.sort_by_key(|file| file.period);
    Ok(kept)
}

#[derive(Serialize, Deserialize)]
pub struct Compact {
    stream: Option<String>,
    groups: Vec<[PeriodFile; COMPACT_AT]>,
}

#[async_trait]
impl Task for Compact {
    const KIND: &'static str = "compact";
    type Output = Vec<PeriodFile>;

    async fn run(self, runner: &Runner) -> Result<Vec<PeriodFile>> {
        let mut writer = match &self.stream {
            Some(stream) => FileWriter::for_events(runner, runner.program.stream(stream)?),
            None => FileWriter::for_set_aside(runner),
        };
        for files in self.groups {
            let contents =
                runner.node.stores.storage.read_all(files.iter().map(|file| file.file.clone()).collect()).await?;
            let batches =
                blocking(|| contents.into_iter().map(|content| parquet_file::decode(content, None)).collect()).await?;
            let bytes = files.iter().map(|file| file.decoded_bytes).sum();
            let ranges = files.iter().filter_map(|file| file.times.clone());
            let times = ranges.reduce(|a, b| *a.start().min(b.start())..=*a.end().max(b.end()));
            writer.write(vec![FileRows { period: files[0].period, times, batches, bytes }]).await?;
        }
        writer.finish().await
    }
}
