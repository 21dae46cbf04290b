//! Parquet files in a folder for each UTC hour of the event time, named as Hive and Trino name partitions.
//!
//! A delivery's range of offsets is recorded before its files are written, and its number is in their names. So one that
//! was cut short is repeated into the same files, and no row is there twice.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use arrow::array::UInt32Array;
use arrow::compute::take_record_batch;
use async_trait::async_trait;
use brackish_compute::SinkPlan;
use brackish_error::{Context, Result, ensure};
use brackish_runtime::blocking;
use brackish_schemas::{Granularity, Time};
use brackish_stores::storage::{Storage, nonce};
use brackish_stores::{Stores, parquet_file};
use futures::{StreamExt, TryStreamExt};

use super::owner::Owner;
use super::progress::SinkPosition;
use super::{BatchPolicy, Delivery, Destination};
use crate::connections::Folder;
use crate::given::Given;

pub const EVERY: Duration = Duration::from_mins(1);
const FILES_AT_ONCE: usize = 8;

pub struct Files {
    folder: Folder,
    path: String,
    every: Duration,
    storage: Option<Storage>,
    /// A replay's files need names of their own.
    is_replacing: bool,
}

pub fn configure(folder: &Folder, plan: &SinkPlan, given: &mut Given) -> Option<Box<dyn Destination>> {
    if let Some(column) = plan.columns.iter().find(|column| matches!(column.name.to_lowercase().as_str(), "dt" | "hr"))
    {
        given.refuse(&format!("the folders are called `dt` and `hr`; give the column `{}` another name", column.name));
    }
    let path = path(plan, given);
    let every = given.period("every", EVERY);
    Some(Box::new(Files { folder: folder.clone(), path, every, storage: None, is_replacing: false }))
}

/// The sink's folder, below the connection's.
pub fn path(plan: &SinkPlan, given: &mut Given) -> String {
    let path = given.optional("path", |path| {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-=".contains(&byte);
        let is_name = |name: &str| !name.is_empty() && !name.starts_with('.') && name.bytes().all(is_plain);
        let path = Some(path.trim_matches('/').to_owned()).filter(|path| path.split('/').all(is_name));
        path.ok_or("must be a folder below the connection's, of letters, digits, `.`, `_`, `-` and `=`".into())
    });
    path.unwrap_or_else(|| plan.name.clone())
}

fn hour_folder(hour: Time) -> String {
    hour.utc().format("dt=%Y-%m-%d/hr=%H").to_string()
}

impl Files {
    fn storage(&self) -> Result<&Storage> {
        self.storage.as_ref().context("the folder is not open")
    }

    /// The files that a replay of `range` stands in for: those of the deliveries up to `own`.
    pub async fn start_replacing(&mut self, own: &SinkPosition, range: &Range<Time>) -> Result<Vec<String>> {
        let is_hour = |time: Time| [i64::MIN, i64::MAX].contains(&time.0) || Granularity::Hour.floor(time.0) == time;
        ensure!(
            is_hour(range.start) && is_hour(range.end),
            Invalid,
            "files are replaced by the hour, so give whole hours in UTC"
        );
        self.is_replacing = true;
        let is_replaced = |path: &str| {
            let (folder, name) = path.strip_prefix(&self.path)?.rsplit_once('/')?;
            let hour = chrono::NaiveDateTime::parse_from_str(&format!("{folder}:00"), "/dt=%Y-%m-%d/hr=%H:%M").ok()?;
            let number: u64 = name.strip_prefix(&own.id)?.split(['-', '.']).nth(1)?.parse().ok()?;
            Some(number <= own.deliveries && range.contains(&Time(hour.and_utc().timestamp_micros())))
        };
        let listed = self.storage()?.list(&self.path).await?;
        Ok(listed.into_iter().map(|file| file.path).filter(|path| is_replaced(path) == Some(true)).collect())
    }

    pub async fn delete(&self, paths: &[String]) -> Result<()> {
        self.storage()?.delete(paths).await
    }
}

#[async_trait]
impl Destination for Files {
    fn batch_policy(&self) -> BatchPolicy {
        BatchPolicy { records: 1 << 20, every: self.every, repeats_exactly: true }
    }

    async fn open(&mut self, _: &Stores, _: &str) -> Result<()> {
        self.storage = Some(self.folder.open()?);
        Ok(())
    }

    async fn probe(&mut self, stores: &Stores, _: Option<&Owner>) -> Result<String> {
        self.open(stores, "").await?;
        self.storage()?.names(&self.path).await.map(|_| "The folder can be read.".into())
    }

    async fn deliver(&mut self, Delivery { rows, times, .. }: Delivery, reached: &mut SinkPosition) -> Result<()> {
        let mut hours: BTreeMap<Time, Vec<u32>> = BTreeMap::new();
        (0..).zip(times).for_each(|(row, time)| hours.entry(Granularity::Hour.floor(time)).or_default().push(row));
        let suffix = if self.is_replacing { format!("-{}", nonce()) } else { String::new() };
        let storage = self.storage()?;
        let name = format!("{}-{:010}{suffix}.parquet", reached.id, reached.deliveries);
        let write = |(hour, indices): (Time, Vec<u32>)| {
            let rows = rows.clone();
            let path = format!("{}/{}/{name}", self.path, hour_folder(hour));
            async move {
                let encode =
                    move || parquet_file::encode_for_others(&take_record_batch(&rows, &UInt32Array::from(indices))?);
                storage.create(&path, blocking(encode).await?).await.map(drop)
            }
        };
        futures::stream::iter(hours).map(write).buffer_unordered(FILES_AT_ONCE).try_collect().await
    }

    fn as_files(&mut self) -> Option<&mut Files> {
        Some(self)
    }
}
