//! The fields of a kubeconfig's entries, and the shape that each must have.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Fault, document::Entry};

#[derive(Clone, Copy)]
enum Shape {
    Text,
    Flag,
    Texts,
    Nested(&'static Schema),
    /// Anything that kube's type for the field takes.
    Open(&'static str, fn(&Value) -> bool),
}

pub(super) struct Schema {
    name: &'static str,
    fields: &'static [(&'static str, Shape)],
}

use Shape::*;

pub(super) const CONTEXT: Schema =
    Schema { name: "context", fields: &[("cluster", Text), ("user", Text), ("namespace", Text)] };

pub(super) const CLUSTER: Schema = Schema {
    name: "cluster",
    fields: &[
        ("server", Text),
        ("tls-server-name", Text),
        ("insecure-skip-tls-verify", Flag),
        ("certificate-authority", Text),
        ("certificate-authority-data", Text),
        ("proxy-url", Text),
        ("disable-compression", Flag),
        ("extensions", Open("a list of names and extensions", is::<Vec<kube::config::NamedExtension>>)),
    ],
};

pub(super) const USER: Schema = Schema {
    name: "user",
    fields: &[
        ("token", Text),
        ("tokenFile", Text),
        ("client-certificate", Text),
        ("client-certificate-data", Text),
        ("client-key", Text),
        ("client-key-data", Text),
        ("username", Text),
        ("password", Text),
        ("as", Text),
        ("as-uid", Text),
        ("as-groups", Texts),
        ("as-user-extra", Open("a mapping to lists of text", is::<std::collections::HashMap<String, Vec<String>>>)),
        ("auth-provider", Open("a name and a config", is::<kube::config::AuthProviderConfig>)),
        ("exec", Nested(&EXEC)),
    ],
};

const EXEC: Schema = Schema {
    name: "exec",
    fields: &[
        ("apiVersion", Text),
        ("command", Text),
        ("args", Texts),
        (
            "env",
            Open(
                "a list of names and values, with numbers in quotes",
                is::<Vec<std::collections::HashMap<String, String>>>,
            ),
        ),
        ("installHint", Text),
        ("interactiveMode", Open("Never, IfAvailable or Always", is::<kube::config::ExecInteractiveMode>)),
        ("provideClusterInfo", Flag),
    ],
};

fn is<T: DeserializeOwned>(value: &Value) -> bool {
    T::deserialize(value).is_ok()
}

/// Tools write `null`, `""` and `[]` for what is not set.
pub(super) fn is_set(value: &Value) -> bool {
    !(value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty))
}

/// The known fields of an entry that are set, each in its proper shape. Like kubectl, this drops unknown ones.
pub(super) struct Fields {
    line: u64,
    section: &'static str,
    values: Map<String, Value>,
}

impl Fields {
    pub fn read(entry: &Entry, schema: &Schema) -> Result<Self, Fault> {
        Ok(Self { line: entry.line, section: schema.name, values: schema.check(&entry.body, entry.line)? })
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.values.get(field)?.as_str()
    }

    pub fn into_typed<T: DeserializeOwned>(self) -> Result<T, Fault> {
        serde_json::from_value(Value::Object(self.values)).map_err(|_| Fault::Shape {
            line: self.line,
            field: self.section,
            expected: "as kubectl writes it",
        })
    }
}

impl Schema {
    fn check(&self, body: &Value, line: u64) -> Result<Map<String, Value>, Fault> {
        if !body.is_object() && !body.is_null() {
            return Err(Fault::Shape { line, field: self.name, expected: "a mapping" });
        }
        let mut values = Map::new();
        for &(field, shape) in self.fields {
            let Some(value) = body.get(field).filter(|value| is_set(value)) else { continue };
            let (checked, expected) = match shape {
                Text => (value.is_string().then(|| value.clone()), "text, in quotes if it looks like a number"),
                Texts => (is::<Vec<String>>(value).then(|| value.clone()), "a list of text, with numbers in quotes"),
                Flag => (flag(value).map(Value::Bool), "true or false"),
                Nested(schema) => (Some(Value::Object(schema.check(value, line)?)), "a mapping"),
                Open(expected, fits) => (fits(value).then(|| value.clone()), expected),
            };
            values.insert(field.to_owned(), checked.ok_or(Fault::Shape { line, field, expected })?);
        }
        Ok(values)
    }
}

/// kubectl reads YAML 1.1, which has many words for true.
fn flag(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| match value.as_str()?.to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "on" => Some(true),
        "false" | "no" | "n" | "off" => Some(false),
        _ => None,
    })
}
