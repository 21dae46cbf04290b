//! The wall clock, which may jump.
//!
//! An interval within one process is measured with `Instant`. A time that is stored may come from a clock that was wrong,
//! so nothing waits for it, or takes it as fresh, while it lies in the future.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use brackish_schemas::Time;

/// How far the clocks of a project's machines may differ.
pub const SKEW: Duration = Duration::from_secs(60);

thread_local! {
    static SHIFT: OnceCell<Arc<AtomicI64>> = const { OnceCell::new() };
}

pub fn now() -> Time {
    let shift = SHIFT.with(|shift| shift.get().map_or(0, |micros| micros.load(Ordering::Relaxed)));
    Time(chrono::Utc::now().timestamp_micros() + shift)
}

/// For a simulation: this thread's clock is from now on ahead by as many microseconds as `shift` has.
pub fn shift_by(shift: &Arc<AtomicI64>) {
    SHIFT.with(|own| _ = own.set(Arc::clone(shift)));
}

pub fn is_far_ahead(time: Time) -> bool {
    time.since(now()) > SKEW
}

/// For deciding that work is due, or that a process is silent: a time that is far ahead counts as long ago.
pub fn age(time: Time) -> Duration {
    if is_far_ahead(time) { Duration::MAX } else { now().since(time) }
}

/// For the time that an answer vouches for: one that has not come yet vouches for nothing.
pub fn if_past(time: Time) -> Time {
    if time <= now() { time } else { Time::default() }
}
