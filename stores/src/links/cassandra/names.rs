//! Checking a node's certificate against the host names in the settings. The driver offers only the node's address.

use std::sync::Arc;

use brackish_error::Result;
use brackish_runtime::tls::Tls;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

/// Accepts a certificate for the node's address, or for the name of any contact point. A managed cluster has one name
/// for all its nodes. No name is looked up from an address, since whoever forges that answer could choose their own.
#[derive(Debug)]
struct KnownNames {
    usual: Arc<WebPkiServerVerifier>,
    names: Vec<ServerName<'static>>,
}

pub fn client(tls: &Tls, contact_points: &[String]) -> Result<ClientConfig> {
    let mut config = tls.client()?;
    let usual =
        WebPkiServerVerifier::builder_with_provider(Arc::new(tls.roots()?), Arc::clone(config.crypto_provider()));
    let hosts = contact_points.iter().map(|node| node.split(':').next().unwrap_or_default().to_owned());
    let names = hosts.filter_map(|host| host.try_into().ok()).filter(|name| matches!(name, ServerName::DnsName(_)));
    config.dangerous().set_certificate_verifier(Arc::new(KnownNames { usual: usual.build()?, names: names.collect() }));
    Ok(config)
}

impl ServerCertVerifier for KnownNames {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        address: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verify = |name: &ServerName| self.usual.verify_server_cert(certificate, intermediates, name, ocsp, now);
        self.names.iter().fold(verify(address), |outcome, name| outcome.or_else(|_| verify(name)))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
