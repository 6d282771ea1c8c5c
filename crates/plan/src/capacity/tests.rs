use serde_json::json;

use super::*;

fn node(spec: Value) -> Value {
    json!({
        "metadata": {"name": "n1", "labels": {"zone": "a", "cores": "4"}},
        "spec": spec,
        "status": {
            "allocatable": {"cpu": "4", "memory": "8Gi", "pods": "10", "example.com/gpu": "2"},
            "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:00Z"}],
        },
    })
}

fn asking(requests: Value) -> Value {
    json!({"containers": [{"resources": {"requests": requests}}]})
}

fn room_on(node: &Value, pod_spec: &Value) -> u32 {
    room(&PodShape::read(pod_spec), [(&Node::read(node), &Requests::default())].into_iter()).unwrap()
}

#[test]
fn the_scarcest_resource_decides() {
    for (requests, expected) in [
        (json!({}), 10),
        (json!({"cpu": "1500m", "memory": "1Gi"}), 2),
        (json!({"cpu": "100m", "memory": "2Gi"}), 4),
        (json!({"example.com/gpu": 1}), 2),
        (json!({"example.com/tpu": 1}), 0),
        (json!({"example.com/tpu": 0}), 10),
    ] {
        assert_eq!(room_on(&node(json!({})), &asking(requests.clone())), expected, "{requests}");
    }
}

#[test]
fn scraps_on_several_nodes_do_not_add_up_to_a_pod() {
    let node = Node::read(&node(json!({})));
    let in_use = ["3", "3", "2", "9"].map(|cpu| Requests::of_pod(&asking(json!({"cpu": cpu}))));
    let shape = PodShape::read(&asking(json!({"cpu": "2"})));
    assert_eq!(room(&shape, in_use.iter().map(|in_use| (&node, in_use))), Some(1));
    assert_eq!(room(&shape, std::iter::empty()), None);
}

#[test]
fn a_pod_requests_what_the_scheduler_would_count() {
    let cpu = |cpu| json!({"resources": {"requests": {"cpu": cpu}}});
    let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": 1}}});
    let limited = |requests| json!({"resources": {"limits": {"cpu": 3}, "requests": requests}});
    for (pod_spec, cores) in [
        (json!({"containers": [cpu(1), cpu(2)], "initContainers": [cpu(2), cpu(2)]}), 3),
        (json!({"containers": [cpu(1)], "initContainers": [cpu(5), sidecar]}), 5),
        (json!({"containers": [cpu(1)], "initContainers": [sidecar, cpu(5)]}), 6),
        (json!({"containers": [cpu(2)], "initContainers": [sidecar], "overhead": {"cpu": 1}}), 4),
        (json!({"containers": [limited(json!({})), limited(json!({"cpu": 0}))]}), 3),
        (json!({"containers": [cpu(1)], "resources": {"requests": {"cpu": 7}}, "overhead": {"cpu": 1}}), 8),
        (json!({"containers": [cpu(1)], "resources": {"limits": {"cpu": 7}}}), 1),
        (json!({"containers": [{}], "resources": {"limits": {"cpu": 7}}}), 7),
    ] {
        let requests = Requests::of_pod(&pod_spec);
        assert_eq!((requests.get("cpu"), requests.get("pods")), (cores * 1000, 1), "{pod_spec}");
    }
}

#[test]
fn adding_a_pod_to_nothing_gives_its_requests() {
    let (pod, mut in_use) = (Requests::of_pod(&asking(json!({"cpu": 1, "example.com/gpu": 1}))), Requests::default());
    in_use.add(&pod);
    assert_eq!(in_use, pod);
}

#[test]
fn selectors_and_required_affinity_rule_nodes_out() {
    let any_of = |terms: Value| json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}});
    let term =
        |key, operator, value| json!({"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]});
    let named = |name| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
    for (pod_spec, fits) in [
        (json!({"nodeSelector": {"zone": "a"}}), true),
        (json!({"nodeSelector": {"zone": "a", "disk": ""}}), false),
        (json!({"nodeName": "n2"}), false),
        (any_of(json!([term("zone", "In", "b"), term("cores", "Gt", "3")])), true),
        (any_of(json!([term("zone", "NotIn", "a"), term("cores", "Lt", "4"), term("zone", "Gt", "1")])), false),
        (any_of(json!([term("disk", "NotIn", "ssd")])), true),
        (any_of(json!([term("disk", "Exists", ""), term("zone", "DoesNotExist", ""), {}])), false),
        (any_of(json!([named("n1")])), true),
        (any_of(json!([named("n2")])), false),
    ] {
        assert_eq!(room_on(&node(json!({})), &pod_spec) > 0, fits, "{pod_spec}");
    }
}

#[test]
fn taints_and_cordons_keep_away_pods_that_do_not_tolerate_them() {
    let tainted = |effect| json!({"taints": [{"key": "gpu", "value": "yes", "effect": effect}]});
    for (spec, tolerations, fits) in [
        (tainted("PreferNoSchedule"), json!([]), true),
        (tainted("NoExecute"), json!([]), false),
        (tainted("NoSchedule"), json!([{"key": "gpu", "value": "yes"}]), true),
        (tainted("NoSchedule"), json!([{"key": "gpu", "value": "no"}]), false),
        (tainted("NoSchedule"), json!([{"key": "gpu", "operator": "Exists", "effect": "NoExecute"}]), false),
        (json!({"unschedulable": true}), json!([]), false),
        (json!({"unschedulable": true}), json!([{"operator": "Exists"}]), true),
    ] {
        assert_eq!(
            room_on(&node(spec.clone()), &json!({"tolerations": tolerations})) > 0,
            fits,
            "{spec} {tolerations}"
        );
    }
}

#[test]
fn a_heartbeat_changes_nothing_but_a_node_that_is_not_ready_has_no_room() {
    let mut later = node(json!({}));
    later["status"]["conditions"][0]["lastHeartbeatTime"] = json!("2026-01-01T00:05:00Z");
    assert_eq!(Node::read(&later), Node::read(&node(json!({}))));
    later["status"]["conditions"][0]["status"] = json!("Unknown");
    assert_eq!(room_on(&later, &json!({})), 0);
}

#[test]
fn a_pod_tolerates_the_taint_of_an_extended_resource_that_it_asks_for() {
    let tainted = |key, effect| node(json!({"taints": [{"key": key, "value": "present", "effect": effect}]}));
    let gpu = json!({"containers": [{"resources": {"limits": {"example.com/gpu": 1}}}]});
    assert_eq!(room_on(&tainted("example.com/gpu", "NoSchedule"), &gpu), 2);
    assert_eq!(room_on(&tainted("example.com/gpu", "NoExecute"), &gpu), 0);
    assert_eq!(room_on(&tainted("example.com/gpu", "NoSchedule"), &asking(json!({"cpu": 1}))), 0);
    assert_eq!(room_on(&tainted("cpu", "NoSchedule"), &asking(json!({"cpu": 1}))), 0);
}

#[test]
fn a_runtime_class_adds_its_tolerations_its_selector_and_its_overhead() {
    let node = Node::read(&node(json!({"taints": [{"key": "sandbox", "effect": "NoSchedule"}]})));
    for (zone, expected) in [("a", 2), ("b", 0)] {
        let scheduling = json!({"nodeSelector": {"zone": zone}, "tolerations": [{"key": "sandbox"}]});
        let class = RuntimeClass::read(&json!({"scheduling": scheduling, "overhead": {"podFixed": {"cpu": 1}}}));
        let shape = PodShape::read(&asking(json!({"cpu": 1}))).under(&class);
        assert_eq!(room(&shape, [(&node, &Requests::default())].into_iter()), Some(expected));
    }
}
