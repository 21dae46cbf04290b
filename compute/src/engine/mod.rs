//! DataFusion as Brackish sets it up: the dialect, with streams' tie-breaking, under a [budget](brackish_budget).
//!
//! The budget counts memory by itself, and can stop a query only where it is checked. So a check is put round each part
//! of DataFusion that may run long, or make much of little.
//!
//! | Part | Checks |
//! | --- | --- |
//! | `rules` | Each step of the optimisers |
//! | `guard` | Each batch between two operators |
//! | `pairing` | Each batch of pairs that a join tries |
//! | `calls` | Each call of a function that is not the dialect's |
//! | `windows` | Each value of a window function |

mod calls;
mod declared;
mod execution;
mod guard;
mod pairing;
mod pairs;
mod pool;
mod rules;
mod ties;
mod weight;
mod windows;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::prelude::{SQLOptions, SessionConfig};

pub use brackish_dialect::SCHEMA;
pub(crate) use execution::execute;
pub use execution::{metered, run};
pub use ties::{has_own_order, with_offset};
pub use weight::batch_bytes;
pub(crate) use weight::widest;

pub const CATALOG: &str = "brackish";
pub const SYSTEM_TABLES: [&str; 4] = ["set_aside", "revisions", "model_weights", "alerts"];

/// No statement from a client may change anything, or reach a file.
pub fn read_only() -> SQLOptions {
    SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false)
}

fn config() -> SessionConfig {
    SessionConfig::new().with_default_catalog_and_schema(CATALOG, SCHEMA)
}

fn checked(builder: SessionStateBuilder, runtime: Arc<RuntimeEnv>) -> Result<SessionState> {
    execution::follow_tasks();
    let builder = builder.with_runtime_env(runtime).with_optimizer_rule(Arc::new(windows::CheckWindows));
    let builder = builder.with_analyzer_rule(Arc::new(calls::CheckJoinedText));
    let mut state = rules::check_each(builder).build();
    calls::check_each(&mut state).map(|()| state)
}

/// For definitions and queries.
pub fn session(runtime: Arc<RuntimeEnv>) -> Result<SessionState> {
    let builder = brackish_dialect::session(config()).with_analyzer_rule(Arc::new(ties::TiesByPlace));
    let mut state = checked(builder, runtime)?;
    state.register_udf(pairs::pair_value())?;
    Ok(state)
}

/// For tools' queries of PostgreSQL's catalog. DataFusion's own planner is lenient about the types of its stand-ins.
pub fn catalog_session(runtime: Arc<RuntimeEnv>) -> Result<SessionState> {
    let mut config = config();
    config.options_mut().execution.time_zone = Some(brackish_schemas::UTC.into());
    config.options_mut().sql_parser.map_string_types_to_utf8view = false;
    config.options_mut().optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    let builder = SessionStateBuilder::new_with_default_features().with_config(config);
    checked(builder.with_analyzer_rule(Arc::new(calls::CheckPlannedCalls)), runtime)
}
