//! What a read level demands of an answer. These are decisions only, and ask no store.

use std::time::Duration;

use brackish_schemas::Offsets;

use crate::Level;

/// What this process has in memory of one stream.
pub struct InMemory<'a> {
    pub stream: &'a str,
    pub position: &'a Offsets,
    /// The latest reading of all the log's ends that the position has passed.
    pub passed: &'a Offsets,
    /// How long before the query the position covered the log.
    pub age: Duration,
    /// A background task keeps it up to date.
    pub is_warm: bool,
    /// The furthest that an answer has been.
    pub served: &'a Offsets,
}

/// Whether that answers, with no question to the log. No answer may be behind an earlier one.
pub fn memory_suffices(level: &Level, held: &InMemory) -> bool {
    let is_fresh = match level {
        Level::Live => held.is_warm,
        // A write's position names only its own partitions. A reading that has it also has the writes before it.
        Level::AtLeast(wanted) => held.passed.covers(wanted.of(held.stream)),
        Level::Within(age) => held.age <= *age,
        Level::Strong | Level::Batch | Level::Generation(_) => false,
    };
    is_fresh && held.position.covers(held.served)
}

/// Whether a wanted position can be reached. A reader's own position may be past an older reading of the log's ends.
pub fn is_reachable(wanted: &Offsets, ends: &Offsets, position: &Offsets) -> bool {
    wanted.iter().all(|(partition, offset)| offset <= ends.get(partition).max(position.get(partition)))
}

#[cfg(test)]
mod tests {
    use brackish_schemas::{Offset, Partition, Position};

    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    fn offsets(offset: i64) -> Offsets {
        [(Partition { epoch: 1, index: 0 }, Offset(offset))].into_iter().collect()
    }

    fn position(stream: &str, offset: i64) -> Position {
        let mut position = Position::default();
        position.advance(stream, &offsets(offset));
        position
    }

    #[test]
    fn memory_answers_only_if_it_is_fresh_and_not_behind_an_earlier_answer() {
        let ten = offsets(10);
        let held = InMemory { stream: "s", position: &ten, passed: &ten, age: MINUTE, is_warm: true, served: &ten };
        for level in [Level::Live, Level::AtLeast(position("s", 10)), Level::Within(MINUTE)] {
            assert!(memory_suffices(&level, &held), "{level:?}");
            assert!(!memory_suffices(&level, &InMemory { served: &offsets(11), ..held }), "{level:?}");
        }
        for level in [Level::Strong, Level::AtLeast(position("s", 11)), Level::Within(MINUTE / 2)] {
            assert!(!memory_suffices(&level, &held), "{level:?}");
        }
        assert!(!memory_suffices(&Level::AtLeast(position("s", 10)), &InMemory { passed: &offsets(9), ..held }));
        assert!(!memory_suffices(&Level::Live, &InMemory { is_warm: false, ..held }));
    }

    #[test]
    fn a_position_past_both_the_log_and_the_reader_is_out_of_reach() {
        assert!(is_reachable(&offsets(9), &offsets(5), &offsets(9)));
        assert!(!is_reachable(&offsets(10), &offsets(5), &offsets(9)));
    }
}
