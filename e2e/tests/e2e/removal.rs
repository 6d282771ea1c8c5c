//! When a copy goes, when it is released instead, and when it stays.

mod data;
mod deselection;
mod limit;
mod namespaces;
mod on_delete;
mod release;

use std::collections::BTreeMap;

use muster_e2e::*;

/// The rules of a Placement for the members that [`select`] has labelled.
pub const IN_PROD: &str = "clusters: {selector: {matchLabels: {env: prod}}}";

pub fn select(hub: &Cluster, member: &str) {
    hub.patch("MemberCluster", member, json!({"metadata": {"labels": {"env": "prod"}}}));
}

pub fn deselect(hub: &Cluster, member: &str) {
    hub.patch("MemberCluster", member, json!({"metadata": {"labels": {"env": null}}}));
}

/// The UIDs, by name, of the objects of this kind in the test's namespace that have muster's label.
pub fn copies(member: &Cluster, kind: &str) -> BTreeMap<String, Value> {
    let labelled = member.list(kind).into_iter().filter(is_copy);
    labelled.map(|it| (it["metadata"]["name"].as_str().unwrap().to_owned(), it["metadata"]["uid"].clone())).collect()
}

/// The names of the Pods in the test's namespace that are not being stopped.
pub fn pods(member: &Cluster) -> Vec<Value> {
    let running = member.list("Pod").into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    running.map(|pod| pod["metadata"]["name"].clone()).collect()
}

pub fn is_copy(object: &Value) -> bool {
    object["metadata"]["labels"]["muster.dev/federation"].is_string()
}

/// Waits until the object has lost muster's label, and checks that it stays with nothing else of muster's.
#[track_caller]
pub fn wait_released(member: &Cluster, kind: &str, name: &str) {
    let mut released = member.wait_for(kind, name, "/metadata/labels/muster.dev~1federation", Value::Null);
    let may_return = released["kind"] == "Namespace" || released["kind"] == "CustomResourceDefinition";
    let metadata = &mut released["metadata"];
    // The note by which muster takes it back is all that may stay.
    let note = "muster.dev/left-by";
    if may_return && metadata["annotations"].as_object_mut().and_then(|it| it.remove(note)).is_some() {
        let owned = json!({"f:metadata": {"f:annotations": {format!("f:{note}"): {}}}});
        metadata["managedFields"].as_array_mut().unwrap().retain(|it| it["fieldsV1"] != owned);
    }
    assert!(metadata["deletionTimestamp"].is_null() && !metadata.to_string().contains("muster"), "{metadata:#}");
}

/// Waits until the member's status counts this many held removals.
#[track_caller]
pub fn wait_held(hub: &Cluster, member: &str, count: u64) {
    wait_for(|| hub.field("MemberCluster", member, "/status/heldRemovals/count").as_u64().unwrap_or(0), count);
}
