//! One stream's part of a recompute: which tasks there are, and what their outputs add up to.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use brackish_compute::{Counts, Failure, Fold, StreamPlan};
use brackish_error::Result;
use brackish_schemas::{Offsets, Time};
use brackish_stores::archive::Contents;
use brackish_stores::generations::{Erased, Generation, PeriodFile, StoredRows, StreamEntry, StreamFiles};
use brackish_stores::seals::Seal;
use brackish_stores::storage::nonce;
use futures::{StreamExt, TryStreamExt};

use super::Mode;
use super::decode::{Input, Presort, PresortedFile};
use super::files::compact;
use super::folding::{Parts, refold};
use super::history::unseal;
use super::merge::{FoldState, merge};
use super::plan::{FoldPlan, NewRecords, fold_plan, new_records, period_overlaps, time_spans};
use super::prune::prune;
use super::stages::Added;
use super::write::WriteEvents;
use crate::tasks::Runner;

/// On a cluster. One process merges one at a time, to bound its memory.
const FOLDS_AT_ONCE: usize = 16;

pub struct StreamRecompute<'a> {
    pub runner: &'a Runner,
    pub plan: &'a Arc<StreamPlan>,
    pub archived: &'a Contents,
    /// Every record that was in the log at this time is archived.
    pub as_of: Time,
    /// See [`StreamEntry::state`].
    pub state_number: u64,
    pub erased: Erased,
    pub seal: &'a Seal,
}

pub struct StreamOutput {
    pub entry: StreamEntry,
    pub folds: BTreeMap<String, Result<StoredRows, Failure>>,
    /// By the fold's id, for those that feed a stage.
    pub added: BTreeMap<String, Added>,
    /// The new files of events, set-aside records and shards.
    pub staged: Vec<String>,
}

impl StreamRecompute<'_> {
    fn stream(&self) -> String {
        self.plan.definition.name.clone()
    }

    /// Whether the parent's events, but for those that have expired since, are this generation's too.
    fn can_inherit(&self, entry: &StreamEntry) -> bool {
        let Seal { floor, decoding, .. } = self.seal;
        // Another decoding may have taken a retained copy for the event, where the seal has counted an expired one.
        let was_sealed = entry.decoding == *decoding && floor.covers(&entry.floor) && entry.cut.covers(floor);
        entry.fingerprint == self.plan.fingerprint
            && entry.erased == self.erased
            && (entry.floor == *floor || was_sealed)
    }

    pub async fn run(&self, parent: Option<&Generation>, mode: Mode) -> Result<StreamOutput> {
        let name = &self.plan.definition.name;
        let inherited = parent.and_then(|parent| Some((parent, parent.manifest.streams.get(name)?)));
        let inherited = inherited.filter(|(_, entry)| self.can_inherit(entry));
        let old_entry = inherited.map(|(_, entry)| entry);
        let mut old_files = match inherited {
            Some((parent, _)) => parent.files(name).await?,
            None => Arc::default(),
        };
        self.check_files(&old_files, mode).await?;
        let mut old_counts = old_entry.map_or(self.seal.counts, |old| old.counts);
        let has_expired = old_entry.is_some_and(|old| old.floor != self.seal.floor);
        if has_expired {
            let (left, gone) = prune(self.runner, name, &old_files, &self.seal.floor).await?;
            old_files = Arc::new(left);
            old_counts = old_counts.without(gone);
        }
        let unchanged = old_entry.filter(|entry| entry.cut == self.archived.position && !has_expired);

        let mut folds = BTreeMap::new();
        let mut inherited_parts = Parts::new();
        let mut changed = Vec::new();
        let mut from_nothing = Vec::new();
        for (index, fold) in self.runner.program.folds(name).iter().enumerate() {
            let of_parent = inherited.and_then(|(parent, _)| Some((parent, parent.manifest.folds.get(&fold.id)?)));
            // One with a signature has the same state still, of which more is sealed.
            let of_parent = of_parent.filter(|_| !has_expired || fold.signature().is_some());
            match fold_plan(of_parent, mode, unchanged.is_none()) {
                FoldPlan::Keep((_, state)) => {
                    folds.insert(fold.id.clone(), state.clone());
                }
                FoldPlan::Extend((parent, state)) => {
                    inherited_parts.push((index, self.inherit(parent, fold, state).await?));
                    changed.push(index);
                }
                FoldPlan::Refold => {
                    from_nothing.push(index);
                    changed.push(index);
                }
            }
        }
        let mut parts = refold(self.runner, name, from_nothing.clone(), &old_files).await?;
        parts.extend(unseal(self.runner, name, &from_nothing, self.seal).await?);

        let mut output = match unchanged {
            Some(old) => {
                let entry = StreamEntry { state: self.state_number, as_of: self.as_of, stall: None, ..old.clone() };
                StreamOutput { entry, folds, added: BTreeMap::new(), staged: Vec::new() }
            }
            None => {
                let from = old_entry.map_or(&self.seal.floor, |old| &old.cut);
                let (added, files) = self.add_events(from, &old_files, &changed, &mut parts).await?;
                let decoding = old_entry.map_or_else(nonce, |old| old.decoding.clone());
                let entry = self.entry(decoding, old_counts + added, &files).await?;
                StreamOutput { entry, folds, added: BTreeMap::new(), staged: self.new_paths(&files) }
            }
        };
        output.added = self.added(&parts, &from_nothing);
        inherited_parts.extend(parts);
        self.merge_parts(&changed, inherited_parts, &mut output).await?;
        Ok(output)
    }

    fn added(&self, parts: &Parts, from_nothing: &[usize]) -> BTreeMap<String, Added> {
        let program = &self.runner.program;
        let of_fold = |(index, fold): (usize, &Arc<Fold>)| {
            let own = parts.iter().filter(|(of, _)| *of == index).flat_map(|(_, part)| part.clone());
            (fold.id.clone(), Added { parts: own.collect(), is_all: from_nothing.contains(&index) })
        };
        let folds = program.folds(&self.plan.definition.name).iter().enumerate();
        folds.filter(|(_, fold)| program.feeds_a_stage(fold)).map(of_fold).collect()
    }

    async fn entry(&self, decoding: String, counts: Counts, files: &StreamFiles) -> Result<StreamEntry> {
        Ok(StreamEntry {
            fingerprint: self.plan.fingerprint.clone(),
            state: self.state_number,
            decoding,
            erased: self.erased,
            floor: self.seal.floor.clone(),
            cut: self.archived.position.clone(),
            as_of: self.as_of,
            stall: None,
            counts,
            files: self.runner.node.stores.generations.stage_list(&self.runner.terms.attempt, files).await?,
            event_bytes: files.events.iter().map(|file| file.file.bytes).sum(),
        })
    }

    fn new_paths(&self, files: &StreamFiles) -> Vec<String> {
        let paths = files.events.iter().chain(&files.set_aside).map(|file| &file.file.path);
        paths.filter(|path| self.runner.terms.attempt.owns(path)).cloned().collect()
    }

    /// Stores one state for each of the `changed` folds.
    async fn merge_parts(&self, changed: &[usize], mut parts: Parts, output: &mut StreamOutput) -> Result<()> {
        let runner = self.runner;
        let folds = runner.program.folds(&self.plan.definition.name);
        runner.node.meter.begin(format!("Merging the views of `{}`", self.stream()), 0);
        let mut merges = Vec::new();
        for index in changed {
            let own = parts.extract_if(.., |(of, _)| of == index).map(|(_, part)| part).collect();
            merges.push(merge(runner, &folds[*index], own));
        }
        let merges = futures::stream::iter(merges).buffered(if runner.is_cluster() { FOLDS_AT_ONCE } else { 1 });
        for (index, (state, shards)) in changed.iter().zip(merges.try_collect::<Vec<_>>().await?) {
            output.folds.insert(folds[*index].id.clone(), state);
            output.staged.extend(shards);
        }
        Ok(())
    }

    async fn inherit(
        &self,
        parent: &Generation,
        fold: &Arc<Fold>,
        stored: &Result<StoredRows, Failure>,
    ) -> Result<Result<FoldState, Failure>> {
        Ok(match parent.fold_runs(fold).await? {
            Some(runs) => Ok(FoldState::Runs(runs)),
            None if self.runner.is_cluster() => stored.clone().map(FoldState::Whole),
            // A process that serves has it in memory already.
            None => parent.batch_view(fold).await?.partial().map(FoldState::Held),
        })
    }

    /// Reads enough of the parent's files to notice that they are gone. A full recompute reads the rest anyway.
    async fn check_files(&self, files: &StreamFiles, mode: Mode) -> Result<()> {
        let set_aside = if mode == Mode::Full { files.set_aside.len() } else { 0 };
        for file in
            files.events.iter().min_by_key(|file| file.file.bytes).into_iter().chain(&files.set_aside[..set_aside])
        {
            self.runner.node.stores.storage.read(&file.file).await?;
        }
        Ok(())
    }

    /// Decodes the records from `from` to the cut, writes the files of their events, and adds their `parts`.
    async fn add_events(
        &self,
        from: &Offsets,
        old: &StreamFiles,
        folds: &[usize],
        parts: &mut Parts,
    ) -> Result<(Counts, StreamFiles)> {
        let runner = self.runner;
        let name = self.stream();
        let cut = &self.archived.position;
        let mut counts = Counts::default();
        let mut files = old.clone();
        let records = new_records(&self.archived.files, from);
        let inputs = |records: Vec<NewRecords>| {
            records.into_iter().map(|new| Input::Records(new.partition, new.offsets)).collect()
        };
        let write = |inputs, times: RangeInclusive<i64>| WriteEvents {
            stream: self.stream(),
            inputs,
            known: self.may_have_copies(&old.events, &times),
            folds: folds.to_vec(),
            cut: cut.clone(),
        };
        // Each record is met twice: when it is decoded, and when it leaves the sort.
        runner.node.meter.begin(format!("Decoding `{name}`"), 2 * cut.ahead_of(from));
        let tasks = if runner.is_cluster() {
            let shares = runner.divide(records, |new| new.bytes);
            let tasks = shares.into_iter().map(|share| Presort { stream: self.stream(), inputs: inputs(share) });
            let mut presorted = Vec::new();
            for output in runner.run(tasks.collect()).await? {
                presorted.extend(output.files);
                files.set_aside.extend(output.set_aside);
                counts = counts + output.counts;
            }
            runner.node.meter.begin(format!("Writing the events of `{name}`"), 0);
            by_time(runner, presorted).into_iter().map(|(inputs, times)| write(inputs, times)).collect()
        } else {
            vec![write(inputs(records), i64::MIN..=i64::MAX)]
        };
        let mut duplicates = 0;
        for written in runner.run(tasks).await? {
            files.events.extend(written.files.events);
            files.set_aside.extend(written.files.set_aside);
            parts.extend(written.parts);
            counts = counts + written.counts;
            duplicates += written.duplicates;
        }
        counts.events -= duplicates;
        counts.duplicate += duplicates;
        let events = compact(runner, Some(&name), files.events).await?;
        Ok((
            counts,
            StreamFiles { events, set_aside: compact(runner, None, files.set_aside).await?, seal: self.seal.clone() },
        ))
    }

    fn may_have_copies(&self, files: &[PeriodFile], times: &RangeInclusive<i64>) -> StreamFiles {
        let is_near = |file: &&PeriodFile| period_overlaps(file.period, self.plan.definition.partition_by, times);
        let known = |_| StreamFiles {
            events: files.iter().filter(is_near).cloned().collect(),
            set_aside: Vec::new(),
            seal: Seal { identities: self.seal.identities.clone(), ..Seal::default() },
        };
        self.plan.identity_columns().map(known).unwrap_or_default()
    }
}

/// Divides all time into spans with about as many events in each.
fn by_time(runner: &Runner, mut files: Vec<PresortedFile>) -> Vec<(Vec<Input>, RangeInclusive<i64>)> {
    files.sort_by_key(|file| *file.times.start());
    let shares = runner.divide(files.iter().collect(), |file| file.decoded_bytes);
    let spans = time_spans(shares.iter().map(|share| *share[0].times.start()).collect());
    let with_inputs = |times: RangeInclusive<i64>| {
        let near = files.iter().filter(|file| file.times.start() <= times.end() && file.times.end() >= times.start());
        (near.map(|file| Input::Presorted(file.file.clone(), times.clone())).collect(), times)
    };
    spans.into_iter().map(with_inputs).collect()
}
