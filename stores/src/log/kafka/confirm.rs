//! Making sure that a commit has reached its partitions, before the write is acknowledged.
//!
//! The brokers answer a commit before they write its markers. One that is killed in between may never write them, and
//! the transaction then hangs until an operator aborts it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use brackish_error::{Result, bail};

use super::client::TIMEOUT;
use super::offsets::OffsetClient;
use crate::log::Appended;

/// Markers take milliseconds. After this long, what hides the records is someone else's open transaction.
const MARKER_TIME: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// `committed` is when the commit was sent. Without it, only records that can be read will do.
pub fn confirm(offsets: &OffsetClient, written: &[(&str, &Appended)], committed: Option<Instant>) -> Result<()> {
    let started = Instant::now();
    let mut undisturbed_since = committed;
    let mut pause = Duration::from_millis(1);
    let mut hidden = furthest(written);
    while let Some((topic, ends)) = hidden.last() {
        let has_waited = started.elapsed() > MARKER_TIME;
        match offsets.is_readable(topic, ends) {
            Ok(true) => {
                hidden.pop();
                continue;
            }
            Ok(false) => {}
            Err(_) => undisturbed_since = None,
        }
        undisturbed_since.take_if(|since| offsets.clients.context.has_failed_since(*since));
        if has_waited && undisturbed_since.is_some() {
            return Ok(());
        } else if started.elapsed() > 3 * TIMEOUT {
            bail!(Transient, "an open transaction on `{topic}` hides its records");
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
    }
    Ok(())
}

/// For each topic, the end of the last record in each partition.
fn furthest<'a>(written: &[(&'a str, &Appended)]) -> Vec<(&'a str, Appended)> {
    let mut topics = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (topic, ends) in written {
        for (partition, end) in ends.iter().copied() {
            let known = topics.entry(*topic).or_default().entry(partition).or_insert(end);
            *known = end.max(*known);
        }
    }
    topics.into_iter().map(|(topic, ends)| (topic, ends.into_iter().collect())).collect()
}
