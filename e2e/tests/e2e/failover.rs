//! A member that stays unreachable loses its work to the others.

use muster_e2e::*;

use crate::{manifests::*, replicas::*, reports::*};

#[test]
fn the_total_is_restored_after_a_failover_and_under_rebalance_so_are_the_weights() {
    let fleet = Fleet::start();
    let [hub, a] = fleet.clusters();
    let names = ["settled", "homing", "pinned"];
    let rules = [
        "replicas: {mode: Divide}, failover: {after: 1s}",
        "replicas: {mode: Divide, rebalance: true}, failover: {after: 1s}",
        "replicas: {mode: Divide}, failover: {after: 1s}, clusters: {names: [a]}",
    ];
    for (name, rules) in names.into_iter().zip(rules) {
        hub.apply(&deployment(name, 4, "app:1"));
        hub.apply(&placement_of(name, &format!("{{apiVersion: apps/v1, kind: Deployment, name: {name}}}"), rules));
    }
    let each = || names.map(|name| sizes(&fleet, "Deployment", name));
    names.iter().for_each(|name| wait_ready(hub, name));
    assert_eq!(each(), ["a=2 b=2", "a=2 b=2", "a=4"]);

    a.proxy().cut();
    wait_for(each, ["a=2 b=4", "a=2 b=4", "a=4"]);
    for name in ["settled", "homing"] {
        let failed_over = |copy: &Value| copy["message"].to_string().contains("failed over");
        eventually(|| copy_status(hub, "Deployment", name, "a"), failed_over);
        wait_ready(hub, name);
        hub.kubectl(&["rollout", "status", "--timeout=60s", "deploy", name]).success();
    }
    hub.wait_for_condition("Deployment", "pinned", "Available", "False");
    assert_eq!(hub.field("Deployment", "pinned", "/status/readyReplicas"), Value::Null);
    wait_for_reason(hub, "Placement", "pinned", "Ready", "Unreachable");
    assert_rests(&fleet);

    a.proxy().restore();
    wait_for(each, ["a=0 b=4", "a=2 b=2", "a=4"]);
    names.iter().for_each(|name| wait_ready(hub, name));
    hub.wait_for("Deployment", "pinned", "/status/readyReplicas", 4);
    assert_eq!(a.deletes(), []);
}
