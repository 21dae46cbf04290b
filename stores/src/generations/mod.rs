//! Generations: numbered manifests, each published by creating the number after its parent's.

mod generation;
mod manifest;
pub mod scan;

use std::collections::{BTreeMap, HashSet};

use arrow::array::RecordBatch;
use brackish_compute::model::Trained;
use brackish_compute::{Slot, ipc, stamp};
use brackish_error::Result;
use brackish_runtime::blocking;
use brackish_schemas::bytes_in_memory;

pub use generation::Generation;
pub use manifest::{
    Attempt, Erased, GenerationId, GenerationNumber, Manifest, PeriodFile, Stall, StoredRows, StreamEntry, StreamFiles,
};

use crate::document::numbered::Numbered;
use crate::runs::Run;
use crate::storage::{FileRef, FileStamp, Storage};
use crate::{Commit, document, packed};

/// Where a generation's files are, apart from its events.
pub const FILES: &str = "generations/files";

/// The runs of a stage's indexes, each the oldest first. A large fold has one, [`Slot::State`].
pub type IndexRuns = BTreeMap<Slot, Vec<Run>>;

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
        let content = blocking(move || Ok(packed::pack(&ipc::encode(&rows)?))).await?;
        let file = self.storage.stage(attempt.file(FILES, "rows"), content).await?;
        Ok(StoredRows { file, rows: count, decoded_bytes, is_in_runs: false })
    }

    pub async fn stage_runs(&self, attempt: &Attempt, indexes: &IndexRuns) -> Result<StoredRows> {
        let content = packed::pack(&postcard::to_stdvec(indexes)?);
        let runs = || indexes.values().flatten();
        Ok(StoredRows {
            file: self.storage.stage(attempt.file(FILES, "runs"), content).await?,
            rows: runs().map(Run::rows).sum(),
            decoded_bytes: runs().map(Run::bytes).sum(),
            is_in_runs: true,
        })
    }

    /// None unless it is in runs.
    pub async fn runs(&self, stored: &StoredRows) -> Result<IndexRuns> {
        if !stored.is_in_runs {
            return Ok(IndexRuns::new());
        }
        Ok(postcard::from_bytes(&packed::unpack(&self.storage.read(&stored.file).await?)?)?)
    }

    /// The files of its runs.
    pub async fn shards(&self, stored: &StoredRows) -> Result<Vec<FileRef>> {
        Ok(self.runs(stored).await?.values().flatten().flat_map(Run::files).cloned().collect())
    }

    pub async fn rows(&self, stored: &StoredRows) -> Result<RecordBatch> {
        let content = self.storage.read(&stored.file).await?;
        blocking(move || ipc::decode(&packed::unpack(&content)?)).await
    }

    pub async fn stage_model(&self, attempt: &Attempt, trained: Trained) -> Result<FileRef> {
        let content = blocking(move || Ok(packed::pack(&trained.encode()?))).await?;
        self.storage.stage(attempt.file(FILES, "model"), content).await
    }

    pub async fn model(&self, file: &FileRef) -> Result<Trained> {
        let content = self.storage.read(file).await?;
        blocking(move || Trained::decode(&packed::unpack(&content)?)).await
    }

    pub async fn stage_list(&self, attempt: &Attempt, files: &StreamFiles) -> Result<FileRef> {
        self.storage.stage(attempt.file(FILES, "list"), packed::pack(&postcard::to_stdvec(files)?)).await
    }

    pub async fn list(&self, stream: &StreamEntry) -> Result<StreamFiles> {
        let content = self.storage.read(&stream.files).await?;
        blocking(move || Ok(postcard::from_bytes(&packed::unpack(&content)?)?)).await
    }
}
