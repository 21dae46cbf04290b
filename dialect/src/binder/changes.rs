//! `changes('name')`: all the events of a stream that, by its name, reads as its current rows.

use datafusion::common::{Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, ObjectName, TableFactor};

use super::scope::Relation;
use super::{Binder, from, parts_of};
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

pub fn stream_of(factor: &TableFactor) -> Option<String> {
    match factor {
        TableFactor::Table { name, args: Some(args), .. } if is_changes(name) => stream_in(&args.args),
        TableFactor::Function { name, args, .. } if is_changes(name) => stream_in(args),
        _ => None,
    }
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
