//! Which of a database's open transactions may still commit a row behind those that a source has read.
//!
//! Each poll lists the open transactions before it reads. One that is not in that list has either ended, so that the
//! poll sees its rows, or has yet to begin.

use std::collections::HashMap;
use std::time::Duration;

use brackish_schemas::Time;

use crate::connections::database::{Listing, Transaction};

/// How long a database may go on giving old lists before it counts as one that cannot say.
const STALE_TIME: Duration = Duration::from_mins(1);
/// A transaction that began just after a poll did may be older than that poll's rows.
const FIRST_LIST_MARGIN: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub struct Oldest {
    /// It began after this.
    since: Time,
    pub label: String,
}

/// What one poll knows of rows that may come late.
#[derive(Clone)]
pub struct Horizon {
    pub started: Time,
    pub wait: Duration,
    pub oldest: Option<Oldest>,
    /// Why the database cannot say which transactions are open.
    pub blind: Option<String>,
}

impl Horizon {
    /// Whether a transaction may be open still that was open during the poll which began at `seen`.
    pub fn holds(&self, seen: Time) -> bool {
        self.oldest.as_ref().is_some_and(|oldest| oldest.since <= seen)
    }

    /// Whether this poll is the last that must look behind what was read at `seen`.
    pub fn has_passed(&self, seen: Time) -> bool {
        !self.holds(seen) && self.started.since(seen) >= self.wait
    }

    /// A row that is dated further back than this has committed by now.
    pub fn reach(&self) -> Duration {
        self.wait + self.oldest.as_ref().map_or(Duration::ZERO, |oldest| self.started.since(oldest.since))
    }
}

pub fn before(time: Time, length: Duration) -> Time {
    Time(time.0.saturating_sub(i64::try_from(length.as_micros()).unwrap_or(i64::MAX)))
}

pub fn after(time: Time, length: Duration) -> Time {
    Time(time.0.saturating_add(i64::try_from(length.as_micros()).unwrap_or(i64::MAX)))
}

/// Follows the open transactions from poll to poll, since a database may not tell when another account's began.
#[derive(Default)]
pub struct Watch {
    listed: Option<Time>,
    stale_since: Option<Time>,
    since: HashMap<String, Time>,
    oldest: Option<Oldest>,
}

impl Watch {
    /// `listing` was asked for after `started`.
    pub fn observe(&mut self, listing: Listing, started: Time, wait: Duration) -> Horizon {
        let mut horizon = Horizon { started, wait, oldest: None, blind: None };
        match listing {
            Listing::Open(open) => {
                self.replace(open, started);
                horizon.oldest = self.oldest.clone();
            }
            Listing::Stale if started.since(*self.stale_since.get_or_insert(started)) < STALE_TIME => {
                let since = self.listed.unwrap_or_default().min(started);
                horizon.oldest = self.oldest.clone().or(Some(Oldest { since, label: "not listed yet".into() }));
            }
            Listing::Stale => horizon.blind = Some("its list is read too often to be renewed".into()),
            Listing::Unavailable(reason) => horizon.blind = Some(reason),
        }
        horizon
    }

    fn replace(&mut self, open: Vec<Transaction>, started: Time) {
        let known = std::mem::take(&mut self.since);
        self.oldest = None;
        for Transaction { ids, label, age } in open {
            let since = ids.iter().filter_map(|id| known.get(id).copied()).min().or(self.listed);
            // Our clock may have gone back since.
            let since = since.unwrap_or_else(|| before(started, age + FIRST_LIST_MARGIN)).min(started);
            self.since.extend(ids.into_iter().map(|id| (id, since)));
            if self.oldest.as_ref().is_none_or(|oldest| since < oldest.since) {
                self.oldest = Some(Oldest { since, label });
            }
        }
        self.listed = Some(started);
        self.stale_since = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(number: i64) -> Time {
        Time((1_000_000 + number) * 1_000_000)
    }

    fn open(ids: &[&str]) -> Listing {
        let ids = ids.iter().map(|id| id.to_string()).collect();
        Listing::Open(vec![Transaction { ids, label: String::new(), age: Duration::ZERO }])
    }

    fn observe(watch: &mut Watch, listing: Listing, at: i64) -> Horizon {
        watch.observe(listing, second(at), Duration::from_secs(1))
    }

    #[test]
    fn a_transaction_holds_what_was_read_since_the_last_list_without_it() {
        let mut watch = Watch::default();
        observe(&mut watch, Listing::Open(Vec::new()), 10);
        observe(&mut watch, open(&["session"]), 20);
        observe(&mut watch, open(&["session", "xid"]), 30);
        let horizon = observe(&mut watch, open(&["xid"]), 40);
        assert!(horizon.has_passed(second(9)));
        assert!(!horizon.has_passed(second(10)));
        assert!(observe(&mut watch, open(&["another"]), 50).has_passed(second(39)));
    }

    #[test]
    fn an_old_list_lets_nothing_newer_pass_until_the_database_counts_as_blind() {
        let mut watch = Watch::default();
        observe(&mut watch, Listing::Open(Vec::new()), 10);
        assert!(!observe(&mut watch, Listing::Stale, 20).has_passed(second(10)));
        let horizon = observe(&mut watch, Listing::Stale, 80);
        assert!(horizon.has_passed(second(10)) && horizon.blind.is_some());
    }
}
