//! Tells what people wrote in a host's object from what the host added.
//!
//! There is one rule: a field that nobody owns in `managedFields` is a default, or the work of admission. A client that
//! sends whole objects is credited with the defaults too, so for `kubectl apply` its own record of the manifest decides.

#[cfg(test)]
mod tests;

use serde_json::{Map, Value};

use crate::{
    fields::{ItemKeys, Manager, is_leaf, is_void, managers, stands_for},
    json::{child, items, text},
    obstacles::Obstacle,
};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const CLIENT_SIDE_APPLY: &str = "kubectl-client-side-apply";

/// What one field manager wrote of a value.
#[derive(Clone, Copy)]
struct Witness<'a> {
    owned: &'a Value,
    /// What it sent, if that is known.
    sent: Option<&'a Value>,
}

impl Witness<'_> {
    fn of_field(self, name: &str, entry: &str, value: &Value) -> Option<Self> {
        let sent = if let Some(sent) = self.sent { Some(sent.get(name)?) } else { None };
        // Writing the very value that the host had filled in makes nobody its owner.
        Some(Self { owned: self.owned.get(entry).or((sent == Some(value)).then_some(&Value::Null))?, sent })
    }

    fn of_item(self, key: (&str, &Value)) -> Option<Self> {
        let has_whole_key = |it: &&Value| key.1.as_object().into_iter().flatten().all(|(name, _)| !it[name].is_null());
        // The host may have changed an item's key, and then only the ownership tells.
        let sent =
            self.sent.and_then(|sent| items(sent).iter().filter(|it| stands_for(key, it)).max_by_key(has_whole_key));
        Some(Self { owned: self.owned.get(key.0)?, sent })
    }
}

/// The part of `manifest`, which was taken from the host's `object`, that someone wrote. That is all of it if the
/// object's managers cannot tell.
pub fn written(manifest: &Value, object: &Value) -> Value {
    let fits = |it: Manager| it.0["apiVersion"] == object["apiVersion"] || names_only_fields_of(it.fields(), object);
    let authors = || managers(object).filter(|it| it.subresource() != "status");
    if !manifest.is_object() || authors().next().is_none() || !authors().all(fits) {
        return manifest.clone();
    }
    let sent: Option<Value> = serde_json::from_str(text(&object["metadata"]["annotations"][LAST_APPLIED])).ok();
    let witnesses = Vec::from_iter(authors().map(|it| {
        let is_sender = it.name() == CLIENT_SIDE_APPLY && it.owns(["metadata", "annotations", LAST_APPLIED]);
        let sent = sent.as_ref().filter(|sent| is_sender && sent["apiVersion"] == it.0["apiVersion"]);
        Witness { owned: it.fields(), sent }
    }));
    let mut written = witnessed(manifest, &witnesses).unwrap_or_default();
    for field in ["apiVersion", "kind"] {
        written[field] = manifest[field].clone();
    }
    for (field, value) in ["name", "namespace"].iter().filter_map(|it| Some((it, manifest["metadata"].get(it)?))) {
        written["metadata"][field] = value.clone();
    }
    written
}

/// A manager that used another version of the kind may have had other names for its fields.
fn names_only_fields_of(owned: &Value, value: &Value) -> bool {
    owned.as_object().into_iter().flatten().filter(|(entry, _)| *entry != ".").all(|(entry, within)| {
        let item = || {
            let named = serde_json::from_str(entry.get(2..)?).ok()?;
            items(value).iter().find(|item| stands_for((entry, &named), item))
        };
        entry
            .strip_prefix("f:")
            .map_or_else(item, |name| value.get(name))
            .is_some_and(|it| names_only_fields_of(within, it))
    })
}

fn witnessed(value: &Value, witnesses: &[Witness]) -> Option<Value> {
    match value {
        _ if witnesses.iter().any(|it| is_leaf(it.owned)) => Some(match witnesses {
            [Witness { sent: Some(sent), .. }] => as_sent(value, sent),
            _ => value.clone(),
        }),
        Value::Object(fields) => {
            let field = |(name, value): (&String, &Value)| {
                let entry = format!("f:{name}");
                let witnesses = Vec::from_iter(witnesses.iter().filter_map(|it| it.of_field(name, &entry, value)));
                Some((name.clone(), witnessed(value, &witnesses)?))
            };
            let fields: Map<_, _> = fields.iter().filter_map(field).collect();
            (!fields.is_empty() || !witnesses.is_empty()).then_some(fields.into())
        }
        // The server records no owner for an empty list, whoever wrote it.
        Value::Array(list) if list.is_empty() => Some(value.clone()),
        Value::Array(list) => {
            let keys = Vec::from_iter(witnesses.iter().map(|it| ItemKeys::of(it.owned)));
            let item = |item| witnessed_item(item, keys.iter().find_map(|it| it.find(item))?, witnesses);
            let list = Vec::from_iter(list.iter().filter_map(item));
            (!list.is_empty()).then_some(list.into())
        }
        _ => (value.is_null() || !witnesses.is_empty()).then(|| value.clone()),
    }
}

/// A value that is owned whole, without the defaults that the host has put inside it.
fn as_sent(value: &Value, sent: &Value) -> Value {
    match (value, sent) {
        (Value::Object(fields), Value::Object(sent)) => {
            fields.iter().filter_map(|(name, value)| Some((name.as_str(), as_sent(value, sent.get(name)?)))).collect()
        }
        (Value::Array(list), Value::Array(sent)) if list.len() == sent.len() => {
            list.iter().zip(sent).map(|(value, sent)| as_sent(value, sent)).collect()
        }
        _ => value.clone(),
    }
}

/// Adds to `written` what `whole` has at `path`, in which `*` is each item that was written. Items are matched by
/// name, or else by their order.
pub fn add_at(written: &mut Value, whole: &Value, path: &str) {
    match path.split_once('/') {
        Some(("*", rest)) => {
            for (index, item) in written.as_array_mut().into_iter().flatten().enumerate() {
                let by_name = items(whole).iter().find(|it| !item["name"].is_null() && it["name"] == item["name"]);
                add_at(item, by_name.unwrap_or(&whole[index]), rest);
            }
        }
        Some((field, rest)) => written.get_mut(field).into_iter().for_each(|it| add_at(it, &whole[field], rest)),
        None if written.is_object() && !is_void(&whole[path]) => written[path] = whole[path].clone(),
        None => {}
    }
}

/// An item keeps the fields that identify it, even those that are defaults.
fn witnessed_item(item: &Value, key: (&str, &Value), of_list: &[Witness]) -> Option<Value> {
    let mut written = witnessed(item, &Vec::from_iter(of_list.iter().filter_map(|it| it.of_item(key))))?;
    if let Some((written, names)) = written.as_object_mut().zip(key.1.as_object()) {
        written.extend(names.keys().filter_map(|name| Some((name.clone(), item.get(name)?.clone()))));
    }
    Some(written)
}

/// Adds to `written` the fields of `whole` that are in the field set `owned`.
pub fn add_owned(written: &mut Value, whole: &Value, owned: &Value) {
    match (written, whole) {
        (Value::Object(written), Value::Object(fields)) => {
            for (name, value) in fields {
                let Some(owned) = owned.get(format!("f:{name}")) else { continue };
                match written.get_mut(name) {
                    Some(written) => add_owned(written, value, owned),
                    None => written.extend(owned_part(value, owned).map(|part| (name.clone(), part))),
                }
            }
        }
        (Value::Array(written), Value::Array(list)) => {
            let keys = ItemKeys::of(owned);
            for (index, item) in list.iter().enumerate() {
                let Some(key) = keys.find(item) else { continue };
                match written.iter_mut().find(|it| stands_for(key, it)) {
                    Some(written) => add_owned(written, item, &owned[key.0]),
                    None => {
                        let at = index.min(written.len());
                        written.splice(at..at, witnessed_item(item, key, &[Witness { owned, sent: None }]));
                    }
                }
            }
        }
        _ => {}
    }
}

fn owned_part(value: &Value, owned: &Value) -> Option<Value> {
    witnessed(value, &[Witness { owned, sent: None }])
}

/// The fields that the host filled in, and that are in the field set `rivals`.
pub fn contested(written: &Value, whole: &Value, rivals: &Value) -> Vec<Obstacle> {
    let under = |step: &str, entry: &str, found: Vec<Obstacle>| {
        let (step, entry) = (child("", step), child("", entry));
        found
            .into_iter()
            .map(move |it| Obstacle { pointer: step.clone() + &it.pointer, entry: entry.clone() + &it.entry })
    };
    match whole {
        _ if is_leaf(rivals) => {
            let is_filled_in = written.is_null() && !is_void(whole);
            Vec::from_iter(is_filled_in.then(|| Obstacle { pointer: String::new(), entry: String::new() }))
        }
        Value::Object(fields) => {
            let in_field = |(name, value): (&String, &Value)| {
                let entry = format!("f:{name}");
                Some(under(name, &entry, contested(&written[name], value, rivals.get(&entry)?)))
            };
            fields.iter().filter_map(in_field).flatten().collect()
        }
        // An item that the host added is not muster's to look after.
        Value::Array(list) => {
            let keys = ItemKeys::of(rivals);
            let in_item = |(index, own): (usize, &Value)| {
                let key = keys.find(own)?;
                let whole = list.iter().find(|it| stands_for(key, it))?;
                Some(under(&index.to_string(), key.0, contested(own, whole, &rivals[key.0])))
            };
            items(written).iter().enumerate().filter_map(in_item).flatten().collect()
        }
        _ => Vec::new(),
    }
}
