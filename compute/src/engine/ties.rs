//! Makes the aggregates that depend on their rows' order give one answer, however those rows are read. `first_value`,
//! `max_by`, `DISTINCT ON`, `array_agg` and the like go by the event's place, and then by their values.

use std::sync::Arc;

use brackish_dialect::aggregates::Algorithm;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, Union, ident};
use datafusion::optimizer::AnalyzerRule;

use crate::events::PLACE_COLUMNS;
use crate::reading::{Source, source_of, sources};

/// The names under which the place travels from the stream up to the aggregate.
const CARRIED: [&str; 4] = ["__place_epoch", "__place_partition", "__place_offset", "__place_item"];

#[derive(Debug)]
pub struct TiesByPlace;

impl AnalyzerRule for TiesByPlace {
    fn name(&self) -> &str {
        "ties_by_place"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up(break_ties).data()
    }
}

/// The rows that `min` and `max` tie on are equal anyway.
fn is_pick(expr: &Expr) -> bool {
    let Expr::AggregateFunction(call) = expr else { return false };
    matches!(Algorithm::of(&call.func), Some(Algorithm::Pick { .. })) && !matches!(call.func.name(), "min" | "max")
}

fn place_of(plan: &LogicalPlan) -> Option<Vec<Expr>> {
    let column = |name| plan.schema().qualified_field_with_unqualified_name(name).ok().map(Column::from);
    CARRIED.into_iter().map(|name| column(name).map(Expr::Column)).collect()
}

/// The value of a call such as `array_agg` whose list is in no order yet.
fn unordered_item(expr: &Expr) -> Option<&Expr> {
    let Expr::AggregateFunction(call) = expr else { return None };
    let shows_order = Algorithm::of(&call.func) == Some(&Algorithm::Collect { shows_order: true });
    call.params.args.first().filter(|_| shows_order && call.params.args.len() == 1)
}

/// Whether its rows come in an order that users count on without saying so: that of constants, of a list's items, or of
/// a view's `ORDER BY`.
pub fn has_own_order(whole: &LogicalPlan) -> Result<bool> {
    let mut plan = whole;
    let mut is_stored = false;
    loop {
        match plan {
            LogicalPlan::Sort(_) => return Ok(true),
            LogicalPlan::Unnest(_) if !is_stored => return Ok(true),
            LogicalPlan::SubqueryAlias(_) => is_stored = true,
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Limit(_) => {}
            _ => return Ok(sources(whole)?.is_empty()),
        }
        plan = plan.inputs()[0];
    }
}

fn break_ties(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
    let calls: Vec<Expr> = aggregate.aggr_expr.iter().map(|call| call.clone().unalias_nested().data).collect();
    let mut items: Vec<Expr> = calls.iter().filter_map(unordered_item).cloned().collect();
    // A view's plan is analysed again as a part of each query.
    if items.is_empty() && !calls.iter().any(is_pick) || place_of(&aggregate.input).is_some() {
        return Ok(Transformed::no(plan));
    }
    let (input, place) = match carry_place(&aggregate.input)?.and_then(|input| Some((place_of(&input)?, input))) {
        Some((place, input)) => (Arc::new(input), place),
        None => (Arc::clone(&aggregate.input), Vec::new()),
    };
    let repeats_events = input.exists(|node| Ok(matches!(node, LogicalPlan::Join(_) | LogicalPlan::Union(_))))?;
    if !place.is_empty() && !repeats_events || has_own_order(&input)? {
        items.clear();
    }
    // All of a group's lists have one order, so that their items still belong together.
    let extend = |mut expr: Expr| {
        let keys = match unordered_item(&expr) {
            Some(_) => [&place[..], &items].concat(),
            None if is_pick(&expr) => place.clone(),
            None => Vec::new(),
        };
        if let Expr::AggregateFunction(call) = &mut expr {
            call.params.args.extend(keys);
        }
        Ok(Transformed::yes(expr))
    };
    let calls = aggregate.aggr_expr.iter().map(|call| call.clone().transform_up(extend).data());
    let ordered = Aggregate::try_new(input, aggregate.group_expr.clone(), calls.collect::<Result<_>>()?)?;
    Ok(Transformed::yes(LogicalPlan::Aggregate(ordered)))
}

/// The plan with more columns after its own, and the one among them that has the offset of each row's event.
pub fn with_offset(plan: &LogicalPlan) -> Result<Option<(LogicalPlan, Expr)>> {
    Ok(carry_place(plan)?.and_then(|plan| place_of(&plan)?.into_iter().nth(2).map(|offset| (plan, offset))))
}

/// The same plan with the place as extra columns, if each of its rows comes from one event of one stream. An alias marks
/// a materialized view, whose rows have no place.
fn carry_place(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    match plan {
        LogicalPlan::Projection(projection) => {
            let (input, place) = if let Some(Source::Events(_)) = source_of(&projection.input) {
                let place = PLACE_COLUMNS.iter().zip(CARRIED).map(|(column, name)| ident(*column).alias(name));
                (Arc::clone(&projection.input), place.collect())
            } else {
                let Some(input) = carry_place(&projection.input)? else { return Ok(None) };
                let Some(place) = place_of(&input) else { return Ok(None) };
                (Arc::new(input), place)
            };
            let columns = projection.expr.iter().cloned().chain(place).collect();
            Ok(Some(LogicalPlan::Projection(Projection::try_new(columns, input)?)))
        }
        LogicalPlan::Filter(_) | LogicalPlan::Unnest(_) | LogicalPlan::Join(_) => {
            let mut carrying = 0;
            let rebuilt = plan.clone().map_children(|input| {
                let carried = carry_place(&input)?;
                carrying += usize::from(carried.is_some());
                Ok(carried.map_or_else(|| Transformed::no(input), Transformed::yes))
            })?;
            (carrying == 1).then(|| rebuilt.data.recompute_schema()).transpose()
        }
        LogicalPlan::Union(union) => {
            let inputs = union.inputs.iter().map(|input| Ok(carry_place(input)?.map(Arc::new)));
            let Some(inputs) = inputs.collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };
            let place = inputs[0].schema().fields()[union.schema.fields().len()..].iter().cloned().collect();
            let schema = union.schema.join(&DFSchema::from_unqualified_fields(place, Default::default())?)?;
            Ok(Some(LogicalPlan::Union(Union { inputs, schema: Arc::new(schema) })))
        }
        _ => Ok(None),
    }
}
