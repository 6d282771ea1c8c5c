//! `muster status --wait` ends on what the host says now, and what matches nothing says so.

use muster_e2e::*;

use crate::{manifests::*, overrides::override_of, replicas::*, reports::*};

const IMAGE: &str = "/spec/template/spec/containers/0/image";

fn wait(fleet: &Fleet, subject: &[&str]) -> Output {
    fleet.cli(&[&["status", "--wait", "--timeout=1m"], subject].concat())
}

#[test]
fn no_input_can_change_behind_a_ready_status() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    let member = |name, patch| drop(hub.patch("MemberCluster", name, patch));
    hub.wait_present("MemberCluster", "b");
    fleet.cli(&["cordon", "b"]).success();
    hub.apply(&config_map("settings", "slow"));
    hub.apply(&deployment_with("web", 1, "volumes: [{name: settings, configMap: {name: settings}}]"));
    hub.apply(&bundle("extra", &["{apiVersion: v1, kind: ConfigMap, metadata: {name: packed}}"]));
    hub.apply(&placement_of("web", &format!("{DEPLOYMENTS}, {{apiVersion: muster.dev/v1alpha1, kind: Bundle}}"), ""));
    wait(&fleet, &[]).success();
    assert!(!wait(&fleet, &["deploy/web"]).success().contains("packed"));

    // With muster stopped, every stored status goes on saying Ready.
    assert_eq!(fleet.muster.terminate(), Some(0));
    let at_once = || fleet.cli(&["status", "deploy/web", "--wait", "--timeout=0"]);
    let is_unhandled = || at_once().fails(1, "the latest change of its Overrides, members or dependencies");
    let tag = override_of("Override", "tag", DEPLOYMENTS, "{images: [{tag: '2'}]}");
    hub.apply(&tag);
    is_unhandled();
    hub.delete("Override", "tag");
    member("a", json!({"spec": {"suspend": true}}));
    is_unhandled();
    member("a", json!({"metadata": {"labels": {"owner": "ops"}}, "spec": {"suspend": null}}));
    at_once().fails(1, "not ready after 0s: muster is not running");
    hub.apply(&config_map("settings", "fast"));
    at_once().fails(1, "settings: muster has not yet handled its latest edit");
    fleet.cli(&["uncordon", "b"]).success();
    is_unhandled();
    fleet.muster.start();
    wait(&fleet, &["deploy/web"]).success();
    assert_eq!(b.field("Deployment", "web", "/status/readyReplicas"), 1);
    assert_eq!(a.field("ConfigMap", "settings", "/data/mode"), "fast");

    // Statuses from before there was a digest are not rewritten until somebody waits.
    wait(&fleet, &[]).success();
    assert_eq!(fleet.muster.terminate(), Some(0));
    for record in hub.list("Propagation") {
        hub.patch_status("Propagation", record["metadata"]["name"].as_str().unwrap(), json!({"inputsDigest": null}));
    }
    fleet.forget_writes();
    fleet.muster.start();
    fleet.assert_quiet(seconds(2));
    assert_eq!(fleet.writes(), []);
    hub.apply(&tag);
    wait(&fleet, &[]).success();
    assert_eq!([a, b].map(|member| member.field("Deployment", "web", IMAGE)), ["web:2"; 2]);
    assert!(propagation(hub, "ConfigMap", "packed")["status"]["inputsDigest"].is_string());
    wait(&fleet, &["-n", "no-$ID"]).fails(1, "does not exist in the host");

    hub.apply(&override_of("Override", "typo", "{apiVersion: apps/v1, kind: Deploymnet}", "{images: [{tag: '3'}]}"));
    wait(&fleet, &[]).fails(1, "Deploymnet");
    hub.delete("Override", "typo");
    hub.apply(&bundle("extra", &["{apiVersion: v1, kind: ConfigMap, metadata: {name: packed, namespace: other}}"]));
    wait(&fleet, &[]).fails(1, "manifests[0]");
}

#[test]
fn helm_waits_for_what_an_override_does_to_a_template() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, _] = fleet.clusters();
    hub.apply(&placement("shop", ""));
    let chart = fleet.file("shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    let chart = chart.trim_end_matches("/Chart.yaml");
    fleet.file("shop/templates/web.yaml", &deployment("web", 1, "web:1"));
    hub.helm(&["install", "shop", chart, "--wait", "--timeout=60s"]).success();

    fleet.file("shop/templates/tag.yaml", &override_of("Override", "tag", DEPLOYMENTS, "{images: [{tag: broken}]}"));
    hub.helm(&["upgrade", "shop", chart, "--wait", "--timeout=6s"]).fails(1, "not ready");
    hub.kubectl(&["wait", "--for=condition=Ready", "--timeout=60s", "override/tag"]).success();
    hub.kubectl(&["rollout", "status", "--timeout=500ms", "deploy/web"]).fails(1, "timed out");
}

#[test]
fn a_halted_rollout_ends_a_wait_and_its_correction_does_not() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let staged = |timeout| placement("app", &format!("rollout: {{timeout: {timeout}}}"));
    hub.apply(&deployment("web", 1, "web:broken"));
    hub.apply(&staged("1s"));
    wait(&fleet, &[]).fails(1, "it cannot become ready as it is: Placement");
    hub.apply(&staged("5m"));
    hub.apply(&deployment("web", 1, "web:2"));
    wait(&fleet, &[]).success();
    assert_eq!(a.field("Deployment", "web", IMAGE), "web:2");
}

#[test]
fn a_custom_object_is_given_time_for_its_first_status() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    for cluster in [hub, a] {
        cluster.apply(&format!("{WIDGET_DEFINITION}\n          subresources: {{status: {{}}}}"));
    }
    for name in ["gear", "unwatched"] {
        hub.apply(&format!("{{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {{name: {name}}}}}"));
    }
    hub.apply(&placement_of("all", "{apiVersion: $ID.example.com/v1, kind: Widget}", ""));
    assert_contains(&wait_for_state(hub, "Widget", "gear", "a", "Applied"), "has not written a status yet");
    a.patch_status(WIDGET, "gear", json!({"phase": "Failed", "message": "no such size"}));
    assert_eq!(wait_for_state(hub, "Widget", "gear", "a", "Failed"), "its phase is Failed: no such size");
    wait(&fleet, &["widgets.$ID.example.com/unwatched"]).success();
}

#[test]
fn what_matches_nothing_is_named_with_its_nearest_and_keeps_nothing_from_being_ready() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let resources = format!("{DEPLOYMENTS}, {{apiVersion: apps/v1, kind: Deployment, name: wbe}}");
    let rules = "{images: [{name: ngnix, tag: '2'}]}, {clusters: {names: [aa]}, images: [{tag: '3'}]}";
    let manifests = [
        deployment_with("web", 1, "").replace("web:1", "nginx:1"),
        placement_of("web", &resources, "replicas: {mode: Divide, preferences: {ab: {}, '*': {}}}"),
        override_of("Override", "tag", DEPLOYMENTS, rules),
    ];
    let remarks = [
        "resources[1] names Deployment wbe, which is not in the host (did you mean web?)",
        "replicas.preferences names ab, which is not a member (did you mean a?)",
        "rules[0].images names ngnix, which no container has (did you mean nginx?)",
        "rules[1].clusters names aa, which is not a member (did you mean a?)",
    ];
    manifests.iter().for_each(|manifest| drop(hub.apply(manifest)));
    wait(&fleet, &[]).success();
    eventually(|| fleet.cli(&["status"]).success(), |text| remarks.iter().all(|remark| text.contains(remark)));
    assert_eq!(hub.condition("Override", "tag", "Ready")["status"], "True");

    let members = format!("--members={}", fleet.file("a", &a.kubeconfig_text("a")));
    let proposed = fleet.file("proposed.yaml", &manifests.join("\n---\n"));
    let planned = fleet.cli(&["plan", "-f", &proposed, &members, "--federation=$ID"]);
    remarks.iter().for_each(|remark| assert_contains(&planned.stderr, remark));
    let explained = fleet.cli(&["explain", "deploy/web", &members, "--federation=$ID"]).success();
    assert_contains(&explained, "tag changes nothing in a");
    assert_rests(&fleet);

    hub.apply(&override_of("Override", "tag", DEPLOYMENTS, "{images: [{name: nginx, tag: '2'}]}"));
    wait_for(|| hub.condition("Override", "tag", "Unmatched"), Value::Null);
}
