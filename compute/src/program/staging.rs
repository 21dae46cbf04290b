//! Taking the stages out of a view's finish.
//!
//! From the folds upwards, each join, aggregate, window and sort with a limit becomes a stage, as long as it can. A join
//! or a window with no key stays in the finish, with all that is above it: a step would cost all its rows anyway.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, FetchType, Filter, Limit, LogicalPlan, SkipType, Sort};

use super::split::nullable;
use super::spreading::spread;
use crate::Stage;
use crate::fold::groups::has_sets;
use crate::pipeline::Pipeline;
use crate::reading::{Leaf, Source, named_as, source_of, sources};
use crate::stage::{Compiled, Ranking};

/// A sort with a higher limit stays in the finish.
const MAX_SORT_LIMIT: usize = 10_000;

/// Takes a finish that is optimised, since only then do its joins have their keys. Returns what is left of it, and the
/// new stages, each after its inputs.
pub fn stage(
    view: &str,
    layout: &str,
    finish: LogicalPlan,
    session: &SessionState,
) -> Result<(LogicalPlan, Vec<Arc<Stage>>)> {
    let mut staging = Staging { view, layout, session, stages: Vec::new() };
    Ok((nullable(staging.rewrite(finish, None)?)?, staging.stages))
}

struct Staging<'a> {
    view: &'a str,
    layout: &'a str,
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

/// Whether a limit leaves all the rows of a stage that has applied it already.
fn is_applied(limit: &Limit) -> Result<bool> {
    let (SkipType::Literal(0), FetchType::Literal(Some(fetch))) = (limit.get_skip_type()?, limit.get_fetch_type()?)
    else {
        return Ok(false);
    };
    let mut below = limit.input.as_ref();
    while let LogicalPlan::Projection(_) | LogicalPlan::Sort(_) = below {
        below = below.inputs()[0];
    }
    let Some(Source::Stage(stage)) = source_of(below) else { return Ok(false) };
    Ok(stage.top().and_then(Ranking::most_rows).is_some_and(|rows| rows <= fetch as u64))
}

impl Staging<'_> {
    /// `first` comes from a filter above, and says which rows are wanted of the next window below.
    fn rewrite(&mut self, plan: LogicalPlan, first: Option<&(Ranking, Expr)>) -> Result<LogicalPlan> {
        let below = match &plan {
            LogicalPlan::RecursiveQuery(_) => return Ok(plan),
            LogicalPlan::Filter(filter) => Ranking::of_filter(filter),
            LogicalPlan::Projection(_) => first.cloned(),
            _ => None,
        };
        let plan = plan.map_children(|input| self.rewrite(input, below.as_ref()).map(Transformed::yes)).data()?;
        if let (LogicalPlan::Window(_), Some((ranking, bound))) = (&plan, first) {
            let bounded = LogicalPlan::Filter(Filter::try_new(bound.clone(), Arc::new(plan.clone()))?);
            if let Some(staged) = self.try_stage(&bounded, Some(*ranking))? {
                return Ok(staged);
            }
        }
        self.rewrite_top(plan)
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
            LogicalPlan::Limit(limit) if is_applied(limit)? => Ok(LogicalPlan::clone(&limit.input)),
            // A join with reference data can mostly treat each row by itself.
            LogicalPlan::Join(_) if Pipeline::operator(&plan, self.session, |_| Ok(Pipeline::Scan(None))).is_ok() => {
                Ok(plan)
            }
            LogicalPlan::Aggregate(aggregate) if brackish_dialect::would_store_repeats(aggregate) => Ok(plan),
            LogicalPlan::Aggregate(aggregate) if has_sets(aggregate) && self.compile(&plan, None)?.is_some() => {
                spread(aggregate, |part| Ok(self.try_stage(&part, None)?.unwrap_or(part)))
            }
            LogicalPlan::Join(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => {
                Ok(self.try_stage(&plan, None)?.unwrap_or(plan))
            }
            _ => Ok(plan),
        }
    }

    /// `None` if the plan's top operator stays in the finish.
    fn compile(&self, plan: &LogicalPlan, top: Option<Ranking>) -> Result<Option<Compiled>> {
        if !can_grow(plan)? || plan.schema().fields().is_empty() {
            return Ok(None);
        }
        match Compiled::of(plan, top, self.session) {
            Err(error) if matches!(error.find_root(), DataFusionError::NotImplemented(_)) => Ok(None),
            compiled => compiled.map(Some),
        }
    }

    /// Reads the output of a new stage in the place of `plan`, under the same names.
    fn try_stage(&mut self, plan: &LogicalPlan, top: Option<Ranking>) -> Result<Option<LogicalPlan>> {
        let Some(compiled) = self.compile(plan, top)? else { return Ok(None) };
        let number = self.stages.len();
        let id = format!("{}-stage-{number}", self.layout);
        let stage = Arc::new(Stage::new(id, self.view, nullable(plan.clone())?, compiled)?);
        self.stages.push(Arc::clone(&stage));
        let output = Leaf::plan(&format!("{}#stage{number}", self.view), Source::Stage(stage))?;
        named_as(output, plan.schema()).map(Some)
    }
}
