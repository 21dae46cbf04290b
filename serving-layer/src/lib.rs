//! The serving layer: it merges a generation with the links, and answers.
//!
//! A query pins one generation and one position, and its answer reports both. Serving can fold the log itself, so the
//! speed layer and the links make answers cheap but are never needed to make them right.
//!
//! | Part | Job |
//! | --- | --- |
//! | `ask`, `level` | What can be asked, and how fresh the answer must be |
//! | `coverage` | What a read level demands: the cut alone, what is in memory, or the log's end |
//! | `answer` | Pins a generation and a position, and runs the query there |
//! | `snapshot` | The data at that position: the generation merged with the links |
//! | `stages` | Stepping a view's stages from the cut to that position |
//! | `scan`, `merges` | Reading states that are too large to hold, or to merge for each query |
//! | `follow`, `older` | Keeping the latest generation's links in memory, and earlier generations open |
//! | `changes` | A query's changes from one position to the next, for sinks and subscribers |
//! | [`learning`] | Online learning for models over views |
//! | `latest` | A stream's newest events |
//! | [`output`] | Rows as users get them |

mod answer;
mod ask;
mod changes;
mod coverage;
mod follow;
mod latest;
pub mod learning;
mod level;
mod merges;
mod older;
pub mod output;
mod scan;
mod snapshot;
mod stages;

pub use answer::{Answer, Mark, Serving};
pub use ask::Ask;
pub use changes::{Changes, Follower};
pub use level::Level;
pub use snapshot::Snapshot;
