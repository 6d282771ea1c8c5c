//! The kinds whose template shows its worst member's status.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::fleet::{Fleet, Spread, Standing, without_zeros};
use crate::{
    health::vitals::{count, generation},
    quantity,
};

/// The worst member's status, in the hub's generations.
///
/// No field is added that the member's status lacks: a schema might prune it, and it would be written for ever.
pub(crate) fn any(fleet: &Fleet) -> Option<Value> {
    let statuses: Vec<_> = fleet.counted().map(|copy| (Reverse(copy.standing()), copy.member, copy.status())).collect();
    let all_report = statuses.iter().all(|(.., status)| status.is_some());
    let reported = statuses.into_iter().filter_map(|(standing, member, status)| Some((standing, member, status?)));
    let (standing, mut status) = match reported.min_by_key(|(standing, member, _)| (*standing, *member)) {
        Some((Reverse(standing), _, status)) => (Some(standing), status),
        None => (None, Some(fleet.previous()).filter(|previous| previous.is_object())?.clone()),
    };

    let mut held = None;
    each_generation(&mut fleet.previous().clone(), &mut |observed| held = held.max(generation(observed)));
    let held = Value::from(held);
    let observed = if all_report { fleet.observed_generation(&held) } else { held.as_i64().unwrap_or(0) };
    each_generation(&mut status, &mut |it| {
        *it = if it.is_string() { observed.to_string().into() } else { observed.into() }
    });

    let speaks_for_all = standing == Some(Standing::Failed) || (all_report && fleet.has_observed());
    if !speaks_for_all || fleet.unplaced() > 0 {
        withdraw_ready(fleet, &mut status, standing.is_some_and(|standing| standing != Standing::Behind));
    }
    Some(status)
}

/// Generations sit at any depth: Gateway API has them in each parent's conditions.
fn each_generation(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_generation(item, visit)),
        Value::Object(fields) => {
            for (name, field) in fields {
                if name == "observedGeneration" && generation(field).is_some() {
                    visit(field);
                } else {
                    each_generation(field, visit);
                }
            }
        }
        _ => {}
    }
}

/// Withdraws `Ready` from a status that does not speak for the whole fleet. A `fresh` one keeps its own bad news.
fn withdraw_ready(fleet: &Fleet, status: &mut Value, fresh: bool) {
    let conditions = status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten();
    for ready in conditions.filter(|it| it["type"] == "Ready" && (it["status"] == "True" || !fresh)) {
        let (reason, message) = if fleet.is_healthy() {
            ("MemberPending", "a member has reported no status yet".into())
        } else {
            (fleet.reason(), fleet.explain())
        };
        ready["status"] = "Unknown".into();
        let since = fleet.since("Ready", "Unknown");
        for (field, value) in [("reason", reason.into()), ("message", message.into()), ("lastTransitionTime", since)] {
            if let Some(field) = ready.get_mut(field) {
                *field = value;
            }
        }
    }
}

pub(crate) fn autoscaler(fleet: &Fleet) -> Option<Value> {
    let mut status = any(fleet)?;
    // Null is how autoscaling/v2 returns no metrics, and v1 has no such field.
    if let Some(metrics) = fleet.previous().get("currentMetrics") {
        status["currentMetrics"] = metrics.clone();
    }
    Some(status)
}

/// Where each copy guards a part of the pods, the counts are the sums of theirs.
pub(crate) fn budget(fleet: &Fleet) -> Option<Value> {
    let required = ["currentHealthy", "desiredHealthy", "disruptionsAllowed", "expectedPods"];
    let mut status = without_zeros(any(fleet)?, &required);
    if fleet.spread != Spread::Duplicated {
        let copies: Vec<_> = fleet.copies.iter().filter_map(|copy| copy.status()).collect();
        for field in required {
            let sum = copies.iter().map(|copy| count(&copy[field])).fold(0, u32::saturating_add);
            status[field] = sum.min(i32::MAX as u32).into();
        }
        let allows = status["disruptionsAllowed"] != 0;
        let conditions = status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten();
        for condition in conditions.filter(|it| it["type"] == "DisruptionAllowed" && it["reason"] != "SyncFailed") {
            let (holds, reason) = if allows { ("True", "SufficientPods") } else { ("False", "InsufficientPods") };
            (condition["status"], condition["reason"]) = (holds.into(), reason.into());
            condition["lastTransitionTime"] = fleet.since("DisruptionAllowed", holds);
        }
    }
    for condition in status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten() {
        *condition = without_zeros(condition.take(), &[]);
    }
    Some(status)
}

/// Bound when it is bound everywhere, at its smallest size. Nothing that would start a resize or name a volume is
/// shown, and a claim that the host has bound itself is left alone.
pub(crate) fn claim(fleet: &Fleet) -> Option<Value> {
    if fleet.template["metadata"]["annotations"].get("pv.kubernetes.io/bind-completed").is_some() {
        return None;
    }
    // A copy that is behind is bound all the same, and only a bound claim may be enlarged.
    let statuses = fleet.counted().map(|copy| (copy, copy.status().unwrap_or_default()));
    // One that is ready and not bound waits for a pod, as on a standby.
    let statuses = statuses.filter(|(copy, status)| copy.standing() != Standing::Ready || status["phase"] != "Pending");
    let statuses: Vec<_> = statuses.map(|(copy, status)| (copy.member, status)).collect();
    let is = |phase| statuses.iter().filter(move |(_, status)| status["phase"] == phase);
    let smallest =
        is("Bound").min_by_key(|(member, status)| (quantity::units(&status["capacity"]["storage"]), *member));
    Some(match smallest {
        Some((_, status)) if is("Bound").count() == statuses.len() => status.clone(),
        _ => json!({"phase": if is("Lost").count() > 0 { "Lost" } else { "Pending" }}),
    })
}

/// Only the phase and `Ready`: addresses and containers belong to one member.
pub(crate) fn pod(fleet: &Fleet) -> Value {
    let runs = fleet.worst().and_then(|worst| worst.status()).is_some_and(|status| status["phase"] == "Running");
    let phase = match fleet.standing() {
        Standing::Completed => "Succeeded",
        Standing::Failed => "Failed",
        _ if runs => "Running",
        _ => "Pending",
    };
    let mut ready = fleet.condition("Ready", fleet.standing() == Standing::Ready, fleet.reason(), &fleet.explain());
    ready["lastProbeTime"] = ready["lastTransitionTime"].clone();
    let mut status = json!({"phase": phase, "conditions": [ready]});
    // The hub's API server sets this, and refuses to see it changed.
    if let Some(class) = fleet.previous().get("qosClass") {
        status["qosClass"] = class.clone();
    }
    status
}
