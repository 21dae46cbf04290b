//! Working out the parts of a query that read tables which have no rows here.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, JoinOperator, ObjectName, Query, Select, SelectItem, SetExpr, SetOperator, TableFactor, Value,
    VisitMut, visit_expressions, visit_expressions_mut,
};

use super::parts;
use super::rewrite::{name_of, null};

const IN_PG_CATALOG: &str = "attrdef auth_members authid cast collation constraint conversion depend description enum \
    event_trigger extension foreign_data_wrapper foreign_server foreign_table index indexes inherits language locks \
    matviews opclass operator partitioned_table policies policy proc publication publication_namespace publication_rel \
    range rewrite roles sequence sequences settings shdescription stat_activity stat_user_tables statistic_ext stats \
    subscription tablespace trigger user";
const IN_INFORMATION_SCHEMA: &str = "check_constraints constraint_column_usage key_column_usage \
    referential_constraints routines sequences table_constraints triggers";
const AGGREGATES: [&str; 8] = ["count", "min", "max", "sum", "array_agg", "string_agg", "bool_and", "bool_or"];

pub fn is_absent(name: &ObjectName) -> bool {
    let has = |list: &str, name: &str| list.split_whitespace().any(|listed| listed == name);
    let is_own = |table: &str| table.strip_prefix("pg_").is_some_and(|rest| has(IN_PG_CATALOG, rest));
    match parts(name).as_slice() {
        [.., schema, table] if schema == "information_schema" => has(IN_INFORMATION_SCHEMA, table),
        [.., schema, table] => schema == "pg_catalog" && is_own(table),
        [table] => is_own(table),
        [] => false,
    }
}

/// Whether [`prune`] has found it to have no rows.
pub fn is_empty(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(select) => {
            select.from.is_empty() && select.selection == Some(Expr::value(Value::Boolean(false)))
        }
        SetExpr::Query(query) => is_empty(&query.body),
        _ => false,
    }
}

/// The name by which its columns are read, if it has no rows.
fn without_rows(table: &TableFactor) -> Option<String> {
    let (alias, own) = match table {
        TableFactor::Table { name, alias, .. } if is_absent(name) => (alias, parts(name).pop()),
        TableFactor::Derived { subquery, alias, .. } if is_empty(&subquery.body) => (alias, None),
        _ => return None,
    };
    Some(alias.as_ref().map(|alias| alias.name.value.to_ascii_lowercase()).or(own).unwrap_or_default())
}

/// Its subqueries must have been pruned already.
pub fn prune(query: &mut Query) {
    let mut dropped = Vec::new();
    prune_body(&mut query.body, &mut dropped);
    nullify(&mut query.order_by, &dropped);
    if is_empty(&query.body) {
        query.order_by = None;
        query.with = None;
    }
}

fn prune_body(body: &mut SetExpr, dropped: &mut Vec<String>) {
    match body {
        SetExpr::Select(select) => *dropped = prune_select(select),
        SetExpr::SetOperation { op, left, right, .. } => {
            prune_body(left, &mut Vec::new());
            prune_body(right, &mut Vec::new());
            if is_empty(left) && (is_empty(right) || *op != SetOperator::Union) {
                *body = SetExpr::clone(left);
            }
        }
        _ => {}
    }
}

/// Returns the tables of the left joins that it has dropped.
fn prune_select(select: &mut Select) -> Vec<String> {
    let mut dropped = Vec::new();
    let mut has_rows = true;
    for from in &mut select.from {
        has_rows &= without_rows(&from.relation).is_none();
        from.joins.retain(|join| {
            let Some(name) = without_rows(&join.relation) else { return true };
            has_rows &= matches!(join.join_operator, JoinOperator::Left(_) | JoinOperator::LeftOuter(_));
            dropped.push(name);
            false
        });
    }
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) = item
            && (!has_rows || is_column_of(expr, &dropped))
        {
            *item = SelectItem::ExprWithAlias { alias: name_of(expr), expr: null() };
        }
    }
    if has_rows {
        nullify(select, &dropped);
    } else {
        empty(select);
    }
    dropped
}

fn empty(select: &mut Select) {
    let is_aggregate = |expr: &Expr| match expr {
        Expr::Function(call) if call.over.is_none() && AGGREGATES.contains(&name_of(expr).value.as_str()) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    let whole = GroupByExpr::Expressions(Vec::new(), Vec::new());
    let has_a_row = select.group_by == whole && visit_expressions(&select.projection, is_aggregate).is_break();
    select.projection.retain(|item| matches!(item, SelectItem::ExprWithAlias { .. }));
    for item in &mut select.projection {
        if let SelectItem::ExprWithAlias { expr, .. } = item {
            let is_count = matches!(expr, Expr::Function(_)) && name_of(expr).value == "count";
            *expr = if is_count { Expr::value(Value::Number("0".into(), false)) } else { null() };
        }
    }
    if select.projection.is_empty() {
        select.projection.push(SelectItem::UnnamedExpr(null()));
    }
    select.from = Vec::new();
    select.group_by = whole;
    select.having = None;
    select.distinct = None;
    select.selection = Some(Expr::value(Value::Boolean(has_a_row)));
}

fn is_column_of(expr: &Expr, tables: &[String]) -> bool {
    matches!(expr, Expr::CompoundIdentifier(names)
        if matches!(names.as_slice(), [.., table, _] if tables.contains(&table.value.to_ascii_lowercase())))
}

fn nullify(part: &mut impl VisitMut, tables: &[String]) {
    let _ = visit_expressions_mut(part, |expr| {
        if is_column_of(expr, tables) {
            *expr = null();
        }
        ControlFlow::<()>::Continue(())
    });
}
