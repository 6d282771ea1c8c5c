//! What Kubernetes' own `edit` role allows in a namespace. Resources are written `resource.group`.

/// The kinds that `edit` may write and that `kind: "*"` can place, each with its resource. Whoever writes a Placement of
/// `kind: "*"` has been checked against all of them.
pub const ORDINARY_KINDS: [(&str, &str); 17] = [
    ("ConfigMap", "configmaps."),
    ("PersistentVolumeClaim", "persistentvolumeclaims."),
    ("Pod", "pods."),
    ("ReplicationController", "replicationcontrollers."),
    ("Secret", "secrets."),
    ("Service", "services."),
    ("ServiceAccount", "serviceaccounts."),
    ("DaemonSet", "daemonsets.apps"),
    ("Deployment", "deployments.apps"),
    ("ReplicaSet", "replicasets.apps"),
    ("StatefulSet", "statefulsets.apps"),
    ("HorizontalPodAutoscaler", "horizontalpodautoscalers.autoscaling"),
    ("CronJob", "cronjobs.batch"),
    ("Job", "jobs.batch"),
    ("Ingress", "ingresses.networking.k8s.io"),
    ("NetworkPolicy", "networkpolicies.networking.k8s.io"),
    ("PodDisruptionBudget", "poddisruptionbudgets.policy"),
];

/// What else `edit` may write, of all that applications' Roles commonly name.
pub const ALSO_WRITABLE: [&str; 6] = [
    "events.",
    "pods/exec.",
    "pods/portforward.",
    "deployments/scale.apps",
    "statefulsets/scale.apps",
    "leases.coordination.k8s.io",
];

/// What `edit` may only read, of the same.
pub const READ_ONLY: [&str; 8] = [
    "endpoints.",
    "limitranges.",
    "namespaces.",
    "pods/log.",
    "pods/status.",
    "resourcequotas.",
    "controllerrevisions.apps",
    "endpointslices.discovery.k8s.io",
];

pub const READ_VERBS: [&str; 3] = ["get", "list", "watch"];
pub const WRITE_VERBS: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];

/// The verb on `clusterbundles`, cluster-wide, that makes someone an operator, who has all of muster's rights.
pub const OPERATOR_VERB: &str = "escalate";
