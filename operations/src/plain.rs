//! Computing views a second way: by plain queries over the raw records, decoded afresh into temporary files.
//!
//! `verify` compares that with what is served, a dry run compares it under two sets of definitions, and `apply` tries
//! new definitions that way first. An aggregate with sealed history is the exception: only its fold can take that in, so
//! it is folded afresh.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, FixedSizeBinaryArray, Int64Array, RecordBatch};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use async_trait::async_trait;
use brackish_batch::recompute::history::result_with_history;
use brackish_batch::tasks::{Runner, Task};
use brackish_compute::model::{Model, Predictor};
use brackish_compute::{
    BatchSource, Counts, Fold, Found, Hashes, KeyFilter, Periods, Program, Reading, Sifted, Stage, StreamPlan, table_of,
};
use brackish_error::{Context, Result, bail};
use brackish_node::Node;
use brackish_runtime::blocking;
use brackish_schemas::{Offset, Offsets, Partition, Stream, Time, bytes_in_memory};
use brackish_speed::DedupIndex;
use brackish_stores::generations::{PeriodFile, StreamFiles, scan};
use brackish_stores::seals::Seal;
use brackish_stores::{Stores, parquet_file};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{FutureExt, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

/// Before the cut, the first copy wins. Past it, a copy is found only if an earlier one is before the cut or in its own
/// partition.
const DUPLICATES: &str = "
    SELECT _epoch, _partition, _offset, item FROM (
        SELECT *, row_number() OVER all_copies AS nth, first_value(is_past_cut) OVER all_copies AS all_are_past_cut,
               row_number() OVER (PARTITION BY identity, _epoch, _partition ORDER BY _offset, item) AS nth_in_partition
        FROM copies
        WINDOW all_copies AS (PARTITION BY identity ORDER BY is_past_cut, taken, _epoch, _partition, _offset, item)
    ) WHERE nth > 1 AND (NOT all_are_past_cut OR nth_in_partition > 1)";

/// An event's offset and item.
type Within = (i64, i32);

#[derive(Clone, Serialize, Deserialize)]
pub struct Decoded {
    /// Each has the events of one partition, duplicates too.
    files: Vec<(Partition, PeriodFile)>,
    /// Sorted.
    duplicates: Vec<(Partition, Vec<Within>)>,
    /// With those of the records before the floor.
    pub counts: Counts,
    pub seal: Seal,
}

impl Decoded {
    /// Decodes a stream from the floor of its `seal` up to `end`.
    pub async fn new(runner: &Runner, stream: &str, seal: &Seal, cut: &Offsets, end: &Offsets) -> Result<Self> {
        let meter = &runner.node.meter;
        let feed = runner.node.stores.feed(&runner.program.stream(stream)?.definition)?;
        meter.begin(format!("Decoding `{stream}`"), end.ahead_of(&seal.floor));
        let unpack =
            |ranges| Unpack { stream: stream.to_owned(), ranges, cut: cut.clone(), expired: seal.identities.clone() };
        // Executors need not reach the log, so what only it has is decoded here.
        let archived = if runner.is_cluster() { feed.archive.contents().await? } else { Arc::default() };
        let mut ranges = Vec::new();
        let mut rest = Vec::new();
        for (partition, end) in end.iter() {
            let floor = seal.floor.get(partition);
            let mut start = floor;
            let files = archived.files.get(&partition).into_iter().flatten();
            for file in files.filter(|file| file.range.end > floor && file.range.end <= end) {
                ranges.push(((partition, start..file.range.end), file.decoded_bytes));
                start = file.range.end;
            }
            rest.push(unpack(vec![(partition, start..end)]));
        }
        let shares = runner.divide(ranges, |(_, bytes)| *bytes);
        let tasks =
            shares.into_iter().map(|share| unpack(share.into_iter().map(|(range, _)| range).collect())).collect();
        let mut files = Vec::new();
        let mut copies = Vec::new();
        let mut counts = seal.counts;
        for part in runner.run(tasks).await?.into_iter().chain(runner.run_here(rest).await?) {
            files.extend(part.files);
            copies.extend(part.copies);
            counts = counts + part.counts;
        }
        files.sort_by_key(|(partition, _)| *partition);

        meter.begin(format!("Finding the duplicates of `{stream}`"), 0);
        let duplicates = if copies.is_empty() { Vec::new() } else { runner.run_one(FindDuplicates { copies }).await? };
        let found: u64 = duplicates.iter().map(|(_, offsets)| offsets.len() as u64).sum();
        counts.duplicate += found;
        counts.events -= found;
        Ok(Self { files, duplicates, counts, seal: seal.clone() })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Unpack {
    stream: String,
    ranges: Vec<(Partition, Range<Offset>)>,
    cut: Offsets,
    /// Have the identities of the expired events.
    expired: Vec<PeriodFile>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Unpacked {
    files: Vec<(Partition, PeriodFile)>,
    /// Have the events' identities.
    copies: Vec<PeriodFile>,
    counts: Counts,
}

#[async_trait]
impl Task for Unpack {
    const KIND: &'static str = "unpack";
    type Output = Unpacked;

    async fn run(self, runner: &Runner) -> Result<Unpacked> {
        let plan = runner.program.stream(&self.stream)?;
        let mut unpacked = Unpacked::default();
        let feed = runner.node.stores.feed(&plan.definition)?;
        let has_expired = !self.expired.is_empty();
        let known =
            StreamFiles { seal: Seal { identities: self.expired, ..Seal::default() }, ..StreamFiles::default() };
        let expired = DedupIndex::new(&runner.node.stores.storage, plan, Arc::new(known));
        for (partition, range) in self.ranges {
            let reader = match runner.is_executor() {
                true => feed.archive_reader(partition, range.start),
                false => feed.reader(partition, range.start),
            };
            let mut reader = reader.events(plan);
            let mut metered = range.start;
            while let Some(fetched) = reader.fetch(range.end).await? {
                let mut sifting = blocking(move || fetched.sift()).await?;
                if let Some(columns) = plan.identity_columns().filter(|_| has_expired) {
                    let identities = plan.identities(&sifting.events().project(&columns)?)?;
                    let copies = expired.contains(&plan.times(sifting.events())?, &identities).await?;
                    sifting.set_aside_duplicates(&copies)?;
                }
                let Sifted { events, counts, .. } = sifting.finish()?;
                runner.node.meter.advance((reader.position().0 - metered.0) as u64);
                metered = reader.position();
                unpacked.counts = unpacked.counts + counts;
                if events.num_rows() > 0 {
                    if let Some(copies) = identities(plan, &events, self.cut.get(partition), runner.terms.is_log_timed)?
                    {
                        unpacked.copies.push(keep(runner, copies).await?);
                    }
                    unpacked.files.push((partition, keep(runner, events).await?));
                }
            }
        }
        Ok(unpacked)
    }
}

async fn keep(runner: &Runner, rows: RecordBatch) -> Result<PeriodFile> {
    let count = rows.num_rows() as u64;
    let decoded_bytes = bytes_in_memory(&rows) as u64;
    let file = runner.scratch.stage(runner.temporary(), blocking(move || parquet_file::encode(&rows)).await?).await?;
    Ok(PeriodFile { period: Time(0), times: None, rows: count, decoded_bytes, file })
}

#[derive(Serialize, Deserialize)]
pub struct FindDuplicates {
    /// At least one.
    copies: Vec<PeriodFile>,
}

#[async_trait]
impl Task for FindDuplicates {
    const KIND: &'static str = "duplicates";
    type Output = Vec<(Partition, Vec<Within>)>;

    async fn run(self, runner: &Runner) -> Result<Self::Output> {
        let mut found: BTreeMap<Partition, Vec<Within>> = BTreeMap::new();
        let schema = parquet_file::decode(runner.scratch.read(&self.copies[0].file).await?, None)?.schema();
        let session =
            SessionContext::new_with_config_rt(SessionConfig::new(), Arc::clone(&runner.node.programs.runtime));
        session.register_table("copies", table_of(schema, scan::in_parts(&runner.scratch, self.copies, None))?)?;
        let mut places = session.sql(DUPLICATES).await?.execute_stream().await?;
        while let Some(places) = places.try_next().await? {
            let [epochs, indices, items] = [0, 1, 3].map(|column| places.column(column).as_primitive::<Int32Type>());
            for (row, offset) in places.column(2).as_primitive::<Int64Type>().values().iter().enumerate() {
                let partition = Partition { epoch: epochs.value(row), index: indices.value(row) };
                found.entry(partition).or_default().push((*offset, items.value(row)));
            }
        }
        found.values_mut().for_each(|offsets| offsets.sort_unstable());
        Ok(found.into_iter().collect())
    }
}

/// The rows of `copies`.
fn identities(plan: &StreamPlan, events: &RecordBatch, cut: Offset, by_log_time: bool) -> Result<Option<RecordBatch>> {
    let Some(key) = plan.identity_columns() else { return Ok(None) };
    let identities = plan.identities(&events.project(&key)?)?.into_iter().map(u128::to_le_bytes);
    let is_past_cut: Vec<bool> = plan.places(events).map(|place| place.offset >= cut).collect();
    let [timestamp, epoch, partition, offset, item] =
        [0, 1, 2, 3, 4].map(|added| Arc::clone(events.column(plan.definition.columns.len() + added)));
    let never: ArrayRef = Arc::new(Int64Array::from_value(0, events.num_rows()));
    Ok(Some(RecordBatch::try_from_iter([
        ("identity", Arc::new(FixedSizeBinaryArray::try_from_iter(identities)?) as ArrayRef),
        ("is_past_cut", Arc::new(BooleanArray::from(is_past_cut))),
        ("taken", if by_log_time { cast(&timestamp, &DataType::Int64)? } else { never }),
        ("_epoch", epoch),
        ("_partition", partition),
        ("_offset", offset),
        ("item", item),
    ])?))
}

pub struct Plain {
    /// Has the [plain program](program), and the files.
    pub runner: Runner,
    /// By the stream's fingerprint.
    pub streams: HashMap<String, Decoded>,
}

#[async_trait]
impl Reading for Plain {
    async fn events(&self, stream: &Arc<StreamPlan>, columns: &[usize], _: &Periods) -> Result<Vec<BatchSource>> {
        let decoded = self.streams.get(&stream.fingerprint).context("a stream was not decoded")?;
        let wanted = columns.to_vec();
        let width = stream.schema.fields().len();
        let within = [width - 2, width - 1];
        let read: Vec<usize> =
            wanted.iter().copied().chain(within.into_iter().filter(|own| !wanted.contains(own))).collect();
        let [offset, item] = within.map(|own| read.iter().take_while(|column| **column != own).count());
        let mut parts = Vec::new();
        for files in decoded.files.chunk_by(|a, b| a.0 == b.0) {
            let partition = files[0].0;
            let files = files.iter().map(|(_, file)| file.clone()).collect();
            let duplicates = decoded.duplicates.iter().find(|(of, _)| *of == partition);
            let duplicates: Arc<[Within]> = duplicates.map(|(_, offsets)| offsets[..].into()).unwrap_or_default();
            for part in scan::in_parts(&self.runner.scratch, files, Some(&read)) {
                let duplicates = Arc::clone(&duplicates);
                let width = wanted.len();
                let originals = move |events: Result<RecordBatch>| {
                    let events = events?;
                    let offsets = events.column(offset).as_primitive::<Int64Type>().values().iter().copied();
                    let places = offsets.zip(events.column(item).as_primitive::<Int32Type>().values().iter().copied());
                    let kept: Vec<bool> = places.map(|place| duplicates.binary_search(&place).is_err()).collect();
                    Ok(filter_record_batch(&events, &kept.into())?.project(&(0..width).collect::<Vec<_>>())?)
                };
                parts.push(Arc::new(move || part().map(originals.clone()).boxed()) as BatchSource);
            }
        }
        Ok(parts)
    }

    async fn groups(&self, fold: &Arc<Fold>, _: KeyFilter) -> Result<Found> {
        let stream = self.runner.program.stream(&fold.stream)?;
        let columns = stream.columns_for(std::slice::from_ref(fold));
        let parts = self.events(stream, &columns, &Periods::all(stream)).await?;
        let events = futures::stream::select_all(parts.iter().map(|part| part()));
        let events = events.map(|events| stream.widen(&events?, &columns));
        let seal = &self.streams[&stream.fingerprint].seal;
        Ok(Found::Streamed(vec![result_with_history(&self.runner, fold, seal, events).boxed().await?]))
    }

    async fn output(&self, _: &Arc<Stage>, _: Hashes) -> Result<Option<Found>> {
        bail!("a plain query has no stages")
    }

    async fn model(&self, model: &Arc<Model>) -> Result<Arc<Predictor>> {
        bail!(Failed, "it calls the model `{}`", model.name)
    }

    async fn set_aside(&self) -> Result<Vec<BatchSource>> {
        bail!(Invalid, "a view cannot read system.set_aside")
    }

    async fn alerts(&self) -> Result<RecordBatch> {
        bail!(Invalid, "a view cannot read system.alerts")
    }

    async fn revisions(&self) -> Result<RecordBatch> {
        bail!(Invalid, "a view cannot read system.revisions")
    }
}

/// By stream.
pub type Seals = BTreeMap<String, Seal>;

pub async fn latest_seals(stores: &Stores, program: &Program) -> Result<Seals> {
    let mut seals = Seals::new();
    for (name, plan) in &program.streams {
        seals.insert(name.clone(), stores.feed(&plan.definition)?.seals.latest().await?.1);
    }
    Ok(seals)
}

/// The same definitions, with no stage and with only the folds that have history in these seals.
pub async fn program(folded: &Program, seals: &Seals) -> Result<Program> {
    folded.plain(seals.iter().flat_map(|(stream, seal)| seal.folds_of(folded, stream)).collect()).await
}

/// One that has that program, and works in this process.
pub async fn runner(node: &Arc<Node>, folded: &Program, seals: &Seals) -> Result<Runner> {
    let program = Arc::new(program(folded, seals).await?);
    Ok(Runner::here(node, &program)?.with_program(program))
}

/// A stream that has not been applied yet has no records.
pub async fn reach(stores: &Stores, stream: &Stream) -> Result<Offsets> {
    if stores.catalog.stream_state(&stream.name).await?.is_none() {
        return Ok(Offsets::default());
    }
    stores.feed(stream)?.reach().await
}
