//! The seam: `finish(merge(batch view, links))`.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, take_record_batch};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};

use crate::index::{KeyIndex, key_hashes};
use crate::pipeline::{Expression, truth};
use crate::{Failure, Fold, Folding, Link, Partial, ViewFailed};

/// Up to this many groups, merging all of them again is quicker than finding the touched ones.
const FEW_GROUPS: usize = 256;

/// Conditions on a fold's group keys. They hold alike for a state and for its result.
#[derive(Clone, Default)]
pub struct KeyFilter {
    conditions: Vec<Expression>,
    /// The hash of the one key that can meet them, if they give each of its columns a value.
    key: Option<Vec<u64>>,
}

impl KeyFilter {
    pub(crate) fn new(fold: &Fold, conditions: Vec<Expression>) -> Self {
        let equality = |condition: &Expression| {
            let equal = condition.downcast_ref::<BinaryExpr>().filter(|binary| *binary.op() == Operator::Eq)?;
            let value = equal.right().downcast_ref::<Literal>()?.value().to_array().ok()?;
            Some((equal.left().downcast_ref::<Column>()?.index(), value))
        };
        let equalities: Vec<_> = conditions.iter().filter_map(equality).collect();
        let key = fold.grouping.as_ref().and_then(|grouping| {
            let value = |key: usize| {
                let kind = grouping.state.field(key).data_type();
                let found = equalities.iter().find(|(column, value)| *column == key && value.data_type() == kind);
                found.map(|(_, value)| Arc::clone(value))
            };
            key_hashes(&(0..grouping.keys).map(value).collect::<Option<Vec<_>>>()?).ok()?
        });
        Self { conditions, key }
    }

    fn mask(&self, state: &RecordBatch) -> Result<BooleanBuffer> {
        let mut mask = BooleanBuffer::new_set(state.num_rows());
        for condition in &self.conditions {
            let (met, known) = truth(condition, state)?.into_parts();
            mask = known.iter().fold(&mask & &met, |mask, known| &mask & known.inner());
        }
        Ok(mask)
    }

    fn keep(&self, state: &RecordBatch, index: &KeyIndex, keys: usize) -> Result<RecordBatch> {
        let near = match self.key.as_ref().map(|key| index.find(state, keys, key)).transpose()?.as_deref() {
            Some([]) => return Ok(state.slice(0, 0)),
            Some([row]) => state.slice(*row as usize, 1),
            _ => state.clone(),
        };
        Ok(filter_record_batch(&near, &BooleanArray::from(self.mask(&near)?))?)
    }
}

/// One fold's state at the cut.
pub struct BatchView {
    fold: Arc<Fold>,
    /// Where the fold is in its stream's links.
    place: usize,
    partial: Partial,
    /// `None` if some group overflows, which need not concern a query that leaves it out.
    finished: OnceLock<Option<RecordBatch>>,
    index: KeyIndex,
}

impl BatchView {
    pub fn new(fold: &Arc<Fold>, place: usize, partial: Partial) -> Self {
        Self { fold: Arc::clone(fold), place, partial, finished: OnceLock::new(), index: KeyIndex::default() }
    }

    pub fn partial(&self) -> &Partial {
        &self.partial
    }

    fn parts<'a>(&'a self, links: &'a [Arc<Link>]) -> impl Iterator<Item = (&'a Partial, &'a KeyIndex)> {
        let of_links = links.iter().map(|link| (&link.partials[self.place], &link.indexes[self.place]));
        of_links.chain([(&self.partial, &self.index)])
    }

    /// Whether [`Self::merged`] is too little work to be worth another thread.
    pub fn is_quick(&self, links: &[Arc<Link>], filter: &KeyFilter) -> bool {
        filter.key.is_some()
            && self.parts(links).all(|(partial, index)| partial.iter().all(|state| index.is_quick(state)))
    }

    /// The result for the events before the cut together with those in `links`.
    pub fn merged(&self, links: &[Arc<Link>], filter: &KeyFilter) -> Result<Vec<RecordBatch>> {
        if let Some(failure) = Failure::first(self.parts(links).map(|(partial, _)| partial)) {
            bail!(ViewFailed(failure.message(&self.fold)));
        }
        let keep = |(partial, index): (&Partial, _)| {
            partial.as_ref().ok().map(|state| filter.keep(state, index, self.fold.keys()))
        };
        let mut states = self.parts(links).take(links.len()).filter_map(keep).collect::<Result<Vec<_>>>()?;
        if let (Some(_), None, Ok(base)) = (&self.fold.grouping, &filter.key, &self.partial)
            && let Some((untouched, touched)) = self.split(base, &states, filter)?
        {
            states.push(touched);
            return Ok(vec![untouched, self.finish(&states)?]);
        }
        states.extend(keep((&self.partial, &self.index)).transpose()?);
        if self.fold.grouping.is_some() { Ok(vec![self.finish(&states)?]) } else { Ok(states) }
    }

    /// Groups come out in the order in which they first appear, so one state's result lines up with it.
    fn finish(&self, states: &[RecordBatch]) -> Result<RecordBatch> {
        let mut folding = Folding::new(&self.fold)?;
        states.iter().try_for_each(|state| folding.add_partial(&Ok(state.clone())))?;
        folding.finish()
    }

    /// Of the wanted groups of `base`: the results of those that `past_cut` leaves alone, and the states of the rest.
    /// `None` if that cannot be told, or would save nothing.
    fn split(
        &self,
        base: &RecordBatch,
        past_cut: &[RecordBatch],
        filter: &KeyFilter,
    ) -> Result<Option<(RecordBatch, RecordBatch)>> {
        let (wanted, keys) = (filter.mask(base)?, self.fold.keys());
        if wanted.count_set_bits() <= FEW_GROUPS.max(past_cut.iter().map(RecordBatch::num_rows).sum()) {
            return Ok(None);
        }
        let Some(finished) = self.finished.get_or_init(|| self.finish(std::slice::from_ref(base)).ok()) else {
            return Ok(None);
        };
        let (mut untouched, mut touched) = (BooleanBufferBuilder::new(wanted.len()), Vec::new());
        untouched.append_buffer(&wanted);
        for state in past_cut.iter().filter(|state| state.num_rows() > 0) {
            let Some(hashes) = key_hashes(&state.columns()[..keys])? else { return Ok(None) };
            for row in self.index.find(base, keys, &hashes)? {
                touched.extend(untouched.get_bit(row as usize).then_some(row));
                untouched.set_bit(row as usize, false);
            }
        }
        let untouched = filter_record_batch(finished, &BooleanArray::from(untouched.finish()))?;
        Ok(Some((untouched, take_record_batch(base, &UInt32Array::from(touched))?)))
    }
}
