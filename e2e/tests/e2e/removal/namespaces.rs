//! A namespace is deleted in the host.

use muster_e2e::*;

use super::*;
use crate::{manifests::*, reports::*};

#[test]
fn only_our_copies_go_with_a_namespace() {
    let fleet = Fleet::builder().members(3).start();
    let [hub, a, b, c] = fleet.clusters();
    // The Namespace is itself a copy in a, which has an object of its own there, and in b, which has none.
    let rules = "onDelete: Delete, clusters: {names: [a, b]}";
    hub.apply(&cluster_placement_of("namespace", "{apiVersion: v1, kind: Namespace, name: $ID}", rules));
    wait_for_reason(hub, "ClusterPlacement", "namespace", "Ready", "Ready");
    hub.apply(&config_map("settings", "on"));
    hub.apply(&deployment("web", 1, "web:1"));
    hub.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}",
    );
    hub.apply(&wildcard_placement("all", ""));
    hub.wait_for("Placement", "all", "/status/readyCopies", 9);
    let own = [a, c].map(|member| member.apply(&config_map("own", "on")));

    hub.delete("Namespace", "$ID");

    b.wait_absent("Namespace", "$ID");
    wait_released(a, "Namespace", "$ID");
    wait_for(|| hub.list("Propagation").len(), 0);
    for (member, own) in [a, c].into_iter().zip(own) {
        assert_eq!(["ConfigMap", "Deployment", "Service"].map(|kind| copies(member, kind).len()), [0; 3]);
        assert_eq!(member.get("ConfigMap", "own"), Some(own));
        assert_eq!(member.field("Namespace", "$ID", "/status/phase"), "Active");
    }
}

#[test]
fn orphan_holds_though_the_placement_went_with_its_namespace_while_muster_was_down() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    hub.apply(&config_map("settings", "on"));
    hub.apply(&deployment("web", 1, "web:1"));
    hub.apply(&placement_of("web", &format!("{CONFIG_MAPS}, {DEPLOYMENTS}"), "onDelete: Orphan"));
    hub.wait_for("Placement", "web", "/status/readyCopies", 2);
    let running = pods(a);

    fleet.muster.kill();
    hub.delete("Namespace", "$ID");
    hub.wait_absent("Namespace", "$ID");
    fleet.muster.start();

    wait_released(a, "ConfigMap", "settings");
    wait_released(a, "Deployment", "web");
    wait_for(|| hub.list("Propagation").len(), 0);
    assert_eq!((pods(a), a.deletes()), (running, vec![]));
}

#[test]
fn a_destroyed_member_holds_up_neither_a_namespace_nor_its_own_unjoining() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&config_map("settings", "on"));
    hub.apply(&placement_of("web", CONFIG_MAPS, ""));
    wait_ready(hub, "web");

    b.proxy().cut();
    hub.delete("Namespace", "$ID");
    a.wait_absent("ConfigMap", "settings");
    hub.wait_absent("Namespace", "$ID");
    wait_for_state(hub, "ConfigMap", "settings", "b", "Unreachable");

    hub.wait_for_condition("MemberCluster", "b", "Ready", "False");
    assert_contains(&fleet.cli(&["unjoin", "b", "--remove"]).success(), "any copies in it stay");
    wait_for(|| hub.list("Propagation").len(), 0);
}

#[test]
fn a_lease_a_release_record_or_a_platform_tools_object_keeps_a_namespace() {
    let fleet = Fleet::builder().members(3).start();
    let [hub, a, b, c] = fleet.clusters();
    hub.apply(&cluster_placement_of("namespace", "{apiVersion: v1, kind: Namespace, name: $ID}", "onDelete: Delete"));
    hub.wait_for("ClusterPlacement", "namespace", "/status/readyCopies", 3);
    a.apply("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: own}}");
    b.apply(&config_map("sh.helm.release.v1.own.v1", "on"));
    let owner = format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: view, uid: {}}}",
        c.uid("ClusterRole", "view")
    );
    c.apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: own, ownerReferences: [{owner}]}}}}"));

    hub.delete("Namespace", "$ID");

    [a, b, c].into_iter().for_each(|member| wait_released(member, "Namespace", "$ID"));
}
