//! The kinds of a host that cannot be asked.

use muster_client::resource::{ApiResource, split_api_version};
use muster_plan::{
    bundle::is_built_in_namespaced,
    json::{items, text},
};
use serde_json::Value;

/// Each group's preferred version comes first.
const KINDS: [(&str, &str); 20] = [
    (
        "v1",
        "ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod PodTemplate \
         ReplicationController ResourceQuota Secret Service ServiceAccount",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding \
         ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("apiregistration.k8s.io/v1", "APIService"),
    ("apps/v1", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("autoscaling/v1", "HorizontalPodAutoscaler"),
    ("batch/v1", "CronJob Job"),
    ("certificates.k8s.io/v1", "CertificateSigningRequest"),
    ("coordination.k8s.io/v1", "Lease"),
    ("discovery.k8s.io/v1", "EndpointSlice"),
    ("events.k8s.io/v1", "Event"),
    ("flowcontrol.apiserver.k8s.io/v1", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io/v1", "IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR"),
    ("node.k8s.io/v1", "RuntimeClass"),
    ("policy/v1", "PodDisruptionBudget"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    ("resource.k8s.io/v1", "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice"),
    ("scheduling.k8s.io/v1", "PriorityClass"),
    ("storage.k8s.io/v1", "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment VolumeAttributesClass"),
];

/// The kinds whose objects Kubernetes stores, and muster's own.
pub fn built_in_kinds() -> Vec<ApiResource> {
    let kinds = KINDS.iter().flat_map(|(version, kinds)| kinds.split(' ').map(move |kind| (*version, kind)));
    let kinds = kinds.map(|(version, kind)| {
        assumed(version, kind, is_built_in_namespaced(split_api_version(version).0, kind) == Some(true))
    });
    kinds.chain(muster_api::crds().iter().flat_map(|crd| defined_by(&serde_json::json!(crd)))).collect()
}

/// A kind whose plural is the regular one.
pub fn assumed(api_version: &str, kind: &str, namespaced: bool) -> ApiResource {
    let plural = match kind.to_ascii_lowercase() {
        name if name == "endpoints" => name,
        name if name.ends_with('s') => name + "es",
        name => name.strip_suffix('y').map_or_else(|| format!("{name}s"), |stem| format!("{stem}ies")),
    };
    stored(ApiResource::new(api_version, kind, &plural, namespaced))
}

/// What a CRD serves, its stored version first.
pub fn defined_by(definition: &Value) -> Vec<ApiResource> {
    let (spec, names) = (&definition["spec"], &definition["spec"]["names"]);
    let mut versions: Vec<_> = items(&spec["versions"]).iter().filter(|version| version["served"] == true).collect();
    versions.sort_by_key(|version| version["storage"] != true);
    let resource = |version: &&Value| {
        let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
        let named =
            ApiResource::new(&api_version, text(&names["kind"]), text(&names["plural"]), spec["scope"] != "Cluster");
        stored(ApiResource {
            short_names: items(&names["shortNames"]).iter().map(|it| text(it).into()).collect(),
            ..named
        })
    };
    versions.iter().map(resource).collect()
}

fn stored(resource: ApiResource) -> ApiResource {
    ApiResource { verbs: ["get", "list", "patch", "watch"].map(String::from).into(), ..resource }
}
