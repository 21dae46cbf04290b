//! A check of the budget before each step of the optimisers.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizerContext;
use datafusion::physical_plan::ExecutionPlan;

/// These rules put the expressions of projections in the place of a condition's columns, so each could double it.
const INLINING: [&str; 2] = ["push_down_filter", "eliminate_outer_join"];
/// They leave a condition alone that would grow by more than this.
const MAX_INLINED_BYTES: usize = 1 << 20;

pub fn check_each(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    for rule in &mut builder.optimizer().get_or_insert_default().rules {
        *rule = Arc::new(Logical(Arc::clone(rule)));
    }
    let physical = &mut builder.physical_optimizers().get_or_insert_default().rules;
    // These inline conditions through a whole plan in one step, only to offer them to tables, and ours take none then.
    physical.retain(|rule| !rule.name().starts_with("FilterPushdown"));
    for rule in physical {
        *rule = Arc::new(Physical(Arc::clone(rule)));
    }
    builder
}

#[derive(Debug)]
struct Logical(Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for Logical {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        brackish_budget::check();
        if INLINING.contains(&self.name()) && grows_when_inlined(&plan)? {
            return Ok(Transformed::no(plan));
        }
        self.0.rewrite(plan, config)
    }
}

/// Whether the conditions at the top of a plan pass the limit on their way through the projections below them.
fn grows_when_inlined(mut plan: &LogicalPlan) -> Result<bool> {
    let mut uses = HashMap::new();
    while let LogicalPlan::Filter(filter) = plan {
        note_uses(&filter.predicate, 1, &mut uses)?;
        plan = &filter.input;
    }
    let mut added = 0;
    while let LogicalPlan::Projection(projection) = plan
        && !uses.is_empty()
    {
        for (column, times) in std::mem::take(&mut uses) {
            if let Some(index) = projection.schema.maybe_index_of_column(column) {
                added += times * note_uses(&projection.expr[index], times, &mut uses)?;
            }
        }
        if added > MAX_INLINED_BYTES {
            return Ok(true);
        }
        plan = &projection.input;
    }
    Ok(false)
}

/// Counts the columns in so many copies of an expression. Returns how many bytes one copy takes beyond a column's.
fn note_uses<'a>(expr: &'a Expr, times: usize, uses: &mut HashMap<&'a Column, usize>) -> Result<usize> {
    let mut bytes = 0;
    expr.apply(|part| {
        match part {
            Expr::Alias(_) => return Ok(TreeNodeRecursion::Continue),
            Expr::Column(column) => *uses.entry(column).or_default() += times,
            Expr::Literal(value, _) => bytes += value.size(),
            _ => {}
        }
        bytes += size_of::<Expr>();
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(bytes - size_of::<Expr>())
}

#[derive(Debug)]
struct Physical(Arc<dyn PhysicalOptimizerRule + Send + Sync>);

impl PhysicalOptimizerRule for Physical {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        brackish_budget::check();
        self.0.optimize(plan, config)
    }

    fn optimize_with_context(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        context: &dyn PhysicalOptimizerContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        brackish_budget::check();
        self.0.optimize_with_context(plan, context)
    }
}
