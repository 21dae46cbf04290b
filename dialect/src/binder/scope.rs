//! Which columns a name can mean.

use std::sync::Arc;

use arrow::datatypes::Field;
use brackish_error::err;
use brackish_schemas::did_you_mean;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, Ident};
use itertools::Itertools;

use super::deferred::Deferred;
use super::gap_fill::GapFill;
use super::{Binder, at, name_of};
use crate::aggregates::OrderKey;
use crate::functions::arrays;
use crate::functions::conditional::{any_of, cases};
use crate::typed::{Typed, column_named};
use crate::{carry, plans};

#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Everywhere,
    /// Only after its table's name, as a key of `USING`.
    Qualified,
    /// A second name for a column, which `*` leaves out.
    Unlisted,
}

#[derive(Clone)]
pub struct Column {
    pub table: Option<String>,
    pub name: String,
    /// In a relation, a column of its plan.
    pub value: Typed,
    pub visibility: Visibility,
    /// It is named after its function, or not at all.
    pub has_default_name: bool,
    /// It is null in the rows that an outer join adds.
    pub is_padded: bool,
}

impl Column {
    pub fn new(name: &str, value: Typed) -> Self {
        Self {
            table: None,
            name: name.to_owned(),
            value,
            visibility: Visibility::Everywhere,
            has_default_name: false,
            is_padded: false,
        }
    }

    pub fn is_listed_for(&self, table: &str) -> bool {
        self.table.as_deref() == Some(table) && self.visibility != Visibility::Unlisted
    }
}

#[derive(Clone)]
pub struct Relation {
    /// It may have more columns than the relation.
    pub plan: LogicalPlan,
    pub columns: Vec<Column>,
    /// The order that its `ORDER BY` asked for. Nothing is sorted until a limit, an aggregate or the result needs it.
    pub order: Vec<OrderKey>,
}

impl Relation {
    pub fn new(plan: LogicalPlan, columns: Vec<Column>) -> Self {
        Self { plan, columns, order: Vec::new() }
    }

    pub fn values(&self) -> Vec<Typed> {
        self.columns.iter().map(|column| column.value.clone()).collect()
    }
}

/// One level of a query.
#[derive(Default)]
pub struct Scope {
    pub columns: Vec<Column>,
    /// The select list, whose names later clauses may use where no column has them.
    pub aliases: Vec<Column>,
    pub windows: Vec<ast::NamedWindowDefinition>,
    pub input_order: Vec<OrderKey>,
    pub deferred: Vec<Deferred>,
    /// The subqueries that have been bound, so that one in `GROUP BY` is the same as in the select list.
    pub subqueries: Vec<(ast::Expr, Typed)>,
    /// It has a `GROUP BY`, or an aggregate among what has been bound so far.
    pub is_grouped: bool,
    /// Once the rows are grouped: each key, and the column that now has it.
    pub keys: Option<Vec<(Expr, Expr)>>,
    /// The clause that is being bound, if it takes no aggregate or window function.
    pub plain_clause: Option<&'static str>,
    pub gap_fill: Option<GapFill>,
    /// Its expression stands alone, so no part of it can become a column.
    pub has_no_plan: bool,
}

impl Scope {
    pub fn new(columns: Vec<Column>) -> Self {
        Self { columns, ..Self::default() }
    }

    pub fn has_input(&self, name: &str) -> bool {
        self.columns.iter().any(|column| matches!(&column.value.expr, Expr::Column(own) if own.name == name))
    }

    /// Whether the plan of this level has the column, or will have.
    pub fn owns(&self, name: &str) -> bool {
        self.has_input(name) || self.deferred.iter().any(|deferred| deferred.names.iter().any(|own| own == name))
    }

    fn find(&self, table: Option<&str>, name: &str) -> Result<Option<&Column>> {
        let is_visible = |column: &&Column| match table {
            Some(table) => column.table.as_deref() == Some(table),
            None => column.visibility != Visibility::Qualified,
        };
        let found: Vec<&Column> = self.columns.iter().filter(|column| column.name == name).filter(is_visible).collect();
        let listed = || found.iter().filter(|column| column.visibility != Visibility::Unlisted);
        match listed().at_most_one() {
            Ok(None) if found.len() <= 1 => Ok(found.first().copied()),
            Ok(Some(only)) => Ok(Some(only)),
            _ => plan_err!(
                "the column `{name}` is ambiguous; put its table's name before it, or give it another with AS"
            ),
        }
    }
}

/// A column as a subquery reads it.
pub fn from_outside(value: Typed) -> Typed {
    match value.expr {
        Expr::Column(column) => {
            let field = Arc::new(Field::new(&column.name, value.kind.arrow(), true));
            Typed::new(Expr::OuterReferenceColumn(field, column), value.kind)
        }
        _ => value,
    }
}

impl Binder<'_> {
    pub fn scope(&mut self) -> &mut Scope {
        let innermost = self.scopes.len() - 1;
        &mut self.scopes[innermost]
    }

    pub fn within<T>(&mut self, scope: Scope, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scopes.push(scope);
        let result = work(self);
        self.scopes.pop();
        result
    }

    /// `a`, `t.a`, `public.t.a`, a member as in `t.a.b`, or a table's whole row.
    pub fn named(&self, idents: &[Ident]) -> Result<Typed> {
        let parts: Vec<String> = idents.iter().map(name_of).collect();
        let span = idents.last().map_or(datafusion::sql::sqlparser::tokenizer::Span::empty(), |last| last.span);
        self.resolve(&parts).map_err(|error| at(span, error))
    }

    fn resolve(&self, parts: &[String]) -> Result<Typed> {
        let seen = |depth: usize, column: &Column| {
            if depth == 0 { column.value.clone() } else { from_outside(column.value.clone()) }
        };
        let levels = || self.scopes.iter().rev().enumerate();
        // How many of the parts come before the column's own name. A table's name goes before a column's.
        for before in (1..parts.len().min(4)).chain([0]) {
            let table = before.checked_sub(1).map(|index| parts[index].as_str());
            for (depth, scope) in levels() {
                if let Some(column) = scope.find(table, &parts[before])? {
                    return parts[before + 1..]
                        .iter()
                        .try_fold(seen(depth, column), |record, name| member(&record, name));
                } else if table.is_some_and(|table| scope.columns.iter().any(|column| column.is_listed_for(table))) {
                    return Err(self.no_column(table, &parts[before]));
                }
            }
        }
        let [name] = parts else { return Err(self.no_column(Some(&parts[parts.len() - 2]), &parts[parts.len() - 1])) };
        if let Some(alias) = self.scopes.last().and_then(|scope| scope.aliases.iter().find(|alias| alias.name == *name))
        {
            return Ok(alias.value.clone());
        }
        for (depth, scope) in levels() {
            let columns: Vec<&Column> = scope.columns.iter().filter(|column| column.is_listed_for(name)).collect();
            if !columns.is_empty() {
                let row =
                    arrays::record(columns.iter().map(|column| (column.name.clone(), seen(depth, column))).collect())?;
                let is_there = any_of(columns.iter().map(|column| seen(depth, column).expr.is_not_null()).collect());
                return Ok(if columns[0].is_padded {
                    Typed::new(cases([(is_there, row.expr)], None), row.kind)
                } else {
                    row
                });
            }
        }
        Err(self.no_column(None, name))
    }

    fn no_column(&self, table: Option<&str>, name: &str) -> datafusion::error::DataFusionError {
        let columns = || {
            self.scopes
                .iter()
                .rev()
                .flat_map(|scope| &scope.columns)
                .filter(|column| column.visibility != Visibility::Unlisted)
        };
        match table {
            Some(table) if !columns().any(|column| column.is_listed_for(table)) => {
                let hint = did_you_mean(table, columns().filter_map(|column| column.table.as_deref()).unique());
                carry(err!(UnknownColumn, "No field named `{table}.{name}`, since FROM has no `{table}` here{hint}"))
            }
            _ => {
                let known = columns().filter(|column| table.is_none_or(|table| column.is_listed_for(table)));
                let known: Vec<&str> = known.map(|column| column.name.as_str()).unique().collect();
                let hint = if known.is_empty() { String::new() } else { did_you_mean(name, known) };
                carry(err!(
                    UnknownColumn,
                    "No field named `{}{name}`{hint}",
                    table.map(|table| format!("{table}.")).unwrap_or_default()
                ))
            }
        }
    }

    /// The relation of these columns, each under a new name, and with the keys of its order.
    pub fn projected(&self, plan: LogicalPlan, mut columns: Vec<Column>, mut order: Vec<OrderKey>) -> Result<Relation> {
        let mut made: Vec<(Expr, String)> = Vec::new();
        for column in &mut columns {
            let name = self.names.fresh(&column.name);
            made.push((std::mem::replace(&mut column.value.expr, column_named(&name)), name));
        }
        for key in &mut order {
            let known = made.iter().find(|(expr, _)| *expr == key.value.expr).map(|(_, name)| name.clone());
            let name = known.clone().unwrap_or_else(|| self.names.fresh("order"));
            let expr = std::mem::replace(&mut key.value.expr, column_named(&name));
            made.extend(known.is_none().then_some((expr, name)));
        }
        Ok(Relation {
            plan: plans::project(plan, made.into_iter().map(|(expr, name)| expr.alias(name)))?,
            columns,
            order,
        })
    }
}

pub fn member(record: &Typed, name: &str) -> Result<Typed> {
    let found = arrays::members(record).into_iter().find(|(own, _)| own == name);
    let advice = if record.kind.is_json() { format!("; write -> '{name}'") } else { String::new() };
    found
        .map(|(_, value)| value)
        .ok_or_else(|| carry(err!(UnknownColumn, "No field named `{name}` in a value of type {}{advice}", record.kind)))
}
