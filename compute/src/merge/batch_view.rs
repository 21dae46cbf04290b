//! The seam: `finish(merge(batch view, links))`.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take_record_batch};
use brackish_budget::shared;
use brackish_error::{Code, Error, Result};

use crate::engine::batch_bytes;
use crate::fold::groups::{Grouping, Groups};
use crate::merge::key_index::{KeyIndex, key_hashes};
use crate::{Failure, Fold, KeyFilter, Link, Partial};

/// Up to this many groups, merging all of them again is quicker than finding the touched ones.
const FEW_GROUPS: usize = 256;
/// More untouched groups than this are not copied, if they lie in few runs.
const UNCOPIED_GROUPS: usize = 8_192;
const FEW_RUNS: usize = 64;
/// A link is large if it has one in this many of all groups. Smaller ones are soon merged away by their chain.
const LARGE_SHARE: usize = 256;

/// What a query starts from: the state at the cut, with none or some of the links merged in.
struct Base {
    state: RecordBatch,
    links: Vec<Weak<Link>>,
    /// `None` if some group overflows, which need not concern a query that leaves it out.
    finished: OnceLock<Option<RecordBatch>>,
    index: KeyIndex,
}

impl Base {
    fn new(state: RecordBatch, links: Vec<Weak<Link>>) -> Arc<Self> {
        Arc::new(Self { state, links, finished: OnceLock::new(), index: KeyIndex::default() })
    }

    fn has(&self, link: &Arc<Link>) -> bool {
        self.links.iter().any(|own| own.as_ptr() == Arc::as_ptr(link))
    }
}

/// Queries that scan a view merge the same large links again and again. Once that has cost as much as merging them into
/// the whole view would, it is done, and lasts as long as those links do.
#[derive(Default)]
struct Ahead {
    base: Option<Arc<Base>>,
    /// The groups of large links that queries have merged since.
    spent: usize,
}

/// One fold's state at the cut.
pub struct BatchView {
    fold: Arc<Fold>,
    /// Where the fold is in its stream's links.
    fold_index: usize,
    at_cut: Result<Arc<Base>, Failure>,
    ahead: Mutex<Ahead>,
}

impl BatchView {
    pub fn new(fold: &Arc<Fold>, fold_index: usize, partial: Partial) -> Self {
        let at_cut = partial.map(|state| Base::new(state, Vec::new()));
        Self { fold: Arc::clone(fold), fold_index, at_cut, ahead: Mutex::default() }
    }

    pub fn partial(&self) -> Partial {
        self.at_cut.clone().map(|base| base.state.clone())
    }

    /// Whether [`Self::merged`] is too little work to be worth another thread.
    pub fn is_quick(&self, links: &[Arc<Link>], filter: &KeyFilter) -> bool {
        let is_quick =
            |link: &Arc<Link>| self.state(link).is_none_or(|state| link.indexes[self.fold_index].is_quick(state));
        filter.has_one_key()
            && self.at_cut.iter().all(|base| base.index.is_quick(&base.state))
            && links.iter().all(is_quick)
    }

    /// About how many bytes of state [`Self::merged`] works on.
    pub fn bytes_to_merge(&self, links: &[Arc<Link>], filter: &KeyFilter) -> usize {
        let states = self.at_cut.iter().map(|base| &base.state).chain(links.iter().filter_map(|link| self.state(link)));
        let share = |state: &RecordBatch| if filter.has_one_key() { state.num_rows().max(1) } else { 1 };
        states.map(|state| batch_bytes(state) / share(state)).sum()
    }

    fn state<'a>(&self, link: &'a Link) -> Option<&'a RecordBatch> {
        link.partials[self.fold_index].as_ref().ok()
    }

    fn groups(&self, link: &Link) -> usize {
        self.state(link).map_or(0, RecordBatch::num_rows)
    }

    /// The result for the events before the cut together with those in `links`.
    pub fn merged(&self, links: &[Arc<Link>], filter: &KeyFilter) -> Result<Vec<RecordBatch>> {
        let at_cut = match (&self.at_cut, Failure::first(links.iter().map(|link| &link.partials[self.fold_index]))) {
            (Ok(at_cut), None) => at_cut,
            (Err(own), Some(other)) if own.place <= other.place => {
                return Err(Error::new(Code::Failed, own.message(&self.fold)));
            }
            (Err(failure), None) | (_, Some(failure)) => {
                return Err(Error::new(Code::Failed, failure.message(&self.fold)));
            }
        };
        let keys = self.fold.keys();
        let all = links.iter().map(|link| self.groups(link)).sum::<usize>();
        let all = all + at_cut.state.num_rows();
        let is_large = |link: &Link| self.groups(link) * LARGE_SHARE >= all;
        let scanned = self.fold.grouping.as_ref().filter(|_| !filter.has_one_key() && all > FEW_GROUPS);
        let base = match scanned {
            Some(grouping) => shared(|| self.furthest_base(grouping, at_cut, links, all, is_large))?,
            None => Arc::clone(at_cut),
        };

        let mut states = Vec::new();
        let mut spent = 0;
        for (link, state) in
            links.iter().filter(|link| !base.has(link)).filter_map(|link| Some((link, self.state(link)?)))
        {
            let wanted = filter.keep(state, &link.indexes[self.fold_index], keys)?;
            spent += if is_large(link) { wanted.num_rows() } else { 0 };
            states.push(wanted);
        }
        if let Some(grouping) = scanned {
            self.ahead.lock().unwrap_or_else(PoisonError::into_inner).spent += spent;
            if let Some((mut results, touched)) = self.split(grouping, &base, &states, filter)? {
                states.push(touched);
                results.push(self.fold.finish(grouping, &states)?);
                return Ok(results);
            }
        }
        states.push(filter.keep(&base.state, &base.index, keys)?);
        match &self.fold.grouping {
            Some(grouping) => Ok(vec![self.fold.finish(grouping, &states)?]),
            None => Ok(states),
        }
    }

    /// The base that has most of `links` and no others. With the cut's, they have `all` groups.
    fn furthest_base(
        &self,
        grouping: &Arc<Grouping>,
        at_cut: &Arc<Base>,
        links: &[Arc<Link>],
        all: usize,
        is_large: impl Fn(&Link) -> bool,
    ) -> Result<Arc<Base>> {
        let mut ahead = self.ahead.lock().unwrap_or_else(PoisonError::into_inner);
        ahead.base.take_if(|base| base.links.iter().any(|link| link.strong_count() == 0));
        let fits = |base: &&Arc<Base>| links.iter().filter(|link| base.has(link)).count() == base.links.len();
        let base = Arc::clone(ahead.base.as_ref().filter(fits).unwrap_or(at_cut));
        let added: Vec<_> = links.iter().filter(|link| is_large(link) && !base.has(link)).collect();
        // The new base is merged, and then finished and indexed, which together take about as long again.
        if ahead.spent < 2 * all || added.is_empty() {
            return Ok(base);
        }
        let mut groups = Groups::new(grouping)?;
        let states = [&base.state].into_iter().chain(added.iter().filter_map(|link| self.state(link)));
        states.filter(|state| state.num_rows() > 0).try_for_each(|state| groups.merge(state))?;
        let links = base.links.iter().cloned().chain(added.into_iter().map(Arc::downgrade)).collect();
        let base = Base::new(groups.into_state()?, links);
        *ahead = Ahead { base: Some(Arc::clone(&base)), spent: 0 };
        Ok(base)
    }

    /// Of the wanted groups of `base`: the results of those that `others` leave alone, and the states of the rest.
    /// `None` if that cannot be told, or would save nothing.
    fn split(
        &self,
        grouping: &Arc<Grouping>,
        base: &Base,
        others: &[RecordBatch],
        filter: &KeyFilter,
    ) -> Result<Option<(Vec<RecordBatch>, RecordBatch)>> {
        let wanted = filter.mask(&base.state)?;
        let keys = self.fold.keys();
        if wanted.count_set_bits() <= FEW_GROUPS.max(others.iter().map(RecordBatch::num_rows).sum()) {
            return Ok(None);
        }
        let finish = || self.fold.finish(grouping, std::slice::from_ref(&base.state)).ok();
        let Some(finished) = base.finished.get_or_init(|| shared(finish)) else { return Ok(None) };
        let mut untouched = BooleanBufferBuilder::new(wanted.len());
        let mut touched = Vec::new();
        untouched.append_buffer(&wanted);
        for state in others.iter().filter(|state| state.num_rows() > 0) {
            let Some(hashes) = key_hashes(&state.columns()[..keys])? else { return Ok(None) };
            for row in base.index.find(&base.state, keys, &hashes)? {
                touched.extend(untouched.get_bit(row as usize).then_some(row));
                untouched.set_bit(row as usize, false);
            }
        }
        let untouched = untouched.finish();
        let results = if untouched.count_set_bits() > UNCOPIED_GROUPS && untouched.set_slices().nth(FEW_RUNS).is_none()
        {
            untouched.set_slices().map(|(start, end)| finished.slice(start, end - start)).collect()
        } else {
            vec![filter_record_batch(finished, &BooleanArray::from(untouched))?]
        };
        Ok(Some((results, take_record_batch(&base.state, &UInt32Array::from(touched))?)))
    }
}
