//! The commands that report: `status` and `clusters`, and what every command says to a mistake.

use std::thread;

use muster_e2e::*;

use crate::manifests::{config_map, deployment};

/// Whether a line of `text` starts with these words, however they are spaced.
#[track_caller]
pub fn assert_row(text: &str, row: &str) {
    let spaced = |line: &str| line.split_whitespace().flat_map(|word| [word, " "]).collect::<String>();
    assert!(text.lines().any(|line| spaced(line).starts_with(&spaced(row))), "no row {row:?} in:\n{text}");
}

#[test]
fn status_follows_a_workload_to_ready_and_never_believes_an_old_report() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    b.set_readiness(Readiness::Never);
    hub.apply(&deployment("web", 6, "web:1"));
    hub.apply(&config_map("unplaced", "slow"));
    hub.apply(
        "
        apiVersion: muster.dev/v1alpha1
        kind: Placement
        metadata: {name: web}
        spec:
          resources: [{apiVersion: apps/v1, kind: Deployment}]
          replicas: {mode: Divide, preferences: {a: {weight: 2}, b: {weight: 1}}}",
    );
    let status = || fleet.cli(&["status", "deploy/web", "-o", "json"]).json()["objects"][0]["clusters"].take();
    eventually(status, |copies| copies[0]["state"] == "Ready" && copies[1]["state"] == "Applied");
    let table = fleet.cli(&["status", "deploy/web"]).success();
    assert_row(&table, "a Ready 4/4");
    assert_row(&table, "b Applied 0/2");
    fleet.cli(&["status", "deploy/web", "--wait", "--timeout=1s"]).fails(1, "b is Applied 0/2");

    b.set_readiness(Readiness::AtOnce);
    assert_row(&fleet.cli(&["status", "--wait"]).success(), "Deployment web True Ready 4/4 Ready 2/2");
    assert_row(&fleet.cli(&["status", "placement/web", "--wait"]).success(), "b 1/1 2/2 1 Ready");
    assert_row(&fleet.cli(&["status", "-A"]).success(), &format!("{} Deployment web True", fleet.id()));
    assert!(fleet.cli(&["status", "cm/unplaced"]).success().contains("no Placement selects it"));

    // With muster down every stored status still says Ready.
    assert_eq!(fleet.muster.terminate(), Some(0));
    hub.apply(&deployment("web", 6, "web:2"));
    fleet.cli(&["status", "--wait", "--timeout=0"]).fails(1, "has not yet handled its latest edit");
    let waited = thread::scope(|threads| {
        let waiting = threads.spawn(|| fleet.cli(&["status", "--wait"]));
        fleet.muster.start();
        waiting.join().unwrap()
    });
    waited.success();
    for member in [a, b] {
        let copy = member.get("Deployment", "web").unwrap();
        assert_eq!(copy["spec"]["template"]["spec"]["containers"][0]["image"], "web:2");
        assert_eq!(copy["status"]["updatedReplicas"], copy["spec"]["replicas"]);
    }

    // The same goes for an edit of the Placement.
    hub.patch("Placement", "web", json!({"spec": {"resources": [{"apiVersion": "v1", "kind": "ConfigMap"}]}}));
    fleet.cli(&["status", "placement/web", "--wait"]).success();
    assert!(a.has("ConfigMap", "unplaced") && b.has("ConfigMap", "unplaced"));
    assert!(fleet.cli(&["status"]).success().contains("its copies are kept as they are"));
}

#[test]
fn status_understands_a_custom_kind_that_scales() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let scale = "subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}";
    let definition = format!("{}\n          {scale}", crate::manifests::WIDGET_DEFINITION);
    for cluster in [hub, a] {
        cluster.apply(&definition);
        cluster.wait_for_condition("CustomResourceDefinition", "widgets.$ID.example.com", "Established", "True");
    }
    hub.apply(
        "
        {apiVersion: $ID.example.com/v1, kind: Widget, metadata: {name: w}, spec: {size: 0}}
        ---
        apiVersion: muster.dev/v1alpha1
        kind: Placement
        metadata: {name: widgets}
        spec: {resources: [{apiVersion: $ID.example.com/v1, kind: Widget}]}",
    );
    assert_row(&fleet.cli(&["status", "widget/w", "--wait", "--timeout=1m"]).success(), "a Ready");
}

#[test]
fn clusters_says_what_is_wrong_and_mistakes_name_their_remedy() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.patch("MemberCluster", "a", json!({"metadata": {"labels": {"env": "prod"}}, "spec": {"suspend": true}}));
    b.proxy().cut();
    hub.wait_for_condition("MemberCluster", "b", "Ready", "False");

    let table = fleet.cli(&["clusters"]).success();
    assert_row(&table, "b False Unreachable");
    assert_row(&table, "b is not Ready:");
    let listed = fleet.cli(&["clusters", "-o", "json"]).json()["clusters"][0].take();
    assert_eq!(listed["id"], a.uid("Namespace", "kube-system"));
    assert_eq!([&listed["ready"], &listed["suspended"]], [true, true]);
    assert_eq!(listed["labels"]["env"], "prod");
    assert!(fleet.cli(&["clusters", "-o", "yaml"]).success().contains("name: b"));

    assert!(fleet.cli(&["status"]).success().starts_with("Nothing is placed from namespace"));
    assert_eq!(fleet.cli(&["approve", "--removals", "a"]).success(), "No removals are held in a.\n");
    assert_eq!(fleet.cli(&["prune"]).success(), "There are no strays to prune.\n");
    for (command, code, words) in [
        ("status web", 2, "write KIND/NAME"),
        ("status deploymnet/web", 1, "did you mean Deployment?"),
        ("status deploy/web", 1, "does not exist in the host"),
        ("status placement/web --wait", 1, "does not exist in the host"),
        ("status membercluster/a", 1, "not a template"),
        ("status --wait", 1, "nothing to wait for"),
        ("status --wait --timeout=soon", 2, "30s, 5m"),
        ("status -n Shop", 2, "lower-case"),
        ("approve", 2, "--removals"),
        ("approve --removals c", 1, "there is no member"),
        ("prune --member c", 1, "there is no member"),
        ("release", 2, "--member"),
        ("release --all --member a", 2, "cannot be used with"),
        ("release --member c", 1, "there is no member"),
        ("release --placement web", 1, "does not exist; check its name"),
        ("release --placement deploy/web", 2, "clusterplacement/NAME"),
    ] {
        fleet.cli(&command.split(' ').collect::<Vec<_>>()).fails(code, words);
    }

    let elsewhere = format!("--kubeconfig={}", a.kubeconfig());
    for command in [&["clusters"][..], &["status"], &["status", "deploy/web"], &["prune"], &["release", "--all"]] {
        fleet.cli(&[command, &[&elsewhere]].concat()).fails(1, "muster is not installed in this host");
    }
    fleet.cli(&["clusters", &format!("--kubeconfig={}", b.kubeconfig())]).fails(1, "cannot reach the host");
}
