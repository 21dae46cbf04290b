//! `[links.cassandra]`. It has secrets, so it is not `Debug`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use scylla::statement::Consistency;
use serde::Deserialize;

use crate::tls::Tls;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CassandraSettings {
    pub contact_points: Vec<String>,
    pub local_datacenter: Option<String>,
    #[serde(default = "default_keyspace")]
    pub keyspace: String,
    /// For a keyspace that Brackish creates. Without it: three copies, or one on each node if there are fewer.
    pub replication: Option<Replication>,
    #[serde(default)]
    pub write_consistency: Level,
    #[serde(default)]
    pub read_consistency: Level,
    pub username: Option<String>,
    pub password: Option<String>,
    pub tls: Option<Tls>,
    /// Accepts nodes other than loopback without `tls`.
    #[serde(default)]
    pub plain_text: bool,
}

fn default_keyspace() -> String {
    "brackish".into()
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "a number of copies, or a table of one for each data centre")]
pub enum Replication {
    Everywhere(u8),
    ByDatacenter(BTreeMap<String, u8>),
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    One,
    Two,
    Three,
    LocalOne,
    #[default]
    LocalQuorum,
    Quorum,
    EachQuorum,
    All,
}

impl From<Level> for Consistency {
    fn from(level: Level) -> Self {
        match level {
            Level::One => Self::One,
            Level::Two => Self::Two,
            Level::Three => Self::Three,
            Level::LocalOne => Self::LocalOne,
            Level::LocalQuorum => Self::LocalQuorum,
            Level::Quorum => Self::Quorum,
            Level::EachQuorum => Self::EachQuorum,
            Level::All => Self::All,
        }
    }
}

impl CassandraSettings {
    pub fn check(&self) -> Result<()> {
        // A keyspace's name cannot be a parameter of a statement.
        let is_plain = self.keyspace.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(is_plain && (1..=48).contains(&self.keyspace.len()), "`keyspace` has 1 to 48 letters, digits and `_`");
        ensure!(!self.contact_points.is_empty(), "`contact_points` is empty");
        ensure!(self.username.is_some() == self.password.is_some(), "`username` and `password` go together");
        Ok(())
    }

    /// The `replication` of CREATE KEYSPACE.
    pub(super) fn replication(&self, nodes: usize) -> String {
        let factors = match &self.replication {
            None => format!("'replication_factor': {}", nodes.clamp(1, 3)),
            Some(Replication::Everywhere(copies)) => format!("'replication_factor': {copies}"),
            Some(Replication::ByDatacenter(copies)) => {
                let factor = |(name, copies): (&String, _)| format!("'{}': {copies}", name.replace('\'', "''"));
                copies.iter().map(factor).collect::<Vec<_>>().join(", ")
            }
        };
        format!("{{'class': 'NetworkTopologyStrategy', {factors}}}")
    }
}
