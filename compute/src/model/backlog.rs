//! The rows of a view that a model has not learned yet.
//!
//! This is the view's rows, less those that were trained on or learned. A row whose label changed after that is here
//! twice: once lacking, as it was, and once as it is. The two are paired off, so no example is learned a second time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// All that tells an example from others. Equal ones are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ExampleId {
    pub time: i64,
    /// A hash.
    pub features: u64,
    pub label: bool,
}

/// `R` is how the caller finds a row again.
pub struct Backlog<R> {
    /// No count is zero. One that is above has a row.
    counts: BTreeMap<ExampleId, (i64, Option<R>)>,
    /// Without times, only its features can say that a row is an earlier one changed.
    has_times: bool,
}

type Entry<R> = (ExampleId, (i64, Option<R>));

impl<R: Clone> Backlog<R> {
    pub fn new(has_times: bool) -> Self {
        Self { counts: BTreeMap::new(), has_times }
    }

    pub fn add(&mut self, id: ExampleId, row: R) {
        self.change(id, 1, Some(row));
    }

    /// For a row that has left the view, or that another learner has taken.
    pub fn remove(&mut self, id: ExampleId) {
        self.change(id, -1, None);
    }

    fn change(&mut self, id: ExampleId, by: i64, row: Option<R>) {
        let entry = self.counts.entry(id).or_insert((0, None));
        entry.0 += by;
        entry.1 = entry.1.take().or(row);
        if entry.0 == 0 {
            self.counts.remove(&id);
        }
    }

    /// The new examples up to a time, oldest first. Those of one time are mixed, since a run of one label would lead the
    /// weights astray.
    pub fn take(&mut self, horizon: i64) -> Vec<(ExampleId, R)> {
        let later = self.counts.split_off(&ExampleId { time: horizon.saturating_add(1), features: 0, label: false });
        let mut due: Vec<Entry<R>> = std::mem::replace(&mut self.counts, later).into_iter().collect();
        due.chunk_by_mut(|a, b| (a.0.time, a.0.features) == (b.0.time, b.0.features)).for_each(pair_off);
        if self.has_times {
            due.chunk_by_mut(|a, b| a.0.time == b.0.time).for_each(pair_off);
        }
        let mut taken = Vec::new();
        for (id, (count, row)) in due {
            match row {
                Some(row) if count >= 0 => taken.extend((0..count).map(|copy| (mixed(id, copy), id, row.clone()))),
                _ if count < 0 => self.change(id, count, None),
                _ => {}
            }
        }
        taken.sort_unstable_by_key(|(mix, id, _)| (id.time, *mix));
        taken.into_iter().map(|(_, id, row)| (id, row)).collect()
    }
}

fn mixed(id: ExampleId, copy: i64) -> u64 {
    xxh3_64_with_seed(&(2 * copy + i64::from(id.label)).to_le_bytes(), id.features ^ id.time as u64)
}

/// Takes as many from the rows that are there as from those that are lacking.
fn pair_off<R>(entries: &mut [Entry<R>]) {
    let [there, lacking] = [1, -1].map(|sign| entries.iter().map(|(_, (count, _))| (sign * count).max(0)).sum::<i64>());
    for sign in [1, -1] {
        let mut pairs = there.min(lacking);
        for (_, (count, _)) in entries.iter_mut() {
            let paired = (sign * *count).clamp(0, pairs);
            *count -= sign * paired;
            pairs -= paired;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(time: i64, features: u64, label: bool) -> ExampleId {
        ExampleId { time, features, label }
    }

    fn taken(backlog: &mut Backlog<()>, horizon: i64) -> Vec<ExampleId> {
        backlog.take(horizon).into_iter().map(|(id, ())| id).collect()
    }

    #[test]
    fn a_row_is_taken_once_with_the_label_that_it_has_by_then() {
        let mut backlog = Backlog::new(true);
        backlog.add(id(5, 1, false), ());
        assert_eq!(taken(&mut backlog, 4), []);
        backlog.remove(id(5, 1, false));
        backlog.add(id(5, 1, true), ());
        assert_eq!(taken(&mut backlog, 5), [id(5, 1, true)]);
        assert_eq!(taken(&mut backlog, 9), []);
    }

    #[test]
    fn a_late_row_is_taken_and_a_late_label_or_feature_is_not() {
        let mut backlog = Backlog::new(true);
        backlog.remove(id(5, 2, false));
        backlog.add(id(5, 2, true), ());
        backlog.add(id(5, 1, false), ());
        backlog.remove(id(6, 3, false));
        backlog.add(id(6, 4, false), ());
        assert_eq!(taken(&mut backlog, 9), [id(5, 1, false)]);
    }

    #[test]
    fn a_row_that_goes_and_comes_back_is_not_taken_again() {
        let mut backlog = Backlog::new(true);
        backlog.remove(id(5, 1, false));
        assert_eq!(taken(&mut backlog, 9), []);
        backlog.add(id(5, 1, false), ());
        assert_eq!(taken(&mut backlog, 9), []);
    }

    #[test]
    fn without_times_a_removed_row_hides_no_other_and_labels_are_mixed() {
        let mut backlog = Backlog::new(false);
        backlog.remove(id(0, 9, false));
        (0..100).for_each(|copy| backlog.add(id(0, 1, copy % 2 == 0), ()));
        let labels: Vec<bool> = taken(&mut backlog, 0).iter().map(|id| id.label).collect();
        assert_eq!(labels.len(), 100);
        assert!(labels.chunk_by(|a, b| a == b).count() > 25);
    }
}
