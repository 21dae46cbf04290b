//! A join of moving rows with reference data, which is indexed once.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat_batches, sort_to_indices, take, take_arrays, take_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type};
use arrow::row::{RowConverter, Rows, SortField};
use brackish_schemas::Opaque;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{JoinType, NullEquality, Result, internal_datafusion_err, not_impl_err};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, LogicalPlan};
use hashbrown::HashMap;

use super::{Expression, batch, check_size, conditions, evaluate, expressions, keep, nullable, reference_rows};
use crate::reading::sources;

/// What becomes of a moving row.
#[derive(Clone, Copy, PartialEq)]
enum Output {
    Pairs,
    PairsOrAlone,
    IfMatched,
    IfUnmatched,
}

pub struct Join {
    output: Output,
    moving_is_left: bool,
    moving_keys: Vec<Expression>,
    reference_keys: Vec<Expression>,
    nulls_match: bool,
    /// Over the columns of `pairs`.
    conditions: Vec<Expression>,
    /// The left columns, the right columns, and each side's row number.
    pairs: SchemaRef,
    schema: SchemaRef,
    reference: Opaque<LogicalPlan>,
    index: OnceLock<Index>,
}

struct Index {
    rows: RecordBatch,
    converter: RowConverter,
    by_key: HashMap<Box<[u8]>, Vec<u32>>,
}

impl Join {
    /// Also returns the side whose rows move.
    pub fn compile<'a>(plan: &'a logical::Join, state: &SessionState) -> Result<(&'a LogicalPlan, Self)> {
        let moving_is_left = sources(&plan.right)?.is_empty();
        let (moving, reference) = if moving_is_left { (&plan.left, &plan.right) } else { (&plan.right, &plan.left) };
        if !sources(reference)?.is_empty() {
            return not_impl_err!("it joins a stream with a stream or with a view of one");
        } else if reads_earlier_step(reference)? {
            return not_impl_err!("it joins a stream in the step of a recursive query");
        }
        let output = match (plan.join_type, moving_is_left) {
            (JoinType::Inner, _) => Output::Pairs,
            (JoinType::Left, true) | (JoinType::Right, false) => Output::PairsOrAlone,
            (JoinType::LeftSemi, true) | (JoinType::RightSemi, false) => Output::IfMatched,
            (JoinType::LeftAnti, true) | (JoinType::RightAnti, false) => Output::IfUnmatched,
            _ => return not_impl_err!("it has a join whose rows depend on all events together"),
        };
        let mut keys = [
            expressions(plan.on.iter().map(|(left, _)| left), plan.left.schema(), state)?,
            expressions(plan.on.iter().map(|(_, right)| right), plan.right.schema(), state)?,
        ];
        keys.rotate_left(usize::from(!moving_is_left));
        let [moving_keys, reference_keys] = keys;
        let both = plan.left.schema().join(plan.right.schema())?;
        let numbers = ["moving", "reference"].map(|name| Arc::new(Field::new(name, DataType::UInt32, true)));
        let join = Self {
            output,
            moving_is_left,
            moving_keys,
            reference_keys,
            nulls_match: plan.null_equality == NullEquality::NullEqualsNull,
            conditions: conditions(plan.filter.as_ref(), &both, state)?,
            pairs: Arc::new(Schema::new([&nullable(&both).fields()[..], &numbers].concat())),
            schema: nullable(&plan.schema),
            reference: reference.as_ref().clone().into(),
            index: OnceLock::new(),
        };
        Ok((moving, join))
    }

    pub async fn load(&self, state: &SessionState) -> Result<()> {
        let rows = reference_rows(&self.reference, state).await?;
        brackish_budget::shared(|| self.build_index(rows))
    }

    fn build_index(&self, rows: RecordBatch) -> Result<()> {
        let keys = evaluate(&self.reference_keys, &rows)?;
        let converter = RowConverter::new(keys.iter().map(|key| SortField::new(key.data_type().clone())).collect())?;
        let keys = self.encode(&converter, &keys)?;
        let mut by_key: HashMap<Box<[u8]>, Vec<u32>> = HashMap::new();
        for row in 0..rows.num_rows() {
            if let Some(key) = keys.get(row) {
                by_key.entry(key.into()).or_default().push(row as u32);
            }
        }
        self.index.get_or_init(|| Index { rows, converter, by_key });
        Ok(())
    }

    fn encode(&self, converter: &RowConverter, keys: &[ArrayRef]) -> Result<Keys> {
        let nulls =
            keys.iter().fold(None, |nulls, key| NullBuffer::union(nulls.as_ref(), key.logical_nulls().as_ref()));
        let rows = (!keys.is_empty()).then(|| converter.convert_columns(keys)).transpose()?;
        Ok(Keys { rows, nulls: nulls.filter(|_| !self.nulls_match) })
    }

    pub fn run(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let index = self.index.get().ok_or_else(|| internal_datafusion_err!("a join ran before it was loaded"))?;
        let keys = self.encode(&index.converter, &evaluate(&self.moving_keys, rows)?)?;
        let mut moving = Vec::new();
        let mut reference = Vec::new();
        for row in 0..rows.num_rows() {
            let matches = keys.get(row).and_then(|key| index.by_key.get(key)).map_or(&[][..], Vec::as_slice);
            check_size(moving.len() + matches.len())?;
            moving.extend(std::iter::repeat_n(row as u32, matches.len()));
            reference.extend_from_slice(matches);
        }
        let pairs = keep(self.pair(rows, index, moving.into(), reference.into())?, &self.conditions)?;
        let width = pairs.num_columns() - 2;
        let without_numbers =
            |pairs: &RecordBatch| batch(&self.schema, pairs.columns()[..width].to_vec(), pairs.num_rows());
        if self.output == Output::Pairs {
            return without_numbers(&pairs);
        }

        let mut matched = vec![false; rows.num_rows()];
        pairs.column(width).as_primitive::<UInt32Type>().values().iter().for_each(|row| matched[*row as usize] = true);
        let is_wanted = |row: &usize| matched[*row] == (self.output == Output::IfMatched);
        let wanted: UInt32Array =
            (0..rows.num_rows()).filter(is_wanted).map(|row| row as u32).collect::<Vec<_>>().into();
        if self.output != Output::PairsOrAlone {
            return batch(&self.schema, take_arrays(rows.columns(), &wanted, None)?, wanted.len());
        }
        let alone = self.pair(rows, index, wanted.clone(), UInt32Array::new_null(wanted.len()))?;
        // The rows keep the order of their events, however those are batched.
        let all = concat_batches(&self.pairs, [&pairs, &alone])?;
        without_numbers(&take_record_batch(&all, &sort_to_indices(all.column(width), None, None)?)?)
    }

    fn pair(
        &self,
        rows: &RecordBatch,
        index: &Index,
        moving: UInt32Array,
        reference: UInt32Array,
    ) -> Result<RecordBatch> {
        let mut sides = [(rows, &moving), (&index.rows, &reference)];
        sides.rotate_left(usize::from(!self.moving_is_left));
        let taken = sides.iter().flat_map(|(side, rows)| side.columns().iter().map(|column| take(column, *rows, None)));
        let mut columns = taken.collect::<Result<Vec<_>, _>>()?;
        let count = moving.len();
        columns.extend([Arc::new(moving) as ArrayRef, Arc::new(reference)]);
        batch(&self.pairs, columns, count)
    }
}

/// Whether a plan is a part of a recursive query's step, and so has other rows each time round.
fn reads_earlier_step(plan: &LogicalPlan) -> Result<bool> {
    let mut own = Vec::new();
    plan.exists(|node| {
        Ok(match node {
            LogicalPlan::RecursiveQuery(query) => {
                own.push(query.name.clone());
                false
            }
            LogicalPlan::TableScan(scan) => {
                let table = source_as_provider(&scan.source)?;
                table.downcast_ref::<CteWorkTable>().is_some_and(|step| own.iter().all(|name| name != step.name()))
            }
            _ => false,
        })
    })
}

/// Each row's key as bytes. With no key columns every row has the empty key, and so matches every other.
struct Keys {
    rows: Option<Rows>,
    nulls: Option<NullBuffer>,
}

impl Keys {
    fn get(&self, row: usize) -> Option<&[u8]> {
        let usable = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        usable.then(|| self.rows.as_ref().map_or(&[][..], |rows| rows.row(row).data()))
    }
}
