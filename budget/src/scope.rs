//! Which query a thread is working for, and the checks that may stop it.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::runtime::{Handle, RuntimeFlavor};

use crate::freed;
use crate::ledger::{Ledger, Promise, Room};

/// A query that has run this long without a pause should let other tasks have the thread.
const TURN: Duration = Duration::from_millis(20);
/// If it cannot pause, as in planning, the other tasks move to another thread after this long.
const LONG_TURN: Duration = Duration::from_millis(250);
const WAIT: Duration = Duration::from_millis(2);

#[derive(Clone)]
pub(crate) struct Scope {
    pub ledger: Arc<Ledger>,
    /// Without it, memory is only counted.
    pub may_stop: bool,
}

thread_local! {
    static CURRENT: RefCell<Option<Scope>> = const { RefCell::new(None) };
    /// When the outermost scope was entered.
    static BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
    /// The bytes of small blocks that were allocated, less those that were freed, since they were last booked.
    static SMALL: Cell<isize> = const { Cell::new(0) };
    /// For the step that this thread is taking. It lasts until the next check.
    static PROMISE: Cell<Option<Promise>> = const { Cell::new(None) };
}

pub(crate) fn add_small(bytes: isize) {
    SMALL.set(SMALL.get().wrapping_add(bytes));
}

/// The allocator calls this at any time, also while the thread ends.
pub(crate) fn payer() -> Option<Arc<AtomicUsize>> {
    CURRENT.try_with(|current| Some(Arc::clone(&current.try_borrow().ok()?.as_ref()?.ledger.large))).ok()?
}

pub(crate) fn current() -> Option<Scope> {
    CURRENT.with_borrow(Clone::clone)
}

fn book_small(scope: Option<&Scope>) {
    let bytes = SMALL.take();
    if let Some(scope) = scope.filter(|_| bytes != 0) {
        // It may free small blocks that others allocated, which must not hide its large ones.
        scope.ledger.small.fetch_update(Relaxed, Relaxed, |held| Some(held.saturating_add_signed(bytes))).ok();
        freed::add(bytes.min(0).unsigned_abs());
    }
}

fn switch(scope: Option<Scope>) -> Option<Scope> {
    let left = CURRENT.replace(scope);
    book_small(left.as_ref());
    left
}

pub(crate) fn within<T>(scope: Option<Scope>, work: impl FnOnce() -> T) -> T {
    struct Restore {
        outer: Option<Scope>,
        is_outermost: bool,
    }
    impl Drop for Restore {
        fn drop(&mut self) {
            switch(self.outer.take());
            if self.is_outermost {
                BEGAN.set(None);
                PROMISE.set(None);
            }
        }
    }
    let is_outermost = scope.is_some() && BEGAN.get().is_none();
    if is_outermost {
        BEGAN.set(Some(Instant::now()));
    }
    let _restore = Restore { outer: switch(scope), is_outermost };
    work()
}

/// Runs work whose result all queries share, so that the one which happens to do it neither pays nor cuts it short.
pub fn shared<T>(work: impl FnOnce() -> T) -> T {
    within(None, work)
}

/// Unwinds if the query has been stopped, or holds too much.
pub fn check() {
    reserve(0);
}

/// The same, if it would hold too much with `bytes` more.
pub fn reserve(bytes: usize) {
    let Some(scope) = current().filter(|scope| scope.may_stop && !std::thread::panicking()) else { return };
    book_small(Some(&scope));
    loop {
        PROMISE.set(None);
        let room = scope.ledger.make_room(bytes);
        if let Some(why) = scope.ledger.stopped() {
            // Unlike a panic, this prints nothing.
            std::panic::resume_unwind(Box::new(why));
        }
        if let Room::Made(promise) = room
            && !has_run_for(LONG_TURN)
        {
            return PROMISE.set(promise);
        }
        step_aside();
    }
}

fn has_run_for(time: Duration) -> bool {
    BEGAN.get().is_some_and(|began| began.elapsed() > time)
}

/// Waits a moment, in which the runtime hands this thread's other tasks to a new one.
fn step_aside() {
    let wait = || std::thread::sleep(WAIT);
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => shared(|| tokio::task::block_in_place(wait)),
        _ => wait(),
    }
    BEGAN.set(Some(Instant::now()));
}

/// Whether the query has had its turn on this thread.
pub fn is_overdue() -> bool {
    has_run_for(TURN)
}

/// Whether other queries hold enough memory to be the reason why this one lacks some.
pub fn is_crowded() -> bool {
    current().is_some_and(|scope| scope.ledger.is_crowded())
}

/// For bytes that the query keeps to its end, and that another limit counts.
pub fn exempt(bytes: usize) {
    if let Some(scope) = current() {
        scope.ledger.exempt.fetch_add(bytes, Relaxed);
    }
}
