//! Whether a generation already has an event, or had it until it expired. An earlier copy has the same event time, so only that hour or day is searched.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use brackish_compute::{Identity, StreamPlan};
use brackish_error::{Error, Result};
use brackish_runtime::{blocking, cores};
use brackish_schemas::Time;
use brackish_stores::generations::{PeriodFile, StreamFiles};
use brackish_stores::parquet_file;
use brackish_stores::seals::decode_identities;
use brackish_stores::storage::Storage;
use futures::{StreamExt, TryStreamExt};
use moka::future::Cache;
use moka::policy::EvictionPolicy;

/// The cache holds this many identities of 16 bytes, or one period's if that is more.
const MAX_CACHED: u32 = 8 << 20;

/// One period's, sorted.
type Identities = Arc<Vec<Identity>>;

pub struct DedupIndex {
    storage: Storage,
    stream: Arc<StreamPlan>,
    files: Arc<StreamFiles>,
    cache: Cache<Time, Identities>,
}

impl DedupIndex {
    pub fn new(storage: &Storage, stream: &Arc<StreamPlan>, files: Arc<StreamFiles>) -> Self {
        // The default policy would refuse a period that is new, and load it again for each batch.
        let cache = Cache::builder()
            .max_capacity(MAX_CACHED.into())
            .weigher(|_, known: &Identities| known.len().min(MAX_CACHED as usize) as u32)
            .eviction_policy(EvictionPolicy::lru())
            .build();
        Self { storage: storage.clone(), stream: Arc::clone(stream), files, cache }
    }

    /// For each event, given by its time and identity, whether the generation has it.
    pub async fn contains(&self, times: &[i64], identities: &[Identity]) -> Result<Vec<bool>> {
        let mut found = vec![false; times.len()];
        let expired = self.files.seal.identities.iter().filter_map(|file| Some(*file.times.as_ref()?.end()));
        let Some(last) = self.files.events.last().map(|file| file.period).max(expired.max()) else { return Ok(found) };
        let mut rows: BTreeMap<Time, Vec<usize>> = BTreeMap::new();
        for (row, time) in times.iter().enumerate() {
            let period = self.stream.definition.partition_by.floor(*time);
            if period <= last {
                rows.entry(period).or_default().push(row);
            }
        }
        let loads = futures::stream::iter(rows).map(|(period, rows)| async move {
            Ok::<_, Error>((brackish_budget::unmetered(self.period(period)).await?, rows))
        });
        let mut loads = loads.buffer_unordered(2 * cores());
        while let Some((known, rows)) = loads.try_next().await? {
            rows.into_iter().for_each(|row| found[row] = known.binary_search(&identities[row]).is_ok());
        }
        Ok(found)
    }

    fn files_of(&self, period: Time) -> &[PeriodFile] {
        let files = &self.files.events[self.files.events.partition_point(|file| file.period < period)..];
        &files[..files.partition_point(|file| file.period == period)]
    }

    /// The files that may have identities of the period's expired events.
    fn expired_in(&self, period: Time) -> impl Iterator<Item = &PeriodFile> {
        let end = Time(period.0 + self.stream.definition.partition_by.micros());
        let overlaps = move |times: &RangeInclusive<Time>| *times.start() < end && *times.end() >= period;
        self.files.seal.identities.iter().filter(move |file| file.times.as_ref().is_some_and(overlaps))
    }

    /// Readers who want a period at the same time load it once.
    async fn period(&self, period: Time) -> Result<Identities> {
        if self.files_of(period).is_empty() && self.expired_in(period).next().is_none() {
            return Ok(Identities::default());
        }
        let entry =
            self.cache.entry(period).or_try_insert_with(self.load(period)).await.map_err(Arc::unwrap_or_clone)?;
        if entry.is_fresh() {
            // It would otherwise evict only after dozens of loads.
            self.cache.run_pending_tasks().await;
        }
        Ok(entry.into_value())
    }

    async fn load(&self, period: Time) -> Result<Identities> {
        let mut known = Vec::new();
        for file in self.expired_in(period).collect::<Vec<_>>() {
            let content = self.storage.read(&file.file).await?;
            known.extend(blocking(move || decode_identities(content)).await?);
        }
        known.sort();
        for file in self.files_of(period) {
            let content = self.storage.read(&file.file).await?;
            let stream = Arc::clone(&self.stream);
            known = blocking(move || {
                known.extend(stream.identities(&parquet_file::decode(content, stream.identity_columns().as_deref())?)?);
                // This sort finds the run that is already in order.
                known.sort();
                Ok(known)
            })
            .await?;
        }
        Ok(Arc::new(known))
    }
}
