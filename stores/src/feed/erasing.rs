//! Applying erasures to a stream's records.
//!
//! An erasure rewrites the archive, but a topic may still have the records, or be given them again. So whatever is read
//! from the log goes through the erasures that may cover it, and that includes all that the archiver reads.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brackish_error::Result;
use brackish_runtime::blocking;
use brackish_schemas::erasure::{Eraser, Findings, mentions};
use brackish_schemas::{Partition, Records, Stream};
use parking_lot::Mutex;

use super::Feed;
use crate::catalog::RevisionNumber;
use crate::catalog::erasures::{Entry, Erasure};

/// How far ahead of ours a producer's clock may have been, for its records to be found again in a log after their erasure.
const PRODUCER_SKEW: Duration = Duration::from_hours(24);

/// The stream as some revisions define it.
#[derive(Default)]
pub struct Definitions(Mutex<BTreeMap<RevisionNumber, Option<Stream>>>);

impl Feed {
    /// The rows that an erasure covers: those before its ends, and copies of older records. A copy is in another log than
    /// the one that the erasure knew, or a source has brought it from another topic.
    pub async fn covered(&self, erasure: &Erasure, records: &Records) -> Result<Vec<usize>> {
        let partition = records.partition;
        let state = self.state().await?;
        let own = erasure.scopes.get(&self.stream);
        let is_known_log = own.is_some_and(|scope| partition.epoch <= scope.epoch);
        let end = match own {
            Some(scope) => scope.ends.get(partition),
            None => {
                let mut same = erasure.scopes.values().filter(|scope| scope.topic_id == state.topic_id);
                let scope = same.next().filter(|_| partition.epoch == state.epoch);
                scope.map(|scope| scope.ends.get(Partition { epoch: scope.epoch, ..partition })).unwrap_or_default()
            }
        };
        // Nearly all records that are read are later ones, and cost no more than this.
        if is_known_log && records.start >= end && records.headers(brackish_schemas::ORIGIN_HEADER).next().is_none() {
            return Ok(Vec::new());
        }
        let is_older_copy = |row: usize| {
            let origin = records.origin(row);
            origin.time <= erasure.at && (!is_known_log || origin != records.own_origin(row))
        };
        Ok((0..records.len()).filter(|row| records.place(*row).offset < end || is_older_copy(*row)).collect())
    }

    async fn defined_by(&self, revision: RevisionNumber, name: &str) -> Result<Option<Stream>> {
        if let Some(known) = self.definitions.0.lock().get(&revision).filter(|_| name == self.stream) {
            return Ok(known.clone());
        }
        let stream = self.shared.catalog.revision(revision).await?.parse().0.streams.remove(name);
        if name == self.stream {
            self.definitions.0.lock().insert(revision, stream.clone());
        }
        Ok(stream)
    }

    /// The definition that says whom a record is about: the erasure's own for this stream or its topic, or else the present one.
    pub async fn definition_for(&self, erasure: &Erasure) -> Result<Option<Stream>> {
        let topic_id = &self.state().await?.topic_id;
        let of_topic = || erasure.scopes.iter().find(|(_, scope)| scope.topic_id == *topic_id);
        let stream = match erasure.scopes.get_key_value(&self.stream).or_else(of_topic) {
            Some((name, scope)) => self.defined_by(scope.revision, name).await?,
            None => self.defined_by(self.shared.catalog.applied().await?, &self.stream).await?,
        };
        Ok(stream.filter(|stream| stream.subject.is_some()))
    }

    /// Erases the subjects' among some rows. With no definition nothing is erased, and only the mentions are counted.
    pub async fn erase(
        &self,
        (entry, erasure): (&Entry, &Erasure),
        definition: Option<&Stream>,
        records: &Records,
        rows: Vec<usize>,
    ) -> Result<Findings> {
        let subjects = Arc::clone(&erasure.subjects);
        let records = records.clone();
        let Some(stream) = definition else {
            let count = move || Ok(mentions(&subjects, &records, rows.into_iter()));
            return Ok(Findings { mentions: blocking(count).await?, ..Findings::default() });
        };
        let eraser = Eraser::new(stream, &subjects, entry.number)?;
        let writers = self.writers(stream, &records).await?;
        blocking(move || eraser.erase(&records, &rows, &writers)).await
    }

    /// Takes records that were read from the log, or that a source is about to write to it.
    pub async fn without_subjects(&self, mut records: Records) -> Result<Records> {
        let erasures = &self.shared.catalog.erasures;
        let listing = erasures.listing.recent().await?;
        if listing.entries.is_empty() {
            return Ok(records);
        }
        let Some(earliest) = (0..records.len()).map(|row| records.origin(row).time).min() else { return Ok(records) };
        let may_cover =
            |entry: &&Entry| entry.number as usize > listing.finished || entry.at >= earliest - PRODUCER_SKEW;
        for entry in listing.entries.iter().filter(may_cover).collect::<Vec<_>>() {
            let erasure = erasures.load(entry).await?;
            let rows = self.covered(&erasure, &records).await?;
            if !rows.is_empty()
                && let Some(stream) = self.definition_for(&erasure).await?
            {
                records =
                    self.erase((entry, &erasure), Some(&stream), &records, rows).await?.records.unwrap_or(records);
            }
        }
        Ok(records)
    }
}
