//! The batch layer: it archives the log, and computes each generation from the archive.
//!
//! All its work has one shape: write new files under new names, make them durable, then make one commit that succeeds
//! only if nobody else has committed meanwhile. A writer that dies or loses leaves only stray files, which clean-up
//! removes.

pub mod apply;
pub mod archiver;
pub mod audit;
pub mod cluster;
pub mod recompute;
pub mod replay;
mod schedule;
mod site;
mod topics;
pub mod vacuum;

pub use schedule::{Schedule, run};

/// How often work is started again after losing a race, before it gives up.
const MAX_TRIES: usize = 20;
