//! A stage passes only on evidence, and an approval says what it ships.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use super::*;

const REPLICAS: &str = "/spec/replicas";

fn divided(replicas: &str, rollout: &str) -> String {
    placement("app", &format!("replicas: {{mode: Divide, {replicas}}}, rollout: {{stages: [{CANARY}], {rollout}}}"))
}

#[test]
fn a_canary_without_a_share_runs_a_pod_while_it_is_judged_and_none_passes_for_it_when_it_is_taken_away() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&deployment("web", 1, "web:1"));
    hub.apply(&divided("preferences: {b: {min: 1}, a: {}}", ""));
    wait_for_phase(hub, 1, "Complete");
    a.wait_for("Deployment", "web", REPLICAS, 0);

    hub.apply(&deployment("web", 1, "web:broken"));
    a.wait_for("Deployment", "web", REPLICAS, 1);
    fleet.cli(&["approve", "app", "--skip-stage"]).fails(1, "stage canary is updating a");
    for (away, why, back) in
        [("drain", "a runs no pod of Deployment", "uncordon"), ("suspend", "a is suspended", "resume")]
    {
        fleet.cli(&[away, "a"]).success();
        assert_contains(&wait_for_phase(hub, 2, "Unproven"), why);
        fleet.cli(&[back, "a"]).success();
        assert_contains(&wait_for_phase(hub, 2, "Progressing"), "updating a");
    }
    assert_eq!(
        [b.field("Deployment", "web", IMAGE), b.field("Deployment", "web", REPLICAS)],
        [json!("web:1"), json!(1)]
    );

    fleet.cli(&["drain", "a"]).success();
    hub.apply(&deployment("web", 1, "web:3"));
    wait_for_phase(hub, 3, "Unproven");
    fleet.cli(&["approve", "app"]).fails(1, "--skip-stage");
    assert_contains(&fleet.cli(&["approve", "app", "--skip-stage"]).success(), "from web:1 to web:3");
    wait_for_phase(hub, 3, "Complete");
    assert_eq!(b.field("Deployment", "web", IMAGE), "web:3");
}

#[test]
fn a_revision_whose_pods_fit_no_node_fails_in_the_canary_although_its_share_moves_away() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    let web = |pod| deployment_with("web", 2, pod).replacen("spec: {", "spec: {strategy: {type: Recreate}, ", 1);
    let rules = |timeout| divided("unschedulableAfter: 1s", &format!("timeout: {timeout}"));
    hub.apply(&web(""));
    hub.apply(&rules("5m"));
    wait_for_phase(hub, 1, "Complete");

    hub.apply(&web("nodeSelector: {pool: none}"));
    b.wait_for("Deployment", "web", "/status/readyReplicas", 2);
    a.stays(seconds(2), "Deployment", "web", REPLICAS, 1);
    hub.apply(&rules("1s"));
    assert_contains(&wait_for_phase(hub, 2, "Halted"), "failed in stage canary: a was not ready");
    assert!(b.field("Deployment", "web", "/spec/template/spec/nodeSelector").is_null());
}

#[test]
fn an_empty_stage_keeps_its_gate_and_its_approval_names_all_that_it_ships() {
    let fleet = Fleet::start();
    let [hub, _, b] = fleet.clusters();
    hub.apply(&deployment("web", 1, "web:1"));
    hub.apply(&placement("app", ""));
    wait_ready(hub, "app");
    let typo = "{name: prod, approval: true, clusters: {selector: {matchLabels: {env: prdo}}}}";
    hub.apply(&staged(&format!("{CANARY}, {typo}"), ""));
    wait_for_phase(hub, 1, "Complete");

    hub.apply(&deployment("web", 1, "web:2"));
    wait_for_phase(hub, 2, "AwaitingApproval");
    hub.apply(&config_map("banner", "on"));
    let ships = "Deployment web changed from web:1 to web:2, ConfigMap banner added";
    assert_contains(&wait_for_phase(hub, 3, "AwaitingApproval"), ships);
    assert_contains(&wait_for_reason(hub, "Placement", "app", "Ready", "AwaitingApproval"), "stage prod has no member");
    assert_contains(&rollout(&fleet, &["status", "--watch=false"]).success(), ships);
    assert_contains(&rollout(&fleet, &["history"]).success(), ships);
    eventually(|| json!(hub.list("Event")).to_string(), |events| events.contains(ships));
    assert_eq!(b.field("Deployment", "web", IMAGE), "web:1");

    assert_contains(&fleet.cli(&["approve", "app"]).success(), ships);
    b.wait_for("Deployment", "web", IMAGE, "web:2");
}

#[test]
fn a_busy_object_starves_neither_a_fix_nor_a_rollback() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    for yaml in [config_map("clock", "0"), deployment("web", 1, "web:1")] {
        hub.apply(&yaml);
    }
    let rules = |timeout| {
        staged("{name: canary, clusters: {names: [a]}, soak: 2s}", &format!("onFailure: Rollback, timeout: {timeout}"))
    };
    hub.apply(&rules("5m"));
    wait_for_phase(hub, 1, "Complete");

    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let stopped = AtomicBool::new(false);
    thread::scope(|threads| {
        let _stop = Stop(&stopped);
        threads.spawn(|| {
            for tick in (1..).take_while(|_| !stopped.load(Ordering::Relaxed)) {
                hub.apply(&config_map("clock", &tick.to_string()));
                thread::sleep(seconds(1) / 2);
            }
        });
        hub.apply(&deployment("web", 1, "web:2"));
        b.wait_for("Deployment", "web", IMAGE, "web:2");
        let good = || hub.list("PlacementRollout")[0]["spec"]["good"].clone();
        eventually(good, |good| *good != 1);

        hub.apply(&deployment("web", 1, "web:broken"));
        a.wait_for("Deployment", "web", IMAGE, "web:broken");
        hub.apply(&rules("1s"));
        a.wait_for("Deployment", "web", IMAGE, "web:2");
        assert_eq!(b.field("Deployment", "web", IMAGE), "web:2");
    });
}

#[test]
fn no_rollback_leaves_a_conflict_behind() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let ship = |image: &str, manifests: &[&str]| {
        let web = deployment_with("web", 1, "").replace("web:1", image).replacen(
            "{name: web}",
            "{name: web, namespace: $ID}",
            1,
        );
        hub.apply(&bundle("app", &[manifests, &[&web]].concat()).replacen("kind: Bundle", "kind: ClusterBundle", 1));
    };
    let rules = |timeout| {
        let bundles = "{apiVersion: muster.dev/v1alpha1, kind: ClusterBundle}";
        hub.apply(&cluster_placement_of(
            "app",
            bundles,
            &format!("rollout: {{onFailure: Rollback, timeout: {timeout}}}"),
        ));
    };
    let reaches = |revision: u32, phase: &str| {
        let summary = || hub.field("ClusterPlacement", "app", "/status/rollout");
        eventually(summary, |it| it["revision"] == revision && it["phase"] == phase);
    };
    let fails = |revision, manifests: &[&str]| {
        ship("web:broken", manifests);
        a.wait_for("Deployment", "web", IMAGE, "web:broken");
        rules("1s");
        reaches(revision, "RolledBack");
        rules("5m");
    };
    let extra = "{apiVersion: v1, kind: Namespace, metadata: {name: $ID-extra}}";
    let is_ours = || a.field("Namespace", "$ID-extra", "/metadata/labels/muster.dev~1federation") == fleet.id();
    ship("web:1", &[]);
    rules("5m");
    reaches(1, "Complete");

    fails(2, &[extra]);
    ship("web:3", &[extra]);
    reaches(3, "Complete");
    let uid = a.uid("Namespace", "$ID-extra");
    fails(4, &[]);
    assert!(is_ours());

    ship("web:5", &[]);
    reaches(5, "Complete");
    crate::removal::wait_released(a, "Namespace", "$ID-extra");
    fleet.cli(&["rollout", "undo", "clusterplacement/app"]).success();
    wait_for(is_ours, true);
    assert_eq!(a.uid("Namespace", "$ID-extra"), uid);
}
