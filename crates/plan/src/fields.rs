//! Reads `managedFields`: who wrote what.
//!
//! Whoever changes or removes a field takes it from its owner. So a copy has drifted exactly when muster no longer owns
//! all that it applied, and what a member's admission or controllers add never counts.

use std::sync::{Arc, Mutex, PoisonError};

use muster_api::{Interner, labels};
use serde_json::{Map, Value, json};

use crate::json::{digest, items, text};

/// One entry of an object's `managedFields`.
#[derive(Clone, Copy)]
pub struct Manager<'a>(pub &'a Value);

pub fn managers(object: &Value) -> impl Iterator<Item = Manager<'_>> {
    items(&object["metadata"]["managedFields"]).iter().map(Manager)
}

/// The entry by which muster applied its label, if the object is a copy.
pub fn applier(object: &Value) -> Option<Manager<'_>> {
    managers(object).find(|manager| manager.is_ours() && manager.owns(["metadata", "labels", labels::FEDERATION]))
}

impl<'a> Manager<'a> {
    pub fn name(self) -> &'a str {
        text(&self.0["manager"])
    }

    pub fn subresource(self) -> &'a str {
        text(&self.0["subresource"])
    }

    pub fn applied(self) -> bool {
        self.0["operation"] == "Apply"
    }

    pub fn fields(self) -> &'a Value {
        &self.0["fieldsV1"]
    }

    /// Whether this is the entry that muster's applies make.
    pub fn is_ours(self) -> bool {
        self.name() == labels::MANAGER && self.applied() && self.subresource().is_empty()
    }

    /// Whether it is one of Kubernetes' own controllers.
    pub fn is_system(self) -> bool {
        matches!(self.name(), "kube-controller-manager" | "kube-scheduler" | "kube-apiserver" | "k3s")
            || self.name().contains("clusterrole-aggregation-controller")
    }

    pub fn owns<'p>(self, path: impl IntoIterator<Item = &'p str>) -> bool {
        path.into_iter().try_fold(self.fields(), |node, field| node.get(format!("f:{field}"))).is_some()
    }

    /// For a JSON pointer without escapes.
    pub fn owns_at(self, pointer: &str) -> bool {
        self.owns(pointer.split('/').skip(1))
    }
}

/// The entry among `owned` that stands for this item of a list.
pub fn item_entry<'a>(owned: &'a Value, item: &Value) -> Option<&'a Value> {
    owned.get(item_key(owned, item)?)
}

/// The key of that entry.
pub fn item_key<'a>(owned: &'a Value, item: &Value) -> Option<&'a str> {
    ItemKeys::of(owned).find(item).map(|(key, _)| key)
}

/// The keys of a list's entries, each with the fields or the value that it names, for looking up many items.
pub(crate) struct ItemKeys<'a>(Vec<(&'a str, Value)>);

impl<'a> ItemKeys<'a> {
    pub fn of(owned: &'a Value) -> Self {
        let keys = owned.as_object().into_iter().flat_map(Map::keys).filter(|key| !key.starts_with("f:"));
        Self(keys.filter_map(|key| Some((key.as_str(), serde_json::from_str(key.get(2..)?).ok()?))).collect())
    }

    pub fn find(&self, item: &Value) -> Option<(&'a str, &Value)> {
        self.0.iter().map(|(key, named)| (*key, named)).find(|it| stands_for(*it, item))
    }
}

pub(crate) fn stands_for((key, named): (&str, &Value), item: &Value) -> bool {
    match named {
        // The item may leave out a key that has a default.
        Value::Object(fields) if key.starts_with("k:") => {
            fields.iter().all(|(k, v)| item.get(k).is_none_or(|own| own == v))
        }
        _ => key.starts_with("v:") && named == item,
    }
}

/// The fields of a copy's body that people or add-ons in its member have written, as JSON.
pub(crate) fn rival_fields(copy: &Value) -> Option<Box<str>> {
    let mut all = json!({});
    for rival in
        managers(copy).filter(|it| it.name() != labels::MANAGER && it.subresource().is_empty() && !it.is_system())
    {
        unite(&mut all, rival.fields());
    }
    all.as_object_mut()?.retain(|entry, _| entry != "f:metadata" && entry != "f:status");
    (!is_leaf(&all)).then(|| all.to_string().into())
}

/// The fields that have any owner.
pub fn all_owned(object: &Value) -> Value {
    let mut all = json!({});
    managers(object).for_each(|manager| unite(&mut all, manager.fields()));
    all
}

pub fn unite(all: &mut Value, more: &Value) {
    for (key, subtree) in more.as_object().into_iter().flatten() {
        if let Some(all) = all.as_object_mut() {
            unite(all.entry(key).or_insert_with(|| json!({})), subtree);
        }
    }
}

pub(crate) fn is_leaf(owned: &Value) -> bool {
    owned.as_object().is_none_or(|children| children.is_empty())
}

/// The server keeps no owner for these.
pub fn is_void(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_void),
        _ => false,
    }
}

/// The paths of what is `wanted` and not `owned`. Of a part that is lost whole, it gives only the first.
fn unowned(wanted: &Value, owned: &Value) -> Vec<String> {
    let within = |step: &dyn Fn() -> String, value: &Value, owned: Option<&Value>| {
        let rests = match owned {
            Some(owned) if is_leaf(owned) => Vec::new(),
            Some(owned) => unowned(value, owned),
            None if is_void(value) => Vec::new(),
            None => vec![unowned(value, &Value::Null).into_iter().next().unwrap_or_default()],
        };
        Vec::from_iter(rests.into_iter().map(|rest| step() + &rest))
    };
    match wanted {
        Value::Object(fields) => {
            let field = |(name, value)| within(&|| format!(".{name}"), value, owned.get(format!("f:{name}")));
            fields.iter().flat_map(field).collect()
        }
        Value::Array(list) if !owned.is_null() => {
            let keys = ItemKeys::of(owned);
            let item = |(index, item)| within(&|| format!("[{index}]"), item, keys.find(item).map(|it| &owned[it.0]));
            list.iter().enumerate().flat_map(item).collect()
        }
        _ => Vec::new(),
    }
}

/// In a schemaless map, an owner that has lost its last field reads the same as one that owns the map whole. Tells the
/// two apart while the live object is at hand.
fn drop_hollow(owned: &mut Value, live: &Value, others: &[&Value]) {
    let Some(children) = owned.as_object_mut() else { return };
    children.retain(|entry, owned| {
        let Some(live) = entry.strip_prefix("f:").map(|name| &live[name]).filter(|live| live.is_object()) else {
            return true;
        };
        let others: Vec<_> = others.iter().filter_map(|other| other.get(entry)).collect();
        if is_leaf(owned) {
            return !is_void(live) && others.iter().all(|other| is_leaf(other));
        }
        drop_hollow(owned, live, &others);
        !is_leaf(owned)
    });
}

/// The fields of a copy that muster owns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owned {
    json: Arc<str>,
    pub digest: u64,
}

impl Owned {
    pub(crate) fn bytes(&self) -> usize {
        self.json.len()
    }

    pub(crate) fn fields(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// The paths of the fields of `manifest` that someone else has changed or removed.
    pub fn lost(&self, mut manifest: Value) -> Vec<String> {
        for identity in ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"] {
            crate::json::cut(&mut manifest, identity);
        }
        unowned(&manifest, &self.fields())
    }
}

/// Shares the text of equal field sets, which the copies of one template nearly always have.
#[derive(Default)]
pub struct OwnedPool(Mutex<Interner<str>>);

impl OwnedPool {
    pub fn read(&self, object: &Value, ours: Manager) -> Owned {
        let others: Vec<_> = managers(object).filter(|other| !other.is_ours()).map(Manager::fields).collect();
        let mut fields = ours.fields().clone();
        drop_hollow(&mut fields, object, &others);
        let json = fields.to_string();
        Owned { digest: digest(&json), json: self.0.lock().unwrap_or_else(PoisonError::into_inner).intern(json) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lost(manifest: &Value, live: Value, ours: Value, other: Value) -> Option<String> {
        let mut live = live;
        live["metadata"]["managedFields"] = json!([
            {"manager": "muster", "operation": "Apply", "fieldsV1": ours},
            {"manager": "other", "operation": "Update", "fieldsV1": other},
        ]);
        OwnedPool::default().read(&live, managers(&live).next().unwrap()).lost(manifest.clone()).pop()
    }

    #[test]
    fn a_field_that_another_manager_took_is_named() {
        let manifest = json!({"kind": "Pod", "spec": {"containers": [{"name": "app", "image": "a", "resources": {}}]}});
        let container = |fields| json!({"f:spec": {"f:containers": {r#"k:{"name":"app"}"#: fields}}});
        let whole = container(json!({".": {}, "f:name": {}, "f:image": {}}));
        assert_eq!(lost(&manifest, manifest.clone(), whole, json!({})), None);
        let part = container(json!({".": {}, "f:name": {}}));
        let found = lost(&manifest, manifest.clone(), part, container(json!({"f:image": {}})));
        assert_eq!(found.as_deref(), Some(".spec.containers[0].image"));
    }

    #[test]
    fn an_atomic_map_is_told_from_one_that_lost_its_last_field() {
        let manifest = json!({"spec": {"size": 1}});
        let ours = || json!({"f:spec": {}});
        assert_eq!(lost(&manifest, manifest.clone(), ours(), json!({})), None);
        let changed = lost(&manifest, json!({"spec": {"size": 2}}), ours(), json!({"f:spec": {"f:size": {}}}));
        let removed = lost(&manifest, json!({"spec": {}}), ours(), json!({}));
        assert_eq!([changed.as_deref(), removed.as_deref()], [Some(".spec.size"); 2]);
    }
}
