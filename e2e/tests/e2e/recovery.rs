//! Unknown is never absent: whatever fails, and whatever the host loses, no copy is deleted for it and none leaks.

mod hosts;
mod lost_state;
mod outages;

use muster_e2e::Value;

/// A saved object as a backup tool would create it: without its status, and without what its API server generated.
pub fn as_new(saved: &Value) -> Value {
    fn drop_fields(object: Option<&mut Value>, goes: impl Fn(&str) -> bool) {
        object.and_then(Value::as_object_mut).into_iter().for_each(|fields| fields.retain(|field, _| !goes(field)));
    }
    let mut object = saved.clone();
    let generated = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];
    drop_fields(Some(&mut object), |field| field == "status");
    drop_fields(object.get_mut("metadata"), |field| generated.contains(&field));
    if object["kind"] == "Job" {
        drop_fields(object.get_mut("spec"), |field| field == "selector");
        for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
            drop_fields(object.pointer_mut(labels), |key| key.ends_with("controller-uid"));
        }
    }
    object
}
