//! What an object needs beside it in its namespace.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use muster_api::{GroupKind, ObjectKey};
use serde_json::{Value, json};

use crate::{
    json::{items, text},
    kinds,
    pods::{self, CONTAINERS},
};

/// The kinds that follow the objects that refer to them. All are in `v1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Dependency {
    ConfigMap,
    Secret,
    ServiceAccount,
    Claim,
}

impl Dependency {
    pub const ALL: [Self; 4] = [Self::ConfigMap, Self::Secret, Self::ServiceAccount, Self::Claim];

    pub fn kind(self) -> GroupKind {
        let kind = match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
            Self::ServiceAccount => "ServiceAccount",
            Self::Claim => "PersistentVolumeClaim",
        };
        GroupKind::new("", kind)
    }
}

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
    if kind.is("networking.k8s.io", "Ingress") {
        items(&object["spec"]["tls"]).iter().for_each(|tls| found.add(Dependency::Secret, tls, "secretName"));
    } else if kind.is("", "ServiceAccount") {
        found.pull_secrets(object);
    }
    // A StatefulSet makes its own claim for a volume that has the name of one of these.
    let own_claims = items(&object["spec"]["volumeClaimTemplates"]);
    for pod in pods::specs(kind, object).iter().filter_map(|pointer| object.pointer(pointer)) {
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
    (kinds::kind_rules(&reference.kind.kind()).generated)(&json!({"metadata": {"name": reference.name}})).is_some()
}

#[derive(Default)]
struct Found<'a>(BTreeMap<(Dependency, &'a str), bool>);

impl<'a> Found<'a> {
    fn add(&mut self, kind: Dependency, mention: &'a Value, field: &str) {
        let name = text(&mention[field]);
        if !name.is_empty() {
            *self.0.entry((kind, name)).or_insert(true) &= mention["optional"] == true;
        }
    }

    fn pull_secrets(&mut self, holder: &'a Value) {
        items(&holder["imagePullSecrets"]).iter().for_each(|secret| self.add(Dependency::Secret, secret, "name"));
    }

    fn volume(&mut self, volume: &'a Value) {
        self.add(Dependency::ConfigMap, &volume["configMap"], "name");
        self.add(Dependency::Claim, &volume["persistentVolumeClaim"], "claimName");
        self.add(Dependency::Secret, &volume["secret"], "secretName");
        self.add(Dependency::Secret, &volume["azureFile"], "secretName");
        self.add(Dependency::Secret, &volume["csi"]["nodePublishSecretRef"], "name");
        for driver in ["cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos"] {
            self.add(Dependency::Secret, &volume[driver]["secretRef"], "name");
        }
        for source in items(&volume["projected"]["sources"]) {
            self.add(Dependency::ConfigMap, &source["configMap"], "name");
            self.add(Dependency::Secret, &source["secret"], "name");
        }
    }

    fn container(&mut self, container: &'a Value) {
        for variable in items(&container["env"]) {
            self.add(Dependency::ConfigMap, &variable["valueFrom"]["configMapKeyRef"], "name");
            self.add(Dependency::Secret, &variable["valueFrom"]["secretKeyRef"], "name");
        }
        for source in items(&container["envFrom"]) {
            self.add(Dependency::ConfigMap, &source["configMapRef"], "name");
            self.add(Dependency::Secret, &source["secretRef"], "name");
        }
    }
}
