//! Splitting a materialized view into folds and a finish.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use super::sink::reads_events;
use crate::fold::groups::{Grouping, numbered};
use crate::reading::{Leaf, Source, sources};
use crate::{Fold, explain};

pub enum Split {
    /// The finish, which reads folds and reference data alone, and the folds that are new in it.
    Live(LogicalPlan, Vec<Arc<Fold>>),
    BatchOnly(String),
}

/// Each aggregate that sits on the rows of one stream becomes a fold. Whatever is above them, even a join or a window
/// function, is the finish, which has only groups to work through.
///
/// The plan is split before it is optimised, so that its aggregates are still as the user wrote them.
pub fn split(view: &str, fingerprint: &str, analysed: &LogicalPlan, session: &SessionState) -> Result<Split> {
    let mut splitter = Splitter { view, fingerprint, session, folds: Vec::new(), reason: None };
    let mut finish = analysed.clone().transform_down(|plan| splitter.at_aggregate(plan)).data()?;
    if splitter.reason.is_none() && reads_events(&finish)? {
        finish = finish.transform_down(|plan| splitter.at_rows(plan)).data()?;
    }
    for source in sources(&finish)? {
        match source {
            Source::Groups(_) => {}
            Source::BatchOnly(other) => {
                return Ok(Split::BatchOnly(format!("it reads the batch-only view `{}`", other.name)));
            }
            _ => {
                return Ok(Split::BatchOnly(
                    splitter.reason.unwrap_or_else(|| "it reads events again above an aggregate".into()),
                ));
            }
        }
    }
    // A fold's columns may all be null, which the operators above it must be told.
    let finish = finish.transform_up(|plan| plan.recompute_schema().map(Transformed::yes)).data()?;
    Ok(Split::Live(finish, splitter.folds))
}

struct Splitter<'a> {
    view: &'a str,
    fingerprint: &'a str,
    session: &'a SessionState,
    folds: Vec<Arc<Fold>>,
    /// Why the innermost attempt at a fold failed.
    reason: Option<String>,
}

impl Splitter<'_> {
    fn at_aggregate(&mut self, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        if !reads_events(&plan)? {
            return Ok(Transformed::no(plan));
        }
        let result = numbered(plan.schema().fields().iter().map(|field| field.data_type().clone()));
        let grouping = Grouping::compile(&aggregate.group_expr, &aggregate.aggr_expr, aggregate.input.schema(), result);
        let folded = grouping
            .and_then(|(grouping, columns)| self.fold(&aggregate.input, columns, Some(grouping), plan.schema()));
        self.replace(plan, folded, TreeNodeRecursion::Continue)
    }

    /// A view with no aggregate keeps its rows.
    fn at_rows(&mut self, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let columns = plan.schema().iter().map(Expr::from).collect();
        let folded = self.fold(&Arc::new(plan.clone()), columns, None, plan.schema());
        let may_be_finish = matches!(
            plan,
            LogicalPlan::Sort(_) | LogicalPlan::Limit(_) | LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_)
        );
        self.replace(plan, folded, if may_be_finish { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    }

    fn replace(
        &mut self,
        plan: LogicalPlan,
        folded: Result<LogicalPlan>,
        otherwise: TreeNodeRecursion,
    ) -> Result<Transformed<LogicalPlan>> {
        match folded {
            Ok(folded) => Ok(Transformed::new(folded, true, TreeNodeRecursion::Jump)),
            Err(error) if matches!(error.find_root(), DataFusionError::NotImplemented(_)) => {
                self.reason = Some(explain(&error));
                Ok(Transformed::new(plan, false, otherwise))
            }
            Err(error) => Err(error),
        }
    }

    /// Makes a fold of `columns` over `input`, and returns a plan that reads its result under the names of `schema`.
    fn fold(
        &mut self,
        input: &Arc<LogicalPlan>,
        columns: Vec<Expr>,
        grouping: Option<Grouping>,
        schema: &DFSchema,
    ) -> Result<LogicalPlan> {
        let id = format!("{}-{}", self.fingerprint, self.folds.len());
        let fold = Fold::compile(("view", self.view), id, input, columns, grouping, self.session)?;
        let groups = Leaf::plan(&format!("{}#{}", self.view, self.folds.len()), Source::Groups(Arc::clone(&fold)))?;
        self.folds.push(fold);
        let rename = |(column, (table, field)): (
            _,
            (Option<&datafusion::common::TableReference>, &arrow::datatypes::FieldRef),
        )| { Expr::Column(column).alias_qualified(table.cloned(), field.name()) };
        let columns = groups.schema().columns().into_iter().zip(schema.iter()).map(rename).collect();
        Ok(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(groups))?))
    }
}
