//! DataFusion as Brackish sets it up: the dialect, with streams' tie-breaking and bounds on what a query can make.

mod growth;
mod joining;
mod pairs;
mod ties;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::prelude::{SQLOptions, SessionConfig};

pub use growth::{check_constants, check_size};
pub use ties::with_offset;

pub const CATALOG: &str = "brackish";
pub const SCHEMA: &str = "public";
pub const SYSTEM_TABLES: [&str; 3] = ["set_aside", "revisions", "model_weights"];

/// No statement from a client may change anything, or reach a file.
pub fn read_only() -> SQLOptions {
    SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false)
}

fn config() -> SessionConfig {
    SessionConfig::new().with_default_catalog_and_schema(CATALOG, SCHEMA)
}

fn bounded(builder: SessionStateBuilder, runtime: Arc<RuntimeEnv>) -> Result<SessionState> {
    let mut state = builder.with_runtime_env(runtime).with_analyzer_rule(Arc::new(joining::BoundedJoining)).build();
    growth::bound_functions(&mut state).map(|()| state)
}

/// For definitions and queries.
pub fn session(runtime: Arc<RuntimeEnv>) -> Result<SessionState> {
    let builder = brackish_dialect::session(config()).with_analyzer_rule(Arc::new(ties::TiesByPlace));
    let mut state = bounded(builder, runtime)?;
    state.register_udf(pairs::pair_value())?;
    Ok(state)
}

/// For tools' queries of PostgreSQL's catalog. DataFusion's own planner is lenient about the types of its stand-ins.
pub fn catalog_session(runtime: Arc<RuntimeEnv>) -> Result<SessionState> {
    let mut config = config();
    config.options_mut().execution.time_zone = Some(brackish_schemas::UTC.into());
    config.options_mut().sql_parser.map_string_types_to_utf8view = false;
    config.options_mut().optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    bounded(SessionStateBuilder::new_with_default_features().with_config(config), runtime)
}
