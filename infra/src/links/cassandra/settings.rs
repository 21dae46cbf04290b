//! `[links.cassandra]`. It has secrets, so it is not `Debug`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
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
    pub write_consistency: Level,
    #[serde(default)]
    pub read_consistency: Level,
    pub username: Option<String>,
    pub password: Option<String>,
    pub tls: Option<Tls>,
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

/// The files are PEM.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// Without it, the system's authorities are trusted.
    pub ca_file: Option<PathBuf>,
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

impl CassandraSettings {
    pub(super) fn check(&self) -> Result<()> {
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

impl Tls {
    pub(super) fn client(&self) -> Result<Arc<ClientConfig>> {
        let certificates = |path: &PathBuf| {
            let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            read.with_context(|| format!("cannot read {}", path.display()))
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            self.ca_file.as_ref().map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)?,
        );
        ensure!(!roots.is_empty(), "`tls` has no authority to trust; give it a `ca_file` with a PEM certificate");
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        Ok(Arc::new(match (&self.certificate_file, &self.key_file) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let private =
                    PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read {}", key.display()))?;
                builder.with_client_auth_cert(certificates(certificate)?, private)?
            }
            _ => bail!("`certificate_file` and `key_file` go together"),
        }))
    }
}
