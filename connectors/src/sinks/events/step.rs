//! What a sink of events does next. These are decisions only, and ask no store.

use std::collections::BTreeMap;
use std::time::Duration;

use brackish_compute::Failure;
use brackish_schemas::{Offset, Offsets, Partition};

use crate::sinks::BatchPolicy;

#[derive(Debug, PartialEq)]
pub enum Step {
    Deliver,
    /// Events wait for more to come, so that one delivery takes them all.
    Gather,
    /// The next version of the query takes over.
    Switch,
    Idle,
}

pub struct Situation {
    /// How many offsets lie between the sink and the furthest that its present version may go.
    pub backlog: u64,
    /// A later revision has another version of the query.
    pub has_successor: bool,
    pub since_last_delivery: Option<Duration>,
}

/// A version that fails on an event may go no further than that event, and so gives way to the next one there.
pub fn next_step(policy: BatchPolicy, Situation { backlog, has_successor, since_last_delivery }: Situation) -> Step {
    let is_due = backlog >= policy.records as u64 || since_last_delivery.is_none_or(|time| time >= policy.every);
    match backlog {
        0 if has_successor => Step::Switch,
        0 => Step::Idle,
        _ if has_successor || is_due => Step::Deliver,
        _ => Step::Gather,
    }
}

/// Each partition ends before its first event that cannot be delivered.
pub fn before_failures(limit: &Offsets, blocked: &BTreeMap<Partition, Failure>) -> Offsets {
    let stop = |partition, end: Offset| blocked.get(&partition).map_or(end, |failure| end.min(failure.place.offset));
    limit.iter().map(|(partition, end)| (partition, stop(partition, end))).collect()
}

/// What is left of an unfinished delivery. The log of an epoch before `epoch` is lost, with all that is past `ends`.
pub fn without_lost_records(pending: &Offsets, epoch: i32, ends: &Offsets) -> Offsets {
    let left =
        |partition: Partition, end: Offset| if partition.epoch < epoch { end.min(ends.get(partition)) } else { end };
    pending.iter().map(|(partition, end)| (partition, left(partition, end))).collect()
}

#[cfg(test)]
mod tests {
    use brackish_schemas::Place;

    use super::*;

    const POLICY: BatchPolicy = BatchPolicy { records: 100, every: Duration::from_secs(60), repeats_exactly: false };
    const OLD: Partition = Partition { epoch: 1, index: 0 };
    const NEW: Partition = Partition { epoch: 2, index: 0 };

    fn step(backlog: u64, has_successor: bool, seconds: Option<u64>) -> Step {
        next_step(POLICY, Situation { backlog, has_successor, since_last_delivery: seconds.map(Duration::from_secs) })
    }

    fn offsets(old: i64, new: i64) -> Offsets {
        [(OLD, Offset(old)), (NEW, Offset(new))].into_iter().collect()
    }

    #[test]
    fn events_gather_until_they_are_many_or_have_waited() {
        assert_eq!(step(99, false, Some(59)), Step::Gather);
        assert_eq!(step(100, false, Some(0)), Step::Deliver);
        assert_eq!(step(1, false, Some(60)), Step::Deliver);
        assert_eq!(step(1, false, None), Step::Deliver);
        assert_eq!(step(0, false, None), Step::Idle);
    }

    #[test]
    fn a_version_delivers_its_rest_at_once_before_the_next_takes_over() {
        assert_eq!(step(1, true, Some(0)), Step::Deliver);
        assert_eq!(step(0, true, Some(0)), Step::Switch);
    }

    #[test]
    fn a_failure_holds_up_its_own_partition_only() {
        let failure = Failure { place: Place { partition: OLD, offset: Offset(4), item: 0 }, cause: String::new() };
        assert_eq!(before_failures(&offsets(9, 9), &[(OLD, failure)].into()), offsets(4, 9));
    }

    #[test]
    fn only_an_earlier_epoch_cuts_an_unfinished_delivery_short() {
        assert_eq!(without_lost_records(&offsets(9, 9), 2, &offsets(5, 5)), offsets(5, 9));
    }
}
