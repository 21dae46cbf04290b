//! Erasures. They stand outside the revisions, so no rollback undoes one, and hold their subjects only as keyed hashes.
//!
//! One register lists them, and says how many are finished. Each has a document of its own, and then a receipt.

use std::collections::BTreeMap;
use std::sync::Arc;

use brackish_error::{Context, Error, Result};
use brackish_schemas::erasure::Subjects;
use brackish_schemas::{Offsets, Time};
use moka::future::Cache;
use serde::{Deserialize, Serialize};

use super::RevisionNumber;
use crate::document::numbered::Numbered;
use crate::storage::{Damaged, Storage, nonce};
use crate::{Notice, Register, SCRATCH, document};

/// How many subjects' fingerprints a process keeps in memory, at about 100 bytes each.
const MAX_CACHED_SUBJECTS: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Erasure {
    /// Every record that was in the logs at this time is covered.
    pub at: Time,
    pub author: String,
    pub subjects: Arc<Subjects>,
    /// By stream.
    pub scopes: BTreeMap<String, Scope>,
}

/// What an erasure covers of one stream.
#[derive(Serialize, Deserialize)]
pub struct Scope {
    /// Its definition of the stream says whom a record is about, whatever later ones say.
    pub revision: RevisionNumber,
    pub epoch: i32,
    pub topic_id: Option<String>,
    pub ends: Offsets,
}

/// An erasure as the register and tasks name it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// From 1. A dry run has 0.
    pub number: u64,
    pub at: Time,
    pub path: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub entries: Vec<Entry>,
    /// They finish in their order.
    pub finished: usize,
}

impl Listing {
    pub fn pending(&self) -> &[Entry] {
        &self.entries[self.finished..]
    }
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    text: String,
}

pub struct Erasures {
    pub listing: Register<Listing>,
    /// Held while this process works on the pending ones.
    pub finishing: tokio::sync::Mutex<()>,
    receipts: Numbered,
    loaded: Cache<String, Arc<Erasure>>,
}

impl Erasures {
    pub(super) fn new(storage: &Storage) -> Self {
        let weight = |_: &String, erasure: &Arc<Erasure>| erasure.subjects.count as u32 + 10;
        Self {
            listing: Register::witnessed(storage, "catalog/erasures", Notice::LostNewest),
            finishing: Default::default(),
            receipts: Numbered { storage: storage.clone(), folder: "catalog/receipts".into() },
            loaded: Cache::builder().max_capacity(MAX_CACHED_SUBJECTS).weigher(weight).build(),
        }
    }

    async fn write(&self, folder: &str, erasure: &Erasure) -> Result<Entry> {
        let path = format!("{folder}/{}.json", nonce());
        self.receipts.storage.create(&path, document::encode(erasure)?).await?;
        Ok(Entry { number: 0, at: erasure.at, path })
    }

    /// Stores one for a dry run. No reader of records sees it, and the caller deletes it.
    pub async fn draft(&self, erasure: &Erasure) -> Result<Entry> {
        self.write(&format!("{SCRATCH}/{}", nonce()), erasure).await
    }

    /// From here on it will be carried out, whatever becomes of this process.
    pub async fn record(&self, erasure: &Erasure) -> Result<Entry> {
        let written = self.write("catalog/subjects", erasure).await?;
        let add = |listing: &mut Listing| {
            let entry = Entry { number: listing.entries.len() as u64 + 1, ..written.clone() };
            listing.entries.push(entry.clone());
            Ok::<_, Error>(entry)
        };
        self.listing.change(add).await
    }

    pub async fn load(&self, Entry { path, .. }: &Entry) -> Result<Arc<Erasure>> {
        let read = async {
            let content = self.receipts.storage.get(path).await?.ok_or_else(|| Damaged::missing(path))?;
            document::decode(path, &content).map(Arc::new)
        };
        self.loaded.try_get_with_by_ref(path, brackish_budget::unmetered(read)).await.map_err(Arc::unwrap_or_clone)
    }

    /// The erasures before it are finished already.
    pub async fn finish(&self, entry: &Entry, text: String) -> Result<()> {
        self.receipts.create(entry.number, &Receipt { text }).await?;
        let mark = |listing: &mut Listing| {
            listing.finished = listing.finished.max(entry.number as usize);
            Ok(())
        };
        self.listing.change(mark).await
    }

    pub async fn receipt(&self, number: u64) -> Result<String> {
        let receipt = self.receipts.get::<Receipt>(number).await?;
        Ok(receipt.with_context(|| format!("erasure {number} has no receipt"))?.text)
    }
}
