//! The health of the built-in kinds that run pods.

use serde_json::Value;

use super::{
    condition,
    vitals::{Judgement, Replicas, count, is_observed},
};

/// `spec.replicas`, which defaults to one.
pub(crate) fn desired(object: &Value) -> u32 {
    object["spec"].get("replicas").map_or(1, count)
}

/// How many of `desired` pods a StatefulSet or DaemonSet updates by itself.
pub(crate) fn due_for_update(object: &Value, desired: u32) -> u32 {
    let strategy = &object["spec"]["updateStrategy"];
    if strategy["type"] == "OnDelete" {
        0
    } else {
        desired.saturating_sub(count(&strategy["rollingUpdate"]["partition"]))
    }
}

fn replicas(object: &Value) -> Replicas {
    let status = &object["status"];
    Replicas {
        desired: desired(object),
        current: count(&status["replicas"]),
        ready: count(&status["readyReplicas"]),
        available: count(&status["availableReplicas"]),
        updated: count(&status["updatedReplicas"]),
    }
}

fn rollout(object: &Value, replicas: Replicas, due_for_update: u32) -> (Judgement, Option<Replicas>) {
    let Replicas { desired, current, available, updated, .. } = replicas;
    let judged = if !is_observed(object) {
        Judgement::Unobserved
    } else if updated < due_for_update {
        Judgement::Progressing(format!("{updated} of {due_for_update} replicas are updated"))
    } else if available < desired {
        Judgement::Progressing(format!("{available} of {desired} replicas are available"))
    } else if current > desired {
        Judgement::Progressing(format!("{current} replicas still run where {desired} are wanted"))
    } else {
        Judgement::Ready
    };
    (judged, Some(replicas))
}

pub(crate) fn deployment(object: &Value) -> (Judgement, Option<Replicas>) {
    let (judged, replicas) = rollout(object, replicas(object), desired(object));
    let progress = condition::get(object, "Progressing");
    let judged = match judged {
        Judgement::Progressing(why) if object["spec"]["paused"] == true => {
            Judgement::Progressing(format!("paused: {why}"))
        }
        Judgement::Progressing(why) if progress.is_some_and(|it| it["reason"] == "ProgressDeadlineExceeded") => {
            Judgement::Failed(format!("past its progress deadline: {why}"))
        }
        judged => judged,
    };
    (judged, replicas)
}

pub(crate) fn replica_set(object: &Value) -> (Judgement, Option<Replicas>) {
    let replicas = replicas(object);
    // It never replaces a pod, so all are as updated as they will get.
    rollout(object, Replicas { updated: replicas.current, ..replicas }, 0)
}

pub(crate) fn stateful_set(object: &Value) -> (Judgement, Option<Replicas>) {
    rollout(object, replicas(object), due_for_update(object, desired(object)))
}

pub(crate) fn daemon_set(object: &Value) -> (Judgement, Option<Replicas>) {
    let status = &object["status"];
    let replicas = Replicas {
        desired: count(&status["desiredNumberScheduled"]),
        current: count(&status["currentNumberScheduled"]),
        ready: count(&status["numberReady"]),
        available: count(&status["numberAvailable"]),
        updated: count(&status["updatedNumberScheduled"]),
    };
    rollout(object, replicas, due_for_update(object, replicas.desired))
}

pub(crate) fn job(object: &Value) -> Judgement {
    let status = &object["status"];
    if condition::holds(object, "Complete") {
        Judgement::Completed
    } else if let Some(failed) = condition::with(object, "Failed", "True") {
        Judgement::Failed(condition::explain(failed))
    } else if object["spec"]["suspend"] == true {
        Judgement::Progressing("it is suspended".into())
    } else {
        let [active, succeeded, failed] = ["active", "succeeded", "failed"].map(|field| count(&status[field]));
        Judgement::Progressing(format!("pods: {active} active, {succeeded} succeeded, {failed} failed"))
    }
}

pub(crate) fn pod(object: &Value) -> Judgement {
    let status = &object["status"];
    match status["phase"].as_str() {
        Some("Succeeded") => Judgement::Completed,
        Some("Failed") => Judgement::Failed(status["message"].as_str().unwrap_or("a container failed").into()),
        _ if condition::holds(object, "Ready") => Judgement::Ready,
        _ => {
            let containers = ["initContainerStatuses", "containerStatuses"].map(|field| status[field].as_array());
            let waiting = containers.into_iter().flatten().flatten().find_map(|container| {
                let reason = container["state"]["waiting"]["reason"].as_str()?;
                Some(format!("container {} is waiting: {reason}", container["name"].as_str()?))
            });
            let unmet =
                || ["PodScheduled", "Ready"].into_iter().find_map(|name| condition::with(object, name, "False"));
            let why = waiting.or_else(|| unmet().map(condition::explain));
            Judgement::Progressing(why.unwrap_or_else(|| "it has not started".into()))
        }
    }
}
