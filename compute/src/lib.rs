//! What both layers compute.
//!
//! A [`Program`] is one revision of the definitions, planned by DataFusion. Each materialized view is split at its
//! aggregates. What lies below one is a [`Fold`], which turns events into a [`Partial`] and merges partials. What lies
//! above is the finish, an ordinary plan that reads the merged groups as a table.
//!
//! The one invariant: a result never depends on how the events were split into batches or in what order partials were
//! merged, apart from float rounding. Nothing here does I/O; the stores are reached through a [`Reading`].

mod diff;
pub mod engine;
mod events;
mod fold;
mod groups;
mod hashed;
mod index;
pub mod ipc;
mod key_filter;
mod link;
mod merged;
pub mod model;
mod overlay;
mod pipeline;
mod program;
mod reading;
mod select;

pub use diff::Diff;
pub use events::{Counts, Identity, Seen, Sifted, Sifting, StreamPlan, duplicates, set_aside_schema};
pub use fold::{Failure, Fold, Folding, Partial, ViewFailed};
pub use hashed::{HASH_COLUMN, Hashed, Hashes, hash_ranges};
pub use key_filter::KeyFilter;
pub use link::{Chain, Link, furthest_path};
pub use merged::BatchView;
pub use overlay::Overlay;
pub use program::{
    BatchOnly, DIALECT, MAX_WHOLE_BYTES, Program, Query, ReferenceTable, SinkPlan, ViewPlan, explain, stamp,
};
pub use reading::{BatchSource, Found, Needs, Periods, Reading, StoreError, revisions_schema, table_of};
pub use select::{Select, Selected};
