//! The memory that operators declare, which tells them when to spill.

use std::fmt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use brackish_budget::Stop;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation,
};

/// With less than this, a sort spills so often that it cannot merge the files.
const LEAST_FOR_SPILLING: usize = 64 << 20;

/// The sorts and aggregates of all queries share a third of the limit, so they spill well before a budget stops them.
static SPILLING: LazyLock<FairSpillPool> = LazyLock::new(|| {
    let limit = brackish_budget::limit();
    FairSpillPool::new((limit / 3).max(LEAST_FOR_SPILLING).min(limit))
});

/// What cannot spill is counted for each query apart. In a shared pool whoever asked last would fail, however little it
/// held, whereas the budgets stop the largest.
#[derive(Debug)]
pub struct QueryPool {
    own: GreedyMemoryPool,
    has_refused: AtomicBool,
}

impl QueryPool {
    pub fn new() -> Self {
        Self { own: GreedyMemoryPool::new(brackish_budget::limit()), has_refused: AtomicBool::new(false) }
    }

    fn of(&self, consumer: &MemoryConsumer) -> &dyn MemoryPool {
        if consumer.can_spill() { &*SPILLING } else { &self.own }
    }

    /// Why an operator ran out of memory.
    pub fn blame(&self) -> Stop {
        let is_own_fault = self.has_refused.load(Ordering::Relaxed) || !brackish_budget::is_crowded();
        if is_own_fault { Stop::TooLarge } else { Stop::Crowded }
    }
}

impl fmt::Display for QueryPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for QueryPool {
    fn name(&self) -> &str {
        "query_memory"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.of(consumer).register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.of(consumer).unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.of(reservation.consumer()).grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.of(reservation.consumer()).shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let outcome = self.of(reservation.consumer()).try_grow(reservation, bytes);
        if outcome.is_err() && !reservation.consumer().can_spill() {
            self.has_refused.store(true, Ordering::Relaxed);
        }
        outcome
    }

    fn reserved(&self) -> usize {
        self.own.reserved() + SPILLING.reserved()
    }
}
