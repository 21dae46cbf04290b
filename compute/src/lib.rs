//! What both layers compute.
//!
//! A [`Program`] is one revision of the definitions, planned by DataFusion. Each materialized view is split. What treats
//! each event by itself, up to an aggregate, is a [`Fold`], which turns events into a [`Partial`] and merges partials.
//! Each operator above that has a key is a [`Stage`], which turns changes of its inputs into changes of its output. What
//! is left is the finish, an ordinary plan that reads the folds' merged results and the stages' outputs as tables.
//!
//! The one invariant: a result never depends on how the events were split into batches or in what order partials were
//! merged, apart from float rounding. Nothing here does I/O; the stores are reached through a [`Reading`].
//!
//! | Folder | Job |
//! | --- | --- |
//! | `program` | Planning the definitions and queries, and splitting each view |
//! | `events` | From records to events, and what is set aside |
//! | `pipeline` | The steps below an aggregate, which treat each event by itself |
//! | `fold` | From events to partial state, and from that to sealed history |
//! | `merge` | Links, and merging them with the state at the cut |
//! | `stage` | The operators above the folds, and their indexes |
//! | `model` | Fitting, learning and predicting |
//! | `reading` | The tables through which a plan reads the stores |
//! | `engine` | Running a plan within its budget |
//! | `rows` | Encoding, hashing and comparing batches of rows, and changes to them |

pub mod engine;
mod events;
mod fold;
mod merge;
pub mod model;
mod pipeline;
mod program;
mod reading;
mod rows;
mod stage;

pub use events::{
    Counts, Identity, Newest, Seen, Sifted, Sifting, StreamPlan, duplicates, set_aside_places, set_aside_schema,
};
pub use fold::signature::Signature;
pub use fold::{Failure, Fold, Folding, Partial};
pub use merge::batch_view::BatchView;
pub use merge::key_filter::KeyFilter;
pub use merge::link::{Chain, Link, furthest_path};
pub use merge::overlay::Overlay;
pub use pipeline::select::{Select, Selected};
pub use program::{
    AlertPlan, DIALECT, MAX_WHOLE_BYTES, Program, Query, ReferenceTable, Sealed, SinkPlan, Spread, Step, ViewPlan,
    declared_type, explain, explained, is_the_querys, of_planning, of_running, split_own_failure, stamp,
};
pub use reading::{BatchSource, Found, Needs, Periods, Reading, alerts_schema, revisions_schema, table_of};
pub use rows::diff::Diff;
pub use rows::hashed::{ALL_HASHES, Hashed, Hashes};
pub use rows::ipc;
pub use stage::{Branch, Changed, Failures, Following, Indexes, Origin, Slot, Stage};
