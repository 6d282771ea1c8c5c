//! The life of a simulated Pod, on plain values.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    net::Ipv4Addr,
    time::Duration,
};

use serde_json::{Value, json};

/// When a Pod that is not ready yet becomes so. One that is ready stays ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Readiness {
    #[default]
    AtOnce,
    /// This long after it was bound.
    After(Duration),
    Never,
}

/// What becomes of a ready Pod that is meant to end, as a Job's is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Jobs {
    #[default]
    Succeed,
    Fail,
    KeepRunning,
}

/// How the nodes treat Pods. Whatever this says, a Pod with `broken` in an image's name never starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Behaviour {
    pub readiness: Readiness,
    pub jobs: Jobs,
}

/// What a node can report about a Pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    CannotPull,
    Starting,
    Ready,
    Succeeded,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Nothing, until the Pod changes.
    Done,
    /// Nothing yet, but time or another behaviour may change that.
    Wait,
    Report(State),
    Remove,
}

/// What a node does next with a Pod that was bound `age` ago.
pub(super) fn next_step(pod: &Value, behaviour: Behaviour, age: Duration) -> Step {
    let (metadata, current) = (&pod["metadata"], state(pod));
    let ended = matches!(current, Some(State::Succeeded | State::Failed));
    if metadata["deletionTimestamp"].is_string() {
        return if !ended && metadata["finalizers"].is_array() {
            // The Job controller may hold its finalizer until the Pod has a final phase.
            Step::Report(State::Failed)
        } else if metadata["deletionGracePeriodSeconds"] == 0 {
            Step::Done
        } else {
            Step::Remove
        };
    }
    if ended {
        return Step::Done;
    }
    let mut images = containers(pod, "containers").chain(containers(pod, "initContainers"));
    if images.any(|container| container["image"].as_str().is_some_and(|image| image.contains("broken"))) {
        return if current == Some(State::CannotPull) { Step::Done } else { Step::Report(State::CannotPull) };
    }
    if current == Some(State::Ready) {
        return match behaviour.jobs {
            _ if pod["spec"]["restartPolicy"] == "Always" => Step::Done,
            Jobs::Succeed => Step::Report(State::Succeeded),
            Jobs::Fail => Step::Report(State::Failed),
            Jobs::KeepRunning => Step::Wait,
        };
    }
    match behaviour.readiness {
        Readiness::AtOnce => Step::Report(State::Ready),
        Readiness::After(delay) if age >= delay => Step::Report(State::Ready),
        _ if current == Some(State::Starting) => Step::Wait,
        _ => Step::Report(State::Starting),
    }
}

/// What was last reported, if anything.
fn state(pod: &Value) -> Option<State> {
    let status = &pod["status"];
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    match status["phase"].as_str()? {
        "Succeeded" => Some(State::Succeeded),
        "Failed" => Some(State::Failed),
        "Running" if conditions.any(|it| it["type"] == "Ready" && it["status"] == "True") => Some(State::Ready),
        "Running" => Some(State::Starting),
        _ => status["containerStatuses"].is_array().then_some(State::CannotPull),
    }
}

/// The status that reports `state`, as a strategic merge patch.
pub(super) fn status(pod: &Value, state: State, now: &str) -> Value {
    let started = pod["status"]["startTime"].as_str().unwrap_or(now);
    let ended = |code: u8, reason: &str| json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": now}});
    let (phase, container_state) = match state {
        State::CannotPull => ("Pending", json!({"waiting": {"reason": "ImagePullBackOff"}})),
        State::Starting | State::Ready => ("Running", json!({"running": {"startedAt": started}})),
        State::Succeeded => ("Succeeded", ended(0, "Completed")),
        State::Failed => ("Failed", ended(1, "Error")),
    };
    let ready = state == State::Ready;
    let condition = |kind: &str, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now});
    let container_status = |container: &Value| {
        json!({
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": ready,
            "restartCount": 0,
            "state": container_state,
        })
    };
    json!({
        "phase": phase,
        "startTime": started,
                "conditions": [condition("Initialized", true), condition("ContainersReady", ready), condition("Ready", ready)],
        "containerStatuses": containers(pod, "containers").map(container_status).collect::<Vec<_>>(),
    })
}

fn containers<'a>(pod: &'a Value, field: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    pod["spec"][field].as_array().into_iter().flatten()
}

pub(super) const NODE_PREFIX: u32 = 17;

/// The start of each node's range, by its name.
pub(super) type Ranges = std::collections::HashMap<String, Ipv4Addr>;

/// A stable address in its node's range, so that Services get endpoints. Nothing listens there.
pub(super) fn address(pod: &Value, ranges: &Ranges) -> Option<Ipv4Addr> {
    let mut hasher = DefaultHasher::new();
    pod["metadata"]["uid"].as_str().hash(&mut hasher);
    Some(Ipv4Addr::from_bits(
        ranges.get(pod["spec"]["nodeName"].as_str()?)?.to_bits() | (hasher.finish() as u32 >> NODE_PREFIX),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(image: &str, restart: &str) -> Value {
        json!({
            "metadata": {"uid": "1"},
            "spec": {"restartPolicy": restart, "containers": [{"name": "app", "image": image}]},
            "status": {"phase": "Pending"},
        })
    }

    /// Takes steps up to the first that reports nothing.
    fn life(pod: &mut Value, behaviour: Behaviour, seconds: u64) -> (Vec<State>, Step) {
        let mut states = Vec::new();
        loop {
            match next_step(pod, behaviour, Duration::from_secs(seconds)) {
                Step::Report(state) if !states.contains(&state) => {
                    pod["status"] = status(pod, state, "2026-01-01T00:00:00Z");
                    states.push(state);
                }
                last => return (states, last),
            }
        }
    }

    #[test]
    fn a_slow_pod_is_ready_after_its_delay_and_then_stays_so() {
        let slow = Behaviour { readiness: Readiness::After(Duration::from_secs(5)), ..Behaviour::default() };
        let mut pod = pod("nginx", "Always");
        assert_eq!(life(&mut pod, slow, 4), (vec![State::Starting], Step::Wait));
        assert_eq!(life(&mut pod, slow, 5), (vec![State::Ready], Step::Done));
        assert_eq!(life(&mut pod, Behaviour { readiness: Readiness::Never, ..slow }, 6), (vec![], Step::Done));
    }

    #[test]
    fn a_jobs_pod_ends_as_it_is_told() {
        let ending = |jobs| life(&mut pod("task", "Never"), Behaviour { jobs, ..Behaviour::default() }, 0);
        assert_eq!(ending(Jobs::Succeed), (vec![State::Ready, State::Succeeded], Step::Done));
        assert_eq!(ending(Jobs::Fail), (vec![State::Ready, State::Failed], Step::Done));
        assert_eq!(ending(Jobs::KeepRunning), (vec![State::Ready], Step::Wait));
    }

    #[test]
    fn a_broken_image_never_starts() {
        let mut pod = pod("shop/web:broken", "Always");
        assert_eq!(life(&mut pod, Behaviour::default(), 999), (vec![State::CannotPull], Step::Done));
    }

    #[test]
    fn a_terminating_pod_with_a_finalizer_gets_a_final_phase_and_is_removed_once() {
        let mut pod = pod("task", "Never");
        pod["metadata"] = json!({"deletionTimestamp": "x", "deletionGracePeriodSeconds": 30, "finalizers": ["job"]});
        assert_eq!(life(&mut pod, Behaviour::default(), 0), (vec![State::Failed], Step::Remove));
        pod["metadata"]["deletionGracePeriodSeconds"] = json!(0);
        assert_eq!(life(&mut pod, Behaviour::default(), 0), (vec![], Step::Done));
    }
}
