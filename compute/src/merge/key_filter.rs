//! The part of a query's conditions that can be applied before states are merged.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Schema;
use brackish_error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};

use crate::Fold;
use crate::merge::key_index::{KeyIndex, key_hashes};
use crate::pipeline::{Expression, filtered, truth};
use crate::rows::hashed::{ALL_HASHES, Hashes, hashes_of};

/// Conditions on a fold's group keys. They hold alike for a state and for its result.
#[derive(Clone, Default)]
pub struct KeyFilter {
    conditions: Vec<Expression>,
    /// The one key that can meet them, if they give each of its columns a value, and its hash in a [`KeyIndex`].
    key: Option<(Vec<ArrayRef>, Vec<u64>)>,
}

impl PartialEq for KeyFilter {
    fn eq(&self, other: &Self) -> bool {
        self.conditions == other.conditions
    }
}

/// The values of some columns, if the conditions give each of them one.
pub fn one_key(
    schema: &Schema,
    columns: impl IntoIterator<Item = usize>,
    conditions: &[Expression],
) -> Option<Vec<ArrayRef>> {
    let equality = |condition: &Expression| {
        let equal = condition.downcast_ref::<BinaryExpr>().filter(|binary| *binary.op() == Operator::Eq)?;
        let value = equal.right().downcast_ref::<Literal>()?.value().to_array().ok()?;
        Some((equal.left().downcast_ref::<Column>()?.index(), value))
    };
    let equalities: Vec<_> = conditions.iter().filter_map(equality).collect();
    let value = |key: usize| {
        let kind = schema.field(key).data_type();
        let found = equalities.iter().find(|(column, value)| *column == key && value.data_type() == kind);
        found.map(|(_, value)| Arc::clone(value))
    };
    columns.into_iter().map(value).collect()
}

impl KeyFilter {
    pub(crate) fn new(fold: &Fold, conditions: Vec<Expression>) -> Self {
        let key = fold.grouping.as_ref().and_then(|grouping| {
            let key = one_key(&grouping.state, 0..grouping.keys, &conditions)?;
            key_hashes(&key).ok()?.map(|hash| (key, hash))
        });
        Self { conditions, key }
    }

    pub(crate) fn has_one_key(&self) -> bool {
        self.key.is_some()
    }

    /// Those that the wanted groups of a [`crate::Hashed`] state can have.
    pub fn hashes(&self) -> Result<Hashes> {
        let Some((key, _)) = &self.key else { return Ok(ALL_HASHES) };
        hashes_of(key, 1).map(|hash| hash[0]..=hash[0])
    }

    pub(crate) fn mask(&self, state: &RecordBatch) -> Result<BooleanBuffer> {
        let mut mask = BooleanBuffer::new_set(state.num_rows());
        for condition in &self.conditions {
            let (met, known) = truth(condition, state)?.into_parts();
            mask = known.iter().fold(&mask & &met, |mask, known| &mask & known.inner());
        }
        Ok(mask)
    }

    pub(crate) fn keep(&self, state: &RecordBatch, index: &KeyIndex, keys: usize) -> Result<RecordBatch> {
        let near = match self.key.as_ref().map(|(_, hash)| index.find(state, keys, hash)).transpose()?.as_deref() {
            Some([]) => return Ok(state.slice(0, 0)),
            Some([row]) => state.slice(*row as usize, 1),
            _ => state.clone(),
        };
        let mask = BooleanArray::from(self.mask(&near)?);
        Ok(filtered(near, &mask)?)
    }
}
