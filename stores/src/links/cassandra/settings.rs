//! `[links.cassandra]`. It has secrets, so it is not `Debug`.

use std::collections::BTreeMap;

use brackish_error::{Result, ensure};
use brackish_runtime::plain_text;
use brackish_runtime::tls::Tls;
use scylla::statement::Consistency;
use serde::Deserialize;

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
    pub write_consistency: ConsistencyLevel,
    #[serde(default)]
    pub read_consistency: ConsistencyLevel,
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

#[derive(Clone, PartialEq, Deserialize)]
#[serde(untagged, expecting = "a number of copies, or a table of one for each data centre")]
pub enum Replication {
    Everywhere(u8),
    ByDatacenter(BTreeMap<String, u8>),
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConsistencyLevel {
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

impl From<ConsistencyLevel> for Consistency {
    fn from(level: ConsistencyLevel) -> Self {
        match level {
            ConsistencyLevel::One => Self::One,
            ConsistencyLevel::Two => Self::Two,
            ConsistencyLevel::Three => Self::Three,
            ConsistencyLevel::LocalOne => Self::LocalOne,
            ConsistencyLevel::LocalQuorum => Self::LocalQuorum,
            ConsistencyLevel::Quorum => Self::Quorum,
            ConsistencyLevel::EachQuorum => Self::EachQuorum,
            ConsistencyLevel::All => Self::All,
        }
    }
}

impl CassandraSettings {
    pub fn check(&self) -> Result<()> {
        // A keyspace's name cannot be a parameter of a statement.
        let is_plain = self.keyspace.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(
            is_plain && (1..=48).contains(&self.keyspace.len()),
            Invalid,
            "`keyspace` has 1 to 48 letters, digits and `_`"
        );
        ensure!(!self.contact_points.is_empty(), Invalid, "`contact_points` is empty");
        ensure!(self.username.is_some() == self.password.is_some(), Invalid, "`username` and `password` go together");
        Ok(())
    }

    pub fn check_encrypted(&self) -> Result<()> {
        let is_local = self.contact_points.iter().all(|node| plain_text::is_loopback_address(node));
        ensure!(
            is_local || self.tls.is_some() || self.plain_text,
            Invalid,
            "with a node other than loopback, credentials and data would cross the network unencrypted; set `tls`, or \
         `plain_text = true`"
        );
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
