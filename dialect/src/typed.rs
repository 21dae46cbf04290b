//! An expression with its SQL type.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use bigdecimal::{BigDecimal, ToPrimitive};
use brackish_error::err;
use datafusion::common::{Column, DFSchema, Result, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{Expr, lit};

use crate::carry;
use crate::types::{MAX_DIGITS, Type};
use crate::values::convert::convert;
use crate::values::{Value, column, decimal};

#[derive(Clone, Debug, PartialEq)]
pub struct Typed {
    pub expr: Expr,
    pub kind: Type,
}

pub fn column_named(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

/// The value of an expression that reads no column.
pub fn evaluate(expr: &Expr) -> Result<ScalarValue> {
    let physical = crate::physical_expr(expr, &DFSchema::empty(), &ExecutionProps::new())?;
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row)?;
    ScalarValue::try_from_array(&physical.evaluate(&row)?.into_array(1)?, 0)
}

impl Typed {
    pub fn new(expr: Expr, kind: Type) -> Self {
        Self { expr, kind }
    }

    pub fn boolean(expr: Expr) -> Self {
        Self::new(expr, Type::Boolean)
    }

    pub fn literal<'a>(value: impl Into<Value<'a>>, kind: Type) -> Result<Self> {
        let values = column(vec![convert(value.into(), &kind)?], &kind)?;
        Ok(Self::new(lit(ScalarValue::try_from_array(&values, 0)?), kind))
    }

    pub fn null(kind: Type) -> Result<Self> {
        Ok(Self::new(lit(ScalarValue::try_from(kind.arrow())?), kind))
    }

    pub fn unknown(text: Option<&str>) -> Self {
        Self::new(lit(ScalarValue::from(text)), Type::Unknown)
    }

    pub fn text(text: &str) -> Self {
        Self::new(lit(text), Type::Text)
    }

    pub fn integer(number: i64) -> Self {
        Self::new(lit(number), if i32::try_from(number).is_ok() { Type::WideInt } else { Type::BigInt })
    }

    /// A number as SQL writes it. It is exact, unless it is too far from the point for a `DECIMAL`.
    pub fn number(text: &str) -> Result<Self> {
        if let Ok(integer) = text.parse() {
            return Ok(Self::integer(integer));
        }
        let number =
            decimal::parse(text).ok_or_else(|| plan_datafusion_err!("{text} is not a number, or is out of range"))?;
        match Self::fitting(&number) {
            Some(kind) => Self::literal(number, kind),
            None if text.contains(['e', 'E']) || decimal::magnitude(&number) <= MAX_DIGITS.into() => {
                let is_far = decimal::magnitude(&number).abs() > 16;
                Self::unknown(Some(text)).cast(if is_far { &Type::Double } else { &Type::Numeric })
            }
            None => Err(carry(err!(
                StatementLimit,
                "{text} is past the limit of {MAX_DIGITS} digits; write it with an exponent for a DOUBLE"
            ))),
        }
    }

    /// The narrowest `DECIMAL` that holds the number.
    pub fn fitting(number: &BigDecimal) -> Option<Type> {
        let places = number.fractional_digit_count().max(0);
        let digits = (decimal::magnitude(number).max(0) + places).max(1).to_u8()?;
        (digits <= MAX_DIGITS).then_some(Type::Decimal(digits, places as i8))
    }

    /// The same expression under a type that is held alike.
    pub fn relabelled(self, kind: Type) -> Self {
        Self { kind, ..self }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.expr, Expr::Literal(..))
    }

    pub fn is_null(&self) -> bool {
        self.expr.as_literal().is_some_and(ScalarValue::is_null)
    }

    pub fn as_text(&self) -> Option<&str> {
        self.expr.as_literal()?.try_as_str()?
    }

    pub fn as_integer(&self) -> Option<i64> {
        self.with_value(|value| if let Value::Int(number) = value { Some(number) } else { None })
    }

    /// Looks at the value of a constant.
    pub fn with_value<T>(&self, look: impl FnOnce(Value) -> Option<T>) -> Option<T> {
        let values: ArrayRef = self.expr.as_literal()?.to_array().ok()?;
        look(Value::read(values.as_ref(), &self.kind, 0).ok()?)
    }
}
