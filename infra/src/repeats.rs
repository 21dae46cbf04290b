//! Which events past a generation's cut repeat an earlier one past it, in one partition.
//!
//! That depends only on the generation and the records, so all the readers of a process share one set of identities.

use std::ops::Range;

use brackish_compute::{Identity, Seen};
use brackish_schemas::Offset;

#[derive(Default)]
pub struct Repeats {
    seen: Seen,
    /// That of the last event that was judged.
    last: Option<Offset>,
    /// In order.
    repeats: Vec<Range<i64>>,
}

impl Repeats {
    /// Each reader asks about every event from the cut on, in order, so the first to ask about one has seen all before it.
    pub fn is_repeat(&mut self, offset: Offset, identity: Identity) -> bool {
        if Some(offset) <= self.last {
            let next = self.repeats.partition_point(|run| run.end <= offset.0);
            return self.repeats.get(next).is_some_and(|run| run.contains(&offset.0));
        }
        self.last = Some(offset);
        if self.seen.insert(identity) {
            return false;
        }
        match self.repeats.last_mut() {
            Some(run) if run.end == offset.0 => run.end += 1,
            _ => self.repeats.push(offset.0..offset.0 + 1),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_reader_gets_the_verdicts_of_the_first_and_may_overtake_it() {
        let mut repeats = Repeats::default();
        let events = [(0, 7), (1, 7), (2, 7), (4, 8), (5, 7), (6, 9), (7, 8)];
        let mut read = |count: usize| -> Vec<bool> {
            events[..count].iter().map(|(offset, identity)| repeats.is_repeat(Offset(*offset), *identity)).collect()
        };
        assert_eq!(read(5), [false, true, true, false, true]);
        assert_eq!(read(7), [false, true, true, false, true, false, true]);
    }
}
