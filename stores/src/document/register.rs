//! A small document that is replaced again and again, such as the accounts or a sink's position.

use std::sync::Arc;

use brackish_error::{Code, Error, Result, bail, ensure, err};
use brackish_runtime::TtlCache;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::witness::{Notice, Witness};
use crate::document::numbered::{MAX_TRIES, Numbered};
use crate::storage::Storage;

/// Each version is a file of its own, and creating the next number is how a writer wins a race. Any process may
/// [`Self::change`] it. Or one process at a time owns it, and uses [`Self::read`] and [`Self::save`].
pub struct Register<T> {
    versions: Numbered,
    witness: Option<Witness>,
    /// The version that this process read or saved last.
    known: Mutex<Option<Version<T>>>,
    /// Damage counts as an answer, so that an earlier version is not kept in use as it is during an outage.
    recent: TtlCache<Result<Arc<T>>>,
    /// Changes in one process take turns, and so race only those of others.
    turn: tokio::sync::Mutex<()>,
}

/// A number and its document. Number 0 has none.
type Version<T> = (u64, Option<Arc<T>>);

impl<T: Clone + Serialize + DeserializeOwned> Register<T> {
    pub fn new(storage: &Storage, folder: &str) -> Self {
        let versions = Numbered { storage: storage.clone(), folder: folder.to_owned() };
        Self { versions, witness: None, known: Mutex::default(), recent: TtlCache::default(), turn: Default::default() }
    }

    pub fn witnessed(storage: &Storage, folder: &str, notice: Notice) -> Self {
        let register = Self::new(storage, folder);
        Self { witness: Some(Witness::of(&register.versions, notice)), ..register }
    }

    async fn load(&self) -> Result<Version<T>> {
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
            let document = if number == 0 { None } else { self.versions.get(number).await? };
            if number == 0 || document.is_some() {
                let loaded = (number, document.map(Arc::new));
                *self.known.lock() = Some(loaded.clone());
                return Ok(loaded);
            }
        }
        bail!(Transient, "{} kept changing while it was read", self.versions.folder)
    }

    /// Returns the highest number after the write, unless another writer took `number` first.
    async fn write(&self, number: u64, document: &T) -> Result<Option<u64>> {
        let highest = self.versions.replace(number, document).await?;
        if let Some(witness) = self.witness.as_ref().filter(|_| highest.is_some()) {
            witness.note_written(number).await;
        }
        Ok(highest)
    }

    /// Reads the newest version, on which the next [`Self::save`] builds. That changes nothing for other processes.
    pub async fn read(&mut self) -> Result<Option<T>> {
        Ok(self.load().await?.1.as_deref().cloned())
    }

    /// Fails if another process has written since this one last read or saved.
    pub async fn save(&mut self, document: &T) -> Result<()> {
        let next = self.known.get_mut().as_ref().map_or(0, |(number, _)| *number) + 1;
        ensure!(self.write(next, document).await? == Some(next), Conflict, "another process has taken it over");
        *self.known.get_mut() = Some((next, Some(Arc::new(document.clone()))));
        Ok(())
    }

    /// Leaves nothing of the earlier versions. They are overwritten, since a slow writer could create a number that was freed.
    pub async fn forget_earlier(&self) -> Result<()> {
        let newest = self.load().await?.0;
        let Some(content) = self.versions.storage.get(&self.versions.path(newest)).await? else { return Ok(()) };
        for number in self.versions.numbers().await?.into_iter().filter(|number| *number < newest) {
            self.versions.storage.overwrite(&self.versions.path(number), content.to_vec()).await?;
        }
        Ok(())
    }

    /// Writes whatever is there, which may be unreadable. Of two processes at once, one wins.
    pub async fn overwrite(&self, document: &T) -> Result<()> {
        self.write(self.versions.highest().await?.unwrap_or_default() + 1, document).await.map(drop)
    }
}

impl<T: Clone + Default + PartialEq + Serialize + DeserializeOwned> Register<T> {
    pub async fn get(&self) -> Result<Arc<T>> {
        Ok(self.load().await?.1.unwrap_or_default())
    }

    /// On S3 it may be half a second old, and older while S3 is down.
    pub async fn recent(&self) -> Result<Arc<T>> {
        if self.versions.storage.is_local() {
            return self.get().await;
        }
        let load = async {
            match self.get().await {
                Err(error) if !error.is(Code::Damaged) => Err(error),
                answer => Ok(answer),
            }
        };
        self.recent.get(load).await?
    }

    /// `change` is called again whenever another process came first. Nothing is kept if it fails.
    pub async fn change<R, E: From<Error>>(&self, change: impl Fn(&mut T) -> Result<R, E>) -> Result<R, E> {
        let _turn = self.turn.lock().await;
        for _ in 0..MAX_TRIES {
            let (number, before) = self.load().await?;
            let before = before.unwrap_or_default();
            let mut after = T::clone(&before);
            let outcome = change(&mut after)?;
            if after == *before || self.write(number + 1, &after).await?.is_some() {
                self.recent.set(Ok(Arc::new(after)));
                return Ok(outcome);
            }
        }
        Err(err!(Transient, "other processes kept changing {}; try again", self.versions.folder).into())
    }
}
