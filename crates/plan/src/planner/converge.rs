//! The step that brings a selected member's copy to what it should be.

use muster_api::{CopyState, Displacement, DriftPolicy, Outcome, PropagationSpec, labels::PAUSED};

use super::{
    context::{Placed, PlanContext},
    dns, drift, hooks, limits, recreate, staged,
    stages::{Assignment, Role},
};
use crate::{
    content::{Desired, Stamp},
    copy::{ManagedCopy, Ownership},
    health::Health,
    input::{ExistingObject, IntactFields, ObservedCopy},
    output::{Action, Step},
};

pub fn step(
    cx: &PlanContext,
    placed: Placed,
    spec: &PropagationSpec,
    member: &Assignment,
    intact: &mut Vec<IntactFields>,
) -> Step {
    let mut step =
        match (&member.entry.outcome, member.unknown().or_else(|| staged::withheld(placed, member)), member.ours()) {
            // A copy that has not been listed yet may tell more about a failure than the Propagation does.
            (Some(outcome), unknown, None) => {
                Step { provisional: unknown.is_some_and(|unknown| unknown.provisional), ..finished(member, outcome) }
            }
            (_, Some(unknown), _) => unknown,
            _ if member.blocked.is_some() => member.step(CopyState::Failed, member.blocked.clone().unwrap_or_default()),
            (_, None, Some(copy)) => update(cx, placed, spec, member, copy, intact),
            (None, None, None) => create(cx, placed, member),
        };
    if let Some(run) = member.hook {
        step = hooks::step(cx, placed, member, run, step);
    } else if let Some((outcome, ttl)) = member.entry.outcome.as_ref().zip(placed.template.ttl)
        && let Some(copy) = member.ours()
        && cx.is_past(outcome.at.after(ttl))
    {
        step = finished(member, outcome);
        step.action = if copy.live.terminating { Action::None } else { Action::Delete(copy.version.clone()) };
    }
    let moved_away = placed.template.count.is_some() && member.share == 0;
    let idle = moved_away && (member.role != Role::Active || !member.is_known());
    // A pause hides no trouble.
    let trouble = member.ours().map(|copy| &copy.live.vitals).filter(|it| member.is_paused() && !it.health.is_ready());
    step.counted = !idle
        && (!member.is_suspended() || trouble.is_some())
        && (member.role != Role::Standby || member.share > 0 || member.is_known());
    step.departs = member.departs;
    if let Some(awaited) = dns::wait(cx, member).filter(|_| member.departs && step.current) {
        step.status.message = format!("keeps its replicas, and waits for {awaited}");
    }
    step.starved = member.wants_capacity && limits::is_starved(cx, member);
    if member.role == Role::Lost(Displacement::Failover) && moved_away {
        step.status.message = format!("failed over: {}", step.status.message);
    }
    if member.is_suspended() || placed.placement.rules.suspend {
        let why = match member.cluster.spec.suspend {
            true => "the member is suspended".to_owned(),
            false if let Some(it) = trouble => {
                format!("the copy has the annotation {PAUSED}, and is not ready: {}", it.message)
            }
            false if member.is_paused() => format!("the copy has the annotation {PAUSED}"),
            false => format!("{} is suspended", placed.placement.id),
        };
        step.action = Action::None;
        (step.status.state, step.status.message) = (CopyState::Suspended, why);
    }
    step
}

fn finished(member: &Assignment, outcome: &Outcome) -> Step {
    let (state, message) =
        if outcome.succeeded { (CopyState::Completed, "") } else { (CopyState::Failed, "the Job failed") };
    Step { current: true, ..member.step(state, message) }
}

fn desired(cx: &PlanContext, placed: Placed, member: &Assignment, adopted: bool) -> Desired {
    let content = member.content(placed).clone();
    let replicas = member.command.or_else(|| member.ours()?.stamp?.replicas);
    let stamp = Stamp { content: content.digest, replicas };
    let (host, api_version) = (cx.input.identity.own, member.observed.api_version.clone());
    Desired { stamp, content, replicas: member.command, adopted, host, template: None, api_version }
}

/// The same, for a copy that is to be written.
fn to_write(cx: &PlanContext, placed: Placed, member: &Assignment, desired: Desired) -> Desired {
    Desired { template: recreate::template_uid(cx, placed, member).map(Into::into), ..desired }
}

fn create(cx: &PlanContext, placed: Placed, member: &Assignment) -> Step {
    let act = |state, message: &str, action| Step { action, ..member.step(state, message) };
    let ObservedCopy::Absent(existing) = member.copy else {
        let message = format!("the member does not serve {} {}", cx.input.api_version, cx.input.key.kind.kind);
        return member.step(CopyState::Failed, message);
    };
    match existing {
        ExistingObject::Suspected => Step { provisional: true, ..act(CopyState::Pending, "", Action::Inspect) },
        ExistingObject::Unchecked if member.adopts => act(CopyState::Pending, "", Action::Inspect),
        ExistingObject::Unchecked | ExistingObject::Nobody => act(
            CopyState::Pending,
            "",
            Action::Create(to_write(cx, placed, member, desired(cx, placed, member, false))),
        ),
        ExistingObject::Foreign(foreign) if foreign.live.terminating && !member.is_other_hosts() => {
            act(CopyState::Pending, "an object of this name is being deleted", Action::Inspect)
        }
        ExistingObject::Foreign(foreign) => {
            let why = match &foreign.claim {
                _ if !member.is_blocked() => {
                    let mut desired = desired(cx, placed, member, foreign.claim != Ownership::Reserved);
                    desired.content = drift::leaving(cx, desired.content, &foreign.live);
                    let desired = to_write(cx, placed, member, desired);
                    return act(CopyState::Pending, "", Action::Adopt { desired, target: foreign.version.clone() });
                }
                Ownership::Open(writers) if writers == "released" => {
                    "muster released it; conflict: Adopt takes it back".into()
                }
                Ownership::Open(writers) if !writers.is_empty() => {
                    format!("written by {writers}; conflict: Adopt takes it over")
                }
                // The watch shows it, so there is no need to look again.
                Ownership::OtherHost(host) => return member.step(CopyState::Conflict, host.conflict()),
                Ownership::Taken(reason) => reason.clone(),
                Ownership::Open(_) | Ownership::Reserved => "conflict: Adopt takes it over".to_owned(),
            };
            act(CopyState::Conflict, &format!("the member has its own object of this name ({why})"), Action::Inspect)
        }
    }
}

fn update(
    cx: &PlanContext,
    placed: Placed,
    spec: &PropagationSpec,
    member: &Assignment,
    copy: &ManagedCopy,
    intact: &mut Vec<IntactFields>,
) -> Step {
    if copy.live.terminating {
        return member.step(CopyState::Pending, "the copy is being deleted, and will be created again");
    }
    let mut desired = desired(cx, placed, member, copy.adopted);
    let is_anothers = !copy.written_under(cx.propagation_uid());
    let is_stamped = |it: Stamp| it.replicas == desired.stamp.replicas && desired.content.has_digest(it.content);
    let outdated = !copy.stamp.is_some_and(is_stamped) || is_anothers;
    if let Some(reason) = member.held_back.filter(|_| outdated) {
        return member.step(CopyState::Pending, reason);
    }
    let live = member.replicas().map(|live| live.desired);
    let reset = drift::changed_defaults(cx, &desired.content, copy);
    let drift = if outdated { Vec::new() } else { drift::fields(cx, &desired, copy, live, &reset, intact) };
    let has_drifted = !drift.is_empty() || copy.stamp.is_none();
    // A copy comes to name a template that was made again, so that a later edit is not taken for that.
    let is_recreated = recreate::is_recreated(cx, placed, member, copy);
    if !outdated && !has_drifted && !is_recreated {
        return Step { current: true, ..healthy(member, copy) };
    }
    let by = copy.rival.as_deref().map(|rival| format!(" (last written by {rival})")).unwrap_or_default();
    let message = match copy.stamp {
        None => format!("muster's annotations were changed in the member{by}"),
        Some(_) if is_anothers && cx.input.identity.own.is_some_and(|own| own != copy.host) => format!(
            "the host {} wrote it; if that one still runs, stop it or delete the ConfigMap muster-host-{} here",
            copy.host, copy.host
        ),
        Some(_) if is_anothers => {
            "it was written under another Propagation, perhaps by a second host with this --federation".into()
        }
        Some(_) => drift::describe(&drift).map(|what| format!("{what} changed in the member{by}")).unwrap_or_default(),
    };
    if has_drifted && placed.placement.rules.drift == DriftPolicy::Report {
        return member.step(CopyState::Drifted, message);
    }
    // An apply that omits a field of its own removes it, and the member would fall back to one replica.
    let exact = desired.replicas.is_none() && copy.owns_replicas;
    if exact {
        desired.replicas = live;
    }
    desired.content = drift::leaving(cx, drift::sparing(cx, &desired.content, copy), &copy.live);
    let action = Action::Update {
        desired: to_write(cx, placed, member, desired),
        target: copy.version.clone(),
        exact,
        repair: has_drifted || is_anothers,
        reset: reset.into(),
        may_recreate: outdated && is_recreated && recreate::may_delete(cx, spec.on_delete, member, copy),
    };
    Step { action, ..member.step(CopyState::Pending, message) }
}

fn healthy(member: &Assignment, copy: &ManagedCopy) -> Step {
    let vitals = &copy.live.vitals;
    let waits = member.deficit > 0
        && member.command.map_or(member.yields && member.share == 0, |command| command > member.size());
    let message = match (&member.role, member.entry.limit) {
        // Why a pod does not start matters more to whoever judges the revision.
        _ if member.on_trial && !vitals.health.is_ready() => vitals.message.to_string(),
        _ if member.on_trial => "runs one pod beside the shares, while its stage is judged".to_owned(),
        _ if waits => format!("keeps its replicas until {} more are ready elsewhere", member.deficit),
        (Role::Lost(Displacement::Drain), _) if member.share > 0 || member.command.is_none() => {
            "drained, but no other member can take its work".to_owned()
        }
        (_, Some(limit)) if limit.replicas <= member.share => format!("has room for only {} replicas", limit.replicas),
        _ => vitals.message.to_string(),
    };
    let state = match vitals.health {
        Health::Ready => CopyState::Ready,
        Health::Completed => CopyState::Completed,
        Health::Progressing | Health::Unknown => CopyState::Applied,
        Health::Failed => CopyState::Failed,
    };
    member.step(state, message)
}
