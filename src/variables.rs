//! `${NAME}` and `${NAME:-default}`, in the settings and in the options of definitions.

use brackish_error::{Result, err};
use toml::Value;

/// A lone `$` stays.
pub fn expand(text: &str) -> Result<String> {
    let mut parts = text.split("${");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}').ok_or_else(|| err!(Invalid, "a `${{` has no `}}`"))?;
        expanded += &match name.split_once(":-") {
            Some((name, default)) => std::env::var(name).ok().filter(|set| !set.is_empty()).unwrap_or(default.into()),
            None => std::env::var(name).map_err(|_| err!(Invalid, "the environment variable {name} is not set"))?,
        };
        expanded += rest;
    }
    Ok(expanded)
}

/// After parsing, so that a variable's value is never read as TOML.
pub fn expand_in(value: &mut Value) -> Result<()> {
    match value {
        Value::String(text) => expand(text).map(|expanded| *text = expanded),
        Value::Array(items) => items.iter_mut().try_for_each(expand_in),
        Value::Table(table) => table.iter_mut().try_for_each(|(_, value)| expand_in(value)),
        _ => Ok(()),
    }
}
