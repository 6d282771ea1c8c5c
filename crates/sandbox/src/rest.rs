use std::time::Duration;

use futures::{Stream, StreamExt};
use http::{Method, Request, header::CONTENT_TYPE};
use kube::{Client, Config, api::WatchEvent};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;

const DEADLINE: Duration = Duration::from_secs(60);

/// A client that speaks plain JSON to one API server, by path. It never retries.
#[derive(Clone)]
pub struct Rest {
    client: Client,
}

/// The ways to patch an object.
#[derive(Clone, Copy, Debug)]
pub enum Patch {
    Apply,
    Json,
    Merge,
    Strategic,
}

/// A request that was refused, or never answered.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{request} failed: {message}")]
pub struct RestError {
    /// The method and path.
    pub request: String,
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
    pub message: String,
}

impl RestError {
    fn unanswered(request: &str, cause: impl ToString) -> Self {
        Self { request: request.to_owned(), code: None, message: cause.to_string() }
    }

    fn from_kube(request: &str, error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                Self { request: request.to_owned(), code: Some(status.code), message: status.message }
            }
            other => Self::unanswered(request, other),
        }
    }
}

impl Rest {
    /// A client for the URL `server` that trusts the PEM certificates in `authority`. Needs a tokio runtime.
    pub fn new(server: &str, authority: &str, token: &str) -> Result<Self, RestError> {
        let request = format!("setting up a client for {server}");
        let mut config = Config::new(server.parse().map_err(|cause| RestError::unanswered(&request, cause))?);
        let roots = CertificateDer::pem_slice_iter(authority.as_bytes()).flatten();
        config.root_cert = Some(roots.map(|certificate| certificate.to_vec()).collect());
        config.auth_info.token = Some(token.to_owned().into());
        config.default_retry = false;
        Ok(Self { client: Client::try_from(config).map_err(|cause| RestError::from_kube(&request, cause))? })
    }

    /// kube's own client, with the same credential.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Reads an object or a list. An answer that is not JSON, such as that of `/readyz`, comes back as a string.
    pub async fn get(&self, path: &str) -> Result<Value, RestError> {
        self.send(Method::GET, path, &Value::Null).await
    }

    /// Sends `body`, unless it is null, as JSON.
    pub async fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value, RestError> {
        self.call(method, path, "application/json", body).await
    }

    /// Patches an object. [`Patch::Apply`] needs a `fieldManager` in the path's query.
    pub async fn patch(&self, patch: Patch, path: &str, body: &Value) -> Result<Value, RestError> {
        let content_type = match patch {
            Patch::Apply => "application/apply-patch+yaml",
            Patch::Json => "application/json-patch+json",
            Patch::Merge => "application/merge-patch+json",
            Patch::Strategic => "application/strategic-merge-patch+json",
        };
        self.call(Method::PATCH, path, content_type, body).await
    }

    /// Opens a watch. The path's query must have `watch=true`.
    pub async fn watch(
        &self,
        path: &str,
    ) -> Result<impl Stream<Item = Result<WatchEvent<Value>, RestError>> + use<>, RestError> {
        let name = format!("GET {path}");
        let request = Request::get(path).body(Vec::new()).map_err(|cause| RestError::unanswered(&name, cause))?;
        let events = self.client.request_events(request).await.map_err(|cause| RestError::from_kube(&name, cause))?;
        Ok(events.map(move |event| event.map_err(|cause| RestError::from_kube(&name, cause))))
    }

    async fn call(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Value, RestError> {
        let name = format!("{method} {path}");
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type).body(body);
        let request = request.map_err(|cause| RestError::unanswered(&name, cause))?;
        let answer = tokio::time::timeout(DEADLINE, self.client.request_text(request)).await;
        let answer = answer.map_err(|cause| RestError::unanswered(&name, cause))?;
        let text = answer.map_err(|cause| RestError::from_kube(&name, cause))?;
        Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }
}
