//! Replicas go where there is room for them.

use muster_e2e::*;

use crate::{manifests::*, replicas::*, reports::*};

fn set_quota(member: &Cluster, pods: u32) {
    member.apply(&format!(
        "{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: pods}}, spec: {{hard: {{pods: '{pods}'}}}}}}"
    ));
    member.wait_for("ResourceQuota", "pods", "/status/hard/pods", pods.to_string());
}

/// For after the nodes are set up: a MemberCluster shows a change in them only later, which would not be quiet.
fn start(fleet: &Fleet) {
    fleet.muster.start();
    for member in fleet.members() {
        fleet.hub().wait_for_condition("MemberCluster", member.name(), "Ready", "True");
    }
}

const DIVIDE: &str = "replicas: {mode: Divide, rebalance: true, unschedulableAfter: 1s}";

#[test]
fn unschedulable_replicas_move_away_and_come_back_with_the_room() {
    let fleet = Fleet::builder().exclusive("a", Flavour::Full).build();
    let [hub, a] = fleet.clusters();
    a.set_room(Some(2));
    start(&fleet);
    hub.apply(&deployment("web", 10, "app:1"));
    hub.apply(&placement("web", DIVIDE));
    wait_for_sizes(&fleet, "a=2 b=8");
    wait_ready(hub, "web");
    assert_eq!(copy_status(hub, "Deployment", "web", "a")["message"], "has room for only 2 replicas");
    assert_rests(&fleet);

    let fewest = fewest_ready(&fleet, || {
        a.set_room(Some(4));
        wait_for_sizes(&fleet, "a=4 b=6");
        a.set_room(None);
        wait_for_sizes(&fleet, "a=5 b=5");
    });
    assert_eq!(fewest, 10);
}

#[test]
fn replicas_that_a_quota_refuses_move_away_and_those_that_fit_nowhere_are_reported() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    set_quota(a, 1);
    set_quota(b, 5);
    hub.apply(&deployment("web", 6, "app:1"));
    hub.apply(&placement("web", DIVIDE));
    wait_for_sizes(&fleet, "a=1 b=5");
    wait_ready(hub, "web");

    scale(hub, "Deployment", "web", 8);
    eventually(|| propagation(hub, "Deployment", "web"), |record| record["status"]["unplacedReplicas"] == 2);
    hub.wait_for("Deployment", "web", "/status/readyReplicas", 6);
    fleet.settle();

    set_quota(a, 10);
    wait_for_sizes(&fleet, "a=4 b=4");
    wait_ready(hub, "web");
}

#[test]
fn capacity_weighs_members_by_the_nodes_that_the_pods_can_use() {
    let fleet = Fleet::builder().exclusive("a", Flavour::Full).build();
    let [hub, a, b] = fleet.clusters();
    let watches_pods = || [a, b].map(|member| member.proxy().count(|request| request.is(Verb::Watch, "pods")) > 0);
    let add_node = |name: &str, cpus: u32, pool: &str, taints: &str| {
        a.apply(&format!(
            "{{apiVersion: v1, kind: Node, metadata: {{name: {name}, labels: {{pool: {pool}}}}}, spec: {{taints: [{taints}]}}}}"
        ));
        let room = json!({"cpu": cpus.to_string(), "pods": "100"});
        a.patch_status("Node", name, json!({"allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}));
    };
    let needing = |name, replicas, cpus: u32, selector: &str| {
        let container = format!("image: 'app:1', resources: {{requests: {{cpu: {cpus}}}}}}}], {selector}");
        hub.apply(&deployment(name, replicas, "app:1").replace("image: 'app:1'}]", &container));
    };
    // Every member has two nodes of 64 CPUs. With these, 40 CPUs fit four times in one member, and twice in the other.
    add_node("large", 100, "general", "");
    add_node("small", 39, "batch", "");
    add_node("reserved", 1000, "general", "{key: reserved, effect: NoSchedule}");
    needing("web", 3, 40, "");
    needing("batch", 4, 1, "nodeSelector: {pool: batch}");
    start(&fleet);
    assert_eq!(watches_pods(), [false, false]);

    hub.apply(&placement_of("all", DEPLOYMENTS, "replicas: {mode: Capacity}"));
    wait_ready(hub, "all");
    assert_eq!(watches_pods(), [true, true]);
    assert_eq!(["web", "batch"].map(|name| sizes(&fleet, "Deployment", name)), ["a=2 b=1", "a=4 b=0"]);

    scale(hub, "Deployment", "web", 7);
    assert_contains(&wait_for_reason(hub, "Placement", "all", "Ready", "NoRoom"), "room for 1 of its replicas");
    // The seventh is sent too, for a node autoscaler to see.
    eventually(|| sizes(&fleet, "Deployment", "web"), |sizes| ["a=5 b=2", "a=4 b=3"].contains(&sizes.as_str()));
    assert_contains(&fleet.cli(&["explain", "deploy/web"]).success(), "1 waiting for more nodes");
    scale(hub, "Deployment", "web", 0);
    wait_for_sizes(&fleet, "a=0 b=0");

    // Only its class lets a pod onto the reserved node.
    a.apply(
        "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: reserved}, handler: runsc,
          scheduling: {tolerations: [{key: reserved}]}}",
    );
    needing("sandboxed", 0, 200, "runtimeClassName: reserved");
    wait_for(|| sizes(&fleet, "Deployment", "sandboxed"), "a=0 b=0");
    fleet.settle();
    scale(hub, "Deployment", "sandboxed", 4);
    wait_for(|| sizes(&fleet, "Deployment", "sandboxed"), "a=4 b=0");
    wait_ready(hub, "all");
    assert_rests(&fleet);
}

#[test]
fn capacity_divides_every_kind_and_heeds_the_preferences() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    for cluster in [hub, a, b] {
        cluster.apply(&scalable_widget_definition());
    }
    set_quota(a, 600);
    set_quota(b, 200);
    hub.apply(&workload("ReplicaSet", "cache", 8));
    hub.apply(&workload("StatefulSet", "db", 8));
    hub.apply(&workload("Widget", "gear", 8).replace("apps/v1", "$ID.example.com/v1"));
    hub.apply(&format!("{}\n          completions: 4\n          parallelism: 4", job("import")));
    hub.apply(&wildcard_placement("all", "replicas: {mode: Capacity}"));
    let all = [("ReplicaSet", "cache"), ("StatefulSet", "db"), (WIDGET, "gear")];
    let each = || all.map(|(kind, name)| sizes(&fleet, kind, name));
    wait_for(each, ["a=6 b=2"; 3]);
    a.wait_for("Job", "import", "/spec/completions", 3);
    b.wait_for("Job", "import", "/spec/completions", 1);

    hub.apply(&wildcard_placement(
        "all",
        "replicas: {mode: Capacity, rebalance: true, preferences: {a: {}, b: {weight: 9}}}",
    ));
    wait_for(each, ["a=2 b=6"; 3]);
}
