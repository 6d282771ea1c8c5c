//! What muster notes on a copy. These are annotations, or labels if the copy's own annotations leave no room.

use muster_api::labels;
use serde_json::Value;

use crate::json::{child, cut_keys, put, text};

/// The most that an API server allows for the keys and values of an object's annotations.
const ANNOTATION_BYTES: usize = 256 << 10;
/// A member's controllers add annotations too, and a Deployment's passes them all on to its ReplicaSets.
const HEADROOM: usize = 1 << 10;

pub fn mark<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    ["annotations", "labels"].into_iter().find_map(|map| object["metadata"][map][key].as_str())
}

pub fn put_marks(manifest: &mut Value, marks: &[(&str, &str)]) {
    let size = |manifest: &Value, marks: &[(&str, &str)]| {
        let own = manifest["metadata"]["annotations"].as_object().into_iter().flatten();
        let all = own.map(|(key, value)| (key.as_str(), text(value))).chain(marks.iter().copied());
        all.map(|(key, value)| key.len() + value.len()).sum::<usize>()
    };
    if size(manifest, marks) <= ANNOTATION_BYTES - HEADROOM {
        marks.iter().for_each(|(key, value)| put(manifest, &child("/metadata/annotations", key), (*value).into()));
        return;
    }
    for (key, value) in marks {
        put(manifest, &child("/metadata/labels", key), value.replace('/', "_").into());
    }
    if size(manifest, &[]) > ANNOTATION_BYTES {
        // No label can hold this one.
        cut_keys(manifest, "/metadata/annotations", |key, _| key == labels::OVERRIDES);
    }
}

/// A merge patch's `metadata` that takes these marks off.
pub fn without(keys: &[&str]) -> Value {
    let nulls: Value = keys.iter().map(|key| (*key, Value::Null)).collect();
    ["annotations", "labels"].into_iter().map(|map| (map, nulls.clone())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::content::Stamp;

    #[test]
    fn marks_become_labels_with_the_first_byte_that_does_not_fit() {
        let (key, stamp) = (labels::APPLIED, "00000000000000ff/3");
        for (excess, map) in [(0, "annotations"), (1, "labels")] {
            let own = "x".repeat(ANNOTATION_BYTES - HEADROOM - "own".len() - key.len() - stamp.len() + excess);
            let mut manifest = json!({"metadata": {"annotations": {"own": own}}});
            put_marks(&mut manifest, &[(key, stamp)]);
            assert!(manifest["metadata"][map][key].is_string(), "{map}");
            assert_eq!(mark(&manifest, key).and_then(Stamp::parse), Stamp::parse(stamp));
        }
    }
}
