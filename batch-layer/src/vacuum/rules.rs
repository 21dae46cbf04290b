//! What clean-up may delete. These are decisions only, and each takes the time as an argument.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use brackish_schemas::Time;
use brackish_stores::generations::{FILES, GenerationNumber};
use brackish_stores::storage::Listed;

/// By this age a temporary file's writer is surely dead.
pub const ABANDONED: Duration = Duration::from_secs(24 * 3_600);

#[derive(Clone, Copy)]
pub struct Grace {
    /// How many of the latest generations are kept, however old.
    pub generations: usize,
    /// How long anything is kept after it was replaced, for the queries that still read it.
    pub for_queries: Duration,
    /// The same for a file that has left a Delta table, which another engine may be reading.
    pub for_tables: Duration,
    /// How old a file that never became a part of the archive must be.
    pub stray_age: Duration,
}

impl Grace {
    /// For a stream's tables. Files of expired records do not outstay a short retention.
    pub(super) fn within(self, retention: Option<Duration>) -> Self {
        Self {
            for_tables: retention.map_or(self.for_tables, |own| self.for_tables.min(crate::expiry::slack(own))),
            ..self
        }
    }

    /// `newer` counts the generations after it, and `replaced` is how long ago the first of those was published. One that
    /// `has_expired` events is kept only for its queries.
    pub(super) fn keeps_generation(&self, newer: usize, replaced: Option<Duration>, has_expired: bool) -> bool {
        (newer < self.generations.max(1) && !has_expired) || replaced.is_some_and(|age| age < self.for_queries)
    }

    /// Whether nobody can still be reading or writing a file that the archive does not list. `replaced` is when
    /// compaction took it off the list, if it ever was on it.
    pub(super) fn has_outlived(&self, file: &Listed, replaced: Option<Time>, now: Time) -> bool {
        match replaced {
            Some(time) => now.since(time) >= self.for_tables,
            None => now.since(file.modified) >= self.stray_age,
        }
    }
}

/// Whether it is what a write that was cut short left behind.
pub fn is_abandoned(file: &Listed, now: Time) -> bool {
    file.is_unfinished() && now.since(file.modified) > ABANDONED
}

/// What the generations that are kept still need.
pub struct Needed {
    pub paths: HashSet<String>,
    pub streams: BTreeSet<String>,
    /// The number after the latest. Only a recompute that is making this generation can still win, so its files are
    /// needed although nothing lists them yet.
    pub next: GenerationNumber,
}

impl Needed {
    /// Takes a file below `generations` or `events`.
    pub fn is_stray(&self, file: &Listed, now: Time) -> bool {
        match (GenerationNumber::of_path(&file.path), file.path.strip_prefix("events/")) {
            (Some(number), _) => number != self.next && !self.paths.contains(&file.path),
            (None, Some(path)) if path.contains("/_delta_log/") => {
                is_abandoned(file, now) || path.split('/').next().is_some_and(|stream| !self.streams.contains(stream))
            }
            (None, Some(path)) => path.ends_with(".parquet"),
            (None, None) => file.path.starts_with(FILES) || is_abandoned(file, now),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);
    const GRACE: Grace = Grace {
        generations: 2,
        for_queries: MINUTE,
        for_tables: Duration::from_mins(10),
        stray_age: Duration::from_mins(60),
    };

    fn file(path: &str) -> Listed {
        Listed { path: path.into(), bytes: 1, modified: Time(0) }
    }

    fn minutes(count: i64) -> Time {
        Time(count * 60_000_000)
    }

    #[test]
    fn a_generation_stays_while_it_is_among_the_latest_or_was_just_replaced() {
        assert!(GRACE.keeps_generation(1, Some(9 * MINUTE), false));
        assert!(!GRACE.keeps_generation(1, Some(9 * MINUTE), true));
        assert!(GRACE.keeps_generation(1, Some(MINUTE / 2), true));
        assert!(GRACE.keeps_generation(2, Some(MINUTE / 2), false));
        assert!(!GRACE.keeps_generation(2, Some(MINUTE), false));
        assert!(Grace { generations: 0, ..GRACE }.keeps_generation(0, None, false));
    }

    #[test]
    fn a_replaced_file_ages_from_its_replacement_and_a_stray_from_its_writing() {
        let old = file("archive/s/hour=1/a.parquet");
        assert!(!GRACE.has_outlived(&old, Some(minutes(95)), minutes(100)));
        assert!(GRACE.has_outlived(&old, Some(minutes(90)), minutes(100)));
        assert!(!GRACE.has_outlived(&old, None, minutes(59)));
        assert!(GRACE.has_outlived(&old, None, minutes(60)));
    }

    #[test]
    fn files_of_the_recompute_under_way_are_no_strays() {
        let needed = Needed {
            paths: ["events/s/_hour=1/g3-a-b.parquet".into()].into(),
            streams: ["s".into()].into(),
            next: GenerationNumber(5),
        };
        let is_stray = |path| needed.is_stray(&file(path), minutes(1));
        for kept in [
            "events/s/_hour=1/g3-a-b.parquet",
            "generations/files/g5-a-b.rows",
            "events/s/_delta_log/0.json",
            "generations/0000000004.json",
        ] {
            assert!(!is_stray(kept), "{kept}");
        }
        for stray in
            ["events/s/_hour=1/g4-a-b.parquet", "generations/files/g6-a-b.rows", "events/dropped/_delta_log/0.json"]
        {
            assert!(is_stray(stray), "{stray}");
        }
    }

    #[test]
    fn an_unfinished_file_goes_only_after_a_day() {
        let unfinished = file("generations/.unfinished-a");
        assert!(!is_abandoned(&unfinished, minutes(24 * 60)));
        assert!(is_abandoned(&unfinished, minutes(24 * 60 + 1)));
    }
}
