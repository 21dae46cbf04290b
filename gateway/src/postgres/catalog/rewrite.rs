//! PostgreSQL's ways of writing things, in SQL that DataFusion plans.

use std::ops::ControlFlow;

use brackish_compute::engine::{CATALOG, SCHEMA};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName,
    Query, SelectItem, SetExpr, Value, VisitMut, VisitorMut, visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::absent::{is_empty, prune};
use super::parts;
use crate::postgres::settings::VERSION;

/// DataFusion wants the columns of a result to have different names. This comes before what tells them apart.
const APART: char = '\0';

/// How the names of functions end that have no answer here.
const UNKNOWN: [&str; 5] = ["_description", "_size", "_size_pretty", "_is_visible", "_advisory_unlock_all"];

pub fn rewrite(query: &mut Query, session: &SessionState, user: &str) {
    let _ = query.visit(&mut Rewriter { session, user });
}

pub fn shown(name: &str) -> &str {
    name.split(APART).next().unwrap_or(name)
}

fn numbered(name: &Ident, at: usize) -> Ident {
    let plain = if name.quote_style.is_some() { name.value.clone() } else { name.value.to_ascii_lowercase() };
    Ident::with_quote('"', format!("{}{APART}{at}", shown(&plain)))
}

pub fn null() -> Expr {
    Expr::value(Value::Null)
}

fn text(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

/// What PostgreSQL calls a column that has no alias.
pub fn name_of(expr: &Expr) -> Ident {
    match expr {
        Expr::Identifier(name) => name.clone(),
        Expr::CompoundIdentifier(names) if let Some(name) = names.last() => name.clone(),
        Expr::Function(call) if let Some(name) = parts(&call.name).pop() => Ident::new(name),
        Expr::Cast { expr, .. } | Expr::Nested(expr) => name_of(expr),
        _ => Ident::with_quote('"', "?column?"),
    }
}

/// The template, with the operands in the place of `$1` and so on.
fn fill(template: &str, operands: &[&Expr]) -> Option<Expr> {
    // A template may repeat an operand, which doubles a nested one at each level.
    brackish_budget::check();
    let mut filled = Parser::new(&PostgreSqlDialect {}).try_with_sql(template).ok()?.parse_expr().ok()?;
    let _ = visit_expressions_mut(&mut filled, |expr| {
        if let Expr::Value(value) = expr
            && let Value::Placeholder(name) = &value.value
            && let Ok(number) = name[1..].parse::<usize>()
        {
            *expr = operands[number - 1].clone();
        }
        ControlFlow::<()>::Continue(())
    });
    Some(filled)
}

struct Rewriter<'a> {
    session: &'a SessionState,
    user: &'a str,
}

impl VisitorMut for Rewriter<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        name_columns(&mut query.body);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        prune(query);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Some(plainer) = self.plainer(expr) {
            *expr = plainer;
        }
        ControlFlow::Continue(())
    }
}

fn name_columns(body: &mut SetExpr) {
    match body {
        SetExpr::SetOperation { left, right, .. } => [left, right].into_iter().for_each(|side| name_columns(side)),
        SetExpr::Select(select) => {
            let mut taken = Vec::new();
            for (at, item) in select.projection.iter_mut().enumerate() {
                let (expr, name, needs_alias) = match item {
                    SelectItem::UnnamedExpr(expr @ (Expr::Identifier(_) | Expr::CompoundIdentifier(_))) => {
                        (expr.clone(), name_of(expr), false)
                    }
                    SelectItem::UnnamedExpr(expr) => (expr.clone(), name_of(expr), true),
                    SelectItem::ExprWithAlias { expr, alias } => (expr.clone(), alias.clone(), true),
                    _ => continue,
                };
                let is_taken = taken.contains(&name.value);
                taken.push(name.value.clone());
                if is_taken || needs_alias {
                    *item =
                        SelectItem::ExprWithAlias { expr, alias: if is_taken { numbered(&name, at) } else { name } };
                }
            }
        }
        _ => {}
    }
}

impl Rewriter<'_> {
    fn plainer(&self, expr: &mut Expr) -> Option<Expr> {
        let truth = |value: bool| Some(Expr::value(Value::Boolean(value)));
        match expr {
            Expr::Subquery(query) if is_empty(&query.body) => Some(null()),
            Expr::Exists { subquery, negated } | Expr::InSubquery { subquery, negated, .. }
                if is_empty(&subquery.body) =>
            {
                truth(*negated)
            }
            // Grafana unpacks the search path with arrays and a series.
            Expr::InSubquery { expr, subquery, negated } if subquery.to_string().contains("'search_path'") => {
                Some(Expr::InList { expr: expr.clone(), list: vec![text(SCHEMA)], negated: *negated })
            }
            Expr::Case { conditions, else_result, .. } => {
                let mut results = conditions.iter().map(|branch| &branch.result).chain(else_result.as_deref());
                results.all(|result| *result == null()).then(null)
            }
            Expr::Collate { expr, .. } => Some(Expr::clone(expr)),
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } if let Expr::Array(list) = &**right => {
                Some(Expr::InList { expr: left.clone(), list: list.elem.clone(), negated: false })
            }
            Expr::BinaryOp { left, op: BinaryOperator::PGCustomBinaryOperator(name), right } => {
                fill(&format!("$1 {} $2", name.last().filter(|name| !name.contains('$'))?), &[left, right])
            }
            Expr::Like { pattern, escape_char, .. } => {
                let escape = Expr::value(escape_char.take()?);
                **pattern = fill(r"replace($1, $2, '\')", &[pattern, &escape])?;
                None
            }
            Expr::Cast { expr, data_type, .. } => cast(expr, data_type),
            Expr::Identifier(name) if name.quote_style.is_none() => {
                self.about_session(&name.value.to_ascii_lowercase())
            }
            Expr::Function(call) => self.call(call),
            _ => None,
        }
    }

    fn about_session(&self, name: &str) -> Option<Expr> {
        match name {
            "current_schema" => Some(text(SCHEMA)),
            "current_database" | "current_catalog" => Some(text(CATALOG)),
            "current_user" | "session_user" | "current_role" | "user" => Some(text(self.user)),
            _ => None,
        }
    }

    fn call(&self, call: &mut Function) -> Option<Expr> {
        let name = parts(&call.name).pop()?;
        call.name = ObjectName::from(vec![Ident::new(&name)]);
        let first = match &call.args {
            FunctionArguments::List(list)
                if let [FunctionArg::Unnamed(FunctionArgExpr::Expr(first)), ..] = &list.args[..] =>
            {
                first
            }
            _ => &null(),
        };
        match name.as_str() {
            "version" => Some(text(&format!("PostgreSQL {VERSION}"))),
            "current_schemas" => fill("make_array('pg_catalog', $1)", &[&text(SCHEMA)]),
            "parse_ident" => fill(r#"string_to_array(replace($1, '"', ''), '.')"#, &[first]),
            // The catalog's only arrays are privileges and options, and there are none.
            "array" | "array_to_string" | "unnest" => Some(null()),
            _ if self.session.scalar_functions().contains_key(&name) => None,
            // Sizes, comments, defaults and the like are not known.
            _ if name.starts_with("pg_get_") || UNKNOWN.iter().any(|ending| name.ends_with(ending)) => Some(null()),
            _ => self.about_session(&name),
        }
    }
}

/// A cast to `regclass` or `regtype` turns a name into a number, and a number into a name.
fn cast(operand: &Expr, kind: &DataType) -> Option<Expr> {
    let name = match kind {
        DataType::Regclass => "regclass".into(),
        DataType::Custom(name, _) => parts(name).pop()?,
        _ => return None,
    };
    let template = match (name.as_str(), matches!(operand, Expr::Value(_))) {
        ("regclass", true) => "to_regclass($1)",
        ("regclass", false) => "pg_relation_name($1)",
        ("regtype", true) => "to_regtype($1)",
        ("regtype", false) => "format_type($1)",
        ("oid" | "int2" | "int4" | "int8", _) => "CAST($1 AS BIGINT)",
        _ => "CAST($1 AS TEXT)",
    };
    fill(template, &[operand])
}
