//! The stores, each behind one narrow interface.
//!
//! Every store is safe to use from several processes at once, and none relies on a process ending cleanly: a write
//! either is durable and whole, or is as if it had not been tried. Each adapter gives its library's errors their code.
//!
//! | Part | Holds | In |
//! | --- | --- | --- |
//! | [`log`] | New records | SQLite or Kafka |
//! | [`links`] | The speed layer's state | SQLite or Cassandra |
//! | [`archive`] | Every record, as the source of truth | A Delta table in the storage |
//! | [`seals`] | What views keep of the records that have expired | Parquet files beside the archive |
//! | [`catalog`] | The definitions, and what users have decided | JSON [`document`]s in the storage |
//! | [`generations`] | The batch layer's results | Files in the storage |
//! | [`runs`] | Indexes, and states that are too large to hold | Files in the storage, or memory |
//! | [`storage`] | Files | A local folder or S3 |
//! | [`Feed`] | One stream's records, wherever they are now | The log and the archive |
//! | [`registry`] | The schemas that records name | A Confluent schema registry |
//!
//! [`Stores`] opens them all. [`delta`], [`parquet_file`], `packed` and `sqlite` are the formats that they are made of.

pub mod archive;
mod aws;
pub mod catalog;
pub mod delta;
pub mod document;
mod feed;
pub mod generations;
pub mod links;
pub mod log;
mod packed;
pub mod parquet_file;
pub mod registry;
pub mod runs;
pub mod seals;
mod sqlite;
pub mod storage;
mod stores;

pub use delta::Commit;
pub use document::register::Register;
pub use document::witness::Notice;
pub use feed::{Ends, EventReader, Feed, PartitionReader, Portion};
pub use storage::SCRATCH;
pub use stores::{Stores, StoresConfig};
