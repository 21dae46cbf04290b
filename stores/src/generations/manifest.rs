//! What a generation records. Its files are listed here, so reading it never depends on another table's log.

use std::collections::BTreeMap;
use std::fmt;

use brackish_compute::{Counts, Failure, Spread};
use brackish_error::Result;
use brackish_schemas::{Offsets, Position, Time};
use serde::{Deserialize, Serialize};

use crate::catalog::RevisionNumber;
use crate::seals::Seal;
use crate::storage::{FileRef, nonce};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GenerationNumber(pub u64);

impl GenerationNumber {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn of_path(path: &str) -> Option<Self> {
        path.rsplit('/').next()?.strip_prefix('g')?.split_once('-')?.0.parse().ok().map(Self)
    }
}

impl fmt::Display for GenerationNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One try at making a generation. Its files' names say whose they are: the number tells clean-up whether their writer
/// can still win, and the rest lets a writer that has failed find its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    prefix: String,
}

impl Attempt {
    pub fn new(number: GenerationNumber) -> Self {
        Self { prefix: format!("g{number}-{}-", nonce()) }
    }

    /// A new path.
    pub fn file(&self, folder: &str, extension: &str) -> String {
        format!("{folder}/{}{}.{extension}", self.prefix, nonce())
    }

    pub fn owns(&self, path: &str) -> bool {
        path.rsplit('/').next().is_some_and(|name| name.starts_with(&self.prefix))
    }
}

/// Random, since numbers start again if the generations are lost while their links are not.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GenerationId(pub String);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub stamp: String,
    pub number: GenerationNumber,
    pub id: GenerationId,
    pub revision: RevisionNumber,
    /// With the revision, this decides which folds and stages there are.
    pub spread: Spread,
    /// The setting that those views have outgrown.
    pub view_memory: u64,
    pub started: Time,
    pub published: Time,
    /// When the views were last folded from nothing.
    pub last_full: Time,
    /// `incremental`, `full` or `replay`.
    pub mode: String,
    /// The generations before it, newest first. Most of them are no longer kept.
    pub earlier: Vec<Recompute>,
    /// How many erasures there had been when it was started.
    pub erasures: u64,
    pub streams: BTreeMap<String, StreamEntry>,
    /// By the fold's id.
    pub folds: BTreeMap<String, Result<StoredRows, Failure>>,
    /// By the stage's id. One that has been given up has the cause instead, and runs in each query.
    pub stages: BTreeMap<String, Result<StoredRows, String>>,
    /// By the model's fingerprint.
    pub models: BTreeMap<String, Result<FileRef, String>>,
}

/// How a generation was made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recompute {
    pub number: GenerationNumber,
    pub revision: RevisionNumber,
    pub mode: String,
    pub started: Time,
    pub published: Time,
    pub events: u64,
}

const KEPT_RECOMPUTES: usize = 50;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StreamEntry {
    pub fingerprint: String,
    /// The number of the stream's state in the catalog, which changes when records are given up.
    pub state: u64,
    /// Random, and new whenever the records are decoded from nothing. Generations that share it agree on which copy of
    /// an event is the duplicate.
    pub decoding: String,
    pub erased: Erased,
    /// Its events are those from here to the cut.
    pub floor: Offsets,
    pub cut: Offsets,
    /// Every record that was in the log at this time is before the cut.
    pub as_of: Time,
    /// The stream's part of the recompute failed, so all of it is the parent's.
    pub stall: Option<Stall>,
    pub counts: Counts,
    /// Holds the [`StreamFiles`].
    pub files: FileRef,
    pub event_bytes: u64,
}

impl StreamEntry {
    pub fn has_events_of(&self, other: &Self) -> bool {
        (&self.decoding, &self.floor, &self.cut) == (&other.decoding, &other.floor, &other.cut)
    }
}

/// What erasures had changed when a stream's records were read. Once either has moved, nothing derived may be reused.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Erased {
    /// See [`crate::archive::Archive::last_erasure`].
    pub archive: Option<u64>,
    /// See [`Seal::edition`].
    pub seal: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stall {
    /// When the first of these recomputes in a row failed.
    pub since: Time,
    pub cause: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredRows {
    pub file: FileRef,
    pub rows: u64,
    pub decoded_bytes: u64,
    /// The file lists [runs](crate::runs), which have the rows.
    pub is_in_runs: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StreamFiles {
    /// In the order of their periods.
    pub events: Vec<PeriodFile>,
    pub set_aside: Vec<PeriodFile>,
    /// Has all that lies before the floor.
    pub seal: Seal,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PeriodFile {
    /// The start of the hour or day. The files of set-aside records have none, and say zero.
    pub period: Time,
    /// Of its first and its last event.
    pub times: Option<std::ops::RangeInclusive<Time>>,
    pub rows: u64,
    /// Its size in memory, which bounds what is merged.
    pub decoded_bytes: u64,
    pub file: FileRef,
}

impl Manifest {
    pub fn events(&self) -> u64 {
        self.streams.values().map(|stream| stream.counts.events).sum()
    }

    /// Its own, and then earlier ones.
    pub fn recomputes(&self) -> Vec<Recompute> {
        let Self { number, revision, started, published, .. } = *self;
        let own = Recompute { number, revision, mode: self.mode.clone(), started, published, events: self.events() };
        [own].into_iter().chain(self.earlier.iter().cloned()).take(KEPT_RECOMPUTES).collect()
    }

    pub fn cut(&self) -> Position {
        let mut cut = Position::default();
        self.streams.iter().for_each(|(name, stream)| cut.advance(name, &stream.cut));
        cut
    }

    /// Every record that was in these streams' logs at this time is before the cut.
    pub fn as_of<'a>(&self, streams: impl IntoIterator<Item = &'a String>) -> Time {
        streams
            .into_iter()
            .filter_map(|name| self.streams.get(name))
            .map(|stream| brackish_runtime::clock::if_past(stream.as_of))
            .fold(self.started, Time::min)
    }

    /// Each stream that could not be brought up to date, with a message that says so.
    pub fn stalls(&self) -> impl Iterator<Item = (&String, String)> {
        self.streams.iter().filter_map(|(name, stream)| {
            let Stall { since, cause } = stream.stall.as_ref()?;
            Some((name, format!("`{name}` has stayed at its cut since {since}, as its recompute fails: {cause}")))
        })
    }

    /// Whether the links of `earlier` have only records that still count in this generation.
    pub fn goes_on_from(&self, earlier: &Self) -> bool {
        let has_same_state = |(name, stream): (_, &StreamEntry)| {
            earlier.streams.get(name).is_some_and(|old| old.state == stream.state && old.floor == stream.floor)
        };
        self.streams.iter().all(has_same_state) && !self.has_erased_since(earlier)
    }

    /// Whether `earlier`, or its links, may have subjects that this one does not.
    pub fn has_erased_since(&self, earlier: &Self) -> bool {
        let differs = |(name, stream): (_, &StreamEntry)| {
            earlier.streams.get(name).is_some_and(|old| old.erased != stream.erased)
        };
        self.erasures != earlier.erasures || self.streams.iter().any(differs)
    }

    /// Whether `earlier` has events that have expired by this one.
    pub fn has_expired_since(&self, earlier: &Self) -> bool {
        self.streams.iter().any(|(name, stream)| earlier.streams.get(name).is_some_and(|old| old.floor != stream.floor))
    }

    /// Of its folds and its stages.
    pub fn states(&self) -> impl Iterator<Item = &StoredRows> {
        self.folds.values().flatten().chain(self.stages.values().flatten())
    }

    /// The files that it names itself.
    pub fn files(&self) -> impl Iterator<Item = &FileRef> {
        let lists = self.streams.values().map(|stream| &stream.files);
        lists.chain(self.states().map(|rows| &rows.file)).chain(self.models.values().flatten())
    }
}
