//! The fold of a stream with a primary key: which write is each key's current row.
//!
//! Writes have an order only within a *lane*: one partition, and for a source's copies, one partition of their origin.
//! There the offset decides, whatever the writers' clocks said. Between lanes only the time can.
//!
//! 1. In each lane, a write is replaced by a later one whose version is no lower. A tombstone has no version: it
//!    replaces all that came before it, and nothing that comes after.
//! 2. A tombstone also replaces the other lanes' writes of an earlier time.
//! 3. Of those that are left, the highest version wins, and then the latest time.
//!
//! A state is the writes that the first rule leaves. That is one, unless the key has been in several lanes or its
//! versions came out of order.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Decimal128Array, Int32Array, Int64Array, LargeBinaryArray, StructArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Fields, Int32Type, Int64Type, TimestampMicrosecondType};
use arrow::row::{RowConverter, SortField};
use brackish_dialect::aggregates::kept::{HoldsInputs, Inputs, items};
use brackish_dialect::aggregates::{Kind, Rows};
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use serde::{Deserialize, Serialize};

use crate::rows::numbered;

/// What sealed history calls its state.
pub const NEWEST: &str = "newest";

/// The arguments that come before the row's own columns.
pub const ORDER_COLUMNS: [&str; 8] =
    ["epoch", "part", "origin_part", "place", "item", "written", "is_tombstone", "version"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Version {
    Of(i128),
    Tombstone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Lane {
    epoch: i32,
    partition: i32,
    origin_partition: i32,
}

/// Where a write stands among those of its key.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Rank {
    lane: Lane,
    offset: i64,
    item: i32,
    time: i64,
    version: Version,
}

#[derive(Debug, PartialEq)]
pub struct Write {
    rank: Rank,
    /// In Arrow's row format.
    row: Box<[u8]>,
}

impl Write {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.row.len()
    }
}

/// Its result is a struct of the row's columns.
#[derive(Clone)]
pub struct Newest {
    converter: Arc<RowConverter>,
    fields: Fields,
    held_bytes: usize,
}

impl Newest {
    pub fn new(row: &[DataType]) -> Result<Self> {
        let converter = Arc::new(RowConverter::new(row.iter().cloned().map(SortField::new).collect())?);
        Ok(Self { converter, fields: numbered(row.iter().cloned()).fields().clone(), held_bytes: 0 })
    }

    /// `writes` are in the order of their lanes and offsets. So within a lane their versions fall.
    fn offer(&mut self, writes: &mut Vec<Write>, rank: Rank, row: &[u8]) {
        let place = |rank: &Rank| (rank.lane, rank.offset, rank.item);
        let at = writes.partition_point(|write| place(&write.rank) < place(&rank));
        if writes.get(at).is_some_and(|next| next.rank.lane == rank.lane && next.rank.version >= rank.version) {
            return;
        }
        let is_replaced = |write: &&Write| write.rank.lane == rank.lane && write.rank.version <= rank.version;
        let first = at - writes[..at].iter().rev().take_while(is_replaced).count();
        let write = Write { rank, row: row.into() };
        self.held_bytes += write.bytes();
        if writes.is_empty() {
            writes.reserve_exact(1);
        }
        self.held_bytes -= writes.splice(first..at, [write]).map(|replaced| replaced.bytes()).sum::<usize>();
    }
}

/// A tombstone if it leaves no other write.
fn current(writes: &[Write]) -> Option<&Write> {
    let (tombstones, rows): (Vec<&Write>, Vec<&Write>) = match writes {
        [only] => return Some(only),
        _ => writes.iter().partition(|write| write.rank.version == Version::Tombstone),
    };
    let moment = |write: &Write| (write.rank.time, write.rank.lane);
    let stands = |row: &&Write| {
        tombstones.iter().all(|tombstone| tombstone.rank.lane == row.rank.lane || moment(tombstone) < moment(row))
    };
    rows.into_iter().filter(stands).max_by_key(|row| (row.rank.version, moment(row))).or(tombstones.first().copied())
}

fn versions(column: &ArrayRef) -> Result<Vec<i128>> {
    Ok(match column.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) => decimals.values().to_vec(),
        None => cast(column, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .values()
            .iter()
            .map(|n| i128::from(*n))
            .collect(),
    })
}

fn take_write<'a>(saved: &mut &'a [u8]) -> Option<(Rank, &'a [u8])> {
    let ((rank, length), rest) = postcard::take_from_bytes::<(Rank, usize)>(saved).ok()?;
    let (row, rest) = rest.split_at_checked(length)?;
    *saved = rest;
    Some((rank, row))
}

/// The column of versions that [`Newest::inputs`] gives. Its digits are those of [`versions`], whatever the stream's type.
pub const KEPT_VERSION: DataType = DataType::Decimal128(38, 0);

impl HoldsInputs for Newest {
    /// A deleted row keeps only its key and its rank, so that an older version that comes late cannot bring it back.
    fn inputs(&self, saved: &LargeBinaryArray) -> Result<Inputs> {
        let (writes, lengths) = items(saved, |mut state| std::iter::from_fn(move || take_write(&mut state)));
        let ranks = || writes.iter().map(|(rank, _)| rank);
        let small = |part: fn(&Rank) -> i32| Arc::new(Int32Array::from_iter_values(ranks().map(part))) as ArrayRef;
        let large = |part: fn(&Rank) -> i64| Arc::new(Int64Array::from_iter_values(ranks().map(part))) as ArrayRef;
        let versions = ranks().map(|rank| if let Version::Of(version) = rank.version { version } else { 0 });
        let mut arguments = vec![
            small(|rank| rank.lane.epoch),
            small(|rank| rank.lane.partition),
            small(|rank| rank.lane.origin_partition),
            large(|rank| rank.offset),
            small(|rank| rank.item),
            cast(&large(|rank| rank.time), &brackish_schemas::timestamp_type())?,
            Arc::new(ranks().map(|rank| rank.version == Version::Tombstone).collect::<BooleanArray>()),
            Arc::new(Decimal128Array::from_iter_values(versions).with_data_type(KEPT_VERSION)),
        ];
        let parser = self.converter.parser();
        let mut row = self.converter.convert_rows(writes.iter().map(|(_, row)| parser.parse(row)))?;
        let is_deleted = row.pop().ok_or_else(|| internal_datafusion_err!("a row lacks `_deleted`"))?;
        for column in row {
            arguments.push(arrow::compute::nullif(&column, is_deleted.as_boolean())?);
        }
        arguments.push(is_deleted);
        Ok(Inputs { lengths, arguments })
    }
}

impl Kind for Newest {
    type State = Vec<Write>;

    fn update(&mut self, states: &mut [Vec<Write>], arguments: &[ArrayRef], rows: Rows) -> Result<()> {
        let [epochs, partitions, origins, offsets, items, times, tombstones, version, row @ ..] = arguments else {
            return internal_err!("a write lacks its place");
        };
        let [epochs, partitions, origins, items] =
            [epochs, partitions, origins, items].map(|column| column.as_primitive::<Int32Type>());
        let offsets = offsets.as_primitive::<Int64Type>();
        let times = times.as_primitive::<TimestampMicrosecondType>();
        let tombstones = tombstones.as_boolean();
        let versions = versions(version)?;
        let encoded = self.converter.convert_columns(row)?;
        rows.for_each(|row, group| {
            let rank = Rank {
                lane: Lane {
                    epoch: epochs.value(row),
                    partition: partitions.value(row),
                    origin_partition: origins.value(row),
                },
                offset: offsets.value(row),
                item: items.value(row),
                time: times.value(row),
                version: if tombstones.value(row) { Version::Tombstone } else { Version::Of(versions[row]) },
            };
            self.offer(&mut states[group], rank, encoded.row(row).data());
        });
        Ok(())
    }

    fn merge(&mut self, state: &mut Vec<Write>, mut saved: &[u8]) -> Option<()> {
        while !saved.is_empty() {
            let (rank, row) = take_write(&mut saved)?;
            self.offer(state, rank, row);
        }
        Some(())
    }

    fn save(&self, state: &Vec<Write>, out: &mut Vec<u8>) {
        for Write { rank, row } in state {
            postcard::to_io(&(rank, row.len()), &mut *out).expect("a vector takes any bytes");
            out.extend_from_slice(row);
        }
    }

    fn finish(&self, states: &[Vec<Write>]) -> Result<ArrayRef> {
        let parser = self.converter.parser();
        let rows = states.iter().map(|writes| Some(parser.parse(&current(writes)?.row)));
        let rows = rows.collect::<Option<Vec<_>>>().ok_or_else(|| internal_datafusion_err!("a key has no write"))?;
        Ok(Arc::new(StructArray::try_new(self.fields.clone(), self.converter.convert_rows(rows)?, None)?))
    }

    fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    fn release(&mut self, states: &[Vec<Write>]) {
        self.held_bytes -= states.iter().flatten().map(Write::bytes).sum::<usize>();
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::Version::{Of, Tombstone};
    use super::*;

    /// Takes each write's partition, time and version, in the order of their offsets. Returns the index of the current
    /// one, which is the same in whatever order they are folded.
    fn winner(writes: &[(i32, i64, Version)]) -> usize {
        let fold = |order: Vec<usize>| {
            let mut newest = Newest::new(&[]).unwrap();
            let mut state = Vec::new();
            for index in order {
                let (partition, time, version) = writes[index];
                let lane = Lane { epoch: 1, partition, origin_partition: partition };
                newest.offer(&mut state, Rank { lane, offset: index as i64, item: 0, time, version }, &[0]);
            }
            assert_eq!(newest.held_bytes, state.iter().map(Write::bytes).sum::<usize>());
            state
        };
        let state = (0..writes.len()).permutations(writes.len()).map(fold).all_equal_value().unwrap();
        current(&state).unwrap().rank.offset as usize
    }

    #[test]
    fn within_a_partition_the_offset_decides_and_not_the_clock() {
        assert_eq!(winner(&[(0, 9, Of(0)), (0, 5, Of(0)), (0, 1, Of(0))]), 2);
    }

    #[test]
    fn between_partitions_the_time_of_the_last_write_of_each_decides() {
        assert_eq!(winner(&[(1, 9, Of(0)), (1, 2, Of(0)), (0, 5, Of(0))]), 2);
        assert_eq!(winner(&[(1, 1, Of(0)), (0, 5, Of(0)), (1, 6, Of(0))]), 2);
    }

    #[test]
    fn the_highest_version_wins_wherever_it_is() {
        assert_eq!(winner(&[(0, 1, Of(2)), (0, 2, Of(7)), (0, 3, Of(3)), (1, 4, Of(6))]), 1);
        assert_eq!(winner(&[(0, 1, Of(7)), (0, 2, Of(7))]), 1);
    }

    #[test]
    fn after_a_tombstone_versions_start_again() {
        assert_eq!(winner(&[(0, 1, Of(7)), (0, 2, Tombstone)]), 1);
        assert_eq!(winner(&[(0, 1, Of(7)), (0, 9, Tombstone), (0, 3, Of(2)), (0, 4, Of(1))]), 2);
        assert_eq!(winner(&[(0, 1, Of(7)), (1, 2, Tombstone), (0, 3, Of(1))]), 2);
        assert_eq!(winner(&[(0, 1, Of(7)), (1, 2, Tombstone)]), 1);
    }
}
