//! Merging the state at the cut with the links: `batch_view` if that state is held whole, and `overlay` if it is in runs.

pub mod batch_view;
pub mod key_filter;
pub mod key_index;
pub mod link;
pub mod overlay;
