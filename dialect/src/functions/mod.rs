//! Scalar functions and operators, with a file for each kind.

pub mod arithmetic;
pub mod arrays;
pub mod comparison;
pub mod conditional;
mod flink;
pub mod foreign;
pub mod json;
mod json_edits;
mod math;
mod number_format;
mod overloads;
pub mod patterns;
mod regex;
mod scalar;
mod series;
pub mod sweeps;
pub mod text;
pub mod time;
mod time_format;
mod time_parse;

use std::collections::HashMap;
use std::sync::LazyLock;

use brackish_error::err;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::error::DataFusionError;
use itertools::Itertools;

pub use self::arithmetic::canonical_floats;
pub use self::overloads::{Overload, strict};
pub use self::scalar::{Body, check_growth, is_ours};

use crate::carry;
use crate::typed::Typed;

static OVERLOADS: LazyLock<Vec<Overload>> = LazyLock::new(|| {
    let kinds = [
        arrays::overloads,
        crate::aggregates::sketches::overloads,
        flink::overloads,
        json::overloads,
        json_edits::overloads,
        math::overloads,
        number_format::overloads,
        patterns::overloads,
        series::overloads,
        text::overloads,
        time::overloads,
        time_format::overloads,
        time_parse::overloads,
    ];
    kinds.into_iter().flat_map(|overloads| overloads()).collect()
});

static BY_NAME: LazyLock<HashMap<&str, Vec<&Overload>>> = LazyLock::new(|| {
    OVERLOADS.iter().flat_map(|overload| overload.names.iter().map(move |name| (*name, overload))).into_group_map()
});

fn overloads(name: &str) -> &'static [&'static Overload] {
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    BY_NAME.keys().copied()
}

pub fn exists(name: &str) -> bool {
    !overloads(name).is_empty()
}

/// Whether it gives rows. [`call`] gives them as a list.
pub fn returns_set(name: &str) -> bool {
    overloads(name).iter().any(|overload| overload.is_set)
}

pub fn parameter_names(name: &str) -> &'static [&'static str] {
    overloads(name).first().map_or(&[], |overload| &overload.parameter_names)
}

fn nearest(name: &str, arguments: &[Typed]) -> Option<&'static Overload> {
    let fitting = overloads(name).iter().filter_map(|overload| Some((overload.distance(arguments)?, *overload)));
    fitting.min_by_key(|(distance, _)| *distance).map(|(_, overload)| overload)
}

pub fn takes(name: &str, arguments: &[Typed]) -> bool {
    nearest(name, arguments).is_some()
}

/// Calls a function, or an operator by its symbol.
pub fn call(name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    nearest(name, &arguments).ok_or_else(|| no_match(name, &arguments))?.call(arguments)
}

pub fn no_match(name: &str, arguments: &[Typed]) -> DataFusionError {
    let given = arguments.iter().map(|argument| &argument.kind);
    if !name.starts_with(char::is_alphabetic) {
        let operation = match arguments {
            [only] => format!("{name}{}", only.kind),
            _ => given.clone().join(&format!(" {name} ")),
        };
        return plan_datafusion_err!("No operator matches {operation}; cast an operand to the type that is meant");
    }
    let known = overloads(name).iter().map(|overload| format!("({})", overload.written)).join(" or ");
    let advice = if known.is_empty() { "cast its arguments".to_owned() } else { format!("it takes {known}") };
    carry(err!(UnknownFunction, "No function matches `{name}`({}); {advice}", given.clone().join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_signatures_of_a_function_are_the_same() {
        for (name, overloads) in BY_NAME.iter() {
            assert!(overloads.iter().map(|overload| overload.written).all_unique(), "{name}");
        }
    }
}
