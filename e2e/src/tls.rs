//! Certificates and TLS settings, for proxies and webhooks.

use std::sync::Arc;

use muster_sandbox::Credential;
use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig, SupportedProtocolVersion,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};

use crate::{executor::must, scope::unique};

/// A certificate authority that lives for one test.
pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn generate() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, unique("authority"));
        Self(must(CertifiedIssuer::self_signed(params, must(KeyPair::generate()))))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn client_certificate(&self) -> Credential {
        let (certificate, key) = self.issue(&["muster"]);
        Credential::Certificate { certificate: certificate.pem(), key: key.serialize_pem() }
    }

    /// Serves loopback, and like an API server asks for a client certificate without insisting on one.
    pub fn server_config(&self, clients: &Self, http2: bool) -> ServerConfig {
        let (certificate, key) = self.issue(&["127.0.0.1", "localhost"]);
        let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots(&clients.pem())), provider());
        let builder = must(ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions());
        let builder = builder.with_client_cert_verifier(must(verifier.allow_unauthenticated().build()));
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let mut config = must(builder.with_single_cert(vec![certificate.der().clone()], key.into()));
        config.alpn_protocols = http2.then(|| b"h2".to_vec()).into_iter().chain([b"http/1.1".to_vec()]).collect();
        config
    }

    fn issue(&self, names: &[&str]) -> (Certificate, KeyPair) {
        let params = must(CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>()));
        let key = must(KeyPair::generate());
        (must(params.signed_by(&key, &self.0)), key)
    }
}

pub(crate) fn client_config(authority: &str, versions: &[&'static SupportedProtocolVersion]) -> ClientConfig {
    let builder = must(ClientConfig::builder_with_provider(provider()).with_protocol_versions(versions));
    builder.with_root_certificates(roots(authority)).with_no_client_auth()
}

/// Each certificate in `pem`, as DER.
pub(crate) fn certificates(pem: &str) -> Vec<Vec<u8>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).map(|certificate| must(certificate).to_vec()).collect()
}

fn roots(pem: &str) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(pem).into_iter().map(CertificateDer::from));
    roots
}

#[expect(deprecated, reason = "ring lacks post-quantum algorithms, but is the one provider that muster links")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
