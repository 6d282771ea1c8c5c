//! The TLS settings of a connection: whom it trusts, and which client certificate it presents.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{client::ConfigExt, config::AuthInfo};
use rustls::{
    ClientConfig,
    client::Resumption,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use secrecy::ExposeSecret;

use crate::x509;

// The libraries' own messages can quote a line of the key.
const NOT_PEM: &str = "the client certificate and key must both be readable PEM, and the key not encrypted";

/// `config` must have its client certificate and key inline, as [`Credentials`](crate::kubeconfig::Credentials) do.
pub(crate) async fn tls_config(mut config: kube::Config) -> Result<ClientConfig, &'static str> {
    // Given the user, kube would run its exec plugin, blocking and with no deadline.
    let AuthInfo { client_certificate_data, client_key_data, .. } = std::mem::take(&mut config.auth_info);
    // Off the runtime, because it may read files and the system's trust store.
    let building = tokio::task::spawn_blocking(move || config.rustls_client_config());
    let mut tls = (building.await.map_err(|_| "it was interrupted")?)
        .map_err(|_| "no usable certificate authority; check the kubeconfig's certificate-authority")?;
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    // A connection lasts for hours, and a table of sessions would cost every member more memory than its buffers do.
    tls.resumption = Resumption::disabled();
    let decode = |data: &str| BASE64_STANDARD.decode(data).map_err(|_| NOT_PEM);
    match (client_certificate_data, client_key_data) {
        (Some(chain), Some(key)) => presenting(tls, &decode(&chain)?, &decode(key.expose_secret())?),
        (None, None) => Ok(tls),
        _ => Err(NOT_PEM),
    }
}

/// Adds a client certificate and its key, both in PEM.
///
/// Whether the certificate is acceptable is for the server to say. rustls would hold it to its own rules for peers,
/// and so refuse the X.509 version 1 certificates that MicroK8s issues and that API servers accept.
pub(crate) fn presenting(mut tls: ClientConfig, chain: &[u8], key: &[u8]) -> Result<ClientConfig, &'static str> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().map_err(|_| NOT_PEM)?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| NOT_PEM)?;
    let key = (tls.crypto_provider().key_provider.load_private_key(key))
        .map_err(|_| "the client key must be RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519")?;
    let certified = x509::public_key(chain.first().ok_or(NOT_PEM)?);
    let certified = certified.ok_or("the client certificate is not an X.509 certificate; issue it again")?;
    if key.public_key().is_some_and(|own| x509::elements(&own).all(|(_, own)| own != certified)) {
        return Err("the client key does not belong to the client certificate");
    }
    tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
    Ok(tls)
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, KeyPair};

    use super::*;

    /// A certificate for `key` in DER, of version 3 and then without the version field, which makes it version 1.
    fn certificates(key: &KeyPair) -> [Vec<u8>; 2] {
        let element = |tag, contents: &[u8]| {
            let length = u16::try_from(contents.len()).unwrap().to_be_bytes();
            let length = match length {
                [0, short @ 0..=0x7F] => vec![short],
                [0, long] => vec![0x81, long],
                [high, low] => vec![0x82, high, low],
            };
            [&[tag][..], &length, contents].concat()
        };
        let v3 = CertificateParams::default().self_signed(key).unwrap().der().to_vec();
        let mut parts = x509::elements(x509::elements(&v3).next().unwrap().1);
        let fields = x509::elements(parts.next().unwrap().1).skip(1).take(6);
        let signed = element(0x30, &Vec::from_iter(fields.flat_map(|(tag, contents)| element(tag, contents))));
        let signature = parts.flat_map(|(tag, contents)| element(tag, contents));
        let v1 = element(0x30, &Vec::from_iter(signed.into_iter().chain(signature)));
        [v3, v1]
    }

    async fn presented(der: &[u8], key: &KeyPair) -> Result<Vec<u8>, &'static str> {
        let pem = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der));
        let mut config = kube::Config::new("https://host.example".parse().unwrap());
        config.root_cert = Some(Vec::new());
        config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(pem));
        config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key.serialize_pem()).into());
        Ok(tls_config(config).await?.client_auth_cert_resolver.resolve(&[], &[]).unwrap().cert[0].to_vec())
    }

    #[tokio::test]
    async fn a_client_certificate_of_either_version_is_presented_but_only_with_its_own_key() {
        let (key, other) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        for der in certificates(&key) {
            assert_eq!(presented(&der, &key).await.as_ref(), Ok(&der));
            assert!(presented(&der, &other).await.unwrap_err().contains("does not belong"));
            assert!(presented(&der[..100], &key).await.unwrap_err().contains("not an X.509 certificate"));
        }
    }
}
