//! Reads what muster reports in the hub.

use muster_e2e::*;
use muster_plan::json::items;

/// The Propagation of the template of this kind and name; null if there is none.
pub fn propagation(hub: &Cluster, kind: &str, name: &str) -> Value {
    let is_it =
        |record: &Value| record["spec"]["resource"]["kind"] == kind && record["spec"]["resource"]["name"] == name;
    hub.list("Propagation").into_iter().find(is_it).unwrap_or_default()
}

/// The member's entry in that Propagation's status; null if there is none.
pub fn copy_status(hub: &Cluster, kind: &str, name: &str, member: &str) -> Value {
    let record = propagation(hub, kind, name);
    record["status"]["clusters"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| it["name"] == member)
        .cloned()
        .unwrap_or_default()
}

/// Waits until the copy is in this state, and returns its message.
pub fn wait_for_state(hub: &Cluster, kind: &str, name: &str, member: &str, state: &str) -> String {
    let status = eventually(|| copy_status(hub, kind, name, member), |status| status["state"] == state);
    status["message"].as_str().unwrap_or_default().to_owned()
}

/// Waits until the present generation of a policy has this reason on this condition, and returns its message.
pub fn wait_for_reason(hub: &Cluster, kind: &str, name: &str, condition: &str, reason: &str) -> String {
    let read = || {
        let policy = hub.get(kind, name).unwrap_or_default();
        let found = items(&policy["status"]["conditions"]).iter().find(|it| it["type"] == condition);
        (policy["metadata"]["generation"].clone(), found.cloned().unwrap_or_default())
    };
    let (_, condition) =
        eventually(read, |(generation, it)| it["reason"] == reason && it["observedGeneration"] == *generation);
    condition["message"].as_str().unwrap_or_default().to_owned()
}

/// Waits until the present generation of the Placement is Ready.
pub fn wait_ready(hub: &Cluster, placement: &str) {
    wait_for_reason(hub, "Placement", placement, "Ready", "Ready");
}

#[track_caller]
pub fn assert_contains(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in {text:?}");
}
