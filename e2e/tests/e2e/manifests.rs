//! Objects that tests of many topics need, as YAML for `Cluster::apply`.

pub use muster_e2e::{WIDGET, WIDGET_DEFINITION};

/// A ConfigMap with one key, `mode`.
pub fn config_map(name: &str, mode: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{mode: '{mode}'}}")
}

/// A Deployment whose Pods have the label `app: <name>` and one container, `app`.
pub fn deployment(name: &str, replicas: u32, image: &str) -> String {
    format!(
        "
        apiVersion: apps/v1
        kind: Deployment
        metadata: {{name: {name}}}
        spec:
          replicas: {replicas}
          selector: {{matchLabels: {{app: {name}}}}}
          template:
            metadata: {{labels: {{app: {name}}}}}
            spec: {{containers: [{{name: app, image: '{image}'}}]}}"
    )
}

/// A Job with one Pod and no retries.
pub fn job(name: &str) -> String {
    format!(
        "
        apiVersion: batch/v1
        kind: Job
        metadata: {{name: {name}}}
        spec:
          backoffLimit: 0
          template: {{spec: {{restartPolicy: Never, containers: [{{name: task, image: task}}]}}}}"
    )
}

/// A PersistentVolumeClaim that no volume matches.
pub fn claim(name: &str) -> String {
    let spec = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    format!("apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {{name: {name}}}\nspec: {spec}")
}

/// A Placement of the namespace's Deployments, ConfigMaps, Secrets and Bundles. `rules` are further fields of its spec.
pub fn placement(name: &str, rules: &str) -> String {
    placement_of(name, &format!("{DEPLOYMENTS}, {CONFIG_MAPS}, {{apiVersion: v1, kind: Secret}}, {BUNDLES}"), rules)
}

/// A Placement of everything in the namespace. Each start of muster then lists some 40 kinds in every cluster.
pub fn wildcard_placement(name: &str, rules: &str) -> String {
    placement_of(name, "{kind: '*'}", rules)
}

/// A Placement of what these selectors match. Both they and `rules` are in flow style.
pub fn placement_of(name: &str, resources: &str, rules: &str) -> String {
    format!(
        "apiVersion: muster.dev/v1alpha1\nkind: Placement\nmetadata: {{name: {name}}}\nspec: {{resources: [{resources}], {rules}}}"
    )
}

/// As [`placement_of`], for a ClusterPlacement.
pub fn cluster_placement_of(name: &str, resources: &str, rules: &str) -> String {
    placement_of(name, resources, rules).replacen("Placement", "ClusterPlacement", 1)
}

/// The selector of every ConfigMap.
pub const CONFIG_MAPS: &str = "{apiVersion: v1, kind: ConfigMap}";

/// The selector of every Deployment.
pub const DEPLOYMENTS: &str = "{apiVersion: apps/v1, kind: Deployment}";

/// The selectors of every kind in the group `apps` that runs pods.
pub const WORKLOADS: &str = "{apiVersion: apps/v1, kind: Deployment}, {apiVersion: apps/v1, kind: StatefulSet}, \
                             {apiVersion: apps/v1, kind: DaemonSet}, {apiVersion: apps/v1, kind: ReplicaSet}";

/// The selector of every Bundle.
pub const BUNDLES: &str = "{apiVersion: muster.dev/v1alpha1, kind: Bundle}";

/// The selector of every Job.
pub const JOBS: &str = "{apiVersion: batch/v1, kind: Job}";

/// A Bundle of these manifests, each in flow style.
pub fn bundle(name: &str, manifests: &[&str]) -> String {
    format!(
        "apiVersion: muster.dev/v1alpha1\nkind: Bundle\nmetadata: {{name: {name}}}\nspec: {{manifests: [{}]}}",
        manifests.join(", ")
    )
}

/// A Deployment in flow style. `pod` are further fields of its Pods' spec.
pub fn deployment_with(name: &str, replicas: u32, pod: &str) -> String {
    let (labels, container) = (format!("{{app: {name}}}"), "{name: app, image: 'web:1'}");
    let template = format!("{{metadata: {{labels: {labels}}}, spec: {{containers: [{container}], {pod}}}}}");
    let spec = format!("{{replicas: {replicas}, selector: {{matchLabels: {labels}}}, template: {template}}}");
    format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {spec}}}")
}
