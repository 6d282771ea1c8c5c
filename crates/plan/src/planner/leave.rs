//! Copies that are not wanted where they are: kept, removed, or reported as strays. Apart from a Job's own TTL, this is
//! the only place that deletes.

use muster_api::{
    CopyState, Displacement, LeaveCause, Leaving, OnDelete, Presence, PropagationSpec, ResourceRef, Stray, Time,
};

use super::{
    Placed, PlanContext,
    dependencies::{Wanted, hold_on_users},
    seat::{MemberPlan, Role},
};
use crate::{
    copy::ManagedCopy,
    health::Health,
    input::{CrdIdentity, Hold, RemovalDecision},
    output::{Action, Plan, Rejection, Step, Verdict},
    placement::ResolvedPlacement,
};

#[derive(Clone, Copy)]
pub struct Terms {
    pub on_delete: Option<OnDelete>,
    /// The policy is suspended.
    pub suspended: bool,
    pub divided: bool,
}

/// Remembers the policy's `onDelete`. Only a policy that governs the template, and says so, makes deletion more likely.
pub fn note_on_delete(frame: &PlanContext, placement: &ResolvedPlacement, plan: &Plan, spec: &mut PropagationSpec) {
    let given = placement.rules.on_delete.filter(|given| *given != OnDelete::Orphan || !spec.orphan_refused);
    if plan.placement.is_some() {
        let is_successor =
            frame.old.and_then(|old| old.placement.as_ref()).is_some_and(|old| placement.id != old.into());
        let was_orphan = spec.on_delete == Some(OnDelete::Orphan) && (is_successor || spec.on_delete_inherited);
        spec.on_delete_inherited = given.is_none() && was_orphan;
        spec.on_delete = given.or(spec.on_delete.filter(|_| was_orphan));
    } else if plan.verdict == Verdict::Deleted
        && (given == Some(OnDelete::Orphan) || spec.on_delete == Some(OnDelete::Delete))
    {
        // It may have been edited while muster was down, or may have stopped selecting the template long ago.
        spec.on_delete = given;
    }
}

/// The selected members that a serving copy has to wait for.
pub struct Awaited {
    any_ready: bool,
    /// Each that is not ready, and when it was selected.
    unready: Vec<(String, Time)>,
    /// A name in `clusters.names` that no member has. It may be a slip for one that has lost its place.
    stranger: Option<String>,
}

impl Awaited {
    pub fn new(
        frame: &PlanContext,
        seats: &[MemberPlan],
        steps: &[Option<Step>],
        terms: Terms,
        placement: Option<&ResolvedPlacement>,
    ) -> Self {
        let serves = |seat: &MemberPlan| seat.is_selected() && (seat.role != Role::Standby || seat.share > 0);
        let is_ready = |seat: &MemberPlan, step: &Step| step.is_ready() && !seat.site.busy;
        let staying = seats.iter().zip(steps).filter(|(seat, _)| serves(seat) && !terms.divided);
        let staying: Vec<_> = staying.filter_map(|(seat, step)| Some((seat, step.as_ref()?))).collect();
        let since = |seat: &MemberPlan| seat.old.map_or(frame.input.now, |old| old.since);
        let unready =
            staying.iter().filter(|(seat, step)| !is_ready(seat, step) && (step.counted || seat.is_suspended()));
        Self {
            stranger: placement
                .and_then(|it| it.strangers(|name| seats.iter().any(|seat| seat.name() == name)).next())
                .map(|it| it.to_string()),
            any_ready: staying.iter().any(|(seat, step)| is_ready(seat, step) && step.counted),
            unready: unready.map(|(seat, _)| (seat.name().to_string(), since(seat))).collect(),
        }
    }

    /// A member that was selected well before this one was deselected is no replacement, unless nothing else is ready.
    /// A pick may have given way to one that is returning, so it waits for all.
    fn reason(&self, frame: &PlanContext, leaving: &Leaving) -> Option<String> {
        let is_new = |since: Time| {
            leaving.cause == LeaveCause::Replaced || since.after(frame.input.removal_delay) >= leaving.since
        };
        let (member, _) = self.unready.iter().find(|(_, since)| is_new(*since) || !self.any_ready)?;
        Some(format!("waits for the copy in {member} to be ready"))
    }
}

/// The step for a copy about which nothing was decided.
pub fn keep(seat: &mut MemberPlan, verdict: &Verdict) -> Option<Step> {
    if *verdict == Verdict::Waiting {
        let inspects = seat.old.is_none_or(|old| old.replicas.is_none()) && seat.inspects;
        let step = seat.step(CopyState::Pending, "waiting to hear from every member");
        let action = if inspects { Action::Inspect } else { Action::None };
        return (seat.recorded || inspects || seat.wants_capacity).then_some(Step {
            action,
            provisional: true,
            leaving: seat.entry.leaving.is_some(),
            ..step
        });
    }
    seat.old?;
    // What made it leave no longer holds. While the plan is frozen that is not known, so the mark stays.
    if !matches!(verdict, Verdict::Frozen(_)) {
        seat.entry.leaving = None;
        if seat.is_empty() && seat.entry.outcome.is_none() && seat.entry.replicas.is_none_or(|share| share == 0) {
            seat.recorded = false;
            return None;
        }
    }
    let mut step = seat.unknown().unwrap_or_else(|| kept(seat, "kept as it is"));
    step.leaving = seat.entry.leaving.is_some();
    if seat.entry.leaving.as_deref().is_some_and(Leaving::awaits_approval) {
        step.status.state = CopyState::Held;
    }
    Some(step)
}

fn kept(seat: &MemberPlan, message: &str) -> Step {
    match seat.ours().map(|copy| copy.live.vitals.health) {
        None => seat.step(CopyState::Pending, "there is no copy"),
        Some(Health::Ready) => seat.step(CopyState::Ready, message),
        Some(Health::Completed) => seat.step(CopyState::Completed, message),
        Some(Health::Progressing | Health::Failed) => seat.step(CopyState::Applied, message),
    }
}

/// Whether the record answers for this copy. One that was restored from a backup does not.
fn vouches(frame: &PlanContext, seat: &MemberPlan, copy: &ManagedCopy) -> bool {
    let named = seat.entry.leaving.as_ref().is_some_and(|leaving| *leaving.copy == *copy.live.uid);
    named || copy.written_under(frame.record_uid())
}

pub fn leave(
    frame: &PlanContext,
    seat: &mut MemberPlan,
    cause: LeaveCause,
    terms: Terms,
    awaited: &Awaited,
) -> Option<Step> {
    let unselected = is_unselected(cause);
    if seat.is_empty() || (seat.old.is_none() && seat.ours().is_none()) {
        // These two must be remembered without a copy: to go back after a drain, and never to run a Job twice.
        let drained = seat.entry.displaced == Some(Displacement::Drain) && !seat.site.member.spec.taints.is_empty();
        seat.recorded &= unselected && (drained || seat.entry.outcome.is_some());
        seat.entry.leaving = None;
        if drained && seat.entry.outcome.is_none() {
            seat.entry.replicas = Some(0);
        }
        return None;
    }
    // Such an entry may have no copy behind it, so nothing starts to leave until one is seen.
    let is_reminder = seat.is_vacated() || (seat.is_incumbent() && seat.entry.outcome.is_some());
    if unselected && is_reminder && !seat.is_known() {
        return None;
    }
    if unselected && frame.kind_rules.is_data && !seat.entry.orphan {
        seat.entry.leaving = None;
        return Some(seat.unknown().unwrap_or_else(|| kept(seat, "kept for when the member is selected again")));
    }
    // The next revision, or a rollback, may want it again, and would meet a released copy as a conflict.
    let is_released =
        |copy: &ManagedCopy| matches!(removal_action(frame, seat, copy, cause, terms), Action::Release { .. });
    if cause == LeaveCause::NotInRevision && seat.ours().is_some_and(|copy| is_released(copy)) {
        seat.entry.leaving = None;
        return Some(Step { behind: true, ..kept(seat, "kept, although the member's revision does not have it") });
    }
    let mut leaving = match seat.entry.leaving.take() {
        Some(old) if old.cause == cause => *old,
        // The delay starts again, but a hold stays, and an approval was for another removal.
        Some(old) => {
            let held = old.awaits_approval();
            let held_as_majority = held && old.held_as_majority;
            Leaving { held, held_as_majority, copy: old.copy, ..Leaving::new(cause, frame.input.now) }
        }
        None => Leaving::new(cause, frame.input.now),
    };
    // Emptying a member on request takes its strays too.
    if let Some(copy) = seat.ours().filter(|copy| !copy.written_under(frame.record_uid()))
        && matches!(cause, LeaveCause::Unjoined | LeaveCause::Released)
    {
        leaving.copy = copy.live.uid.to_string();
    }
    let exempt = cause == LeaveCause::Released
        || (matches!(cause, LeaveCause::TemplateDeleted | LeaveCause::NotInRevision)
            && terms.on_delete == Some(OnDelete::Delete));
    if let Some(data) = seat.site.holds.as_deref().filter(|_| may_return(cause)) {
        data.clone_into(&mut leaving.holds);
    }
    let removal = match seat.site.removal {
        RemovalDecision::Majority if cause != LeaveCause::Deselected => RemovalDecision::Open,
        removal => removal,
    };
    let is_kept = !leaving.holds.is_empty();
    let users = hold_on_users(frame, seat).filter(|_| unselected);
    (leaving.held, leaving.held_as_majority) = match removal {
        _ if exempt || is_kept => (false, false),
        RemovalDecision::Over => (true, false),
        RemovalDecision::Majority if !leaving.held || users.is_some() => (true, true),
        _ => (leaving.held || users.is_some(), leaving.held_as_majority),
    };
    leaving.approved |= users == Some(Hold::Approved);
    (seat.entry.leaving, seat.recorded) = (Some(leaving.clone().into()), true);
    if seat.ours().is_some_and(|copy| !vouches(frame, seat, copy)) && !seat.site.busy {
        seat.recorded = false;
        return None;
    }

    if is_kept {
        let message = format!("{cause}; it is kept, because deleting it would destroy {}", leaving.holds);
        return Some(seat.unknown().unwrap_or_else(|| kept(seat, &message)));
    }
    let many = match users {
        Some(_) => "the copies that refer to it are held",
        None if leaving.held_as_majority => "over half of its copies are deselected",
        None => "too many copies are leaving",
    };
    let removing = |detail: &str| seat.step(CopyState::Removing, format!("{cause}{detail}"));
    let step = match (seat.unknown(), seat.ours()) {
        _ if leaving.awaits_approval() => seat.step(
            CopyState::Held,
            format!("{cause}; {many}, so it waits for `muster approve --removals {}`", seat.name()),
        ),
        (Some(unknown), _) => unknown,
        _ if seat.is_suspended()
            || (terms.suspended && cause != LeaveCause::Released && cause != LeaveCause::Unjoined) =>
        {
            seat.step(CopyState::Suspended, format!("{cause}; it goes once nothing is suspended"))
        }
        (_, None) => removing(""),
        (_, Some(copy)) if copy.live.terminating && cause != LeaveCause::Released => {
            removing("; the member is finishing the deletion")
        }
        _ if unselected && !frame.is_past(leaving.since.after(frame.input.removal_delay)) => {
            removing(&format!("; it stays until {}", leaving.since.after(frame.input.removal_delay)))
        }
        _ if users.is_some() => removing("; it waits for the copies that refer to it to leave"),
        (_, Some(copy)) => match replacement(frame, seat, copy, &leaving, terms, awaited) {
            Some(reason) => removing(&format!("; it {reason}")),
            None if !exempt && !leaving.approved && removal != RemovalDecision::Open => removing(""),
            None if !vouches(frame, seat, copy) => removing(""),
            None => Step { action: removal_action(frame, seat, copy, cause, terms), ..removing("") },
        },
    };
    let serves = accompanies(frame, seat, &leaving);
    Some(Step { serves, leaving: !exempt && !seat.ours().is_some_and(|copy| copy.live.terminating), ..step })
}

/// What a copy that serves still waits for.
fn replacement(
    frame: &PlanContext,
    seat: &MemberPlan,
    copy: &ManagedCopy,
    leaving: &Leaving,
    terms: Terms,
    awaited: &Awaited,
) -> Option<String> {
    let vitals = &copy.live.vitals;
    let serves = vitals.replicas.map_or(vitals.health == Health::Ready, |replicas| replicas.ready > 0);
    if let Some(name) = awaited.stranger.as_ref().filter(|_| seat.role == Role::Out(Rejection::NotNamed)) {
        Some(format!("waits for {name}, which clusters.names lists and is not a member"))
    } else if accompanies(frame, seat, leaving) {
        Some("waits for the workloads of its Placement to leave".to_owned())
    } else if seat.lingers && leaving.cause == LeaveCause::TemplateDeleted {
        Some("waits for what referred to it to finish rolling".to_owned())
    } else if !serves || !matches!(seat.role, Role::Out(_)) || leaving.cause == LeaveCause::Released || seat.superseded
    {
        None
    } else if terms.divided {
        (seat.deficit > 0).then(|| format!("waits for {} more replicas to be ready elsewhere", seat.deficit))
    } else {
        awaited.reason(frame, leaving)
    }
}

/// Whether workloads that it was placed with are still in the deselected member. They may need it, as they do a Service.
fn accompanies(frame: &PlanContext, seat: &MemberPlan, leaving: &Leaving) -> bool {
    let is_workload = frame.input.template.clone().present().is_none_or(|template| frame.is_workload(template));
    let has_workloads = frame.input.related.picks.iter().any(|(_, picks)| picks.workloads.contains(seat.name()));
    leaving.cause == LeaveCause::Deselected && !is_workload && has_workloads
}

fn removal_action(
    frame: &PlanContext,
    seat: &MemberPlan,
    copy: &ManagedCopy,
    cause: LeaveCause,
    terms: Terms,
) -> Action {
    let target = (&copy.live).into();
    // Under a rollout, a deleted template leaves each member's revision. So does one that is merely rolled back.
    let was_deleted = cause == LeaveCause::TemplateDeleted
        || (cause == LeaveCause::NotInRevision && matches!(frame.input.template, Presence::Absent));
    let releases = match terms.on_delete {
        _ if cause == LeaveCause::Released => return Action::Release { target, stop: false },
        _ if frame.kind_rules.is_data && !was_deleted => true,
        _ if seat.entry.orphan && cause != LeaveCause::TemplateDeleted => true,
        Some(on_delete) => on_delete == OnDelete::Orphan,
        None => frame.kind_rules.kept || copy.adopted,
    };
    let moved = cause == LeaveCause::Replaced || (terms.divided && matches!(seat.role, Role::Out(_)));
    let running = copy.live.vitals.replicas.is_some_and(|replicas| replicas.desired > 0);
    if releases {
        Action::Release { target, stop: moved && running && copy.adopted }
    } else if was_deleted {
        Action::Delete(target)
    } else {
        Action::DeleteKeepingData { target, or_release: !may_return(cause) }
    }
}

/// Whether the member may be selected again, and then wants its copy back.
fn is_unselected(cause: LeaveCause) -> bool {
    matches!(cause, LeaveCause::Deselected | LeaveCause::Replaced | LeaveCause::Unreferenced)
}

/// Whether the member may want the copy back, though nobody writes its template again.
fn may_return(cause: LeaveCause) -> bool {
    is_unselected(cause) || cause == LeaveCause::NotInRevision
}

/// Whether a deselection takes the copy, now or once what refers to it has gone. A drain, a failover and a smaller
/// `count` replace a member that still fits, so they are no slip of a label.
pub fn is_deselected(frame: &PlanContext, placed: Option<Placed>, seat: &MemberPlan, step: &Step) -> bool {
    // A dependency that is held with what refers to it counts as it did before.
    if let Some(leaving) = seat.entry.leaving.as_ref().filter(|it| it.cause != LeaveCause::Unreferenced) {
        return step.leaving && leaving.cause == LeaveCause::Deselected;
    }
    let member = seat.site.member;
    let fits = |placement: &ResolvedPlacement| {
        let choice = &placement.rules.clusters;
        choice.standby.iter().chain([&choice.among]).any(|set| set.names(&member.name) && set.selects(&member.labels))
    };
    let mut dependents = frame.input.related.dependents.iter().filter(|need| need.member == member.name);
    let only_follows = seat.wanted == Wanted::Follows && placed.is_some_and(|it| it.implied || !fits(it.placement));
    only_follows
        && !frame.kind_rules.is_data
        && !seat.entry.kept
        && dependents.all(|need| need.placement.as_deref().is_some_and(|placement| !fits(placement)))
}

/// A copy that the record does not answer for, and that this plan does not take back.
pub fn stray(frame: &PlanContext, seat: &MemberPlan, verdict: &Verdict) -> Option<Stray> {
    let copy = seat.ours().filter(|copy| !copy.live.terminating)?;
    let decided = !matches!(verdict, Verdict::Frozen(_) | Verdict::Waiting | Verdict::Refused(_));
    let input = frame.input;
    let has_template = matches!(input.template, Presence::Present(template) if template.barred.is_none());
    (decided && !seat.recorded && !seat.is_selected()).then(|| Stray {
        resource: ResourceRef::new(input.api_version, input.key),
        uid: copy.live.uid.to_string(),
        has_template: has_template && input.definition != CrdIdentity::Gone,
    })
}
