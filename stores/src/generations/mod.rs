//! Generations: numbered manifests, each published by creating the number after its parent's.

mod generation;
mod manifest;
pub mod scan;
mod shards;

use std::collections::HashSet;

use arrow::array::RecordBatch;
use brackish_compute::model::Trained;
use brackish_compute::{ipc, stamp};
use brackish_error::Result;
use brackish_runtime::blocking;
use brackish_schemas::bytes_in_memory;

pub use generation::Generation;
pub use manifest::{
    Attempt, GenerationId, GenerationNumber, Manifest, PeriodFile, Stall, StoredRows, StreamEntry, StreamFiles,
};
pub use shards::{SHARD_BYTES, Shard};

use crate::document::numbered::Numbered;
use crate::storage::{FileRef, FileStamp, Storage};
use crate::{Commit, document, sealed};

/// Where a generation's files are, apart from its events.
pub const FILES: &str = "generations/files";

#[derive(Clone)]
pub struct Generations {
    manifests: Numbered,
    storage: Storage,
}

impl Generations {
    pub fn new(storage: &Storage) -> Self {
        Self {
            manifests: Numbered { storage: storage.clone(), folder: "generations".into() },
            storage: storage.clone(),
        }
    }

    /// In rising order.
    pub async fn numbers(&self) -> Result<Vec<GenerationNumber>> {
        Ok(self.manifests.numbers().await?.into_iter().map(GenerationNumber).collect())
    }

    pub async fn highest(&self) -> Result<Option<GenerationNumber>> {
        Ok(self.numbers().await?.pop())
    }

    /// Changes with the latest generation, where that is cheap to tell. Its number alone would not do: when the folder is
    /// deleted, numbers start again.
    pub async fn latest_stamp(&self) -> Result<Option<FileStamp>> {
        let highest = if self.storage.is_local() { self.highest().await? } else { None };
        highest.map_or(Ok(None), |number| self.storage.stamp(&self.path(number)))
    }

    /// `None` if it is gone, or is not one that this binary can use. Either way the remedy is a recompute.
    pub async fn manifest(&self, number: GenerationNumber) -> Result<Option<Manifest>> {
        let path = self.path(number);
        let manifest =
            self.storage.get(&path).await?.and_then(|bytes| document::decode::<Manifest>(&path, &bytes).ok());
        Ok(manifest.filter(|manifest| manifest.stamp == stamp()))
    }

    pub async fn latest(&self) -> Result<Option<Manifest>> {
        let Some(number) = self.highest().await? else { return Ok(None) };
        self.manifest(number).await
    }

    pub fn path(&self, number: GenerationNumber) -> String {
        self.manifests.path(number.0)
    }

    /// Makes the generation the latest, unless another has been published since its parent.
    pub async fn publish(&self, manifest: &Manifest) -> Result<Commit> {
        let number = manifest.number;
        // Clean-up frees old numbers, which a very slow writer could otherwise create again.
        let is_next = self.highest().await?.unwrap_or_default().next() == number;
        let won = is_next && self.manifests.create(number.0, manifest).await? && self.highest().await? == Some(number);
        Ok(if won { Commit::Done } else { Commit::Lost })
    }

    /// Deletes the files that an attempt wrote, but for those that it goes on to publish.
    pub async fn discard(&self, attempt: &Attempt, kept: &[String]) -> Result<()> {
        let kept: HashSet<&String> = kept.iter().collect();
        for folder in ["events", FILES] {
            let paths = self.storage.list(folder).await?.into_iter().map(|file| file.path);
            let unused: Vec<_> = paths.filter(|path| attempt.owns(path) && !kept.contains(path)).collect();
            self.storage.delete(&unused).await?;
        }
        Ok(())
    }

    pub async fn stage_rows(&self, attempt: &Attempt, rows: RecordBatch) -> Result<StoredRows> {
        let count = rows.num_rows() as u64;
        let decoded_bytes = bytes_in_memory(&rows) as u64;
        let content = blocking(move || Ok(sealed::seal(&ipc::encode(&rows)?))).await?;
        let file = self.storage.stage(attempt.file(FILES, "rows"), content).await?;
        Ok(StoredRows { file, rows: count, decoded_bytes, is_sharded: false })
    }

    /// Takes at least one shard.
    pub async fn stage_shards(&self, attempt: &Attempt, shards: &[Shard]) -> Result<StoredRows> {
        let content = sealed::seal(&postcard::to_stdvec(shards)?);
        Ok(StoredRows {
            file: self.storage.stage(attempt.file(FILES, "shards"), content).await?,
            rows: shards.iter().map(|shard| shard.rows).sum(),
            decoded_bytes: shards.iter().map(|shard| shard.decoded_bytes).sum(),
            is_sharded: true,
        })
    }

    /// None unless it is sharded.
    pub async fn shards(&self, stored: &StoredRows) -> Result<Vec<Shard>> {
        if !stored.is_sharded {
            return Ok(Vec::new());
        }
        Ok(postcard::from_bytes(&sealed::open(&self.storage.read(&stored.file).await?)?)?)
    }

    pub async fn rows(&self, stored: &StoredRows) -> Result<RecordBatch> {
        let content = self.storage.read(&stored.file).await?;
        blocking(move || ipc::decode(&sealed::open(&content)?)).await
    }

    pub async fn stage_model(&self, attempt: &Attempt, trained: Trained) -> Result<FileRef> {
        let content = blocking(move || Ok(sealed::seal(&trained.encode()?))).await?;
        self.storage.stage(attempt.file(FILES, "model"), content).await
    }

    pub async fn model(&self, file: &FileRef) -> Result<Trained> {
        let content = self.storage.read(file).await?;
        blocking(move || Trained::decode(&sealed::open(&content)?)).await
    }

    pub async fn stage_list(&self, attempt: &Attempt, files: &StreamFiles) -> Result<FileRef> {
        self.storage.stage(attempt.file(FILES, "list"), sealed::seal(&postcard::to_stdvec(files)?)).await
    }

    pub async fn list(&self, stream: &StreamEntry) -> Result<StreamFiles> {
        let content = self.storage.read(&stream.files).await?;
        blocking(move || Ok(postcard::from_bytes(&sealed::open(&content)?)?)).await
    }
}
