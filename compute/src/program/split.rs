//! Splitting a materialized view into folds and a finish.

use std::sync::Arc;

use brackish_dialect::{is_hop, would_store_repeats};
use brackish_schemas::View;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_err, not_impl_err};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::optimizer::Optimizer;

use super::sink::reads_events;
use crate::fold::groups::{Grouping, has_sets};
use crate::fold::labels;
use crate::reading::{Leaf, Source, named_as, source_of, sources};
use crate::rows::{numbered, types_of};
use crate::{Fold, Signature};

/// The optimisations that bring conditions down to the streams, and drop the columns that nothing reads.
const NARROWING: [&str; 6] = [
    "optimize_unions",
    "extract_equijoin_predicate",
    "eliminate_cross_join",
    "eliminate_outer_join",
    "push_down_filter",
    "optimize_projections",
];

pub struct Split {
    /// It reads folds and reference data alone.
    pub finish: LogicalPlan,
    /// Those that are new in it.
    pub folds: Vec<Arc<Fold>>,
}

/// Each aggregate that sits on the rows of one stream becomes a fold. Where events are still read, as below a join of two
/// streams or a window function, a fold keeps the rows that are needed. All else is the finish, from which [`super::staging`] takes the stages.
///
/// The aggregates are found before the plan is optimised, so that they are still as the user wrote them. In a view that
/// `is_spread`, those with sets of distinct values are left to the stages. The ids of the folds begin with `layout`.
pub fn split(
    view: &View,
    layout: &str,
    is_spread: bool,
    analysed: LogicalPlan,
    session: &SessionState,
) -> Result<Split> {
    let mut splitter = Splitter { view, layout, is_spread, only: None, session, folds: Vec::new() };
    let mut finish = analysed.transform_down(|plan| splitter.at_aggregate(plan)).data()?;
    if reads_events(&finish)? {
        let rules = session.optimizers().iter().filter(|rule| NARROWING.contains(&rule.name()));
        let narrowed =
            Optimizer::with_rules(rules.cloned().collect()).optimize(nullable(finish)?, session, |_, _| {})?;
        finish = narrowed.transform_down(|plan| splitter.at_rows(plan)).data()?;
    }
    if reads_events(&finish)? {
        return internal_err!("a part of the view `{}` has no fold", view.name);
    }
    Ok(Split { finish: nullable(finish)?, folds: splitter.folds })
}

/// Makes folds of the aggregates that have these signatures, and leaves all else as it is.
pub fn split_only(
    view: &View,
    layout: &str,
    only: &[&Signature],
    analysed: LogicalPlan,
    session: &SessionState,
) -> Result<Split> {
    let mut splitter = Splitter { view, layout, is_spread: false, only: Some(only), session, folds: Vec::new() };
    let finish = analysed.transform_down(|plan| splitter.at_aggregate(plan)).data()?;
    Ok(Split { finish: nullable(finish)?, folds: splitter.folds })
}

/// A fold's columns may all be null, which the operators above it must be told.
pub(super) fn nullable(finish: LogicalPlan) -> Result<LogicalPlan> {
    finish.transform_up(|plan| plan.recompute_schema().map(Transformed::yes)).data()
}

/// Whether its operators treat each event by itself, and keep the events' order. A union does not.
fn is_per_event(plan: &LogicalPlan) -> Result<bool> {
    match plan {
        LogicalPlan::TableScan(_) => Ok(matches!(source_of(plan), Some(Source::Events(_)))),
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Unnest(_) => is_per_event(plan.inputs()[0]),
        // What a hopping window repeats is stored once.
        _ if is_hop(plan) => Ok(false),
        LogicalPlan::Join(join) if sources(&join.right)?.is_empty() => is_per_event(&join.left),
        LogicalPlan::Join(join) if sources(&join.left)?.is_empty() => is_per_event(&join.right),
        _ => Ok(false),
    }
}

struct Splitter<'a> {
    view: &'a View,
    layout: &'a str,
    is_spread: bool,
    only: Option<&'a [&'a Signature]>,
    session: &'a SessionState,
    folds: Vec<Arc<Fold>>,
}

impl Splitter<'_> {
    fn at_aggregate(&mut self, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        if !reads_events(&plan)? || self.is_spread && has_sets(aggregate) || would_store_repeats(aggregate) {
            return Ok(Transformed::no(plan));
        }
        let result = numbered(types_of(plan.schema()));
        let grouping = Grouping::compile(&aggregate.group_expr, &aggregate.aggr_expr, aggregate.input.schema(), result);
        let fold = grouping.and_then(|(grouping, columns)| self.fold(&aggregate.input, columns, Some(grouping)));
        self.replace(plan, fold)
    }

    fn at_rows(&mut self, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        if !is_per_event(&plan)? {
            return Ok(Transformed::no(plan));
        }
        let mut columns: Vec<Expr> = plan.schema().iter().map(Expr::from).collect();
        // Rows that are only counted still need a column to be stored in.
        columns.extend(columns.is_empty().then(|| lit(true)));
        let fold = self.fold(&Arc::new(plan.clone()), columns, None);
        self.replace(plan, fold)
    }

    fn fold(&self, input: &Arc<LogicalPlan>, columns: Vec<Expr>, grouping: Option<Grouping>) -> Result<Fold> {
        let id = format!("{}-{}", self.layout, self.folds.len());
        let mut fold = Fold::compile(("view", &self.view.name), id, input, columns, grouping, self.session)?;
        fold.written.take_if(|_| !self.view.keeps_history);
        if self.only.is_some_and(|only| fold.signature().is_none_or(|own| !only.contains(&own))) {
            return not_impl_err!("it has no sealed history");
        }
        Ok(fold)
    }

    /// Reads the fold's result in the place of `plan`, under the same names. If there can be no such fold, the plan stays,
    /// and its parts are tried.
    fn replace(&mut self, plan: LogicalPlan, fold: Result<Fold>) -> Result<Transformed<LogicalPlan>> {
        let mut fold = match fold {
            Err(error) if matches!(error.find_root(), DataFusionError::NotImplemented(_)) => {
                return Ok(Transformed::no(plan));
            }
            fold => fold?,
        };
        fold.labels = labels::of_plan(&plan);
        fold.labels.resize(fold.result().fields().len(), String::new());
        let fold = Arc::new(fold);
        let result =
            Leaf::plan(&format!("{}#{}", self.view.name, self.folds.len()), Source::Groups(Arc::clone(&fold)))?;
        self.folds.push(fold);
        Ok(Transformed::new(named_as(result, plan.schema())?, true, TreeNodeRecursion::Jump))
    }
}
