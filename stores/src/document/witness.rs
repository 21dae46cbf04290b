//! Noticing that the newest of a folder's numbered documents is gone, which would put the one before it back in force.
//!
//! Once a document is written, an empty file of its number goes in a second folder. So that number is never ahead of
//! the documents' unless one was lost.

use brackish_error::{Result, ensure};

use crate::document::numbered::Numbered;
use crate::storage::Damaged;

/// Which loss of a register's files is an error, and not a return to an earlier state.
#[derive(Clone, Copy, PartialEq)]
pub enum Notice {
    /// That of the newest version, where the one before it would be unsafe to go by.
    LostNewest,
    /// That of all versions, where starting afresh would repeat or skip records.
    LostAll,
}

pub struct Witness {
    versions: Numbered,
    folder: String,
    notice: Notice,
}

impl Witness {
    pub fn of(versions: &Numbered, notice: Notice) -> Self {
        Self { versions: versions.clone(), folder: format!("{}-written", versions.folder), notice }
    }

    pub async fn note_written(&self, number: u64) {
        if self.notice == Notice::LostNewest || number == 1 {
            self.record(number).await;
        }
    }

    fn path(&self, number: u64) -> String {
        format!("{}/{number:010}", self.folder)
    }

    async fn numbers(&self) -> Result<Vec<u64>> {
        let names = self.versions.storage.few_names(&self.folder).await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// Fails with [`Damaged`] if a document that is newer than number `listed` was written and is gone.
    pub async fn check(&self, listed: u64) -> Result<()> {
        let listed = if self.notice == Notice::LostAll { listed.min(1) } else { listed };
        let written = self.numbers().await?.into_iter().max().unwrap_or_default();
        if written > listed {
            // Another process may have written both files since the caller's listing.
            let highest = self.versions.highest().await?.unwrap_or_default();
            ensure!(highest >= written, Damaged::missing(&self.versions.path(written)));
        } else if written < listed {
            // Its writer was killed between the two files, or was of a release that kept no witness.
            self.record(listed).await;
        }
        Ok(())
    }

    /// A failure is left to the next reader, who tries again. The document itself is in force either way.
    async fn record(&self, number: u64) {
        let recorded = async {
            self.versions.storage.create(&self.path(number), Vec::new()).await?;
            let older = self.numbers().await?.into_iter().filter(|old| *old < number);
            self.versions.storage.delete(&older.map(|old| self.path(old)).collect::<Vec<_>>()).await
        };
        if let Err(error) = recorded.await {
            tracing::debug!("{error:#}");
        }
    }
}
