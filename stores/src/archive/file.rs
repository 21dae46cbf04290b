//! One file of the archive: its name and its columns.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Int32Array, RecordBatch, StringArray, UInt32Array, new_null_array};
use arrow::compute::{cast, take_record_batch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, TimestampMicrosecondType};
use brackish_error::{Code, Context, OrCode, Result};
use brackish_schemas::{
    Encoding, Granularity, Metadata, Offset, Partition, Records, Time, header_field, timestamp_type,
};
use parquet::basic::{self, Compression, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::delta::TimeBounds;
use crate::parquet_file;
use crate::storage::FileRef;

const OFFSET: usize = 2;
const TIMESTAMP: usize = 3;
const KEY: usize = 4;
const HEADERS: usize = 5;
const ENCODING: usize = 6;
const VALUE: usize = 7;

pub static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![
        Field::new("epoch", DataType::Int32, false),
        Field::new("partition", DataType::Int32, false),
        Field::new("offset", DataType::Int64, false),
        Field::new("timestamp", timestamp_type(), false),
        Field::new("key", DataType::Binary, true),
        Field::new_list("headers", header_field().0, true),
        Field::new("encoding", DataType::Utf8, false),
        Field::new("value", DataType::Binary, true),
    ]))
});

/// A file holds the records of one partition, one range of offsets and one hour. A range that spans hours has a file
/// for each. The name says all this, so the list of files is also the archive's position, and the two cannot disagree.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct ArchiveFile {
    pub partition: Partition,
    pub range: Range<Offset>,
    /// Its size in memory.
    pub decoded_bytes: u64,
    pub file: FileRef,
}

impl ArchiveFile {
    pub fn name(partition: Partition, range: &Range<Offset>, decoded_bytes: usize, checksum: u64) -> String {
        let Partition { epoch, index } = partition;
        let Range { start, end } = range;
        format!("{epoch}-{index}-{start}-{end}-{decoded_bytes}-{checksum:016x}-{}.parquet", crate::storage::nonce())
    }

    pub fn parse(path: String, bytes: u64) -> Option<Self> {
        let parts: Vec<&str> = path.rsplit('/').next()?.split('-').collect();
        let [epoch, index, start, end, decoded_bytes, checksum, _] = parts[..] else { return None };
        Some(Self {
            partition: Partition { epoch: epoch.parse().ok()?, index: index.parse().ok()? },
            range: Offset(start.parse().ok()?)..Offset(end.parse().ok()?),
            decoded_bytes: decoded_bytes.parse().ok()?,
            file: FileRef { checksum: u64::from_str_radix(checksum, 16).ok()?, bytes, path },
        })
    }

    /// Whether it stands for the records that have expired. Such a file has no rows, and is under the first hour of 1970.
    pub fn is_floor(&self) -> bool {
        self.decoded_bytes == 0 && self.hour() == "hour=1970-01-01-00"
    }

    /// Whether an archive with this floor has no place for it.
    pub fn has_expired_by(&self, floor: Offset) -> bool {
        if self.is_floor() { self.range.end < floor } else { self.range.start < floor }
    }

    /// The `hour=…` folder.
    pub fn hour(&self) -> &str {
        self.file.path.rsplit('/').nth(1).unwrap_or_default()
    }
}

pub fn to_rows(records: &Records) -> Result<RecordBatch> {
    let count = records.len();
    let metadata = records.metadata.as_ref();
    let nulls = |column| new_null_array(SCHEMA.field(column).data_type(), count);
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int32Array::from_value(records.partition.epoch, count)),
        Arc::new(Int32Array::from_value(records.partition.index, count)),
        Arc::new(records.offsets.clone()),
        cast(&records.timestamps, &timestamp_type())?,
        metadata.map_or_else(|| nulls(KEY), |all| Arc::new(all.keys.clone())),
        metadata.map_or_else(|| nulls(HEADERS), |all| Arc::new(all.headers.clone())),
        Arc::new(StringArray::from_iter_values(records.encodings.iter().map(|encoding| encoding.name()))),
        Arc::new(records.values.clone()),
    ];
    Ok(RecordBatch::try_new(Arc::clone(&SCHEMA), columns)?)
}

/// A record's offset and timestamp. Two backfills can write other records at one offset, though not at one time.
pub type Stamp = (i64, i64);

/// In rising order.
pub fn stamps(content: bytes::Bytes) -> Result<Vec<Stamp>> {
    let rows = parquet_file::decode(content, Some(&[OFFSET, TIMESTAMP]))?;
    let offsets = rows.column(0).as_primitive::<Int64Type>().values().iter().copied();
    let timestamps = rows.column(1).as_primitive::<TimestampMicrosecondType>().values().iter().copied();
    let mut stamps: Vec<Stamp> = offsets.zip(timestamps).collect();
    stamps.sort_unstable();
    Ok(stamps)
}

pub fn time_range(timestamps: impl Iterator<Item = i64> + Clone) -> Option<RangeInclusive<Time>> {
    Some(Time(timestamps.clone().min()?)..=Time(timestamps.max()?))
}

/// For the table's statistics.
pub fn time_bounds(range: RangeInclusive<Time>) -> TimeBounds {
    TimeBounds { column: Arc::clone(&SCHEMA.fields()[TIMESTAMP]), range }
}

pub fn timestamps(rows: &RecordBatch) -> impl Iterator<Item = i64> + Clone {
    rows.column(TIMESTAMP).as_primitive::<TimestampMicrosecondType>().values().iter().copied()
}

pub fn to_records(rows: &RecordBatch, partition: Partition, range: Range<Offset>) -> Result<Records> {
    let offsets = rows.column(OFFSET).as_primitive::<Int64Type>();
    if !offsets.values().is_sorted() {
        let order = arrow::compute::sort_to_indices(offsets, None, None)?;
        return to_records(&take_record_batch(rows, &order)?, partition, range);
    }
    let known = |name: Option<&str>| {
        name.and_then(Encoding::from_name)
            .with_context(|| format!("a record has the encoding {name:?}; upgrade Brackish"))
            .or_code(Code::NewerFormat)
    };
    Ok(Records {
        partition,
        start: range.start,
        end: range.end,
        offsets: offsets.clone(),
        timestamps: cast(rows.column(TIMESTAMP), &DataType::Int64)?.as_primitive().clone(),
        encodings: rows.column(ENCODING).as_string::<i32>().iter().map(known).collect::<Result<_>>()?,
        values: rows.column(VALUE).as_binary().clone(),
        metadata: Some(Metadata {
            keys: rows.column(KEY).as_binary().clone(),
            headers: rows.column(HEADERS).as_list().clone(),
        }),
    })
}

/// The rows of each hour, in their order.
pub fn by_hour(parts: Vec<RecordBatch>) -> Result<BTreeMap<Time, Vec<RecordBatch>>> {
    let mut hours: BTreeMap<Time, Vec<RecordBatch>> = BTreeMap::new();
    for part in parts {
        let mut rows: BTreeMap<Time, Vec<u32>> = BTreeMap::new();
        for (row, time) in (0..).zip(timestamps(&part)) {
            rows.entry(Granularity::Hour.floor(time)).or_default().push(row);
        }
        for (hour, rows) in rows {
            let is_all = rows.len() == part.num_rows();
            let own = if is_all { part.clone() } else { take_record_batch(&part, &UInt32Array::from(rows))? };
            hours.entry(hour).or_default().push(own);
        }
    }
    Ok(hours)
}

pub fn encode(parts: Vec<RecordBatch>) -> Result<Vec<u8>> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_column_statistics_enabled("value".into(), EnabledStatistics::None)
        .set_column_dictionary_enabled("value".into(), false)
        .set_column_dictionary_enabled("offset".into(), false)
        .set_column_encoding("offset".into(), basic::Encoding::DELTA_BINARY_PACKED);
    parquet_file::encode_parts(Arc::clone(&SCHEMA), parts, properties.build())
}
