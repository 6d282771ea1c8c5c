//! Drops what a change has made invalid. A template holds the host's defaults, which its author never wrote and so
//! does not think to remove.

use muster_api::GroupKind;
use serde_json::Value;

use crate::{
    json::{cut, items, text},
    kinds,
    pods::{self, CONTAINERS},
};

const HANDLERS: [&str; 5] = ["exec", "grpc", "httpGet", "sleep", "tcpSocket"];

pub fn settle(kind: &GroupKind, before: &Value, after: &mut Value) {
    for pointer in pods::specs(kind, after) {
        if let (Some(before), Some(after)) = (before.pointer(&pointer), after.pointer_mut(&pointer)) {
            pod(before, after);
        }
    }
    match (&*kind.group, &*kind.kind) {
        ("apps", _) => {
            for strategy in ["strategy", "updateStrategy"] {
                if matches!(text(&after["spec"][strategy]["type"]), "Recreate" | "OnDelete") {
                    cut_untouched(before, after, &format!("/spec/{strategy}/rollingUpdate"));
                }
            }
        }
        ("", "Service") if before["spec"]["type"] != after["spec"]["type"] => service(before, after),
        ("", "Secret") => kinds::encode_string_data(after),
        _ => {}
    }
}

/// What the rule itself set stays, for the member to judge.
fn cut_untouched(before: &Value, after: &mut Value, pointer: &str) {
    if before.pointer(pointer) == after.pointer(pointer) {
        cut(after, pointer);
    }
}

fn service(before: &Value, after: &mut Value) {
    let kind = text(&after["spec"]["type"]).to_owned();
    if kind == "LoadBalancer" {
        return;
    }
    for field in
        ["allocateLoadBalancerNodePorts", "healthCheckNodePort", "loadBalancerClass", "loadBalancerSourceRanges"]
    {
        cut_untouched(before, after, &format!("/spec/{field}"));
    }
    if kind != "NodePort" {
        if items(&after["spec"]["externalIPs"]).is_empty() {
            cut_untouched(before, after, "/spec/externalTrafficPolicy");
        }
        each_kept(&before["spec"], &mut after["spec"], "ports", "port", |was, port| {
            cut_untouched(was, port, "/nodePort")
        });
    }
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

/// Visits each item of a list that was there before too.
fn each_kept(before: &Value, after: &mut Value, list: &str, key: &str, visit: impl Fn(&Value, &mut Value)) {
    for item in after.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(was) = items(&before[list]).iter().find(|was| was[key] == item[key]) {
            visit(was, item);
        }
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
