//! Small readings of, and cuts from, an object's JSON.

use muster_api::{GroupKind, Labels};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

/// A digest that is stored on copies, and so is the same in every release.
pub fn digest(text: &str) -> u64 {
    Sha256::digest(text).iter().take(8).fold(0, |digest, byte| digest << 8 | u64::from(*byte))
}

/// The string, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The array's items, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn number(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

pub fn kind_of(object: &Value) -> GroupKind {
    GroupKind::of(text(&object["apiVersion"]), text(&object["kind"]))
}

pub fn labels(object: &Value) -> Labels {
    let pairs = object["metadata"]["labels"].as_object().into_iter().flatten();
    pairs.map(|(key, value)| (key.clone(), text(value).to_owned())).collect()
}

/// The controller that owns the object, as `Kind name`.
pub fn controller(object: &Value) -> Option<String> {
    let owner = items(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)?;
    Some(format!("{} {}", text(&owner["kind"]), text(&owner["name"])))
}

/// Removes the field or item at a JSON pointer whose last part needs no escaping.
pub fn cut(object: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, field) = pointer.rsplit_once('/')?;
    match object.pointer_mut(parent)? {
        Value::Array(list) => field.parse().ok().filter(|index| *index < list.len()).map(|index| list.remove(index)),
        map => map.as_object_mut()?.remove(field),
    }
}

/// Removes each of these fields that is null, zero, or an empty string or list.
pub fn cut_if_empty(object: &mut Value, pointers: &[&str]) {
    let is_empty = |value: &Value| value.is_null() || *value == 0 || *value == "" || *value == Value::Array(Vec::new());
    for pointer in pointers {
        if object.pointer(pointer).is_some_and(is_empty) {
            cut(object, pointer);
        }
    }
}

/// Removes some keys of the map at `pointer`, and the map itself if that empties it.
pub fn cut_keys(object: &mut Value, pointer: &str, unwanted: impl Fn(&str, &Value) -> bool) {
    if let Some(map) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        map.retain(|key, value| !unwanted(key, value));
        if map.is_empty() {
            cut(object, pointer);
        }
    }
}

/// Sets the field at a JSON pointer, making maps of whatever is on the way to it.
pub fn put(object: &mut Value, pointer: &str, value: Value) {
    let mut place = object;
    for field in pointer.split('/').skip(1) {
        if !place.is_object() {
            *place = Value::Object(Default::default());
        }
        place = &mut place[field.replace("~1", "/").replace("~0", "~")];
    }
    *place = value;
}

/// The JSON pointer to a field of the map at `pointer`.
pub fn child(pointer: &str, field: &str) -> String {
    format!("{pointer}/{}", field.replace('~', "~0").replace('/', "~1"))
}

/// What [`overlay`] must add to `part` to make `whole`. Where two lists have the same length, it goes by index.
pub(crate) fn additions(part: &Value, whole: &Value) -> Value {
    match (part, whole) {
        (Value::Object(part), Value::Object(whole)) => {
            let changed = whole.iter().filter(|(name, value)| part.get(*name) != Some(value));
            changed.map(|(name, value)| (name, additions(part.get(name).unwrap_or(&Value::Null), value))).collect()
        }
        (Value::Array(part), Value::Array(whole)) if part.len() == whole.len() => {
            let changed = part.iter().zip(whole).enumerate().filter(|(_, (part, whole))| part != whole);
            changed.map(|(index, (part, whole))| (index.to_string(), additions(part, whole))).collect()
        }
        _ => whole.clone(),
    }
}

pub(crate) fn overlay(part: &mut Value, additions: Value) {
    match (part, additions) {
        (Value::Object(part), Value::Object(additions)) => {
            additions.into_iter().for_each(|(name, value)| overlay(part.entry(name).or_insert(Value::Null), value));
        }
        (Value::Array(part), Value::Object(additions)) => {
            for (index, value) in additions {
                if let Some(item) = index.parse().ok().and_then(|index: usize| part.get_mut(index)) {
                    overlay(item, value);
                }
            }
        }
        (part, whole) => *part = whole,
    }
}

/// Visits the `metadata` of each object that is embedded in this one's spec, such as a pod template.
pub(crate) fn each_embedded_metadata(object: &mut Value, visit: fn(&mut Map<String, Value>)) {
    fn within(value: &mut Value, visit: fn(&mut Map<String, Value>)) {
        value.get_mut("metadata").and_then(Value::as_object_mut).map(visit);
        match value {
            Value::Object(fields) => fields.values_mut().for_each(|value| within(value, visit)),
            Value::Array(list) => list.iter_mut().for_each(|item| within(item, visit)),
            _ => {}
        }
    }
    let body = object.as_object_mut().into_iter().flatten().filter(|(name, _)| *name != "metadata");
    body.for_each(|(_, value)| within(value, visit));
}

/// Removes the field unless the change from `before` set it.
pub(crate) fn cut_untouched(before: &Value, after: &mut Value, pointer: &str) {
    if before.pointer(pointer) == after.pointer(pointer) {
        cut(after, pointer);
    }
}

/// Visits each item of a list that was there before too.
pub(crate) fn each_kept(before: &Value, after: &mut Value, list: &str, key: &str, visit: impl Fn(&Value, &mut Value)) {
    for item in after.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(was) = items(&before[list]).iter().find(|was| was[key] == item[key]) {
            visit(was, item);
        }
    }
}
