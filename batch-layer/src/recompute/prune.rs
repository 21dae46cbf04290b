//! The parent's files of events and of set-aside records, without those that have expired since.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use async_trait::async_trait;
use brackish_compute::{Counts, StreamPlan, set_aside_places};
use brackish_error::Result;
use brackish_runtime::blocking;
use brackish_schemas::{Offsets, Place};
use brackish_stores::generations::{PeriodFile, StreamFiles};
use brackish_stores::parquet_file;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::files::FileWriter;
use crate::tasks::{Runner, Task};

fn is_before(floor: &Offsets, place: Place) -> bool {
    place.offset < floor.get(place.partition)
}

/// For each event of a file, whether it lies before `floor`. This reads only their places.
pub fn expired_events(plan: &StreamPlan, content: Bytes, floor: &Offsets) -> Result<BooleanArray> {
    let places = parquet_file::decode(content, Some(&plan.columns_for(&[])))?;
    Ok(plan.places(&places).map(|place| is_before(floor, place)).collect())
}

/// The same for set-aside records, with the counts of those that do.
pub fn expired_set_aside(rows: &RecordBatch, floor: &Offsets) -> (BooleanArray, Counts) {
    let expired = set_aside_places(rows).filter(|(place, _)| is_before(floor, *place));
    (set_aside_places(rows).map(|(place, _)| is_before(floor, place)).collect(), expired.map(|(_, one)| one).sum())
}

/// Also returns the counts of what has gone.
pub async fn prune(runner: &Runner, stream: &str, old: &StreamFiles, floor: &Offsets) -> Result<(StreamFiles, Counts)> {
    runner.node.meter.begin(format!("Dropping the expired events of `{stream}`"), 0);
    let mut left = StreamFiles::default();
    let mut gone = Counts::default();
    for (is_set_aside, files, left) in
        [(false, &old.events, &mut left.events), (true, &old.set_aside, &mut left.set_aside)]
    {
        let task = |files| Prune { stream: stream.to_owned(), is_set_aside, files, floor: floor.clone() };
        let shares = runner.divide(files.clone(), |file| file.decoded_bytes);
        for (files, counts) in runner.run(shares.into_iter().map(task).collect()).await? {
            left.extend(files);
            gone = gone + counts;
        }
        left.sort_by_key(|file| file.period);
    }
    Ok((left, gone))
}

#[derive(Serialize, Deserialize)]
pub struct Prune {
    stream: String,
    is_set_aside: bool,
    files: Vec<PeriodFile>,
    floor: Offsets,
}

#[async_trait]
impl Task for Prune {
    const KIND: &'static str = "prune";
    type Output = (Vec<PeriodFile>, Counts);

    async fn run(self, runner: &Runner) -> Result<Self::Output> {
        let Self { stream, is_set_aside, files, floor } = self;
        let plan = runner.program.stream(&stream)?;
        let mut writer =
            if is_set_aside { FileWriter::for_set_aside(runner) } else { FileWriter::for_events(runner, plan) };
        let mut left = Vec::new();
        let mut gone = Counts::default();
        for file in files {
            let content = runner.node.stores.storage.read(&file.file).await?;
            let own = Arc::clone(plan);
            let floor = floor.clone();
            let (rest, counts) = blocking(move || split(&own, is_set_aside, content, &floor)).await?;
            gone = gone + counts;
            if let Some(rows) = rest {
                let times = if is_set_aside { Vec::new() } else { plan.times(&rows)? };
                writer.rewrite(&file, rows, &times).await?;
            } else if counts.items() == 0 {
                left.push(file);
            }
        }
        left.extend(writer.finish().await?);
        Ok((left, gone))
    }
}

/// The retained rows of a file that has both kinds, and the counts of the expired ones.
fn split(
    plan: &StreamPlan,
    is_set_aside: bool,
    content: Bytes,
    floor: &Offsets,
) -> Result<(Option<RecordBatch>, Counts)> {
    let (is_expired, counts) = if is_set_aside {
        expired_set_aside(&parquet_file::decode(content.clone(), None)?, floor)
    } else {
        let is_expired = expired_events(plan, content.clone(), floor)?;
        let counts = Counts { events: is_expired.true_count() as u64, ..Counts::default() };
        (is_expired, counts)
    };
    if is_expired.true_count() == 0 || is_expired.false_count() == 0 {
        return Ok((None, counts));
    }
    let retained = arrow::compute::not(&is_expired)?;
    Ok((Some(filter_record_batch(&parquet_file::decode(content, None)?, &retained)?), counts))
}
