//! The memory of a recompute's sort.
//!
//! In one of DataFusion's shared pools, a sorter that merges its spills takes all that is free, and another then fails
//! for want of the memory that it needs to spill. Here each has a limit of its own.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};

/// What a sorter holds before it spills. DataFusion counts each batch twice.
const SORTING: usize = 160 << 20;
/// With wide events, one batch of a spill can be all that a sorter held, and a merge needs two.
const MERGING: usize = 2 * SORTING;

#[derive(Debug, Default)]
pub struct SortMemory(AtomicUsize);

impl MemoryPool for SortMemory {
    fn name(&self) -> &str {
        "the sort of new events"
    }

    fn grow(&self, _: &MemoryReservation, additional: usize) {
        self.0.fetch_add(additional, Ordering::Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, shrink: usize) {
        self.0.fetch_sub(shrink, Ordering::Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let limit = if reservation.consumer().can_spill() { SORTING } else { MERGING };
        if reservation.size() + additional > limit {
            return resources_err!("{self} needs more than its limit of {} MiB for each core", limit >> 20);
        }
        self.grow(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

impl fmt::Display for SortMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
