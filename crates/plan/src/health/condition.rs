//! Reading `status.conditions`.

use serde_json::Value;

/// An object's conditions.
#[derive(Clone, Copy)]
pub(crate) struct Conditions<'a>(&'a [Value]);

/// One of them.
#[derive(Clone, Copy)]
pub(crate) struct Condition<'a>(pub &'a Value);

impl<'a> Conditions<'a> {
    pub fn of(object: &'a Value) -> Self {
        Self(object["status"]["conditions"].as_array().map_or(&[], Vec::as_slice))
    }

    pub fn get(self, name: &str) -> Option<Condition<'a>> {
        self.0.iter().find(|condition| condition["type"] == name).map(Condition)
    }

    pub fn with(self, name: &str, status: &str) -> Option<Condition<'a>> {
        self.get(name).filter(|condition| condition.0["status"] == status)
    }
}

impl Condition<'_> {
    pub fn has_reason(self, reason: &str) -> bool {
        self.0["reason"] == reason
    }

    /// The most telling words that it has.
    pub fn explain(self) -> String {
        let text = |field: &str| self.0[field].as_str().filter(|text| !text.is_empty());
        match text("message").or_else(|| text("reason")) {
            Some(words) => words.into(),
            None => format!("{} is {}", text("type").unwrap_or_default(), text("status").unwrap_or("Unknown")),
        }
    }
}
