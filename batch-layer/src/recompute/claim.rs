//! Lets a recompute that someone is waiting for go before the scheduled ones, which it could otherwise lose to for ever.
//!
//! This is a courtesy between the processes of one machine. Correctness never depends on it, so failures are ignored.

use std::fs::{File, TryLockError};
use std::path::Path;

fn open(scratch: &Path) -> Option<File> {
    File::options().append(true).create(true).open(scratch.join("recompute.lock")).ok()
}

/// The claim lasts until the file is dropped.
pub fn take(scratch: &Path) -> Option<File> {
    open(scratch).filter(|file| file.try_lock_shared().is_ok())
}

pub fn is_claimed(scratch: &Path) -> bool {
    open(scratch).is_some_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}
