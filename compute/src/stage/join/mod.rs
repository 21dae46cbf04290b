//! A join with an equality. Each side's rows are an index by their key.
//!
//! The pairs change by the left changes with all right rows, and by the earlier left rows with the right changes. An outer,
//! semi, anti or mark join also gives rows of one side *alone*, by whether they have a match. Those change with the
//! side's own changes, and with its earlier rows whose first match has come or whose last has gone.

mod pairs;

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::cmp::neq;
use arrow::compute::not;
use arrow::datatypes::SchemaRef;
use brackish_error::Result;
use datafusion::common::{JoinType, NullEquality, not_impl_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, Expr};

use super::failures::Failures;
use super::input::Input;
use super::{Compiled, Indexes, Operator, Slot};
use crate::Hashed;
use crate::pipeline::filtered;
use crate::rows::changes::signs;
use crate::rows::hashed::hashes_of;
use crate::rows::{numbered, types_of};
use pairs::Matching;

/// Which of a side's rows are in the output by themselves.
#[derive(Clone, Copy, PartialEq)]
enum Alone {
    None,
    Matched,
    Unmatched,
    /// All, each with whether it has a match.
    Marked,
}

pub struct Join {
    matching: Matching,
    keys: [Vec<usize>; 2],
    nulls_match: bool,
    gives_pairs: bool,
    alone: [Alone; 2],
    output: SchemaRef,
}

impl Join {
    pub fn compile(plan: &logical::Join, session: &SessionState) -> datafusion::common::Result<Compiled> {
        if plan.on.is_empty() || plan.null_aware {
            return not_impl_err!("it has no key");
        }
        let (left_keys, right_keys): (Vec<Expr>, Vec<Expr>) = plan.on.iter().cloned().unzip();
        let inputs = [
            Input::whole(&plan.left, &left_keys, &[], session)?.0,
            Input::whole(&plan.right, &right_keys, &[], session)?.0,
        ];
        let key_types = |input: &Input| {
            input
                .schema
                .project(&input.keys)
                .map(|keys| keys.fields.iter().map(|key| key.data_type().clone()).collect::<Vec<_>>())
        };
        if key_types(&inputs[0])? != key_types(&inputs[1])? {
            return not_impl_err!("its keys have other hashes on the two sides");
        }
        let (gives_pairs, alone) = match plan.join_type {
            JoinType::Inner => (true, [Alone::None; 2]),
            JoinType::Left => (true, [Alone::Unmatched, Alone::None]),
            JoinType::Right => (true, [Alone::None, Alone::Unmatched]),
            JoinType::Full => (true, [Alone::Unmatched; 2]),
            JoinType::LeftSemi => (false, [Alone::Matched, Alone::None]),
            JoinType::RightSemi => (false, [Alone::None, Alone::Matched]),
            JoinType::LeftAnti => (false, [Alone::Unmatched, Alone::None]),
            JoinType::RightAnti => (false, [Alone::None, Alone::Unmatched]),
            JoinType::LeftMark => (false, [Alone::Marked, Alone::None]),
            JoinType::RightMark => (false, [Alone::None, Alone::Marked]),
        };
        let join = Self {
            matching: Matching::compile(plan, &inputs, session)?,
            keys: inputs.each_ref().map(|input| input.keys.clone()),
            nulls_match: plan.null_equality == NullEquality::NullEqualsNull,
            gives_pairs,
            alone,
            output: numbered(types_of(&plan.schema)),
        };
        let keys = [0, 1].into_iter().filter_map(|side| join.key_in_output(side)).collect();
        Ok(Compiled { operator: Operator::Join(join), inputs: inputs.into(), keys })
    }

    /// Where a side's columns begin in the output.
    fn offset(&self, side: usize) -> usize {
        if self.gives_pairs && side == 1 { self.matching.widths[0] } else { 0 }
    }

    fn key_in_output(&self, side: usize) -> Option<Vec<usize>> {
        let is_shown = self.gives_pairs || self.alone[side] != Alone::None;
        let column = |key: &usize| (is_shown && *key < self.matching.widths[side]).then(|| self.offset(side) + key);
        // A row with a null in its key has another hash, and meets no equality either.
        self.keys[side].iter().map(column).collect()
    }

    /// Whether more input only ever means more output.
    pub fn is_monotone(&self) -> bool {
        self.alone.iter().all(|alone| matches!(alone, Alone::None | Alone::Matched))
    }

    /// Rows with a null in their key match nothing. They are left out, or else spread, so that they make no hot key.
    pub fn hashed(&self, side: usize, changes: RecordBatch) -> Result<Hashed> {
        let keys = changes.project(&self.keys[side])?;
        let known =
            keys.columns().iter().fold(None, |all, key| NullBuffer::union(all.as_ref(), key.logical_nulls().as_ref()));
        let Some(known) = known.filter(|known| known.null_count() > 0 && !self.nulls_match) else {
            return Hashed::new(&changes, &self.keys[side]);
        };
        if matches!(self.alone[side], Alone::None | Alone::Matched) {
            return Hashed::new(&filtered(changes, &known.into_inner().into())?, &self.keys[side]);
        }
        let count = changes.num_rows();
        let of_rows = hashes_of(&changes.columns()[..changes.num_columns() - 1], count)?;
        let hashes = hashes_of(keys.columns(), count)?.into_iter().zip(of_rows).zip(&known);
        // Equal rows on the two sides must not meet.
        let hashes =
            hashes.map(|((of_key, of_row), is_known)| if is_known { of_key } else { of_row ^ (side as u64) << 63 });
        Hashed::with_hashes(changes, hashes.collect())
    }

    pub async fn step(&self, changes: [Hashed; 2], indexes: &mut dyn Indexes) -> Result<()> {
        // Of each side, the rows that the other side's changes meet.
        let before = [
            indexes.rows(Slot::First, &changes[1].distinct()).await?,
            indexes.rows(Slot::Second, &changes[0].distinct()).await?,
        ];
        let after = |side: usize| before[side].and(&changes[side].select(&changes[1 - side].distinct())?)?.cancelled();
        let right_after = after(1)?;

        if self.gives_pairs || self.matching.can_fail {
            let mut failures = Failures::default();
            for sides in [[&changes[0], &right_after], [&before[0], &changes[1]]] {
                let mut pairs = self.matching.pairs(sides)?;
                while let Some(found) = pairs.next(&mut failures)? {
                    if self.gives_pairs {
                        indexes.add(Slot::Output, found).await?;
                    }
                }
            }
            indexes.add(Slot::RowFailures, failures.into_changes()?).await?;
        }

        for side in [0, 1].into_iter().filter(|side| self.alone[*side] != Alone::None) {
            let other = 1 - side;
            let others = if other == 1 { right_after.clone() } else { after(0)? };
            let has_match = self.matching.has_match(side, &changes[side], &others)?;
            indexes.add(Slot::Output, self.alone(side, &changes[side], &has_match)?).await?;

            let met = before[side].distinct();
            let others_before = indexes.rows(Slot::INPUTS[other], &met).await?;
            let others_after = others_before.and(&changes[other].select(&met)?)?.cancelled()?;
            let had_match = self.matching.has_match(side, &before[side], &others_before)?;
            let has_match = self.matching.has_match(side, &before[side], &others_after)?;
            let has_turned = neq(&had_match, &has_match)?;
            let turned = before[side].filter(&has_turned)?;
            let has_match: BooleanArray = has_turned.values().set_indices().map(|row| has_match.value(row)).collect();
            indexes.add(Slot::Output, self.alone(side, &turned.negated()?, &not(&has_match)?)?).await?;
            indexes.add(Slot::Output, self.alone(side, &turned, &has_match)?).await?;
        }
        for (slot, changes) in Slot::INPUTS.into_iter().zip(changes) {
            indexes.add(slot, changes).await?;
        }
        Ok(())
    }

    /// What changes of one side give by themselves.
    fn alone(&self, side: usize, changes: &Hashed, has_match: &BooleanArray) -> Result<Hashed> {
        let kept = match self.alone[side] {
            Alone::Marked => changes.clone(),
            Alone::Matched => changes.filter(has_match)?,
            _ => changes.filter(&not(has_match)?)?,
        };
        let own = self.offset(side)..self.offset(side) + self.matching.widths[side];
        let column = |index: usize| -> ArrayRef {
            match self.alone[side] {
                _ if own.contains(&index) => Arc::clone(kept.rows.column(index - own.start)),
                Alone::Marked => Arc::new(has_match.clone()),
                _ => new_null_array(self.output.field(index).data_type(), kept.len()),
            }
        };
        let signs: ArrayRef = Arc::new(signs(&kept.rows).clone());
        kept.with_columns((0..self.output.fields().len()).map(column).chain([signs]).collect())
    }
}
