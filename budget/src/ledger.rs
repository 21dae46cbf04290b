//! What each running query holds, and which one gives way when they hold too much together.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use brackish_error::{Error, err};
use parking_lot::Mutex;

use crate::freed;

/// Reading a stream takes some batches on each core, however low the limit is set.
const LEAST_LIMIT: usize = 256 << 20;
/// A query is weighed against the others whenever it has grown by this much. One that holds less is never stopped.
const STEP: usize = 1 << 20;
/// Room for a step of this size is kept from other threads while the step is taken.
const LARGE_STEP: usize = 16 << 20;
/// Queries that together hold less than one in this many of the limit are not to blame for another's failure.
const HARMLESS_SHARE: usize = 64;
/// How long the others wait for a stopped query to free its memory.
const UNWINDING_TIME: Duration = Duration::from_secs(30);

static LIMIT: AtomicUsize = AtomicUsize::new(1 << 30);
static RUNNING: Mutex<Vec<Weak<Ledger>>> = Mutex::new(Vec::new());
/// Held from weighing to promising, so that two threads are not given the same room.
static WEIGHING: Mutex<()> = Mutex::new(());

/// For all the queries of this process together.
pub fn set_limit(bytes: usize) {
    LIMIT.store(bytes, Relaxed);
}

pub fn limit() -> usize {
    LIMIT.load(Relaxed)
}

/// Why a query was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It would fail again.
    TooLarge,
    /// It may succeed later.
    Crowded,
    Cancelled,
}

impl From<Stop> for Error {
    fn from(why: Stop) -> Self {
        match why {
            Stop::TooLarge => err!(MemoryLimit, "the query needs more memory than the limit `query_memory`"),
            Stop::Crowded => err!(
                Crowded,
                "the queries under way need more memory than the limit `query_memory`, and this one gave way"
            ),
            Stop::Cancelled => err!(Cancelled, "the query was cancelled"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// It can only be cancelled.
    Unlimited,
    Ordinary,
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
    promised: Mutex<Promised>,
    stop: OnceLock<(Stop, Instant)>,
}

/// The room that a query's threads were given for the steps that they are taking.
#[derive(Default)]
struct Promised {
    bytes: usize,
    /// What the query held before those steps.
    base: usize,
}

/// Dropping it gives back whatever room is left.
pub(crate) struct Promise {
    ledger: Arc<Ledger>,
    bytes: usize,
}

impl Drop for Promise {
    fn drop(&mut self) {
        let mut promised = self.ledger.promised.lock();
        *promised = Promised { bytes: promised.bytes - self.bytes, base: self.ledger.held() };
    }
}

pub(crate) enum Room {
    Made(Option<Promise>),
    /// Stopped queries still hold it.
    NotYet,
}

impl Ledger {
    pub fn open(kind: Kind, parent: Option<Arc<Self>>) -> Arc<Self> {
        let ledger = Arc::new(Self {
            kind,
            parent,
            large: Default::default(),
            small: Default::default(),
            exempt: Default::default(),
            weighed: Default::default(),
            promised: Default::default(),
            stop: Default::default(),
        });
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

    /// What it was promised and has not taken yet.
    fn owed(&self) -> usize {
        let promised = self.promised.lock();
        promised.bytes.saturating_sub(self.held().saturating_sub(promised.base))
    }

    fn promise(self: &Arc<Self>, bytes: usize) -> Promise {
        let mut promised = self.promised.lock();
        if promised.bytes == 0 {
            promised.base = self.held();
        }
        promised.bytes += bytes;
        Promise { ledger: Arc::clone(self), bytes }
    }

    /// Stops whichever queries must go so that this one can have `wanted` more.
    pub fn make_room(self: &Arc<Self>, wanted: usize) -> Room {
        let needed = self.held().saturating_add(wanted);
        let has_grown = needed >= self.weighed.fetch_min(needed, Relaxed).saturating_add(STEP);
        if self.kind == Kind::Unlimited || self.stopped().is_some() || !has_grown && wanted < LARGE_STEP {
            return Room::Made(None);
        }
        let limit = limit().max(LEAST_LIMIT);
        let claim = |ledger: &Arc<Self>| Claim {
            held: ledger.held(),
            wanted: ledger.owed().saturating_add(if Arc::ptr_eq(ledger, self) { wanted } else { 0 }),
        };
        let weighing = WEIGHING.lock();
        let (mut going, mut stopped): (Vec<_>, Vec<_>) =
            Self::running().into_iter().partition(|ledger| ledger.stop.get().is_none());
        while let Some((index, why)) = verdict(&going.iter().map(claim).collect::<Vec<_>>(), limit) {
            going[index].stop(why);
            stopped.push(going.swap_remove(index));
        }
        // One that stopped long ago may have left blocks in a cache, which nobody is about to free.
        stopped.retain(|ledger| ledger.stop.get().is_some_and(|(_, at)| at.elapsed() < UNWINDING_TIME));
        let claims: Vec<_> = going.iter().chain(&stopped).map(claim).collect();
        if self.stopped().is_some() || !stopped.is_empty() && !fits(&claims, limit) {
            return Room::NotYet;
        }
        let promise = (wanted >= LARGE_STEP).then(|| self.promise(wanted));
        drop(weighing);
        self.weighed.store(needed, Relaxed);
        freed::keep_within(limit.saturating_sub(demand(&claims)));
        Room::Made(promise)
    }
}

#[derive(Clone, Copy)]
struct Claim {
    held: usize,
    wanted: usize,
}

impl Claim {
    fn size(&self) -> usize {
        self.held.saturating_add(self.wanted)
    }
}

/// An operator may copy all that it holds between two checks, so room is kept for half as much again as the largest has.
fn demand(claims: &[Claim]) -> usize {
    let unannounced = claims.iter().map(|claim| (claim.held / 2).saturating_sub(claim.wanted)).max().unwrap_or(0);
    claims.iter().map(Claim::size).fold(unannounced, usize::saturating_add)
}

fn fits(claims: &[Claim], limit: usize) -> bool {
    demand(claims) <= limit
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
    let (index, claim) = large.max_by_key(|(_, claim)| claim.size())?;
    let others = claims.iter().map(Claim::size).sum::<usize>() - claim.size();
    Some((index, if others < limit / HARMLESS_SHARE { Stop::TooLarge } else { Stop::Crowded }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: usize = 900 * STEP;

    fn holding(steps: usize) -> Claim {
        Claim { held: steps * STEP, wanted: 0 }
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
        let greedy = Claim { wanted: usize::MAX, ..holding(0) };
        assert_eq!(verdict(&[holding(500), greedy], LIMIT), Some((1, Stop::TooLarge)));
    }

    #[test]
    fn the_same_room_is_not_given_to_two_steps() {
        let step = |steps| Claim { wanted: steps * STEP, ..holding(0) };
        assert_eq!(verdict(&[step(400), step(500)], LIMIT), None);
        assert_eq!(verdict(&[step(500), step(600)], LIMIT), Some((1, Stop::Crowded)));
    }

    #[test]
    fn a_promise_counts_until_it_is_used_or_dropped() {
        let ledger = Ledger::open(Kind::Unlimited, None);
        ledger.small.store(7, Relaxed);
        let promise = ledger.promise(100);
        ledger.small.store(37, Relaxed);
        assert_eq!(ledger.owed(), 70);
        drop(promise);
        assert_eq!(ledger.owed(), 0);
    }
}
