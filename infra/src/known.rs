//! Whether a generation already has an event. An earlier copy has the same event time, so only that hour is searched.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use brackish_compute::{Identity, StreamPlan};
use brackish_schemas::Time;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use crate::generations::{PeriodFile, StreamFiles};
use crate::storage::Storage;
use crate::{blocking, cores, parquet_file};

/// The cache holds this many identities of 16 bytes, or one period's if that is more.
const MAX_CACHED: usize = 8 << 20;
/// How many periods can be loaded at once.
const LOADERS: usize = 16;

pub struct Known {
    storage: Storage,
    stream: Arc<StreamPlan>,
    files: Arc<StreamFiles>,
    cache: Mutex<Cache>,
    /// A period always takes the same one, so readers who want it at the same time load it once.
    loaders: [tokio::sync::Mutex<()>; LOADERS],
}

#[derive(Default)]
struct Cache {
    /// Each period's identities, sorted.
    periods: HashMap<Time, Arc<Vec<Identity>>>,
    total: usize,
}

impl Known {
    pub fn new(storage: &Storage, stream: &Arc<StreamPlan>, files: Arc<StreamFiles>) -> Self {
        Self {
            storage: storage.clone(),
            stream: Arc::clone(stream),
            files,
            cache: Mutex::default(),
            loaders: Default::default(),
        }
    }

    /// For each event, given by its time and identity, whether the generation has it.
    pub async fn contains(&self, times: &[i64], identities: &[Identity]) -> Result<Vec<bool>> {
        let mut found = vec![false; times.len()];
        let Some(last) = self.files.events.last() else { return Ok(found) };
        let mut rows: BTreeMap<Time, Vec<usize>> = BTreeMap::new();
        for (row, time) in times.iter().enumerate() {
            let period = self.stream.definition.partition_by.floor(*time);
            if period <= last.period {
                rows.entry(period).or_default().push(row);
            }
        }
        let loads = futures::stream::iter(rows).map(|(period, rows)| async move {
            anyhow::Ok((brackish_budget::unmetered(self.period(period)).await?, rows))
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

    fn cached(&self, period: Time) -> Option<Arc<Vec<Identity>>> {
        self.cache.lock().periods.get(&period).cloned()
    }

    async fn period(&self, period: Time) -> Result<Arc<Vec<Identity>>> {
        if let Some(known) = self.cached(period) {
            return Ok(known);
        }
        let first_file = self.files.events.partition_point(|file| file.period < period);
        let _loader = self.loaders[first_file % LOADERS].lock().await;
        if let Some(known) = self.cached(period) {
            return Ok(known);
        }
        let mut known = Vec::new();
        for file in self.files_of(period) {
            let (content, stream) = (self.storage.read(&file.file).await?, Arc::clone(&self.stream));
            known = blocking(move || {
                known.extend(stream.identities(&parquet_file::decode(content, stream.identity_columns().as_deref())?)?);
                // This sort finds the run that is already in order.
                known.sort();
                Ok(known)
            })
            .await?;
        }
        let known = Arc::new(known);
        if !known.is_empty() {
            let Cache { periods, total } = &mut *self.cache.lock();
            // Any period may go: late events follow no order that an eviction policy could learn.
            while *total + known.len() > MAX_CACHED
                && let Some(evicted) = periods.keys().next().copied()
            {
                *total -= periods.remove(&evicted).map_or(0, |evicted| evicted.len());
            }
            *total += known.len() - periods.insert(period, Arc::clone(&known)).map_or(0, |same| same.len());
        }
        Ok(known)
    }
}
