//! The SQL of a definition as a plan, under the rules that a query is free of.

use std::sync::Arc;

use brackish_dialect::{Bound, Parameters, Type, bind_condition, carry, evaluate_limits};
use brackish_error::err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use datafusion::sql::sqlparser::ast;

use super::window_ties::settle_window_ties;
use crate::StreamPlan;
use crate::model::{Predict, called_models};
use crate::pipeline::Expression;

/// How many operators a view may have with all that it builds on put in place.
const MAX_PLAN_NODES: usize = 5_000;

/// A definition whose rows are `kept` cannot read the clock.
pub async fn bind(session: &SessionState, query: &ast::Query, kept: bool) -> Result<Bound> {
    let statement = ast::Statement::Query(Box::new(query.clone()));
    let bound = brackish_dialect::bind(session, statement, &Parameters::Forbidden).await?;
    if let Some(name) = &bound.repeated_name {
        return plan_err!("two columns are called `{name}`; give one another name with AS");
    }
    check_plan(&bound.plan, if kept { Volatility::Immutable } else { Volatility::Stable })?;
    Ok(Bound { plan: settle_window_ties(evaluate_limits(bound.plan)?)?, ..bound })
}

/// For a sink or a model, whose columns others know by their names.
pub async fn bind_named(session: &SessionState, query: &ast::Query, noun: &str) -> Result<LogicalPlan> {
    let Bound { plan, unnamed, .. } = bind(session, query, true).await?;
    match unnamed {
        Some(number) => {
            let name = plan.schema().field(number - 1).name();
            plan_err!("the {noun} `{name}`, in place {number}, needs a name; give it one with AS")
        }
        None => Ok(plan),
    }
}

/// The plan as it runs. One whose rows are `kept` cannot call a model.
pub fn analyse(session: &SessionState, plan: LogicalPlan, kept: bool) -> Result<LogicalPlan> {
    if kept && let Some(model) = called_models(&plan)?.first() {
        return plan_err!(
            "the weights of `{}` change with every event, so only a query or a plain view can call it",
            model.name
        );
    }
    session.analyzer().execute_and_check(plan, session.config_options(), |_, _| {})
}

/// One that a stream's option gives.
pub fn event_condition(condition: &ast::Expr, stream: &StreamPlan, session: &SessionState) -> Result<Expression> {
    let columns = stream.definition.columns.iter().map(|column| (column.name.clone(), Type::declared(&column.kind)));
    let condition = bind_condition(session, condition, &columns.collect::<Vec<_>>())?;
    check_expression(&condition, Volatility::Immutable)?;
    brackish_dialect::physical_expr(
        &condition,
        &DFSchema::try_from(Arc::clone(&stream.schema))?,
        session.execution_props(),
    )
}

/// What is kept must give the same rows whenever it is computed, in a bounded time.
pub fn check_repeatable(plan: &LogicalPlan) -> Result<()> {
    check_plan(plan, Volatility::Immutable)
}

fn check_plan(plan: &LogicalPlan, allowed: Volatility) -> Result<()> {
    let mut nodes = 0;
    let check = |plan: &LogicalPlan| {
        nodes += 1;
        if nodes > MAX_PLAN_NODES {
            return Err(carry(err!(
                StatementLimit,
                "with the views that it reads, this has more than the limit of {MAX_PLAN_NODES} steps"
            )));
        }
        plan.apply_expressions(|expr| check_expression(expr, allowed))
    };
    plan.apply(check).map(drop)
}

fn check_expression(expr: &Expr, allowed: Volatility) -> Result<TreeNodeRecursion> {
    expr.apply(|expr| match expr {
        Expr::ScalarFunction(call) if Predict::model_of(call).is_some() => Ok(TreeNodeRecursion::Continue),
        Expr::ScalarFunction(call) if call.func.signature().volatility > allowed => {
            let place = match call.func.signature().volatility {
                Volatility::Stable => {
                    ", in an alert, or in a plain view that no materialized view, model or sink reads"
                }
                _ => "",
            };
            plan_err!(
                "`{}` gives another value each time, so the layers could not agree; use it in the query instead{place}",
                call.name()
            )
        }
        _ => Ok(TreeNodeRecursion::Continue),
    })
}
