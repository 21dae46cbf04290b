//! Streams decoded afresh from their raw records into temporary files, for plain queries to read.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow::array::{ArrayRef, AsArray, BooleanArray, FixedSizeBinaryArray, Int64Array, RecordBatch};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use async_trait::async_trait;
use brackish_compute::model::{Model, Predictor};
use brackish_compute::{BatchSource, Counts, Fold, KeyFilter, Periods, Reading, StreamPlan, ViewFailed, table_of};
use brackish_infra::generations::PeriodFile;
use brackish_infra::storage::Storage;
use brackish_infra::{Snapshot, Stores, blocking, cores, parquet_file};
use brackish_schemas::{Offset, Offsets, Partition, Time};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{StreamExt, TryStreamExt};
use tempfile::TempDir;

/// Before the cut, the first copy wins. Past it, a copy is found only if an earlier one is before the cut or in its own
/// partition.
const DUPLICATES: &str = "
    SELECT _epoch, _partition, _offset FROM (
        SELECT *, row_number() OVER all_copies AS nth, first_value(is_past_cut) OVER all_copies AS all_are_past_cut,
               row_number() OVER (PARTITION BY identity, _epoch, _partition ORDER BY _offset) AS nth_in_partition
        FROM copies
        WINDOW all_copies AS (PARTITION BY identity ORDER BY is_past_cut, taken, _epoch, _partition, _offset)
    ) WHERE nth > 1 AND (NOT all_are_past_cut OR nth_in_partition > 1)";

struct Decoded {
    /// Each has the events of one partition, duplicates too.
    files: Vec<(Partition, PeriodFile)>,
    /// Sorted.
    duplicates: Arc<BTreeMap<Partition, Vec<i64>>>,
    counts: Counts,
}

pub struct Plain {
    stores: Arc<Stores>,
    storage: Storage,
    /// By the stream's fingerprint.
    streams: HashMap<String, Decoded>,
    _folder: TempDir,
}

impl Plain {
    pub fn new(stores: &Arc<Stores>) -> Result<Self> {
        let folder = tempfile::tempdir_in(&stores.scratch).context("cannot make a temporary folder")?;
        let storage = Storage::local(folder.path())?;
        Ok(Self { stores: Arc::clone(stores), storage, streams: HashMap::new(), _folder: folder })
    }

    /// Decodes a stream up to `end`, and says what its records are.
    pub async fn load(&mut self, plan: &Arc<StreamPlan>, cut: &Offsets, end: &Offsets) -> Result<Counts> {
        if let Some(decoded) = self.streams.get(&plan.fingerprint) {
            return Ok(decoded.counts);
        }
        let name = &plan.definition.name;
        self.stores.meter.begin(format!("Decoding `{name}`"), end.ahead_of(&Offsets::default()));
        let partitions: Vec<_> = end.iter().map(|(at, end)| self.decode(plan, at, cut.get(at), end)).collect();
        let mut partitions = futures::stream::iter(partitions).buffered(cores());
        let (mut files, mut copies, mut counts) = (Vec::new(), Vec::new(), Counts::default());
        while let Some(part) = partitions.try_next().await? {
            files.extend(part.0);
            copies.extend(part.1);
            counts = counts + part.2;
        }
        drop(partitions);
        self.stores.meter.begin(format!("Finding the duplicates of `{name}`"), 0);
        let duplicates = self.duplicates(copies).await?;
        counts.duplicate = duplicates.values().map(|offsets| offsets.len() as u64).sum();
        counts.events -= counts.duplicate;
        self.streams.insert(plan.fingerprint.clone(), Decoded { files, duplicates: Arc::new(duplicates), counts });
        Ok(counts)
    }

    /// The files of one partition's events, the files of their identities, and their counts.
    async fn decode(
        &self,
        plan: &Arc<StreamPlan>,
        partition: Partition,
        cut: Offset,
        end: Offset,
    ) -> Result<(Vec<(Partition, PeriodFile)>, Vec<PeriodFile>, Counts)> {
        let feed = self.stores.feed(&plan.definition)?;
        let (mut reader, by_log_time) = (feed.reader(partition, Offset(0)), self.stores.log.is_embedded());
        let (mut files, mut copies, mut counts) = (Vec::new(), Vec::new(), Counts::default());
        while let Some(records) = reader.next(end).await? {
            self.stores.meter.advance((records.end.0 - records.start.0) as u64);
            let (stream, writers) = (Arc::clone(plan), feed.writers(&plan.definition, &records).await?);
            let sifted = blocking(move || stream.sift(records, &writers)?.finish()).await?;
            counts = counts + sifted.counts;
            if sifted.events.num_rows() > 0 {
                if let Some(identities) = identities(plan, &sifted.events, cut, by_log_time)? {
                    copies.push(self.keep(identities).await?);
                }
                files.push((partition, self.keep(sifted.events).await?));
            }
        }
        Ok((files, copies, counts))
    }

    async fn keep(&self, rows: RecordBatch) -> Result<PeriodFile> {
        let count = rows.num_rows() as u64;
        let content = blocking(move || parquet_file::encode(&rows)).await?;
        let file = self.storage.stage(brackish_infra::storage::nonce(), content).await?;
        Ok(PeriodFile { period: Time(0), rows: count, decoded_bytes: 0, file })
    }

    async fn duplicates(&self, copies: Vec<PeriodFile>) -> Result<BTreeMap<Partition, Vec<i64>>> {
        let mut found: BTreeMap<Partition, Vec<i64>> = BTreeMap::new();
        let Some(first) = copies.first() else { return Ok(found) };
        let schema = parquet_file::decode(self.storage.read(&first.file).await?, None)?.schema();
        let session = SessionContext::new_with_config_rt(SessionConfig::new(), Arc::clone(&self.stores.runtime));
        session.register_table("copies", table_of(schema, Snapshot::scan(&self.storage, copies, None))?)?;
        let mut places = session.sql(DUPLICATES).await?.execute_stream().await?;
        while let Some(places) = places.try_next().await? {
            let [epochs, indices] = [0, 1].map(|column| places.column(column).as_primitive::<Int32Type>());
            for (row, offset) in places.column(2).as_primitive::<Int64Type>().values().iter().enumerate() {
                found
                    .entry(Partition { epoch: epochs.value(row), index: indices.value(row) })
                    .or_default()
                    .push(*offset);
            }
        }
        found.values_mut().for_each(|offsets| offsets.sort_unstable());
        Ok(found)
    }
}

/// The rows of `copies`. Kafka's timestamps are the producers' to choose, so there they settle nothing.
fn identities(plan: &StreamPlan, events: &RecordBatch, cut: Offset, by_log_time: bool) -> Result<Option<RecordBatch>> {
    let Some(key) = plan.identity_columns() else { return Ok(None) };
    let identities = plan.identities(&events.project(&key)?)?.into_iter().map(u128::to_le_bytes);
    let is_past_cut: Vec<bool> = plan.places(events).map(|place| place.offset >= cut).collect();
    let [timestamp, epoch, partition, offset] =
        [0, 1, 2, 3].map(|added| Arc::clone(events.column(plan.definition.columns.len() + added)));
    let never: ArrayRef = Arc::new(Int64Array::from_value(0, events.num_rows()));
    Ok(Some(RecordBatch::try_from_iter([
        ("identity", Arc::new(FixedSizeBinaryArray::try_from_iter(identities)?) as ArrayRef),
        ("is_past_cut", Arc::new(BooleanArray::from(is_past_cut))),
        ("taken", if by_log_time { cast(&timestamp, &DataType::Int64)? } else { never }),
        ("_epoch", epoch),
        ("_partition", partition),
        ("_offset", offset),
    ])?))
}

#[async_trait]
impl Reading for Plain {
    async fn events(&self, stream: &Arc<StreamPlan>, columns: &[usize], _: &Periods) -> Result<Vec<BatchSource>> {
        let decoded = self.streams.get(&stream.fingerprint).context("a stream was not decoded")?;
        let (wanted, offset) = (columns.to_vec(), stream.schema.fields().len() - 1);
        let read = [columns, &[offset][usize::from(columns.contains(&offset))..]].concat();
        let offset = read.iter().take_while(|column| **column != offset).count();
        let mut parts = Vec::new();
        for files in decoded.files.chunk_by(|a, b| a.0 == b.0) {
            let (partition, files) = (files[0].0, files.iter().map(|(_, file)| file.clone()).collect());
            for part in Snapshot::scan(&self.storage, files, Some(&read)) {
                let (duplicates, width) = (Arc::clone(&decoded.duplicates), wanted.len());
                let originals = move |events: Result<RecordBatch>| {
                    let (events, duplicates) = (events?, duplicates.get(&partition).map_or(&[][..], Vec::as_slice));
                    let offsets = events.column(offset).as_primitive::<Int64Type>().values().iter();
                    let kept: Vec<bool> = offsets.map(|offset| duplicates.binary_search(offset).is_err()).collect();
                    Ok(filter_record_batch(&events, &kept.into())?.project(&(0..width).collect::<Vec<_>>())?)
                };
                parts.push(Arc::new(move || part().map(originals.clone()).boxed()) as BatchSource);
            }
        }
        Ok(parts)
    }

    async fn groups(&self, _: &Arc<Fold>, _: KeyFilter) -> Result<Vec<RecordBatch>> {
        bail!("a plain query has no folds")
    }

    async fn stored(&self, _: &str) -> Result<Option<RecordBatch>> {
        Ok(None)
    }

    async fn model(&self, model: &Arc<Model>) -> Result<Arc<Predictor>> {
        bail!(ViewFailed(format!("it calls the model `{}`", model.name)))
    }

    async fn set_aside(&self) -> Result<Vec<BatchSource>> {
        bail!("a view cannot read system.set_aside")
    }

    async fn revisions(&self) -> Result<RecordBatch> {
        bail!("a view cannot read system.revisions")
    }
}
