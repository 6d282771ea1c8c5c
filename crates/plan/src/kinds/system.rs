//! Kinds that Kubernetes or an add-on fills in for itself.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::rules::{Authors, BY_NAME, KindRules, PLAIN, Sizing, made_by_kubernetes};
use crate::{
    fields::{item_entry, managers},
    fleet_status::mirror,
    health::{convention, summary, workload},
    json::{child, cut, cut_if_empty, cut_keys, items, put, text},
};

pub const NAMESPACE: KindRules = KindRules {
    clean: |manifest, _| {
        cut(manifest, "/spec");
        cut_keys(manifest, "/metadata/labels", |key, _| key == "kubernetes.io/metadata.name");
    },
    // Any namespace may be placed, `default` too.
    generated: |_| None,
    kept: true,
    returns: true,
    ..PLAIN
};

pub const CONFIG_MAP: KindRules = KindRules {
    generated: |map| match text(&map["metadata"]["name"]) {
        "kube-root-ca.crt" | "openshift-service-ca.crt" | "istio-ca-root-cert" => Some("every cluster makes its own"),
        name if name.starts_with("sh.helm.release.") => Some("it is a Helm release record"),
        _ => made_by_kubernetes(map),
    },
    ..PLAIN
};

pub const SECRET: KindRules = KindRules {
    clean: |manifest, _| encode_string_data(manifest),
    renames_fields: true,
    settle: |_, after| encode_string_data(after),
    generated: |secret| match text(&secret["type"]) {
        "kubernetes.io/service-account-token" => Some("it is a service-account token"),
        "helm.sh/release.v1" => Some("it is a Helm release record"),
        _ => None,
    },
    ..PLAIN
};

/// An API server stores `stringData` under `data`, where an apply would not own it, and so could never remove it.
fn encode_string_data(secret: &mut Value) {
    let Some(Value::Object(plain)) = secret.get_mut("stringData") else { return };
    // Anything but text stays, for the member to refuse.
    if plain.values().all(|value| value.is_string() || value.is_null()) {
        for (key, value) in std::mem::take(plain) {
            put(secret, &child("/data", &key), STANDARD.encode(text(&value)).into());
        }
        cut(secret, "/stringData");
    }
}

pub const SERVICE_ACCOUNT: KindRules = KindRules {
    clean: |manifest, authors| {
        if let Some(Value::Array(secrets)) = manifest.get_mut("secrets") {
            secrets.retain(|secret| authors.wrote(|it| item_entry(&it.fields()["f:secrets"], secret).is_some()));
        }
        // To own an empty list would be to take back what a member's controllers add to it.
        cut_if_empty(manifest, &["/secrets", "/imagePullSecrets"]);
    },
    generated: |account| {
        let untouched = account["metadata"]["name"] == "default" && managers(account).all(|m| m.is_system());
        let has_content = account.get("imagePullSecrets").is_some()
            || account.get("automountServiceAccountToken").is_some()
            || account["metadata"].get("annotations").is_some();
        (untouched && !has_content).then_some("every namespace gets its own")
    },
    references: |account, found| found.pull_secrets(account),
    shares_pull_secrets: true,
    list_keys: &[("/secrets", BY_NAME)],
    ..PLAIN
};

pub const CLUSTER_ROLE: KindRules = KindRules {
    clean: |manifest, _| {
        if manifest["aggregationRule"].is_object() {
            cut(manifest, "/rules");
        }
    },
    ..PLAIN
};

pub const AUTOSCALER: KindRules = KindRules {
    // In autoscaling/v1, these hold a part of the status.
    clean: |manifest, _| {
        cut_keys(manifest, "/metadata/annotations", |key, _| {
            matches!(key.strip_prefix("autoscaling.alpha.kubernetes.io/"), Some("conditions" | "current-metrics"))
        });
    },
    sizing: Sizing::Autoscaler,
    health: Some(|it| (convention::autoscaler(it), None)),
    // Not the metrics, which would cost a host write at every reading.
    status_summary: |it| {
        let kept = ["conditions", "currentReplicas", "desiredReplicas", "lastScaleTime", "observedGeneration"];
        summary::fields(it, &kept)
    },
    hub_status: mirror::autoscaler,
    ..PLAIN
};

pub const BUDGET: KindRules = KindRules {
    sizing: Sizing::Budget,
    health: Some(|it| (convention::budget(it), None)),
    status_summary: |it| {
        let kept = [
            "conditions",
            "currentHealthy",
            "desiredHealthy",
            "disruptionsAllowed",
            "expectedPods",
            "observedGeneration",
        ];
        summary::fields(it, &kept)
    },
    hub_status: mirror::budget,
    ..PLAIN
};

pub const POD: KindRules = KindRules {
    clean: clean_pod,
    pod_spec: Some("/spec"),
    restarts: |before, after| {
        let [old, new] = [before, after].map(|pod| items(&pod["spec"]["containers"]).iter().map(|it| &it["image"]));
        old.ne(new)
    },
    health: Some(|it| (workload::pod(it), None)),
    status_summary: |it| summary::fields(it, &["phase"]),
    hub_status: |fleet| Some(mirror::pod(fleet)),
    ..PLAIN
};

/// Admission and the scheduler fill these in again in the member.
fn clean_pod(manifest: &mut Value, authors: &Authors) {
    authors.keep_if_written(
        manifest,
        &[
            "/spec/nodeName",
            "/spec/priority",
            "/spec/preemptionPolicy",
            "/spec/tolerations",
            "/spec/overhead",
            "/spec/imagePullSecrets",
        ],
    );
    // `kubectl debug` adds these, and no Pod can be created with any.
    cut(manifest, "/spec/ephemeralContainers");
    let cut_token = |list: Option<&mut Value>| {
        if let Some(Value::Array(list)) = list {
            list.retain(|item| !text(&item["name"]).starts_with("kube-api-access-"));
        }
    };
    cut_token(manifest.pointer_mut("/spec/volumes"));
    for containers in ["/spec/containers", "/spec/initContainers"] {
        for container in manifest.pointer_mut(containers).and_then(Value::as_array_mut).into_iter().flatten() {
            cut_token(container.get_mut("volumeMounts"));
        }
    }
}
