//! Whether what the page shows is current. Watches say nothing when muster stops, and are slow to notice a silent host.

use std::{sync::Arc, time::Duration};

use muster_client::Client;
use serde::Serialize;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::liveness::Liveness;

const PERIOD: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Freshness {
    /// `None` while it cannot be told whether muster runs.
    pub is_running: Option<bool>,
    /// Why the data is out of date.
    problem: Option<String>,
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

    /// Reads muster's Lease again and again. `failure` is what is wrong with the watches, and `changed` hears of news.
    pub async fn follow(
        latest: &watch::Sender<Self>,
        host: &Client,
        namespace: &str,
        failure: impl Fn() -> Option<Arc<str>>,
        changed: impl Fn(),
    ) {
        loop {
            let (liveness, before, now) =
                (Liveness::read(host, namespace).await, latest.borrow().clone(), Instant::now());
            let is_running = match &liveness {
                Ok(Liveness::Running) => Some(true),
                Ok(Liveness::Stopped { .. }) => Some(false),
                Ok(Liveness::Unknown) | Err(_) => None,
            };
            let (problem, current_at) = match (liveness, failure()) {
                (Err(error), _) => (Some(format!("The host does not answer: {error}.")), before.current_at),
                (Ok(Liveness::Stopped { lease, age }), _) => {
                    let why =
                        format!("muster is not running: nothing renews the Lease {lease}, or keeps copies in sync.");
                    (Some(why), now.checked_sub(age))
                }
                (Ok(_), Some(failure)) => (Some(format!("The host cannot be followed: {failure}.")), before.current_at),
                (Ok(_), None) => (None, Some(now)),
            };
            let is_news = (&problem, is_running) != (&before.problem, before.is_running);
            latest.send_replace(Self { is_running, problem, current_at });
            if is_news {
                changed();
            }
            sleep(PERIOD).await;
        }
    }
}
