//! Comparing a view as it is served with its plain query. Both results go to temporary runs, and are compared a range
//! of hashes at a time, so neither has to fit in memory.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use brackish_batch::tasks::{Runner, Task};
use brackish_compute::{Diff, Hashed, Hashes, MAX_WHOLE_BYTES, Program, Reading, StreamPlan, ipc, split_own_failure};
use brackish_dialect::carry;
use brackish_error::{Result, err};
use brackish_runtime::blocking;
use brackish_schemas::bytes_in_memory;
use brackish_stores::runs::{Run, Wanted, ranges};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::plain::{self, Decoded, Plain};

/// How many differences are kept to be shown. All are counted.
const MAX_SHOWN: usize = 10_000;

/// The rows of a view.
#[derive(Serialize, Deserialize)]
pub struct Spilled {
    /// An encoded batch with no rows.
    schema: Vec<u8>,
    runs: Vec<Run>,
    bytes: u64,
}

impl Spilled {
    /// The inner error is the view's own, and the outer one a store's.
    pub async fn new(
        runner: &Runner,
        (program, view): (&Program, &str),
        key: Option<&[String]>,
        reading: Arc<dyn Reading>,
        max_bytes: u64,
    ) -> Result<Result<Self, String>> {
        let spill = async {
            let mut results = program.run(program.lookup(view, &[])?, reading).await?;
            let schema = results.schema();
            let mut open = Vec::new();
            let mut open_bytes = 0;
            let empty = ipc::encode(&RecordBatch::new_empty(Arc::clone(&schema))).map_err(carry)?;
            let mut spilled = Self { schema: empty, runs: Vec::new(), bytes: 0 };
            loop {
                let rows = results.try_next().await?;
                let is_last = rows.is_none();
                open_bytes += rows.as_ref().map_or(0, bytes_in_memory) as u64;
                open.extend(rows);
                if spilled.bytes + open_bytes > max_bytes {
                    let cause = err!(Failed, "its rows are larger than the limit of {max_bytes} bytes");
                    return Err(carry(cause));
                } else if is_last || open_bytes > runner.terms.view_memory / 4 {
                    let run = spill(runner, &schema, std::mem::take(&mut open), key).await;
                    spilled.runs.push(run.map_err(carry)?);
                    spilled.bytes += std::mem::take(&mut open_bytes);
                }
                if is_last {
                    return Ok(spilled);
                }
            }
        };
        split_own_failure(spill.await)
    }

    async fn read(&self, runner: &Runner, hashes: &Hashes) -> Result<RecordBatch> {
        let schema = ipc::decode(&self.schema)?.schema();
        Ok(runner.run_reader().read(&self.runs, &schema, Wanted::Within(hashes)).await?.rows)
    }
}

/// Rows that are to be compared get one hash: that of their key, or of all but their floats, which may differ by rounding.
async fn spill(runner: &Runner, schema: &SchemaRef, rows: Vec<RecordBatch>, key: Option<&[String]>) -> Result<Run> {
    let is_hashed = |index: &usize| match key {
        Some(key) => key.contains(schema.field(*index).name()),
        None => !schema.field(*index).data_type().is_floating(),
    };
    let hashed: Vec<_> = (0..schema.fields().len()).filter(is_hashed).collect();
    let schema = Arc::clone(schema);
    runner.spill(&blocking(move || Hashed::new(&concat_batches(&schema, &rows)?, &hashed)).await?).await
}

#[derive(Serialize, Deserialize)]
pub struct Compare {
    pub view: String,
    pub key: Option<Vec<String>>,
    pub served: Result<Spilled, String>,
    /// By the stream's fingerprint.
    pub streams: HashMap<String, Decoded>,
}

#[derive(Serialize, Deserialize)]
pub enum Compared {
    /// From the plain query's rows to the served ones.
    Rows(Diff),
    BothFail(String),
    PlainFails(String),
    ServedFails(String),
}

#[async_trait]
impl Task for Compare {
    const KIND: &'static str = "compare";
    type Output = Compared;

    async fn run(self, runner: &Runner) -> Result<Compared> {
        let seal_of = |(name, plan): (&String, &Arc<StreamPlan>)| {
            Some((name.clone(), self.streams.get(&plan.fingerprint)?.seal.clone()))
        };
        let seals = runner.program.streams.iter().filter_map(seal_of).collect();
        let program = Arc::new(plain::program(&runner.program, &seals).await?);
        let key = self.key;
        let plain = Arc::new(Plain { runner: runner.with_program(Arc::clone(&program)), streams: self.streams });
        // A view that has no end must not fill the disk.
        let max_bytes = MAX_WHOLE_BYTES as u64 + self.served.as_ref().map_or(0, |served| 2 * served.bytes);
        let expected = Spilled::new(runner, (&program, &self.view), key.as_deref(), plain, max_bytes).await?;
        let (expected, served) = match (expected, self.served) {
            (Ok(expected), Ok(served)) => (expected, served),
            (Err(_), Err(cause)) => return Ok(Compared::BothFail(cause)),
            (Err(cause), _) => return Ok(Compared::PlainFails(cause)),
            (_, Err(cause)) => return Ok(Compared::ServedFails(cause)),
        };
        let sizes = expected.runs.iter().chain(&served.runs).flat_map(Run::block_sizes);
        let mut all: Option<Diff> = None;
        for hashes in ranges(sizes, runner.terms.view_memory / 4) {
            let old = expected.read(runner, &hashes).await?;
            let new = served.read(runner, &hashes).await?;
            let key = key.clone();
            let diff = blocking(move || Diff::new(&old, &new, key.as_deref())).await?;
            let mut diff = match all {
                Some(all) => all.and(diff)?,
                None => diff,
            };
            diff.rows = diff.rows.slice(0, diff.rows.num_rows().min(MAX_SHOWN));
            all = Some(diff);
        }
        all.map(Compared::Rows).ok_or_else(|| err!("nothing was compared"))
    }
}
