//! Times a template's change on its way to each member.

use std::collections::HashMap;

use muster_api::ObjectKey;
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::Histogram;
use tokio::time::Instant;

const BUCKETS: [f64; 14] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0];

pub struct Latency {
    /// When each template last changed, while that change is being written. Empty at rest.
    changes: Mutex<HashMap<ObjectKey, Instant>>,
    pub seconds: Histogram,
}

impl Default for Latency {
    fn default() -> Self {
        Self { changes: Mutex::default(), seconds: Histogram::new(BUCKETS) }
    }
}

impl Latency {
    pub fn start(&self, key: &ObjectKey) {
        self.changes.lock().insert(key.clone(), Instant::now());
    }

    pub fn started(&self, key: &ObjectKey) -> Option<Instant> {
        self.changes.lock().get(key).copied()
    }

    /// A member has accepted the change that was seen at `started`.
    pub fn arrived(&self, started: Instant) {
        self.seconds.observe(started.elapsed().as_secs_f64());
    }

    /// A plan has found nothing to write, so later writes have other causes. `is_stale` says whether another plan is
    /// due, which may be for a newer change.
    pub fn end(&self, key: &ObjectKey, is_stale: impl FnOnce() -> bool) {
        let mut changes = self.changes.lock();
        if changes.contains_key(key) && !is_stale() {
            changes.remove(key);
            if changes.is_empty() {
                changes.shrink_to(64);
            }
        }
    }
}
