//! DataFusion as Brackish sets it up, for definitions and queries alike.

mod exactness;
mod growth;
mod joining;
mod lateral;
mod limits;
mod pairs;
mod syntax;
mod ties;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::optimizer::Analyzer;
use datafusion::prelude::{SQLOptions, SessionConfig};

pub use growth::{check_constants, check_size};
pub use limits::settle_limits;
pub use ties::with_offset;

use crate::aggregates;

pub const CATALOG: &str = "brackish";
pub const SCHEMA: &str = "public";
pub const SYSTEM_TABLES: [&str; 3] = ["set_aside", "revisions", "model_weights"];

/// No statement from a client may change anything, or reach a file.
pub fn read_only() -> SQLOptions {
    SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false)
}

pub fn session(runtime: Arc<RuntimeEnv>) -> Result<SessionState> {
    let mut config = SessionConfig::new().with_default_catalog_and_schema(CATALOG, SCHEMA);
    let options = config.options_mut();
    options.execution.time_zone = Some(brackish_schemas::UTC.into());
    options.sql_parser.collect_spans = true;
    options.sql_parser.map_string_types_to_utf8view = false;
    // As a join, a subquery on reference data can run in a fold.
    options.optimizer.enable_physical_uncorrelated_scalar_subquery = false;

    let mut rules = Analyzer::new().rules;
    rules.insert(0, Arc::new(lateral::LateralUnnest));
    rules.push(Arc::new(exactness::Exactness));
    rules.push(Arc::new(ties::TiesByPlace));
    rules.push(Arc::new(joining::BoundedJoining));
    let mut state = SessionStateBuilder::new_with_default_features()
        .with_config(config)
        .with_runtime_env(runtime)
        .with_analyzer_rules(rules)
        .with_type_planner(Arc::new(syntax::Types))
        .build();
    state.register_expr_planner(Arc::new(syntax::JsonArrow))?;
    datafusion_functions_json::register_all(&mut state)?;
    state.register_udf(pairs::pair_value())?;
    growth::bound_functions(&mut state)?;
    for sketch in aggregates::sketches() {
        state.register_udaf(sketch)?;
    }
    Ok(state)
}
