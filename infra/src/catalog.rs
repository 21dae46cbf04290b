//! The catalog: numbered revisions of the definitions, their reference tables, and which log each stream reads.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use brackish_compute::ReferenceTable;
use brackish_schemas::{SourceFile, Time};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::numbered::Numbered;
use crate::parquet_file;
use crate::storage::{FileRef, Storage};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RevisionNumber(pub u64);

impl fmt::Display for RevisionNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The project's files as they were applied.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revision {
    pub created: Time,
    pub files: Vec<SourceFile>,
    pub tables: BTreeMap<String, FileRef>,
}

/// The topic that one epoch of a stream reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Epoch {
    pub topic: String,
    pub topic_id: String,
}

/// A reference table as the catalog would keep it. The file is named after its content.
pub struct TableFile {
    pub file: FileRef,
    pub table: ReferenceTable,
    content: Vec<u8>,
}

impl TableFile {
    pub fn new(rows: RecordBatch) -> Result<Self> {
        let content = parquet_file::encode(&rows)?;
        let file = FileRef::new(format!("catalog/tables/{:032x}.parquet", xxh3_128(&content)), &content);
        Ok(Self { table: ReferenceTable { id: file.path.clone(), rows }, file, content })
    }
}

pub struct Catalog {
    storage: Storage,
    revisions: Numbered,
}

impl Catalog {
    pub fn new(storage: &Storage) -> Self {
        Self {
            storage: storage.clone(),
            revisions: Numbered { storage: storage.clone(), folder: "catalog/revisions".into() },
        }
    }

    pub async fn current(&self) -> Result<Option<RevisionNumber>> {
        Ok(self.revisions.highest().await?.map(RevisionNumber))
    }

    /// The current revision's number, or an error that says how to get one.
    pub async fn applied(&self) -> Result<RevisionNumber> {
        self.current()
            .await?
            .context("this project has no definitions yet; write them in a *.sql file and run `brackish apply`")
    }

    pub async fn revision(&self, number: RevisionNumber) -> Result<Revision> {
        self.revisions.get(number.0).await?.with_context(|| format!("the catalog has no revision {number}"))
    }

    /// Returns false if another revision took the number first.
    pub async fn add(&self, number: RevisionNumber, revision: &Revision, tables: Vec<TableFile>) -> Result<bool> {
        for table in tables {
            self.storage.create(&table.file.path, table.content).await?;
        }
        self.revisions.create(number.0, revision).await
    }

    pub async fn tables(&self, revision: &Revision) -> Result<BTreeMap<String, ReferenceTable>> {
        let mut tables = BTreeMap::new();
        for (name, file) in &revision.tables {
            let rows = parquet_file::decode(self.storage.read(file).await?, None)?;
            tables.insert(name.clone(), ReferenceTable { id: file.path.clone(), rows });
        }
        Ok(tables)
    }

    fn epochs(&self, stream: &str) -> Numbered {
        Numbered { storage: self.storage.clone(), folder: format!("catalog/epochs/{stream}") }
    }

    pub async fn epoch(&self, stream: &str) -> Result<Option<(i32, Epoch)>> {
        Ok(self.epochs(stream).latest().await?.map(|(number, epoch)| (number as i32, epoch)))
    }

    /// Losing a race is no error: the caller reads the epoch back in any case.
    pub async fn add_epoch(&self, stream: &str, number: i32, epoch: &Epoch) -> Result<()> {
        self.epochs(stream).create(number as u64, epoch).await.map(drop)
    }
}
