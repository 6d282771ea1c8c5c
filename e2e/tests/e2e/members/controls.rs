//! Keeping things away from a member: suspension, taints and `spec.namespaces`.

use muster_e2e::*;

use super::*;
use crate::manifests::{DEPLOYMENTS, deployment, placement_of};

const NAMES: [&str; 4] = ["one", "two", "three", "four"];

fn is_copy_write(request: &Request) -> bool {
    request.is_write() && request.resource == "configmaps"
}

/// Waits until muster has seen the member's present spec.
fn wait_until_observed(hub: &Cluster, member: &str) {
    let generation = hub.field("MemberCluster", member, "/metadata/generation");
    wait_for(|| hub.condition("MemberCluster", member, "Ready")["observedGeneration"].take(), generation);
}

#[test]
fn suspend_waits_for_the_write_under_way_and_drops_those_that_are_queued() {
    let fleet = Fleet::builder().flag("--member-concurrency=1").start();
    let [hub, a, b] = fleet.clusters();
    place_config_maps(hub);
    NAMES.iter().for_each(|name| spread(hub, name, "slow", &[a, b]));
    let under_way = a.proxy().hold(is_copy_write);
    NAMES.iter().for_each(|name| spread(hub, name, "bad", &[b]));
    under_way.wait_for_hits(1);
    let sent = a.proxy().count(Request::is_write);

    hub.patch("MemberCluster", "a", json!({"spec": {"suspend": true}}));
    hub.wait_for_condition("MemberCluster", "a", "Suspended", "False");
    fleet.cli(&["suspend", "a", "--timeout=0s"]).fails(1, "writes that had begun have not ended");
    under_way.lift();
    assert!(fleet.cli(&["suspend", "a"]).success().starts_with("a is suspended: nothing is written"));
    a.patch("ConfigMap", "two", json!({"data": {"mode": "hotfix"}}));
    hub.delete("ConfigMap", "four");
    b.wait_absent("ConfigMap", "four");
    fleet.muster.restart();
    spread(hub, "two", "good", &[b]);
    a.stays(seconds(1), "ConfigMap", "two", "/data/mode", "hotfix");
    assert_eq!(a.proxy().count(Request::is_write), sent);

    assert_eq!(fleet.cli(&["resume", "a"]).success(), "a is resumed\n");
    a.wait_for("ConfigMap", "two", "/data/mode", "good");
    a.wait_absent("ConfigMap", "four");
}

#[test]
fn a_cordoned_member_keeps_its_copies_current_and_gets_only_what_tolerates_that() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    fleet.cli(&["cordon", "c"]).fails(1, "there is no member c; the members are a, b");
    place_config_maps(hub);
    spread(hub, "old", "slow", &[a, b]);
    fleet.cli(&["cordon", "a"]).success();
    wait_until_observed(hub, "a");
    assert_eq!(fleet.cli(&["cordon", "a"]).success(), "a was already cordoned\n");

    hub.apply(
        "
        apiVersion: muster.dev/v1alpha1
        kind: Placement
        metadata: {name: tolerant}
        spec:
          priority: 1
          resources: [{apiVersion: v1, kind: ConfigMap, name: tolerant}]
          clusters: {tolerations: [{key: muster.dev/cordon, operator: Exists}]}",
    );
    spread(hub, "new", "slow", &[b]);
    spread(hub, "tolerant", "slow", &[a, b]);
    spread(hub, "old", "fast", &[a, b]);
    assert!(!a.has("ConfigMap", "new"));

    assert_eq!(fleet.cli(&["uncordon", "a"]).success(), "a is uncordoned\n");
    a.wait_present("ConfigMap", "new");
}

#[test]
fn drain_waits_until_the_replicas_are_ready_elsewhere_and_lists_what_cannot_move() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    place_config_maps(hub);
    spread(hub, "settings", "slow", &[a, b]);
    hub.apply(&deployment("web", 4, "nginx"));
    hub.apply(&placement_of("fixed", "{apiVersion: apps/v1, kind: Deployment, name: fixed}", "priority: 1"));
    hub.apply(&placement_of("web", DEPLOYMENTS, "replicas: {mode: Divide}"));
    let replicas = |field: &str| [a, b].map(|member| member.field("Deployment", "web", field));
    wait_for(|| replicas("/status/readyReplicas"), [2, 2]);
    hub.apply(&deployment("fixed", 0, "nginx"));
    a.wait_present("Deployment", "fixed");

    b.set_readiness(Readiness::Never);
    assert!(fleet.cli(&["drain", "a"]).success().starts_with("a is being drained"));
    wait_for(|| replicas("/spec/replicas"), [2, 4]);
    let impatient = || fleet.cli(&["drain", "a", "--wait", "--timeout=0s"]);
    eventually(impatient, |it| !it.stderr.contains("to notice the drain")).fails(1, "/web: 2 replicas left");
    assert_eq!(replicas("/spec/replicas"), [2, 4]);

    b.set_readiness(Readiness::AtOnce);
    let drained = fleet.cli(&["drain", "a", "--wait"]);
    assert!(
        drained.stderr.contains("1 workload cannot move") && drained.stderr.contains("/fixed: its Placement neither"),
        "{drained:?}"
    );
    assert!(drained.success().starts_with("a is drained"));
    assert_eq!(replicas("/spec/replicas"), [0, 4]);

    fleet.cli(&["uncordon", "a"]).success();
    wait_for(|| replicas("/spec/replicas"), [2, 2]);
}

#[test]
fn only_the_namespaces_that_a_member_admits_place_there_queued_writes_included() {
    let fleet = Fleet::builder().flag("--member-concurrency=1").start();
    let [hub, a, b] = fleet.clusters();
    a.create_namespace();
    let under_way = a.proxy().hold(is_copy_write);
    place_config_maps(hub);
    NAMES.iter().for_each(|name| spread(hub, name, "slow", &[b]));
    under_way.wait_for_hits(1);

    let only_team_a = json!({"spec": {"namespaces": {"matchLabels": {"team": "a"}}}});
    hub.patch("MemberCluster", "a", only_team_a);
    wait_until_observed(hub, "a");
    under_way.lift();
    spread(hub, "later", "slow", &[b]);
    // The one that was under way arrives, and is removed like any copy in a member that is deselected.
    wait_for(|| a.deletes().len(), 1);
    assert_eq!(a.writes_to("configmaps").iter().filter(|write| write.created()).count(), 1);

    hub.patch("Namespace", "$ID", json!({"metadata": {"labels": {"team": "a"}}}));
    for name in NAMES.into_iter().chain(["later"]) {
        a.wait_present("ConfigMap", name);
    }
}
