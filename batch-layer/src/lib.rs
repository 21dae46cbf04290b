//! The batch layer: it archives the log, and computes each generation from the archive.
//!
//! All its work has one shape: write new files under new names, make them durable, then make one commit that succeeds
//! only if nobody else has committed meanwhile. A writer that dies or loses leaves only stray files, which clean-up
//! removes.
//!
//! | Part | Job |
//! | --- | --- |
//! | [`archiver`] | Copies the log to the archive |
//! | [`recompute`] | Makes a generation. `recompute/draft.rs` chooses its cut. |
//! | `schedule` | Archives, recomputes and cleans up when each is due, in `up` |
//! | [`tasks`] | Runs a round of tasks in this process, or hands it to the [`cluster`] |
//! | `events_table` | Mirrors a generation's events in a Delta table, for other engines |
//! | [`expiry`] | Seals what views keep of the records that are past their retention, and drops those |
//! | [`vacuum`] | Deletes what nothing needs |
//! | [`replay`] | Rebuilds everything from the archive |

pub mod archiver;
pub mod cluster;
mod events_table;
pub mod expiry;
pub mod recompute;
pub mod replay;
mod schedule;
pub mod tasks;
pub mod vacuum;

pub use schedule::{Schedule, run};

/// How often work is started again after losing a race, before it gives up.
pub const MAX_TRIES: usize = 20;
