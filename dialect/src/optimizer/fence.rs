//! An operator that hands rows on, and nothing of what DataFusion believes about their order.
//!
//! It drops a sort, or groups as if the rows were sorted, where it takes a column for constant or ordered. It does so
//! wrongly above outer joins, limits, windows and some filters.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::{CardinalityEffect, replace_children_if_necessary};
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PhysicalExpr, PlanProperties,
};

#[derive(Debug)]
pub struct InsertFences;

impl PhysicalOptimizerRule for InsertFences {
    fn name(&self) -> &str {
        "InsertFences"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let insert = |plan: Arc<dyn ExecutionPlan>| {
            let is_grouping =
                |node: &AggregateExec| *node.mode() == AggregateMode::Partial && !node.group_expr().is_empty();
            let uses_order = plan.is::<SortExec>()
                || plan.is::<WindowAggExec>()
                || plan.is::<BoundedWindowAggExec>()
                || plan.downcast_ref::<AggregateExec>().is_some_and(is_grouping);
            if uses_order {
                let fenced = Fence::over(Arc::clone(plan.children()[0]), true);
                return replace_children_if_necessary(plan, vec![fenced]).map(Transformed::yes);
            }
            // When such a join spills, it loses or repeats the rows that have no match.
            let is_fragile =
                plan.downcast_ref::<NestedLoopJoinExec>().is_some_and(|join| *join.join_type() != JoinType::Inner);
            Ok(if is_fragile { Transformed::yes(Fence::over(plan, false)) } else { Transformed::no(plan) })
        };
        plan.transform_up(insert).data()
    }
}

#[derive(Debug)]
struct Fence {
    input: Arc<dyn ExecutionPlan>,
    /// Without it, what runs below fails where it would use the disk.
    may_spill: bool,
    properties: Arc<PlanProperties>,
}

impl Fence {
    fn over(input: Arc<dyn ExecutionPlan>, may_spill: bool) -> Arc<dyn ExecutionPlan> {
        let partitioning = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
        let unknown = EquivalenceProperties::new(input.schema());
        let properties =
            Arc::new(PlanProperties::new(unknown, partitioning, input.pipeline_behavior(), input.boundedness()));
        Arc::new(Self { input, may_spill, properties })
    }
}

impl DisplayAs for Fence {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Fence")
    }
}

impl ExecutionPlan for Fence {
    fn name(&self) -> &str {
        "Fence"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        brackish_budget::check();
        Ok(Self::over(children.swap_remove(0), self.may_spill))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(Arc::clone(&inputs[0]))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        if self.may_spill {
            return self.input.execute(partition, context);
        }
        let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::clone(context.memory_pool()))
            .with_disk_manager_builder(no_disk);
        let context = TaskContext::default()
            .with_session_config(context.session_config().clone())
            .with_runtime(runtime.build_arc()?);
        self.input.execute(partition, Arc::new(context))
    }
}
