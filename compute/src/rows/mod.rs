//! Batches of rows, whatever they mean.

pub mod diff;
pub mod hashed;
pub mod ipc;
