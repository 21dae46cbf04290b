//! What the stores keep for sources and sinks: their positions, what the user has decided, and how they are doing.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use brackish_schemas::{Offsets, Position, Time, did_you_mean};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, RevisionNumber};
use crate::numbered::{MAX_TRIES, Numbered};
use crate::witness::Witness;
use crate::{Stores, now};

/// A running connectors role reports at least this often.
pub const HEARTBEAT: Duration = Duration::from_secs(5);
/// How long `pause` waits for a delivery that is under way.
const STOP_TIME: Duration = Duration::from_secs(45);
const TRANSACTION_WAIT: Duration = Duration::from_secs(2);

/// A document that is replaced again and again, by one writer at a time.
pub struct Journal {
    versions: Numbered,
    number: u64,
    /// Tells that there has been a version, where starting afresh would repeat or skip records. Which one is found
    /// does not matter, so only the first is recorded.
    witness: Option<Witness>,
}

impl Journal {
    pub async fn load<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        // A version may be pruned between the listing and the reading.
        for _ in 0..MAX_TRIES {
            let highest = self.versions.highest().await?;
            if let Some(witness) = &self.witness {
                witness.check(highest.is_some().into()).await?;
            }
            let Some(number) = highest else { return Ok(None) };
            if let Some(document) = self.versions.get(number).await? {
                self.number = number;
                return Ok(Some(document));
            }
        }
        bail!("{} kept changing while it was read", self.versions.folder)
    }

    /// Returns false if another writer has come since [`Self::load`].
    async fn try_save<T: Serialize>(&mut self, document: &T) -> Result<bool> {
        let is_latest = self.versions.replace(self.number + 1, document).await? == Some(self.number + 1);
        self.number += u64::from(is_latest);
        Ok(is_latest)
    }

    pub async fn save<T: Serialize>(&mut self, document: &T) -> Result<()> {
        ensure!(self.try_save(document).await?, "another process has taken it over");
        if let Some(witness) = self.witness.as_ref().filter(|_| self.number == 1) {
            witness.record(1).await;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Control {
    pub is_paused: bool,
    /// It was paused because its owner may not run it.
    #[serde(default)]
    pub is_barred: bool,
    /// How often the user has told a source to go on without what its topic dropped.
    pub accepted_losses: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Controls {
    connectors: BTreeMap<String, Control>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub is_running: bool,
    pub failure: Option<String>,
    /// Why a source that works is leaving rows for later, or may miss some.
    pub warning: Option<String>,
    /// Written by a source, or delivered by a sink.
    pub records: u64,
    pub last_records: Option<Time>,
    pub revision: Option<RevisionNumber>,
    pub offsets: Offsets,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub at: Time,
    pub connectors: BTreeMap<String, Health>,
}

impl Report {
    pub fn is_running(&self, name: &str) -> bool {
        crate::clock::age(self.at) < 4 * HEARTBEAT && self.connectors.get(name).is_some_and(|health| health.is_running)
    }
}

#[derive(Serialize, Deserialize)]
struct Boundary {
    position: Position,
}

impl Catalog {
    fn journal_in(&self, folder: String) -> Journal {
        Journal { versions: self.numbered(folder), number: 0, witness: None }
    }

    pub fn journal(&self, kind: &str, name: &str) -> Journal {
        let journal = self.journal_in(format!("catalog/{kind}/{name}"));
        Journal { witness: Some(Witness::of(&journal.versions)), ..journal }
    }

    pub async fn controls(&self) -> Result<BTreeMap<String, Control>> {
        Ok(self.journal_in("catalog/controls".into()).load::<Controls>().await?.unwrap_or_default().connectors)
    }

    /// Returns what it was before.
    pub(crate) async fn control(&self, name: &str, change: impl Fn(&mut Control)) -> Result<Control> {
        for _ in 0..MAX_TRIES {
            let mut journal = self.journal_in("catalog/controls".into());
            let mut controls: Controls = journal.load().await?.unwrap_or_default();
            let control = controls.connectors.entry(name.to_owned()).or_default();
            let before = *control;
            change(control);
            if *control == before || journal.try_save(&controls).await? {
                return Ok(before);
            }
        }
        bail!("other processes kept pausing and resuming; try again")
    }

    /// Reports are derived, so one that cannot be read is as good as none.
    pub async fn report(&self) -> Result<Report> {
        Ok(self.journal_in("reports".into()).load().await.ok().flatten().unwrap_or_default())
    }

    pub async fn set_report(&self, report: &Report) -> Result<()> {
        let mut journal = self.journal_in("reports".into());
        journal.number = journal.versions.highest().await?.unwrap_or_default();
        journal.try_save(report).await.map(drop)
    }
}

impl Stores {
    /// Where the sinks' queries of a revision take over. Whoever asks first records the ends of the logs.
    pub async fn boundary(&self, revision: RevisionNumber) -> Result<Position> {
        let boundaries = self.catalog.numbered("catalog/boundaries".into());
        loop {
            if let Some(Boundary { position }) = boundaries.get(revision.0).await? {
                return Ok(position);
            }
            let mut position = Position::default();
            for (name, plan) in &self.program(revision).await?.streams {
                let feed = self.feed(&plan.definition)?;
                feed.settled(now(), TRANSACTION_WAIT).await.ok();
                position.advance(name, &feed.reach().await?);
            }
            boundaries.create(revision.0, &Boundary { position }).await?;
        }
    }

    /// What kind of thing that can be paused a name is.
    pub async fn pausable(&self, name: &str) -> Result<Result<&'static str, String>> {
        let program = self.current_program().await?;
        let all = || program.definitions.origins().filter(|(_, kind, _)| ["stream", "source", "sink"].contains(kind));
        Ok(all().find(|(known, ..)| *known == name).map(|(_, kind, _)| kind).ok_or_else(|| {
            format!("there is no stream, source or sink `{name}`{}", did_you_mean(name, all().map(|(name, ..)| name)))
        }))
    }

    /// Pauses or resumes a stream, source or sink, and returns once running processes have done so. False if it was so.
    pub async fn set_paused(&self, name: &str, is_paused: bool) -> Result<bool> {
        let is_changed = match self.current_program().await?.streams.get(name) {
            Some(stream) if is_paused => self.feed(&stream.definition)?.pause().await?,
            Some(stream) => self.feed(&stream.definition)?.resume().await?,
            None => {
                let change = |control: &mut Control| *control = Control { is_paused, is_barred: false, ..*control };
                self.catalog.control(name, change).await?.is_paused != is_paused
            }
        };
        if is_changed {
            self.let_others_notice().await;
        }
        let started = std::time::Instant::now();
        while is_paused && started.elapsed() < STOP_TIME && self.catalog.report().await?.is_running(name) {
            tokio::time::sleep(self.generation_poll()).await;
        }
        Ok(is_changed)
    }

    pub async fn accept_source_loss(&self, name: &str) -> Result<()> {
        self.catalog.control(name, |control| control.accepted_losses += 1).await.map(drop)
    }
}
