//! How a hopping window repeats its rows: by a cross join with a small table, which has a row for each window that a
//! moment can be in. Whoever plans a view looks for that join, so as to store what is below it and not its copies.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::common::{Result, TableReference};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder};

use crate::plans;

/// No definition can have this name.
const TABLE: &str = "#hops";

/// One column, with the microseconds from the start of a moment's last window back to that of each of its windows.
pub(crate) fn table(slide: i64, windows: i64, column: &str) -> Result<LogicalPlan> {
    let back: ArrayRef = Arc::new(Int64Array::from_iter_values((0..windows).map(|hop| -hop * slide)));
    let rows = RecordBatch::try_from_iter([("back", back)])?;
    let table = provider_as_source(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?));
    let scan = LogicalPlanBuilder::scan(TableReference::bare(TABLE), table, None)?.build()?;
    let named: Vec<Expr> = plans::columns_of(&scan).map(|back| back.alias(column)).collect();
    plans::project(scan, named)
}

fn is_table(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) => is_table(plan.inputs()[0]),
        LogicalPlan::TableScan(scan) => scan.table_name.table() == TABLE,
        _ => false,
    }
}

/// Whether it is the join that repeats rows.
pub fn is_hop(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Join(_)) && plan.inputs().into_iter().any(is_table)
}

fn has_repeats(plan: &LogicalPlan) -> bool {
    let passes_rows_on = matches!(
        plan,
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Join(_) | LogicalPlan::Unnest(_)
    );
    is_hop(plan) || passes_rows_on && plan.inputs().into_iter().any(has_repeats)
}

/// Whether keeping the aggregate would store a value once for each window that it is in. Counts and sums store none.
pub fn would_store_repeats(aggregate: &Aggregate) -> bool {
    let only_adds = |call: &Expr| match call.clone().unalias_nested().data {
        Expr::AggregateFunction(call) => !call.params.distinct && ["count", "sum"].contains(&call.func.name()),
        _ => false,
    };
    has_repeats(&aggregate.input) && !aggregate.aggr_expr.iter().all(only_adds)
}
