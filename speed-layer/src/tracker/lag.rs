//! Deciding that the speed layer is stuck, so that a reader folds the log itself.

use std::time::{Duration, Instant};

use brackish_schemas::Offset;

/// When links have not moved for this long although the log has, the speed layer is taken to be down.
const PATIENCE: Duration = Duration::from_secs(1);

/// Of one partition.
#[derive(Default)]
pub struct LagWatch {
    /// Since when the log has been ahead of links that stand at this offset.
    waiting: Option<(Offset, Instant)>,
}

impl LagWatch {
    /// `linked` is where the stored links end, and `end` where the log does.
    pub fn is_stuck(&mut self, linked: Offset, end: Offset, store_answers: bool, now: Instant) -> bool {
        if linked >= end {
            return false;
        }
        self.waiting.take_if(|(offset, _)| *offset != linked);
        let (_, since) = *self.waiting.get_or_insert((linked, now));
        now - since >= PATIENCE || !store_answers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_that_keep_moving_are_not_stuck_however_far_behind() {
        let start = Instant::now();
        let mut watch = LagWatch::default();
        for step in 0..5 {
            assert!(!watch.is_stuck(Offset(step.into()), Offset(100), true, start + step * PATIENCE));
        }
        assert!(watch.is_stuck(Offset(4), Offset(100), true, start + 5 * PATIENCE));
    }

    #[test]
    fn an_idle_log_starts_no_clock() {
        let start = Instant::now();
        let mut watch = LagWatch::default();
        assert!(!watch.is_stuck(Offset(7), Offset(7), false, start));
        assert!(!watch.is_stuck(Offset(7), Offset(8), true, start + 9 * PATIENCE));
    }

    #[test]
    fn nobody_waits_for_a_store_that_is_down() {
        assert!(LagWatch::default().is_stuck(Offset(7), Offset(8), false, Instant::now()));
    }
}
