//! A folder of JSON documents numbered from 1. Creating the next number is how a writer wins a race.

use brackish_error::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::document;
use crate::storage::Storage;

/// Of a document that is replaced again and again.
const KEPT_VERSIONS: u64 = 8;
pub const MAX_TRIES: usize = 20;

#[derive(Clone)]
pub struct Numbered {
    pub storage: Storage,
    pub folder: String,
}

impl Numbered {
    pub fn path(&self, number: u64) -> String {
        format!("{}/{number:010}.json", self.folder)
    }

    /// In rising order.
    pub async fn numbers(&self) -> Result<Vec<u64>> {
        let names = self.storage.few_names(&self.folder).await?;
        let mut numbers: Vec<u64> = names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub async fn highest(&self) -> Result<Option<u64>> {
        Ok(self.numbers().await?.pop())
    }

    pub async fn get<T: DeserializeOwned>(&self, number: u64) -> Result<Option<T>> {
        let path = self.path(number);
        let bytes = self.storage.get(&path).await?;
        bytes.map(|bytes| document::decode(&path, &bytes)).transpose()
    }

    pub async fn latest<T: DeserializeOwned>(&self) -> Result<Option<(u64, T)>> {
        let Some(number) = self.highest().await? else { return Ok(None) };
        Ok(self.get(number).await?.map(|document| (number, document)))
    }

    /// Creates a version and prunes old ones. Returns the highest number after it, unless another writer came first.
    pub async fn replace<T: Serialize>(&self, number: u64, document: &T) -> Result<Option<u64>> {
        if !self.create(number, document).await? {
            return Ok(None);
        }
        let numbers = self.numbers().await?;
        if number.is_multiple_of(KEPT_VERSIONS) {
            let old = numbers.iter().filter(|old| *old + KEPT_VERSIONS <= number);
            self.storage.delete(&old.map(|old| self.path(*old)).collect::<Vec<_>>()).await?;
        }
        // Pruning frees old numbers, which a stale writer can create again.
        Ok(numbers.last().copied().filter(|highest| *highest < number + KEPT_VERSIONS))
    }

    /// Returns false if another writer took the number.
    pub async fn create<T: Serialize>(&self, number: u64, document: &T) -> Result<bool> {
        self.storage.create(&self.path(number), document::encode(document)?).await
    }
}
