//! A Lease that elects nobody, and only shows that a process runs.

use std::time::Duration;

use muster_client::RequestError;
use tokio::time::{sleep, timeout};

use super::{
    RELEASE_TIMEOUT,
    lease::{LeaseStore, held_by, holder, vacated},
};

const RENEW_INTERVAL: Duration = Duration::from_secs(10);
/// Long enough for two renewals to fail.
const LEASE_DURATION: Duration = Duration::from_secs(30);

/// Renews the Lease while `work` runs, and then vacates it. No failure to do so affects `work`.
pub async fn with_heartbeat<T>(store: &impl LeaseStore, identity: &str, work: impl Future<Output = T>) -> T {
    let beating = async {
        let mut is_failing = false;
        loop {
            let renewal =
                async { store.swap(held_by(store.read().await?.unwrap_or_default(), identity, LEASE_DURATION)).await };
            let failure = renewal.await.err();
            if let Some(error) = failure.as_ref().filter(|_| !is_failing) {
                tracing::warn!(
                    "cannot renew the Lease that shows commands and the dashboard that muster runs: {error}"
                );
            }
            is_failing = failure.is_some();
            sleep(RENEW_INTERVAL).await;
        }
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = beating => never,
    };
    let vacating = async {
        if let Some(lease) = store.read().await?.filter(|lease| holder(lease) == identity) {
            store.swap(vacated(lease)).await?;
        }
        Ok::<_, RequestError>(())
    };
    // If this fails, the Lease expires by itself.
    timeout(RELEASE_TIMEOUT, vacating).await.ok();
    outcome
}
