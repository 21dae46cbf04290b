//! Memory that queries have freed, and that the allocator may still keep.
//!
//! It keeps freed blocks for a second or more, and a new block often does not fit in them. One query after another could
//! so take a multiple of the limit from the system, though each stayed within it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Less is not worth a pass over the heap.
const LEAST_BYTES: usize = 32 << 20;

static BYTES: AtomicUsize = AtomicUsize::new(0);
static COLLECT: OnceLock<fn()> = OnceLock::new();

/// `collect` makes the allocator give its free memory back to the system.
pub fn set_collector(collect: fn()) {
    COLLECT.get_or_init(|| collect);
}

pub(crate) fn add(bytes: usize) {
    BYTES.fetch_add(bytes, Relaxed);
}

/// Gives it back if there may be more than `room`.
pub(crate) fn keep_within(room: usize) {
    let taken = BYTES.fetch_update(Relaxed, Relaxed, |bytes| (bytes > room.max(LEAST_BYTES)).then_some(0));
    if let (Ok(_), Some(collect)) = (taken, COLLECT.get()) {
        collect();
    }
}
