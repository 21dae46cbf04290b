//! Runs the part of a plan that treats each row on its own.
//!
//! DataFusion plans and optimises it, and its expressions do the work. Its operators are not used, because they run a
//! plan once: each small batch would need a new plan, and each join would index its reference table again.

mod join;
pub mod select;
mod unnest;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{Field, SchemaRef};
use brackish_dialect::{carry, guarded, may_fail, nullable, physical_expr};
use brackish_error::err;
use datafusion::common::{DFSchema, Result, exec_err, not_impl_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::common::collect;

use crate::reading::{Source, source_of, sources};

/// The most rows that a join or `unnest` makes at once. Callers retry with fewer, so this limits one event.
const MAX_ROWS: usize = 1 << 20;

pub type Expression = Arc<dyn PhysicalExpr>;

pub enum Pipeline {
    Scan(Option<Vec<usize>>),
    /// One condition after another, so that `b <> 0` guards `a / b > 1` whatever the batch holds.
    Filter(Box<Pipeline>, Vec<Expression>),
    Project(Box<Pipeline>, Vec<Expression>, SchemaRef),
    Unnest(Box<Pipeline>, unnest::Unnest),
    Join(Box<Pipeline>, Box<join::Join>),
    Union(Vec<Pipeline>, SchemaRef),
}

impl Pipeline {
    /// Compiles an optimised plan over one source. The error says why that cannot be done.
    pub fn compile(plan: &LogicalPlan, state: &SessionState) -> Result<(Self, Source)> {
        let pipeline = Self::step(plan, state)?;
        match sources(plan)?.split_first() {
            Some((first, rest)) if rest.iter().all(|other| other == first) => Ok((pipeline, first.clone())),
            Some(_) => not_impl_err!("it combines the rows of two streams"),
            None => not_impl_err!("a part of it reads no stream"),
        }
    }

    fn step(plan: &LogicalPlan, state: &SessionState) -> Result<Self> {
        match plan {
            LogicalPlan::TableScan(scan) if source_of(plan).is_some() => Ok(Self::Scan(scan.projection.clone())),
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| Self::step(input, state));
                Ok(Self::Union(inputs.collect::<Result<_>>()?, nullable(plan.schema())))
            }
            _ => Self::operator(plan, state, |input| Self::step(input, state)),
        }
    }

    /// The plan's top operator, on what `input` makes of the one input whose rows move.
    pub fn operator(
        plan: &LogicalPlan,
        state: &SessionState,
        input: impl FnOnce(&LogicalPlan) -> Result<Self>,
    ) -> Result<Self> {
        let below = |plan: &LogicalPlan| input(plan).map(Box::new);
        Ok(match plan {
            LogicalPlan::SubqueryAlias(alias) => *below(&alias.input)?,
            LogicalPlan::Filter(filter) => {
                let conditions = conditions(Some(&filter.predicate), filter.input.schema(), state)?;
                Self::Filter(below(&filter.input)?, conditions)
            }
            LogicalPlan::Projection(projection) => {
                let columns = expressions(&projection.expr, projection.input.schema(), state)?;
                Self::Project(below(&projection.input)?, columns, nullable(plan.schema()))
            }
            LogicalPlan::Unnest(unnest) => Self::Unnest(below(&unnest.input)?, unnest::Unnest::compile(unnest)?),
            LogicalPlan::Join(join) => {
                let (moving, join) = join::Join::compile(join, state)?;
                Self::Join(below(moving)?, Box::new(join))
            }
            LogicalPlan::Window(_) => return not_impl_err!("it has a window function over events"),
            LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => return not_impl_err!("it sorts or limits events"),
            LogicalPlan::Aggregate(_) => return not_impl_err!("it compares events with an aggregate"),
            _ => return not_impl_err!("a part of it does not come from one event at a time"),
        })
    }

    /// Runs the reference side of each join, once.
    pub async fn load(&self, state: &SessionState) -> Result<()> {
        match self {
            Self::Scan(_) => {}
            Self::Filter(input, _) | Self::Project(input, ..) | Self::Unnest(input, _) => {
                Box::pin(input.load(state)).await?
            }
            Self::Join(input, join) => {
                Box::pin(input.load(state)).await?;
                join.load(state).await?;
            }
            Self::Union(inputs, _) => {
                for input in inputs {
                    Box::pin(input.load(state)).await?;
                }
            }
        }
        Ok(())
    }

    pub fn run(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        match self {
            Self::Scan(None) => Ok(rows.clone()),
            Self::Scan(Some(columns)) => Ok(rows.project(columns)?),
            Self::Filter(input, conditions) => keep(input.run(rows)?, conditions),
            Self::Project(input, columns, schema) => {
                let rows = input.run(rows)?;
                batch(schema, evaluate(columns, &rows)?, rows.num_rows())
            }
            Self::Unnest(input, unnest) => unnest.run(&input.run(rows)?),
            Self::Join(input, join) => join.run(&input.run(rows)?),
            Self::Union(inputs, schema) => {
                let parts = inputs.iter().map(|input| input.run(rows)).collect::<Result<Vec<_>>>()?;
                Ok(concat_batches(schema, &parts)?)
            }
        }
    }

    /// The source's columns that are read, or `None` for all.
    pub fn columns(&self) -> Option<Vec<usize>> {
        match self {
            Self::Scan(columns) => columns.clone(),
            Self::Filter(input, _) | Self::Project(input, ..) | Self::Unnest(input, _) | Self::Join(input, _) => {
                input.columns()
            }
            Self::Union(inputs, _) => {
                inputs.iter().map(Self::columns).collect::<Option<Vec<_>>>().map(|all| all.concat())
            }
        }
    }

    /// Whether one row may become several.
    pub fn adds_rows(&self) -> bool {
        match self {
            Self::Scan(_) => false,
            Self::Filter(input, _) | Self::Project(input, ..) => input.adds_rows(),
            Self::Unnest(..) | Self::Join(..) | Self::Union(..) => true,
        }
    }

    /// The source's column that an output column merely repeats, if there is one.
    pub fn origin(&self, column: usize) -> Option<usize> {
        match self {
            Self::Scan(columns) => Some(columns.as_ref().map_or(column, |columns| columns[column])),
            Self::Filter(input, _) => input.origin(column),
            Self::Project(input, columns, _) => input.origin(columns[column].downcast_ref::<Column>()?.index()),
            _ => None,
        }
    }
}

/// The rows of an optimised plan that reads reference data alone.
pub async fn reference_rows(plan: &LogicalPlan, state: &SessionState) -> Result<RecordBatch> {
    // Optimising it again could drop the columns that expressions above it count on.
    let plan = state.query_planner().create_physical_plan(plan, state).await?;
    let schema = plan.schema();
    let batches = collect(crate::engine::execute(plan, &state.task_ctx())).await?;
    // They outlive the planning, and a reference table has a limit of its own.
    Ok(brackish_budget::shared(|| concat_batches(&schema, &batches))?)
}

pub fn expressions<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    input: &DFSchema,
    state: &SessionState,
) -> Result<Vec<Expression>> {
    exprs.into_iter().map(|expr| physical_expr(expr, input, state.execution_props())).collect()
}

/// The parts of a condition, with those that may fail after those that may be there to guard them.
pub fn conditions(condition: Option<&Expr>, input: &DFSchema, state: &SessionState) -> Result<Vec<Expression>> {
    let mut parts: Vec<Expr> = condition.into_iter().flat_map(split_conjunction).cloned().collect();
    parts.sort_by_key(may_fail);
    expressions(&parts.into_iter().map(guarded).collect::<Vec<_>>(), input, state)
}

pub fn evaluate(expressions: &[Expression], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    expressions.iter().map(|expression| expression.evaluate(rows)?.into_array(rows.num_rows())).collect()
}

pub fn truth(condition: &Expression, rows: &RecordBatch) -> Result<BooleanArray> {
    let values = condition.evaluate(rows)?.into_array(rows.num_rows())?;
    Ok(values.as_boolean_opt().cloned().unwrap_or_else(|| BooleanArray::new_null(rows.num_rows())))
}

pub fn keep(mut rows: RecordBatch, conditions: &[Expression]) -> Result<RecordBatch> {
    for condition in conditions {
        let met = truth(condition, &rows)?;
        rows = filtered(rows, &met)?;
    }
    Ok(rows)
}

/// Where all rows are kept, Arrow would still make a new array for each column, which shows in the cost of a lookup.
pub fn filtered(rows: RecordBatch, kept: &BooleanArray) -> Result<RecordBatch> {
    Ok(if kept.true_count() == rows.num_rows() { rows } else { filter_record_batch(&rows, kept)? })
}

/// A function that panics on some value has failed on that event, like one that returns an error.
pub fn catching_panics<T>(run: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| exec_err!("a function crashed on this event's values"))
}

/// A batch of `schema`. Functions do not always return lists under the item names that they planned.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let conform = |(column, field): (ArrayRef, &Arc<Field>)| {
        if column.data_type() == field.data_type() {
            Ok(column)
        } else {
            arrow::compute::cast(&column, field.data_type())
        }
    };
    let columns = columns.into_iter().zip(schema.fields()).map(conform).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

fn check_size(rows: usize) -> Result<()> {
    if rows > MAX_ROWS {
        Err(carry(err!(DataLimit, "the event turns into more than the limit of {MAX_ROWS} rows")))
    } else {
        Ok(())
    }
}
