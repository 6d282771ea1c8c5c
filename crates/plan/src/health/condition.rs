//! Reading `status.conditions`.

use serde_json::Value;

use crate::json::{items, text};

pub(crate) fn get<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == name)
}

pub(crate) fn with<'a>(object: &'a Value, name: &str, status: &str) -> Option<&'a Value> {
    get(object, name).filter(|condition| condition["status"] == status)
}

pub(crate) fn holds(object: &Value, name: &str) -> bool {
    with(object, name, "True").is_some()
}

/// The most telling words that a condition has.
pub(crate) fn explain(condition: &Value) -> String {
    let field = |name: &str| condition[name].as_str().filter(|text| !text.is_empty());
    match field("message").or_else(|| field("reason")) {
        Some(words) => words.into(),
        None => format!("{} is {}", text(&condition["type"]), field("status").unwrap_or("Unknown")),
    }
}
