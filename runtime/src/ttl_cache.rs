//! A value from a store that is too far away to ask each time. Unlike a cache of `moka`, it outlives a failure to reload.

use std::time::{Duration, Instant};

use brackish_error::Result;
use parking_lot::Mutex;

/// How old a value may be. A command that changes one waits twice this long, so that running processes have seen it.
pub const MAX_AGE: Duration = Duration::from_millis(500);
/// While the store does not answer, one caller waits this long for it, and then nobody does for as long again.
const PATIENCE: Duration = Duration::from_secs(2);

/// The last value stays in use while its store is down, so that work which needs nothing else of it goes on.
pub struct TtlCache<T> {
    /// With the time until which it is good.
    value: Mutex<Option<(T, Instant)>>,
}

impl<T> Default for TtlCache<T> {
    fn default() -> Self {
        Self { value: Mutex::new(None) }
    }
}

impl<T: Clone> TtlCache<T> {
    pub async fn get(&self, load: impl Future<Output = Result<T>>) -> Result<T> {
        let known = match &mut *self.value.lock() {
            Some((value, until)) if Instant::now() < *until => return Ok(value.clone()),
            Some((value, until)) => {
                *until = Instant::now() + 2 * PATIENCE;
                Some(value.clone())
            }
            None => None,
        };
        let value = match known {
            None => load.await?,
            Some(known) => match tokio::time::timeout(PATIENCE, load).await {
                Ok(Ok(value)) => value,
                _ => return Ok(known),
            },
        };
        self.set(value.clone());
        Ok(value)
    }

    pub fn set(&self, value: T) {
        *self.value.lock() = Some((value, Instant::now() + MAX_AGE));
    }
}
