//! What one stream's part of a recompute has to do. These are decisions only, and read no file.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use brackish_schemas::{Granularity, Offset, Offsets, Partition, Time};
use brackish_stores::archive::ArchiveFile;

use super::Mode;

/// How a fold gets its state in the new generation. `S` is the parent's.
#[derive(Debug, PartialEq)]
pub enum FoldPlan<S> {
    /// The parent's is still right.
    Keep(S),
    /// The new events are merged into the parent's.
    Extend(S),
    /// All events are folded from nothing.
    Refold,
}

/// `of_parent` is the parent's state under the same definitions of the stream and the view, if it has one.
pub fn fold_plan<S>(of_parent: Option<S>, mode: Mode, has_new_records: bool) -> FoldPlan<S> {
    match of_parent.filter(|_| mode == Mode::Incremental) {
        Some(state) if has_new_records => FoldPlan::Extend(state),
        Some(state) => FoldPlan::Keep(state),
        None => FoldPlan::Refold,
    }
}

#[derive(Debug, PartialEq)]
pub struct NewRecords {
    pub partition: Partition,
    pub offsets: Range<Offset>,
    /// In memory.
    pub bytes: u64,
}

/// The archive's ranges from `from` on. Each starts where the last one ended, so that its reader notices a missing one.
pub fn new_records(archived: &BTreeMap<Partition, Vec<ArchiveFile>>, from: &Offsets) -> Vec<NewRecords> {
    let mut found = Vec::new();
    for (partition, files) in archived {
        let mut start = from.get(*partition);
        for files in files.chunk_by(|a, b| a.range == b.range) {
            let end = files[0].range.end;
            if end > start {
                let bytes = files.iter().map(|file| file.decoded_bytes).sum();
                found.push(NewRecords { partition: *partition, offsets: start..end, bytes });
                start = end;
            }
        }
    }
    found
}

/// Divides all time from the first of the rising `starts` on, so that the copies of an event are in one span.
pub fn time_spans(mut starts: Vec<i64>) -> Vec<RangeInclusive<i64>> {
    starts.dedup();
    let ends = starts.iter().skip(1).map(|next| next - 1).chain([i64::MAX]);
    starts.iter().zip(ends).map(|(start, end)| *start..=end).collect()
}

/// Whether the hour or day that starts at `period` has any of these times.
pub fn period_overlaps(period: Time, length: Granularity, times: &RangeInclusive<i64>) -> bool {
    period.0 <= *times.end() && period.0 + length.micros() > *times.start()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARTITION: Partition = Partition { epoch: 1, index: 0 };

    #[test]
    fn only_an_incremental_recompute_builds_on_its_parent() {
        assert_eq!(fold_plan(Some(7), Mode::Incremental, true), FoldPlan::Extend(7));
        assert_eq!(fold_plan(Some(7), Mode::Incremental, false), FoldPlan::Keep(7));
        assert_eq!(fold_plan(None::<u8>, Mode::Incremental, false), FoldPlan::Refold);
        assert_eq!(fold_plan(Some(7), Mode::Full, false), FoldPlan::Refold);
        assert_eq!(fold_plan(Some(7), Mode::Replay, true), FoldPlan::Refold);
    }

    #[test]
    fn new_records_start_at_the_cut_even_inside_a_compacted_range() {
        let file = |start, end, bytes| {
            ArchiveFile::parse(ArchiveFile::name(PARTITION, &(Offset(start)..Offset(end)), bytes, 0), 0).unwrap()
        };
        let archived = [(PARTITION, vec![file(0, 5, 1), file(5, 9, 10), file(5, 9, 20), file(9, 12, 100)])].into();
        let new = |start, end, bytes| NewRecords { partition: PARTITION, offsets: Offset(start)..Offset(end), bytes };
        let from = |offset| new_records(&archived, &[(PARTITION, Offset(offset))].into_iter().collect());
        assert_eq!(from(7), [new(7, 9, 30), new(9, 12, 100)]);
        assert_eq!(from(12), []);
    }

    #[test]
    fn spans_leave_no_time_out_and_share_none() {
        assert_eq!(time_spans(vec![3, 3, 8]), [3..=7, 8..=i64::MAX]);
        assert_eq!(time_spans(Vec::new()), []);
    }

    #[test]
    fn a_period_ends_before_the_next_begins() {
        let hour = Granularity::Hour.micros();
        let overlaps = |times| period_overlaps(Time(hour), Granularity::Hour, &times);
        assert!(overlaps(0..=hour) && overlaps(2 * hour - 1..=i64::MAX));
        assert!(!overlaps(0..=hour - 1) && !overlaps(2 * hour..=i64::MAX));
    }
}
