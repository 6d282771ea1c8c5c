//! What is kept in memory of a member's Services, ServiceExports and ServiceImports.

use muster_api::{Conditions, Labels, labels};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    fields::managers,
    json::{items, text},
    output::ObjectVersion,
};

/// The label by which a slice or a Service names its ServiceImport.
pub(super) const IMPORT_NAME: &str = "multicluster.kubernetes.io/service-name";
/// The parts of the field managers' names of other implementations.
const RIVALS: [&str; 3] = ["cilium", "lighthouse", "submariner"];

/// An object that muster may have made.
#[derive(Clone, Debug, PartialEq)]
pub struct Made {
    pub version: ObjectVersion,
    /// The host or federation that it was made for, if muster itself labelled it.
    pub by: Option<Box<str>>,
    /// The UID of its ServiceImport.
    pub owner: Box<str>,
    pub digest: Box<str>,
}

impl Made {
    pub(super) fn read(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let labelled = managers(object)
            .any(|it| it.name() == labels::MANAGER && it.owns(["metadata", "labels", labels::IMPORTED_BY]));
        Self {
            version: ObjectVersion::of(object),
            by: metadata["labels"][labels::IMPORTED_BY].as_str().filter(|_| labelled).map(Into::into),
            owner: text(&metadata["ownerReferences"][0]["uid"]).into(),
            digest: text(&metadata["annotations"][labels::IMPORTED]).into(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Port {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub protocol: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_protocol: Option<String>,
}

/// The fields that a Service and a ServiceImport have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Shape {
    pub ports: Vec<Port>,
    pub ip_families: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub session_affinity: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_affinity_config: Option<AffinityConfig>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub internal_traffic_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic_distribution: Option<String>,
    #[serde(skip)]
    pub is_headless: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct AffinityConfig {
    #[serde(rename = "clientIP")]
    client_ip: Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Timeout {
    timeout_seconds: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub made: Made,
    /// The ServiceImport whose cluster-set IP it holds.
    pub imported_as: Option<Box<str>>,
    pub(super) shape: Shape,
    pub(super) is_external_name: bool,
    pub(super) has_selector: bool,
    pub(super) ips: Vec<String>,
}

impl Service {
    pub fn read(object: &Value) -> Option<Self> {
        let spec = &object["spec"];
        Some(Self {
            made: Made::read(object),
            imported_as: object["metadata"]["labels"][IMPORT_NAME]
                .as_str()
                .filter(|_| object["metadata"]["labels"][labels::IMPORTED_BY].is_string())
                .map(Into::into),
            shape: Shape { is_headless: spec["clusterIP"] == "None", ..Shape::deserialize(spec).ok()? },
            is_external_name: spec["type"] == "ExternalName",
            has_selector: spec["selector"].is_object(),
            ips: texts(&spec["clusterIPs"]),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Export {
    pub(super) version: ObjectVersion,
    pub(super) created: String,
    pub(super) generation: i64,
    pub(super) labels: Labels,
    pub(super) annotations: Labels,
    pub(super) conditions: Conditions,
    /// Another implementation has written to it.
    pub(super) has_rival: bool,
}

impl Export {
    pub fn read(object: &Value) -> Option<Self> {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        Some(Self {
            version: ObjectVersion::of(object),
            created: text(&metadata["creationTimestamp"]).into(),
            generation: metadata["generation"].as_i64().unwrap_or_default(),
            labels: Option::deserialize(&spec["exportedLabels"]).ok()?.unwrap_or_default(),
            annotations: Option::deserialize(&spec["exportedAnnotations"]).ok()?.unwrap_or_default(),
            conditions: Conditions::deserialize(&object["status"]["conditions"]).unwrap_or_default(),
            has_rival: has_rival(object),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Import {
    pub made: Made,
    pub(super) shape: Shape,
    pub(super) ips: Vec<String>,
    pub(super) labels: Labels,
    pub(super) annotations: Labels,
    /// The members that export it.
    pub(super) clusters: Vec<String>,
    pub(super) conditions: Conditions,
    pub(super) has_rival: bool,
}

impl Import {
    pub fn read(object: &Value) -> Option<Self> {
        let (metadata, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
        Some(Self {
            made: Made::read(object),
            shape: Shape { is_headless: spec["type"] == "Headless", ..Shape::deserialize(spec).unwrap_or_default() },
            ips: texts(&spec["ips"]),
            labels: crate::json::labels(object),
            annotations: Labels::deserialize(&metadata["annotations"]).unwrap_or_default(),
            clusters: items(&status["clusters"]).iter().map(|it| text(&it["cluster"]).into()).collect(),
            conditions: Conditions::deserialize(&status["conditions"]).unwrap_or_default(),
            has_rival: has_rival(object),
        })
    }
}

fn texts(list: &Value) -> Vec<String> {
    items(list).iter().map(|it| text(it).into()).collect()
}

fn has_rival(object: &Value) -> bool {
    managers(object).any(|manager| RIVALS.iter().any(|rival| manager.name().contains(rival)))
}
