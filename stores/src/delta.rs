//! The commit protocol of a Delta Lake table.
//!
//! A commit succeeds only on top of the version that its writer read. A writer that has fallen behind reloads, and
//! decides for itself whether its change still holds.
//!
//! Delta's own log has no checksums: a commit that is emptied, or has a changed path, reads as a valid table with other
//! files. So a commit can carry a checksum of the table's version and files, as an application transaction, which
//! checkpoints keep and other engines pass over.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{DataType, FieldRef, Schema};
use brackish_error::{Code, Error, OrCode, Result, bail, err};
use brackish_runtime::now;
use brackish_schemas::Time;
use chrono::SecondsFormat;
use deltalake_core::checkpoints::{cleanup_expired_logs_for, cleanup_metadata};
use deltalake_core::kernel::engine::arrow_conversion::TryIntoKernel;
use deltalake_core::kernel::transaction::{CommitBuilder, CommitProperties, TransactionError};
use deltalake_core::kernel::{Action, Add, MetadataExt, Remove, StructType, Transaction, new_metadata};
use deltalake_core::logstore::{StorageConfig, default_logstore};
use deltalake_core::protocol::{DeltaOperation, SaveMode};
use deltalake_core::{DeltaTable, DeltaTableError};
use futures::TryStreamExt;
use object_store::prefix::PrefixStore;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::storage::Storage;

const CHECKSUM: &str = "brackish.checksum";
/// As `delta.logRetentionDuration` says.
const LOG_TIME: Duration = Duration::from_hours(1);
/// However old. A writer that stood still for more commits than these could create one that was cleaned away.
const KEPT_COMMITS: u64 = 40;
const LAST_MILLISECOND: i64 = 253_402_300_799_999_000;

#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub enum Commit {
    Done,
    /// Another writer came first, and nothing was changed.
    Lost,
}

/// A data file, by its path below the table's folder.
pub struct DataFile {
    pub path: String,
    pub bytes: u64,
    pub rows: u64,
    /// What lets other engines skip it. `None` if it has no rows.
    pub times: Option<TimeBounds>,
}

/// The least and the greatest value of a column of times or dates that has no nulls.
#[derive(Clone)]
pub struct TimeBounds {
    pub column: FieldRef,
    pub range: RangeInclusive<Time>,
}

impl DataFile {
    fn statistics(&self) -> String {
        let Some(TimeBounds { column, range }) = &self.times else {
            return json!({"numRecords": self.rows}).to_string();
        };
        // Delta keeps milliseconds, so both ends are rounded outwards. No reader takes a year past 9999.
        let spell = |micros: i64| match (column.data_type(), Time(micros.min(LAST_MILLISECOND)).utc()) {
            (DataType::Date32, time) => time.date_naive().to_string(),
            (_, time) => time.to_rfc3339_opts(SecondsFormat::Millis, true),
        };
        let name = column.name();
        let least = spell(range.start().0);
        let greatest = spell(range.end().0 + 999);
        json!({"numRecords": self.rows, "minValues": {name: least}, "maxValues": {name: greatest}, "nullCount": {name: 0}})
            .to_string()
    }
}

/// The columns of a table. The last is the one that it is partitioned by.
pub struct Shape(pub Schema);

impl Shape {
    fn columns(&self) -> Result<StructType> {
        Ok((&self.0).try_into_kernel()?)
    }

    fn partition_column(&self) -> Vec<String> {
        self.0.fields().last().map(|field| field.name().clone()).into_iter().collect()
    }
}

#[derive(Default)]
pub struct Change {
    pub add: Vec<DataFile>,
    pub remove: Vec<String>,
    /// The files change, and the rows do not.
    pub rearranges: bool,
    pub reshape: Option<Shape>,
    /// Those that get other values.
    pub properties: Vec<(&'static str, String)>,
    /// An application transaction, for which the table remembers this commit's version.
    pub marker: Option<String>,
    pub has_checksum: bool,
}

/// It does not depend on the files' order. A transaction's version cannot be negative.
fn checksum(version: u64, files: impl IntoIterator<Item = (String, u64)>) -> i64 {
    let hashes = files.into_iter().map(|(path, bytes)| xxh3_64_with_seed(path.as_bytes(), bytes));
    (hashes.fold(xxh3_64_with_seed(b"", version), u64::wrapping_add) >> 1) as i64
}

pub struct Table {
    table: DeltaTable,
    pub folder: String,
    /// The version whose checksum is known to match.
    checked: Option<u64>,
}

impl Table {
    pub fn new(storage: &Storage, folder: String) -> Result<Self> {
        // The library sees the store under a made-up address. Given the real location, it would decode any `%` in
        // it twice.
        let url = url::Url::parse(&format!("brackish://store/{folder}/"))?;
        let prefixed = Arc::new(PrefixStore::new(Arc::clone(&storage.store), folder.as_str()));
        let log = default_logstore(prefixed, Arc::clone(&storage.store), &url, &StorageConfig::default());
        Ok(Self { table: DeltaTable::new(log), folder, checked: None })
    }

    /// Makes the next refresh read the whole log again.
    pub fn forget(&mut self) {
        self.table = DeltaTable::new(self.table.log_store());
        self.checked = None;
    }

    pub fn unreadable(&self, cause: impl std::fmt::Display) -> Error {
        // The library's errors may end in a backtrace.
        let cause = cause.to_string().lines().next().unwrap_or_default().to_owned();
        err!(Damaged, "cannot read {}/_delta_log: {cause}", self.folder)
    }

    /// Moves to the latest version. Returns false if the table does not exist.
    pub async fn refresh(&mut self, storage: &Storage) -> Result<bool> {
        let log = format!("{}/_delta_log", self.folder);
        let version_of = |name: &String| name.split('.').next()?.parse::<u64>().ok();
        let highest = storage.names(&log).await?.iter().filter_map(version_of).max();
        // The log has lost commits, or has been written anew.
        if highest < self.version() {
            self.forget();
        }
        if highest.is_none() {
            return Ok(false);
        }
        // Versions that this process had not yet seen may have been cleaned away since.
        if self.table.update_state().await.is_err() {
            self.forget();
            if let Err(error) = self.table.load().await {
                // If the store itself is down, that is the error.
                storage.names(&log).await?;
                return Err(self.unreadable(error));
            }
        }
        Ok(true)
    }

    /// True too for a table in which no commit has had a checksum yet.
    pub async fn matches_checksum(&mut self) -> Result<bool> {
        if self.checked != self.version() {
            if let Some(stated) = self.marked(CHECKSUM).await?
                && stated as i64 != checksum(self.version().unwrap_or_default(), self.files()?)
            {
                return Ok(false);
            }
            self.checked = self.version();
        }
        Ok(true)
    }

    /// Creates the table, unless another process just did.
    pub async fn create(&mut self, storage: &Storage, shape: &Shape, properties: &[(&str, &str)]) -> Result<()> {
        let common = [("delta.checkpointInterval", "20"), ("delta.logRetentionDuration", "interval 1 hours")];
        let created = DeltaTable::new(self.table.log_store())
            .create()
            .with_columns(shape.columns()?.fields().cloned())
            .with_partition_columns(shape.partition_column())
            .with_configuration(common.iter().chain(properties).map(|(key, value)| (*key, Some(*value))))
            .with_raise_if_key_not_exists(false)
            .with_commit_properties(CommitProperties::default().with_max_retries(0))
            .await;
        match created {
            Ok(table) => self.table = table,
            Err(_) if self.refresh(storage).await? => {}
            Err(error) => bail!(Transient, "cannot create the Delta table {}: {error}", self.folder),
        }
        Ok(())
    }

    pub fn version(&self) -> Option<u64> {
        self.table.version()
    }

    pub fn property(&self, key: &str) -> Result<Option<&String>> {
        Ok(self.table.snapshot()?.metadata().configuration().get(key))
    }

    /// Those of some properties that the table does not have yet.
    pub fn lacking(&self, mut wanted: Vec<(&'static str, String)>) -> Result<Vec<(&'static str, String)>> {
        let present = self.table.snapshot()?.metadata().configuration();
        wanted.retain(|(key, value)| present.get(*key) != Some(value));
        Ok(wanted)
    }

    pub fn has_shape(&self, shape: &Shape) -> Result<bool> {
        Ok(*self.table.snapshot()?.schema() == shape.columns()?)
    }

    /// The path and size of each data file.
    pub fn files(&self) -> Result<Vec<(String, u64)>> {
        Ok(self
            .table
            .snapshot()?
            .log_data()
            .iter()
            .map(|file| (file.path().into_owned(), file.size() as u64))
            .collect())
    }

    /// When each file that left the table did so.
    pub async fn removals(&self) -> Result<HashMap<String, Time>> {
        let log = self.table.log_store();
        let tombstones = self.table.snapshot()?.all_tombstones(log.as_ref());
        let removals =
            tombstones.map_ok(|file| (file.path().into_owned(), Time(file.deletion_timestamp().unwrap_or(0) * 1_000)));
        removals.try_collect().await.or_code(Code::Transient)
    }

    /// The version of the latest commit with this marker.
    pub async fn marked(&self, marker: &str) -> Result<Option<u64>> {
        let version = self.table.snapshot()?.transaction_version(self.table.log_store().as_ref(), marker).await;
        Ok(version.or_code(Code::Transient)?.map(|version| version as u64))
    }

    pub async fn commit(&mut self, change: Change) -> Result<Commit> {
        let millis = now().0 / 1_000;
        let data_change = !change.rearranges;
        let snapshot = self.table.snapshot()?;
        let version = self.version().unwrap_or_default() + 1;
        let mut actions = Vec::new();
        let mut transactions = Vec::from_iter(change.marker.map(|marker| Transaction::new(marker, version as i64)));
        if change.has_checksum {
            let mut files: HashMap<String, u64> = self.files()?.into_iter().collect();
            change.remove.iter().for_each(|path| _ = files.remove(path));
            files.extend(change.add.iter().map(|file| (file.path.clone(), file.bytes)));
            transactions.push(Transaction::new(CHECKSUM, checksum(version, files)));
        }
        if change.reshape.is_some() || !change.properties.is_empty() {
            let old = snapshot.metadata();
            let mut properties = old.configuration().clone();
            properties.extend(change.properties.into_iter().map(|(key, value)| (key.to_owned(), value)));
            let new = match &change.reshape {
                Some(shape) => new_metadata(&shape.columns()?, shape.partition_column(), properties)?,
                None => new_metadata(&snapshot.schema(), old.partition_columns(), properties)?,
            };
            actions.push(Action::Metadata(new.with_table_id(old.id().to_owned())?));
        }
        let remove = |path| Remove { path, data_change, deletion_timestamp: Some(millis), ..Remove::default() };
        actions.extend(change.remove.into_iter().map(|path| Action::Remove(remove(path))));
        for file in change.add {
            let partition = file.path.split_once('/').and_then(|(folder, _)| folder.split_once('='));
            actions.push(Action::Add(Add {
                partition_values: partition
                    .map(|(column, value)| (column.into(), Some(value.into())))
                    .into_iter()
                    .collect(),
                stats: Some(file.statistics()),
                size: file.bytes as i64,
                path: file.path,
                modification_time: millis,
                data_change,
                ..Add::default()
            }));
        }
        let operation = match change.rearranges {
            true => DeltaOperation::Optimize { predicate: None, target_size: 0 },
            false => DeltaOperation::Write { mode: SaveMode::Append, partition_by: None, predicate: None },
        };
        let properties = CommitProperties::default().with_max_retries(0).with_cleanup_expired_logs(Some(false));
        let properties = properties.with_application_transactions(transactions);
        let commit = CommitBuilder::from(properties).with_actions(actions);
        match commit.build(Some(snapshot), self.table.log_store(), operation).await {
            Ok(done) => {
                self.table.state = Some(done.snapshot);
                self.checked = change.has_checksum.then_some(version);
                Ok(Commit::Done)
            }
            Err(DeltaTableError::Transaction { source: TransactionError::MaxCommitAttempts(_) }) => Ok(Commit::Lost),
            Err(error) => bail!(Transient, "cannot commit to {}: {error}", self.folder),
        }
    }

    /// Removes the entries of the table's own log that are old and covered by a checkpoint. They count as old sooner if
    /// its rows have a short `retention`.
    pub async fn clean_log(&self, retention: Option<Duration>) -> Result<()> {
        let Some(retention) = retention.filter(|retention| *retention < LOG_TIME) else {
            return cleanup_metadata(&self.table, None).await.map(drop).or_code(Code::Transient);
        };
        let oldest = self.version().unwrap_or_default().saturating_sub(KEPT_COMMITS);
        let log = self.table.log_store();
        let cleaned = cleanup_expired_logs_for(oldest, log.as_ref(), (now() - retention).0 / 1_000, None).await;
        cleaned.map(drop).or_code(Code::Transient)
    }
}

/// The property by which checkpoints stop listing a removed file once its rows have expired anyway, or after the usual week.
pub fn forgetting_after(retention: Option<Duration>) -> Vec<(&'static str, String)> {
    let shorter = retention.filter(|retention| *retention < Duration::from_hours(7 * 24));
    let interval = shorter.map(|retention| format!("interval {} seconds", retention.as_secs()));
    interval.map(|interval| ("delta.deletedFileRetentionDuration", interval)).into_iter().collect()
}
