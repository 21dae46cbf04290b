//! The times of the writes to one table. Cassandra keeps the write with the latest time and drops the other silently,
//! so they must never go back, whatever the clocks of the machines that take turns at a sink.
//!
//! A writer reserves times in the catalog before it uses them, and starts past all that were reserved before it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use brackish_error::{Error, Result, ensure};
use brackish_runtime::now;
use brackish_stores::Register;
use brackish_stores::storage::{Storage, nonce};
use serde::{Deserialize, Serialize};

/// How far ahead of the clock a writer reserves, and how long it goes on before it looks for others' reservations.
pub const LEASE_TIME: Duration = Duration::from_secs(1);
/// What a writer reserves while its clock is behind, and each write takes the next microsecond.
const LEASE_MICROS: i64 = 10_000;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Reserved {
    /// No write has a later time.
    until: i64,
    /// The latest run of each sink that writes to the table, by the sink's id.
    runs: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Default)]
struct Lease {
    /// The next write must be later.
    last: i64,
    until: i64,
}

impl Lease {
    fn next(self, clock: i64) -> i64 {
        clock.max(self.last + 1)
    }

    /// `reserved` is the end of the latest lease, which may be another writer's.
    fn renewed(self, reserved: i64, clock: i64) -> Self {
        let last = if reserved == self.until { self.last } else { self.last.max(reserved) };
        let until = reserved.max(clock + LEASE_TIME.as_micros() as i64).max(last + LEASE_MICROS);
        Self { last, until }
    }
}

pub struct WriteTimes {
    reserved: Register<Reserved>,
    /// Random.
    run: String,
    /// The id of the sink that this is a run of. A replay is none.
    sink: Option<String>,
    lease: Lease,
    renewed: Option<Instant>,
}

impl WriteTimes {
    pub fn new(storage: &Storage, keyspace: &str, table: &str) -> Self {
        let reserved = Register::new(storage, &format!("catalog/write-times/{keyspace}.{table}"));
        Self { reserved, run: nonce(), sink: None, lease: Lease::default(), renewed: None }
    }

    /// An earlier run of the sink can then renew no lease. So if it was only frozen, its late writes lose to ours.
    pub async fn take_over(&mut self, sink: &str) -> Result<()> {
        let enter = |reserved: &mut Reserved| Ok::<_, Error>(reserved.runs.insert(sink.to_owned(), self.run.clone()));
        self.reserved.change(enter).await?;
        self.sink = Some(sink.to_owned());
        Ok(())
    }

    /// For a time that was found in Cassandra, which a catalog from a backup may not know of.
    pub fn stay_after(&mut self, time: i64) {
        self.lease.last = self.lease.last.max(time);
    }

    pub async fn next(&mut self) -> Result<i64> {
        let clock = now().0;
        if self.lease.next(clock) > self.lease.until || self.renewed.is_none_or(|at| at.elapsed() >= LEASE_TIME) {
            let asked = Instant::now();
            self.lease = self.reserved.change(|reserved| self.renew(reserved, clock)).await?;
            self.renewed = Some(asked);
        }
        self.lease.last = self.lease.next(clock);
        Ok(self.lease.last)
    }

    fn renew(&self, reserved: &mut Reserved, clock: i64) -> Result<Lease> {
        let is_latest = self.sink.as_ref().is_none_or(|sink| reserved.runs.get(sink) == Some(&self.run));
        ensure!(is_latest, Conflict, "another process has taken it over");
        let lease = self.lease.renewed(reserved.until, clock);
        reserved.until = lease.until;
        Ok(lease)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000_000;

    #[test]
    fn a_writer_with_a_slower_clock_starts_past_all_that_was_reserved() {
        let first = Lease::default().renewed(0, 5 * HOUR);
        assert_eq!(first.next(5 * HOUR), 5 * HOUR);
        let second = Lease::default().renewed(first.until, 4 * HOUR);
        assert!((first.until + 1..=second.until).contains(&second.next(4 * HOUR)));
    }

    #[test]
    fn a_lone_writer_keeps_to_its_clock_unless_that_goes_back() {
        let first = Lease { last: 5 * HOUR, ..Lease::default().renewed(0, 5 * HOUR) };
        assert_eq!(first.renewed(first.until, 5 * HOUR + 9).next(5 * HOUR + 9), 5 * HOUR + 9);
        let behind = first.renewed(first.until, HOUR);
        assert_eq!(behind.next(HOUR), 5 * HOUR + 1);
        assert_eq!(behind.until, first.until);
    }

    #[test]
    fn restarts_do_not_run_away_from_the_clock() {
        let clocks = (0..1_000).map(|restart| HOUR + restart * 250_000);
        clocks.fold(0, |reserved, clock| {
            let lease = Lease::default().renewed(reserved, clock);
            assert!(lease.next(clock) - clock <= LEASE_TIME.as_micros() as i64);
            lease.until
        });
    }
}
