//! Slowing down the guessing of passwords. Failures count by address too, so nobody can lock another person out.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use brackish_error::Code;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::Problem;

const WINDOW: Duration = Duration::from_secs(60);
/// An address may fail this many times as often as it may for one name.
const NAMES: u32 = 10;
const MAX_TRACKED: usize = 100_000;

/// An address, and the hash of a name or nothing.
type Key = (IpAddr, Option<u64>);

pub struct Throttle {
    limit: u32,
    failures: Mutex<HashMap<Key, (Instant, u32)>>,
}

fn keys(name: &str, peer: IpAddr) -> [Key; 2] {
    // One machine usually has a whole /64 to choose from.
    let peer = match peer.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        other => other,
    };
    [(peer, Some(xxh3_64(name.as_bytes()))), (peer, None)]
}

impl Throttle {
    pub fn new(limit: u32) -> Self {
        Self { limit, failures: Mutex::default() }
    }

    /// Refuses even the right password after too many failures. `is_right` is `None` to ask before the work of checking.
    pub fn judge(&self, name: &str, peer: IpAddr, is_right: Option<bool>) -> Result<(), Problem> {
        let mut failures = self.failures.lock();
        let limit = self.limit;
        if failures.len() >= MAX_TRACKED {
            failures.retain(|_, (since, _)| since.elapsed() < WINDOW);
        }
        for (key, allowed) in keys(name, peer).into_iter().zip([limit, limit.saturating_mul(NAMES)]) {
            let (age, count) = failures.get(&key).map_or((WINDOW, 0), |(since, count)| (since.elapsed(), *count));
            if age < WINDOW && count >= allowed || failures.len() >= MAX_TRACKED {
                let wait = WINDOW.saturating_sub(age).as_secs() as u32 + 1;
                let detail =
                    format!("the limit `login_failures` of {limit} a minute is reached; try again in {wait} s");
                return Err(Problem::new(Code::Throttled, detail).retry_after(wait));
            }
        }
        if is_right != Some(false) {
            return Ok(());
        }
        for key in keys(name, peer) {
            let (since, count) =
                failures.remove(&key).filter(|(since, _)| since.elapsed() < WINDOW).unwrap_or((Instant::now(), 0));
            failures.insert(key, (since, count + 1));
        }
        tracing::warn!(%peer, "a login failed");
        Err(super::unknown("the name or the password is wrong"))
    }
}
