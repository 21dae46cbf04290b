//! What both the commands and the server carry out: changing the definitions, upkeep, and inferring a stream.
//!
//! Each operation returns what it has to say as text, so a user reads the same whichever way it was asked for.

pub mod change;
pub mod infer;
pub mod jobs;
pub mod text;
pub mod upkeep;
mod verification;
