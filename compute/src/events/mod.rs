//! Telling events from the records that are set aside: bad, excluded, or duplicates.

mod changes;
mod counts;
mod newest;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, Int64Array, NullArray, RecordBatch, StringArray,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, filter, filter_record_batch};
use arrow::datatypes::{DataType, Field, Int32Type, Int64Type, Schema, SchemaRef, TimestampMicrosecondType};
use brackish_error::Result;
use brackish_schemas::decode::{Decoded, Entries, StreamDecoder};
use brackish_schemas::registered::Writers;
use brackish_schemas::{
    Encoding, Format, Offset, Partition, Place, Records, Stream, Time, stable_identities, timestamp_type,
};

pub use counts::Counts;
pub use newest::Newest;

use crate::pipeline::{Expression, catching_panics, truth};
use crate::{Fold, explain};

/// A batch of events has the declared columns, the log's timestamp, any that a primary key adds, and then these.
pub const PLACE_COLUMNS: [&str; 4] = ["_epoch", "_partition", "_offset", "_offset_item"];

/// A 128-bit hash of an event's dedup key and event time. Those of expired events are stored.
pub type Identity = u128;
pub type Seen = hashbrown::HashSet<Identity>;

enum Verdict {
    Bad(String),
    Duplicate,
    Excluded,
}

impl Verdict {
    fn kind_and_reason(&self) -> (&str, &str) {
        match self {
            Self::Bad(cause) => ("bad", cause),
            Self::Duplicate => ("duplicate", "duplicate of an earlier event with the same dedup_key and event time"),
            Self::Excluded => ("excluded", "excluded by the stream's `exclude` condition"),
        }
    }
}

/// The columns of `system.set_aside`.
pub fn set_aside_schema() -> SchemaRef {
    static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
        Arc::new(Schema::new(vec![
            Field::new("stream", DataType::Utf8, false),
            Field::new("epoch", DataType::Int32, false),
            Field::new("partition", DataType::Int32, false),
            Field::new("offset", DataType::Int64, false),
            Field::new("kind", DataType::Utf8, false),
            Field::new("reason", DataType::Utf8, false),
            Field::new("raw", DataType::Utf8, true),
            Field::new("item", DataType::Int32, false),
        ]))
    });
    Arc::clone(&SCHEMA)
}

/// The place of each row of `system.set_aside`, with a count of one under its kind.
pub fn set_aside_places(rows: &RecordBatch) -> impl Iterator<Item = (Place, Counts)> + '_ {
    let [epochs, indices, items] = ["epoch", "partition", "item"].map(|name| rows[name].as_primitive::<Int32Type>());
    let offsets = rows["offset"].as_primitive::<Int64Type>();
    rows["kind"].as_string::<i32>().iter().enumerate().map(move |(row, kind)| {
        let partition = Partition { epoch: epochs.value(row), index: indices.value(row) };
        let [bad, duplicate, excluded] = ["bad", "duplicate", "excluded"].map(|own| u64::from(kind == Some(own)));
        let place = Place { partition, offset: Offset(offsets.value(row)), item: items.value(row) };
        (place, Counts { bad, duplicate, excluded, ..Counts::default() })
    })
}

pub(crate) fn places(events: &RecordBatch) -> impl Iterator<Item = Place> + '_ {
    let from_end = |back: usize| events.column(events.num_columns() - back);
    let [epochs, indices, items] = [4, 3, 1].map(|back| from_end(back).as_primitive::<Int32Type>());
    from_end(2).as_primitive::<Int64Type>().values().iter().enumerate().map(|(row, offset)| Place {
        partition: Partition { epoch: epochs.value(row), index: indices.value(row) },
        offset: Offset(*offset),
        item: items.value(row),
    })
}

/// A stream, ready to decode.
pub struct StreamPlan {
    pub definition: Stream,
    /// Changes with anything that decides what the events are.
    pub fingerprint: String,
    /// The columns of a batch of events.
    pub schema: SchemaRef,
    pub decoder: StreamDecoder,
    /// Set once a model of it has been planned.
    pub has_models: AtomicBool,
    pub(crate) exclude: Option<Expression>,
    pub(crate) deleted: Option<Expression>,
}

impl StreamPlan {
    pub(crate) fn new(definition: &Stream, fingerprint: String) -> Self {
        let place = PLACE_COLUMNS.into_iter().zip([DataType::Int32, DataType::Int32, DataType::Int64, DataType::Int32]);
        let added =
            [("_timestamp", timestamp_type())].into_iter().chain(changes::added_fields(definition)).chain(place);
        let declared = definition.columns.iter().enumerate().map(|(index, column)| {
            column.arrow().with_nullable(!column.required || changes::may_be_absent(definition, index))
        });
        let fields: Vec<Field> = declared.chain(added.map(|(name, kind)| Field::new(name, kind, false))).collect();
        let decoder = StreamDecoder::new(definition);
        Self {
            definition: definition.clone(),
            fingerprint,
            schema: Arc::new(Schema::new(fields)),
            decoder,
            has_models: AtomicBool::new(false),
            exclude: None,
            deleted: None,
        }
    }

    /// The column that dates an event.
    pub fn time_column(&self) -> usize {
        self.definition.event_time.unwrap_or(self.definition.columns.len())
    }

    pub fn times(&self, events: &RecordBatch) -> Result<Vec<i64>> {
        let times = cast(events.column(self.time_column()), &timestamp_type())?;
        Ok(times.as_primitive::<TimestampMicrosecondType>().values().to_vec())
    }

    pub fn newest(&self, events: &RecordBatch) -> Result<Newest> {
        let latest = |column: usize| {
            let times = cast(events.column(column), &timestamp_type())?;
            Result::<_>::Ok(arrow::compute::max(times.as_primitive::<TimestampMicrosecondType>()).map(Time))
        };
        Ok(Newest { event: latest(self.time_column())?, write: latest(self.definition.columns.len())? })
    }

    pub fn places<'a>(&self, events: &'a RecordBatch) -> impl Iterator<Item = Place> + use<'a> {
        places(events)
    }

    /// The columns that some folds need, in the schema's order.
    pub fn columns_for(&self, folds: &[Arc<Fold>]) -> Vec<usize> {
        let width = self.schema.fields().len();
        let read = folds.iter().flat_map(|fold| fold.pipeline.columns().unwrap_or_else(|| (0..width).collect()));
        read.chain(width - PLACE_COLUMNS.len()..width).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Puts the [`Self::columns_for`] some folds back where those folds look for them.
    pub fn widen(&self, events: &RecordBatch, columns: &[usize]) -> Result<RecordBatch> {
        let column = |(index, field): (usize, &Arc<Field>)| match columns.binary_search(&index) {
            Ok(found) => (field.name().clone(), Arc::clone(events.column(found))),
            Err(_) => (field.name().clone(), Arc::new(NullArray::new(events.num_rows())) as ArrayRef),
        };
        Ok(RecordBatch::try_from_iter(self.schema.fields().iter().enumerate().map(column))?)
    }

    /// The columns that identify an event, in an order that moving them in the definition does not change. None if the
    /// stream keeps duplicates.
    pub fn identity_columns(&self) -> Option<Vec<usize>> {
        let mut columns = self.definition.dedup_key.clone();
        columns.first()?;
        columns.push(self.time_column());
        columns.sort_unstable();
        columns.dedup();
        columns.sort_by_key(|column| self.definition.columns.get(*column).map(|declared| declared.source()));
        Some(columns)
    }

    /// The identity of each row of the [`Self::identity_columns`].
    pub fn identities(&self, keys: &RecordBatch) -> Result<Vec<Identity>> {
        Ok(stable_identities(keys.columns())?)
    }

    /// Decodes records, and finds the bad ones. Producers check their input with this.
    pub fn decode(&self, records: Records, format: Format, writers: &Writers) -> Entries {
        let mut entries = self.decoder.decode(records, format, writers);
        let decoded = &mut entries.decoded;
        let key: Vec<&ArrayRef> = self.definition.dedup_key.iter().map(|column| &decoded.columns[*column]).collect();
        // Taking such records for copies of each other would lose events.
        if !key.is_empty() && key.iter().all(|column| column.null_count() > 0) {
            let names = self.definition.dedup_key.iter().map(|column| self.definition.columns[*column].name.as_str());
            let cause = format!("the dedup_key (`{}`) has no value", names.collect::<Vec<_>>().join("`, `"));
            for row in (0..entries.items.len()).filter(|row| key.iter().all(|column| column.is_null(*row))) {
                decoded.bad.entry(row).or_insert_with(|| cause.clone());
            }
        }
        entries
    }

    /// Sets aside the bad and the excluded records. Duplicates are the caller's to find.
    pub fn sift(&self, records: Records, writers: &Writers) -> Result<Sifting> {
        let Entries { records, items, decoded, has_value } = self.decode(records, self.definition.format, writers);
        let Decoded { mut columns, bad, .. } = decoded;
        let items = Int32Array::from(items);
        let count = records.len();
        columns.push(cast(&records.timestamps, &timestamp_type())?);
        columns.extend(changes::added_columns(&self.definition, &records, has_value.as_ref()));
        columns.extend([
            Arc::new(Int32Array::from_value(records.partition.epoch, count)) as ArrayRef,
            Arc::new(Int32Array::from_value(records.partition.index, count)),
            Arc::new(records.offsets.clone()),
            Arc::new(items.clone()),
        ]);
        let mut rows: Vec<usize> = (0..count).collect();
        if !bad.is_empty() {
            let good: BooleanArray = rows.iter().map(|row| Some(!bad.contains_key(row))).collect();
            columns = columns.iter().map(|column| filter(column, &good)).collect::<Result<_, _>>()?;
            rows.retain(|row| !bad.contains_key(row));
        }
        let events = RecordBatch::try_new(Arc::clone(&self.schema), columns)?;
        let is_erased = |row: &usize| records.encodings[*row] == Encoding::Erased;
        let bad = bad.into_iter().filter(|(row, _)| !is_erased(row));
        let verdicts = bad.map(|(row, cause)| (row, Verdict::Bad(cause))).collect();
        let mut sifting =
            Sifting { stream: self.definition.name.clone(), records, items, has_value, events, rows, verdicts };
        if let Some(condition) = &self.exclude {
            let met = sifting.judge("exclude", condition)?;
            sifting.set_aside(met.into_iter().map(|met| met.then_some(Verdict::Excluded)).collect())?;
        }
        if let Some(condition) = &self.deleted {
            let met = sifting.judge("deleted", condition)?;
            sifting.events = changes::with_deletions(&self.definition, &sifting.events, met)?;
        }
        Ok(sifting)
    }
}

/// Appends whether each event meets the condition, or why that fails. Such an event is found by halving.
fn evaluate(condition: &Expression, events: &RecordBatch, outcomes: &mut Vec<Result<bool, String>>) {
    let count = events.num_rows();
    match catching_panics(|| truth(condition, events)) {
        Ok(met) => outcomes.extend(met.iter().map(|met| Ok(met == Some(true)))),
        Err(_) if count == 0 => {}
        Err(error) if count == 1 => outcomes.push(Err(explain(&error))),
        Err(_) => {
            evaluate(condition, &events.slice(0, count / 2), outcomes);
            evaluate(condition, &events.slice(count / 2, count - count / 2), outcomes);
        }
    }
}

/// A batch of records on its way to being events.
pub struct Sifting {
    stream: String,
    /// With a row for each item.
    records: Records,
    items: Int32Array,
    /// See [`Entries::has_value`].
    has_value: Option<NullBuffer>,
    events: RecordBatch,
    /// For each event, its row among those.
    rows: Vec<usize>,
    verdicts: BTreeMap<usize, Verdict>,
}

pub struct Sifted {
    pub events: RecordBatch,
    /// Rows of `system.set_aside`.
    pub set_aside: RecordBatch,
    pub counts: Counts,
}

impl Sifting {
    pub fn events(&self) -> &RecordBatch {
        &self.events
    }

    /// The place and the cause of each bad record.
    pub fn bad(self) -> Vec<(Place, String)> {
        let bad = self.verdicts.into_iter().filter_map(|(row, verdict)| match verdict {
            Verdict::Bad(cause) => Some((Place { item: self.items.value(row), ..self.records.place(row) }, cause)),
            _ => None,
        });
        bad.collect()
    }

    /// Takes one flag for each of the present [`Self::events`].
    pub fn set_aside_duplicates(&mut self, is_duplicate: &[bool]) -> Result<()> {
        self.set_aside(is_duplicate.iter().map(|duplicate| duplicate.then_some(Verdict::Duplicate)).collect())
    }

    /// Sets aside as bad the events on which an option's condition fails, and says which of the others meet it. A
    /// tombstone has no values to be judged by, and meets none.
    fn judge(&mut self, option: &str, condition: &Expression) -> Result<Vec<bool>> {
        let mut outcomes = Vec::with_capacity(self.rows.len());
        evaluate(condition, &self.events, &mut outcomes);
        let mut met = Vec::with_capacity(outcomes.len());
        let mut verdicts = Vec::with_capacity(outcomes.len());
        for (row, outcome) in self.rows.iter().zip(outcomes) {
            let is_tombstone = self.has_value.as_ref().is_some_and(|has_value| has_value.is_null(*row));
            let outcome = if is_tombstone { Ok(false) } else { outcome };
            met.extend(outcome.as_ref().ok());
            verdicts.push(outcome.err().map(|cause| Verdict::Bad(format!("`{option}` failed: {cause}"))));
        }
        self.set_aside(verdicts).map(|()| met)
    }

    fn set_aside(&mut self, verdicts: Vec<Option<Verdict>>) -> Result<()> {
        if verdicts.iter().any(Option::is_some) {
            let kept: BooleanArray = verdicts.iter().map(|verdict| Some(verdict.is_none())).collect();
            self.events = filter_record_batch(&self.events, &kept)?;
            self.verdicts.extend(self.rows.iter().zip(verdicts).filter_map(|(row, verdict)| Some((*row, verdict?))));
            self.rows.retain(|row| !self.verdicts.contains_key(row));
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Sifted> {
        let further_items = self.items.values().iter().filter(|item| **item > 0).count() as u64;
        let erased = (self.records.len() - self.rows.len() - self.verdicts.len()) as u64;
        let mut counts = Counts { events: self.rows.len() as u64, erased, further_items, ..Counts::default() };
        for verdict in self.verdicts.values() {
            match verdict {
                Verdict::Bad(_) => counts.bad += 1,
                Verdict::Duplicate => counts.duplicate += 1,
                Verdict::Excluded => counts.excluded += 1,
            }
        }
        Ok(Sifted {
            set_aside: set_aside_rows(&self.stream, &self.records, self.items.values(), &self.verdicts)?,
            events: self.events,
            counts,
        })
    }
}

/// The rows of `system.set_aside` for those events of `records` that are at the sorted `places`.
pub fn duplicates(stream: &StreamPlan, records: Records, places: &[Place]) -> Result<RecordBatch> {
    let (records, items) = stream.decoder.split(records);
    let is_listed = |row: &usize| places.binary_search(&Place { item: items[*row], ..records.place(*row) }).is_ok();
    let verdicts = (0..records.len()).filter(is_listed).map(|row| (row, Verdict::Duplicate)).collect();
    set_aside_rows(&stream.definition.name, &records, &items, &verdicts)
}

fn set_aside_rows(
    stream: &str,
    records: &Records,
    items: &[i32],
    verdicts: &BTreeMap<usize, Verdict>,
) -> Result<RecordBatch> {
    let count = verdicts.len();
    let raw = |row: &usize| records.value(*row).map(String::from_utf8_lossy);
    let columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from(vec![stream; count])),
        Arc::new(Int32Array::from_value(records.partition.epoch, count)),
        Arc::new(Int32Array::from_value(records.partition.index, count)),
        Arc::new(Int64Array::from_iter_values(verdicts.keys().map(|row| records.offsets.value(*row)))),
        Arc::new(StringArray::from_iter_values(verdicts.values().map(|verdict| verdict.kind_and_reason().0))),
        Arc::new(StringArray::from_iter_values(verdicts.values().map(|verdict| verdict.kind_and_reason().1))),
        Arc::new(verdicts.keys().map(raw).collect::<StringArray>()),
        Arc::new(Int32Array::from_iter_values(verdicts.keys().map(|row| items[*row]))),
    ];
    Ok(RecordBatch::try_new(set_aside_schema(), columns)?)
}
