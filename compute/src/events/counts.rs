//! The ledger of a stream: every record is an event, or is set aside for one reason, or has been erased or has expired.

use serde::{Deserialize, Serialize};

/// What became of some records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub events: u64,
    pub bad: u64,
    pub duplicate: u64,
    pub excluded: u64,
    pub erased: u64,
    pub expired: u64,
    /// Of all those, the ones that are not the first in their record.
    pub further_items: u64,
}

impl Counts {
    pub fn items(self) -> u64 {
        self.events + self.bad + self.duplicate + self.excluded + self.erased + self.expired
    }

    pub fn records(self) -> u64 {
        self.items() - self.further_items
    }

    /// The same records, once these of their events and set-aside records have expired.
    pub fn without(self, gone: Self) -> Self {
        Self {
            events: self.events - gone.events,
            bad: self.bad - gone.bad,
            duplicate: self.duplicate - gone.duplicate,
            excluded: self.excluded - gone.excluded,
            expired: self.expired + gone.items(),
            ..self
        }
    }
}

impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { events, bad, duplicate, excluded, erased, expired, .. } = *self;
        write!(f, "{events} events + {bad} bad + {duplicate} duplicate + {excluded} excluded")?;
        let gone = [(erased, "erased"), (expired, "expired")].into_iter();
        gone.filter(|(count, _)| *count > 0).try_for_each(|(count, kind)| write!(f, " + {count} {kind}"))
    }
}

impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            events: self.events + other.events,
            bad: self.bad + other.bad,
            duplicate: self.duplicate + other.duplicate,
            excluded: self.excluded + other.excluded,
            erased: self.erased + other.erased,
            expired: self.expired + other.expired,
            further_items: self.further_items + other.further_items,
        }
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, counts| sum + counts)
    }
}
