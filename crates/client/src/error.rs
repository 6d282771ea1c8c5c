//! Why a request failed, in words that are safe to show.

use std::time::Duration;

use http::{HeaderValue, StatusCode};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::error::Category;

use crate::text::printable;

const MAX_MESSAGE: usize = 1024;
const MAX_FIELD: usize = 512;
const MAX_CAUSES: usize = 32;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// Why a configuration cannot make a client.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConnectError {
    #[error("the server URL {0}")]
    Server(&'static str),
    #[error("the proxy URL {0}")]
    Proxy(&'static str),
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    #[error("{0}")]
    Credentials(String),
}

/// Why a request failed. The text does not name the server, and is the same whenever the cause is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    /// The server answered, and refused.
    #[error("{0}")]
    Api(ApiStatus),
    /// No connection could be made, or it broke. A write may have been carried out.
    #[error("{0}")]
    Unreachable(String),
    #[error("TLS failed: {0}")]
    Tls(String),
    /// The deadline passed. A write may have been carried out.
    #[error("no answer within {0:?}")]
    Timeout(Duration),
    /// The exec plugin or the token file gave no credential, so nothing was sent.
    #[error("{0}")]
    Credentials(String),
    #[error("the reply is larger than the limit of {} MiB", limit >> 20)]
    TooLarge { limit: usize },
    /// A write may have been carried out.
    #[error("what it sends takes more than its memory budget of {} MiB", limit >> 20)]
    OverBudget { limit: usize },
    #[error("the reply cannot be read: {0}")]
    Decode(String),
    /// Nothing was sent.
    #[error("this replica does not lead, so it writes nothing")]
    Fenced,
    /// The caller's arguments make no HTTP request.
    #[error("the request has an invalid {0}")]
    Malformed(&'static str),
}

impl RequestError {
    /// The server's refusal, if that is what this is.
    pub fn status(&self) -> Option<&ApiStatus> {
        if let Self::Api(status) = self { Some(status) } else { None }
    }

    /// The HTTP status code, if the server answered.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Whether it says nothing about the request, which may well succeed later: the way to the server is broken, or the
    /// server, its storage or a gateway is busy.
    pub fn is_transient(&self) -> bool {
        match self {
            // An API server also says 500 of a manifest that it cannot read, and of a webhook that fails.
            Self::Api(ApiStatus { code: 500, reason, message, .. }) => {
                let from_etcd = message.contains("etcdserver: ") && !message.contains("too large");
                from_etcd || reason == "ServerTimeout" || message == "Internal Server Error"
            }
            Self::Api(status) => matches!(status.code, 408 | 429 | 502..),
            other => matches!(other, Self::Unreachable(_) | Self::Timeout(_)),
        }
    }

    /// How long the server asked us to wait, at most a minute.
    pub fn retry_after(&self) -> Option<Duration> {
        self.status()?.retry_after
    }

    /// Whether the server said that the very object at `path` does not exist, as opposed to any other 404.
    pub fn is_absent(&self, path: &str) -> bool {
        let name = path.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        self.status().is_some_and(|status| {
            status.code == 404 && !name.is_empty() && percent_decode_str(name).eq(status.details_name.bytes())
        })
    }
}

/// A server's refusal. Its texts are capped, and hold no control characters.
///
/// It deserializes from a `Status` object, such as that of a watch's `ERROR` event.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "WireStatus")]
pub struct ApiStatus {
    pub code: u16,
    /// Such as `Conflict`. Empty when the reply was not a `Status`.
    pub reason: String,
    pub message: String,
    pub retry_after: Option<Duration>,
    pub details_kind: String,
    pub details_name: String,
    pub causes: Vec<StatusCause>,
}

/// One of the faults behind a refusal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct StatusCause {
    pub reason: String,
    pub field: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    kind: String,
    code: u16,
    reason: String,
    message: String,
    details: Option<WireDetails>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireDetails {
    kind: String,
    name: String,
    causes: Option<Vec<StatusCause>>,
    retry_after_seconds: i64,
}

impl From<WireStatus> for ApiStatus {
    fn from(wire: WireStatus) -> Self {
        let details = wire.details.unwrap_or_default();
        let field = |text: &str| printable(text, MAX_FIELD);
        Self {
            code: wire.code,
            reason: field(&wire.reason),
            message: printable(&wire.message, MAX_MESSAGE),
            retry_after: wait(details.retry_after_seconds),
            details_kind: field(&details.kind),
            details_name: field(&details.name),
            causes: (details.causes.iter().flatten().take(MAX_CAUSES))
                .map(|cause| StatusCause { reason: field(&cause.reason), field: field(&cause.field) })
                .collect(),
        }
    }
}

fn wait(seconds: i64) -> Option<Duration> {
    (seconds > 0).then(|| Duration::from_secs(seconds.unsigned_abs()).min(MAX_RETRY_AFTER))
}

impl ApiStatus {
    /// A body that is not a `Status` is left out, since a proxy's error page may echo the request.
    pub(crate) fn from_reply(
        code: StatusCode,
        retry_after: Option<&HeaderValue>,
        body: &[u8],
        secret: Option<&str>,
    ) -> Self {
        let mut wire =
            serde_json::from_slice(body).ok().filter(|wire: &WireStatus| wire.kind == "Status").unwrap_or_default();
        // Hiding a very short token would garble ordinary words.
        if let Some(secret) = secret.filter(|secret| secret.len() >= 16) {
            wire.message = wire.message.replace(secret, "[hidden]");
        }
        let mut status = Self { code: code.as_u16(), ..wire.into() };
        if status.message.is_empty() {
            status.message = code.canonical_reason().unwrap_or("the server refused").to_owned();
        }
        let asked = retry_after.and_then(|value| wait(value.to_str().ok()?.trim().parse().ok()?));
        status.retry_after = asked.or(status.retry_after);
        status
    }
}

impl std::fmt::Display for ApiStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.code, self.message.as_str()) {
            (401, "Unauthorized") => write!(f, "the server does not accept the credentials (401 Unauthorized)"),
            (code, message) => write!(f, "{message} (HTTP {code})"),
        }
    }
}

/// Reads a JSON reply. The error says what is wrong and where, and never quotes a value: it may be a Secret's.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, RequestError> {
    serde_json::from_slice(body).map_err(|error| {
        let text = error.to_string();
        let text = text.rsplit_once(" at line ").map_or(text.as_str(), |(text, _)| text);
        let fault = match error.classify() {
            Category::Eof => "the JSON ends early".to_owned(),
            Category::Syntax | Category::Io => "it is not JSON".to_owned(),
            Category::Data if text.starts_with("missing field `") => printable(text, MAX_FIELD),
            Category::Data => match text.rsplit_once(", expected ") {
                // In serde's own messages, what follows comes from our type and not from the body.
                Some((_, wanted)) if text.starts_with("invalid type: ") || text.starts_with("unknown variant `") => {
                    format!("expected {}", printable(wanted, MAX_FIELD))
                }
                _ => "a value is not valid".to_owned(),
            },
        };
        RequestError::Decode(format!("{fault} at line {}, column {}", error.line(), error.column()))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(code: u16, retry_after: Option<&'static str>, body: &str) -> RequestError {
        let (code, header) = (StatusCode::from_u16(code).unwrap(), retry_after.map(HeaderValue::from_static));
        RequestError::Api(ApiStatus::from_reply(code, header.as_ref(), body.as_bytes(), Some("0123456789abcdef")))
    }

    #[test]
    fn only_a_status_that_names_the_object_means_absent() {
        let named = json!({"kind": "Status", "details": {"name": "a b", "kind": "roles"}}).to_string();
        assert!(refusal(404, None, &named).is_absent("/apis/x/v1/roles/a%20b?pretty=1"));
        assert!(!refusal(404, None, &named).is_absent("/apis/x/v1/roles/other"));
        assert!(!refusal(403, None, &named).is_absent("/apis/x/v1/roles/a%20b"));
        assert!(!refusal(404, None, r#"{"kind":"Status","details":{}}"#).is_absent("/api/v1/pods/"));
        assert!(!refusal(404, None, "404 page not found").is_absent("/api/v1/pods/a"));
    }

    #[test]
    fn a_busy_server_or_gateway_gives_no_verdict_on_the_request() {
        let status =
            |code, message: &str| refusal(code, None, &json!({"kind": "Status", "message": message}).to_string());
        for code in [408, 429, 500, 502, 503, 504, 522] {
            assert!(refusal(code, None, "<html>").is_transient(), "{code}");
        }
        assert!(status(500, "etcdserver: leader changed").is_transient());
        assert!(!status(500, "etcdserver: request is too large").is_transient());
        assert!(!status(500, ".spec.colour: field not declared in schema").is_transient());
        assert!([400, 403, 404, 409, 422].iter().all(|code| !status(*code, "no").is_transient()));
    }

    #[test]
    fn what_a_server_sends_is_capped() {
        let body = json!({"kind": "Status", "message": "x".repeat(9000), "details": {"retryAfterSeconds": 2}});
        let body = body.to_string();
        assert!(refusal(429, None, &body).to_string().len() < 1100);
        assert_eq!(refusal(429, None, &body).retry_after(), Some(Duration::from_secs(2)));
        assert_eq!(refusal(429, Some("86400"), &body).retry_after(), Some(MAX_RETRY_AFTER));
        assert_eq!(refusal(429, Some("-1"), "").retry_after(), None);
    }

    #[test]
    fn a_reply_that_echoes_the_token_does_not_leak_it() {
        assert_eq!(refusal(502, None, "<p>Bearer 0123456789abcdef</p>").to_string(), "Bad Gateway (HTTP 502)");
        let body = json!({"kind": "Status", "message": "bad token 0123456789abcdef"}).to_string();
        assert_eq!(refusal(401, None, &body).to_string(), "bad token [hidden] (HTTP 401)");
    }

    #[test]
    fn a_decode_error_names_the_fault_and_no_value() {
        let fault = |body: &str| decode::<Vec<u32>>(body.as_bytes()).unwrap_err().to_string();
        assert_eq!(fault(r#"["hunter2"]"#), "the reply cannot be read: expected u32 at line 1, column 10");
        for body in [r#"["a, expected hunter2"]"#, r#"[" at line hunter2"]"#, "hunter2", r#"["hunter2"#] {
            assert!(!fault(body).contains("hunter2"), "{}", fault(body));
        }
    }
}
