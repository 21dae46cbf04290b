//! Which of DataFusion's optimisations run. Those that can change an answer are left out, or fenced in.

mod constants;
mod fence;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{Filter, Join, Limit, LogicalPlan, Projection};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{
    ApplyOrder, OptimizerConfig, OptimizerRule, common_subexpr_eliminate, eliminate_cross_join, eliminate_filter,
    eliminate_limit, eliminate_outer_join, extract_equijoin_predicate, optimize_projections, optimize_unions,
    propagate_empty_relation, push_down_limit, single_distinct_to_groupby,
};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;

use crate::functions::conditional::guarded;

/// In the order in which they run, once. DataFusion's others rewrite subqueries, which are joins here by then, or are
/// unsound:
///
/// - `simplify_expressions` forgets nulls, and drops casts that lose something;
/// - `eliminate_join` and `eliminate_duplicated_expr` trust keys that do not hold;
/// - the rules that push leaf expressions take columns of one name for the same.
fn sound_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    vec![
        Arc::new(constants::FoldConstants),
        Arc::new(optimize_unions::OptimizeUnions::new()),
        Arc::new(extract_equijoin_predicate::ExtractEquijoinPredicate::new()),
        Arc::new(eliminate_cross_join::EliminateCrossJoin::new()),
        Arc::new(eliminate_outer_join::EliminateOuterJoin::new()),
        Arc::new(push_down_limit::PushDownLimit::new()),
        Arc::new(PushFilters),
        // Again, for the conditions that have reached a scan or a join.
        Arc::new(constants::FoldConstants),
        Arc::new(extract_equijoin_predicate::ExtractEquijoinPredicate::new()),
        Arc::new(eliminate_filter::EliminateFilter::new()),
        Arc::new(eliminate_limit::EliminateLimit::new()),
        Arc::new(propagate_empty_relation::PropagateEmptyRelation::new()),
        Arc::new(single_distinct_to_groupby::SingleDistinctToGroupBy::new()),
        Arc::new(optimize_projections::OptimizeProjections::new()),
        Arc::new(ShareExpressions),
    ]
}

/// A session that runs the plans of [`crate::bind`]. They have all their casts, so it coerces no types.
pub fn session(mut config: SessionConfig) -> SessionStateBuilder {
    let options = config.options_mut();
    options.execution.time_zone = Some(brackish_schemas::UTC.into());
    // A plan's columns may be null where the operators know that they are not, as after a constant is worked out.
    options.execution.skip_physical_aggregate_schema_check = true;
    options.sql_parser.map_string_types_to_utf8view = false;
    options.optimizer.max_passes = 1;
    // Each of these loses rows above or below a window.
    options.optimizer.enable_topk_aggregation = false;
    options.optimizer.enable_window_limits = false;
    options.optimizer.enable_distinct_aggregation_soft_limit = false;
    // Our tables take no filters while they run.
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;

    let mut physical = PhysicalOptimizer::new().rules;
    // It answers from statistics, and at times takes those of another operator.
    physical.retain(|rule| rule.name() != "aggregate_statistics");
    let before_sorts = physical.iter().position(|rule| rule.name() == "EnsureRequirements").unwrap_or(0);
    physical.insert(before_sorts, Arc::new(fence::InsertFences));
    SessionStateBuilder::new_with_default_features()
        .with_config(config)
        .with_analyzer_rules(Vec::new())
        .with_optimizer_rules(sound_rules())
        .with_physical_optimizer_rules(physical)
        .with_query_planner(Arc::new(Guarding))
}

/// DataFusion's rule, kept from moving a condition below an aggregate with no keys, which gives a row whatever it
/// reads.
#[derive(Debug)]
struct PushFilters;

impl OptimizerRule for PushFilters {
    fn name(&self) -> &str {
        "push_down_filter"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let mut below = &plan;
        while let LogicalPlan::Filter(filter) = below {
            below = &filter.input;
        }
        match below {
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => Ok(Transformed::no(plan)),
            _ => PushDownFilter::new().rewrite(plan, config),
        }
    }
}

/// DataFusion's rule, kept from plans with one window on another. It takes two calls for the same if one's keys begin
/// with the other's.
#[derive(Debug)]
struct ShareExpressions;

impl OptimizerRule for ShareExpressions {
    fn name(&self) -> &str {
        "common_sub_expression_eliminate"
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let is_window = |plan: &LogicalPlan| matches!(plan, LogicalPlan::Window(_));
        match plan.exists(|node| Ok(is_window(node) && node.inputs().into_iter().any(is_window)))? {
            true => Ok(Transformed::no(plan)),
            false => common_subexpr_eliminate::CommonSubexprEliminate::new().rewrite(plan, config),
        }
    }
}

/// Guards each condition once the optimiser has moved its parts to where they will run.
#[derive(Debug)]
struct Guarding;

#[async_trait]
impl QueryPlanner for Guarding {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let guard = |plan: LogicalPlan| {
            Ok(match plan {
                LogicalPlan::Filter(filter) => {
                    Transformed::yes(LogicalPlan::Filter(Filter::try_new(guarded(filter.predicate), filter.input)?))
                }
                LogicalPlan::Join(join) => {
                    Transformed::yes(LogicalPlan::Join(Join { filter: join.filter.map(guarded), ..join }))
                }
                other => Transformed::no(other),
            })
        };
        let plan = plan.clone().transform_up(guard).data()?.transform_down(limit_before_projecting).data()?;
        DefaultPhysicalPlanner::default().create_physical_plan(&plan, session).await
    }
}

/// DataFusion drops a sort whose keys are projected away before they reach an `OFFSET`.
fn limit_before_projecting(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if let LogicalPlan::Limit(limit) = &plan
        && let LogicalPlan::Projection(projection) = limit.input.as_ref()
    {
        let limited = Arc::new(LogicalPlan::Limit(Limit { input: Arc::clone(&projection.input), ..limit.clone() }));
        let projected =
            Projection::try_new_with_schema(projection.expr.clone(), limited, Arc::clone(&projection.schema))?;
        return Ok(Transformed::yes(LogicalPlan::Projection(projected)));
    }
    Ok(Transformed::no(plan))
}
