//! What a takeover would change in a copy, beyond whose it is.

use json_patch::diff;
use muster_plan::{
    json::{cut, cut_keys},
    tracking::{is_predecessors, is_tracking},
};
use serde_json::{Value, json};

/// The paths at which two states of an object differ. They hold no values, which might be a Secret's.
pub fn differences(before: &Value, after: &Value) -> Vec<String> {
    let [before, after] = [before, after].map(|object| {
        // A Job that is left without labels gets those of its pods.
        let defaults =
            if object["kind"] == "Job" { &object["spec"]["template"]["metadata"]["labels"] } else { &Value::Null };
        let (mut object, metadata) = (object.clone(), &object["metadata"]);
        cut(&mut object, "/status");
        object["metadata"] = json!({});
        for map in ["labels", "annotations"] {
            object["metadata"][map] = metadata[map].as_object().cloned().unwrap_or_default().into();
            cut_keys(&mut object, &format!("/metadata/{map}"), |key, value| {
                is_tracking(key, value) || is_predecessors(key) || (map == "labels" && defaults[key] == *value)
            });
        }
        object
    });
    diff(&before, &after).iter().map(|it| it.path().to_string()).collect()
}
