//! Sources, which feed a stream from outside, and sinks, which deliver events or a view's rows.
//!
//! Each runs as a task of its own and keeps its own position, so none waits for another. A definition names a
//! connection and never an address: only what the settings list can be reached. Any task may be killed at any moment, or
//! run twice. What that can cost is stated for each kind.

mod connection;
mod given;
mod http;
mod rights;
mod sinks;
mod sources;
mod supervisor;
mod trial;

use brackish_compute::Program;
use brackish_schemas::Mistakes;

pub use connection::{ConnectionSettings, Connections, Offer};
pub use rights::objection_to_running;
pub use sinks::Replay;
pub use sources::change::check_changes;
pub use supervisor::run;
pub use trial::{Trial, try_out};

/// Checks each source's and sink's options against its connection. Nothing is contacted.
pub fn check(program: &Program, connections: &Connections) -> Result<(), Mistakes> {
    let sources = program.definitions.sources.values().map(|source| sources::configure(source, connections).err());
    let sinks = program.sinks.keys().map(|name| sinks::configure(program, name, connections).err());
    Mistakes(sources.chain(sinks).flatten().flat_map(|mistakes| mistakes.0).collect()).into_result()
}
