//! What no Override may change.

use serde_json::Value;

pub fn check(before: &Value, after: &Value) -> Result<(), String> {
    let refuse = |field: &str| Err(format!("an Override may not change {field}"));
    if let Some(field) = ["apiVersion", "kind", "status"].into_iter().find(|field| before[field] != after[field]) {
        return refuse(field);
    }
    let (before, after) = (&before["metadata"], &after["metadata"]);
    if let Some(field) = changed(before, after).find(|field| !matches!(*field, "labels" | "annotations")) {
        return refuse(&format!("metadata.{field}"));
    }
    for map in ["labels", "annotations"] {
        let (before, after) = (&before[map], &after[map]);
        if !after.is_object() && !after.is_null() {
            return Err(format!("metadata.{map} must be a map"));
        }
        for key in changed(before, after) {
            if key.starts_with("muster.dev/") {
                return refuse(&format!("{key}, which is muster's own"));
            }
            if after.get(key).is_some_and(|value| !value.is_string()) {
                return Err(format!("{key} in metadata.{map} must be text; put its value in quotes"));
            }
        }
    }
    Ok(())
}

/// The keys whose values differ between two maps.
fn changed<'a>(one: &'a Value, other: &'a Value) -> impl Iterator<Item = &'a str> {
    let keys = [one, other].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
    keys.map(String::as_str).filter(|key| one.get(key) != other.get(key))
}
