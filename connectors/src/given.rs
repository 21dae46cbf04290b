//! Reading a source's or sink's options, whose meaning depends on its connection.

use std::time::Duration;

use brackish_schemas::sql::{Options, duration};
use brackish_schemas::{Mistakes, Origin, did_you_mean};

use crate::connections::{Connection, Connections};

const SHORTEST_PERIOD: Duration = Duration::from_millis(100);
const LONGEST_PERIOD: Duration = Duration::from_hours(24 * 366);

pub struct Given<'a> {
    options: &'a Options,
    origin: &'a Origin,
    asked: Vec<&'static str>,
    mistakes: Mistakes,
}

impl<'a> Given<'a> {
    pub fn new(options: &'a Options, origin: &'a Origin) -> Self {
        Self { options, origin, asked: Vec::new(), mistakes: Mistakes::default() }
    }

    pub fn optional<T>(&mut self, name: &'static str, read: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        self.asked.push(name);
        self.options.read(name, self.origin, &mut self.mistakes, read)
    }

    pub fn required<T>(&mut self, name: &'static str, read: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        if self.options.get(name).is_none() {
            self.refuse(&format!("this needs the option `{name}`"));
        }
        self.optional(name, read)
    }

    pub fn text(&mut self, name: &'static str) -> Option<String> {
        self.optional(name, |text| Ok(text.to_owned()))
    }

    pub fn period(&mut self, name: &'static str, default: Duration) -> Duration {
        let within = |length| (SHORTEST_PERIOD..=LONGEST_PERIOD).contains(&length).then_some(length);
        self.optional(name, |text| within(duration(text)?).ok_or("must be from 100ms to a year".into()))
            .unwrap_or(default)
    }

    pub fn connection<'c>(&mut self, connections: &'c Connections) -> Result<&'c Connection, Mistakes> {
        let found = self.required("connection", |name| {
            let hint = || did_you_mean(name, connections.all().map(|(name, _)| name));
            connections.get(name).ok_or_else(|| format!("brackish.toml has no [connections.{name}]{}", hint()))
        });
        found.ok_or_else(|| self.mistakes.clone())
    }

    pub fn refuse(&mut self, message: &str) {
        self.mistakes.0.push(self.origin.mistake(self.origin.name, message));
    }

    /// `made` may be `None` only after a mistake.
    pub fn finish<T>(mut self, made: Option<T>) -> Result<T, Mistakes> {
        for name in self.options.names().filter(|name| made.is_some() && !self.asked.contains(name)) {
            let message = format!("`{name}` does not apply here; the options are {}", self.asked.join(", "));
            self.mistakes.0.push(self.origin.mistake(self.origin.find(name).unwrap_or(self.origin.name), message));
        }
        made.filter(|_| self.mistakes.0.is_empty()).ok_or(self.mistakes)
    }
}

pub fn topic(name: &str) -> Result<String, String> {
    brackish_schemas::sql::check_topic(name).map(|()| name.to_owned())
}

/// Those of a query's columns that a list such as `a, b` names.
pub fn columns(names: &[&str], list: &str) -> Result<Vec<String>, String> {
    let known = || names.iter().copied();
    let mut found = Vec::new();
    for name in list.split(',').map(|name| name.trim().trim_matches('"')) {
        let column = known().find(|known| known.eq_ignore_ascii_case(name));
        let column =
            column.ok_or_else(|| format!("the query has no column `{name}`{}", did_you_mean(name, known())))?;
        if found.iter().any(|earlier| earlier == column) {
            return Err(format!("`{name}` is there twice"));
        }
        found.push(column.to_owned());
    }
    Ok(found)
}
