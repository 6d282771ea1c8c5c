//! The credential that one request carries: an `Authorization` header, a client certificate, or both.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use secrecy::SecretString;

/// A credential is renewed this long before it expires, so that it does not expire on the way.
const RENEW_AHEAD: SignedDuration = SignedDuration::from_secs(10);

/// A client certificate and its key, as PEM.
pub(crate) struct Identity {
    pub certificate: String,
    pub key: SecretString,
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.certificate == other.certificate
    }
}

impl Eq for Identity {}

/// One credential, for as long as it lasts.
pub(crate) struct Grant {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Arc<Identity>>,
    expires: Option<Timestamp>,
    refused: AtomicBool,
}

impl Grant {
    pub fn new(authorization: Option<HeaderValue>, identity: Option<Identity>, expires: Option<Timestamp>) -> Self {
        Self { authorization, identity: identity.map(Arc::new), expires, refused: AtomicBool::new(false) }
    }

    /// Notes a 401, so that the next request asks for another credential.
    pub fn refuse(&self) {
        self.refused.store(true, Relaxed);
    }

    /// The text to keep out of messages.
    pub fn secret(&self) -> Option<&str> {
        self.authorization.as_ref()?.to_str().ok()?.split_once(' ').map(|(_, secret)| secret)
    }

    pub fn is_refused(&self) -> bool {
        self.refused.load(Relaxed)
    }

    /// Whether the server has refused it, or it is about to expire.
    pub fn is_spent(&self) -> bool {
        self.is_refused() || self.expires.is_some_and(|at| Timestamp::now().duration_until(at) < RENEW_AHEAD)
    }
}

/// A token usually comes with the newline of the file or the command that it was taken from.
pub(crate) fn bearer(token: &str) -> Option<HeaderValue> {
    let token = token.trim_start_matches('\u{feff}').trim();
    let valid = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    sensitive(format!("Bearer {token}")).filter(|_| valid)
}

pub(crate) fn basic(user: &str, password: &str) -> Option<HeaderValue> {
    sensitive(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
}

fn sensitive(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
