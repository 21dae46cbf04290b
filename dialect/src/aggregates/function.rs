//! Our aggregates as DataFusion calls them, under the usual names, so that a view and a plain query give one answer.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility};

use super::collect::Collect;
use super::extreme::Extreme;
use super::hyperloglog::HyperLogLog;
use super::interval_sum::IntervalSum;
use super::pick::Pick;
use super::quantile::Quantile;
use super::regression::Regression;
use super::sliding::Recomputed;
use super::sum::{DistinctSum, Sum};
use super::{Kind, States, sketches};
use crate::types::{MAX_DIGITS, Type};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    Sum,
    Mean,
    /// Of floats.
    Extreme(Ordering),
    /// The first argument of the row that sorts first by the others. Any past the given orders go by `rest`.
    Pick {
        orders: Vec<SortOptions>,
        rest: SortOptions,
    },
    /// A list of the first argument, in the order of any others.
    Collect {
        /// The call says no order, so the result has the list's.
        shows_order: bool,
    },
    ApproximateDistinct,
    /// The bits of its fraction.
    ApproximatePercentile(u64),
    DistinctSketch,
    PercentileSketch,
    MergeSketches,
    /// The one that has the function's name.
    Regression,
    /// One of DataFusion's. It gains a name of ours, and a sliding window that keeps no trace of the rows that left.
    Foreign(Arc<AggregateUDF>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Function {
    name: String,
    algorithm: Algorithm,
    returns: Type,
    signature: Signature,
}

impl Algorithm {
    pub fn named(self, name: &str, returns: &Type) -> Arc<AggregateUDF> {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Arc::new(Function { name: name.to_owned(), algorithm: self, returns: returns.clone(), signature }.into())
    }

    pub fn of(function: &AggregateUDF) -> Option<&Self> {
        Function::inside(function).map(|ours| &ours.algorithm)
    }

    /// A sum of `INT`s or of a narrow `DECIMAL` would need billions of the largest values to overflow.
    pub(crate) fn can_fail(function: &AggregateUDF) -> bool {
        let has_room = |kind: &Type| matches!(kind, Type::BigInt | Type::Decimal(..MAX_DIGITS, _));
        Function::inside(function).is_some_and(|ours| match ours.algorithm {
            Self::Sum => !has_room(&ours.returns),
            _ => ours.algorithm == Self::MergeSketches,
        })
    }
}

trait Accumulators {
    fn single(&self) -> Box<dyn Accumulator>;
    fn grouped(&self) -> Box<dyn GroupsAccumulator>;
}

impl<K: Kind> Accumulators for K {
    fn single(&self) -> Box<dyn Accumulator> {
        Box::new(States::new(self.clone()))
    }

    fn grouped(&self) -> Box<dyn GroupsAccumulator> {
        Box::new(States::new(self.clone()))
    }
}

impl Function {
    fn inside(function: &AggregateUDF) -> Option<&Self> {
        (function.inner().as_ref() as &dyn std::any::Any).downcast_ref()
    }

    fn foreign(&self) -> Option<&Arc<AggregateUDF>> {
        if let Algorithm::Foreign(function) = &self.algorithm { Some(function) } else { None }
    }

    fn accumulators(&self, args: &AccumulatorArgs) -> Result<Box<dyn Accumulators>> {
        let types: Vec<DataType> = args.expr_fields.iter().map(|field| field.data_type().clone()).collect();
        let is_mean = self.algorithm == Algorithm::Mean;
        Ok(match &self.algorithm {
            Algorithm::Sum | Algorithm::Mean if self.returns == Type::Interval => Box::new(IntervalSum { is_mean }),
            Algorithm::Sum | Algorithm::Mean => {
                let sum = Sum { argument: Type::of(&types[0]), result: self.returns.clone(), is_mean };
                if args.is_distinct { Box::new(DistinctSum(sum)) } else { Box::new(sum) }
            }
            Algorithm::Extreme(wanted) => Box::new(Extreme(*wanted)),
            Algorithm::Pick { orders, rest } => {
                let orders = orders.iter().chain(std::iter::repeat(rest)).copied();
                Box::new(Pick::new(&types[0], &types[1..].iter().cloned().zip(orders).collect::<Vec<_>>())?)
            }
            Algorithm::Collect { .. } => Box::new(Collect::new(&types, self.returns.arrow())?),
            Algorithm::ApproximateDistinct => Box::new(HyperLogLog),
            Algorithm::ApproximatePercentile(fraction) => Box::new(Quantile(f64::from_bits(*fraction))),
            Algorithm::DistinctSketch => Box::new(sketches::OF_DISTINCT),
            Algorithm::PercentileSketch => Box::new(sketches::OF_PERCENTILES),
            Algorithm::MergeSketches => Box::new(sketches::MergeSketches),
            Algorithm::Regression | Algorithm::Foreign(_) => Box::new(Regression::named(&self.name)?),
        })
    }
}

impl AggregateUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.arrow())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        match self.foreign() {
            Some(function) => function.state_fields(args),
            None => Ok(vec![Arc::new(Field::new(format!("{}[state]", args.name), DataType::LargeBinary, true))]),
        }
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.foreign() {
            Some(function) => function.accumulator(args),
            None => Ok(self.accumulators(&args)?.single()),
        }
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let own = self.accumulator(args.clone())?;
        let is_exact = self.foreign().is_none() && own.supports_retract_batch();
        Ok(if is_exact { own } else { Box::new(Recomputed::new(Arc::new(self.clone().into()), &args)) })
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        self.foreign().is_none_or(|function| function.groups_accumulator_supported(args))
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        match self.foreign() {
            Some(function) => function.create_groups_accumulator(args),
            None => Ok(self.accumulators(&args)?.grouped()),
        }
    }
}
