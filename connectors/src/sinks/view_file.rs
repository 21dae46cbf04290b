//! A view's rows as one Parquet file, which is replaced in one step. A reader so sees one version of the view.

use async_trait::async_trait;
use brackish_compute::SinkPlan;
use brackish_error::{Context, Result, ensure};
use brackish_runtime::blocking;
use brackish_serving::Changes;
use brackish_stores::storage::Storage;
use brackish_stores::{Stores, parquet_file};
use xxhash_rust::xxh3::xxh3_64;

use super::owner::{Owner, refusal};
use super::{Destination, files};
use crate::connections::Folder;
use crate::given::Given;
use crate::json::json_rows;

struct ViewFile {
    folder: Folder,
    path: String,
    storage: Option<Storage>,
    /// Of the rows that were last written, whatever their order.
    digest: Option<u64>,
}

pub fn configure(folder: &Folder, plan: &SinkPlan, given: &mut Given) -> Option<Box<dyn Destination>> {
    Some(Box::new(ViewFile { folder: folder.clone(), path: files::path(plan, given), storage: None, digest: None }))
}

impl ViewFile {
    fn storage(&self) -> Result<&Storage> {
        self.storage.as_ref().context("the folder is not open")
    }

    /// Fails if the folder has other files, which a reader would take for more of the view's rows.
    async fn own_file(&self, owner: &Owner) -> Result<String> {
        let own = format!("{}/{}.parquet", self.path, owner.id);
        let files = self.storage()?.list(&self.path).await?;
        ensure!(
            files.iter().all(|file| file.path == own || file.name().starts_with(['.', '_'])),
            refusal("path", &self.path)
        );
        Ok(own)
    }
}

#[async_trait]
impl Destination for ViewFile {
    async fn open(&mut self, _: &Stores, _: &str) -> Result<()> {
        self.storage = Some(self.folder.open()?);
        Ok(())
    }

    async fn probe(&mut self, stores: &Stores, owner: Option<&Owner>) -> Result<String> {
        self.open(stores, "").await?;
        self.own_file(owner.unwrap_or(&Owner::default())).await.map(|_| "The folder can be read.".into())
    }

    fn takes_no_changes(&self) -> bool {
        true
    }

    async fn mirror(&mut self, changes: Changes, owner: &Owner) -> Result<u64> {
        let rows = changes.rows.added;
        let count = rows.num_rows() as u64;
        let written = self.digest;
        let encode = move || {
            let digest = json_rows(&rows)?.iter().map(|row| xxh3_64(row)).fold(0, u64::wrapping_add);
            Ok((digest, (written != Some(digest)).then(|| parquet_file::encode_for_others(&rows)).transpose()?))
        };
        let (digest, Some(content)) = blocking(encode).await? else { return Ok(0) };
        let path = self.own_file(owner).await?;
        self.storage()?.overwrite(&path, content).await?;
        self.digest = Some(digest);
        Ok(count)
    }
}
