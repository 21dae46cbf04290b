//! `brackish.toml`

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use brackish_batch::Schedule;
use brackish_batch::cluster::Address;
use brackish_batch::vacuum::Grace;
use brackish_connectors::ConnectionSettings;
use brackish_error::{Context, Error, Result, ensure, err};
use brackish_gateway::Limits;
use brackish_node::{Capacity, Cluster, NodeConfig};
use brackish_runtime::tls::{Identity, MutualTls};
use brackish_stores::StoresConfig;
use brackish_stores::links::cassandra::CassandraSettings;
use brackish_stores::log::kafka::KafkaSettings;
use brackish_stores::registry::RegistrySettings;
use brackish_stores::storage::StorageSettings;
use bytesize::ByteSize;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Value;

use crate::variables::expand_in;

/// Unless `batch.grace` sets both. Our own queries have a time limit, and those of other engines do not.
const GRACE: Duration = Duration::from_mins(5);
const TABLE_GRACE: Duration = Duration::from_hours(1);

/// A state that is held whole has each column in one Arrow array, which cannot pass 2 GiB.
const VIEW_MEMORY: RangeInclusive<ByteSize> = ByteSize::kib(1)..=ByteSize::gib(1);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(rename = "definitions")]
    _definitions: Definitions,
    batch: Batch,
    pub limits: Limits,
    pub tls: Option<Identity>,
    pub pages: Pages,
    log: Log,
    links: Links,
    pub storage: StorageSettings,
    schema_registry: Option<RegistrySettings>,
    pub connections: BTreeMap<String, ConnectionSettings>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Definitions {
    /// Those that have `*.sql` files, at any depth, besides the project's own.
    pub folders: Vec<PathBuf>,
}

impl Definitions {
    /// Reads this table alone, since `apply --url` and `test` run where the variables of the others may not be set.
    pub fn parse(text: &str) -> Result<Self> {
        let Some(mut own) = document(text)?.get("definitions").cloned() else { return Ok(Self::default()) };
        expand_in(&mut own)?;
        typed(own).context("definitions")
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Log {
    kafka: Option<KafkaSettings>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Links {
    cassandra: Option<CassandraSettings>,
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
    grace: Option<Duration>,
    keep_generations: usize,
    links_budget: ByteSize,
    view_memory: ByteSize,
    cluster: Option<String>,
    cluster_tls: Option<MutualTls>,
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            archive_every: Duration::from_secs(10),
            recompute_every: Duration::from_mins(10),
            full_recompute_every: Duration::from_hours(24),
            vacuum_every: Duration::from_mins(10),
            grace: None,
            keep_generations: 3,
            links_budget: ByteSize::mib(256),
            view_memory: ByteSize(Capacity::default().view_memory),
            cluster: None,
            cluster_tls: None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pages {
    /// Anyone who can reach the server can read these.
    pub settings: toml::Table,
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self> {
        let mut document = document(text)?;
        expand_in(&mut document)?;
        spell_out(&mut document, &["log", "kafka", "properties"]);
        spell_out(&mut document, &["storage", "options"]);
        for (_, connection) in document.get_mut("connections").and_then(Value::as_table_mut).into_iter().flatten() {
            ["headers", "query", "properties", "options"].into_iter().for_each(|table| spell_out(connection, &[table]));
        }
        let settings: Self = typed(document)?;
        let batch = &settings.batch;
        for (name, period) in [
            ("archive_every", batch.archive_every),
            ("recompute_every", batch.recompute_every),
            ("full_recompute_every", batch.full_recompute_every),
            ("vacuum_every", batch.vacuum_every),
        ] {
            ensure!(!period.is_zero(), Invalid, "batch.{name} must be more than zero");
        }
        ensure!(batch.keep_generations > 0, Invalid, "batch.keep_generations must be at least 1");
        ensure!(
            VIEW_MEMORY.contains(&batch.view_memory),
            Invalid,
            "batch.view_memory must be from {} to {}",
            VIEW_MEMORY.start(),
            VIEW_MEMORY.end()
        );
        settings.scheduler().map(Address::parse).transpose().context("batch.cluster")?;
        settings.log.kafka.iter().try_for_each(KafkaSettings::check_encrypted).context("log.kafka")?;
        settings.links.cassandra.iter().try_for_each(CassandraSettings::check_encrypted).context("links.cassandra")?;
        settings.schema_registry.iter().try_for_each(RegistrySettings::check_encrypted)?;
        settings.limits.check().map(|()| settings)
    }

    /// An empty one, as from a variable that is not set, is none.
    fn scheduler(&self) -> Option<&str> {
        self.batch.cluster.as_deref().filter(|address| !address.is_empty())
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
            ..
        } = self.batch;
        let grace = Grace {
            generations: keep_generations,
            for_queries: grace.unwrap_or(GRACE),
            for_tables: grace.unwrap_or(TABLE_GRACE),
            stray_age: Duration::ZERO,
        };
        Schedule {
            archive_every,
            recompute_every,
            full_recompute_every,
            vacuum_every,
            links_budget: links_budget.0,
            grace,
        }
    }

    /// Files that the settings name are found from the project's `folder`.
    pub fn node(&self, folder: &Path) -> NodeConfig {
        let within = |own: CassandraSettings| CassandraSettings { tls: own.tls.map(|tls| tls.within(folder)), ..own };
        let cassandra = self.links.cassandra.clone().map(within);
        let cluster = self.scheduler().map(|scheduler| Cluster {
            scheduler: scheduler.to_owned(),
            tls: self.batch.cluster_tls.as_ref().map(|tls| tls.within(folder)),
        });
        let stores = StoresConfig {
            data: folder.join(crate::project::DATA_FOLDER),

            kafka: self.log.kafka.clone(),
            cassandra,
            storage: self.storage.clone(),
            registry: self.schema_registry.clone(),
        };
        let capacity = Capacity { cluster, view_memory: self.batch.view_memory.0 };
        NodeConfig { stores, query_memory: self.limits.query_memory.0 as usize, capacity }
    }
}

fn document(text: &str) -> Result<Value> {
    text.parse().map(Value::Table).map_err(|error| without_text(&error, text))
}

fn typed<T: DeserializeOwned>(value: Value) -> Result<T> {
    value.try_into().map_err(|error| err!(Invalid, "{}", error.to_string().trim_end().replace('\n', " ")))
}

/// The library's message quotes the line, which may have a secret on it.
fn without_text(error: &toml::de::Error, text: &str) -> Error {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    err!(Invalid, "line {}: {}", before.matches('\n').count() + 1, error.message())
}

/// Another library's settings are all text under dotted names, however TOML lets them be written.
fn spell_out(document: &mut Value, path: &[&str]) {
    fn flatten(name: String, value: Value, flat: &mut toml::Table) {
        match value {
            Value::Table(table) => {
                table.into_iter().for_each(|(key, value)| flatten(format!("{name}.{key}"), value, flat))
            }
            Value::String(_) => {
                flat.insert(name, value);
            }
            other => {
                flat.insert(name, other.to_string().into());
            }
        }
    }
    if let Some(Value::Table(table)) = path.iter().try_fold(document, |value, key| value.get_mut(*key)) {
        std::mem::take(table).into_iter().for_each(|(name, value)| flatten(name, value, table));
    }
}
