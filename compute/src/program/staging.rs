//! Taking the stages out of a view's finish.
//!
//! From the folds upwards, each join, aggregate, window and sort with a limit becomes a stage, as long as it can. A join
//! or a window with no key stays in the finish, with all that is above it: a step would cost all its rows anyway.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Filter, LogicalPlan, Sort};

use super::split::nullable;
use crate::Stage;
use crate::pipeline::Pipeline;
use crate::reading::{Leaf, Source, named_as, sources};
use crate::stage::{Compiled, Ranking};

/// A sort with a higher limit stays in the finish.
const MAX_SORT_LIMIT: usize = 10_000;

/// Takes a finish that is optimised, since only then do its joins have their keys. Returns what is left of it, and the
/// new stages, each after its inputs.
pub fn stage(
    view: &str,
    fingerprint: &str,
    finish: LogicalPlan,
    session: &SessionState,
) -> Result<(LogicalPlan, Vec<Arc<Stage>>)> {
    let mut staging = Staging { view, fingerprint, session, stages: Vec::new() };
    Ok((nullable(staging.rewrite(finish)?)?, staging.stages))
}

struct Staging<'a> {
    view: &'a str,
    fingerprint: &'a str,
    session: &'a SessionState,
    stages: Vec<Arc<Stage>>,
}

/// Whether it reads anything that moves and can have many rows.
fn can_grow(plan: &LogicalPlan) -> Result<bool> {
    Ok(sources(plan)?.iter().any(|source| match source {
        Source::Groups(fold) => fold.keys() > 0,
        Source::Stage(stage) => !stage.is_small(),
        _ => true,
    }))
}

impl Staging<'_> {
    fn rewrite(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        match plan {
            LogicalPlan::RecursiveQuery(_) => Ok(plan),
            LogicalPlan::Filter(filter) if let Some((ranking, bound)) = Ranking::of_filter(&filter) => {
                let window = self.rewrite_inputs(Arc::unwrap_or_clone(filter.input))?;
                let first = LogicalPlan::Filter(Filter::try_new(bound, Arc::new(window.clone()))?);
                let input = match self.try_stage(&first, Some(ranking))? {
                    Some(staged) => staged,
                    None => self.rewrite_top(window)?,
                };
                Ok(LogicalPlan::Filter(Filter::try_new(filter.predicate, Arc::new(input))?))
            }
            other => {
                let plan = self.rewrite_inputs(other)?;
                self.rewrite_top(plan)
            }
        }
    }

    fn rewrite_inputs(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        plan.map_children(|input| self.rewrite(input).map(Transformed::yes)).data()
    }

    fn rewrite_top(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        match &plan {
            LogicalPlan::Sort(sort @ Sort { fetch: Some(limit @ ..=MAX_SORT_LIMIT), .. }) => {
                let mut sort = sort.clone();
                for ranking in Ranking::of_sort(*limit) {
                    let Some(first) = self.try_stage(&LogicalPlan::Sort(sort.clone()), Some(ranking))? else {
                        return Ok(LogicalPlan::Sort(sort));
                    };
                    sort.input = Arc::new(first);
                }
                Ok(LogicalPlan::Sort(Sort { fetch: None, ..sort }))
            }
            // A join with reference data can mostly treat each row by itself.
            LogicalPlan::Join(_) if Pipeline::operator(&plan, self.session, |_| Ok(Pipeline::Scan(None))).is_ok() => {
                Ok(plan)
            }
            LogicalPlan::Join(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => {
                Ok(self.try_stage(&plan, None)?.unwrap_or(plan))
            }
            _ => Ok(plan),
        }
    }

    /// Reads the output of a new stage in the place of `plan`, under the same names.
    fn try_stage(&mut self, plan: &LogicalPlan, top: Option<Ranking>) -> Result<Option<LogicalPlan>> {
        if !can_grow(plan)? || plan.schema().fields().is_empty() {
            return Ok(None);
        }
        let compiled = match Compiled::of(plan, top, self.session) {
            Err(error) if matches!(error.find_root(), DataFusionError::NotImplemented(_)) => return Ok(None),
            compiled => compiled?,
        };
        let number = self.stages.len();
        let id = format!("{}-stage-{number}", self.fingerprint);
        let stage = Arc::new(Stage::new(id, self.view, nullable(plan.clone())?, compiled)?);
        self.stages.push(Arc::clone(&stage));
        let output = Leaf::plan(&format!("{}#stage{number}", self.view), Source::Stage(stage))?;
        named_as(output, plan.schema()).map(Some)
    }
}
