//! The queues that watches post to, and the tables that plans leave behind.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use muster_api::{GroupKind, MemberName, ObjectKey};
use muster_plan::{member::Relabel, overrides::OverrideId, placement::PlacementId};
use muster_runtime::{
    backoff::Backoff,
    deliverer::{Deliverer, Priority},
    informer::CacheStatus,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{ledger::Ledger, memo::Memos, traffic::Traffic, turns::Turns};
use crate::metrics::Latency;

/// A change that concerns many objects.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Sweep {
    /// Every policy's templates, and every record.
    All,
    /// Every object that has a memo.
    Known,
    Placement(PlacementId),
    Override(OverrideId),
    /// The members that a policy's objects are in have changed.
    Picks(PlacementId),
    /// The templates of a kind in one namespace, or with an empty name in all.
    Templates(GroupKind, Arc<str>),
    Copies(GroupKind, MemberName),
    /// A record says that there are copies of this kind, in this version. Their lists bring the keys.
    Recorded(GroupKind, Arc<str>),
    Namespace(Arc<str>),
    /// The objects to which this change of a member's labels matters.
    Relabel(Relabel),
    /// The objects that refer to this one.
    Users(ObjectKey),
    Leaving(MemberName),
    ObservedCapacity(MemberName),
}

/// Something whose status muster writes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reportable {
    /// A Propagation, and its template.
    Object(ObjectKey),
    ResolvedPlacement(PlacementId),
    Override(OverrideId),
    Bundle(ObjectKey),
    Member(MemberName),
}

impl std::fmt::Display for Reportable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Object(key) | Self::Bundle(key) => key.fmt(f),
            Self::Override(id) => id.fmt(f),
            Self::ResolvedPlacement(id) => id.fmt(f),
            Self::Member(name) => write!(f, "MemberCluster {name}"),
        }
    }
}

pub struct Board {
    pub keys: Deliverer<ObjectKey>,
    pub sweeps: Deliverer<Sweep>,
    pub statuses: Deliverer<Reportable>,
    /// Whether the status controller runs. Without it, its queue would only grow.
    pub reporting: AtomicBool,
    pub rollouts: Deliverer<PlacementId>,
    /// The same, of the rollout controller.
    pub rolling: AtomicBool,
    pub memos: Mutex<Memos>,
    pub ledger: Mutex<Ledger>,
    pub latency: Latency,
    pub traffic: Traffic,
    pub turns: Mutex<Turns>,
    /// The objects that wait for each to be written first.
    waiting: Mutex<HashMap<ObjectKey, HashMap<ObjectKey, Priority>>>,
    /// Of the writes to each member.
    pub member_backoff: Backoff<(ObjectKey, MemberName)>,
    /// Of the writes of Propagations' specs.
    pub record_backoff: Backoff<ObjectKey>,
    pub status_backoff: Backoff<Reportable>,
}

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

impl Board {
    pub fn new(removal_limit: usize) -> Self {
        Self {
            keys: Deliverer::new(),
            sweeps: Deliverer::new(),
            statuses: Deliverer::new(),
            reporting: AtomicBool::new(false),
            rollouts: Deliverer::new(),
            rolling: AtomicBool::new(false),
            memos: Mutex::default(),
            latency: Latency::default(),
            waiting: Mutex::default(),
            traffic: Traffic::default(),
            turns: Mutex::default(),
            ledger: Mutex::new(Ledger::new(removal_limit)),
            member_backoff: Backoff::new(FIRST_RETRY, LONGEST_RETRY),
            record_backoff: Backoff::new(FIRST_RETRY, LONGEST_RETRY),
            status_backoff: Backoff::new(FIRST_RETRY, LONGEST_RETRY),
        }
    }

    pub fn sweep(&self, sweep: Sweep) {
        self.sweeps.deliver(sweep, Priority::Resync);
    }

    pub fn report(&self, what: Reportable, delay: Duration) {
        if self.reporting.load(Ordering::Acquire) {
            let priority = if matches!(what, Reportable::Object(_)) { Priority::Resync } else { Priority::New };
            self.statuses.deliver_after(what, delay, priority);
        }
    }

    pub fn review_rollout(&self, placement: &PlacementId, delay: Duration) {
        if self.rolling.load(Ordering::Acquire) {
            self.rollouts.deliver_after(placement.clone(), delay, Priority::New);
        }
    }

    /// A cache of the host has become trustworthy, or has stopped being so.
    pub fn host_stands(&self, what: &str, status: &CacheStatus, sweep: Sweep) {
        if let CacheStatus::Failing { reason, .. } = status {
            tracing::warn!("cannot read the host's {what}, so what depends on them stays as it is: {reason}");
        }
        if *status == CacheStatus::Synced {
            self.ledger.lock().listed(Instant::now());
        }
        if *status != CacheStatus::Listing {
            self.sweep(sweep);
        }
    }

    /// Has `key` planned again after the next plan of `ahead`, and lends that its priority.
    pub fn wait_for(&self, ahead: &ObjectKey, key: &ObjectKey, priority: Priority) {
        self.waiting.lock().entry(ahead.clone()).or_default().insert(key.clone(), priority);
        if self.traffic.stop_gathering(ahead) || (priority > Priority::Resync && self.keys.is_due(ahead)) {
            self.keys.deliver(ahead.clone(), priority);
        }
    }

    /// Has `key` planned again for news that calls for no write, together with that of its writes under way.
    pub fn take_note(&self, key: ObjectKey) {
        let waiting = self.waiting.lock();
        let delay = if waiting.contains_key(&key) { Duration::ZERO } else { self.traffic.gather(&key, Instant::now()) };
        drop(waiting);
        self.keys.deliver_after(key, delay, Priority::Resync);
    }

    /// Wakes whatever waits for `key`, a moment after its run has ended.
    pub fn planned(&self, key: &ObjectKey) {
        for (key, priority) in self.waiting.lock().remove(key).into_iter().flatten() {
            self.keys.deliver_after(key, Duration::from_millis(1), priority);
        }
    }

    /// Whether every change that was heard of has been planned.
    pub fn is_idle(&self) -> bool {
        self.sweeps.is_idle() && self.keys.is_idle()
    }

    /// Keeps the backoff tables bounded, and never returns.
    pub async fn collect(&self) {
        tokio::join!(
            self.member_backoff.run_collector(),
            self.record_backoff.run_collector(),
            self.status_backoff.run_collector()
        );
    }
}
