//! One stream's part of a recompute: which tasks there are, and what their outputs add up to.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use anyhow::Result;
use brackish_compute::{Counts, Failure, Fold, StreamPlan};
use brackish_infra::archive::Contents;
use brackish_infra::generations::{Generation, PeriodFile, StoredRows, StreamEntry, StreamFiles};
use brackish_schemas::{Offsets, Time};
use futures::{StreamExt, TryStreamExt};

use super::Mode;
use super::decode::{Input, Presort, PresortedFile};
use super::files::compact;
use super::folding::{Parts, Refold};
use super::merge::{State, merge};
use super::settle::Settle;
use crate::site::Site;

/// On a cluster. One process merges one at a time, to bound its memory.
const FOLDS_AT_ONCE: usize = 16;

pub struct Job<'a> {
    pub site: &'a Site,
    pub plan: &'a Arc<StreamPlan>,
    pub archived: &'a Contents,
    /// Every record that was in the log at this time is archived.
    pub as_of: Time,
    /// See [`StreamEntry::state`].
    pub state: u64,
}

pub struct Done {
    pub entry: StreamEntry,
    pub folds: BTreeMap<String, Result<StoredRows, Failure>>,
    /// The new files of events, set-aside records and shards.
    pub staged: Vec<String>,
}

impl Job<'_> {
    fn stream(&self) -> String {
        self.plan.definition.name.clone()
    }

    pub async fn run(&self, parent: Option<&Generation>, mode: Mode) -> Result<Done> {
        let (site, name, cut) = (self.site, &self.plan.definition.name, &self.archived.position);
        let inherited = parent.and_then(|parent| Some((parent, parent.manifest.streams.get(name)?)));
        let inherited = inherited.filter(|(_, entry)| entry.fingerprint == self.plan.fingerprint);
        let (old_files, from, counts) = match inherited {
            Some((parent, entry)) => (parent.files(name).await?, entry.cut.clone(), entry.counts),
            None => Default::default(),
        };
        self.check_files(&old_files, mode).await?;

        let folds = site.program.folds(name);
        let (mut stored, mut parts, mut changed, mut from_nothing) = (BTreeMap::new(), Parts::new(), vec![], vec![]);
        for (place, fold) in folds.iter().enumerate() {
            let reused = inherited.filter(|_| mode == Mode::Incremental);
            match reused.and_then(|(parent, _)| Some((parent, parent.manifest.folds.get(&fold.id)?))) {
                Some((_, state)) if from == *cut => drop(stored.insert(fold.id.clone(), state.clone())),
                Some((parent, state)) => parts.push((place, self.inherit(parent, fold, state).await?)),
                None => from_nothing.push(place),
            }
            changed.extend(Some(place).filter(|_| !stored.contains_key(&fold.id)));
        }
        parts.extend(self.refold(from_nothing, &old_files).await?);

        let (entry, mut staged) = match inherited {
            Some((_, entry)) if from == *cut => {
                (StreamEntry { state: self.state, as_of: self.as_of, stall: None, ..entry.clone() }, Vec::new())
            }
            _ => {
                let (added, files) = self.add_events(&from, &old_files, &changed, &mut parts).await?;
                let new = files.events.iter().chain(&files.set_aside).map(|file| &file.file.path);
                let is_new = |path: &&String| site.terms.attempt.owns(path);
                let staged = new.filter(is_new).cloned().collect();
                let entry = StreamEntry {
                    fingerprint: self.plan.fingerprint.clone(),
                    state: self.state,
                    cut: cut.clone(),
                    as_of: self.as_of,
                    stall: None,
                    counts: counts + added,
                    files: site.stores.generations.stage_list(&site.terms.attempt, &files).await?,
                    event_bytes: files.events.iter().map(|file| file.file.bytes).sum(),
                };
                (entry, staged)
            }
        };

        site.stores.meter.begin(format!("Merging the views of `{name}`"), 0);
        let mut merges = Vec::new();
        for place in &changed {
            let own = parts.extract_if(.., |(of, _)| of == place).map(|(_, part)| part).collect();
            merges.push(merge(site, &folds[*place], own));
        }
        let merges = futures::stream::iter(merges).buffered(if site.is_cluster() { FOLDS_AT_ONCE } else { 1 });
        for (place, (state, shards)) in changed.iter().zip(merges.try_collect::<Vec<_>>().await?) {
            stored.insert(folds[*place].id.clone(), state);
            staged.extend(shards);
        }
        Ok(Done { entry, folds: stored, staged })
    }

    async fn inherit(
        &self,
        parent: &Generation,
        fold: &Arc<Fold>,
        stored: &Result<StoredRows, Failure>,
    ) -> Result<Result<State, Failure>> {
        Ok(match parent.shards(fold).await? {
            Some(shards) => Ok(State::Sharded(shards.to_vec())),
            None if self.site.is_cluster() => stored.clone().map(State::Whole),
            // A process that serves has it in memory already.
            None => parent.batch_view(fold).await?.partial().map(State::Held),
        })
    }

    /// Reads enough of the parent's files to notice that they are gone. A full recompute reads the rest anyway.
    async fn check_files(&self, files: &StreamFiles, mode: Mode) -> Result<()> {
        let set_aside = if mode == Mode::Full { files.set_aside.len() } else { 0 };
        for file in
            files.events.iter().min_by_key(|file| file.file.bytes).into_iter().chain(&files.set_aside[..set_aside])
        {
            self.site.stores.storage.read(&file.file).await?;
        }
        Ok(())
    }

    async fn refold(&self, folds: Vec<usize>, files: &StreamFiles) -> Result<Parts> {
        if folds.is_empty() {
            return Ok(Parts::new());
        }
        let rows = files.events.iter().map(|file| file.rows).sum();
        self.site.stores.meter.begin(format!("Folding the events of `{}`", self.stream()), rows);
        let shares = self.site.divide(files.events.clone(), |file| file.decoded_bytes);
        let tasks = shares.into_iter().map(|files| Refold { stream: self.stream(), folds: folds.clone(), files });
        Ok(self.site.run(tasks.collect()).await?.into_iter().flatten().collect())
    }

    /// The archive's ranges from `from` to the cut, with their sizes.
    fn new_records(&self, from: &Offsets) -> Vec<(Input, u64)> {
        let mut inputs = Vec::new();
        for (partition, files) in &self.archived.files {
            // Each starts where the last one ended, so that the reader notices a range that is missing.
            let mut start = from.get(*partition);
            for files in files.chunk_by(|a, b| a.range == b.range) {
                let (end, bytes) = (files[0].range.end, files.iter().map(|file| file.decoded_bytes).sum());
                if end > start {
                    inputs.push((Input::Records(*partition, std::mem::replace(&mut start, end)..end), bytes));
                }
            }
        }
        inputs
    }

    /// Decodes the records from `from` to the cut, writes the files of their events, and adds their `parts`.
    async fn add_events(
        &self,
        from: &Offsets,
        old: &StreamFiles,
        folds: &[usize],
        parts: &mut Parts,
    ) -> Result<(Counts, StreamFiles)> {
        let (site, name, cut) = (self.site, self.stream(), &self.archived.position);
        let (mut counts, mut files, records) = (Counts::default(), old.clone(), self.new_records(from));
        let inputs = |records: Vec<(Input, u64)>| records.into_iter().map(|(input, _)| input).collect();
        let settle = |inputs, times: RangeInclusive<i64>| Settle {
            stream: self.stream(),
            inputs,
            known: self.may_have_copies(&old.events, &times),
            folds: folds.to_vec(),
            cut: cut.clone(),
        };
        // Each record is met twice: when it is decoded, and when it leaves the sort.
        site.stores.meter.begin(format!("Decoding `{name}`"), 2 * cut.ahead_of(from));
        let tasks = if site.is_cluster() {
            let shares = site.divide(records, |(_, bytes)| *bytes);
            let tasks = shares.into_iter().map(|share| Presort { stream: self.stream(), inputs: inputs(share) });
            let mut presorted = Vec::new();
            for output in site.run(tasks.collect()).await? {
                presorted.extend(output.files);
                files.set_aside.extend(output.set_aside);
                counts = counts + output.counts;
            }
            site.stores.meter.begin(format!("Writing the events of `{name}`"), 0);
            by_time(site, presorted).into_iter().map(|(inputs, times)| settle(inputs, times)).collect()
        } else {
            vec![settle(inputs(records), i64::MIN..=i64::MAX)]
        };
        let mut duplicates = 0;
        for settled in site.run(tasks).await? {
            files.events.extend(settled.files.events);
            files.set_aside.extend(settled.files.set_aside);
            parts.extend(settled.parts);
            (counts, duplicates) = (counts + settled.counts, duplicates + settled.duplicates);
        }
        (counts.events, counts.duplicate) = (counts.events - duplicates, counts.duplicate + duplicates);
        let events = compact(site, Some(&name), files.events).await?;
        Ok((counts, StreamFiles { events, set_aside: compact(site, None, files.set_aside).await? }))
    }

    fn may_have_copies(&self, files: &[PeriodFile], times: &RangeInclusive<i64>) -> Vec<PeriodFile> {
        let length = self.plan.definition.partition_by.micros();
        let is_near = |file: &&PeriodFile| file.period.0 <= *times.end() && file.period.0 + length > *times.start();
        self.plan.identity_columns().map(|_| files.iter().filter(is_near).cloned().collect()).unwrap_or_default()
    }
}

/// Divides all time into spans with about as many events in each.
fn by_time(site: &Site, mut files: Vec<PresortedFile>) -> Vec<(Vec<Input>, RangeInclusive<i64>)> {
    files.sort_by_key(|file| *file.times.start());
    let shares = site.divide(files.iter().collect(), |file| file.decoded_bytes);
    let mut starts: Vec<i64> = shares.iter().map(|share| *share[0].times.start()).collect();
    starts.dedup();
    let span = |(index, start): (usize, &i64)| {
        let times = *start..=starts.get(index + 1).map_or(i64::MAX, |next| next - 1);
        let near = files.iter().filter(|file| file.times.start() <= times.end() && file.times.end() >= start);
        (near.map(|file| Input::Presorted(file.file.clone(), times.clone())).collect(), times)
    };
    starts.iter().enumerate().map(span).collect()
}
