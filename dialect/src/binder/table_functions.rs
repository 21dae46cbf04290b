//! Functions in `FROM`. They are bound one level inside the items to their left, which they may read.

use datafusion::catalog::TableFunctionArgs;
use datafusion::common::Result;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{self, FunctionArg, ObjectName, TableAlias};

use super::changes::is_changes;
use super::deferred::Work;
use super::scope::{Column, Relation, Scope, Visibility};
use super::{Binder, from, name_of, parts_of};
use crate::functions::{self, arrays, conditional};
use crate::plans;
use crate::typed::Typed;
use crate::types::Type;

impl Binder<'_> {
    pub fn table_function(
        &mut self,
        name: &ObjectName,
        arguments: &[FunctionArg],
        has_ordinality: bool,
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        if is_changes(name) {
            return self.changes(arguments, has_ordinality).and_then(|events| self.aliased(events, alias));
        }
        let name = parts_of(name).pop().unwrap_or_default();
        self.within(Scope { plain_clause: Some("FROM"), ..Scope::default() }, |binder| {
            let given = binder.arguments(&name, arguments)?;
            if !has_ordinality && let Some(series) = binder.streamed(&name, &given)? {
                return binder.named_after(&name, series, alias);
            }
            let lists = match name.as_str() {
                "unnest" => given,
                "range" => vec![binder.scalar(&name, given)?],
                _ if functions::returns_set(&name) => vec![binder.list_of_rows(&name, given)?],
                _ => vec![arrays::list(vec![binder.scalar(&name, given)?])?],
            };
            binder.rows_of(&name, lists, has_ordinality, alias)
        })
    }

    pub fn unnest(
        &mut self,
        lists: &[ast::Expr],
        has_ordinality: bool,
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        self.within(Scope { plain_clause: Some("FROM"), ..Scope::default() }, |binder| {
            let lists = lists.iter().map(|list| binder.list_to_unnest(list)).collect::<Result<_>>()?;
            binder.rows_of("unnest", lists, has_ordinality, alias)
        })
    }

    /// A series of constant integers comes from DataFusion's table, which needs no memory however long it is.
    fn streamed(&mut self, name: &str, arguments: &[Typed]) -> Result<Option<Relation>> {
        let arguments: Vec<Typed> = arguments.iter().map(|argument| argument.clone().folded()).collect();
        let integers = arguments.iter().map(Typed::as_integer).collect::<Option<Vec<i64>>>();
        let (Some(function), Some(integers)) = (self.session.table_functions().get(name), integers) else {
            return Ok(None);
        };
        // DataFusion refuses a series that runs the other way than its step, which in PostgreSQL is empty.
        match integers[..] {
            [_] => {}
            [first, last] if first <= last => {}
            [first, last, step] if step > 0 && first <= last || step < 0 && first >= last => {}
            _ => return Ok(None),
        }
        let constants: Vec<Expr> = integers.into_iter().map(|integer| Typed::integer(integer).expr).collect();
        let table = function.create_table_provider_with_args(TableFunctionArgs::new(&constants, self.session))?;
        let mut series = from::scan(name, table)?;
        if name == "generate_series" && arguments.iter().all(|argument| argument.kind != Type::BigInt) {
            series.columns[0].value.kind = Type::WideInt;
        }
        self.projected(series.plan, series.columns, Vec::new()).map(Some)
    }

    /// A row for each item, with the lists side by side. A list of records gives a column for each member.
    fn rows_of(
        &mut self,
        name: &str,
        mut lists: Vec<Typed>,
        has_ordinality: bool,
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let mut columns = Vec::new();
        for list in &mut lists {
            let Some(item) = list.kind.item().map(Type::or_text) else {
                return Err(functions::no_match(name, std::slice::from_ref(list)));
            };
            let item = self.defer(name, Work::Items(list.expr.clone()), item);
            match arrays::members(&item) {
                members if members.is_empty() => columns.push(Column::new(name, item)),
                members => columns.extend(members.into_iter().map(|(name, value)| Column::new(&name, value))),
            }
        }
        let is_single = columns.len() == 1;
        if has_ordinality {
            let lengths = lists.into_iter().map(|list| functions::call("array_length", vec![list, Typed::integer(1)]));
            let longest = conditional::extreme("greatest", lengths.collect::<Result<_>>()?)?;
            let numbers = functions::call("generate_series", vec![Typed::integer(1), longest])?;
            columns.push(Column::new("ordinality", self.defer("ordinality", Work::Items(numbers.expr), Type::BigInt)));
        }
        let plan = self
            .provide(plans::one_row(), &columns.iter().map(|column| column.value.expr.clone()).collect::<Vec<_>>())?;
        let mut relation = self.projected(plan, columns, Vec::new())?;
        if is_single {
            return self.named_after(name, relation, alias);
        }
        relation.columns.iter_mut().for_each(|column| column.table = Some(name.to_owned()));
        self.aliased(relation, alias)
    }

    /// A function's one column takes the name of the table, and answers to `value` too, or the other way round.
    fn named_after(&self, function: &str, mut relation: Relation, alias: Option<&TableAlias>) -> Result<Relation> {
        let table = alias.map_or(function.to_owned(), |alias| name_of(&alias.name));
        let is_value = function == "range" || function.contains("_array_elements");
        let [first, second] = if is_value { ["value", &table] } else { [&table, "value"] };
        relation.columns[0].name = first.to_owned();
        let other =
            Column { visibility: Visibility::Unlisted, ..Column::new(second, relation.columns[0].value.clone()) };
        let is_renamed = alias.is_some_and(|alias| !alias.columns.is_empty());
        relation.columns.extend((!is_renamed && first != second && function != "unnest").then_some(other));
        relation.columns.iter_mut().for_each(|column| column.table = Some(table.clone()));
        self.aliased(relation, alias)
    }
}
