//! Leader election, by compare-and-swap on a Lease.
//!
//! ```text
//! a renewal is sent     no write begins     all have ended     a standby may take over
//!        0 s ─────────────── 10 s ────────────── 13 s ──────────────── 15 s
//! ```
//!
//! The leader counts from before it sent the renewal and a standby from after it saw it, each on its own monotonic
//! clock. The times in the Lease are only for people, so the replicas' clocks need not agree.

mod heartbeat;
mod lease;
#[cfg(test)]
mod tests;

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use muster_client::{Fence, OVERRUN, RequestError};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};

use self::lease::{WRITE_WINDOW, duration, held_by, holder, vacated};
pub use self::{
    heartbeat::with_heartbeat,
    lease::{HostLease, LeaseStore},
};

/// How long a Lease must stay unchanged before a standby takes it.
const LEASE_DURATION: Duration = Duration::from_secs(15);
const _: () = assert!(WRITE_WINDOW.as_secs() + OVERRUN.as_secs() < LEASE_DURATION.as_secs());
/// How often the leader renews, and a standby reads the Lease in case its watch is behind.
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// How long a resigning leader waits for its writes in flight.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(300);
/// How long it then waits for the host to store the released Lease.
const RELEASE_TIMEOUT: Duration = Duration::from_millis(1500);
const RELEASE_RETRY_DELAY: Duration = Duration::from_millis(20);

/// One process's part in an election. It opens and shuts the fence.
pub struct Election<S> {
    store: S,
    identity: String,
    fence: Fence,
    /// As this process last wrote it.
    held: Option<Lease>,
}

/// Why a candidate does not lead yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    Behind(String),
    Failing(RequestError),
}

/// Why a leader leads no more.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Loss {
    #[error("it was not renewed for {WRITE_WINDOW:?}{}", .0.as_ref().map(|error| format!(": {error}")).unwrap_or_default())]
    Lapsed(Option<RequestError>),
    #[error("it now names {0:?}")]
    Taken(String),
}

/// The last Lease that a candidate saw, and when it may take over if nothing changes.
struct ObservedLease {
    lease: Option<Lease>,
    holder: String,
    duration: Duration,
    lapses: Instant,
}

impl ObservedLease {
    fn update(&mut self, lease: Option<Lease>) {
        if lease == self.lease {
            return;
        }
        // A leader whose Lease was deleted goes on writing, so a standby waits out the last known duration again.
        if let Some(lease) = &lease {
            self.holder = holder(lease);
            self.duration =
                if self.holder.is_empty() { Duration::ZERO } else { duration(lease).unwrap_or(LEASE_DURATION) };
        }
        (self.lease, self.lapses) = (lease, Instant::now() + self.duration);
    }
}

impl<S: LeaseStore> Election<S> {
    /// No other process, an earlier one on this machine included, may have the same `identity`.
    pub fn new(store: S, identity: String, fence: Fence) -> Self {
        Self { store, identity, fence, held: None }
    }

    /// Returns once this process leads. `changed` fires when the Lease may have, and `report` hears of each new reason
    /// to wait. A 403 or 404 is an error only until it has seen another leader: after that, the host may be restarting.
    pub async fn campaign(&mut self, changed: &Notify, mut report: impl FnMut(&Wait)) -> Result<(), RequestError> {
        let mut seen =
            ObservedLease { lease: None, holder: String::new(), duration: Duration::ZERO, lapses: Instant::now() };
        let (mut last, mut has_stood_by) = (None, false);
        loop {
            let (wait, next) = match self.try_to_lead(&mut seen).await {
                Ok(true) => return Ok(()),
                Ok(false) => {
                    (Some(Wait::Behind(seen.holder.clone())), seen.lapses.min(Instant::now() + RENEW_INTERVAL))
                }
                Err(error) if error.code() == Some(409) => (None, Instant::now() + RETRY_DELAY),
                Err(error) if !has_stood_by && matches!(error.code(), Some(403 | 404)) => return Err(error),
                Err(error) => (Some(Wait::Failing(error)), Instant::now() + RETRY_DELAY),
            };
            has_stood_by |= matches!(wait, Some(Wait::Behind(_)));
            if let Some(wait) = wait.filter(|wait| last.as_ref() != Some(wait)) {
                report(last.insert(wait));
            }
            timeout_at(next, changed.notified()).await.ok();
        }
    }

    async fn try_to_lead(&mut self, seen: &mut ObservedLease) -> Result<bool, RequestError> {
        seen.update(self.store.read().await?);
        // It names this process if the answer to an earlier try was lost.
        if Instant::now() < seen.lapses && seen.holder != self.identity {
            return Ok(false);
        }
        self.claim(seen.lease.clone()).await.map(|()| true)
    }

    async fn claim(&mut self, old: Option<Lease>) -> Result<(), RequestError> {
        let sent = Instant::now();
        self.held = Some(self.store.swap(held_by(old.unwrap_or_default(), &self.identity, LEASE_DURATION)).await?);
        self.fence.extend(sent + WRITE_WINDOW);
        Ok(())
    }

    /// Renews the Lease for as long as it can. The fence is shut when it returns.
    pub async fn hold(&mut self) -> Loss {
        let mut failure = None;
        while let Some(until) = self.fence.open_until() {
            let due =
                if failure.is_some() { Instant::now() + RETRY_DELAY } else { until - (WRITE_WINDOW - RENEW_INTERVAL) };
            let renewal = async {
                sleep_until(due).await;
                self.renew().await
            };
            let renewed = tokio::select! {
                biased;
                () = sleep_until(until) => break,
                renewed = renewal => renewed,
            };
            match renewed {
                Ok(None) => failure = None,
                Ok(Some(other)) => {
                    self.fence.shut();
                    return Loss::Taken(other);
                }
                Err(error) => {
                    if failure.as_ref() != Some(&error) {
                        tracing::warn!("cannot renew the Lease: {error}");
                    }
                    failure = Some(error);
                }
            }
        }
        Loss::Lapsed(failure)
    }

    /// Returns the Lease's holder, if that is no longer this process.
    async fn renew(&mut self) -> Result<Option<String>, RequestError> {
        match self.claim(self.held.clone()).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            renewed => return renewed.map(|()| None),
        }
        match self.store.read().await? {
            Some(lease) if holder(&lease) != self.identity => Ok(Some(holder(&lease))),
            lease => self.claim(lease).await.map(|()| None),
        }
    }

    /// Shuts the fence, and hands the Lease on if this process has it. Returns how long its successor must then wait,
    /// which is zero unless some write got no answer.
    pub async fn resign(&mut self) -> Result<Option<Duration>, RequestError> {
        let unsure = self.fence.drain(DRAIN_TIMEOUT).await;
        let wait = Duration::from_secs(unsure.as_secs() + u64::from(unsure.subsec_nanos() > 0));
        let handing_on = async {
            while let Some(lease) = self.store.read().await?.filter(|lease| holder(lease) == self.identity) {
                let last = if wait.is_zero() { vacated(lease) } else { held_by(lease, &self.identity, wait) };
                match self.store.swap(last).await {
                    // A renewal was still on its way.
                    Err(error) if error.code() == Some(409) => sleep(RELEASE_RETRY_DELAY).await,
                    swapped => return swapped.map(|_| Some(wait)),
                }
            }
            Ok(None)
        };
        timeout(RELEASE_TIMEOUT, handing_on).await.map_err(|_| RequestError::Timeout(RELEASE_TIMEOUT))?
    }
}
