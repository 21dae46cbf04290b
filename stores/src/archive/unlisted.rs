//! The proof that a file which the archive does not list can be deleted.

use std::collections::HashMap;

use brackish_error::{Code, Result};
use brackish_runtime::blocking;

use super::file::{self, Stamp};
use super::{Archive, ArchiveFile, Contents};

impl Archive {
    /// Of files whose ranges the archive has passed, those whose every record has expired or is in a listed file that is intact now.
    /// Fails with [`Damaged`] if a listed file that should have some is not.
    pub async fn redundant(&self, contents: &Contents, mut files: Vec<ArchiveFile>) -> Result<Vec<ArchiveFile>> {
        // Neighbours mostly share the listed file, which is then read once.
        files.sort_by_key(|file| (file.partition, file.range.start));
        let mut held: HashMap<String, Vec<Stamp>> = HashMap::new();
        let mut redundant = Vec::new();
        for file in files {
            let holders = contents.overlapping(file.partition, file.range.clone());
            held.retain(|path, _| holders.iter().any(|holder| holder.file.path == *path));
            for holder in holders {
                if !held.contains_key(&holder.file.path) {
                    held.insert(holder.file.path.clone(), self.stamps(holder).await?);
                }
            }
            // One whose writer was killed halfway has nothing to give.
            let own = self.intact_stamps(&file).await?.unwrap_or_default();
            let floor = contents.floor.get(file.partition);
            let mut retained = own.iter().filter(|(offset, _)| *offset >= floor.0);
            if retained.all(|stamp| held.values().any(|stamps| stamps.binary_search(stamp).is_ok())) {
                redundant.push(file);
            }
        }
        Ok(redundant)
    }

    async fn stamps(&self, of: &ArchiveFile) -> Result<Vec<Stamp>> {
        let content = self.storage.read(&of.file).await?;
        blocking(move || file::stamps(content)).await
    }

    /// `None` if the file is missing or damaged.
    pub(super) async fn intact_stamps(&self, of: &ArchiveFile) -> Result<Option<Vec<Stamp>>> {
        match self.stamps(of).await {
            Err(error) if error.is(Code::Damaged) => Ok(None),
            stamps => stamps.map(Some),
        }
    }
}
