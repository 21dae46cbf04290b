//! What any process needs, whatever its role: threads, the clock, small caches and TLS. Nothing here knows the stores.

pub mod clock;
pub mod plain_text;
mod single_flight;
mod threads;
pub mod tls;
mod ttl_cache;
mod turn;
pub mod web;

pub use clock::now;
pub use single_flight::SingleFlight;
pub use threads::{Pool, STACK_BYTES, blocking, computing, cores};
pub use ttl_cache::{MAX_AGE, TtlCache};
pub use turn::Turn;

/// The most rows in one batch of records or events.
pub const BATCH_ROWS: usize = 8_192;
/// About the most that such a batch takes in memory, unless it is a single record.
pub const BATCH_BYTES: usize = 8 << 20;

/// How often a follower asks a store for what other processes wrote.
pub const POLL: std::time::Duration = std::time::Duration::from_millis(20);
