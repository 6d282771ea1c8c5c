use muster_e2e::*;

use super::{assert_says, preview};
use crate::manifests::*;

#[test]
fn explain_gives_the_reason_for_each_decision_and_says_what_is_awaited() {
    let fleet = Fleet::builder().members(3).unlisted("c").start();
    let [hub, a, b, c] = fleet.clusters();
    let metadata = json!({"name": "$ID", "namespace": "muster-system"});
    let credentials = json!({"kubeconfig": c.kubeconfig_text("c")});
    hub.apply_json(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": credentials}));
    hub.apply(
        "{apiVersion: muster.dev/v1alpha1, kind: MemberCluster, metadata: {name: c}, spec: {secretRef: {name: $ID}}}",
    );
    b.apply(&config_map("settings", "theirs"));
    hub.apply(&config_map("settings", "ours"));
    hub.apply(&config_map("idle", "any"));
    hub.apply(&deployment_with("web", 3, "volumes: [{name: v, configMap: {name: settings}}]"));
    let divided = "replicas: {mode: Divide, preferences: {a: {weight: 2}, b: {max: 5}}}";
    hub.apply(&placement_of("high", DEPLOYMENTS, &format!("priority: 5, clusters: {{names: [a, b]}}, {divided}")));
    hub.apply(&placement_of("low", DEPLOYMENTS, ""));
    hub.apply(
        "
        apiVersion: muster.dev/v1alpha1
        kind: Override
        metadata: {name: slow}
        spec:
          resources: [{apiVersion: apps/v1, kind: Deployment}]
          rules: [{clusters: {names: [b]}, patch: {spec: {revisionHistoryLimit: 1}}}]",
    );
    b.wait_for("Deployment", "web", "/spec/revisionHistoryLimit", 1);
    fleet.cli(&["status", "deploy/web", "--wait"]).success();
    a.wait_present("ConfigMap", "settings");

    let id = fleet.id();
    assert_says(
        &preview(&fleet, &["explain", "deploy/web"]).success(),
        &[
            &format!("Placed by Placement {id}/high Not by Placement {id}/low: its priority 0 is below 5"),
            "3 replicas, divided by weight",
            "a Ready 2/2 2 (weight 2) clusters.names lists it b Ready 1/1 1 (weight 1, max 5)",
            "c Rejected - - clusters.names does not list it",
            &format!("Override {id}/slow applies in b"),
            "It waits for nothing.",
        ],
    );

    let settings = preview(&fleet, &["explain", "cm/settings", "-o", "json"]).json();
    assert_eq!(settings["dependency"], true);
    assert_eq!(settings["clusters"][0]["reason"], "Deployment web refers to it there");
    assert_says(&settings["waitingFor"].to_string(), &["b is Conflict: the member has its own object"]);

    assert_says(&preview(&fleet, &["explain", "cm/idle"]).success(), &["no Placement selects it"]);
    preview(&fleet, &["explain", "cm/absent"]).fails(1, "does not exist in the host");
    preview(&fleet, &["explain", "placement/high"]).fails(2, "explain takes a template");

    // Of a member without credentials, all that is known is what muster reported.
    let blind = fleet.cli(&["explain", "deploy/web", "--federation=$ID"]);
    assert_says(&blind.stderr, &["a cannot be reached", "give the --members of `muster run`"]);
    assert!(!blind.stderr.contains("c cannot be reached"), "its Secret was not used: {blind:?}");
    assert_says(&blind.success(), &["a Ready (last reported) 2/2"]);
}
