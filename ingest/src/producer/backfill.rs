//! Loading files straight into the archive, past the log, at places in an epoch of their own.
//!
//! Each file is one commit, which also records that the file is done. So a backfill that was interrupted is resumed by
//! running it again.

use std::path::PathBuf;
use std::sync::Arc;

use brackish_compute::StreamPlan;
use brackish_error::{Result, bail};
use brackish_runtime::{blocking, now};
use brackish_schemas::Partition;
use brackish_stores::archive::{BACKFILL_EPOCH, Contents, RANGE_BYTES, Staged};
use brackish_stores::log::batch::Gathered;
use brackish_stores::{Commit, Feed};
use xxhash_rust::xxh3::xxh3_128;

use super::{Receipt, Spool};
use crate::input::Input;

const MAX_TRIES: usize = 5;

pub struct Backfill {
    pub stream: Arc<StreamPlan>,
    pub feed: Arc<Feed>,
    pub scratch: PathBuf,
    pub keep_bad: bool,
}

impl Backfill {
    /// `identity` must be the same for the same file in a later run. Returns `None` if that file was loaded before.
    pub async fn load(&self, identity: &str, open: impl FnOnce() -> Result<Input>) -> Result<Option<Receipt>> {
        let archive = &self.feed.archive;
        let marker = format!("brackish.backfill.{:032x}", xxh3_128(identity.as_bytes()));
        archive.contents().await?;
        if archive.has_marker(&marker).await? {
            return Ok(None);
        }
        let spool = Spool::without_log(&self.stream, Arc::clone(&self.feed), &self.scratch, self.keep_bad);
        let input = open()?;
        let mut spool = blocking(move || spool.read(input)).await?;
        spool.batches.sort_by_key(|batch| batch.partition);
        for _ in 0..MAX_TRIES {
            let base = archive.contents().await?;
            if archive.has_marker(&marker).await? {
                return Ok(None);
            }
            let staged = self.stage(&mut spool, &base).await?;
            if staged.is_empty() || archive.commit_marked(&base, &staged, &marker).await? == Commit::Done {
                return Ok(Some(spool.receipt));
            }
        }
        bail!(Transient, "other backfills of `{}` kept coming first; run this one again", self.feed.stream)
    }

    async fn stage(&self, spool: &mut Spool, base: &Contents) -> Result<Vec<Staged>> {
        let mut staged = Vec::new();
        let timestamp = now().0;
        for batches in spool.batches.chunk_by(|a, b| a.partition == b.partition) {
            let partition = Partition { epoch: BACKFILL_EPOCH, index: batches[0].partition };
            let mut gathered = Gathered::new(base.position.get(partition));
            for (done, batch) in (1..).zip(batches) {
                gathered.add(batch.count, timestamp, &batch.load(&mut spool.file)?.values)?;
                if gathered.size().1 >= RANGE_BYTES || done == batches.len() {
                    let next = gathered.end();
                    let records = std::mem::replace(&mut gathered, Gathered::new(next)).finish(partition);
                    staged.extend(self.feed.archive.stage(vec![records]).await?);
                }
            }
        }
        Ok(staged)
    }
}
