//! Taking records out of the archive. Its ranges still lead from offset zero to its position afterwards.

use std::time::Duration;

use brackish_error::Result;
use brackish_schemas::{Offset, Offsets, Time};

use super::{Archive, ArchiveFile, Contents, FORMAT_PROPERTY, FORMAT_WITH_REMOVALS, Staged};
use crate::delta::{Change, Commit, forgetting_after};

/// Marks each commit that has erased records.
const ERASURE: &str = "brackish.erasure";

impl Archive {
    /// The version of the last commit that erased records. Whatever was derived from an earlier one may have them.
    pub async fn last_erasure(&self) -> Result<Option<u64>> {
        let mut table = self.table.lock().await;
        self.refresh(&mut table).await?;
        table.marked(ERASURE).await
    }

    /// Puts files with fewer subjects' records in the place of others of the same ranges.
    pub async fn commit_erased(&self, base: &Contents, files: &[Staged], replaced: &[ArchiveFile]) -> Result<Commit> {
        self.allow_removals(None).await?;
        self.commit_files(base, files, replaced, Change { marker: Some(ERASURE.into()), ..Change::default() }).await
    }

    /// Drops the records before `floor`, which is within the archive. A range that it cuts through is written again.
    pub async fn expire(&self, floor: &Offsets, retention: Option<Duration>) -> Result<Commit> {
        let base = self.contents().await?;
        let mut staged = Vec::new();
        let mut replaced = Vec::new();
        for (partition, floor) in floor.iter().filter(|(partition, floor)| *floor > base.floor.get(*partition)) {
            let last = base.overlapping(partition, Offset(floor.0 - 1)..floor);
            if last.first().is_some_and(|file| file.range.end > floor) {
                let records = self.read_range(last).await?;
                staged.extend(self.stage(vec![records.range(floor, records.end)]).await?);
            }
            staged.extend(self.stage_hours(partition, Offset(0)..floor, [(Time(0), Vec::new())].into()).await?);
            replaced.extend_from_slice(base.overlapping(partition, Offset(0)..floor));
        }
        if replaced.is_empty() {
            return Ok(Commit::Done);
        }
        self.allow_removals(retention).await?;
        self.commit_files(&base, &staged, &replaced, Change::default()).await
    }

    /// Delta judges a commit by the properties before it, so these change in one of their own.
    async fn allow_removals(&self, retention: Option<Duration>) -> Result<()> {
        let mut wanted = vec![("delta.appendOnly", "false".into()), (FORMAT_PROPERTY, FORMAT_WITH_REMOVALS.into())];
        wanted.extend(forgetting_after(retention));
        let mut table = self.table.lock().await;
        loop {
            self.refresh(&mut table).await?;
            let properties = table.lacking(wanted.clone())?;
            if properties.is_empty() {
                return Ok(());
            }
            let change = Change { properties, rearranges: true, has_checksum: true, ..Change::default() };
            let _: Commit = table.commit(change).await?;
        }
    }
}
