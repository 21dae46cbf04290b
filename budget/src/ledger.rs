//! What each running query holds, and which one gives way when they hold too much together.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Reading a stream takes some batches on each core, however low the limit is set.
const LEAST_LIMIT: usize = 256 << 20;
/// A query is weighed against the others whenever it has grown by this much. One that holds less is never stopped.
const STEP: usize = 1 << 20;
/// Queries that together hold less than one in this many of the limit are not to blame for another's failure.
const HARMLESS_SHARE: usize = 64;
/// How long the others wait for a stopped query to free its memory.
const UNWINDING_TIME: Duration = Duration::from_secs(5);

static LIMIT: AtomicUsize = AtomicUsize::new(1 << 30);
static RUNNING: Mutex<Vec<Weak<Ledger>>> = Mutex::new(Vec::new());

/// For all the queries of this process together.
pub fn set_limit(bytes: usize) {
    LIMIT.store(bytes, Relaxed);
}

pub fn limit() -> usize {
    LIMIT.load(Relaxed)
}

/// Why a query was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// It would fail again.
    #[error("the query needs more memory than the limit `query_memory`")]
    TooLarge,
    /// It may succeed later.
    #[error("the queries under way need more memory than the limit `query_memory`, and this one gave way")]
    Crowded,
    #[error("the query was cancelled")]
    Cancelled,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// It can only be cancelled.
    Unlimited,
    Ordinary,
    /// Ordinary ones give way to it.
    Urgent,
}

pub(crate) struct Ledger {
    pub kind: Kind,
    /// Stopping that stops this too.
    parent: Option<Arc<Ledger>>,
    /// Its large blocks keep this alive, and may outlive the query.
    pub large: Arc<AtomicUsize>,
    pub small: AtomicUsize,
    pub exempt: AtomicUsize,
    /// What it held when it was last weighed, or less if it has held less since.
    weighed: AtomicUsize,
    stop: OnceLock<(Stop, Instant)>,
}

impl Ledger {
    pub fn open(kind: Kind, parent: Option<Arc<Self>>) -> Arc<Self> {
        let (large, small, exempt, weighed, stop) = Default::default();
        let ledger = Arc::new(Self { kind, parent, large, small, exempt, weighed, stop });
        if kind != Kind::Unlimited {
            let mut running = RUNNING.lock();
            running.retain(|other| other.strong_count() > 0);
            running.push(Arc::downgrade(&ledger));
        }
        ledger
    }

    pub fn held(&self) -> usize {
        (self.large.load(Relaxed) + self.small.load(Relaxed)).saturating_sub(self.exempt.load(Relaxed))
    }

    pub fn stop(&self, why: Stop) {
        self.stop.get_or_init(|| (why, Instant::now()));
    }

    pub fn stopped(&self) -> Option<Stop> {
        self.stop.get().map(|(why, _)| *why).or_else(|| self.parent.as_ref()?.stopped())
    }

    fn running() -> Vec<Arc<Self>> {
        RUNNING.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn is_crowded(&self) -> bool {
        let others = Self::running().into_iter().filter(|other| !std::ptr::eq(other.as_ref(), self));
        others.map(|other| other.held()).sum::<usize>() >= limit().max(LEAST_LIMIT) / HARMLESS_SHARE
    }

    /// Stops whichever queries must go so that this one can have `wanted` more. It is false while they still hold it.
    pub fn make_room(&self, wanted: usize) -> bool {
        let needed = self.held().saturating_add(wanted);
        if self.kind == Kind::Unlimited || needed < self.weighed.fetch_min(needed, Relaxed).saturating_add(STEP) {
            return true;
        }
        let limit = limit().max(LEAST_LIMIT);
        let claim = |ledger: &Arc<Self>| Claim {
            held: ledger.held(),
            wanted: if std::ptr::eq(ledger.as_ref(), self) { wanted } else { 0 },
            is_urgent: ledger.kind == Kind::Urgent,
        };
        let (mut going, mut stopped): (Vec<_>, Vec<_>) =
            Self::running().into_iter().partition(|ledger| ledger.stop.get().is_none());
        while let Some((index, why)) = verdict(&going.iter().map(claim).collect::<Vec<_>>(), limit) {
            going[index].stop(why);
            stopped.push(going.swap_remove(index));
        }
        // One that ended in the ordinary way may have left blocks in a cache, which nobody is about to free.
        stopped.retain(|ledger| {
            ledger.stop.get().is_some_and(|(why, at)| *why != Stop::Cancelled && at.elapsed() < UNWINDING_TIME)
        });
        let has_room = stopped.is_empty() || fits(&going.iter().chain(&stopped).map(claim).collect::<Vec<_>>(), limit);
        if has_room {
            self.weighed.store(needed, Relaxed);
        }
        has_room
    }
}

#[derive(Clone, Copy)]
struct Claim {
    held: usize,
    wanted: usize,
    is_urgent: bool,
}

impl Claim {
    fn size(&self) -> usize {
        self.held.saturating_add(self.wanted)
    }
}

/// An operator may copy all that it holds between two checks, so room is kept for half as much again as the largest has.
fn fits(claims: &[Claim], limit: usize) -> bool {
    let next_step = claims.iter().map(|claim| claim.wanted.max(claim.held / 2)).max().unwrap_or(0);
    claims.iter().map(|claim| claim.held).sum::<usize>().saturating_add(next_step) <= limit
}

/// Which query gives way, if one must.
fn verdict(claims: &[Claim], limit: usize) -> Option<(usize, Stop)> {
    if fits(claims, limit) {
        return None;
    }
    if let Some(index) = claims.iter().position(|claim| !fits(&[*claim], limit)) {
        return Some((index, Stop::TooLarge));
    }
    let large = claims.iter().enumerate().filter(|(_, claim)| claim.size() >= STEP);
    let (index, claim) = large.max_by_key(|(_, claim)| (!claim.is_urgent, claim.size()))?;
    let others = claims.iter().map(Claim::size).sum::<usize>() - claim.size();
    Some((index, if others < limit / HARMLESS_SHARE { Stop::TooLarge } else { Stop::Crowded }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: usize = 900 * STEP;

    fn holding(steps: usize) -> Claim {
        Claim { held: steps * STEP, wanted: 0, is_urgent: false }
    }

    #[test]
    fn one_query_alone_may_hold_two_thirds() {
        assert_eq!(verdict(&[holding(600)], LIMIT), None);
        assert_eq!(verdict(&[holding(601)], LIMIT), Some((0, Stop::TooLarge)));
        assert_eq!(verdict(&[holding(2), holding(600)], LIMIT), Some((1, Stop::TooLarge)));
    }

    #[test]
    fn the_largest_gives_way_and_may_try_again() {
        assert_eq!(verdict(&[holding(300), holding(400), holding(10)], LIMIT), Some((1, Stop::Crowded)));
    }

    #[test]
    fn one_that_could_never_fit_takes_no_other_with_it() {
        let greedy = Claim { wanted: usize::MAX, is_urgent: true, ..holding(0) };
        assert_eq!(verdict(&[holding(500), greedy], LIMIT), Some((1, Stop::TooLarge)));
    }

    #[test]
    fn others_give_way_to_an_urgent_one() {
        let urgent = Claim { is_urgent: true, ..holding(500) };
        assert_eq!(verdict(&[urgent, holding(200), holding(0)], LIMIT), Some((1, Stop::Crowded)));
    }
}
