//! A small document that any process may read or change, such as the accounts.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::numbered::{MAX_TRIES, Numbered};
use crate::recent::Recent;
use crate::storage::Storage;

pub struct Register<T> {
    versions: Numbered,
    known: Mutex<(u64, Arc<T>)>,
    recent: Recent<Arc<T>>,
    /// Changes in one process take turns, and so race only those of others.
    turn: tokio::sync::Mutex<()>,
}

impl<T: Clone + Default + PartialEq + Serialize + DeserializeOwned> Register<T> {
    pub fn new(storage: &Storage, folder: &str) -> Self {
        let versions = Numbered { storage: storage.clone(), folder: folder.to_owned() };
        Self { versions, known: Mutex::default(), recent: Recent::default(), turn: tokio::sync::Mutex::default() }
    }

    /// On S3 it may be half a second old, and older while S3 is down.
    pub async fn recent(&self) -> Result<Arc<T>> {
        if self.versions.storage.is_local() { self.get().await } else { self.recent.get(self.get()).await }
    }

    pub async fn get(&self) -> Result<Arc<T>> {
        Ok(self.load().await?.1)
    }

    async fn load(&self) -> Result<(u64, Arc<T>)> {
        // A version may be pruned between the listing and the reading.
        for _ in 0..MAX_TRIES {
            let (highest, known) = (self.versions.highest().await?, self.known.lock().clone());
            let Some(number) = highest else { return Ok(Default::default()) };
            if number == known.0 {
                return Ok(known);
            } else if let Some(document) = self.versions.get(number).await? {
                let loaded = (number, Arc::new(document));
                *self.known.lock() = loaded.clone();
                return Ok(loaded);
            }
        }
        bail!("{} kept changing while it was read", self.versions.folder)
    }

    /// `change` is called again whenever another process came first. Nothing is kept if it fails.
    pub async fn change<R, E: From<anyhow::Error>>(&self, change: impl Fn(&mut T) -> Result<R, E>) -> Result<R, E> {
        let _turn = self.turn.lock().await;
        for _ in 0..MAX_TRIES {
            let (number, before) = self.load().await?;
            let mut after = T::clone(&before);
            let outcome = change(&mut after)?;
            if after == *before || self.versions.replace(number + 1, &after).await?.is_some() {
                self.recent.set(Arc::new(after));
                return Ok(outcome);
            }
        }
        Err(anyhow!("other processes kept changing {}; try again", self.versions.folder).into())
    }
}
