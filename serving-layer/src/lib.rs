//! The serving layer: it merges a generation with the links, and answers.
//!
//! A query pins one generation and one position, and its answer reports both. Serving can fold the log itself, so the
//! speed layer and the links make answers cheap but are never needed to make them right.

mod answer;
mod ask;
mod follow;
mod latest;
mod level;
mod older;
pub mod output;
pub mod status;

pub use answer::{Answer, Mark, Serving};
pub use ask::{Ask, Refusal};
pub use level::Level;
