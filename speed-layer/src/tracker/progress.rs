//! How far a reader has come in one stream, and how fresh that makes its answers.

use std::collections::BTreeMap;

use brackish_compute::{Chain, Counts};
use brackish_runtime::clock::if_past;
use brackish_schemas::{Offsets, Partition, Time};
use brackish_stores::Ends;

/// How far a stream has been followed. A query takes a copy, which then does not change.
#[derive(Clone)]
pub struct Progress {
    /// What this process folds ends where no link may start. So these are kept apart from the chains of stored links, and
    /// are dropped when those overtake them.
    pub chains: BTreeMap<Partition, Chain>,
    pub position: Offsets,
    /// How far the stored links lead.
    pub linked: Offsets,
    /// Every record that was in the log at this time is before `position`.
    pub as_of: Time,
    /// The latest reading of all the log's ends that `position` has passed.
    pub passed: Offsets,
    awaited: Option<(Offsets, Time)>,
}

impl Progress {
    pub(super) fn at_cut(cut: &Offsets, as_of: Time) -> Self {
        let chains = BTreeMap::new();
        Self { chains, position: cut.clone(), linked: cut.clone(), as_of, passed: cut.clone(), awaited: None }
    }

    pub(super) fn chain(&self, partition: Partition) -> Option<Chain> {
        self.chains.get(&partition).cloned()
    }

    pub fn counts(&self) -> Counts {
        self.chains.values().map(Chain::counts).sum()
    }

    pub(super) fn take_up(&mut self, partition: Partition, chain: Chain) {
        if chain.end() >= self.position.get(partition) {
            self.position.advance(partition, chain.end());
            self.chains.insert(partition, chain);
        }
    }

    /// Takes a reading of the log's ends, and moves `as_of` to it once the position has passed it.
    pub(super) fn freshen(&mut self, ends: &Ends) {
        // Under steady writes the position never reaches the latest ends, so an earlier reading is kept for it to pass.
        for (offsets, at) in self.awaited.take().into_iter().chain([(ends.offsets.clone(), ends.at)]) {
            if self.position.covers(&offsets) {
                self.passed.advance_all(&offsets);
                self.as_of = if_past(self.as_of).max(if_past(at));
            } else {
                self.awaited.get_or_insert((offsets, at));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use brackish_schemas::Offset;

    use super::*;

    const PARTITION: Partition = Partition { epoch: 1, index: 0 };

    fn ends(offset: i64, at: i64) -> Ends {
        Ends { offsets: [(PARTITION, Offset(offset))].into_iter().collect(), partitions: vec![PARTITION], at: Time(at) }
    }

    #[test]
    fn a_reader_that_is_always_behind_still_grows_fresher() {
        let mut progress = Progress::at_cut(&Offsets::default(), Time(1));
        progress.freshen(&ends(10, 100));
        progress.freshen(&ends(20, 200));
        assert_eq!(progress.as_of, Time(1));

        progress.take_up(PARTITION, Chain::new(Offset(15)));
        progress.freshen(&ends(30, 300));
        assert_eq!(progress.as_of, Time(100));

        progress.take_up(PARTITION, Chain::new(Offset(30)));
        progress.freshen(&ends(30, 400));
        assert_eq!(progress.as_of, Time(400));
    }

    #[test]
    fn a_shorter_chain_does_not_take_the_position_back() {
        let mut progress = Progress::at_cut(&Offsets::default(), Time(1));
        progress.take_up(PARTITION, Chain::new(Offset(9)));
        progress.take_up(PARTITION, Chain::new(Offset(4)));
        assert_eq!(progress.chain(PARTITION).map(|chain| chain.end()), Some(Offset(9)));
    }
}
