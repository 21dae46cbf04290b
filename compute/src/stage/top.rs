//! The first rows of each key: a ranking function with a bound on it, or `ORDER BY … LIMIT`.
//!
//! The new first rows are among the old ones and the added ones. Only a key that is left with too few of those is read
//! again from the input, so an input that only grows is not kept at all.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::row::{RowConverter, Rows, SortField};
use brackish_error::Result;
use datafusion::common::{ScalarValue, not_impl_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{self as logical, BinaryExpr, Expr, Filter, LogicalPlan};

use super::by_key::{counts_on_order, partition_keys};
use super::failures::Failures;
use super::input::Input;
use super::{Compiled, Indexes, Operator, Slot};
use crate::Hashed;
use crate::rows::changes::{signed_schema, signs};
use crate::rows::hashed::hashes_of;
use crate::rows::numbered;

/// The rows of a sort are spread over this many parts, so that no step has to read more than a few of them again.
const PARTS: u64 = 256;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    RowNumber,
    Rank,
    DenseRank,
    /// A sort, which shows no rank. Each of its [`PARTS`] keeps as many rows as the whole needs.
    SortOfParts,
    Sort,
}

/// Which rows are wanted.
#[derive(Clone, Copy)]
pub struct Ranking {
    kind: Kind,
    pub limit: u64,
    has_keys: bool,
}

impl Ranking {
    /// The two stages of a sort with a limit.
    pub fn of_sort(limit: usize) -> [Self; 2] {
        [Kind::SortOfParts, Kind::Sort].map(|kind| Self { kind, limit: limit as u64, has_keys: false })
    }

    /// If the filter is on a window that only ranks, with at most projections in between, and bounds that rank. Also
    /// returns a condition on the window's own columns that says no more.
    pub fn of_filter(filter: &Filter) -> Option<(Self, Expr)> {
        let mut below = filter.input.as_ref();
        while let LogicalPlan::Projection(projection) = below {
            below = &projection.input;
        }
        let LogicalPlan::Window(window) = below else { return None };
        let [call] = &window.window_expr[..] else { return None };
        let Expr::WindowFunction(call) = call.clone().unalias_nested().data else { return None };
        let kind = match call.fun.name() {
            "row_number" => Kind::RowNumber,
            "rank" => Kind::Rank,
            "dense_rank" => Kind::DenseRank,
            _ => return None,
        };
        let rank = Expr::from(window.schema.iter().last()?);
        let limit =
            split_conjunction(&filter.predicate).into_iter().filter_map(|part| bound(part, &filter.input)).min()?;
        let has_keys = !partition_keys(window).is_empty();
        Some((Self { kind, limit, has_keys }, rank.lt_eq(logical::lit(limit))))
    }

    pub fn is_of_parts(&self) -> bool {
        self.kind == Kind::SortOfParts
    }

    /// Whether it ranks all rows together.
    pub fn is_overall(&self) -> bool {
        !self.has_keys && !self.is_of_parts()
    }

    /// How many rows there are at most in all, if that is known.
    pub fn most_rows(&self) -> Option<u64> {
        (self.kind == Kind::Sort).then_some(self.limit)
    }

    fn is_shown(&self) -> bool {
        !matches!(self.kind, Kind::Sort | Kind::SortOfParts)
    }
}

/// Whether an expression over the plan's rows is the last column of the window below its projections.
fn is_rank(value: &Expr, plan: &LogicalPlan) -> bool {
    let index = value.try_as_col().and_then(|column| plan.schema().maybe_index_of_column(column));
    match (value, index, plan) {
        (Expr::Alias(alias), ..) => is_rank(&alias.expr, plan),
        (Expr::Cast(cast), ..) => *cast.field.data_type() == DataType::Int64 && is_rank(&cast.expr, plan),
        (_, Some(index), LogicalPlan::Projection(projection)) => is_rank(&projection.expr[index], &projection.input),
        _ => index.is_some_and(|index| index + 1 == plan.schema().fields().len()),
    }
}

/// The highest rank that meets a condition on the plan's rows.
fn bound(condition: &Expr, plan: &LogicalPlan) -> Option<u64> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    let (value, op, ScalarValue::Int64(Some(limit))) = (match (left.as_literal(), right.as_literal()) {
        (Some(limit), _) => (right.as_ref(), op.swap()?, limit),
        (_, limit) => (left.as_ref(), *op, limit?),
    }) else {
        return None;
    };
    let limit = match op {
        logical::Operator::Eq | logical::Operator::LtEq => *limit,
        logical::Operator::Lt => limit.checked_sub(1)?,
        _ => return None,
    };
    u64::try_from(limit).ok().filter(|_| is_rank(value, plan))
}

/// Some columns as bytes that sort.
struct SortKey {
    columns: Vec<usize>,
    converter: RowConverter,
}

impl SortKey {
    fn new(schema: &SchemaRef, columns: Vec<usize>, options: &[SortOptions]) -> datafusion::common::Result<Self> {
        let options = options.iter().copied().chain(std::iter::repeat(SortOptions::default()));
        let field = |(column, options): (&usize, _)| {
            SortField::new_with_options(schema.field(*column).data_type().clone(), options)
        };
        Ok(Self { converter: RowConverter::new(columns.iter().zip(options).map(field).collect())?, columns })
    }

    fn encode(&self, rows: &RecordBatch) -> Result<Encoded> {
        let columns = rows.project(&self.columns)?;
        Ok(Encoded((!self.columns.is_empty()).then(|| self.converter.convert_columns(columns.columns())).transpose()?))
    }
}

struct Encoded(Option<Rows>);

impl Encoded {
    fn get(&self, row: usize) -> &[u8] {
        self.0.as_ref().map_or(&[], |rows| rows.row(row).data())
    }
}

pub struct Top {
    pub ranking: Ranking,
    partition: SortKey,
    order: SortKey,
    keeps_input: bool,
    /// How many columns the operator's own input has. The stage's input has the expressions of both keys after them.
    width: usize,
    /// Those columns, any rank, the expressions and the sign.
    pub output: SchemaRef,
}

impl Top {
    /// The plan is a sort, or a filter on a window.
    pub fn compile(
        plan: &LogicalPlan,
        ranking: Ranking,
        session: &SessionState,
    ) -> datafusion::common::Result<Compiled> {
        let (below, keys, order) = match (plan, plan.inputs()[0]) {
            (LogicalPlan::Sort(sort), below) => (below, Vec::new(), sort.expr.clone()),
            (_, own @ LogicalPlan::Window(window))
                if !counts_on_order(own)?
                    && let Expr::WindowFunction(call) = window.window_expr[0].clone().unalias_nested().data =>
            {
                (window.input.as_ref(), partition_keys(window), call.params.order_by)
            }
            _ => return not_impl_err!("it counts on the order of its input"),
        };
        let values: Vec<Expr> = order.iter().map(|key| key.expr.clone()).collect();
        let options: Vec<_> = order.iter().map(|key| SortOptions::new(!key.asc, key.nulls_first)).collect();
        let (input, order) = Input::whole(below, &keys, &values, session)?;
        let width = below.schema().fields().len();
        let mut output: Vec<DataType> = input.schema.fields().iter().map(|field| field.data_type().clone()).collect();
        if ranking.is_shown() {
            output.insert(width, DataType::UInt64);
        }
        let top = Self {
            ranking,
            partition: SortKey::new(&input.schema, input.keys.clone(), &[])?,
            order: SortKey::new(&input.schema, order, &options)?,
            keeps_input: !input.only_adds(),
            width,
            output: signed_schema(&numbered(output)),
        };
        let key = Some(input.keys.clone()).filter(|key| key.iter().all(|column| *column < width));
        Ok(Compiled { operator: Operator::Top(top), inputs: vec![input], keys: key.into_iter().collect() })
    }

    pub fn hashed(&self, changes: &RecordBatch) -> Result<Hashed> {
        let hashed = if self.ranking.is_of_parts() {
            let hashes = hashes_of(&changes.columns()[..self.width], changes.num_rows())?;
            let part = |hash: u64| (hash ^ hash >> 32) % PARTS * (u64::MAX / PARTS);
            Hashed::with_hashes(changes.clone(), hashes.into_iter().map(part).collect())?
        } else {
            Hashed::new(changes, &self.partition.columns)?
        };
        if self.keeps_input || self.ranking.has_keys {
            return Ok(hashed);
        }
        self.as_input(&self.rank(&hashed, &hashed.slice(0..0))?.0)
    }

    fn as_input(&self, output: &Hashed) -> Result<Hashed> {
        let mut columns = output.rows.columns().to_vec();
        if self.ranking.is_shown() {
            columns.remove(self.width);
        }
        output.with_columns(columns)
    }

    pub async fn step(&self, changes: Hashed, indexes: &mut dyn Indexes) -> Result<()> {
        let hashes = changes.distinct();
        let old_output = indexes.rows(Slot::Output, &hashes).await?;
        let old = self.as_input(&old_output)?;
        let candidates = old.and(&changes)?.cancelled()?.added()?;
        let (mut output, short) = self.rank(&candidates, &old.select(&changes.removed()?.distinct())?)?;
        if !short.is_empty() {
            let all = indexes.read(Slot::First, &short).await?.and(&changes.select(&short)?)?.cancelled()?;
            output = output.without(&short)?.and(&self.rank(&all, &all.slice(0..0))?.0)?;
        }
        if self.keeps_input {
            indexes.add(Slot::First, changes).await?;
        }
        indexes.replace(&hashes, &old_output, &output, Failures::default()).await
    }

    /// The first of the candidates, as output. No row that they leave out sorts before the last of its key's `bounds`.
    /// Also returns the hashes for which such a row could be among the first.
    fn rank(&self, candidates: &Hashed, bounds: &Hashed) -> Result<(Hashed, Vec<u64>)> {
        let all = candidates.and(&bounds.negated()?)?;
        let is_candidate = signs(&all.rows).values();
        let partitions = self.partition.encode(&all.rows)?;
        let order = self.order.encode(&all.rows)?;
        let mut kept = Vec::new();
        let mut short = Vec::new();
        let mut rows = Vec::new();
        for group in all.groups() {
            let hash = all.hashes()[group.start];
            let first_kept = kept.len();
            rows.clear();
            rows.extend(group);
            rows.sort_unstable_by_key(|row| (partitions.get(*row), order.get(*row), !is_candidate.value(*row)));
            for partition in rows.chunk_by(|a, b| partitions.get(*a) == partitions.get(*b)) {
                let mut counter = Counter::new(self.ranking.kind);
                let mut after_bound = None;
                for row in partition {
                    if !is_candidate.value(*row) {
                        after_bound = Some(counter.next_rank());
                    } else if let rank = counter.count(order.get(*row))
                        && rank <= self.ranking.limit
                    {
                        kept.push((*row as u32, rank));
                    }
                }
                short.extend(after_bound.filter(|rank| *rank <= self.ranking.limit).map(|_| hash));
            }
            kept[first_kept..].sort_unstable();
        }
        short.dedup();
        let (rows, ranks): (Vec<u32>, Vec<u64>) = kept.into_iter().unzip();
        let first = all.take(rows)?;
        let mut columns = first.rows.columns().to_vec();
        if self.ranking.is_shown() {
            columns.insert(self.width, Arc::new(UInt64Array::from(ranks)) as ArrayRef);
        }
        Ok((first.with_columns(columns)?, short))
    }
}

/// Ranks the rows of one partition, as they come in their order.
struct Counter<'a> {
    kind: Kind,
    rows: u64,
    rank: u64,
    last: Option<&'a [u8]>,
}

impl<'a> Counter<'a> {
    fn new(kind: Kind) -> Self {
        Self { kind, rows: 0, rank: 0, last: None }
    }

    /// That of a row which sorts after all so far.
    fn next_rank(&self) -> u64 {
        1 + if self.kind == Kind::DenseRank { self.rank } else { self.rows }
    }

    fn count(&mut self, order: &'a [u8]) -> u64 {
        let is_tied = self.last.replace(order) == Some(order) && matches!(self.kind, Kind::Rank | Kind::DenseRank);
        if !is_tied {
            self.rank = self.next_rank();
        }
        self.rows += 1;
        self.rank
    }
}
