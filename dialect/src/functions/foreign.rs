//! Calls of functions that the session has: DataFusion's own, which PostgreSQL lacks, and models.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use datafusion::logical_expr::{Expr, ReturnFieldArgs, ScalarUDF, cast, lit};

use crate::typed::Typed;
use crate::types::Type;

pub fn field(kind: DataType) -> FieldRef {
    Arc::new(Field::new("", kind, true))
}

/// The arguments as the function's signature wants them, and their fields.
pub fn coerced(function: &impl UDFCoercionExt, arguments: Vec<Typed>) -> Result<(Vec<Expr>, Vec<FieldRef>)> {
    let offered = |argument: &Typed| match &argument.kind {
        Type::Unknown if argument.is_null() || matches!(argument.expr, Expr::Placeholder(_)) => DataType::Null,
        // Few of them take so wide a decimal.
        Type::Numeric => DataType::Float64,
        kind => kind.arrow(),
    };
    let wanted = fields_with_udf(&arguments.iter().map(offered).map(field).collect::<Vec<_>>(), function)?;
    let coerce = |(argument, wanted): (Typed, &FieldRef)| {
        let wanted = wanted.data_type();
        if *wanted == DataType::Null {
            return Ok(lit(ScalarValue::Null));
        }
        let is_held_alike = argument.kind.arrow() == *wanted;
        let near = if is_held_alike { argument } else { argument.clone().cast(&Type::of(wanted)).unwrap_or(argument) };
        Ok(match near.kind.arrow() == *wanted {
            true => near.expr,
            false if near.is_constant() => Typed::new(cast(near.expr, wanted.clone()), near.kind).folded().expr,
            false => cast(near.expr, wanted.clone()),
        })
    };
    Ok((arguments.into_iter().zip(&wanted).map(coerce).collect::<Result<_>>()?, wanted))
}

pub fn call(function: &Arc<ScalarUDF>, arguments: Vec<Typed>) -> Result<Typed> {
    let (arguments, fields) = coerced(function.as_ref(), arguments)?;
    let constants: Vec<_> = arguments.iter().map(Expr::as_literal).collect();
    let result =
        function.return_field_from_args(ReturnFieldArgs { arg_fields: &fields, scalar_arguments: &constants })?;
    let call = Expr::ScalarFunction(ScalarFunction::new_udf(Arc::clone(function), arguments));
    Ok(Typed::adopted(call, result.data_type()).canonical())
}
