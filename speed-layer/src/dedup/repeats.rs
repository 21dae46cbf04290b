//! Which events past a generation's cut repeat an earlier one past it, in one partition.
//!
//! That depends only on the generation and the records, so all the readers of a process share one set of identities.

use std::ops::RangeInclusive;

use brackish_compute::{Identity, Seen};
use brackish_schemas::Place;

#[derive(Default)]
pub struct Repeats {
    seen: Seen,
    /// That of the last event that was judged.
    last: Option<Place>,
    /// In order. Each is a stretch in which every event is a repeat.
    repeats: Vec<RangeInclusive<Place>>,
}

impl Repeats {
    /// Each reader asks about every event from the cut on, in order, so the first to ask about one has seen all before it.
    pub fn is_repeat(&mut self, place: Place, identity: Identity) -> bool {
        if Some(place) <= self.last {
            let next = self.repeats.partition_point(|run| *run.end() < place);
            return self.repeats.get(next).is_some_and(|run| run.contains(&place));
        }
        let before = self.last.replace(place);
        if self.seen.insert(identity) {
            return false;
        }
        match self.repeats.last_mut() {
            Some(run) if Some(*run.end()) == before => *run = *run.start()..=place,
            _ => self.repeats.push(place..=place),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use brackish_schemas::{Offset, Partition};

    use super::*;

    #[test]
    fn a_later_reader_gets_the_verdicts_of_the_first_and_may_overtake_it() {
        let mut repeats = Repeats::default();
        let events = [(0, 0, 7), (0, 1, 7), (2, 0, 7), (2, 1, 8), (2, 2, 7), (6, 0, 9), (7, 0, 8)];
        let place = |offset, item| Place { partition: Partition { epoch: 1, index: 0 }, offset: Offset(offset), item };
        let mut read = |count: usize| -> Vec<bool> {
            events[..count].iter().map(|(offset, item, key)| repeats.is_repeat(place(*offset, *item), *key)).collect()
        };
        assert_eq!(read(5), [false, true, true, false, true]);
        assert_eq!(read(7), [false, true, true, false, true, false, true]);
    }
}
