//! `brackish.toml`

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use brackish_batch::Schedule;
use brackish_batch::vacuum::Retention;
use brackish_serving::http;
use bytesize::ByteSize;
use serde::Deserialize;
use toml::Value;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    batch: Batch,
    pub limits: Limits,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Batch {
    #[serde(with = "humantime_serde")]
    archive_every: Duration,
    #[serde(with = "humantime_serde")]
    recompute_every: Duration,
    #[serde(with = "humantime_serde")]
    full_recompute_every: Duration,
    #[serde(with = "humantime_serde")]
    vacuum_every: Duration,
    #[serde(with = "humantime_serde")]
    grace: Duration,
    keep_generations: usize,
    links_budget: ByteSize,
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            archive_every: Duration::from_secs(10),
            recompute_every: Duration::from_mins(10),
            full_recompute_every: Duration::from_hours(24),
            vacuum_every: Duration::from_mins(10),
            grace: Duration::from_mins(5),
            keep_generations: 3,
            links_budget: ByteSize::mib(256),
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    body_size: ByteSize,
    result_size: ByteSize,
    pub query_memory: ByteSize,
    #[serde(with = "humantime_serde")]
    query_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_size: ByteSize::mib(64),
            result_size: ByteSize::mib(128),
            query_memory: ByteSize::gib(1),
            query_time: Duration::from_secs(60),
        }
    }
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self> {
        let mut document = Value::Table(text.parse()?);
        expand(&mut document)?;
        let settings: Self =
            document.try_into().map_err(|error| anyhow!(error.to_string().trim_end().replace('\n', " ")))?;
        let batch = &settings.batch;
        for (name, period) in [
            ("archive_every", batch.archive_every),
            ("recompute_every", batch.recompute_every),
            ("full_recompute_every", batch.full_recompute_every),
            ("vacuum_every", batch.vacuum_every),
        ] {
            ensure!(!period.is_zero(), "batch.{name} must be more than zero");
        }
        ensure!(batch.keep_generations > 0, "batch.keep_generations must be at least 1");
        Ok(settings)
    }

    pub fn schedule(&self) -> Schedule {
        let Batch {
            archive_every,
            recompute_every,
            full_recompute_every,
            vacuum_every,
            grace,
            keep_generations,
            links_budget,
        } = self.batch;
        let retention = Retention { generations: keep_generations, grace };
        Schedule {
            archive_every,
            recompute_every,
            full_recompute_every,
            vacuum_every,
            links_budget: links_budget.0,
            retention,
        }
    }

    pub fn http(&self) -> http::Limits {
        let Limits { body_size, result_size, query_time, .. } = self.limits;
        http::Limits { body_size: body_size.0 as usize, result_size: result_size.0 as usize, query_time }
    }
}

/// Replaces each `${NAME}` after parsing, so that a variable's value is never read as TOML. A lone `$` stays.
fn expand(value: &mut Value) -> Result<()> {
    match value {
        Value::String(text) => {
            let mut parts = text.split("${");
            let mut expanded = parts.next().unwrap_or_default().to_owned();
            for part in parts {
                let (name, rest) = part.split_once('}').context("a `${` has no `}`")?;
                expanded += &std::env::var(name).map_err(|_| anyhow!("the environment variable {name} is not set"))?;
                expanded += rest;
            }
            *text = expanded;
            Ok(())
        }
        Value::Array(items) => items.iter_mut().try_for_each(expand),
        Value::Table(table) => table.iter_mut().try_for_each(|(_, value)| expand(value)),
        _ => Ok(()),
    }
}
