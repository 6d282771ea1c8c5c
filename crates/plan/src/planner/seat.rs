use std::sync::Arc;

use muster_api::{ClusterRecord, ClusterStatus, CopyState, Displacement, LeaveCause, MemberName};
use serde_json::Value;

use super::{Placed, PlanContext, dependencies::Wanted, staged::Pin};
use crate::{
    content::Content,
    copy::{Live, ManagedCopy, Ownership},
    health::Replicas,
    identity::HostId,
    input::{ExistingObject, MemberObservation, ObservedCopy},
    member::Reach,
    output::{Action, ObjectVersion, Rejection, Step},
    references::Reference,
    template::Template,
};

/// One member's part in the plan that is being made.
pub struct MemberPlan<'a> {
    pub site: &'a MemberObservation<'a>,
    /// The host that its copy is to name.
    pub host: Option<HostId>,
    /// Its entry as the record holds it.
    pub stored: Option<&'a ClusterRecord>,
    /// That entry, if it was made for this MemberCluster.
    pub old: Option<&'a ClusterRecord>,
    /// Its entry as the record should hold it, if `recorded`.
    pub entry: ClusterRecord,
    pub recorded: bool,
    pub role: Role,
    /// An object of that name that is not ours will be taken over.
    pub adopts: bool,
    /// Its copy is the run of an earlier Job template, or is not in its revision.
    pub superseded: bool,
    /// A backup has its Job running, and the copy may since have ended and gone by its TTL.
    pub may_have_run: bool,
    /// The replicas that it had at the last plan, or that it runs if it is new.
    pub before: u32,
    pub share: u32,
    /// Someone else decides its copy's size.
    pub yields: bool,
    /// The replica count to set. `None` leaves it alone.
    pub command: Option<u32>,
    /// Replicas that must still become ready elsewhere before it may give any up.
    pub deficit: u32,
    /// Its content, where that differs from the template's.
    pub content: Option<Content>,
    /// What that content refers to.
    pub references: Option<Vec<Reference>>,
    /// The replica count that an Override gives it.
    pub fixed: Option<u32>,
    /// Its content cannot be made, because of this, so nothing is written.
    pub blocked: Option<String>,
    pub wanted: Wanted,
    /// Pods there that are being replaced still refer to it.
    pub lingers: bool,
    pub pin: Pin<'a>,
    /// Its revision has the object otherwise than the host does.
    pub behind: bool,
    /// It runs a pod that is no part of the shares, so that a revision can be judged.
    pub on_trial: bool,
    /// Its copy is left as it is for now, because of this.
    pub held_back: Option<&'static str>,
    pub wants_capacity: bool,
    /// The plan waits to learn what has the name there.
    pub inspects: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// Nothing was decided: its copy, if any, stays as it is.
    Kept,
    Active,
    Standby,
    /// Selected, but its work should go elsewhere if it can.
    Lost(Displacement),
    Out(Rejection),
}

impl<'a> MemberPlan<'a> {
    pub fn new(frame: &PlanContext<'a>, site: &'a MemberObservation<'a>) -> Self {
        let member = site.member;
        let stored = frame.old.and_then(|old| old.cluster(&member.name));
        let old = stored.filter(|entry| *entry.membership == member.uid);
        let fresh = || {
            let new = ClusterRecord::new(member.name.clone(), &member.link.id, &member.uid, frame.input.now);
            match stored.filter(|entry| entry.restored) {
                Some(saved) => ClusterRecord { restored: true, orphan: saved.orphan, kept: saved.kept, ..new },
                None => new,
            }
        };
        Self {
            site,
            host: frame.input.identity.own,
            stored,
            old,
            entry: old.cloned().unwrap_or_else(fresh),
            recorded: old.is_some(),
            role: Role::Kept,
            adopts: false,
            superseded: false,
            may_have_run: false,
            before: 0,
            share: 0,
            yields: false,
            command: None,
            deficit: 0,
            content: None,
            references: None,
            fixed: None,
            blocked: None,
            wanted: Wanted::No,
            lingers: false,
            pin: Pin::Present,
            behind: false,
            on_trial: false,
            held_back: None,
            wants_capacity: false,
            inspects: false,
        }
    }

    pub fn name(&self) -> &'a MemberName {
        &self.site.member.name
    }

    pub fn is_selected(&self) -> bool {
        matches!(self.role, Role::Active | Role::Standby | Role::Lost(_)) && !self.superseded
    }

    pub fn rejection(&self) -> Option<Rejection> {
        if let Role::Out(rejection) = &self.role { Some(rejection.clone()) } else { None }
    }

    pub fn is_suspended(&self) -> bool {
        self.site.member.spec.suspend
    }

    /// Whether it has given up all its work to a drain. Its entry may be no more than a reminder of that.
    pub fn is_vacated(&self) -> bool {
        self.old.is_some_and(|old| {
            old.displaced == Some(Displacement::Drain) && old.replicas == Some(0) && old.leaving.is_none()
        })
    }

    /// Whether the record gives it a place that it has not lost since.
    pub fn is_incumbent(&self) -> bool {
        let stays = |old: &ClusterRecord| old.leaving.as_ref().is_none_or(|it| it.cause == LeaveCause::NotInRevision);
        self.old.is_some_and(stays) && !self.is_vacated()
    }

    /// Its share, or more where it took over from an autoscaled copy.
    pub fn size(&self) -> u32 {
        self.entry.carried.unwrap_or(0).max(self.share)
    }

    /// The template that its copy is made from.
    pub fn template<'p>(&self, placed: Placed<'p>) -> &'p Template
    where
        'a: 'p,
    {
        if let Pin::At(_, pinned) = self.pin { &pinned.template } else { placed.template }
    }

    /// Its content before any Override. An autoscaler's bounds are the present ones, since scaling is not staged.
    pub fn base(&self, placed: Placed) -> Content {
        self.template(placed).content_with_bounds_of(placed.template)
    }

    /// Sets these fields of its content, except those that an Override has set.
    pub fn tailor<const N: usize>(&mut self, placed: Placed, fields: [(&str, Value); N]) {
        let template = &self.base(placed);
        let both = self.content.as_ref().map(|own| (own.manifest(), template.manifest()));
        let is_free = |pointer: &str| {
            both.as_ref().is_none_or(|(own, template)| own.pointer(pointer) == template.pointer(pointer))
        };
        self.content =
            Some(self.content.as_ref().unwrap_or(template).with(fields.into_iter().filter(|(at, _)| is_free(at))));
    }

    pub fn ours(&self) -> Option<&'a Arc<ManagedCopy>> {
        match &self.site.observed {
            ObservedCopy::Managed(copy) if self.site.member.is_ready() => Some(copy),
            _ => None,
        }
    }

    /// Our copy, or the object that is about to become it.
    pub fn live(&self) -> Option<&'a Live> {
        match &self.site.observed {
            ObservedCopy::Absent(ExistingObject::Foreign(foreign)) if !self.is_blocked() => Some(&foreign.live),
            _ => self.ours().map(|copy| &copy.live),
        }
    }

    pub fn replicas(&self) -> Option<Replicas> {
        self.live()?.vitals.replicas
    }

    /// Whether an object that is not ours has the name, and keeps it.
    pub fn is_blocked(&self) -> bool {
        let ObservedCopy::Absent(ExistingObject::Foreign(foreign)) = &self.site.observed else { return false };
        match foreign.claim {
            Ownership::Open(_) => !self.adopts,
            Ownership::Taken(_) | Ownership::OtherHost(_) => true,
            Ownership::MadeForCopies => false,
        }
    }

    /// Whether an object has the name that no user's tool has written, as only muster's release leaves one.
    pub fn was_released(&self) -> bool {
        let ObservedCopy::Absent(ExistingObject::Foreign(foreign)) = &self.site.observed else { return false };
        matches!(&foreign.claim, Ownership::Open(writers) if writers.is_empty() || writers == "released")
    }

    /// The other host whose copy has the name.
    pub fn other_host(&self) -> Option<HostId> {
        let ObservedCopy::Absent(ExistingObject::Foreign(foreign)) = &self.site.observed else { return None };
        if let Ownership::OtherHost(host) = foreign.claim { Some(host) } else { None }
    }

    /// Its entry from a backup, until it has one of its own.
    pub fn backed_up(&self) -> Option<&'a ClusterRecord> {
        self.stored.filter(|entry| entry.restored && self.old.is_none())
    }

    /// Whether it is certain that the member has our copy, or that it has not.
    pub fn is_known(&self) -> bool {
        self.site.member.is_ready()
            && !matches!(self.site.observed, ObservedCopy::Listing { .. } | ObservedCopy::Failing { .. })
    }

    pub fn is_empty(&self) -> bool {
        self.is_known() && self.ours().is_none() && !self.site.busy
    }

    /// Whether more work can start there now.
    pub fn is_open(&self) -> bool {
        let usable =
            !matches!(self.site.observed, ObservedCopy::NotServed | ObservedCopy::Absent(ExistingObject::Suspected));
        self.is_known() && usable && self.blocked.is_none() && !self.is_suspended() && !self.is_blocked()
    }

    /// Whether an answer is expected from it at any moment.
    pub fn is_awaited(&self) -> bool {
        let listing = matches!(self.site.observed, ObservedCopy::Listing { patient: true });
        listing && !matches!(self.site.member.link.reach, Reach::Down { .. })
    }

    /// Whether what has the name must be read before it can be adopted.
    pub fn is_uninspected(&self) -> bool {
        let unchecked =
            matches!(self.site.observed, ObservedCopy::Absent(ExistingObject::Unchecked | ExistingObject::Suspected));
        self.adopts && unchecked && self.site.member.is_ready() && !self.is_suspended()
    }

    pub fn step(&self, state: CopyState, message: impl Into<String>) -> Step {
        let replicas = self.ours().and_then(|copy| copy.live.vitals.replicas);
        // The last size of a member that cannot be asked is what a failover has to replace.
        let last = self.site.last.filter(|_| !self.is_known());
        let status = ClusterStatus {
            name: self.name().clone(),
            state,
            replicas: replicas.map(|counts| counts.desired).or(last.and_then(|last| last.replicas)),
            ready_replicas: replicas.map(|counts| counts.ready).or(last.and_then(|last| last.replicas).map(|_| 0)),
            autoscaled: last.map_or(self.site.autoscaled == Some(true), |last| last.autoscaled),
            message: message.into(),
        };
        Step {
            status,
            action: Action::None,
            needs_propagation: false,
            current: false,
            counted: false,
            serves: false,
            behind: self.behind,
            provisional: false,
            leaving: false,
            wants_capacity: false,
            starved: false,
            privileged: false,
            copy: self.ours().cloned(),
        }
    }

    /// The step for a member whose copy cannot be seen.
    pub fn unknown(&self) -> Option<Step> {
        Some(match (&self.site.member.link.reach, &self.site.observed) {
            (Reach::Down { message, .. }, _) => self.step(CopyState::Unreachable, &**message),
            (Reach::Connecting, _) | (_, ObservedCopy::Listing { .. }) => {
                Step { provisional: true, ..self.step(CopyState::Pending, "waiting to hear from the member") }
            }
            (_, ObservedCopy::Failing { reason, refused }) => {
                let state = if *refused { CopyState::Failed } else { CopyState::Unreachable };
                self.step(state, format!("cannot watch the member's copies: {reason}"))
            }
            _ => return None,
        })
    }
}

impl From<&Live> for ObjectVersion {
    fn from(live: &Live) -> Self {
        Self { uid: live.uid.clone(), resource_version: live.resource_version.clone() }
    }
}
