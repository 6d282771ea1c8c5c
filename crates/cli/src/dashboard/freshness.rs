//! Whether what the page shows is current. Watches say nothing when muster stops, and are slow to notice a silent host.

use std::sync::Arc;

use muster_client::RequestError;
use serde::Serialize;
use tokio::time::Instant;

use crate::liveness::Liveness;

#[derive(Clone, Default)]
pub struct Freshness {
    /// `None` while it cannot be told whether muster runs.
    pub is_running: Option<bool>,
    /// Why the data is out of date.
    pub problem: Option<String>,
    /// When it was last known not to be.
    current_at: Option<Instant>,
}

#[derive(Serialize)]
pub struct Stale {
    why: String,
    seconds: Option<u64>,
}

impl Freshness {
    pub fn stale(&self) -> Option<Stale> {
        Some(Stale { why: self.problem.clone()?, seconds: self.current_at.map(|at| at.elapsed().as_secs()) })
    }

    /// What follows from a team's request, which only a running muster answers.
    pub fn after_request(&self, failure: Option<String>) -> Self {
        match failure {
            None => Self { is_running: Some(true), problem: None, current_at: Some(Instant::now()) },
            Some(why) => Self { is_running: None, problem: Some(format!("{why}.")), current_at: self.current_at },
        }
    }

    /// What follows from a new reading of muster's Lease. `failure` is what is wrong with the watches.
    pub fn after(&self, liveness: Result<Liveness, RequestError>, failure: Option<Arc<str>>) -> Self {
        let is_running = match &liveness {
            Ok(Liveness::Running) => Some(true),
            Ok(Liveness::Stopped { .. }) => Some(false),
            Ok(Liveness::Unknown) | Err(_) => None,
        };
        let (problem, current_at) = match (liveness, failure) {
            (Err(error), _) => (Some(format!("The host does not answer: {error}.")), self.current_at),
            (Ok(Liveness::Stopped { lease, age }), _) => {
                let why = format!("muster is not running: nothing renews the Lease {lease}, or keeps copies in sync.");
                (Some(why), Instant::now().checked_sub(age))
            }
            (Ok(_), Some(failure)) => (Some(format!("The host cannot be followed: {failure}.")), self.current_at),
            (Ok(_), None) => (None, Some(Instant::now())),
        };
        Self { is_running, problem, current_at }
    }
}
