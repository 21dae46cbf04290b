//! One stream's part of a recompute: its new events, and its folds.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use brackish_compute::{Counts, Failure, Fold, Folding, Partial, Seen, StreamPlan, duplicates};
use brackish_infra::archive::Contents;
use brackish_infra::generations::{Generation, GenerationNumber, StoredRows, StreamEntry, StreamFiles};
use brackish_infra::{Feed, Known, Snapshot, Stores, blocking};
use brackish_schemas::{Offset, Offsets, Partition};
use futures::TryStreamExt;
use tokio::sync::Mutex;

use super::Mode;
use super::decode::{Rejects, sorted_events};
use super::files::{FileWriter, compact};

pub struct Job<'a> {
    pub stores: &'a Arc<Stores>,
    pub number: GenerationNumber,
    pub plan: &'a Arc<StreamPlan>,
    pub feed: &'a Arc<Feed>,
    pub archived: &'a Contents,
}

pub struct Done {
    pub entry: StreamEntry,
    pub folds: BTreeMap<String, Result<StoredRows, Failure>>,
    /// The new files of events and set-aside records.
    pub staged: Vec<String>,
}

impl Job<'_> {
    pub async fn run(&self, folds: &[Arc<Fold>], parent: Option<&Generation>, mode: Mode) -> Result<Done> {
        let (name, cut) = (&self.plan.definition.name, &self.archived.position);
        let inherited = parent.and_then(|parent| Some((parent, parent.manifest.streams.get(name)?)));
        let inherited = inherited.filter(|(_, entry)| entry.fingerprint == self.plan.fingerprint);
        let (old_files, from, counts) = match inherited {
            Some((parent, entry)) => (parent.files(name).await?, entry.cut.clone(), entry.counts),
            None => Default::default(),
        };
        self.check_files(&old_files, mode).await?;

        let (mut stored, mut foldings, mut from_nothing) = (BTreeMap::new(), Vec::new(), Vec::new());
        for fold in folds {
            let reused = inherited.filter(|_| mode == Mode::Incremental);
            match reused.and_then(|(parent, _)| Some((parent, parent.manifest.folds.get(&fold.id)?))) {
                Some((_, state)) if from == *cut => drop(stored.insert(fold.id.clone(), state.clone())),
                Some((parent, _)) => {
                    foldings.push((Arc::clone(fold), vec![parent.batch_view(fold).await?.partial().clone()]))
                }
                None => from_nothing.push(Arc::clone(fold)),
            }
        }
        let refolded = self.refold(&from_nothing, &old_files).await?;
        foldings.extend(from_nothing.into_iter().zip(refolded));
        let (folds, partials): (Vec<_>, Vec<_>) = foldings.into_iter().unzip();
        let mut foldings = folds.iter().map(Folding::new).collect::<Result<Vec<_>>>()?;

        let (entry, staged) = match inherited {
            Some((_, entry)) if from == *cut => (entry.clone(), Vec::new()),
            _ => {
                let (added, files);
                (foldings, added, files) = self.add_events(&from, &old_files, foldings).await?;
                let new = files.events.iter().chain(&files.set_aside).map(|file| &file.file.path);
                let is_new = |path: &&String| GenerationNumber::of_path(path) == Some(self.number);
                let staged = new.filter(is_new).cloned().collect();
                let entry = StreamEntry {
                    fingerprint: self.plan.fingerprint.clone(),
                    cut: cut.clone(),
                    counts: counts + added,
                    files: self.stores.generations.stage_list(self.number, &files).await?,
                    event_bytes: files.events.iter().map(|file| file.file.bytes).sum(),
                };
                (entry, staged)
            }
        };

        for ((fold, mut folding), partials) in folds.iter().zip(foldings).zip(partials) {
            let merge = move || {
                partials
                    .iter()
                    .try_for_each(|partial| folding.add_partial(partial))
                    .and_then(|()| folding.into_partial())
            };
            let state = match blocking(merge).await? {
                Ok(state) => Ok(self.stores.generations.stage_rows(self.number, state).await?),
                Err(failure) => Err(failure),
            };
            stored.insert(fold.id.clone(), state);
        }
        Ok(Done { entry, folds: stored, staged })
    }

    /// Reads enough of the parent's files to notice that they are gone. A full recompute reads the rest anyway.
    async fn check_files(&self, files: &StreamFiles, mode: Mode) -> Result<()> {
        let set_aside = if mode == Mode::Full { files.set_aside.len() } else { 0 };
        for file in
            files.events.iter().min_by_key(|file| file.file.bytes).into_iter().chain(&files.set_aside[..set_aside])
        {
            self.stores.storage.read(&file.file).await?;
        }
        Ok(())
    }

    /// Folds the parent's events. Gives each fold a partial from each part of the files.
    async fn refold(&self, folds: &[Arc<Fold>], files: &StreamFiles) -> Result<Vec<Vec<Partial>>> {
        let mut partials = vec![Vec::new(); folds.len()];
        if folds.is_empty() {
            return Ok(partials);
        }
        let (meter, name) = (&self.stores.meter, &self.plan.definition.name);
        meter.begin(format!("Folding the events of `{name}`"), files.events.iter().map(|file| file.rows).sum());
        let columns = self.plan.columns_for(folds);
        let parts =
            Snapshot::scan(&self.stores.storage, files.events.clone(), Some(&columns)).into_iter().map(async |part| {
                let (mut batches, mut foldings) = (part(), folds.iter().map(Folding::new).collect::<Result<Vec<_>>>()?);
                while let Some(events) = batches.try_next().await? {
                    meter.advance(events.num_rows() as u64);
                    foldings = fold(foldings, self.plan.widen(&events, &columns)?).await?;
                }
                blocking(move || foldings.into_iter().map(Folding::into_partial).collect::<Result<Vec<_>>>()).await
            });
        for part in futures::future::try_join_all(parts).await? {
            partials.iter_mut().zip(part).for_each(|(partials, partial)| partials.push(partial));
        }
        Ok(partials)
    }

    /// Decodes the records from `from` to the cut, folds the events among them, and writes their files.
    async fn add_events(
        &self,
        from: &Offsets,
        old: &Arc<StreamFiles>,
        mut foldings: Vec<Folding>,
    ) -> Result<(Vec<Folding>, Counts, StreamFiles)> {
        let (stores, plan) = (self.stores, self.plan);
        let mut writer = FileWriter::for_events(stores, self.number, plan);
        let rejects = Rejects { writer: FileWriter::for_set_aside(stores, self.number), counts: Counts::default() };
        let rejects = Arc::new(Mutex::new(rejects));
        // Each record is met twice: when it is decoded, and when it leaves the sort.
        stores.meter.begin(format!("Decoding `{}`", plan.definition.name), 2 * self.archived.position.ahead_of(from));
        let mut batches = sorted_events(self, from, &rejects).await?;
        let mut dedup = Dedup::new(plan, Known::new(&stores.storage, plan, Arc::clone(old)));
        while let Some(events) = batches.try_next().await? {
            stores.meter.advance(events.num_rows() as u64);
            let events = dedup.keep_first(events).await?;
            writer.add(&events, &plan.times(&events)?).await?;
            foldings = fold(foldings, events).await?;
        }

        // The sort does not carry the records' bytes, so those of the duplicates are read again.
        let Rejects { writer: set_aside, counts } = &mut *rejects.lock().await;
        for (partition, mut offsets) in dedup.duplicates {
            offsets.sort_unstable();
            counts.events -= offsets.len() as u64;
            counts.duplicate += offsets.len() as u64;
            let (mut reader, mut rest) = (self.feed.archive_reader(partition, Offset(0)), &offsets[..]);
            while let Some(next) = rest.first() {
                reader.seek(*next);
                let Some(records) = reader.next(self.archived.position.get(partition)).await? else { break };
                let here;
                (here, rest) = rest.split_at(rest.partition_point(|offset| *offset < records.end));
                set_aside.add(&duplicates(&plan.definition.name, &records, here)?, &[]).await?;
            }
        }
        let files = StreamFiles {
            events: compact(&mut writer, &old.events).await?,
            set_aside: compact(set_aside, &old.set_aside).await?,
        };
        Ok((foldings, *counts, files))
    }
}

async fn fold(mut foldings: Vec<Folding>, events: RecordBatch) -> Result<Vec<Folding>> {
    blocking(move || foldings.iter_mut().try_for_each(|folding| folding.add_events(&events)).map(|()| foldings)).await
}

/// Finds the duplicates among events that come sorted by their time. Copies share that time, so only the identities of
/// the latest one are held.
struct Dedup<'a> {
    plan: &'a StreamPlan,
    known: Known,
    time: i64,
    seen: Seen,
    duplicates: BTreeMap<Partition, Vec<Offset>>,
}

impl<'a> Dedup<'a> {
    fn new(plan: &'a StreamPlan, known: Known) -> Self {
        Self { plan, known, time: i64::MIN, seen: Seen::default(), duplicates: BTreeMap::new() }
    }

    async fn keep_first(&mut self, events: RecordBatch) -> Result<RecordBatch> {
        let Some(columns) = self.plan.identity_columns() else { return Ok(events) };
        let (times, identities) = (self.plan.times(&events)?, self.plan.identities(&events.project(&columns)?)?);
        let known = self.known.contains(&times, &identities).await?;
        let mut kept = Vec::with_capacity(times.len());
        for (row, place) in self.plan.places(&events).enumerate() {
            if std::mem::replace(&mut self.time, times[row]) != times[row] {
                // Clearing takes as long as the set is large, and one busy moment would make it so for good.
                self.seen.clear();
                self.seen.shrink_to(1_024);
            }
            kept.push(!known[row] && self.seen.insert(identities[row]));
            if !kept[row] {
                self.duplicates.entry(place.partition).or_default().push(place.offset);
            }
        }
        Ok(filter_record_batch(&events, &BooleanArray::from(kept))?)
    }
}
