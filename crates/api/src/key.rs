use std::{borrow::Borrow, fmt, ops::Deref, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The name of a MemberCluster.
// Several are in memory for every copy, so it is one pointer wide.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct MemberName(pub(crate) Arc<String>);

impl From<&str> for MemberName {
    fn from(name: &str) -> Self {
        Self(Arc::new(name.into()))
    }
}

impl Deref for MemberName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for MemberName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for MemberName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A kind, whatever the version that it is read in. The core group is empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GroupKind {
    pub group: Arc<str>,
    pub kind: Arc<str>,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.into(), kind: kind.into() }
    }

    /// From a manifest's `apiVersion` and `kind`.
    pub fn of(api_version: &str, kind: &str) -> Self {
        Self::new(api_version.split_once('/').map_or("", |(group, _)| group), kind)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        &*self.group == group && &*self.kind == kind
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.group {
            "" => f.write_str(&self.kind),
            group => write!(f, "{}.{group}", self.kind),
        }
    }
}

/// The identity that a template and its copies share. The namespace is empty for a cluster-scoped object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey {
    pub kind: GroupKind,
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl ObjectKey {
    pub fn new(kind: GroupKind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    /// The namespace whose rules govern the object: its own, or itself if it is a Namespace.
    pub fn home(&self) -> Option<&str> {
        if self.kind.is("", "Namespace") { Some(&self.name) } else { Some(&*self.namespace).filter(|n| !n.is_empty()) }
    }

    /// The same, or "" for what belongs to no namespace. Namespaces share muster's queues by this.
    pub fn flow(&self) -> &str {
        self.home().unwrap_or_default()
    }

    /// The name of the object's Propagation: readable, valid whatever the object is called, and made unique by a digest.
    pub fn propagation_name(&self) -> String {
        const READABLE: usize = 180;
        let words = [&*self.namespace, &*self.kind.kind, &*self.name].join("-").to_ascii_lowercase();
        let words: String =
            words.chars().take(READABLE).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        let digest = Sha256::digest([&*self.kind.group, &*self.kind.kind, &*self.namespace, &*self.name].join("/"));
        let suffix: String = digest.iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        match words.trim_matches('-') {
            "" => suffix,
            words => format!("{words}-{suffix}"),
        }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "{} {}", self.kind.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind.kind, self.name),
        }
    }
}

/// Names one object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceRef {
    /// The object's group and version.
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace. Absent for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

impl ResourceRef {
    pub fn new(api_version: &str, key: &ObjectKey) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind: key.kind.kind.to_string(),
            namespace: key.namespace.to_string(),
            name: key.name.to_string(),
        }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(GroupKind::of(&self.api_version, &self.kind), &self.namespace, &self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(group: &str, kind: &str, namespace: &str, name: &str) -> String {
        ObjectKey::new(GroupKind::new(group, kind), namespace, name).propagation_name()
    }

    #[test]
    fn a_propagation_name_is_a_stored_format() {
        assert_eq!(name("apps", "Deployment", "shop", "web"), "shop-deployment-web-f9619453820f6489");
    }

    #[test]
    fn objects_that_read_alike_get_different_propagations() {
        assert_ne!(name("", "Secret", "a", "secret-b"), name("", "Secret", "a-secret", "b"));
        assert_ne!(name("x.dev", "Thing", "a", "b"), name("y.dev", "Thing", "a", "b"));
    }

    #[test]
    fn any_object_name_gives_a_valid_propagation_name() {
        for odd in ["system:Node Reader", "ü", &"a.".repeat(126)] {
            let name = name("rbac.authorization.k8s.io", "ClusterRole", "", odd);
            assert!(name.len() <= 253 && name.starts_with("clusterrole-"), "{name}");
            assert!(name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-'), "{name}");
        }
    }
}
