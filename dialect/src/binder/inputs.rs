//! What a statement reads. A stream may also be named as an argument, of `changes` or of a window.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, TableFactor, Visit, VisitMut, Visitor, VisitorMut};

use super::changes::{SCHEMA, stream_of};
use super::table_reference;
use super::time_syntax::{TimeWindow, table_named};

/// What a call in `FROM` reads, as an item of `FROM` itself.
fn read_by(call: &TableFactor) -> Option<TableFactor> {
    if let Ok(Some((_, rows, _))) = TimeWindow::in_from(call) {
        return read_by(&rows).or(Some(rows));
    }
    stream_of(call).map(|stream| table_named(vec![Ident::new(SCHEMA), Ident::with_quote('"', stream)].into(), None))
}

/// Every name after `FROM` or `JOIN`, with those that are arguments there.
pub fn tables_named(statement: &impl Visit) -> Vec<TableReference> {
    struct Names(Vec<TableReference>);

    impl Visitor for Names {
        type Break = Infallible;

        fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Infallible> {
            match read_by(factor) {
                Some(TableFactor::Table { name, .. }) => self.pre_visit_relation(&name),
                _ => ControlFlow::Continue(()),
            }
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

/// Puts what each such call reads in its place. The query then depends on the same definitions, and says so.
pub fn name_inputs(query: &mut ast::Query) {
    struct Naming;

    impl VisitorMut for Naming {
        type Break = Infallible;

        fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
            let Some(rows) = read_by(factor) else { return ControlFlow::Continue(()) };
            *factor = match TimeWindow::in_from(factor) {
                // Its keys may have subqueries.
                Ok(Some((window, ..))) => beside(rows, window.keys.into_iter().chain([window.time]).cloned().collect()),
                _ => rows,
            };
            ControlFlow::Continue(())
        }
    }

    let ControlFlow::Continue(()) = VisitMut::visit(query, &mut Naming);
}

/// An item of `FROM` that has both.
fn beside(rows: TableFactor, values: Vec<ast::Expr>) -> TableFactor {
    let join_operator = ast::JoinOperator::Join(ast::JoinConstraint::None);
    let relation = TableFactor::TableFunction { expr: ast::Expr::Tuple(values), alias: None };
    let joins = vec![ast::Join { relation, global: false, join_operator }];
    TableFactor::NestedJoin { table_with_joins: Box::new(ast::TableWithJoins { relation: rows, joins }), alias: None }
}
