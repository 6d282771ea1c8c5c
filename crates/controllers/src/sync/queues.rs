//! Sync's work queues, and what each [`Change`] puts in them.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use dashmap::DashSet;
use muster_api::{GroupKind, MemberName, ObjectKey};
use muster_index::{Change, CopyChange};
use muster_members::MemberChange;
use muster_runtime::{deliverer::Deliverer, subscribers::Subscriber};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    backlog::Backlog,
    in_flight::InFlightWrites,
    trigger::{Requeue, Resync, Trigger},
};
use crate::{diagnoses::Diagnosed, reports::SyncProgress, routing::Rerouted};

/// So that a waiting object runs after the other's run has ended, and no longer finds that active.
const AFTER_RUN: Duration = Duration::from_millis(1);

pub struct SyncQueues {
    pub objects: Deliverer<ObjectKey, Trigger>,
    pub resyncs: Deliverer<Resync, Trigger>,
    pub in_flight: InFlightWrites,
    pub backlog: Backlog,
    /// The objects with a change that is not fully planned, for want of a list. They go first in the resync after it.
    pub deferred: DashSet<ObjectKey>,
    /// For each object, those that wait for it to be written first.
    waiting: Mutex<HashMap<ObjectKey, HashMap<ObjectKey, Trigger>>>,
    /// The members that each queued resync is for.
    changed: Mutex<HashMap<Resync, BTreeSet<MemberName>>>,
}

impl Default for SyncQueues {
    fn default() -> Self {
        let (in_flight, backlog, deferred, waiting, changed) = Default::default();
        Self {
            objects: Deliverer::fair(ObjectKey::flow),
            resyncs: Deliverer::fair(Resync::flow),
            in_flight,
            backlog,
            deferred,
            waiting,
            changed,
        }
    }
}

impl SyncQueues {
    pub fn enqueue(&self, change: &Change) {
        let object = |key: &ObjectKey, trigger| self.objects.deliver(key.clone(), trigger);
        let resync = |scope, trigger| self.resyncs.deliver(scope, trigger);
        match change {
            Change::TemplateEdited(key) => object(key, Trigger::TemplateEdited),
            Change::TemplateAdded(key) | Change::TemplateRemoved(key) => {
                resync(Resync::Dependents(key.clone()), Trigger::RelatedChanged);
                let is_added = matches!(change, Change::TemplateAdded(_));
                object(key, if is_added { Trigger::TemplateAdded } else { Trigger::TemplateEdited });
            }
            // Not as edits, or one object's thousand copies would hold up everyone else's.
            Change::Original(key) => resync(Resync::Original(key.clone()), Trigger::OriginalChanged),
            Change::Copy(key, CopyChange::Status) => self.report_later(key, Trigger::CopyStatusChanged),
            Change::Copy(key, CopyChange::Restamped) if self.in_flight.is_writing(key) => {
                self.report_later(key, Trigger::CopyStatusChanged);
            }
            Change::Copy(key, _) => object(key, Trigger::CopyDrifted),
            Change::Propagation(key) => object(key, Trigger::PropagationChanged),
            Change::Dependents(key) => object(key, Trigger::DependentsMoved),
            Change::Autoscaler(key) => object(key, Trigger::AutoscalerChanged),
            Change::Capacity(key) => object(key, Trigger::CapacityChanged),
            Change::Placement(id) => resync(Resync::Placement(id.clone()), Trigger::PlacementChanged),
            Change::Override(id) => resync(Resync::Override(id.clone()), Trigger::OverrideChanged),
            Change::Rollout { placement, moved: true } => {
                resync(Resync::Placement(placement.clone()), Trigger::RolloutMoved)
            }
            Change::Picks(id) => resync(Resync::Governed(id.clone()), Trigger::RelatedChanged),
            Change::Namespace(name) => resync(Resync::Namespace(name.clone()), Trigger::NamespaceChanged),
            Change::TemplatesListed { kind, namespace, .. } => {
                resync(Resync::Templates(kind.clone(), namespace.clone()), Trigger::CacheChanged);
            }
            Change::CopiesListed { kind, member, .. } => {
                self.resync_for(member, Resync::Copies(kind.clone()), Trigger::CacheChanged);
            }
            Change::StorageClasses(member) => {
                let kind = GroupKind::new("", "PersistentVolumeClaim");
                self.resync_for(member, Resync::Copies(kind), Trigger::CacheChanged);
            }
            Change::AutoscalersListed => resync(Resync::Known, Trigger::CacheChanged),
            Change::HostListed { .. } => resync(Resync::All, Trigger::CacheChanged),
            Change::RefusedBundle | Change::ClusterRbac => resync(Resync::Known, Trigger::HostChanged),
            Change::HostConfiguration | Change::BundledCrd | Change::Identity => {
                resync(Resync::All, Trigger::HostChanged)
            }
            Change::Members(changes) => {
                for change in changes {
                    match change {
                        MemberChange::List => resync(Resync::All, Trigger::MembersChanged),
                        MemberChange::Member(name) => self.resync_for(name, Resync::Members, Trigger::MembersChanged),
                        MemberChange::Labels(it) => resync(Resync::Relabel(it.clone()), Trigger::MembersChanged),
                    }
                }
            }
            Change::TemplateStatus(_)
            | Change::Bundle(_)
            | Change::KindRule
            | Change::PlacementStatus(_)
            | Change::OverrideStatus(_)
            | Change::PropagationStatus(_)
            | Change::Rollout { moved: false, .. }
            | Change::OtherHostsCopy(_) => {}
        }
    }

    /// One resync serves all the members that change before it runs. With one for each, a fleet that connects would have
    /// its objects planned again as many times as it has members.
    fn resync_for(&self, member: &MemberName, scope: Resync, trigger: Trigger) {
        self.changed.lock().entry(scope.clone()).or_default().insert(member.clone());
        self.resyncs.deliver(scope, trigger);
    }

    /// The members that a resync which begins now is for.
    pub fn take_changed(&self, scope: &Resync) -> BTreeSet<MemberName> {
        self.changed.lock().remove(scope).unwrap_or_default()
    }

    /// Has `key` planned again for news that calls for no write, together with the results of its writes under way.
    pub fn report_later(&self, key: &ObjectKey, trigger: Trigger) {
        let waiting = self.waiting.lock();
        let delay = if waiting.contains_key(key) { Duration::ZERO } else { self.in_flight.gather(key, Instant::now()) };
        drop(waiting);
        self.objects.deliver_after(key.clone(), delay, trigger);
    }

    /// Has `key` planned again after the next plan of `ahead`, and lends that its priority.
    pub fn wait_for(&self, ahead: &ObjectKey, key: &ObjectKey, trigger: Trigger) {
        self.waiting.lock().entry(ahead.clone()).or_default().insert(key.clone(), trigger);
        if self.in_flight.stop_gathering(ahead) || self.objects.is_due(ahead) {
            self.objects.deliver(ahead.clone(), Trigger::Awaited(trigger.into()));
        }
    }

    /// Ends a reconcile of `key`, and wakes whatever waits for it.
    pub fn planned(&self, key: ObjectKey, requeue: Option<Requeue>) {
        for (waiter, trigger) in self.waiting.lock().remove(&key).into_iter().flatten() {
            self.objects.deliver_after(waiter, AFTER_RUN, trigger);
        }
        if let Some(Requeue(delay, trigger)) = requeue {
            self.objects.deliver_after(key, delay, trigger);
        }
    }
}

impl Subscriber<Diagnosed> for SyncQueues {
    fn notify(&self, Diagnosed(key): &Diagnosed) {
        self.objects.deliver(key.clone(), Trigger::PodsRead);
    }
}

impl Subscriber<Rerouted> for SyncQueues {
    fn notify(&self, change: &Rerouted) {
        match change {
            Rerouted::Object(key) => self.objects.deliver(key.clone(), Trigger::RelatedChanged),
            Rerouted::All => self.resyncs.deliver(Resync::Known, Trigger::CacheChanged),
        }
    }
}

impl SyncProgress for SyncQueues {
    fn is_idle(&self) -> bool {
        self.resyncs.is_idle() && self.objects.is_idle()
    }

    fn is_planning(&self, key: &ObjectKey) -> bool {
        self.objects.is_active(key)
    }

    fn is_burst(&self) -> bool {
        self.in_flight.is_burst(Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use muster_runtime::informer::CacheStatus;

    use super::*;

    #[test]
    fn a_fleet_that_connects_shares_its_resyncs() {
        let (queues, kind) = (SyncQueues::default(), GroupKind::new("apps", "Deployment"));
        let fleet = BTreeSet::from_iter((0..1000).map(|number| MemberName::from(&*format!("member-{number}"))));
        for member in &fleet {
            queues.enqueue(&Change::Members([MemberChange::Member(member.clone())].into()));
            queues.enqueue(&Change::CopiesListed {
                kind: kind.clone(),
                member: member.clone(),
                status: CacheStatus::Synced,
            });
        }
        assert_eq!(queues.resyncs.len(), 2);
        for scope in [Resync::Members, Resync::Copies(kind)] {
            assert_eq!([queues.take_changed(&scope), queues.take_changed(&scope)], [fleet.clone(), [].into()]);
        }
    }
}
