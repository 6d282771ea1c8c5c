//! The template stays, and what selects it or its members changes.

use muster_e2e::*;

use super::*;
use crate::{manifests::*, reports::*};

#[test]
fn a_label_that_is_off_for_five_seconds_deletes_nothing_and_stops_no_pod() {
    let fleet = Fleet::builder().build();
    let [hub, a, b] = fleet.clusters();
    fleet.muster.remove_flag("--removal-delay");
    fleet.muster.start();
    for member in ["a", "b"] {
        hub.wait_for_condition("MemberCluster", member, "Ready", "True");
        select(hub, member);
    }
    hub.apply(&config_map("settings", "on"));
    hub.apply(&deployment("web", 1, "web:1"));
    hub.apply(&deployment("worker", 4, "worker:1"));
    let divided = format!("{IN_PROD}, priority: 1, replicas: {{mode: Divide}}");
    hub.apply(&placement_of("worker", "{apiVersion: apps/v1, kind: Deployment, name: worker}", &divided));
    hub.apply(&placement_of("rest", &format!("{CONFIG_MAPS}, {DEPLOYMENTS}"), IN_PROD));
    fleet.cli(&["status", "--wait"]).success();
    let running = pods(a);
    assert_eq!(running.len(), 3);

    deselect(hub, "a");
    assert_contains(&wait_for_state(hub, "Deployment", "worker", "a", "Removing"), "it stays until");
    stays(seconds(5), || pods(a), running.clone());
    select(hub, "a");

    wait_for_state(hub, "Deployment", "worker", "a", "Ready");
    fleet.cli(&["status", "--wait"]).success();
    assert_eq!((pods(a), a.deletes()), (running, vec![]));
    assert_eq!(b.field("Deployment", "worker", "/spec/replicas"), 2);
}

#[test]
fn a_deselected_copy_waits_for_the_delay_and_its_replacement_and_a_claim_stays() {
    let fleet = Fleet::builder().flag("--removal-delay=1h").start();
    let [hub, a, b] = fleet.clusters();
    let resources = format!("{CONFIG_MAPS}, {DEPLOYMENTS}, {{apiVersion: v1, kind: PersistentVolumeClaim}}");
    let place_in =
        |member: &str| hub.apply(&placement_of("web", &resources, &format!("clusters: {{names: [{member}]}}")));
    hub.apply(&config_map("settings", "on"));
    hub.apply(&deployment("web", 1, "web:1"));
    hub.apply(&claim("data"));
    place_in("a");
    wait_for_state(hub, "Deployment", "web", "a", "Ready");
    let data = a.wait_present("PersistentVolumeClaim", "data")["metadata"]["uid"].take();

    b.set_readiness(Readiness::Never);
    place_in("b");
    let since = || propagation(hub, "Deployment", "web")["spec"]["clusters"][0]["leaving"]["since"].take();
    let deselected = eventually(since, Value::is_string);
    stays(seconds(2), || a.deletes(), []);

    fleet.muster.set_flags(&["--removal-delay=2s"]);
    fleet.muster.restart();
    let message = || copy_status(hub, "Deployment", "web", "a")["message"].to_string();
    eventually(message, |it| it.contains("waits for the copy in b to be ready"));
    assert_eq!((since(), pods(a).len()), (deselected, 1), "a restart does not begin the delay again");
    assert!(a.has("ConfigMap", "settings"), "it stays with the workload");

    b.set_readiness(Readiness::AtOnce);
    a.wait_absent("Deployment", "web");
    a.wait_absent("ConfigMap", "settings");
    assert_eq!(copies(a, "PersistentVolumeClaim")["data"], data);
    place_in("a");
    hub.patch("PersistentVolumeClaim", "data", json!({"metadata": {"labels": {"back": "home"}}}));
    assert_eq!(a.wait_for("PersistentVolumeClaim", "data", "/metadata/labels/back", "home")["metadata"]["uid"], data);
}

#[test]
fn copies_that_nothing_selects_are_kept_until_their_template_is_deleted() {
    let fleet = Fleet::builder().members(1).flag("--removal-delay=0s").start();
    let [hub, a] = fleet.clusters();
    for name in ["no-member", "no-placement"] {
        hub.apply(&config_map(name, "on"));
        hub.apply(&placement_of(name, &format!("{{apiVersion: v1, kind: ConfigMap, name: {name}}}"), ""));
        wait_ready(hub, name);
    }

    hub.patch("Placement", "no-member", json!({"spec": {"clusters": {"names": ["misspelt"]}}}));
    hub.delete("Placement", "no-placement");
    for (name, words) in [("no-member", "selects no member"), ("no-placement", "no Placement selects it")] {
        eventually(|| propagation(hub, "ConfigMap", name)["status"].to_string(), |status| status.contains(words));
        hub.apply(&config_map(name, "edited"));
    }
    fleet.settle();
    assert_eq!(a.writes_to("configmaps").iter().filter(|write| write.succeeded()).count(), 2);

    for name in ["no-member", "no-placement"] {
        hub.delete("ConfigMap", name);
    }
    wait_for(|| (copies(a, "ConfigMap").len(), hub.list("Propagation").len()), (0, 0));
}

#[test]
fn a_template_that_switches_placement_is_updated_in_place() {
    let fleet = Fleet::builder().flag("--removal-delay=0s").start();
    let [hub, a, b] = fleet.clusters();
    let of_track =
        |track| format!("{{apiVersion: v1, kind: ConfigMap, labelSelector: {{matchLabels: {{track: {track}}}}}}}");
    let governor = || propagation(hub, "ConfigMap", "web")["spec"]["placement"]["name"].take();
    hub.apply(&placement_of("canary", &of_track("canary"), "clusters: {names: [a]}"));
    hub.apply(&placement_of("stable", &of_track("stable"), ""));
    hub.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: web, labels: {track: canary}}}");
    let uid = a.wait_present("ConfigMap", "web")["metadata"]["uid"].take();

    hub.patch("ConfigMap", "web", json!({"metadata": {"labels": {"track": "stable"}}}));
    a.wait_for("ConfigMap", "web", "/metadata/labels/track", "stable");
    b.wait_present("ConfigMap", "web");
    wait_for(governor, "stable");

    // Renaming a Placement leaves a gap in which nothing selects the template.
    hub.delete("Placement", "stable");
    eventually(|| propagation(hub, "ConfigMap", "web")["status"].to_string(), |it| it.contains("NotPlaced"));
    hub.apply(&placement_of("renamed", &of_track("stable"), ""));
    hub.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: web, labels: {track: stable}}, data: {mode: new}}");
    assert_eq!(a.wait_for("ConfigMap", "web", "/data/mode", "new")["metadata"]["uid"], uid);
    wait_ready(hub, "renamed");
    assert_eq!((governor(), a.deletes(), b.deletes()), (json!("renamed"), vec![], vec![]));
}

#[test]
fn a_deleted_member_keeps_its_copies_and_takes_them_back_on_its_return() {
    let fleet = Fleet::builder().flag("--removal-delay=0s").start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&config_map("kept", "on"));
    hub.apply(&config_map("gone", "on"));
    hub.apply(&placement_of("web", CONFIG_MAPS, ""));
    hub.wait_for("Placement", "web", "/status/readyCopies", 4);
    let before = copies(a, "ConfigMap");

    hub.delete("MemberCluster", "a");
    hub.wait_for("Placement", "web", "/status/copies", 2);
    hub.delete("ConfigMap", "gone");
    hub.apply(&config_map("kept", "edited"));
    b.wait_absent("ConfigMap", "gone");
    wait_for(|| hub.list("Propagation").len(), 1);
    assert_eq!(a.field("ConfigMap", "kept", "/data/mode"), "on");

    hub.apply("{apiVersion: muster.dev/v1alpha1, kind: MemberCluster, metadata: {name: a}, spec: {}}");
    a.wait_for("ConfigMap", "kept", "/data/mode", "edited");
    hub.wait_for("MemberCluster", "a", "/status/strays/objects/0/resource/name", "gone");
    assert_eq!(copies(a, "ConfigMap"), before);
}
