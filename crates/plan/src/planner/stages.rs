//! The values that the stages return, one for each member.
//!
//! Each wraps the one before it and derefs to it, so a stage reads all that was decided earlier and nothing that is
//! decided later.

use std::{ops::Deref, sync::Arc};

use muster_api::{ClusterRecord, ClusterStatus, CopyStanding, CopyState, Displacement, LeaveCause, MemberName, Taint};
use serde_json::Value;

use super::context::{Placed, PlanContext};
use crate::{
    content::Content,
    copy::{Live, ManagedCopy, Ownership},
    health::Replicas,
    input::{ExistingObject, MemberObservation, ObservedCopy},
    member::{Member, Reach},
    output::{Action, Plan, Rejection, Step, Verdict},
    placement::ResolvedPlacement,
    references::Reference,
    rollout::{Pinned, Revision},
    template::Template,
};

/// Whether a member is selected, and in what role.
pub struct Selection<'a> {
    pub cluster: &'a Member,
    pub copy: &'a ObservedCopy,
    pub observed: &'a MemberObservation<'a>,
    /// Its entry in the stored Propagation.
    pub stored: Option<&'a ClusterRecord>,
    /// That entry, if it was made for this MemberCluster.
    pub old: Option<&'a ClusterRecord>,
    /// The entry that the Propagation should hold for it, if `recorded`. Later stages add to both.
    pub entry: ClusterRecord,
    pub recorded: bool,
    pub role: Role,
    /// An object of that name that is not ours will be taken over.
    pub adopts: bool,
    /// Its copy is the run of an earlier Job template, or is not in its revision.
    pub superseded: bool,
    /// A backup has its Job running, and the copy may since have ended and gone by its TTL.
    pub may_have_run: bool,
    pub wanted: Wanted,
    /// Pods there that are being replaced still refer to the object.
    pub lingers: bool,
    pub pin: Pin<'a>,
}

/// A member's content, from its revision and the Overrides.
pub struct Rendered<'a> {
    pub selection: Selection<'a>,
    /// `None` where it is the template's.
    pub content: Option<Content>,
    /// What that content refers to.
    pub references: Option<Vec<Reference>>,
    /// The replica count that an Override gives it.
    pub fixed: Option<u32>,
    /// Why its content cannot be made. Nothing is then written.
    pub blocked: Option<String>,
    /// The object in its revision differs from the host's.
    pub behind: bool,
}

/// A member's replicas.
pub struct Assignment<'a> {
    pub rendered: Rendered<'a>,
    /// The replicas that it had at the last plan, or that it runs if it is new.
    pub before: u32,
    pub share: u32,
    /// Someone else decides its copy's size, or may do.
    pub yields: bool,
    /// That is more than a guess, so its size counts in other members too.
    pub is_sized_there: bool,
    /// That is an autoscaler which starts it from zero.
    pub wakes: bool,
    /// That is an autoscaler which muster placed.
    pub has_autoscaler: bool,
    /// And replicas are moving, so its minimum holds those that move in.
    pub holds_arrivals: bool,
    /// Under a placed autoscaler: its tier, and the most replicas that it may run.
    pub tier: u32,
    pub cap: u32,
    /// The replica count to set. `None` leaves it alone.
    pub command: Option<u32>,
    /// Replicas that must still become ready elsewhere before it may give any up.
    pub deficit: u32,
    /// It runs a pod that is no part of the shares, so that a revision can be judged.
    pub on_trial: bool,
    /// Why its copy is left as it is for now.
    pub held_back: Option<&'static str>,
    /// It would go to zero replicas now, were it not for DNS.
    pub departs: bool,
    pub wants_capacity: bool,
    /// The plan waits to learn which object has the copy's name there.
    pub inspects: bool,
    pub hook: Option<HookRun>,
}

/// Where a hook stands in one member. Each number stands for the member's revision.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HookRun {
    /// Its entry and any copy are of this revision's run.
    Due(u64),
    /// The Job of another run must go first.
    Replacing(u64),
    /// The member has gone back from the revision of its last run.
    Undone,
}

/// A stage's refusal to go on, with the members as far as it had come.
pub struct Stop<'a>(pub Verdict, pub Vec<Assignment<'a>>);

/// What was decided about the template as a whole.
pub struct Decision<'a> {
    /// The plan, without its steps and its Propagation.
    pub plan: Plan,
    /// The Placement that governs the template, or else the one that last did.
    pub placement: Option<&'a ResolvedPlacement>,
    /// Set if a Placement governs it, and no stage stopped the plan.
    pub placed: Option<Placed<'a>>,
}

/// What a member's revision says of the object.
#[derive(Clone, Copy)]
pub enum Pin<'a> {
    /// There is no rollout, or it leaves this object to the present template.
    Present,
    At(&'a Revision, &'a Pinned),
    /// It does not have it yet. A copy that is there stays as it is.
    Withheld,
    /// It does not have it, and a copy goes.
    Dropped,
}

/// What the objects that refer to a template ask of one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wanted {
    No,
    /// Something there refers to it, but does not bring it along. A copy stays as it is.
    Kept,
    Follows,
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

impl<'a> Selection<'a> {
    /// A member about which nothing is decided yet.
    pub fn new(cx: &PlanContext<'a>, observed: &'a MemberObservation<'a>) -> Self {
        let cluster = observed.member;
        let stored = cx.old.and_then(|old| old.cluster(&cluster.name));
        let old = stored.filter(|entry| entry.uids.membership.is(&cluster.uid));
        let fresh = || {
            let new = ClusterRecord::new(cluster.name.clone(), &cluster.link.id, &cluster.uid, cx.input.now);
            match stored.filter(|entry| entry.restored) {
                Some(saved) => new.with(|it| (it.restored, it.orphan, it.kept) = (true, saved.orphan, saved.kept)),
                None => new,
            }
        };
        Self {
            cluster,
            copy: &observed.observed,
            observed,
            stored,
            old,
            entry: old.cloned().unwrap_or_else(fresh),
            recorded: old.is_some(),
            role: Role::Kept,
            adopts: false,
            superseded: false,
            may_have_run: false,
            wanted: Wanted::No,
            lingers: false,
            pin: Pin::Present,
        }
    }

    pub fn name(&self) -> &'a MemberName {
        &self.cluster.name
    }

    pub fn is_selected(&self) -> bool {
        matches!(self.role, Role::Active | Role::Standby | Role::Lost(_)) && !self.superseded
    }

    pub fn untolerated(&self, placed: Placed) -> Option<&'a Taint> {
        placed.placement.untolerated(self.cluster)
    }

    /// Whether the member, or this one copy in it, is to be left as it is.
    pub fn is_suspended(&self) -> bool {
        self.cluster.spec.suspend || self.is_paused()
    }

    pub fn is_paused(&self) -> bool {
        self.ours().is_some_and(|copy| copy.paused)
    }

    /// Whether it has given up all its work to a drain. Its entry may be no more than a reminder of that.
    pub fn is_vacated(&self) -> bool {
        self.old.is_some_and(|old| {
            old.displaced == Some(Displacement::Drain) && old.replicas == Some(0) && old.leaving.is_none()
        })
    }

    /// Whether the Propagation gives it a place that it has not lost since.
    pub fn is_incumbent(&self) -> bool {
        let stays = |old: &ClusterRecord| {
            old.leaving.as_ref().is_none_or(|it| matches!(it.cause, LeaveCause::NotInRevision | LeaveCause::Recreated))
        };
        self.old.is_some_and(stays) && !self.is_vacated()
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

    pub fn ours(&self) -> Option<&'a Arc<ManagedCopy>> {
        match self.copy {
            ObservedCopy::Managed(copy) if self.cluster.is_ready() => Some(copy),
            _ => None,
        }
    }

    /// Our copy, or the object that is about to become it.
    pub fn live(&self) -> Option<&'a Live> {
        match self.copy {
            ObservedCopy::Absent(ExistingObject::Foreign(foreign)) if !self.is_blocked() => Some(&foreign.live),
            _ => self.ours().map(|copy| &copy.live),
        }
    }

    pub fn replicas(&self) -> Option<Replicas> {
        self.live()?.vitals.replicas
    }

    /// Whose the object is that has the name, if it is not ours.
    fn ownership(&self) -> Option<&'a Ownership> {
        if let ObservedCopy::Absent(ExistingObject::Foreign(foreign)) = self.copy { Some(&foreign.claim) } else { None }
    }

    /// Whether an object that is not ours has the name, and keeps it.
    pub fn is_blocked(&self) -> bool {
        match self.ownership() {
            Some(Ownership::Open(_)) => !self.adopts,
            Some(Ownership::Taken(_) | Ownership::OtherHost(_)) => true,
            Some(Ownership::Reserved) | None => false,
        }
    }

    /// Whether an object has the name that no user's tool has written, as only muster's release leaves one.
    pub fn was_released(&self) -> bool {
        matches!(self.ownership(), Some(Ownership::Open(writers)) if writers.is_empty() || writers == "released")
    }

    /// Whether another host's copy has the name.
    pub fn is_other_hosts(&self) -> bool {
        matches!(self.ownership(), Some(Ownership::OtherHost(_)))
    }

    /// Its entry from a backup, until it has one of its own.
    pub fn backed_up(&self) -> Option<&'a ClusterRecord> {
        self.stored.filter(|entry| entry.restored && self.old.is_none())
    }

    /// Whether it is certain that the member has our copy, or that it has not.
    pub fn is_known(&self) -> bool {
        self.cluster.is_ready() && !matches!(self.copy, ObservedCopy::Listing { .. } | ObservedCopy::Failing { .. })
    }

    /// Whether an autoscaler targets its copy, or did when that could last be seen.
    pub fn is_autoscaled(&self) -> bool {
        match self.observed.autoscaled {
            Some(autoscaled) if self.is_known() => autoscaled,
            None if self.is_known() && self.observed.hides_autoscalers => false,
            _ => self.observed.last.is_some_and(|last| last.autoscaled),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.is_known() && self.ours().is_none() && !self.observed.busy
    }

    /// Whether more work could start there now, if its content can be made.
    pub fn is_usable(&self) -> bool {
        let usable = !matches!(self.copy, ObservedCopy::NotServed | ObservedCopy::Absent(ExistingObject::Suspected));
        self.is_known() && usable && !self.is_suspended() && !self.is_blocked()
    }

    /// Whether an answer is expected from it at any moment.
    pub fn is_awaited(&self) -> bool {
        let listing = matches!(self.copy, ObservedCopy::Listing { patient: true });
        listing && !matches!(self.cluster.link.reach, Reach::Down { .. })
    }

    /// Whether what has the name must be read before it can be adopted.
    pub fn is_uninspected(&self) -> bool {
        let unchecked =
            matches!(self.copy, ObservedCopy::Absent(ExistingObject::Unchecked | ExistingObject::Suspected));
        self.adopts && unchecked && self.cluster.is_ready() && !self.is_suspended()
    }
}

impl Rendered<'_> {
    /// What its copy should hold.
    pub fn content<'p>(&'p self, placed: Placed<'p>) -> &'p Content {
        self.content.as_ref().unwrap_or(&placed.template.content)
    }

    /// Whether more work can start there now.
    pub fn is_open(&self) -> bool {
        self.is_usable() && self.blocked.is_none()
    }

    pub fn step(&self, state: CopyState, message: impl Into<String>) -> Step {
        let replicas = self.ours().and_then(|copy| copy.live.vitals.replicas);
        // The last size of a member that cannot be asked is what a failover has to replace.
        let last = self.observed.last.filter(|_| !self.is_known());
        let standing = CopyStanding {
            state,
            replicas: replicas.map(|counts| counts.desired).or(last.and_then(|last| last.replicas)),
            ready_replicas: replicas.map(|counts| counts.ready).or(last.and_then(|last| last.replicas).map(|_| 0)),
            autoscaled: self.is_autoscaled(),
            message: message.into(),
        };
        Step {
            status: ClusterStatus::new(self.name().clone(), standing),
            action: Action::None,
            needs_propagation: false,
            current: false,
            counted: false,
            serves: false,
            departs: false,
            behind: self.behind,
            provisional: false,
            unlisted: false,
            leaving: false,
            wants_capacity: false,
            starved: false,
            privileged: false,
            copy: self.ours().cloned(),
            turn: None,
            meanwhile: None,
            wait: None,
        }
    }

    /// The step for a member whose copy cannot be seen.
    pub fn unknown(&self) -> Option<Step> {
        Some(match (&self.cluster.link.reach, self.copy) {
            (Reach::Down { message, .. }, _) => self.step(CopyState::Unreachable, &**message),
            (Reach::Connecting, _) | (_, ObservedCopy::Listing { .. }) => {
                Step { provisional: true, ..self.step(CopyState::Pending, "waiting to hear from the member") }
            }
            (_, ObservedCopy::Failing { reason, refused }) => {
                let state = if *refused { CopyState::Failed } else { CopyState::Unreachable };
                Step { unlisted: true, ..self.step(state, format!("cannot watch the member's copies: {reason}")) }
            }
            _ => return None,
        })
    }
}

impl Assignment<'_> {
    pub fn entry_mut(&mut self) -> &mut ClusterRecord {
        &mut self.rendered.selection.entry
    }

    pub fn set_recorded(&mut self, recorded: bool) {
        self.rendered.selection.recorded = recorded;
    }

    /// Its share, or more where it took over from an autoscaled copy.
    pub fn size(&self) -> u32 {
        match self.entry.carried {
            Some(carried) if self.wakes || self.has_autoscaler => carried,
            carried => carried.unwrap_or(0).max(self.share),
        }
    }

    /// Whether its last share was one beyond the total.
    pub fn was_extra(&self) -> bool {
        self.old.is_some_and(|old| old.extra)
    }

    /// The replicas that the division has added to its share.
    pub fn gain(&self) -> u32 {
        self.share.saturating_sub(if self.was_extra() && !self.entry.extra { 0 } else { self.before })
    }

    /// The size that its last share really ran at.
    pub fn real_size(&self) -> u32 {
        let live = self.replicas().map(|live| live.desired).or(self.observed.last.and_then(|last| last.replicas));
        let set = self.entry.carried.unwrap_or(0).max(self.before);
        if self.before == 0 { 0 } else { live.filter(|_| self.is_sized_there).unwrap_or(set) }
    }

    /// How many more replicas it can be sent.
    pub fn room(&self) -> u32 {
        if self.is_open() { self.cap.saturating_sub(self.real_size()) } else { 0 }
    }

    /// Sets these fields of its content, except those that an Override has set.
    pub fn set_fields<const N: usize>(&mut self, placed: Placed, fields: [(&str, Value); N]) {
        let template = &self.base(placed);
        let both = self.content.as_ref().map(|own| (own.manifest(), template.manifest()));
        let is_free = |pointer: &str| {
            both.as_ref().is_none_or(|(own, template)| own.pointer(pointer) == template.pointer(pointer))
        };
        self.rendered.content =
            Some(self.content.as_ref().unwrap_or(template).with(fields.into_iter().filter(|(at, _)| is_free(at))));
    }
}

impl<'a> Stop<'a> {
    pub fn new(verdict: Verdict, members: Vec<Selection<'a>>) -> Self {
        Self(verdict, members.into_iter().map(|it| Rendered::from(it).into()).collect())
    }
}

impl<'a> Decision<'a> {
    pub fn new(verdict: Verdict, placement: Option<&'a ResolvedPlacement>) -> Self {
        Self { plan: Plan::new(verdict), placement, placed: None }
    }

    pub fn releases(&self) -> bool {
        self.placement.is_some_and(|placement| placement.rules.release)
    }
}

impl<'a> From<Selection<'a>> for Rendered<'a> {
    fn from(selection: Selection<'a>) -> Self {
        Self { selection, content: None, references: None, fixed: None, blocked: None, behind: false }
    }
}

impl<'a> From<Rendered<'a>> for Assignment<'a> {
    fn from(rendered: Rendered<'a>) -> Self {
        let (before, share, deficit, command, held_back) = (0, 0, 0, None, None);
        let [yields, is_sized_there, wakes, has_autoscaler, holds_arrivals] = [false; 5];
        let [on_trial, wants_capacity, inspects] = [false; 3];
        Self {
            rendered,
            before,
            share,
            yields,
            is_sized_there,
            wakes,
            has_autoscaler,
            holds_arrivals,
            tier: 0,
            cap: u32::MAX,
            command,
            deficit,
            on_trial,
            held_back,
            departs: false,
            wants_capacity,
            inspects,
            hook: None,
        }
    }
}

impl<'a> Deref for Rendered<'a> {
    type Target = Selection<'a>;

    fn deref(&self) -> &Self::Target {
        &self.selection
    }
}

impl<'a> Deref for Assignment<'a> {
    type Target = Rendered<'a>;

    fn deref(&self) -> &Self::Target {
        &self.rendered
    }
}
