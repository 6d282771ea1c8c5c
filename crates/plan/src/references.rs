//! What an object needs beside it in its namespace.

pub(crate) mod found;
#[cfg(test)]
mod tests;

use muster_api::{GroupKind, ObjectKey};
use serde_json::{Value, json};

pub use self::found::Dependency;
use self::found::Found;
use crate::{
    json::{items, text},
    kinds::kind_rules,
    pods::CONTAINERS,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reference {
    pub kind: Dependency,
    pub name: Box<str>,
    /// Every mention of it says `optional: true`.
    pub optional: bool,
}

impl Reference {
    /// `namespace` is that of the object that refers to it.
    pub fn key(&self, namespace: &str) -> ObjectKey {
        ObjectKey::new(self.kind.kind(), namespace, &self.name)
    }
}

/// Sorted, each once, and without what every cluster makes for itself, such as the `default` service account.
pub fn references(kind: &GroupKind, object: &Value) -> Vec<Reference> {
    let mut found = Found::default();
    let rules = kind_rules(kind);
    (rules.references)(object, &mut found);
    // A StatefulSet makes its own claim for a volume that has the name of one of these.
    let own_claims = items(&object["spec"]["volumeClaimTemplates"]);
    for pod in rules.pod_specs(object).iter().filter_map(|pointer| object.pointer(pointer)) {
        let is_used = |volume: &&Value| own_claims.iter().all(|claim| claim["metadata"]["name"] != volume["name"]);
        items(&pod["volumes"]).iter().filter(is_used).for_each(|volume| found.volume(volume));
        CONTAINERS.iter().flat_map(|list| items(&pod[list])).for_each(|container| found.container(container));
        found.pull_secrets(pod);
        let account = if text(&pod["serviceAccountName"]).is_empty() { "serviceAccount" } else { "serviceAccountName" };
        found.add(Dependency::ServiceAccount, pod, account);
    }
    let all = found.0.into_iter().map(|((kind, name), optional)| Reference { kind, name: name.into(), optional });
    all.filter(|reference| !is_generated(reference)).collect()
}

fn is_generated(reference: &Reference) -> bool {
    (kind_rules(&reference.kind.kind()).generated)(&json!({"metadata": {"name": reference.name}})).is_some()
}
