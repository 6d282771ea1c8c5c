//! The labels and annotations by which a tool knows a template for its own, or is told how to apply it. They would
//! mislead the same tool in a member, so no copy has them.

use serde_json::Value;

/// Each prefix with the names under it. Its other names may do something in a member.
const TRACKING: [(&str, &[&str]); 21] = [
    ("kubectl.kubernetes.io", &["last-applied-configuration"]),
    (
        "applyset.kubernetes.io",
        &["part-of", "id", "tooling", "contains-group-kinds", "contains-group-resources", "additional-namespaces"],
    ),
    ("deployment.kubernetes.io", &["revision", "revision-history", "desired-replicas", "max-replicas"]),
    ("batch.kubernetes.io", &["job-tracking"]),
    ("config.k8s.io", &["owning-inventory"]),
    ("meta.helm.sh", &["release-name", "release-namespace"]),
    ("helm.sh", &["hook", "hook-weight", "hook-delete-policy", "hook-output-log-policy"]),
    (
        "argocd.argoproj.io",
        &[
            "tracking-id",
            "instance",
            "installation-id",
            "refresh",
            "sync-wave",
            "sync-options",
            "compare-options",
            "hook",
            "hook-delete-policy",
        ],
    ),
    (
        "kustomize.toolkit.fluxcd.io",
        &["name", "namespace", "checksum", "prune", "reconcile", "ssa", "force", "substitute"],
    ),
    ("helm.toolkit.fluxcd.io", &["name", "namespace", "driftDetection"]),
    ("kapp.k14s.io", &["app", "association", "identity", "original", "original-diff", "original-diff-md5"]),
    ("velero.io", &["backup-name", "restore-name"]),
    ("kubefed.io", &["managed"]),
    ("karmada.io", &["managed"]),
    ("propagationpolicy.karmada.io", KARMADA_OWNER),
    ("clusterpropagationpolicy.karmada.io", KARMADA_OWNER),
    ("resourcebinding.karmada.io", KARMADA_OWNER),
    ("clusterresourcebinding.karmada.io", KARMADA_OWNER),
    ("work.karmada.io", &["permanent-id", "name", "namespace", "conflict-resolution"]),
    ("resourcetemplate.karmada.io", &["uid", "generation", "managed-labels", "managed-annotations"]),
    ("", &["deprecated.daemonset.template.generation"]),
];

const KARMADA_OWNER: &[&str] = &["permanent-id", "name", "namespace"];

/// Whether the label or annotation is Karmada's or KubeFed's.
pub fn is_predecessors(key: &str) -> bool {
    let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
    ["karmada.io", "kubefed.io"]
        .iter()
        .any(|domain| prefix.strip_suffix(domain).is_some_and(|it| it.is_empty() || it.ends_with('.')))
}

pub fn is_tracking(key: &str, value: &Value) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("", key));
    (prefix == muster_api::GROUP && key != muster_api::labels::SHARED_METRICS)
        || TRACKING.iter().any(|(known, names)| *known == prefix && names.contains(&name))
        || (key == "app.kubernetes.io/managed-by" && value == "Helm")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_does_something_is_not_taken_for_its_tools_tracking() {
        for (key, tracks) in [
            ("velero.io/backup-name", true),
            ("velero.io/exclude-from-backup", false),
            ("argocd.argoproj.io/tracking-id", true),
            ("argocd.argoproj.io/secret-type", false),
            ("helm.sh/hook-weight", true),
            ("helm.sh/chart", false),
            ("propagationpolicy.karmada.io/permanent-id", true),
            ("kubefed.io/managed", true),
            ("deprecated.daemonset.template.generation", true),
            ("muster.dev/applied", true),
            ("name", false),
        ] {
            assert_eq!(is_tracking(key, &"true".into()), tracks, "{key}");
        }
    }
}
