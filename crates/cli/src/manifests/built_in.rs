//! Checks Kubernetes' own kinds against their types, where no API server will see them before a member does.
//!
//! A field or a kind that these types lack passes, since a newer Kubernetes may have it. No fault quotes a value.

use std::sync::LazyLock;

use anyhow::Result;
use k8s_openapi::api::{
    apps::v1 as apps, autoscaling, batch::v1 as batch, core::v1 as core, networking::v1 as networking,
    policy::v1 as policy, rbac::v1 as rbac,
};
use muster_api::GroupKind;
use muster_client::discovery::{Discovery, Served};
use muster_plan::{
    bundle::{flatten, is_bundle},
    health::is_built_in,
    json::{cut, items, kind_of, text},
};
use muster_preview::built_in_kinds;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Manifest, refuse, title};

/// An `apiVersion`, a kind, and what finds the first fault in an object of it.
type Entry = (&'static str, &'static str, fn(&Value) -> Option<String>);

const fn entry<K: k8s_openapi::Resource + DeserializeOwned>() -> Entry {
    (K::API_VERSION, K::KIND, misfit::<K>)
}

/// Each adds to the binary, so these are only the kinds that applications are made of.
const TYPES: [Entry; 25] = [
    entry::<apps::DaemonSet>(),
    entry::<apps::Deployment>(),
    entry::<apps::ReplicaSet>(),
    entry::<apps::StatefulSet>(),
    entry::<autoscaling::v2::HorizontalPodAutoscaler>(),
    entry::<autoscaling::v1::HorizontalPodAutoscaler>(),
    entry::<batch::CronJob>(),
    entry::<batch::Job>(),
    entry::<core::ConfigMap>(),
    entry::<core::LimitRange>(),
    entry::<core::Namespace>(),
    entry::<core::PersistentVolumeClaim>(),
    entry::<core::Pod>(),
    entry::<core::ReplicationController>(),
    entry::<core::ResourceQuota>(),
    entry::<core::Secret>(),
    entry::<core::Service>(),
    entry::<core::ServiceAccount>(),
    entry::<networking::Ingress>(),
    entry::<networking::NetworkPolicy>(),
    entry::<policy::PodDisruptionBudget>(),
    entry::<rbac::ClusterRole>(),
    entry::<rbac::ClusterRoleBinding>(),
    entry::<rbac::Role>(),
    entry::<rbac::RoleBinding>(),
];

/// Which of the files' objects no API server is going to check.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unchecked {
    All,
    InBundles,
}

pub fn check(manifests: &[Manifest], unchecked: Unchecked) -> Result<()> {
    let mut all = Vec::new();
    for Manifest { place, object } in manifests {
        let mut note = |fault: String| all.push(format!("{place}: {}: {fault}", title(object)));
        if is_bundle(&kind_of(object)) {
            for (index, manifest) in items(&object["spec"]["manifests"]).iter().enumerate() {
                let faults = flatten(manifest).into_iter().filter_map(|it| Some((fault(&it)?, title(&it))));
                faults.for_each(|(fault, title)| note(format!("spec.manifests[{index}] ({title}): {fault}")));
            }
        } else if unchecked == Unchecked::All {
            fault(object).into_iter().for_each(note);
        }
    }
    refuse(&all)
}

pub fn fault(object: &Value) -> Option<String> {
    let versions = || TYPES.iter().filter(|(version, kind, _)| GroupKind::of(version, kind) == kind_of(object));
    let Some((.., misfit)) = versions().find(|(version, ..)| object["apiVersion"] == *version) else {
        // No supported Kubernetes serves these kinds in any other version.
        let gone = |(version, kind, _): &Entry| {
            format!("there is no kind {kind} in {}; use {version}", text(&object["apiVersion"]))
        };
        return versions().next().map(gone).or_else(|| misspelling(object));
    };
    let is_negative = object["spec"]["replicas"].as_i64().is_some_and(i64::is_negative);
    misfit(&as_go_reads_it(object.clone())).or(is_negative.then(|| "spec.replicas: must not be negative".into()))
}

fn misspelling(object: &Value) -> Option<String> {
    static KNOWN: LazyLock<Discovery> =
        LazyLock::new(|| built_in_kinds().into_iter().fold(Discovery::default(), Discovery::with));
    let GroupKind { group, kind } = kind_of(object);
    // The group of a custom kind has a dot.
    let is_suspect = (is_built_in(&group) || !group.contains('.')) && KNOWN.preferred(&group, &kind) == Served::No;
    let near = KNOWN.suggest(&kind).filter(|_| is_suspect)?;
    let version = text(&object["apiVersion"]);
    Some(format!("there is no kind {kind} in {version}; did you mean {} in {}?", near.kind, near.api_version()))
}

/// An API server ignores a manifest's status, takes a null anywhere, and lets base64 be broken into lines.
fn as_go_reads_it(mut object: Value) -> Value {
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(drop_nulls);
            }
            Value::Array(list) => {
                list.retain(|item| !item.is_null());
                list.iter_mut().for_each(drop_nulls);
            }
            _ => {}
        }
    }
    cut(&mut object, "/status");
    drop_nulls(&mut object);
    let encoded = if object["kind"] == "Secret" { "data" } else { "binaryData" };
    for value in object.get_mut(encoded).and_then(Value::as_object_mut).into_iter().flat_map(|it| it.values_mut()) {
        if let Value::String(base64) = value {
            base64.retain(|c| !matches!(c, '\r' | '\n'));
        }
    }
    object
}

fn misfit<K: DeserializeOwned>(object: &Value) -> Option<String> {
    let error = serde_path_to_error::deserialize::<_, K>(object).err()?;
    Some(format!("{}: {}", error.path(), requirement(&error.inner().to_string())))
}

/// Serde's own words quote the value, and end with what it expected.
fn requirement(words: &str) -> &'static str {
    let is_quoted = words.starts_with("invalid type: string");
    match words.rsplit_once(", expected ").map(|(_, expected)| expected) {
        Some("a string") if words.starts_with("invalid type: map") || words.starts_with("invalid type: seq") => {
            "must be text"
        }
        Some("a string") => "must be text; put it in quotes",
        Some("i32" | "i64") if is_quoted => "must be a whole number, without quotes",
        Some("i32" | "i64") => "must be a whole number within the field's range",
        Some("a boolean") => "must be true or false, without quotes",
        Some("a sequence") => "must be a list",
        Some("IntOrString") => "must be a whole number or text",
        Some("Quantity") => "must be a quantity, such as 500m or 1Gi",
        Some(expected) if expected.contains("base64") => "must be text in base64",
        Some(_) if words.starts_with("invalid type") => "must be a mapping",
        _ => "is not in the form that this field takes, such as base64 or a time",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault_in(version: &str, kind: &str, body: &str) -> Option<String> {
        let text = format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: a}}, {body}}}");
        fault(&muster_plan::yaml::documents(&text).unwrap()[0].value)
    }

    #[test]
    fn a_fault_names_the_field_and_never_the_value() {
        let env = "spec: {containers: [{name: a, env: [{name: A, value: yes}]}]}";
        for (version, kind, body, expected) in [
            ("apps/v1", "Deployment", "spec: {replicas: '4'}", "spec.replicas: must be a whole number, without quotes"),
            ("v1", "ConfigMap", "data: {PORT: 8080}", "data.PORT: must be text; put it in quotes"),
            ("v1", "ConfigMap", "data: {VERSION: 1.10}", "data.VERSION: must be text; put it in quotes"),
            ("v1", "Pod", env, "spec.containers[0].env[0].value: must be text; put it in quotes"),
            ("v1", "Service", "spec: {ports: {port: 80}}", "spec.ports: must be a list"),
            ("v1", "Secret", "stringData: 'hunter2, expected hunter2'", "stringData: must be a mapping"),
            (
                "v1",
                "Secret",
                "data: {key: hunter2!}",
                "data.key: is not in the form that this field takes, such as base64 or a time",
            ),
            ("apps/v1", "Deployment", "spec: {replicas: -1}", "spec.replicas: must not be negative"),
            ("apps/v1beta1", "Deployment", "", "there is no kind Deployment in apps/v1beta1; use apps/v1"),
            ("v1", "configmap", "", "there is no kind configmap in v1; did you mean ConfigMap in v1?"),
            ("app/v1", "Deployment", "", "there is no kind Deployment in app/v1; did you mean Deployment in apps/v1?"),
        ] {
            assert_eq!(fault_in(version, kind, body).as_deref(), Some(expected));
        }
    }

    #[test]
    fn what_an_api_server_may_take_passes() {
        let limits =
            "spec: {containers: [{name: a, resources: {limits: {cpu: 0.5, pods: 2, memory: 1Gi}}, ports: null}]}";
        for (version, kind, body) in [
            ("v1", "Pod", limits),
            ("apps/v1", "Deployment", "spec: {fieldOfTomorrow: 1, strategy: {rollingUpdate: {maxSurge: 25%}}}"),
            ("v1", "ConfigMap", "data: {empty: null}, status: 7"),
            ("v1", "Secret", r#"data: {key: "aHVu\ndGVy\n"}"#),
            ("scheduling.k8s.io/v1alpha1", "Workload", ""),
            ("autoscaling/v1", "HorizontalPodAutoscaler", ""),
            ("serving.knative.dev/v1", "Service", "spec: {ports: 1}"),
        ] {
            assert_eq!(fault_in(version, kind, body), None, "{kind}");
        }
    }
}
