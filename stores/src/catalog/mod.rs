//! The catalog: numbered revisions of the definitions, their reference tables, and which log each stream reads.

pub mod alerts;
mod boundaries;
pub mod erasures;
pub mod owners;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use brackish_compute::{ReferenceTable, revisions_schema};
use brackish_error::{Code, Context, OrCode, Result};
use brackish_schemas::{Definitions, Mistakes, Offset, Offsets, Partition, SourceFile, Time, UTC};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::document::numbered::Numbered;
use crate::storage::{FileRef, Storage};
use crate::{Ends, parquet_file};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RevisionNumber(pub u64);

impl fmt::Display for RevisionNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The project's files as they were applied, and the definitions that were made through the API.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Revision {
    pub created: Time,
    pub author: String,
    /// How it differs from the revision before it, as in "change view delays".
    pub changes: Vec<String>,
    /// The revision that a rollback returned to.
    pub restores: Option<RevisionNumber>,
    pub files: Vec<SourceFile>,
    pub tables: BTreeMap<String, FileRef>,
    /// The text of each `.proto` file that a stream needs, by its path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub schemas: BTreeMap<String, String>,
    /// The account that made a file through the API, by the file's path. Such a file has one statement.
    pub owners: BTreeMap<String, String>,
    /// What its SQL meant when it was applied: [`brackish_compute::DIALECT`], or 0 for DataFusion's own dialect.
    #[serde(default)]
    pub dialect: u32,
}

impl Revision {
    /// Also gives the `.proto` files that its definitions need, which may be fewer than it has.
    pub fn parse(&self) -> (Definitions, Mistakes, BTreeMap<String, String>) {
        const MISSING: &str =
            "the catalog has no such file; put the stream in the project's files, and run `brackish apply`";
        let (mut definitions, mut mistakes) = brackish_schemas::sql::parse(&self.files);
        let open = |path: &str| self.schemas.get(path).cloned().ok_or(MISSING.to_owned());
        let schemas = definitions.load_schemas(&open, &mut mistakes);
        (definitions, mistakes, schemas)
    }
}

/// What a stream reads, and what the user has decided about it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StreamState {
    /// Random. It keeps this stream's consumer groups apart from those of another project on the same topic.
    pub id: String,
    pub epoch: i32,
    pub topic: String,
    /// `None` until the topic is made.
    pub topic_id: Option<String>,
    /// The epoch in which each earlier topic was last read, by its id.
    pub earlier: BTreeMap<String, i32>,
    /// Brackish created the topic.
    pub is_ours: bool,
    /// The ranges of this epoch that are not read: those before `start_from`, and accepted losses.
    pub skipped: Vec<Skip>,
    pub paused: Option<Ends>,
    /// The log was found to have other records than the archive at the same offsets.
    #[serde(default)]
    pub has_diverged: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Skip {
    pub partition: Partition,
    pub start: Offset,
    pub end: Offset,
}

impl StreamState {
    pub fn skip_at(&self, partition: Partition, offset: Offset) -> Option<&Skip> {
        self.skipped.iter().find(|skip| skip.partition == partition && (skip.start..skip.end).contains(&offset))
    }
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
    pub erasures: erasures::Erasures,
}

impl Catalog {
    pub fn new(storage: &Storage) -> Self {
        Self {
            storage: storage.clone(),
            revisions: Numbered { storage: storage.clone(), folder: "catalog/revisions".into() },
            erasures: erasures::Erasures::new(storage),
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
            .or_code(Code::Transient)
    }

    pub async fn revision(&self, number: RevisionNumber) -> Result<Revision> {
        let path = self.revisions.path(number.0);
        let missing = || format!("the catalog has no revision {number}; if it was lost, restore {path} from a backup");
        self.revisions.get(number.0).await?.with_context(missing).or_code(Code::Damaged)
    }

    /// Returns false if another revision took the number first.
    pub async fn add(&self, number: RevisionNumber, revision: &Revision, tables: Vec<TableFile>) -> Result<bool> {
        for table in tables {
            self.storage.create(&table.file.path, table.content).await?;
        }
        self.revisions.create(number.0, revision).await
    }

    /// Only an erasure changes a revision that is there.
    pub async fn overwrite(&self, number: RevisionNumber, revision: &Revision) -> Result<()> {
        self.storage.overwrite(&self.revisions.path(number.0), crate::document::encode(revision)?).await
    }

    /// How far a sink has delivered a stream, as the connectors role has stored it. `None` if it has not begun.
    pub async fn sink_offsets(&self, sink: &str, stream: &str) -> Result<Option<Offsets>> {
        #[derive(Deserialize)]
        struct SinkPosition {
            stream: Option<String>,
            offsets: Offsets,
        }
        let stored = self.numbered(format!("catalog/sinks/{sink}")).latest::<SinkPosition>().await?;
        Ok(stored.filter(|(_, own)| own.stream.as_deref() == Some(stream)).map(|(_, own)| own.offsets))
    }

    pub async fn tables(&self, revision: &Revision) -> Result<BTreeMap<String, ReferenceTable>> {
        let mut tables = BTreeMap::new();
        for (name, file) in &revision.tables {
            let rows = parquet_file::decode(self.storage.read(file).await?, None)?;
            tables.insert(name.clone(), ReferenceTable { id: file.path.clone(), rows });
        }
        Ok(tables)
    }

    /// The rows of `system.revisions`.
    pub async fn history(&self, live: RevisionNumber) -> Result<RecordBatch> {
        let mut all = Vec::new();
        for number in self.revisions.numbers().await? {
            all.push((number, self.revision(RevisionNumber(number)).await?));
        }
        let text = |part: fn(&Revision) -> String| -> ArrayRef {
            Arc::new(StringArray::from_iter_values(all.iter().map(|(_, revision)| part(revision))))
        };
        let times = TimestampMicrosecondArray::from_iter_values(all.iter().map(|(_, revision)| revision.created.0));
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from_iter_values(all.iter().map(|(number, _)| *number as i64))),
            Arc::new(times.with_timezone(UTC)),
            text(|revision| revision.author.clone()),
            text(|revision| revision.changes.join(", ")),
            Arc::new(all.iter().map(|(_, revision)| Some(revision.restores?.0 as i64)).collect::<Int64Array>()),
            Arc::new(all.iter().map(|(number, _)| Some(*number == live.0)).collect::<BooleanArray>()),
            text(|revision| {
                let files = revision.files.iter().map(|file| format!("-- {}\n{}", file.path, file.text));
                files.collect::<Vec<_>>().join("\n;\n")
            }),
        ];
        Ok(RecordBatch::try_new(revisions_schema(), columns)?)
    }

    fn states(&self, stream: &str) -> Numbered {
        self.numbered(format!("catalog/streams/{stream}"))
    }

    fn numbered(&self, folder: String) -> Numbered {
        Numbered { storage: self.storage.clone(), folder }
    }

    pub async fn stream_state(&self, stream: &str) -> Result<Option<(u64, StreamState)>> {
        self.states(stream).latest().await
    }

    /// Returns false if another state took the number first.
    pub async fn set_stream_state(&self, stream: &str, number: u64, state: &StreamState) -> Result<bool> {
        self.states(stream).create(number, state).await
    }
}
