use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Conditions, ResourceRef, is_default};

/// Templates that the host holds without running them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "muster.dev",
    version = "v1alpha1",
    kind = "Bundle",
    namespaced,
    status = "BundleStatus",
    category = "muster",
    doc = "Holds templates of its own namespace, which the host does not run. A Placement selects it like any object.",
    printcolumn = r#"{"name":"Accepted","type":"string","jsonPath":".status.conditions[?(@.type==\"Accepted\")].status"}"#,
    printcolumn = r#"{"name":"Objects","type":"integer","jsonPath":".status.objects"}"#,
    printcolumn = r#"{"name":"Refused","type":"integer","jsonPath":".status.refused"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct BundleSpec {
    /// Whole objects of namespaced kinds. Each gives the Bundle's namespace, or none. When you take an object out of
    /// this list, muster removes its copies.
    #[schemars(schema_with = "manifests")]
    pub manifests: Vec<Value>,
}

/// Templates that the host holds without running them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "muster.dev",
    version = "v1alpha1",
    kind = "ClusterBundle",
    status = "BundleStatus",
    category = "muster",
    doc = "Holds templates of any scope, which the host does not run. A ClusterPlacement selects it like any object.",
    printcolumn = r#"{"name":"Accepted","type":"string","jsonPath":".status.conditions[?(@.type==\"Accepted\")].status"}"#,
    printcolumn = r#"{"name":"Objects","type":"integer","jsonPath":".status.objects"}"#,
    printcolumn = r#"{"name":"Refused","type":"integer","jsonPath":".status.refused"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct ClusterBundleSpec {
    /// Whole objects. One of a namespaced kind must give its namespace. When you take an object out of this list,
    /// muster removes its copies.
    #[schemars(schema_with = "manifests")]
    pub manifests: Vec<Value>,
}

/// As embedded resources, their `apiVersion`, `kind` and `metadata` are checked by the API server.
fn manifests(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": {
        "type": "object",
        "x-kubernetes-embedded-resource": true,
        "x-kubernetes-preserve-unknown-fields": true,
    }})
}

/// Which of its manifests are templates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BundleStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// Accepted: no manifest is refused.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// Manifests that are templates.
    pub objects: u32,
    /// Manifests that are refused.
    pub refused: u32,
    /// The first ten that are refused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<BundleFailure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BundleFailure {
    /// Its place in spec.manifests, from 0.
    pub index: u32,
    /// The refused object, as its manifest names it.
    pub resource: ResourceRef,
    /// The cause.
    pub message: String,
}
