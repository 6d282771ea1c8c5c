use muster_e2e::*;

use crate::{manifests::*, replicas::*, reports::*};

#[test]
fn replicas_follow_the_preferences_and_move_only_under_rebalance() {
    let fleet = Fleet::builder().members(3).start();
    let hub = fleet.hub();
    for cluster in fleet.members().iter().chain([hub]) {
        cluster.apply(&scalable_widget_definition());
    }
    for (kind, name) in [("Deployment", "web"), ("ReplicaSet", "cache"), ("StatefulSet", "db")] {
        hub.apply(&workload(kind, name, 7));
    }
    hub.apply("{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {name: gear}, spec: {replicas: 7}}");
    let all = [("Deployment", "web"), ("ReplicaSet", "cache"), ("StatefulSet", "db"), (WIDGET, "gear")];
    let each = || all.map(|(kind, name)| sizes(&fleet, kind, name));
    // The Widgets' controller.
    let run_widgets = || {
        for member in fleet.members() {
            member.patch_status(WIDGET, "gear", json!({"replicas": member.field(WIDGET, "gear", "/spec/replicas")}));
        }
    };
    let divide = |rules: &str| hub.apply(&wildcard_placement("all", &format!("replicas: {{mode: Divide, {rules}}}")));

    divide("preferences: {a: {weight: 2}, b: {weight: 1}, c: {weight: 0, min: 1}}");
    wait_for(each, ["a=4 b=2 c=1"; 4]);
    run_widgets();
    wait_ready(hub, "all");
    assert_contains(&fleet.cli(&["status", "deploy/web"]).success(), "4/4");

    hub.kubectl(&["scale", "--replicas=10", "deploy/web", "rs/cache", "sts/db", "widgets.$ID.example.com/gear"])
        .success();
    wait_for(each, ["a=6 b=3 c=1"; 4]);
    run_widgets();

    let preferences = "preferences: {b: {weight: 100, max: 8}, '*': {weight: 1}}";
    divide(preferences);
    wait_ready(hub, "all");
    assert_eq!(each(), ["a=6 b=3 c=1"; 4]);

    divide(&format!("{preferences}, rebalance: true"));
    wait_for(each, ["a=1 b=8 c=1", "a=1 b=8 c=1", "a=1 b=8 c=1", "a=6 b=8 c=1"]);
    run_widgets();
    wait_for(each, ["a=1 b=8 c=1"; 4]);
    run_widgets();
    wait_ready(hub, "all");
    assert_rests(&fleet);

    divide("preferences: {b: {max: 7}}");
    assert_contains(&wait_for_reason(hub, "Placement", "all", "Ready", "NoRoom"), "room for 3 of its replicas");
    wait_for(|| propagation(hub, "Deployment", "web")["status"]["unplacedReplicas"].take(), 3);
}

#[test]
fn a_stateful_sets_ordinals_are_disjoint_and_never_shift() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    let pods = || [a, b].map(|member| ready_pods(member).join(" "));
    let db = "{apiVersion: apps/v1, kind: StatefulSet, name: db}";
    hub.apply(&workload("StatefulSet", "db", 2));
    hub.apply(&placement_of("db", db, "clusters: {names: [b]}"));
    wait_for(pods, ["", "db-0 db-1"]);
    let first = b.uid("Pod", "db-0");

    hub.apply(&placement_of("db", db, "replicas: {mode: Divide, rebalance: true}"));
    wait_for(pods, ["db-1000", "db-0"]);
    let second = a.uid("Pod", "db-1000");
    scale(hub, "StatefulSet", "db", 4);
    wait_for(pods, ["db-1000 db-1001", "db-0 db-1"]);
    assert_eq!([b.uid("Pod", "db-0"), a.uid("Pod", "db-1000")], [first, second]);

    // One that already runs in both members has the same ordinals twice.
    let queue = "{apiVersion: apps/v1, kind: StatefulSet, name: queue}";
    hub.apply(&workload("StatefulSet", "queue", 1));
    hub.apply(&placement_of("queue", queue, ""));
    wait_for(|| sizes(&fleet, "StatefulSet", "queue"), "a=1 b=1");
    wait_ready(hub, "queue");
    hub.apply(&placement_of("queue", queue, "replicas: {mode: Divide}"));
    assert_contains(&wait_for_reason(hub, "Placement", "queue", "Synced", "Refused"), "same ordinals in a and b");
    assert_eq!(sizes(&fleet, "StatefulSet", "queue"), "a=1 b=1");
}

#[test]
fn a_disruption_budget_is_divided_with_the_pods_that_it_selects() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    let budget = "PodDisruptionBudget";
    let minimums = |name| [a, b].map(|member| member.field(budget, name, "/spec/minAvailable"));
    for name in ["web", "other"] {
        hub.apply(&format!(
            "{{apiVersion: policy/v1, kind: {budget}, metadata: {{name: {name}}},
              spec: {{minAvailable: 3, selector: {{matchLabels: {{app: {name}}}}}}}}}"
        ));
    }
    let resources = format!("{DEPLOYMENTS}, {{apiVersion: policy/v1, kind: {budget}}}");
    hub.apply(&placement_of("all", &resources, "replicas: {mode: Divide}, failover: {after: 2s}"));
    hub.apply(&deployment("web", 4, "app:1"));
    wait_for(|| minimums("web"), [1, 1]);
    wait_for(|| minimums("other"), [3, 3]);
    hub.wait_for(budget, "web", "/status/disruptionsAllowed", 2);
    hub.wait_for(budget, "web", "/status/currentHealthy", 4);
    assert_contains(&fleet.cli(&["explain", "pdb/web"]).success(), "2 of 4");
    assert_rests(&fleet);

    a.proxy().cut();
    wait_for(|| minimums("web"), [1, 3]);
    a.proxy().restore();
    wait_for(|| minimums("web"), [0, 3]);
}
