//! The status of the kinds that keep pods running.
//!
//! `kubectl rollout status`, Helm, Flux and Argo CD all compare the counts with the template's `spec.replicas`, and
//! Helm and Flux refuse more as firmly as fewer. So the counts are given in the template's terms: all equal to it when
//! the fleet is healthy, whatever autoscalers or a move have made of the real number, and never so otherwise.

use serde_json::{Value, json};

use super::fleet::{CopyStatus, Fleet, Spread, Standing, time, without_zeros};
use crate::health::condition;
use crate::health::vitals::{Replicas, count};
use crate::health::workload::{desired, due_for_update};

pub(crate) fn deployment(fleet: &Fleet) -> Value {
    let wanted = desired(fleet.template);
    let pods = counts(fleet, wanted);
    let (moving, reason) = match fleet.standing() {
        _ if fleet.not_placed.is_some() => (false, fleet.reason()),
        Standing::Completed | Standing::Ready => (true, "NewReplicaSetAvailable"),
        Standing::Failed => (false, "ProgressDeadlineExceeded"),
        Standing::Unreachable => (false, fleet.reason()),
        Standing::Progressing | Standing::Behind | Standing::Absent => (true, "ReplicaSetUpdated"),
    };
    let least = wanted.saturating_sub(max_unavailable(fleet.template, wanted)).max(wanted.min(1));
    let progress = fleet.condition("Progressing", moving, reason, &explain(fleet));
    let mut conditions = conditions(fleet, pods.available >= least, progress);
    for condition in &mut conditions {
        let same = |old: &&Value| ["status", "reason", "message"].iter().all(|field| old[field] == condition[field]);
        let old = condition["type"].as_str().and_then(|name| condition::get(fleet.template, name));
        let updated = old.filter(same).and_then(|old| old.get("lastUpdateTime"));
        condition["lastUpdateTime"] = updated.cloned().unwrap_or_else(|| time(fleet.now));
    }
    let status = json!({
        "replicas": pods.current,
        "updatedReplicas": pods.updated,
        "readyReplicas": pods.ready,
        "availableReplicas": pods.available,
        "unavailableReplicas": wanted - pods.available,
    });
    complete(fleet, status, conditions, &[])
}

pub(crate) fn replica_set(fleet: &Fleet) -> Value {
    let pods = counts(fleet, 0);
    let status = json!({
        "replicas": pods.current,
        "fullyLabeledReplicas": pods.current,
        "readyReplicas": pods.ready,
        "availableReplicas": pods.available,
    });
    complete(fleet, status, usual_conditions(fleet, pods), &["replicas"])
}

pub(crate) fn stateful_set(fleet: &Fleet) -> Value {
    let pods = counts(fleet, due_for_update(fleet.template, desired(fleet.template)));
    let mut status = json!({
        "replicas": pods.current,
        "currentReplicas": if fleet.is_healthy() { pods.current } else { pods.current - pods.updated },
        "updatedReplicas": pods.updated,
        "readyReplicas": pods.ready,
        "availableReplicas": pods.available,
    });
    if !fleet.is_healthy() {
        // The hub has no revisions to name, but without a partition, tools only ask whether the two differ.
        status["updateRevision"] = "pending".into();
    }
    complete(fleet, status, usual_conditions(fleet, pods), &["replicas", "availableReplicas"])
}

/// The template says no number, so these are the worst member's own.
pub(crate) fn daemon_set(fleet: &Fleet) -> Value {
    let worst = fleet.worst().map(CopyStatus::standing);
    let equals = fleet
        .counted()
        .filter(|copy| Some(copy.standing()) == worst)
        .filter_map(|copy| Some((live(copy)?, copy.member)));
    let shown =
        equals.max_by_key(|(pods, member)| (pods.desired.saturating_sub(pods.available), pods.desired, *member));
    let unknown = Replicas { desired: count(&fleet.previous()["desiredNumberScheduled"]), ..Replicas::default() };
    let mut pods = shown.map_or(unknown, |(pods, _)| pods);
    if fleet.is_healthy() {
        // Under OnDelete it is healthy with old pods, but Helm would wait for them for ever.
        pods.updated = pods.desired;
    } else {
        // With no pods wanted, the rollout would read as finished.
        let desired = pods.desired.max(1);
        pods = held_back(Replicas { desired, ..pods }, desired);
    }
    let status = json!({
        "desiredNumberScheduled": pods.desired,
        "currentNumberScheduled": pods.current,
        "updatedNumberScheduled": pods.updated,
        "numberMisscheduled": 0,
        "numberReady": pods.ready,
        "numberAvailable": pods.available,
        "numberUnavailable": pods.desired.saturating_sub(pods.available),
    });
    let required = ["desiredNumberScheduled", "currentNumberScheduled", "numberMisscheduled", "numberReady"];
    complete(fleet, status, usual_conditions(fleet, pods), &required)
}

/// A copy's pods, of which none count as updated before it has observed the template's revision.
fn live(copy: &CopyStatus) -> Option<Replicas> {
    let pods = copy.live()?.replicas?;
    Some(Replicas { updated: if copy.has_observed() { pods.updated } else { 0 }, ..pods })
}

/// The fleet's pods in the template's terms. A finished rollout has updated `due` of them.
fn counts(fleet: &Fleet, due: u32) -> Replicas {
    let wanted = desired(fleet.template);
    let pods = if fleet.spread == Spread::Duplicated { worst(fleet, wanted) } else { sum(fleet, wanted) };
    if fleet.is_healthy() {
        let updated = pods.updated.max(due).min(wanted);
        return Replicas { desired: wanted, current: wanted, ready: wanted, available: wanted, updated };
    }
    // The API server insists on these bounds, whatever a member says.
    let current = pods.current.min(i32::MAX as u32);
    let ready = pods.ready.min(current).min(wanted);
    let (available, updated) = (pods.available.min(ready), pods.updated.min(current).min(wanted));
    held_back(Replicas { desired: wanted, current, ready, available, updated }, due)
}

/// Keeps an unhealthy fleet's counts from reading as a finished rollout, as they would where other members' pods
/// make up for the one that lags.
fn held_back(pods: Replicas, due: u32) -> Replicas {
    if pods.ready >= pods.desired && due > 0 { Replicas { updated: pods.updated.min(due - 1), ..pods } } else { pods }
}

fn worst(fleet: &Fleet, wanted: u32) -> Replicas {
    let in_proportion = |copy: &CopyStatus| match live(copy) {
        None => Replicas::default(),
        Some(pods) if pods.desired == 0 && copy.standing() <= Standing::Ready => {
            Replicas { desired: wanted, current: wanted, ready: wanted, available: wanted, updated: wanted }
        }
        Some(pods) if copy.has_observed() => scaled(pods, wanted),
        Some(pods) => pods,
    };
    let worse = |a: Replicas, b: Replicas| Replicas { current: a.current.max(b.current), ..combined(a, b, u32::min) };
    fleet.counted().map(in_proportion).reduce(worse).unwrap_or_default()
}

fn sum(fleet: &Fleet, wanted: u32) -> Replicas {
    let asked = |copy: &CopyStatus| {
        live(copy).map(|pods| Replicas { desired: if copy.counted { pods.desired } else { 0 }, ..pods })
    };
    let unplaced = Replicas { desired: fleet.unplaced(), ..Replicas::default() };
    let pods = fleet.copies.iter().filter_map(asked).fold(unplaced, |a, b| combined(a, b, u32::saturating_add));
    // A larger sum is not scaled down: in the middle of a move, that would show ready replicas as missing.
    if fleet.has_observed() && pods.desired < wanted { scaled(pods, wanted) } else { pods }
}

fn combined(a: Replicas, b: Replicas, how: fn(u32, u32) -> u32) -> Replicas {
    Replicas {
        desired: how(a.desired, b.desired),
        current: how(a.current, b.current),
        ready: how(a.ready, b.ready),
        available: how(a.available, b.available),
        updated: how(a.updated, b.updated),
    }
}

/// Rounds down, so that a count reaches `wanted` only when it has reached `pods.desired`.
fn scaled(pods: Replicas, wanted: u32) -> Replicas {
    if wanted == 0 || pods.desired == 0 {
        return pods;
    }
    let scale =
        |count| u32::try_from(u64::from(count) * u64::from(wanted) / u64::from(pods.desired)).unwrap_or(u32::MAX);
    let Replicas { current, ready, available, updated, .. } = pods;
    let [current, ready, available, updated] = [current, ready, available, updated].map(scale);
    Replicas { desired: wanted, current, ready, available, updated }
}

fn max_unavailable(deployment: &Value, wanted: u32) -> u32 {
    let limit = &deployment["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"];
    match limit.as_str().and_then(|text| text.strip_suffix('%')?.parse::<u64>().ok()) {
        Some(percent) => (u64::from(wanted) * percent.min(100) / 100) as u32,
        None => count(limit),
    }
}

/// When healthy, this gives the real number, which the counts cannot.
fn explain(fleet: &Fleet) -> String {
    if !fleet.is_healthy() {
        return fleet.explain();
    }
    let ready: u64 = fleet.counted().filter_map(live).map(|pods| u64::from(pods.ready)).sum();
    format!("{}; ready replicas in all: {ready}", fleet.explain())
}

/// Helm and Flux heed `Reconciling` on any kind, even where they would not look at the counts.
fn usual_conditions(fleet: &Fleet, pods: Replicas) -> Vec<Value> {
    let progress = fleet.condition("Reconciling", !fleet.is_healthy(), fleet.reason(), &explain(fleet));
    conditions(fleet, pods.available >= pods.desired, progress)
}

fn conditions(fleet: &Fleet, enough: bool, progress: Value) -> Vec<Value> {
    // `kubectl wait` distrusts an old observedGeneration, but not a missing one.
    let observed = fleet.observed_generation(&fleet.previous()["observedGeneration"]) > 0;
    let reachable = fleet.counted().all(|copy| copy.reachable);
    let available = if fleet.is_healthy() || (enough && observed && reachable) {
        fleet.condition("Available", true, "MinimumReplicasAvailable", "enough replicas are available")
    } else {
        fleet.condition("Available", false, "MinimumReplicasUnavailable", &fleet.explain())
    };
    let refuses = |copy: &&CopyStatus| copy.standing() > Standing::Ready && copy.live().is_some_and(|it| it.refused);
    let refusal = fleet.counted().filter(refuses).map(|copy| copy.member).min();
    let refusal = refusal.map(|member| format!("{member} refuses to create its pods"));
    let refusal = refusal.map(|message| fleet.condition("ReplicaFailure", true, "FailedCreate", &message));
    [available, progress].into_iter().chain(refusal).collect()
}

fn complete(fleet: &Fleet, mut status: Value, conditions: Vec<Value>, required: &[&str]) -> Value {
    status["observedGeneration"] = fleet.observed_generation(&fleet.previous()["observedGeneration"]).into();
    status["conditions"] = conditions.into();
    let mut status = without_zeros(status, required);
    // Left by a controller that once ran on the host. The API server does not let it go.
    if let Some(collisions) = fleet.previous().get("collisionCount") {
        status["collisionCount"] = collisions.clone();
    }
    status
}
