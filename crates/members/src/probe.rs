//! The one request that says whether a member answers, accepts the credentials, and is still the same cluster.

use std::{pin::pin, time::Duration};

use muster_client::{Client, RequestError, decode};
use serde::Deserialize;
use tokio::time::timeout;

use crate::readiness::{Cause, Reason};

/// A probe may take as long as the interval between probes, within these bounds.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_WORD: usize = 64;

/// The UID of the cluster's kube-system namespace, by which muster knows it.
pub async fn cluster_id(client: &Client) -> Result<String, RequestError> {
    #[derive(Deserialize)]
    struct Namespace {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        uid: String,
    }
    let Namespace { metadata } = decode(&client.get("/api/v1/namespaces/kube-system").await?)?;
    Some(metadata.uid).filter(|uid| is_word(uid)).ok_or(RequestError::Decode("kube-system has no valid UID".into()))
}

/// Whether text from a member is short and plain enough to store and to print.
pub fn is_word(text: &str) -> bool {
    (1..=LONGEST_WORD).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

pub async fn probe(client: &Client, interval: Duration) -> Result<String, Cause> {
    let deadline = interval.clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT);
    let [whole, half] = [deadline, deadline / 2].map(|deadline| client.with_deadline(deadline));
    let mut asking = pin!(cluster_id(&whole));
    let (id, is_alive) = match timeout(deadline / 2, &mut asking).await {
        Ok(id) => (id, false),
        // An overloaded API server queues a request for longer than a probe lasts, but never one for this path.
        Err(_) => tokio::join!(asking, async { half.get("/readyz").await.is_ok() }),
    };
    id.map_err(|error| {
        let reason = match error {
            RequestError::Tls(_) | RequestError::Credentials(_) => Reason::Unauthorized,
            _ if matches!(error.code(), Some(401 | 403)) => Reason::Unauthorized,
            RequestError::Timeout(_) if is_alive => Reason::Throttled,
            _ if error.code() == Some(429) => Reason::Throttled,
            _ => Reason::Unreachable,
        };
        reason.because(format!("{}: {error}", client.server()))
    })
}
