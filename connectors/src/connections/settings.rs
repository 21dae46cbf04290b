//! `[connections.NAME]` as it is written.

use std::collections::BTreeMap;

use brackish_error::{Result, bail};
use brackish_runtime::tls::Tls;
use brackish_stores::links::cassandra::{ConsistencyLevel, Replication};
use brackish_stores::registry::RegistrySettings;
use serde::Deserialize;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConnectionSettings {
    pub(super) url: Option<String>,
    pub(super) command: Option<Vec<String>>,
    #[serde(default)]
    pub(super) editors: Editors,
    /// Accepts a host other than loopback without TLS.
    #[serde(default)]
    pub(super) plain_text: bool,
    pub(super) username: Option<String>,
    pub(super) password: Option<String>,
    pub(super) tls: Option<Tls>,
    pub(super) headers: Option<BTreeMap<String, String>>,
    pub(super) query: Option<BTreeMap<String, String>>,
    pub(super) properties: Option<BTreeMap<String, String>>,
    pub(super) replication_factor: Option<u16>,
    pub(super) schema_registry: Option<RegistrySettings>,
    pub(super) local_datacenter: Option<String>,
    pub(super) replication: Option<Replication>,
    pub(super) consistency: Option<ConsistencyLevel>,
    pub(super) options: Option<BTreeMap<String, String>>,
}

impl ConnectionSettings {
    /// A key that this kind ignores would look as if it had been heeded.
    pub(super) fn takes(&self, keys: &[&str]) -> Result<()> {
        let given = [
            ("username", self.username.is_some()),
            ("password", self.password.is_some()),
            ("tls", self.tls.is_some()),
            ("plain_text", self.plain_text),
            ("headers", self.headers.is_some()),
            ("query", self.query.is_some()),
            ("properties", self.properties.is_some()),
            ("replication_factor", self.replication_factor.is_some()),
            ("schema_registry", self.schema_registry.is_some()),
            ("local_datacenter", self.local_datacenter.is_some()),
            ("replication", self.replication.is_some()),
            ("consistency", self.consistency.is_some()),
            ("options", self.options.is_some()),
        ];
        let other = given.into_iter().find(|(key, is_given)| *is_given && !keys.contains(key));
        other.map_or(Ok(()), |(key, _)| bail!(Invalid, "this kind of connection has no `{key}`"))
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Read,
    Write,
}

/// A connection's `editors`.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(untagged, expecting = r#"`editors` is ["read"], ["write"], true for both, or false"#)]
pub enum Editors {
    Both(bool),
    Only(Vec<Direction>),
}

impl Default for Editors {
    fn default() -> Self {
        Self::Both(false)
    }
}

impl Editors {
    pub fn may(&self, direction: Direction) -> bool {
        match self {
            Self::Both(may) => *may,
            Self::Only(directions) => directions.contains(&direction),
        }
    }
}
