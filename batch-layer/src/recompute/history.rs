//! Sealed history as a part of a fold's state: reading it back, and sealing it again with the events that expire next.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::filter_record_batch;
use async_trait::async_trait;
use brackish_compute::{BatchSource, Failure, Fold, Hashes, Identity, Signature, StreamPlan};
use brackish_error::{Context, Result, bail};
use brackish_runtime::blocking;
use brackish_schemas::{Offsets, Time};
use brackish_stores::generations::{PeriodFile, StreamFiles};
use brackish_stores::parquet_file;
use brackish_stores::runs::{Run, ranges, within};
use brackish_stores::seals::{Seal, SealedFold, Seals, decode_identities, encode_identities};
use brackish_stores::storage::FileRef;
use futures::{Stream, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::folding::{Foldings, Parts};
use super::merge::{FoldRef, FoldState, into_runs, merged};
use super::prune::{expired_events, expired_set_aside};
use crate::tasks::{Runner, Task};

/// About how much state one file of history has. It is read whole.
const FILE_BYTES: u64 = 16 << 20;
/// A period's files of identities are merged once this many have fewer than `SMALL_IDENTITIES`.
const MERGE_AT: usize = 4;
const SMALL_IDENTITIES: u64 = 1 << 18;

/// What the seal has for some folds, which are indices among the stream's.
pub(super) async fn unseal(runner: &Runner, stream: &str, folds: &[usize], seal: &Seal) -> Result<Parts> {
    let mut tasks = Vec::new();
    for fold in folds.iter().map(|index| &runner.program.folds(stream)[*index]) {
        let Some(SealedFold { signature, files, .. }) = seal.history_of(fold) else { continue };
        let task = |files| Unseal { fold: FoldRef::new(runner, fold), signature: signature.clone(), files };
        tasks.extend(runner.divide(files.clone(), |file| file.bytes).into_iter().map(task));
    }
    Ok(runner.run(tasks).await?.into_iter().flatten().collect())
}

#[derive(Serialize, Deserialize)]
pub(super) struct Unseal {
    fold: FoldRef,
    signature: Signature,
    files: Vec<FileRef>,
}

#[async_trait]
impl Task for Unseal {
    const KIND: &'static str = "unseal";
    type Output = Parts;

    async fn run(self, runner: &Runner) -> Result<Parts> {
        let mut foldings = Foldings::new(runner, &self.fold.stream, &[self.fold.fold_index])?;
        for file in &self.files {
            let content = runner.node.stores.storage.read(file).await?;
            let fold = Arc::clone(self.fold.fold(runner));
            let signature = self.signature.clone();
            let state = blocking(move || fold.unseal(&signature, &parquet_file::decode(content, None)?)).await;
            let state = Ok(state.with_context(|| format!("cannot read the sealed history in {}", file.path))?);
            foldings.update(move |folding| folding.add_partial(&state)).await?;
        }
        foldings.finish().await
    }
}

/// The parts of one fold as runs, with the ranges of hashes in which to merge them. Fails if the fold has.
async fn in_ranges(runner: &Runner, fold: &Arc<Fold>, parts: Parts) -> Result<(Vec<Run>, Vec<Hashes>)> {
    let parts: Vec<_> = parts.into_iter().map(|(_, part)| part).collect();
    if let Some(failure) = Failure::first(&parts) {
        bail!(Failed, "{}", failure.message(fold));
    }
    let runs = into_runs(runner, fold, parts.into_iter().flatten().collect()).await?;
    let ranges = ranges(runs.iter().flat_map(Run::block_sizes), FILE_BYTES.min(runner.terms.view_memory / 4));
    Ok((runs, ranges))
}

async fn merged_range(
    runner: &Runner,
    fold: &Arc<Fold>,
    runs: Vec<Run>,
    hashes: &Hashes,
) -> Result<Option<RecordBatch>> {
    // A fold with no keys has one group, even of no rows.
    if fold.keys() == 0 && runs.iter().all(Run::is_empty) {
        return Ok(None);
    }
    let state = merged(runner, fold, vec![FoldState::Runs(runs)], hashes).await?;
    Ok(Some(state.context("a view with sealed history is never spread")?).filter(|state| state.num_rows() > 0))
}

/// The result of a fold over its sealed history and over these events, which have all their columns.
pub async fn result_with_history(
    runner: &Runner,
    fold: &Arc<Fold>,
    seal: &Seal,
    mut events: impl Stream<Item = Result<RecordBatch>> + Unpin,
) -> Result<BatchSource> {
    let index = [runner.program.fold_index(fold)];
    let mut foldings = Foldings::new(runner, &fold.stream, &index)?;
    while let Some(events) = events.try_next().await? {
        foldings.add(events).await?;
    }
    let mut parts = foldings.finish().await?;
    parts.extend(unseal(runner, &fold.stream, &index, seal).await?);
    let (runs, ranges) = in_ranges(runner, fold, parts).await?;
    let shared = Arc::new((runner.clone(), Arc::clone(fold), runs));
    let result = move |hashes: Hashes| {
        let shared = Arc::clone(&shared);
        async move {
            let (runner, fold, runs) = &*shared;
            let state = merged_range(runner, fold, within(runs, &hashes), &hashes).await?;
            state.map(|state| fold.result_of(&[state])).transpose()
        }
    };
    Ok(Arc::new(move || {
        let results = futures::stream::iter(ranges.clone()).then(result.clone());
        results.try_filter_map(|result| std::future::ready(Ok(result))).boxed()
    }))
}

/// What the events and the set-aside records between two floors add to a seal.
pub(crate) struct Sealed {
    pub folds: Vec<SealedFold>,
    pub identities: Vec<PeriodFile>,
    pub newest_event: Option<Time>,
    /// How many there are.
    pub items: u64,
}

/// Writes the files of the seal after number `base`. `files` are a generation's, which begin at that seal's floor.
pub(crate) async fn seal(
    runner: &Runner,
    stream: &str,
    (base, old): (u64, &Seal),
    files: &StreamFiles,
    floor: &Offsets,
) -> Result<Sealed> {
    let all = runner.program.folds(stream);
    let is_first_of_its_kind = |index: &usize| {
        all[*index].signature().is_some_and(|own| all[..*index].iter().all(|other| other.signature() != Some(own)))
    };
    let folds: Vec<usize> = (0..all.len()).filter(is_first_of_its_kind).collect();
    let mut sealed =
        Sealed { folds: Vec::new(), identities: old.identities.clone(), newest_event: old.newest_event, items: 0 };
    let mut parts = unseal(runner, stream, &folds, old).await?;
    let task =
        |files| FoldExpiring { stream: stream.to_owned(), folds: folds.clone(), files, floor: floor.clone(), base };
    let shares = runner.divide(files.events.clone(), |file| file.decoded_bytes);
    for folded in runner.run(shares.into_iter().map(task).collect()).await? {
        parts.extend(folded.parts);
        sealed.identities.extend(folded.identities);
        sealed.newest_event = sealed.newest_event.max(folded.newest_event);
        sealed.items += folded.events;
    }
    for file in &files.set_aside {
        let content = runner.node.stores.storage.read(&file.file).await?;
        let floor = floor.clone();
        sealed.items +=
            blocking(move || Ok(expired_set_aside(&parquet_file::decode(content, None)?, &floor).1.items())).await?;
    }
    for index in folds {
        let fold = &all[index];
        let (runs, ranges) = in_ranges(runner, fold, parts.extract_if(.., |(of, _)| *of == index).collect()).await?;
        let task =
            |hashes: Hashes| SealRange { fold: FoldRef::new(runner, fold), runs: within(&runs, &hashes), hashes, base };
        sealed.folds.push(SealedFold {
            owner: fold.view.clone(),
            signature: fold.signature().context("a fold has lost its signature")?.clone(),
            complete_since: old.complete_since_for(fold),
            is_released: false,
            files: runner.run(ranges.into_iter().map(task).collect()).await?.into_iter().flatten().collect(),
        });
    }
    sealed.identities = merge_identities(runner, stream, base, sealed.identities).await?;
    Ok(sealed)
}

async fn stage_identities(seals: &Seals, base: u64, span: (Time, Time), mut all: Vec<Identity>) -> Result<PeriodFile> {
    let rows = all.len() as u64;
    let encode = move || {
        all.sort_unstable();
        encode_identities(&all)
    };
    let file = seals.stage(base, blocking(encode).await?).await?;
    Ok(PeriodFile { period: span.0, times: Some(span.0..=span.1), rows, decoded_bytes: file.bytes, file })
}

async fn merge_identities(runner: &Runner, stream: &str, base: u64, files: Vec<PeriodFile>) -> Result<Vec<PeriodFile>> {
    let storage = &runner.node.stores.storage;
    let (small, mut kept): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| file.rows < SMALL_IDENTITIES);
    let mut by_span: BTreeMap<(Time, Time), Vec<PeriodFile>> = BTreeMap::new();
    for file in small {
        by_span.entry(file.times.clone().context("identities have no times")?.into_inner()).or_default().push(file);
    }
    for (span, files) in by_span {
        if files.len() < MERGE_AT {
            kept.extend(files);
            continue;
        }
        let contents = storage.read_all(files.into_iter().map(|file| file.file).collect()).await?;
        let all = contents.into_iter().map(decode_identities).collect::<Result<Vec<_>>>()?.concat();
        kept.push(stage_identities(&Seals::new(storage, stream), base, span, all).await?);
    }
    Ok(kept)
}

/// Folds the events of some files that lie before a floor, and keeps their identities.
#[derive(Serialize, Deserialize)]
pub(super) struct FoldExpiring {
    stream: String,
    folds: Vec<usize>,
    files: Vec<PeriodFile>,
    floor: Offsets,
    base: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Folded {
    parts: Parts,
    identities: Vec<PeriodFile>,
    newest_event: Option<Time>,
    events: u64,
}

fn expiring(plan: &StreamPlan, content: bytes::Bytes, floor: &Offsets) -> Result<Option<RecordBatch>> {
    let is_expired = expired_events(plan, content.clone(), floor)?;
    if is_expired.true_count() == 0 {
        return Ok(None);
    }
    Ok(Some(filter_record_batch(&parquet_file::decode(content, None)?, &is_expired)?))
}

#[async_trait]
impl Task for FoldExpiring {
    const KIND: &'static str = "fold-expiring";
    type Output = Folded;

    async fn run(self, runner: &Runner) -> Result<Folded> {
        let storage = &runner.node.stores.storage;
        let plan = runner.program.stream(&self.stream)?;
        let mut foldings = Foldings::new(runner, &self.stream, &self.folds)?;
        let mut folded = Folded::default();
        for file in &self.files {
            let content = storage.read(&file.file).await?;
            let own = Arc::clone(plan);
            let floor = self.floor.clone();
            let Some(events) = blocking(move || expiring(&own, content, &floor)).await? else { continue };
            folded.events += events.num_rows() as u64;
            folded.newest_event = folded.newest_event.max(plan.newest(&events)?.event);
            if let Some(columns) = plan.identity_columns() {
                let span = (file.period, Time(file.period.0 + plan.definition.partition_by.micros() - 1));
                let identities = plan.identities(&events.project(&columns)?)?;
                let seals = Seals::new(storage, &self.stream);
                folded.identities.push(stage_identities(&seals, self.base, span, identities).await?);
            }
            for first in (0..events.num_rows()).step_by(brackish_runtime::BATCH_ROWS) {
                foldings.add(events.slice(first, brackish_runtime::BATCH_ROWS.min(events.num_rows() - first))).await?;
            }
        }
        Ok(Folded { parts: foldings.finish().await?, ..folded })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct SealRange {
    fold: FoldRef,
    runs: Vec<Run>,
    hashes: Hashes,
    base: u64,
}

#[async_trait]
impl Task for SealRange {
    const KIND: &'static str = "seal";
    type Output = Option<FileRef>;

    async fn run(self, runner: &Runner) -> Result<Option<FileRef>> {
        let fold = Arc::clone(self.fold.fold(runner));
        let Some(state) = merged_range(runner, &fold, self.runs, &self.hashes).await? else { return Ok(None) };
        let encode = move || fold.seal(&state)?.as_ref().map(parquet_file::encode_for_table).transpose();
        let Some(content) = blocking(encode).await? else { return Ok(None) };
        Seals::new(&runner.node.stores.storage, &self.fold.stream).stage(self.base, content).await.map(Some)
    }
}
