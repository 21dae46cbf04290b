//! Reading runs for a query, a range of hashes at a time.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use brackish_compute::{BatchSource, Found, Hashed, Hashes};
use brackish_error::Result;
use brackish_runtime::{blocking, cores};
use brackish_stores::runs::{Run, RunReader, SHARD_BYTES, Wanted, ranges};
use futures::{StreamExt, stream};

/// How many ranges each part has under way.
const AT_ONCE: usize = 4;
const RANGE_BYTES: u64 = 2 * SHARD_BYTES as u64;
/// A longer scan would only push out of the cache what lookups and steps need.
const MAX_CACHED_BYTES: u64 = 8 << 20;

pub struct Scan {
    pub reader: RunReader,
    pub runs: Vec<Run>,
    pub schema: SchemaRef,
    pub hashes: Hashes,
}

impl Scan {
    fn ranges(&self) -> Vec<Hashes> {
        if self.hashes.start() == self.hashes.end() {
            return vec![self.hashes.clone()];
        }
        ranges(self.runs.iter().flat_map(Run::block_sizes), RANGE_BYTES)
    }

    /// What `finish` makes of each range, from the parts that the runs have of it. Its hashes are one, or all.
    pub async fn run(
        mut self,
        finish: impl Fn(&Hashes, Vec<Hashed>) -> Result<RecordBatch> + Send + Sync + 'static,
    ) -> Result<Found> {
        let bytes: u64 = self.runs.iter().map(|run| run.bytes_to_read(Wanted::Within(&self.hashes))).sum();
        self.reader.is_cached = bytes <= MAX_CACHED_BYTES;
        let ranges = self.ranges();
        let scan = Arc::new(self);
        let finish = Arc::new(finish);
        let read = move |range: Hashes| {
            let scan = Arc::clone(&scan);
            let finish = Arc::clone(&finish);
            async move {
                let parts = scan.reader.read_shards(&scan.runs, &scan.schema, Wanted::Within(&range)).await?;
                blocking(move || finish(&range, parts)).await
            }
        };
        if let [only] = &ranges[..] {
            return Ok(Found::Held(vec![read(only.clone()).await?]));
        }
        let count = cores().min(ranges.len());
        let part = |first: usize| -> BatchSource {
            let read = read.clone();
            let own: Vec<Hashes> = ranges.iter().skip(first).step_by(count).cloned().collect();
            Arc::new(move || stream::iter(own.clone()).map(read.clone()).buffered(AT_ONCE).boxed())
        };
        Ok(Found::Streamed((0..count).map(part).collect()))
    }
}
