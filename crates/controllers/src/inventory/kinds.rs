//! The kinds that the inventory mirrors.

use std::str::FromStr;

use muster_api::GroupKind;
use muster_runtime::informer::Source;

/// The most kinds that may be added. With all of their watches unread, a connection still has window to spare.
pub const MOST_KINDS: usize = 64;

const DEFAULTS: [(&str, &[&str]); 5] = [
    ("apps/v1", &["Deployment", "StatefulSet", "DaemonSet"]),
    ("v1", &["Namespace", "Service", "PersistentVolumeClaim", "Pod"]),
    ("networking.k8s.io/v1", &["Ingress"]),
    ("rbac.authorization.k8s.io/v1", &["Role", "ClusterRole"]),
    ("storage.k8s.io/v1", &["StorageClass"]),
];

/// Written `batch/v1/Job`, or `v1/Node` in the core group.
#[derive(Clone, Debug)]
pub struct MirroredKind {
    api_version: String,
    kind: String,
}

impl FromStr for MirroredKind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name =
            |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
        let is_kind = |part: &str| part.starts_with(|c: char| c.is_ascii_uppercase()) && !part.contains('.');
        let parts: Vec<_> = text.trim().split('/').collect();
        match parts[..] {
            ["v1", kind] | [_, _, kind] if is_kind(kind) && parts.iter().all(|part| is_name(part)) => {
                Ok(Self { api_version: parts[..parts.len() - 1].join("/"), kind: kind.into() })
            }
            _ => Err("write the apiVersion and the kind as in a manifest, such as batch/v1/Job or v1/Node"),
        }
    }
}

impl MirroredKind {
    pub(super) fn id(&self) -> GroupKind {
        GroupKind::of(&self.api_version, &self.kind)
    }

    pub(super) fn source(&self) -> Source {
        let source = Source::named(&self.api_version, &self.kind);
        if self.id().is("", "Secret") { source.metadata_only() } else { source }
    }
}

/// Each kind once, in the first version that is named.
pub(super) fn with_defaults(added: &[MirroredKind]) -> Vec<MirroredKind> {
    let defaults = DEFAULTS.iter().flat_map(|(api_version, kinds)| {
        kinds.iter().map(|&kind| MirroredKind { api_version: api_version.to_string(), kind: kind.into() })
    });
    let mut seen = std::collections::HashSet::new();
    defaults.chain(added.iter().cloned()).filter(|kind| seen.insert(kind.id())).collect()
}
