//! What is cut from an object before it is stored or shown.

use muster_plan::json::{cut, cut_keys, text};
use serde_json::Value;

/// Removes Secret data and environment values, at any depth, with the annotations that could repeat them.
pub fn redact(object: &mut Value) {
    cut(object, "/metadata/managedFields");
    walk(object);
}

fn walk(value: &mut Value) {
    if value["kind"] == "Secret" {
        for pointer in ["/data", "/stringData", "/metadata/annotations"] {
            cut(value, pointer);
        }
    }
    if value.get("metadata").is_some() {
        cut_keys(value, "/metadata/annotations", |key, note| {
            key == "kubectl.kubernetes.io/last-applied-configuration" || may_quote_a_manifest(text(note))
        });
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(walk),
        Value::Object(fields) => {
            for (key, field) in fields {
                if is_environment(key) { blank(field) } else { walk(field) }
            }
        }
        _ => {}
    }
}

/// Deployment tools keep the whole manifest in an annotation, as JSON or YAML.
fn may_quote_a_manifest(note: &str) -> bool {
    ["\"env\"", "env:", "\"Secret\"", "kind: Secret"].iter().any(|sign| note.contains(sign))
}

fn is_environment(key: &str) -> bool {
    matches!(key, "env" | "envs" | "envVars" | "extraEnv" | "extraEnvs" | "extraEnvVars" | "environment")
}

/// Custom kinds also write an environment as a map, or as a list of `NAME=value`. A lone string, as in the label
/// `env: prod`, is not one.
fn blank(environment: &mut Value) {
    match environment {
        Value::Object(variables) => variables.values_mut().for_each(|value| *value = Value::Null),
        Value::Array(variables) => variables.iter_mut().for_each(|variable| match variable {
            Value::Object(fields) => fields.retain(|key, _| key == "name" || key == "valueFrom"),
            Value::String(pair) => pair.truncate(pair.find('=').unwrap_or(pair.len())),
            _ => {}
        }),
        _ => {}
    }
}
