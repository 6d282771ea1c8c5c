//! Copies that are not wanted where they are: kept, removed, or reported as strays. Apart from a Job's own TTL, this is
//! the only place that deletes.

use muster_api::{
    CopyState, Displacement, LeaveCause, Leaving, MemberName, OnDelete, Presence, PropagationSpec, ResourceRef, Stray,
    Time, labels::PAUSED,
};

use super::{
    context::{Placed, PlanContext},
    dependencies::hold_on_users,
    dns,
    stages::{Assignment, Role, Wanted},
};
use crate::{
    copy::ManagedCopy,
    health::Health,
    input::{CrdIdentity, Hold, RemovalDecision},
    output::{Action, Rejection, Step, Verdict},
    placement::ResolvedPlacement,
};

/// What every copy that leaves is subject to.
pub struct Terms<'a> {
    cx: &'a PlanContext<'a>,
    on_delete: Option<OnDelete>,
    /// The Placement is suspended.
    suspended: bool,
    divided: bool,
    /// Some selected member's copy is ready.
    any_ready: bool,
    /// Each selected member whose copy is not ready, and when it was selected.
    unready: Vec<(MemberName, Time)>,
    /// A name in `clusters.names` that no member has. It may be a misspelling of the member that was deselected.
    stranger: Option<&'a MemberName>,
}

impl<'a> Terms<'a> {
    /// `steps` are those of the members that stay.
    pub fn new(
        cx: &'a PlanContext<'a>,
        placement: Option<&'a ResolvedPlacement>,
        spec: &PropagationSpec,
        members: &[Assignment],
        steps: &[Option<Step>],
    ) -> Self {
        let divided = spec.replicas.is_some_and(|replicas| replicas.divided);
        let serves = |it: &Assignment| !divided && it.is_selected() && (it.role != Role::Standby || it.share > 0);
        let is_ready = |it: &Assignment, step: &Step| step.is_ready() && !it.observed.busy;
        let mut staying =
            members.iter().zip(steps).filter_map(|(it, step)| Some((it, step.as_ref().filter(|_| serves(it))?)));
        let unready = staying.clone().filter(|(it, step)| !is_ready(it, step) && (step.counted || it.is_suspended()));
        Self {
            cx,
            on_delete: spec.on_delete,
            suspended: placement.is_some_and(|it| it.rules.suspend),
            divided,
            any_ready: staying.any(|(it, step)| is_ready(it, step) && step.counted),
            unready: unready.map(|(it, _)| (it.name().clone(), it.old.map_or(cx.input.now, |old| old.since))).collect(),
            stranger: placement.and_then(|it| it.strangers(|name| members.iter().any(|it| it.name() == name)).next()),
        }
    }

    /// A member that was selected well before this one was deselected is no replacement, unless nothing else is ready.
    /// A pick may have given way to one that is returning, so it waits for all.
    fn awaited(&self, leaving: &Leaving) -> Option<String> {
        let delay = self.cx.input.removal_delay;
        let is_new = |since: Time| leaving.cause == LeaveCause::Replaced || since.after(delay) >= leaving.since;
        let (name, _) = self.unready.iter().find(|(_, since)| is_new(*since) || !self.any_ready)?;
        Some(format!("waits for the copy in {name} to be ready"))
    }
}

/// The step for a copy about which nothing was decided.
pub fn keep(member: &mut Assignment, verdict: &Verdict) -> Option<Step> {
    if *verdict == Verdict::Waiting {
        let inspects = member.old.is_none_or(|old| old.replicas.is_none()) && member.inspects;
        let action = if inspects { Action::Inspect } else { Action::None };
        let step = member.step(CopyState::Pending, "waiting to hear from every member");
        let step = Step { action, provisional: true, leaving: member.entry.leaving.is_some(), ..step };
        return (member.recorded || inspects || member.wants_capacity).then_some(step);
    }
    member.old?;
    // What made it leave no longer holds. While the plan is frozen that is not known, so the mark stays.
    if !matches!(verdict, Verdict::Frozen(_)) {
        member.entry_mut().leaving = None;
        if member.is_empty() && member.entry.outcome.is_none() && member.entry.replicas.is_none_or(|share| share == 0) {
            member.set_recorded(false);
            return None;
        }
    }
    let mut step = kept(member, "kept as it is");
    step.leaving = member.entry.leaving.is_some();
    if member.entry.leaving.as_deref().is_some_and(Leaving::awaits_approval) {
        step.status.state = CopyState::Held;
    }
    Some(step)
}

fn kept(member: &Assignment, message: &str) -> Step {
    member.unknown().unwrap_or_else(|| match member.ours().map(|copy| copy.live.vitals.health) {
        None if member.entry.outcome.as_ref().is_some_and(|it| it.succeeded) => member.step(CopyState::Completed, ""),
        None => member.step(CopyState::Pending, "there is no copy"),
        Some(Health::Ready) => member.step(CopyState::Ready, message),
        Some(Health::Completed) => member.step(CopyState::Completed, message),
        Some(Health::Progressing | Health::Failed | Health::Unknown) => member.step(CopyState::Applied, message),
    })
}

/// Whether the Propagation answers for this copy. One that was restored from a backup does not.
fn vouches(cx: &PlanContext, member: &Assignment, copy: &ManagedCopy) -> bool {
    let named = member.entry.leaving.as_ref().is_some_and(|leaving| *leaving.copy == *copy.version.uid());
    named || copy.written_under(cx.propagation_uid())
}

pub fn leave(terms: &Terms, member: &mut Assignment, cause: LeaveCause) -> Option<Step> {
    let cx = terms.cx;
    let unselected = is_unselected(cause);
    if member.is_empty() || (member.old.is_none() && member.ours().is_none()) {
        // An entry outlives its copy after a drain, so that the work can return, and after a Job, so it runs once.
        let drained = member.entry.displaced == Some(Displacement::Drain) && !member.cluster.spec.taints.is_empty();
        member.set_recorded(member.recorded && unselected && (drained || member.entry.outcome.is_some()));
        member.entry_mut().leaving = None;
        if drained && member.entry.outcome.is_none() {
            member.entry_mut().replicas = Some(0);
        }
        return None;
    }
    // Such an entry may have no copy behind it, so nothing starts to leave until one is seen.
    let is_reminder = member.is_vacated() || (member.is_incumbent() && member.entry.outcome.is_some());
    if unselected && is_reminder && !member.is_known() {
        return None;
    }
    if unselected && cx.kind_rules.is_data && !member.entry.orphan {
        member.entry_mut().leaving = None;
        return Some(kept(member, "kept for when the member is selected again"));
    }
    // The next revision, or a rollback, may want it again, and would meet a released copy as a conflict.
    let is_released = |copy: &ManagedCopy| matches!(removal_action(terms, member, copy, cause), Action::Release { .. });
    if cause == LeaveCause::NotInRevision && member.ours().is_some_and(|copy| is_released(copy)) {
        member.entry_mut().leaving = None;
        return Some(Step { behind: true, ..kept(member, "kept, although the member's revision does not have it") });
    }
    let mut leaving = match member.entry_mut().leaving.take() {
        Some(old) if old.cause == cause => *old,
        // The delay starts again, but a hold stays, and an approval was for another removal.
        Some(old) => {
            let held = old.awaits_approval();
            let held_as_majority = held && old.held_as_majority;
            Leaving { held, held_as_majority, copy: old.copy, ..Leaving::new(cause, cx.input.now) }
        }
        None => Leaving::new(cause, cx.input.now),
    };
    let on_request = matches!(cause, LeaveCause::Unjoined | LeaveCause::Released);
    // Emptying a member on request takes its strays too.
    if let Some(copy) = member.ours().filter(|copy| on_request && !copy.written_under(cx.propagation_uid())) {
        leaving.copy = copy.version.uid();
    }
    let exempt = cause == LeaveCause::Released
        || (matches!(cause, LeaveCause::TemplateDeleted | LeaveCause::NotInRevision)
            && terms.on_delete == Some(OnDelete::Delete));
    if let Some(data) = member.observed.holds.as_deref().filter(|_| may_return(cause)) {
        data.clone_into(&mut leaving.holds);
    }
    let removal = match member.observed.removal {
        RemovalDecision::Majority if cause != LeaveCause::Deselected => RemovalDecision::Open,
        removal => removal,
    };
    let is_kept = !leaving.holds.is_empty();
    let users = hold_on_users(cx, member).filter(|_| unselected);
    (leaving.held, leaving.held_as_majority) = match removal {
        _ if exempt || is_kept => (false, false),
        RemovalDecision::Over => (true, false),
        RemovalDecision::Majority if !leaving.held || users.is_some() => (true, true),
        _ => (leaving.held || users.is_some(), leaving.held_as_majority),
    };
    leaving.approved |= users == Some(Hold::Approved);
    member.entry_mut().leaving = Some(leaving.clone().into());
    member.set_recorded(true);
    if member.ours().is_some_and(|copy| !vouches(cx, member, copy)) && !member.observed.busy {
        member.set_recorded(false);
        return None;
    }

    if is_kept {
        let message = format!("{cause}; it is kept, because deleting it would destroy {}", leaving.holds);
        let is_outdated = cause == LeaveCause::Recreated;
        return Some(if is_outdated { member.step(CopyState::Failed, message) } else { kept(member, &message) });
    }
    let many = match users {
        Some(_) => "the copies that refer to it are held",
        None if leaving.held_as_majority => "over half of its copies are deselected",
        None => "too many copies are leaving",
    };
    let stays_until = leaving.since.after(cx.input.removal_delay);
    let removing = |detail: &str| member.step(CopyState::Removing, format!("{cause}{detail}"));
    let step = match (member.unknown(), member.ours()) {
        _ if leaving.awaits_approval() => member.step(
            CopyState::Held,
            format!("{cause}; {many}, so it waits for `muster approve --removals {}`", member.name()),
        ),
        (Some(unknown), _) => unknown,
        _ if member.is_paused() => {
            member.step(CopyState::Suspended, format!("{cause}; it goes once it no longer has the annotation {PAUSED}"))
        }
        _ if member.is_suspended() || (terms.suspended && !on_request) => {
            member.step(CopyState::Suspended, format!("{cause}; it goes once nothing is suspended"))
        }
        (_, None) => removing(""),
        (_, Some(copy)) if copy.live.terminating && cause != LeaveCause::Released => {
            removing("; the member is finishing the deletion")
        }
        _ if unselected && !cx.is_past(stays_until) => removing(&format!("; it stays until {stays_until}")),
        _ if users.is_some() => removing("; it waits for the copies that refer to it to leave"),
        (_, Some(copy)) => match replacement(terms, member, copy, &leaving) {
            Some(reason) => removing(&format!("; it {reason}")),
            None if !exempt && !leaving.approved && removal != RemovalDecision::Open => removing(""),
            None if !vouches(cx, member, copy) => removing(""),
            None => {
                let action = removal_action(terms, member, copy, cause);
                let stops = !matches!(action, Action::Release { stop: false, .. })
                    && (unselected || cause == LeaveCause::Unjoined);
                match dns::wait(cx, member).filter(|_| stops) {
                    Some(awaited) => Step { departs: true, ..removing(&format!("; it waits for {awaited}")) },
                    None => Step { action, departs: stops, ..removing("") },
                }
            }
        },
    };
    let (serves, counted) = (accompanies(cx, member, &leaving), cause == LeaveCause::Recreated);
    Some(Step {
        serves: serves || counted,
        departs: step.departs || member.ours().is_some_and(|copy| copy.live.terminating),
        counted,
        leaving: !exempt && !member.ours().is_some_and(|copy| copy.live.terminating),
        ..step
    })
}

/// What a copy that serves still waits for.
fn replacement(terms: &Terms, member: &Assignment, copy: &ManagedCopy, leaving: &Leaving) -> Option<String> {
    let vitals = &copy.live.vitals;
    let serves = vitals.replicas.map_or(vitals.health == Health::Ready, |replicas| replicas.ready > 0);
    if let Some(name) = terms.stranger.filter(|_| member.role == Role::Out(Rejection::NotNamed)) {
        Some(format!("waits for {name}, which clusters.names lists and is not a member"))
    } else if accompanies(terms.cx, member, leaving) {
        Some("waits for the workloads of its Placement to leave".to_owned())
    } else if member.lingers && leaving.cause == LeaveCause::TemplateDeleted {
        Some("waits for what referred to it to finish rolling".to_owned())
    } else if !serves
        || !matches!(member.role, Role::Out(_))
        || leaving.cause == LeaveCause::Released
        || member.superseded
    {
        None
    } else if terms.divided {
        (member.deficit > 0).then(|| format!("waits for {} more replicas to be ready elsewhere", member.deficit))
    } else {
        terms.awaited(leaving)
    }
}

/// Whether workloads that it was placed with are still in the deselected member. They may need it, as they do a Service.
fn accompanies(cx: &PlanContext, member: &Assignment, leaving: &Leaving) -> bool {
    let is_workload = cx.input.template.clone().present().is_none_or(|template| cx.is_workload(template));
    let has_workloads = cx.input.related.picks.iter().any(|(_, picks)| picks.workloads.contains(member.name()));
    leaving.cause == LeaveCause::Deselected && !is_workload && has_workloads
}

fn removal_action(terms: &Terms, member: &Assignment, copy: &ManagedCopy, cause: LeaveCause) -> Action {
    let cx = terms.cx;
    let target = copy.version.clone();
    // Under a rollout, a deleted template leaves each member's revision. So does one that is merely rolled back.
    let was_deleted = cause == LeaveCause::TemplateDeleted
        || (cause == LeaveCause::NotInRevision && matches!(cx.input.template, Presence::Absent));
    let releases = match terms.on_delete {
        _ if cause == LeaveCause::Released => return Action::Release { target, stop: false, unasked: false },
        _ if cx.kind_rules.is_data && !was_deleted => true,
        _ if member.entry.orphan && cause != LeaveCause::TemplateDeleted => true,
        Some(on_delete) => on_delete == OnDelete::Orphan,
        None => cx.kind_rules.kept || copy.adopted,
    };
    let moved = cause == LeaveCause::Replaced || (terms.divided && matches!(member.role, Role::Out(_)));
    let running = copy.live.vitals.replicas.is_some_and(|replicas| replicas.desired > 0);
    if releases {
        let unasked = terms.on_delete.is_none() && !member.entry.orphan && !copy.adopted;
        Action::Release { target, stop: moved && running && copy.adopted, unasked }
    } else if was_deleted {
        Action::Delete(target)
    } else {
        Action::DeleteKeepingData { target, or_release: !may_return(cause) }
    }
}

/// Whether the member may be selected again, and then wants its copy back.
fn is_unselected(cause: LeaveCause) -> bool {
    use LeaveCause::{Deselected, NamespaceDeselected, Replaced, Unreferenced};
    matches!(cause, Deselected | NamespaceDeselected | Replaced | Unreferenced)
}

/// Whether the member may want the copy back, though nobody writes its template again.
fn may_return(cause: LeaveCause) -> bool {
    is_unselected(cause) || matches!(cause, LeaveCause::NotInRevision | LeaveCause::Recreated)
}

/// Whether a deselection takes the copy, now or once what refers to it has gone. A drain, a failover and a smaller
/// `count` replace a member that still fits, so they do not count: a mistyped label cannot cause them.
pub fn is_deselected(cx: &PlanContext, placed: Option<Placed>, member: &Assignment, step: &Step) -> bool {
    // A dependency that is held with what refers to it counts as it did before.
    if let Some(leaving) = member.entry.leaving.as_ref().filter(|it| it.cause != LeaveCause::Unreferenced) {
        return step.leaving && leaving.cause == LeaveCause::Deselected;
    }
    let fits = |placement: &ResolvedPlacement| placement.sets().any(|set| member.cluster.is_in(set));
    let only_follows = member.wanted == Wanted::Follows && placed.is_some_and(|it| it.implied || !fits(it.placement));
    only_follows
        && !cx.kind_rules.is_data
        && !member.entry.kept
        && cx.dependents_in(member.name()).all(|need| need.placement.as_deref().is_some_and(|it| !fits(it)))
}

/// A copy that the Propagation does not answer for, and that this plan does not take back.
pub fn stray(cx: &PlanContext, member: &Assignment, verdict: &Verdict) -> Option<Stray> {
    let copy = member.ours().filter(|copy| !copy.live.terminating)?;
    let decided = !matches!(verdict, Verdict::Frozen(_) | Verdict::Waiting | Verdict::Refused(_));
    let input = cx.input;
    let has_template = matches!(input.template, Presence::Present(template) if template.barred.is_none());
    (decided && !member.recorded && !member.is_selected()).then(|| Stray {
        resource: ResourceRef::new(input.api_version, input.key),
        uid: copy.version.uid(),
        has_template: has_template && input.definition != CrdIdentity::Gone,
    })
}
