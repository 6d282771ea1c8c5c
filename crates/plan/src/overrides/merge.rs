//! The strategic merge: maps merge, null removes, the lists in [`Merger::keys`] merge by key, and others are replaced.

use muster_api::GroupKind;
use serde_json::{Map, Value, json};

use crate::{
    json::{child, items, text},
    kinds::{KindRules, ListKeys, kind_rules},
    pods::CONTAINERS,
};

const DIRECTIVE: &str = "$patch";

/// Refuses the directives that [`merge`] would not act on.
pub fn check(patch: &Value) -> Result<(), String> {
    if patch[DIRECTIVE] == "delete" {
        return Err("it cannot delete the whole object; exclude that in the Placement".into());
    }
    check_within(patch)
}

fn check_within(patch: &Value) -> Result<(), String> {
    for (name, value) in patch.as_object().into_iter().flatten() {
        if name == DIRECTIVE && !matches!(text(value), "delete" | "replace" | "merge") {
            return Err("$patch must be delete, replace or merge".into());
        }
        let unsupported = ["$retainKeys", "$setElementOrder", "$deleteFromPrimitiveList"];
        if let Some(directive) = unsupported.into_iter().find(|directive| name.starts_with(directive)) {
            return Err(format!("{directive} is not supported; use $patch: replace, or a jsonPatch"));
        }
        check_within(value)?;
    }
    items(patch).iter().try_for_each(check_within)
}

pub fn merge(kind: &GroupKind, manifest: &mut Value, patch: &Value) -> Result<(), String> {
    let rules = kind_rules(kind);
    let mut pods = rules.pod_specs(manifest);
    if rules.pod_spec.is_none() {
        let is_named = |spec: &Value| items(&spec["containers"]).iter().all(|container| container["name"].is_string());
        pods.retain(|pointer| manifest.pointer(pointer).is_some_and(is_named));
    }
    Merger { rules, pods }.value(manifest, patch, "")
}

struct Merger<'a> {
    rules: &'a KindRules,
    pods: Vec<String>,
}

impl Merger<'_> {
    /// `path` is a JSON pointer without the indexes of lists.
    fn keys(&self, path: &str) -> Option<ListKeys> {
        let by = |first| Some(ListKeys { first, second: None });
        let by_both = |first, second, default| Some(ListKeys { first, second: Some((second, default)) });
        if let Some(in_pod) = self.pods.iter().find_map(|pod| path.strip_prefix(pod)?.strip_prefix('/')) {
            return match in_pod.split_once('/') {
                Some((list, in_container)) if CONTAINERS.contains(&list) => match in_container {
                    "env" | "resources/claims" => by("name"),
                    "ports" => by_both("containerPort", "protocol", "TCP"),
                    "volumeMounts" => by("mountPath"),
                    "volumeDevices" => by("devicePath"),
                    _ => None,
                },
                _ => match in_pod {
                    _ if CONTAINERS.contains(&in_pod) => by("name"),
                    "volumes" | "imagePullSecrets" | "schedulingGates" | "resourceClaims" => by("name"),
                    "hostAliases" => by("ip"),
                    "topologySpreadConstraints" => by_both("topologyKey", "whenUnsatisfiable", ""),
                    _ => None,
                },
            };
        }
        self.rules.list_keys.iter().find(|(list, _)| *list == path).map(|(_, keys)| *keys)
    }

    fn value(&self, target: &mut Value, patch: &Value, path: &str) -> Result<(), String> {
        match patch {
            Value::Object(fields) => {
                let mut merged = match target.take() {
                    Value::Object(old) if patch[DIRECTIVE] != "replace" => old,
                    _ => Map::new(),
                };
                for (name, value) in fields.iter().filter(|(name, _)| *name != DIRECTIVE) {
                    if value.is_null() || value[DIRECTIVE] == "delete" {
                        merged.remove(name);
                    } else {
                        self.value(merged.entry(name).or_insert(Value::Null), value, &child(path, name))?;
                    }
                }
                *target = merged.into();
            }
            Value::Array(changes) => *target = self.list(items(target), changes, path)?.into(),
            _ => *target = patch.clone(),
        }
        Ok(())
    }

    /// Items keep their order and new ones go last, so a pod's first container stays first, and a new variable can
    /// refer to the others.
    fn list(&self, old: &[Value], changes: &[Value], path: &str) -> Result<Vec<Value>, String> {
        let [replace, merge, delete] = ["replace", "merge", "delete"].map(|word| json!({DIRECTIVE: word}));
        let keys = self.keys(path);
        if keys.is_none() && changes.iter().any(|item| *item == merge || item[DIRECTIVE] == "delete") {
            return Err(format!("the items of {path} have no key to merge or delete by; give the whole list"));
        }
        let keeps = keys.is_some() && !changes.contains(&replace) && !changes.contains(&delete);
        let mut merged = if keeps { old.to_vec() } else { Vec::new() };
        for change in changes.iter().filter(|item| ![&replace, &merge, &delete].contains(item)) {
            let mut places = keys.map_or(Ok(Vec::new()), |keys| keys.find(&merged, change, changes, path))?;
            if change[DIRECTIVE] == "delete" {
                places.into_iter().rev().for_each(|place| _ = merged.remove(place));
                continue;
            }
            if places.is_empty() {
                places.push(merged.len());
                merged.push(Value::Null);
            }
            places.into_iter().try_for_each(|place| self.value(&mut merged[place], change, path))?;
        }
        Ok(merged)
    }
}

impl ListKeys {
    /// The places in `list` of the items that `change`, which is one of `changes`, means.
    fn find(self, list: &[Value], change: &Value, changes: &[Value], path: &str) -> Result<Vec<usize>, String> {
        let Self { first, second } = self;
        if change[first].is_null() {
            return Err(format!("each item of {path} needs its {first}, to be merged by"));
        }
        let mut places: Vec<_> = (0..list.len()).filter(|&place| list[place][first] == change[first]).collect();
        let Some((second, default)) = second else { return Ok(places) };
        let is_alone = places.len() == 1 && changes.iter().filter(|other| other[first] == change[first]).count() == 1;
        // Without a default, the second key is a setting that a patch may mean to change.
        if !(is_alone && (change[second].is_null() || default.is_empty())) {
            let wanted = change[second].as_str().unwrap_or(default);
            places.retain(|&place| list[place][second].as_str().unwrap_or(default) == wanted);
        }
        Ok(places)
    }
}
