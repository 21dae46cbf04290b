//! A small document that any process may read or change, such as the accounts.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::numbered::{MAX_TRIES, Numbered};
use crate::recent::Recent;
use crate::storage::{Damaged, Storage};
use crate::witness::Witness;

pub struct Register<T> {
    versions: Numbered,
    witness: Option<Witness>,
    known: Mutex<Option<(u64, Arc<T>)>>,
    /// Damage counts as an answer, so that an earlier version is not kept in use as it is during an outage.
    recent: Recent<Result<Arc<T>, Damaged>>,
    /// Changes in one process take turns, and so race only those of others.
    turn: tokio::sync::Mutex<()>,
}

impl<T: Clone + Default + PartialEq + Serialize + DeserializeOwned> Register<T> {
    pub fn new(storage: &Storage, folder: &str) -> Self {
        let versions = Numbered { storage: storage.clone(), folder: folder.to_owned() };
        let turn = tokio::sync::Mutex::default();
        Self { versions, witness: None, known: Mutex::default(), recent: Recent::default(), turn }
    }

    /// One that fails if its newest version is lost, where the version before it would be unsafe to go by.
    pub fn witnessed(storage: &Storage, folder: &str) -> Self {
        let register = Self::new(storage, folder);
        Self { witness: Some(Witness::of(&register.versions)), ..register }
    }

    /// On S3 it may be half a second old, and older while S3 is down.
    pub async fn recent(&self) -> Result<Arc<T>> {
        if self.versions.storage.is_local() {
            return self.get().await;
        }
        let load = async {
            match self.get().await {
                Ok(document) => Ok(Ok(document)),
                Err(error) => error.downcast::<Damaged>().map(Err),
            }
        };
        Ok(self.recent.get(load).await??)
    }

    pub async fn get(&self) -> Result<Arc<T>> {
        Ok(self.load().await?.1)
    }

    async fn load(&self) -> Result<(u64, Arc<T>)> {
        // A version may be pruned between the listing and the reading.
        for _ in 0..MAX_TRIES {
            let number = self.versions.highest().await?.unwrap_or_default();
            let known = self.known.lock().clone().filter(|(known, _)| *known == number);
            // On S3 each listing costs money, and processes poll, so no version comes and goes unseen.
            if let Some(witness) = self.witness.as_ref().filter(|_| known.is_none() || self.versions.storage.is_local())
            {
                witness.check(number).await?;
            }
            if let Some(known) = known {
                return Ok(known);
            }
            let document = if number == 0 { Some(T::default()) } else { self.versions.get(number).await? };
            if let Some(document) = document {
                let loaded = (number, Arc::new(document));
                *self.known.lock() = Some(loaded.clone());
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
                if let Some(witness) = self.witness.as_ref().filter(|_| after != *before) {
                    witness.record(number + 1).await;
                }
                self.recent.set(Ok(Arc::new(after)));
                return Ok(outcome);
            }
        }
        Err(anyhow!("other processes kept changing {}; try again", self.versions.folder).into())
    }
}
