//! Our aggregates as SQL functions, under the usual names, so that a view and a plain query give one answer.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, GroupsAccumulator, Signature, Volatility,
};

use super::extreme::Extreme;
use super::hyperloglog::HyperLogLog;
use super::quantile::Quantile;
use super::sum::{DistinctSum, Sum};
use super::{Kind, States};

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    name: String,
    signature: Signature,
    /// DataFusion's function of the same name, whose result type is kept. A sketch has none.
    replaces: Option<Arc<AggregateUDF>>,
}

impl Function {
    fn udf(name: &str, replaces: Option<Arc<AggregateUDF>>) -> Arc<AggregateUDF> {
        let signature = Signature::user_defined(Volatility::Immutable);
        Arc::new(AggregateUDF::new_from_impl(Self { name: name.to_owned(), signature, replaces }))
    }

    fn accumulators(&self, args: &AccumulatorArgs) -> Result<Box<dyn Accumulators>> {
        let sum = |mean_places| -> Box<dyn Accumulators> {
            let sum = Sum { result: args.return_type().clone(), mean_places };
            if args.is_distinct { Box::new(DistinctSum(sum)) } else { Box::new(sum) }
        };
        Ok(match (self.name.as_str(), args.expr_fields[0].data_type(), args.return_type()) {
            ("avg", DataType::Decimal128(_, from), DataType::Decimal128(_, to)) => {
                sum(Some((to - from).unsigned_abs().into()))
            }
            ("sum", ..) => sum(None),
            ("min", ..) => Box::new(Extreme(Ordering::Less)),
            ("max", ..) => Box::new(Extreme(Ordering::Greater)),
            ("approx_distinct", ..) => Box::new(HyperLogLog),
            _ if args.is_distinct => return plan_err!("`{}` does not take DISTINCT", self.name),
            ("approx_median", ..) => Box::new(Quantile(0.5)),
            _ => Box::new(Quantile(fraction(args)?)),
        })
    }
}

/// The sketches, to be registered over DataFusion's.
pub fn sketches() -> [Arc<AggregateUDF>; 3] {
    ["approx_distinct", "approx_median", "approx_percentile_cont"].map(|name| Function::udf(name, None))
}

pub fn is_ours(function: &AggregateUDF) -> bool {
    (function.inner().as_ref() as &dyn std::any::Any).is::<Function>()
}

/// Our version of a function, if DataFusion's is not exact for this type of argument.
pub fn replacement(function: &Arc<AggregateUDF>, argument: &DataType) -> Option<Arc<AggregateUDF>> {
    let inexact = matches!(
        (function.name(), argument),
        ("sum", DataType::Int64) | ("sum" | "avg", DataType::Decimal128(..)) | ("min" | "max", DataType::Float64)
    );
    (inexact && !is_ours(function)).then(|| Function::udf(function.name(), Some(Arc::clone(function))))
}

fn fraction(args: &AccumulatorArgs) -> Result<f64> {
    let constant = args.exprs[1].evaluate(&RecordBatch::new_empty(Arc::new(Schema::empty())));
    let fraction = match constant {
        Ok(ColumnarValue::Scalar(ScalarValue::Float64(fraction))) => fraction.filter(|p| (0.0..=1.0).contains(p)),
        _ => None,
    };
    let fraction = fraction.ok_or_else(|| plan_datafusion_err!("a percentile must be a constant from 0 to 1"))?;
    Ok(if args.order_bys.first().is_some_and(|order| order.options.descending) { 1.0 - fraction } else { fraction })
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

impl AggregateUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        let numbers = arguments.iter().all(|kind| kind.is_numeric() || kind.is_null());
        match (self.name.as_str(), arguments.len()) {
            // A third argument sizes DataFusion's t-digest, and means nothing to our sketch.
            ("approx_percentile_cont", 2 | 3) | ("approx_median", 1) if numbers => {
                Ok(vec![DataType::Float64; arguments.len()])
            }
            ("approx_percentile_cont", _) => plan_err!("it takes a number and a fraction, as in (delay, 0.95)"),
            ("approx_median", _) => plan_err!("it takes one number"),
            (_, 1) => Ok(arguments.to_vec()),
            _ => plan_err!("it takes one argument"),
        }
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match &self.replaces {
            Some(original) => original.return_type(arguments),
            None if self.name == "approx_distinct" => Ok(DataType::Int64),
            None => Ok(DataType::Float64),
        }
    }

    fn default_value(&self, result: &DataType) -> Result<ScalarValue> {
        if self.name == "approx_distinct" { Ok(ScalarValue::Int64(Some(0))) } else { result.try_into() }
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[state]", args.name), DataType::LargeBinary, true))])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.accumulators(&args)?.single())
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(self.accumulators(&args)?.grouped())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn supports_within_group_clause(&self) -> bool {
        self.name == "approx_percentile_cont"
    }
}
