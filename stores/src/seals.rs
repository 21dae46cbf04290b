//! A stream's seal: where its retained records begin, and what its views keep of all before that.
//!
//! This is truth, like the archive, since the records that it came from are gone. Each version is a JSON document in
//! `archive/STREAM.sealed`, and creating the next number is how a writer wins a race. Its files have that number in their names.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{AsArray, FixedSizeBinaryArray, RecordBatch};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use brackish_compute::{Counts, Fold, Identity, Needs, Program, Sealed, Signature, ViewPlan};
use brackish_error::Result;
use brackish_schemas::{Offsets, Time};
use bytes::Bytes;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};

use crate::catalog::RevisionNumber;
use crate::document::numbered::Numbered;
use crate::generations::PeriodFile;
use crate::storage::{FileRef, Listed, Storage, nonce};
use crate::{Commit, parquet_file};

/// An `apply` that has not added its revision this long after it said that it would is taken to have died.
const APPLY_TIME: Duration = Duration::from_mins(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seal {
    /// Every record before these offsets has expired.
    pub floor: Offsets,
    /// No record has expired that the log took at this time or later.
    pub complete_since: Option<Time>,
    /// The highest event time among the expired events.
    pub newest_event: Option<Time>,
    /// Of the records before the floor.
    pub counts: Counts,
    /// See [`crate::generations::StreamEntry::decoding`]. It is that of the generation whose events were sealed last.
    pub decoding: String,
    pub folds: Vec<SealedFold>,
    /// Those of the expired events, if the stream has a dedup key. Each file is of the span of event time in its `times`.
    pub identities: Vec<PeriodFile>,
    /// In Base64, the latest cursor of each source that rode on an expired record, by the source's id.
    pub cursors: BTreeMap<String, String>,
    /// The number of the last erasure that has been through it, and of the last that took anything out.
    pub last_erasure: u64,
    pub edition: u64,
    /// A revision that was about to be added at this time, having been checked against this seal.
    pub awaited: Option<(RevisionNumber, Time)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SealedFold {
    /// The view or the keyed stream that it was last sealed for. Folds find it by its signature.
    pub owner: String,
    pub signature: Signature,
    /// `None` if it has all of the stream's history. Otherwise it was defined when records had expired already.
    pub complete_since: Option<Time>,
    /// The user has accepted that no fold keeps it, so the next expiry may drop it.
    pub is_released: bool,
    pub files: Vec<FileRef>,
}

impl Seal {
    /// The longest history that there is for a fold.
    pub fn history_of(&self, fold: &Fold) -> Option<&SealedFold> {
        // Most streams have none, and then no signature needs working out.
        let serves = |sealed: &&SealedFold| fold.signature().is_some_and(|own| sealed.signature.serves(own));
        self.folds.iter().filter(serves).min_by_key(|sealed| sealed.complete_since)
    }

    /// A fold has every event that the log took from this time on. `None` if it has all.
    pub fn complete_since_for(&self, fold: &Fold) -> Option<Time> {
        self.history_of(fold).map_or(self.complete_since, |sealed| sealed.complete_since)
    }

    /// The history that the folds of `stream` in a program do not go on keeping.
    pub fn unkept<'a>(&'a self, program: &'a Program, stream: &'a str) -> impl Iterator<Item = &'a SealedFold> {
        self.folds.iter().filter(|sealed| !sealed.is_kept_by(program, stream))
    }

    /// The folds of `stream` that have history here.
    pub fn folds_of(&self, program: &Program, stream: &str) -> Sealed {
        let folds = program.folds(stream).iter().filter(|fold| self.history_of(fold).is_some());
        folds.filter_map(|fold| Some((fold.view.clone(), fold.signature()?.clone()))).collect()
    }

    /// Whether an `apply` is under way, which counts on the floor staying where it is.
    pub fn awaits_revision(&self, applied: RevisionNumber) -> bool {
        let is_recent = |time| brackish_runtime::clock::age(time) < APPLY_TIME;
        self.awaited.is_some_and(|(revision, time)| revision > applied && is_recent(time))
    }

    pub fn files(&self) -> impl Iterator<Item = &FileRef> {
        self.folds.iter().flat_map(|fold| &fold.files).chain(self.identities.iter().map(|file| &file.file))
    }
}

impl SealedFold {
    pub fn is_kept_by(&self, program: &Program, stream: &str) -> bool {
        self.signature.is_kept_by(program.folds(stream).iter().filter_map(|fold| fold.signature()))
    }
}

/// A view has every event that the log took from this time on. `None` if it has all. `seals` are by stream.
pub fn view_complete_since(seals: &BTreeMap<String, Seal>, view: &ViewPlan) -> Option<Time> {
    let Needs { streams, folds, .. } = &view.needs;
    let of_folds = folds.iter().map(|fold| seals.get(&fold.stream)?.complete_since_for(fold));
    let read_as_events = streams.iter().filter(|stream| folds.iter().all(|fold| fold.stream != **stream));
    of_folds.chain(read_as_events.map(|stream| seals.get(stream)?.complete_since)).max().flatten()
}

/// The versions of one stream's seal.
pub struct Seals(Numbered);

impl Seals {
    pub fn new(storage: &Storage, stream: &str) -> Self {
        Self(Numbered { storage: storage.clone(), folder: format!("archive/{stream}.sealed") })
    }

    /// With its number, which is 0 for the empty one that every stream begins with.
    pub async fn latest(&self) -> Result<(u64, Seal)> {
        Ok(self.0.latest().await?.unwrap_or_default())
    }

    /// Writes a file for the version after `base`.
    pub async fn stage(&self, base: u64, content: Vec<u8>) -> Result<FileRef> {
        self.0.storage.stage(format!("{}/files/{}-{}.parquet", self.0.folder, base + 1, nonce()), content).await
    }

    /// Makes it the version after `base`, unless there is one.
    pub async fn commit(&self, base: u64, seal: &Seal) -> Result<Commit> {
        let staged = seal.files().filter(|file| version_of(&file.path) == Some(base + 1));
        self.0.storage.sync(&staged.map(|file| file.path.clone()).collect::<Vec<_>>()).await?;
        // Old numbers are freed, and a very slow writer could create one again.
        let is_next = self.0.highest().await?.unwrap_or_default() == base;
        Ok(if is_next && self.0.replace(base + 1, seal).await?.is_some() { Commit::Done } else { Commit::Lost })
    }

    /// The files that the latest version does not have, and that no writer can still commit.
    pub async fn replaced(&self) -> Result<Vec<Listed>> {
        // Were they listed after the seal was read, those of a version that came in between would be among them.
        let mut files = self.0.storage.list(&format!("{}/files", self.0.folder)).await?;
        let (number, seal) = self.latest().await?;
        let kept: std::collections::HashSet<&String> = seal.files().map(|file| &file.path).collect();
        files.retain(|file| version_of(&file.path).is_some_and(|own| own <= number) && !kept.contains(&file.path));
        Ok(files)
    }
}

fn version_of(path: &str) -> Option<u64> {
    path.rsplit('/').next()?.split_once('-')?.0.parse().ok()
}

/// A Parquet file with one column of 16 bytes, little-endian.
pub fn encode_identities(identities: &[Identity]) -> Result<Vec<u8>> {
    let column = FixedSizeBinaryArray::try_from_iter(identities.iter().map(|identity| identity.to_le_bytes()))?;
    let plain = WriterProperties::builder().set_dictionary_enabled(false).build();
    parquet_file::encode_with(&RecordBatch::try_from_iter([("identity", Arc::new(column) as _)])?, plain)
}

pub fn decode_identities(content: Bytes) -> Result<Vec<Identity>> {
    let rows = parquet_file::decode(content, None)?;
    let bytes = rows.column(0).as_fixed_size_binary().value_data();
    Ok(bytes.as_chunks().0.iter().map(|identity| Identity::from_le_bytes(*identity)).collect())
}

/// The id of a cursor's source, and how many records that had written. Every format of cursor begins with these.
fn rank_of_cursor(cursor: &[u8]) -> Option<(String, u64)> {
    let ((_format, source, records), _) = postcard::take_from_bytes::<(u8, String, u64)>(cursor).ok()?;
    Some((source, records))
}

impl Seal {
    /// Keeps a cursor of an expired record, unless it has a later one of that source.
    pub fn keep_cursor(&mut self, cursor: &[u8]) {
        let Some((source, records)) = rank_of_cursor(cursor) else { return };
        let kept = self.cursors.get(&source).and_then(|kept| rank_of_cursor(&BASE64_STANDARD.decode(kept).ok()?));
        if kept.is_none_or(|(_, earlier)| earlier < records) {
            self.cursors.insert(source, BASE64_STANDARD.encode(cursor));
        }
    }
}
