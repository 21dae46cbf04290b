//! `changes('name')`: all the events of a stream that, by its name, reads as its current rows.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::{Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableFactor, Visit, VisitMut, Visitor, VisitorMut,
};

use super::scope::Relation;
use super::{Binder, from, parts_of, table_reference};
use crate::view::View;

/// That of all definitions. With it, a name cannot be taken for that of a `WITH` query.
pub const SCHEMA: &str = "public";
pub const CHANGES: &str = "changes";

pub fn is_changes(function: &ObjectName) -> bool {
    parts_of(function) == [CHANGES]
}

fn stream_in(arguments: &[FunctionArg]) -> Option<String> {
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Value(given)))] = arguments else { return None };
    let ast::Value::SingleQuotedString(name) = &given.value else { return None };
    Some(name.to_ascii_lowercase())
}

fn stream_of(factor: &TableFactor) -> Option<String> {
    match factor {
        TableFactor::Table { name, args: Some(args), .. } if is_changes(name) => stream_in(&args.args),
        TableFactor::Function { name, args, .. } if is_changes(name) => stream_in(args),
        _ => None,
    }
}

/// Every name after `FROM` or `JOIN`, with the streams whose changes are read.
pub fn tables_named(statement: &impl Visit) -> Vec<TableReference> {
    struct Names(Vec<TableReference>);

    impl Visitor for Names {
        type Break = Infallible;

        fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Infallible> {
            self.0.extend(stream_of(factor).map(|stream| TableReference::partial(SCHEMA, stream)));
            ControlFlow::Continue(())
        }

        fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<Infallible> {
            self.0.extend(table_reference(name).ok());
            ControlFlow::Continue(())
        }
    }

    let mut names = Names(Vec::new());
    let ControlFlow::Continue(()) = statement.visit(&mut names);
    names.0
}

/// Puts the stream in the place of each `changes(…)`. The query then depends on the same definitions, and says so.
pub fn name_changed_streams(query: &mut ast::Query) {
    struct Naming;

    impl VisitorMut for Naming {
        type Break = Infallible;

        fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
            if let Some(stream) = stream_of(factor) {
                *factor = TableFactor::Table {
                    name: vec![Ident::new(SCHEMA), Ident::with_quote('"', stream)].into(),
                    alias: None,
                    args: None,
                    with_hints: Vec::new(),
                    version: None,
                    with_ordinality: false,
                    partitions: Vec::new(),
                    json_path: None,
                    sample: None,
                    index_hints: Vec::new(),
                };
            }
            ControlFlow::Continue(())
        }
    }

    let ControlFlow::Continue(()) = VisitMut::visit(query, &mut Naming);
}

impl Binder<'_> {
    pub fn changes(&mut self, arguments: &[FunctionArg], has_ordinality: bool) -> Result<Relation> {
        let Some(name) = stream_in(arguments).filter(|_| !has_ordinality) else {
            return plan_err!("write it as in changes('orders'), with a stream's name in single quotes");
        };
        let table = self.provider(&TableReference::partial(SCHEMA, name.as_str()))?;
        let changes = table.downcast_ref::<View>().and_then(|view| view.changes.clone()).ok_or_else(|| {
            plan_datafusion_err!(
                "`{name}` is not a stream with a PRIMARY KEY, so it has no changes; read it by its name"
            )
        })?;
        let Relation { plan, mut columns, order } = from::scan(&name, changes)?;
        columns.iter_mut().for_each(|column| column.table = Some(CHANGES.to_owned()));
        self.projected(plan, columns, order)
    }
}
