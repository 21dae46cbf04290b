//! Sources, which feed a stream from outside, sinks, which deliver events or a view's rows, and alerts.
//!
//! Each runs as a task of its own and keeps its own position, so none waits for another. A definition names a
//! connection and never an address: only what the settings list can be reached. Any task may be killed at any moment, or
//! run twice. What that can cost is stated for each kind.
//!
//! | Part | Job |
//! | --- | --- |
//! | `sinks` | `kafka`, `cassandra`, `sql`, `files` and `webhook`, and what runs them. `sinks/mod.rs` says how to add one. |
//! | `sources` | `http`, `sql`, `log`, `kafka` and `command`, and their cursors |
//! | `alerts` | Telling a receiver when a query has a new row, and when that has gone |
//! | `connections` | `[connections.NAME]` in the settings, and the clients for HTTP and databases |
//! | `given` | Reading a definition's options |
//! | `connector` | What one running source or sink works with |
//! | `supervisor`, `reporting` | Starting and stopping them as the definitions and settings change, and telling how they are |
//! | [`state`] | What is stored about them: positions, pauses and health |
//! | `rights` | Whose sources and sinks may use a connection |
//! | `trial` | Trying a connection before it is defined |

mod alerts;
mod connections;
mod connector;
mod given;
mod json;
mod reporting;
mod rights;
mod sinks;
mod sources;
pub mod state;
mod supervisor;
mod trial;

use brackish_compute::Program;
use brackish_schemas::Mistakes;

pub use connections::settings::ConnectionSettings;
pub use connections::{Connections, Offer};
pub use rights::objection_to_running;
pub use sinks::Replay;
pub use sources::check::check_changes;
pub use sources::log::{Keeper, SurveyedColumn, SurveyedTable, survey};
pub use supervisor::run;
pub use trial::{Trial, try_out};

/// Checks each source's, sink's and alert's options against its connection. Nothing is contacted.
pub fn check(program: &Program, connections: &Connections) -> Result<(), Mistakes> {
    let sources = program
        .definitions
        .sources
        .values()
        .map(|source| sources::configure(source, &program.definitions, connections).err());
    let sinks = program.sinks.keys().map(|name| sinks::configure(program, name, connections).err());
    let alerts = program.alerts.keys().map(|name| alerts::configure(program, name, connections).err());
    Mistakes(sources.chain(sinks).chain(alerts).flatten().flat_map(|mistakes| mistakes.0).collect()).into_result()
}
