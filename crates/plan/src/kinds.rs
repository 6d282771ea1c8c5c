//! What differs by kind. A kind without an entry in [`kind_rules`] is copied as it is.

mod injected;
mod job;
mod repeats;
mod service;
mod storage;
mod system;
#[cfg(test)]
mod tests;

use muster_api::GroupKind;
use serde_json::Value;

pub use self::storage::{WHEN_DELETED, WHEN_SCALED, deletes_claims};
pub(crate) use self::system::encode_string_data;
use crate::{
    fields::{Manager, managers},
    json::{cut, cut_keys},
};

/// How a kind's size is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizing {
    None,
    /// By `spec.replicas`.
    Replicas,
    /// By `spec.replicas`, and each pod has a number.
    Ordinals,
    /// By completions, fixed at the start.
    Job,
    /// It holds the bounds of another object's size.
    Autoscaler,
}

pub struct KindRules {
    /// Removes from a manifest what the host allocated or one of its controllers added.
    clean: fn(&mut Value, &Authors),
    /// Why this object is the cluster's own, and so never a template.
    pub generated: fn(&Value) -> Option<&'static str>,
    /// Where its pods' spec is, for a workload.
    pub pod_spec: Option<&'static str>,
    pub sizing: Sizing,
    /// Deleting it would take data or other objects along, so by default it is released instead.
    pub kept: bool,
    /// It stands for stored data, which only the deletion of its template may destroy.
    pub is_data: bool,
}

const PLAIN: KindRules = KindRules {
    clean: |_, _| (),
    generated: made_by_kubernetes,
    pod_spec: None,
    sizing: Sizing::None,
    kept: false,
    is_data: false,
};
const WORKLOAD: KindRules = KindRules { pod_spec: Some("/spec/template/spec"), ..PLAIN };

pub fn kind_rules(kind: &GroupKind) -> &'static KindRules {
    match (&*kind.group, &*kind.kind) {
        ("apps", "Deployment" | "ReplicaSet") | ("", "ReplicationController") => {
            &KindRules { sizing: Sizing::Replicas, ..WORKLOAD }
        }
        ("apps", "StatefulSet") => &KindRules { sizing: Sizing::Ordinals, ..WORKLOAD },
        ("apps", "DaemonSet") => &WORKLOAD,
        ("batch", "Job") => &job::JOB,
        ("batch", "CronJob") => &KindRules { pod_spec: Some("/spec/jobTemplate/spec/template/spec"), ..PLAIN },
        ("", "PodTemplate") => &KindRules { pod_spec: Some("/template/spec"), ..PLAIN },
        ("autoscaling", "HorizontalPodAutoscaler") => &system::AUTOSCALER,
        ("", "Service") => &service::SERVICE,
        ("", "Endpoints") => &service::ENDPOINTS,
        ("", "PersistentVolumeClaim") => &storage::CLAIM,
        ("", "PersistentVolume") => &storage::VOLUME,
        ("snapshot.storage.k8s.io", "VolumeSnapshot" | "VolumeSnapshotContent")
        | ("groupsnapshot.storage.k8s.io", "VolumeGroupSnapshot" | "VolumeGroupSnapshotContent") => {
            &KindRules { is_data: true, ..PLAIN }
        }
        ("", "Pod") => &system::POD,
        ("", "Namespace") => &system::NAMESPACE,
        ("", "ConfigMap") => &system::CONFIG_MAP,
        ("", "Secret") => &system::SECRET,
        ("", "ServiceAccount") => &system::SERVICE_ACCOUNT,
        ("rbac.authorization.k8s.io", "ClusterRole") => &system::CLUSTER_ROLE,
        ("apiextensions.k8s.io", "CustomResourceDefinition") => &injected::DEFINITION,
        ("apiregistration.k8s.io", "APIService") => &injected::API_SERVICE,
        ("admissionregistration.k8s.io", "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration") => {
            &injected::WEBHOOKS
        }
        _ => &PLAIN,
    }
}

impl KindRules {
    /// Makes `manifest`, which was taken from the host's `object`, fit to be applied to a member.
    pub fn clean(&self, manifest: &mut Value, object: &Value) {
        let authors = Authors::of(object);
        for map in ["labels", "annotations"] {
            let is_added = |key: &str, _: &Value| {
                let owns = |manager: Manager| manager.owns(["metadata", map, key]);
                managers(object).any(owns) && !authors.wrote(owns)
            };
            cut_keys(manifest, &format!("/metadata/{map}"), is_added);
        }
        (self.clean)(manifest, &authors);
        if let Some(pod) = self.pod_spec.and_then(|pointer| manifest.pointer_mut(pointer)) {
            repeats::drop_from(pod);
        }
    }
}

/// Such as the built-in roles and priority classes, and the claims of a StatefulSet.
fn made_by_kubernetes(object: &Value) -> Option<&'static str> {
    let mut writers = managers(object).filter(|manager| manager.subresource().is_empty()).peekable();
    (writers.peek().is_some() && writers.all(Manager::is_system)).then_some("Kubernetes made it for itself")
}

/// Why no object of this kind is ever propagated.
pub fn barred(kind: &GroupKind) -> Option<&'static str> {
    match (&*kind.group, &*kind.kind) {
        (muster_api::GROUP, _) => Some("it is one of muster's own kinds"),
        ("" | "events.k8s.io", "Event")
        | ("coordination.k8s.io", "Lease" | "LeaseCandidate")
        | ("networking.k8s.io", "IPAddress")
        | ("resource.k8s.io", "ResourceSlice")
        | ("storage.k8s.io", "CSINode" | "CSIStorageCapacity" | "VolumeAttachment")
        | ("", "Node" | "ComponentStatus")
        | ("metrics.k8s.io", _) => Some("it describes one cluster's own running"),
        _ => None,
    }
}

/// The field managers through which people wrote an object. What the API server allocates has no manager at all.
struct Authors<'a>(Vec<Manager<'a>>);

impl<'a> Authors<'a> {
    fn of(object: &'a Value) -> Self {
        Self(managers(object).filter(|manager| manager.subresource() != "status" && !manager.is_system()).collect())
    }

    /// Without any managers, as in a file, everything was written.
    fn wrote(&self, owns: impl Fn(Manager) -> bool) -> bool {
        self.0.is_empty() || self.0.iter().any(|manager| owns(*manager))
    }

    fn keep_if_written(&self, manifest: &mut Value, pointers: &[&str]) {
        for pointer in pointers.iter().filter(|pointer| !self.wrote(|manager| manager.owns_at(pointer))) {
            cut(manifest, pointer);
        }
    }
}
