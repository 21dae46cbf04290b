//! Which rows of a join's two sides match. Both are in the order of their hashes, so the candidates are found by merging.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take};
use arrow::datatypes::UInt32Type;
use brackish_dialect::is_total;
use brackish_error::{Result, ensure};
use datafusion::common::NullEquality;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, Column};

use crate::Hashed;
use crate::engine::widest;
use crate::pipeline::{Expression, conditions, keep};
use crate::rows::changes::signs;
use crate::rows::of_columns;
use crate::stage::failures::{Failures, try_rows};
use crate::stage::input::Input;

/// The most pairs of rows with equal keys that one step tries: some tens of seconds' work.
const MAX_PAIRS: u64 = 1_000_000_000;
/// How many are tried at once, unless they would be larger than `BATCH_BYTES`.
const BATCH_PAIRS: usize = 32_768;
const BATCH_BYTES: usize = 8 << 20;

/// A row of each side.
type Pair = [u32; 2];

pub struct Matching {
    /// How many of each side's columns are the join's own. The rest are expressions of its key.
    pub widths: [usize; 2],
    /// The side and the column that each column of a pair comes from. Both sides' own come first, and the two rows'
    /// numbers follow the last.
    columns: Vec<(usize, usize)>,
    conditions: Vec<Expression>,
    pub can_fail: bool,
}

/// The rows that the two sides have of each hash that both have.
fn meetings<'a>([left, right]: [&'a Hashed; 2]) -> impl Iterator<Item = [Range<usize>; 2]> + 'a {
    let mut rights = right.groups().peekable();
    left.groups().filter_map(move |lefts| {
        let hash = left.hashes()[lefts.start];
        while rights.next_if(|rows| right.hashes()[rows.start] < hash).is_some() {}
        Some([lefts, rights.next_if(|rows| right.hashes()[rows.start] == hash)?])
    })
}

fn check_pairs(pairs: u64) -> Result<()> {
    ensure!(
        pairs <= MAX_PAIRS,
        DataLimit,
        "a join has more than {MAX_PAIRS} pairs of rows with equal keys to try at once"
    );
    Ok(())
}

fn batch_pairs(sides: [&Hashed; 2]) -> usize {
    let bytes: usize = sides.iter().flat_map(|side| side.rows.columns()).map(widest).sum();
    (BATCH_BYTES / bytes.max(1)).clamp(1, BATCH_PAIRS)
}

impl Matching {
    pub fn compile(
        plan: &logical::Join,
        inputs: &[Input; 2],
        session: &SessionState,
    ) -> datafusion::common::Result<Self> {
        let widths = [&plan.left, &plan.right].map(|side| side.schema().fields().len());
        let own = [0, 1].into_iter().flat_map(|side| (0..widths[side]).map(move |column| (side, column)));
        let added = |side: usize| (widths[side]..inputs[side].schema.fields().len()).map(move |column| (side, column));
        let columns: Vec<_> = own.chain(added(0)).chain(added(1)).collect();

        let in_pair = |side: usize, column: usize| -> Expression {
            Arc::new(Column::new("", columns.iter().take_while(|other| **other != (side, column)).count()))
        };
        let equals = match plan.null_equality {
            NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
            NullEquality::NullEqualsNothing => Operator::Eq,
        };
        let equality = |(left, right): (&usize, &usize)| -> Expression {
            Arc::new(BinaryExpr::new(in_pair(0, *left), equals, in_pair(1, *right)))
        };
        let others = conditions(plan.filter.as_ref(), &plan.left.schema().join(plan.right.schema())?, session)?;
        let conditions = inputs[0].keys.iter().zip(&inputs[1].keys).map(equality).chain(others).collect();
        Ok(Self { widths, columns, conditions, can_fail: !plan.filter.iter().all(is_total) })
    }

    /// Those of the candidates that match.
    fn try_pairs(
        &self,
        sides: [&Hashed; 2],
        candidates: &[Pair],
        mut failed: impl FnMut(Pair, String) -> Result<()>,
    ) -> Result<RecordBatch> {
        let rows = [0, 1].map(|side| UInt32Array::from_iter_values(candidates.iter().map(|pair| pair[side])));
        let taken =
            self.columns.iter().map(|(side, column)| take(sides[*side].rows.column(*column), &rows[*side], None));
        let mut columns = taken.collect::<Result<Vec<_>, _>>()?;
        columns.extend(rows.map(|rows| Arc::new(rows) as ArrayRef));
        let pairs = of_columns(columns, candidates.len())?;
        let check = |pairs: &RecordBatch| keep(pairs.clone(), &self.conditions);
        Ok(concat_batches(
            pairs.schema_ref(),
            &try_rows(&pairs, check, |pair, cause| failed(candidates[pair], cause))?,
        )?)
    }

    fn row_numbers<'a>(&self, pairs: &'a RecordBatch, side: usize) -> &'a [u32] {
        pairs.column(self.columns.len() + side).as_primitive::<UInt32Type>().values()
    }

    /// The matching pairs of two sides' changes.
    pub fn pairs<'a>(&'a self, sides: [&'a Hashed; 2]) -> Result<Pairs<'a>> {
        check_pairs(meetings(sides).map(|[lefts, rights]| lefts.len() as u64 * rights.len() as u64).sum())?;
        let all = |[lefts, rights]: [Range<usize>; 2]| {
            lefts.flat_map(move |left| rights.clone().map(move |right| [left as u32, right as u32]))
        };
        let candidates = Box::new(meetings(sides).flat_map(all));
        Ok(Pairs { matching: self, sides, candidates, at_once: batch_pairs(sides) })
    }

    /// For each of a side's rows. A pair on which the condition fails is no match.
    ///
    /// Each round tries twice as many others for the rows that are still without one, so a key with many rows on both
    /// sides does not cost their product.
    pub fn has_match(&self, side: usize, rows: &Hashed, others: &Hashed) -> Result<BooleanArray> {
        let sides = if side == 0 { [rows, others] } else { [others, rows] };
        let at_once = batch_pairs(sides);
        let mut has_match = vec![false; rows.len()];
        let with_others = |[own, others]: [Range<usize>; 2]| own.map(move |row| (row, others.clone()));
        let mut open: Vec<(usize, Range<usize>)> = meetings([rows, others]).flat_map(with_others).collect();
        let mut each = 1;
        let mut tried = 0;
        while !open.is_empty() {
            tried += open.iter().map(|(_, others)| others.len().min(each) as u64).sum::<u64>();
            check_pairs(tried)?;
            let mut candidates = open.iter().flat_map(|(row, others)| {
                let pair =
                    move |other| if side == 0 { [*row as u32, other as u32] } else { [other as u32, *row as u32] };
                others.clone().take(each).map(pair)
            });
            while let batch @ [_, ..] = &candidates.by_ref().take(at_once).collect::<Vec<_>>()[..] {
                let found = self.try_pairs(sides, batch, |_, _| Ok(()))?;
                self.row_numbers(&found, side).iter().for_each(|row| has_match[*row as usize] = true);
            }
            open.retain_mut(|(row, others)| {
                others.start += each;
                !has_match[*row] && others.start < others.end
            });
            each *= 2;
        }
        Ok(has_match.into())
    }
}

pub struct Pairs<'a> {
    matching: &'a Matching,
    sides: [&'a Hashed; 2],
    candidates: Box<dyn Iterator<Item = Pair> + Send + 'a>,
    at_once: usize,
}

impl Pairs<'_> {
    /// Some more of them, as changes with both sides' own columns. A pair is removed if one of its rows is.
    pub fn next(&mut self, failures: &mut Failures) -> Result<Option<Hashed>> {
        let Self { matching, sides, .. } = *self;
        let candidates: Vec<Pair> = self.candidates.by_ref().take(self.at_once).collect();
        if candidates.is_empty() {
            return Ok(None);
        }
        let [left_signs, right_signs] = sides.map(|side| signs(&side.rows));
        let is_added = |[left, right]: Pair| left_signs.value(left as usize) == right_signs.value(right as usize);
        let found = matching.try_pairs(sides, &candidates, |pair, cause| failures.of_row(cause, is_added(pair)))?;
        let [lefts, rights] = [0, 1].map(|side| matching.row_numbers(&found, side));
        let signs: BooleanArray = lefts.iter().zip(rights).map(|(left, right)| is_added([*left, *right])).collect();
        let columns = [&found.columns()[..matching.widths.iter().sum()], &[Arc::new(signs)]].concat();
        let hashes = lefts.iter().map(|row| sides[0].hashes()[*row as usize]).collect();
        Hashed::with_hashes(of_columns(columns, found.num_rows())?, hashes).map(Some)
    }
}
