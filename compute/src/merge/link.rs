//! Links, and the chain that they form from the cut.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use brackish_error::{Context, Result, ensure};
use brackish_schemas::{Offset, bytes_in_memory};
use serde::{Deserialize, Serialize};

use crate::fold::{SavedPartial, save};
use crate::merge::key_index::KeyIndex;
use crate::model::Learned;
use crate::rows::of_columns;
use crate::{Counts, Failure, Fold, Folding, Hashed, Newest, Partial, ipc};

/// A link with this many bytes of plain rows is merged with no later one. That would copy them all, and save nothing.
const FULL_BYTES: usize = 16 << 20;

/// What the records of `[start, end)` in one partition add to every view and model of their stream.
#[derive(Debug)]
pub struct Link {
    pub start: Offset,
    pub end: Offset,
    pub counts: Counts,
    pub newest: Newest,
    /// One for each of the stream's folds, in the program's order.
    pub partials: Vec<Partial>,
    /// The same for its models.
    pub learned: Vec<Result<Arc<Learned>, Failure>>,
    /// One for each partial.
    pub(crate) indexes: Vec<KeyIndex>,
    /// The same. A link that was merged here knows of each group where the last part that had it ended.
    touched: Vec<Option<Int64Array>>,
    /// The same. Each group by the hash of its key, with that offset in one more column. Made when a stage first asks.
    hashed: Vec<OnceLock<Hashed>>,
}

#[derive(Serialize, Deserialize)]
struct Saved(Offset, Offset, Counts, Newest, Vec<SavedPartial>, Vec<Result<Arc<Learned>, Failure>>);

impl Link {
    pub fn new(
        Range { start, end }: Range<Offset>,
        counts: Counts,
        newest: Newest,
        partials: Vec<Partial>,
        learned: Vec<Result<Arc<Learned>, Failure>>,
    ) -> Self {
        let indexes = partials.iter().map(|_| KeyIndex::default()).collect();
        let hashed = partials.iter().map(|_| OnceLock::new()).collect();
        Self { start, end, counts, newest, touched: vec![None; partials.len()], partials, learned, indexes, hashed }
    }

    /// One link for the range of several that follow each other.
    pub fn merge(folds: &[Arc<Fold>], links: &[Arc<Self>]) -> Result<Self> {
        let (first, last) = links.first().zip(links.last()).context("there are no links to merge")?;
        let merge = |(index, fold): (usize, &Arc<Fold>)| {
            let mut folding = Folding::new(fold)?;
            let mut touched = Vec::new();
            for link in links {
                folding.add_partial(&link.partials[index])?;
                if !fold.has_rows() && link.partials[index].as_ref().is_ok_and(|state| state.num_rows() > 0) {
                    let groups = folding.latest_groups();
                    touched.resize(touched.len().max(groups.iter().max().map_or(0, |last| last + 1)), 0);
                    groups.iter().zip(link.touched(index).values()).for_each(|(group, end)| touched[*group] = *end);
                }
            }
            Ok((folding.into_partial()?, (!touched.is_empty()).then(|| touched.into())))
        };
        let learn = |index: usize| {
            let mut merged = Learned::default();
            links.iter().try_for_each(|link| link.learned[index].clone().map(|later| merged.extend(&later)))?;
            Ok(Arc::new(merged))
        };
        let counts = links.iter().map(|link| link.counts).sum();
        let learned = (0..first.learned.len()).map(learn).collect();
        let (partials, touched) = folds.iter().enumerate().map(merge).collect::<Result<_>>()?;
        Ok(Self { touched, ..Self::new(first.start..last.end, counts, newest(links), partials, learned) })
    }

    fn rows(&self, fold_index: usize) -> usize {
        self.partials[fold_index].as_ref().map_or(0, RecordBatch::num_rows)
    }

    fn touched(&self, fold_index: usize) -> Int64Array {
        self.touched[fold_index].clone().unwrap_or_else(|| Int64Array::from_value(self.end.0, self.rows(fold_index)))
    }

    /// A fold's state by the hashes of its keys. It has a further column.
    pub fn hashed(&self, fold: &Fold, fold_index: usize) -> Result<&Hashed> {
        if let Some(hashed) = self.hashed[fold_index].get() {
            return Ok(hashed);
        }
        let state = self.partials[fold_index].as_ref().ok().context("a link that has failed has no groups")?;
        let hashed = brackish_budget::shared(|| {
            let columns = [state.columns(), &[Arc::new(self.touched(fold_index))]].concat();
            fold.hashed(&of_columns(columns, state.num_rows())?)
        })?;
        Ok(self.hashed[fold_index].get_or_init(|| hashed))
    }

    fn learned_bytes(&self) -> usize {
        self.learned.iter().flatten().map(|learned| learned.bytes()).sum()
    }

    fn is_empty(&self) -> bool {
        self.learned_bytes() == 0 && self.partials.iter().flatten().all(|state| state.num_rows() == 0)
    }

    fn bytes(&self) -> usize {
        self.partials.iter().flatten().map(bytes_in_memory).sum::<usize>() + self.learned_bytes()
    }

    fn is_full(&self, folds: &[Arc<Fold>]) -> bool {
        let rows = self.partials.iter().zip(folds).filter(|(_, fold)| fold.has_rows()).flat_map(|(rows, _)| rows);
        rows.map(bytes_in_memory).sum::<usize>() >= FULL_BYTES
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let partials = self.partials.iter().map(save).collect::<Result<_>>()?;
        Ok(postcard::to_stdvec(&Saved(self.start, self.end, self.counts, self.newest, partials, self.learned.clone()))?)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let Saved(start, end, counts, newest, saved, learned) = postcard::from_bytes(bytes)?;
        let load =
            |saved: SavedPartial| saved.map_or_else(|failure| Ok(Err(failure)), |bytes| ipc::decode(&bytes).map(Ok));
        Ok(Self::new(start..end, counts, newest, saved.into_iter().map(load).collect::<Result<_>>()?, learned))
    }
}

fn newest(links: &[Arc<Link>]) -> Newest {
    links.iter().map(|link| link.newest).fold(Newest::default(), Newest::and)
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

    pub fn newest(&self) -> Newest {
        newest(&self.links)
    }

    /// What its links hold for the stream's model of this index, or the first failure.
    pub fn learned(&self, index: usize) -> Result<Vec<Arc<Learned>>, Failure> {
        self.links.iter().map(|link| link.learned[index].clone()).collect()
    }

    /// What it adds to a fold's state beyond a shorter chain of the same partition. Those are exactly the new rows, or
    /// the hashes of at least the groups that have changed.
    pub fn since(&self, earlier: Option<&Self>, fold: &Fold, fold_index: usize) -> Result<Vec<Hashed>> {
        let mut new = Vec::new();
        if fold.has_rows() {
            // Wherever links begin and end, the rows of the earlier records come first.
            let mut known: usize =
                earlier.iter().flat_map(|chain| &chain.links).map(|link| link.rows(fold_index)).sum();
            for rows in self.links.iter().flat_map(|link| &link.partials[fold_index]) {
                let skipped = known.min(rows.num_rows());
                known -= skipped;
                new.push(Hashed::in_their_order(rows.slice(skipped, rows.num_rows() - skipped)));
            }
            return Ok(new);
        }
        let known = earlier.map_or(Offset(0), Self::end);
        for link in self.links.iter().filter(|link| link.end > known) {
            let groups = link.hashed(fold, fold_index)?;
            let touched = groups.rows.column(groups.rows.num_columns() - 1).as_primitive::<Int64Type>();
            new.push(groups.with_columns(Vec::new())?.filter(&BooleanArray::from_unary(touched, |end| end > known.0))?);
        }
        Ok(new)
    }

    pub fn push(&mut self, folds: &[Arc<Fold>], link: Arc<Link>) -> Result<()> {
        ensure!(link.start == self.end, "a link starts at {} but its chain ends at {}", link.start, self.end);
        ensure!(link.partials.len() == folds.len(), "a link belongs to other definitions");
        let mut kept = self.links.len();
        let mut bytes = link.bytes();
        let end = link.end;
        while let Some(last) = self.links[..kept].last()
            && (last.bytes() <= 2 * bytes && !last.is_full(folds) || last.is_empty())
        {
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
