//! How a view is kept, for people: its folds, its stages and the operators of its finish, with their keys.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::fold::labels;
use crate::reading::{Source, source_of};
use crate::{Fold, Stage};

/// A step's inputs follow it, one level deeper. Filters, projections and reference data are left out.
pub struct Step {
    pub depth: usize,
    pub operator: String,
    pub keys: Vec<String>,
    pub fold: Option<Arc<Fold>>,
    /// A step that is no fold and no stage runs in each query.
    pub stage: Option<Arc<Stage>>,
    /// If it takes all of a stream's rows together: what it is, and how to give it a key.
    pub lacks_key: Option<(&'static str, &'static str)>,
}

/// What the number of a plan's rows grows with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Growth {
    Constant,
    Groups,
    Rows,
}

/// Of a finish that is optimised, since only then do its joins have their keys.
pub fn steps_of(view: &str, finish: &LogicalPlan) -> Vec<Step> {
    outline(finish, Some(view), &mut BTreeSet::new()).steps
}

struct Outline {
    steps: Vec<Step>,
    labels: Vec<String>,
    growth: Growth,
}

/// Only the stages of `view` are shown with their inputs, and each only once. Sharing could otherwise multiply them.
fn outline(plan: &LogicalPlan, view: Option<&str>, shown: &mut BTreeSet<String>) -> Outline {
    let mut below = Vec::new();
    let mut inputs = Vec::new();
    let mut growths = Vec::new();
    for input in plan.inputs().into_iter().map(|input| outline(input, view, shown)) {
        below.extend(input.steps);
        inputs.push(input.labels);
        growths.push(input.growth);
    }
    let labels = labels::of_operator(plan, &inputs);
    if let Some(Source::Groups(fold)) = source_of(plan) {
        let (operator, keys, growth) = match &fold.grouping {
            None => ("rows", 0, Growth::Rows),
            Some(grouping) if grouping.is_newest() => ("newest rows", grouping.keys, Growth::Rows),
            Some(grouping) => ("aggregate", grouping.keys, Growth::Groups),
        };
        let step = Step { fold: Some(Arc::clone(&fold)), ..Step::new(operator, fold.labels[..keys].to_vec()) };
        return Outline { steps: vec![step], labels, growth };
    }
    if let Some(Source::Stage(stage)) = source_of(plan) {
        let Some(view) = view else { return Outline { steps: Vec::new(), labels, growth: Growth::Rows } };
        let is_open = stage.view == view && shown.insert(stage.id.clone());
        let Outline { mut steps, growth, .. } = outline(&stage.plan, is_open.then_some(view), shown);
        steps.truncate(if is_open { steps.len() } else { 1 });
        // Operators between a stage and the folds and stages below it, such as a union, only pass changes on.
        while let Some(at) = (1..steps.len()).find(|at| steps[*at].fold.is_none() && steps[*at].stage.is_none()) {
            let Step { depth, .. } = steps.remove(at);
            steps[at..].iter_mut().take_while(|below| below.depth > depth).for_each(|below| below.depth -= 1);
        }
        let own = &mut steps[0];
        if let Some(top) = stage.top() {
            own.operator = format!("first {}{}", top.limit, if top.is_of_parts() { " of each part" } else { "" });
        }
        own.lacks_key = None;
        let growth = if stage.is_small() { Growth::Groups } else { growth };
        own.stage = Some(stage);
        return Outline { steps, labels, growth };
    }
    let growth = growths.iter().copied().max().unwrap_or(Growth::Constant);
    let Some(step) = step(plan, &inputs, &growths).filter(|_| growth > Growth::Constant) else {
        return Outline { steps: below, labels, growth };
    };
    let steps = [step].into_iter().chain(below.into_iter().map(|step| Step { depth: step.depth + 1, ..step }));
    let shrinks = match plan {
        LogicalPlan::Sort(sort) => sort.fetch.is_some(),
        other => matches!(other, LogicalPlan::Aggregate(_) | LogicalPlan::Limit(_)),
    };
    Outline { steps: steps.collect(), labels, growth: if shrinks { Growth::Groups } else { growth } }
}

fn step(plan: &LogicalPlan, inputs: &[Vec<String>], growths: &[Growth]) -> Option<Step> {
    let label = |input: usize, expr: &Expr| labels::of_expr(expr, plan.inputs()[input].schema(), &inputs[input]);
    let all = |exprs: &[Expr]| exprs.iter().map(|expr| label(0, expr)).collect::<Vec<_>>();
    let is_large = growths.contains(&Growth::Rows) && !growths.contains(&Growth::Constant);
    let keyed = |step: Step, advice| Step { lacks_key: (is_large && step.keys.is_empty()).then_some(advice), ..step };
    Some(match plan {
        LogicalPlan::Aggregate(aggregate) => Step::new("aggregate", all(&aggregate.group_expr)),
        LogicalPlan::Window(window) => {
            let Expr::WindowFunction(call) = window.window_expr.first()?.clone().unalias_nested().data else {
                return None;
            };
            let advice = match call.fun.name() {
                "session_start" => ("a session", "name their keys after the gap"),
                _ => ("a window function", "give it a PARTITION BY"),
            };
            keyed(Step::new("window", all(&call.params.partition_by)), advice)
        }
        _ if brackish_dialect::is_hop(plan) => Step::new("hop", Vec::new()),
        LogicalPlan::Join(join) => {
            let keys = join.on.iter().map(|(left, right)| format!("{} = {}", label(0, left), label(1, right)));
            let kind = join.join_type.to_string().replace("Semi", " semi").replace("Anti", " anti").to_lowercase();
            let advice =
                ("a join or a subquery", "compare a column of each side with `=`, and write EXISTS in place of IN");
            keyed(Step::new(&format!("{kind} join"), keys.collect()), advice)
        }
        LogicalPlan::Sort(sort) => {
            let operator = sort.fetch.map_or("sort".to_owned(), |count| format!("first {count}"));
            Step::new(&operator, sort.expr.iter().map(|key| label(0, &key.expr)).collect())
        }
        LogicalPlan::Limit(_) => Step::new("limit", Vec::new()),
        LogicalPlan::Union(_) => Step::new("union", Vec::new()),
        LogicalPlan::RecursiveQuery(_) => Step::new("recursion", Vec::new()),
        _ => return None,
    })
}

impl Step {
    fn new(operator: &str, keys: Vec<String>) -> Self {
        Self { depth: 0, operator: operator.to_owned(), keys, fold: None, stage: None, lacks_key: None }
    }
}
