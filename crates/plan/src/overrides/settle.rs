//! Drops what a change has made invalid, such as a default, which its author never wrote and so does not think to remove.

use muster_api::GroupKind;
use serde_json::Value;

use crate::{
    json::{cut_untouched, each_kept},
    kinds::kind_rules,
    pods::CONTAINERS,
};

const HANDLERS: [&str; 5] = ["exec", "grpc", "httpGet", "sleep", "tcpSocket"];

pub fn settle(kind: &GroupKind, before: &Value, after: &mut Value) {
    let rules = kind_rules(kind);
    for pointer in rules.pod_specs(after) {
        if let (Some(before), Some(after)) = (before.pointer(&pointer), after.pointer_mut(&pointer)) {
            pod(before, after);
        }
    }
    (rules.settle)(before, after);
}

fn pod(before: &Value, after: &mut Value) {
    if before["serviceAccountName"] != after["serviceAccountName"] {
        cut_untouched(before, after, "/serviceAccount");
    }
    each_kept(before, after, "volumes", "name", |was, volume| one_of(was, volume, "", |field| field != "name"));
    for list in CONTAINERS {
        each_kept(before, after, list, "name", container);
    }
}

fn container(before: &Value, after: &mut Value) {
    each_kept(before, after, "env", "name", |was, variable| {
        one_of(was, variable, "", |field| field != "name");
        one_of(was, variable, "/valueFrom", |_| true);
    });
    for action in ["/livenessProbe", "/readinessProbe", "/startupProbe", "/lifecycle/postStart", "/lifecycle/preStop"] {
        one_of(before, after, action, |field| HANDLERS.contains(&field));
    }
}

/// In a map that may have only one of some fields, a new one displaces the old.
fn one_of(before: &Value, after: &mut Value, pointer: &str, is_choice: impl Fn(&str) -> bool) {
    if let (Some(was), Some(Value::Object(fields))) = (before.pointer(pointer), after.pointer_mut(pointer))
        && fields.keys().any(|field| is_choice(field) && was.get(field).is_none())
    {
        fields.retain(|field, value| !is_choice(field) || was.get(field) != Some(value));
    }
}
