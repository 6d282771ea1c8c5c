//! Tools that are pointed at the hub see the health of the fleet.

mod conventions;

use std::path::Path;

use muster_e2e::*;

use crate::{manifests::*, replicas::*, reports::*};

fn rollout(hub: &Cluster, object: &str, timeout: &str) -> Output {
    hub.kubectl(&["rollout", "status", object, "--timeout", timeout])
}

fn available(hub: &Cluster, object: &str, timeout: &str) -> Output {
    hub.kubectl(&["wait", "--for=condition=Available", object, "--timeout", timeout])
}

/// The first columns that `kubectl get` prints.
fn row(hub: &Cluster, object: &str, columns: usize) -> String {
    let row = hub.kubectl(&["get", "--no-headers", object]).success();
    row.split_whitespace().take(columns).collect::<Vec<_>>().join(" ")
}

fn kubectl_and_helm_follow_the_fleet(rules: &str, half_ready: &str) {
    let fleet = Fleet::start();
    let [hub, _, b] = fleet.clusters();
    let chart = fleet.file("shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    let chart = Path::new(&chart).parent().unwrap().to_str().unwrap();
    for (kind, name) in [("Deployment", "web"), ("StatefulSet", "db"), ("ReplicaSet", "cache")] {
        fleet.file(&format!("shop/templates/{name}.yaml"), &workload(kind, name, 4));
    }
    fleet.file("shop/templates/agent.yaml", &workload("DaemonSet", "agent", 1).replace("replicas: 1", ""));
    hub.apply(&placement_of("shop", WORKLOADS, rules));

    b.set_readiness(Readiness::Never);
    hub.helm(&["install", "shop", chart, "--wait", "--timeout=4s"]).fails(1, "not ready");
    wait_for(|| row(hub, "deploy/web", 2), half_ready);
    for object in ["deploy/web", "sts/db", "ds/agent"] {
        rollout(hub, object, "500ms").fails(1, "timed out");
    }
    available(hub, "deploy/web", "500ms").fails(1, "timed out");

    hub.helm(&["uninstall", "shop"]).success();
    wait_for(|| fleet.members().iter().flat_map(|member| member.list("Pod")).count(), 0);
    b.set_readiness(Readiness::After(seconds(1)));
    hub.helm(&["install", "shop", chart, "--wait", "--timeout=60s"]).success();
    let replicas = if rules.is_empty() { 4 } else { 2 };
    assert_eq!(ready_pods(b).len(), 3 * replicas + 2);
    for object in ["deploy/web", "sts/db", "ds/agent"] {
        rollout(hub, object, "60s").success();
    }
    available(hub, "deploy/web", "60s").success();
    let rows = [("deploy/web", 4), ("sts/db", 2), ("rs/cache", 4), ("ds/agent", 6)];
    let rows = rows.map(|(object, columns)| row(hub, object, columns));
    assert_eq!(rows, ["web 4/4 4 4", "db 4/4", "cache 4 4 4", "agent 2 2 2 2 2"]);
    assert_rests(&fleet);
}

#[test]
fn duplicated_workloads_are_as_healthy_as_their_worst_member() {
    kubectl_and_helm_follow_the_fleet("", "web 0/4");
}

#[test]
fn divided_workloads_add_up() {
    kubectl_and_helm_follow_the_fleet("replicas: {mode: Divide}", "web 2/4");
}

#[test]
fn a_template_claims_only_what_every_member_has_shown() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&deployment("web", 2, "app:1"));
    hub.apply(&placement("web", ""));
    rollout(hub, "deploy/web", "60s").success();

    let held = b.proxy().hold(Request::is_write);
    hub.apply(&deployment("web", 2, "app:2"));
    a.wait_for("Deployment", "web", "/status/observedGeneration", 2);
    rollout(hub, "deploy/web", "2s").fails(1, "timed out");
    assert_eq!(hub.field("Deployment", "web", "/status/observedGeneration"), 1);
    held.lift();
    rollout(hub, "deploy/web", "60s").success();
    assert_eq!(hub.field("Deployment", "web", "/status/observedGeneration"), 2);

    let withdrawn = |why: &str| {
        assert_eq!(hub.wait_for_condition("Deployment", "web", "Available", "False")["message"], why);
        assert_eq!(row(hub, "deploy/web", 2), "web 0/2");
        assert_eq!(sizes(&fleet, "Deployment", "web"), "a=2 b=2");
    };
    hub.delete("Placement", "web");
    withdrawn("no Placement selects it");
    assert_rests(&fleet);

    hub.apply(&placement("web", ""));
    available(hub, "deploy/web", "60s").success();
    fleet.cli(&["release", "--placement", "web"]).success();
    withdrawn(&format!("Placement {}/web has released it", fleet.id()));
}

#[test]
fn a_rollout_costs_the_host_a_few_writes_however_many_pods_change() {
    let fleet = Fleet::builder().members(3).start();
    let hub = fleet.hub();
    let one_at_a_time = "\n          strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}";
    hub.apply(&(deployment("web", 10, "app:1") + one_at_a_time));
    hub.apply(&placement("web", ""));
    wait_ready(hub, "web");
    fleet.settle();
    fleet.forget_writes();

    let set_readiness = |readiness| fleet.members().iter().for_each(|member| member.set_readiness(readiness));
    set_readiness(Readiness::Never);
    hub.apply(&(deployment("web", 10, "app:2") + one_at_a_time));
    for member in ["a", "b", "c"] {
        wait_for_state(hub, "Deployment", "web", member, "Applied");
    }
    hub.forget_writes();
    set_readiness(Readiness::After(seconds(1)));
    rollout(hub, "deploy/web", "60s").success();
    fleet.settle();
    // Thirty Pods were replaced, in ten steps a second apart. Reports come 6, 12 and then 24 seconds apart.
    for resource in ["deployments", "propagations", "placements"] {
        let writes = hub.writes_to(resource);
        assert!((1..=6).contains(&writes.len()), "{writes:#?}");
    }
    assert!(fleet.members().iter().all(|member| member.writes().len() == 1), "{:#?}", fleet.writes());
}

#[test]
fn an_ordinary_host_keeps_its_own_status_and_the_placement_says_so() {
    let fleet = Fleet::builder().members(1).exclusive("hub", Flavour::Full).start();
    let [host, a] = fleet.clusters();
    a.set_readiness(Readiness::Never);
    host.apply(&placement_of("web", DEPLOYMENTS, ""));
    host.apply(&deployment("web", 2, "app:1"));
    let condition = host.wait_for_condition("Placement", "web", "HostRunsWorkloads", "True");
    assert_contains(&condition["message"].to_string(), "kube-controller-manager writes its status");
    wait_for_state(host, "Deployment", "web", "a", "Applied");
    host.wait_for("Deployment", "web", "/status/readyReplicas", 2);

    a.set_readiness(Readiness::AtOnce);
    wait_ready(host, "web");
    fleet.settle();
    assert_eq!(host.writes_to("deployments"), []);
}
