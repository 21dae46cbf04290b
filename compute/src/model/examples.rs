//! Rows of features, as every use of a model reads them.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::{CastOptions, cast_with_options, filter_record_batch, is_not_null};
use arrow::datatypes::{DataType, Float64Type};
use brackish_error::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Model;

/// Larger numbers count as this, so that their squares stay finite.
const MAX_NUMBER: f64 = 1e100;
const MAX_NAME_BYTES: usize = 200;

/// Names a weight: 0 is the intercept, the next ones are the numbers, and a category has the hash of its text.
pub type Key = u64;
pub const INTERCEPT: Key = 0;

pub fn number_key(index: usize) -> Key {
    1 + index as Key
}

/// One value of a one-hot feature, as people read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Category {
    pub feature: u16,
    pub value: Option<Box<str>>,
}

pub(super) struct OneHot {
    feature: usize,
    values: StringArray,
    pub keys: Vec<Key>,
}

impl OneHot {
    pub fn category(&self, row: usize) -> Category {
        let value = self.values.is_valid(row).then(|| self.values.value(row));
        let value = value.map(|value| value[..value.floor_char_boundary(MAX_NAME_BYTES)].into());
        Category { feature: self.feature as u16, value }
    }
}

pub struct Examples {
    pub(super) rows: usize,
    /// Empty for rows that are to be predicted.
    pub(super) labels: Vec<bool>,
    pub(super) one_hot: Vec<OneHot>,
    /// By feature. NaN stands for null, NaN and infinity alike.
    pub(super) numbers: Vec<Vec<f64>>,
}

impl Examples {
    pub(super) fn labelled(model: &Model, rows: &RecordBatch) -> Result<Self> {
        let rows = filter_record_batch(rows, &is_not_null(rows.column(model.label))?)?;
        let labels = rows.column(model.label).as_boolean().values().iter().collect();
        let is_feature = |column: &usize| *column != model.label && Some(*column) != model.event_time;
        let features: Vec<_> =
            (0..rows.num_columns()).filter(is_feature).map(|column| rows.column(column).clone()).collect();
        Ok(Self { labels, ..Self::unlabelled(model, &features)? })
    }

    pub(super) fn unlabelled(model: &Model, features: &[ArrayRef]) -> Result<Self> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let one_hot = model.features_that(false).map(|feature| {
            let values = cast_with_options(&features[feature], &DataType::Utf8, &strict)?.as_string::<i32>().clone();
            let key = |value: Option<&str>| {
                xxh3_64_with_seed(value.unwrap_or_default().as_bytes(), 2 * feature as u64 + u64::from(value.is_none()))
            };
            Ok(OneHot { feature, keys: values.iter().map(key).collect(), values })
        });
        let numbers = model.features_that(true).map(|feature| {
            let values = cast_with_options(&features[feature], &DataType::Float64, &strict)?;
            let bounded = |value: Option<f64>| {
                value.filter(|value| value.is_finite()).map_or(f64::NAN, |value| value.clamp(-MAX_NUMBER, MAX_NUMBER))
            };
            Ok(values.as_primitive::<Float64Type>().iter().map(bounded).collect())
        });
        Ok(Self {
            rows: features[0].len(),
            labels: Vec::new(),
            one_hot: one_hot.collect::<Result<_>>()?,
            numbers: numbers.collect::<Result<_>>()?,
        })
    }

    /// Equal for rows that have the same features.
    pub(super) fn hash_of(&self, row: usize) -> u64 {
        let numbers = self.numbers.iter().map(|values| values[row].to_bits());
        let values = self.one_hot.iter().map(|feature| feature.keys[row]).chain(numbers);
        values.fold(0, |hash, value| xxh3_64_with_seed(&value.to_le_bytes(), hash))
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }
}
