//! The step that brings a selected member's copy to what it should be.

use std::cell::LazyCell;

use muster_api::{CopyState, Displacement, DriftPolicy, Outcome};
use serde_json::{Value, json};

use super::{
    Placed, PlanContext, limits,
    seat::{MemberPlan, Role},
    staged,
};
use crate::{
    content::{Desired, Stamp},
    copy::{ManagedCopy, Ownership},
    health::Health,
    input::{ExistingObject, IntactFields, ObservedCopy},
    json::{cut, items},
    output::{Action, Step},
};

const PULL_SECRETS: &str = "/imagePullSecrets";

pub fn step(frame: &PlanContext, placed: Placed, seat: &MemberPlan, intact: &mut Vec<IntactFields>) -> Step {
    let mut step = match (&seat.entry.outcome, seat.unknown().or_else(|| staged::withheld(placed, seat)), seat.ours()) {
        // A copy that has not been listed yet may tell more about a failure than the record does.
        (Some(outcome), unknown, None) => {
            Step { provisional: unknown.is_some_and(|unknown| unknown.provisional), ..finished(seat, outcome) }
        }
        (_, Some(unknown), _) => unknown,
        _ if seat.blocked.is_some() => seat.step(CopyState::Failed, seat.blocked.clone().unwrap_or_default()),
        (_, None, Some(copy)) => update(frame, placed, seat, copy, intact),
        (None, None, None) => create(frame, placed, seat),
    };
    if let Some((outcome, ttl)) = seat.entry.outcome.as_ref().zip(placed.template.ttl)
        && let Some(copy) = seat.ours()
        && frame.is_past(outcome.at.after(ttl))
    {
        step = finished(seat, outcome);
        step.action = if copy.live.terminating { Action::None } else { Action::Delete((&copy.live).into()) };
    }
    let moved_away = placed.template.count.is_some() && seat.share == 0;
    let idle = moved_away && (seat.role != Role::Active || !seat.is_known());
    step.counted = !idle && !seat.is_suspended() && (seat.role != Role::Standby || seat.share > 0 || seat.is_known());
    step.starved = seat.wants_capacity && limits::is_starved(seat);
    if seat.role == Role::Lost(Displacement::Failover) && moved_away {
        step.status.message = format!("failed over: {}", step.status.message);
    }
    if seat.is_suspended() || placed.placement.rules.suspend {
        let who = if seat.is_suspended() { "the member".to_owned() } else { placed.placement.id.to_string() };
        step.action = Action::None;
        (step.status.state, step.status.message) = (CopyState::Suspended, format!("{who} is suspended"));
    }
    step
}

fn finished(seat: &MemberPlan, outcome: &Outcome) -> Step {
    let (state, message) =
        if outcome.succeeded { (CopyState::Completed, "") } else { (CopyState::Failed, "the Job failed") };
    Step { current: true, ..seat.step(state, message) }
}

fn desired(placed: Placed, seat: &MemberPlan, adopted: bool) -> Desired {
    let content = seat.content.as_ref().unwrap_or(&placed.template.content).clone();
    let replicas = seat.command.or_else(|| seat.ours()?.stamp?.replicas);
    Desired {
        stamp: Stamp { content: content.digest, replicas },
        content,
        replicas: seat.command,
        adopted,
        host: seat.host,
    }
}

fn create(frame: &PlanContext, placed: Placed, seat: &MemberPlan) -> Step {
    let act = |state, message: &str, action| Step { action, ..seat.step(state, message) };
    let ObservedCopy::Absent(existing) = &seat.site.observed else {
        let message = format!("the member does not serve {} {}", frame.input.api_version, frame.input.key.kind.kind);
        return seat.step(CopyState::Failed, message);
    };
    match existing {
        ExistingObject::Suspected => Step { provisional: true, ..act(CopyState::Pending, "", Action::Inspect) },
        ExistingObject::Unchecked if seat.adopts => act(CopyState::Pending, "", Action::Inspect),
        ExistingObject::Unchecked | ExistingObject::Nobody => {
            act(CopyState::Pending, "", Action::Create(desired(placed, seat, false)))
        }
        ExistingObject::Foreign(foreign) if foreign.live.terminating && seat.other_host().is_none() => {
            act(CopyState::Pending, "an object of this name is being deleted", Action::Inspect)
        }
        ExistingObject::Foreign(foreign) => {
            let why = match &foreign.claim {
                _ if !seat.is_blocked() => {
                    let desired = desired(placed, seat, foreign.claim != Ownership::MadeForCopies);
                    return act(CopyState::Pending, "", Action::Adopt { desired, target: (&foreign.live).into() });
                }
                Ownership::Open(writers) if writers == "released" => {
                    "muster released it; conflict: Adopt takes it back".into()
                }
                Ownership::Open(writers) if !writers.is_empty() => {
                    format!("written by {writers}; conflict: Adopt takes it over")
                }
                // The watch shows it, so there is no need to look again.
                Ownership::OtherHost(host) => return seat.step(CopyState::Conflict, host.conflict()),
                Ownership::Taken(reason) => reason.clone(),
                Ownership::Open(_) | Ownership::MadeForCopies => "conflict: Adopt takes it over".to_owned(),
            };
            act(CopyState::Conflict, &format!("the member has its own object of this name ({why})"), Action::Inspect)
        }
    }
}

fn update(
    frame: &PlanContext,
    placed: Placed,
    seat: &MemberPlan,
    copy: &ManagedCopy,
    intact: &mut Vec<IntactFields>,
) -> Step {
    if copy.live.terminating {
        return seat.step(CopyState::Pending, "the copy is being deleted, and will be created again");
    }
    let mut desired = desired(placed, seat, copy.adopted);
    let is_anothers = !copy.written_under(frame.record_uid());
    let outdated = copy.stamp != Some(desired.stamp) || is_anothers;
    if let Some(reason) = seat.held_back.filter(|_| outdated) {
        return seat.step(CopyState::Pending, reason);
    }
    let live = seat.replicas().map(|live| live.desired);
    let drift = if outdated { None } else { drift(frame, &desired, copy, live, intact) };
    if !outdated && drift.is_none() {
        return Step { current: true, ..healthy(seat, copy) };
    }
    let by = copy.rival.as_deref().map(|rival| format!(" (last written by {rival})")).unwrap_or_default();
    let message = drift.map(|path| format!("{path} was changed in the member{by}")).unwrap_or_default();
    let message = match copy.stamp {
        None => format!("muster's annotations were changed in the member{by}"),
        Some(_) if is_anothers && seat.host.is_some_and(|own| own != copy.host) => format!(
            "the host {} wrote it; if that one still runs, stop it or delete the ConfigMap muster-host-{} here",
            copy.host, copy.host
        ),
        Some(_) if is_anothers => {
            "it was written under another Propagation, perhaps by a second host with this --federation".into()
        }
        Some(_) => message,
    };
    if (!outdated || copy.stamp.is_none()) && placed.placement.rules.drift == DriftPolicy::Report {
        return seat.step(CopyState::Drifted, message);
    }
    // An apply that omits a field of its own removes it, and the member would fall back to one replica.
    let exact = desired.replicas.is_none() && copy.owns_replicas;
    if exact {
        desired.replicas = live;
    }
    if let Some(merged) = with_appended(frame, &desired, copy) {
        desired.content = desired.content.with([(PULL_SECRETS, merged.into())]);
    }
    let action = Action::Update {
        desired,
        target: (&copy.live).into(),
        exact,
        repair: !outdated || is_anothers || copy.stamp.is_none(),
    };
    Step { action, ..seat.step(CopyState::Pending, message) }
}

/// A ServiceAccount's pull secrets, followed by those that someone in the member has appended.
fn with_appended(frame: &PlanContext, desired: &Desired, copy: &ManagedCopy) -> Option<Vec<Value>> {
    let manifest = frame.input.key.kind.is("", "ServiceAccount").then(|| desired.content.manifest())?;
    let wanted = manifest.pointer(PULL_SECRETS)?;
    copy.owned.first_lost(json!({"imagePullSecrets": wanted}))?;
    let live = copy.pull_secrets.iter().map(|name| json!({"name": name}));
    Some(items(wanted).iter().cloned().chain(live.filter(|it| !items(wanted).contains(it))).collect())
}

/// The first field that someone else has changed.
fn drift(
    frame: &PlanContext,
    desired: &Desired,
    copy: &ManagedCopy,
    live: Option<u32>,
    intact: &mut Vec<IntactFields>,
) -> Option<String> {
    // The list can only be owned whole, so whoever appends to it takes it all.
    let mut manifest = LazyCell::new(|| desired.content.manifest());
    if frame.input.key.kind.is("", "ServiceAccount") {
        let wanted = cut(LazyCell::force_mut(&mut manifest), PULL_SECRETS).unwrap_or_default();
        if items(&wanted).iter().any(|it| !copy.pull_secrets.iter().any(|live| it["name"] == **live)) {
            return Some(PULL_SECRETS[1..].to_owned());
        }
    }
    let pair = IntactFields { content: desired.content.digest, owned: copy.owned.digest };
    if !intact.contains(&pair) {
        if !frame.input.intact.contains(&pair)
            && let Some(path) = copy.owned.first_lost(LazyCell::force_mut(&mut manifest).take())
        {
            return Some(path.trim_start_matches('.').to_owned());
        }
        intact.push(pair);
    }
    // A count that muster still owns and that differs was changed by the member's admission, which is not drift.
    let rescaled = desired.replicas.is_some_and(|wanted| Some(wanted) != live) && !copy.owns_replicas;
    rescaled.then(|| "the replica count".to_owned())
}

fn healthy(seat: &MemberPlan, copy: &ManagedCopy) -> Step {
    let vitals = &copy.live.vitals;
    let waits =
        seat.deficit > 0 && seat.command.map_or(seat.yields && seat.share == 0, |command| command > seat.size());
    let message = match (&seat.role, seat.entry.limit) {
        // Why a pod does not start matters more to whoever judges the revision.
        _ if seat.on_trial && !vitals.health.is_ready() => vitals.message.to_string(),
        _ if seat.on_trial => "runs one pod beside the shares, while its stage is judged".to_owned(),
        _ if waits => format!("keeps its replicas until {} more are ready elsewhere", seat.deficit),
        (Role::Lost(Displacement::Drain), _) if seat.share > 0 || seat.command.is_none() => {
            "drained, but no other member can take its work".to_owned()
        }
        (_, Some(limit)) if limit.replicas <= seat.share => format!("has room for only {} replicas", limit.replicas),
        _ => vitals.message.to_string(),
    };
    let state = match vitals.health {
        Health::Ready => CopyState::Ready,
        Health::Completed => CopyState::Completed,
        Health::Progressing => CopyState::Applied,
        Health::Failed => CopyState::Failed,
    };
    seat.step(state, message)
}
