//! The part of a copy's status that is kept for its template's.

use serde_json::{Map, Value};

/// The most bytes of JSON that are kept per copy.
const LARGEST: usize = 8 * 1024;

/// Whether Kubernetes itself serves the group. The suffix does not tell: CRDs use `.k8s.io` too.
pub fn is_built_in(group: &str) -> bool {
    const SUFFIXED: [&str; 17] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "authentication",
        "authorization",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "internal.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    ];
    matches!(group, "" | "apps" | "autoscaling" | "batch" | "policy")
        || group.strip_suffix(".k8s.io").is_some_and(|stem| SUFFIXED.contains(&stem))
}

pub(super) fn summarise(group: &str, kind: &str, status: &Value) -> Option<Box<str>> {
    let fields: &[&str] = match (group, kind) {
        ("batch", "Job") => &["active", "ready", "succeeded", "failed", "startTime", "completionTime"],
        ("", "Pod") => &["phase"],
        ("", "PersistentVolumeClaim") => &["phase", "accessModes", "capacity"],
        // Not the metrics, which would cost a host write at every reading.
        ("autoscaling", "HorizontalPodAutoscaler") => {
            &["conditions", "currentReplicas", "desiredReplicas", "lastScaleTime", "observedGeneration"]
        }
        ("policy", "PodDisruptionBudget") => &[
            "conditions",
            "currentHealthy",
            "desiredHealthy",
            "disruptionsAllowed",
            "expectedPods",
            "observedGeneration",
        ],
        ("", "Service") | ("networking.k8s.io", "Ingress") if status["loadBalancer"]["ingress"].is_array() => {
            &["loadBalancer"]
        }
        _ if is_built_in(group) => return None,
        _ => {
            // Tools read the conditions and the plain fields, so those are the last to go.
            let essential =
                |name: &str, value: &Value| name == "conditions" || !(value.is_array() || value.is_object());
            return keep(status, |_, _| true).or_else(|| keep(status, essential));
        }
    };
    keep(status, |name, _| fields.contains(&name))
}

fn keep(status: &Value, wanted: impl Fn(&str, &Value) -> bool) -> Option<Box<str>> {
    let fields = status.as_object()?.iter().filter(|(name, value)| wanted(name, value));
    let kept: Map<_, _> = fields.map(|(name, value)| (name.clone(), value.clone())).collect();
    let json = serde_json::to_string(&kept).ok()?;
    (!kept.is_empty() && json.len() <= LARGEST).then(|| json.into())
}
