//! The one request that says whether a member answers, accepts the credentials, and is still the same cluster.

use std::{pin::pin, time::Duration};

use muster_client::{Client, RequestError, cluster_id, tunnel::TunnelSet};
use tokio::time::{Instant, timeout, timeout_at};

use crate::readiness::{Cause, Reason};

/// A probe may take as long as the interval between probes, within these bounds.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(5);

/// How often a probe that is under way looks at the clock, and how late it may find itself.
const TICK: Duration = Duration::from_millis(250);
const MOST_LAG: Duration = Duration::from_millis(500);

/// `None` for a probe that failed while muster itself was paused, or too busy to read an answer.
pub async fn unless_lagging<T, E>(probe: impl Future<Output = Result<T, E>>) -> Option<Result<T, E>> {
    let (mut probe, mut has_lagged) = (pin!(probe), false);
    loop {
        let due = Instant::now() + TICK;
        let ended = timeout_at(due, &mut probe).await;
        has_lagged |= due.elapsed() > MOST_LAG;
        if let Ok(outcome) = ended {
            return (outcome.is_ok() || !has_lagged).then_some(outcome);
        }
    }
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

/// Any agent that reaches the cluster will do, and only one that answers can say that the cluster is unreachable.
pub async fn probe_through(tunnels: &TunnelSet, client: &Client, interval: Duration) -> Result<String, Cause> {
    let mut failure = Reason::Disconnected.because(
        "its agent has no tunnel, and its workloads may well be running; they move only under an explicit failover, \
         and not while most tunnels are down",
    );
    for _ in 0..tunnels.len() {
        match probe(client, interval).await {
            Err(cause) if cause.reason == Reason::Unreachable && !tunnels.agent_answers(SHORTEST_TIMEOUT).await => {}
            Err(cause) if cause.reason != Reason::Throttled => failure = cause,
            outcome => return outcome,
        }
        tunnels.turn_to_next();
    }
    Err(failure)
}

#[cfg(test)]
mod tests {
    use tokio::time::{advance, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_failure_counts_only_if_muster_ran_on_time() {
        let probe = async |stall, outcome: Result<(), ()>| {
            sleep(Duration::from_secs(2)).await;
            advance(Duration::from_secs(stall)).await;
            sleep(Duration::from_secs(2)).await;
            outcome
        };
        assert_eq!(unless_lagging(probe(0, Err(()))).await, Some(Err(())));
        assert_eq!(unless_lagging(probe(1, Err(()))).await, None);
        assert_eq!(unless_lagging(probe(1, Ok(()))).await, Some(Ok(())));
    }
}
