//! TLS: the `tls` table of a store or connection, the one of Brackish's own ports, and a cluster's.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use brackish_error::{Context, Result, bail, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use serde::Deserialize;

/// For the clients that take the process's default, of which the binary has two to choose from.
pub fn choose_cryptography() {
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
}

/// The files are PEM.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// Without it, the system's authorities are trusted.
    pub ca_file: Option<PathBuf>,
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

impl Tls {
    /// With its files found from `folder`.
    pub fn within(mut self, folder: &Path) -> Self {
        for file in [&mut self.ca_file, &mut self.certificate_file, &mut self.key_file].into_iter().flatten() {
            *file = folder.join(&file);
        }
        self
    }

    pub fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            self.ca_file.as_deref().map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)?,
        );
        ensure!(
            !roots.is_empty(),
            Invalid,
            "`tls` has no authority to trust; give it a `ca_file` with a PEM certificate"
        );
        Ok(roots)
    }

    pub fn client(&self) -> Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.roots()?);
        Ok(match (&self.certificate_file, &self.key_file) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                builder.with_client_auth_cert(certificates(certificate)?, private(key)?)?
            }
            _ => bail!(Invalid, "`certificate_file` and `key_file` go together"),
        })
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    certificate: PathBuf,
    key: PathBuf,
}

impl Identity {
    /// Its files are found from `folder`.
    pub fn server(&self, folder: &Path) -> Result<ServerConfig> {
        let chain = certificates(&folder.join(&self.certificate))?;
        let key = private(&folder.join(&self.key))?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key);
        config.context("`tls.certificate` must be a PEM certificate, and `tls.key` its key")
    }
}

/// Each side shows a certificate, and accepts only one from the same authority. The files are PEM.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MutualTls {
    pub ca_file: PathBuf,
    pub certificate_file: PathBuf,
    pub key_file: PathBuf,
}

impl MutualTls {
    /// With its files found from `folder`.
    pub fn within(&self, folder: &Path) -> Self {
        Self {
            ca_file: folder.join(&self.ca_file),
            certificate_file: folder.join(&self.certificate_file),
            key_file: folder.join(&self.key_file),
        }
    }

    fn authorities(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&self.ca_file)?);
        ensure!(!roots.is_empty(), Invalid, "{} has no PEM certificate of an authority", self.ca_file.display());
        Ok(roots)
    }

    fn mismatch(&self) -> String {
        format!(
            "{} must be a PEM certificate, and {} its key",
            self.certificate_file.display(),
            self.key_file.display()
        )
    }

    pub fn client(&self) -> Result<ClientConfig> {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.authorities()?)
            .with_client_auth_cert(certificates(&self.certificate_file)?, private(&self.key_file)?);
        config.with_context(|| self.mismatch())
    }

    pub fn server(&self) -> Result<ServerConfig> {
        let clients = WebPkiClientVerifier::builder_with_provider(Arc::new(self.authorities()?), provider()).build()?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_single_cert(certificates(&self.certificate_file)?, private(&self.key_file)?);
        config.with_context(|| self.mismatch())
    }
}

fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    read.with_context(|| format!("cannot read {}", path.display()))
}

fn private(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path).with_context(|| format!("cannot read {}", path.display()))
}
