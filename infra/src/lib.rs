//! The stores, each behind one narrow interface, and the ways in and out of them that all layers share.
//!
//! The layers meet only here. Every store is safe to use from several processes at once, and none relies on a process
//! ending cleanly: a write either is durable and whole, or is as if it had not been tried.

pub mod archive;
mod aws;
pub mod catalog;
pub mod clock;
pub mod connectors;
mod database;
mod delta;
pub mod document;
mod events_table;
mod feed;
pub mod generations;
pub mod input;
mod joint;
mod known;
mod limiter;
pub mod links;
pub mod log;
mod meter;
mod network_disk;
mod numbered;
pub mod owners;
pub mod parquet_file;
pub mod plain_text;
mod producer;
mod recent;
mod register;
pub mod registry;
mod repeats;
mod sealed;
mod snapshot;
pub mod storage;
mod stores;
pub mod supervisor;
mod tail;
mod threads;
pub mod tls;
pub mod tracker;
mod web;
mod witness;

pub use clock::now;
pub use delta::Commit;
pub use events_table::{mirror_events, removed_events};
pub use feed::{Ends, Feed, PartitionReader, Portion, Stopped};
pub use known::Known;
pub use limiter::Turn;
pub use meter::Meter;
pub use producer::{AvroEncoder, Backfill, ReadOnly, Receipt, Spool};
pub use register::Register;
pub use snapshot::Snapshot;
pub use stores::{Capacity, Cluster, SCRATCH, Stores, StoresConfig};
pub use tail::Tail;
pub use threads::{STACK_BYTES, blocking, computing, cores};

/// The most rows in one batch of records or events.
pub const BATCH_ROWS: usize = 8_192;
/// About the most that such a batch takes in memory, unless it is a single record.
pub const BATCH_BYTES: usize = 8 << 20;

/// How often a follower asks a store for what other processes wrote.
pub const POLL: std::time::Duration = std::time::Duration::from_millis(20);
