//! From a statement to a plan: what each name means, and which type each expression has.
//!
//! Whatever a statement says is either used or refused. Each file takes its part of the syntax tree apart field by
//! field, so a clause that a later parser adds cannot pass unseen.

mod as_of;
mod calls;
mod changes;
mod column_names;
mod deferred;
mod expressions;
mod from;
mod gap_fill;
mod grouping;
mod inputs;
mod joins;
mod literals;
mod operators;
mod panes;
mod pipes;
mod query;
mod scope;
mod select;
mod sets;
mod subqueries;
mod table_functions;
mod time_syntax;
mod time_windows;
mod windows;

use std::collections::HashMap;
use std::sync::Arc;

use brackish_error::err;
use datafusion::catalog::TableProvider;
use datafusion::common::{Diagnostic, Result, ScalarValue, TableReference, plan_datafusion_err, plan_err};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::logical_plan::ExplainOption;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::Analyzer;
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName};
use datafusion::sql::sqlparser::tokenizer::Span;

pub use self::calls::is_function;
pub use self::changes::{CHANGES, SCHEMA};
pub use self::inputs::{name_inputs, tables_named};

use self::query::Cte;
use self::scope::{Column, Relation, Scope};
use crate::carry;
use crate::plans::{self, Names};
use crate::typed::{Typed, column_named};
use crate::types::Type;

/// What `$1` and so on stand for.
pub enum Parameters {
    /// As in a definition.
    Forbidden,
    /// They stay in the plan, with the types that their places suggest. Such a plan cannot run.
    Open,
    /// A text is taken like a quoted literal.
    Given(Vec<ScalarValue>),
}

pub struct Bound {
    pub plan: LogicalPlan,
    pub types: Vec<Type>,
    /// As the query gives them, which may be the same for two columns.
    pub names: Vec<String>,
    /// A name that the query gives to two columns. In the plan, the later one has its number after it.
    pub repeated_name: Option<String>,
    /// The number of the first column that is computed and has no `AS`.
    pub unnamed: Option<usize>,
}

struct Binder<'a> {
    session: &'a SessionState,
    tables: HashMap<TableReference, Arc<dyn TableProvider>>,
    parameters: &'a Parameters,
    names: Names,
    /// The innermost is last, in both.
    ctes: Vec<Cte>,
    scopes: Vec<Scope>,
}

pub async fn bind(session: &SessionState, statement: ast::Statement, parameters: &Parameters) -> Result<Bound> {
    let mut tables = HashMap::new();
    for reference in tables_named(&statement) {
        if let Ok(schema) = session.schema_for_ref(reference.clone())
            && let Some(table) = schema.table(reference.table()).await?
        {
            tables.insert(reference, table);
        }
    }
    let plan = match statement {
        ast::Statement::Query(query) => return Binder::new(session, tables, parameters).result(&query),
        ast::Statement::Explain { statement, analyze, verbose, format, options, .. } => {
            let (ast::Statement::Query(query), None) = (*statement, options) else {
                return Err(carry(err!(
                    NotAQuery,
                    "only queries run here: write it as in EXPLAIN [ANALYZE] [VERBOSE] SELECT …"
                )));
            };
            let mut option = ExplainOption::default().with_verbose(verbose).with_analyze(analyze);
            if let Some(ast::AnalyzeFormatKind::Keyword(format) | ast::AnalyzeFormatKind::Assignment(format)) = format {
                option = option.with_format(format.to_string().parse()?);
            }
            let explained = Binder::new(session, tables, parameters).result(&query)?.plan;
            LogicalPlanBuilder::from(explained).explain_option_format(option)?.build()?
        }
        // `SHOW` and `DESCRIBE`, which have no expressions.
        other => {
            let plan =
                session.statement_to_plan(datafusion::sql::parser::Statement::Statement(Box::new(other))).await?;
            Analyzer::new().execute_and_check(plan, session.config_options(), |_, _| {})?
        }
    };
    let types = plan.schema().fields().iter().map(|field| Type::of(field.data_type())).collect();
    let names = plans::names_of(&plan).map(str::to_owned).collect();
    Ok(Bound { plan, types, names, repeated_name: None, unnamed: None })
}

/// A condition on one row with these columns, and nothing else.
pub fn bind_condition(session: &SessionState, condition: &ast::Expr, columns: &[(String, Type)]) -> Result<Expr> {
    let mut binder = Binder::new(session, HashMap::new(), &Parameters::Forbidden);
    let columns = columns.iter().map(|(name, kind)| Column::new(name, Typed::new(column_named(name), kind.clone())));
    binder.scopes.push(Scope { plain_clause: Some("a condition"), has_no_plan: true, ..Scope::new(columns.collect()) });
    let condition = binder.condition(condition, "the condition")?;
    if !binder.scope().deferred.is_empty() {
        return plan_err!("the condition cannot have a subquery, or a function that gives rows");
    }
    Ok(crate::guarded(condition))
}

impl<'a> Binder<'a> {
    fn new(
        session: &'a SessionState,
        tables: HashMap<TableReference, Arc<dyn TableProvider>>,
        parameters: &'a Parameters,
    ) -> Self {
        Self { session, tables, parameters, names: Names::default(), ctes: Vec::new(), scopes: vec![Scope::default()] }
    }

    /// The outermost query: sorted, and with the names that its reader sees.
    fn result(mut self, query: &ast::Query) -> Result<Bound> {
        let Relation { plan, columns, order } = self.query(query)?;
        let is_sorted = matches!(plan, LogicalPlan::Limit(_));
        let plan = if is_sorted { plan } else { plans::sort(plan, query::sort_exprs(&order)) };
        let mut names: Vec<String> = Vec::new();
        let mut repeated_name = None;
        for (number, column) in (1..).zip(&columns) {
            let mut name = column.name.clone();
            if names.contains(&name) && !column.has_default_name {
                repeated_name.get_or_insert_with(|| name.clone());
            }
            while names.contains(&name) || name != column.name && columns.iter().any(|other| other.name == name) {
                name = format!("{name}_{number}");
            }
            names.push(name);
        }
        let types = columns.iter().map(|column| column.value.kind.shown()).collect();
        let unnamed = columns.iter().position(|column| column.has_default_name).map(|index| index + 1);
        let given = columns.iter().map(|column| column.name.clone()).collect();
        let plan =
            plans::project(plan, columns.into_iter().zip(names).map(|(column, name)| column.value.expr.alias(name)))?;
        Ok(Bound { plan, types, names: given, repeated_name, unnamed })
    }
}

/// An unquoted name folds to lower case.
fn name_of(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

fn parts_of(name: &ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| part.as_ident().map(name_of)).collect()
}

fn table_reference(name: &ObjectName) -> Result<TableReference> {
    Ok(match &parts_of(name)[..] {
        [table] => TableReference::bare(table.as_str()),
        [schema, table] => TableReference::partial(schema.as_str(), table.as_str()),
        [catalog, schema, table] => TableReference::full(catalog.as_str(), schema.as_str(), table.as_str()),
        _ => return Err(carry(err!(UnknownTable, "table '{name}' not found"))),
    })
}

/// Says where in the statement an error is, unless it says so already.
fn at(span: Span, error: DataFusionError) -> DataFusionError {
    match datafusion::common::Span::try_from_sqlparser_span(span) {
        span @ Some(_) if error.iter().all(|one| one.diagnostic().is_none()) && error.iter().count() == 1 => {
            error.with_diagnostic(Diagnostic::new_error("", span))
        }
        _ => error,
    }
}

fn unsupported(construct: &str, instead: &str) -> DataFusionError {
    plan_datafusion_err!("{construct} is not supported; {instead}")
}

/// Refuses the first of the clauses that is present.
fn refuse<const N: usize>(clauses: [(bool, &str, &str); N]) -> Result<()> {
    clauses
        .into_iter()
        .find(|(is_present, ..)| *is_present)
        .map_or(Ok(()), |(_, construct, instead)| Err(unsupported(construct, instead)))
}

/// All the results, or all the errors, so that a definition's mistakes are listed together.
fn all<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut errors = DataFusionError::builder();
    let values =
        results.into_iter().filter_map(|result| result.map_err(|error| errors.add_error(error)).ok()).collect();
    errors.error_or(values)
}
