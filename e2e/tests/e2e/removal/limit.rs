//! Too many removals from one member wait for `muster approve`.

use muster_e2e::*;
use nix::sys::signal::Signal;

use super::*;
use crate::{cli::assert_row, manifests::*, reports::*};

fn apply_many(hub: &Cluster, prefix: &str, count: usize) {
    (0..count).for_each(|index| drop(hub.apply(&config_map(&format!("{prefix}-{index}"), "on"))));
}

fn delete_many(hub: &Cluster, prefix: &str, count: usize) {
    (0..count).for_each(|index| hub.delete("ConfigMap", &format!("{prefix}-{index}")));
}

#[test]
fn hundreds_of_deselected_copies_are_held_across_a_restart_until_approved() {
    let fleet = Fleet::builder().flag("--removal-delay=0s").start();
    let [hub, a, b] = fleet.clusters();
    ["a", "b"].iter().for_each(|member| select(hub, member));
    apply_many(hub, "settings", 200);
    hub.apply(&config_map("later", "on"));
    hub.apply(&placement_of("many", CONFIG_MAPS, IN_PROD));
    hub.apply(&placement_of("later", "{apiVersion: v1, kind: ConfigMap, name: later}", "priority: 1"));
    fleet.cli(&["status", "--wait"]).success();

    deselect(hub, "a");
    wait_held(hub, "a", 200);
    wait_for_reason(hub, "Placement", "many", "Synced", "Held");
    assert_row(&fleet.cli(&["clusters"]).success(), "a: 200 removals are held: the member is no longer selected.");

    let remarks = || fleet.cli(&["status"]).success().split_once("\n\n").map(|(_, remarks)| remarks.to_owned());
    eventually(remarks, |it| it.as_ref().is_some_and(|it| it.lines().count() == 1 && it.contains("199 others in a: ")));
    assert_contains(&fleet.cli(&["status", "placement/many"]).success(), "is Ready, but not Synced");

    // Not even a limit that they now fit under lets them go.
    fleet.muster.set_flags(&["--removal-limit=200"]);
    fleet.muster.kill();
    fleet.muster.start();
    let listed = fleet.cli(&["approve", "--removals", "a", "--dry-run"]).success();
    assert_row(&listed, &format!("ConfigMap {} settings-199", fleet.id()));
    assert_row(&listed, "Would approve 200 removals in a");
    fleet.settle();
    assert_eq!((copies(a, "ConfigMap").len(), a.deletes()), (201, vec![]));

    // With muster down, the later removal is sure to be planned together with the approved ones.
    assert_eq!(fleet.muster.terminate(), Some(0));
    assert_row(&fleet.cli(&["approve", "--removals", "a"]).success(), "Approved 200 removals in a.");
    hub.patch("Placement", "later", json!({"spec": {"clusters": {"names": ["b"]}}}));
    fleet.muster.remove_flag("--removal-limit");
    fleet.muster.start();
    wait_for(|| Vec::from_iter(copies(a, "ConfigMap").into_keys()), ["later"]);
    wait_for_state(hub, "ConfigMap", "later", "a", "Held");
    wait_held(hub, "a", 1);

    hub.patch("Placement", "later", json!({"spec": {"clusters": null}}));
    wait_for_state(hub, "ConfigMap", "later", "a", "Ready");
    wait_held(hub, "a", 0);
    assert_eq!((a.deletes().len(), b.deletes().len()), (200, 0));
}

#[test]
fn deleted_templates_count_for_a_minute_unless_on_delete_says_delete() {
    let fleet = Fleet::builder().members(1).flag("--removal-limit=4").start();
    let [hub, a] = fleet.clusters();
    apply_many(hub, "first", 3);
    apply_many(hub, "second", 2);
    (0..6)
        .for_each(|index| drop(hub.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s{index}}}}}"))));
    hub.apply(&placement_of("maps", CONFIG_MAPS, ""));
    hub.apply(&placement_of("secrets", "{apiVersion: v1, kind: Secret}", "onDelete: Delete"));
    fleet.cli(&["status", "--wait"]).success();

    (0..6).for_each(|index| hub.delete("Secret", &format!("s{index}")));
    delete_many(hub, "first", 3);
    wait_for(|| copies(a, "Secret").len() + copies(a, "ConfigMap").len(), 2);
    let left = copies(a, "ConfigMap");

    fleet.muster.signal(Signal::SIGSTOP);
    delete_many(hub, "second", 2);
    fleet.muster.signal(Signal::SIGCONT);
    wait_held(hub, "a", 2);
    assert_contains(&wait_for_state(hub, "ConfigMap", "second-0", "a", "Held"), "muster approve --removals a");

    hub.apply(&config_map("second-0", "back"));
    a.wait_for("ConfigMap", "second-0", "/data/mode", "back");
    wait_held(hub, "a", 1);
    assert_eq!(copies(a, "ConfigMap"), left);
    assert_row(&fleet.cli(&["approve", "--removals", "a"]).success(), "Approved 1 removal in a.");
    a.wait_absent("ConfigMap", "second-1");
    assert_eq!(a.uid("ConfigMap", "second-0"), left["second-0"]);
}

#[test]
fn templates_that_went_while_muster_was_down_are_counted_together() {
    let fleet = Fleet::builder().members(1).flag("--removal-limit=4").start();
    let [hub, a] = fleet.clusters();
    apply_many(hub, "settings", 3);
    (0..3)
        .for_each(|index| drop(hub.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s{index}}}}}"))));
    hub.apply(&placement_of("web", &format!("{CONFIG_MAPS}, {{apiVersion: v1, kind: Secret}}"), ""));
    hub.wait_for("Placement", "web", "/status/readyCopies", 6);

    fleet.muster.kill();
    delete_many(hub, "settings", 3);
    (0..3).for_each(|index| hub.delete("Secret", &format!("s{index}")));
    hub.proxy().delay(seconds(3), |request| request.is(Verb::List, "secrets"));
    fleet.muster.start();

    wait_held(hub, "a", 6);
    assert_eq!(a.deletes(), []);
}

#[test]
fn unjoining_with_remove_is_held_too_and_releases_what_is_kept() {
    let fleet = Fleet::builder().flag("--removal-limit=4").start();
    let [hub, a, b] = fleet.clusters();
    apply_many(hub, "settings", 5);
    hub.apply(&claim("data"));
    hub.apply(&placement_of("web", &format!("{CONFIG_MAPS}, {{apiVersion: v1, kind: PersistentVolumeClaim}}"), ""));
    wait_for_reason(hub, "Placement", "web", "Synced", "Synced");

    fleet.cli(&["unjoin", "a", "--remove"]).fails(1, "run `muster approve --removals a`");
    assert_eq!(a.deletes(), []);
    fleet.cli(&["approve", "--removals", "a"]).success();
    fleet.cli(&["unjoin", "a", "--remove"]).success();

    wait_released(a, "PersistentVolumeClaim", "data");
    assert_eq!((copies(a, "ConfigMap").len(), copies(b, "ConfigMap").len()), (0, 5));
    assert!(!hub.has("MemberCluster", "a"));
}

#[test]
fn a_mistyped_label_is_held_with_the_dependencies_that_would_follow() {
    let fleet = Fleet::builder().flag("--removal-delay=0s").start();
    let [hub, a, _] = fleet.clusters();
    ["a", "b"].iter().for_each(|member| select(hub, member));
    apply_many(hub, "settings", 6);
    for index in 0..6 {
        let volume = format!("volumes: [{{name: settings, configMap: {{name: settings-{index}}}}}]");
        hub.apply(&deployment_with(&format!("web-{index}"), 0, &volume));
    }
    hub.apply(&placement_of("web", DEPLOYMENTS, IN_PROD));
    wait_for(|| copies(a, "ConfigMap").len() + copies(a, "Deployment").len(), 12);
    wait_ready(hub, "web");

    let mistyped = fleet.file("web.yaml", &placement_of("web", DEPLOYMENTS, "clusters: {names: [b]}"));
    let members: Vec<_> = fleet.members().iter().map(Cluster::kubeconfig).collect();
    let plan = fleet.cli(&["plan", "-f", &mistyped, &format!("--members={}", members.join(":")), "--federation=$ID"]);
    assert_contains(&plan.success(), "over half of its copies are deselected");

    hub.patch("MemberCluster", "a", json!({"metadata": {"labels": {"env": "prdo"}}}));
    wait_held(hub, "a", 12);
    assert_contains(&wait_for_state(hub, "ConfigMap", "settings-0", "a", "Held"), "that refer to it are held");
    assert_contains(&wait_for_state(hub, "Deployment", "web-0", "a", "Held"), "over half of its copies");
    assert_contains(&fleet.cli(&["clusters"]).success(), "no longer selected for over half of its copies");
    fleet.muster.wait_for_log("over half of its copies are deselected");
    assert_eq!(a.deletes(), []);

    // Under this limit, the dependencies alone would be held once more.
    fleet.muster.set_flags(&["--removal-limit=4"]);
    fleet.muster.restart();
    assert_row(&fleet.cli(&["approve", "--removals", "a"]).success(), "Approved 12 removals in a.");
    wait_for(|| copies(a, "ConfigMap").len() + copies(a, "Deployment").len(), 0);
    let deletes = eventually(|| a.deletes(), |deletes| deletes.len() == 12);
    let turn = |name: String| deletes.iter().position(|write| write.name == name).unwrap();
    assert!((0..6).all(|index| turn(format!("web-{index}")) < turn(format!("settings-{index}"))), "{deletes:?}");
}

#[test]
fn the_count_of_the_last_minute_is_in_the_host_before_any_deletion_and_survives_a_kill() {
    let fleet = Fleet::builder().members(1).flag("--removal-limit=10").start();
    let [hub, a] = fleet.clusters();
    ["first", "second"].iter().for_each(|prefix| apply_many(hub, prefix, 9));
    hub.apply(&placement_of("maps", CONFIG_MAPS, ""));
    hub.wait_for("Placement", "maps", "/status/readyCopies", 18);
    fleet.settle();

    fleet.muster.kill();
    delete_many(hub, "first", 9);
    fleet.forget_writes();
    let is_count = |request: &Request| request.is_write() && request.resource == "memberclusters";
    let count = hub.proxy().hold(is_count);
    fleet.muster.start();
    count.wait_for_hits(1);
    stays(seconds(1), || a.deletes(), []);
    count.lift();
    wait_for(|| copies(a, "ConfigMap").len(), 9);
    fleet.muster.kill();
    assert_eq!(hub.writes_to("memberclusters").len(), 1);

    fleet.muster.start();
    delete_many(hub, "second", 9);
    wait_held(hub, "a", 9);
    assert_eq!(a.deletes().len(), 9);
}
