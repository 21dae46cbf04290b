//! The registered schemas that a stream's records were written with, kept beside its archive.
//!
//! That an id is unknown is kept too, with the position at which it was. So every reader sets the same records aside,
//! even after the id is registered or the registry is gone, until a replay asks again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brackish_error::{Code, Context, OrCode, Result};
use brackish_schemas::registered::{Registered, Writer, WriterSchema, Writers, schema_ids};
use brackish_schemas::{KeysRead, Offset, Offsets, Records, Stream};
use moka::future::Cache;
use serde::{Deserialize, Serialize};

use super::Feed;
use crate::document::numbered::Numbered;

const MAX_CACHED: u64 = 10_000;
/// A node of the registry may lag, so it is asked this long for the ids of a batch that are new to it.
const LAG: Duration = Duration::from_secs(5);
const ASK_EVERY: Duration = Duration::from_millis(250);

/// One look at the registry.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Lookup {
    unknown_before: Offsets,
    found: Option<Registered>,
}

#[derive(Clone)]
struct Resolved {
    unknown_before: Offsets,
    schema: Option<Arc<Result<WriterSchema, String>>>,
}

/// By epoch, since another cluster may have another registry, and by id.
pub struct WriterCache(Cache<(i32, u32), Resolved>);

impl Default for WriterCache {
    fn default() -> Self {
        Self(Cache::new(MAX_CACHED))
    }
}

impl Feed {
    /// What decoding some records under `stream` needs. Fails if the registry is needed and does not answer.
    pub(super) async fn writers(&self, stream: &Stream, records: &Records) -> Result<Writers> {
        match stream.format.has_registry() {
            true => self.writers_of(records, stream.keys_read()).await,
            false => Ok(Writers::new()),
        }
    }

    /// Keeps the schemas that some records name, whatever their stream's format is now.
    pub async fn keep_schemas(&self, records: &Records) -> Result<()> {
        if self.shared.registry.is_some() { self.writers_of(records, KeysRead::None).await.map(drop) } else { Ok(()) }
    }

    async fn writers_of(&self, records: &Records, keys: KeysRead) -> Result<Writers> {
        let mut writers = Writers::new();
        let deadline = Instant::now() + LAG;
        for (id, last) in schema_ids(records, keys) {
            let Resolved { unknown_before, schema } = self.resolve(id, records, last, deadline).await?;
            writers.insert(id, Writer { known_from: unknown_before.get(records.partition), schema });
        }
        Ok(writers)
    }

    /// Makes the records of each id that the registry has by now readable, in every recompute that decodes them again.
    pub async fn ask_registry_again(&self) -> Result<()> {
        let storage = &self.shared.storage;
        let root = format!("archive/{}/_schemas", self.stream);
        let files = storage.list(&root).await?;
        let folders: BTreeSet<&str> = files.iter().filter_map(|file| Some(file.path.rsplit_once('/')?.0)).collect();
        for folder in folders {
            let Some(id) = folder.rsplit('/').next().and_then(|id| id.parse().ok()) else { continue };
            let lookups = Numbered { storage: storage.clone(), folder: folder.to_owned() };
            while let Some((number, Lookup { unknown_before, found })) = lookups.latest().await?
                && unknown_before.iter().next().is_some()
            {
                let found = match (found, &self.shared.registry) {
                    (None, Some(registry)) => registry.by_id(id).await?,
                    (found, _) => found,
                };
                if found.is_none() {
                    break;
                }
                lookups.replace(number + 1, &Lookup { unknown_before: Offsets::default(), found }).await?;
            }
        }
        Ok(())
    }

    /// `last` is the last of the records that names the id.
    async fn resolve(&self, id: u32, records: &Records, last: Offset, deadline: Instant) -> Result<Resolved> {
        let partition = records.partition;
        let cached = self.writers.0.get(&(partition.epoch, id)).await;
        // Another process's replay may have taken back that the id was unknown, so that is always read afresh.
        if let Some(known) =
            cached.filter(|known| known.schema.is_some() && known.unknown_before.get(partition) <= records.start)
        {
            return Ok(known);
        }
        let folder = format!("archive/{}/_schemas/{}/{id}", self.stream, partition.epoch);
        let lookups = Numbered { storage: self.shared.storage.clone(), folder };
        loop {
            let (number, mut lookup): (_, Lookup) = lookups.latest().await?.unwrap_or_default();
            lookup.found.take_if(|found| !found.is_whole() && self.shared.registry.is_some());
            if lookup.found.is_some() || lookup.unknown_before.get(partition) > last {
                let schema = lookup.found.map(|found| Arc::new(found.parse()));
                let known = Resolved { unknown_before: lookup.unknown_before, schema };
                self.writers.0.insert((partition.epoch, id), known.clone()).await;
                return Ok(known);
            }
            let registry = self.shared.registry.as_ref();
            let registry = registry
                .with_context(|| {
                    format!("the schema id {id} of `{}` needs [schema_registry] in brackish.toml", self.stream)
                })
                .or_code(Code::Transient)?;
            // Were the ends read after the registry, a schema could be registered and used in between, and its records
            // would be set aside for good.
            let ends = self.ends().await.map(|ends| ends.offsets).unwrap_or_default();
            lookup.found = registry.by_id(id).await?;
            if lookup.found.is_none() && number == 0 && Instant::now() < deadline {
                tokio::time::sleep(ASK_EVERY).await;
                continue;
            } else if lookup.found.is_none() {
                lookup.unknown_before.advance_all(&ends);
                lookup.unknown_before.advance(partition, Offset(last.0 + 1));
            }
            lookups.replace(number + 1, &lookup).await?;
        }
    }
}
