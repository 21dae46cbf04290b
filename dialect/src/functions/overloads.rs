//! A function's signatures, and choosing among them as PostgreSQL does.
//!
//! A signature reads `name other_name(text, int?) -> text`. A `?` marks an argument that may be left out, `...` one
//! that may be repeated, and `days: int` one that has a name. Besides the plain types there are:
//!
//! - `any`; `T` and `T[]`, for which the arguments are brought to one type; and `moment`, which is the same for dates
//!   and times, with a date counting as an instant;
//! - as results, `same` for the type of the first argument, and `setof` before a type for a row for each item.

use datafusion::common::Result;

use super::scalar::{Body, RowBody};
use crate::casts::common_type;
use crate::typed::Typed;
use crate::types::Type;

#[derive(Clone, PartialEq)]
enum Parameter {
    Of(Type),
    Any,
    Item,
    Items,
    Moment,
    Same,
}

pub struct Overload {
    pub names: Vec<&'static str>,
    /// The parameters as they are written, for messages.
    pub written: &'static str,
    pub parameter_names: Vec<&'static str>,
    pub is_set: bool,
    parameters: Vec<Parameter>,
    required: usize,
    is_variadic: bool,
    returns: Parameter,
    body: Body,
}

pub fn strict(signature: &'static str, body: RowBody) -> Overload {
    Overload::new(signature, Body::Strict(body))
}

pub fn lenient(signature: &'static str, body: RowBody) -> Overload {
    Overload::new(signature, Body::Lenient(body))
}

fn parameter(written: &str) -> Parameter {
    let pair = |value: Type| Type::Record(vec![("key".into(), Type::Text), ("value".into(), value)]);
    Parameter::Of(match written {
        "any" => return Parameter::Any,
        "T" => return Parameter::Item,
        "T[]" => return Parameter::Items,
        "moment" => return Parameter::Moment,
        "same" => return Parameter::Same,
        list if let Some(Parameter::Of(item)) = list.strip_suffix("[]").map(parameter) => item.list(),
        member if let Some(Parameter::Of(value)) = member.strip_suffix(" member").map(parameter) => pair(value),
        "bool" => Type::Boolean,
        "int" => Type::Int,
        "bigint" => Type::BigInt,
        "whole" => Type::Whole,
        "numeric" => Type::Numeric,
        "approximate" => Type::Approximate,
        "double" => Type::Double,
        "text" => Type::Text,
        "json" => Type::Json,
        "jsonb" => Type::Jsonb,
        "bytea" => Type::Bytes,
        "date" => Type::Date,
        "time" => Type::Time,
        "timestamp" => Type::Timestamp,
        "timestamptz" => Type::Instant,
        "interval" => Type::Interval,
        other => unreachable!("a signature has the type `{other}`"),
    })
}

/// How far an argument is from a parameter: 0 if it fits, and then by how gladly PostgreSQL converts it.
fn distance(from: &Type, to: &Type) -> Option<u32> {
    Some(match (from, to) {
        _ if from == to || from.is_integer() && to.is_integer() || from.is_numeric() && to.is_numeric() => 0,
        (Type::Unknown, Type::Text) => 1,
        (Type::Unknown, Type::Double | Type::Instant) => 2,
        (Type::Unknown, _) => 3,
        (Type::Jsonb, Type::Json) => 4,
        (Type::Json, Type::Jsonb) | (Type::Zoned(..), Type::Timestamp) => 5,
        (Type::Date | Type::Timestamp | Type::Zoned(..), Type::Instant) => 10,
        (_, Type::Double) if from.is_number() => 10,
        (Type::Date, Type::Timestamp) | (Type::Time, Type::Interval) => 11,
        (_, Type::Numeric) if from.is_integer() => 12,
        (Type::List(from), Type::List(to)) => distance(from, to)?,
        // PostgreSQL has none of these, so they change none of its answers.
        (Type::Whole, _) if to.is_integer() => 30,
        (Type::Text, Type::Json) | (Type::Json | Type::Jsonb, Type::Text) => 30,
        (Type::Text, Type::Jsonb) => 31,
        _ => return None,
    })
}

/// A body reads any number as it needs it, and JSON as text.
fn coerced(argument: Typed, to: &Type) -> Result<Typed> {
    match (&argument.kind, to) {
        (Type::Unknown, Type::Int) => argument.cast(&Type::WideInt),
        (Type::Unknown, _) => argument.beside(to),
        (Type::Text, Type::Json) => Ok(argument.relabelled(Type::Json)),
        (Type::Jsonb, Type::Json) => Ok(argument),
        (from, _) if from.is_number() && to.is_number() => Ok(argument),
        _ => argument.cast(to),
    }
}

impl Overload {
    pub fn new(signature: &'static str, body: Body) -> Self {
        let (call, returns) = signature.rsplit_once(") -> ").unwrap_or((signature, ""));
        let (names, written) = call.split_once('(').unwrap_or((call, ""));
        let listed: Vec<&str> = written.split(", ").filter(|parameter| !parameter.is_empty()).collect();
        let (parameter_names, types): (Vec<_>, Vec<_>) =
            listed.iter().map(|parameter| parameter.split_once(": ").unwrap_or(("", parameter))).unzip();
        let set = returns.strip_prefix("setof ");
        Self {
            names: names.split(' ').collect(),
            written,
            parameter_names,
            is_set: set.is_some(),
            parameters: types.iter().map(|kind| parameter(kind.trim_end_matches(['?', '.']))).collect(),
            required: types.iter().filter(|kind| !kind.ends_with(['?', '.'])).count(),
            is_variadic: written.ends_with("..."),
            returns: parameter(set.unwrap_or(returns)),
            body,
        }
    }

    fn parameter(&self, index: usize) -> &Parameter {
        &self.parameters[index.min(self.parameters.len() - 1)]
    }

    /// What `T` or `moment` stands for in this call.
    fn generic(&self, arguments: &[Typed]) -> Option<Type> {
        let mut bound = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            match (self.parameter(index), &argument.kind) {
                (Parameter::Items, Type::List(item)) => bound.push(Typed::unknown(None).relabelled(Type::clone(item))),
                (Parameter::Items, Type::Unknown) => {}
                (Parameter::Moment, kind) if !kind.is_moment() && *kind != Type::Unknown => return None,
                (Parameter::Items, _) => return None,
                // Beside a list of INT, the literal 1 is one too.
                (Parameter::Item, Type::WideInt) if argument.is_constant() => {
                    bound.push(argument.clone().cast(&Type::Int).ok()?)
                }
                (Parameter::Item | Parameter::Moment, _) => bound.push(argument.clone()),
                _ => {}
            }
        }
        Some(match common_type(&bound, "").ok()? {
            Type::Date | Type::Unknown if self.parameters.contains(&Parameter::Moment) => Type::Instant,
            common => common.or_text(),
        })
    }

    /// `None` if it cannot take the arguments.
    pub fn distance(&self, arguments: &[Typed]) -> Option<u32> {
        if arguments.len() < self.required || arguments.len() > self.parameters.len() && !self.is_variadic {
            return None;
        }
        self.generic(arguments)?;
        let is_operator = !self.names[0].starts_with(char::is_alphabetic);
        let of_argument = |(index, argument): (usize, &Typed)| match (self.parameter(index), &argument.kind) {
            // An operator takes a literal for another value like its other operand, if it can.
            (own, Type::Unknown)
                if is_operator && arguments.iter().any(|other| *own == Parameter::Of(other.kind.clone())) =>
            {
                Some(0)
            }
            (Parameter::Of(to), from) => distance(from, to),
            (Parameter::Moment, Type::Date) => Some(10),
            (Parameter::Items | Parameter::Moment, Type::Unknown) => Some(2),
            (Parameter::Item, Type::Unknown) => Some(3),
            (Parameter::Any, _) => Some(20),
            _ => Some(0),
        };
        arguments.iter().enumerate().map(of_argument).sum()
    }

    /// A function that returns a set gives a list.
    pub fn call(&self, arguments: Vec<Typed>) -> Result<Typed> {
        let generic = self.generic(&arguments).unwrap_or(Type::Text);
        let coerce = |(index, argument): (usize, Typed)| match self.parameter(index) {
            Parameter::Of(kind) => coerced(argument, kind),
            Parameter::Item | Parameter::Moment => argument.cast(&generic),
            Parameter::Items => argument.cast(&generic.clone().list()),
            Parameter::Any | Parameter::Same => argument.beside(&Type::Text),
        };
        let arguments = arguments.into_iter().enumerate().map(coerce).collect::<Result<Vec<_>>>()?;
        let returns = match &self.returns {
            Parameter::Of(kind) => kind.clone(),
            Parameter::Items => generic.list(),
            Parameter::Same => arguments[0].kind.clone(),
            _ => generic,
        };
        Ok(Typed::apply(self.names[0], arguments, if self.is_set { returns.list() } else { returns }, self.body))
    }
}
