//! What the last plans found. Sync writes it; status, rollout and the metrics read it.

pub mod member;
pub mod object;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use muster_api::{MemberName, ObjectKey};
use muster_plan::{member::Member, output::Plan, placement::PlacementId, report::Problem};
use muster_runtime::subscribers::Subscribers;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use self::{
    member::MemberReport,
    object::{ObjectReports, Report},
};

use crate::routing::Routing;

#[derive(Default)]
pub struct Reports {
    pub changes: Subscribers<Reported>,
    /// The `dns` controller writes this, and sync reads it.
    pub routing: Routing,
    objects: RwLock<ObjectReports>,
    members: Mutex<HashMap<MemberName, MemberReport>>,
    /// What keeps each Placement's rollout from going on. The rollout controller writes these.
    rollout_problems: Mutex<HashMap<PlacementId, Problem>>,
    sync: RwLock<Option<Weak<dyn SyncProgress>>>,
}

/// An object's is published under the lock of the objects' reports, so a subscriber must not read those.
pub enum Reported {
    Object {
        key: ObjectKey,
        old: Option<Arc<Report>>,
        new: Arc<Report>,
    },
    /// Nothing selects the object any more, and no trace of it is left.
    Forgotten {
        key: ObjectKey,
        old: Arc<Report>,
    },
    Member(MemberName),
    RolloutProblem(PlacementId),
}

/// How far the running sync controller has come, which says whether the reports are about to change.
pub trait SyncProgress: Send + Sync {
    /// Whether every change that was heard of has been planned.
    fn is_idle(&self) -> bool;
    /// Whether the object is being planned, or is due to be.
    fn is_planning(&self, key: &ObjectKey) -> bool;
    /// Whether many writes to members are ending.
    fn is_burst(&self) -> bool;
}

impl Reports {
    pub fn objects(&self) -> RwLockReadGuard<'_, ObjectReports> {
        self.objects.read()
    }

    pub fn get(&self, key: &ObjectKey) -> Option<Arc<Report>> {
        self.objects().get(key)
    }

    /// Notes that the object is being planned, so that a resync finds it before it has a report.
    pub fn track(&self, key: &ObjectKey) {
        self.objects.write().track(key);
    }

    pub fn publish(&self, key: &ObjectKey, new: Arc<Report>) {
        let mut objects = self.objects.write();
        let old = objects.insert(key, new.clone());
        self.changes.publish(Reported::Object { key: key.clone(), old, new });
    }

    /// Returns whether the object had a report.
    pub fn forget(&self, key: &ObjectKey) -> bool {
        let mut objects = self.objects.write();
        objects.remove(key).map(|old| self.changes.publish(Reported::Forgotten { key: key.clone(), old })).is_some()
    }

    /// Takes in the held removals and the strays of a plan. Without one, the object has neither.
    pub fn account(&self, key: &ObjectKey, members: &[Arc<Member>], plan: Option<&Plan>) {
        let mut reports = self.members.lock();
        for member in members.iter().map(|member| &member.name) {
            if reports.entry(member.clone()).or_default().update(key, member, plan) {
                self.changes.publish(Reported::Member(member.clone()));
            }
        }
    }

    pub fn member<T>(&self, member: &MemberName, read: impl FnOnce(&MemberReport) -> T) -> T {
        read(self.members.lock().get(member).unwrap_or(&MemberReport::default()))
    }

    pub fn set_scanned(&self, member: &MemberName, scanned: bool) {
        self.members.lock().entry(member.clone()).or_default().scanned = scanned;
        if scanned {
            self.changes.publish(Reported::Member(member.clone()));
        }
    }

    pub fn retain_members(&self, exists: impl Fn(&MemberName) -> bool) {
        self.members.lock().retain(|member, _| exists(member));
    }

    pub fn rollout_problem(&self, placement: &PlacementId) -> Option<Problem> {
        self.rollout_problems.lock().get(placement).cloned()
    }

    /// Returns whether it differs from the last.
    pub fn set_rollout_problem(&self, placement: &PlacementId, problem: Option<&Problem>) -> bool {
        let mut problems = self.rollout_problems.lock();
        let is_new = problems.remove(placement).as_ref() != problem;
        problems.extend(problem.map(|problem| (placement.clone(), problem.clone())));
        if is_new {
            self.changes.publish(Reported::RolloutProblem(placement.clone()));
        }
        is_new
    }

    pub fn follow(&self, sync: Arc<dyn SyncProgress>) {
        *self.sync.write() = Some(Arc::downgrade(&sync));
    }

    /// `None` while the sync controller does not run.
    pub fn sync(&self) -> Option<Arc<dyn SyncProgress>> {
        self.sync.read().as_ref()?.upgrade()
    }

    pub fn is_idle(&self) -> bool {
        self.sync().is_some_and(|sync| sync.is_idle())
    }

    pub fn is_burst(&self) -> bool {
        self.sync().is_some_and(|sync| sync.is_burst())
    }
}
