//! Which records before a generation's cut are duplicates.
//!
//! The generation lists them in no order, and they may be any number. So a sink holds a bit for each offset of a window
//! in each partition, and reads the list again when it leaves one. The later events of a record have no bit, and are
//! listed. A window ends early if there are too many of those.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use brackish_compute::{set_aside_places, set_aside_schema};
use brackish_error::Result;
use brackish_schemas::decode::MAX_ITEMS;
use brackish_schemas::{Offset, Offsets, Partition, Place};
use brackish_stores::generations::{Generation, scan};
use brackish_stores::storage::Storage;
use futures::TryStreamExt;
use tokio::sync::Mutex;

/// In all the windows of one sink, which makes 4 MiB.
const MAX_OFFSETS: i64 = 32 << 20;

/// In one window. One record's must fit.
const MAX_LATER_ITEMS: usize = MAX_ITEMS;

/// Reading the list holds one of its files in memory, so the sinks of a process take turns.
static READING: Mutex<()> = Mutex::const_new(());

struct Window {
    offsets: Range<Offset>,
    is_duplicate: BooleanBufferBuilder,
    later_items: BTreeSet<(Offset, i32)>,
}

impl Window {
    fn index(&self, offset: Offset) -> Option<usize> {
        self.offsets.contains(&offset).then(|| (offset.0 - self.offsets.start.0) as usize)
    }

    fn insert(&mut self, Place { offset, item, .. }: Place) {
        match self.index(offset) {
            Some(index) if item == 0 => self.is_duplicate.set_bit(index, true),
            Some(_) => _ = self.later_items.insert((offset, item)),
            None => {}
        }
        if self.later_items.len() > MAX_LATER_ITEMS
            && let Some((last, _)) = self.later_items.pop_last()
        {
            self.offsets.end = last;
            self.later_items.split_off(&(last, 0));
        }
    }
}

pub struct Duplicates(BTreeMap<Partition, Window>);

impl Duplicates {
    /// With a window from `from` on in each partition that has not reached the cut.
    pub async fn read(storage: &Storage, generation: &Generation, stream: &str, from: &Offsets) -> Result<Self> {
        let _turn = READING.lock().await;
        let mut duplicates = Self::none(from, generation.cut(stream)?, MAX_OFFSETS);
        let columns = ["epoch", "partition", "offset", "kind", "item"].map(|name| set_aside_schema().index_of(name));
        let columns = columns.into_iter().collect::<Result<Vec<_>, _>>()?;
        let files = generation.files(stream).await?;
        let mut batches = scan::one_by_one(storage, &files.set_aside, &columns);
        while let Some(rows) = batches.try_next().await? {
            let copies = set_aside_places(&rows).filter(|(_, counts)| counts.duplicate > 0);
            copies.for_each(|(place, _)| duplicates.insert(place));
        }
        Ok(duplicates)
    }

    /// The partitions that are behind the cut share `max_offsets` equally.
    fn none(from: &Offsets, cut: &Offsets, max_offsets: i64) -> Self {
        let behind: Vec<_> = cut.iter().filter(|(partition, end)| from.get(*partition) < *end).collect();
        let share = (max_offsets / behind.len().max(1) as i64).max(1);
        let window = |(partition, end): (Partition, Offset)| {
            let start = from.get(partition);
            let length = share.min(end.0 - start.0);
            let mut is_duplicate = BooleanBufferBuilder::new(length as usize);
            is_duplicate.append_n(length as usize, false);
            (partition, Window { offsets: start..Offset(start.0 + length), is_duplicate, later_items: BTreeSet::new() })
        };
        Self(behind.into_iter().map(window).collect())
    }

    fn insert(&mut self, place: Place) {
        self.0.get_mut(&place.partition).into_iter().for_each(|window| window.insert(place));
    }

    /// Where the window that has this offset ends, if one has it.
    pub fn known_until(&self, partition: Partition, offset: Offset) -> Option<Offset> {
        self.0.get(&partition).filter(|window| window.offsets.contains(&offset)).map(|window| window.offsets.end)
    }

    /// False outside the windows.
    pub fn contains(&self, place: Place) -> bool {
        let Some(window) = self.0.get(&place.partition) else { return false };
        match window.index(place.offset) {
            Some(index) if place.item == 0 => window.is_duplicate.get_bit(index),
            _ => window.later_items.contains(&(place.offset, place.item)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(index: i32, offset: i64) -> Place {
        Place { partition: Partition { epoch: 0, index }, offset: Offset(offset), item: 0 }
    }

    fn ends(places: &[Place]) -> Offsets {
        places.iter().map(|place| (place.partition, place.offset)).collect()
    }

    #[test]
    fn a_window_with_too_many_later_items_ends_before_the_last_of_their_records() {
        let mut duplicates = Duplicates::none(&Offsets::default(), &ends(&[place(0, 9)]), 100);
        let item = |offset, item| Place { item, ..place(0, offset) };
        for offset in [5, 2, 7] {
            (1..MAX_ITEMS as i32 / 2).for_each(|number| duplicates.insert(item(offset, number)));
        }
        assert_eq!(duplicates.known_until(item(0, 0).partition, Offset(0)), Some(Offset(7)));
        assert_eq!(
            [item(2, 0), item(2, 1), item(5, 9), item(3, 1)].map(|at| duplicates.contains(at)),
            [false, true, true, false]
        );
    }

    #[test]
    fn windows_of_any_size_find_each_duplicate_within_their_bound() {
        let cut = ends(&[place(0, 50), place(1, 7), place(2, 31)]);
        let listed: Vec<Place> = (0..50).step_by(3).map(|n| place(0, n)).chain([place(1, 6), place(2, 0)]).collect();
        for max_offsets in 3..100 {
            let mut reached = Offsets::default();
            let mut found = Vec::new();
            while !reached.covers(&cut) {
                let mut duplicates = Duplicates::none(&reached, &cut, max_offsets);
                listed.iter().for_each(|place| duplicates.insert(*place));
                assert!(
                    duplicates.0.values().map(|window| window.is_duplicate.len() as i64).sum::<i64>() <= max_offsets
                );
                for (partition, _) in cut.iter() {
                    let from = reached.get(partition);
                    let Some(until) = duplicates.known_until(partition, from) else { continue };
                    let places = (from.0..until.0).map(|offset| place(partition.index, offset));
                    found.extend(places.filter(|place| duplicates.contains(*place)));
                    reached.advance(partition, until);
                }
            }
            found.sort();
            assert_eq!(found, listed);
            assert_eq!(reached, cut);
        }
    }
}
