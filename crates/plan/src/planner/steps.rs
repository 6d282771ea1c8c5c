//! The last stage: one step for each member that has or should have a copy.

use muster_api::{ClusterRecord, DependencyRecord, Leave, LeaveCause, MemberName, PropagationSpec, Stray};

use super::{
    context::PlanContext,
    converge, dependencies, first_status, hosts, leave, restore, select,
    stages::{Assignment, Decision, Pin, Role, Wanted},
    turns,
};
use crate::{
    input::IntactFields,
    output::{Plan, Rejection, Step, Verdict},
};

/// The first four fields are those of [`Plan`]. The Propagation must hold the others before the steps are taken.
pub struct Steps {
    pub steps: Vec<Step>,
    pub strays: Vec<(MemberName, Stray)>,
    pub deselected: Vec<MemberName>,
    pub intact: Vec<IntactFields>,
    /// Entries from a backup that no member has taken over yet.
    pub waiting: Vec<ClusterRecord>,
    pub dependencies: Vec<DependencyRecord>,
}

pub fn steps(cx: &PlanContext, decision: &Decision, spec: &PropagationSpec, members: &mut [Assignment]) -> Steps {
    let Decision { plan: Plan { ref verdict, .. }, placed, placement } = *decision;
    // The copies that stay come first, since a copy leaves only once they are ready.
    let mut intact = Vec::new();
    let stay = |member: &mut Assignment| match placed {
        _ if cause(member, decision).is_some() => None,
        Some(placed) if member.is_selected() => {
            Some(first_status::hold(cx, member, converge::step(cx, placed, spec, member, &mut intact)))
        }
        _ => leave::keep(member, verdict),
    };
    let mut by_member: Vec<_> = members.iter_mut().map(stay).collect();
    if let Some(placed) = placed {
        select::direct_traffic(placed, members, &mut by_member);
    }
    let terms = leave::Terms::new(cx, placement, spec, members, &by_member);
    for (member, step) in members.iter_mut().zip(&mut by_member) {
        if let Some(cause) = cause(member, decision) {
            *step = leave::leave(&terms, member, cause);
        }
    }

    hosts::leave_unrecorded(cx, members);
    let mut waiting = restore::waiting_entries(cx, members, spec, verdict);
    waiting.retain(|_| !decision.releases());
    let dependencies = dependencies::listed(cx, placed, members, &by_member);
    // A dependency goes ahead of the copy that refers to it, and is placed only once the Propagation lists it.
    let needs_more = cx.old.is_none_or(|old| old.dependencies != dependencies);
    // A step can take away the only sign that replicas are moving.
    let is_moving = |spec: &PropagationSpec| spec.replicas.is_some_and(|it| it.moving);
    let needs_more = needs_more || (is_moving(spec) && !cx.old.is_some_and(is_moving));
    let (mut strays, mut deselected) = (Vec::new(), Vec::new());
    let complete = |(step, member): (Option<Step>, &Assignment)| {
        strays.extend(leave::stray(cx, member, verdict).map(|stray| (member.name().clone(), stray)));
        let mut step = step?;
        step.needs_propagation = needs_more || member.stored != Some(&member.entry);
        step.wants_capacity = member.wants_capacity;
        step.turn = turns::turn(cx, placed, member, &step);
        step.meanwhile = placed.and_then(|placed| turns::meanwhile(cx, placed, member, &step)).map(Box::new);
        step.privileged = is_privileged(member, &step, spec.privileged);
        deselected.extend(leave::is_deselected(cx, placed, member, &step).then(|| member.name().clone()));
        Some(step)
    };
    // This reuses the list's memory, which has a place for every member, and a plan may be kept for long.
    let mut steps: Vec<_> = by_member.into_iter().zip(&*members).filter_map(complete).collect();
    steps.shrink_to_fit();
    Steps { steps, strays, deselected, intact, waiting, dependencies }
}

/// `vouched` is the Propagation's `spec.privileged`.
fn is_privileged(member: &Assignment, step: &Step, vouched: bool) -> bool {
    match member.pin {
        // An earlier revision may hold what a tenant wrote.
        Pin::At(_, pinned) if step.action.desired().is_some() => pinned.privileged || (vouched && !member.behind),
        // Only an operator can prune or empty a member, and a tenant that has lost its rights must not hold that up.
        _ if step.action.removes() => {
            let pruned = member.entry.leaving.as_ref().is_some_and(|leaving| leaving.cause == LeaveCause::Pruned);
            vouched || pruned || member.cluster.spec.leave.is_some()
        }
        _ => vouched,
    }
}

/// Why the member's copy should go, if it should. No cause ever comes from something unknown.
fn cause(member: &Assignment, decision: &Decision) -> Option<LeaveCause> {
    let verdict = &decision.plan.verdict;
    let pruned = member.old.and_then(|old| old.leaving.as_ref()).is_some_and(|old| old.cause == LeaveCause::Pruned);
    let is_recreated = member.entry.leaving.as_ref().is_some_and(|it| it.cause == LeaveCause::Recreated);
    let undecided = matches!(verdict, Verdict::Frozen(_) | Verdict::Waiting);
    match (member.cluster.spec.leave, &member.role) {
        (Some(Leave::Release), _) => Some(LeaveCause::Released),
        _ if decision.releases() && member.old.is_some() => Some(LeaveCause::Released),
        // Even a removal that was asked for needs to know its replacement, and its onDelete.
        _ if undecided => None,
        (Some(Leave::Remove), _) => Some(LeaveCause::Unjoined),
        _ if member.superseded && matches!(member.pin, Pin::Dropped) => Some(LeaveCause::NotInRevision),
        _ if member.superseded && is_recreated => Some(LeaveCause::Recreated),
        _ if member.superseded => Some(LeaveCause::TemplateDeleted),
        _ if member.old.is_none() || member.is_selected() => None,
        _ if pruned => Some(LeaveCause::Pruned),
        _ if *verdict == Verdict::Deleted => Some(LeaveCause::TemplateDeleted),
        _ if *verdict == Verdict::Withdrawn => Some(LeaveCause::NamespaceDeselected),
        _ if member.wanted != Wanted::No && member.role == Role::Kept => None,
        _ if *verdict == Verdict::Unneeded => Some(LeaveCause::Unreferenced),
        (_, Role::Out(Rejection::NotNeeded)) => Some(LeaveCause::Unreferenced),
        (_, Role::Out(Rejection::NotPicked)) => Some(LeaveCause::Replaced),
        (_, Role::Out(_)) => Some(LeaveCause::Deselected),
        _ => None,
    }
}
