//! The objects that were read, and how their fields are taken.

use std::collections::BTreeMap;

use muster_api::{GroupKind, ObjectKey};
use muster_plan::{
    bundle::is_built_in_namespaced,
    fields::is_void,
    json::{kind_of, put, text},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Nothing is translated.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{key} has the API version {given}, and muster reads only {known}")]
    Version { key: ObjectKey, given: String, known: String },
    #[error("no {0} was found; check --from, or export those too")]
    Lacks(&'static str),
    #[error("{0} is given twice, and differently; remove one")]
    Twice(ObjectKey),
    #[error("nothing was found in the namespace {0}; check -n")]
    Namespace(String),
}

/// The fields of an object that its type does not name.
pub type Rest = BTreeMap<String, Value>;

pub struct Source(BTreeMap<ObjectKey, Value>);

pub fn definitions() -> GroupKind {
    GroupKind::new("apiextensions.k8s.io", "CustomResourceDefinition")
}

impl Source {
    /// `default` is the namespace of what needs one and names none.
    pub fn new(objects: Vec<Value>, default: &str) -> Result<Self, Refusal> {
        let keyed = objects.into_iter().map(|mut object| {
            let kind = kind_of(&object);
            let is_namespaced = is_built_in_namespaced(&kind.group, &kind.kind).unwrap_or(match &*kind.group {
                "policy.karmada.io" | "scheduling.kubefed.io" => !kind.kind.starts_with("Cluster"),
                "types.kubefed.io" => !kind.kind.starts_with("FederatedCluster"),
                _ => false,
            });
            if is_namespaced && text(&object["metadata"]["namespace"]).is_empty() {
                put(&mut object, "/metadata/namespace", default.into());
            }
            (ObjectKey::new(kind, text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"])), object)
        });
        let mut all = BTreeMap::new();
        for (key, object) in keyed.filter(|(_, object)| object["metadata"]["deletionTimestamp"].is_null()) {
            if all.insert(key.clone(), object).is_some_and(|earlier| earlier != all[&key]) {
                return Err(Refusal::Twice(key));
            }
        }
        Ok(Self(all))
    }

    pub fn get(&self, key: &ObjectKey) -> Option<&Value> {
        self.0.get(key)
    }

    pub fn all(&self) -> impl Iterator<Item = (&ObjectKey, &Value)> {
        self.0.iter()
    }

    pub fn of(&self, group: &'static str, kind: &'static str) -> impl Iterator<Item = (&ObjectKey, &Value)> {
        self.all().filter(move |(key, _)| key.kind.is(group, kind))
    }

    /// `known` gives the version that a kind must have, if it is one of the old system's.
    pub fn check_versions(&self, known: impl Fn(&GroupKind) -> Option<&'static str>) -> Result<(), Refusal> {
        for (key, object) in self.all() {
            let (given, known) =
                (text(&object["apiVersion"]), known(&key.kind).map(|it| format!("{}/{it}", key.kind.group)));
            if let Some(known) = known.filter(|known| known != given) {
                return Err(Refusal::Version { key: key.clone(), given: given.into(), known });
            }
        }
        Ok(())
    }
}

/// What keeps an object from being translated: each field, with what to do about it.
#[derive(Default)]
pub struct Faults(pub Vec<(String, String)>);

impl Faults {
    pub fn add(&mut self, field: impl Into<String>, advice: impl Into<String>) {
        self.0.push((field.into(), advice.into()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An object's `spec`. The reader's message is left out, since it may quote a Secret's value.
    pub fn spec<T: DeserializeOwned + Default>(&mut self, object: &Value) -> T {
        serde_path_to_error::deserialize(&object["spec"]).unwrap_or_else(|error| {
            let path = format!("spec.{}", error.path());
            self.add(path.trim_end_matches('.'), "it is missing, incomplete or of the wrong type; correct it");
            T::default()
        })
    }

    pub fn unknown(&mut self, at: &str, rest: &Rest) {
        for (name, _) in rest.iter().filter(|(_, value)| !is_void(value)) {
            self.add(format!("{at}.{name}"), "muster has nothing like it; remove it");
        }
    }
}
