//! Links, and the chain that they form from the cut.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use brackish_error::{Context, Result, ensure};
use brackish_schemas::{Offset, bytes_in_memory};
use serde::{Deserialize, Serialize};

use crate::fold::{SavedPartial, save};
use crate::merge::key_index::KeyIndex;
use crate::model::Learned;
use crate::{Counts, Failure, Fold, Folding, Partial, ipc};

/// About what a changed weight takes in memory.
const WEIGHT_BYTES: usize = 64;

/// What the records of `[start, end)` in one partition add to every view and model of their stream.
#[derive(Debug)]
pub struct Link {
    pub start: Offset,
    pub end: Offset,
    pub counts: Counts,
    /// One for each of the stream's folds, in the program's order.
    pub partials: Vec<Partial>,
    /// The same for its models.
    pub learned: Vec<Result<Arc<Learned>, Failure>>,
    /// One for each partial.
    pub(crate) indexes: Vec<KeyIndex>,
}

#[derive(Serialize, Deserialize)]
struct Saved(Offset, Offset, Counts, Vec<SavedPartial>, Vec<Result<Arc<Learned>, Failure>>);

impl Link {
    pub fn new(
        Range { start, end }: Range<Offset>,
        counts: Counts,
        partials: Vec<Partial>,
        learned: Vec<Result<Arc<Learned>, Failure>>,
    ) -> Self {
        let indexes = partials.iter().map(|_| KeyIndex::default()).collect();
        Self { start, end, counts, partials, learned, indexes }
    }

    /// One link for the range of several that follow each other.
    pub fn merge(folds: &[Arc<Fold>], links: &[Arc<Self>]) -> Result<Self> {
        let (first, last) = links.first().zip(links.last()).context("there are no links to merge")?;
        let merge = |(index, fold)| {
            let mut folding = Folding::new(fold)?;
            links.iter().try_for_each(|link: &Arc<Self>| folding.add_partial(&link.partials[index]))?;
            folding.into_partial()
        };
        let learn = |index: usize| {
            let mut merged = Learned::default();
            links.iter().try_for_each(|link| link.learned[index].clone().map(|later| merged.extend(&later)))?;
            Ok(Arc::new(merged))
        };
        let counts = links.iter().map(|link| link.counts).sum();
        let learned = (0..first.learned.len()).map(learn).collect();
        Ok(Self::new(
            first.start..last.end,
            counts,
            folds.iter().enumerate().map(merge).collect::<Result<_>>()?,
            learned,
        ))
    }

    fn weights(&self) -> usize {
        self.learned.iter().flatten().map(|learned| learned.weights()).sum()
    }

    fn is_empty(&self) -> bool {
        self.weights() == 0 && self.partials.iter().flatten().all(|state| state.num_rows() == 0)
    }

    fn bytes(&self) -> usize {
        self.partials.iter().flatten().map(bytes_in_memory).sum::<usize>() + WEIGHT_BYTES * self.weights()
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let partials = self.partials.iter().map(save).collect::<Result<_>>()?;
        Ok(postcard::to_stdvec(&Saved(self.start, self.end, self.counts, partials, self.learned.clone()))?)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let Saved(start, end, counts, saved, learned) = postcard::from_bytes(bytes)?;
        let load =
            |saved: SavedPartial| saved.map_or_else(|failure| Ok(Err(failure)), |bytes| ipc::decode(&bytes).map(Ok));
        Ok(Self::new(start..end, counts, saved.into_iter().map(load).collect::<Result<_>>()?, learned))
    }
}

/// An unbroken run of links from the cut. Cloning it is cheap, and the clone does not change.
///
/// Neighbours are merged when they are of a similar size, as in an LSM tree. So there are few of them, and a small link
/// never pays for a large state.
#[derive(Clone, Debug)]
pub struct Chain {
    end: Offset,
    links: Vec<Arc<Link>>,
}

impl Chain {
    pub fn new(cut: Offset) -> Self {
        Self { end: cut, links: Vec::new() }
    }

    pub fn end(&self) -> Offset {
        self.end
    }

    pub fn links(&self) -> &[Arc<Link>] {
        &self.links
    }

    pub fn counts(&self) -> Counts {
        self.links.iter().map(|link| link.counts).sum()
    }

    /// What its links hold for the stream's model of this index, or the first failure.
    pub fn learned(&self, index: usize) -> Result<Vec<Arc<Learned>>, Failure> {
        self.links.iter().map(|link| link.learned[index].clone()).collect()
    }

    pub fn push(&mut self, folds: &[Arc<Fold>], link: Arc<Link>) -> Result<()> {
        ensure!(link.start == self.end, "a link starts at {} but its chain ends at {}", link.start, self.end);
        ensure!(link.partials.len() == folds.len(), "a link belongs to other definitions");
        let mut kept = self.links.len();
        let mut bytes = link.bytes();
        let end = link.end;
        while let Some(last) = self.links[..kept].last().filter(|last| last.bytes() <= 2 * bytes || last.is_empty()) {
            kept -= 1;
            bytes += last.bytes();
        }
        let newest = match &self.links[kept..] {
            [] => link,
            similar => Arc::new(Link::merge(folds, &[similar, &[link]].concat())?),
        };
        self.end = end;
        self.links.truncate(kept);
        self.links.push(newest);
        Ok(())
    }

    /// Merges the whole chain into the cumulative link `[cut, end)`.
    pub fn cumulative(&mut self, folds: &[Arc<Fold>]) -> Result<Arc<Link>> {
        let link = Arc::new(Link::merge(folds, &self.links)?);
        self.links = vec![Arc::clone(&link)];
        Ok(link)
    }
}

/// The ranges that lead furthest from `start` without a gap or an overlap, and the fewest that do.
pub fn furthest_path(start: Offset, ranges: &[Range<Offset>]) -> Vec<Range<Offset>> {
    let mut ranges: Vec<_> = ranges.iter().filter(|range| range.start < range.end).collect();
    ranges.sort_by_key(|range| range.start);
    // For each offset that can be reached: in how many steps, and from where.
    let mut reached = BTreeMap::from([(start, (0, start))]);
    for range in ranges {
        if let Some(&(steps, _)) = reached.get(&range.start) {
            let way = (steps + 1, range.start);
            reached.entry(range.end).and_modify(|best| *best = way.min(*best)).or_insert(way);
        }
    }
    let mut path = Vec::new();
    let mut end = reached.keys().next_back().copied().unwrap_or(start);
    while end != start {
        path.push(reached[&end].1..end);
        end = reached[&end].1;
    }
    path.reverse();
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_avoids_dead_ends_stops_at_holes_and_prefers_cumulative_links() {
        let path = |ranges: &[(i64, i64)]| {
            let ranges: Vec<_> = ranges.iter().map(|(start, end)| Offset(*start)..Offset(*end)).collect();
            furthest_path(Offset(0), &ranges).iter().map(|range| range.end.0).collect::<Vec<_>>()
        };
        assert_eq!(path(&[(0, 7), (0, 5), (5, 9)]), [5, 9]);
        assert_eq!(path(&[(0, 2), (4, 6)]), [2]);
        assert_eq!(path(&[(0, 2), (2, 4), (4, 6), (0, 4)]), [4, 6]);
        assert_eq!(path(&[(1, 2)]), [0; 0]);
    }
}
