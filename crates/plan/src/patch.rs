//! An apply, restated as JSON patches, for a copy whose status changes too often for its version to be required.
//!
//! An apply has no precondition but the UID and the version. A JSON patch can require just that muster's labels and
//! annotations are still there. `live` is the copy as it was read, and `wanted` is the result of a dry run.

use muster_api::labels::PAUSED;
use serde_json::{Value, json};

use crate::json::child;

/// Sets the content. With `same_spec` it also requires the generation.
pub fn content(live: &Value, wanted: &Value, same_spec: bool) -> Value {
    let mut patch = tests(live, same_spec);
    // An API server takes a test for null as one for absence.
    if live["metadata"]["annotations"].as_object().is_some_and(|it| !it.contains_key(PAUSED)) {
        patch.push(json!({"op": "test", "path": child("/metadata/annotations", PAUSED), "value": null}));
    }
    for parent in ["", "/metadata/labels", "/metadata/annotations"] {
        let [old, new] = [live, wanted].map(|object| object.pointer(parent).and_then(Value::as_object));
        let (Some(old), Some(new)) = (old, new) else {
            patch.extend(new.map(|new| json!({"op": "add", "path": parent, "value": new})));
            continue;
        };
        for field in old.keys().chain(new.keys().filter(|field| !old.contains_key(*field))) {
            let path = child(parent, field);
            match new.get(field) {
                value if value == old.get(field) || path == "/metadata" || path == "/status" => {}
                Some(value) => patch.push(json!({"op": "add", "path": path, "value": value})),
                None => patch.push(json!({"op": "remove", "path": path})),
            }
        }
    }
    patch.into()
}

/// Gives each field to the manager that the apply would have. `patched` is the reply to [`content`].
pub fn ownership(patched: &Value, wanted: &Value, same_spec: bool) -> Value {
    let mut patch = tests(patched, same_spec);
    patch.push(json!({"op": "add", "path": "/metadata/managedFields", "value": wanted["metadata"]["managedFields"]}));
    patch.into()
}

fn tests(object: &Value, same_spec: bool) -> Vec<Value> {
    let ours = ["/metadata/labels", "/metadata/annotations"].into_iter().flat_map(|map| {
        let keys = object.pointer(map).and_then(Value::as_object).into_iter().flat_map(|map| map.keys());
        keys.filter(|key| key.starts_with("muster.dev/")).map(move |key| child(map, key))
    });
    let fixed = ["/metadata/uid"].into_iter().chain(same_spec.then_some("/metadata/generation")).map(String::from);
    let test = |path: String| Some(json!({"op": "test", "value": object.pointer(&path)?, "path": path}));
    fixed.chain(ours).filter_map(test).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_patch_passes_a_change_of_status_and_fails_without_musters_label() {
        let copy = |labels: Value, spec: Value, ticks: u32| json!({"metadata": {"uid": "u", "labels": labels}, "spec": spec, "status": {"ticks": ticks}});
        let ours = || json!({"muster.dev/federation": "default"});
        let live = copy(json!({"muster.dev/federation": "default", "old": "1"}), json!({"a": 1}), 1);
        let patch = content(&live, &copy(ours(), json!({"b": 2}), 2), true);
        let patch: json_patch::Patch = serde_json::from_value(patch).unwrap();
        let patched = |mut object: Value| json_patch::patch(&mut object, &patch).ok().map(|()| object);

        let labels = live["metadata"]["labels"].clone();
        assert_eq!(patched(copy(labels, json!({"a": 1}), 9)), Some(copy(ours(), json!({"b": 2}), 9)));
        assert_eq!(patched(copy(json!({"old": "1"}), json!({"a": 1}), 9)), None);
    }
}
