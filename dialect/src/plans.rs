//! Building DataFusion's plans from columns that each have a name of their own.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{
    Column, DFSchema, JoinConstraint, JoinType, NullEquality, NullHandling, Result, ScalarValue, UnnestOptions,
};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Aggregate, EmptyRelation, Expr, ExprSchemable, Filter, Join, LogicalPlan, Projection, Sort, SortExpr, Union,
    Unnest, Window, cast, lit,
};

use crate::typed::{Typed, column_named};
use crate::types::Type;

/// Hands out names. DataFusion tells columns and expressions apart by name, and takes two with one name for the same.
#[derive(Default)]
pub struct Names(Cell<usize>);

impl Names {
    pub fn fresh(&self, hint: &str) -> String {
        format!("{}#{}", hint.split('#').next().unwrap_or(hint), self.0.replace(self.0.get() + 1))
    }
}

pub fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema: Arc::new(DFSchema::empty()) })
}

pub fn names_of(plan: &LogicalPlan) -> impl Iterator<Item = &str> {
    plan.schema().fields().iter().map(|field| field.name().as_str())
}

pub fn name_of(column: &Expr) -> String {
    column.schema_name().to_string()
}

pub fn has(plan: &LogicalPlan, name: &str) -> bool {
    names_of(plan).any(|own| own == name)
}

pub fn columns_of(plan: &LogicalPlan) -> impl Iterator<Item = Expr> {
    plan.schema().iter().map(Expr::from)
}

/// An expression on the plan's rows, with the nearest type to Arrow's.
pub fn typed(expr: Expr, plan: &LogicalPlan) -> Result<Typed> {
    let kind = Type::of(&expr.get_type(plan.schema())?);
    Ok(Typed::new(expr, kind))
}

/// A null of the type that the expression has on the plan's rows.
pub fn null_like(expr: &Expr, plan: &LogicalPlan) -> Result<Expr> {
    Ok(lit(ScalarValue::try_from(expr.get_type(plan.schema())?)?))
}

/// With a column for each of some window functions, which share their partitioning and their order.
pub fn window(input: LogicalPlan, calls: Vec<Expr>) -> Result<LogicalPlan> {
    Window::try_new(calls, Arc::new(input)).map(LogicalPlan::Window)
}

pub fn project(input: LogicalPlan, columns: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    brackish_budget::check();
    Projection::try_new(columns.into_iter().collect(), Arc::new(input)).map(LogicalPlan::Projection)
}

/// With more columns after its own.
pub fn extend(input: LogicalPlan, more: Vec<Expr>) -> Result<LogicalPlan> {
    let columns: Vec<Expr> = columns_of(&input).collect();
    if more.is_empty() { Ok(input) } else { project(input, columns.into_iter().chain(more)) }
}

pub fn filter(input: LogicalPlan, conditions: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => Filter::try_new(condition, Arc::new(input)).map(LogicalPlan::Filter),
        None => Ok(input),
    }
}

pub fn sort(input: LogicalPlan, keys: Vec<SortExpr>) -> LogicalPlan {
    if keys.is_empty() { input } else { LogicalPlan::Sort(Sort { expr: keys, input: Arc::new(input), fetch: None }) }
}

pub fn join(left: LogicalPlan, right: LogicalPlan, kind: JoinType, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    brackish_budget::check();
    let condition = conjunction(conditions).or((kind != JoinType::Inner).then(|| lit(true)));
    let nulls = NullEquality::NullEqualsNothing;
    Join::try_new(Arc::new(left), Arc::new(right), Vec::new(), condition, kind, JoinConstraint::On, nulls, false)
        .map(LogicalPlan::Join)
}

/// The inputs have the same types, and the result has the first one's names.
pub fn union(mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if inputs.len() == 1 {
        return Ok(inputs.remove(0));
    }
    Union::try_new(inputs.into_iter().map(Arc::new).collect()).map(LogicalPlan::Union)
}

pub fn aggregate(input: LogicalPlan, keys: Vec<Expr>, calls: Vec<Expr>) -> Result<LogicalPlan> {
    let input = if keys.len() > 1 { forget_keys(input)? } else { input };
    Aggregate::try_new(Arc::new(input), keys, calls).map(LogicalPlan::Aggregate)
}

/// Puts the items of the named lists, side by side, in their place.
pub fn unnest(input: LogicalPlan, lists: Vec<Column>, nulls: NullHandling) -> Result<LogicalPlan> {
    let options = UnnestOptions { null_handling: nulls, ..UnnestOptions::default() };
    Unnest::try_new(Arc::new(forget_keys(input)?), lists, options).map(LogicalPlan::Unnest)
}

/// Hides which columns tell the rows apart, behind casts that change nothing. DataFusion would go on believing it above
/// an `unnest`, or an aggregate with further keys, and drop columns from a `GROUP BY` on the strength of that.
fn forget_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    let keys: HashSet<usize> =
        plan.schema().functional_dependencies().iter().flat_map(|known| known.source_indices.clone()).collect();
    if keys.is_empty() {
        return Ok(plan);
    }
    let columns = plan.schema().fields().iter().enumerate().map(|(index, field)| match column_named(field.name()) {
        key if keys.contains(&index) => cast(key, field.data_type().clone()).alias(field.name()),
        other => other,
    });
    project(plan.clone(), columns)
}

/// The names of the columns that an expression reads, leaving aside those of outer queries.
pub fn read_by(expr: &Expr) -> impl Iterator<Item = &str> {
    expr.column_refs().into_iter().map(|column| column.name.as_str())
}

/// What a projection's columns stand for.
pub fn meanings(projection: &Projection) -> HashMap<String, Expr> {
    let names = projection.schema.fields().iter().map(|field| field.name().clone());
    names.zip(projection.expr.iter().map(|expr| expr.clone().unalias())).collect()
}

pub fn substitute(expr: Expr, meanings: &HashMap<String, Expr>) -> Result<Expr> {
    let replace = |expr: Expr| match &expr {
        Expr::Column(column) if let Some(meaning) = meanings.get(&column.name) => Ok(Transformed::yes(meaning.clone())),
        _ => Ok(Transformed::no(expr)),
    };
    expr.transform_up(replace).data()
}

/// Replaces the columns of outer queries for which `instead` has something.
pub fn replace_outer(expr: Expr, instead: &impl Fn(&str) -> Option<Expr>) -> Result<Expr> {
    let replace = |expr: Expr| match &expr {
        Expr::OuterReferenceColumn(_, column) if let Some(new) = instead(&column.name) => Ok(Transformed::yes(new)),
        _ => Ok(Transformed::no(expr)),
    };
    expr.transform_up(replace).data()
}

pub fn outer_names_in(expr: &Expr, found: &mut Vec<String>) {
    // The visitor cannot fail.
    _ = expr.apply(|expr| {
        if let Expr::OuterReferenceColumn(_, column) = expr
            && !found.contains(&column.name)
        {
            found.push(column.name.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    });
}

/// The columns of outer queries that a plan reads.
pub fn outer_names(plan: &LogicalPlan) -> Vec<String> {
    let mut found = Vec::new();
    _ = plan.apply(|node| {
        node.apply_expressions(|expr| {
            outer_names_in(expr, &mut found);
            Ok(TreeNodeRecursion::Continue)
        })
    });
    found
}
