//! Aggregates. Where DataFusion's wraps on overflow, depends on the order of its input or keeps a state that may not be
//! stored, we have our own, whose states merge in any order.

mod calls;
mod collect;
mod collected;
mod distinct;
mod extreme;
mod function;
mod funnel;
mod hyperloglog;
mod interval_sum;
pub mod kept;
mod parts;
mod pick;
mod quantile;
mod regression;
mod signed;
pub(crate) mod sketches;
mod sliding;
mod sum;

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeBinaryArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

pub(crate) use calls::{Call, OWN_NAMES, OrderKey, Written, is_aggregate, plan};
pub use distinct::{CountDistinct, CountIntegers};
pub use function::Algorithm;
pub use signed::{SignedCount, SignedFloatSum};

/// One aggregate: how a group's state takes in rows, and other states as bytes.
pub trait Kind: Clone + Send + Sync + 'static {
    type State: Default + Send + Sync;

    /// The most that one state holds outside itself, for DataFusion's accounting of memory.
    const MAX_HEAP_BYTES: usize = 0;

    fn update(&mut self, states: &mut [Self::State], arguments: &[ArrayRef], rows: Rows) -> Result<()>;

    /// Whether [`Self::retract`] works, which a sliding window needs.
    const RETRACTS: bool = false;

    /// Takes out rows that were taken in.
    fn retract(&mut self, _: &mut Self::State, _: &[ArrayRef]) -> Result<()> {
        Err(internal_datafusion_err!("this aggregate cannot slide"))
    }

    /// `None` if the bytes are not what `save` writes.
    fn merge(&mut self, state: &mut Self::State, saved: &[u8]) -> Option<()>;

    fn save(&self, state: &Self::State, out: &mut Vec<u8>);

    fn finish(&self, states: &[Self::State]) -> Result<ArrayRef>;

    /// What its states hold outside themselves, if that has no bound and it keeps count.
    fn held_bytes(&self) -> usize {
        0
    }

    /// Takes states that are about to be dropped out of that count.
    fn release(&mut self, _: &[Self::State]) {}
}

/// The rows of a batch that pass the aggregate's `FILTER`, and their groups.
pub struct Rows<'a> {
    groups: &'a [usize],
    kept: Option<NullBuffer>,
}

impl Rows<'_> {
    pub fn without_nulls_of(mut self, array: &dyn Array) -> Self {
        self.kept = NullBuffer::union(self.kept.as_ref(), array.logical_nulls().as_ref());
        self
    }

    /// Those that are added, with 1, and those that are removed, with -1.
    fn by_sign(self, is_added: &ArrayRef) -> [(Self, i64); 2] {
        let is_added = is_added.as_boolean().values();
        [(is_added.clone(), 1), (!is_added, -1)].map(|(wanted, sign)| {
            (Self { groups: self.groups, kept: NullBuffer::union(self.kept.as_ref(), Some(&wanted.into())) }, sign)
        })
    }

    /// Calls `visit` with each row and its group.
    #[inline]
    pub fn for_each(self, mut visit: impl FnMut(usize, usize)) {
        match self.kept {
            None => self.groups.iter().enumerate().for_each(|(row, group)| visit(row, *group)),
            Some(kept) => kept.valid_indices().for_each(|row| visit(row, self.groups[row])),
        }
    }
}

/// A [`Kind`] with a state for each group, behind DataFusion's two accumulator interfaces.
pub struct States<K: Kind> {
    kind: K,
    states: Vec<K::State>,
    bytes_taken_in: usize,
}

impl<K: Kind> States<K> {
    pub fn new(kind: K) -> Self {
        Self { kind, states: Vec::new(), bytes_taken_in: 0 }
    }

    fn take(&mut self, emit_to: EmitTo) -> Vec<K::State> {
        let states = emit_to.take_needed(&mut self.states);
        self.kind.release(&states);
        states
    }

    fn saved(&self, states: &[K::State]) -> ArrayRef {
        let mut bytes = Vec::new();
        let mut ends = vec![0];
        for state in states {
            self.kind.save(state, &mut bytes);
            ends.push(bytes.len() as i64);
        }
        Arc::new(LargeBinaryArray::new(OffsetBuffer::new(ends.into()), bytes.into(), None))
    }
}

impl<K: Kind> GroupsAccumulator for States<K> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.states.resize_with(total, Default::default);
        self.bytes_taken_in += 16 * groups.len();
        let kept = filter.and_then(|filter| NullBuffer::union(Some(&filter.values().clone().into()), filter.nulls()));
        self.kind.update(&mut self.states, values, Rows { groups, kept })
    }

    fn merge_batch(&mut self, values: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        self.states.resize_with(total, Default::default);
        for (saved, group) in values[0].as_binary::<i64>().iter().zip(groups) {
            let saved = saved.unwrap_or_default();
            self.bytes_taken_in += saved.len();
            let merged = self.kind.merge(&mut self.states[*group], saved);
            merged.ok_or_else(|| internal_datafusion_err!("an aggregate's saved state is damaged"))?;
        }
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let states = self.take(emit_to);
        self.kind.finish(&states)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let states = self.take(emit_to);
        Ok(vec![self.saved(&states)])
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let groups: Vec<usize> = (0..values[0].len()).collect();
        let mut each_row = Self::new(self.kind.clone());
        GroupsAccumulator::update_batch(&mut each_row, values, &groups, filter, groups.len())?;
        GroupsAccumulator::state(&mut each_row, EmitTo::All)
    }

    fn size(&self) -> usize {
        let heap = self.bytes_taken_in.min(self.states.len() * K::MAX_HEAP_BYTES);
        self.states.capacity() * size_of::<K::State>() + heap + self.kind.held_bytes()
    }
}

impl<K: Kind> Accumulator for States<K> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::update_batch(self, values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::merge_batch(self, states, &vec![0; states[0].len()], 1)
    }

    fn supports_retract_batch(&self) -> bool {
        K::RETRACTS
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.states.resize_with(1, Default::default);
        self.kind.retract(&mut self.states[0], values)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.states.resize_with(1, Default::default);
        ScalarValue::try_from_array(&self.kind.finish(&self.states)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.states.resize_with(1, Default::default);
        Ok(vec![ScalarValue::try_from_array(&self.saved(&self.states), 0)?])
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }
}

impl<K: Kind> fmt::Debug for States<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<K>())
    }
}

/// Appends bytes that [`take_sized`] can find the end of.
fn put_sized(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

fn take_sized<'a>(saved: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (len, rest) = saved.split_first_chunk()?;
    let (bytes, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
    *saved = rest;
    Some(bytes)
}
