use muster_api::{GroupKind, Labels, ObjectKey, Override, Placement, ReplicaRecord, Time};
use serde_json::{Value, from_value};

use super::*;
use crate::json::put;

/// A divided Deployment in `a`, with one edit. `b` is not selected, and `c` is cordoned.
fn digest_with(pointer: &str, value: Value) -> String {
    let member = |env: &str, taints: Value| json!({"labels": {"env": env, "site": "one"}, "spec": {"taints": taints}});
    let mut host = json!({
        "members": {"a": member("prod", json!([])), "b": member("lab", json!([])), "c": member("prod", taint("NoSchedule"))},
        "rules": {"resources": [], "clusters": {"selector": {"matchLabels": {"env": "prod"}}}},
        "override": {"metadata": {"namespace": "shop", "name": "site", "uid": "u", "generation": 1}, "spec": {
            "resources": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
            "rules": [{"images": [{"tag": "${cluster.labels.site}"}]}],
        }},
    });
    put(&mut host, pointer, value);
    let members = host["members"].as_object().unwrap().iter().map(|(name, it)| Member {
        name: name.as_str().into(),
        uid: name.clone(),
        labels: from_value(it["labels"].clone()).unwrap(),
        spec: from_value(it["spec"].clone()).unwrap(),
        link: Default::default(),
    });
    let overrides = from_value::<Option<Override>>(host["override"].clone()).unwrap();
    let need = host["neededIn"].as_str().map(|name| Dependent {
        member: name.into(),
        placement: None,
        former: false,
        hold: None,
    });
    let (key, labels) = (ObjectKey::new(GroupKind::new("apps", "Deployment"), "shop", "web"), Labels::new());
    let inputs = Inputs {
        template: Subject { key: &key, labels: &labels, home_labels: Some(&labels) },
        holder: None,
        placement: &Placement::new("web", from_value(host["rules"].clone()).unwrap()).into(),
        overrides: &Vec::from_iter(overrides.map(|it| Arc::new(it.into()))),
        members: &Vec::from_iter(members.map(Arc::new)),
        dependents: need.as_slice(),
        propagation: &PropagationSpec {
            replicas: Some(ReplicaRecord { total: 2, divided: true, ..ReplicaRecord::default() }),
            clusters: vec![ClusterRecord::new("a".into(), "", "a", Time::default())],
            ..PropagationSpec::default()
        },
    };
    inputs.digest()
}

fn taint(effect: &str) -> Value {
    json!([{"key": "example.com/wait", "effect": effect}])
}

fn unedited() -> String {
    digest_with("/nothing", Value::Null)
}

#[test]
fn whatever_can_alter_a_copy_alters_the_digest() {
    for (pointer, value) in [
        ("/override", Value::Null),
        ("/override/metadata/generation", json!(2)),
        ("/members/a/labels/site", json!("two")),
        ("/members/a/labels/env", json!("lab")),
        ("/members/a/spec/suspend", json!(true)),
        ("/members/a/spec/leave", json!("Remove")),
        ("/members/a/spec/taints", taint("NoExecute")),
        ("/members/a/spec/namespaces", json!({"matchLabels": {"team": "other"}})),
        ("/members/b/labels/env", json!("prod")),
        ("/members/c/spec/taints", json!([])),
        ("/members/d", json!({"labels": {"env": "prod"}, "spec": {}})),
        ("/rules/suspend", json!(true)),
        ("/rules/replicas/mode", json!("Capacity")),
        ("/rules/clusters/tolerations", json!([{"operator": "Exists"}])),
        ("/rules/clusters/standby", json!({"names": ["b"]})),
        ("/neededIn", json!("b")),
    ] {
        assert_ne!(digest_with(pointer, value), unedited(), "{pointer}");
    }
}

#[test]
fn what_cannot_alter_a_copy_costs_no_write() {
    for (pointer, value) in [
        ("/members/a/labels/owner", json!("ops")),
        ("/members/a/spec/taints", taint("NoSchedule")),
        ("/members/a/spec/memoryBudget", json!("1Gi")),
        ("/members/b/spec/suspend", json!(true)),
        ("/members/b/labels/site", json!("two")),
        ("/members/c/spec/taints", taint("NoExecute")),
        ("/members/d", json!({"labels": {}, "spec": {}})),
        ("/rules/priority", json!(5)),
        ("/neededIn", json!("a")),
    ] {
        assert_eq!(digest_with(pointer, value), unedited(), "{pointer}");
    }
}

#[test]
fn the_digest_is_a_stored_format() {
    assert_eq!(unedited(), format!("{:016x}", digest("{}\na a selected u/1/0=one")));
}
