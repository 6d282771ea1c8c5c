//! The objects that the scenarios write.

use std::slice;

use anyhow::{Context, Result};
use muster_client::{Client, Patch, resource::ApiResource};
use muster_sandbox::{Access, kubeconfig};
use serde_json::{Value, json};

/// The default of `muster run --namespace`.
pub const MUSTER_NAMESPACE: &str = "muster-system";
/// The label by which a watch of metadata tells one version of a Deployment from the next.
pub const REVISION: &str = "revision";

pub fn deployments(namespace: &str) -> String {
    ApiResource::new("apps/v1", "Deployment", "deployments", true).collection(namespace)
}

/// Server-side applies an object, as a user would.
pub async fn apply(cluster: &Client, object: &Value) -> Result<()> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (kind, namespace, name) = (text("/kind"), text("/metadata/namespace"), text("/metadata/name"));
    let plural = kind.strip_suffix('y').map_or_else(|| format!("{kind}s"), |stem| format!("{stem}ies")).to_lowercase();
    let resource = ApiResource::new(text("/apiVersion"), kind, &plural, !namespace.is_empty());
    // The client appends muster's own field manager, and the server takes the first.
    let path = resource.object(namespace, name) + "?fieldManager=bench";
    let applied = cluster.patch(&path, Patch::Apply, object.to_string().into()).await;
    applied.map(drop).with_context(|| format!("cannot apply {kind} {name} to {}", cluster.server()))
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn deployment_name(number: usize) -> String {
    format!("app-{number}")
}

/// Each revision has another image.
pub fn deployment(namespace: &str, number: usize, revision: usize) -> Value {
    let name = deployment_name(number);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace, "labels": {"app": name, REVISION: revision.to_string()}},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{
                    "name": "app",
                    "image": format!("registry.example/app:1.{revision}"),
                    "ports": [{"containerPort": 8080}],
                    "env": [{"name": "MODE", "value": "production"}],
                    "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
                }]},
            },
        },
    })
}

/// A Pod like those of the Deployment `app`.
pub fn pod(namespace: &str, app: usize, number: usize) -> Value {
    let mut pod = deployment(namespace, app, 0)["spec"]["template"].take();
    (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
    pod["metadata"]["name"] = json!(format!("{}-{number}", deployment_name(app)));
    pod["metadata"]["namespace"] = json!(namespace);
    pod
}

/// A Secret if `number` is even, else a ConfigMap. Either holds 1 KiB.
pub fn settings(namespace: &str, name: &str, number: usize) -> Value {
    let (kind, field) = if number.is_multiple_of(2) { ("Secret", "stringData") } else { ("ConfigMap", "data") };
    let metadata = json!({"name": format!("{name}-{number}"), "namespace": namespace});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, field: {"value": "x".repeat(1024)}})
}

pub fn placement(namespace: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace});
    json!({"apiVersion": "muster.dev/v1alpha1", "kind": "Placement", "metadata": metadata, "spec": spec})
}

/// A Placement's selector.
pub fn every_deployment() -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment"})
}

/// A member's Secret, and its MemberCluster.
pub fn membership(member: &Access) -> [Value; 2] {
    let (name, data) = (&member.name, json!({"kubeconfig": kubeconfig(slice::from_ref(member))}));
    let (metadata, spec) = (json!({"name": name, "namespace": MUSTER_NAMESPACE}), json!({"secretRef": {"name": name}}));
    [
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}),
        json!({"apiVersion": "muster.dev/v1alpha1", "kind": "MemberCluster", "metadata": {"name": name}, "spec": spec}),
    ]
}
