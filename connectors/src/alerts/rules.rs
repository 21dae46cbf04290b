//! When an alert fires and resolves.

use std::collections::BTreeMap;
use std::time::Duration;

use brackish_schemas::Time;
use brackish_stores::catalog::alerts::{AlertNotice, AlertState, Watched};

/// How many notices, and how many bytes of them, are kept once they are delivered.
const HISTORY: Limit = Limit { notices: 1_000, bytes: 1 << 20 };
/// With more than these waiting for the receiver, no row is judged.
const WAITING: Limit = Limit { notices: 10_000, bytes: 8 << 20 };
const EMPTY: &str = "{}";

struct Limit {
    notices: usize,
    bytes: usize,
}

impl Limit {
    /// How many of the first notices are within it.
    fn fitting<'a>(&self, notices: impl Iterator<Item = &'a AlertNotice>) -> usize {
        let mut bytes = 0;
        let fits = |notice: &&AlertNotice| {
            bytes += notice.key.len() + notice.row.len() + notice.error.as_ref().map_or(0, String::len);
            bytes <= self.bytes
        };
        notices.take(self.notices).take_while(fits).count()
    }
}

/// Each row by its key, both as JSON objects; or why the query could not be judged.
pub type Outcome = Result<BTreeMap<String, String>, String>;

/// What became of one row, or of the trouble: `None` if nothing is to be told, and else whether it fires.
fn watch(watched: &mut Option<Watched>, present: Option<String>, now: Time, wait: Duration) -> Option<(bool, Watched)> {
    let Some(row) = present else { return watched.take().filter(|gone| gone.is_firing).map(|gone| (false, gone)) };
    let own = watched.get_or_insert_with(|| Watched { since: now, is_firing: false, row: row.clone() });
    // A time in the future came from a wrong clock, and would put the notice off for as long.
    own.since = if own.is_firing { own.since } else { own.since.min(now) };
    if own.is_firing || now.since(own.since) < wait {
        return None;
    }
    *own = Watched { since: own.since, is_firing: true, row };
    Some((true, own.clone()))
}

/// Of the row with a key, or else of the trouble. It has no number yet.
fn notice(key: Option<&str>, Watched { since, row, .. }: Watched, is_firing: bool) -> AlertNotice {
    let (row, error) = if key.is_some() { (row, None) } else { (EMPTY.to_owned(), Some(row)) };
    AlertNotice { number: 0, is_firing, since, at: since, key: key.unwrap_or(EMPTY).to_owned(), row, error }
}

/// A notice for each thing that is firing now.
pub fn firing(state: &AlertState) -> Vec<AlertNotice> {
    let rows = state.rows.iter().map(|(key, watched)| (Some(key.as_str()), watched));
    let all = rows.chain(state.trouble.iter().map(|trouble| (None, trouble)));
    all.filter(|(_, watched)| watched.is_firing).map(|(key, watched)| notice(key, watched.clone(), true)).collect()
}

/// While the query cannot be judged, its rows neither fire nor resolve.
pub fn judge(state: &mut AlertState, outcome: Outcome, now: Time, wait: Duration) {
    let mut notices = Vec::new();
    if let Some((is_firing, trouble)) = watch(&mut state.trouble, outcome.clone().err(), now, wait) {
        notices.push(notice(None, trouble, is_firing));
    }
    if let (Some(trouble), Err(cause)) = (&mut state.trouble, &outcome) {
        trouble.row.clone_from(cause);
    }
    if let Ok(mut rows) = outcome {
        let gone = state.rows.keys().filter(|key| !rows.contains_key(*key));
        for key in gone.chain(rows.keys()).cloned().collect::<Vec<_>>() {
            let mut watched = state.rows.remove(&key);
            if let Some((is_firing, told)) = watch(&mut watched, rows.remove(&key), now, wait) {
                notices.push(notice(Some(&key), told, is_firing));
            }
            state.rows.extend(watched.map(|watched| (key, watched)));
        }
    }
    for notice in notices {
        state.made += 1;
        state.notices.push_back(AlertNotice { number: state.made, at: now, ..notice });
    }
}

pub fn mark_delivered(state: &mut AlertState, number: u64) {
    state.delivered = number;
    let delivered = state.notices.len() - state.undelivered().count();
    let kept = HISTORY.fitting(state.notices.iter().take(delivered).rev());
    state.notices.drain(..delivered - kept);
}

/// Why no row is judged, if the receiver is that far behind.
pub fn overflow(state: &AlertState) -> Option<String> {
    let Limit { notices, bytes } = WAITING;
    (WAITING.fitting(state.undelivered()) < state.undelivered().count())
        .then(|| format!("the notices that wait for the receiver are past the limit of {notices}, or of {bytes} bytes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: Duration = Duration::from_micros(10);

    /// The status, the row or the error, and the start of each new notice.
    fn at(state: &mut AlertState, now: i64, outcome: Result<&[(&str, &str)], &str>) -> Vec<String> {
        let owned = |rows: &[(&str, &str)]| rows.iter().map(|(key, row)| (key.to_string(), row.to_string())).collect();
        judge(state, outcome.map(owned).map_err(str::to_owned), Time(now), WAIT);
        let describe =
            |one: &AlertNotice| format!("{} {} {}", one.status(), one.error.as_ref().unwrap_or(&one.row), one.since.0);
        let told = state.undelivered().map(describe).collect();
        mark_delivered(state, state.made);
        told
    }

    #[test]
    fn a_row_fires_once_when_it_has_stayed_and_resolves_when_it_goes() {
        let state = &mut AlertState::default();
        assert_eq!(at(state, 0, Ok(&[("a", "1"), ("b", "1")])), [""; 0]);
        assert_eq!(at(state, 9, Ok(&[("a", "2")])), [""; 0]);
        assert_eq!(at(state, 10, Ok(&[("a", "3"), ("b", "1")])), ["firing 3 0"]);
        assert_eq!(at(state, 19, Ok(&[("a", "4"), ("b", "1")])), [""; 0]);
        assert_eq!(at(state, 20, Ok(&[("b", "1")])), ["resolved 3 0", "firing 1 10"]);
    }

    #[test]
    fn a_failing_query_is_told_and_resolves_no_row() {
        let state = &mut AlertState::default();
        at(state, 0, Ok(&[("a", "1")]));
        assert_eq!(at(state, 10, Ok(&[("a", "1")])), ["firing 1 0"]);
        assert_eq!(at(state, 11, Err("down")), [""; 0]);
        assert_eq!(at(state, 21, Err("down")), ["firing down 11"]);
        assert_eq!(at(state, 22, Ok(&[("a", "1")])), ["resolved down 11"]);
    }

    #[test]
    fn only_delivered_notices_are_dropped_and_too_many_others_stop_the_judging() {
        let state = &mut AlertState::default();
        let rows = (0..=WAITING.notices).map(|key| (key.to_string(), EMPTY.to_owned())).collect();
        judge(state, Ok(rows), Time(0), Duration::ZERO);
        assert!(overflow(state).is_some());
        mark_delivered(state, 2_000);
        assert_eq!((state.notices[0].number, state.undelivered().count()), (1_001, WAITING.notices - 1_999));
        assert!(overflow(state).is_none());
    }
}
