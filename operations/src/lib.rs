//! What both the commands and the server carry out.
//!
//! What an operation has to say is worded here, so a user reads the same whichever way it was asked for.
//!
//! | Part | Job |
//! | --- | --- |
//! | [`apply`] | Changing the definitions, after trying them on the present data |
//! | [`verify`] | Checking the files, and what is served against the raw records |
//! | `plain` | Computing views a second way for those two, with none of the layers' state |
//! | [`status`] | Positions, lag, counts, failures and sizes |
//! | [`upkeep`], [`jobs`] | Recomputing, replaying, repairing and cleaning up, at once or from a queue |
//! | [`erase`] | Erasing subjects from every store, with a receipt |
//! | [`pause`] | Pausing and resuming |
//! | [`infer`] | Inferring a stream from a file |
//! | [`text`] | Counts and tables, for people |

pub mod apply;
pub mod erase;
pub mod infer;
pub mod jobs;
pub mod pause;
mod plain;
pub mod status;
pub mod text;
pub mod upkeep;
pub mod verify;

use brackish_batch::tasks::TaskKinds;

/// Every task that an executor may be given.
pub fn task_kinds() -> TaskKinds {
    brackish_batch::recompute::task_kinds()
        .with::<erase::Scrub>()
        .with::<plain::Unpack>()
        .with::<plain::FindDuplicates>()
        .with::<verify::compare::Compare>()
        .with::<verify::CheckFiles>()
}
