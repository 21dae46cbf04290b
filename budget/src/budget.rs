//! Running futures and streams under a budget.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use futures::{Stream, StreamExt};

use crate::ledger::{Kind, Ledger, Stop};
use crate::scope::{self, Scope, within};

/// Dropping it cancels whatever still runs under it, on any thread.
pub struct Budget {
    pub(crate) ledger: Arc<Ledger>,
    is_owner: bool,
}

impl Budget {
    fn open(kind: Kind) -> Self {
        Self { ledger: Ledger::open(kind, scope::current().map(|scope| scope.ledger)), is_owner: true }
    }

    pub(crate) fn new() -> Self {
        Self::open(Kind::Ordinary)
    }

    /// Counts nothing. The queries that start under it have budgets of their own, which are cancelled with it.
    pub fn unlimited() -> Self {
        Self::open(Kind::Unlimited)
    }

    /// That of the query which this thread is working for, or else a new one.
    pub fn current_or_new() -> Self {
        match scope::current().filter(|scope| scope.ledger.kind != Kind::Unlimited) {
            Some(scope) => Self { ledger: scope.ledger, is_owner: false },
            None => Self::new(),
        }
    }

    pub fn run<F: Future>(&self, work: F) -> impl Future<Output = Result<F::Output, Stop>> + use<F> {
        let ledger = Arc::clone(&self.ledger);
        let mut work = Box::pin(work);
        poll_fn(move |context| poll_under(&ledger, || work.as_mut().poll(context)))
    }

    /// It ends after a [`Stop`].
    pub fn stream<S: Stream + Unpin>(self, items: S) -> impl Stream<Item = Result<S::Item, Stop>> {
        let mut going = Some((items, self));
        futures::stream::poll_fn(move |context| {
            let Some((items, budget)) = &mut going else { return Poll::Ready(None) };
            let item = std::task::ready!(poll_under(&budget.ledger, || items.poll_next_unpin(context))).transpose();
            if budget.is_owner {
                // The reader frees the item's small blocks outside the budget, so they would add up for ever.
                budget.ledger.small.store(0, Relaxed);
            }
            if !matches!(item, Some(Ok(_))) {
                going = None;
            }
            Poll::Ready(item)
        })
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        if self.is_owner {
            self.ledger.stop(Stop::Cancelled);
        }
    }
}

fn poll_under<T>(ledger: &Arc<Ledger>, poll: impl FnOnce() -> Poll<T>) -> Poll<Result<T, Stop>> {
    let scope = Scope { ledger: Arc::clone(ledger), may_stop: true };
    let checked = || {
        scope::check();
        poll()
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| within(Some(scope), checked)));
    // Even a result is given up, since code on the way may have caught the unwinding and gone on without a part.
    match ledger.stopped() {
        Some(why) => Poll::Ready(Err(why)),
        None => outcome.unwrap_or_else(|panic| resume_unwind(panic)).map(Ok),
    }
}

/// Runs work under [`Budget::current_or_new`].
pub async fn metered<F: Future>(work: F) -> Result<F::Output, Stop> {
    let budget = Budget::current_or_new();
    budget.run(work).await
}

/// As [`crate::shared`], for a future.
pub fn unmetered<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let mut work = Box::pin(work);
    poll_fn(move |context| within(None, || work.as_mut().poll(context)))
}

/// Makes a task that the current query is about to spawn a part of it.
pub fn carry<F: Future + Unpin>(mut task: F) -> impl Future<Output = F::Output> {
    let scope = scope::current();
    poll_fn(move |context| {
        within(scope.clone(), || {
            scope::check();
            std::pin::Pin::new(&mut task).poll(context)
        })
    })
}

/// The same for a closure. It is counted and never cut short, since it may be changing what others share.
pub fn carry_blocking<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let scope = scope::current().map(|scope| Scope { may_stop: false, ..scope });
    move || within(scope, work)
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;
    use crate::{check, reserve, shared};

    #[test]
    fn a_query_that_asks_for_too_much_is_stopped_even_if_it_catches_that() {
        let stubborn = async { catch_unwind(|| reserve(usize::MAX)).is_err() };
        assert_eq!(block_on(metered(stubborn)), Err(Stop::TooLarge));
    }

    #[test]
    fn shared_work_is_never_stopped() {
        assert_eq!(block_on(metered(async { shared(|| reserve(usize::MAX)) })), Ok(()));
    }

    #[test]
    fn dropping_a_budget_stops_a_loop_that_never_yields() {
        let (began, has_begun) = std::sync::mpsc::channel();
        let budget = Budget::unlimited();
        let endless = budget.run(metered(async move {
            began.send(()).unwrap();
            loop {
                check();
            }
        }));
        let thread = std::thread::spawn(move || block_on(endless).err());
        has_begun.recv().unwrap();
        drop(budget);
        assert_eq!(thread.join().unwrap(), Some(Stop::Cancelled));
    }
}
