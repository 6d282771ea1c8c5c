//! A Lease that elects nobody, and only shows that a process runs.

use std::time::Duration;

use muster_client::RequestError;
use tokio::time::{sleep, timeout};

use super::{LeaseStore, RESIGNATION};

const BEAT: Duration = Duration::from_secs(10);
/// Two renewals may fail.
const TERM: Duration = Duration::from_secs(30);

/// Renews the Lease while `work` runs, and then vacates it. No failure to do so affects `work`.
pub async fn with_heartbeat<T>(store: &impl LeaseStore, identity: &str, work: impl Future<Output = T>) -> T {
    let beating = async {
        let mut is_failing = false;
        loop {
            let renewal = async { store.swap(store.read().await?.unwrap_or_default().held_by(identity, TERM)).await };
            let failure = renewal.await.err();
            if let Some(error) = failure.as_ref().filter(|_| !is_failing) {
                tracing::warn!(
                    "cannot renew the Lease that shows commands and the dashboard that muster runs: {error}"
                );
            }
            is_failing = failure.is_some();
            sleep(BEAT).await;
        }
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = beating => never,
    };
    let vacating = async {
        if let Some(lease) = store.read().await?.filter(|lease| lease.holder() == identity) {
            store.swap(lease.vacated()).await?;
        }
        Ok::<_, RequestError>(())
    };
    // Otherwise it lapses.
    timeout(RESIGNATION, vacating).await.ok();
    outcome
}
