//! What the other tests rely on: true counts of writes, and working tools.

use std::thread;

use muster_e2e::*;

use crate::{manifests::config_map, proxy::through};

#[test]
fn only_the_writes_that_reach_the_server_by_this_tests_way_in_are_counted() {
    let (a, bystander) = (Cluster::shared("a"), Cluster::shared("a"));
    a.apply(&config_map("by-the-administrator", "fast"));
    through(&bystander, &["create", "configmap", "by-another-test"]).success();
    through(&a, &["create", "configmap", "dry", "--dry-run=server"]).success();
    through(&a, &["auth", "can-i", "get", "pods"]).success();
    let fault = a.proxy().answer(403, Request::is_write);
    through(&a, &["create", "configmap", "never-arrives"]).fails(1, "injected");
    fault.lift();

    through(&a, &["create", "configmap", "counted"]).success();
    through(&a, &["create", "configmap", "counted"]).fails(1, "already exists");
    a.wait_present("ServiceAccount", "kube-public/default");
    let token = a.kubectl(&["-n", "kube-public", "create", "token", "default"]).success();
    through(&a, &["--token", token.trim(), "delete", "configmap", "counted"]).fails(1, "Forbidden");

    let writes = eventually(|| a.writes(), |writes| writes.len() >= 3);
    let seen: Vec<_> = writes.iter().map(|write| (write.verb.as_str(), write.name.as_str(), write.code)).collect();
    assert_eq!(seen, [("create", "counted", 201), ("create", "counted", 409), ("delete", "counted", 403)]);
    a.forget_writes();
    assert_eq!(a.writes(), []);
}

#[test]
fn a_fleet_is_not_quiet_while_something_writes_through_a_proxy() {
    let fleet = Fleet::builder().members(1).build();
    let [hub, _] = fleet.clusters();
    fleet.assert_quiet(seconds(1) / 4);

    thread::scope(|threads| {
        let quiet = threads.spawn(|| fleet.assert_quiet(seconds(60)));
        let write = || {
            through(hub, &["label", "--overwrite", "namespace", "$ID", "noisy=yes"]).success();
            quiet.is_finished()
        };
        wait_for(write, true);
        let complaint = quiet.join().unwrap_err().downcast::<String>().unwrap();
        assert!(complaint.contains("patch namespaces/"), "{complaint}");
    });
}

#[test]
fn helm_installs_a_chart_into_the_tests_namespace() {
    let fleet = Fleet::builder().members(0).build();
    let chart = fleet.file("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    fleet.file("chart/templates/settings.yaml", &config_map("settings", "charted"));
    fleet.hub().helm(&["install", "shop", chart.trim_end_matches("Chart.yaml")]).success();
    assert_eq!(fleet.hub().field("ConfigMap", "settings", "/data/mode"), "charted");
}

#[test]
fn muster_runs_through_the_proxies_and_comes_back_from_sigterm_and_sigkill() {
    let fleet = Fleet::start();
    let [hub, a] = fleet.clusters();
    assert_eq!(hub.field("MemberCluster", "a", "/status/id"), a.uid("Namespace", "kube-system"));
    eventually(|| hub.writes_to("memberclusters"), |writes| writes.iter().any(Write::created));
    assert!(fleet.cli(&["crds"]).success().contains("memberclusters.muster.dev"));

    fleet.muster.restart();
    fleet.muster.kill();
    assert_eq!(fleet.muster.http_get("/healthz"), None);
    a.proxy().cut();
    fleet.muster.start();
    hub.wait_for_condition("MemberCluster", "a", "Ready", "False");
}
