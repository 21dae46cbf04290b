//! An operator between each two others. It checks the budget, and hands on no more than the next can safely take.
//!
//! DataFusion sizes batches in rows, and makes each column of one in a single step. An operator that repeats a value,
//! be it a constant or a side of a join, could thus make gigabytes between two checks.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Poll, ready};

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::{CaseExpr, Column, InListExpr, Literal};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties};
use futures::StreamExt;

use super::weight::{batch_bytes, column_bytes, value_bytes, widest};

/// A batch is halved until an operator would add no more than this to it.
const STEP_BYTES: usize = 32 << 20;
/// The most that a join should make of one side's row in one batch.
const JOIN_BYTES: usize = 128 << 20;
/// What a window function makes for each row, if its values have a fixed size.
const WINDOW_BYTES: usize = 16;

/// How many rows the batches of one run have. A join learns that when it starts, so fewer take a new run.
#[derive(Debug)]
pub struct Pace {
    rows: usize,
    change: Mutex<Change>,
}

#[derive(Clone, Copy, Debug)]
enum Change {
    Possible,
    Wanted(usize),
    TooLate,
}

impl Pace {
    pub fn new(rows: usize) -> Self {
        Self { rows, change: Mutex::new(Change::Possible) }
    }

    /// Whether there will be a new run.
    fn ask_for(&self, rows: usize) -> bool {
        let mut change = self.change.lock().unwrap_or_else(PoisonError::into_inner);
        if let Change::Possible = *change {
            *change = Change::Wanted(rows);
        }
        matches!(*change, Change::Wanted(_))
    }

    /// The rows for a new run, if one is wanted. Otherwise this run is the last.
    pub fn take_change(&self) -> Option<usize> {
        let mut change = self.change.lock().unwrap_or_else(PoisonError::into_inner);
        if let Change::Wanted(rows) = *change {
            return Some(rows);
        }
        *change = Change::TooLate;
        None
    }
}

/// What an operator makes of one of its inputs.
#[derive(Clone, Debug, Default)]
struct Demand {
    /// The bytes that it adds to each row.
    per_row: usize,
    /// The columns that it copies, once for each copy.
    copies: Vec<usize>,
    /// The lists for whose every item it repeats a row.
    lists: Vec<usize>,
    /// It may fill a whole batch with one row.
    joins: bool,
    /// It makes one batch of all its input.
    collects: bool,
}

fn is_join(operator: &Arc<dyn ExecutionPlan>) -> bool {
    operator.is::<HashJoinExec>() || operator.is::<NestedLoopJoinExec>() || operator.is::<CrossJoinExec>()
}

pub fn has_join(plan: &Arc<dyn ExecutionPlan>) -> bool {
    plan.exists(|operator| Ok(is_join(operator))).unwrap_or(true)
}

impl Demand {
    fn of(operator: &Arc<dyn ExecutionPlan>) -> Result<Self> {
        let mut demand = Self { joins: is_join(operator), ..Self::default() };
        operator.apply_expressions(&mut |root| root.apply(|expr| Ok(demand.note(expr))))?;
        if demand.joins {
            // The columns of a join's condition are numbered apart from those of its inputs.
            demand.copies.clear();
        } else if let Some(unnest) = operator.downcast_ref::<UnnestExec>() {
            demand.lists = unnest.list_column_indices().iter().map(|list| list.index_in_input_schema).collect();
        } else if let Some(window) = operator.downcast_ref::<WindowAggExec>() {
            demand.per_row += WINDOW_BYTES * window.window_expr().len();
            demand.collects = true;
        }
        Ok(demand)
    }

    fn note(&mut self, expr: &Arc<dyn PhysicalExpr>) -> TreeNodeRecursion {
        if let Some(constant) = expr.downcast_ref::<Literal>() {
            self.per_row += value_bytes(constant.value());
        } else if expr.is::<CaseExpr>() {
            let mut columns: Vec<usize> =
                expr.children().iter().filter_map(|part| part.downcast_ref::<Column>()).map(Column::index).collect();
            columns.sort_unstable();
            columns.dedup();
            self.copies.extend(columns);
        }
        // The constants after `IN` become a set, and no columns.
        if expr.is::<InListExpr>() { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue }
    }

    /// The bytes that the operator adds to these rows, leaving aside what a join repeats.
    fn added(&self, rows: &RecordBatch) -> usize {
        let copied: usize = self.copies.iter().filter_map(|index| rows.columns().get(*index)).map(column_bytes).sum();
        let items = |index: &usize| {
            let offsets = rows.column(*index).as_list_opt::<i32>()?.value_offsets();
            Some((offsets.last()? - offsets.first()?) as usize)
        };
        let repeated = self.lists.iter().filter_map(items).reduce(|all, more| all + more).map_or(0, |items| {
            let others = (0..rows.num_columns()).filter(|index| !self.lists.contains(index));
            items.saturating_mul(others.map(|index| widest(rows.column(index))).sum())
        });
        (self.per_row * rows.num_rows() + copied).saturating_add(repeated)
    }

    /// The bytes of a batch that a join fills with the widest of these rows.
    fn joined(&self, rows: &RecordBatch, pace: &Pace) -> Result<usize> {
        let width = self.per_row + rows.columns().iter().map(widest).sum::<usize>();
        let bytes = width.saturating_mul(pace.rows);
        // Far fewer, since several batches are under way at once, and wider rows may follow.
        if bytes > JOIN_BYTES && pace.rows > 1 && pace.ask_for((JOIN_BYTES / 16 / width).max(1)) {
            return exec_err!("the rows are too wide for a join's batches");
        }
        Ok(bytes)
    }
}

pub fn each_operator(plan: Arc<dyn ExecutionPlan>, pace: &Arc<Pace>) -> Result<Arc<dyn ExecutionPlan>> {
    let guard = |input: &Arc<dyn ExecutionPlan>, demand: Demand| -> Arc<dyn ExecutionPlan> {
        Arc::new(Guard { input: Arc::clone(input), demand: Arc::new(demand), pace: Arc::clone(pace) })
    };
    let guard_inputs = |operator: Arc<dyn ExecutionPlan>| {
        brackish_budget::check();
        let operator = super::pairing::check_condition(operator)?;
        let demand = Demand::of(&operator)?;
        let inputs = operator.children().into_iter().enumerate().map(|(side, input)| {
            guard(input, Demand { collects: demand.collects || demand.joins && side == 0, ..demand.clone() })
        });
        let inputs = inputs.collect();
        replace_children_if_necessary(operator, inputs).map(Transformed::yes)
    };
    Ok(guard(&plan.transform_up(guard_inputs).data()?, Demand::default()))
}

#[derive(Debug)]
struct Guard {
    input: Arc<dyn ExecutionPlan>,
    demand: Arc<Demand>,
    pace: Arc<Pace>,
}

struct Guarded {
    input: SendableRecordBatchStream,
    demand: Arc<Demand>,
    pace: Arc<Pace>,
    /// The halves of a batch that are still to be handed on, the next one last.
    halves: Vec<RecordBatch>,
    /// What the operator will make of the rows so far, if it collects them.
    collected: usize,
    has_just_given: bool,
}

impl Guarded {
    fn poll_next(&mut self, context: &mut std::task::Context) -> Poll<Option<Result<RecordBatch>>> {
        // Only once for each batch, so that a query gets on however long it takes to come down to here.
        if std::mem::take(&mut self.has_just_given) && brackish_budget::is_overdue() {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let mut rows = match self.halves.pop() {
            Some(half) => half,
            None => match ready!(self.input.poll_next_unpin(context)) {
                Some(Ok(rows)) => rows,
                end => return Poll::Ready(end),
            },
        };
        let most_rows = if self.demand.joins { self.pace.rows } else { usize::MAX };
        let mut added = self.demand.added(&rows);
        while rows.num_rows() > 1 && (added > STEP_BYTES || rows.num_rows() > most_rows) {
            let half = rows.num_rows() / 2;
            self.halves.push(rows.slice(half, rows.num_rows() - half));
            rows = rows.slice(0, half);
            added = self.demand.added(&rows);
        }
        // Any operator may copy the rows, and many columns may be one array until then.
        let mut wanted = added.saturating_add(batch_bytes(&rows));
        if self.demand.collects {
            self.collected = self.collected.saturating_add(wanted);
            wanted = self.collected;
        }
        if self.demand.joins {
            wanted = wanted.max(self.demand.joined(&rows, &self.pace)?);
        }
        brackish_budget::reserve(wanted);
        self.has_just_given = true;
        Poll::Ready(Some(Ok(rows)))
    }
}

impl DisplayAs for Guard {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Guard")
    }
}

impl ExecutionPlan for Guard {
    fn name(&self) -> &str {
        "Guard"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let input = children.swap_remove(0);
        Ok(Arc::new(Self { input, demand: Arc::clone(&self.demand), pace: Arc::clone(&self.pace) }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        brackish_budget::check();
        let mut guarded = Guarded {
            input: self.input.execute(partition, context)?,
            demand: Arc::clone(&self.demand),
            pace: Arc::clone(&self.pace),
            halves: Vec::new(),
            collected: 0,
            has_just_given: false,
        };
        let schema = guarded.input.schema();
        let rows = futures::stream::poll_fn(move |context| guarded.poll_next(context));
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows)))
    }
}
