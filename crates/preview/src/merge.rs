//! The three-way merge of a client-side apply, which no API server offers.

use muster_plan::{
    fields::{item_entry, managers},
    json::items,
};
use serde_json::{Map, Value};

/// `live` with `new` laid over it, and without what `last` had and `new` has not. The object's own `managedFields` say
/// which lists merge by key; without `by_key`, every list is replaced.
pub fn three_way(live: &Value, last: &Value, new: &Value, by_key: bool) -> Value {
    let owners: Vec<_> = managers(live).filter(|_| by_key).map(|manager| manager.fields()).collect();
    merge(live, last, new, &owners)
}

fn merge(live: &Value, last: &Value, new: &Value, owners: &[&Value]) -> Value {
    match new {
        Value::Object(fields) => {
            let mut merged = live.as_object().cloned().unwrap_or_default();
            merged.retain(|name, _| last.get(name).is_none() || fields.contains_key(name));
            for (name, value) in fields {
                let owners: Vec<_> = owners.iter().filter_map(|owned| owned.get(format!("f:{name}"))).collect();
                // The defaults of one strategy are refused under another.
                let is_other = name == "strategy" && value.get("type").is_some_and(|it| *it != live[name]["type"]);
                let old = if is_other { &Value::Null } else { &live[name] };
                match value {
                    Value::Null => merged.remove(name),
                    _ => merged.insert(name.clone(), merge(old, &last[name], value, &owners)),
                };
            }
            merged.into()
        }
        Value::Array(list) => {
            let Some(keys) = owners.iter().find_map(|owned| keys_of(owned)) else { return new.clone() };
            // An item may leave out a key that has a default.
            let same = |a: &Value, b: &Value| keys.keys().all(|k| a.get(k).zip(b.get(k)).is_none_or(|(a, b)| a == b));
            let among = |list: &[Value], item: &Value| list.iter().find(|other| same(other, item)).cloned();
            let given = list.iter().map(|item| {
                let [old, was] = [live, last].map(|list| among(items(list), item).unwrap_or_default());
                let owners: Vec<_> = owners.iter().filter_map(|owned| item_entry(owned, &old)).collect();
                merge(&old, &was, item, &owners)
            });
            let others = items(live).iter().filter(|it| among(list, it).or_else(|| among(items(last), it)).is_none());
            given.chain(others.cloned()).collect()
        }
        _ => new.clone(),
    }
}

fn keys_of(owned: &Value) -> Option<Map<String, Value>> {
    owned.as_object()?.keys().find_map(|entry| serde_json::from_str(entry.strip_prefix("k:")?).ok())
}

/// The part of `value` that a field set holds.
pub fn owned_part(value: &Value, owned: &Value) -> Value {
    match value {
        _ if owned.as_object().is_none_or(Map::is_empty) => value.clone(),
        Value::Object(fields) => {
            let part =
                |(name, value): (&String, _)| Some((name.clone(), owned_part(value, owned.get(format!("f:{name}"))?)));
            fields.iter().filter_map(part).collect()
        }
        Value::Array(list) => list.iter().filter_map(|item| Some(owned_part(item, item_entry(owned, item)?))).collect(),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_file_dropped_goes_and_what_others_added_stays() {
        let fields = json!({"f:spec": {"f:containers": {r#"k:{"name":"app"}"#: {"f:name": {}, "f:args": {}}}}});
        let app = json!({"name": "app", "args": ["a", "b"], "tty": true, "imagePullPolicy": "Always"});
        let live = json!({
            "metadata": {"managedFields": [{"fieldsV1": fields}]},
            "spec": {"containers": [app, {"name": "old"}, {"name": "injected"}], "paused": true, "replicas": 3},
        });
        let last = json!({"spec": {"containers": [{"name": "app", "tty": true}, {"name": "old"}], "paused": true}});
        let new = json!({"spec": {"containers": [{"name": "first"}, {"name": "app", "args": ["c"]}]}});

        let app = json!({"name": "app", "args": ["c"], "imagePullPolicy": "Always"});
        let containers = json!([{"name": "first"}, app, {"name": "injected"}]);
        assert_eq!(three_way(&live, &last, &new, true)["spec"], json!({"containers": containers, "replicas": 3}));
        assert_eq!(three_way(&live, &last, &new, false)["spec"]["containers"], new["spec"]["containers"]);
        assert_eq!(owned_part(&live, &fields), json!({"spec": {"containers": [{"name": "app", "args": ["a", "b"]}]}}));
    }
}
