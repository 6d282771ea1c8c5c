//! The proxy's connections to the API server.

use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use muster_sandbox::Access;
use rustls::{DEFAULT_VERSIONS, SupportedProtocolVersion, version::TLS12};

use crate::tls;

#[derive(Clone)]
pub(super) struct Upstream {
    pub server: String,
    pub client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
}

impl Upstream {
    /// Every watch opens a connection. Under TLS 1.2 they all resume one session, so the server signs only once.
    pub fn new(access: &Access) -> Self {
        Self::with_versions(access, &[&TLS12])
    }

    /// For a given cluster, which may insist on TLS 1.3.
    pub fn given(access: &Access) -> Self {
        Self::with_versions(access, DEFAULT_VERSIONS)
    }

    /// Speaks HTTP/1.1, so that one stalled watch cannot use up a window that it shares with other requests.
    fn with_versions(access: &Access, versions: &[&'static SupportedProtocolVersion]) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = HttpsConnectorBuilder::new().with_tls_config(tls::client_config(&access.authority, versions));
        let client = Client::builder(TokioExecutor::new()).build(tls.https_only().enable_http1().wrap_connector(tcp));
        Self { server: access.server.clone(), client }
    }
}
