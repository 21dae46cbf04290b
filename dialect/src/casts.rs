//! Casts, and bringing several expressions to one type.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{Expr, cast};

use crate::functions::{Body, canonical_floats};
use crate::typed::{Typed, evaluate};
use crate::types::{Beside, Type};
use crate::values::convert::convert;
use crate::values::{Value, decimal};

/// A float holds every number of this many digits, and Arrow's cast finds the nearest.
const FLOAT_DIGITS: u8 = 15;

fn is_allowed(from: &Type, to: &Type) -> bool {
    let is_scalar = |kind: &Type| kind.is_number() || *kind == Type::Boolean;
    match (from, to) {
        (Type::Unknown | Type::Text, _) => !matches!(to, Type::Record(_) | Type::Other(_)),
        (_, Type::Text) | (Type::Time, Type::Interval) | (Type::Interval, Type::Time) => true,
        (Type::Json | Type::Jsonb, _) => to.is_json() || is_scalar(to),
        (Type::Boolean, _) => is_scalar(to),
        (_, Type::Boolean) => from.is_integer(),
        (Type::Timestamp | Type::Instant | Type::Zoned(..), Type::Time) => true,
        (Type::List(from), Type::List(to)) => is_allowed(from, to),
        (Type::Record(from), Type::Record(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|((_, from), (_, to))| is_allowed(from, to))
        }
        _ => from == to || from.is_number() && to.is_number() || from.is_moment() && to.is_moment(),
    }
}

/// Whether Arrow's own cast, which is faster, gives the same and never fails.
fn is_native(from: &Type, to: &Type) -> bool {
    match (from, to, from.digits(), to.digits()) {
        (Type::Decimal(..), ..) if to.is_integer() || *to == Type::Whole => false,
        (_, _, Some(from), Some(to)) => from.0 <= to.0 && from.1 <= to.1,
        (Type::Decimal(digits, _), Type::Double | Type::Approximate, ..) => *digits <= FLOAT_DIGITS,
        (_, Type::Double | Type::Approximate, Some(_), _) | (Type::Real | Type::Approximate, Type::Double, ..) => true,
        (Type::Instant | Type::Zoned(..), Type::Instant | Type::Zoned(..), ..) => true,
        (Type::Date | Type::Timestamp | Type::Instant, Type::Date | Type::Timestamp | Type::Instant, ..) => true,
        (Type::Unknown | Type::Json | Type::Jsonb, Type::Text, ..) | (Type::Jsonb, Type::Json, ..) => true,
        (_, Type::Text, ..) => from.is_integer(),
        _ => false,
    }
}

fn refusal(from: &Type, to: &Type) -> Result<Typed> {
    let advice = match (from, to) {
        _ if from.is_number() && to.is_moment() => "; for Unix seconds write to_timestamp(seconds)",
        _ if from.is_number() && *to == Type::Interval => "; multiply instead, as in n * INTERVAL '1 second'",
        _ if to.is_number() && (from.is_moment() || *from == Type::Interval) => "; write extract(epoch FROM value)",
        _ if to.is_json() => "; write to_json(value)",
        _ if from.is_number() && *to == Type::Boolean => "; write value <> 0",
        _ => "",
    };
    plan_err!("{from} cannot be cast to {to}{advice}")
}

impl Typed {
    pub fn cast(self, to: &Type) -> Result<Self> {
        let from = &self.kind;
        match &self.expr {
            _ if from == to => Ok(self),
            Expr::Placeholder(parameter) if *from == Type::Unknown => {
                let field = Arc::new(Field::new("", to.arrow(), true));
                Ok(Self::new(
                    Expr::Placeholder(Placeholder::new_with_field(parameter.id.clone(), Some(field))),
                    to.clone(),
                ))
            }
            _ if *from == Type::Unknown && self.is_null() => Self::null(to.clone()),
            _ if !is_allowed(from, to) => refusal(from, to),
            // A literal that is no such value is a mistake, whether or not a row comes to it.
            _ if let (Type::Unknown, Some(text)) = (from, self.as_text()) => {
                Self::literal(text, to.clone()).map_err(|error| plan_datafusion_err!("{}", error.message()))
            }
            _ if matches!((from, to), (Type::Zoned(_, Beside::Clock), Type::Instant)) => self.by_clock()?.cast(to),
            _ if is_native(from, to) && from.arrow() == to.arrow() => Ok(self.relabelled(to.clone())),
            _ if is_native(from, to) && !self.is_constant() => Ok(Self::new(cast(self.expr, to.arrow()), to.clone())),
            _ => Ok(Self::apply("cast", vec![self], to.clone(), Body::Strict(|a| Ok(a[0].clone())))),
        }
    }

    /// The clock's reading, where that is all that the value stands for.
    pub fn by_clock(self) -> Result<Self> {
        if matches!(self.kind, Type::Zoned(_, Beside::Clock)) { self.cast(&Type::Timestamp) } else { Ok(self) }
    }

    /// Gives null for a value that cannot be cast.
    pub fn try_cast(self, to: &Type) -> Result<Self> {
        if !is_allowed(&self.kind, to) || matches!(self.expr, Expr::Placeholder(_)) {
            return self.cast(to);
        }
        let body = Body::Typed(|a, to| Ok(convert(a[0].clone(), to).unwrap_or_default()));
        Ok(Self::apply("try_cast", vec![self], to.clone(), body))
    }

    /// `NUMERIC` with no precision changes no exact number, and keeps the places that a literal is written with.
    pub fn numeric_type(&self) -> Type {
        let written = self.as_text().and_then(|text| Self::fitting(&decimal::parse(text.trim())?));
        match &self.kind {
            kind if kind.is_numeric() => kind.clone(),
            kind if let Some((before, after)) = kind.digits() => Type::decimal(before, after),
            _ => written.unwrap_or(Type::Numeric),
        }
    }

    /// A literal as the type of what it stands beside. A number keeps its own digits.
    pub fn beside(self, other: &Type) -> Result<Self> {
        match (&self.kind, other) {
            (Type::Unknown, _) if other.is_numeric() && !self.is_null() => self.clone().cast(&self.numeric_type()),
            (Type::Unknown, Type::Int | Type::SmallInt) => self.cast(&Type::WideInt),
            (Type::Unknown, _) => self.cast(other),
            _ => Ok(self),
        }
    }

    /// The type of a constant integer as a `DECIMAL` of just its digits, so that it does not widen a result.
    pub fn narrowest_type(&self) -> Type {
        self.as_integer().and_then(|integer| Self::fitting(&integer.into())).unwrap_or_else(|| self.kind.clone())
    }

    /// This constant in another type, if that holds it exactly.
    pub fn exactly_as(&self, to: &Type) -> Option<Self> {
        self.with_value(|value| {
            let there = Self::literal(value.clone(), to.clone()).ok()?;
            let is_same = |back: Value| Some(convert(back, &self.kind).ok()?.key().ok()? == value.key().ok()?);
            let fits = there.with_value(is_same)?;
            fits.then_some(there)
        })
    }

    /// Something of DataFusion's, such as a function's result, in the form in which its type is held here.
    pub fn adopted(expr: Expr, held: &DataType) -> Self {
        let kind = Type::of(held);
        let expr = if kind.arrow() == *held { expr } else { cast(expr, kind.arrow()) };
        Self::new(expr, kind)
    }

    /// The same for a float that DataFusion has computed, which may be -0 or a NaN with a sign.
    pub fn canonical(self) -> Self {
        match self.kind.clone() {
            kind if kind.is_float() => {
                Self::apply("canonical", vec![self], kind, Body::Columns(|a, _| canonical_floats(a[0].clone())))
            }
            _ => self,
        }
    }

    /// Worked out now, if it reads no column and does not fail.
    pub fn folded(self) -> Self {
        match evaluate(&self.expr) {
            Ok(value) => Self { expr: Expr::Literal(value, None), ..self },
            Err(_) => self,
        }
    }
}

/// The one type for the branches of `construct`, such as `CASE`.
pub fn common_type<'a>(values: impl IntoIterator<Item = &'a Typed> + Clone, construct: &str) -> Result<Type> {
    let has_decimal = values.clone().into_iter().any(|value| matches!(value.kind, Type::Decimal(..)));
    values.into_iter().try_fold(Type::Unknown, |common, value| {
        let kind = match &value.kind {
            Type::Unknown if has_decimal && value.as_text().is_some() => value.numeric_type(),
            kind if kind.is_integer() && has_decimal => value.narrowest_type(),
            kind => kind.clone(),
        };
        let mismatch = || plan_datafusion_err!("{construct} cannot mix {common} and {kind}; cast one to the other");
        common.common(&kind).ok_or_else(mismatch)
    })
}

pub fn unify(values: Vec<Typed>, construct: &str) -> Result<(Vec<Typed>, Type)> {
    let kind = common_type(&values, construct)?.or_text();
    Ok((values.into_iter().map(|value| value.cast(&kind)).collect::<Result<_>>()?, kind))
}
