//! Finds the pod specs in an object of a custom kind.

use serde_json::Value;

use crate::json::{child, items};

/// The lists of containers in a pod spec.
pub const CONTAINERS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

/// A JSON pointer to each map that has a list of `containers`.
pub fn find_specs(object: &Value) -> Vec<String> {
    let mut found = Vec::new();
    let body = object.as_object().into_iter().flatten().filter(|(name, _)| !matches!(&***name, "metadata" | "status"));
    for (name, value) in body {
        search(value, child("", name), &mut found);
    }
    found
}

fn search(value: &Value, pointer: String, found: &mut Vec<String>) {
    match value {
        Value::Object(_) if is_pod_spec(value) => found.push(pointer),
        Value::Object(fields) => fields.iter().for_each(|(name, value)| search(value, child(&pointer, name), found)),
        Value::Array(list) => {
            list.iter().enumerate().for_each(|(index, item)| search(item, format!("{pointer}/{index}"), found));
        }
        _ => {}
    }
}

/// Some kinds leave out a container's name, and some its image.
fn is_pod_spec(map: &Value) -> bool {
    let containers = items(&map["containers"]);
    !containers.is_empty() && containers.iter().all(|it| it["name"].is_string() || it["image"].is_string())
}
