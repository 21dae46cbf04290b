//! The way in for events: [`input`] reads a file or a request's body as records, and a [`Spool`] checks them and writes
//! them to the log, whole or not at all. A [`Backfill`] writes them straight to the archive instead.

pub mod input;
mod producer;

pub use producer::{AvroEncoder, Backfill, Receipt, Spool};
