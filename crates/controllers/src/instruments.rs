//! What the controllers show of their own work: to the metrics, and in a debug log.

use std::{
    fmt,
    sync::{Arc, Weak},
};

use muster_api::MemberName;
use muster_runtime::deliverer::Priority;
use parking_lot::Mutex;
use tracing::{Span, field};

use crate::latency::Latency;

#[derive(Default)]
pub struct Instruments {
    pub latency: Latency,
    controllers: Mutex<Vec<Weak<dyn Measured>>>,
}

/// One run of a controller, as the metrics see it.
pub trait Measured: Send + Sync {
    /// The keys that are due, by the name of the queue.
    fn queue_depths(&self) -> Vec<(&'static str, usize)>;

    fn backoff_entries(&self) -> usize {
        0
    }

    fn lane_depth(&self, _member: &MemberName) -> usize {
        0
    }
}

impl Instruments {
    /// It is measured for as long as it lives.
    pub fn register(&self, controller: Arc<dyn Measured>) {
        let mut all = self.controllers.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&controller));
    }

    pub fn controllers(&self) -> Vec<Arc<dyn Measured>> {
        self.controllers.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

/// Why a key is queued, in words, for a controller that does nothing else with that.
#[derive(Clone, Copy)]
pub struct Reason(pub &'static str, pub Priority);

impl From<Reason> for Priority {
    fn from(Reason(_, priority): Reason) -> Self {
        priority
    }
}

/// The span of one reconcile, which [`decided`] completes.
pub fn reconcile_span(controller: &str, key: &dyn fmt::Display, trigger: &dyn fmt::Debug) -> Span {
    tracing::debug_span!("reconcile", %controller, %key, ?trigger, decision = field::Empty)
}

/// Puts the outcome in the present span, and logs one line with it. It costs nothing above the debug level.
pub fn decided(decision: impl FnOnce() -> String) {
    let span = Span::current();
    if !span.is_disabled() {
        span.record("decision", field::display(decision()));
        tracing::debug!("reconciled");
    }
}
