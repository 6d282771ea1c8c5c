//! What the controllers' writes to the host have in common.

use std::time::Duration;

use muster_client::RequestError;
use muster_runtime::backoff::Backoff;

/// Whether the write lost a race, which the next reconcile settles.
pub fn is_overtaken(error: &RequestError) -> bool {
    // A patch whose test fails is refused as invalid, without the causes that a real refusal lists.
    error.status().is_some_and(|status| {
        matches!(status.code, 404 | 409) || (status.code == 422 && status.causes.iter().all(|it| it.field.is_empty()))
    })
}

/// The table of a controller's failed writes.
pub fn write_backoff<K: Clone + Eq + std::hash::Hash>() -> Backoff<K> {
    const FIRST_RETRY: Duration = Duration::from_millis(125);
    const LONGEST_RETRY: Duration = Duration::from_secs(30);
    Backoff::new(FIRST_RETRY, LONGEST_RETRY)
}
