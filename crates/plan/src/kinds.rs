//! What differs by kind. A kind without an entry in [`adapter`] is copied as it is.

mod job;
mod service;
mod storage;
mod system;

use muster_api::GroupKind;
use serde_json::Value;

pub(crate) use self::system::encode_string_data;
use crate::{
    fields::{Manager, managers},
    json::cut,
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

pub struct Adapter {
    /// Removes from a manifest what the host allocated or one of its controllers added.
    pub clean: fn(&mut Value, &Authors),
    /// Why this object is the cluster's own, and so never a template.
    pub generated: fn(&Value) -> Option<&'static str>,
    /// Where its pods' spec is, for a workload.
    pub pod_spec: Option<&'static str>,
    pub sizing: Sizing,
    /// Deleting it would take data or other objects along, so by default it is released instead.
    pub kept: bool,
}

const PLAIN: Adapter =
    Adapter { clean: |_, _| (), generated: |_| None, pod_spec: None, sizing: Sizing::None, kept: false };
const WORKLOAD: Adapter = Adapter { pod_spec: Some("/spec/template/spec"), ..PLAIN };

pub fn adapter(kind: &GroupKind) -> &'static Adapter {
    match (&*kind.group, &*kind.kind) {
        ("apps", "Deployment" | "ReplicaSet") | ("", "ReplicationController") => {
            &Adapter { sizing: Sizing::Replicas, ..WORKLOAD }
        }
        ("apps", "StatefulSet") => &Adapter { sizing: Sizing::Ordinals, ..WORKLOAD },
        ("apps", "DaemonSet") => &WORKLOAD,
        ("batch", "Job") => &job::JOB,
        ("batch", "CronJob") => &Adapter { pod_spec: Some("/spec/jobTemplate/spec/template/spec"), ..PLAIN },
        ("", "PodTemplate") => &Adapter { pod_spec: Some("/template/spec"), ..PLAIN },
        ("autoscaling", "HorizontalPodAutoscaler") => &Adapter { sizing: Sizing::Autoscaler, ..PLAIN },
        ("", "Service") => &service::SERVICE,
        ("", "Endpoints") => &service::ENDPOINTS,
        ("", "PersistentVolumeClaim") => &storage::CLAIM,
        ("", "PersistentVolume") => &storage::VOLUME,
        ("", "Pod") => &system::POD,
        ("", "Namespace") => &system::NAMESPACE,
        ("", "ConfigMap") => &system::CONFIG_MAP,
        ("", "Secret") => &system::SECRET,
        ("", "ServiceAccount") => &system::SERVICE_ACCOUNT,
        ("rbac.authorization.k8s.io", "ClusterRole") => &system::CLUSTER_ROLE,
        ("apiextensions.k8s.io", "CustomResourceDefinition") => &system::DEFINITION,
        ("apiregistration.k8s.io", "APIService") => &system::API_SERVICE,
        ("admissionregistration.k8s.io", "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration") => {
            &system::WEBHOOKS
        }
        _ => &PLAIN,
    }
}

/// Why no object of this kind is ever propagated.
pub fn barred(kind: &GroupKind) -> Option<&'static str> {
    match (&*kind.group, &*kind.kind) {
        (muster_api::GROUP, _) => Some("it is one of muster's own kinds"),
        ("" | "events.k8s.io", "Event")
        | ("coordination.k8s.io", "Lease")
        | ("", "Node" | "ComponentStatus")
        | ("metrics.k8s.io", _) => Some("it describes one cluster's own running"),
        _ => None,
    }
}

/// The field managers through which people wrote an object. What the API server allocates has no manager at all.
pub struct Authors<'a>(Vec<Manager<'a>>);

impl<'a> Authors<'a> {
    pub fn of(object: &'a Value) -> Self {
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
