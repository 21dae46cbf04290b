//! An aggregate as one over parts of its rows, and another that merges those.

use datafusion::common::{DFSchema, Result};
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::ExprSchemable;

use super::calls::{Call, total};
use super::function::Algorithm;
use crate::functions::arithmetic::arithmetic;
use crate::typed::Typed;
use crate::types::{MAX_DIGITS, Type};

/// DataFusion's functions that give the same when they are applied to their own results.
const OWN_MERGE: [&str; 8] = ["bit_and", "bit_or", "bit_xor", "bool_and", "bool_or", "max", "min", "sum"];

impl Call {
    /// What to compute for each part of some rows of `schema`. `None` if the results of parts cannot be merged.
    pub fn for_parts(&self, schema: &DFSchema, session: &SessionState) -> Result<Option<Vec<Self>>> {
        let with = |other: Self| Self { filter: self.filter.clone(), ..other };
        let value = || {
            Ok::<_, datafusion::error::DataFusionError>(Typed::adopted(
                self.arguments[0].clone(),
                &self.arguments[0].get_type(schema)?,
            ))
        };
        let sketch = |name, algorithm| Ok(Some(vec![with(Self::ours(name, algorithm, vec![value()?], Type::Bytes))]));
        match (Algorithm::of(&self.function), self.function.name()) {
            (Some(Algorithm::Sum | Algorithm::Extreme(_)), _) | (None, "count") => Ok(Some(vec![self.clone()])),
            (None, name) if OWN_MERGE.contains(&name) => Ok(Some(vec![self.clone()])),
            (Some(Algorithm::Mean), _) | (None, "avg") => {
                let value = value()?;
                let count = Self::new(count_udaf(), vec![value.clone()], Type::BigInt);
                // A mean of `BIGINT`s has a value even if their sum is past one.
                let wide = if value.kind == Type::BigInt { value.cast(&Type::Decimal(MAX_DIGITS, 0))? } else { value };
                Ok(Some(vec![with(total("sum", wide, false, session)?), with(count)]))
            }
            (Some(Algorithm::ApproximateDistinct), _) => sketch("distinct_sketch", Algorithm::DistinctSketch),
            (Some(Algorithm::ApproximatePercentile(_)), _) => sketch("percentile_sketch", Algorithm::PercentileSketch),
            (Some(Algorithm::DistinctSketch | Algorithm::PercentileSketch | Algorithm::MergeSketches), _) => {
                Ok(Some(vec![self.clone()]))
            }
            _ => Ok(None),
        }
    }

    /// Merges the results of one of [`Self::for_parts`].
    pub fn merging(&self, results: Typed) -> Self {
        match (Algorithm::of(&self.function), self.function.name()) {
            (None, "count") => Self::ours("sum", Algorithm::Sum, vec![results], Type::BigInt),
            (Some(Algorithm::DistinctSketch | Algorithm::PercentileSketch), _) => {
                Self::ours("merge_sketches", Algorithm::MergeSketches, vec![results], Type::Bytes)
            }
            _ => Self { arguments: vec![results.expr], filter: None, ..self.clone() },
        }
    }

    /// Its value, from what has been merged of each of [`Self::for_parts`].
    pub fn of_merged(&self, mut merged: Vec<Typed>) -> Result<Typed> {
        match (Algorithm::of(&self.function), &merged[..]) {
            (_, [sum, count]) if matches!(self.returns, Type::Double | Type::Approximate) => {
                let quotient = sum.clone().cast(&Type::Double)?.expr / count.clone().cast(&Type::Double)?.expr;
                Ok(Typed::new(quotient, self.returns.clone()))
            }
            (_, [sum, count]) => arithmetic("/", sum.clone(), count.clone())?.cast(&self.returns),
            (Some(Algorithm::ApproximateDistinct), _) => crate::functions::call("sketch_distinct", merged),
            (Some(Algorithm::ApproximatePercentile(fraction)), _) => {
                merged.push(Typed::literal(f64::from_bits(*fraction), Type::Double)?);
                crate::functions::call("sketch_percentile", merged)
            }
            _ => Ok(merged.remove(0)),
        }
    }
}
