//! The ReplicaSet that a hub shows for a healthy Deployment. Helm 3 waits for that, and not for the Deployment's status.
//!
//! It asks for no pods, and exists only while the whole fleet runs the Deployment's present generation.

use muster_api::labels;
use serde_json::{Value, json};

use crate::{
    health::workload::desired,
    json::{items, text},
};

pub fn name(deployment: &str, uid: &str) -> String {
    let start = deployment[..deployment.floor_char_boundary(240)].trim_end_matches(['.', '-']);
    format!("{start}-{}", &uid[..uid.floor_char_boundary(8)])
}

/// The generation that a Deployment with this status should have one for.
pub fn due(status: &Value) -> Option<i64> {
    let is_complete = items(&status["conditions"]).iter().any(|it| it["reason"] == "NewReplicaSetAvailable");
    status["observedGeneration"].as_i64().filter(|_| is_complete)
}

pub fn is_one(set: &Value) -> bool {
    set["metadata"]["annotations"][labels::STANDS_FOR].is_string()
}

/// Whether it is complete, and for this generation.
pub fn stands_for(set: &Value, generation: i64) -> bool {
    text(&set["metadata"]["annotations"][labels::STANDS_FOR]).parse() == Ok(generation)
        && set["status"]["observedGeneration"] == set["metadata"]["generation"]
}

pub fn manifest(name: &str, deployment: &Value) -> Value {
    let (metadata, spec) = (&deployment["metadata"], &deployment["spec"]);
    let owner = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "name": metadata["name"], "uid": metadata["uid"], "controller": true,
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {
            "name": name,
            "labels": spec["template"]["metadata"]["labels"],
            "annotations": {labels::STANDS_FOR: metadata["generation"].to_string()},
            "ownerReferences": [owner],
        },
        "spec": {"replicas": 0, "selector": spec["selector"], "template": spec["template"]},
    })
}

pub fn status(deployment: &Value) -> Value {
    let pods = desired(deployment);
    json!({"observedGeneration": 1, "replicas": pods, "readyReplicas": pods, "availableReplicas": pods})
}
