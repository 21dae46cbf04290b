//! Makes a definition's window functions give the same values however their rows are read.
//!
//! `row_number`, `lag` and the like tell apart rows that the window's order leaves tied. So that order goes on with the
//! other columns. Only those that the definition reads are used, since the rest would have to be stored for this alone.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Expr, LogicalPlan, Projection, Window, WindowFrame, WindowFrameBound, WindowFrameUnits,
};

use crate::engine::has_own_order;

type Names = HashSet<String>;

pub fn settle_window_ties(plan: LogicalPlan) -> Result<LogicalPlan> {
    if !plan.exists(|node| Ok(matches!(node, LogicalPlan::Window(_))))? {
        return Ok(plan);
    }
    let read = vec![true; plan.schema().fields().len()];
    settle(plan, &read)
}

fn names_in<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Names {
    exprs.into_iter().flat_map(Expr::column_refs).map(|column| column.name.clone()).collect()
}

/// `read` says of each of its columns whether anything above reads it.
fn settle(plan: LogicalPlan, read: &[bool]) -> Result<LogicalPlan> {
    let read_above = plan.schema().fields().iter().zip(read).filter(|(_, is_read)| **is_read);
    let names: Names = match &plan {
        LogicalPlan::Projection(projection) => {
            names_in(projection.expr.iter().zip(read).filter(|(_, is_read)| **is_read).map(|(expr, _)| expr))
        }
        LogicalPlan::Aggregate(_) => names_in(&plan.expressions()),
        _ => read_above.map(|(field, _)| field.name().clone()).chain(names_in(&plan.expressions())).collect(),
    };
    let goes_by_position = matches!(plan, LogicalPlan::Union(_));
    let reads_all = matches!(plan, LogicalPlan::RecursiveQuery(_));
    let below = |input: LogicalPlan| {
        let by_name = input.schema().fields().iter().map(|field| reads_all || names.contains(field.name()));
        let read = if goes_by_position { read.to_vec() } else { by_name.collect() };
        settle(input, &read).map(Transformed::yes)
    };
    match plan.map_children(below).data()? {
        LogicalPlan::Window(window) => in_total_order(window, &names),
        other => Ok(other),
    }
}

/// The frame of rows that gives a call the same meaning, if it tells tied rows apart.
fn frame_of_rows(call: &WindowFunction) -> Option<WindowFrame> {
    let frame = &call.params.window_frame;
    let name = call.fun.name();
    let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
    let is_running = frame.start_bound.is_unbounded() && frame.end_bound == WindowFrameBound::CurrentRow;
    match name {
        "rank" | "dense_rank" | "percent_rank" | "cume_dist" => None,
        "row_number" | "ntile" | "lag" | "lead" => Some(WindowFrame::new(Some(true))),
        _ if is_whole => (name.ends_with("_value") || name.ends_with("_agg")).then(|| WindowFrame::new(None)),
        _ if frame.units == WindowFrameUnits::Rows => Some(frame.clone()),
        "first_value" if is_running && call.params.null_treatment.is_none() => Some(WindowFrame::new(Some(true))),
        _ => None,
    }
}

/// The calls that take tied rows together keep their order, in an operator of their own.
fn in_total_order(window: Window, read: &Names) -> Result<LogicalPlan> {
    let is_in_order = has_own_order(&window.input)?;
    let columns = window.input.schema().iter().filter(|(_, field)| read.contains(field.name()));
    let columns: Vec<Expr> = columns.map(Expr::from).collect();
    let order = |expr: Expr| {
        let Expr::WindowFunction(call) = &expr else { return Ok(Transformed::no(expr)) };
        let params = &call.params;
        let is_key =
            |column| params.partition_by.contains(column) || params.order_by.iter().any(|key| key.expr == *column);
        let others: Vec<_> = columns.iter().filter(|column| !is_key(column)).collect();
        let is_settled = others.is_empty() || is_in_order && params.order_by.is_empty();
        let Some(frame) = frame_of_rows(call).filter(|_| !is_settled) else { return Ok(Transformed::no(expr)) };
        let mut call = call.clone();
        call.params.window_frame = frame;
        call.params.order_by.extend(others.into_iter().map(|column| column.clone().sort(true, false)));
        Ok(Transformed::yes(Expr::WindowFunction(call)))
    };
    let calls = window.window_expr.iter().map(|call| call.clone().transform_down(order));
    let (changed, same): (Vec<_>, Vec<_>) =
        calls.collect::<Result<Vec<_>>>()?.into_iter().partition(|call| call.transformed);
    if changed.is_empty() {
        return Ok(LogicalPlan::Window(window));
    }
    let mut plan = window.input;
    for calls in [changed, same].into_iter().filter(|calls| !calls.is_empty()) {
        plan = Arc::new(LogicalPlan::Window(Window::try_new(calls.into_iter().map(|call| call.data).collect(), plan)?));
    }
    Ok(LogicalPlan::Projection(Projection::try_new(window.schema.iter().map(Expr::from).collect(), plan)?))
}
