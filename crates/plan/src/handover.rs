//! The changes of field ownership that adopt an object, clear the way for an apply, and release a copy. None changes
//! what runs.

use muster_api::labels;
use serde_json::{Map, Value, json};

use crate::{
    fields::{Manager, item_entry, managers, unite},
    json::{cut, put},
    marks,
    obstacles::Obstacle,
    tracking::is_predecessors,
};

/// Fields that stay with their manager whatever the template says: taking them would restart pods, or cut ties.
const LEFT: [&str; 3] = [
    "/f:metadata/f:finalizers",
    "/f:metadata/f:ownerReferences",
    "/f:spec/f:template/f:metadata/f:annotations/f:kubectl.kubernetes.io~1restartedAt",
];

/// What the member generates for a Job. Karmada sends both empty, and so owns them.
const GENERATED: [&str; 2] = ["/f:spec/f:selector", "/f:spec/f:template/f:metadata/f:labels"];

/// The labels by which Karmada and KubeFed know what they may change and delete.
pub const PREDECESSORS: [&str; 2] = ["karmada.io/managed", "kubefed.io/managed"];
/// The field manager of what muster leaves of their fields.
const HEIR: &str = "before-adoption";

/// A merge patch that gives muster the fields of whoever installed `live`, so that the apply of `manifest` after it
/// leaves none of theirs behind. The replica count is left out: an apply that omitted it would reset it.
pub fn take_over(live: &Value, manifest: &Value, replicas_at: Option<&str>) -> Option<Value> {
    let replicas = replicas_at.map(|pointer| pointer.replace('/', "/f:"));
    let mut body = manifest.clone();
    for pointer in ["/apiVersion", "/kind", "/metadata"].into_iter().chain(replicas_at) {
        cut(&mut body, pointer);
    }
    let bodiless = body.as_object().is_none_or(Map::is_empty);
    let is_predecessor =
        |manager: Manager| PREDECESSORS.iter().any(|label| manager.owns(["metadata", "labels", label]));
    let installed = |manager: Manager| {
        let eligible = manager.subresource().is_empty() && !manager.is_system();
        let touches = is_predecessor(manager) || overlaps(if bodiless { manifest } else { &body }, manager.fields());
        manager.is_ours() || (eligible && touches && manager.0["apiVersion"] == manifest["apiVersion"])
    };
    let generated =
        GENERATED.into_iter().filter(|_| manifest["kind"] == "Job" && manifest["spec"]["selector"].is_null());
    let (mut taken, mut entries) = (json!({}), Vec::new());
    for manager in managers(live) {
        let mut entry = manager.0.clone();
        if installed(manager) {
            let (mut fields, mut left) = (manager.fields().clone(), json!({}));
            for pointer in
                LEFT.into_iter().chain(generated.clone()).chain(replicas.as_deref()).filter(|_| !manager.is_ours())
            {
                if let Some(subtree) = detach(&mut fields, pointer) {
                    put(&mut left, pointer, subtree);
                }
            }
            unite(&mut taken, &fields);
            entry["fieldsV1"] = left;
            if is_predecessor(manager) {
                entry["manager"] = HEIR.into();
            }
        }
        if entry["fieldsV1"] != json!({}) {
            entries.push(entry);
        }
    }
    let mut metadata = predecessors_marks(live, manifest);
    if taken != json!({}) {
        entries.push(entry(labels::MANAGER, "Apply", &manifest["apiVersion"], taken));
        metadata["managedFields"] = entries.into();
    }
    (!metadata.is_null()).then(|| json!({"metadata": guarded(live, metadata)}))
}

/// The metadata of a merge patch that removes what Karmada or KubeFed put on a copy of theirs, whoever owns it.
fn predecessors_marks(live: &Value, manifest: &Value) -> Value {
    let (mut removal, is_theirs) =
        (Value::Null, PREDECESSORS.iter().any(|label| live["metadata"]["labels"][label] == "true"));
    for map in ["labels", "annotations"].into_iter().filter(|_| is_theirs) {
        let keys = live["metadata"][map].as_object().into_iter().flat_map(Map::keys);
        keys.filter(|key| is_predecessors(key) && manifest["metadata"][map][key].is_null())
            .for_each(|key| removal[map][key] = Value::Null);
    }
    removal
}

/// A merge patch that makes muster the only owner of these fields, so that its next apply removes them.
pub fn take_obstacles(live: &Value, obstacles: &[Obstacle]) -> Value {
    let entry = |manager: Manager| {
        let mut entry = manager.0.clone();
        for obstacle in obstacles {
            if manager.is_ours() {
                put(&mut entry["fieldsV1"], &obstacle.entry, json!({}));
            } else {
                detach(&mut entry["fieldsV1"], &obstacle.entry);
            }
        }
        Some(entry).filter(|entry| entry["fieldsV1"] != json!({}))
    };
    json!({"metadata": guarded(live, json!({"managedFields": Vec::from_iter(managers(live).filter_map(entry))}))})
}

/// As [`take_obstacles`], for fields that have drifted. Should the apply not follow, the lack of a stamp calls for it.
pub fn take_drifted(live: &Value, fields: &[Obstacle]) -> Value {
    let mut metadata = marks::without(&[labels::APPLIED]);
    metadata["managedFields"] = take_obstacles(live, fields)["metadata"]["managedFields"].take();
    json!({"metadata": guarded(live, metadata)})
}

/// A merge patch that takes muster's label, annotations and field ownership off a copy. `left_by` names who may take it
/// back unasked.
pub fn release(live: &Value, left_by: Option<&str>) -> Value {
    let mut entries: Vec<_> = managers(live).filter(|m| m.name() != labels::MANAGER).map(|m| m.0.clone()).collect();
    if entries.is_empty() {
        // On an object without any manager, the next apply finds every field owned by "before-first-apply".
        entries.push(entry("released", "Update", &live["apiVersion"], json!({"f:metadata": {"f:name": {}}})));
    }
    let mut metadata = marks::without(&labels::COPY_ANNOTATIONS);
    metadata["labels"][labels::FEDERATION] = Value::Null;
    metadata["annotations"][labels::LEFT_BY] = left_by.into();
    metadata["managedFields"] = entries.into();
    json!({"metadata": guarded(live, metadata)})
}

/// `metadata`, with the preconditions that tie a write to exactly this state of the object.
pub fn guarded(live: &Value, mut metadata: Value) -> Value {
    for field in ["uid", "resourceVersion"] {
        metadata[field] = live["metadata"][field].clone();
    }
    metadata
}

fn entry(manager: &str, operation: &str, api_version: &Value, fields: Value) -> Value {
    json!({"manager": manager, "operation": operation, "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": fields})
}

/// Whether `owned` holds any value that `wanted` sets.
fn overlaps(wanted: &Value, owned: &Value) -> bool {
    let within =
        |value, owned: Option<&Value>| owned.is_some_and(|owned| *owned == json!({}) || overlaps(value, owned));
    match wanted {
        Value::Object(fields) => fields.iter().any(|(name, value)| within(value, owned.get(format!("f:{name}")))),
        Value::Array(list) => list.iter().any(|item| within(item, item_entry(owned, item))),
        _ => false,
    }
}

/// Takes a subtree out of a field set. The maps above it go too once they own nothing else: an apply would remove a map
/// that it finds owned whole, with the subtree in it.
fn detach(fields: &mut Value, pointer: &str) -> Option<Value> {
    let path = pointer.strip_prefix('/')?;
    let children = fields.as_object_mut()?;
    let (child, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let child = &child.replace("~1", "/").replace("~0", "~");
    if rest.is_empty() {
        return children.remove(child);
    }
    let subtree = detach(children.get_mut(child)?, rest)?;
    if children[child].as_object().is_none_or(|left| left.keys().all(|key| key == ".")) {
        children.remove(child);
    }
    Some(subtree)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owners(patch: &Value) -> Vec<(&str, &Value)> {
        managers(patch).map(|manager| (manager.name(), manager.fields())).collect()
    }

    #[test]
    fn nothing_of_karmada_is_left_on_its_copy_even_without_managers() {
        let labels = json!({"karmada.io/managed": "true", "app": "web", "notkarmada.io/a": "b"});
        let mut live = json!({"metadata": {"labels": labels, "annotations": {"work.karmada.io/name": "web"}}});
        let manifest = json!({"apiVersion": "apps/v1", "spec": {"replicas": 2}});
        let patch = take_over(&live, &manifest, Some("/spec/replicas")).unwrap();
        assert_eq!(patch["metadata"]["labels"], json!({"karmada.io/managed": null}));
        assert_eq!(patch["metadata"]["annotations"], json!({"work.karmada.io/name": null}));

        let fields = json!({"f:metadata": {"f:labels": {"f:karmada.io/managed": {}}}, "f:spec": {"f:replicas": {}}});
        live["metadata"]["managedFields"] =
            json!([entry("karmada-controller-manager", "Update", &manifest["apiVersion"], fields)]);
        let patch = take_over(&live, &manifest, Some("/spec/replicas")).unwrap();
        assert_eq!(Vec::from_iter(managers(&patch).map(Manager::name)), [HEIR, "muster"]);
    }

    #[test]
    fn adoption_takes_the_installers_fields_but_not_replicas_a_restart_or_a_bystanders() {
        let restarted = json!({"f:metadata": {"f:annotations": {"f:kubectl.kubernetes.io/restartedAt": {}}}});
        let version = json!("apps/v1");
        let helm =
            json!({"f:spec": {"f:paused": {}, "f:replicas": {}, "f:minReadySeconds": {}, "f:template": restarted}});
        let mesh = json!({"f:metadata": {"f:labels": {"f:mesh": {}}}});
        let entries = [entry("helm", "Update", &version, helm), entry("mesh", "Update", &version, mesh.clone())];
        let live = json!({"metadata": {"uid": "u", "resourceVersion": "7", "managedFields": entries}});
        let manifest = json!({"apiVersion": version, "spec": {"paused": false, "replicas": 2}});

        let patch = take_over(&live, &manifest, Some("/spec/replicas")).unwrap();

        let left = json!({"f:spec": {"f:replicas": {}, "f:template": restarted}});
        let taken = json!({"f:spec": {"f:paused": {}, "f:minReadySeconds": {}}});
        assert_eq!(owners(&patch), [("helm", &left), ("mesh", &mesh), ("muster", &taken)]);
        assert_eq!([&patch["metadata"]["uid"], &patch["metadata"]["resourceVersion"]], ["u", "7"]);
    }
}
