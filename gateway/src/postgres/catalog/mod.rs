//! `pg_catalog` and `information_schema`, enough for tools to list tables and columns.
//!
//! A few tables are real, and made from the definitions for each query. The others, such as those of indexes and
//! constraints, have no rows here, so the parts of a query that read them are worked out before it is planned. Tools
//! use much of PostgreSQL's SQL on just those.

mod absent;
mod bounds;
mod functions;
mod rewrite;
mod tables;

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::Schema;
use brackish_compute::{Program, engine};
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::datasource::MemTable;
use datafusion::execution::{FunctionRegistry, SendableRecordBatchStream};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, ObjectName, visit_relations};

use super::settings::Settings;

const SCHEMAS: [&str; 2] = ["pg_catalog", "information_schema"];
/// What a query without tables may ask of the server.
const ABOUT_THE_SESSION: [&str; 8] = [
    "version",
    "current_schema",
    "current_schemas",
    "current_database",
    "current_catalog",
    "current_setting",
    "current_user",
    "session_user",
];

/// The query, if it is about the catalog or the session and not the user's data.
pub fn recognise(sql: &str, words: &[&str]) -> Option<Box<ast::Query>> {
    let is_clue = |word: &&str| word.starts_with("pg_") || SCHEMAS.contains(word) || ABOUT_THE_SESSION.contains(word);
    words.iter().copied().find(is_clue)?;
    let ast::Statement::Query(query) = bounds::parse(sql)? else { return None };
    let mut has_tables = false;
    let found = visit_relations(&query, |name| {
        has_tables = true;
        match parts(name).as_slice() {
            [.., schema, _] if SCHEMAS.contains(&schema.as_str()) => ControlFlow::Break(()),
            [table] if tables::is_real(table) || absent::is_absent(name) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    });
    // `version` is a likely name for a column too.
    let is_asked = |pair: &[&str]| is_clue(&pair[0]) && (pair[0] != "version" || pair.get(1) == Some(&"("));
    let asks = || (0..words.len()).any(|at| is_asked(&words[at..]) && (at == 0 || words[at - 1] != "as"));
    (found.is_break() || !has_tables && asks()).then_some(query)
}

fn parts(name: &ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| Some(part.as_ident()?.value.to_ascii_lowercase())).collect()
}

pub async fn run(
    program: &Program,
    mut query: Box<ast::Query>,
    parameters: Vec<ScalarValue>,
    user: String,
    settings: Settings,
) -> Result<SendableRecordBatchStream> {
    let relations = Arc::new(tables::relations(program).await?);
    let mut session = engine::catalog_session(program.runtime())?;
    let catalog =
        session.catalog_list().catalog(engine::CATALOG).ok_or_else(|| internal_datafusion_err!("no catalog"))?;
    let [own, standard] = [(); 2].map(|()| Arc::new(MemorySchemaProvider::new()));
    for (name, rows) in tables::tables(&relations)? {
        let schema = if tables::is_real(name) { &own } else { &standard };
        schema.register_table(name.into(), Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))?;
    }
    for (name, schema) in [(engine::SCHEMA, &own), (SCHEMAS[0], &own), (SCHEMAS[1], &standard)] {
        catalog.register_schema(name, Arc::clone(schema) as _)?;
    }
    for function in functions::all(&relations, settings) {
        session.register_udf(function)?;
    }

    bounds::check(&query)?;
    rewrite::rewrite(&mut query, &session, &user);
    let plan = session.statement_to_plan(Statement::Statement(Box::new(ast::Statement::Query(query)))).await?;
    engine::read_only().verify_plan(&plan)?;
    let rows = engine::run(&session, &plan.with_param_values(parameters)?).await?;
    let schema = rows.schema();
    let fields = schema.fields().iter().map(|field| field.as_ref().clone().with_name(rewrite::shown(field.name())));
    Ok(Box::pin(RecordBatchStreamAdapter::new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), rows)))
}
