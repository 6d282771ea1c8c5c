//! Which steps can be made to wait for other objects. Scaling, failover and the repair of drift cannot.

use muster_api::{CopyState, DriftPolicy, labels::APPLIED};

use super::{
    context::{Placed, PlanContext},
    drift,
    stages::{Assignment, HookRun},
};
use crate::{
    content::{Desired, Running, Stamp},
    input::ObservedCopy,
    json::{child, cut, put},
    kinds::{Sizing, WHEN_SCALED},
    order::turn::{Turn, TurnKind},
    output::{Action, Step},
};

pub fn turn(cx: &PlanContext, placed: Option<Placed>, member: &Assignment, step: &Step) -> Option<Turn> {
    if let Some(leaving) = &member.entry.leaving {
        let deletes = matches!(step.action, Action::Delete(_) | Action::DeleteKeepingData { .. });
        return TurnKind::of_removal(leaving.cause).filter(|_| deletes).map(|kind| Turn { kind, change: 0 });
    }
    let placed = placed.filter(|it| member.is_selected() && !is_needed_by_others(cx, *it, member))?;
    let content = member.content(placed);
    let creates = matches!(step.action, Action::Create(_) | Action::Adopt { .. });
    let is_unserved = matches!(member.copy, ObservedCopy::NotServed)
        && step.status.state == CopyState::Failed
        && member.blocked.is_none();
    let written = stamp(member).map(|stamp| stamp.content);
    let kind = match (member.hook, &step.action) {
        (Some(HookRun::Due(run) | HookRun::Replacing(run)), action) => {
            let starts = creates || (member.hook == Some(HookRun::Replacing(run)) && action.removes());
            return starts.then_some(Turn { kind: TurnKind::Create, change: run ^ content.digest });
        }
        (_, Action::Create(_)) if had_copy(member) => TurnKind::Restore,
        _ if creates || is_unserved => TurnKind::Create,
        (_, Action::Update { .. }) if !is_resize(cx, placed, member, written?) => TurnKind::Update,
        _ if member.ours()?.live.terminating && content.has_digest(written?) => TurnKind::Restore,
        _ => return None,
    };
    Some(Turn { kind, change: content.digest })
}

/// What is done while a step waits for its turn: the copy is scaled, and kept as it was.
pub fn meanwhile(cx: &PlanContext, placed: Placed, member: &Assignment, step: &Step) -> Option<Action> {
    let (new, kind) = (step.action.desired()?, step.turn?.kind);
    let old = || match &member.observed.running {
        Running::Known(old) if member.hook.is_none() => Some(old),
        _ => None,
    };
    let Some(copy) = member.ours() else {
        let old = old().filter(|_| matches!(step.action, Action::Create(_)))?;
        let stamp = Stamp { content: old.stamp.content, ..new.stamp };
        return Some(Action::Create(Desired { replicas: new.replicas.or(old.replicas), stamp, ..(**old).clone() }));
    };
    let (target, live) = (copy.version.clone(), member.replicas().map(|live| live.desired));
    // The old content may say that the claims of the replicas that stop are to be deleted.
    let is_safe = |count: &u32| cx.kind_rules.sizing != Sizing::Ordinals || Some(*count) > live;
    match new.replicas.filter(|count| Some(*count) != live && is_safe(count)) {
        _ if kind != TurnKind::Update => None,
        Some(replicas) => Some(Action::Scale { target, replicas }),
        None if matches!(member.observed.running, Running::Unread) => Some(Action::Recall),
        None => {
            let old = old().filter(|_| placed.placement.rules.drift != DriftPolicy::Report)?;
            let old =
                Desired { replicas: live.filter(|_| copy.owns_replicas), stamp: stamp(member)?, ..(**old).clone() };
            // Scaling takes the stamp's ownership.
            let unstamped = Desired {
                content: old.content.edited(|it| drop(cut(it, &child("/metadata/annotations", APPLIED)))),
                ..old.clone()
            };
            let has_drifted =
                copy.stamp.is_none() || !drift::fields(cx, &unstamped, copy, live, &[], &mut Vec::new()).is_empty();
            let content = drift::leaving(cx, drift::sparing(cx, &old.content, copy), &copy.live);
            let (desired, exact) = (Desired { content, ..old }, copy.owns_replicas);
            has_drifted.then(|| Action::Update {
                desired,
                target,
                exact,
                repair: true,
                reset: Box::new([]),
                may_recreate: false,
            })
        }
    }
}

/// Someone may have taken it off the copy since its change began to wait.
fn stamp(member: &Assignment) -> Option<Stamp> {
    member.ours()?.stamp.or(if let Running::Known(old) = &member.observed.running { Some(old.stamp) } else { None })
}

/// Whether an object of another Placement refers to it there. That one may be the very prerequisite.
fn is_needed_by_others(cx: &PlanContext, placed: Placed, member: &Assignment) -> bool {
    let own = &placed.placement.id;
    let mut users = cx.dependents_in(member.name()).filter_map(|it| it.placement.as_deref());
    users.any(|other| other.id != *own && other.prerequisites().all(|it| it != *own))
}

fn had_copy(member: &Assignment) -> bool {
    let state = member.observed.last.map(|last| last.state);
    member.old.is_some_and(|old| old.leaving.is_none())
        && matches!(state, Some(CopyState::Ready | CopyState::Applied | CopyState::Drifted))
}

/// Whether the copy was `written` from the same content, but for the fields that follow the shares.
fn is_resize(cx: &PlanContext, placed: Placed, member: &Assignment, written: u64) -> bool {
    let content = member.content(placed);
    let (pointer, set) = match (cx.kind_rules.sizing, cx.kind_rules.suspend_at) {
        _ if content.has_digest(written) => return true,
        (sizing, _) if sizing == Sizing::Budget || placed.template.scales.is_some() => return true,
        (Sizing::Ordinals, _) => (WHEN_SCALED, "Retain".into()),
        (_, Some(suspend)) => (suspend, true.into()),
        _ => return false,
    };
    let given = member.base(placed).manifest().pointer(pointer).cloned();
    let unset = content.edited(|manifest| match &given {
        Some(value) => put(manifest, pointer, value.clone()),
        None => drop(cut(manifest, pointer)),
    });
    unset.has_digest(written) || content.with([(pointer, set)]).has_digest(written)
}
